"""Making symbols and addresses readable: C++ names, and the function, file and line at an address."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import re
import subprocess
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ortintrospect._binary.formats import open_binary
from ortintrospect._binary.image import UnreadableError
from ortintrospect._binary.kinds import FileKind
from ortintrospect._util import decode, encode

if TYPE_CHECKING:
    from elftools.dwarf.dwarfinfo import DWARFInfo


_PLAIN_MSVC_NAME = re.compile(r"\?((?:[A-Za-z_]\w*@)+)@")
_ADDR2LINE_SECONDS = 30
_reader_lock = threading.Lock()  # The debug information is one stream, which all threads would seek in.


class SourcePlace(NamedTuple):
    """A place in a library's source code, as far as its file tells."""

    function: str | None
    file: str | None = None
    line: int | None = None


def demangle(symbol: str) -> str:
    """The C++ name behind a symbol of GCC or Clang, if libstdc++ is there to tell. Otherwise the symbol."""
    if not symbol.startswith("_Z"):  # "f" would become "float"
        return symbol
    try:
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return symbol
    function.restype = ctypes.c_char_p  # The few bytes of the result are not freed.
    return decode(function(encode(symbol), None, None, None) or encode(symbol))


def short_name(function: str) -> str:
    """Give a demangled function's name without its type, parameters and template arguments."""
    name, changes = function.replace("(anonymous namespace)::", ""), 1
    while changes:
        name, changes = re.subn(r"(?<!operator)(<[^<>()]*>|\([^()<>]*\)( const)?)", "", name)
    return re.sub(r" \[clone .*", "", name).replace("operator ", "operator_").split(" ")[-1]


def demangle_msvc(symbol: str) -> str:
    """Turn `?Compute@Foo@@...` into `Foo::Compute`. Templates, operators and C names stay as they are."""
    found = _PLAIN_MSVC_NAME.match(symbol)
    return "::".join(reversed(found[1].split("@")[:-1])) if found else symbol


def places_at(path: str, address: int) -> list[SourcePlace]:
    """Find the function at `address` and, with debug information, those that it is inlined into.

    There is always one place, which may be unknown. A DLL's address is relative to its base.
    """
    with suppress(OSError, UnreadableError), _reader_lock:
        return _places_at(path, os.stat(path).st_mtime_ns, address)
    return [SourcePlace(None)]


@functools.lru_cache(maxsize=1024)  # A faulty kernel crashes at the same place again and again.
def _places_at(path: str, _modified: int, address: int) -> list[SourcePlace]:
    with suppress(UnreadableError):
        return [_place_in_dll(path, address)]
    return _places_in_elf(path, address)


def _place_in_dll(path: str, address: int) -> SourcePlace:
    """Name the function by the DLL's exports. Its PDB file is not read."""
    with open_binary(path, FileKind.PE) as reader:
        names = reader.names_of_function(address)
    # The linker folds functions that have the same code, and then nothing says which was called.
    return SourcePlace(demangle_msvc(names[0]) if len(names) == 1 else None)


def _places_in_elf(path: str, address: int) -> list[SourcePlace]:
    functions, has_line_numbers = _read_functions(path, os.stat(path).st_mtime_ns)
    if has_line_numbers and (places := _look_up_lines(path, [address])):
        return places[address]
    # The nearest exported name of a stripped file is usually another function's, so the size counts.
    names = (name for addresses, name in functions if address in addresses)
    return [SourcePlace(next((demangle(decode(name)) for name in names), None))]


def source_places(path: str, addresses: Collection[int]) -> dict[int, list[SourcePlace]]:
    """Do as `places_at` for many addresses, at less cost. Those without debug information are left out."""
    with suppress(OSError, UnreadableError), _reader_lock:
        if addresses and _read_functions(path, os.stat(path).st_mtime_ns)[1]:
            return _look_up_lines(path, addresses)
    return {}


def _look_up_lines(path: str, addresses: Collection[int]) -> dict[int, list[SourcePlace]]:
    command = ["addr2line", "--addresses", "--functions", "--demangle", "--inlines", "-e", path]
    environment = {**os.environ, "DEBUGINFOD_URLS": ""}  # or it may fetch debug information from a server
    try:
        done = subprocess.run(
            command,
            input="\n".join(map(hex, addresses)).encode(),
            capture_output=True,
            check=False,
            env=environment,
            timeout=_ADDR2LINE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    places = {}
    for answer in re.split(r"(?m)^0x(?=[\da-f]+$)", decode(done.stdout))[1:]:
        address = int(answer.partition("\n")[0], 16)
        found = re.findall(r"(.+)\n(.+):([1-9]\d*).*\n", answer.partition("\n")[2])
        frames = [SourcePlace(None if name == "??" else name, file, int(line)) for name, file, line in found]
        if frames:
            places[address] = [
                frames[0]._replace(file=_file_at(path, address) or frames[0].file),
                *frames[1:],
            ]
    return places


def _file_at(path: str, address: int) -> str | None:
    """Look up the source file in DWARF 5, where addr2line 2.40 often names the main one for a header."""
    with suppress(Exception):  # pyelftools has no one error for damage
        modified = os.stat(path).st_mtime_ns
        unit = cast(Any, _read_dwarf(path, modified)).get_aranges().cu_offset_at_addr(address)
        return next(
            (file for addresses, file in _read_files(path, modified, unit) if address in addresses), None
        )
    return None


@functools.lru_cache(maxsize=64)
def _read_files(path: str, modified: int, unit: int) -> list[tuple[range, str]]:
    """List the source file of each stretch of code in one compilation unit. Empty before DWARF 5."""
    dwarf = cast(Any, _read_dwarf(path, modified))
    program = dwarf.line_program_for_CU(dwarf.get_CU_at(unit))
    if program["version"] < 5:
        return []
    folders = program["include_directory"]
    names = [decode(os.path.join(folders[each.dir_index], each.name)) for each in program["file_entry"]]
    rows = [entry.state for entry in program.get_entries() if entry.state]
    pairs = (pair for pair in itertools.pairwise(rows) if not pair[0].end_sequence)
    return [(range(row.address, following.address), names[row.file]) for row, following in pairs]


@functools.lru_cache(maxsize=4)
def _read_functions(path: str, _modified: int) -> tuple[list[tuple[range, bytes]], bool]:
    """An ELF file's functions, and whether it has line numbers."""
    with open_binary(path, FileKind.ELF) as reader:
        return reader.functions(), reader.has_line_numbers()


@functools.lru_cache(maxsize=1)
def _read_dwarf(path: str, _modified: int) -> DWARFInfo:
    with open_binary(path, FileKind.ELF) as reader:
        return reader.debug_information()
