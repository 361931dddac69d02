"""What could be seen each time that the code asked: where it was, and which values lay around it."""

import functools
import itertools
import re
import struct
from collections.abc import Callable, Iterable
from typing import TypeVar

from ortintrospect._process import Given
from ortintrospect._worker.search import code_numbers, code_words, guesses, library_memory, table_words
from ortintrospect._worker.search.nodes import ConstantInput, Setting, Values
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.trials import Record

T = TypeVar("T")

_LONGEST_RUN = 6  # of numbers in the code that are tried as a list
_MOST_RUNS = 80
_LONG_FUNCTION = 1024  # bytes


def clues_of(probe: Probe, values: Values) -> "Clues":
    return _clues(probe.observe(values).record)


@functools.lru_cache(maxsize=64)
def _clues(record: Record) -> "Clues":
    return Clues(record)


def _or_nothing(source: Callable[[tuple[int, ...]], Iterable[T]], sites: Iterable[int]) -> list[T]:
    """These read bytes that may be anything, and a clue that fails must cost only itself."""
    try:
        return list(source(tuple(sites)))
    except Exception:
        return []


class Clues:
    def __init__(self, record: Record) -> None:
        self.sites: dict[Setting, dict[int, None]] = {}  # return addresses
        self.texts: dict[Setting, dict[str, None]] = {}  # strings on the stack
        self.held: dict[Setting, bytes] = {}  # what was in the out-parameter
        self._near: dict[Setting, str] = {}  # the innermost frames' registers and locals, in hexadecimal
        self._failing: list[int] = []  # return addresses, where it threw or made an error status
        name: Setting = ""
        for event, topic, detail in record.events:
            if event == "text":
                if topic not in record.asks and not re.search(r"[/\\]", topic):
                    self.texts.setdefault(name, {})[topic] = None
            elif event == "site":
                self.sites.setdefault(name, {})[library_memory.address_of(int(topic), int(detail))] = None
            elif event == "failing":
                self._failing.append(library_memory.address_of(int(topic), int(detail)))
            elif event == "near":
                self._near[name] = self._near.get(name, "") + topic
            elif event == "ask":
                name = topic
            elif event == "constant":
                name = ConstantInput(int(topic))
            elif event == "held":
                self.held.setdefault(name, int(topic).to_bytes(8, "little"))

    def near(self, kind: str, name: str) -> list[float]:
        """The plausible numbers that the asking code had at hand."""
        raw = bytes.fromhex(self._near.get(name, ""))
        raw = raw[: len(raw) & ~7]
        if kind == "int":
            numbers = (number for (number,) in struct.iter_unpack("q", raw))
            return [number for number in dict.fromkeys(numbers) if abs(number) < 2**32]
        numbers = (number for (number,) in struct.iter_unpack("f", raw))
        return [number for number in dict.fromkeys(numbers) if code_numbers.is_plausible(number)]

    def loaded(self, kind: str, name: str) -> list[float]:
        """The numbers that the code around the question loads."""
        source = code_numbers.ints_loaded if kind == "int" else code_numbers.floats_used
        return list(dict.fromkeys(_or_nothing(source, self.sites.get(name, ()))))

    def in_code(self, kind: str, name: Setting) -> list[Given]:
        """What the code around the question may compare the value with."""
        sites = self.sites.get(name, ())
        if kind.startswith("string"):
            return self._words(
                kind, [*self.texts.get(name, ()), *_or_nothing(code_words.words_in_code, sites)]
            )
        ints = _or_nothing(code_numbers.ints_compared, sites) if not kind.startswith("float") else []
        floats = _or_nothing(code_numbers.floats_used, sites) if not kind.startswith("int") else []
        if kind in ("int", "float"):
            return [(kind, number) for number in dict.fromkeys(ints + floats)]
        stored = _or_nothing(code_numbers.ints_stored, sites) if kind != "floats" else []
        runs = [*_runs(floats), *_runs(ints), *_runs(stored)]
        if kind == "tensor":
            return list(map(guesses.as_tensor, runs))
        return [(kind, run) for run in runs] if kind in guesses.LISTS else []

    def before_failure(self, kind: str) -> list[Given]:
        """A function that knows a few words may be far from the question, and ends by refusing the rest."""
        sites = [site - back for site in dict.fromkeys(self._failing) for back in (0, _LONG_FUNCTION)]
        return self._words(kind, _or_nothing(code_words.words_in_code, sites))

    def in_tables(self, kind: str, name: Setting) -> list[Given]:
        return self._words(kind, _or_nothing(table_words.words_in_tables, self.sites.get(name, ())))

    def in_constants(self, kind: str, name: Setting, most: int) -> list[Given]:
        """Nearest first."""
        near = functools.partial(code_words.words_near, str(name), most)
        return self._words(kind, _or_nothing(near, self.sites.get(name, ())))

    def _words(self, kind: str, words: Iterable[str]) -> list[Given]:
        return guesses.wrapped(kind, (word for word in dict.fromkeys(words) if word not in self.sites))


def _runs(numbers: list[T]) -> list[tuple[T, ...]]:
    """A list that is checked item by item leaves its items in the code, one after another."""
    once = [number for number, _ in itertools.groupby(numbers)]  # Unoptimised code compares a float twice.
    runs = (
        tuple(items[start : start + length])
        for start in range(len(numbers))
        for items in (once, numbers)
        for length in range(2, min(_LONGEST_RUN, len(items) - start) + 1)
    )
    return list(dict.fromkeys(runs))[:_MOST_RUNS]
