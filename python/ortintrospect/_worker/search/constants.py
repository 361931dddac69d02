"""The numbers and the words that the library's code uses near a call site, as candidates for an attribute.

A *site* is a return address in the library. All of this is guesswork, and a false candidate only costs a
trial.
"""

import functools
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import combinations

from ortintrospect._process import system
from ortintrospect._util import encode
from ortintrospect._worker.search.library_memory import (
    InstructionReader,
    is_constant,
    read_around,
    read_at,
    segments,
)


@functools.cache
def instruction_reader() -> InstructionReader:
    """Give the reader for the processor that Python, and so the library, was built for."""
    suffix = EXTENSION_SUFFIXES[0]
    if "x86_64" in suffix or "amd64" in suffix:
        from ortintrospect._worker.search.x86_64 import X86Reader

        return X86Reader()
    if "aarch64-" in suffix:
        from ortintrospect._worker.search.aarch64 import ArmReader

        return ArmReader()
    return InstructionReader()


# Numbers in instructions

_LARGEST_INT = 1 << 24  # A larger one is seldom an attribute's value.


def is_plausible_float(number: float) -> bool:
    """Whether someone may have written this float down. Other bytes seldom make one of this size."""
    return 1e-13 < abs(number) < 1e13


def ints_compared(sites: Iterable[int]) -> list[int]:
    return [number for site in sites for number in _ints_compared_at(site)]


@functools.cache
def _ints_compared_at(site: int) -> list[int]:
    return instruction_reader().ints_compared(site)


def ints_loaded(sites: Iterable[int]) -> list[int]:
    return [
        number for (number,) in struct.iter_unpack("i", _immediates(sites)) if abs(number) <= _LARGEST_INT
    ]


def ints_stored(sites: Iterable[int]) -> list[int]:
    numbers = (number for site in sites for number in instruction_reader().ints_stored(site))
    return [number for number in numbers if abs(number) <= _LARGEST_INT]


def floats_used(sites: Iterable[int]) -> list[float]:
    raw = b"".join(map(instruction_reader().floats_read, sites)) + _immediates(sites)
    return [number for (number,) in struct.iter_unpack("f", raw) if is_plausible_float(number)]


def _immediates(sites: Iterable[int]) -> bytes:
    return b"".join(map(instruction_reader().immediates, sites))


# Words in instructions, and those that instructions point to

_LONGEST_WORD = 40
_WORD = re.compile(rb"[A-Za-z0-9][\w+:,-]{0,39}(?=\0)")
_WHOLE_WORD = re.compile(rb"(?<![ -~])" + _WORD.pattern)
_STEP_GAP = 24  # bytes between two steps of one comparison
_MOST_JOINED = 200  # words, after which no more are joined from compared pieces
_MOST_STEPWISE = 40


def words_in_code(sites: Iterable[int]) -> list[str]:
    """List the words that the code near the sites points to, or holds in its instructions."""
    return list(dict.fromkeys(word for site in sites for word in (*_referenced(site), *_inlined(site))))


@functools.cache
def _referenced(site: int) -> dict[str, int]:
    """Find the words whose address the code takes, each with that address."""
    found = {}
    for address in instruction_reader().addresses_taken(site):
        if word := _WORD.match(read_at(address, _LONGEST_WORD + 1)):
            found[word[0].decode()] = address
    return found


@functools.cache
def _inlined(site: int) -> list[str]:
    """List the words that can be joined from the pieces of text in the instructions."""
    pieces, loaded, steps = instruction_reader().text_pieces(site)
    long = [piece for piece in loaded if len(piece) == 8]
    words = [*pieces.get(0, ()), *long]
    for word in words:  # grows as it goes
        if len(words) < _MOST_JOINED:
            words += [word + piece for piece in (*pieces.get(len(word), ()), *(long if word in long else ()))]
    for index, piece in enumerate(loaded):
        words += [piece, *(piece + b"".join(loaded[index + 1 : index + more]) for more in (2, 3))]
        if follower := b"".join(loaded[index + 1 : index + 2]):  # two stores may overlap
            words += [piece + follower[n:] for n in range(1, len(follower)) if piece.endswith(follower[:n])]
    words += _join_steps(steps)
    return [word.decode() for word in dict.fromkeys(words) if word[:1].isalnum() and not _is_doubled(word)]


def _is_doubled(word: bytes) -> bool:
    """Whether it is a piece joined to itself, which is how most false words arise."""
    half = len(word) // 2
    return half > 1 and word[:half] == word[half:]


def _join_steps(steps: list[tuple[int, int, bytes]]) -> list[bytes]:
    """Make words of the steps of an inlined strcmp.

    The steps of one comparison follow each other closely, but a compiler may move the later ones away.
    """
    runs: list[list[bytes]] = []
    end = -_STEP_GAP
    for step_start, step_end, piece in steps:
        if step_start - end >= _STEP_GAP:
            runs.append([])
        runs[-1].append(piece)
        end = step_end
    words = [
        b"".join(run[start:stop]) for run in runs for start, stop in combinations(range(len(run) + 1), 2)
    ]
    wholes = [b"".join(run) for run in runs[:6]]
    words += [first + second for first, second in combinations(wholes, 2) if len(first) == 1]
    return [word for word in words if 1 < len(word) <= 16 and word[:1].isalpha()][:_MOST_STEPWISE]


# Words among the library's string constants

_REACHES = (1 << 9, 1 << 12, 1 << 16)  # bytes that are read, in turn, on each side of a name


def words_near(name: str, most: int, sites: Iterable[int]) -> list[str]:
    """List the `most` words that lie nearest to an attribute's name. A source file's strings lie together."""
    referenced = [_referenced(site) for site in sites]
    anchor = next((found[name] for found in referenced if name in found), None) or _address_of(name)
    anchor = anchor or next((address for found in referenced for address in found.values()), 0)
    for reach in _REACHES:
        start, content = read_around(anchor, reach, reach)
        distances = {match[0]: abs(start + match.start() - anchor) for match in _WHOLE_WORD.finditer(content)}
        if len(distances) >= most:
            break
    return [word.decode() for word in sorted(distances, key=distances.__getitem__)[:most]]


@functools.cache
def _address_of(name: str) -> int | None:
    pattern = re.compile(re.escape(encode(name)) + rb"\0")
    indices = instruction_reader().constant_segments
    for start, segment in [segments()[index] for index in indices if index < len(segments())]:
        if match := pattern.search(segment):
            return start + match.start()
    return None


# Words in tables. No comparison shows the keys of a hash table, so they are read from memory.

_MOST_READS = 1500
_GUESSED_SIZE, _LARGEST_BLOCK = 128, 1024
_ADDRESS_BITS = id(object()).bit_length()  # 47 on x86-64, and from 39 to 48 on aarch64
_ADDRESS_BYTES = (_ADDRESS_BITS + 7) // 8
_LOWEST_ADDRESS, _HIGHEST_ADDRESS = 1 << 16, 1 << max(_ADDRESS_BITS, 47)
_MSVC_SIZES = re.compile(rb"([\x01-\x0f])\0{7}\x0f\0{7}")  # the length and the capacity, after the text


def words_in_tables(sites: Iterable[int]) -> list[str]:
    """List the words that can be reached by following pointers from the data that the code uses."""
    waiting = [(root, 0) for site in sites for root in _data_referenced(site)]
    blind_depth = 2 if system.heap_marks_sizes() else _MOST_READS  # up to which a block's size is guessed
    seen: set[int] = set()
    words: set[str] = set()
    with suppress(OSError), system.reading_memory() as read:
        for address, depth in waiting:  # grows as it goes
            if address in seen or len(seen) >= _MOST_READS:
                continue
            seen.add(address)
            content = read(address - 8, _LARGEST_BLOCK)
            if word := _WORD.match(content, 8):
                words.add(word[0].decode())
            may_be_pointer = not word or len(word[0]) == _ADDRESS_BYTES  # An address can look like a word.
            if may_be_pointer and not is_constant(address):
                size = _block_size(content) or (_GUESSED_SIZE if depth < blind_depth else 0)
                body = content[8 : 8 + size]
                words.update(_short_strings(body))
                numbers = (value for (value,) in struct.iter_unpack("Q", body[: len(body) & ~7]))
                waiting += [(n, depth + 1) for n in numbers if _LOWEST_ADDRESS < n < _HIGHEST_ADDRESS]
    return sorted(words)


@functools.cache
def _data_referenced(site: int) -> list[int]:
    """List the addresses of the variables and the relocated tables that the code uses."""
    addresses = dict.fromkeys(instruction_reader().addresses_used(site))
    return [address for address in addresses if address % 8 == 0 and not is_constant(address)]


def _short_strings(block: bytes) -> Iterator[str]:
    """Find the short std::strings of MSVC and of libc++, which hold their text with no pointer to it."""
    starts = [(match.start() - 16, 2 * match[1][0]) for match in _MSVC_SIZES.finditer(block, 16)]
    starts += [(start + 1, block[start]) for start in range(0, len(block), 8)]
    for start, twice_the_length in starts:
        if (word := _WORD.match(block, start)) and 2 * len(word[0]) == twice_the_length:
            yield word[0].decode()


def _block_size(content: bytes) -> int:
    """Read the size that glibc puts before a heap block. Returns 0 if that does not look like one."""
    size = int.from_bytes(content[:8], "little") & ~7
    return size - 8 if 32 <= size <= _LARGEST_BLOCK and size % 16 == 0 else 0
