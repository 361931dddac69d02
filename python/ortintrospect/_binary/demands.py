"""Reading what a binary demands of the machine that loads it, and how it was linked.

No table of symbols is parsed here, so that reading stays a small part of a scan.
"""

from __future__ import annotations

import functools
import os
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from mmap import mmap
from typing import TYPE_CHECKING

from ortintrospect._binary.formats import mapped, open_binary
from ortintrospect._binary.image import UnreadableError
from ortintrospect._binary.instruction_sets import X86Code
from ortintrospect._binary.kinds import HEAD_SIZE, FileKind, kind_of
from ortintrospect._semantics import floors
from ortintrospect._util import FrozenMap
from ortintrospect.library import Demands, Library

if TYPE_CHECKING:
    from ortintrospect._binary.elf import ElfReader
    from ortintrospect._binary.pe import PeReader

_VERSION = re.compile(rf"({'|'.join(floors.SYMBOL_FAMILIES)})_([0-9]{{1,9}}(?:\.[0-9]{{1,9}})*)")
_PACKED_RELOCATIONS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
_BUNDLED = re.compile(r"-[0-9a-f]{8}\.so")  # auditwheel's name for the copy that it puts into a wheel
_GLIBC = re.compile(r"libc\.so\.6|libm\.so\.6|libpthread\.so\.0|libstdc\+\+\.so\.6\Z|ld-linux")
_VC_RUNTIME = re.compile(r"(?i)(msvcp|vcruntime)140\w*\.dll")
_CUDA_CONTAINER, _CUDA_MAGIC = struct.Struct("<I2xHQ"), 0xBA55ED50
_CUDA_ENTRY, _PTX, _CUBIN = struct.Struct("<H2xIQ12xI8xQ"), 1, 2
_CUDA_SUFFIXES = {0x100000: "a", 0x200000: "f"}  # by an entry's flags: for that GPU alone, or for its family
# What -ffast-math links: it sets two bits of MXCSR, or one of FPCR.
_FLUSH_TO_ZERO = {
    "x86-64": re.compile(rb"\x0f\xae.{2,12}\x40\x80\0\0.{0,8}\x0f\xae", re.S),
    "aarch64": re.compile(rb"\0\x20\xa0[\x52\xd2]\0\x44\x1b\xd5"),
}
_CONSTRUCTOR_SIZE = 48  # bytes


@dataclass(frozen=True)
class LinkedBinary:
    """One architecture's code in a file: its demands, and the facts that a manifest does not keep."""

    path: str
    demands: Demands
    dependencies: tuple[str, ...] = ()  # without which it does not load
    own_folders: tuple[str, ...] = ()  # the run paths that start at its own folder
    absolute_folders: tuple[str, ...] = ()  # the other run paths
    absolute_dependencies: tuple[str, ...] = ()  # those that it names by a path outside the system's folders
    symbols: Mapping[str, list[str]] = field(default_factory=dict)  # by floor, the imports that set it
    has_executable_stack: bool = False
    alignment: int | None = None  # the least of its segments


def read_linked(path: str, *, with_code: bool = True) -> tuple[LinkedBinary, ...]:
    """Read each architecture in a shared library of any platform. An unreadable file has none.

    Without `with_code`, only its headers are read, which is quick for a file of any size.
    """
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return _read_linked(path, with_code, (status.st_ino, status.st_size, status.st_ctime_ns))


@functools.lru_cache(maxsize=16)  # `verify` asks again for what its scan has read.
def _read_linked(path: str, with_code: bool, _version: object) -> tuple[LinkedBinary, ...]:
    with suppress(OSError, UnreadableError), open(path, "rb") as file:
        kind = kind_of(file.read(HEAD_SIZE))
        if kind is FileKind.MACH_O:
            with mapped(file, kind) as data:
                return tuple(_read_mach_o(path, data))
        if kind is FileKind.ELF:
            with open_binary(path, FileKind.ELF) as elf:
                linked = _read_elf(path, elf)
                return (_with_elf_code(linked, elf) if with_code else linked,)
        with open_binary(path, FileKind.PE) as pe:
            return (_read_pe(path, pe),)
    return ()


def read_demands(path: str) -> Demands | None:
    """Read the demands of a library that has one architecture. Returns None if it is unreadable."""
    return next((each.demands for each in read_linked(path)), None)


def demands_of(library: Library) -> Demands | None:
    """Give a library's demands. A scan without probing has left them unread."""
    if library.demands or library.source is None or library.source.member:
        return library.demands
    return read_demands(library.source.path)


def flushes_to_zero(path: str) -> bool:
    """Whether an ELF file's global constructors turn on flush-to-zero. A kernel may do that for a while."""
    with suppress(OSError, UnreadableError), open_binary(path, FileKind.ELF) as reader:
        pattern = _FLUSH_TO_ZERO.get(reader.architecture)
        if pattern and any(reader.find_in_code(pattern)):
            return any(pattern.search(reader.read(at, _CONSTRUCTOR_SIZE)) for at in reader.constructors())
    return False


def _read_elf(path: str, reader: ElfReader) -> LinkedBinary:
    dependencies, (own_folders, absolute_folders) = reader.dependencies(), reader.run_paths()
    android = reader.section(".note.android.ident")
    versions = _highest_versions(reader)
    least = {family: number for family, (number, _) in versions.items()}
    if android is not None:
        least[floors.ANDROID] = str(struct.unpack_from("<20xI", android)[0])
    system = _elf_system(dependencies, is_android=android is not None)
    return LinkedBinary(
        path,
        Demands(system, reader.architecture, FrozenMap(least)),
        dependencies,
        own_folders,
        absolute_folders,
        tuple(filter(_is_on_builder, dependencies)),
        {family: reader.imports_at(index) for family, (_, index) in versions.items()},
        reader.has_executable_stack(),
        reader.alignment(),
    )


def _with_elf_code(linked: LinkedBinary, reader: ElfReader) -> LinkedBinary:
    """Add what its code shows: the instruction sets and the CUDA architectures."""
    demands = _with_cuda_code(linked.demands, reader.data, reader.section_offsets(".nv_fatbin"))
    if reader.architecture == "x86-64" and (uses_avx := (code := X86Code(reader)).uses_avx()) is not None:
        asks = uses_avx and code.asks_processor()
        sets = code.instruction_sets() if uses_avx and not asks else ()
        demands = replace(demands, instruction_sets=sets, asks_processor=asks)
    return replace(linked, demands=demands)


def _elf_system(dependencies: tuple[str, ...], is_android: bool) -> str:
    if is_android:
        return "Android"
    if any(name.startswith("libc.musl") for name in dependencies):
        return floors.MUSL
    if "libc.so" in dependencies:
        return floors.MUSL_OR_ANDROID
    return "Linux" if any(map(_GLIBC.match, dependencies)) else "ELF"  # A small library may need none.


def _highest_versions(reader: ElfReader) -> dict[str, tuple[str, int]]:
    """Give the highest version of each family that it needs of the system, and that version's index."""
    found = []
    for index, (library, name) in reader.needed_versions():
        version = _VERSION.fullmatch(_PACKED_RELOCATIONS.get(name, name))
        if version and not _BUNDLED.search(library):
            found.append((version[1], version[2], index))
    found.sort(key=lambda each: (floors.SYMBOL_FAMILIES.index(each[0]), floors.numbers(each[1])))
    return {family: (number, index) for family, number, index in found}


def _with_cuda_code(demands: Demands, data: mmap, section: range | None) -> Demands:
    """Add the architectures of the cubins and of the PTX, from the section that has nvcc's containers."""
    found: dict[int, set[tuple[int, str]]] = {_CUBIN: set(), _PTX: set()}
    at, last = (section.start, min(section.stop, len(data))) if section else (0, 0)
    while at + _CUDA_CONTAINER.size <= last:
        magic, header, size = _CUDA_CONTAINER.unpack_from(data, at)
        if magic != _CUDA_MAGIC or not header:
            break
        at, end = at + header, min(at + header + size, last)
        while at + _CUDA_ENTRY.size <= end:
            kind, header, size, architecture, flags = _CUDA_ENTRY.unpack_from(data, at)
            suffix = next((letter for flag, letter in _CUDA_SUFFIXES.items() if flags & flag), "")
            start = at + max(header, _CUDA_ENTRY.size)
            at = start + size
            if not _is_empty_cubin(data, start, min(at, end)):
                found.get(kind, set()).add((architecture, suffix))
        # The linker may leave a gap before the next.
        at = following if (following := data.find(struct.pack("<I", _CUDA_MAGIC), end, last)) >= 0 else last
    names = {kind: tuple(f"{number}{suffix}" for number, suffix in sorted(found[kind])) for kind in found}
    return replace(demands, cuda_cubins=names[_CUBIN], cuda_ptx=names[_PTX])


def _is_empty_cubin(data: mmap, start: int, end: int) -> bool:
    """Whether an entry is a cubin without code. nvcc adds one for its default architecture when it links."""
    return data[start : start + 4] == b"\x7fELF" and data.find(b".text.", start, end) < 0


def _read_pe(path: str, reader: PeReader) -> LinkedBinary:
    dependencies = reader.dependencies()
    # The runtime must be at least as new as the toolset.
    least = {floors.VC_RUNTIME: reader.linker_version} if any(map(_VC_RUNTIME.match, dependencies)) else {}
    demands = Demands("Windows", reader.architecture, FrozenMap(least))
    demands = _with_cuda_code(demands, reader.data, reader.section_offsets(".nv_fatb"))
    return LinkedBinary(path, demands, dependencies, own_folders=(os.path.dirname(path),))


def _read_mach_o(path: str, data: mmap) -> Iterator[LinkedBinary]:
    from ortintrospect._binary import macho

    for part in macho.slices(data):
        system, architecture, minimum = part.platform()
        demands = Demands(system, architecture, FrozenMap({system: minimum} if minimum else {}))
        run_paths, folder = part.run_paths(), os.path.dirname(path)
        own = (each.replace("@loader_path", folder) for each in run_paths if each.startswith("@loader_path"))
        names = [name for name, how in part.links() if how == "required"]
        yield LinkedBinary(
            path,
            demands,
            tuple(name.replace("@loader_path", folder).removeprefix("@rpath/") for name in names),
            tuple(own),
            tuple(filter(_is_on_builder, run_paths)),
            tuple(filter(_is_on_builder, names)),
        )


def _is_on_builder(path: str) -> bool:
    """Whether a path in a binary is absolute, and outside the system's own folders."""
    return path.startswith("/") and not path.startswith(("/usr/lib", "/lib/", "/lib64/", "/System/"))
