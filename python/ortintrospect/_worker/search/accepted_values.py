"""From values that the code refuses to values that it takes.

The search is best-first. A failure is worth following if it is new: other questions, or another message.
Cheap changes to every such failure are tried before expensive changes to any.
"""

import heapq
import re
from collections.abc import Collection, Iterator
from enum import IntEnum
from itertools import chain

from ortintrospect._worker.search import guesses, operands
from ortintrospect._worker.search.clues import clues_of
from ortintrospect._worker.search.nodes import Setting, Values, without
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.trials import Trial

_MOST_FAILURES = 200
_PATIENCE = 150  # trials without a new failure
_MOST_WORDS = 24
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
    """Values that succeed, found in about `max_trials` trials. Those named in `fixed` stay as they are."""
    start = _with_plainly_required(probe, start, fixed)
    progressed, last = probe.spent, probe.spent + max_trials
    met: set[object] = set()
    seen: set[object] = set()
    waiting: list[tuple[int, int, int, Values, Iterator[Values]]] = []
    followed: list[_Changes] = []

    def follow(values: Values, changed: Collection[Setting]) -> bool:
        nonlocal progressed
        trial = probe.run(values)
        if trial.ok:
            return True
        if (failure := (trial.record, trial.message)) in met:
            return False
        met.add(failure)
        if (key := (failure_key(values, trial), trial.record.failed_at)) not in seen and len(
            seen
        ) < _MOST_FAILURES:
            seen.add(key)
            progressed = probe.spent
            changes = _Changes(probe, values, trial, fixed, changed)
            followed.append(changes)
            for tier, moves in enumerate(changes.tiers()[: max_tier + 1]):
                # The latest failure comes first, but words suit an early one that no format has spoilt.
                age = len(seen) if tier == Tier.BINARY else -len(seen)
                heapq.heappush(waiting, (tier, -len(trial.record.asks), age, values, moves))
        return False

    if follow(start, ()):
        return start
    while waiting and probe.spent < min(last, progressed + _PATIENCE):
        origin, moves = waiting[0][-2:]
        if (change := next(moves, None)) is None:
            heapq.heappop(waiting)
        elif follow(values := {**origin, **change}, change):
            return values
    if max_tier is not Tier.BINARY:
        return None
    # One condition may check several values, and fail alike until all of them are right.
    for changes in sorted(followed, key=lambda each: -len(each.trial.record.asks))[:_MOST_MATCHED]:
        strings = [name for name, kind in changes.wanted.items() if kind == "string"][:_MOST_STRINGS]
        if probe.spent < last and (words := operands.match_strings(probe, changes.values, strings)):
            return find_accepted_values(probe, changes.values | words, last - probe.spent, [*fixed, *words])
    return None


def _with_plainly_required(probe: Probe, values: Values, fixed: Collection[Setting]) -> Values:
    """Code that stops at the first absent attribute shows them one by one, and there may be hundreds."""
    while (trial := probe.run(values)).lacks_attribute:
        name = trial.record.last_asked
        if name is None or name in values or name in fixed or not (kinds := trial.record.asks[name]):
            break
        values = {**values, name: guesses.basic(probe, name, kinds[0])[0]}
    return values


def minimal(probe: Probe, values: Values) -> Values:
    """`values` without those that success does not need, and with the plainest that will do for the rest."""
    for name, (kind, _) in reversed(values.items()):
        plainer = [] if values[name] == guesses.plainest(kind) else [{**values, name: guesses.plainest(kind)}]
        for simpler in (without(values, name), *plainer):
            if probe.run(simpler).ok:
                values = simpler
                break
    return values


def _texts(values: Values) -> dict[Setting, str]:
    return {
        name: value for name, (kind, value) in values.items() if kind == "string" and 0 < len(value) < 2000
    }


def failure_key(values: Values, trial: Trial) -> object:
    """A message that differs only in numbers, or in quoting our own values, is not a new one."""
    ours = "\n".join(_texts(values).values())
    words = tuple(word for word in _LETTERS.findall(trial.message) if word not in ours and len(word) > 1)
    return tuple(trial.record.asks.items()), trial.outcome, words


class _Changes:
    """The changes that might fix one failure."""

    def __init__(
        self,
        probe: Probe,
        values: Values,
        trial: Trial,
        fixed: Collection[Setting],
        changed: Collection[Setting],
    ) -> None:
        self.probe, self.values, self.trial = probe, values, trial
        self.wanted = {
            name: kind for name, kind in reversed(probe.wanted(trial).items()) if name not in fixed
        }
        self.texts = {name: text for name, text in _texts(values).items() if name in self.wanted}
        supplied = [name for name in self.wanted if name in values]
        self.named: list[Setting] = [
            name for name in self.wanted if isinstance(name, str) and name in trial.message
        ]
        recent = [name for name in changed if name in self.wanted] if len(changed) == 1 else []
        quoted = [name for name, text in self.texts.items() if trial.message.rstrip("'\".").endswith(text)]
        last_asked = (supplied or list(self.wanted))[:1]
        self.blamed = list(dict.fromkeys(self.named + quoted + last_asked + recent))
        self.supplied = [name for name in supplied if name not in self.blamed]
        self.others = [name for name in self.wanted if name not in (*self.blamed, *supplied)]

    def tiers(self) -> list[Iterator[Values]]:
        others = chain(self._from_stack(), self._vary(self.others))
        return [
            self._supply(),
            self._compared(),
            self._vary(self.blamed),
            self._vary(self.supplied),
            others,
            self._from_binary(),
        ]

    def _from_stack(self) -> Iterator[Values]:
        """A table may lack another attribute's default."""
        absent = self.trial.record.asks.keys() - self.values.keys()
        if self.texts and any(self.wanted.get(name, "string") == "string" for name in absent):
            found = clues_of(self.probe, self.values).texts
            yield from self._enrich(
                [text for name in found if name not in self.values for text in found[name]]
            )

    def _supply(self) -> Iterator[Values]:
        asks = self.trial.record.asks
        lacking: Values = {
            name: guesses.basic(self.probe, name, kind)[0]
            for name, kind in self.wanted.items()
            if isinstance(name, str)
            and name in asks
            and (name not in self.values or self.values[name][0] not in (asks[name] or [kind]))
        }
        yield from (
            {name: lacking[name]} for name in (*self.named, *list(self.wanted)[:1]) if name in lacking
        )
        yield from self._enrich(guesses.cited(self.trial.message))
        yield lacking
        yield from self._parallel_lists()
        yield from ({name: given} for name, given in lacking.items())

    def _compared(self) -> Iterator[Values]:
        for name in (*self.blamed, *self.supplied, *self.others):
            if (kind := self.wanted[name]).startswith("string"):
                yield from (
                    {name: given} for given in operands.Words(self.probe, self.values, [name], kind).glance()
                )

    def _parallel_lists(self) -> Iterator[Values]:
        """Lists may be the columns of one table: equally long, with keys that differ or links to a key."""
        asked = self.probe.wanted(self.trial)
        lists = {name: kind for name, kind in self.wanted.items() if kind in guesses.LISTS}
        fixed = [
            value
            for name, (kind, value) in self.values.items()
            if kind in guesses.LISTS and name in asked and name not in lists
        ]
        if not lists or len(lists) + len(fixed) < 2:
            return
        for length in dict.fromkeys([*map(len, fixed), 1, 2, 3]):
            for item in (None, 1, 0):
                yield {name: guesses.of_length(kind, length, item) for name, kind in lists.items()}

    def _enrich(self, words: list[str]) -> Iterator[Values]:
        return ({name: given} for name, text in self.texts.items() for given in guesses.enriched(text, words))

    def _vary(self, names: list[Setting]) -> Iterator[Values]:
        for name in names:
            asked_as = self.trial.record.asks.get(name) if isinstance(name, str) else None
            for kind in asked_as or [self.wanted[name]]:
                alike = [other for other in self.wanted if self.values.get(other, ("",))[0] == kind]
                for given in (*guesses.basic(self.probe, name, kind), *guesses.further(kind)):
                    yield {name: given}
                    if kind != "string" and name in alike[:1]:  # two numbers, or lengths, may have to agree
                        yield dict.fromkeys(alike, given)
                yield from ({name: given} for given in guesses.from_others(kind, name, self.values))
                if name in self.named or not kind.startswith("string"):
                    yield from ({name: given} for given in guesses.from_message(kind, self.trial.message))

    def _is_parsed(self, name: Setting, kind: str) -> bool:
        """If one format gets further than another, no word will do."""
        trials = (self.probe.run({**self.values, name: given}) for given in guesses.further(kind))
        return kind == "string" and len({trial.record.failed_at for trial in trials}) > 1

    def _from_binary(self) -> Iterator[Values]:
        """Each kind of clue for all settings, before the next and weaker kind for any."""
        clues, message = clues_of(self.probe, self.values), self.trial.message
        names = [(name, self.wanted[name]) for name in (*self.blamed, *self.supplied, *self.others)]
        names = [(name, kind) for name, kind in names if not self._is_parsed(name, kind)]
        for name, kind in names:
            hints = [*guesses.from_message(kind, message), *clues.in_code(kind, name)]
            yield from ({name: given} for given in hints)
        is_hashed = False
        for name, kind in names:
            if kind.startswith("string"):
                hints = (words := operands.Words(self.probe, self.values, [name], kind)).find()
                is_hashed |= words.is_hashed
            else:
                hints = list(operands.find_lists(self.probe, self.values, name, kind))
            yield from ({name: given} for given in hints)
        for name, kind in names:
            if kind.startswith("string"):
                hints = clues.in_tables(kind, name) if is_hashed or not self.probe.shows_hashing else []
                hints += clues.in_constants(kind, name, _MOST_WORDS)
                yield from ({name: given} for given in hints)
