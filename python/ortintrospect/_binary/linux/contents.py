"""What a file exports, and where its strings are."""

import os
from typing import BinaryIO

from elftools.elf.elffile import ELFFile

from ortintrospect import limits
from ortintrospect._binary.elf import read_elf
from ortintrospect._binary.elf_header import MAGIC
from ortintrospect._binary.linux.names import LIBRARY_NAME
from ortintrospect._semantics import entry_names
from ortintrospect._util import encode

_SMALL = 4 * limits.MIB  # Up to this size, reading a file is quicker than parsing it.
_HEAD = 8 << 20  # of a damaged file, searched for the entry point's name; symbols come early


def exports_of(path: str) -> frozenset[str]:
    return elf.exports if (elf := read_elf(path)) else frozenset()


def is_candidate(path: str, entry: str | None) -> bool:
    """A library that may be one but cannot be read counts, so that its failure is reported."""
    try:
        with open(path, "rb") as file:
            head = file.read(len(MAGIC))
            if head != MAGIC:
                return False
            if elf := read_elf(path):
                is_program = elf.interpreter and not LIBRARY_NAME.search(path)
                return not is_program and not elf.exports.isdisjoint(entry_names(entry))
            head = file.read(_HEAD)
    except OSError:
        return bool(LIBRARY_NAME.search(path))
    return bool(LIBRARY_NAME.search(path)) and any(encode(name) in head for name in entry_names(entry))


def is_op_library(path: str) -> bool:
    """Whether it exports an entry point. Of a large file that does not, only the symbols' names are read."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            size, text = os.fstat(file.fileno()).st_size, b""
            for start, length in [(0, size)] if size <= _SMALL else _sections(file, (".dynstr",)):
                file.seek(start)
                text += file.read(min(length, size))
    except Exception:  # pyelftools has no one error for damage
        return False
    if not any(encode(name) + b"\0" in text for name in entry_names(None)):
        return False
    exports = exports_of(path)
    return not exports.isdisjoint(entry_names(None)) and "OrtGetApiBase" not in exports


def data_sections(file: BinaryIO) -> list[tuple[int, int]]:
    """The offset and size of each, without symbols, debug information or a GPU's code."""
    return _sections(file, (".rodata", ".data"))


def _sections(file: BinaryIO, prefixes: tuple[str, ...]) -> list[tuple[int, int]]:
    sections = ELFFile(file).iter_sections()
    return [(each["sh_offset"], each["sh_size"]) for each in sections if each.name.startswith(prefixes)]
