"""The steps of `verify`, for each library and for all of them together."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect import _fuzz
from ortintrospect._binary import tags
from ortintrospect._docs import Docs, contradictions, unconfirmed, undescribed, with_run_settings
from ortintrospect._features.verify import api_calls, machines, release_checks, scan_failures, shape_checks
from ortintrospect._features.verify.confirmation import confirm, stops_every_node
from ortintrospect._lint import (
    Collector,
    broken_runtime,
    check_clashes,
    check_library,
    check_op,
    lookup,
    machine_rules,
    overlapping_runtimes,
    run_rules,
    verify_rules as rules,
)
from ortintrospect._output import blocked_checks, supported_releases
from ortintrospect._process import time_limit
from ortintrospect._runtime import OrtClient, installed_runtime, obstacle, plugins
from ortintrospect._scan import OpChoice, ScanOptions, describe_skipped, listed, resolve, scan_each
from ortintrospect._semantics import KNOWN_PROVIDERS, needs, releases
from ortintrospect._util import StrPath, count, some
from ortintrospect.errors import BrokenOpError, InputError, MissingDependencyError, NotALibraryError
from ortintrospect.findings import Check, Finding, Report
from ortintrospect.library import Failure, Library, Targets
from ortintrospect.schema import Op
from ortintrospect.values import Tolerance

_NOT_SCANNED, _INTERRUPTED = "a library could not be scanned", "the run was interrupted"


class ContractCheck(NamedTuple):
    """What `--against` names, and the function that compares its libraries with the verified ones."""

    targets: Targets
    # It takes the old libraries, the new ones, the options and the chosen ops.
    compare: Callable[[Sequence[Library], Sequence[Library], ScanOptions, OpChoice], Report]


class KernelRunOptions(NamedTuple):
    """The options of `--run`."""

    seed: int
    tolerance: Tolerance
    reference: StrPath | None
    further_seconds: float = 0  # for the search for faults in all libraries, after its usual end


def verify_targets(
    targets: Targets,
    against: ContractCheck | None,
    runtime: str | None,
    options: ScanOptions,
    running: KernelRunOptions | None,
    choice: OpChoice,
    platforms: Sequence[tags.TaggedMachine],
) -> Report:
    """Scan the targets and apply all of `verify`'s rules. With `running`, the kernels are run too."""
    if running:
        installed_runtime.require("Running kernels")
    references = None
    if running and running.reference is not None:
        references = _fuzz.read_references(running.reference, time_limit(options.timeout))
    if runtime is not None:
        releases.parse(runtime)  # A mistake in it should not wait for the scan.
    docs, options = options.docs, options.without_docs()  # The binary is judged by itself.
    targets, options = listed(targets), options.probing_only(lambda op: choice.includes(op.qualified_name))
    contract = resolve(against.targets, options) if against else ()
    _check_choice(choice, targets, contract, options)
    report = Collector()
    with OrtClient(options.timeout) as ort:
        if installed_runtime.is_installed():
            ort.start()
        libraries = scan_each(targets, options)
        if not (libraries or libraries.failures):
            raise InputError("There is nothing to verify.", "Give a library, a wheel, a folder or a package.")
        if references is not None and not libraries.failures:
            _require_a_reference(references, libraries)
        for failure in libraries.failures:
            part = _verify_unscanned(failure, ort, runtime, choice)
            _add_machine_checks(failure, platforms, part)
            if against and part.report().ok:
                cause = f"Without a scan, no contract can be compared: {failure.error.cause}"
                raise InputError(cause, "Verify it without one, and please report this.")
            if running:
                _skip_running("it could not be scanned", part, is_for_this_machine=True)
            report.include(part, failure.name)
        if running and libraries:
            running = running._replace(further_seconds=running.further_seconds / len(libraries))

        def verify_one(whole: Library) -> tuple[Collector, Sequence[Op]]:
            library = replace(whole, ops=tuple(filter(options.should_probe, whole.ops)))
            part = _verify_scanned(library, whole, libraries, ort, runtime, choice, platforms)
            if options.example_sources:
                part.findings = list(map(_after_examples, part.findings))
            ran = _run(with_run_settings(library, docs), ort, options, running, references, runtime, part)
            part.secrets += whole.secrets
            return part, ran

        ops = _verify_until_interrupted(libraries, verify_one, report)
        if not report.was_interrupted:  # The worker may be in the middle of a request.
            _check_runtime(ort, libraries, report)
    if (
        running
        and not report.was_interrupted
        and (report.kernels_not_run or libraries.failures)
        and not report.kernels_run
    ):
        report.add(run_rules.NO_KERNEL_RAN.finding("No kernel ran, so no kernel's faults were looked for."))
    report.findings = run_rules.worst_first(report.findings)
    report.add(*check_clashes(libraries))
    for line in describe_skipped(libraries.skipped):
        report.skip(Check.FILE, what=line)
    left_out = _left_out(libraries, choice)
    why_incomplete = _INTERRUPTED if report.was_interrupted else _NOT_SCANNED if libraries.failures else None
    if docs and why_incomplete:
        report.skip(Check.DOCS, why_incomplete, what=str(docs.path))
    elif docs:
        _check_docs(docs, ops, left_out, choice, report)
    if against and why_incomplete:
        report.skip(Check.CONTRACT, why_incomplete)
    elif against:
        report.include(
            against.compare(contract, [with_run_settings(each, docs) for each in libraries], options, choice)
        )
    made = report.report()
    names = dict.fromkeys(op.qualified_name for op in (*left_out, *_left_out(contract, choice)))
    return replace(made, scope=made.scope._replace(ops_left_out=tuple(names)))


def _verify_until_interrupted(
    libraries: Sequence[Library],
    verify_one: Callable[[Library], tuple[Collector, Sequence[Op]]],
    report: Collector,
) -> list[Op]:
    """Add each library's part to the report, and give all their ops. Ctrl-C keeps what kernels have shown."""
    ops: list[Op] = []
    for library in libraries:
        if not report.was_interrupted:
            try:
                part, its_ops = verify_one(library)
            except KeyboardInterrupt:  # None of this library's kernels has run, but another's may have.
                if not report.kernels_run:
                    raise
                report.was_interrupted = True
            else:
                report.include(part, library.name)
                ops += its_ops
                continue
        report.skip(Check.SCAN, _INTERRUPTED, what=library.name)
    return ops


def _check_choice(
    choice: OpChoice, targets: Targets, contract: Sequence[Library], options: ScanOptions
) -> None:
    """Raise `InputError` for a mistake in the patterns, before an op that was to be left out is probed."""
    if not choice.patterns:
        return
    libraries = scan_each(targets, options.without_probing())
    if not libraries.failures:  # Otherwise a pattern may be meant for an op that could not be read.
        choice.check([op.qualified_name for library in (*libraries, *contract) for op in library.ops])


def _require_a_reference(references: Collection[str], libraries: Sequence[Library]) -> None:
    names = dict.fromkeys(op.name for library in libraries for op in library.ops)
    if not any(name in references for name in names):
        raise InputError(
            "The reference has no function or class for any op.",
            f"Name each as its op is named: {some(names) or 'there is none'}.",
        )


def _left_out(libraries: Sequence[Library], choice: OpChoice) -> list[Op]:
    return [op for library in libraries for op in library.ops if not choice.includes(op.qualified_name)]


def _verify_scanned(
    library: Library,
    whole: Library,
    together: Sequence[Library],
    ort: OrtClient,
    runtime: str | None,
    choice: OpChoice,
    platforms: Sequence[tags.TaggedMachine],
) -> Collector:
    """Apply the rules to one of the libraries that are verified `together`, and then try it in ORT.

    `library` has only the chosen ops, and `whole` has all.
    """
    installed = ort.build.version if ort.works else None
    release = releases.parse(installed, "The installed version") if installed else None
    wanted = releases.parse(runtime) if runtime else None
    newest = max(releases.NEWEST, release or 0, wanted or 0)
    report = Collector()
    report.add(*check_library(whole), *_check_ops(whole, together, ort, newest, choice))
    kernels = count(sum(len(op.kernels) for op in library.ops), "kernel")
    report.done(f"static checks of {count(len(library.ops), 'op')} and {kernels}")
    if need := needs.of_library(library):
        report.done(f"it {supported_releases(need)}")
    if library.source:
        report.include(machines.check_source(library.source, platforms, has_loaded=not library.stubbed))
    else:
        report.include(machines.check_manifest(library.name, library.demands, platforms))
    if names := [op.qualified_name for op in _left_out([whole], choice)]:
        report.skip(Check.OPS, some(names), what=f"{count(len(names), 'op')} left out by --op", ops=names)
    _skip_unknowns(library, report)
    report.include(shape_checks.check(library, ort.timeout, release_checks.oldest_of(runtime, installed)))
    report.add(*release_checks.check(library, runtime, installed, newest))
    if wanted and wanted != release and (inner := release_checks.inner_ops(library, ort.timeout)):
        what = f"whether 1.{wanted} has the kernels that constructors ask CreateOp for"
        report.skip(Check.BUILTIN_KERNELS, some(inner), what=what)
    if why_not := _why_not_loaded(library, ort):
        report.skip(Check.LOAD, why_not)
    elif ort.works:
        confirm(ort, library, report)
    return report


def _verify_unscanned(failure: Failure, ort: OrtClient, runtime: str | None, choice: OpChoice) -> Collector:
    """Report why a library could not be scanned, and check as much of it as can be."""
    error, report = failure.error, Collector()
    report.add(*scan_failures.explain(error))
    if isinstance(error, BrokenOpError) and error.library:
        newest = max(releases.NEWEST, releases.parse(runtime) if runtime else 0)
        report.add(*_check_ops(error.library, [error.library], ort, newest, choice))
        report.skip(Check.SCAN, "some cannot be read", what="all but its ops' signatures")
        return report
    if report.findings[0].rule in (rules.REGISTRATION_FAILS.id, rules.REGISTRATION_CRASHES.id):
        # The scan's imitation of ORT, or its stubs, may be the cause.
        if finding := scan_failures.blame_stubs(failure, ort.timeout):
            report.findings = [finding]
        elif ort.works:
            report = scan_failures.ask_runtime(failure, ort, runtime) or report
    report.skip(Check.SCAN, "it could not be scanned")
    return report


def _add_machine_checks(failure: Failure, platforms: Sequence[tags.TaggedMachine], report: Collector) -> None:
    """Add what the file of a library that could not be scanned shows. That may be the cause."""
    if isinstance(failure.error, NotALibraryError):
        return
    missing = failure.error.missing if isinstance(failure.error, MissingDependencyError) else ()
    part = machines.check_source(failure.source, platforms, has_loaded=not missing)
    foreign = {each.about for each in part.findings if each.rule == machine_rules.FOREIGN_DEPENDENCY.id}
    if missing and foreign.issuperset(missing):
        report.findings = []
    report.include(part)


def _check_ops(
    library: Library, together: Sequence[Library], ort: OrtClient, newest: int, choice: OpChoice
) -> Iterator[Finding]:
    """Check each op, with the providers and the built-in ops that the installed ORT adds.

    Of an op that is not chosen, only a fault that also keeps the chosen ones from loading is reported.
    """
    installed = ort.build if ort.works else None
    of_plugins = [*plugins.provider_names(together), *plugins.registered_in_caller()]
    providers = sorted({*KNOWN_PROVIDERS, *of_plugins, *(installed.provider_names if installed else ())})
    for op in library.ops:
        findings = check_op(op, providers, newest)
        if not choice.includes(op.qualified_name):
            yield from (finding for finding in findings if lookup(finding.rule).breaks_every_model)
            continue
        yield from findings
        if installed and (op.domain, op.name) in installed.op_names:
            yield rules.SHADOWS_BUILTIN.finding(
                f"ONNX Runtime {installed.version} has this op built in. The library silently replaces it,"
                " and nodes with types that its kernels lack fail to load.",
                op=op.qualified_name,
            )


def _skip_unknowns(library: Library, report: Collector) -> None:
    """List what the scan did not find out."""
    if not library.probed:
        what = "absent attributes, shape functions, a second registration and the oldest runtime"
        report.skip(Check.ATTRIBUTES, "it was not probed", what=what)
        return
    with_function = [op.qualified_name for op in library.ops if op.has_shape_function]
    if with_function and not shape_checks.can_check(library):
        report.skip(Check.SHAPE_FUNCTION, "they cannot be called here", ops=with_function)
    if library.minimum_runtime is None:
        report.skip(Check.MINIMUM_RUNTIME, "it could not be worked out")
    if unfinished := [op.qualified_name for op in library.ops if not op.attributes_complete]:
        what = f"attributes that {count(len(unfinished), 'op')} may read beyond those found"
        report.skip(Check.ATTRIBUTES, what=what, ops=unfinished)
    report.skipped_checks += blocked_checks(library.ops)


def _why_not_loaded(library: Library, ort: OrtClient) -> str | None:
    """Say why the library cannot be tried in ORT, or return None."""
    if why := ort.obstacle(library) if ort.works else obstacle(library):
        return f"it {why}"
    if ort.works and (need := needs.of_library(library)) and not need.is_met_by(ort.build.version):
        return f"it needs a newer release than the installed {ort.build.version}"
    return None


def _after_examples(finding: Finding) -> Finding:
    """Replace the advice to give an example, for a user who has given one."""
    if finding.rule != rules.KERNEL_NOT_CONFIRMED.id:
        return finding
    remedy = (
        "No example helped. If a model uses the op, `ortintrospect check` says whether it loads, and why not."
    )
    return replace(finding, remedy=remedy)


def _run(
    library: Library,
    ort: OrtClient,
    options: ScanOptions,
    running: KernelRunOptions | None,
    references: Mapping[str, Callable[..., object]] | None,
    runtime: str | None,
    report: Collector,
) -> Sequence[Op]:
    """Run the kernels, if that is asked and they load. Returns the ops, with what running them showed."""
    if not library.ops:
        return ()
    if running is None:
        report.skip(Check.RUN_KERNEL, "none ran, for that needs --run")
        api_calls.skip(runtime, "that needs --run", report)
        return library.ops
    if ort.defect:
        raise ort.defect
    errors = [finding for finding in report.findings if finding.severity == "error"]
    why_not = _why_not_loaded(library, ort)
    if not why_not and any(map(stops_every_node, errors)):
        why_not = "it does not load"
    if why_not:
        report.kernels_not_run += sum(len(op.kernels) for op in library.ops)
        providers = {name for op in library.ops for name in op.providers}
        _skip_running(why_not, report, is_for_this_machine=not providers.isdisjoint(ort.build.providers))
        return library.ops
    from ortintrospect._features.verify.kernel_runs import Judging, run_kernels  # This imports numpy.

    faulty = {finding.op for finding in errors if finding.rule == rules.RUNTIME_FAILURE.id}
    return run_kernels(
        library,
        ort,
        options,
        Judging(running.seed, running.tolerance, references, running.further_seconds),
        faulty,
        runtime,
        report,
    )


def _skip_running(why: str, report: Collector, *, is_for_this_machine: bool) -> None:
    """Say that none of a library's kernels ran. That is a warning too, unless an error says more."""
    report.skip(Check.RUN_KERNEL, why)
    if is_for_this_machine and report.report().ok:
        remedy = "Remove that cause, or waive this."
        report.add(run_rules.KERNEL_NOT_RUN.finding(f"Its kernels did not run: {why}.", remedy=remedy))


def _check_runtime(ort: OrtClient, libraries: Sequence[Library], report: Collector) -> None:
    """Report an ONNX Runtime that is missing or broken, or that another build hides."""
    if ort.defect:
        report.add(broken_runtime(ort.defect))
    needed = {name for library in libraries for op in library.ops for name in op.providers}
    if ort.works and not needed <= set(ort.providers_with(libraries)):
        report.add(*overlapping_runtimes())
    if libraries and not ort.works:
        report.skip(Check.LOAD, ort.absence, what="loading in ONNX Runtime, and clashes with its ops")


def _check_docs(
    docs: Docs, ops: Sequence[Op], left_out: Sequence[Op], choice: OpChoice, report: Collector
) -> None:
    """Compare a docs file with the chosen ops as they were scanned, without the file's additions."""
    for each in contradictions(docs, [*ops, *left_out]):
        if choice.includes(each.op):
            report.add(rules.DOCS_DRIFT.finding(each.message, op=each.op))
    for op in ops:
        name, missing = op.qualified_name, undescribed(docs, op)
        if missing is None:
            report.add(rules.UNDOCUMENTED.finding(f"{docs.path} does not mention it.", op=name))
        elif missing:
            what = f"{'attributes' if len(missing) > 1 else 'attribute'} {some(missing)}"
            report.add(rules.UNDOCUMENTED.finding(f"{docs.path} does not mention its {what}.", op=name))
        if unseen := unconfirmed(docs, op):
            what = f"{docs.path}: whether {name} reads {some(unseen)}"
            report.skip(Check.DOCS, "the scan is incomplete", what=what, ops=[name])
    report.done(f"{docs.path}: {count(len(docs.ops), 'entry', 'entries')} against {count(len(ops), 'op')}")
