"""The library's code and constants as they lie in this process, and the interface for reading that code."""

import bisect
import functools
import re
from typing import NamedTuple

from ortintrospect import _native


@functools.cache
def segments() -> list[tuple[int, memoryview]]:
    """List the read-only segments, each with its address: the library's own, then its dependencies'."""
    return _native.constant_segments()


def read_around(address: int, before: int, after: int) -> tuple[int, bytes]:
    """Read the library's bytes around `address`. Returns the address of the first, and the bytes."""
    for start, segment in segments():
        if 0 <= (offset := address - start) < len(segment):
            low = max(0, offset - before)
            return start + low, bytes(segment[low : offset + after])
    return address, b""


def read_at(address: int, size: int) -> bytes:
    return read_around(address, 0, size)[1]


@functools.lru_cache(maxsize=1024)
def holds(text: bytes) -> bool:
    """Whether these bytes are anywhere in the code or the constants."""
    start = re.compile(re.escape(text[:64]))  # A vocabulary would take long to compile.
    places = (segment[found.start() :] for _, segment in segments() for found in start.finditer(segment))
    return any(place[: len(text)] == text for place in places)


def address_of(segment: int, offset: int) -> int:
    """Give the address in this process of a place that a trial's journal names."""
    return segments()[segment][0] + offset


def is_constant(address: int) -> bool:
    """Whether the address lies in one of the `segments`."""
    return bisect.bisect_right(_bounds(), address) % 2 == 1


@functools.cache
def _bounds() -> list[int]:
    return sorted(bound for start, segment in segments() for bound in (start, start + len(segment)))


class TextPieces(NamedTuple):
    """Pieces of strings in instructions. A compiler writes a short string as numbers of 1 to 8 bytes."""

    compared: dict[int, dict[bytes, None]]  # by the offset of the memory that they are compared with
    loaded: list[bytes]  # into a register or memory
    steps: list[tuple[int, int, bytes]]  # of an inlined strcmp, each after its instruction's start and end


class InstructionReader:
    """Finds the constants in the machine code around `site`, a return address, in the code's order.

    A subclass serves one processor. A false answer only costs a trial. This base class finds nothing, and
    serves a processor whose instructions we cannot read.
    """

    can_read = False
    constant_segments: tuple[int, ...] = (0,)  # where linkers put a library's constants, likeliest first

    def addresses_taken(self, site: int) -> list[int]:
        """List the addresses that the code puts into a register."""
        return []

    def addresses_used(self, site: int) -> list[int]:
        """List the addresses that are taken, and those from which a pointer may be loaded."""
        return []

    def text_pieces(self, site: int) -> TextPieces:
        return TextPieces({}, [], [])

    def ints_compared(self, site: int) -> list[int]:
        return []

    def ints_stored(self, site: int) -> list[int]:
        """List the items of lists that are built from constants."""
        return []

    def immediates(self, site: int) -> bytes:
        """Give four bytes for each number that is loaded close to the site, be it an integer or a float."""
        return b""

    def floats_read(self, site: int) -> bytes:
        """Give four bytes for each float constant."""
        return b""
