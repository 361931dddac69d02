"""Making and running sessions."""

import errno
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ortintrospect import _native
from ortintrospect._binary import plugin_registry
from ortintrospect._binary.installed_runtime import import_runtime
from ortintrospect._protocol.ort import Device, RunModel, Session
from ortintrospect._semantics.entry_points import PLUGIN_ENTRY
from ortintrospect._util.source import Source
from ortintrospect._util.text import decode, did_you_mean, near
from ortintrospect._worker.library.registration import import_modules
from ortintrospect._worker.stages import set_stage
from ortintrospect.errors import InputError, Stage
from ortintrospect.schema import CPU

# onnxruntime has no type information.
Options = Any
InferenceSession = Any

OUT_OF_MEMORY = "std::bad_alloc"  # as ORT says it

_FATAL_ONLY = 4


class RefusalError(Exception):
    """ORT's own message."""


class _Path:
    """Reaches ORT as bytes, for its binding refuses a string that is not UTF-8."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __fspath__(self) -> bytes:
        return os.fsencode(self._path)


@contextmanager
def refusals() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except UnicodeDecodeError as error:  # ORT's message quotes text that is not UTF-8.
        raise RefusalError(decode(error.object)) from None
    except MemoryError:
        raise RefusalError(OUT_OF_MEMORY) from None
    except Exception as error:  # ORT's exceptions have no common root.
        if "pthread_create failed" in str(error):
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None
        raise RefusalError(str(error) or type(error).__name__) from None


def new_options() -> Options:
    """For a session that is not run, and so needs no threads."""
    options = import_runtime().SessionOptions()
    options.intra_op_num_threads = 1
    return options


def unoptimised_options() -> Options:
    """Constant folding would run the kernel on made-up data."""
    options = new_options()
    options.log_severity_level = _FATAL_ONLY
    options.graph_optimization_level = import_runtime().GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def options_for_running() -> Options:
    """ORT's defaults, except that the arena would hide a tensor's bounds from a sanitizer."""
    options = import_runtime().SessionOptions()
    if _native.has_sanitizer():
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    return options


def set_data_folder(options: Options, folder: str | bytes) -> None:
    """For a model that is loaded from memory."""
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, os.fsencode(folder))


def register(options: Options, source: Source) -> None:
    if source.entry == PLUGIN_ENTRY:
        register_plugin(source)
        return
    with refusals():
        import_modules(source.imports)
        set_stage(Stage.REGISTERING_IN_ORT, source.name)
        options.register_custom_ops_library(os.fsencode(source.path))


def register_plugin(source: Source) -> list[Device]:
    with refusals():
        import_modules(source.imports)
        set_stage(Stage.REGISTERING_IN_ORT, source.name)
        found = plugin_registry.register(source)
        return [Device(each.ep_name, each.device.type.name, each.device.vendor) for each in found]


def plugins_of(session: Session) -> list[Source]:
    return [source for source in session.sources if source.entry == PLUGIN_ENTRY]


def _add_plugin_providers(session: Session, options: Options) -> bool:
    """Whether a plugin is asked for. The options then hold all providers, or ORT would drop the plugin."""
    if not (sources := plugins_of(session)):
        return False
    devices = {
        name: plugin_registry.find_device(sources, name, given) for name, given in session.providers.items()
    }
    for name, device in devices.items():
        if device is None and name not in plugin_registry.built_in_providers():
            raise RefusalError(f"{name} has no device here.")
    if all(device is None for device in devices.values()):
        return False
    for name, given in session.providers.items():
        if devices[name] is not None:
            options.add_provider_for_devices([devices[name]], given)
        elif name != CPU or name != next(reversed(devices)):  # ORT puts the CPU last by itself.
            options.add_provider(name, given)
    return True


def open_session(session: Session, options: Options) -> InferenceSession:
    """Options that were used with a plugin serve no other session."""

    class WithoutFallback(import_runtime().InferenceSession):  # type: ignore[misc]
        """Older releases cannot be told not to retry on the CPU when a provider throws."""

        _enable_fallback = property(lambda _: False, lambda *_: None)

    for source in session.sources:
        register(options, source)
    model = _Path(session.model) if isinstance(session.model, str) else session.model
    if isinstance(session.model, str):  # ORT would go by the file's name.
        options.add_session_config_entry(
            "session.load_model_format", "ORT" if session.is_ort_format else "ONNX"
        )
    set_stage(Stage.LOADING_MODEL)
    with refusals():
        providers = None if _add_plugin_providers(session, options) else list(session.providers.items())
        return WithoutFallback(model, options, providers)


def run(request: RunModel) -> list[object]:
    _native.trace_crashes()
    options = options_for_running()
    for name, value in request.options.items():
        _set_option(options, name, value)
    session = open_session(request.session, options)
    set_stage(Stage.RUNNING_MODEL)
    with refusals():
        outputs = session.run(None, request.feeds)
        set_stage(Stage.RELEASING_SESSION)
        del session  # A kernel's destructor is under test too.
    return list(outputs)


def _set_option(options: Options, name: str, value: object) -> None:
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
