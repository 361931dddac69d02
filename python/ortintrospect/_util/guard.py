"""Keeps a command from writing over a file that it needs.

`files.reading` notes each file that is read, and `writing.replacing` asks here before each write. So a new
command or option is covered without doing anything.
"""

import glob
import itertools
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from ortintrospect._util import signatures
from ortintrospect._util.errors import InputError

StrPath = str | os.PathLike[str]

# For each protected file, by device and inode: whether it is an input rather than an output.
Protected = dict[tuple[int, int], bool]

_files: ContextVar[Protected | None] = ContextVar("files", default=None)


@contextmanager
def protecting_inputs(earlier: Protected | None = None) -> Iterator[Protected]:
    """No file that is read inside the block can be written inside it.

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


def protect_modules(modules: Iterable[str]) -> None:
    """Add the source files of the modules that a worker is to import, and of their packages."""
    for module, folder in itertools.product(modules, (*sys.path, ".")):
        for stem in itertools.accumulate([folder, *module.split(".")], os.path.join):
            if stem != folder:
                protect([f"{stem}.py", *glob.glob(f"{glob.escape(stem)}/*.py")])


def check_output(path: StrPath, *, is_descriptor: bool, is_model: bool) -> None:
    """Raise if writing to `path` would destroy something. A descriptor may be shared with other output."""
    # The real path is what gets replaced. It exists also for `lib.so/` and for `absent/../lib.so`.
    real = os.path.realpath(path)
    if not os.path.isfile(real):
        return
    status = os.stat(real)
    is_input = (_files.get() or {}).get((status.st_dev, status.st_ino))
    if is_input:
        raise _refusal(path, "also an input")
    if is_input is not None and not is_descriptor:
        raise _refusal(path, "also another output")
    names = (os.fspath(path), real)  # In a download cache, only the link has the model's name.
    if status.st_size and not is_model and any(name.lower().endswith((".onnx", ".ort")) for name in names):
        raise _refusal(path, "a model")
    head = b""
    with suppress(OSError), open(real, "rb") as file:
        head = file.read(signatures.HEAD_SIZE)
    # We write neither kind, and a library's dependencies are inputs that only its loader opens.
    if signatures.is_code(head):
        raise _refusal(path, "a library or a program")
    if head.startswith(signatures.ZIP_MAGIC):
        raise _refusal(path, "a wheel or another archive")


def check_not_read_only(path: StrPath, *, is_edit: bool) -> None:
    """Raise if `path` is a read-only file. Its mode stops neither a rename over it, nor root.

    An edit keeps what the file holds, so it may change another user's file in a folder that they share.
    """
    real = os.path.realpath(path)
    if not os.path.isfile(real):
        return
    if not os.stat(real).st_mode & stat.S_IWUSR or not (is_edit or os.access(real, os.W_OK)):
        raise InputError(
            f"{os.fspath(path)} is read-only, so it is not overwritten.",
            "Write to another file, or make this one writable.",
        )


def _refusal(path: StrPath, what: str) -> InputError:
    return InputError(f"{os.fspath(path)} is {what}, so it is not overwritten.", "Write to another file.")
