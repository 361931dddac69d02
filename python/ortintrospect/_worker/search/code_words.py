"""Strings that a library's code may compare an attribute with. A false one only costs a trial."""

import functools
import re
from collections.abc import Iterable
from itertools import combinations

from ortintrospect._util import encode
from ortintrospect._worker.search.instructions import host
from ortintrospect._worker.search.library_memory import is_constant, read_around, read_at, segments

_REACHES = (1 << 9, 1 << 12, 1 << 16)  # bytes of constants read, in turn, on each side of a name
_WORD = rb"[A-Za-z0-9][\w+:,-]{0,39}"
IS_WORD = re.compile(_WORD + rb"(?=\0)")
_WORDS = re.compile(rb"(?<![ -~])" + _WORD + rb"(?=\0)")
_STEP_GAP = 24  # bytes between two steps of one comparison


@functools.cache
def _referenced(site: int) -> dict[str, int]:
    """The words whose address the code takes."""
    found = {}
    for address in host.patterns().addresses_taken(site):
        if word := IS_WORD.match(read_at(address, 41)):
            found[word[0].decode()] = address
    return found


@functools.cache
def data_referenced(site: int) -> list[int]:
    """The addresses of variables and relocated tables that the code uses."""
    places = dict.fromkeys(host.patterns().addresses_used(site))
    return [place for place in places if place % 8 == 0 and not is_constant(place)]


@functools.cache
def _inlined(site: int) -> list[str]:
    """The words that can be joined from the pieces of text in the instructions."""
    pieces, loaded, steps = host.patterns().text_pieces(site)
    long = [piece for piece in loaded if len(piece) == 8]
    words = [*pieces.get(0, ()), *long]
    for word in words:  # grows as it goes
        if len(words) < 200:
            words += [word + piece for piece in (*pieces.get(len(word), ()), *(long if word in long else ()))]
    for index, piece in enumerate(loaded):
        words += [piece, *(piece + b"".join(loaded[index + 1 : index + more]) for more in (2, 3))]
        if follower := b"".join(loaded[index + 1 : index + 2]):  # two stores may overlap
            words += [piece + follower[n:] for n in range(1, len(follower)) if piece.endswith(follower[:n])]
    words += _stepwise(steps)
    return [word.decode() for word in dict.fromkeys(words) if word[:1].isalnum() and not _stutters(word)]


def _stutters(word: bytes) -> bool:
    """Joining a piece to itself is how most false words arise."""
    half = len(word) // 2
    return half > 1 and word[:half] == word[half:]


def _stepwise(steps: list[tuple[int, int, bytes]]) -> list[bytes]:
    """The steps of one comparison follow each other closely, but a compiler may move the later ones away."""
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
    return [word for word in words if 1 < len(word) <= 16 and word[:1].isalpha()][:40]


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
    likeliest = [segments()[index] for index in host.patterns().constant_segments if index < len(segments())]
    for start, segment in likeliest:
        if match := pattern.search(segment):
            return start + match.start()
    return None
