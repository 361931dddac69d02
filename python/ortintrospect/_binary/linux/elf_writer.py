"""Writes the smallest shared library that glibc loads: a name, versions, and symbols that do nothing."""

import struct
from collections.abc import Sequence

from elftools.elf.hash import ELFHashTable

from ortintrospect._binary.elf import STT_FUNC, STT_OBJECT, STT_TLS, Import
from ortintrospect._binary.elf_header import ET_DYN, HEADER, MAGIC, PT_DYNAMIC, PT_LOAD, SEGMENT, TAG
from ortintrospect._binary.linux.header import host_machine
from ortintrospect._util import encode
from ortintrospect.errors import LoadError

# A function that returns zero in the integer and the floating-point registers, for each ELF machine.
_RETURN_ZERO = {
    62: bytes.fromhex("f30f1efa 31c0 31d2 0f57c0 c3"),  # endbr64; xor eax; xor edx; xorps xmm0; ret
    183: bytes.fromhex("000080d2 010080d2 00e4002f c0035fd6"),  # mov x0, 0; mov x1, 0; movi d0, 0; ret
}
_PAGE = 1 << 16  # the largest in use
_CODE = 512  # where the functions start, after the headers
_FUNCTION_SIZE = 16
# An import does not say how large its object is. Zeros that are never touched cost nothing, but those
# of a thread-local object may come out of the small reserve that the loader has for them.
_OBJECT_SIZE, _THREAD_LOCAL_SIZE = 1 << 16, 256
_PT_TLS, _PT_GNU_STACK = 7, 0x6474E551
_READ, _WRITE, _EXECUTE = 4, 2, 1
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME = 4, 5, 6, 10, 11, 14
_DT_VERSYM, _DT_VERDEF, _DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
_SYMBOL = struct.Struct("<IBBHQQ")
_VERSION = struct.Struct("<HHHHIIIII")  # a Verdef and its one Verdaux
_GLOBAL = 1 << 4


def stub_library(soname: str, versions: Sequence[str], symbols: Sequence[Import]) -> bytes:
    """A library in which each of `symbols` is a function that returns 0, or an object full of zeros.

    The first segment holds the headers, the code and the tables; the second the dynamic section, which
    the loader writes to, followed by the objects.
    """
    machine = host_machine()
    if machine not in _RETURN_ZERO:
        raise LoadError("There are no stubs for this architecture.", f"Install {soname}.")
    versions = [soname, *versions]
    strings, offsets = bytearray(1), {}
    for text in (*versions, *(symbol.name for symbol in symbols)):
        offsets[text] = len(strings)
        strings += encode(text) + b"\0"

    image = bytearray(_CODE) + _RETURN_ZERO[machine].ljust(_FUNCTION_SIZE, b"\0") * len(symbols)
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
    dynamic = b"".join(TAG.pack(*pair) for pair in (*tags.items(), (0, 0)))
    data = text_size + _PAGE
    end, thread_locals = data - data % _PAGE + 2 * _PAGE, 0

    for index, symbol in enumerate(symbols):
        if symbol.kind == STT_OBJECT:
            kind, value, size = STT_OBJECT, end, _OBJECT_SIZE
            end += size
        elif symbol.kind == STT_TLS:
            kind, value, size = STT_TLS, thread_locals, _THREAD_LOCAL_SIZE
            thread_locals += size
        else:
            kind, value, size = STT_FUNC, _CODE + index * _FUNCTION_SIZE, _FUNCTION_SIZE
        at = tags[_DT_SYMTAB] + (index + 1) * _SYMBOL.size
        _SYMBOL.pack_into(image, at, offsets[symbol.name], _GLOBAL | kind, 0, 1, value, size)

    segments = [
        (PT_LOAD, _READ | _EXECUTE, 0, 0, 0, text_size, text_size, _PAGE),
        (PT_LOAD, _READ | _WRITE, text_size, data, data, len(dynamic), end - data, _PAGE),
        (PT_DYNAMIC, _READ | _WRITE, text_size, data, data, len(dynamic), len(dynamic), 8),
        (_PT_TLS, _READ, 0, 0, 0, 0, thread_locals, 16),
        (_PT_GNU_STACK, _READ | _WRITE, 0, 0, 0, 0, 0, 16),  # or the loader wants an executable stack
    ]
    identity = MAGIC + b"\2\1\1"  # 64 bits, little-endian, version 1
    headers = HEADER.pack(
        identity, ET_DYN, machine, 1, 0, HEADER.size, 0, 0, HEADER.size, SEGMENT.size, len(segments), 0, 0, 0
    ) + b"".join(SEGMENT.pack(*segment) for segment in segments)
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
    """The first version is the base, which is named after the file."""
    table = b""
    for index, version in enumerate(versions, start=1):
        following = _VERSION.size if index < len(versions) else 0
        table += _VERSION.pack(1, index == 1, index, 1, _hash(version), 20, following, offsets[version], 0)
    return table


def _hash(name: str) -> int:
    return ELFHashTable.elf_hash(encode(name))
