"""Stubs for a DLL's missing dependencies, so that it loads without them. Runs in a worker."""

import ctypes
import glob
import itertools
import os
import struct
import tempfile
from collections.abc import Callable, Collection, Mapping

from ortintrospect._binary.image import Symbol
from ortintrospect._binary.windows.loader import LIBRARY_NAME, find_dependencies, key_of, read_pe
from ortintrospect._util import encode
from ortintrospect.errors import LoadError

_RETURN_ZERO = bytes.fromhex("31c0 0f57c0 c3")  # xor eax; xorps xmm0; ret
_PAGE, _FILE_ALIGNMENT = 0x1000, 0x200
_FUNCTION_SIZE = 16
_OBJECT_SIZE = _PAGE  # An import does not say how large its object is.
_X86_64 = 0x8664
_EXECUTABLE, _LARGE_ADDRESSES, _IS_DLL = 0x2, 0x20, 0x2000
_RELOCATABLE_AND_NX = 0x160
_CODE, _ZEROS = 0x60000020, 0xC0000080  # the flags of sections
_DOS_HEADER = struct.Struct("<2s58xI")  # the magic, and the offset of the next
_FILE_HEADER = struct.Struct("<4sHH12xHH")  # the magic, machine, sections, optional header's size and flags
_OPTIONAL_HEADER = struct.Struct("<H22xQII H6xH6x II4xHH 4Q4xI II120x")  # with the directory of exports
_SECTION = struct.Struct("<8s4I12xI")
_EXPORT_DIRECTORY = struct.Struct("<12x7I")


def load_stubs(path: str, scratch: Callable[[], str]) -> tuple[str, ...]:
    """Load a stub for each dependency of `path` that is missing, and return their names.

    The loader takes a module that it already has for a dependency with the same base name. The native core
    redirects every import of OrtGetApiBase, so a stub's is never called.
    """
    dependencies = find_dependencies(path)
    # An import that has a folder in its name would not be served by a stub.
    missing = {key: each.name for key, each in dependencies.missing.items() if key == os.path.basename(key)}
    if not missing:
        return ()
    # A stub cannot be added to once it is loaded, so it also serves the DLLs that may be loaded later.
    files = glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*"))
    neighbours = [read_pe(file) for file in files if LIBRARY_NAME.search(file)]
    symbols: dict[str, set[Symbol]] = {key: set() for key in missing}
    for image in filter(None, (*dependencies.found.values(), *neighbours)):
        for each in image.imports:
            if (key := key_of(each.library or "")) in symbols:
                symbols[key].add(each.symbol)
    for key, name in missing.items():
        _load(key, stub_library(name, symbols[key]), scratch())
    return tuple(sorted(missing.values()))


def _load(name: str, image: bytes, folder: str) -> None:
    try:
        path = os.path.join(tempfile.mkdtemp(prefix="stub-", dir=folder), name)
        with open(path, "wb") as file:
            file.write(image)
        ctypes.CDLL(path)
    except OSError as error:
        raise LoadError(
            f"Cannot load a stub for {name}: {error}.",
            "Set TEMP to a folder that has room, and from which DLLs may be loaded.",
        ) from None


def stub_library(name: str, symbols: Collection[Symbol]) -> bytes:
    """Write a minimal DLL in which each symbol is a function that returns 0, or an object full of zeros.

    The first section holds the objects, and the second the code and then the table of exports.
    """
    objects = list(filter(_is_object, symbols))
    addresses = {symbol: _PAGE + index * _OBJECT_SIZE for index, symbol in enumerate(objects)}
    zeros = max(len(objects), 1) * _OBJECT_SIZE
    start, text = _PAGE + zeros, bytearray(_FUNCTION_SIZE)
    for symbol in itertools.filterfalse(_is_object, symbols):
        addresses[symbol] = start + len(text)
        text += _RETURN_ZERO.ljust(_FUNCTION_SIZE, b"\xcc")
    exports_at = start + len(text)
    text += (exports := _export_table(name, addresses, exports_at))
    text += bytes(-len(text) % _FILE_ALIGNMENT)
    end = start + len(text) + -len(text) % _PAGE
    flags = _IS_DLL | _EXECUTABLE | _LARGE_ADDRESSES
    headers = [
        _DOS_HEADER.pack(b"MZ", _DOS_HEADER.size),
        _FILE_HEADER.pack(b"PE", _X86_64, 2, _OPTIONAL_HEADER.size, flags),
        _OPTIONAL_HEADER.pack(
            *(0x20B, 0x180000000, _PAGE, _FILE_ALIGNMENT),  # 64 bits, and the usual base
            *(6, 6),  # the versions of Windows and of the subsystem
            *(end, _FILE_ALIGNMENT, 3, _RELOCATABLE_AND_NX),  # sizes, and the console subsystem
            *(1 << 20, _PAGE, 1 << 20, _PAGE, 16),  # the stack, the heap, and the number of directories
            *(exports_at, len(exports)),
        ),
        _SECTION.pack(b".bss", zeros, _PAGE, 0, 0, _ZEROS),
        _SECTION.pack(b".text", len(text), start, len(text), _FILE_ALIGNMENT, _CODE),
    ]
    return b"".join(headers).ljust(_FILE_ALIGNMENT, b"\0") + text


def _is_object(symbol: Symbol) -> bool:
    """Whether it names data. Only a C++ name of MSVC's tells: a function's ends in Z."""
    return isinstance(symbol, str) and symbol.startswith("?") and not symbol.endswith("Z")


def _export_table(name: str, addresses: Mapping[Symbol, int], at: int) -> bytes:
    names = sorted((symbol for symbol in addresses if isinstance(symbol, str)), key=encode)  # for bisection
    by_ordinal = {symbol: address for symbol, address in addresses.items() if isinstance(symbol, int)}
    ordinals = list(
        itertools.islice((each for each in itertools.count(1) if each not in addresses), len(names))
    )
    by_ordinal.update(zip(ordinals, map(addresses.__getitem__, names), strict=True))
    functions = [by_ordinal.get(ordinal, 0) for ordinal in range(1, max(by_ordinal, default=1) + 1)]
    functions_at = at + _EXPORT_DIRECTORY.size
    names_at = functions_at + 4 * len(functions)
    ordinals_at = names_at + 4 * len(names)
    texts = [encode(text) + b"\0" for text in (name, *names)]
    name_at, *texts_at, _ = itertools.accumulate(map(len, texts), initial=ordinals_at + 2 * len(names))
    return b"".join(
        [
            _EXPORT_DIRECTORY.pack(
                name_at, 1, len(functions), len(names), functions_at, names_at, ordinals_at
            ),
            struct.pack(f"<{len(functions) + len(names)}I", *functions, *texts_at),
            struct.pack(f"<{len(names)}H", *(ordinal - 1 for ordinal in ordinals)),
            *texts,
        ]
    )
