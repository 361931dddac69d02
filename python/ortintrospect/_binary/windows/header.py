"""Whether a file is a DLL for this machine.

This runs before every load, so pefile, which is slow to import, is asked only what else a file is.
"""

import os
import struct
from typing import BinaryIO

from ortintrospect._binary.other_files import (
    COPY_AGAIN,
    NO_LOAD,
    Problem,
    describe_other_file,
    describe_other_machine,
    require_library,
)
from ortintrospect._util import STATIC_LIBRARY

MACHINE = 0x8664
IS_DLL = 0x2000
DOS_HEADER = struct.Struct("<2s58xI")  # the magic, and the offset of the next
FILE_HEADER = struct.Struct("<4sHH12xHH")  # the magic, machine, sections, optional header's size and flags

_SECTION = struct.Struct("<16xII16x")  # its size and offset in the file
_SIGNATURE = struct.Struct("<144xI")  # its offset in the file, from the optional header
_GIVE_LIBRARY = "Give the DLL (.dll or .pyd) that holds the ops."
_GET_WINDOWS = f"Give the Windows build (.dll) of the library. {NO_LOAD}"


def check_file(path: str) -> None:
    """Raise unless the loader can map `path`, for its error would not say why."""
    require_library(path, lambda file: find_problem(path, file), _GIVE_LIBRARY)


def is_for_this_machine(file: BinaryIO) -> bool:
    return _read_header(file) is not None


def built_sizes(path: str) -> tuple[int, ...]:
    """The sizes that its package may have recorded. Some wheels' DLLs are signed afterwards, at their end."""
    with open(path, "rb") as file:
        optional = file.read(_SIGNATURE.size) if _read_header(file) else b""
    unsigned = _SIGNATURE.unpack(optional) if len(optional) == _SIGNATURE.size else ()
    return os.path.getsize(path), *filter(None, unsigned)


def find_problem(path: str, file: BinaryIO) -> Problem | None:
    if not _is_whole_dll(file):
        file.seek(0)
        return _describe(path, file)
    if "." not in (name := os.path.basename(path)):
        return f"a DLL without a suffix, so Windows would look for {name}.dll", f"Rename it to {name}.dll."
    return None


def _read_header(file: BinaryIO) -> tuple[int, int, int] | None:
    """The number of sections, the optional header's size and the flags, if the file is for this machine."""
    try:
        magic, offset = DOS_HEADER.unpack(file.read(DOS_HEADER.size))
        file.seek(offset)
        signature, machine, sections, size, flags = FILE_HEADER.unpack(file.read(FILE_HEADER.size))
    except struct.error:
        return None
    return (sections, size, flags) if (magic, signature, machine) == (b"MZ", b"PE\0\0", MACHINE) else None


def _is_whole_dll(file: BinaryIO) -> bool:
    sections, optional_size, flags = _read_header(file) or (0, 0, 0)
    file.seek(optional_size, os.SEEK_CUR)
    table = file.read(sections * _SECTION.size)
    if not (sections and flags & IS_DLL and len(table) == sections * _SECTION.size):
        return False
    size = os.fstat(file.fileno()).st_size
    return all(start + length <= size for length, start in _SECTION.iter_unpack(table) if length)


def _describe(path: str, file: BinaryIO) -> Problem:
    from ortintrospect._binary.formats import format_of, read_images
    from ortintrospect._binary.image import DamagedError, OtherKindError

    head = file.read(DOS_HEADER.size)
    if head.startswith(STATIC_LIBRARY):
        return "a static library or an import library", f"{_GIVE_LIBRARY} Link one with /DLL or -shared."
    if (kind := format_of(head)) is None:
        return describe_other_file(head) or ("not a DLL: it has no PE header", _GIVE_LIBRARY)
    if kind != "PE":
        return "a Linux binary (ELF)" if kind == "ELF" else "a macOS binary", _GET_WINDOWS
    try:
        file.seek(0)
        theirs = read_images(path, file)[0].platform.removeprefix("Windows ")
    except OtherKindError as what:
        return f"{what}, not a native DLL", _GIVE_LIBRARY
    except DamagedError as what:
        return str(what), what.remedy
    if theirs == "x86-64":  # pefile forgives more than the loader does
        return "damaged: its table of sections cannot be read", COPY_AGAIN
    return describe_other_machine(f"32-bit {theirs}" if theirs in ("x86", "ARM") else theirs, "x86-64")
