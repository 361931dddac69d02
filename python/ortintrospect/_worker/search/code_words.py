"""Strings that a library's code may compare an attribute with.

The x86-64 patterns are matched against bytes, without disassembling. A false match only costs a trial.
"""

import bisect
import functools
import re
from collections.abc import Iterable
from itertools import combinations

from ortintrospect import _native
from ortintrospect._util.text import encode

_BEFORE, _AFTER = 192, 1536  # bytes of code read around a call that asks for an attribute
_REACHES = (1 << 9, 1 << 12, 1 << 16)  # bytes of constants read, in turn, on each side of a name
_WORD = rb"[A-Za-z0-9][\w+:,-]{0,39}"
IS_WORD = re.compile(_WORD + rb"(?=\0)")
_WORDS = re.compile(rb"(?<![ -~])" + _WORD + rb"(?=\0)")
_ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.S)  # lea reg, [rip + n]
_LOAD = re.compile(rb"[\x48\x4c][\x8b\x8d][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.S)  # that, or mov
# The operand of cmp: a register, [reg], or [reg + 8-bit offset].
OPERAND = rb"(?:[\xf8-\xff\x38-\x3b\x3e\x3f]|\x3c\x24|(?:[\x78-\x7b\x7d-\x7f]|\x7c\x24)(?P<offset>.))"
_COMPARED = re.compile(rb"(?P<opcode>\x66\x41?\x81|\x81|\x80)" + OPERAND + rb"(?P<text>[\w-]{1,4})", re.S)
_LOADED = re.compile(
    rb"[\x48\x49][\xb8-\xbf]([\w-]{8}|[\w-]{5,7}(?=\0))"  # movabs
    rb"|\xc7(?:[\x00-\x03\x06\x07]|[\x40-\x43\x45-\x47].|\x44\x24.|[\x80-\x83\x85-\x87]....|\x84\x24....)"
    rb"([\w-]{2,4})|[\xb8-\xbf]([\w-]{1,4})(?=\0)",
    re.S,
)
# An inlined strcmp subtracts, compares or xors one piece of the word after another.
_STEP = re.compile(
    rb"(?:\x83[\xe8-\xeb\xee-\xf3\xf6-\xfb\xfe\xff]|\x80[\xf8-\xff]|\x3c)([A-Za-z0-9_])"
    rb"|(?:[\x35\x3d]|\x81[\xf0-\xff])([\w-]{4}|[\w-]{2,3}(?=\0))"
)
_STEP_GAP = 24  # bytes between two steps of one comparison


def read_around(address: int, before: int = _BEFORE, after: int = _AFTER) -> tuple[int, bytes]:
    """The library's bytes around `address`, and where they start."""
    for start, segment in _segments():
        if 0 <= (offset := address - start) < len(segment):
            low = max(0, offset - before)
            return start + low, bytes(segment[low : offset + after])
    return address, b""


@functools.cache
def _segments() -> list[tuple[int, memoryview]]:
    return _native.constant_segments()


@functools.cache
def _referenced(site: int) -> dict[str, int]:
    """The words whose address the code takes."""
    start, code = read_around(site)
    found = {}
    for match in _ADDRESS.finditer(code):
        address = start + match.end() + int.from_bytes(match[1], "little", signed=True)
        if word := IS_WORD.match(read_around(address, 0, 41)[1]):
            found[word[0].decode()] = address
    return found


def address_of(segment: int, offset: int) -> int:
    """Where a place that a trial's journal names lies in this process."""
    return _segments()[segment][0] + offset


def is_constant(address: int) -> bool:
    return bisect.bisect_right(_bounds(), address) % 2 == 1


@functools.cache
def _bounds() -> list[int]:
    return sorted(bound for start, segment in _segments() for bound in (start, start + len(segment)))


@functools.cache
def data_referenced(site: int) -> list[int]:
    """The addresses of variables and relocated tables that the code uses."""
    start, code = read_around(site)
    places = (start + m.end() + int.from_bytes(m[1], "little", signed=True) for m in _LOAD.finditer(code))
    return [place for place in dict.fromkeys(places) if place % 8 == 0 and not is_constant(place)]


@functools.cache
def _inlined(site: int) -> list[str]:
    """A compiler spells a short string as numbers, in pieces of 8, 4, 2 and 1 bytes."""
    code = read_around(site)[1]
    pieces: dict[int, dict[bytes, None]] = {}
    for match in _COMPARED.finditer(code):
        width = {b"\x80": 1, b"\x81": 4}.get(match["opcode"], 2)
        text = match["text"][:width]
        if len(text) == width or code[match.end() : match.end() + 1] == b"\0":
            pieces.setdefault(ord(match["offset"] or b"\0"), {})[text] = None
    loaded = [match[match.lastindex or 0] for match in _LOADED.finditer(code)]
    long = [piece for piece in loaded if len(piece) == 8]
    words = [*pieces.get(0, ()), *long]
    for word in words:  # grows as it goes
        if len(words) < 200:
            words += [word + piece for piece in (*pieces.get(len(word), ()), *(long if word in long else ()))]
    for index, piece in enumerate(loaded):
        words += [piece, *(piece + b"".join(loaded[index + 1 : index + more]) for more in (2, 3))]
        if follower := b"".join(loaded[index + 1 : index + 2]):  # two stores may overlap
            words += [piece + follower[n:] for n in range(1, len(follower)) if piece.endswith(follower[:n])]
    words += _stepwise(code)
    return [word.decode() for word in dict.fromkeys(words) if word[:1].isalnum() and not _stutters(word)]


def _stutters(word: bytes) -> bool:
    """Joining a piece to itself is how most false words arise."""
    half = len(word) // 2
    return half > 1 and word[:half] == word[half:]


def _stepwise(code: bytes) -> list[bytes]:
    """The steps of one comparison follow each other closely, but a compiler may move the later ones away."""
    runs: list[list[bytes]] = []
    end = -_STEP_GAP
    for match in _STEP.finditer(code):
        if match.start() - end >= _STEP_GAP:
            runs.append([])
        runs[-1].append(match[match.lastindex or 0])
        end = match.end()
    words = [
        b"".join(run[start:stop]) for run in runs for start, stop in combinations(range(len(run) + 1), 2)
    ]
    wholes = [b"".join(run) for run in runs[:6]]
    words += [first + second for first, second in combinations(wholes, 2) if len(first) == 1]
    return [word for word in words if 1 < len(word) <= 8 and word[:1].isalpha()][:40]


def words_in_code(sites: Iterable[int]) -> list[str]:
    return list(dict.fromkeys(word for site in sites for word in (*_referenced(site), *_inlined(site))))


def words_near(name: str, most: int, sites: Iterable[int]) -> list[str]:
    """Words among the constants, nearest to the attribute's name first: a source file's lie together."""
    referenced = [_referenced(site) for site in sites]
    anchor = next((found[name] for found in referenced if name in found), None) or _place_of(name)
    anchor = anchor or next((address for found in referenced for address in found.values()), 0)
    for reach in _REACHES:
        start, constants = read_around(anchor, reach, reach)
        distances = {match[0]: abs(start + match.start() - anchor) for match in _WORDS.finditer(constants)}
        if len(distances) >= most:
            break
    return [word.decode() for word in sorted(distances, key=distances.__getitem__)[:most]]


@functools.cache
def _place_of(name: str) -> int | None:
    pattern = re.compile(re.escape(encode(name)) + rb"\0")
    for start, segment in reversed(_segments()[:4]):  # the library's own; constants follow the code
        if match := pattern.search(segment):
            return start + match.start()
    return None
