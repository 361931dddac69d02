"""Setting up a session of the installed ONNX Runtime, in whichever process: a worker or the caller."""

from collections.abc import Mapping, Sequence
from typing import Any

from ortintrospect._runtime import plugin_registry
from ortintrospect._runtime.installed_runtime import import_runtime
from ortintrospect._semantics import Providers
from ortintrospect._util import Source, did_you_mean, near
from ortintrospect.errors import InputError
from ortintrospect.schema import CPU

# onnxruntime has no type information.
OrtSessionOptions = Any
InferenceSession = Any


def set_options(options: OrtSessionOptions, values: Mapping[str, object]) -> None:
    """`values` are attributes of SessionOptions. A name with a dot is a config entry."""
    for name, value in values.items():
        _set_option(options, name, value)


def _set_option(options: OrtSessionOptions, name: str, value: object) -> None:
    if "." in name:
        options.add_session_config_entry(name, str(int(value) if isinstance(value, bool) else value))
        return
    known = [each for each, member in vars(type(options)).items() if isinstance(member, property)]
    if name not in known:
        remedy = did_you_mean(near(name, known)) or "A config entry has a dot in its name."
        raise InputError(f"SessionOptions has no {name}.", remedy)
    try:
        setattr(options, name, value)
    except TypeError:
        kind = type(getattr(options, name)).__name__
        raise InputError(f"{value!r} is no value for {name}.", f"Give a value of the type {kind}.") from None


def new_session(
    model: object, options: OrtSessionOptions, providers: Providers, plugins: Sequence[Source]
) -> InferenceSession:
    """SessionOptions that were used with a plugin serve no other session."""

    class WithoutFallback(import_runtime().InferenceSession):  # type: ignore[misc]
        """Older releases cannot be told not to retry on the CPU when a provider throws."""

        _enable_fallback = property(lambda _: False, lambda *_: None)

    is_in_options = bool(plugins) and _add_plugin_providers(options, providers, plugins)
    return WithoutFallback(model, options, None if is_in_options else list(providers.items()))


def _add_plugin_providers(
    options: OrtSessionOptions, providers: Providers, plugins: Sequence[Source]
) -> bool:
    """Whether a plugin is asked for. The options then hold all providers, or ORT would drop the plugin."""
    devices = {name: plugin_registry.find_device(plugins, name, given) for name, given in providers.items()}
    for name, device in devices.items():
        if device is None and name not in plugin_registry.built_in_providers():
            raise LookupError(f"{name} has no device here.")
    if all(device is None for device in devices.values()):
        return False
    for name, given in providers.items():
        if devices[name] is not None:
            options.add_provider_for_devices([devices[name]], given)
        elif name != CPU or name != next(reversed(devices)):  # ORT puts the CPU last by itself.
            options.add_provider(name, given)
    return True
