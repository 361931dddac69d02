"""`registered_in_sessions`: op libraries in every session, for tools that open their own."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from ortintrospect._features.onnx.session_options import has_op_of, read_with
from ortintrospect._model import unrelated_model
from ortintrospect._process import system
from ortintrospect._runtime import (
    SessionOptions,
    installed_runtime,
    new_options,
    obstacle,
    register_in_caller,
)
from ortintrospect._scan import ScanOptions, on_disk, resolve
from ortintrospect._semantics import ENTRY
from ortintrospect._util import Source
from ortintrospect.errors import InputError
from ortintrospect.library import Library, Targets

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import LoadKeywords


class _LibraryFile(NamedTuple):
    library: Library
    file: Source


# There is one InferenceSession class, so blocks that overlap, in one thread or several, share these.
_lock = threading.RLock()
_blocks: list[list[_LibraryFile]] = []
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
        block = [_LibraryFile(library, files.enter_context(on_disk(_source(library)))) for library in scanned]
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
    """Wrap `InferenceSession.__init__`, so that it adds the libraries to the options.

    The class itself is changed, because tools have imported it by name. A session reuses its first options.
    """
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
    """Return options that hold the libraries of all open blocks: new ones, a copy, or else those `given`."""
    ort = installed_runtime.import_runtime()
    with _lock:
        entries = {os.path.realpath(entry.file.path): entry for block in _blocks for entry in block}
        if not entries or not isinstance(given, ort.SessionOptions | None):  # ORT reports a wrong type.
            return given
        options = new_options() if given is None else _copy(given, list(entries)) or given
        for path, (library, file) in entries.items():
            added = _added.setdefault(options, set())
            # ORT refuses a domain that the options have twice.
            if path not in added and not (options is given and has_op_of(given, library)):
                register_in_caller(options, library.name, file)
                added.add(path)
        return options


def _copy(options: SessionOptions, paths: Sequence[str]) -> SessionOptions | None:
    """Copy the user's options, because a library cannot be taken out of them again.

    ORT's only way to copy drops op libraries and added providers. Returns None if the options may have
    either.
    """
    others = set(map(os.path.realpath, system.loaded_libraries(ENTRY))) - set(paths)
    if others or getattr(options, "has_providers", bool)():
        return None
    copy = read_with(options, unrelated_model())
    return None if isinstance(copy, str) else copy
