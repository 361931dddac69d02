"""`check --run`: comparing the optimised graph with the plain one, and the first provider with the CPU."""

from collections.abc import Sequence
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
from ortintrospect._process import Array, Feeds, Observation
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
        questions = [
            _Question(rules.OPTIMISER_DIFFERS, plain, optimised, "the plain graph", "the optimised graph")
        ]
        if self.runner.model.format == "ort":
            self._skip(questions.pop().title, "an .ort model is optimised already")
        if (first := next(iter(plain.providers))) != CPU and first in started:
            on_cpu = plain._replace(providers={CPU: {}})
            questions.append(_Question(rules.PROVIDER_DIFFERS, on_cpu, plain, "the CPU", first))
        sets = self._choose_inputs(ran)
        for question in questions:
            try:
                self._answer(question, sets)
            except BlockedError as error:
                self._skip(question.title, error.cause)

    def _choose_inputs(self, ran: Sequence[Feeds]) -> list[Feeds]:
        """Give a run that worked, and the same with other floats, bytes and texts.

        Other made-up integers are ones, because a fusion may rely on a mask that holds only ones and zeros.
        """
        made = [name for name in ran[0] if name not in self.given.arrays]
        data = [name for name in made if kind_of(ran[0][name]) in "fO" or ran[0][name].dtype == np.uint8]
        first = {**ran[0], **{name: np.ones_like(ran[0][name]) for name in made if name not in data}}
        others = other_values(first, data, [Range.PLAIN])
        # The list starts with positive floats, which the first run has, and goes on with both signs.
        signed = sorted(others, key=lambda feeds: not any(_has_negatives(feeds[name]) for name in data))
        return [first, *islice(signed, _MOST_OTHER_VALUES)]

    def _answer(self, question: _Question, sets: Sequence[Feeds]) -> None:
        comparison = ModelComparison(question.expected, question.actual, self.tolerance)
        expected = [comparison.run(question.expected, feeds) for feeds in sets]
        pairs = [
            (feeds, seen) for feeds, seen in zip(sets, expected, strict=True) if isinstance(seen, Observation)
        ]
        if not pairs:
            self._skip(question.title, f"{question.expected_name} {str(expected[0]).rstrip('.')}")
            return
        actual = [comparison.run(question.actual, feeds) for feeds, _ in pairs]
        compared, doubts, finding = 0, dict[str, Doubt](), None
        for (feeds, one), other in zip(pairs, actual, strict=True):
            if isinstance(other, OrtFailure):
                reason = f"on {self.given.describe(feeds)}, {question.actual_name} {str(other).rstrip('.')}"
                self._skip(question.title, reason)
                break
            if one.outputs is None or other.outputs is None:
                self._skip(question.title, "the outputs are too large")
                break
            verdict = comparison.compare(feeds, one.outputs, other.outputs)
            compared += len(verdict.doubts) < len(one.outputs)
            doubts.update(verdict.doubts)
            if verdict.divergence:
                found = self._finding(question, feeds, verdict)
                finding = found if finding is None or found.severity == "error" else finding
                if finding.severity == "error":
                    break
        for outputs, reason in describe_doubts(doubts, self.runner.model, question.expected_name):
            self._skip(f"{question.title}, for {outputs}", reason)
        if finding:
            self.report.add(finding)
        elif compared:
            agreement = f"{question.actual_name} gives the results of {question.expected_name}"
            self.report.done(f"{agreement}, on {count(compared, 'set')} of inputs")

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
        if is_edge(feeds) or found.is_on_non_finite or may_be_invalid or index is None:
            finding = replace(finding, severity="warning")
        expected, actual = (way._replace(files=self.sources) for way in (question.expected, question.actual))
        return replace(finding, reproduction=model_script(expected, actual, feeds, self.given, verdict))

    def _skip(self, what: str, reason: str) -> None:
        self.report.skip(Check.RUN_MODEL, reason, what=what)


def _has_negatives(array: Array) -> bool:
    return kind_of(array) == "f" and bool((array.astype(np.float64) < 0).any())
