"""`verify --run` and `opcheck`: running kernels, and turning their faults into findings."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect._binary import BUILD_FOR_BASELINE
from ortintrospect._features.verify import api_calls
from ortintrospect._features.verify.coverage import report_coverage
from ortintrospect._features.verify.results import report_kernel_pairs, report_references
from ortintrospect._fuzz import (
    Call,
    Depth,
    FaultKind,
    KernelFault,
    LibraryRunInterrupted,
    OpFuzzer,
    OpRun,
    OutputNeverMade,
    OutputNotMade,
    OwnResults,
    PaddingOverwritten,
    ProcessEnded,
    Reference,
    Sample,
    SkipReason,
    StrayAccess,
    as_run,
    describe_failure,
    describe_fault,
    judge_results,
    name_kernels,
    open_fuzzer,
    reproduction_script,
    run_library,
    skipped_checks,
    subject_of,
    why_not_run,
)
from ortintrospect._lint import Collector, run_rules as rules, start_for_libraries, verify_rules
from ortintrospect._process import Repeated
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
from ortintrospect._semantics import CUDA
from ortintrospect._util import Source, count
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Finding, Report, Severity
from ortintrospect.library import Library
from ortintrospect.schema import Op
from ortintrospect.values import Tolerance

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
    FaultKind.WRONG_IN_PLACE: rules.WRONG_IN_PLACE,
    FaultKind.OUTPUT_NOT_UTF8: rules.OUTPUT_NOT_TEXT,
    FaultKind.MEMORY_RUNS_AWAY: rules.MEMORY_RUNS_AWAY,
    FaultKind.DEPENDS_ON_OTHER_NODES: rules.DEPENDS_ON_OTHER_NODES,
    FaultKind.RACES_WITHIN_CALL: rules.RACES_WITHIN_CALL,
}
# Why a kernel may be left out without a warning: it is for another machine, or another finding says so.
_EXPECTED_SKIPS = (
    SkipReason.PROVIDER_MISSING,
    SkipReason.PROVIDER_FAILS,
    SkipReason.PLUGIN_UNUSABLE,
    SkipReason.OP_HAS_ERRORS,
    SkipReason.UNREACHABLE,
    SkipReason.INTERRUPTED,
)
# A loop is stopped anywhere in it, and a race ends anywhere.
_WITHOUT_PLACE = (FaultKind.HANG, FaultKind.MEMORY_RUNS_AWAY, FaultKind.NOT_THREAD_SAFE)
_HEAP = (
    "Check the indices into the kernel's own buffers, such as a shape's dimensions, and how long they live."
    " This showed on our guarded heap. In plain ONNX Runtime it may take Valgrind or AddressSanitizer."
)
_UNWRITTEN_ON_GPU = (
    "Check that the grid covers the output, and return the error of `cudaGetLastError` after each launch."
    " A launch that fails, as one without code for this GPU does, writes nothing."
)
_VARIES_ON_GPU = (
    "Launch on the stream that KernelContext_GetGPUComputeStream gives, and look for a race between the GPU's"
    " threads. If the op is random, or may give its values in any order, waive this."
)
_LITE_API = (
    "The lite API declares every input and output optional, whatever its C++ type. On the op that"
    " CreateLiteCustomOp returns, set GetInputCharacteristic and GetOutputCharacteristic to say which are"
    " required. If all your models give every value, waive this."
)
_LEAKS = {
    Repeated.REFUSED_RUN: "Release what the run has allocated on the path that returns the error too.",
    Repeated.SESSION: "Release in the kernel's destructor what its constructor and its first run allocate.",
}


class Judging(NamedTuple):
    """How kernels are run, and what their results are held against."""

    seed: int
    tolerance: Tolerance
    references: Mapping[str, Reference] | None  # by the op's name
    further_seconds: float  # for the search, after its usual end


def run_kernels(
    library: Library,
    ort: OrtClient,
    options: ScanOptions,
    how: Judging,
    faulty: Collection[str | None],
    runtime: str | None,
    report: Collector,
) -> list[Op]:
    """Run a library's kernels, but for those of the `faulty` ops, and add their faults to `report`.

    Returns the ops, with what running them showed.
    """
    seed, references = how.seed, how.references or {}

    def judge(fuzzer: OpFuzzer, result: OpRun) -> OwnResults:
        return judge_results(fuzzer, result, references.get(result.op.name), how.tolerance)

    try:
        judged = run_library(
            library, options, seed, judge, Depth.FAULTS, faulty=faulty, further_seconds=how.further_seconds
        )
    except LibraryRunInterrupted as interruption:
        judged, report.was_interrupted = list(interruption.results), True
    results = [result for result, _ in judged]
    judged = [(result, own) for result, own in judged if own is not None]
    file = ort.file_of(library)
    for result in results:
        report.add(*_findings(result, file), *_not_run(result))
        report.secrets += result.secrets
    report.add(*_providers_that_fail(results, library, ort))
    # One of our vocabularies may have constructed a kernel that the scan could not.
    working = {result.op.qualified_name for result in results if len(result.runs) == len(result.op.kernels)}
    report.findings = [
        each
        for each in report.findings
        if each.rule != verify_rules.KERNEL_NOT_CONFIRMED.id or each.op not in working
    ]
    ran = [(result.op, index) for result in results for index in result.ran]
    total = sum(len(result.op.kernels) for result in results)
    if ran:
        names = name_kernels(ran)
        report.done(f"ran {len(ran)} of {count(total, 'kernel')} in {ort.name}, with seed {seed}: {names}")
    report.kernels_run += len(ran)
    report.kernels_not_run += total - len(ran)
    report.skipped_checks += skipped_checks(results)
    report_coverage(results, file, report)
    report_kernel_pairs(library, judged, report)
    if how.references is not None:
        without = [op for op in library.ops if op.name not in references]
        report_references(
            library, [each for each in judged if each[0].op.name in references], without, report
        )
    uses = {each.op.qualified_name: each.api_use for each in results if each.runs or each.api_use.is_known}
    api_calls.check(library, uses, runtime, report)
    return list(map(as_run, results))


def _not_run(result: OpRun) -> Iterator[Finding]:
    """Give a finding for each reason why kernels of an op did not run, although their provider is here."""
    groups: dict[tuple[str, str], list[int]] = {}
    for index in sorted({*result.skipped, *result.blocked} - {*result.ran}):
        reason = result.skipped[index].reason if index in result.skipped else None
        if reason not in _EXPECTED_SKIPS:
            groups.setdefault((why_not_run(result, index), _remedy_for_skip(reason)), []).append(index)
    for (why, remedy), overloads in groups.items():
        names = name_kernels((result.op, index) for index in overloads)
        message = f"{'Its kernel' if len(result.op.kernels) == 1 else names} did not run: {why.rstrip('.')}."
        yield rules.KERNEL_NOT_RUN.finding(message, op=result.op.qualified_name, remedy=remedy)


def _providers_that_fail(results: Sequence[OpRun], library: Library, ort: OrtClient) -> Iterator[Finding]:
    """Give one finding for each provider that is in this build and does not start, with its cause."""
    kernels = Counter(
        result.op.kernels[index].provider
        for result in results
        for index, skipped in result.skipped.items()
        if skipped.reason is SkipReason.PROVIDER_FAILS
    )
    for name, number in kernels.items():
        why, remedy = _why_not_started(name, library, ort)
        yield rules.KERNEL_NOT_RUN.finding(f"{count(number, 'kernel')} did not run. {why}", remedy=remedy)


def _why_not_started(provider: str, library: Library, ort: OrtClient) -> tuple[str, str]:
    """Give the cause and the remedy for a provider that does not start with a library registered."""
    if alone := start_for_libraries(provider, [library], ort.timeout):
        return alone.message, alone.remedy
    remedy = "Build the library against the release of CUDA, or the like, that ONNX Runtime uses."
    return f"{provider} starts, but not once the library is loaded.", remedy


def _remedy_for_skip(reason: SkipReason | None) -> str:
    """Say how to get a kernel run. Without a `reason`, it was blocked."""
    match reason:
        case None:
            return "If the op may safely do that with any values, permit it. Otherwise waive this."
        case SkipReason.TYPE_WITHOUT_DTYPE:
            return "Install or upgrade ml_dtypes. If that lacks the type too, waive this."
        case SkipReason.RUNTIME_CRASHES:
            return "Run it, and ship it, with a release of ONNX Runtime that does not have this fault."
        case SkipReason.NO_OUTPUTS:
            return "Test it in a model of your own, and waive this."
    return rules.KERNEL_NOT_RUN.remedy


class CallArguments(NamedTuple):
    """The user's call of an op, as `run_op` takes it."""

    inputs: Sequence[object]
    attributes: Mapping[str, object]
    outputs: object
    provider: str | None
    opset: int | None


def check_call(
    library: Library,
    op: Op,
    given: CallArguments,
    timeout: float | None,
    seed: int,
    reference: Reference | None,
    tolerance: Tolerance,
) -> Report:
    """Run one call of the user's and variations of it, and report the kernel's faults."""
    if reference is not None and not callable(reference):
        raise InputError(
            f"_reference is {reference!r:.60}.", "Give a function, or a subclass of onnx's OpRun."
        )
    require_loadable(library)
    installed_runtime.require("opcheck")
    report, name = Collector(), op.qualified_name
    with open_fuzzer(library, timeout, seed) as fuzzer:
        call = _to_call(op, given, fuzzer.ort.require_providers(library))
        if not fuzzer.ort.starts(call.kernel.provider, library):
            raise InputError(*_why_not_started(call.kernel.provider, library, fuzzer.ort))
        result, run = fuzzer.run_sample(Sample([call], inputs_are_valid=True, is_users_own=True))
        own = judge_results(fuzzer, result, reference, tolerance)
        findings = _findings(result, fuzzer.file)
        report_coverage([result], fuzzer.file, report)
        checked = f"ran {name} on {call} in {fuzzer.ort.name}"
    if result.blocked:
        for blocked in result.blocked.values():
            report.skip(Check.VARIATIONS, f"it {blocked.describe()}", ops=[name])
    elif run.base:
        report.skipped_checks += skipped_checks([result])
        checked += f", and on variations of that with seed {seed}"
    else:
        report.skip(Check.VARIATIONS, "it does not return", ops=[name])
    if run.base or any(fault.on_sample for fault in result.confirmed.faults):
        report.done(checked)
    elif run.closest:
        message = f"The call {call} did not run. {describe_failure(run.closest)}"
        if run.closest.failure and run.closest.failure.runtime_bug:
            remedy = _remedy_for_skip(SkipReason.RUNTIME_CRASHES)
            findings.append(rules.NO_KERNEL_RAN.finding(message, op=name, remedy=remedy))
        else:
            findings.append(rules.CALL_REFUSED.finding(message, op=name))
    if reference is not None:
        report_references(library, [(result, own)], (), report)
    findings = rules.worst_first([*findings, *report.findings])
    report.findings = [replace(finding, subject=op.origin) for finding in findings]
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
            "Give outputs that suit the inputs' overload. For a type that numpy lacks, install ml_dtypes.",
        )
    return call


def _findings(result: OpRun, file: Source) -> list[Finding]:
    """Give a finding for each fault. `file` is the library as ORT loaded it."""
    return [_finding(result, fault, file) for fault in result.confirmed.causes]


def _finding(result: OpRun, fault: KernelFault, file: Source) -> Finding:
    rule, message = _RULES[fault.kind], describe_fault(fault)
    never_works = fault.call.op.kernels.index(fault.call.kernel) in result.skipped
    if fault.on_sample:
        message += " It also shows on the call or example that you gave." if fault.call.inputs else ""
    elif never_works:
        message += " No input that was tried works."
    elif fault.looks_valid and rule.severity == "error":
        message += " That input looks valid."
    finding = replace(
        rule.finding(message, op=result.op.qualified_name, remedy=_remedy(fault, never_works)),
        severity=_severity(fault),
        reproduction=reproduction_script(fault, result.op, file.entry),
        input_looks_valid=fault.looks_valid,
        about=subject_of(fault),
        on_every_input=never_works,
    )
    # A damaged heap ends anywhere.
    has_place = fault.kind not in _WITHOUT_PLACE and not fault.earlier
    return finding.at(*fault.place.source) if fault.place and has_place else finding


def _severity(fault: KernelFault) -> Severity:
    if fault.may_be_harmless:
        return "warning"
    return "error" if fault.on_sample else _RULES[fault.kind].severity


def _remedy(fault: KernelFault, never_works: bool) -> str | None:
    """Give the fix for a cause that the rule's own does not fit."""
    op, symptom = fault.call.op, fault.symptom
    if fault.kind is FaultKind.OPTIONAL_IS_NEEDED:
        return _LITE_API if all(each.option != "single" for each in (*op.inputs, *op.outputs)) else None
    if fault.kind is FaultKind.MEMORY_GROWS:
        return _LEAKS.get(fault.repeated or Repeated.RUN)
    if fault.kind is FaultKind.NOT_THREAD_SAFE:
        return None
    if fault.failure and fault.failure.lacking_instruction_set:
        return BUILD_FOR_BASELINE
    if fault.failure and fault.failure.is_gpu_fault:
        return "Run the script under `compute-sanitizer`, which names the access. Check every index."
    if fault.is_on_gpu and fault.kind is FaultKind.OUTPUT_NOT_WRITTEN:
        return _UNWRITTEN_ON_GPU
    if fault.kind is FaultKind.RESULT_VARIES and fault.call.kernel.provider == CUDA:
        return _VARIES_ON_GPU
    if fault.is_unaligned:
        return "Use unaligned loads. ONNX Runtime passes the caller's memory on as it is."
    if fault.shared:
        return rules.WRONG_IN_PLACE.remedy
    if isinstance(symptom, PaddingOverwritten) and symptom.is_scratch:
        return "Check the bytes that the kernel asks of ONNX Runtime's allocator against what it writes."
    if fault.is_on_heap:
        return _HEAP
    if isinstance(symptom, OutputNotMade | OutputNeverMade):
        return "Ask KernelContext_GetOutput for each output that the node has, on every path."
    if isinstance(symptom, StrayAccess) and symptom.is_stale:
        return "Keep no pointer to a tensor after the run: copy what you need."
    if isinstance(symptom, ProcessEnded) and symptom.on_release:
        return "Check the destructor, and look for an earlier write outside one of the kernel's own buffers."
    if fault.failure and (fault.earlier or fault.repeated):
        return "Check what the kernel keeps from one run to the next, such as a buffer of an earlier size."
    if isinstance(symptom, ProcessEnded) and not symptom.by_signal:
        return "Return an error status in place of ending the process."
    if fault.kind is FaultKind.CRASH and fault.is_in_constructor:
        return "Check attributes, constants and declared shapes before use, and return an error status."
    if fault.kind is FaultKind.CRASH and never_works:
        return "Run the script under a debugger. If the op needs particular inputs, refuse the others."
    return None
