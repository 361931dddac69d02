"""Confirming an op's faults: each is reproduced in a new process, and its input is shrunk."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ortintrospect._fuzz import repeated_runs, variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.faults import (
    MAY_BE_INTENDED,
    ElementsUnwritten,
    FaultKind,
    KernelFault,
    PaddingOverwritten,
    ProcessEnded,
    StrayAccess,
)
from ortintrospect._runtime import Declared
from ortintrospect._util import BlockedError

_MOST_UNREPRODUCED = 4  # faults that a new process did not show, after which no more are looked into
_MOST_PLACES = 8  # for one kind of fault in one op
_SHRINKING_STEPS = 14
_SEGFAULT = ProcessEnded("SIGSEGV", by_signal=True, on_release=False)


class ConfirmedFaults:
    """The faults of one op: for each kind and place in the code, the one on the most telling input."""

    def __init__(self) -> None:
        self.faults: list[KernelFault] = []
        self.has_given_up = False  # Some faults were seen and not looked into.
        self._examined: set[object] = set()  # quick faults, by all that tells them apart
        self._skipped_kinds: set[FaultKind] = set()  # Looking into these would show nothing new.
        self._unreproduced = 0

    @property
    def reads_garbage(self) -> bool:
        """Whether a result is known to hold what happened to be in memory."""
        is_unwritten = any(isinstance(fault.symptom, ElementsUnwritten) for fault in self.faults)
        return is_unwritten or self.has(FaultKind.UNINITIALISED_RESULT)

    @property
    def causes(self) -> list[KernelFault]:
        """The faults, without those that only echo another."""
        strays = [fault for fault in self.faults if isinstance(fault.symptom, StrayAccess) and fault.site]

        def is_echo(fault: KernelFault) -> bool:
            if fault.kind in MAY_BE_INTENDED:  # It comes and goes with the heap's contents, or with a race.
                return self.reads_garbage or self.has(FaultKind.RACES_WITHIN_CALL)
            if fault.kind is FaultKind.NOT_THREAD_SAFE and not fault.failure:
                return self.has(FaultKind.RACES_WITHIN_CALL)
            # The same stray access, so far off that it misses the fence too
            is_segfault = fault.kind is FaultKind.CRASH and fault.symptom == _SEGFAULT
            return is_segfault and any(
                each.site == fault.site and each.dullness <= fault.dullness for each in strays
            )

        return [fault for fault in self.faults if not is_echo(fault)]

    def has(self, *kinds: FaultKind) -> bool:
        return any(fault.kind in kinds for fault in self.faults)

    def add(self, fault: KernelFault | None, on_sample: bool = False) -> None:
        """Record a fault without reproducing it. It replaces a duller one at the same place."""
        if fault is None:
            return
        if on_sample and not (fault.may_be_harmless or fault.kind in MAY_BE_INTENDED):
            fault = replace(fault, on_sample=True, looks_valid=True)
        for index, known in enumerate(self.faults):
            if known.is_same_as(fault):
                self.faults[index] = min(known, fault, key=lambda each: each.dullness)
                return
        self.faults.append(fault)

    def confirm_new_faults(
        self, examiner: Examiner, quick: Examination, looks_valid: bool = False
    ) -> Examination:
        """Reproduce and record those faults of a quick examination that are new, or on a more telling input.

        Returns the more thorough examination of the same call if one was made, and otherwise `quick`.
        """
        if self.has(FaultKind.DEPENDS_ON_EARLIER_RUNS):
            self._skipped_kinds.add(FaultKind.RESULT_VARIES)
        # Adding zero to an output looks like not writing it.
        if self.has(FaultKind.UNINITIALISED_RESULT):
            self._skipped_kinds.add(FaultKind.OUTPUT_NOT_WRITTEN)
        new = list(filter(self.is_new, (replace(fault, looks_valid=looks_valid) for fault in quick.faults)))
        if not new:
            return quick
        is_plain = len(new) == 1 and new[0].kind is not FaultKind.RESULT_VARIES
        if is_plain and (smallest := _shrink(examiner, new[0])):
            self.add(smallest)
            self._examined.add(_signature(new[0]))
            return quick
        outcome = examiner.confirm(quick.call)
        self.add_confirmed(examiner, outcome, looks_valid=looks_valid, seen_before=quick.faults)
        if outcome.faults or self._find_cause_in_session(examiner, quick, outcome):
            self._examined.update(map(_signature, new))
        else:
            self._unreproduced += 1
        return outcome

    def is_new(self, fault: KernelFault) -> bool:
        """Whether a quick fault is worth the new process that confirms it."""
        if fault.kind in self._skipped_kinds or _signature(fault) in self._examined:
            return False
        # Only a thorough examination finds the place of a small overrun.
        if not isinstance(fault.symptom, PaddingOverwritten) and self._knows(fault):
            return False
        places = sum(known.kind is fault.kind for known in self.faults)
        if self._unreproduced >= _MOST_UNREPRODUCED or (places >= _MOST_PLACES and not fault.looks_valid):
            self.has_given_up = True
            return False
        return True

    def _knows(self, fault: KernelFault) -> bool:
        return any(known.is_same_as(fault) and known.dullness <= fault.dullness for known in self.faults)

    def add_confirmed(
        self,
        examiner: Examiner,
        outcome: Examination,
        *,
        on_sample: bool = False,
        looks_valid: bool = False,
        seen_before: Sequence[KernelFault] = (),
    ) -> None:
        """Record the faults of an examination in a new process, each with its smallest input.

        On a generated input, one that is not among those `seen_before` must show a second time.
        """
        for fault in outcome.faults:
            varies = fault.kind is FaultKind.RESULT_VARIES
            fault = replace(fault, on_sample=on_sample and not varies, looks_valid=looks_valid or on_sample)
            if self._knows(fault):
                continue
            is_proven = on_sample or fault.kind is FaultKind.HANG or any(map(fault.is_same_as, seen_before))
            refined: KernelFault | None = fault
            with suppress(BlockedError):  # The fault stands, whatever happens to the calls that refine it.
                if varies:  # State in a static variable looks the same from here.
                    refined = repeated_runs.check_history(examiner, [fault.call], Declared.SHAPES) or fault
                elif is_proven:
                    refined = _shrink(examiner, fault) or fault
                else:
                    refined = confirm_smallest(examiner, fault)
            self.has_given_up |= refined is None
            self.add(refined and replace(refined, on_sample=False), fault.on_sample)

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


class IgnoredFaults(ConfirmedFaults):
    """For a search that wants only a working call. No time is spent on the faults that it meets."""

    def confirm_new_faults(
        self, examiner: Examiner, quick: Examination, looks_valid: bool = False
    ) -> Examination:
        return quick

    def add_confirmed(self, examiner: Examiner, outcome: Examination, **_: object) -> None:
        pass


def _signature(fault: KernelFault) -> object:
    """Give all that tells two quick faults apart. Without a place, another mode may mean other code."""
    where = fault.site or (fault.input, fault.output, tuple(fault.call.attributes.items()))
    return fault.kind, where, fault.looks_valid


def confirm_smallest(examiner: Examiner, fault: KernelFault) -> KernelFault | None:
    """Shrink the fault's input and reproduce it in a new process. Returns None if it does not reproduce."""
    return _shrink(examiner, fault) or _confirm(examiner, fault, fault.call)


def _confirm(examiner: Examiner, fault: KernelFault, call: Call) -> KernelFault | None:
    found = _find(fault, examiner.confirm(call))
    return found and replace(found, looks_valid=fault.looks_valid)


def _find(fault: KernelFault, outcome: Examination) -> KernelFault | None:
    """Find the same fault, about the same tensor, among those of another call."""
    same = filter(fault.is_same_as, outcome.faults)
    wanted = fault.input, fault.output, fault.is_before_start
    return next((each for each in same if (each.input, each.output, each.is_before_start) == wanted), None)


def _shrink(examiner: Examiner, fault: KernelFault) -> KernelFault | None:
    """Find the same fault on a smaller input, and reproduce that. Returns None if there is none."""
    if fault.kind is FaultKind.HANG:  # Each step would take the whole time limit.
        return None
    if fault.looks_valid and not fault.on_sample and fault.call.has_integers:  # Indices would no longer fit.
        return None
    confirmed, tried = None, set[object]()
    if (ones := variations.smallest(fault.call)) is not fault.call:  # This mostly works.
        confirmed = _confirm(examiner, fault, ones)
        tried.add(ones.key)
    start = smallest = ones if confirmed else fault.call
    while len(tried) < _SHRINKING_STEPS and examiner.has_time:
        candidates = itertools.chain(variations.simpler(smallest), variations.smaller(smallest))
        if (call := next((each for each in candidates if each.key not in tried), None)) is None:
            break
        tried.add(call.key)
        if _find(fault, examiner.examine(call)):
            smallest = call
    return confirmed if smallest is start else _confirm(examiner, fault, smallest) or confirmed
