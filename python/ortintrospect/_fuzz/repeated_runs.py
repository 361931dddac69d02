"""The faults that show only over several runs: leftover and shared state, races, leaks and reused inputs."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ortintrospect._fuzz import faults
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.faults import FaultKind, KernelFault, SkippedTrial
from ortintrospect._process import (
    Layout,
    MeasureGrowth,
    Observation,
    Outputs,
    Repeated,
    RunInThreads,
    SharedBuffer,
)
from ortintrospect._runtime import Declared, OrtFailure, first_difference, used_in_place
from ortintrospect._util import Source
from ortintrospect.limits import MIB
from ortintrospect.schema import CPU

_THREAD_SECONDS, _LEAST_SECONDS = 0.012, 0.0003  # for all runs in threads, and what one takes at least
_OWN_THREADS, _OWN_THREAD_SECONDS = 4, 0.05  # for `ParallelFor`, and for all runs in one process
_LONG_CONTROL = 20  # times as many runs
_DISGUISES = 8  # new processes in which a result must be the same
_THREAD_REPEATS = 16  # tries to show a race again
_GROWTH_SECONDS, _FEWEST_WINDOWS, _ENOUGH_RUNS = 1.0, 3, 4_096
_SURE_GROWTH, _MOST_GROWTH = 5 * MIB, 64 * MIB  # in one window
# Bytes each time. ORT itself keeps a little from a session, and some releases keep a kernel's error status.
_LEAST_LEAK = {Repeated.RUN: 8, Repeated.REFUSED_RUN: 1_024, Repeated.SESSION: 4_096}


def run_in_order(
    examiner: Examiner, calls: Sequence[Call], declared: Declared, *, restart: bool = True, disguise: int = 0
) -> list[Observation | None] | KernelFault:
    """Run the calls one after another in a new session, which is in a new process if `restart`.

    Returns the first fault, or else each call's result, with None for one that is refused.
    """
    runner, results = examiner.runner, list[Observation | None]()
    if restart:
        runner.restart(disguise)
    elif runner.last_call:
        runner.close()
    if runner.open(calls[0], declared):
        return [None] * len(calls)
    for number, call in enumerate(calls):
        seen = runner.run(call, seconds := examiner.clock.hang_limit(call), Layout.AT_START)
        found = next(faults.from_observation(call, seen), None) if isinstance(seen, Observation) else None
        failure = seen if isinstance(seen, OrtFailure) else None
        if number == len(calls) - 1 and not (failure and failure.spoils_the_process):
            failure = runner.close()  # Damage to the heap often shows only now.
        if fault := (failure and faults.from_failure(call, failure, seconds, runner.file)) or found:
            return replace(fault, earlier=tuple(calls[:number]))
        if failure and failure.spoils_the_process:
            return [*results, *[None] * (len(calls) - number)]
        results.append(seen if isinstance(seen, Observation) else None)
    return results


def check_history(examiner: Examiner, calls: Sequence[Call], declared: Declared) -> KernelFault | None:
    """Look for state that outlives a run, given calls that each work alone.

    A call's result must be the same in either order of the calls, and when it is repeated.
    """
    orders = [*calls, calls[0]], [*reversed(calls)]
    results: list[tuple[Call, tuple[Call, ...], Observation | None]] = []
    for order in orders:
        # The first order is that of the present process, which serves for as long as all goes well.
        seen = run_in_order(examiner, order, declared, restart=order is not orders[0], disguise=1)
        if isinstance(seen, KernelFault) and order is orders[0]:
            seen = run_in_order(examiner, order, declared)
        if isinstance(seen, KernelFault):
            return _with_fewest_earlier(examiner, seen, declared) if seen.earlier else None
        if seen[0] is None and order is not orders[0]:  # It may check a licence's date, or the host's name.
            seen = run_in_order(examiner, order, declared)
        if isinstance(seen, KernelFault) or seen[0] is None:
            return None
        results += [(call, tuple(order[:number]), seen[number]) for number, call in enumerate(order)]
    results.sort(key=lambda entry: len(entry[1]))
    for call in calls:
        (_, few, first), *others = [entry for entry in results if entry[0] is call]
        for _, earlier, later in others:
            place = first_difference(first.outputs, later.outputs, call.size) if first and later else None
            if place is not None:
                return _find_earlier_calls(examiner, call, place, (few, earlier), declared)
    return None


def _find_earlier_calls(
    examiner: Examiner, call: Call, place: int, histories: Sequence[tuple[Call, ...]], declared: Declared
) -> KernelFault:
    """Find the fewest earlier calls that change an output, unless it varies even without any.

    Forks have one heap and nearly one clock. Without disguises, a result that follows those would by chance
    look steady, or like state.
    """
    alone = [_last_outputs(examiner, [call], declared, disguise) for disguise in range(_DISGUISES)]
    if any(first_difference(alone[0], each, call.size) is not None for each in alone):
        return KernelFault(FaultKind.RESULT_VARIES, faults.OutputAlwaysDiffers(), call, output=place)
    singles = [(earlier,) for earlier in dict.fromkeys((call, *histories[0], *histories[1]))]
    for earlier in (*singles, *histories):
        # A kernel that is only sometimes random would not differ each time.
        later = (_last_outputs(examiner, [*earlier, call], declared) for _ in range(4))
        if all(first_difference(alone[0], each, call.size) is not None for each in later):
            symptom = faults.OutputFollowsHistory()
            return KernelFault(
                FaultKind.DEPENDS_ON_EARLIER_RUNS, symptom, call, output=place, earlier=earlier
            )
    return KernelFault(FaultKind.RESULT_VARIES, faults.OutputSometimesDiffers(), call, output=place)


def _last_outputs(
    examiner: Examiner, calls: Sequence[Call], declared: Declared, disguise: int = 0
) -> Outputs | None:
    results = run_in_order(examiner, calls, declared, disguise=disguise)
    return results[-1].outputs if isinstance(results, list) and results[-1] else None


def _with_fewest_earlier(examiner: Examiner, fault: KernelFault, declared: Declared) -> KernelFault:
    """Reduce a fault to two calls. One that shows on releasing the session may be due to any pair."""
    calls = [*fault.earlier, fault.call]
    if len(calls) == 2 or fault.kind is FaultKind.HANG:
        return fault
    for later in range(1, len(calls)):
        for first in calls[:later]:
            if isinstance(found := run_in_order(examiner, [first, calls[later]], declared), KernelFault):
                return found
    return fault


def check_other_nodes(
    examiner: Examiner, alone: Examination, neighbours: Sequence[Call]
) -> KernelFault | SkippedTrial | None:
    """Look for state that nodes share, such as a static that keeps the first or the last node's attribute.

    The call's node has the neighbours on both sides, so the order in which ORT takes them does not matter.
    """
    assert alone.result
    call, expected, count = alone.call, alone.result.outputs, len(alone.call.made)

    def between(others: Sequence[Call]) -> Outputs | None:
        calls = [*others, call, *reversed(others)]
        seen = examiner.runner.run_together(calls, len(calls) * examiner.clock.hang_limit(call))
        outputs = None if isinstance(seen, OrtFailure) else seen.outputs
        return outputs and outputs[len(others) * count :][:count]

    if (outputs := between(neighbours)) is None:
        return SkippedTrial.OTHER_NODES
    if first_difference(expected, outputs, call.size) is None:
        return None
    # A result that follows the number of nodes, or chance, would differ between copies of the node too.
    if (control := between([call])) is None or first_difference(expected, control, call.size) is not None:
        return SkippedTrial.OTHER_NODES
    for neighbour in reversed(neighbours):
        if (place := first_difference(expected, between([neighbour]), call.size)) is not None:
            symptom = faults.OutputFollowsOtherNodes()
            return KernelFault(
                FaultKind.DEPENDS_ON_OTHER_NODES, symptom, call, output=place, neighbour=neighbour
            )
    return SkippedTrial.OTHER_NODES


def check_own_threads(examiner: Examiner, call: Call, seconds_per_run: float) -> KernelFault | None:
    """Look for a race inside one call: its results differ, but not while its threads share one processor."""
    runner, rounds = examiner.runner, max(8, int(_OWN_THREAD_SECONDS / max(seconds_per_run, _LEAST_SECONDS)))

    def results(threads: int, rounds: int = rounds) -> list[Outputs]:
        runner.restart()
        seconds = examiner.clock.hang_limit(call) + 10 * seconds_per_run * rounds
        request = RunInThreads(seconds, [call.feeds], rounds)
        failure = runner.open_plainly(call, Declared.SHAPES, threads, on_one_processor=threads == 1)
        seen = runner.ask(request) if failure is None else failure
        runner.restart()
        return [] if isinstance(seen, OrtFailure) else list(map(_in_any_order, seen[0]))

    def differing(outcomes: Sequence[Outputs]) -> int | None:
        places = (first_difference(outcomes[0], each, call.size) for each in outcomes[1:])
        return next((place for place in places if place is not None), None)

    if (place := differing(results(_OWN_THREADS))) is None:
        return None
    # A random kernel differs from itself there too, within a process or from one to the next.
    first, second = results(1), results(1)
    if not (first and second) or differing(first + second) is not None:
        return None
    if differing(first + results(_OWN_THREADS)) is None:
        return None
    # One that is seldom random may have had luck so far.
    if differing(first + results(1, _LONG_CONTROL * rounds)) is not None:
        return None
    return KernelFault(FaultKind.RACES_WITHIN_CALL, faults.OutputFollowsOwnThreads(), call, output=place)


def _in_any_order(outputs: Outputs) -> Outputs:
    """Sort each output's values. Threads may rightly add to a list in any order."""
    return [None if each is None else np.sort(each, axis=None) for each in outputs]


def check_threads(
    examiner: Examiner, calls: Sequence[Call], declared: Declared, compare: bool
) -> KernelFault | SkippedTrial | None:
    """Look for races, by running each call many times in a thread of its own, on one session.

    Without `compare`, only a crash or a refusal counts.
    """
    runner, alone = examiner.runner, dict[Call, Observation]()
    if runner.open(calls[0], declared):
        return SkippedTrial.REPEATING_FAILED
    for call in dict.fromkeys(calls):
        if isinstance(seen := runner.run(call, examiner.clock.hang_limit(call), Layout.PLAIN), OrtFailure):
            return SkippedTrial.REPEATING_FAILED
        alone[call] = seen
    slowest = max(seen.seconds for seen in alone.values())
    is_brief = slowest < _LEAST_SECONDS / 4  # Such runs overlap for nanoseconds, and seldom.
    budget = _THREAD_SECONDS * (3 if is_brief else 1)

    def run(group: Sequence[Call], rounds: int) -> KernelFault | None:
        if runner.open(calls[0], declared):
            return None
        seconds = examiner.clock.hang_limit(calls[0]) + 10 * slowest * rounds * len(group)
        results = runner.ask(RunInThreads(seconds, [call.feeds for call in group], rounds))
        return _thread_fault(group, [alone[call] for call in group], results, seconds, compare, runner.file)

    def rounds_within(seconds: float) -> int:
        return max(3, int(seconds / (max(slowest, _LEAST_SECONDS) * len(calls))))

    if (fault := run(calls, rounds := rounds_within(budget))) is None:
        return None
    # A kernel that is seldom random must show that in one thread, over many more runs.
    for call in alone:
        if control := run([call], 10 * rounds * len(calls)):
            if control.failure:
                return SkippedTrial.REPEATING_FAILED
            return replace(control, kind=FaultKind.RESULT_VARIES, beside=())
    repeats = (run(calls, 4 * rounds) for _ in range(_THREAD_REPEATS))
    needed = 1 if fault.failure else 2  # A crash is better evidence than a difference.
    again = list(itertools.islice(filter(None, repeats), needed))
    if len(again) < needed:
        return SkippedTrial.FURTHER_FAULTS
    return next((each for each in (fault, *again) if each.call is calls[0]), fault)


def _thread_fault(
    calls: Sequence[Call],
    expected: Sequence[Observation],
    results: list[list[Outputs]] | OrtFailure,
    seconds: float,
    compare: bool,
    file: Source,
) -> KernelFault | None:
    """Classify the outcome of running `calls` in threads. `expected` has the result of each alone."""

    def in_threads(fault: KernelFault) -> KernelFault:
        others = tuple(dict.fromkeys(other for other in calls if other is not fault.call))
        return replace(fault, kind=FaultKind.NOT_THREAD_SAFE, beside=others or (fault.call,))

    if isinstance(results, OrtFailure):
        if results.ending is None and not results.is_out_of_memory:
            refused = faults.RunRefused(results.error.text)
            return in_threads(KernelFault(FaultKind.NOT_THREAD_SAFE, refused, calls[0]))
        found = faults.from_failure(calls[0], results, round(seconds), file)
        return found and in_threads(found)
    if not compare:
        return None
    for call, seen, outputs in zip(calls, expected, results, strict=True):
        for each in outputs:
            if (place := first_difference(seen.outputs, each, call.size)) is not None:
                differs = faults.OutputSometimesDiffers()
                return in_threads(KernelFault(FaultKind.NOT_THREAD_SAFE, differs, call, output=place))
    return None


def check_growth(
    examiner: Examiner, call: Call, repeated: Repeated, first_window: int
) -> KernelFault | SkippedTrial | None:
    """Look for a leak, by measuring the process's memory over windows of repetitions.

    A crash on the way is a fault too, if a new process shows it again.
    """
    found = _measure_growth(examiner, call, repeated, first_window)
    if isinstance(found, KernelFault) and found.failure:
        again = _measure_growth(examiner, call, repeated, first_window)
        if not (isinstance(again, KernelFault) and again.kind is found.kind):
            return SkippedTrial.FURTHER_FAULTS
    return replace(found, repeated=repeated) if isinstance(found, KernelFault) else found


def _measure_growth(
    examiner: Examiner, call: Call, repeated: Repeated, first_window: int
) -> KernelFault | SkippedTrial | None:
    """Double the window until memory stops growing, or surely does not.

    So a cache that fills up passes, and a list that doubles its capacity does not.
    """
    runner, started, total = examiner.runner, time.monotonic(), 0
    has_grown = False
    if examiner.open_shared(call):
        return SkippedTrial.REPEATING_FAILED
    for number in itertools.count():
        times, seconds = total or first_window, examiner.clock.hang_limit(call)
        total += times
        growth = runner.ask(MeasureGrowth(seconds, call.feeds, repeated, times))
        if isinstance(growth, OrtFailure):
            runner.restart()
            # A call that is refused may ask for any amount, if it takes a size from beyond its shape.
            if growth.is_out_of_memory and (has_grown or repeated is not Repeated.REFUSED_RUN):
                return KernelFault(FaultKind.MEMORY_GROWS, faults.MemoryCapReached(), call)
            fault = None if growth.timed_out else faults.from_failure(call, growth, seconds, runner.file)
            return fault or SkippedTrial.REPEATING_FAILED
        has_grown = growth > MIB
        if number > 0 and growth < _LEAST_LEAK[repeated] * times:  # The first window is for setting up.
            break
        patience = _GROWTH_SECONDS * (1 if total >= _ENOUGH_RUNS else 10)
        is_enough = growth > _MOST_GROWTH or time.monotonic() - started > patience
        if number >= _FEWEST_WINDOWS and is_enough:
            runner.restart()
            kept = faults.MemoryKept(growth // times)
            return KernelFault(FaultKind.MEMORY_GROWS, kept, call, may_be_harmless=growth < _SURE_GROWTH)
    return None


def check_in_place(examiner: Examiner, call: Call) -> KernelFault | SkippedTrial | None:
    """Run a call with each output that may reuse an input in that input's memory. It must give the same."""
    if call.kernel.provider != CPU or not all(map(used_in_place, call.feeds.values())):
        return SkippedTrial.IN_PLACE
    found = _run_in_place(examiner, call)
    return _run_in_place(examiner, call) if isinstance(found, KernelFault) else found


def _run_in_place(examiner: Examiner, call: Call) -> KernelFault | SkippedTrial | None:
    runner, seconds = examiner.runner, examiner.clock.hang_limit(call)
    runner.restart()
    apart = runner.open(call, Declared.SHAPES) or runner.run(call, seconds, Layout.AT_START)
    if isinstance(apart, OrtFailure) or apart.outputs is None:
        return SkippedTrial.REPEATING_FAILED
    for shared in _shared_buffers(call, apart.outputs):
        seen = runner.run(call, seconds, Layout.AT_START, shared=[shared])
        if isinstance(seen, OrtFailure):
            # A kernel that refuses one buffer computes nothing wrong, and ORT may refuse the binding.
            fault = faults.from_failure(call, seen, seconds, runner.file)
            return replace(fault, shared=shared) if fault else SkippedTrial.IN_PLACE
        if (place := first_difference(apart.outputs, seen.outputs, call.size)) is not None:
            differs = faults.OutputDiffersInPlace()
            return KernelFault(FaultKind.WRONG_IN_PLACE, differs, call, output=place, shared=shared)
    return None


def _shared_buffers(call: Call, outputs: Outputs) -> Iterator[SharedBuffer]:
    """List the pairs that ORT may put in one buffer: declared so, with one shape and one element size."""
    for source, target in dict.fromkeys((*call.kernel.may_inplace, *call.kernel.aliases)):
        given = call.feeds.get(name := f"input{source}")
        made = outputs[call.made.index(target)] if target in call.made else None
        if given is None or made is None or not used_in_place(made):
            continue
        if (given.shape, given.itemsize) == (made.shape, made.itemsize):
            yield SharedBuffer(name, call.made.index(target), made.dtype)
