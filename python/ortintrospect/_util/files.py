"""Opening and reading input files, and noting each so that no output is written over it.

`file_calls` is this system's way with locks, permissions and the null device.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import BinaryIO

from ortintrospect._util.errors import InputError, LimitError, MissingFileError

if sys.platform == "win32":
    from ortintrospect._util import windows_files

    file_calls = windows_files
else:
    from ortintrospect._util import posix_files

    file_calls = posix_files

StrPath = str | os.PathLike[str]

# For each protected file, by device and inode: whether it is an input rather than an output.
Protected = dict[tuple[int, int], bool]

_MIB = 1 << 20
_files: ContextVar[Protected | None] = ContextVar("files", default=None)


@contextmanager
def protecting_inputs(earlier: Protected | None = None) -> Iterator[Protected]:
    """Keep each file that is read inside the block from being written inside it.

    It yields those files. A later block that gets them as `earlier` protects them too.
    """
    files = {**(_files.get() or {}), **(earlier or {})}
    token = _files.set(files)
    try:
        yield files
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


def protected_as_input(path: StrPath) -> bool | None:
    """Give True if the file is an input of the block, False if it is an output, and otherwise None."""
    status = os.stat(path)
    return (_files.get() or {}).get((status.st_dev, status.st_ino))


@contextmanager
def reading(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file, or say why that is not possible."""
    try:
        file = open(path, "rb")  # noqa: SIM115 - only the opening is guarded
    except FileNotFoundError:
        raise MissingFileError(f"There is no file {os.fspath(path)}.", "Check the path.") from None
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise MissingFileError(f"Cannot read {os.fspath(path)}: {why}.", "Give a readable file.") from None
    with file:
        protect([file.fileno()])
        yield file


def remove_quietly(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def read_text(path: StrPath, limit: int) -> str:
    """Read a file of at most `limit` bytes in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    import json  # Both processes of a scan import this module, and the scan is timed.

    raw = bytearray()
    with reading(path) as file:
        size = os.fstat(file.fileno()).st_size
        while size <= limit and (chunk := file.read(_MIB)):
            raw += chunk
            size = max(size, len(raw))
    if size > limit:
        raise LimitError(
            f"{os.fspath(path)} is larger than the limit of {limit // _MIB} MiB.",
            "Check that it is the file you meant.",
        )
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{os.fspath(path)} is not {error.encoding} text (at byte {error.start}).", "Save it as UTF-8."
        ) from None
