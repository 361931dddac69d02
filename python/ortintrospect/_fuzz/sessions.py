"""The faults that need several calls in one session: after each other, at once, or over and over."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace

from ortintrospect._fuzz import faults
from ortintrospect._fuzz.examiner import Examiner
from ortintrospect._fuzz.faults import KernelFault
from ortintrospect._lint import run_rules as rules
from ortintrospect._process import Layout, MeasureGrowth, Observation, Outputs, RunInThreads
from ortintrospect._runtime import Call, Declared, OrtFailure, first_difference, tidy
from ortintrospect._util import count
from ortintrospect.limits import MIB

_THREAD_SECONDS, _LEAST_SECONDS = 0.012, 0.0003  # for all runs in threads, and what one takes at least
_GROWTH_SECONDS, _FEWEST_WINDOWS, _ENOUGH_RUNS = 1.0, 3, 4_096
_SURE_GROWTH, _MOST_GROWTH = 5 * MIB, 64 * MIB  # in one window
_LEAST_LEAK = 8  # bytes for each run


def run_in_order(
    examiner: Examiner, calls: Sequence[Call], declared: Declared, *, restart: bool = True
) -> list[Observation | None] | KernelFault:
    """In one new session, of a new process if `restart`. None for a call that is refused."""
    runner, results = examiner.runner, list[Observation | None]()
    if restart:
        runner.restart()
    elif runner.last_call:
        runner.close()
    if runner.open(calls[0], declared):
        return [None] * len(calls)
    for number, call in enumerate(calls):
        seen = runner.run(call, seconds := examiner.clock.second_try(call), Layout.AT_START)
        found = next(faults.from_observation(call, seen), None) if isinstance(seen, Observation) else None
        failure = seen if isinstance(seen, OrtFailure) else None
        if number == len(calls) - 1 and not (failure and failure.spoils_the_process):
            failure = runner.close()  # Damage to the heap often shows only now.
        if fault := (failure and faults.from_failure(call, failure, seconds)) or found:
            return replace(fault, earlier=tuple(calls[:number]))
        if failure and failure.spoils_the_process:
            return [*results, *[None] * (len(calls) - number)]
        results.append(seen if isinstance(seen, Observation) else None)
    return results


def check_history(examiner: Examiner, calls: Sequence[Call], declared: Declared) -> KernelFault | None:
    """Each call works alone. Its result must be the same in either order, and when it comes again."""
    orders = [*calls, calls[0]], [*reversed(calls)]
    results: list[tuple[Call, tuple[Call, ...], Observation | None]] = []
    for order in orders:
        # The first order is that of the present process, which serves for as long as all goes well.
        seen = run_in_order(examiner, order, declared, restart=order is not orders[0])
        if isinstance(seen, KernelFault) and order is orders[0]:
            seen = run_in_order(examiner, order, declared)
        if isinstance(seen, KernelFault):
            return _with_fewest_earlier(examiner, seen, declared) if seen.earlier else None
        if seen[0] is None:
            return None
        results += [(call, tuple(order[:number]), seen[number]) for number, call in enumerate(order)]
    results.sort(key=lambda entry: len(entry[1]))
    for call in calls:
        (_, few, first), *others = [entry for entry in results if entry[0] is call]
        for _, earlier, later in others:
            place = first_difference(first.outputs, later.outputs) if first and later else None
            if place is not None:
                return _blame_history(examiner, call, place, (few, earlier), declared)
    return None


def _blame_history(
    examiner: Examiner, call: Call, place: int, histories: Sequence[tuple[Call, ...]], declared: Declared
) -> KernelFault | None:
    words = faults.output_words(call, place)
    alone = [_last_outputs(examiner, [call], declared) for _ in range(6)]
    if any(first_difference(alone[0], each) is not None for each in alone):
        return KernelFault(rules.RESULT_VARIES, f"gives another {words} each time", call, output=place)
    singles = [(earlier,) for earlier in dict.fromkeys((call, *histories[0], *histories[1]))]
    for earlier in (*singles, *histories):
        if first_difference(alone[0], _last_outputs(examiner, [*earlier, call], declared)) is not None:
            what = f"gives another {words} than in a new process"
            return KernelFault(rules.DEPENDS_ON_EARLIER_RUNS, what, call, output=place, earlier=earlier)
    return None


def _last_outputs(examiner: Examiner, calls: Sequence[Call], declared: Declared) -> Outputs | None:
    results = run_in_order(examiner, calls, declared)
    return results[-1].outputs if isinstance(results, list) and results[-1] else None


def _with_fewest_earlier(examiner: Examiner, fault: KernelFault, declared: Declared) -> KernelFault:
    """A fault that shows on releasing the session may be any call's, so each pair is tried."""
    calls = [*fault.earlier, fault.call]
    if len(calls) == 2 or fault.rule is rules.KERNEL_HANGS:
        return fault
    for later in range(1, len(calls)):
        for first in calls[:later]:
            if isinstance(found := run_in_order(examiner, [first, calls[later]], declared), KernelFault):
                return found
    return fault


def check_threads(
    examiner: Examiner, calls: Sequence[Call], declared: Declared, compare: bool
) -> KernelFault | None:
    """A thread for each call. Without `compare`, only a crash or a refusal counts."""
    runner, alone = examiner.runner, dict[Call, Observation]()
    if runner.open(calls[0], declared):
        return None
    for call in dict.fromkeys(calls):
        if isinstance(seen := runner.run(call, examiner.clock.second_try(call), Layout.PLAIN), OrtFailure):
            return None
        alone[call] = seen
    slowest = max(seen.seconds for seen in alone.values())
    is_brief = slowest < _LEAST_SECONDS / 4  # Such runs overlap for nanoseconds, and seldom.
    budget = _THREAD_SECONDS * (3 if is_brief else 1)

    def run(group: Sequence[Call], rounds: int) -> KernelFault | None:
        if runner.open(calls[0], declared):
            return None
        seconds = examiner.clock.second_try(calls[0]) + 10 * slowest * rounds * len(group)
        results = runner.ask(RunInThreads(seconds, [call.feeds for call in group], rounds))
        return _thread_fault(group, [alone[call] for call in group], results, seconds, compare)

    def rounds_within(seconds: float) -> int:
        return max(3, int(seconds / (max(slowest, _LEAST_SECONDS) * len(calls))))

    if (fault := run(calls, rounds := rounds_within(budget))) is None:
        return None
    # A kernel that is seldom random must show that in one thread, over many more runs.
    for call in alone:
        if control := run([call], 10 * rounds * len(calls)):
            return None if control.failure else replace(control, rule=rules.RESULT_VARIES, beside=())
    repeats = (run(calls, 4 * rounds) for _ in range(4))
    again = list(itertools.islice(filter(None, repeats), 2)) if fault.failure is None else [fault]
    own = next((each for each in (fault, *again) if each.call is calls[0]), fault)
    return replace(own, may_be_harmless=fault.failure is None and len(again) < 2)


def _thread_fault(
    calls: Sequence[Call],
    expected: Sequence[Observation],
    results: list[list[Outputs]] | OrtFailure,
    seconds: float,
    compare: bool,
) -> KernelFault | None:
    def fault(call: Call, what: str, failure: OrtFailure | None = None) -> KernelFault:
        beside = tuple(dict.fromkeys(other for other in calls if other is not call)) or (call,)
        return KernelFault(rules.NOT_THREAD_SAFE, what, call, failure, beside=beside)

    if isinstance(results, OrtFailure):
        if results.ending is None and not results.is_out_of_memory:
            return fault(calls[0], f'refuses with "{tidy(results.message)[-200:].rstrip(".")}"')
        found = faults.from_failure(calls[0], results, round(seconds))
        return found and fault(calls[0], found.what, results)
    for call, seen, outputs in zip(calls, expected, results, strict=True) if compare else ():
        for each in outputs:
            if (place := first_difference(seen.outputs, each)) is not None:
                return fault(call, f"gives another {faults.output_words(call, place)}")
    return None


def check_growth(examiner: Examiner, call: Call, first_window: int = 32) -> KernelFault | None:
    """The windows double, so a cache that fills up passes, and a list that doubles its room does not."""
    runner, started, total = examiner.runner, time.monotonic(), 0
    if examiner.open_shared(call):
        return None
    for number in itertools.count():
        runs = total or first_window
        total += runs
        growth = runner.ask(MeasureGrowth(examiner.clock.second_try(call), call.feeds, runs))
        if isinstance(growth, OrtFailure):
            runner.restart()
            what = f"works once, and reaches our cap on memory within {total:,} runs"
            return KernelFault(rules.MEMORY_GROWS, what, call) if growth.is_out_of_memory else None
        if number > 0 and growth < _LEAST_LEAK * runs:  # The first window is for setting up.
            break
        patience = _GROWTH_SECONDS * (1 if total >= _ENOUGH_RUNS else 10)
        is_enough = growth > _MOST_GROWTH or time.monotonic() - started > patience
        if number >= _FEWEST_WINDOWS and is_enough:
            runner.restart()
            what = f"keeps {count(growth // runs, 'byte')} from each run, still after {total:,} runs"
            return KernelFault(rules.MEMORY_GROWS, what, call, may_be_harmless=growth < _SURE_GROWTH)
    return None
