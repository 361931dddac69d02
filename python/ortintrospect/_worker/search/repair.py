"""Changing values that the code refuses until it accepts them.

The search is best-first. A failure is worth following if it is new: the code asked for other attributes,
or gave another message. Cheap changes to every such failure are tried before expensive changes to any.
"""

import heapq
import re
from collections.abc import Collection, Iterator
from enum import IntEnum
from itertools import chain

from ortintrospect._worker.search import guesses
from ortintrospect._worker.search.call_sites import ComparedWords, call_sites, compared_lists, match_strings
from ortintrospect._worker.search.nodes import Setting, Values, without
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.trials import Trial

_MOST_FAILURES = 200
_PATIENCE = 150  # trials without a new failure
_MOST_WORDS = 24  # from around an attribute's name
_MOST_MATCHED = 3  # failures whose strings are all matched at once
_MOST_STRINGS = 6  # in each of those
_LETTERS = re.compile(r"\b[^\W\d]+\b")


class Tier(IntEnum):
    """The kinds of change to a failure, from cheap to expensive."""

    SUPPLY = 0  # give what was asked for
    COMPARED = 1  # give a string one of the words that the code compares it with
    BLAMED = 2  # vary what the message points to
    SUPPLIED = 3  # vary the rest of what we gave
    OTHERS = 4  # vary what we did not give
    BINARY = 5  # try words and numbers from the library's code


def find_accepted_values(
    probe: Probe,
    start: Values,
    max_trials: int,
    fixed: Collection[Setting] = (),
    max_tier: Tier = Tier.BINARY,
) -> Values | None:
    """Find values that succeed, in about `max_trials` trials from `start`. Those in `fixed` do not change."""
    start = _with_demanded_attributes(probe, start, fixed)
    progressed, last = probe.spent, probe.spent + max_trials
    identical: set[object] = set()  # a quick test, before the `failure_key`
    seen: set[object] = set()
    waiting: list[tuple[int, int, int, Values, Iterator[Values]]] = []
    followed: list[_Repairs] = []

    def succeeds(values: Values, changed: Collection[Setting]) -> bool:
        """Try the values. If they fail in a new way, queue the changes that might repair them."""
        nonlocal progressed
        trial = probe.run(values)
        if trial.ok:
            return True
        if (failure := (trial.journal, trial.message)) in identical:
            return False
        identical.add(failure)
        key = failure_key(values, trial), trial.journal.failed_at
        if key not in seen and len(seen) < _MOST_FAILURES:
            seen.add(key)
            progressed = probe.spent
            followed.append(repairs := _Repairs(probe, values, trial, fixed, changed))
            for tier, changes in enumerate(repairs.by_tier()[: max_tier + 1]):
                # The latest failure comes first. But words from the binary suit an early one better, in
                # which no string has yet been given a format.
                age = len(seen) if tier == Tier.BINARY else -len(seen)
                heapq.heappush(waiting, (tier, -len(trial.journal.asks), age, values, changes))
        return False

    if succeeds(start, ()):
        return start
    while waiting and probe.spent < min(last, progressed + _PATIENCE):
        origin, changes = waiting[0][-2:]
        if (change := next(changes, None)) is None:
            heapq.heappop(waiting)
        elif succeeds(values := {**origin, **change}, change):
            return values
    if max_tier is not Tier.BINARY:
        return None
    # One condition may check several values, and fail alike until all of them are right.
    for repairs in sorted(followed, key=lambda each: -len(each.trial.journal.asks))[:_MOST_MATCHED]:
        strings = [name for name, kind in repairs.variable.items() if kind == "string"][:_MOST_STRINGS]
        if probe.spent < last and (words := match_strings(probe, repairs.values, strings)):
            return find_accepted_values(probe, repairs.values | words, last - probe.spent, [*fixed, *words])
    return None


def _with_demanded_attributes(probe: Probe, values: Values, fixed: Collection[Setting]) -> Values:
    """Add each attribute at whose absence the code stops. It shows them one by one, and may have hundreds."""
    while (trial := probe.run(values)).lacks_attribute:
        name = trial.journal.last_asked
        if name is None or name in values or name in fixed or not (kinds := trial.journal.asks[name]):
            break
        values = {**values, name: guesses.basic(probe, name, kinds[0])[0]}
    return values


def minimal(probe: Probe, values: Values) -> Values:
    """Drop the values that success does not need, and make the rest as simple as will do."""
    for name, (kind, _) in reversed(values.items()):
        simplest = guesses.simplest(kind)
        simplified = [] if values[name] == simplest else [{**values, name: simplest}]
        for simpler in (without(values, name), *simplified):
            if probe.run(simpler).ok:
                values = simpler
                break
    return values


def failure_key(values: Values, trial: Trial) -> object:
    """Identify a failure. Messages are equal if they differ only in numbers, or in quoting our values."""
    ours = "\n".join(_texts(values).values())
    words = tuple(word for word in _LETTERS.findall(trial.message) if word not in ours and len(word) > 1)
    return tuple(trial.journal.asks.items()), trial.outcome, words


def _texts(values: Values) -> dict[Setting, str]:
    strings = ((name, value) for name, (kind, value) in values.items() if kind == "string")
    return {name: text for name, text in strings if 0 < len(text) < guesses.LONGEST_TEXT}


class _Repairs:
    """The changes that might repair one failure. `changed` are the settings whose change led to it."""

    def __init__(
        self,
        probe: Probe,
        values: Values,
        trial: Trial,
        fixed: Collection[Setting],
        changed: Collection[Setting],
    ) -> None:
        self._probe, self.values, self.trial = probe, values, trial
        # The settings that may change, each with its kind. The one that was read last comes first.
        self.variable = {
            name: kind for name, kind in reversed(probe.settings_read(trial).items()) if name not in fixed
        }
        self._texts = {name: text for name, text in _texts(values).items() if name in self.variable}
        supplied = [name for name in self.variable if name in values]
        self._named: list[Setting] = [
            name for name in self.variable if isinstance(name, str) and name in trial.message
        ]
        recent = [name for name in changed if name in self.variable] if len(changed) == 1 else []
        quoted = [name for name, text in self._texts.items() if trial.message.rstrip("'\".").endswith(text)]
        last_asked = (supplied or list(self.variable))[:1]
        self._blamed = list(dict.fromkeys(self._named + quoted + last_asked + recent))
        self._supplied = [name for name in supplied if name not in self._blamed]
        self._others = [name for name in self.variable if name not in (*self._blamed, *supplied)]

    def by_tier(self) -> list[Iterator[Values]]:
        """Give the changes of each `Tier`. They are made on demand, for some take trials to find."""
        return [
            self._supply(),
            self._compared(),
            self._vary(self._blamed),
            self._vary(self._supplied),
            chain(self._entries_from_stack(), self._vary(self._others)),
            self._from_binary(),
        ]

    def _supply(self) -> Iterator[Values]:
        """Supply the attributes that are absent or have the wrong type, and what a table is said to lack."""
        asks = self.trial.journal.asks
        lacking: Values = {
            name: guesses.basic(self._probe, name, kind)[0]
            for name, kind in self.variable.items()
            if isinstance(name, str)
            and name in asks
            and (name not in self.values or self.values[name][0] not in (asks[name] or [kind]))
        }
        likeliest = (*self._named, *list(self.variable)[:1])
        yield from ({name: lacking[name]} for name in likeliest if name in lacking)
        yield from self._add_entries(guesses.cited(self.trial.message))
        yield lacking
        yield from self._parallel_lists()
        yield from ({name: typed} for name, typed in lacking.items())

    def _parallel_lists(self) -> Iterator[Values]:
        """Give all lists one length. They may be a table's columns, with distinct keys or links to one."""
        read = self._probe.settings_read(self.trial)
        lists = {name: kind for name, kind in self.variable.items() if kind in guesses.LISTS}
        fixed = [
            value
            for name, (kind, value) in self.values.items()
            if kind in guesses.LISTS and name in read and name not in lists
        ]
        if not lists or len(lists) + len(fixed) < 2:
            return
        for length in dict.fromkeys([*map(len, fixed), 1, 2, 3]):
            for item in (None, 1, 0):
                yield {name: guesses.of_length(kind, length, item) for name, kind in lists.items()}

    def _add_entries(self, words: list[str]) -> Iterator[Values]:
        """Take each string for a table, and add the words to it."""
        for name, text in self._texts.items():
            yield from ({name: typed} for typed in guesses.with_entries(text, words))

    def _entries_from_stack(self) -> Iterator[Values]:
        """Add the strings on the stack to each table, which may lack another attribute's default."""
        absent = self.trial.journal.asks.keys() - self.values.keys()
        if self._texts and any(self.variable.get(name, "string") == "string" for name in absent):
            found = call_sites(self._probe, self.values).texts
            words = [text for name in found if name not in self.values for text in found[name]]
            yield from self._add_entries(words)

    def _compared(self) -> Iterator[Values]:
        """Give each string the words that the code compares it with."""
        for name in (*self._blamed, *self._supplied, *self._others):
            if (kind := self.variable[name]).startswith("string"):
                words = ComparedWords(self._probe, self.values, [name], kind).in_one_trial()
                yield from ({name: typed} for typed in words)

    def _vary(self, names: list[Setting]) -> Iterator[Values]:
        """Give each setting the stock values, and those that the other values and the message suggest."""
        for name in names:
            asked_as = self.trial.journal.asks.get(name) if isinstance(name, str) else None
            for kind in asked_as or [self.variable[name]]:
                alike = [other for other in self.variable if self.values.get(other, ("",))[0] == kind]
                for typed in (*guesses.basic(self._probe, name, kind), *guesses.further(kind)):
                    yield {name: typed}
                    if kind != "string" and name in alike[:1]:  # two numbers, or lengths, may have to agree
                        yield dict.fromkeys(alike, typed)
                yield from ({name: typed} for typed in guesses.from_others(kind, name, self.values))
                if name in self._named or not kind.startswith("string"):
                    yield from ({name: typed} for typed in guesses.from_message(kind, self.trial.message))

    def _from_binary(self) -> Iterator[Values]:
        """Try values from the library's code: each source for all settings, before the next, weaker one."""
        sites, message = call_sites(self._probe, self.values), self.trial.message
        names = [(name, self.variable[name]) for name in (*self._blamed, *self._supplied, *self._others)]
        names = [(name, kind) for name, kind in names if not self._is_parsed(name, kind)]
        for name, kind in names:
            candidates = [*guesses.from_message(kind, message), *sites.in_code(kind, name)]
            yield from ({name: typed} for typed in candidates)
        is_hashed = False
        for name, kind in names:
            if kind.startswith("string"):
                compared = ComparedWords(self._probe, self.values, [name], kind)
                candidates = compared.find_all()
                is_hashed |= compared.is_hashed
            else:
                candidates = list(compared_lists(self._probe, self.values, name, kind))
            yield from ({name: typed} for typed in candidates)
        for name, kind in names:
            if kind.startswith("string"):
                candidates = sites.in_tables(kind, name) if is_hashed or not self._probe.shows_hashing else []
                candidates += sites.near_name(kind, name, _MOST_WORDS)
                yield from ({name: typed} for typed in candidates)

    def _is_parsed(self, name: Setting, kind: str) -> bool:
        """Whether one format gets further than another. The code then parses it, and no word will do."""
        trials = (self._probe.run({**self.values, name: typed}) for typed in guesses.further(kind))
        return kind == "string" and len({trial.journal.failed_at for trial in trials}) > 1
