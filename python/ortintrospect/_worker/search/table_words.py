"""Words in the tables that a library's code refers to. No comparison shows the keys of a hash table."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ortintrospect._process import system
from ortintrospect._worker.search import code_words, library_memory

_MOST_READS = 1500
_GUESSED_SIZE, _LARGEST_BLOCK = 128, 1024
_ADDRESS_BITS = id(object()).bit_length()  # 47 on x86-64, and from 39 to 48 on aarch64
_ADDRESS_BYTES = (_ADDRESS_BITS + 7) // 8
_LOWEST, _HIGHEST = 1 << 16, 1 << max(_ADDRESS_BITS, 47)  # of addresses
_MSVC_SIZES = re.compile(rb"([\x01-\x0f])\0{7}\x0f\0{7}")  # the length and the capacity, after the text


def words_in_tables(sites: Iterable[int]) -> list[str]:
    """Follows pointers from the data near `sites`. A false one is harmless."""
    waiting = [(root, 0) for site in sites for root in code_words.data_referenced(site)]
    blind_depth = 2 if system.heap_marks_sizes() else _MOST_READS
    seen: set[int] = set()
    words: set[str] = set()
    with suppress(OSError), system.reading_memory() as read:
        for address, depth in waiting:  # grows as it goes
            if address in seen or len(seen) >= _MOST_READS:
                continue
            seen.add(address)
            content = read(address - 8, _LARGEST_BLOCK)
            if word := code_words.IS_WORD.match(content, 8):
                words.add(word[0].decode())
            may_be_pointer = not word or len(word[0]) == _ADDRESS_BYTES  # An address can spell a word.
            if may_be_pointer and not library_memory.is_constant(address):
                size = _block_size(content) or (_GUESSED_SIZE if depth < blind_depth else 0)
                body = content[8 : 8 + size]
                words.update(_short_strings(body))
                pointers = (value for (value,) in struct.iter_unpack("Q", body[: len(body) & ~7]))
                waiting += [(value, depth + 1) for value in pointers if _LOWEST < value < _HIGHEST]
    return sorted(words)


def _short_strings(block: bytes) -> Iterator[str]:
    """Those of MSVC and of libc++ hold their text, and no pointer leads to it."""
    starts = [(match.start() - 16, 2 * match[1][0]) for match in _MSVC_SIZES.finditer(block, 16)]
    starts += [(start + 1, block[start]) for start in range(0, len(block), 8)]
    for start, twice_the_length in starts:
        if (word := code_words.IS_WORD.match(block, start)) and 2 * len(word[0]) == twice_the_length:
            yield word[0].decode()


def _block_size(content: bytes) -> int:
    """glibc puts a block's size before it. 0 if that does not look like one."""
    size = int.from_bytes(content[:8], "little") & ~7
    return size - 8 if 32 <= size <= _LARGEST_BLOCK and size % 16 == 0 else 0
