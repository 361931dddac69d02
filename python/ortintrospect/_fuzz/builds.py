"""Comparing what a new build computes with what an old one does, or with the results in a contract."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ortintrospect._fuzz import variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.comparing import Comparer, Comparison, Mismatch, MismatchKind
from ortintrospect._fuzz.examples import Example, find_examples
from ortintrospect._fuzz.library_run import (
    OpFuzzer,
    OpRun,
    count_workers,
    open_fuzzers,
    run_jobs,
    twins_among,
)
from ortintrospect._fuzz.recording import recorded_calls
from ortintrospect._fuzz.sides import KernelSide, RecordedSide, Side, SideWithDefaults
from ortintrospect._fuzz.telling_calls import other_attribute_values, telling_calls, with_values
from ortintrospect._runtime import Declared, first_difference
from ortintrospect._scan import ScanOptions
from ortintrospect._util import BlockedError
from ortintrospect.library import Library
from ortintrospect.schema import Op
from ortintrospect.values import Tolerance, Value

_LONGEST_AXIS = 100_000  # that is made to pass a default


class OpPair(NamedTuple):
    """An op that both builds have."""

    old: Op
    new: Op
    tolerance: Tolerance
    old_defaults: Sequence[Mapping[str, Value]]  # that have changed, for each old kernel
    has_known_break: bool  # Some of its nodes are known not to load any more.
    lost_attributes: frozenset[str]  # known to be no longer read as they were, and so not varied

    def keeps(self, call: Call, base: Call) -> bool:
        """Whether a call's results may show more than what is known already."""
        return self.lost_attributes.isdisjoint(call.attributes.keys() - base.attributes.keys())


class DefaultTrial(NamedTuple):
    """What leaving out an attribute whose default has changed showed."""

    compared: int  # calls
    mismatch: Mismatch | None
    can_tell: bool  # Other values of the attribute, also beyond the defaults, gave other results.


@dataclass
class PairRun:
    """What comparing one op showed. All is by the index of the old kernel."""

    pair: OpPair
    old_run: OpRun  # says which kernels did not run, and why
    comparisons: dict[int, Comparison] = field(default_factory=dict)  # with the old defaults given
    defaults: dict[int, dict[str, DefaultTrial]] = field(default_factory=dict)


def compare_builds(
    old: Library, new: Library, pairs: Sequence[OpPair], options: ScanOptions, seed: int
) -> list[PairRun]:
    """Compare the ops, and give their results in the same order. An `old` without a source is a contract."""
    number = count_workers([pair.old for pair in pairs])
    with ExitStack() as stack:
        news = stack.enter_context(open_fuzzers(new, options.timeout, seed, number))
        olds, examples = news, dict[str, list[Example]]()
        twins = twins_among([pair.new for pair in pairs], news[0].functions)
        if old.source:
            olds = stack.enter_context(open_fuzzers(old, options.timeout, seed, number))
            examples, _ = find_examples(options, old, olds[0].ort, seed)
            ops = [pair.old for pair in pairs if pair.old.qualified_name not in examples]
            twins = dict(twins.items() & twins_among(ops, olds[0].functions).items())
        by_name = {pair.old.qualified_name: pair for pair in pairs}
        twins = {name: first for name, first in twins.items() if _are_alike(by_name[name], by_name[first])}

        def compare(fuzzers: Sequence[OpFuzzer], pair: OpPair) -> PairRun:
            if old.source:
                return _compare_live(fuzzers[0], fuzzers[1], pair, examples.get(pair.old.qualified_name, ()))
            return _replay(fuzzers[1], pair)

        jobs = [pair for name, pair in by_name.items() if name not in twins]
        done = run_jobs(list(zip(olds, news, strict=True)), jobs, compare, f"Comparing {new.name}")
    results = {each.pair.old.qualified_name: each for each in done}
    return [replace(results[twins.get(name, name)], pair=pair) for name, pair in by_name.items()]


def _are_alike(one: OpPair, other: OpPair) -> bool:
    """Whether two pairs of twins are to be compared in the same way."""
    recorded = [[kernel.results for kernel in pair.old.kernels] for pair in (one, other)]
    return recorded[0] == recorded[1] and one[2:] == other[2:]


def _compare_live(old: OpFuzzer, new: OpFuzzer, pair: OpPair, examples: Sequence[Example]) -> PairRun:
    result = PairRun(pair, old.find_working_calls(pair.old, examples))
    for index, run in result.old_run.runs.items():
        provider, defaults = pair.old.kernels[index].provider, pair.old_defaults[index]
        before, after = old.side(pair.old, provider, run.declared), new.side(pair.new, provider, run.declared)
        comparer = _comparer(pair, before, after, witness=old.witness(pair.old, provider))
        try:
            trials = telling_calls([call.with_defaults(defaults) for call in run.bases], before.works)
            calls = [trial.call for trial in trials if pair.keeps(trial.call, run.bases[0])]
            result.comparisons[index] = comparer.compare(calls)
            result.defaults[index] = _try_defaults(comparer, calls, pair, index)
        except BlockedError as error:
            result.old_run.blocked[index] = error.blocked
    return result


def _replay(new: OpFuzzer, pair: OpPair) -> PairRun:
    result = PairRun(pair, OpRun(pair.old))
    for index, kernel in enumerate(pair.old.kernels):
        if not kernel.results:
            continue
        if why := new.why_not_runnable(pair.old, kernel):
            result.old_run.skipped[index] = why
            continue
        defaults = pair.old_defaults[index]
        recorded = {
            call.with_defaults(defaults): outputs for call, outputs in recorded_calls(pair.old, kernel)
        }
        recorded = {call: each for call, each in recorded.items() if pair.keeps(call, next(iter(recorded)))}
        result.old_run.secrets += tuple({text for call in recorded for text in call.private.texts(pair.old)})
        after = new.side(pair.new, kernel.provider, Declared.SHAPES)
        try:
            found = result.comparisons[index] = _comparer(pair, RecordedSide(recorded), after).compare(
                recorded
            )
            if defaults and found.compared and not found.mismatches:
                # A contract has too few calls to settle a default. The new build, given that, stands in.
                comparer = _comparer(pair, SideWithDefaults(after, defaults), after)
                calls = [trial.call for trial in telling_calls([next(iter(recorded))], after.works)]
                result.defaults[index] = _try_defaults(comparer, calls, pair, index)
        except BlockedError as error:
            result.old_run.blocked[index] = error.blocked
    return result


def _comparer(pair: OpPair, before: Side, after: KernelSide, witness: Side | None = None) -> Comparer:
    kinds = frozenset(MismatchKind)
    return Comparer(
        before, after, pair.tolerance, kinds, ignores_loading=pair.has_known_break, witness=witness
    )


def _try_defaults(
    comparer: Comparer, calls: Sequence[Call], pair: OpPair, index: int
) -> dict[str, DefaultTrial]:
    return {
        name: _try_absence(comparer, calls, name, was, pair.new.attributes[name].default)
        for name, was in pair.old_defaults[index].items()
    }


def _try_absence(
    comparer: Comparer, calls: Sequence[Call], name: str, was: Value, now: Value | None
) -> DefaultTrial:
    """Compare the calls that have an attribute's old default without it."""
    given = [call for call in calls if call.attributes.get(name) == was]
    if not (working := list(filter(comparer.expected.works, given))[:8]):
        return DefaultTrial(0, None, can_tell=False)
    bounds = [each for each in (was, now) if isinstance(each, int | float) and 0 < each < _LONGEST_AXIS]
    beyond = [call for bound in bounds for call in _beyond(working[0], bound)]
    found = comparer.compare(
        replace(call, attributes={key: value for key, value in call.attributes.items() if key != name})
        for call in (*given, *beyond)
    )

    def differ(one: Value, other: Value) -> bool:
        """Whether some call gives other results in the new build with one value than with the other."""
        for call in (*working, *beyond):
            first, second = (comparer.actual.run(call.with_attribute(name, each)) for each in (one, other))
            if first_difference(first.outputs, second.outputs) is not None:
                return True
        return False

    others = other_attribute_values(working[0], working[0].op.attributes[name])
    can_tell = all(differ(bound, bound * 2) for bound in bounds) and any(differ(was, each) for each in others)
    mismatch = found.mismatches.get(MismatchKind.RESULT) or found.mismatches.get(MismatchKind.FAILS)
    return DefaultTrial(found.compared, mismatch, can_tell)


def _beyond(call: Call, bound: float) -> Iterator[Call]:
    """Give calls whose values, sizes and strings pass a default, which may be a bound on any of those."""
    call = replace(call, may_be_slow=True)
    yield with_values(call, [bound * factor for factor in (0.5, 0.999, 1.001, 2, -2)], "fi")
    if isinstance(bound, int):
        yield from (variations.with_size(call, axes, 2 * bound + 1) for axes in variations.tied_axes(call))
        yield with_values(call, ["a " * (2 * bound + 1), "a" * (2 * bound + 1)], "O")
