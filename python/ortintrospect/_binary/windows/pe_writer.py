"""Writes the smallest DLL that Windows loads: exports that do nothing."""

import itertools
import struct
from collections.abc import Collection, Mapping

from ortintrospect._binary.pe import Symbol
from ortintrospect._binary.windows.header import DOS_HEADER, FILE_HEADER, IS_DLL, MACHINE
from ortintrospect._util import encode

_RETURN_ZERO = bytes.fromhex("31c0 0f57c0 c3")  # xor eax; xorps xmm0; ret
_PAGE, _FILE_ALIGNMENT = 0x1000, 0x200
_FUNCTION_SIZE = 16
_OBJECT_SIZE = _PAGE  # An import does not say how large its object is.
_EXECUTABLE, _LARGE_ADDRESSES = 0x2, 0x20
_RELOCATABLE_AND_NX = 0x160
_CODE, _ZEROS = 0x60000020, 0xC0000080  # the flags of sections
_OPTIONAL_HEADER = struct.Struct("<H22xQII H6xH6x II4xHH 4Q4xI II120x")  # with the directory of exports
_SECTION = struct.Struct("<8s4I12xI")
_EXPORT_DIRECTORY = struct.Struct("<12x7I")


def stub_library(name: str, symbols: Collection[Symbol]) -> bytes:
    """A DLL in which each of `symbols` is a function that returns 0, or an object full of zeros.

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
    flags = IS_DLL | _EXECUTABLE | _LARGE_ADDRESSES
    headers = [
        DOS_HEADER.pack(b"MZ", DOS_HEADER.size),
        FILE_HEADER.pack(b"PE", MACHINE, 2, _OPTIONAL_HEADER.size, flags),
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
    """Only a C++ name of MSVC's tells: a function's ends in Z."""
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
