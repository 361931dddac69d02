"""Setting up and opening a session of the installed ONNX Runtime, in a worker or in the caller.

The steps are the same in both: `new_options`, `register_library` for each library, and `open_session`. ORT's
own exceptions pass through, except in `register_in_caller`.

This module does not import numpy, because a worker needs it before it knows that ORT and numpy work.
"""

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Protocol

from ortintrospect._model import unrelated_model
from ortintrospect._process import SessionSpec, system
from ortintrospect._runtime import plugins
from ortintrospect._runtime.installed_runtime import import_runtime
from ortintrospect._semantics import CUDA, ENTRY, PLUGIN_ENTRY, Providers
from ortintrospect._util import Source, did_you_mean, near
from ortintrospect.errors import InputError, RegistrationError
from ortintrospect.schema import CPU

_MODEL_FORMAT_KEY = "session.load_model_format"

_first_inodes: dict[str, int] = {}  # of the libraries that `open_session_in_caller` has loaded, by path
_started: set[str] = set()  # the providers that `require_started` has seen start


# onnxruntime has no type information, so these declare what we use of its classes.


class SessionOptions(Protocol):
    enable_cpu_mem_arena: bool
    enable_mem_pattern: bool
    enable_profiling: bool
    graph_optimization_level: object
    intra_op_num_threads: int
    log_severity_level: int
    optimized_model_filepath: str

    def register_custom_ops_library(self, path: bytes, /) -> None: ...
    def get_session_config_entry(self, key: str, /) -> str: ...
    def add_session_config_entry(self, key: str, value: str | bytes, /) -> None: ...
    def add_provider(self, name: str, options: Mapping[str, str], /) -> None: ...
    def add_provider_for_devices(self, devices: Sequence[object], options: Mapping[str, str], /) -> None: ...


class NodeArg(Protocol):
    name: str
    type: str
    shape: list[int | str | None] | None


class OrtValue(Protocol):
    def has_value(self) -> bool: ...
    def is_tensor(self) -> bool: ...
    def data_type(self) -> str: ...
    def data_ptr(self) -> int: ...
    def shape(self) -> list[int]: ...
    def numpy(self) -> object: ...


class IOBinding(Protocol):
    def bind_ortvalue_input(self, name: str, value: OrtValue, /) -> None: ...
    def bind_ortvalue_output(self, name: str, value: OrtValue, /) -> None: ...
    def bind_input(self, name: str, /, *place: object) -> None: ...
    def bind_output(self, name: str, /, *place: object) -> None: ...
    def synchronize_inputs(self) -> None: ...
    def get_outputs(self) -> list[OrtValue]: ...


class InferenceSession(Protocol):
    def io_binding(self) -> IOBinding: ...
    def run_with_iobinding(self, binding: IOBinding, /) -> None: ...
    def get_providers(self) -> list[str]: ...
    def get_inputs(self) -> list[NodeArg]: ...
    def get_outputs(self) -> list[NodeArg]: ...
    def run(self, names: None, feeds: Mapping[str, object], /) -> list[Any]: ...
    def run_with_ort_values(self, names: None, feeds: Mapping[str, OrtValue], /) -> list[OrtValue]: ...


def new_options(values: Mapping[str, object] = {}) -> SessionOptions:
    """Make session options with ORT's defaults, and set `values`. A name with a dot is a config entry."""
    options: SessionOptions = import_runtime().SessionOptions()
    for name, value in values.items():
        _set_option(options, name, value)
    return options


def _set_option(options: SessionOptions, name: str, value: object) -> None:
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


def register_library(options: SessionOptions, file: Source) -> None:
    """Register an op library on the options, or a plugin in this process. The file must be on disk."""
    if file.entry == PLUGIN_ENTRY:
        plugins.register_plugin(file)
    else:
        options.register_custom_ops_library(os.fsencode(file.path))


def open_session(session: SessionSpec, options: SessionOptions) -> InferenceSession:
    """Load the model with options on which its op libraries are registered.

    The session's plugins are added to the options, which then serve no other session.
    """
    require_started(session)
    model: bytes | _BytesPath
    if isinstance(session.model, str):
        model = _BytesPath(session.model)
        # ORT would go by the file's name.
        options.add_session_config_entry(_MODEL_FORMAT_KEY, "ORT" if session.is_ort_format else "ONNX")
    else:
        model = session.model
    files = plugins_of(session)
    is_in_options = bool(files) and _add_plugin_providers(options, session.providers, files)
    return _session_class()(model, options, None if is_in_options else list(session.providers.items()))


def require_started(session: SessionSpec) -> None:
    """Raise `LookupError` if the session is for one kernel, and that kernel's provider does not start.

    ORT would only log that, and run the op's kernel for the CPU instead.
    """
    name = next(iter(session.providers), CPU)
    if not session.is_for_one_kernel or name == CPU or name in _started or plugins_of(session):
        return
    options = new_options({"intra_op_num_threads": 1})
    if name not in _session_class()(unrelated_model(), options, [name]).get_providers():
        raise LookupError(
            f"{name} does not start. `ortintrospect placement MODEL --provider {name}` says why."
        )
    _started.add(name)


def plugins_of(session: SessionSpec) -> list[Source]:
    return [file for file in session.sources if file.entry == PLUGIN_ENTRY]


def uses_builtin_cuda(session: SessionSpec) -> bool:
    """Whether the session asks for the CUDA provider of ORT's own build. A plugin may have that name too."""
    return CUDA in session.providers and not plugins_of(session)


class _BytesPath:
    """A path that reaches ORT as bytes, because its binding refuses a string that is not UTF-8."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __fspath__(self) -> bytes:
        return os.fsencode(self._path)


@cache
def _session_class() -> Callable[..., InferenceSession]:
    class SessionWithoutFallback(import_runtime().InferenceSession):  # type: ignore[misc]
        """Never retries on the CPU when a provider throws. Older releases have no option for that."""

        _enable_fallback = property(lambda _: False, lambda *_: None)

    return SessionWithoutFallback


def _add_plugin_providers(options: SessionOptions, providers: Providers, files: Sequence[Source]) -> bool:
    """Add all providers to the options if one of them is a plugin's. Returns whether one is.

    ORT drops a plugin's provider from the options when the session is also given a list of providers.
    """
    devices = {name: plugins.find_device(files, name, given) for name, given in providers.items()}
    for name, device in devices.items():
        if device is None and name not in plugins.built_in_providers():
            raise LookupError(f"{name} has no device here.")
    if all(device is None for device in devices.values()):
        return False
    for name, given in providers.items():
        if devices[name] is not None:
            options.add_provider_for_devices([devices[name]], given)
        elif name != CPU or name != next(reversed(devices)):  # ORT puts the CPU last by itself.
            options.add_provider(name, given)
    return True


def register_in_caller(
    options: SessionOptions,
    name: str,
    file: Source,
    preload_remedy: str = "Start Python with LD_PRELOAD='{}'.",
) -> None:
    """Register a library on options in the user's own process, where nothing isolates it.

    For a plugin, the options get the provider of its first device. `preload_remedy` is filled in with the
    sanitizer's runtime, if the library needs that and the process lacks it.
    """
    if file.preload and not system.loaded_libraries("__asan_init"):  # Loading it would end the process.
        raise InputError(
            f"{name} is built with AddressSanitizer, whose runtime is not in this process.",
            preload_remedy.format(" ".join(file.preload)),
        )
    for module in file.imports:
        importlib.import_module(module)
    try:
        register_library(options, file)
        if file.entry == PLUGIN_ENTRY:
            options.add_provider_for_devices(plugins.register_plugin(file)[:1], {})
    except Exception as error:  # ORT's exceptions have no common root.
        cause = f"ONNX Runtime did not register {name}: {error}"
        raise RegistrationError(cause, "Run `ortintrospect verify` on it.") from None


def open_session_in_caller(session: SessionSpec, values: Mapping[str, object]) -> InferenceSession:
    """Open a session in the user's own process. `values` are those of `new_options`."""
    options = new_options(values)
    for file in session.sources:
        if file.entry != PLUGIN_ENTRY:
            register_in_caller(options, file.name, file)
            _refuse_older_build(file)
    return open_session(session, options)


def _refuse_older_build(file: Source) -> None:
    """Raise if the library was rebuilt, and loading its path gave the old build that this process holds."""
    inode = os.stat(file.path).st_ino
    if _first_inodes.setdefault(file.path, inode) == inode:
        return
    if not any(os.path.samefile(path, file.path) for path in system.loaded_libraries(ENTRY)):
        raise InputError(
            f"{file.name} has changed since this process loaded it, and the old build would run.",
            "Restart Python, or load it with isolated=True.",
        )
