"""From values that the code refuses to values that it takes.

The search is best-first. A failure is worth following if it is new: other questions, or another message.
Cheap changes to every such failure are tried before dear changes to any.
"""

from __future__ import annotations

import heapq
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice

from ortintrospect._worker.search import guesses
from ortintrospect._worker.search.guesses import Clues
from ortintrospect._worker.search.nodes import Values
from ortintrospect._worker.search.probe import Subject, without
from ortintrospect._worker.search.trials import Trial

_MOST_FAILURES = 200
_MOST_WORDS = 60
_LETTERS = re.compile(r"\b[^\W\d]+\b")
SUPPLY, BLAMED, SUPPLIED, OTHERS, BINARY = range(5)  # how far to go


def reach(
    subject: Subject, start: Values, most: int, fixed: Collection[str] = (), effort: int = BINARY
) -> Values | None:
    """Values that succeed, found in about `most` trials. Those named in `fixed` stay as they are."""
    last = subject.spent + most
    met: set[object] = set()
    seen: set[object] = set()
    waiting: list[tuple[int, int, int, Values, Iterator[Values]]] = []

    def follow(values: Values, changed: Collection[str]) -> bool:
        trial = subject.run(values)
        if trial.ok:
            return True
        if (failure := (trial.record, trial.message)) in met:
            return False
        met.add(failure)
        if (sign := _sign(values, trial)) not in seen and len(seen) < _MOST_FAILURES:
            seen.add(sign)
            changes = _Changes(subject, values, trial, fixed, changed)
            for tier, moves in enumerate(changes.tiers()[: effort + 1]):
                age = (
                    len(seen) if tier == BINARY else -len(seen)
                )  # Words suit a failure that no format spoilt.
                heapq.heappush(waiting, (tier, -len(trial.record.asks), age, values, moves))
        return False

    if follow(start, ()):
        return start
    while waiting and subject.spent < last:
        origin, moves = waiting[0][-2:]
        if (change := next(moves, None)) is None:
            heapq.heappop(waiting)
        elif follow(values := {**origin, **change}, change):
            return values
    return None


def minimal(subject: Subject, values: Values) -> Values:
    """`values` without those that success does not need, and with the plainest that will do for the rest."""
    for name, (kind, _) in reversed(values.items()):
        for simpler in (without(values, name), {**values, name: guesses.plainest(kind)}):
            if subject.run(simpler).ok:
                values = simpler
                break
    return values


def _texts(values: Values) -> dict[str, str]:
    return {
        name: value for name, (kind, value) in values.items() if kind == "string" and 0 < len(value) < 2000
    }


def _sign(values: Values, trial: Trial) -> object:
    """A message that differs only in numbers, or in quoting our own values, is not a new one."""
    ours = "\n".join(_texts(values).values())
    words = tuple(word for word in _LETTERS.findall(trial.message) if word not in ours and len(word) > 1)
    return tuple(trial.record.asks.items()), trial.outcome, words


class _Changes:
    """The changes that might mend one failure."""

    def __init__(
        self, subject: Subject, values: Values, trial: Trial, fixed: Collection[str], changed: Collection[str]
    ) -> None:
        self.subject, self.values, self.trial = subject, values, trial
        self.wanted = {
            name: kind for name, kind in reversed(subject.wanted(trial).items()) if name not in fixed
        }
        self.texts = {name: text for name, text in _texts(values).items() if name in self.wanted}
        supplied = [name for name in self.wanted if name in values]
        self.named = [name for name in self.wanted if name in trial.message]
        recent = [name for name in changed if name in self.wanted] if len(changed) == 1 else []
        quoted = [name for name, text in self.texts.items() if trial.message.rstrip("'\".").endswith(text)]
        self.blamed = [*dict.fromkeys([*self.named, *quoted, *(supplied or list(self.wanted))[:1], *recent])]
        self.supplied = [name for name in supplied if name not in self.blamed]
        self.others = [name for name in self.wanted if name not in (*self.blamed, *supplied)]

    def tiers(self) -> list[Iterator[Values]]:
        others = chain(self._from_stack(), self._vary(self.others))
        return [
            self._supply(),
            self._vary(self.blamed),
            self._vary(self.supplied),
            others,
            self._from_binary(),
        ]

    def _from_stack(self) -> Iterator[Values]:
        """A table may lack another attribute's default."""
        if self.texts and any(
            self.wanted.get(name, "string") == "string"
            for name in self.trial.record.asks.keys() - self.values.keys()
        ):
            found = Clues(self.subject.run(self.values, clues=True)).texts
            yield from self._enrich(
                [text for name in found if name not in self.values for text in found[name]]
            )

    def _supply(self) -> Iterator[Values]:
        asks = self.trial.record.asks
        lacking = {
            name: guesses.basic(self.subject, name, kind)[0]
            for name, kind in self.wanted.items()
            if name in asks
            and (name not in self.values or self.values[name][0] not in (asks[name] or [kind]))
        }
        yield from (
            {name: lacking[name]} for name in (*self.named, *list(self.wanted)[:1]) if name in lacking
        )
        yield from self._enrich(guesses.cited(self.trial.message))
        yield lacking
        yield from ({name: given} for name, given in lacking.items())

    def _enrich(self, words: list[str]) -> Iterator[Values]:
        return ({name: given} for name, text in self.texts.items() for given in guesses.enriched(text, words))

    def _vary(self, names: list[str]) -> Iterator[Values]:
        for name in names:
            for kind in self.trial.record.asks.get(name) or [self.wanted[name]]:
                alike = [other for other in self.wanted if self.values.get(other, ("",))[0] == kind]
                for given in (*guesses.basic(self.subject, name, kind), *guesses.further(kind)):
                    yield {name: given}
                    if kind != "string" and name in alike[:1]:  # two numbers, or lengths, may have to agree
                        yield dict.fromkeys(alike, given)
                yield from ({name: given} for given in guesses.from_others(kind, name, self.values))
                if name in self.named or not kind.startswith("string"):
                    yield from ({name: given} for given in guesses.from_message(kind, self.trial.message))

    def _from_binary(self) -> Iterator[Values]:
        clues = Clues(self.subject.run(self.values, clues=True))
        names = [*self.blamed, *self.supplied, *self.others]
        for name in names:
            kind = self.wanted[name]
            hints = [*guesses.from_message(kind, self.trial.message), *clues.in_code(kind, name)]
            yield from ({name: given} for given in hints)
        for name in names:
            nearest = islice(clues.in_constants(self.wanted[name], name), _MOST_WORDS)
            yield from ({name: given} for given in nearest)
