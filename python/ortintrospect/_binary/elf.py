"""Reading an ELF file of any architecture, word size and byte order.

What the loader needs is read as the loader reads it, through the segments, since sections may be stripped.
pyelftools reads the hash tables, the full symbols and the debug information. The other records are
unpacked with `struct`: pyelftools needs 45 ms to import, which the check before each scan cannot spare, and
seconds for the 100,000 symbols of a large dependency.
"""

import itertools
import os
import re
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from mmap import mmap
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from ortintrospect._binary.image import (
    DamagedError,
    DlopenObstacle,
    Image,
    Import,
    ObjectFileError,
    OtherKindError,
    SymbolType,
    require_size,
)
from ortintrospect._binary.kinds import FileKind
from ortintrospect._util import decode, encode

if TYPE_CHECKING:
    from elftools.dwarf.dwarfinfo import DWARFInfo
    from elftools.elf.elffile import ELFFile

_STT_OBJECT, _STT_FUNC, _STT_TLS = 1, 2, 6
_MACHINES = {
    3: "x86", 8: "MIPS", 20: "PowerPC", 21: "ppc64", 22: "s390x", 40: "ARM", 62: "x86-64", 164: "Hexagon",
    183: "aarch64", 190: "CUDA devices", 243: "RISC-V", 258: "LoongArch",
}  # fmt: skip
_ET_REL, _ET_EXEC, _ET_DYN, _ET_CORE = 1, 2, 3, 4
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_TLS = 1, 2, 3, 7
_PT_GNU_EH_FRAME, _PT_GNU_STACK, _PF_X = 0x6474E550, 0x6474E551, 1
_USUAL_EH_FRAME_HEADER = b"\x01\x1b\x03\x3b"  # version 1, with a sorted table of 32-bit offsets
_DT_NEEDED, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_RPATH, _DT_RUNPATH = 1, 5, 6, 10, 15, 29
_DT_PLTRELSZ, _DT_RELA, _DT_RELASZ, _DT_JMPREL = 2, 7, 8, 23
_DT_INIT_ARRAY, _DT_INIT_ARRAYSZ = 25, 27
_SHT_NOBITS, _SHF_EXECINSTR = 8, 4
_DT_FLAGS, _DT_VERSYM, _DT_FLAGS_1, _DT_VERNEED = 30, 0x6FFFFFF0, 0x6FFFFFFB, 0x6FFFFFFE
_OTHER_TYPES = {_ET_EXEC: "an executable", _ET_CORE: "a core dump"}
_SYMBOL_TYPES: dict[int, SymbolType] = {_STT_OBJECT: "object", _STT_TLS: "thread-local"}
_HEADER_SIZE = 64
_STB_LOCAL, _STB_WEAK = 0, 2
_STV_INTERNAL, _STV_HIDDEN = 1, 2
_DF_1_NOOPEN, _DF_1_PIE = 0x40, 0x8000000
_VERSION_INDEX, _VERSION_HIDDEN = 0x7FFF, 0x8000
_NO_VERSION = 1  # the highest index that names none
_DF_STATIC_TLS = 0x10
_SPARE_STATIC_TLS = 4096  # bytes. By default, glibc keeps less than half of that for dlopen.
_MOST_TAGS = 4096


class _Header(NamedTuple):
    type: int
    machine: int
    segments_offset: int
    sections_offset: int
    segment_entry_size: int
    segments: int
    section_entry_size: int
    sections: int
    names_section: int


class _Segment(NamedTuple):
    type: int
    offset: int
    address: int
    size: int  # in the file
    memory_size: int
    flags: int
    alignment: int


class _ElfSection(NamedTuple):
    name: bytes
    type: int
    flags: int
    address: int
    offset: int
    size: int


class _Symbol(NamedTuple):
    name: str
    binding: int
    type: int
    is_defined: bool
    version: int  # an index
    has_hidden_version: bool  # as `name@version` gives it, where `name@@version` is the default


class ElfReader:
    """Reads the file at `path`, which is mapped as `data`. Damage may raise any exception."""

    def __init__(self, path: str, data: mmap) -> None:
        require_size(len(data), _HEADER_SIZE)
        self._path, self.data = path, data
        self._is_32_bit, self._is_big_endian = data[4] == 1, data[5] == 2
        self._order = ">" if self._is_big_endian else "<"
        self._header = _Header(*self._layout("16xHH8xII6x5H", "16xHH12xQQ6x5H").unpack_from(data))

    @property
    def architecture(self) -> str:
        name = _MACHINES.get(self._header.machine, f"ELF machine {self._header.machine}")
        return ("32-bit " if self._is_32_bit else "") + ("big-endian " if self._is_big_endian else "") + name

    def check_library(self) -> None:
        """Raise `UnreadableError` unless it is a shared library whose segments are whole."""
        file_type = self._header.type
        if file_type == _ET_REL:
            raise ObjectFileError
        if file_type in _OTHER_TYPES:
            raise OtherKindError(_OTHER_TYPES[file_type])
        if file_type != _ET_DYN:
            raise DamagedError("damaged: its ELF type is unknown")
        if not self._segments_of(_PT_DYNAMIC):
            raise OtherKindError("a file without a dynamic section (debug information, perhaps)")
        mapped = self._segments_of(_PT_LOAD) + self._segments_of(_PT_DYNAMIC)
        require_size(len(self.data), max(each.offset + each.size for each in mapped))
        if self._has_flag(_DT_FLAGS_1, _DF_1_PIE):
            raise OtherKindError("an executable")

    @property
    def sections_end(self) -> int:
        """Where the table of sections ends. The loader ignores it, so that may be past the file's end."""
        return self._header.sections_offset + self._header.sections * self._header.section_entry_size

    def image(self) -> Image:
        """Read a library, or a program that is linked dynamically."""
        versions = dict(self.needed_versions())
        exports, hidden, variables, imports = set(), set(), set(), []
        for symbol in self._dynamic_symbols():
            if symbol.is_defined and symbol.has_hidden_version:
                hidden.add(symbol.name)
            elif symbol.is_defined:
                exports.add(symbol.name)
                if symbol.type in _SYMBOL_TYPES:
                    variables.add(symbol.name)
            elif symbol.binding != _STB_WEAK:
                library, version = versions.get(symbol.version, (None, None))
                symbol_type = _SYMBOL_TYPES.get(symbol.type, "function")
                imports.append(Import(symbol.name, library, version, symbol_type))
        is_android = self.section(".note.android.ident") is not None
        is_for_glibc = not is_android and not self._needs_other_libc()
        system = "Android" if is_android else "ELF"
        interpreters = (
            self.data[each.offset : each.offset + each.size] for each in self._segments_of(_PT_INTERP)
        )
        return Image(
            FileKind.ELF,
            f"{system} {self.architecture}",
            frozenset(exports),
            dict.fromkeys(self.dependencies(), "required"),
            tuple(imports),
            rpath=self._folders(_DT_RPATH),
            runpath=self._folders(_DT_RUNPATH),
            interpreter=next((decode(name.partition(b"\0")[0]) for name in interpreters), None),
            versions=tuple(versions.values()),
            hidden_versions=frozenset(hidden - exports),
            variables=frozenset(variables),
            dlopen_obstacle=self._dlopen_obstacle(imports) if is_for_glibc else None,
        )

    def dependencies(self) -> tuple[str, ...]:
        return tuple(self._paths(_DT_NEEDED))

    def run_paths(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The folders for its dependencies that follow from $ORIGIN, and the absolute ones."""
        tags = (_DT_RPATH, _DT_RUNPATH)
        written = (each for tag in tags for at in self._values(tag) for each in self._text(at).split(":"))
        absolute = tuple(dict.fromkeys(each for each in written if each.startswith("/")))
        own = (each for tag in tags for each in self._folders(tag) if each not in absolute)
        return tuple(filter(os.path.isabs, own)), absolute

    def imports_at(self, version: int) -> list[str]:
        """The symbols that it needs at the version with this index."""
        layout, symbols = self._layout("I12x", "I20x"), self.section(".dynsym") or b""
        versions = self._table(_DT_VERSYM, len(symbols) // layout.size * 2)
        pairs = zip(
            layout.iter_unpack(symbols), struct.iter_unpack(self._order + "H", versions), strict=False
        )
        return [self._text(name) for (name,), (index,) in pairs if index == version]

    def has_executable_stack(self) -> bool:
        """Whether it asks for one. On x86, a file that does not say gets one."""
        flags = [each.flags for each in self._segments if each.type == _PT_GNU_STACK]
        return bool(flags[-1] & _PF_X) if flags else "x86" in self.architecture

    def alignment(self) -> int | None:
        return min((each.alignment for each in self._loaded_segments), default=None)

    def constructors(self) -> list[int]:
        """The addresses of a 64-bit file's global constructors."""
        start, size = sum(self._values(_DT_INIT_ARRAY)), sum(self._values(_DT_INIT_ARRAYSZ))
        written = [each for (each,) in struct.iter_unpack(self._order + "Q", self.read(start, size))]
        relocations = struct.iter_unpack(
            self._order + "Q8xq", self._table(_DT_RELA, sum(self._values(_DT_RELASZ)))
        )
        return [*filter(None, written), *(value for slot, value in relocations if 0 <= slot - start < size)]

    def find_in_code(self, pattern: re.Pattern[bytes]) -> Iterator[int]:
        """The address of each match. A segment of code may hold data too, so sections are preferred."""
        parts: Sequence[_ElfSection | _Segment] = [
            each for each in self._sections if each.flags & _SHF_EXECINSTR
        ]
        for part in parts or [each for each in self._loaded_segments if each.flags & _PF_X]:
            # A search that is left half done would keep the file mapped.
            places = [
                each.start() for each in pattern.finditer(self.data, part.offset, part.offset + part.size)
            ]
            yield from (place - part.offset + part.address for place in places)

    def section(self, name: str) -> bytes | None:
        """The content of the section with this name, if it has one."""
        offsets = self.section_offsets(name)
        return None if offsets is None else self.data[offsets.start : offsets.stop]

    def section_offsets(self, name: str) -> range | None:
        found = (each for each in self._sections if each.name == encode(name) and each.type != _SHT_NOBITS)
        return next((range(each.offset, each.offset + each.size) for each in found), None)

    @cached_property
    def _sections(self) -> list[_ElfSection]:
        """Those in its table. The loader needs none, so a table that is damaged counts as empty."""
        header, layout = self._header, self._layout("6I16x", "II4Q24x")
        is_whole = header.section_entry_size == layout.size and self.sections_end <= len(self.data)
        if not is_whole or header.names_section >= header.sections:
            return []
        records = list(layout.iter_unpack(self.data[header.sections_offset : self.sections_end]))
        *_, start, size = records[header.names_section]
        names = self.data[start : start + size]
        return [_ElfSection(names[at : names.find(0, at)], *fields) for at, *fields in records]

    def _dlopen_obstacle(self, imports: list[Import]) -> DlopenObstacle | None:
        if self._has_flag(_DT_FLAGS_1, _DF_1_NOOPEN):
            return DlopenObstacle.NO_DLOPEN
        # The flag may be about another library's variable, if it uses one.
        if self._has_flag(_DT_FLAGS, _DF_STATIC_TLS) and all(each.type != "thread-local" for each in imports):
            size = sum(each.memory_size for each in self._segments if each.type == _PT_TLS)
            return DlopenObstacle.STATIC_TLS if size > _SPARE_STATIC_TLS else None
        return None

    def _has_flag(self, tag: int, flag: int) -> bool:
        return any(flags & flag for flags in self._values(tag))

    def _needs_other_libc(self) -> bool:
        """Whether it is built for musl or Android, whose loaders have other rules than glibc's."""
        return any(name == "libc.so" or name.startswith("libc.musl") for name in self._paths(_DT_NEEDED))

    def may_export(self, name: str) -> bool:
        """Whether a dynamic symbol may have this name. It is far quicker than `image`."""
        return encode(name) + b"\0" in self.dynamic_strings

    def data_sections(self) -> list[tuple[int, int]]:
        """The offset and size of each, without symbols, debug information or a GPU's code."""
        data = (each for each in self._sections if each.name.startswith((b".rodata", b".data")))
        return [(each.offset, each.size) for each in data]

    def functions(self) -> list[tuple[range, bytes]]:
        """The addresses and the name of each function in a 64-bit file's tables of symbols."""
        elf, functions = cast(Any, self._with_sections), []
        for section in (*elf.iter_sections("SHT_SYMTAB"), *elf.iter_sections("SHT_DYNSYM")):
            names = section.stringtable.data()
            for name, info, start, size in struct.iter_unpack(self._order + "IB3xQQ", section.data()):
                if info & 0xF == _STT_FUNC and size:
                    functions.append((range(start, start + size), names[name : names.index(0, name)]))
        return functions

    def unwound_functions(self) -> list[range]:
        """The addresses of each function that has unwinding data, which even a stripped file keeps."""
        for header in self._segments_of(_PT_GNU_EH_FRAME):
            if self.data[header.offset : header.offset + 4] != _USUAL_EH_FRAME_HEADER:
                break
            (number,) = struct.unpack_from(self._order + "I", self.data, header.offset + 8)
            table = self.data[header.offset + 12 : header.offset + 12 + 8 * number]
            functions = []
            for start, record in struct.iter_unpack(self._order + "ii", table):
                (size,) = struct.unpack(self._order + "12xI", self.read(header.address + record, 16))
                functions.append(range(header.address + start, header.address + start + size))
            return functions
        return []

    def linked_functions(self) -> dict[int, tuple[str, int]]:
        """The name of the symbol that each slot of a 64-bit file's GOT gets, and its address or else 0."""
        symbols, slots = self._table_offset(_DT_SYMTAB) or 0, {}
        for table, size in ((_DT_JMPREL, _DT_PLTRELSZ), (_DT_RELA, _DT_RELASZ)):
            relocations = self._table(table, sum(self._values(size)))
            for slot, info in struct.iter_unpack(self._order + "QQ8x", relocations):
                if number := info >> 32:
                    name, address = struct.unpack_from(self._order + "I4xQ", self.data, symbols + 24 * number)
                    slots[slot] = self._text(name), address
        return slots

    def read(self, address: int, size: int) -> bytes:
        """Read what is loaded at an address, up to the end of its segment."""
        offsets = self._offsets_from(address)[:size]
        return self.data[offsets.start : offsets.stop]

    def _offsets_from(self, address: int) -> range:
        """Where the bytes from an address to the end of its segment are in the file. Empty if not loaded."""
        for segment in self._loaded_segments:
            if 0 <= (inside := address - segment.address) < segment.size:
                return range(segment.offset + inside, segment.offset + segment.size)
        return range(0)

    @cached_property
    def _loaded_segments(self) -> list[_Segment]:
        return self._segments_of(_PT_LOAD)

    def has_line_numbers(self) -> bool:
        """Whether it has debug information, or names a file that does."""
        return any(map(self._with_sections.has_section, (".debug_line", ".gnu_debuglink")))

    def debug_information(self) -> "DWARFInfo":
        return self._with_sections.get_dwarf_info(relocate_dwarf_sections=False)

    @cached_property
    def _with_sections(self) -> "ELFFile":
        from elftools.elf.elffile import ELFFile

        return ELFFile(cast(BinaryIO, self.data))

    def _layout(self, in_32_bits: str, in_64_bits: str) -> struct.Struct:
        return struct.Struct(self._order + (in_32_bits if self._is_32_bit else in_64_bits))

    @cached_property
    def _segments(self) -> list[_Segment]:
        start, layout = self._header.segments_offset, self._layout("III4xIIII", "IIQQ8xQQQ")
        if self._header.segment_entry_size != layout.size:
            raise DamagedError("damaged: its program headers have the wrong size")
        require_size(len(self.data), end := start + self._header.segments * layout.size)
        records = layout.iter_unpack(self.data[start:end])
        if self._is_32_bit:
            return [_Segment(*fields) for fields in records]
        return [
            _Segment(kind, at, address, size, room, flags, step)
            for kind, flags, at, address, size, room, step in records
        ]

    def _segments_of(self, segment_type: int) -> list[_Segment]:
        return [each for each in self._segments if each.type == segment_type and each.size]

    @cached_property
    def _tags(self) -> list[tuple[int, ...]]:
        """The tag and the value of each entry of the dynamic segment, which ends at the tag 0."""
        dynamic, layout = self._segments_of(_PT_DYNAMIC)[0], self._layout("II", "QQ")
        size = min(dynamic.size // layout.size, _MOST_TAGS) * layout.size
        entries = layout.iter_unpack(self.data[dynamic.offset : dynamic.offset + size])
        return list(itertools.takewhile(lambda entry: entry[0], entries))

    def _values(self, tag: int) -> list[int]:
        return [value for each, value in self._tags if each == tag]

    def _table_offset(self, tag: int) -> int | None:
        """Where the table that a tag points to is in the file."""
        for address in self._values(tag):
            if offsets := self._offsets_from(address):
                return offsets.start
        return None

    def _table(self, tag: int, size: int) -> bytes:
        at = self._table_offset(tag)
        return b"" if at is None else self.data[at : at + size]

    @cached_property
    def dynamic_strings(self) -> bytes:
        return self._table(_DT_STRTAB, self._values(_DT_STRSZ)[0])

    def _text(self, at: int) -> str:
        return decode(self.dynamic_strings[at : self.dynamic_strings.index(0, at)])

    def _paths(self, tag: int) -> list[str]:
        origin = os.path.dirname(os.path.abspath(self._path))
        texts = map(self._text, self._values(tag))
        return [text.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", origin) for text in texts]

    def _folders(self, tag: int) -> tuple[str, ...]:
        return tuple(folder for text in self._paths(tag) for folder in text.split(":") if folder)

    def _dynamic_symbols(self) -> Iterator[_Symbol]:
        """Those that are not local, by their binding or by their visibility."""
        layout = self._layout("I8xBBH", "IBBH16x")
        number = self._count_symbols(layout.size)
        symbols = self._table(_DT_SYMTAB, number * layout.size)
        versions = self._table(_DT_VERSYM, number * 2) or bytes(len(symbols))
        for (name, info, other, section), (version,) in zip(
            layout.iter_unpack(symbols), struct.iter_unpack(self._order + "H", versions), strict=False
        ):
            binding, visibility, index = info >> 4, other & 0x3, version & _VERSION_INDEX
            if binding != _STB_LOCAL and visibility not in (_STV_INTERNAL, _STV_HIDDEN):
                is_hidden = bool(version & _VERSION_HIDDEN) and index > _NO_VERSION
                yield _Symbol(self._text(name), binding, info & 0xF, section != 0, index, is_hidden)

    def _count_symbols(self, entry_size: int) -> int:
        """Count them by the hash table. That is empty in a library without exports, so its section tells."""
        elf = cast(Any, self._with_sections)
        hashed: int = next(elf.iter_segments("PT_DYNAMIC")).num_symbols()
        counts = (section["sh_size"] // entry_size for section in elf.iter_sections("SHT_DYNSYM"))
        return hashed if hashed > 1 else next(counts, hashed)

    def needed_versions(self) -> Iterator[tuple[int, tuple[str, str]]]:
        """Each version's index, with its library and its name."""
        start = self._table_offset(_DT_VERNEED)
        for at, (library, to_versions) in self._linked_list("4xIII", start) if start else ():
            for _, (index, name) in self._linked_list("6xHII", at + to_versions):
                yield index & _VERSION_INDEX, (self._text(library), self._text(name))

    def _linked_list(self, layout: str, at: int) -> Iterator[tuple[int, list[int]]]:
        """The offset and the other fields of each record, whose last field is the distance to the next."""
        while True:
            *fields, to_next = struct.unpack_from(self._order + layout, self.data, at)
            yield at, fields
            if not to_next:
                return
            at += to_next
