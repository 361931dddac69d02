"""The files that a command has read or written, so that it does not write over one.

`files.reading` notes each file that is read, and `_writing` asks here before each write.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

StrPath = str | os.PathLike[str]

# For each protected file, by device and inode: whether it is an input rather than an output.
Protected = dict[tuple[int, int], bool]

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
    """True if the file is an input of the block, False if it is an output, and otherwise None."""
    status = os.stat(path)
    return (_files.get() or {}).get((status.st_dev, status.st_ino))
