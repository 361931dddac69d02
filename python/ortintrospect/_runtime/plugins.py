"""Plugin execution providers: the names that they offer, and registering them in this process.

"The caller" is the user's own process, whose ONNX Runtime may have plugins that the user registered.
"""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Protocol

from ortintrospect._runtime.installed_runtime import import_runtime
from ortintrospect._semantics import KNOWN_PROVIDERS, PLUGIN_ENTRY, normalize
from ortintrospect._util import Source
from ortintrospect.library import Library
from ortintrospect.schema import Op


class _HardwareType(Protocol):
    name: str


class _Hardware(Protocol):
    type: _HardwareType
    vendor: str
    device_id: int


class EpDevice(Protocol):
    """What we use of `onnxruntime.OrtEpDevice`."""

    ep_name: str
    ep_options: Mapping[str, str]
    device: _Hardware


# The devices of the plugins that we registered in this process, by path and by the name that ORT was given.
_devices: dict[tuple[str, str], list[EpDevice]] = {}


def provider_names(libraries: Iterable[Library]) -> list[str]:
    """Return the providers of those libraries that are plugins."""
    names = (factory.name for library in libraries for factory in library.factories)
    return list(dict.fromkeys(name for name in names if name))


def takes_any_name(library: Library) -> bool:
    """Whether the plugin names its provider after the name that it is registered under.

    A scan registers it under its file's name.
    """
    return library.name in provider_names([library])


def named_as_asked(libraries: Sequence[Library], asked: Iterable[str], taken: Sequence[str]) -> list[Library]:
    """Rename each plugin that `takes_any_name` to a name from `asked` that no other provider has."""
    others = [*taken, *provider_names(libraries)]
    free = sorted((name for name in asked if name not in others), key=KNOWN_PROVIDERS.__contains__)
    return [_renamed(each, free.pop(0)) if free and takes_any_name(each) else each for each in libraries]


def _renamed(plugin: Library, name: str) -> Library:
    def rename(op: Op) -> Op:
        kernels = (replace(k, provider=name) if k.provider == plugin.name else k for k in op.kernels)
        return replace(op, kernels=tuple(kernels))

    factories = (replace(each, name=name) if each.name == plugin.name else each for each in plugin.factories)
    return replace(plugin, ops=tuple(map(rename, plugin.ops)), factories=tuple(factories))


def providers_in_caller() -> dict[str, str | None]:
    """Return the providers with a device in this process, each with its plugin's path if that is known.

    ORT gives the path from 1.24.
    """
    ort = sys.modules.get("onnxruntime")
    devices = ort.get_ep_devices() if ort and hasattr(ort, "get_ep_devices") else ()
    return {device.ep_name: device.ep_metadata.get("library_path") for device in devices}


def registered_in_caller() -> dict[str, str]:
    """Return the path of each plugin that is registered in this process, by its provider's name."""
    return {name: path for name, path in providers_in_caller().items() if path}


def files_in_caller(library: Library, provider: str) -> list[Source]:
    """Return the caller's plugin that supplies `provider` for a kernel of an op library, if it has one."""
    path = None if library.factories else registered_in_caller().get(provider)
    return [Source(path, entry=PLUGIN_ENTRY)] if path else []


def paths_to_add(asked: Iterable[str], given: Sequence[Library]) -> list[str]:
    """Return the caller's plugins that supply providers among `asked`, unless a given library does."""
    registered, supplied = registered_in_caller(), provider_names(given)
    names = normalize([(name, {}) for name in asked], [*registered, *supplied])
    paths = (registered[name] for name in names if name in registered and name not in supplied)
    return [path for path in dict.fromkeys(paths) if all(path != library.path for library in given)]


@cache
def built_in_providers() -> list[str]:
    """Return the providers of ORT's build.

    Newer releases also list those of plugins, so this is first called before we register any.
    """
    return list(import_runtime().get_available_providers())


def register_plugin(source: Source, name: str | None = None) -> list[EpDevice]:
    """Register a plugin in this process, once, and return its devices.

    By default it is registered under its file's name, as in a scan.
    """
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
    """Find the provider's device among the plugins: the one that `device_id` names, or else the first.

    Most plugins take no more than one.
    """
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
