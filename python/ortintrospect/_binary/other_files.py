"""What is given in place of a library by mistake, known by its first bytes."""

import os
import stat
from collections.abc import Callable
from typing import BinaryIO

from ortintrospect._util import ZIP_MAGIC, reading
from ortintrospect.errors import MissingFileError, NotALibraryError

Problem = tuple[str, str]  # words that follow "it is", and the remedy

NO_LOAD = "`ortintrospect verify --no-load` checks a library of any platform by reading it."
COPY_AGAIN = "Build or download it again."

_MODEL = ("an ONNX model, not a library", "For a model, use `ortintrospect model show` or `check`.")
_ARCHIVES = (ZIP_MAGIC, b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh")
# First bytes, what they mean, and the remedy.
_OTHER_FILES: tuple[tuple[bytes | tuple[bytes, ...], str, str], ...] = (
    (_ARCHIVES, "an archive, not a shared library", "Unpack it, and give the folder. A wheel ends in .whl."),
    (b"version https://git-lfs", "a Git LFS pointer, not a shared library", "Fetch it with `git lfs pull`."),
)


def require_library(path: str, find_problem: Callable[[BinaryIO], Problem | None], remedy: str) -> None:
    """`remedy` is for what is not even a regular file."""
    if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):  # opening a FIFO would block
        raise MissingFileError(f"{path} is not a regular file.", remedy)
    with reading(path) as file:
        problem = find_problem(file)
    if problem:
        raise NotALibraryError(f"{path} is {problem[0]}.", problem[1])


def describe_other_machine(theirs: str, here: str) -> Problem:
    return (
        f"built for another architecture: {theirs}, where this machine is {here}",
        f"Give a build for {here}, or scan it on its own architecture and bring the manifest here. {NO_LOAD}",
    )


def describe_other_file(head: bytes) -> Problem | None:
    """For a file that holds no code of any platform."""
    if not head:
        return "empty, not a shared library", COPY_AGAIN
    # A ModelProto starts with ir_version, a small number, and then one of its other fields.
    is_model = (
        len(head) > 2 and head[0] == 0x08 and head[1] < 0x40 and head[2] in b"\x12\x1a\x22\x28\x32\x3a\x42"
    )
    if is_model or head[4:8] == b"ORTM":
        return _MODEL
    known = ((what, remedy) for start, what, remedy in _OTHER_FILES if head.startswith(start))
    return next(known, None)
