"""One constructor or shape function under study: its trials so far, and what is left of its budget."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ortintrospect import limits
from ortintrospect._worker.search import nodes
from ortintrospect._worker.search.nodes import RawKernel, Values
from ortintrospect._worker.search.runners import Runner, is_exhaustion, is_hang
from ortintrospect._worker.search.trials import CRASHED, Trial

if TYPE_CHECKING:
    from collections.abc import Iterator

# Trials that take long count as several, so that the budget bounds the time without measuring it.
_CRASH_COST = 8
_EXHAUSTION_COST = 100
_HANG_COST = 400
_ONE_OF_EACH = (
    *(("int", 1), ("ints", (1,)), ("float", 1.0), ("floats", (1.0,)), ("string", "a"), ("strings", ("a",))),
    ("tensor", (nodes.FLOAT, (1,), bytes(4), ())),
)


class OutOfTrials(Exception):
    """The allowance is spent."""


class Subject:
    def __init__(
        self, runner: Runner, kernel: RawKernel, is_shape_function: bool, examples: list[Values]
    ) -> None:
        self.runner = runner
        self.kernel = kernel
        self.is_shape_function = is_shape_function
        self.examples = examples
        self.history: list[tuple[Values, Trial]] = []
        self.kinds: dict[str, dict[str, None]] = {}  # of every attribute seen, in order
        self.spent = 0
        self.allowed = limits.TRIALS
        self._known: dict[object, tuple[Trial, bool]] = {}
        self._plain = nodes.made_up(kernel, {})
        self._records: set[object] = set()

    def run(self, values: Values, *, image: bool = False, fill: int = 0, clues: bool = False) -> Trial:
        """`fill` is the byte in uninitialised memory. A trial that was made before costs nothing."""
        key = frozenset(values.items()), fill, clues
        trial, has_image = self._known.get(key, (None, False))
        if trial and (has_image or not image or not trial.ok):
            return trial
        trial = self._attempt(values, fill, image, clues)
        self._known[key] = trial, image or self.is_shape_function
        if not fill:
            self.history.append((values, trial))
        if trial.record not in self._records:
            self._records.add(trial.record)
            untyped = [
                name for name, kinds in trial.record.asks.items() if not kinds and name not in self.kinds
            ]
            for name, kinds in trial.record.asks.items():
                self.kinds.setdefault(name, {}).update(dict.fromkeys(kinds))
            for name in untyped:
                self._find_kind(name, values)
        return trial

    def wanted(self, trial: Trial) -> dict[str, str]:
        """What can be varied after `trial`, each with its kind."""
        wanted = trial.record.wanted.items()
        return {name: kind or next(iter(self.kinds[name]), "int") for name, kind in wanted}

    def _find_kind(self, name: str, values: Values) -> None:
        """A shape function asks by name alone, and may read the value only if it has the right type."""
        for given in _ONE_OF_EACH:
            if not self.kinds[name]:
                self.run({**values, name: given})

    def check_repeatable(self, values: Values) -> None:
        """Code that keeps state between calls gets a new process for each trial from here on."""
        before, again = self.run(values), self._attempt(values, 0, False, False)
        if (before.outcome, before.record.asks) != (again.outcome, again.record.asks):
            self.runner.isolate()

    def _attempt(self, values: Values, fill: int, image: bool, clues: bool) -> Trial:
        if self.spent >= self.allowed:
            raise OutOfTrials
        if any(map(nodes.is_wiring, values)):
            node = nodes.made_up(self.kernel, values)
        else:
            node = (*self._plain[:3], nodes.attributes(values), *self._plain[4:])
        trial = self.runner.run(self.kernel["address"], self.is_shape_function, node, fill, image, clues)
        self.spent += _cost(trial)
        return trial

    def successes(self) -> Iterator[tuple[Values, Trial]]:
        return ((values, trial) for values, trial in self.history if trial.ok)


def _cost(trial: Trial) -> int:
    if is_hang(trial.message):
        return _HANG_COST
    return (
        _EXHAUSTION_COST if is_exhaustion(trial.message) else _CRASH_COST if trial.outcome == CRASHED else 1
    )


def without(values: Values, name: str) -> Values:
    return {key: given for key, given in values.items() if key != name}
