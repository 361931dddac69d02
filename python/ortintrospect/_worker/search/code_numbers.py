"""Numbers that a library's code spells, in its order. They are matched as in code_words.py."""

import functools
import re
import struct
from collections.abc import Iterable

from ortintrospect._worker.search.code_words import OPERAND, read_around

# cmp, and the sub and xor that stand in for it in a switch or a chain of comparisons
_COMPARED = re.compile(
    rb"\x83(?:" + OPERAND + rb"|[\xe8-\xeb\xee-\xf3\xf6\xf7])(?P<byte>.)"
    rb"|(?:\x3d|\x48\x2d|\x81[\xe8-\xeb\xf8-\xff])(?P<long>..\0\0)",
    re.S,
)
_LOADED = re.compile(
    rb"(?:[\xb8-\xbf]|\xc7(?:[\xc0-\xc7]|[\x40-\x43\x45-\x47].|\x44\x24.))(....)", re.S
)  # mov
# movss, or a comparison, of a register and [rip + n]
_FLOAT = re.compile(rb"\x0f[\x10\x2e\x2f\xc2][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.S)
# Items of a list that is built from constants: 16 bytes at [rip + n], or one that is stored with movq.
_STORED = re.compile(
    rb"\x48\x83[\xf0-\xff](?P<last>.)|"  # which may be compared on its own
    rb"\x0f[\x10\x28\x6f\x74\xef][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?P<place>....)|[\x48\x49]\xc7"
    rb"(?:[\x00-\x03\x06\x07]|[\x40-\x43\x45-\x47].|\x44\x24.|\x84\x24....|\x85....)(?P<item>....)",
    re.S,
)
_LOADED_REACH = 160  # bytes on each side of a call


def is_plausible(number: float) -> bool:
    """For a float that someone wrote down. Other bytes seldom make one of this size."""
    return 1e-13 < abs(number) < 1e13


def ints_compared(sites: Iterable[int]) -> list[int]:
    return [number for site in sites for number in _compared_at(site)]


@functools.cache
def _compared_at(site: int) -> list[int]:
    matches = _COMPARED.finditer(read_around(site)[1])
    return [int.from_bytes(match["byte"] or match["long"], "little", signed=True) for match in matches]


def ints_loaded(sites: Iterable[int]) -> list[int]:
    return [number for (number,) in struct.iter_unpack("i", _loaded(sites)) if abs(number) <= 1 << 24]


def ints_stored(sites: Iterable[int]) -> list[int]:
    numbers: list[int] = []
    for site in sites:
        start, code = read_around(site)
        for match in _STORED.finditer(code):
            operand = int.from_bytes(match["place"] or match["item"] or match["last"], "little", signed=True)
            if match["place"]:
                numbers += struct.unpack(
                    "2q", read_around(start + match.end() + operand, 0, 16)[1].ljust(16, b"x")
                )
            else:
                numbers.append(operand)
    return [number for number in numbers if abs(number) <= 1 << 24]


def floats_used(sites: Iterable[int]) -> list[float]:
    raw = b""
    for site in sites:
        start, code = read_around(site)
        for match in _FLOAT.finditer(code):
            address = start + match.end() + int.from_bytes(match[1], "little", signed=True)
            raw += read_around(address, 0, 4)[1].ljust(4, b"\0")
    return [number for (number,) in struct.iter_unpack("f", raw + _loaded(sites)) if is_plausible(number)]


def _loaded(sites: Iterable[int]) -> bytes:
    windows = (read_around(site, _LOADED_REACH, _LOADED_REACH)[1] for site in sites)
    return b"".join(operand for code in windows for operand in _LOADED.findall(code))
