"""Reading a Windows DLL or program.

pefile reads the headers and maps addresses. The tables are walked here, because its own walks stop without
an error at a name that is not ASCII, at damage, and after 8,192 symbols.
"""

import itertools
import struct
from collections.abc import Iterator
from functools import cached_property
from mmap import mmap

import pefile

from ortintrospect._binary.image import DamagedError, Image, Import, Linkage, OtherKindError, require_size
from ortintrospect._binary.kinds import FileKind
from ortintrospect._util import decode

_MACHINES = {0x14C: "x86", 0x1C0: "ARM", 0x1C4: "ARM", 0x8664: "x86-64", 0xAA64: "arm64"}
# Indexes of data directories.
_EXPORTS, _IMPORTS, _FUNCTIONS, _SIGNATURE, _DELAY_IMPORTS, _CLR_HEADER = 0, 1, 3, 4, 13, 14
_SECTION_HEADER_SIZE = 40
_EXPORT_DIRECTORY = struct.Struct("<16x6I")
# The addresses of the table of names, of the DLL's name, and of the table that starts as a copy of the first.
_IMPORT = struct.Struct("<I8xII")
_DELAY_IMPORT = struct.Struct("<4xI24x")  # the address of the DLL's name
_LONGEST_NAME = 4096  # MSVC replaces a longer one with a hash
_MOST_EXPORTS = 1 << 16  # an ordinal has 16 bits
_MOST_IMPORTS = 1 << 18
_FUNCTION = struct.Struct("<III")  # its start, its end and its unwind information
_CHAINED = 4 << 3
_LONGEST_CHAIN = 32


class PeReader:
    """Reads the file that is mapped as `data`. Damage may raise any exception.

    An address is relative to the base at which the file is loaded.
    """

    def __init__(self, data: mmap) -> None:
        self.data = data

    @property
    def architecture(self) -> str:
        """Name the architecture, even of a file that ends within its headers, which pefile refuses."""
        (header,) = struct.unpack_from("<60xI", self.data)
        signature, machine = struct.unpack_from("<4sH", self.data, header)
        if signature != b"PE\0\0":
            raise DamagedError("truncated or damaged: its PE headers cannot be read")
        return _MACHINES.get(machine, f"machine {machine:#x}")

    def check_library(self) -> None:
        """Raise `UnreadableError` unless it is a native DLL whose sections are whole."""
        header, sections = self._pe.FILE_HEADER, self._pe.sections
        table = header.get_file_offset() + header.sizeof() + header.SizeOfOptionalHeader
        require_size(len(self.data), table + _SECTION_HEADER_SIZE * header.NumberOfSections)
        ends = (each.PointerToRawData + each.SizeOfRawData for each in sections if each.SizeOfRawData)
        require_size(len(self.data), max(ends, default=0))
        if not sections or len(sections) != header.NumberOfSections:
            raise DamagedError("damaged: its table of sections cannot be read")
        if self._directory(_CLR_HEADER) and not self._directory(_EXPORTS):  # C++/CLI may have both.
            raise OtherKindError("a .NET assembly")
        if not header.IMAGE_FILE_DLL:
            raise OtherKindError("an executable")

    def image(self) -> Image:
        """Read a DLL or a program. A delay-loaded DLL is a dependency, but gives no imports."""
        dependencies: dict[str, Linkage] = {}
        imports: list[Import] = []
        for names_at, library_at, addresses_at in self._descriptors(_IMPORTS, _IMPORT, name_index=1):
            dependencies[library := self._text(library_at)] = "required"
            # Some linkers and packers leave no table of names, and the loader then reads its copy.
            imports += self._imports(library, names_at if self._is_mapped(names_at) else addresses_at)
            if len(imports) > _MOST_IMPORTS:
                raise DamagedError("damaged: it claims more imports than a DLL can have")
        for (library_at,) in self._descriptors(_DELAY_IMPORTS, _DELAY_IMPORT, name_index=0):
            dependencies.setdefault(self._text(library_at), "lazy")
        by_name, by_ordinal = self._exports
        table = self._directory(_EXPORTS)  # The address of a forward is that of a text in it.
        return Image(
            FileKind.PE,
            f"Windows {self.architecture}",
            frozenset(by_name),
            dependencies,
            tuple(imports),
            {name: _forward(self._text(address)) for name, address in by_name.items() if address in table},
            ordinals=frozenset(by_ordinal),
        )

    def dependencies(self) -> tuple[str, ...]:
        """The DLLs without which it does not load."""
        return tuple(self._text(each[1]) for each in self._descriptors(_IMPORTS, _IMPORT, name_index=1))

    @property
    def linker_version(self) -> str:
        header = self._pe.OPTIONAL_HEADER
        return f"{header.MajorLinkerVersion}.{header.MinorLinkerVersion}"

    def section_offsets(self, name: str) -> range | None:
        """Where the section with this name is in the file. A name is cut to 8 bytes."""
        found = (each for each in self._pe.sections if decode(each.Name.rstrip(b"\0")) == name)
        return next(
            (range(each.PointerToRawData, each.PointerToRawData + each.SizeOfRawData) for each in found), None
        )

    def may_export(self, name: str) -> bool:
        return name in self._exports[0]

    def data_sections(self) -> list[tuple[int, int]]:
        """The offset and size of each, without debug information or a GPU's code."""
        data = (each for each in self._pe.sections if each.Name.startswith((b".rdata", b".data")))
        return [(each.PointerToRawData, each.SizeOfRawData) for each in data]

    def unsigned_size(self) -> int:
        """The size of the file before a signature was added at its end."""
        return self._directory(_SIGNATURE).start or len(self.data)

    def names_of_function(self, address: int) -> list[str]:
        """The names under which the function that holds `address` is exported."""
        start = self._function_start(address)
        return [name for name, at in self._exports[0].items() if at == start]

    @cached_property
    def _pe(self) -> pefile.PE:
        return pefile.PE(data=self.data, fast_load=True)

    def _directory(self, index: int) -> range:
        """The addresses of a data directory, which are none if it is absent."""
        for entry in self._pe.OPTIONAL_HEADER.DATA_DIRECTORY[index : index + 1]:
            if entry.VirtualAddress:
                return range(entry.VirtualAddress, entry.VirtualAddress + max(entry.Size, 1))
        return range(0)

    @cached_property
    def _exports(self) -> tuple[dict[str, int], dict[int, int]]:
        """The address of each export, by its name and by its ordinal."""
        if not (directory := self._directory(_EXPORTS)):
            return {}, {}
        fields = self._record(_EXPORT_DIRECTORY, directory.start)
        first_ordinal, functions, named, addresses_at, names_at, indexes_at = fields
        if max(functions, named) > _MOST_EXPORTS:
            raise DamagedError("damaged: it claims more exports than a DLL can have")
        addresses = self._array("I", functions, addresses_at)
        names = zip(self._array("I", named, names_at), self._array("H", named, indexes_at), strict=True)
        return (
            {self._text(name): addresses[index] for name, index in names},
            {ordinal: address for ordinal, address in enumerate(addresses, first_ordinal) if address},
        )

    def _descriptors(self, index: int, layout: struct.Struct, name_index: int) -> Iterator[tuple[int, ...]]:
        """The entries of a directory of imports, up to the first that names no DLL."""
        if directory := self._directory(index):
            entries = (self._record(layout, at) for at in itertools.count(directory.start, layout.size))
            yield from itertools.takewhile(lambda fields: fields[name_index], entries)

    def _imports(self, library: str, table: int) -> Iterator[Import]:
        layout = struct.Struct("<Q" if self._pe.PE_TYPE == pefile.OPTIONAL_HEADER_MAGIC_PE_PLUS else "<I")
        by_ordinal = 1 << 8 * layout.size - 1
        for at in itertools.count(table, layout.size) if table else ():
            (entry,) = self._record(layout, at)
            if not entry:
                return
            if entry & by_ordinal:
                yield Import("", library, ordinal=entry & 0xFFFF)
            else:
                yield Import(self._text(entry + 2), library)  # A hint comes before the name.

    def _function_start(self, address: int) -> int | None:
        """Look it up in x86-64's table for unwinding, which lacks functions that use no stack."""
        directory = self._directory(_FUNCTIONS)
        table = self._pe.get_data(directory.start, len(directory)) if directory else b""
        function = next((each for each in _FUNCTION.iter_unpack(table) if each[0] <= address < each[1]), None)
        for _ in range(_LONGEST_CHAIN):  # A function may be in parts, of which each points to an earlier one.
            if function is None or function[2] & 1:  # An odd address is that of another entry.
                break
            flags, _, codes = self._pe.get_data(function[2], 3)
            if not flags & _CHAINED:
                return int(function[0])
            function = self._record(_FUNCTION, function[2] + 4 + 2 * (codes + codes % 2))
        return None

    def _is_mapped(self, address: int) -> bool:
        """Whether it lies in a section, as that is in memory."""
        return self._pe.get_section_by_rva(address) is not None

    def _record(self, layout: struct.Struct, address: int) -> tuple[int, ...]:
        data = self._pe.get_data(address, layout.size)
        # A section may be longer in memory than in the file. The rest is zeros, which may end a table.
        if len(data) < layout.size and self._is_mapped(address + layout.size - 1):
            data = data.ljust(layout.size, b"\0")
        return layout.unpack(data)

    def _array(self, code: str, length: int, address: int) -> tuple[int, ...]:
        return self._record(struct.Struct(f"<{length}{code}"), address) if length else ()

    def _text(self, address: int) -> str:
        return decode(self._pe.get_data(address, _LONGEST_NAME).partition(b"\0")[0])


def _forward(text: str) -> tuple[str, str]:
    """The library and the symbol in `library.Function`, or in `library.#7` for an ordinal."""
    library, _, symbol = text.rpartition(".")
    return library if "." in library else f"{library}.dll", symbol
