"""Changes of what an op computes, between two builds or against the results in a contract."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ortintrospect import _fuzz
from ortintrospect._features.diff.affected import Change
from ortintrospect._features.diff.evidence import Overload
from ortintrospect._features.diff.options import Comparing
from ortintrospect._fuzz import DefaultTrial, MismatchKind, NotCompared, OpPair, PairRun
from ortintrospect._lint import Collector, diff_rules as rules
from ortintrospect._scan import ScanOptions
from ortintrospect._util import count, hide
from ortintrospect.findings import Check
from ortintrospect.library import Library
from ortintrospect.schema import Op
from ortintrospect.values import Value, show_value, to_value

_RULES = {
    MismatchKind.RESULT: rules.RESULT_CHANGED,
    MismatchKind.FAILS: rules.CALL_FAILS,
    MismatchKind.WORKS: rules.CALL_WORKS,
}
# A call that the old build refuses has no result to compare, so that is not listed.
_REASONS = {
    NotCompared.EXPECTED_FAULTY: "the old build has a fault on them",
    NotCompared.EXPECTED_VARIES: "the old build does not repeat itself on them",
    NotCompared.ACTUAL_FAILS: "their nodes no longer load",
    NotCompared.UNREPRODUCED: "they differed, but not again in new processes",
    NotCompared.UNKNOWN: "no new kernel takes them, or they pass a limit on time or memory",
}


def compare_results(
    old: Library,
    new: Library,
    ops: Sequence[tuple[Op, Op]],
    changes: Sequence[Change],
    options: ScanOptions,
    how: Comparing,
    report: Collector,
) -> list[Change]:
    """Give the `changes` as running the `ops` settles them, and the changes of their results."""
    pairs = [_pair(before, after, changes, how) for before, after in ops]
    runs = _fuzz.compare_builds(old, new, pairs, options, how.seed)
    source = "the old build gives" if old.source else "the contract has"
    by_op = {run.pair.new.qualified_name: run for run in runs}
    settled = [_settled(each, by_op[each.op], source) if each.op in by_op else each for each in changes]
    report.secrets += (secret for run in runs for secret in run.old_run.secrets)
    _report_coverage(runs, report)
    return [*settled, *(change for run in runs for change in _changes(run, old, new, source))]


def _pair(old: Op, new: Op, changes: Sequence[Change], how: Comparing) -> OpPair:
    own = [change for change in changes if change.op == new.qualified_name]
    names = dict.fromkeys(change.attribute for change in own if change.attribute)
    defaults: list[dict[str, Value]] = [
        {
            name: to_value(default, old.attributes[name].type)
            for name in names
            if (default := Overload(old, index).default(name)) is not None
        }
        for index in range(len(old.kernels))
    ]
    has_break = any(change.rule.severity == "error" and not change.attribute for change in own)
    read = {(each.name, kind) for each in new.attributes for kind in (each.type, *each.other_types)}
    lost = frozenset(each.name for each in old.attributes if has_break and (each.name, each.type) not in read)
    return OpPair(old, new, new.tolerance.over(how.tolerance), defaults, has_break, lost)


def _changes(run: PairRun, old: Library, new: Library, source: str) -> Iterator[Change]:
    for index, comparison in run.comparisons.items():
        for kind, mismatch in comparison.mismatches.items():
            message = hide(
                _fuzz.describe_mismatch(mismatch, source), (*run.old_run.secrets, *run.pair.new.secrets)
            )
            is_break = kind is not MismatchKind.WORKS
            yield Change(
                _RULES[kind],
                message,
                op=run.pair.new.qualified_name,
                lowered_to="warning" if is_break and mismatch.is_on_edge else None,
                reproduction=_fuzz.comparison_script(mismatch, run.pair.new, new, old) if is_break else None,
                about=_fuzz.kernel_types(run.pair.old.kernels[index]),
            )


def _settled(change: Change, run: PairRun, source: str) -> Change:
    """Add to a changed default what leaving the attribute out, and giving its old default, showed."""
    name = change.attribute
    readers = [index for index, defaults in enumerate(run.pair.old_defaults) if name in defaults]
    if name is None or not readers:
        return change
    trials = {index: run.defaults.get(index, {}).get(name, DefaultTrial(0, None, False)) for index in readers}
    for index, trial in trials.items():
        if trial.mismatch and not run.comparisons[index].mismatches.keys() - {MismatchKind.WORKS}:
            given = f"{name}={show_value(run.pair.old_defaults[index][name])}"
            evidence = hide(_fuzz.describe_mismatch(trial.mismatch, source), run.old_run.secrets)
            return replace(
                change, message=f"{change.message} {evidence} With {given}, the results are the old ones."
            )
    if any(trial.mismatch or not trial.compared for trial in trials.values()):
        return change
    calls = count(sum(trial.compared for trial in trials.values()), "call")
    message = f"{change.message} On the {calls} that were compared, they do not."
    if all(trial.can_tell for trial in trials.values()):
        return replace(change, message=message, lowered_to="note", about=name)
    message += " But those may be unable to tell, for other values gave the same too."
    return replace(change, message=message, lowered_to="warning", about=name)


def _report_coverage(runs: Sequence[PairRun], report: Collector) -> None:
    """Say which kernels were compared, and for the others and for single calls why not."""
    compared, calls = 0, 0
    groups: dict[tuple[str, str], list[tuple[Op, int]]] = {}
    for run in runs:
        for index in range(len(run.pair.old.kernels)):
            found = run.comparisons.get(index)
            compared += bool(found and found.compared)
            calls += found.compared if found else 0
            what = "some results" if found and found.compared else "the results"
            for why in _reasons(run, index):
                groups.setdefault((what, why), []).append((run.pair.old, index))
    if compared:
        kernels = count(sum(len(run.pair.old.kernels) for run in runs), "kernel")
        report.done(f"the results of {compared:,} of {kernels}, on {count(calls, 'call')}")
    for (what, why), overloads in groups.items():
        ops = dict.fromkeys(op.qualified_name for op, _ in overloads)
        report.skip(Check.RESULTS, why, what=f"{what} of {_fuzz.name_kernels(overloads)}", ops=ops)


def _reasons(run: PairRun, index: int) -> list[str]:
    if index in run.old_run.blocked or index in run.old_run.skipped:
        return [_fuzz.why_not_run(run.old_run, index)]
    if (found := run.comparisons.get(index)) is None:
        return ["the contract has none"]
    reasons = [why for reason, why in _REASONS.items() if found.skipped[reason]]
    return reasons or ([] if found.compared else ["no call could be made"])
