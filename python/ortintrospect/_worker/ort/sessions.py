"""Making and running sessions."""

import errno
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ortintrospect import _native
from ortintrospect._process import Device, RunModel, Session
from ortintrospect._runtime import (
    InferenceSession,
    OrtSessionOptions,
    import_runtime,
    new_session,
    register_plugin,
    set_options,
)
from ortintrospect._semantics import BAD_ALLOC, PLUGIN_ENTRY, FailureKind, failure_kind
from ortintrospect._util import Source, decode, file_calls
from ortintrospect._worker.library.registration import import_modules
from ortintrospect._worker.stages import set_stage
from ortintrospect.errors import InputError, Stage

_FATAL_ONLY = 4


class RefusalError(Exception):
    """ORT's own message."""

    @property
    def kind(self) -> FailureKind:
        return failure_kind(str(self))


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
        raise RefusalError(BAD_ALLOC) from None
    except Exception as error:  # ORT's exceptions have no common root.
        if failure_kind(str(error)) is FailureKind.THREAD_NOT_STARTED:
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None
        raise RefusalError(str(error) or type(error).__name__) from None


def new_options() -> OrtSessionOptions:
    """For a session that is not run, and so needs no threads."""
    options = import_runtime().SessionOptions()
    options.intra_op_num_threads = 1
    return options


def unoptimised_options() -> OrtSessionOptions:
    """Constant folding would run the kernel on made-up data."""
    options = new_options()
    options.log_severity_level = _FATAL_ONLY
    options.graph_optimization_level = import_runtime().GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def options_for_running() -> OrtSessionOptions:
    """ORT's defaults, except that the arena would hide a tensor's bounds from a sanitizer."""
    options = import_runtime().SessionOptions()
    if _native.has_sanitizer():
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    return options


def set_data_folder(options: OrtSessionOptions, folder: str | bytes) -> None:
    """For a model that is loaded from memory."""
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, os.fsencode(folder))


def register(options: OrtSessionOptions, source: Source) -> None:
    if source.entry == PLUGIN_ENTRY:
        register_plugin(source)
        return
    with refusals():
        import_modules(source.imports)
        set_stage(Stage.REGISTERING_IN_ORT, source.name)
        options.register_custom_ops_library(os.fsencode(source.path))


def load_plugin(source: Source) -> list[Device]:
    try:
        with refusals():
            import_modules(source.imports)
            set_stage(Stage.REGISTERING_IN_ORT, source.name)
            found = register_plugin(source)
            return [Device(each.ep_name, each.device.type.name, each.device.vendor) for each in found]
    except RefusalError as error:
        if error.kind is FailureKind.PLUGIN_NOT_REGISTERED and not file_calls.is_in_code_page(source.path):
            raise InputError(
                f"ONNX Runtime {import_runtime().__version__} cannot register a plugin from {source.path}:"
                " that path has characters outside the system's code page.",
                "Move or rename it. For a plugin in an archive, set TMPDIR to another folder.",
            ) from None
        raise


def plugins_of(session: Session) -> list[Source]:
    return [source for source in session.sources if source.entry == PLUGIN_ENTRY]


def open_session(session: Session, options: OrtSessionOptions) -> InferenceSession:
    """SessionOptions that were used with a plugin serve no other session."""
    for source in session.sources:
        register(options, source)
    model = _Path(session.model) if isinstance(session.model, str) else session.model
    if isinstance(session.model, str):  # ORT would go by the file's name.
        options.add_session_config_entry(
            "session.load_model_format", "ORT" if session.is_ort_format else "ONNX"
        )
    set_stage(Stage.LOADING_MODEL)
    with refusals():
        return new_session(model, options, session.providers, plugins_of(session))


def open_for_running(session: Session, values: Mapping[str, object]) -> InferenceSession:
    _native.trace_crashes()
    options = options_for_running()
    set_options(options, values)
    return open_session(session, options)


def run(request: RunModel) -> list[object]:
    from ortintrospect._runtime import runner_of

    run_session = runner_of(open_for_running(request.session, request.options))
    set_stage(Stage.RUNNING_MODEL)
    with refusals():
        outputs = run_session(request.feeds)
        set_stage(Stage.RELEASING_SESSION)
        del run_session  # A kernel's destructor is under test too.
    return list(outputs)
