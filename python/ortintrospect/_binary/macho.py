"""Reading a Mach-O library, or each slice of a fat one, with macholib's declarations of the format."""

import os
import struct
from collections.abc import Iterator
from mmap import mmap
from typing import Any

from macholib import mach_o
from macholib.ptypes import sizeof

from ortintrospect._binary.image import (
    DamagedError,
    Image,
    Import,
    Linkage,
    ObjectFileError,
    OtherKindError,
    require_size,
)
from ortintrospect._binary.kinds import HEAD_SIZE, FileKind, kind_of
from ortintrospect._util import decode

_MACHINES = {
    7: "x86", 0x1000007: "x86-64", 12: "ARM", 0x100000C: "arm64", 0x200000C: "arm64_32", 18: "PowerPC",
    0x1000012: "ppc64",
}  # fmt: skip
_VARIANTS = {("arm64", 2): "arm64e", ("x86-64", 8): "x86-64h"}
_SYSTEMS = {
    1: "macOS", 2: "iOS", 3: "tvOS", 4: "watchOS", 6: "Mac Catalyst", 7: "iOS simulator", 8: "tvOS simulator",
    9: "watchOS simulator", 11: "visionOS", 12: "visionOS simulator",
}  # fmt: skip
_OLD_SYSTEMS = {mach_o.LC_VERSION_MIN_MACOSX: "macOS", mach_o.LC_VERSION_MIN_IPHONEOS: "iOS"}
_OTHER_TYPES = {
    mach_o.MH_EXECUTE: "an executable",
    mach_o.MH_DYLIB_STUB: "a stub for the linker",
    mach_o.MH_DSYM: "debug information",
}
_LINKAGES: dict[int, Linkage] = {
    mach_o.LC_LOAD_DYLIB: "required",
    mach_o.LC_LOAD_UPWARD_DYLIB: "required",
    mach_o.LC_LAZY_LOAD_DYLIB: "lazy",
    mach_o.LC_LOAD_WEAK_DYLIB: "weak",
    mach_o.LC_REEXPORT_DYLIB: "re-exported",
}
_WEAK_REFERENCE = 0x40
_REEXPORT = 0x08
_MOST_NAME_BYTES = 1 << 28  # a small trie can spell far more than its own size
_DAMAGED_TRIE = "damaged: its list of exports cannot be read"


def read_images(path: str, data: mmap) -> tuple[Image, ...]:
    """Read each slice. Raises `UnreadableError` unless all are libraries; damage may raise anything."""
    folder = os.path.dirname(os.path.abspath(path))
    return tuple(each.read(folder) for each in slices(data))


def slices(data: mmap) -> Iterator["SliceReader"]:
    return (SliceReader(data[start:end]) for start, end in _slice_bounds(data))


def _slice_bounds(data: mmap) -> Iterator[tuple[int, int]]:
    """The start and the end of each architecture's part of the file."""
    header = mach_o.fat_header.from_fileobj(data)
    if header.magic not in (mach_o.FAT_MAGIC, mach_o.FAT_MAGIC_64):
        yield 0, len(data)
        return
    if not header.nfat_arch:
        raise DamagedError("damaged: it is a fat file without a slice")
    layout = mach_o.fat_arch if header.magic == mach_o.FAT_MAGIC else mach_o.fat_arch64
    for part in [layout.from_fileobj(data) for _ in range(header.nfat_arch)]:
        require_size(len(data), part.offset + part.size)
        yield part.offset, part.offset + part.size


class SliceReader:
    """Reads one architecture's part of the file."""

    def __init__(self, data: bytes) -> None:
        if kind_of(data[:HEAD_SIZE]) is FileKind.STATIC_LIBRARY:
            raise OtherKindError("a static library")
        self.data, self.order = data, ">" if data.startswith(b"\xfe\xed") else "<"
        (magic,) = struct.unpack_from(self.order + "I", data)
        layout = {mach_o.MH_MAGIC: mach_o.mach_header, mach_o.MH_MAGIC_64: mach_o.mach_header_64}[magic]
        self.is_64_bit = magic == mach_o.MH_MAGIC_64
        self.header = self._record(layout, 0)
        if self.header.filetype == mach_o.MH_OBJECT:
            raise ObjectFileError
        if self.header.filetype in _OTHER_TYPES:
            raise OtherKindError(_OTHER_TYPES[self.header.filetype])
        if self.header.filetype not in (mach_o.MH_DYLIB, mach_o.MH_BUNDLE):
            raise DamagedError("damaged: its Mach-O type is not that of a library")
        self.commands = list(self._read_commands(sizeof(layout)))

    def read(self, folder: str) -> Image:
        for segment, _ in self._find(mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
            require_size(len(self.data), segment.fileoff + segment.filesize)
        links = self.links()
        defined, undefined = self._symbols()
        trie = self._trie()  # dyld looks at the symbol table only in a file that has none
        exports = dict.fromkeys(defined) if trie is None else _read_trie(trie)
        forwards = {
            name[1:]: (links[target[0] - 1][0], (target[1] or name)[1:])
            for name, target in exports.items()
            if target
        }
        return Image(
            FileKind.MACH_O,
            " ".join(self.platform()[:2]),
            frozenset(name[1:] for name in exports if name.startswith("_")),  # dlsym adds the underscore
            dict(links),
            tuple(Import(name.removeprefix("_")) for name in undefined),
            forwards,
            rpath=tuple(each.replace("@loader_path", folder) for each in self.run_paths()),
        )

    def links(self) -> list[tuple[str, Linkage]]:
        return [
            (self._text(at + command.name), _LINKAGES[kind])
            for kind, command, at in self.commands
            if kind in _LINKAGES
        ]

    def run_paths(self) -> list[str]:
        return [self._text(at + command.path) for command, at in self._find(mach_o.LC_RPATH)]

    def _read_commands(self, at: int) -> Iterator[tuple[int, Any, int]]:
        """The kind, the fields and the offset of each load command that macholib knows."""
        end = at + self.header.sizeofcmds
        require_size(len(self.data), end)
        for _ in range(self.header.ncmds):
            command = self._record(mach_o.load_command, at)
            if not sizeof(command) <= command.cmdsize <= end - at:
                raise DamagedError("damaged: a load command has an impossible size")
            if layout := mach_o.LC_REGISTRY.get(command.cmd):
                yield command.cmd, self._record(layout, at + sizeof(command)), at
            at += command.cmdsize

    def platform(self) -> tuple[str, str, str | None]:
        """The system, the architecture, and the oldest release of that system, where the file names one."""
        machine = _MACHINES.get(self.header.cputype, f"CPU type {self.header.cputype:#x}")
        named = [(_SYSTEMS.get(each.platform), each.minos) for each, _ in self._find(mach_o.LC_BUILD_VERSION)]
        for kind, name in _OLD_SYSTEMS.items():
            named += [
                (name, struct.unpack_from(self.order + "8xI", self.data, at)[0]) for _, at in self._find(kind)
            ]
        system, oldest = next(((name, packed) for name, packed in named if name), ("Mach-O", 0))
        release = f"{oldest >> 16}.{oldest >> 8 & 0xFF}" if oldest else None
        return system, _VARIANTS.get((machine, self.header.cpusubtype & 0xFF), machine), release

    def _trie(self) -> bytes | None:
        for command, _ in self._find(mach_o.LC_DYLD_EXPORTS_TRIE):
            return self._bytes(command.dataoff, command.datasize)
        for command, _ in self._find(mach_o.LC_DYLD_INFO, mach_o.LC_DYLD_INFO_ONLY):
            return self._bytes(command.export_off, command.export_size)
        return None

    def _symbols(self) -> tuple[list[str], list[str]]:
        """The external symbols that it defines, and those that it cannot do without."""
        defined, undefined = [], []
        layout = struct.Struct(self.order + ("IBxH8x" if self.is_64_bit else "IBxH4x"))
        for table, _ in self._find(mach_o.LC_SYMTAB)[:1]:
            for name, kind, flags in layout.iter_unpack(self._bytes(table.symoff, table.nsyms * layout.size)):
                if kind & (mach_o.N_STAB | mach_o.N_PEXT | mach_o.N_EXT) != mach_o.N_EXT:
                    continue
                if kind & mach_o.N_TYPE != mach_o.N_UNDF:
                    defined.append(self._text(table.stroff + name))
                elif not flags & _WEAK_REFERENCE:
                    undefined.append(self._text(table.stroff + name))
        return defined, undefined

    def _find(self, *kinds: int) -> list[tuple[Any, int]]:
        return [(command, at) for kind, command, at in self.commands if kind in kinds]

    def _record(self, layout: Any, at: int) -> Any:
        return layout.from_str(self._bytes(at, sizeof(layout)), _endian_=self.order)

    def _bytes(self, at: int, size: int) -> bytes:
        require_size(len(self.data), at + size)
        return self.data[at : at + size]

    def _text(self, at: int) -> str:
        return decode(self.data[at : self.data.index(0, at)])


def _read_trie(trie: bytes) -> dict[str, tuple[int, str] | None]:
    """List the exports in the prefix tree, which macholib does not read, each with its `_reexport`."""
    exports: dict[str, tuple[int, str] | None] = {}
    pending = [(0, b"")] if trie else []
    seen, spelt = set(), 0
    while pending:
        node, name = pending.pop()
        if node in seen:
            raise DamagedError(_DAMAGED_TRIE)
        seen.add(node)
        size, at = _uleb128(trie, node)
        if size:
            exports[decode(name)] = _reexport(trie[at : at + size])
        children, at = trie[at + size], at + size + 1
        for _ in range(children):
            end = trie.index(0, at)
            longer = name + trie[at:end]
            if (spelt := spelt + len(longer)) > _MOST_NAME_BYTES:
                raise DamagedError(_DAMAGED_TRIE)
            child, at = _uleb128(trie, end + 1)
            pending.append((child, longer))
    return exports


def _reexport(export: bytes) -> tuple[int, str] | None:
    """The number, from 1, of the library that an export comes from, and its name there if that differs."""
    flags, at = _uleb128(export, 0)
    if not flags & _REEXPORT:
        return None
    library, at = _uleb128(export, at)
    return library, decode(export[at:].partition(b"\0")[0])


def _uleb128(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and the offset after it."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise DamagedError(_DAMAGED_TRIE)
