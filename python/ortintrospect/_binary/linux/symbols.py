"""The functions, files and lines at addresses of an ELF file."""

import functools
import itertools
import os
import re
import struct
import subprocess
from typing import Any, NamedTuple, cast

from elftools.elf.elffile import ELFFile

from ortintrospect._binary.demangling import demangle
from ortintrospect._binary.elf import STT_FUNC
from ortintrospect._binary.place import SourcePlace
from ortintrospect._util import decode

_SYMBOL = struct.Struct("<IBxHQQ")
_SECONDS = 30  # for addr2line


class _Symbols(NamedTuple):
    functions: list[tuple[int, int, bytes]]  # start, size, name
    has_lines: bool


def places_at(path: str, address: int) -> list[SourcePlace]:
    """The function at `address` and, with debug information, those that it is inlined into."""
    try:
        symbols = _read_symbols(path, os.stat(path).st_mtime_ns)
    except Exception:  # pyelftools has no one error for damage
        return [SourcePlace(None)]
    if symbols.has_lines and (places := _ask_addr2line(path, address)):
        return [places[0]._replace(file=_file_at(path, address) or places[0].file), *places[1:]]
    # The nearest exported name of a stripped file is usually another function's, so the size counts.
    names = (name for start, size, name in symbols.functions if start <= address < start + size)
    return [SourcePlace(next((demangle(decode(name)) for name in names), None))]


@functools.lru_cache(maxsize=4)
def _read_symbols(path: str, _modified: int) -> _Symbols:
    """Unpacked in bulk, because pyelftools takes seconds over a large table."""
    with open(path, "rb") as file:
        elf, functions = cast(Any, ELFFile(file)), []
        for section in (*elf.iter_sections("SHT_SYMTAB"), *elf.iter_sections("SHT_DYNSYM")):
            names = section.stringtable.data()
            for name, info, _, start, size in _SYMBOL.iter_unpack(section.data()):
                if info & 0xF == STT_FUNC and size:
                    functions.append((start, size, names[name : names.index(0, name)]))
        return _Symbols(functions, elf.has_section(".debug_line") or elf.has_section(".gnu_debuglink"))


def _ask_addr2line(path: str, address: int) -> list[SourcePlace]:
    command = ["addr2line", "--functions", "--demangle", "--inlines", "-e", path, hex(address)]
    environment = {**os.environ, "DEBUGINFOD_URLS": ""}  # or it may fetch debug information from a server
    try:
        done = subprocess.run(command, capture_output=True, check=False, env=environment, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return []
    found = re.findall(r"(.+)\n(.+):([1-9]\d*).*\n", decode(done.stdout))
    return [SourcePlace(None if name == "??" else name, file, int(line)) for name, file, line in found]


def _file_at(path: str, address: int) -> str | None:
    """For DWARF 5, addr2line 2.40 often names the main source file for a line of a header."""
    try:
        dwarf = _read_dwarf(path, os.stat(path).st_mtime_ns)
        program = dwarf.line_program_for_CU(dwarf.get_CU_at(dwarf.get_aranges().cu_offset_at_addr(address)))
        rows = [entry.state for entry in program.get_entries() if entry.state and program["version"] >= 5]
        for row, following in itertools.pairwise(rows):
            if row.address <= address < following.address and not row.end_sequence:
                entry = program["file_entry"][row.file]
                return decode(os.path.join(program["include_directory"][entry.dir_index], entry.name))
    except Exception:  # as in `places_at`
        return None
    return None


@functools.lru_cache(maxsize=1)
def _read_dwarf(path: str, _modified: int) -> Any:
    with open(path, "rb") as file:
        return cast(Any, ELFFile(file)).get_dwarf_info(relocate_dwarf_sections=False)
