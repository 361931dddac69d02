"""The faults of one op that are certain: each is seen again in a new process, then made small."""

from collections.abc import Iterator
from contextlib import suppress

from ortintrospect._fuzz import sessions, variations
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.faults import KernelFault
from ortintrospect._lint import run_rules as rules
from ortintrospect._runtime import Call, Declared
from ortintrospect._util import BlockedError
from ortintrospect.findings import Rule

_MOST_DOUBTS = 4  # faults that a new process did not show, after which no more are looked into
_SHRINKING_STEPS = 14


class ConfirmedFaults:
    """Keeps one fault for each rule. `on_sample` has the rules that showed on the user's own input."""

    def __init__(self) -> None:
        self.faults: dict[Rule, KernelFault] = {}
        self.on_sample: set[Rule] = set()
        self._set_aside: set[Rule] = set()  # Looking into these would show nothing new.
        self._doubts = 0

    @property
    def has_given_up(self) -> bool:
        return self._doubts >= _MOST_DOUBTS

    def add(self, fault: KernelFault | None, on_sample: bool = False) -> None:
        """For a fault that needs no confirming."""
        if fault is None:
            return
        may_be_harmless = fault.may_be_harmless or fault.rule in rules.MAY_BE_MEANT
        if on_sample and not may_be_harmless and fault.rule not in self.on_sample:
            self.on_sample.add(fault.rule)
            self.faults[fault.rule] = fault
        self.faults.setdefault(fault.rule, fault)

    def weigh(self, examiner: Examiner, quick: Examination) -> Examination:
        """Look into the new faults of a quick examination. Gives the best-founded outcome of its call."""
        if rules.DEPENDS_ON_EARLIER_RUNS in self.faults:
            self._set_aside.add(rules.RESULT_VARIES)
        if rules.UNINITIALISED_RESULT in self.faults:  # Adding zero to an output looks like not writing it.
            self._set_aside.add(rules.OUTPUT_NOT_WRITTEN)
        new = [fault for fault in quick.faults if fault.rule not in (*self.faults, *self._set_aside)]
        if not new or self.has_given_up:
            return quick
        is_plain = len(new) == 1 and new[0].rule is not rules.RESULT_VARIES
        if is_plain and (smallest := _shrink(examiner, new[0])):
            self.add(smallest)
            return quick
        outcome = examiner.confirm(quick.call)
        self.add_confirmed(examiner, outcome)
        if not outcome.faults and not self._blame_session(examiner, quick, outcome):
            self._doubts += 1
        return outcome

    def add_confirmed(self, examiner: Examiner, outcome: Examination, on_sample: bool = False) -> None:
        for fault in outcome.faults:
            refined, varies = None, fault.rule is rules.RESULT_VARIES
            with suppress(BlockedError):  # The fault stands, whatever happens to the calls that refine it.
                if varies:  # State in a static variable looks the same from here.
                    refined = sessions.check_history(examiner, [fault.call], Declared.SHAPES)
                elif fault.rule not in (self.on_sample if on_sample else self.faults):
                    refined = _shrink(examiner, fault)
            self.add(refined or fault, on_sample and not varies)

    def _blame_session(self, examiner: Examiner, quick: Examination, alone: Examination) -> bool:
        """For a call that is sound alone: an earlier call is to blame, or else the unknown shapes are."""
        call, declared = quick.call, examiner.declared
        was_only_slow = quick.failure and quick.failure.timed_out and alone.seconds > quick.seconds / 2
        if was_only_slow:
            if alone.result is None:  # It ended at the cap on memory, as the next one will.
                self._set_aside.add(rules.KERNEL_HANGS)
            return True
        unshaped = sessions.run_in_order(examiner, [call], declared) if declared is Declared.NOTHING else None
        if isinstance(unshaped, KernelFault):
            examiner.declared = Declared.SHAPES
            return True
        fault = None
        if quick.previous and quick.failure:
            if isinstance(
                found := sessions.run_in_order(examiner, [quick.previous, call], declared), KernelFault
            ):
                fault = found if found.earlier else None
        elif quick.result:
            fault = sessions.check_history(examiner, [call], declared)
        self.add(fault)
        return fault is not None


def confirm_smallest(examiner: Examiner, fault: KernelFault) -> KernelFault | None:
    """None if a new process does not show it."""
    return _shrink(examiner, fault) or _confirm(examiner, fault, fault.call)


def _confirm(examiner: Examiner, fault: KernelFault, call: Call) -> KernelFault | None:
    return next((other for other in examiner.confirm(call).faults if _is_same(fault, other)), None)


def _shrink(examiner: Examiner, fault: KernelFault) -> KernelFault | None:
    """The same fault on a smaller input, confirmed, if there is one."""
    if fault.rule is rules.KERNEL_HANGS:  # Each step would take the whole time limit.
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
        if any(_is_same(fault, other) for other in examiner.examine(call).faults):
            smallest = call
    return None if smallest is fault.call else _confirm(examiner, fault, smallest)


def _smaller(call: Call) -> Iterator[Call]:
    """All axes of one size shrink together, so shapes that agreed still do."""
    sizes = sorted({size for _, array in call.given() for size in array.shape if size > 1}, reverse=True)
    for size in sizes:
        axes = tuple(
            (i, axis) for i, array in call.given() for axis, n in enumerate(array.shape) if n == size
        )
        for new in dict.fromkeys((1, 2, size // 16, size // 2)):
            if 0 < new < size:
                yield variations.with_size(call, axes, new)


def _is_same(fault: KernelFault, other: KernelFault) -> bool:
    is_same_place = (fault.input, fault.output, fault.is_before) == (
        other.input,
        other.output,
        other.is_before,
    )
    return fault.rule is other.rule and is_same_place
