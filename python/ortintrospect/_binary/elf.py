"""Reading an ELF file of any architecture, word size and byte order.

What the loader needs is read as the loader reads it, through the segments, since sections may be stripped or
damaged. pyelftools declares the records. The tables of symbols are unpacked in bulk, because it takes seconds
over the 100,000 symbols of a large dependency.
"""

import itertools
import os
import struct
from collections.abc import Iterator
from functools import cached_property
from mmap import mmap
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from elftools.elf.structs import ELFStructs

from ortintrospect._binary.image import (
    DamagedError,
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
_OTHER_TYPES = {"ET_EXEC": "an executable", "ET_CORE": "a core dump"}
_SYMBOL_TYPES: dict[int, SymbolType] = {_STT_OBJECT: "object", _STT_TLS: "thread-local"}
_HEADER_SIZE = 64
_STB_LOCAL, _STB_WEAK = 0, 2
_DF_1_PIE = 0x8000000
_VERSION_INDEX = 0x7FFF  # The top bit marks a hidden version.
_MOST_TAGS = 4096


class _Segment(NamedTuple):
    type: str | int
    offset: int
    size: int  # in the file
    address: int


class ElfReader:
    """Reads the file at `path`, which is mapped as `data`. Damage may raise any exception."""

    def __init__(self, path: str, data: mmap) -> None:
        require_size(len(data), _HEADER_SIZE)
        self._path, self._data = path, data
        self._is_32_bit, self._is_big_endian = data[4] == 1, data[5] == 2
        self._order = ">" if self._is_big_endian else "<"
        self._layouts = ELFStructs(not self._is_big_endian, 32 if self._is_32_bit else 64)
        self._layouts.create_basic_structs()
        self._layouts.create_advanced_structs()

    @property
    def architecture(self) -> str:
        (machine,) = struct.unpack_from(self._order + "18xH", self._data)
        name = _MACHINES.get(machine, f"ELF machine {machine}")
        return ("32-bit " if self._is_32_bit else "") + ("big-endian " if self._is_big_endian else "") + name

    def check_library(self) -> None:
        """Raise `UnreadableError` unless it is a shared library whose segments are whole."""
        file_type = self._header.e_type
        if file_type == "ET_REL":
            raise ObjectFileError
        if file_type in _OTHER_TYPES:
            raise OtherKindError(_OTHER_TYPES[file_type])
        if file_type != "ET_DYN":
            raise DamagedError("damaged: its ELF type is unknown")
        if not self._segments_of("PT_DYNAMIC"):
            raise OtherKindError("a file without a dynamic section (debug information, perhaps)")
        mapped = self._segments_of("PT_LOAD") + self._segments_of("PT_DYNAMIC")
        require_size(len(self._data), max(each.offset + each.size for each in mapped))
        if any(flags & _DF_1_PIE for flags in self._values("DT_FLAGS_1")):
            raise OtherKindError("an executable")

    def image(self) -> Image:
        """Read a library, or a program that is linked dynamically."""
        header = self._header
        require_size(len(self._data), header.e_shoff + header.e_shnum * header.e_shentsize)
        versions = dict(self._needed_versions())
        exports, imports = set(), []
        for name, binding, symbol_type, is_defined, version in self._dynamic_symbols():
            if is_defined:
                exports.add(name)
            elif binding != _STB_WEAK:
                library, version_name = versions.get(version, (None, None))
                imports.append(
                    Import(name, library, version_name, _SYMBOL_TYPES.get(symbol_type, "function"))
                )
        system = "Android" if self._with_sections.has_section(".note.android.ident") else "ELF"
        interpreters = (self._data[at : at + size] for _, at, size, _ in self._segments_of("PT_INTERP"))
        return Image(
            FileKind.ELF,
            f"{system} {self.architecture}",
            frozenset(exports),
            dict.fromkeys(self._paths("DT_NEEDED"), "required"),
            tuple(imports),
            rpath=self._folders("DT_RPATH"),
            runpath=self._folders("DT_RUNPATH"),
            interpreter=next((decode(name.partition(b"\0")[0]) for name in interpreters), None),
            versions=tuple(versions.values()),
        )

    def may_export(self, name: str) -> bool:
        """Whether a dynamic symbol may have this name. It is far quicker than `image`."""
        return encode(name) + b"\0" in self._strings

    def data_sections(self) -> list[tuple[int, int]]:
        """The offset and size of each, without symbols, debug information or a GPU's code."""
        sections = self._with_sections.iter_sections()
        data = (each for each in sections if each.name.startswith((".rodata", ".data")))
        return [(each["sh_offset"], each["sh_size"]) for each in data]

    def functions(self) -> list[tuple[range, bytes]]:
        """The addresses and the name of each function in a 64-bit file's tables of symbols."""
        elf, functions = cast(Any, self._with_sections), []
        for section in (*elf.iter_sections("SHT_SYMTAB"), *elf.iter_sections("SHT_DYNSYM")):
            names = section.stringtable.data()
            for name, info, start, size in struct.iter_unpack(self._order + "IB3xQQ", section.data()):
                if info & 0xF == _STT_FUNC and size:
                    functions.append((range(start, start + size), names[name : names.index(0, name)]))
        return functions

    def has_line_numbers(self) -> bool:
        """Whether it has debug information, or names a file that does."""
        return any(map(self._with_sections.has_section, (".debug_line", ".gnu_debuglink")))

    def debug_information(self) -> "DWARFInfo":
        return self._with_sections.get_dwarf_info(relocate_dwarf_sections=False)

    @cached_property
    def _with_sections(self) -> "ELFFile":
        # The check before each scan needs no section, and this import would double its cost.
        from elftools.elf.elffile import ELFFile

        return ELFFile(cast(BinaryIO, self._data))

    @cached_property
    def _header(self) -> Any:
        return self._record(self._layouts.Elf_Ehdr, 0)

    @cached_property
    def _segments(self) -> list[_Segment]:
        start, step = self._header.e_phoff, self._layouts.Elf_Phdr.sizeof()
        if self._header.e_phentsize != step:
            raise DamagedError("damaged: its program headers have the wrong size")
        require_size(len(self._data), end := start + self._header.e_phnum * step)
        headers = (self._record(self._layouts.Elf_Phdr, at) for at in range(start, end, step))
        return [_Segment(each.p_type, each.p_offset, each.p_filesz, each.p_vaddr) for each in headers]

    def _segments_of(self, segment_type: str) -> list[_Segment]:
        return [each for each in self._segments if each.type == segment_type and each.size]

    @cached_property
    def _tags(self) -> list[tuple[str | int, int]]:
        """The entries of the dynamic segment."""
        dynamic, step = self._segments_of("PT_DYNAMIC")[0], self._layouts.Elf_Dyn.sizeof()
        offsets = range(dynamic.offset, dynamic.offset + dynamic.size - step + 1, step)[:_MOST_TAGS]
        tags = (self._record(self._layouts.Elf_Dyn, at) for at in offsets)
        return [(tag.d_tag, tag.d_val) for tag in itertools.takewhile(lambda t: t.d_tag != "DT_NULL", tags)]

    def _values(self, tag: str) -> list[int]:
        return [value for each, value in self._tags if each == tag]

    def _table_offset(self, tag: str) -> int | None:
        """Where the table that a tag points to is in the file."""
        for address, segment in itertools.product(self._values(tag), self._segments_of("PT_LOAD")):
            if 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        return None

    def _table(self, tag: str, size: int) -> bytes:
        at = self._table_offset(tag)
        return b"" if at is None else self._data[at : at + size]

    @cached_property
    def _strings(self) -> bytes:
        return self._table("DT_STRTAB", self._values("DT_STRSZ")[0])

    def _text(self, at: int) -> str:
        return decode(self._strings[at : self._strings.index(0, at)])

    def _paths(self, tag: str) -> list[str]:
        origin = os.path.dirname(os.path.abspath(self._path))
        texts = map(self._text, self._values(tag))
        return [text.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", origin) for text in texts]

    def _folders(self, tag: str) -> tuple[str, ...]:
        return tuple(folder for text in self._paths(tag) for folder in text.split(":") if folder)

    def _dynamic_symbols(self) -> Iterator[tuple[str, int, int, bool, int]]:
        """The name, binding, type, whether it is defined, and version index of each that is not local."""
        layout = struct.Struct(self._order + ("I8xBxH" if self._is_32_bit else "IBxH16x"))
        number = self._count_symbols(layout.size)
        symbols = self._table("DT_SYMTAB", number * layout.size)
        versions = self._table("DT_VERSYM", number * 2) or bytes(len(symbols))
        for (name, info, section), (version,) in zip(
            layout.iter_unpack(symbols), struct.iter_unpack(self._order + "H", versions), strict=False
        ):
            if info >> 4 != _STB_LOCAL:
                yield self._text(name), info >> 4, info & 0xF, section != 0, version & _VERSION_INDEX

    def _count_symbols(self, entry_size: int) -> int:
        """Count them by the hash table. That is empty in a library without exports, so its section tells."""
        elf = cast(Any, self._with_sections)
        hashed: int = next(elf.iter_segments("PT_DYNAMIC")).num_symbols()
        counts = (section["sh_size"] // entry_size for section in elf.iter_sections("SHT_DYNSYM"))
        return hashed if hashed > 1 else next(counts, hashed)

    def _needed_versions(self) -> Iterator[tuple[int, tuple[str, str]]]:
        """Each version's index, with its library and its name."""
        at = self._table_offset("DT_VERNEED")
        for need_at, need in self._chain(self._layouts.Elf_Verneed, at, "vn_next") if at else ():
            for _, version in self._chain(self._layouts.Elf_Vernaux, need_at + need.vn_aux, "vna_next"):
                names = self._text(need.vn_file), self._text(version.vna_name)
                yield version.vna_other & _VERSION_INDEX, names

    def _chain(self, layout: Any, at: int, link: str) -> Iterator[tuple[int, Any]]:
        """The records of a list in which the field `link` is the distance to the next, with their offsets."""
        while True:
            yield at, (record := self._record(layout, at))
            if not record[link]:
                return
            at += record[link]

    def _record(self, layout: Any, at: int) -> Any:
        return layout.parse(self._data[at : at + layout.sizeof()])
