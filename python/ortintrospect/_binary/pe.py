"""Reading a Windows DLL.

pefile reads the headers and maps addresses. The tables are walked here, because its own walks stop without
an error at a name that is not ASCII, at damage, and after 8,192 symbols.
"""

import itertools
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from mmap import ACCESS_READ, mmap
from typing import Any, BinaryIO, NamedTuple

import pefile

from ortintrospect._binary.image import DamagedError, Image, Linkage, OtherKindError, require_size
from ortintrospect._util import decode

_MACHINES = {0x14C: "x86", 0x1C0: "ARM", 0x1C4: "ARM", 0x8664: "x86-64", 0xAA64: "arm64"}
_EXPORTS, _IMPORTS, _FUNCTIONS, _DELAY_IMPORTS, _CLR_HEADER = 0, 1, 3, 13, 14  # indexes of data directories
_EXPORT_DIRECTORY = struct.Struct("<16x6I")
# Of the descriptors of imports, only the address of the DLL's name.
_IMPORT, _DELAY_IMPORT = struct.Struct("<12xI4x"), struct.Struct("<4xI24x")
_LONGEST_NAME = 4096  # MSVC replaces a longer one with a hash
_MOST_EXPORTS = 1 << 16  # an ordinal has 16 bits
_IMPORT_TABLES = struct.Struct("<I12xI")  # of the names, and of the addresses, which start as a copy of that
_BY_ORDINAL = 1 << 63
_FUNCTION = struct.Struct("<III")  # its start, its end and its unwind information
_CHAINED = 4 << 3
_LONGEST_CHAIN = 32

Symbol = str | int  # a name or an ordinal


class Links(NamedTuple):
    """What the loader connects when it loads a DLL."""

    imports: dict[str, list[Symbol]]  # by DLL, without the delay-loaded
    exports: frozenset[Symbol]


def read_image(data: mmap) -> Image:
    pe = pefile.PE(data=data, fast_load=True)
    header = pe.FILE_HEADER
    table = header.get_file_offset() + header.sizeof() + header.SizeOfOptionalHeader
    require_size(len(data), table + 40 * header.NumberOfSections)
    ends = (part.PointerToRawData + part.SizeOfRawData for part in pe.sections if part.SizeOfRawData)
    require_size(len(data), max(ends, default=0))
    if not pe.sections or len(pe.sections) != header.NumberOfSections:
        raise DamagedError("damaged: its table of sections cannot be read")
    if _directory(pe, _CLR_HEADER) and not _directory(pe, _EXPORTS):
        raise OtherKindError("a .NET assembly")
    if not header.IMAGE_FILE_DLL:
        raise OtherKindError("an executable")
    exports = dict(named_exports(pe))
    dependencies: dict[str, Linkage] = dict.fromkeys(_imports(pe, _IMPORTS, _IMPORT), "required")
    for name in _imports(pe, _DELAY_IMPORTS, _DELAY_IMPORT):
        dependencies.setdefault(name, "lazy")
    forwards = {
        name: _forward(_text(pe, address))
        for name, address in exports.items()
        if address in _directory(pe, _EXPORTS)
    }
    machine = _MACHINES.get(header.Machine, f"machine {header.Machine:#x}")
    return Image("PE", f"Windows {machine}", frozenset(exports), dependencies, forwards=forwards)


@contextmanager
def parsed(file: BinaryIO) -> Iterator[Any]:
    """The file as the functions below take it. Damage may raise anything, in them too."""
    with mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        yield pefile.PE(data=data, fast_load=True)


def read_links(pe: Any) -> Links:
    """Of a 64-bit DLL."""
    imports: dict[str, list[Symbol]] = {}
    for number, name in enumerate(_imports(pe, _IMPORTS, _IMPORT)):
        at = _directory(pe, _IMPORTS).start + number * _IMPORT.size
        names_at, addresses_at = _IMPORT_TABLES.unpack(pe.get_data(at, _IMPORT.size))
        imports.setdefault(name, []).extend(_imported_symbols(pe, names_at or addresses_at))
    return Links(imports, frozenset([*dict(named_exports(pe)), *_exported_ordinals(pe)]))


def function_start(pe: Any, address: int) -> int | None:
    """By the x86-64 table for unwinding, which lacks the functions that use no stack and call nothing."""
    directory = _directory(pe, _FUNCTIONS)
    table = pe.get_data(directory.start, len(directory)) if directory else b""
    function = next((each for each in _FUNCTION.iter_unpack(table) if each[0] <= address < each[1]), None)
    for _ in range(_LONGEST_CHAIN):  # A function may be in parts, of which each points to an earlier one.
        if function is None or function[2] & 1:  # An odd address is that of another entry.
            break
        flags, _, codes = pe.get_data(function[2], 3)
        if not flags & _CHAINED:
            return int(function[0])
        function = _FUNCTION.unpack(pe.get_data(function[2] + 4 + 2 * (codes + codes % 2), _FUNCTION.size))
    return None


def _directory(pe: Any, index: int) -> range:
    """Its addresses, which are none if it is absent."""
    for entry in pe.OPTIONAL_HEADER.DATA_DIRECTORY[index : index + 1]:
        if entry.VirtualAddress:
            return range(entry.VirtualAddress, entry.VirtualAddress + max(entry.Size, 1))
    return range(0)


def named_exports(pe: Any) -> Iterator[tuple[str, int]]:
    """The name and address of each export that has a name."""
    if not (directory := _directory(pe, _EXPORTS)):
        return
    fields = _EXPORT_DIRECTORY.unpack(pe.get_data(directory.start, _EXPORT_DIRECTORY.size))
    _, functions, named, addresses_at, names_at, ordinals_at = fields
    if max(functions, named) > _MOST_EXPORTS:
        raise DamagedError("damaged: it claims more exports than a DLL can have")
    if named:
        addresses = struct.unpack(f"<{functions}I", pe.get_data(addresses_at, 4 * functions))
        names = struct.unpack(f"<{named}I", pe.get_data(names_at, 4 * named))
        ordinals = struct.unpack(f"<{named}H", pe.get_data(ordinals_at, 2 * named))
        for name, ordinal in zip(names, ordinals, strict=True):
            yield _text(pe, name), addresses[ordinal]


def _exported_ordinals(pe: Any) -> list[int]:
    if not (directory := _directory(pe, _EXPORTS)):
        return []
    first, count, _, at, *_ = _EXPORT_DIRECTORY.unpack(pe.get_data(directory.start, _EXPORT_DIRECTORY.size))
    addresses = struct.unpack(f"<{count}I", pe.get_data(at, 4 * count)) if count else ()
    return [ordinal for ordinal, address in enumerate(addresses, first) if address]


def _imported_symbols(pe: Any, table: int) -> Iterator[Symbol]:
    for at in itertools.count(table, 8) if table else ():
        (entry,) = struct.unpack("<Q", pe.get_data(at, 8))
        if not entry:
            return
        yield entry & 0xFFFF if entry & _BY_ORDINAL else _text(pe, entry + 2)  # A hint comes first.


def _imports(pe: Any, index: int, descriptor: struct.Struct) -> Iterator[str]:
    if not (directory := _directory(pe, index)):
        return
    for at in itertools.count(directory.start, descriptor.size):
        (name,) = descriptor.unpack(pe.get_data(at, descriptor.size))
        if not name:
            return
        yield _text(pe, name)


def _forward(text: str) -> tuple[str, str]:
    """From `library.Function`, or `library.#7` for an ordinal."""
    library, _, symbol = text.rpartition(".")
    return library if "." in library else f"{library}.dll", symbol


def _text(pe: Any, address: int) -> str:
    return decode(pe.get_data(address, _LONGEST_NAME).partition(b"\0")[0])
