"""Op libraries in every `InferenceSession` that is opened in a block, for tools that open their own."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from ortintrospect._model import VARINT, field, field_header, is_standard_domain, tag, unrelated_model
from ortintrospect._process import system
from ortintrospect._runtime import SessionOptions, installed_runtime, obstacle, register_in_caller
from ortintrospect._scan import ScanOptions, on_disk, resolve
from ortintrospect._semantics import ENTRY, FailureKind, failure_kind
from ortintrospect._util import Source, encode
from ortintrospect.errors import InputError
from ortintrospect.library import Library, Targets

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import LoadKeywords


_FORMAT = "session.load_model_format"


class _Entry(NamedTuple):
    library: Library
    file: Source


# There is one InferenceSession class, so blocks that overlap, in one thread or several, share these.
_lock = threading.RLock()
_blocks: list[list[_Entry]] = []
_hook = ExitStack()
_added: WeakKeyDictionary[SessionOptions, set[str]] = WeakKeyDictionary()  # the real paths that we registered


@contextmanager
def registered_in_sessions(
    *libraries: Targets, timeout: float | None = None, **options: Unpack[LoadKeywords]
) -> Iterator[tuple[Library, ...]]:
    """Register the libraries in every `onnxruntime.InferenceSession` that is opened inside the block.

    Their code then runs in this process. A session keeps them after the block. Yields the libraries.
    """
    installed_runtime.require("registered_in_sessions")
    how = ScanOptions(probe=False, timeout=timeout, **options)
    scanned = tuple(library for targets in libraries for library in resolve(targets, how))
    if not scanned:
        raise InputError("registered_in_sessions was given no library.", "Give a path or a Library.")
    with ExitStack() as files:
        block = [_Entry(library, files.enter_context(on_disk(_source(library)))) for library in scanned]
        with _lock:
            if not _blocks:
                _hook.enter_context(_hooked())
            _blocks.append(block)
        try:
            yield scanned
        finally:
            with _lock:
                _blocks.remove(block)
                if not _blocks:
                    _hook.close()


def _source(library: Library) -> Source:
    why = obstacle(library) or (library.entry != ENTRY and "is a plugin execution provider")
    if why or library.source is None:
        raise InputError(
            f"{library.name} cannot be registered in a session: it {why}.",
            f"Name a library that exports {ENTRY}, on a machine that has its dependencies.",
        )
    return library.source


@contextmanager
def _hooked() -> Iterator[None]:
    """The class itself is changed, for tools have imported it by name. A session reuses its first options."""
    session_class = installed_runtime.import_runtime().InferenceSession
    original: Callable[..., None] = session_class.__init__

    @functools.wraps(original)
    def initialise(
        self: object,
        path_or_bytes: object,
        sess_options: SessionOptions | None = None,
        *more: object,
        **named: object,
    ) -> None:
        original(self, path_or_bytes, _with_libraries(sess_options), *more, **named)

    session_class.__init__ = initialise
    try:
        yield
    finally:
        if session_class.__init__ is initialise:  # Under someone else's hook, ours stays and does nothing.
            session_class.__init__ = original


def _with_libraries(given: SessionOptions | None) -> SessionOptions | None:
    ort = installed_runtime.import_runtime()
    with _lock:
        entries = {os.path.realpath(entry.file.path): entry for block in _blocks for entry in block}
        if not entries or not isinstance(given, ort.SessionOptions | None):  # ORT has its words for that.
            return given
        options = ort.SessionOptions() if given is None else _copy(given, list(entries)) or given
        for path, (library, file) in entries.items():
            added = _added.setdefault(options, set())
            # ORT refuses a domain that the options have twice.
            if path not in added and not (options is given and _holds(given, library)):
                register_in_caller(options, library.name, file)
                added.add(path)
        return options


def _copy(options: SessionOptions, paths: Sequence[str]) -> SessionOptions | None:
    """Nothing takes a library out of options again, so the caller's are left alone where that can be done.

    ORT's only copy lacks op libraries and added providers. None if the options may have either.
    """
    others = set(map(os.path.realpath, system.loaded_libraries(ENTRY))) - set(paths)
    if others or getattr(options, "has_providers", bool)():
        return None
    copy = _read_with(options, unrelated_model())
    return None if isinstance(copy, str) else copy


def _holds(options: SessionOptions, library: Library) -> bool:
    """Options do not list their libraries, but ORT says when a model has an op that they lack."""
    op = next((op for op in library.ops if not is_standard_domain(op.domain)), None)
    op = op or next(iter(library.ops), None)
    if op is None or isinstance(_read_with(options, unrelated_model()), str):
        return False
    # In protobuf, later fields add to earlier ones: here a node to the graph, and an opset.
    node = field(2, b"unused") + field(4, encode(op.name)) + field(7, encode(op.domain))
    opset = field(8, field(1, encode(op.domain)) + field_header(tag(2, VARINT), op.since_version))
    answer = _read_with(options, unrelated_model() + field(7, field(1, node)) + (opset if op.domain else b""))
    return not (isinstance(answer, str) and failure_kind(answer) is FailureKind.UNKNOWN_OP)


def _read_with(options: SessionOptions, model: bytes) -> SessionOptions | str:
    """A copy of the options, or why ORT refuses the model. No kernel is made, and no file is written."""
    binding = installed_runtime.import_runtime().capi.onnxruntime_pybind11_state
    try:
        with _for_a_probe(options) as restore:
            copy: SessionOptions = binding.InferenceSession(options, model, False, False).session_options
    except Exception as error:  # ORT's exceptions have no common root.
        return str(error)
    restore(copy)
    return copy


@contextmanager
def _for_a_probe(options: SessionOptions) -> Iterator[Callable[[SessionOptions], None]]:
    """For the block, the options write no profile and read ONNX. Yields what undoes that."""
    profiles, model_format = options.enable_profiling, "ONNX"
    with suppress(RuntimeError):  # There is no such entry.
        model_format = options.get_session_config_entry(_FORMAT)

    def change(each: SessionOptions, profiling: bool = profiles, kind: str = model_format) -> None:
        each.enable_profiling = profiling
        if model_format != "ONNX":
            each.add_session_config_entry(_FORMAT, kind)

    change(options, False, "ONNX")
    try:
        yield change
    finally:
        change(options)
