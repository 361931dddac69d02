"""What the dynamic loader sees in an ELF file: its dependencies, and the symbols it defines and needs."""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

from elftools.elf.elffile import ELFFile

from ortintrospect._util import decode

STT_OBJECT, STT_FUNC, STT_TLS = 1, 2, 6
_STB_LOCAL, _STB_WEAK = 0, 2


@dataclass(frozen=True)
class Import:
    """A symbol that must be defined elsewhere. A versioned one also says in which `file`."""

    name: str
    kind: int
    file: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class Elf:
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()  # with $ORIGIN expanded, as in the next
    runpath: tuple[str, ...] = ()
    interpreter: str | None = None
    exports: frozenset[str] = frozenset()
    imports: tuple[Import, ...] = ()
    versions: dict[int, tuple[str, str]] = field(default_factory=dict)  # the (file, version) pairs it needs


def read_elf(path: str) -> Elf | None:
    """None if the file is unreadable, damaged, or not dynamically linked."""
    try:
        with open(path, "rb") as file:
            return _Reader(file, os.path.dirname(os.path.abspath(path))).read()
    except Exception:  # pyelftools has no one error for damage: assertions, lookups and seeks all fail
        return None


def library_path() -> tuple[str, ...]:
    return tuple(filter(None, re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))))


def search_folders(elf: Elf, rpath: tuple[str, ...]) -> tuple[str, ...]:
    """Where the loader looks for its dependencies, before the system's folders. `rpath` is inherited too."""
    folders = (*library_path(), *elf.runpath) if elf.runpath else (*rpath, *library_path())
    return tuple(dict.fromkeys(map(os.path.normpath, folders)))


class _Reader:
    """Follows the dynamic segment, as the loader does, since sections may be stripped."""

    def __init__(self, file: BinaryIO, origin: str) -> None:
        self.file, self.origin = file, origin
        self.size = os.fstat(file.fileno()).st_size
        self.elf = cast(Any, ELFFile(file))
        self.order = "<" if self.elf.little_endian else ">"
        self.dynamic = next(self.elf.iter_segments("PT_DYNAMIC"))
        self.tags = [(tag["d_tag"], tag["d_val"]) for tag in self.dynamic.iter_tags()]
        self.strings = self._table("DT_STRTAB", dict(self.tags)["DT_STRSZ"])

    def read(self) -> Elf:
        versions = dict(self._needed_versions())
        exports, imports = set(), []
        for name, binding, kind, is_defined, version in self._symbols():
            if is_defined:
                exports.add(name)
            elif binding != _STB_WEAK:
                imports.append(Import(name, kind, *versions.get(version, (None, None))))
        rpath, runpath = (
            tuple(folder for text in self._texts(tag) for folder in text.split(":") if folder)
            for tag in ("DT_RPATH", "DT_RUNPATH")
        )
        interpreter = next((part.get_interp_name() for part in self.elf.iter_segments("PT_INTERP")), None)
        needed = self._texts("DT_NEEDED")
        return Elf(needed, rpath, runpath, interpreter, frozenset(exports), tuple(imports), versions)

    def _symbols(self) -> Iterator[tuple[str, int, int, bool, int]]:
        # Unpacked in bulk: pyelftools takes seconds over the 100,000 symbols of a large dependency.
        layout = struct.Struct(self.order + ("IBxH16x" if self.elf.elfclass == 64 else "I8xBxH"))
        # The hash table gives the count, except in a library that exports nothing.
        sizes = (section["sh_size"] // layout.size for section in self.elf.iter_sections("SHT_DYNSYM"))
        number = self.dynamic.num_symbols()
        if number <= 1:
            number = next(sizes, number)
        symbols = self._table("DT_SYMTAB", number * layout.size)
        versions = self._table("DT_VERSYM", number * 2) or bytes(len(symbols))
        for (name, info, section), (version,) in zip(
            layout.iter_unpack(symbols), struct.iter_unpack(self.order + "H", versions), strict=False
        ):
            if info >> 4 != _STB_LOCAL:
                yield self._text(name), info >> 4, info & 0xF, section != 0, version & 0x7FFF

    def _needed_versions(self) -> Iterator[tuple[int, tuple[str, str]]]:
        at = self.dynamic.get_table_offset("DT_VERNEED")[1]
        for need_at, need in self._chain(self.elf.structs.Elf_Verneed, at, "vn_next") if at else ():
            for _, version in self._chain(self.elf.structs.Elf_Vernaux, need_at + need.vn_aux, "vna_next"):
                yield version.vna_other & 0x7FFF, (self._text(need.vn_file), self._text(version.vna_name))

    def _chain(self, layout: Any, at: int, link: str) -> Iterator[tuple[int, Any]]:
        while True:
            self.file.seek(at)
            record = layout.parse_stream(self.file)
            yield at, record
            if not record[link]:
                return
            at += record[link]

    def _table(self, tag: str, size: int) -> bytes:
        at = self.dynamic.get_table_offset(tag)[1]
        if at is None:
            return b""
        self.file.seek(at)
        return self.file.read(min(size, self.size))

    def _text(self, at: int) -> str:
        return decode(self.strings[at : self.strings.index(0, at)])

    def _texts(self, wanted: str) -> tuple[str, ...]:
        texts = (self._text(value) for tag, value in self.tags if tag == wanted)
        return tuple(text.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", self.origin) for text in texts)
