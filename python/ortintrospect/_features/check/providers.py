"""The providers that a model is checked with, plugins among them."""

from collections.abc import Iterable, Sequence

from ortintrospect._runtime import OrtClient, plugins
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import KNOWN_PROVIDERS, PLUGIN_ENTRY, Provider, Providers, normalize
from ortintrospect._util import near
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.schema import CPU


def choose_providers(
    given: Provider | Iterable[Provider], libraries: Sequence[Library], options: ScanOptions, ort: OrtClient
) -> tuple[tuple[Library, ...], Providers]:
    """The libraries, joined by the caller's plugins that are asked for, and the providers by full name."""
    known = [*(name for library in libraries for op in library.ops for name in op.providers)]
    known += [*sorted(KNOWN_PROVIDERS), *(ort.build.provider_names if ort.works else ())]
    known += [*plugins.registered_in_caller(), *plugins.provider_names(libraries)]
    providers = normalize(given, known)
    as_plugins = ScanOptions(probe=options.probe, entry=PLUGIN_ENTRY, timeout=options.timeout)
    libraries = [*libraries, *resolve(plugins.paths_to_add(providers, libraries), as_plugins)]
    libraries = plugins.named_as_asked(libraries, providers, ort.build.providers if ort.works else [CPU])
    for name in providers:
        if name not in known and name not in plugins.provider_names(libraries):
            if name in plugins.providers_in_caller():
                cause = (
                    f"This process has registered {name}, but its ONNX Runtime does not say from which file."
                )
                raise InputError(cause, "Give the plugin as a library.")
            similar = near(name, known, 1) or [CPU]
            remedy = f"Give a name like {similar[0]}, or give the plugin that supplies it as a library."
            raise InputError(f"There is no provider {name}.", remedy)
    return tuple(libraries), providers


def with_plugins(needed: Providers, libraries: Sequence[Library], ort: OrtClient) -> Providers:
    """Where no provider is asked for, each given plugin with a device is meant, before the others."""
    meant: list[str] = []
    for library in libraries:
        if needed.keys().isdisjoint(plugins.provider_names([library])):
            meant += ort.providers_with_devices(library)[:1]
    return {name: {} for name in (*meant, *needed)}


def lack_of_device(providers: Providers, libraries: Sequence[Library], ort: OrtClient) -> str | None:
    """A plugin that cannot be registered at all is no such case: loading the model shows that."""
    for library in libraries:
        asked = [name for name in plugins.provider_names([library]) if name in providers]
        if asked and isinstance(devices := ort.devices_of(library), list):
            found = {device.provider for device in devices}
            for name in asked:
                if found.isdisjoint((name, library.name)):  # The second, if it takes any name.
                    return f"{name} finds no device here"
    return None
