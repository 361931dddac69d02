"""Which releases of ONNX Runtime load a model, by inspecting it against what each has built in.

A problem counts against a release if the newest one does not have it too. So a model that is broken, or whose
library is not given, still gets an answer for the rest.
"""

import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ortintrospect._analysis import Step
from ortintrospect._features.check import contexts
from ortintrospect._features.check.inspection import GraphInspection
from ortintrospect._features.check.libraries import needs_for_model
from ortintrospect._features.check.versions import Version, release_for_types
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import Model, Node, lowest_ir_version
from ortintrospect._runtime import recorded
from ortintrospect._semantics import releases
from ortintrospect.library import Library

_CONTRIB = "com.microsoft"
_ALWAYS_LISTED = "Identity"  # Its kernels show that the CPU's are known.

_Place = tuple[str, str | None, str]  # of a problem: its rule, and its op and node if it has those


class _Floor(NamedTuple):
    """A release that the model needs."""

    release: int
    reason: str = ""  # words that follow "for"


class _PlainInspection(GraphInspection):
    """Spends no time on advice. It takes the doubts about a contrib op for errors, as most are."""

    def _unknown_op(self, node: Node) -> Problem:
        return Problem(rules.UNKNOWN_OP, "It is not built in.")

    def _add(self, problems: Iterable[Problem], op: str, step: Step) -> None:
        if step.node.domain == _CONTRIB and op != contexts.OP and not step.scope.is_dead:
            problems = (replace(each, sure=True) for each in problems)
        super()._add(problems, op, step)


class OldestRelease:
    """Finds what one model needs. `versions` are those that ORT checks, and `providers` the session's."""

    def __init__(
        self,
        model: Model,
        libraries: tuple[Library, ...],
        providers: Sequence[str],
        versions: Collection[Version],
    ) -> None:
        self._model, self._libraries, self._providers, self._versions = model, libraries, providers, versions
        self._names = {_ALWAYS_LISTED, *(name for ops in model.op_counts.values() for name in ops)}
        self._inspected: dict[int, dict[_Place, Problem]] = {}

    @property
    def release(self) -> int:
        """The oldest that loads the model. It is past the newest known one if none does."""
        return max(self._without_ir_version.release, self._of_ir_version.release)

    def describe(self) -> str:
        """Say which release the model needs, and why."""
        floors = (self._of_ir_version, self._without_ir_version)
        reasons = " and ".join(each.reason for each in floors if each.release == self.release)
        if self.release == min(recorded.limits()):
            return f"nothing was seen that needs a later ONNX Runtime than 1.{self.release}, the oldest known"
        text = f"it needs at least ONNX Runtime 1.{self.release}, for {reasons}"
        if self.release > releases.NEWEST:
            text = f"no ONNX Runtime up to 1.{releases.NEWEST} loads it, for {reasons}"
        for older in range(self._without_ir_version.release, min(self.release, releases.NEWEST + 1)):
            if ir_version := self.ir_version_for(older):
                return f"{text}. With IR version {ir_version}, it should load on 1.{older}"
        return text

    def ir_version_for(self, release: int) -> int | None:
        """Give the IR version with which the model would suit a release, if nothing else is in the way."""
        if release not in recorded.limits() or release < self._without_ir_version.release:
            return None
        newest, lowest = recorded.limits()[release].ir_version, lowest_ir_version(self._model).number
        return newest if lowest <= newest < self._model.ir_version and not self._errors(release) else None

    def explained(self, release: int, problem: Problem, op: str | None, nodes: Collection[str]) -> Problem:
        """Say of a problem that a release has which later one is free of it, if any is."""
        places = {(problem.rule.id, op, node) for node in nodes}
        if not places or release not in recorded.limits() or not places <= self._obstacles(release).keys():
            return problem
        first = self._first_without(places, after=release)
        return replace(
            problem,
            message=f"{problem.message} The node is sound, and needs ONNX Runtime 1.{first}.",
            remedy=f"Use ONNX Runtime 1.{first} or later, or export the model for this release.",
            sure=True,
        )

    @cached_property
    def _of_ir_version(self) -> _Floor:
        return self._highest(_floor_of(each) for each in self._versions if each.domain is None)

    @cached_property
    def _without_ir_version(self) -> _Floor:
        """What the opsets, the types, the libraries and the nodes need."""
        opsets = (_floor_of(each) for each in self._versions if each.domain is not None)
        types = _Floor(*release_for_types(self._model))
        floor = self._highest((*opsets, types, *self._of_libraries()))
        if floor.release > releases.NEWEST or not self._obstacles(floor.release):
            return floor
        first = self._first_without(None, after=floor.release)
        (_, op, node), problem = next(iter(self._obstacles(first - 1).items()))
        subject = f"its {op} node {node}" if op and node else "its graph"
        return _Floor(first, f"{subject} (in 1.{first - 1}: {problem.message.rstrip('.')})")

    def _highest(self, floors: Iterable[_Floor]) -> _Floor:
        return max((_Floor(min(recorded.limits())), *floors), key=lambda each: each.release)

    def _of_libraries(self) -> Iterator[_Floor]:
        for library in self._libraries:
            for need in needs_for_model(library, self._model):
                yield _Floor(
                    need.release, f"{library.name} (with {need.version_before}, {need.reason.rstrip('.')})"
                )

    def _first_without(self, places: Collection[_Place] | None, after: int) -> int:
        """Find the first later release without these obstacles, or without any. The newest has none."""

        def is_free(release: int) -> bool:
            found = self._obstacles(release)
            return not found if places is None else found.keys().isdisjoint(places)

        later = range(after + 1, releases.NEWEST + 1)
        return later[bisect.bisect_left(later, True, hi=len(later) - 1, key=is_free)]

    def _obstacles(self, release: int) -> dict[_Place, Problem]:
        """Give the errors that a release has, and the newest does not."""
        found = self._errors(release) if release < releases.NEWEST else {}
        return {place: each for place, each in found.items() if place not in self._errors(releases.NEWEST)}

    def _errors(self, release: int) -> dict[_Place, Problem]:
        if release not in self._inspected:
            catalog = recorded.catalog_at(release, self._libraries, self._names)
            inspection = _PlainInspection(self._model, catalog, self._providers)
            inspection.walk()
            for problem in inspection.definition_problems():
                inspection.problems.add(problem)
            self._inspected[release] = {
                (problem.rule.id, op, node): problem
                for problem, op, nodes in inspection.problems
                if problem.sure and problem.rule.severity == "error" and not problem.unknown_providers
                for node in nodes or [""]
            }
        return self._inspected[release]


def _floor_of(version: Version) -> _Floor:
    return _Floor(version.first_release() or releases.NEWEST + 1, f"its {version}")
