"""Numbers that a library's code spells, in its order."""

import functools
import struct
from collections.abc import Iterable

from ortintrospect._worker.search.instructions import host


def is_plausible(number: float) -> bool:
    """For a float that someone wrote down. Other bytes seldom make one of this size."""
    return 1e-13 < abs(number) < 1e13


def ints_compared(sites: Iterable[int]) -> list[int]:
    return [number for site in sites for number in _compared_at(site)]


@functools.cache
def _compared_at(site: int) -> list[int]:
    return host.patterns().ints_compared(site)


def ints_loaded(sites: Iterable[int]) -> list[int]:
    return [number for (number,) in struct.iter_unpack("i", _loaded(sites)) if abs(number) <= 1 << 24]


def ints_stored(sites: Iterable[int]) -> list[int]:
    numbers = (number for site in sites for number in host.patterns().ints_stored(site))
    return [number for number in numbers if abs(number) <= 1 << 24]


def floats_used(sites: Iterable[int]) -> list[float]:
    raw = b"".join(map(host.patterns().floats_read, sites)) + _loaded(sites)
    return [number for (number,) in struct.iter_unpack("f", raw) if is_plausible(number)]


def _loaded(sites: Iterable[int]) -> bytes:
    return b"".join(map(host.patterns().immediates, sites))
