"""Confirming an op's faults: each is reproduced in a new process, and its input is shrunk."""

from collections.abc import Iterator
from contextlib import suppress

from ortintrospect._fuzz import repeated_runs, variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.faults import MAY_BE_INTENDED, FaultKind, KernelFault
from ortintrospect._runtime import Declared
from ortintrospect._util import BlockedError

_MOST_UNREPRODUCED = 4  # faults that a new process did not show, after which no more are looked into
_SHRINKING_STEPS = 14


class ConfirmedFaults:
    """The faults of one op, one of each kind. `on_sample` has the kinds that showed on the user's input."""

    def __init__(self) -> None:
        self.by_kind: dict[FaultKind, KernelFault] = {}
        self.on_sample: set[FaultKind] = set()
        self._skipped_kinds: set[FaultKind] = set()  # Looking into these would show nothing new.
        self._unreproduced = 0

    @property
    def has_given_up(self) -> bool:
        return self._unreproduced >= _MOST_UNREPRODUCED

    def add(self, fault: KernelFault | None, on_sample: bool = False) -> None:
        """Record a fault without reproducing it. One on the user's input replaces another of its kind."""
        if fault is None:
            return
        may_be_harmless = fault.may_be_harmless or fault.kind in MAY_BE_INTENDED
        if on_sample and not may_be_harmless and fault.kind not in self.on_sample:
            self.on_sample.add(fault.kind)
            self.by_kind[fault.kind] = fault
        self.by_kind.setdefault(fault.kind, fault)

    def confirm_new_faults(self, examiner: Examiner, quick: Examination) -> Examination:
        """Reproduce and record those faults of a quick examination whose kinds are new.

        Returns the more thorough examination of the same call if one was made, and otherwise `quick`.
        """
        if FaultKind.DEPENDS_ON_EARLIER_RUNS in self.by_kind:
            self._skipped_kinds.add(FaultKind.RESULT_VARIES)
        # Adding zero to an output looks like not writing it.
        if FaultKind.UNINITIALISED_RESULT in self.by_kind:
            self._skipped_kinds.add(FaultKind.OUTPUT_NOT_WRITTEN)
        new = [fault for fault in quick.faults if fault.kind not in (*self.by_kind, *self._skipped_kinds)]
        if not new or self.has_given_up:
            return quick
        is_plain = len(new) == 1 and new[0].kind is not FaultKind.RESULT_VARIES
        if is_plain and (smallest := _shrink(examiner, new[0])):
            self.add(smallest)
            return quick
        outcome = examiner.confirm(quick.call)
        self.add_confirmed(examiner, outcome)
        if not outcome.faults and not self._find_cause_in_session(examiner, quick, outcome):
            self._unreproduced += 1
        return outcome

    def add_confirmed(self, examiner: Examiner, outcome: Examination, on_sample: bool = False) -> None:
        """Record the faults of an examination in a new process, each with its smallest input."""
        for fault in outcome.faults:
            refined, varies = None, fault.kind is FaultKind.RESULT_VARIES
            with suppress(BlockedError):  # The fault stands, whatever happens to the calls that refine it.
                if varies:  # State in a static variable looks the same from here.
                    refined = repeated_runs.check_history(examiner, [fault.call], Declared.SHAPES)
                elif fault.kind not in (self.on_sample if on_sample else self.by_kind):
                    refined = _shrink(examiner, fault)
            self.add(refined or fault, on_sample and not varies)

    def _find_cause_in_session(self, examiner: Examiner, quick: Examination, alone: Examination) -> bool:
        """Explain a fault that showed only in the shared session, and say whether that succeeded.

        The cause may be a short time limit, the shapes that the session does not declare, or an earlier call.
        """
        call, declared = quick.call, examiner.declared
        was_only_slow = quick.failure and quick.failure.timed_out and alone.seconds > quick.seconds / 2
        if was_only_slow:
            if alone.result is None:  # It ended at the cap on memory, as the next one will.
                self._skipped_kinds.add(FaultKind.HANG)
            return True
        if declared is Declared.NOTHING:
            without_shapes = repeated_runs.run_in_order(examiner, [call], declared)
            if isinstance(without_shapes, KernelFault):
                examiner.declared = Declared.SHAPES
                return True
        fault = None
        if quick.previous and quick.failure:
            found = repeated_runs.run_in_order(examiner, [quick.previous, call], declared)
            if isinstance(found, KernelFault) and found.earlier:
                fault = found
        elif quick.result:
            fault = repeated_runs.check_history(examiner, [call], declared)
        self.add(fault)
        return fault is not None


def confirm_smallest(examiner: Examiner, fault: KernelFault) -> KernelFault | None:
    """Shrink the fault's input and reproduce it in a new process. Returns None if it does not reproduce."""
    return _shrink(examiner, fault) or _confirm(examiner, fault, fault.call)


def _confirm(examiner: Examiner, fault: KernelFault, call: Call) -> KernelFault | None:
    return next((other for other in examiner.confirm(call).faults if fault.matches(other)), None)


def _shrink(examiner: Examiner, fault: KernelFault) -> KernelFault | None:
    """Find the same fault on a smaller input, and reproduce that. Returns None if there is none."""
    if fault.kind is FaultKind.HANG:  # Each step would take the whole time limit.
        return None
    smallest, tried = fault.call, set[object]()
    ones = smallest.with_shapes({i: tuple(min(n, 1) for n in array.shape) for i, array in smallest.given()})
    if ones.size < smallest.size:  # This mostly works, and then nothing is smaller.
        if found := _confirm(examiner, fault, ones):
            return found
        tried.add(ones.shapes)
    while len(tried) < _SHRINKING_STEPS and examiner.has_time:
        call = next((each for each in _smaller(smallest) if each.shapes not in tried), None)
        if call is None:
            break
        tried.add(call.shapes)
        if any(fault.matches(other) for other in examiner.examine(call).faults):
            smallest = call
    return None if smallest is fault.call else _confirm(examiner, fault, smallest)


def _smaller(call: Call) -> Iterator[Call]:
    """Give smaller calls. All axes of one size shrink together, so that shapes that agreed still do."""
    sizes = sorted({size for _, array in call.given() for size in array.shape if size > 1}, reverse=True)
    for size in sizes:
        axes = tuple(
            (i, axis) for i, array in call.given() for axis, n in enumerate(array.shape) if n == size
        )
        for new in dict.fromkeys((1, 2, size // 16, size // 2)):
            if 0 < new < size:
                yield variations.with_size(call, axes, new)
