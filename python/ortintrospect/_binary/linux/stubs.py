"""Stubs for a library's missing dependencies, so that it loads without them. Runs in a worker."""

import ctypes
import glob
import mmap
import os
import re
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence

from ortintrospect._binary.diagnosis import Dependencies
from ortintrospect._binary.image import Image, Import
from ortintrospect._binary.kinds import ELF_MAGIC
from ortintrospect._binary.linux.loader import architecture, find_dependencies, search_folders
from ortintrospect._util import decode, encode
from ortintrospect.errors import LoadError

_LONGEST_PATH = 4096
_DEPENDENCIES_END = 1 << 20  # The names of a library's dependencies come early in its file.

# For each architecture: its ELF number, and a function that returns zero as an integer and as a float.
_MACHINES = {
    "x86-64": (62, "f30f1efa 31c0 31d2 0f57c0 c3"),  # endbr64; xor eax; xor edx; xorps xmm0; ret
    "aarch64": (183, "000080d2 010080d2 00e4002f c0035fd6"),  # mov x0, 0; mov x1, 0; movi d0, 0; ret
}
_PAGE = 1 << 16  # the largest in use
_CODE = 512  # where the functions start, after the headers
_FUNCTION_SIZE = 16
# An import does not say how large its object is. Zeros that are never touched cost nothing, but those
# of a thread-local object may come out of the small reserve that the loader has for them.
_OBJECT_SIZE, _THREAD_LOCAL_SIZE = 1 << 16, 256
_ET_DYN = 3
_PT_LOAD, _PT_DYNAMIC, _PT_TLS, _PT_GNU_STACK = 1, 2, 7, 0x6474E551
_READ, _WRITE, _EXECUTE = 4, 2, 1
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME = 4, 5, 6, 10, 11, 14
_DT_VERSYM, _DT_VERDEF, _DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_TAG = struct.Struct("<QQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_VERSION = struct.Struct("<HHHHIIIII")  # a Verdef and its one Verdaux
_GLOBAL = 1 << 4
_STT_OBJECT, _STT_FUNC, _STT_TLS = 1, 2, 6


def load_stubs(path: str, scratch: Callable[[], str]) -> tuple[str, ...]:
    """Load a stub for each dependency of `path` that is missing, and return their names.

    The loader takes an object that it already has for a dependency with the same SONAME. They are loaded
    locally, so whatever the process exports, our OrtGetApiBase above all, comes before them.
    """
    dependencies = find_dependencies(path)
    if not dependencies.missing:
        return ()
    # A stub cannot be added to once it is loaded, so it is made for all that may come to need it.
    named = _find_named(dependencies)
    names = tuple(dict.fromkeys(name for load in (dependencies, *named) for name in load.missing))
    loads = [dependencies, *named, *_find_neighbours(path, dependencies)]
    libraries = [image for load in loads for image in load.found.values()]
    imports = dict.fromkeys(symbol for library in libraries for symbol in library.imports)
    for name in names:
        versions = {version for image in libraries for file, version in image.versions if file == name}
        symbols = [symbol for symbol in imports if symbol.library == name]
        for load in loads:  # An unversioned symbol names no library, so the first missing one gets it.
            if name == next((each for each in names if each in load.missing), None):
                symbols += _undefined(load, list(load.found.values()) if load is dependencies else libraries)
        _load(name, _stub_library(name, sorted(versions), list(dict.fromkeys(symbols))), scratch())
    return tuple(sorted(map(os.path.basename, names)))  # a manifest holds no absolute path


def _undefined(dependencies: Dependencies, scope: list[Image]) -> list[Import]:
    """List the imports that nothing defines. A stub must never hide a real definition later in the scope."""
    process = ctypes.CDLL(None)
    dlsym = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)(("dlsym", process))
    handles = [process._handle, *dependencies.loaded.values()]
    return [
        symbol
        for library in dependencies.found.values()
        for symbol in library.imports
        if symbol.library is None
        and not any(image.defines(symbol.name) for image in scope)
        and not any(dlsym(handle, encode(symbol.name)) for handle in handles)
    ]


def _load(name: str, image: bytes, folder: str) -> None:
    try:
        descriptor, path = tempfile.mkstemp(".so", "stub-", folder)
        with open(descriptor, "wb") as file:
            file.write(image)
        ctypes.CDLL(path, os.RTLD_LOCAL)
    except OSError as error:
        raise LoadError(
            f"Cannot load a stub for {name}: {error}.",
            "Set TMPDIR to a folder that has room and is not mounted noexec.",
        ) from None


# The libraries that it may load while it runs


def _find_named(first: Dependencies) -> list[Dependencies]:
    """Find the libraries that may be loaded later because their file's name is a string in another.

    The strings are those of the library, of each file that lacks a dependency, and of what is found so.
    """
    loads, seen = [first], set(map(os.path.realpath, first.found))
    for load in loads:
        namers = {next(iter(load.found)), *(each.needed_by for each in load.missing.values())}
        for file in (file for namer in sorted(namers) for file in _named_files(namer, load.found[namer])):
            if os.path.realpath(file) not in seen:
                seen.add(os.path.realpath(file))
                if (later := find_dependencies(file)).found:
                    loads.append(later)
    return loads[1:]


def _find_neighbours(path: str, first: Dependencies) -> list[Dependencies]:
    """Find the libraries in this one's folder that need one of its missing dependencies."""
    names = list(map(encode, first.missing))
    files = sorted(glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*.so*")))
    return [find_dependencies(file) for file in files if file not in first.found and _mentions(file, names)]


def _named_files(path: str, image: Image) -> list[str]:
    folders = (os.path.dirname(path), os.getcwd(), *search_folders(image, image.rpath))
    files = []
    for name in _library_names(path):
        if name not in image.dependencies:
            places = [name, *(os.path.join(folder, name.lstrip("/")) for folder in folders)]
            files += [os.path.abspath(place) for place in places if os.path.isfile(place)]
    return files


def _library_names(path: str) -> Iterator[str]:
    """The strings in the file that end like the name of a library."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        endings = [found.end() for found in re.finditer(rb"\.so[.0-9]*(?=\0)", content)]
        texts = [content[max(0, end - _LONGEST_PATH) : end] for end in endings]
    for text in texts:
        yield decode(re.split(rb"[\0-\x1f]", text)[-1]).removeprefix("$ORIGIN").removeprefix("%s")


def _mentions(path: str, names: list[bytes]) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        head = file.read(_DEPENDENCIES_END)
    return any(name in head for name in names)


# Writing a stub


def _stub_library(soname: str, versions: Sequence[str], symbols: Sequence[Import]) -> bytes:
    """Write a minimal library in which each symbol is a function that returns 0, or an object full of zeros.

    The first segment holds the headers, the code and the tables; the second the dynamic section, which
    the loader writes to, followed by the objects.
    """
    if architecture() not in _MACHINES:
        raise LoadError("There are no stubs for this architecture.", f"Install {soname}.")
    machine, return_zero = _MACHINES[architecture()]
    versions = [soname, *versions]
    strings, offsets = bytearray(1), {}
    for text in (*versions, *(symbol.name for symbol in symbols)):
        offsets[text] = len(strings)
        strings += encode(text) + b"\0"

    image = bytearray(_CODE) + bytes.fromhex(return_zero).ljust(_FUNCTION_SIZE, b"\0") * len(symbols)
    tags = {_DT_SONAME: offsets[soname], _DT_STRSZ: len(strings), _DT_SYMENT: _SYMBOL.size}
    tags[_DT_VERDEFNUM] = len(versions)
    indices = [0, *(versions.index(symbol.version, 1) + 1 if symbol.version else 1 for symbol in symbols)]
    for tag, table in (
        (_DT_STRTAB, bytes(strings)),
        (_DT_HASH, _hash_table(symbols)),
        (_DT_VERSYM, struct.pack(f"<{len(indices)}H", *indices)),
        (_DT_VERDEF, _version_table(versions, offsets)),
        (_DT_SYMTAB, bytes(_SYMBOL.size * len(indices))),  # filled in once the objects have a place
    ):
        tags[tag] = len(image)
        image += table + bytes(-len(table) % 8)
    text_size = len(image)
    dynamic = b"".join(_TAG.pack(*pair) for pair in (*tags.items(), (0, 0)))
    data = text_size + _PAGE
    end, thread_locals = data - data % _PAGE + 2 * _PAGE, 0

    for index, symbol in enumerate(symbols):
        if symbol.type == "object":
            kind, value, size = _STT_OBJECT, end, _OBJECT_SIZE
            end += size
        elif symbol.type == "thread-local":
            kind, value, size = _STT_TLS, thread_locals, _THREAD_LOCAL_SIZE
            thread_locals += size
        else:
            kind, value, size = _STT_FUNC, _CODE + index * _FUNCTION_SIZE, _FUNCTION_SIZE
        at = tags[_DT_SYMTAB] + (index + 1) * _SYMBOL.size
        _SYMBOL.pack_into(image, at, offsets[symbol.name], _GLOBAL | kind, 0, 1, value, size)

    segments = [
        (_PT_LOAD, _READ | _EXECUTE, 0, 0, 0, text_size, text_size, _PAGE),
        (_PT_LOAD, _READ | _WRITE, text_size, data, data, len(dynamic), end - data, _PAGE),
        (_PT_DYNAMIC, _READ | _WRITE, text_size, data, data, len(dynamic), len(dynamic), 8),
        (_PT_TLS, _READ, 0, 0, 0, 0, thread_locals, 16),
        (_PT_GNU_STACK, _READ | _WRITE, 0, 0, 0, 0, 0, 16),  # or the loader wants an executable stack
    ]
    identity = ELF_MAGIC + b"\2\1\1"  # 64 bits, little-endian, version 1
    headers = _HEADER.pack(
        identity,
        _ET_DYN,
        machine,
        1,
        0,
        _HEADER.size,
        0,
        0,
        _HEADER.size,
        _SEGMENT.size,
        len(segments),
        0,
        0,
        0,
    ) + b"".join(_SEGMENT.pack(*segment) for segment in segments)
    return headers + image[len(headers) :] + dynamic


def _hash_table(symbols: Sequence[Import]) -> bytes:
    buckets, chain = [0] * (len(symbols) + 1), [0]
    for symbol in symbols:
        bucket = _hash(symbol.name) % len(buckets)
        chain.append(buckets[bucket])
        buckets[bucket] = len(chain) - 1
    words = [len(buckets), len(chain), *buckets, *chain]
    return struct.pack(f"<{len(words)}I", *words)


def _version_table(versions: Sequence[str], offsets: dict[str, int]) -> bytes:
    """Write the definitions of versions. The first is the base, which is named after the file."""
    table = b""
    for index, version in enumerate(versions, start=1):
        following = _VERSION.size if index < len(versions) else 0
        table += _VERSION.pack(1, index == 1, index, 1, _hash(version), 20, following, offsets[version], 0)
    return table


def _hash(name: str) -> int:
    from elftools.elf.hash import ELFHashTable

    return ELFHashTable.elf_hash(encode(name))
