"""All that is tried on one kernel, in order: finding a call that works, then varying it to find faults."""

import itertools
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from ortintrospect import limits
from ortintrospect._analysis import ShapeFunctions
from ortintrospect._binary import MachineCode
from ortintrospect._fuzz import guesses, repeated_runs, variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.confirming import ConfirmedFaults
from ortintrospect._fuzz.corpus import Corpus
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.examples import Sample
from ortintrospect._fuzz.exploring import GuidedSearch
from ortintrospect._fuzz.faults import (
    MAY_BE_INTENDED,
    FaultKind,
    KernelFault,
    MemoryCapReached,
    OutputNeverMade,
    SkippedTrial,
)
from ortintrospect._fuzz.guesses import Template
from ortintrospect._fuzz.mutations import Mutant
from ortintrospect._fuzz.optional_values import OptionalValues, Position
from ortintrospect._fuzz.runner import Runner
from ortintrospect._fuzz.search import Search
from ortintrospect._fuzz.vocabularies import with_vocabularies
from ortintrospect._process import Repeated
from ortintrospect._runtime import Declared
from ortintrospect._semantics import CUDA, arity
from ortintrospect._util import BlockedError
from ortintrospect.values import Value

# Elements of the larger inputs: past a small buffer, past a large one, and past 16 bits.
_LARGER = (300, 5_000, 70_000)
_LARGER_STRINGS = (70, 1_100)
_MOST_TIMEOUTS = 3  # in one kind of variation
_MOST_REFUSALS = 4  # different ones, that are repeated to find a leak
_MOST_VOCABULARIES = 2  # with which a working call is searched for
_MOST_ADOPTED = 3  # mutants that are tried as the call that works
_MOST_NEIGHBOURS = 12  # attributes that are changed for other nodes
_MOST_RACED = 3  # large calls that are repeated to find a race inside one
_QUICK_SECONDS, _SLOW_SECONDS = 0.003, 0.2  # for one run

# A call with one of these faults is not run without a fence.
_HARMFUL = {
    FaultKind.CRASH,
    FaultKind.HANG,
    FaultKind.READS_OUT_OF_BOUNDS,
    FaultKind.WRITES_OUT_OF_BOUNDS,
    FaultKind.SANITIZER_REPORT,
}
# With one of these, two runs of a call may differ for no further reason.
_UNSTEADY = {FaultKind.OUTPUT_NOT_WRITTEN, FaultKind.UNINITIALISED_RESULT, *MAY_BE_INTENDED}


class KernelRun:
    """The trials of one kernel.

    `try_sample` or `search` finds `base`, which `survey`, `look_for_faults` and `explore` then vary.
    """

    def __init__(self, examiner: Examiner, confirmed: ConfirmedFaults, rng: random.Random) -> None:
        self._examiner, self._confirmed, self._rng = examiner, confirmed, rng
        self._tried: dict[object, Examination] = {}
        self._refused: list[Template] = []  # samples, whose shapes may be right and whose values wrong
        self._samples: list[Call] = []  # that work
        self._base_is_sample = False  # `base` is the user's call, with inputs that are known to be valid
        self.base: Examination | None = None  # the call that works, which the others vary
        self.closest: Examination | None = None  # without one, the call that came closest
        self.working: list[Examination] = []
        self.needed: dict[Position, bool] = {}  # for the optional values that could be left out
        self.skipped_trials: set[SkippedTrial] = set()
        self.corpus: Corpus | None = None  # once `explore` has begun

    @property
    def declared(self) -> Declared:
        """How much of the shapes the kernel needs a session to declare."""
        return self._examiner.declared

    @property
    def has_mutants(self) -> bool:
        """Whether `explore` has run, and the kernel takes anything that can be changed."""
        calls = (find.mutant.call for find in (self.corpus.finds if self.corpus else ()))
        return any(call.inputs or call.op.attributes for call in calls)

    @property
    def bases(self) -> list[Call]:
        """The call that works, followed by the other samples that do."""
        assert self.base
        return list(dict.fromkeys([self.base.call, *self._samples]))

    def try_sample(self, sample: Sample) -> None:
        """Run the user's calls and record their faults. The first that returns becomes `base`."""
        with self._examiner.runner.unconfined() if sample.is_users_own else nullcontext():
            outcomes = list(map(self._confirm_sample, sample.calls))
        looks_valid = sample.inputs_are_valid or not outcomes[0].call.has_integers
        shared = set.intersection(*({fault.kind for fault in each.faults} for each in outcomes))
        self.working += [outcome for outcome in outcomes if outcome.is_clean]
        self._samples += [outcome.call for outcome in outcomes[:1] if outcome.is_clean]
        self.closest = self.closest or outcomes[0]
        self._refused += [
            Template(outcome.call, sample.fixed) for outcome in outcomes[:1] if outcome.result is None
        ]
        if self.base is None:
            self.base = next((outcome for outcome in outcomes if outcome.result), None)
            self._base_is_sample = self.base is not None and sample.inputs_are_valid
        for outcome in outcomes:
            own = [fault for fault in outcome.faults if sample.inputs_are_valid and fault.kind in shared]
            self._confirmed.add_confirmed(self._examiner, replace(outcome, faults=own), on_sample=True)
            self._confirmed.add_confirmed(self._examiner, outcome, looks_valid=looks_valid)  # the others

    def _confirm_sample(self, call: Call) -> Examination:
        outcome, asked = self._examiner.confirm(call, is_sample=True), frozenset(call.kernel.constant_inputs)
        if outcome.has_loaded or asked <= call.constants:
            return outcome
        return self._examiner.confirm(replace(call, constants=call.constants | asked), is_sample=True)

    def try_documented_shapes(self, template: Template) -> None:
        """Try the shapes that the docs file gives the inputs. The first call that works becomes `base`."""
        for each in guesses.documented(template, self._rng):
            outcome = self._try(each.call, looks_valid=not each.call.has_integers)
            if outcome and outcome.is_clean and self._adopt(each.call):
                return
            self._refused += [each] if not self._refused else []

    def _adopt(self, call: Call) -> bool:
        """Make a call the `base` if it returns in a new process."""
        outcome = self._examiner.confirm(call)
        self._confirmed.add_confirmed(self._examiner, outcome)
        self.base = outcome if outcome.result else None
        self.working = [outcome] * outcome.is_clean + self.working
        return self.base is not None

    def search_with_vocabularies(self, template: Template) -> None:
        """Search again, with each of our tables and vocabularies that the constructor accepts."""
        examiner = self._examiner
        calls = (each for each in with_vocabularies(template.call) if examiner.open_shared(each) is None)
        for call in itertools.islice(calls, _MOST_VOCABULARIES):
            search = Search(examiner, self._confirmed, self._rng)
            if (found := search.find([template.with_call(call)], (), is_brief=True)) and found.is_clean:
                self.base = found
                self.working.append(found)
                return
            self.closest = self.closest or search.closest
            self.base = self.base or found
        self.closest = self.closest or examiner.examine(template.call)

    def search(self, starts: Sequence[Template], *, is_brief: bool = False) -> None:
        """Search for a call that works, to be `base`."""
        search = Search(self._examiner, self._confirmed, self._rng)
        self.base = search.find(starts, self._refused, is_brief)
        self.working += [self.base] if self.base and self.base.is_clean else []
        self.closest = search.closest or self.closest

    def check_kept_memory(self) -> None:
        """Record a leak if no call works because the kernel keeps all the memory that our cap leaves it."""
        closest = self.closest
        if self.base or not (closest and closest.failure and closest.failure.is_out_of_memory):
            return
        failure = self._examiner.confirm(closest.call).failure
        if failure and failure.damage and failure.damage.keeps_all_memory:
            fault = KernelFault(FaultKind.MEMORY_GROWS, MemoryCapReached(), closest.call)
            self._confirmed.add(replace(fault, repeated=Repeated.RUN))

    def survey(self) -> None:
        """Learn which optional parameters are needed, and which ranks work."""
        assert self.base
        self.needed = OptionalValues(self._examiner, self._confirmed, self._rng, self.base).leave_out_each()
        for rank in range(limits.HIGHEST_RANK + 1):
            for call in variations.at_rank(self.base.call, rank):
                if (outcome := self._try(call)) is None or outcome.has_returned or outcome.faults:
                    break
        self._try_all(variations.disagreeing_shapes(self.base.call))

    def look_for_faults(self) -> None:
        """Try other sizes, values, types, numbers of values and modes, and repeated and parallel runs."""
        assert self.base and self.base.result
        base = self.base.call
        self._vary(base, self._base_is_sample)
        for call in variations.other_types(base, self._rng):
            if (outcome := self._try(call)) and outcome.result:
                self._try_all(variations.odd_sizes(call))
        self._try_all(variations.other_counts(base))
        for call in (*variations.other_modes(base), *variations.other_constants(base)):
            if (outcome := self._try(call, looks_valid=True)) and outcome.result:
                self._vary(call, is_sample=False)
        self._check_optional_outputs(base)
        self._check_growth_elsewhere()
        self._check_own_threads()
        if not self.base.result.was_fenced:
            self.skipped_trials.add(SkippedTrial.BOUNDS)
        if self.base.result.outputs is None:
            self.skipped_trials.add(SkippedTrial.RESULTS)
        if self._confirmed.reads_garbage:
            self.skipped_trials.add(SkippedTrial.HISTORY)
        if self._confirmed.has_given_up:
            self.skipped_trials.add(SkippedTrial.FURTHER_FAULTS)
        if not self._examiner.has_time:
            self.skipped_trials.add(SkippedTrial.SOME_INPUTS)

    def explore(self, code: MachineCode | None, origin: "KernelRun") -> None:
        """Mutate the calls that `origin` has found, guided by coverage. That may find a `base` too."""
        self.corpus, rng = Corpus(code), random.Random(0)
        nodes = [each.call for each in origin._refused if each.call.is_private]  # of examples
        nearest = [origin.closest.call] if origin.closest else []
        for call in dict.fromkeys([*(origin.bases if origin.base else nearest), *nodes]):
            looks_valid = any(each.call is call for each in origin.working)
            self._guided_search(self._examiner, rng).explore(Mutant(call, looks_valid=looks_valid))
        self._examiner.runner.restart()
        # An empty output may mean that the kernel had nothing to do.
        small_first = sorted(self.corpus.working, key=lambda find: find.output_size or math.inf)
        for find in small_first[:_MOST_ADOPTED] if self.base is None else ():
            if self._adopt(find.mutant.call):
                return

    def explore_further(
        self, runner: Runner, functions: ShapeFunctions, rng: random.Random, deadline: float
    ) -> None:
        """Go on with `explore` in any worker, until `time.monotonic` reaches the deadline."""
        self._guided_search(self._examiner.in_worker_of(runner, functions), rng).explore_further(deadline)

    def _guided_search(self, examiner: Examiner, rng: random.Random) -> GuidedSearch:
        assert self.corpus
        return GuidedSearch(self.corpus, examiner, self._confirmed, rng)

    def check_other_nodes(self) -> None:
        """Look for state that the op's nodes share, with attribute values that `explore` has seen to work."""
        assert self.base and self.corpus
        if not self.base.is_clean or self._confirmed.has(*_UNSTEADY, FaultKind.DEPENDS_ON_OTHER_NODES):
            return
        if neighbours := self._neighbours(self.base.call, self.corpus.working_values):
            self._record(repeated_runs.check_other_nodes(self._examiner, self.base, neighbours))

    def _neighbours(self, call: Call, values: Mapping[str, Iterable[Value]]) -> list[Call]:
        """List working calls with other attributes: first one with all changed, then some with only one.

        A static keeps all of the first node's attributes. A cache may have all but one of them in its key.
        """
        singles, changed = list[Call](), call
        for name, worked in itertools.islice(values.items(), _MOST_NEIGHBOURS):
            now = call.attributes.get(name, call.op.attributes[name].default)
            calls = (call.with_attribute(name, value) for value in worked if value != now)
            if single := next(filter(self._works, itertools.islice(calls, 2)), None):
                both = changed.with_attribute(name, single.attributes[name])
                changed = both if not singles or self._works(both) else changed
                singles.append(single)
        return [changed, *singles] if len(singles) > 1 else singles

    def _works(self, call: Call) -> bool:
        """Whether a call returns quickly and without a fault. A fault is not recorded."""
        with suppress(BlockedError):
            outcome = self._examiner.examine(call)
            return outcome.is_clean and outcome.seconds < _SLOW_SECONDS
        return False

    def _check_own_threads(self) -> None:
        """Look for a race inside one call, if the kernel asks ORT for threads or its results vary."""
        confirmed = self._confirmed
        varies = confirmed.has(*MAY_BE_INTENDED, FaultKind.NOT_THREAD_SAFE)
        functions = {each.name for each in self._examiner.runner.api_use.functions}
        if not varies and "KernelContext_ParallelFor" not in functions:
            return
        quick = [each for each in self._tried.values() if _is_harmless(each) and each.seconds < _SLOW_SECONDS]
        largest = {each.call.shapes: each for each in sorted(quick, key=lambda each: -each.call.size)}
        for outcome in list(largest.values())[:_MOST_RACED]:
            if outcome.result and not confirmed.has(FaultKind.RACES_WITHIN_CALL):
                self._record(
                    repeated_runs.check_own_threads(self._examiner, outcome.call, outcome.result.seconds)
                )

    def _vary(self, call: Call, is_sample: bool) -> None:
        first = self._try(call)
        is_harmless = first is not None and _is_harmless(first)
        if is_harmless:
            self._check_repeated_runs(call, is_sample)
        for resize in (variations.odd_sizes, variations.long_axes):
            self._try_all(resize(call), resized_from=call)
        for vary in (variations.empty, variations.other_values):
            self._try_all(vary(call))
        if is_harmless:
            return
        others = (each.call for each in self.working if each.call.attributes == call.attributes)
        if other := next((each for each in others if each.size), None):
            self._check_repeated_runs(other, is_sample=False)
        else:
            self._skip_comparisons(call, SkippedTrial.REPEATING_FAULTY_RUNS)

    def _skip_comparisons(self, call: Call, why: SkippedTrial) -> None:
        self.skipped_trials.add(why)
        if call.kernel.may_inplace or call.kernel.aliases:
            self.skipped_trials.add(SkippedTrial.IN_PLACE)

    def _try(self, call: Call, looks_valid: bool = False) -> Examination | None:
        """Examine a call, once. Returns None if it would not reach this kernel, or there is no time."""
        if not (self._examiner.has_time and call.reaches_kernel):
            return None
        if self.base and self.base.faults and call.has_integers:  # Its indices may have been wrong all along.
            looks_valid = False
        is_new = call.key not in self._tried
        outcome = self._examiner.examine(call) if is_new else self._tried[call.key]
        if is_new or looks_valid:
            outcome = self._confirmed.confirm_new_faults(self._examiner, outcome, looks_valid)
            self._tried[call.key] = outcome
        self.working += [outcome] if is_new and outcome.is_clean else []
        return outcome

    def _try_all(self, calls: Iterable[Call], resized_from: Call | None = None) -> None:
        timeouts = 0
        for call in calls:
            if timeouts >= _MOST_TIMEOUTS:
                self.skipped_trials.add(SkippedTrial.INPUTS_AFTER_HANGS)
                return
            looks_valid = resized_from is not None and variations.sizes_still_agree(resized_from, call)
            outcome = self._try(call, looks_valid)
            timeouts += bool(outcome and outcome.failure and outcome.failure.timed_out)

    def _record(self, found: KernelFault | SkippedTrial | None, on_sample: bool = False) -> None:
        """Record what a check of repeated runs gave."""
        if isinstance(found, SkippedTrial):
            self.skipped_trials.add(found)
        else:
            self._confirmed.add(found, on_sample)

    def _check_repeated_runs(self, call: Call, is_sample: bool) -> None:
        """Look for leftover state, races, leaks and a wrong result in place.

        `is_sample` says that the user gave the call.
        """
        examiner, confirmed = self._examiner, self._confirmed
        if (first := self._try(call)) is None or first.result is None:
            self.skipped_trials.add(SkippedTrial.REPEATING_FAILED)
            return
        other = self._with_new_values(call)
        large = self._find_larger(other)
        declared = Declared.RANKS
        if examiner.runner.open(call, declared) or (examiner.declared is Declared.SHAPES and not large):
            declared, large = Declared.SHAPES, None
        large = large if large and large.model_key(declared) == call.model_key(declared) else None
        distinct = list(dict.fromkeys([call, other, large or call]))
        kinds = {fault.kind for fault in first.faults}
        is_steady = kinds.isdisjoint(_UNSTEADY) and not confirmed.has(*MAY_BE_INTENDED)
        if (FaultKind.INPUT_CHANGED in kinds or not is_steady) and not confirmed.has(*MAY_BE_INTENDED):
            self.skipped_trials.add(SkippedTrial.HISTORY)
        elif is_steady and examiner.has_time:
            fault = repeated_runs.check_history(examiner, distinct, declared)
            confirmed.add(fault, is_sample and fault is not None and {fault.call, *fault.earlier} == {call})
            is_steady = fault is None and not confirmed.has(*MAY_BE_INTENDED)
        if not is_steady:
            self._skip_comparisons(call, SkippedTrial.COMPARISONS)
        elif call.kernel.may_inplace or call.kernel.aliases:
            for each in distinct:
                self._record(repeated_runs.check_in_place(examiner, each), is_sample and each is call)
        if first.result.seconds > _SLOW_SECONDS * 5 or not examiner.has_time:
            self.skipped_trials.add(SkippedTrial.REPEATING_SLOW_RUNS)
            return
        groups = [[call, other] * 2] if is_sample or not large else []
        if large:
            groups.append([large, self._with_new_values(large), call, large])
        for calls in groups:
            if not confirmed.has(FaultKind.NOT_THREAD_SAFE):
                found = repeated_runs.check_threads(examiner, calls, declared, is_steady)
                self._record(found, is_sample and isinstance(found, KernelFault) and found.call is call)
        if first.result.seconds > _SLOW_SECONDS:
            self.skipped_trials.add(SkippedTrial.GROWTH)
            return
        # An op that is meant to have state may be meant to collect it.
        self._check_growth(call, Repeated.RUN, 32, is_sample and is_steady)
        if large:
            self._check_growth(large, Repeated.RUN, 3)

    def _leaks(self, repeated: Repeated) -> bool:
        faults = self._confirmed.faults
        return any(fault.kind is FaultKind.MEMORY_GROWS and fault.repeated is repeated for fault in faults)

    def _check_growth(
        self, call: Call, repeated: Repeated, first_window: int, on_sample: bool = False
    ) -> None:
        if not self._leaks(repeated) and self._examiner.has_time:
            self._record(repeated_runs.check_growth(self._examiner, call, repeated, first_window), on_sample)

    def _check_growth_elsewhere(self) -> None:
        """Look for a leak in each way of refusing a call, and in making and releasing a session."""
        quick = [each for each in self._examiner.refusals.values() if each.seconds < _SLOW_SECONDS]
        for refusal in quick[:_MOST_REFUSALS]:
            self._check_growth(refusal.call, Repeated.REFUSED_RUN, 2)
        harmless = next(filter(_is_harmless, [*self.working, *self._tried.values()]), None)
        if harmless is None:  # `_vary` has said so.
            return
        if harmless.call.kernel.provider == CUDA:
            self.skipped_trials.add(SkippedTrial.DEVICE_GROWTH)
            return
        runner = self._examiner.runner
        runner.close()
        self._examiner.open_shared(harmless.call)
        if runner.seconds + harmless.seconds > _SLOW_SECONDS * 2 or self._leaks(Repeated.RUN):
            self.skipped_trials.add(SkippedTrial.SESSION_GROWTH)
        else:
            self._check_growth(harmless.call, Repeated.SESSION, 2)

    def _check_optional_outputs(self, call: Call) -> None:
        """Look for an optional output that no run makes, although the node has it."""

        def is_made(index: int, outcomes: Iterable[Examination]) -> bool:
            shapes = (
                zip(each.call.made, each.result.shapes, strict=True) for each in outcomes if each.result
            )
            return any(dict(each).get(index) is not None for each in shapes)

        for place, index in enumerate(call.made):
            if arity.at(call.op.outputs, index).option != "optional":
                continue
            # Nothing vouches for these attributes, so a fault with them is not reported.
            switched = map(self._examiner.examine, variations.other_flags(call))
            if not is_made(index, itertools.chain(self._tried.values(), self.working, switched)):
                # An untried input or attribute may ask for it, unless the op gives nothing else.
                fault = KernelFault(FaultKind.OUTPUT_NOT_WRITTEN, OutputNeverMade(), call, output=place)
                self._confirmed.add(replace(fault, may_be_harmless=len(call.op.outputs) > 1))

    def _find_larger(self, call: Call) -> Call | None:
        """Try ever larger inputs. Returns the largest that works and is quick enough to run many times."""
        for axes in variations.tied_axes(call):
            found = None
            for elements in _LARGER_STRINGS if call.has_strings else _LARGER:
                larger = variations.larger(call, axes, elements)
                if larger.size <= (found or call).size:
                    continue
                outcome = self._try(larger, variations.sizes_still_agree(call, larger))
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
        """Find a working call with other values in the same shapes, or else return the call itself."""
        for other in variations.with_new_values(call, self._rng):
            if (outcome := self._try(other, looks_valid=not call.has_integers)) and outcome.is_clean:
                return other
        return call


def _is_harmless(outcome: Examination) -> bool:
    """Whether a call returned, and can be run without a fence."""
    return outcome.result is not None and not any(fault.kind in _HARMFUL for fault in outcome.faults)
