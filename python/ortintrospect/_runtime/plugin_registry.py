"""The plugin execution providers that we register in this process. ORT knows each by a name."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Protocol

from ortintrospect._runtime.installed_runtime import import_runtime
from ortintrospect._util import Source


class _Kind(Protocol):
    name: str


class _Hardware(Protocol):
    type: _Kind
    vendor: str
    device_id: int


class EpDevice(Protocol):
    ep_name: str
    ep_options: Mapping[str, str]
    device: _Hardware


# By the plugin's path and the name that it is registered under.
_devices: dict[tuple[str, str], list[EpDevice]] = {}


@cache
def built_in_providers() -> list[str]:
    """Newer releases list a plugin's providers too, so this is first asked before we register any."""
    return list(import_runtime().get_available_providers())


def register_plugin(source: Source, name: str | None = None) -> list[EpDevice]:
    """The plugin's devices. By default it is registered under its file's name, as in a scan."""
    built_in_providers()
    if name is None and all(path != source.path for path, _ in _devices):  # The caller may have done it.
        known = import_runtime().get_ep_devices()
        if theirs := [each for each in known if each.ep_metadata.get("library_path") == source.path]:
            return theirs
    name = name or source.name
    if any(taken == name and path != source.path for path, taken in _devices):
        name = source.path
    if (source.path, name) not in _devices:
        ort = import_runtime()
        earlier = len(ort.get_ep_devices())
        ort.register_execution_provider_library(os.fsencode(name), source.path)
        _devices[source.path, name] = ort.get_ep_devices()[earlier:]
    return _devices[source.path, name]


def unregister_plugins() -> None:
    while _devices:
        (_, name), _ = _devices.popitem()
        import_runtime().unregister_execution_provider_library(os.fsencode(name))


def find_device(plugins: Sequence[Source], provider: str, options: Mapping[str, str]) -> EpDevice | None:
    """One device, for most plugins take no more: the first, or the one that `device_id` names."""
    devices = [
        device for plugin in plugins for device in register_plugin(plugin) if device.ep_name == provider
    ]
    if not devices and provider not in built_in_providers():
        for plugin in plugins:
            if any(device.ep_name == plugin.name for device in register_plugin(plugin)):  # It takes any name.
                devices += [
                    device for device in register_plugin(plugin, provider) if device.ep_name == provider
                ]
    for device in devices:
        if device.ep_options.get("device_id", str(device.device.device_id)) == options.get("device_id"):
            return device
    return devices[0] if devices else None
