"""The values that the code compares ours with, as its calls of memcmp, strcmp and their like show."""

import re
import struct
from collections.abc import Collection, Iterator, Sequence

from ortintrospect._process import Given
from ortintrospect._util import decode, encode
from ortintrospect._worker.search import guesses
from ortintrospect._worker.search.guesses import MARKER
from ortintrospect._worker.search.nodes import Setting, Values
from ortintrospect._worker.search.probe import Probe

LONGEST_WORD = 20
_LONGEST_LIST = 8
_MOST_WORDS = 80
_USABLE = re.compile(r"[ -.0-\[\]-~]{1,64}")  # printable, and with no path separator


class Words:
    """Gives each of `names` the same made-up words, and collects those that they are compared with."""

    def __init__(self, probe: Probe, context: Values, names: Collection[Setting], kind: str) -> None:
        self._probe, self._context, self._names, self._kind = probe, context, names, kind
        self.is_hashed = False  # so the choices may be a hash table's keys, which no comparison shows

    def glance(self) -> list[Given]:
        """What one trial shows."""
        return guesses.wrapped(self._kind, self._compared_with(MARKER)[:_MOST_WORDS])

    def find(self, longest: int = LONGEST_WORD) -> list[Given]:
        words = dict.fromkeys(self._compared_with(MARKER))
        # Code that looks at the lengths first compares our word only with those that are as long.
        if len(self._names) > 1 or all(len(word) == len(MARKER) for word in words):
            for length in range(1, longest + 1):
                words.update(dict.fromkeys(self._compared_with((MARKER * length)[:length])))
        # A sorted table shows only the keys on one path. A word, and one just after it, take the two others.
        found = list(words)
        for word in found:  # grows as it goes
            for ours in (word, f"{word}!") if len(found) < _MOST_WORDS else ():
                found += [new for new in self._compared_with(ours) if new not in found]
        return guesses.wrapped(self._kind, found[:_MOST_WORDS])

    def _compared_with(self, word: str) -> list[str]:
        (given,) = guesses.wrapped(self._kind, [word])
        record = self._probe.observe(
            {**self._context, **dict.fromkeys(self._names, given)}, encode(word)
        ).record
        self.is_hashed |= bool(record.subjects("hashed"))
        found: dict[str, None] = {}
        for event, text, whole in record.events:
            # Text that does not end with a NUL, as in Rust, runs on into the next.
            for other in (decode(bytes.fromhex(whole)), text) if event == "compared" else ():
                if _USABLE.fullmatch(other) and other.lower() != word.lower():
                    found[other] = None
        return list(found)


def match_strings(probe: Probe, context: Values, names: Sequence[Setting]) -> Values:
    """A word for each string that the code compares. A right one may bring it to compare the next."""
    if not names or not Words(probe, context, names, "string").find():
        return {}
    for name in names:
        if words := Words(probe, context, [name], "string").find():
            # A word of our marker's length may be only the start of a longer one.
            word = next((given for given in words if len(given[1]) != len(MARKER)), words[0])
            others = [other for other in names if other != name]
            return {name: word, **match_strings(probe, {**context, name: word}, others)}
    return {}


def find_lists(probe: Probe, context: Values, name: Setting, kind: str) -> Iterator[Given]:
    """Equal lists of integers are found with memcmp. Floats are not, for 0 equals -0."""
    for length in range(1, _LONGEST_LIST + 1) if kind == "ints" else ():
        ours = tuple(range(43, 43 + length))
        packed = struct.pack(f"{length}q", *ours)
        for event, _, whole in probe.observe({**context, name: (kind, ours)}, packed).record.events:
            if event == "compared" and whole:
                yield kind, struct.unpack(f"{length}q", bytes.fromhex(whole))
