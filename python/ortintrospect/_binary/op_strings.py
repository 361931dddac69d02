"""Guessing from a file's bytes whether it is an op library, and which names it registers."""

import os
import re
from collections.abc import Collection, Iterator
from typing import BinaryIO

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from ortintrospect import limits
from ortintrospect._binary.elf import read_elf
from ortintrospect._semantics.entry_points import entry_names
from ortintrospect._util.text import encode

_CHUNK = 4 * limits.MIB
_DATA = (".rodata", ".data")  # not symbols, debug information or a GPU's code
_DISTINCT = 6  # the length from which a name at the end of a longer string is unlikely to be chance


def is_op_library(path: str) -> bool:
    """Whether it exports an entry point. Of a large file that does not, only the symbols' names are read."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            is_small = os.fstat(file.fileno()).st_size <= _CHUNK  # then reading is quicker than parsing
            text = file.read() if is_small else b"".join(_chunks(file, (".dynstr",), 0))
    except Exception:  # pyelftools has no one error for damage
        return False
    elf = read_elf(path) if any(encode(name) + b"\0" in text for name in entry_names(None)) else None
    return bool(elf and not elf.exports.isdisjoint(entry_names(None)) and "OrtGetApiBase" not in elf.exports)


def held_strings(path: str, whole: Collection[str], endings: Collection[str] = ()) -> set[str]:
    """Which names are C strings in its data. A linker may keep one of `endings` inside a longer one."""
    found: set[str] = set()
    names = {name: len(name) < _DISTINCT for name in endings} | dict.fromkeys(whole, True)
    try:
        with open(path, "rb") as file:
            for chunk in _chunks(file, _DATA, limits.NAME_LENGTH):
                found.update([name for name in names.keys() - found if _holds(chunk, name, names[name])])
    except Exception:  # as above
        return set()
    return found


def _holds(data: bytes, name: str, is_whole: bool) -> bool:
    """A whole string may follow a number or a table, rather than the end of another."""
    if (string := encode(name) + b"\0") not in data:
        return False
    return not is_whole or bool(re.search(b"%b(?<=[^ -~]%b)" % (re.escape(string), re.escape(string)), data))


def _chunks(file: BinaryIO, prefixes: tuple[str, ...], overlap: int) -> Iterator[bytes]:
    sections: list[Section] = list(ELFFile(file).iter_sections())
    for section in sections:
        if section.name.startswith(prefixes):
            start, size = section["sh_offset"], section["sh_size"]
            for at in range(0, min(size, os.fstat(file.fileno()).st_size), _CHUNK):
                file.seek(start + at)
                yield (b"" if at else b"\0") + file.read(min(_CHUNK + overlap, size - at))
