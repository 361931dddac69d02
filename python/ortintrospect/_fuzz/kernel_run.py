"""All that is tried on one kernel, in order."""

import random
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from ortintrospect import limits
from ortintrospect._fuzz import sessions, variations
from ortintrospect._fuzz.evidence import ConfirmedFaults
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.optionals import Omitter, Side
from ortintrospect._fuzz.search import Search
from ortintrospect._fuzz.templates import Template
from ortintrospect._lint import run_rules as rules
from ortintrospect._runtime import Call, Declared

# Elements of the larger inputs: past a small buffer, past a large one, and past 16 bits.
_LARGER = (300, 5_000, 70_000)
_LARGER_STRINGS = (70, 1_100)
_MOST_ENDINGS = 3  # in one kind of variation. More would be the same crash again.
_QUICK_SECONDS, _SLOW_SECONDS = 0.003, 0.2  # for one run


class Sample(NamedTuple):
    """The user's own call. If parts are made up there are several, and an error must show on each."""

    calls: Sequence[Call]
    is_fair: bool  # False: no choice of the made-up parts is sure to be one that the kernel must accept
    fixed: frozenset[int] = frozenset()  # the inputs that are real
    is_users_own: bool = False  # The user has asked for this very call, so it is not confined.


class KernelRun:
    def __init__(self, examiner: Examiner, evidence: ConfirmedFaults, rng: random.Random) -> None:
        self._examiner, self._evidence, self._rng = examiner, evidence, rng
        self._tried: dict[object, Examination] = {}
        self._refused: list[Template] = []  # samples, whose shapes may be right and whose values wrong
        self._is_own = False  # `base` is the user's own call
        self.base: Examination | None = None  # the call that works, which the others vary
        self.obstacle: Examination | None = None  # without one, the call that came closest
        self.working: list[Examination] = []
        self.needed: dict[Side, bool] = {}
        self.gaps: list[tuple[str, str]] = []  # what was not checked, and why

    def try_sample(self, sample: Sample) -> None:
        with self._examiner.runner.unconfined() if sample.is_users_own else nullcontext():
            outcomes = list(map(self._confirm_sample, sample.calls))
        shared = set.intersection(*({fault.rule for fault in each.faults} for each in outcomes))
        self.working += [outcome for outcome in outcomes if outcome.is_clean]
        self.obstacle = self.obstacle or outcomes[0]
        self._refused += [
            Template(outcome.call, sample.fixed) for outcome in outcomes[:1] if outcome.result is None
        ]
        if self.base is None:
            self.base = next((outcome for outcome in outcomes if outcome.result), None)
            self._is_own = self.base is not None and sample.is_fair
        for outcome in outcomes:
            own = [fault for fault in outcome.faults if sample.is_fair and fault.rule in shared]
            self._evidence.add_confirmed(self._examiner, replace(outcome, faults=own), on_sample=True)
            self._evidence.add_confirmed(self._examiner, outcome)  # The other faults are warnings.

    def _confirm_sample(self, call: Call) -> Examination:
        outcome, asked = self._examiner.confirm(call, is_sample=True), frozenset(call.kernel.constant_inputs)
        if outcome.has_loaded or asked <= call.constants:
            return outcome
        return self._examiner.confirm(replace(call, constants=call.constants | asked), is_sample=True)

    def search(self, starts: Sequence[Template], *, is_brief: bool = False) -> None:
        search = Search(self._examiner, self._evidence, self._rng)
        self.base = search.find(starts, self._refused, is_brief)
        self.working += [self.base] if self.base and self.base.is_clean else []
        self.obstacle = search.furthest or self.obstacle

    def survey(self) -> None:
        """Learn which optional parameters are needed, and which ranks work."""
        assert self.base
        self.needed = Omitter(self._examiner, self._evidence, self._rng, self.base).leave_out_each()
        for rank in range(limits.HIGHEST_RANK + 1):
            for call in variations.at_rank(self.base.call, rank):
                if (outcome := self._try(call)) is None or outcome.has_returned or outcome.faults:
                    break
        self._try_all(variations.disagreeing_shapes(self.base.call))

    def look_for_faults(self) -> None:
        assert self.base and self.base.result
        base = self.base.call
        self._vary(base, self._is_own)
        for call in variations.other_types(base, self._rng):
            if (outcome := self._try(call)) and outcome.result:
                self._try_all(variations.odd_sizes(call))
        self._try_all(variations.other_counts(base))
        for call in variations.other_modes(base):
            if (outcome := self._try(call)) and outcome.result:
                self._vary(call, is_own=False)
        if not self.base.result.was_fenced:
            self.gaps.append(
                (
                    "the bounds of tensors",
                    "they could not be fenced; is there a limit on addresses (ulimit -v)?",
                )
            )
        if self.base.result.outputs is None:
            self.gaps.append(("the results", "they are too large to compare"))
        if self._evidence.has_given_up:
            self.gaps.append(("some faults", "several showed once, and not again in a new process"))
        if not self._examiner.has_time:
            self.gaps.append(("some inputs", "the time for a kernel ran out; a longer timeout gives more"))

    def _vary(self, call: Call, is_own: bool) -> None:
        self._check_sessions(call, is_own)
        for kind in (variations.odd_sizes, variations.long_axes, variations.empty, variations.other_values):
            self._try_all(kind(call))

    def _try(self, call: Call) -> Examination | None:
        """None if the call would not reach this kernel, or there is no time."""
        if not (self._examiner.has_time and call.reaches_kernel):
            return None
        if (key := call.key) not in self._tried:
            self._tried[key] = outcome = self._evidence.weigh(self._examiner, self._examiner.examine(call))
            self.working += [outcome] if outcome.is_clean else []
        return self._tried[key]

    def _try_all(self, calls: Iterable[Call]) -> None:
        endings = 0
        for call in calls:
            outcome = self._try(call)
            if outcome and outcome.failure and outcome.failure.timed_out:
                endings += 1
            if outcome and any(fault.failure for fault in outcome.faults):
                endings += 1
            if endings >= _MOST_ENDINGS:
                return

    def _check_sessions(self, call: Call, is_own: bool) -> None:
        examiner, evidence = self._examiner, self._evidence
        first = self._try(call)
        if first is None or first.result is None or any(fault.failure for fault in first.faults):
            return
        if any(fault.rule is rules.WRITES_OUT_OF_BOUNDS for fault in first.faults):
            return  # Without a fence it would damage the heap, and the crash would be blamed on threads.
        other = self._with_new_values(call)
        large = self._find_larger(other)
        declared = Declared.RANKS
        if examiner.runner.open(call, declared) or (examiner.declared is Declared.SHAPES and not large):
            declared, large = Declared.SHAPES, None
        large = large if large and large.node(declared) == call.node(declared) else None
        is_steady = not first.faults and not evidence.faults.keys() & set(rules.MAY_BE_MEANT)
        if is_steady and examiner.has_time:
            fault = sessions.check_history(examiner, [*dict.fromkeys([call, other, large or call])], declared)
            evidence.add(fault, is_own and fault is not None and {fault.call, *fault.earlier} == {call})
            is_steady = fault is None
        if first.result.seconds > _SLOW_SECONDS * 5 or not examiner.has_time:
            self.gaps.append(("threads and the growth of memory", "the kernel is too slow"))
            return
        groups = [[call, other] * 2] if is_own or not large else []
        if large:
            groups.append([large, self._with_new_values(large), call, large])
        for calls in groups:
            if rules.NOT_THREAD_SAFE not in evidence.faults:
                fault = sessions.check_threads(examiner, calls, declared, is_steady)
                evidence.add(fault, is_own and fault is not None and fault.call is call)
        if first.result.seconds > _SLOW_SECONDS:
            self.gaps.append(("the growth of memory", "the kernel is too slow"))
        elif rules.MEMORY_GROWS not in evidence.faults:
            # An op that is meant to have state may be meant to collect it.
            evidence.add(sessions.check_growth(examiner, call), is_own and is_steady)
        if large and rules.MEMORY_GROWS not in evidence.faults and first.result.seconds <= _SLOW_SECONDS:
            evidence.add(sessions.check_growth(examiner, large, first_window=3))

    def _find_larger(self, call: Call) -> Call | None:
        """Tries ever larger inputs. Gives the largest that works and is quick enough to run many times."""
        for axes in variations.tied_axes(call):
            found = None
            for elements in _LARGER_STRINGS if call.has_strings else _LARGER:
                larger = variations.larger(call, axes, elements)
                if larger.size <= (found or call).size:
                    continue
                outcome = self._try(larger)
                if outcome is None or outcome.faults or (outcome.failure and outcome.failure.ending):
                    return found
                if outcome.result is None:  # These axes cannot grow, or not so far.
                    break
                if outcome.result.seconds > _QUICK_SECONDS:
                    return found or larger
                found = larger
            if found:
                return found
        return None

    def _with_new_values(self, call: Call) -> Call:
        """The call itself if no other values work."""
        for other in variations.with_new_values(call, self._rng):
            if (outcome := self._try(other)) and outcome.is_clean:
                return other
        return call
