"""The library's code and constants, as they lie in this process."""

import bisect
import functools
import re

from ortintrospect import _native


def read_around(address: int, before: int, after: int) -> tuple[int, bytes]:
    """The library's bytes around `address`, and where they start."""
    for start, segment in segments():
        if 0 <= (offset := address - start) < len(segment):
            low = max(0, offset - before)
            return start + low, bytes(segment[low : offset + after])
    return address, b""


def read_at(address: int, size: int) -> bytes:
    return read_around(address, 0, size)[1]


@functools.cache
def segments() -> list[tuple[int, memoryview]]:
    """The library's own come first, then those of its dependencies."""
    return _native.constant_segments()


@functools.lru_cache(maxsize=1024)
def holds(text: bytes) -> bool:
    """Whether these bytes are anywhere in the code or the constants."""
    start = re.compile(re.escape(text[:64]))  # A vocabulary would take long to compile.
    places = (segment[found.start() :] for _, segment in segments() for found in start.finditer(segment))
    return any(place[: len(text)] == text for place in places)


def address_of(segment: int, offset: int) -> int:
    """Where a place that a trial's journal names lies in this process."""
    return segments()[segment][0] + offset


def is_constant(address: int) -> bool:
    return bisect.bisect_right(_bounds(), address) % 2 == 1


@functools.cache
def _bounds() -> list[int]:
    return sorted(bound for start, segment in segments() for bound in (start, start + len(segment)))
