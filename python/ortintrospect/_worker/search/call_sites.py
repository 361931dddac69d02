"""Candidates for an attribute's value that come from watching the code run.

`CallSites` has what the code had at hand when it asked for the attribute. `ComparedWords` and
`compared_lists` have what it then compared the value with.
"""

import functools
import itertools
import re
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from ortintrospect._process import TypedValue
from ortintrospect._util import decode, encode
from ortintrospect._worker.search import constants, guesses, library_memory
from ortintrospect._worker.search.guesses import INT_MARKER, STRING_MARKER
from ortintrospect._worker.search.nodes import ConstantInput, Setting, Values
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.trials import TrialJournal

T = TypeVar("T")

_LONGEST_RUN = 6  # of numbers in the code that are tried as a list
_MOST_RUNS = 80
_LONG_FUNCTION = 1024  # bytes
_LONGEST_COMPARED_WORD = 20
_LONGEST_COMPARED_LIST = 8
_MOST_COMPARED_WORDS = 80
_USABLE_WORD = re.compile(r"[ -.0-\[\]-~]{1,64}")  # printable, and with no path separator


class CallSites:
    """Where the code asked for each setting in one trial, and what was then in its stack and registers."""

    def __init__(self, journal: TrialJournal) -> None:
        self.texts: dict[Setting, dict[str, None]] = {}  # strings on the stack
        self.out_parameters: dict[Setting, bytes] = {}  # what each held before the call
        self._sites: dict[Setting, dict[int, None]] = {}  # return addresses
        self._locals: dict[Setting, str] = {}  # the innermost frames' registers and locals, in hexadecimal
        self._failure_sites: list[int] = []  # return addresses, where it threw or made an error status
        name: Setting = ""
        for event, subject, detail in journal.events:
            if event == "text":
                if subject not in journal.asks and not re.search(r"[/\\]", subject):
                    self.texts.setdefault(name, {})[subject] = None
            elif event == "site":
                self._sites.setdefault(name, {})[library_memory.address_of(int(subject), int(detail))] = None
            elif event == "failing":
                self._failure_sites.append(library_memory.address_of(int(subject), int(detail)))
            elif event == "near":
                self._locals[name] = self._locals.get(name, "") + subject
            elif event == "ask":
                name = subject
            elif event == "constant":
                name = ConstantInput(int(subject))
            elif event == "held":
                self.out_parameters.setdefault(name, int(subject).to_bytes(8, "little"))

    def in_locals(self, kind: str, name: str) -> list[float]:
        """List the plausible numbers in the registers and the local variables."""
        raw = bytes.fromhex(self._locals.get(name, ""))
        raw = raw[: len(raw) & ~7]
        if kind == "int":
            numbers = (number for (number,) in struct.iter_unpack("q", raw))
            return [number for number in dict.fromkeys(numbers) if abs(number) < 2**32]
        numbers = (number for (number,) in struct.iter_unpack("f", raw))
        return [number for number in dict.fromkeys(numbers) if constants.is_plausible_float(number)]

    def loaded(self, kind: str, name: str) -> list[float]:
        """List the numbers that the code around the call loads."""
        source = constants.ints_loaded if kind == "int" else constants.floats_used
        return list(dict.fromkeys(_read(source, self._sites.get(name, ()))))

    def in_code(self, kind: str, name: Setting) -> list[TypedValue]:
        """List the values that the code around the call may compare the setting with."""
        sites = self._sites.get(name, ())
        if kind.startswith("string"):
            return self._as_values(kind, [*self.texts.get(name, ()), *_read(constants.words_in_code, sites)])
        ints = _read(constants.ints_compared, sites) if not kind.startswith("float") else []
        floats = _read(constants.floats_used, sites) if not kind.startswith("int") else []
        if kind in ("int", "float"):
            return [(kind, number) for number in dict.fromkeys(ints + floats)]
        stored = _read(constants.ints_stored, sites) if kind != "floats" else []
        runs = [*_runs(floats), *_runs(ints), *_runs(stored)]
        if kind == "tensor":
            return list(map(guesses.as_tensor, runs))
        return [(kind, run) for run in runs] if kind in guesses.LISTS else []

    def before_failure(self, kind: str) -> list[TypedValue]:
        """List the words in the code that failed. It may be far from the call, and know a few words."""
        sites = [site - back for site in dict.fromkeys(self._failure_sites) for back in (0, _LONG_FUNCTION)]
        return self._as_values(kind, _read(constants.words_in_code, sites))

    def in_tables(self, kind: str, name: Setting) -> list[TypedValue]:
        """List the words in the tables that the code around the call refers to."""
        return self._as_values(kind, _read(constants.words_in_tables, self._sites.get(name, ())))

    def near_name(self, kind: str, name: Setting, most: int) -> list[TypedValue]:
        """List the words that lie nearest to the attribute's name among the library's strings."""
        near = functools.partial(constants.words_near, str(name), most)
        return self._as_values(kind, _read(near, self._sites.get(name, ())))

    def _as_values(self, kind: str, words: Iterable[str]) -> list[TypedValue]:
        """Make values of the words that are not the names of attributes."""
        return guesses.as_strings(kind, (word for word in dict.fromkeys(words) if word not in self._sites))


_parse_call_sites = functools.lru_cache(maxsize=64)(CallSites)


def call_sites(probe: Probe, values: Values) -> CallSites:
    """Run a trial with these values, and give its call sites."""
    return _parse_call_sites(probe.observe(values).journal)


def _read(source: Callable[[tuple[int, ...]], Iterable[T]], sites: Iterable[int]) -> list[T]:
    """Call a function of `constants`. It reads bytes that may be anything, so its failure is ignored."""
    try:
        return list(source(tuple(sites)))
    except Exception:
        return []


def _runs(numbers: list[T]) -> list[tuple[T, ...]]:
    """List the short runs of `numbers`. Code that checks a list item by item holds its items in order."""
    once = [number for number, _ in itertools.groupby(numbers)]  # Unoptimised code compares a float twice.
    runs = (
        tuple(items[start : start + length])
        for start in range(len(numbers))
        for items in (once, numbers)
        for length in range(2, min(_LONGEST_RUN, len(items) - start) + 1)
    )
    return list(dict.fromkeys(runs))[:_MOST_RUNS]


class ComparedWords:
    """Finds the words that the code compares a string with, by its calls of memcmp, strcmp and their like.

    All of `names` get the same generated words.
    """

    def __init__(self, probe: Probe, context: Values, names: Collection[Setting], kind: str) -> None:
        self._probe, self._context, self._names, self._kind = probe, context, names, kind
        self.is_hashed = False  # If so, the choices may be a hash table's keys, which no comparison shows.

    def in_one_trial(self) -> list[TypedValue]:
        return guesses.as_strings(self._kind, self._compared_with(STRING_MARKER)[:_MOST_COMPARED_WORDS])

    def find_all(self, longest: int = _LONGEST_COMPARED_WORD) -> list[TypedValue]:
        """Try words of each length up to `longest`, and then the words that those bring to light."""
        words = dict.fromkeys(self._compared_with(STRING_MARKER))
        # Code that looks at the lengths first compares our word only with those that are as long.
        if len(self._names) > 1 or all(len(word) == len(STRING_MARKER) for word in words):
            for length in range(1, longest + 1):
                words.update(dict.fromkeys(self._compared_with((STRING_MARKER * length)[:length])))
        # A sorted table shows only the keys on one path. A word, and one just after it, take the two others.
        found = list(words)
        for word in found:  # grows as it goes
            for ours in (word, f"{word}!") if len(found) < _MOST_COMPARED_WORDS else ():
                found += [new for new in self._compared_with(ours) if new not in found]
        return guesses.as_strings(self._kind, found[:_MOST_COMPARED_WORDS])

    def _compared_with(self, word: str) -> list[str]:
        values = {**self._context, **dict.fromkeys(self._names, guesses.as_string(self._kind, word))}
        journal = self._probe.observe(values, encode(word)).journal
        self.is_hashed |= bool(journal.subjects("hashed"))
        found: dict[str, None] = {}
        for event, text, whole in journal.events:
            # Text that does not end with a NUL, as in Rust, runs on into the next.
            for other in (decode(bytes.fromhex(whole)), text) if event == "compared" else ():
                if _USABLE_WORD.fullmatch(other) and other.lower() != word.lower():
                    found[other] = None
        return list(found)


def match_strings(probe: Probe, context: Values, names: Sequence[Setting]) -> Values:
    """Give each of `names` a word that it is compared with. A right one may lead the code on to the next."""
    if not names or not ComparedWords(probe, context, names, "string").find_all():
        return {}
    for name in names:
        if words := ComparedWords(probe, context, [name], "string").find_all():
            # A word of our marker's length may be only the start of a longer one.
            word = next((typed for typed in words if len(typed[1]) != len(STRING_MARKER)), words[0])
            others = [other for other in names if other != name]
            return {name: word, **match_strings(probe, {**context, name: word}, others)}
    return {}


def compared_lists(probe: Probe, context: Values, name: Setting, kind: str) -> Iterator[TypedValue]:
    """Find the lists that the code compares `ints` with. It cannot use memcmp for floats, as 0 equals -0."""
    for length in range(1, _LONGEST_COMPARED_LIST + 1) if kind == "ints" else ():
        ours = tuple(range(INT_MARKER, INT_MARKER + length))
        packed = struct.pack(f"{length}q", *ours)
        for event, _, whole in probe.observe({**context, name: (kind, ours)}, packed).journal.events:
            if event == "compared" and whole:
                yield kind, struct.unpack(f"{length}q", bytes.fromhex(whole))
