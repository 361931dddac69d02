"""Keeps a command from writing over a file that it needs.

`files.reading` notes each file that is read, and `writing.replacing` asks here before each write. So a new
command or option is covered without doing anything.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from ortintrospect._util.errors import InputError

StrPath = str | os.PathLike[str]

# We write neither kind, and a library's dependencies are inputs that only its loader opens.
_BINARIES = {b"\x7fELF": "a library or a program", b"PK\x03\x04": "a wheel or another archive"}

# For each protected file, by device and inode: whether it is an input rather than an output.
_files: ContextVar[dict[tuple[int, int], bool] | None] = ContextVar("files", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """No file that is read inside the block can be written inside it."""
    token = _files.set(dict(_files.get() or {}))
    try:
        yield
    finally:
        _files.reset(token)


def protect(files: Iterable[StrPath | int], *, is_input: bool = True) -> None:
    """Add paths or descriptors to the block's files. Outside a block, `files` is not even iterated."""
    if (known := _files.get()) is None:
        return
    for file in files:
        with suppress(OSError, ValueError):
            status = os.stat(file)
            known[status.st_dev, status.st_ino] = is_input


def check_output(path: StrPath, *, is_descriptor: bool, is_model: bool) -> None:
    """Raise if writing to `path` would destroy something. A descriptor may be shared with other output."""
    if not os.path.exists(path) or not stat.S_ISREG((status := os.stat(path)).st_mode):
        return
    is_input = (_files.get() or {}).get((status.st_dev, status.st_ino))
    if is_input:
        raise _refusal(path, "also an input")
    if is_input is not None and not is_descriptor:
        raise _refusal(path, "also another output")
    if status.st_size and not is_model and os.path.realpath(path).lower().endswith((".onnx", ".ort")):
        raise _refusal(path, "a model")
    with suppress(OSError), open(path, "rb") as file:
        if kind := _BINARIES.get(file.read(4)):
            raise _refusal(path, kind)


def _refusal(path: StrPath, what: str) -> InputError:
    return InputError(f"{os.fspath(path)} is {what}, so it is not overwritten.", "Write to another file.")
