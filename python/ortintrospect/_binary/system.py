"""The libraries that this system loads: the seam to its backend, and what is the same for every backend.

Each backend has the modules `loader` and `stubs`, with the same public names.
"""

import os
import sys
from collections.abc import Callable

from ortintrospect._binary import formats
from ortintrospect._binary.image import DamagedError, Image, OtherKindError
from ortintrospect._binary.kinds import HEAD_SIZE, FileKind, kind_of
from ortintrospect._util import reading
from ortintrospect.errors import MissingFileError, NotALibraryError, explain_os_error

if sys.platform == "win32":
    from ortintrospect._binary.windows import loader as loader
else:
    from ortintrospect._binary.linux import loader as loader

_DAMAGED = {FileKind.PE: "Windows, damaged", FileKind.MACH_O: "macOS or iOS, damaged"}


def require_loadable(path: str) -> None:
    """Raise unless `path` is a whole shared library for this machine. Only its headers are read."""
    if os.path.exists(path) and not os.path.isfile(path):  # opening a FIFO would block
        raise MissingFileError(f"{path} is not a regular file.", loader.GIVE_LIBRARY)
    with reading(path) as file:
        kind = kind_of(file.read(HEAD_SIZE))
    try:
        problem = loader.find_problem(path, kind)
    except OSError as error:  # The file is mapped whole, which a limit on memory may refuse.
        raise explain_os_error(error) from None
    if problem:
        raise NotALibraryError(f"{path} is {problem[0]}.", problem[1])


def load_stubs(path: str, scratch: Callable[[], str]) -> tuple[str, ...]:
    """Load a stub for each missing dependency of `path`, and return their names. Runs in a worker."""
    # Every scan imports this module, and few need stubs.
    if sys.platform == "win32":
        from ortintrospect._binary.windows import stubs
    else:
        from ortintrospect._binary.linux import stubs
    return stubs.load_stubs(path, scratch)


def is_candidate(path: str, entry: str | None) -> bool:
    """Whether to scan a package's file. One that is named like a library and cannot be opened counts."""
    try:
        return loader.is_candidate(path, entry)
    except OSError:
        return bool(loader.LIBRARY_NAME.search(path))


def is_op_library(path: str) -> bool:
    """Whether it is in this system's format, exports a standard entry point, and is not ONNX Runtime."""
    return formats.is_op_library(path, loader.FORMAT)


def exports_of(path: str) -> frozenset[str]:
    """The exports of a library in this system's format. Any other file has none."""
    return (formats.read_image(path, loader.FORMAT) or Image(loader.FORMAT)).exports


def foreign_platform(path: str) -> str | None:
    """Say what a library is built for, or that it is damaged. None for this machine's and other files."""
    if (
        not formats.has_library_name(path)
        or formats.architecture_of(path, loader.FORMAT) == loader.architecture()
    ):
        return None
    try:
        with open(path, "rb") as file:
            kind = kind_of(file.read(HEAD_SIZE))
            file.seek(0)
            return " and ".join(image.platform for image in formats.read_images(path, file))
    except DamagedError:
        return _DAMAGED.get(kind, "damaged")
    except (OtherKindError, OSError):
        return None
