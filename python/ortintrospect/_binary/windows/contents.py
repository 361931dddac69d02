"""What a file exports, and where its strings are."""

import os
from typing import BinaryIO

from ortintrospect._binary import pe
from ortintrospect._binary.formats import read_images
from ortintrospect._binary.image import DamagedError, Image, OtherKindError, UnreadableError
from ortintrospect._binary.windows.header import is_for_this_machine
from ortintrospect._binary.windows.names import LIBRARY_NAME
from ortintrospect._semantics import entry_names


def read_dll(path: str) -> Image | None:
    """None if the file is unreadable, damaged or no DLL."""
    try:
        with open(path, "rb") as file:
            return _read(path, file)
    except (OSError, UnreadableError):
        return None


def exports_of(path: str) -> frozenset[str]:
    return image.exports if (image := read_dll(path)) else frozenset()


def is_candidate(path: str, entry: str | None) -> bool:
    """A library that may be one but cannot be read counts, so that its failure is reported."""
    try:
        with open(path, "rb") as file:
            try:
                return not _read(path, file).exports.isdisjoint(entry_names(entry))
            except DamagedError:  # The exports follow the code, so a truncated file seldom has their names.
                file.seek(0)
                return is_for_this_machine(file) and bool(LIBRARY_NAME.search(path))
    except OtherKindError:
        return False
    except OSError:
        return bool(LIBRARY_NAME.search(path))


def is_op_library(path: str) -> bool:
    exports = exports_of(path) if os.path.isfile(path) else frozenset()
    return not exports.isdisjoint(entry_names(None)) and "OrtGetApiBase" not in exports


def data_sections(file: BinaryIO) -> list[tuple[int, int]]:
    """The offset and size of each, without debug information or a GPU's code."""
    with pe.parsed(file) as dll:
        sections = [each for each in dll.sections if each.Name.startswith((b".rdata", b".data"))]
        return [(each.PointerToRawData, each.SizeOfRawData) for each in sections]


def _read(path: str, file: BinaryIO) -> Image:
    if file.read(2) != b"MZ":
        raise OtherKindError("no Windows binary")
    file.seek(0)
    return read_images(path, file)[0]
