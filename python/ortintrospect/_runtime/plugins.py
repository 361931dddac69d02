"""Plugin execution providers, as the caller knows them."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ortintrospect._semantics import KNOWN_PROVIDERS, PLUGIN_ENTRY, normalize
from ortintrospect._util import Source
from ortintrospect.library import Library
from ortintrospect.schema import Op


def provider_names(libraries: Iterable[Library]) -> list[str]:
    """Those of the libraries that are plugins."""
    names = (factory.name for library in libraries for factory in library.factories)
    return list(dict.fromkeys(name for name in names if name))


def takes_any_name(library: Library) -> bool:
    """Whether its provider is called what the plugin is registered as. A scan uses the file's name."""
    return library.name in provider_names([library])


def named_as_asked(libraries: Sequence[Library], asked: Iterable[str], taken: Sequence[str]) -> list[Library]:
    """A plugin that `takes_any_name` gets a name from `asked` that no other provider has."""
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
    """Those with a device in this process, by name. From 1.24, ONNX Runtime gives a plugin's path."""
    ort = sys.modules.get("onnxruntime")
    devices = ort.get_ep_devices() if ort and hasattr(ort, "get_ep_devices") else ()
    return {device.ep_name: device.ep_metadata.get("library_path") for device in devices}


def registered_in_caller() -> dict[str, str]:
    """The plugins that this process's ONNX Runtime has: each one's path, by its provider's name."""
    return {name: path for name, path in providers_in_caller().items() if path}


def files_in_caller(library: Library, provider: str) -> list[Source]:
    """The caller's plugin that supplies `provider`, for an op library's kernel."""
    path = None if library.factories else registered_in_caller().get(provider)
    return [Source(path, entry=PLUGIN_ENTRY)] if path else []


def paths_to_add(asked: Iterable[str], given: Sequence[Library]) -> list[str]:
    """The caller's plugins that supply providers among `asked`, unless a given library does."""
    registered, supplied = registered_in_caller(), provider_names(given)
    names = normalize([(name, {}) for name in asked], [*registered, *supplied])
    paths = (registered[name] for name in names if name in registered and name not in supplied)
    return [path for path in dict.fromkeys(paths) if all(path != library.path for library in given)]
