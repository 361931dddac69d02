"""Comparing two sides call by call. A mismatch is reproduced in a new process, and its input is shrunk."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from ortintrospect._fuzz import variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.faults import FaultKind
from ortintrospect._fuzz.sides import Outcome, Side
from ortintrospect._fuzz.tolerance import Difference, Inputs, Rerun, excuse_near_ties, find_difference
from ortintrospect._process import Array, Outputs
from ortintrospect._runtime import first_difference, kind_of, not_finite, tiled
from ortintrospect.values import Tolerance

_SHRINKING_STEPS = 10
_MOST_UNREPRODUCED = 4  # mismatches, after which no more are looked into
_MOST_HANGS = 3


class MismatchKind(Enum):
    RESULT = auto()
    FAILS = auto()  # Only the expected side works.
    WORKS = auto()  # Only the actual side does.


class NotCompared(Enum):
    """Why a call was not compared."""

    EXPECTED_REFUSES = auto()
    EXPECTED_FAULTY = auto()
    EXPECTED_VARIES = auto()
    ACTUAL_FAILS = auto()  # where that is not a mismatch
    UNREPRODUCED = auto()  # A difference showed, but not again in a new process.
    UNKNOWN = auto()  # A side has no kernel for it, or passed one of our limits.


@dataclass(frozen=True, eq=False)
class Mismatch:
    """A call on which the two sides disagree."""

    kind: MismatchKind
    call: Call
    expected: Outcome
    actual: Outcome
    difference: Difference | None = None

    @property
    def is_on_edge(self) -> bool:
        """Whether it takes NaN, infinity or an empty tensor to show it."""
        has_edge = any(not array.size or any(not_finite(array, None)) for _, array in self.call.given())
        return has_edge or (self.difference is not None and self.difference.is_on_non_finite)

    def is_as_telling_as(self, other: "Mismatch") -> bool:
        aspects = [each.difference and each.difference.aspect for each in (self, other)]
        is_alike = aspects[0] is aspects[1] and bool(self.actual.fault) == bool(other.actual.fault)
        return self.kind is other.kind and is_alike and self.is_on_edge <= other.is_on_edge


@dataclass
class Comparison:
    """What comparing one kernel has shown."""

    compared: int = 0  # calls
    skipped: Counter[NotCompared] = field(default_factory=Counter)
    mismatches: dict[MismatchKind, Mismatch] = field(default_factory=dict)  # the most telling of each kind
    first_refusal: str | None = None  # of the expected side


@dataclass(frozen=True)
class Comparer:
    """Holds the results of `actual` against those of `expected`."""

    expected: Side
    actual: Side
    tolerance: Tolerance
    kinds: frozenset[MismatchKind] = frozenset({MismatchKind.RESULT})  # that count as mismatches
    allows_flips: bool = False  # as for `find_difference`
    ignores_loading: bool = False  # A node that no longer loads is known of already.
    witness: Side | None = None  # The expected side in another process, which must give the same.

    def compare(self, calls: Iterable[Call]) -> Comparison:
        """Compare the calls. All of them run on the expected side first, which then keeps its session."""
        found, expected = Comparison(), {call: self.expected.run(call) for call in calls}
        # With attributes under which one result has varied, another may repeat by chance.
        random = [call.attributes for call, outcome in expected.items() if outcome.varies]
        first = next((call for call, outcome in expected.items() if outcome.outputs is not None), None)
        if first and first.attributes not in random and not self.expected.repeats_itself(first):
            random = [call.attributes for call in expected]  # It is seldom random, so none can be trusted.
        hangs = 0
        for call, outcome in expected.items():
            if call.attributes in random:
                found.skipped[NotCompared.EXPECTED_VARIES] += 1
            elif hangs >= _MOST_HANGS or not self._is_worth_a_run(outcome, found):
                _skip(found, outcome)
            else:
                actual = self.actual.run(call)
                hangs += actual.fault is not None and actual.fault.kind is FaultKind.HANG
                self._compare_one(call, outcome, actual, found)
        return found

    def _is_worth_a_run(self, expected: Outcome, found: Comparison) -> bool:
        is_sought = MismatchKind.WORKS in self.kinds and MismatchKind.WORKS not in found.mismatches
        return expected.outputs is not None or (expected.refusal is not None and is_sought)

    def _compare_one(self, call: Call, expected: Outcome, actual: Outcome, found: Comparison) -> None:
        known = found.mismatches.get(MismatchKind.RESULT)
        if expected.outputs is not None and actual.outputs is not None and known and not known.is_on_edge:
            found.compared += 1  # No other call could say more.
            return
        mismatch = self._judge(call, expected, actual)
        if mismatch is None and (expected.outputs is None or actual.outputs is None):
            _skip(found, expected, actual)
            return
        known = found.mismatches.get(mismatch.kind) if mismatch else None
        if mismatch and (known is None or mismatch.is_on_edge < known.is_on_edge):
            confirmed = None
            if found.skipped[NotCompared.UNREPRODUCED] < _MOST_UNREPRODUCED:
                confirmed = self._confirm_smallest(mismatch)
            if confirmed is None:
                found.skipped[NotCompared.UNREPRODUCED] += 1
                return
            found.mismatches[confirmed.kind] = confirmed
        found.compared += 1

    def _judge(self, call: Call, expected: Outcome, actual: Outcome) -> Mismatch | None:
        if expected.outputs is not None and actual.outputs is not None:
            difference = self._difference(call, expected.outputs, actual.outputs)
            return Mismatch(MismatchKind.RESULT, call, expected, actual, difference) if difference else None
        kind = None
        if (
            expected.outputs is not None
            and actual.has_failed
            and (actual.has_loaded or not self.ignores_loading)
        ):
            kind = MismatchKind.FAILS
        elif expected.refusal is not None and actual.outputs is not None:
            kind = MismatchKind.WORKS
        return Mismatch(kind, call, expected, actual) if kind and kind in self.kinds else None

    def _difference(self, call: Call, expected: Outputs, actual: Outputs) -> Difference | None:
        def converted(side: Side, outputs: Outputs) -> Outputs:
            return _in_types_of(outputs, actual) if side.has_own_types else outputs

        def rerun_of(side: Side) -> Rerun:
            def rerun(inputs: Inputs) -> Outputs | None:
                outputs = side.compute(call.with_inputs(dict(enumerate(inputs)))).outputs
                return outputs and converted(side, outputs)

            return rerun

        reruns = rerun_of(self.expected), rerun_of(self.actual)
        wanted = converted(self.expected, expected)
        while difference := find_difference(
            wanted,
            actual,
            call.inputs,
            self.tolerance,
            reruns,
            allows_flips=self.allows_flips,
            scales=self.expected.scales,
        ):
            if not self.expected.takes_doubles:
                break
            if (excused := excuse_near_ties(difference, call.inputs, reruns[0])) is None:
                break
            wanted = [excused if place == difference.output else each for place, each in enumerate(wanted)]
        return difference

    def _confirm_smallest(self, mismatch: Mismatch) -> Mismatch | None:
        """Shrink the input and reproduce the mismatch in new processes. Returns None if that fails."""
        for call in dict.fromkeys([self._shrink(mismatch), mismatch.call]):
            expected = self.expected.confirm(call)
            again = self._judge(call, expected, self.actual.confirm(call))
            if again and again.kind is mismatch.kind and self._repeats(call, expected):
                return again
        return None

    def _repeats(self, call: Call, expected: Outcome) -> bool:
        """Whether the witness agrees. A library may draw a seed as it loads, or read the clock."""
        if self.witness is None or expected.outputs is None:
            return True
        again = self.witness.compute(call)  # It may refuse, as for a licence that has not begun by its clock.
        return not again.fault and first_difference(expected.outputs, again.outputs, call.size) is None

    def _shrink(self, mismatch: Mismatch) -> Call:
        if mismatch.actual.fault and mismatch.actual.fault.kind is FaultKind.HANG:
            return mismatch.call  # Each step would take the whole time limit.
        smallest, tried = mismatch, set[object]()
        while len(tried) < _SHRINKING_STEPS:
            call = next((each for each in _smaller(smallest) if each.key not in tried), None)
            if call is None:
                break
            tried.add(call.key)
            expected = self.expected.run(call)
            if expected.outputs is None and mismatch.kind is not MismatchKind.WORKS:
                continue
            found = self._judge(call, expected, self.actual.run(call))
            if found and found.is_as_telling_as(mismatch):
                smallest = found
        return smallest.call


def _skip(found: Comparison, expected: Outcome, actual: Outcome | None = None) -> None:
    reason = NotCompared.UNKNOWN
    if expected.refusal is not None:
        reason, found.first_refusal = NotCompared.EXPECTED_REFUSES, found.first_refusal or expected.refusal
    elif expected.fault:
        reason = NotCompared.EXPECTED_FAULTY
    elif expected.outputs is not None and actual and actual.has_failed:
        reason = NotCompared.ACTUAL_FAILS
    found.skipped[reason] += 1


def _smaller(mismatch: Mismatch) -> Iterator[Call]:
    """Give smaller calls: first just the worst element's inputs, which serves an elementwise op."""
    call, difference = mismatch.call, mismatch.difference
    largest = max((array.size for _, array in call.given()), default=0)
    if largest > 1:
        place = difference.place if difference else 0
        main = [(index, array) for index, array in call.given() if array.size == largest]
        yield call.with_inputs(
            {i: tiled([each.flat[place % largest]], each.dtype, (1,) * each.ndim) for i, each in main}
        )
    yield from variations.smaller(call)


def _in_types_of(outputs: Sequence[Array | None], model: Outputs) -> Outputs:
    """Convert each output to the type of its counterpart. Floats are rounded, and integers never changed."""
    converted: Outputs = []
    for array, other in zip(outputs, model, strict=False):
        if array is not None and other is not None and not array.size:  # An empty list has no type.
            array = np.empty(array.shape, other.dtype)
        elif array is not None and other is not None and "O" not in (kind_of(array), kind_of(other)):
            with np.errstate(all="ignore"):
                cast = array.astype(other.dtype)
            array = cast if kind_of(other) == "f" or cast.tolist() == array.tolist() else array
        converted.append(array)
    return converted
