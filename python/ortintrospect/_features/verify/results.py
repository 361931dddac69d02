"""Findings on what kernels compute: against a reference, or against each other."""

from collections.abc import Sequence
from dataclasses import replace

from ortintrospect._fuzz import (
    Comparison,
    Mismatch,
    NotCompared,
    OpRun,
    OwnResults,
    comparison_script,
    describe_mismatch,
    kernel_types,
    name_kernels,
)
from ortintrospect._lint import Collector, run_rules as rules
from ortintrospect._util import count, some
from ortintrospect.findings import Check, Finding, Rule
from ortintrospect.library import Library
from ortintrospect.schema import Op


def report_kernel_pairs(
    library: Library, results: Sequence[tuple[OpRun, OwnResults]], report: Collector
) -> None:
    """Report the kernels that disagree with another of their op."""
    compared = []
    for run, own in results:
        for index, (other, found) in own.with_kernel.items():
            own_kernel, kernel = run.op.kernels[index], run.op.kernels[other]
            name = kernel_types(kernel) if kernel.provider == own_kernel.provider else "the CPU"
            source = f"the kernel for {name} gives"
            for mismatch in found.mismatches.values():
                report.add(_finding(rules.KERNELS_DISAGREE, mismatch, source, run.op, library))
            compared += [(run.op, index)] if found.compared else []
    if compared:
        report.done(f"the results of {name_kernels(compared)} against another kernel of the op")


def report_references(
    library: Library, results: Sequence[tuple[OpRun, OwnResults]], without: Sequence[Op], report: Collector
) -> None:
    """Report how the ops that have a reference compare with it, and list those that are `without` one."""
    compared, calls = [], 0
    for run, own in results:
        for index, found in own.with_reference.items():
            for mismatch in found.mismatches.values():
                finding = _finding(rules.WRONG_RESULT, mismatch, "the reference gives", run.op, library)
                report.add(replace(finding, severity="warning") if mismatch.is_on_edge else finding)
            compared += [(run.op, index)] if found.compared else []
            calls += found.compared
            _skip_calls(run.op, index, found, report)
        if why := _why_not_compared(own):
            remedy = _how_to_compare(own)
            report.add(rules.REFERENCE_NOT_COMPARED.finding(why, op=run.op.qualified_name, remedy=remedy))
    if compared:
        report.done(
            f"the results of {name_kernels(compared)} against the reference, on {count(calls, 'call')}"
        )
    if without:
        what = f"the results of {some(dict.fromkeys(op.name for op in without), len(without))}"
        report.skip(
            Check.RESULTS, "there is no reference", what=what, ops=(op.qualified_name for op in without)
        )


def _finding(rule: Rule, mismatch: Mismatch, source: str, op: Op, library: Library) -> Finding:
    finding = rule.finding(describe_mismatch(mismatch, source), op=op.qualified_name)
    script = comparison_script(mismatch, op, library)
    return replace(finding, reproduction=script, about=kernel_types(mismatch.call.kernel))


def _skip_calls(op: Op, index: int, found: Comparison, report: Collector) -> None:
    reasons = {
        NotCompared.EXPECTED_REFUSES: f"the reference raises, first with {found.first_refusal}",
        NotCompared.UNREPRODUCED: "they differed, but not again in a new process",
    }
    for reason, why in reasons.items():
        if number := found.skipped[reason]:
            what = f"the results of {count(number, 'call')} of {name_kernels([(op, index)])}"
            report.skip(Check.RESULTS, why, what=what, ops=[op.qualified_name])


def _how_to_compare(own: OwnResults) -> str | None:
    """Give the fix for a reference that was of little or no use. None stands for the rule's own."""
    if not own.with_reference:
        return "Get a kernel of the op to run, as with `--example`."
    if own.reference_hung_on:
        return "Have the reference end on every input, or raise the timeout."
    refusals = [found.first_refusal or "" for found in own.with_reference.values()]
    if own.missing_outputs or any(each.startswith("TypeError") for each in refusals):
        return None
    return "Call the reference with an input of the op, and correct it." if any(refusals) else ""


def _why_not_compared(own: OwnResults) -> str | None:
    """Say why an op's reference was of little or no use, if that is so."""
    comparisons = own.with_reference.values()
    if own.reference_hung_on:
        return f"Its reference passes the timeout on {own.reference_hung_on}, and was not called again."
    if own.missing_outputs:
        return f"Its reference does not return output {some(map(str, sorted(own.missing_outputs)))}."
    if any(found.compared for found in comparisons):
        return None
    if refusal := next((found.first_refusal for found in comparisons if found.first_refusal), None):
        return f"No call was compared, for its reference raises on each, first with {refusal.rstrip('.')}."
    return "No call was compared with its reference, for none ran without a fault and repeated itself."
