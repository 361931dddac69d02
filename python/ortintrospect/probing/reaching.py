"""From values that the code refuses to values that it takes.

The search is best-first. A failure is worth following if it is new: other questions, or another message.
Cheap changes to every such failure are tried before dear changes to any.
"""

from __future__ import annotations

import heapq
import re
from collections.abc import Collection, Iterator

from ortintrospect.probing import guesses
from ortintrospect.probing.guesses import Clues
from ortintrospect.probing.nodes import Values
from ortintrospect.probing.subject import Subject, without
from ortintrospect.probing.trials import Trial

_MOST_FAILURES = 200
_MOST_WORDS = 200
SUPPLY, BLAMED, OTHERS, BINARY = range(4)


def reach(
    subject: Subject, start: Values, most: int, fixed: Collection[str] = (), effort: int = BINARY
) -> Values | None:
    """Values that succeed, found in about `most` trials. Those named in `fixed` stay as they are in `start`."""
    last = subject.spent + most
    seen: set[object] = set()
    waiting: list[tuple[int, int, int, Iterator[Values]]] = []

    def follow(values: Values, changed: Collection[str]) -> bool:
        trial = subject.run(values)
        if trial.ok:
            return True
        if (sign := _sign(values, trial)) not in seen and len(seen) < _MOST_FAILURES:
            seen.add(sign)
            changes = _Changes(subject, values, trial, fixed, changed)
            for tier, moves in enumerate(changes.tiers()[: effort + 1]):
                heapq.heappush(waiting, (tier, -len(trial.record.asks), -len(seen), moves))
                origins[moves] = values
        return False

    origins: dict[Iterator[Values], Values] = {}
    if follow(start, ()):
        return start
    while waiting and subject.spent < last:
        moves = waiting[0][-1]
        if (change := next(moves, None)) is None:
            heapq.heappop(waiting)
        elif follow(values := {**origins[moves], **change}, change):
            return values
    return None


def minimal(subject: Subject, values: Values) -> Values:
    """`values` without those that success does not need."""
    for name in reversed(list(values)):
        if subject.run(without(values, name)).ok:
            values = without(values, name)
    return values


def _sign(values: Values, trial: Trial) -> object:
    """A message that only repeats our own values is not a new one."""
    message = trial.message
    for kind, value in values.values():
        if kind == "string" and value and value in message:
            message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "", message) if len(value) < 99 else message
    return tuple(trial.record.asks.items()), trial.outcome, re.sub(r"0x[0-9a-f]+|[\W\d]+", "", message)


class _Changes:
    """The changes that might mend one failure."""

    def __init__(
        self, subject: Subject, values: Values, trial: Trial, fixed: Collection[str], changed: Collection[str]
    ) -> None:
        self.subject, self.values, self.trial = subject, values, trial
        self.wanted = {name: kind for name, kind in reversed(trial.record.wanted.items()) if name not in fixed}
        named = [name for name in self.wanted if name in trial.message]
        recent = [name for name in changed if name in self.wanted] if len(changed) == 1 else []
        self.blamed = dict.fromkeys([*named, *list(self.wanted)[:1], *recent])

    def tiers(self) -> list[Iterator[Values]]:
        others = sorted(self.wanted.keys() - self.blamed, key=self._suspicion)
        return [self._supply(), self._vary(list(self.blamed)), self._vary(others), self._from_binary(others)]

    def _suspicion(self, name: str) -> tuple[bool, bool, int]:
        return name not in self.values, self.wanted[name] != "string", list(self.wanted).index(name)

    def _supply(self) -> Iterator[Values]:
        asks = self.trial.record.asks
        lacking = {
            name: guesses.basic(self.subject, name, kind)[0]
            for name, kind in self.wanted.items()
            if name in asks and (name not in self.values or self.values[name][0] not in (asks[name] or [kind]))
        }
        yield from ({name: lacking[name]} for name in self.blamed if name in lacking)
        words = guesses.tokens(self.trial.message)
        for name, (kind, value) in self.values.items():
            if kind == "string" and name in self.wanted and value and len(value) < 2000:
                yield from ({name: given} for given in guesses.enriched(value, words))
        yield lacking
        yield from ({name: given} for name, given in lacking.items())

    def _vary(self, names: list[str]) -> Iterator[Values]:
        for name in names:
            for kind in self.trial.record.asks.get(name) or [self.wanted[name]]:
                alike = [other for other in self.wanted if self.values.get(other, ("",))[0] == kind]
                for given in (*guesses.basic(self.subject, name, kind), *guesses.further(kind)):
                    yield {name: given}
                    if name in self.blamed and name in alike[:1] and len(alike) > 1:  # two may have to agree
                        yield dict.fromkeys(alike, given)
                yield from ({name: given} for given in guesses.from_others(kind, name, self.values))
                if name in self.blamed or not kind.startswith("string"):
                    yield from ({name: given} for given in guesses.from_message(kind, self.trial.message))

    def _from_binary(self, others: list[str]) -> Iterator[Values]:
        clues = Clues(self.subject.run(self.values, clues=True))
        names = [*self.blamed, *others]
        texts = [text for found in clues.texts.values() for text in found]
        for name, (kind, value) in self.values.items():
            if kind == "string" and name in self.wanted and len(value) < 2000:
                yield from ({name: given} for given in guesses.enriched(value, texts))
        for name in names:
            kind = self.wanted[name]
            hints = [*guesses.from_message(kind, self.trial.message), *clues.in_code(kind, name)]
            yield from ({name: given} for given in hints)
        for name in names:
            yield from ({name: given} for given in clues.in_constants(self.wanted[name], name, _MOST_WORDS))
