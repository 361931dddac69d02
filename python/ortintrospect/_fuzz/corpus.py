"""Running mutants in batches: keeping those that reach new code, and confirming the faults that they show.

Breakpoints only choose the calls. A fault counts when a process without any has shown it again.
"""

import itertools
import math
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from ortintrospect._binary import MachineCode
from ortintrospect._fuzz import call_traits, faults
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.confirming import ConfirmedFaults, confirm_smallest
from ortintrospect._fuzz.coverage import Clues, Coverage
from ortintrospect._fuzz.examiner import Examiner
from ortintrospect._fuzz.faults import MAY_BE_INTENDED, FaultKind, KernelFault, SkippedTrial
from ortintrospect._fuzz.mutations import Move, MoveKind, Mutant
from ortintrospect._fuzz.runaway import check_runaway
from ortintrospect._process import CallEnd, Layout, Observation, TriedCalls
from ortintrospect._runtime import OrtFailure
from ortintrospect._util import BlockedError
from ortintrospect.limits import MIB
from ortintrospect.values import Value

BATCH = 20  # calls in one request
# Effort is counted rather than timed, so that every machine makes the same calls. A call on numbers costs 1.
_STRINGS_COST, _LOAD_COST, _ENDING_COST, _TIMEOUT_COST = 4, 4, 40, 500
_HEAVY_WORK = 64 * MIB  # A call with more costs 1 for each MiB, up to the cost of a timeout.
_MOST_UNGUIDED = 64  # calls that are kept without coverage
_MOST_ODD_RESULTS = 2  # that are looked into. The kernel may be random.
_MOST_RUNAWAY_CHECKS = 3
_MOST_SIGNED = 3  # calls that are repeated for each input


@dataclass(eq=False)
class Find:
    """A call that was the first to reach some blocks."""

    mutant: Mutant
    end: CallEnd
    output_size: int = 0  # elements
    hits: list[int] = field(default_factory=list)
    picks: int = 0  # how often it was mutated at random

    def as_parent(self) -> Mutant:
        return Mutant(self.mutant.call, looks_valid=self.mutant.looks_valid and self.end is CallEnd.RETURNED)


class Corpus:
    """All that the search of one kernel has learnt. Several workers may add to it at once."""

    def __init__(self, code: MachineCode | None) -> None:
        self.coverage = Coverage(code) if code else None
        self.finds: list[Find] = []
        self.calls = 0
        self.slowest_start = 0.0  # seconds, with the making of its session
        self.most_work = _HEAVY_WORK  # as `TriedCalls.work` counts it, of a call that costs nothing extra
        self.tried: set[int] = set()  # the hashes of the calls' keys
        self.uses = Counter[Move]()
        self.failures = Counter[Move]()  # the uses that were costly, and showed nothing new
        self.working_values: dict[str, dict[Value, None]] = {}  # that we gave each attribute, in order
        self.skipped_trials: set[SkippedTrial] = set()
        self.faults_seen: set[object] = set()
        self.odd_results = self.runaway_checks = 0

    @property
    def working(self) -> list[Find]:
        return [find for find in self.finds if find.end is CallEnd.RETURNED]

    def clues(self, find: Find) -> Clues:
        return self.coverage.clues(find.hits) if self.coverage else Clues()


class MutantRunner:
    """Runs mutants in one worker. It adds finds to the corpus, and faults to `confirmed`."""

    def __init__(self, corpus: Corpus, examiner: Examiner, confirmed: ConfirmedFaults) -> None:
        self._corpus, self._examiner, self._confirmed = corpus, examiner, confirmed
        self._runner = examiner.runner
        self._breakpoints_set = 0  # in the present process, as `Coverage.breakpoints` counts them
        # The two have a budget each, so that a few slow calls do not use up that of the many quick ones.
        self.effort = 0  # of calls, sessions and processes
        self.delay = 0  # in the same units, of timeouts and heavy work
        self._signed: dict[Move, list[Mutant]] = {}  # a few that have returned, by their last move

    def start(self, mutant: Mutant) -> Find:
        """Run a call that a search starts from, and keep it however it ends: a mutant may do better."""
        corpus, runner = self._corpus, self._runner
        if corpus.coverage and not corpus.finds:
            if (hits := runner.hits_without_the_op(mutant.call, self._new_breakpoints())) is None:
                corpus.coverage = None
            else:
                corpus.coverage.ignore(hits)
        find = Find(mutant, CallEnd.REFUSED)
        corpus.tried.add(hash(mutant.call.key))
        with suppress(BlockedError):
            result = self._send([mutant.call], Layout.AT_START, self._examiner.clock.hang_limit(mutant.call))
            if isinstance(result, TriedCalls):
                find.end, corpus.slowest_start = result.ends[0], max(corpus.slowest_start, runner.seconds)
                corpus.most_work = max(corpus.most_work, 2 * result.work)  # It may have a large workspace.
                self._follow_hits(find, result)
            has_crashed = not result.timed_out if isinstance(result, OrtFailure) else result.fault_place
            if has_crashed and mutant.looks_valid:
                # It works without breakpoints, so the library takes their signal or reads its own code.
                corpus.coverage, find.end = None, CallEnd.RETURNED
                runner.restart()
        corpus.finds.append(find)
        return find

    def is_new(self, mutant: Mutant) -> bool:
        """Whether a mutant reaches the kernel, and has not been asked about before."""
        if (key := hash(mutant.call.key)) in self._corpus.tried:
            return False
        self._corpus.tried.add(key)
        return bool(mutant.moves) or mutant.call.reaches_kernel  # No move changes a type.

    def run_some(self, waiting: deque[Mutant], layout: Layout = Layout.AT_START) -> None:
        """Run and remove the first mutants, up to one that needs attention."""
        # What a sanitizer prints must be about one call.
        batch = list(itertools.islice(waiting, 1 if self._runner.file.preload else BATCH))
        try:
            result = self._send([mutant.call for mutant in batch], layout, self._seconds)
        except BlockedError:  # Nothing says which of them was.
            self._corpus.skipped_trials.add(SkippedTrial.BLOCKED_MUTANTS)
            self._corpus.failures.update(move for _ in batch for move in waiting.popleft().moves)
            self.delay += _TIMEOUT_COST
            return
        done = [waiting.popleft() for _ in range(_count_tried(result, len(batch)))]
        self._corpus.uses.update(move for mutant in done for move in mutant.moves)
        if isinstance(result, TriedCalls):
            self._note_ends(done, result)
            self._corpus.failures.update(done[-1].moves if result.work > self._corpus.most_work else ())
        if self._look_for_fault(done[-1], result):
            _drop_family(done[-1], waiting)
        if isinstance(result, TriedCalls):
            find = Find(done[-1], result.ends[-1], _output_size(result))
            self._follow_hits(find, result)
            self._corpus.finds += [find] if find.hits else []

    def look_before_tables(self) -> None:
        """Repeat some calls that may have a negative index, with a guard before the constructor's blocks.

        A session's blocks otherwise have theirs after them, and such an index reaches no new code.
        """
        waiting, self._signed = deque(itertools.chain(*self._signed.values())), {}
        while waiting:
            self.run_some(waiting, Layout.HEAP_AT_START)

    @property
    def _seconds(self) -> float:
        """The time limit for one step of a mutant. Exceeding it is no proof of a hang."""
        return max(self._examiner.clock.mutant_limit, 3 * self._corpus.slowest_start)

    def _new_breakpoints(self) -> list[int]:
        if self._corpus.coverage is None:
            return []
        since = self._breakpoints_set if self._runner.has_breakpoints else 0
        breakpoints, self._breakpoints_set = self._corpus.coverage.breakpoints(since)
        return breakpoints

    def _send(self, calls: list[Call], layout: Layout, seconds: float) -> TriedCalls | OrtFailure:
        examiner, runner, corpus = self._examiner, self._runner, self._corpus
        is_steady = not (self._confirmed.reads_garbage or self._confirmed.has(*MAY_BE_INTENDED))
        compares = is_steady and corpus.odd_results < _MOST_ODD_RESULTS
        result = runner.try_calls(
            calls, examiner.declared, seconds, layout, self._new_breakpoints(), compares, corpus.most_work
        )
        tried = calls[: _count_tried(result, len(calls))]
        corpus.calls += len(tried)
        sessions = [call.model_key(examiner.declared) for call in tried]
        self.effort += sum(_STRINGS_COST if call.has_strings else 1 for call in tried)
        self.effort += _LOAD_COST * len(list(itertools.groupby(sessions)))
        if isinstance(result, TriedCalls) and result.work > corpus.most_work:
            self.delay += min(result.work // MIB, _TIMEOUT_COST)
        if isinstance(result, OrtFailure):
            self.effort += _ENDING_COST
            self.delay += _TIMEOUT_COST if result.timed_out else 0
        return result

    def _note_ends(self, mutants: list[Mutant], result: TriedCalls) -> None:
        """Note the attribute values that have worked. Without coverage, calls with those are the finds."""
        corpus = self._corpus
        for mutant, end in zip(mutants, result.ends, strict=True):
            names = [str(move.target) for move in mutant.moves if move.kind is MoveKind.ATTRIBUTE]
            for name, value in mutant.call.attributes.items():
                if name in names and end is CallEnd.RETURNED:
                    corpus.working_values.setdefault(name, {})[value] = None
            if end is CallEnd.RETURNED and mutant.moves and mutant.moves[-1].kind is MoveKind.VALUES:
                self._keep_if_signed(mutant)
            is_promising = end is CallEnd.RETURNED and (mutant.looks_valid or len(mutant.moves) == len(names))
            if corpus.coverage is None and is_promising and len(corpus.finds) < _MOST_UNGUIDED:
                corpus.finds.append(Find(mutant, end))

    def _keep_if_signed(self, mutant: Mutant) -> None:
        move = mutant.moves[-1]
        kept, array = self._signed.setdefault(move, []), mutant.call.inputs[cast(int, move.target)]
        if len(kept) < _MOST_SIGNED and array is not None and call_traits.may_index_below_zero(array):
            kept.append(mutant)

    def _follow_hits(self, find: Find, first: TriedCalls) -> None:
        """Note the blocks that a call has reached, and run it again to see them in the functions it entered.

        The constructor then has its heap's guards on the other side.
        """
        coverage, result = self._corpus.coverage, cast(TriedCalls | OrtFailure, first)
        with suppress(BlockedError):
            while coverage and isinstance(result, TriedCalls) and (hits := coverage.not_reached(result.hits)):
                find.hits += hits
                if not coverage.add(hits):
                    return
                result = self._send([find.mutant.call], Layout.HEAP_AT_START, self._seconds)
                self._look_for_fault(find.mutant, result)

    # Faults

    def _look_for_fault(self, mutant: Mutant, result: TriedCalls | OrtFailure) -> bool:
        """Confirm a new fault of the last call of a batch. Returns whether anything went wrong."""
        corpus, failure, call = self._corpus, _failure_in(result), mutant.call
        if isinstance(result, TriedCalls) and result.fault_place:
            if (place := (result.fault_place, mutant.looks_valid)) not in corpus.faults_seen:
                corpus.faults_seen.add(place)
                self._confirm(self._with_patience(call), None, mutant.looks_valid)
            return True
        has_ended = failure is not None and failure.spoils_the_process
        if has_ended:
            call = self._with_patience(call)
        is_capped = failure is not None and (failure.timed_out or failure.is_out_of_memory)
        fault = None if is_capped and self._runs_away(call) else self._fault_in(call, result)
        if (
            fault
            and (key := (fault.kind, fault.site or (fault.input, fault.output), mutant.looks_valid))
            not in corpus.faults_seen
        ):
            corpus.faults_seen.add(key)
            self._confirm(call, replace(fault, looks_valid=mutant.looks_valid), mutant.looks_valid)
        elif fault or has_ended:
            corpus.failures.update(mutant.moves)
        elif isinstance(result, TriedCalls) and result.is_odd:
            corpus.odd_results += 1
            self._confirm(call, None, mutant.looks_valid)
        return bool(fault or has_ended)

    def _with_patience(self, call: Call) -> Call:
        """Mark a call that may rightly take long or need much memory."""
        first = next((find.mutant.call for find in self._corpus.working), None)
        return replace(call, may_be_slow=call_traits.has_large_numbers(call, first))

    def _fault_in(self, call: Call, result: TriedCalls | OrtFailure) -> KernelFault | None:
        runner, seconds = self._runner, self._seconds
        if failure := _failure_in(result):
            found = faults.from_failure(call, failure, seconds, runner.file)
            return found if found and _counts(found) else None
        assert isinstance(result, TriedCalls) and isinstance(result.last, Observation)
        printed = faults.from_sanitizer(call, OrtFailure(None, "", runner.printed))
        return printed or next(faults.from_observation(call, result.last), None)

    def _confirm(self, call: Call, seen: KernelFault | None, looks_valid: bool) -> None:
        """Examine a call in a process without breakpoints, and record its faults."""
        examiner, confirmed = self._examiner, self._confirmed
        if seen and not confirmed.is_new(seen):
            return
        self._runner.restart()
        try:
            is_located = seen is not None and (seen.place is not None or seen.kind is FaultKind.HANG)
            if seen and is_located and (smallest := confirm_smallest(examiner, seen)):
                confirmed.add(smallest)
            elif not (seen and seen.kind is FaultKind.HANG):  # Its cause may be another, or show only now.
                outcome = examiner.confirm(call)
                outcome.faults = list(filter(_counts, outcome.faults))
                confirmed.add_confirmed(examiner, outcome, looks_valid=looks_valid)
        except BlockedError:
            self._corpus.skipped_trials.add(SkippedTrial.BLOCKED_MUTANTS)
        self._runner.restart()

    def _runs_away(self, call: Call) -> bool:
        """Whether a call that was stopped by a cap fills memory by its contents. If so, record it."""
        corpus, confirmed = self._corpus, self._confirmed
        if call.may_be_slow or not corpus.working:
            return False
        if not confirmed.has(FaultKind.MEMORY_RUNS_AWAY) and corpus.runaway_checks < _MOST_RUNAWAY_CHECKS:
            corpus.runaway_checks += 1
            confirmed.add(check_runaway(self._examiner, call, [find.mutant.call for find in corpus.working]))
        return confirmed.has(FaultKind.MEMORY_RUNS_AWAY)


def _counts(fault: KernelFault) -> bool:
    """Whether a mutant's fault is one. An attribute may ask for chance, and broken text may stay broken."""
    if fault.kind is FaultKind.OUTPUT_NOT_UTF8:
        return call_traits.has_valid_text(fault.call)
    return fault.kind not in MAY_BE_INTENDED


def _output_size(result: TriedCalls) -> int:
    shapes = result.last.shapes if isinstance(result.last, Observation) else []
    return sum(math.prod(shape) for shape in shapes if shape is not None)


def _count_tried(result: TriedCalls | OrtFailure, sent: int) -> int:
    if isinstance(result, TriedCalls):
        return len(result.ends)
    return min(result.ending.trial + 1, sent) if result.ending else 1


def _failure_in(result: TriedCalls | OrtFailure) -> OrtFailure | None:
    """Give how the last call that was tried has failed, if it has."""
    if isinstance(result, OrtFailure):
        return result
    last = result.last
    return None if isinstance(last, Observation) else OrtFailure(None, last.message, "", last.damage)


def _drop_family(faulty: Mutant, waiting: deque[Mutant]) -> None:
    """Drop the mutants that share the attributes with which an otherwise unchanged call has gone wrong."""
    if faulty.moves and all(move.kind is MoveKind.ATTRIBUTE for move in faulty.moves):
        while waiting and waiting[0].call.attributes is faulty.call.attributes:
            waiting.popleft()
