"""Loading libraries and models into ONNX Runtime in a worker.

These are the steps of `_runtime.sessions`. Here each one also records its stage, so that a crash can be
placed, and turns ORT's exceptions into `RefusalError`.
"""

import errno
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ortintrospect import _native
from ortintrospect._model import read_model
from ortintrospect._process import LEVELS, Damage, Device, Level, SessionSpec
from ortintrospect._runtime import (
    InferenceSession,
    SessionOptions,
    import_runtime,
    new_options,
    open_session,
    plugins,
    register_library,
    uses_builtin_cuda,
)
from ortintrospect._semantics import BAD_ALLOC, CUDA, FailureKind, failure_kind, is_status, releases
from ortintrospect._util import Source, decode, file_calls
from ortintrospect._worker.journal import set_stage
from ortintrospect._worker.registration import import_modules
from ortintrospect.errors import InputError, Stage

if TYPE_CHECKING:
    from ortintrospect._worker.ort.gpu import GpuProbe

_FATAL_ONLY = 4  # as a log severity

_probes: "dict[int, GpuProbe]" = {}  # for the GPUs that the sessions of this process use


class RefusalError(Exception):
    """ORT refused a step, with its own `message`. `damage` is what a watched run has done."""

    def __init__(self, message: str, damage: Damage | None = None) -> None:
        super().__init__(message)
        self.damage = damage

    @property
    def kind(self) -> FailureKind:
        return failure_kind(str(self))


@contextmanager
def refusals(*, is_run: bool = False) -> Iterator[None]:
    """Raise `RefusalError` for whatever ORT raises in the block, and silence its warnings."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except UnicodeDecodeError as error:
        if is_run and not is_status(decode(error.object)):
            raise RefusalError(f"{error}, in a string that the kernel gave as an output") from None
        raise RefusalError(decode(error.object)) from None  # ORT's message quotes text that is not UTF-8.
    except MemoryError:
        raise RefusalError(BAD_ALLOC) from None
    except Exception as error:  # ORT's exceptions have no common root.
        for probe in _probes.values():
            probe.end_process_after_fault()
        if failure_kind(str(error)) is FailureKind.THREAD_NOT_STARTED:  # The machine's limit, and no refusal.
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None
        raise RefusalError(str(error) or type(error).__name__) from None


def options_for_loading(level: Level = "all") -> SessionOptions:
    """Make options for a session that is not run, and so needs no threads."""
    options, levels = new_options({"intra_op_num_threads": 1}), import_runtime().GraphOptimizationLevel
    if level == "layout" and not hasattr(levels, "ORT_ENABLE_LAYOUT"):  # Older releases have none above it.
        level = "all"
    options.graph_optimization_level = levels(LEVELS[level])
    return options


def unoptimised_options() -> SessionOptions:
    """Make quiet options without graph optimisations, whose constant folding would run kernels."""
    options = options_for_loading("disabled")
    options.log_severity_level = _FATAL_ONLY
    return options


def options_for_running(values: Mapping[str, object] = {}) -> SessionOptions:
    """Make options as an application would, but without the arena if that would blind a sanitizer."""
    own = {"enable_cpu_mem_arena": False, "enable_mem_pattern": False} if _native.has_sanitizer() else {}
    return new_options({**own, **values})


def set_data_folder(options: SessionOptions, folder: str) -> None:
    """Tell ORT where the external data is, for a model that is loaded from memory."""
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, os.fsencode(folder))


def link_external_data(path: str, folder: str) -> None:
    """Link the external data of the model at `path` into another folder, under the names that it uses."""
    files = (file for file in read_model(path).external_data if not file.problem)
    for name in {os.path.normpath(file.location).split(os.sep)[0] for file in files}:
        os.symlink(os.path.join(os.path.dirname(path), name), os.path.join(folder, name))


def watch_api_calls() -> None:
    """Have the journal note the API functions that the libraries call which are registered from now on."""
    ort = import_runtime()
    path = os.fsencode(ort.capi.onnxruntime_pybind11_state.__file__)
    _native.watch_api_calls(path, releases.OLDEST, releases.parse(ort.__version__))


def register(options: SessionOptions, files: Iterable[Source]) -> None:
    """Register op libraries on the options, and plugins in this process."""
    for file in files:
        with _registering(file):
            register_library(options, file)


def list_devices(plugin: Source) -> list[Device]:
    """Register a plugin, and return the devices that it finds."""
    with _registering(plugin):
        found = plugins.register_plugin(plugin)
        return [Device(each.ep_name, each.device.type.name, each.device.vendor) for each in found]


@contextmanager
def _registering(file: Source) -> Iterator[None]:
    try:
        with refusals():
            import_modules(file.imports)
            set_stage(Stage.REGISTERING_IN_ORT, file.name)
            yield
    except RefusalError as error:
        if error.kind is FailureKind.PLUGIN_NOT_REGISTERED and not file_calls.is_in_code_page(file.path):
            raise InputError(
                f"ONNX Runtime {import_runtime().__version__} cannot register a plugin from {file.path}:"
                " that path has characters outside the system's code page.",
                "Move or rename it. For a plugin in an archive, set TMPDIR to another folder.",
            ) from None
        raise


def load(session: SessionSpec, options: SessionOptions) -> InferenceSession:
    """Load the model with options on which the session's libraries are registered."""
    set_stage(Stage.LOADING_MODEL)
    with refusals():
        opened = open_session(session, options)
        if uses_builtin_cuda(session) and CUDA in opened.get_providers():
            _watch_gpu(int(session.providers[CUDA].get("device_id", 0)))
    return opened


def _watch_gpu(device: int) -> None:
    from ortintrospect._worker.ort.gpu import GpuProbe  # It needs numpy.

    if device not in _probes:
        _probes[device] = GpuProbe(device)


def register_and_load(session: SessionSpec, options: SessionOptions) -> InferenceSession:
    register(options, session.sources)
    return load(session, options)
