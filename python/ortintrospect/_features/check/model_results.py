"""`check --run`: comparing the optimised graph with the plain one, and the first provider with the CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ortintrospect._fuzz import (
    Doubt,
    GivenInputs,
    ModelComparison,
    Range,
    Verdict,
    describe_divergence,
    describe_doubts,
    is_edge,
    model_script,
    other_values,
)
from ortintrospect._lint import Collector, check_rules as rules
from ortintrospect._process import Array, Feeds, Observation, Outputs
from ortintrospect._runtime import ModelRunner, OrtFailure, kind_of
from ortintrospect._util import BlockedError, Source, count
from ortintrospect.findings import Check, Finding, Rule
from ortintrospect.schema import CPU
from ortintrospect.values import Tolerance

_MOST_OTHER_VALUES = 3


class _Question(NamedTuple):
    """Two ways of running the model, each with its name in a sentence."""

    rule: Rule
    expected: ModelRunner
    actual: ModelRunner
    expected_name: str
    actual_name: str

    @property
    def title(self) -> str:
        return f"{self.actual_name} against {self.expected_name}"


class ResultCheck(NamedTuple):
    """Compares the results of a model that runs, and tells `report`."""

    runner: ModelRunner
    sources: Sequence[Source]  # of its libraries, as the user named them
    given: GivenInputs
    tolerance: Tolerance
    report: Collector

    def compare(self, ran: Sequence[Feeds], started: Sequence[str]) -> None:
        """Make both comparisons. The model has run on each of `ran`, with the `started` providers."""
        plain, optimised = (self.runner._replace(optimised=each) for each in (False, True))
        names = "the plain graph", "the optimised graph"
        optimiser, finding = _Question(rules.OPTIMISER_DIFFERS, plain, optimised, *names), None
        try:
            sets = self._choose_inputs(ran)
            if self.runner.model.format == "ort":
                self._skip(optimiser.title, "an .ort model is optimised already")
            else:
                finding = self._answer(optimiser, sets)
            if (first := next(iter(plain.providers))) != CPU and first in started:
                # What the optimiser gets wrong is not the provider's fault too.
                on_cpu, on_device = plain._replace(providers={CPU: {}}), plain if finding else optimised
                self._answer(_Question(rules.PROVIDER_DIFFERS, on_cpu, on_device, "the CPU", first), sets)
        except BlockedError as error:
            self._skip("comparing the results", error.cause)

    def _choose_inputs(self, ran: Sequence[Feeds]) -> list[Feeds]:
        """Give a run that worked, and the same with other floats, bytes and texts.

        Other made-up integers are ones, because a fusion may rely on a mask that holds only ones and zeros.
        """
        least = min(map(_size, ran))
        first = next((feeds for feeds in ran if _size(feeds) > least), ran[0])  # Sizes of 1 hide much.
        made = [name for name in first if name not in self.given.arrays]
        data = [name for name in made if kind_of(first[name]) in "fO" or first[name].dtype == np.uint8]
        ones = {name: np.ones_like(first[name]) for name in made if name not in data}
        if ones and isinstance(self.runner.run({**first, **ones}), Observation):
            first = {**first, **ones}
        others = other_values(first, data, [Range.PLAIN])
        signed = sorted(others, key=lambda feeds: not any(_has_negatives(feeds[name]) for name in data))
        return [first, *islice(signed, _MOST_OTHER_VALUES)]

    def _answer(self, question: _Question, sets: Sequence[Feeds]) -> Finding | None:
        """Compare two ways on these inputs, and report the outcome. Returns the finding, if there is one."""
        comparison = ModelComparison(question.expected, question.actual, self.tolerance)
        # One way runs all inputs before the other does, because a client has one session at a time.
        expected = self._run_each(comparison, question, question.expected, dict(enumerate(sets)))
        actual = self._run_each(comparison, question, question.actual, {i: sets[i] for i in expected})
        compared, doubts, finding = 0, dict[str, Doubt](), None
        for number, outputs in actual.items():
            verdict = comparison.compare(sets[number], expected[number], outputs)
            compared += len(verdict.doubts) < len(outputs)
            doubts.update(verdict.doubts)
            if verdict.divergence:
                found = self._finding(question, sets[number], verdict)
                finding = found if finding is None or found.severity == "error" else finding
                if finding.severity == "error":
                    break
        for names, reason in describe_doubts(doubts, self.runner.model, question.expected_name):
            self._skip(f"{question.title}, for {names}", reason)
        if finding:
            self.report.add(finding)
        elif compared:
            agreement = f"{question.actual_name} gives the results of {question.expected_name}"
            self.report.done(f"{agreement}, on {count(compared, 'set')} of inputs")
        return finding

    def _run_each(
        self, comparison: ModelComparison, question: _Question, way: ModelRunner, sets: Mapping[int, Feeds]
    ) -> dict[int, Outputs]:
        """Give one way's outputs for each numbered set of inputs, up to the first that it does not run."""
        name = question.expected_name if way is question.expected else question.actual_name
        results: dict[int, Outputs] = {}
        for number, feeds in sets.items():
            seen = comparison.run(way, feeds)
            if isinstance(seen, Observation) and seen.outputs is not None:
                results[number] = seen.outputs
                continue
            why = str(seen).rstrip(".") if isinstance(seen, OrtFailure) else "has outputs that are too large"
            what = f"{question.title}, on other made-up inputs" if results else question.title
            self._skip(what, f"on {self.given.describe(feeds)}, {name} {why}")
            break
        return results

    def _finding(self, question: _Question, feeds: Feeds, verdict: Verdict) -> Finding:
        assert verdict.divergence
        model, (index, _, found) = self.runner.model, verdict.divergence
        difference = describe_divergence(verdict, model, self.given, f"{question.expected_name} gives")
        finding = question.rule.finding(
            f"On {self.given.describe(feeds)}, with {question.actual_name}, {difference}",
            op=None if index is None else model.graph.nodes[index].qualified_name,
            subject=model.name,
            nodes=() if index is None else (model.graph.label(index),),
        )
        may_be_invalid = any(kind_of(feeds[name]) != "f" for name in feeds if name not in self.given.arrays)
        if is_edge(feeds, self.given.arrays) or found.is_on_non_finite or may_be_invalid or index is None:
            finding = replace(finding, severity="warning")
        expected, actual = (way._replace(files=self.sources) for way in (question.expected, question.actual))
        return replace(finding, reproduction=model_script(expected, actual, feeds, self.given, verdict))

    def _skip(self, what: str, reason: str) -> None:
        self.report.skip(Check.RUN_MODEL, reason, what=what)


def _size(feeds: Feeds) -> int:
    return sum(array.size for array in feeds.values())


def _has_negatives(array: Array) -> bool:
    return kind_of(array) == "f" and bool((array.astype(np.float64) < 0).any())
