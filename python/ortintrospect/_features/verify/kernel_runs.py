"""`verify --run` and `opcheck`: running kernels, and turning their faults into findings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect._features.verify import api_calls
from ortintrospect._fuzz import (
    Call,
    FaultKind,
    KernelFault,
    OpRun,
    Sample,
    as_run,
    describe_failure,
    describe_fault,
    name_kernels,
    open_fuzzer,
    reproduction_script,
    run_library,
    skipped_checks,
)
from ortintrospect._lint import Collector, run_rules as rules
from ortintrospect._runtime import (
    OrtClient,
    can_feed,
    choose_provider,
    installed_runtime,
    make_call,
    require_loadable,
    to_arrays,
    to_test_values,
)
from ortintrospect._scan import ScanOptions
from ortintrospect._util import Source, count
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Finding, Report
from ortintrospect.library import Library
from ortintrospect.schema import Op

_RULES = {
    FaultKind.CRASH: rules.KERNEL_CRASHES,
    FaultKind.HANG: rules.KERNEL_HANGS,
    FaultKind.OPTIONAL_IS_NEEDED: rules.OPTIONAL_IS_NEEDED,
    FaultKind.READS_OUT_OF_BOUNDS: rules.READS_OUT_OF_BOUNDS,
    FaultKind.WRITES_OUT_OF_BOUNDS: rules.WRITES_OUT_OF_BOUNDS,
    FaultKind.OUTPUT_NOT_WRITTEN: rules.OUTPUT_NOT_WRITTEN,
    FaultKind.UNINITIALISED_RESULT: rules.UNINITIALISED_RESULT,
    FaultKind.INPUT_CHANGED: rules.INPUT_CHANGED,
    FaultKind.DEPENDS_ON_EARLIER_RUNS: rules.DEPENDS_ON_EARLIER_RUNS,
    FaultKind.RESULT_VARIES: rules.RESULT_VARIES,
    FaultKind.NOT_THREAD_SAFE: rules.NOT_THREAD_SAFE,
    FaultKind.OUTPUT_MISMATCH: rules.OUTPUT_MISMATCH,
    FaultKind.MEMORY_GROWS: rules.MEMORY_GROWS,
    FaultKind.SANITIZER_REPORT: rules.SANITIZER_REPORT,
}


def run_kernels(
    library: Library,
    ort: OrtClient,
    options: ScanOptions,
    seed: int,
    faulty: Collection[str | None],
    runtime: str | None,
    report: Collector,
) -> list[Op]:
    """Run a library's kernels, but for those of the `faulty` ops, and add their faults to `report`.

    Returns the ops, with what running them showed.
    """
    results = run_library(library, options, seed, look_for_faults=True, faulty=faulty)
    file = ort.file_of(library)
    for result in results:
        report.add(*_findings(result, file))
        report.secrets += result.secrets
    if ran := [(result.op, index) for result in results for index in result.runs]:
        total = count(sum(len(result.op.kernels) for result in results), "kernel")
        report.done(f"ran {len(ran)} of {total} in {ort.name}, with seed {seed}: {name_kernels(ran)}")
    report.skipped_checks += skipped_checks(results)
    uses = {each.op.qualified_name: each.api_use for each in results if each.runs or each.api_use.is_known}
    api_calls.check(library, uses, runtime, report)
    return list(map(as_run, results))


class CallArguments(NamedTuple):
    """The user's call of an op, as `run_op` takes it."""

    inputs: Sequence[object]
    attributes: Mapping[str, object]
    outputs: object
    provider: str | None
    opset: int | None


def check_call(library: Library, op: Op, given: CallArguments, timeout: float | None, seed: int) -> Report:
    """Run one call of the user's and variations of it, and report the kernel's faults."""
    require_loadable(library)
    installed_runtime.require("opcheck")
    report, name = Collector(), op.qualified_name
    with open_fuzzer(library, timeout, seed) as fuzzer:
        call = _to_call(op, given, fuzzer.ort.require_providers(library))
        result, run = fuzzer.run_sample(Sample([call], inputs_are_valid=True, is_users_own=True))
        findings = _findings(result, fuzzer.file)
        checked = f"ran {name} on {call} in {fuzzer.ort.name}"
    if result.blocked:
        for blocked in result.blocked.values():
            report.skip(Check.VARIATIONS, f"it {blocked.describe()}", ops=[name])
    elif run.base:
        report.skipped_checks += skipped_checks([result])
        checked += f", and on variations of that with seed {seed}"
    else:
        report.skip(Check.VARIATIONS, "it does not return", ops=[name])
    if run.base or result.confirmed.on_sample:
        report.done(checked)
    elif run.closest:
        message = f"The call {call} did not run. {describe_failure(run.closest)}"
        findings.append(rules.CALL_REFUSED.finding(message, op=name))
    report.add(*(replace(finding, subject=op.origin) for finding in findings))
    return report.report()


def _to_call(op: Op, given: CallArguments, providers: Sequence[str]) -> Call:
    provider = choose_provider(op, given.provider, providers)
    values, attributes = to_arrays(op, given.inputs), to_test_values(op, given.attributes)
    made = make_call(op, values, attributes, given.outputs, provider, given.opset)
    # Only a fed input is fenced. The fuzzer makes it a constant if the constructor insists.
    call = Call(**vars(replace(made, constants=frozenset())))
    declared = [each.type for each in (*call.input_types(), *call.output_types()) if each and each.type]
    if not (call.reaches_kernel and all(map(can_feed, declared))):
        raise InputError(
            f"No kernel of {op.qualified_name} can be run on ({', '.join(declared)}).",
            "Give numpy's own types, and outputs that suit the overload for those inputs.",
        )
    return call


def _findings(result: OpRun, file: Source) -> list[Finding]:
    """Give a finding for each fault. `file` is the library as ORT loaded it, and must still exist."""
    return [_finding(result, fault, file) for fault in result.confirmed.by_kind.values()]


def _finding(result: OpRun, fault: KernelFault, file: Source) -> Finding:
    rule = _RULES[fault.kind]
    message, severity = describe_fault(fault, file), rule.severity
    if fault.kind in result.confirmed.on_sample:
        severity = "error"
        message += " It also shows on the call or example that you gave." if fault.call.inputs else ""
    elif result.skipped and not result.runs:
        message += " No input that was tried works."
    finding = rule.finding(message, op=result.op.qualified_name)
    return replace(finding, severity=severity, reproduction=reproduction_script(fault, result.op, file.entry))
