"""Kernels that share a constructor are searched once.

The same code may read its op's own data, so the earlier result is taken over only if the search's trials end
the same way again. What is saved is the guessing and the reasoning.
"""

from contextlib import suppress
from typing import NamedTuple

from ortintrospect._process import SearchResult
from ortintrospect._worker.search import guesses, snapshots
from ortintrospect._worker.search.nodes import Values
from ortintrospect._worker.search.probe import OutOfTrialsError, Probe
from ortintrospect._worker.search.search import search
from ortintrospect._worker.search.trials import Trial

_MOST_KEPT = 8  # results with the same first questions
_OF_THE_OP = (
    "KernelInfo_GetOperatorType",
    "KernelInfo_GetOperatorDomain",
    "KernelInfo_GetOperatorSinceVersion",
)


class _Earlier(NamedTuple):
    probe: Probe
    result: SearchResult


class Searched:
    """The searches that one process has made."""

    def __init__(self) -> None:
        self._by_questions: dict[object, list[_Earlier]] = {}

    def search(self, probe: Probe) -> SearchResult:
        if not (asks := probe.run({}).record.asks):
            return search(probe)
        earlier = self._by_questions.setdefault((probe.is_shape_function, repr(probe.examples), *asks), [])
        left = probe.allowed - probe.spent
        for each in earlier:
            # Comparing is not paid from the search's budget.
            probe.allowed = probe.spent + each.probe.spent + 1
            with suppress(OutOfTrialsError):
                if _sites(each.probe) == _sites(probe) and _behaves_alike(each, probe):
                    return each.result
        probe.allowed = probe.spent + left
        result = search(probe)
        probe.allowed = probe.spent + 1  # for `_sites`
        if len(earlier) < _MOST_KEPT:
            earlier.append(_Earlier(probe, result))
        return result


def _sites(probe: Probe) -> list[tuple[str, str, str]]:
    """Where in the library the questions come from."""
    return [event for event in probe.observe({}).record.events if event[0] in ("ask", "site")]


def _behaves_alike(earlier: _Earlier, probe: Probe) -> bool:
    trials = _telling_trials(earlier)
    looked = {
        setting for _, trial in trials for setting in trial.record.wanted if not isinstance(setting, str)
    }
    calls = {call for _, trial in trials for call in trial.record.calls}
    if (looked and not probe.has_the_inputs_of(earlier.probe)) or not calls.isdisjoint(_OF_THE_OP):
        return False
    for values, trial in trials:
        again = probe.run(values, snapshot=bool(trial.snapshot))
        if _seen_of(again) != _seen_of(trial):
            return False
        if (trial.snapshot or trial.outputs) and snapshots.of(again) != snapshots.of(trial):
            return False
    return all(
        probe.observe(values, watched).record.events == record.events
        for values, watched, record in earlier.probe.comparisons
    )


def _seen_of(trial: Trial) -> object:
    return trial.outcome, trial.message, trial.record.events


def _telling_trials(earlier: _Earlier) -> list[tuple[Values, Trial]]:
    """All but the words from the library's code that made no difference, which are the most."""
    choices = {word for found in earlier.result.attributes.values() for word in found.accepted}
    seen: set[object] = set()
    telling = []
    for values, trial in earlier.probe.history:
        words = {guesses.first_text(given) for given in values.values() if guesses.is_own_word(given)}
        if words <= choices or (trial.record, trial.outcome) not in seen:
            telling.append((values, trial))
        seen.add((trial.record, trial.outcome))
    return telling
