"""The steps of `verify`, for each library and for all of them together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ortintrospect._features.diff import compare
from ortintrospect._features.verify import (
    docs_checks,
    doubts,
    load_failures,
    plugin_checks,
    release_checks,
    shape_checks,
)
from ortintrospect._features.verify.confirmation import Confirmation
from ortintrospect._features.verify.reports import about, join
from ortintrospect._lint import (
    broken_runtime,
    check_clashes,
    check_library,
    check_op,
    loading_rules,
    overlapping_runtimes,
    verify_rules as rules,
)
from ortintrospect._output import describe_blocked
from ortintrospect._runtime import OrtClient, installed_runtime, obstacle, plugins
from ortintrospect._scan import ScanOptions, describe_skipped, resolve, scan_each
from ortintrospect._semantics import KNOWN_PROVIDERS, PLUGIN_ENTRY, needs, releases
from ortintrospect._util import count, some
from ortintrospect.errors import BrokenOpError, InputError
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Failure, Library, Targets
from ortintrospect.schema import Op


def verify_targets(
    targets: Targets, against: Targets | None, runtime: str | None, options: ScanOptions, seed: int | None
) -> Report:
    """With a `seed`, the kernels are run too."""
    if seed is not None:
        installed_runtime.require("Running kernels")
    if runtime is not None:
        releases.parse(runtime)  # A mistake in it should not wait for the scan.
    docs, options = options.docs, options.without_docs()  # The binary is judged by itself.
    contract = None if against is None else resolve(against, options)
    with OrtClient(options.timeout) as ort:
        if installed_runtime.is_installed():
            ort.start()
        libraries = scan_each(targets, options)
        if not (libraries or libraries.failures):
            raise InputError("There is nothing to verify.", "Give a library, a wheel, a folder or a package.")
        parts, ops = [], list[Op]()
        for failure in libraries.failures:
            parts.append(about(failure.name, _unscanned(failure, ort, runtime)))
            if contract is not None and parts[-1].ok:
                cause = f"Without a scan, no contract can be compared: {failure.error.cause}"
                raise InputError(cause, "Verify it without one, and please report this.")
        for library in libraries:
            loaded = _scanned(library, libraries, ort, runtime)
            if options.example_sources:
                loaded = replace(loaded, findings=tuple(map(_after_examples, loaded.findings)))
            ran, ops_as_run = _run(library, loaded, ort, options, seed)
            parts.append(about(library.name, join([loaded, ran, Report(secrets=library.secrets)])))
            ops += ops_as_run
        if ort.defect:
            parts.append(Report((broken_runtime(ort.defect),)))
        needed = {name for library in libraries for op in library.ops for name in op.providers}
        if ort.works and not needed <= set(ort.providers_with(libraries)):
            parts.append(Report(tuple(overlapping_runtimes())))
        if libraries and not ort.works:
            parts.append(
                Report(skipped_checks=(f"loading in ONNX Runtime, and clashes with its ops: {ort.absence}",))
            )
    parts.append(Report(tuple(check_clashes(libraries))))
    parts.append(Report(skipped_checks=tuple(describe_skipped(libraries.skipped))))
    if docs and libraries.failures:
        parts.append(Report(skipped_checks=(f"{docs.path}: a library could not be scanned",)))
    elif docs:
        parts.append(docs_checks.check(docs, ops))
    if contract is not None and libraries.failures:
        parts.append(Report(skipped_checks=("the contract: a library could not be scanned",)))
    elif contract is not None:
        parts.append(compare(contract, libraries, options.timeout))
    return join(parts)


def _scanned(library: Library, together: Sequence[Library], ort: OrtClient, runtime: str | None) -> Report:
    installed = ort.build.version if ort.works else None
    release = releases.parse(installed, "The installed version") if installed else None
    wanted = releases.parse(runtime) if runtime else None
    newest = max(releases.NEWEST, release or 0, wanted or 0)
    shapes = shape_checks.check(library, ort.timeout, release_checks.oldest_of(runtime, installed))
    findings = [
        *check_library(library),
        *_check_ops(library, together, ort, newest),
        *shapes.findings,
        *release_checks.check(library, runtime, installed, newest),
    ]
    kernels = count(sum(len(op.kernels) for op in library.ops), "kernel")
    checked = [f"static checks of {count(len(library.ops), 'op')} and {kernels}"]
    if need := needs.of_library(library):
        checked.append(f"it needs {needs.in_words(need)}")
    not_checked = [*_unknowns(library), *shapes.not_checked]
    if wanted and wanted != release and (inner := release_checks.inner_ops(library, ort.timeout)):
        not_checked.append(
            f"whether 1.{wanted} has the kernels that constructors ask CreateOp for: {some(inner)}"
        )
    if why_not := _why_not_loaded(library, ort):
        not_checked.append(f"loading in ONNX Runtime: it {why_not}")
    if why_not or not ort.works:
        return Report(tuple(findings), tuple(checked), tuple(not_checked))
    if library.entry != PLUGIN_ENTRY:
        findings = doubts.settle_no_ops(findings, library, ort)
    report = Report(tuple(findings), tuple(checked), tuple(not_checked))
    return doubts.settle_unlinked(join([report, _confirm(library, ort, findings)]), ort)


def _after_examples(finding: Finding) -> Finding:
    if finding.rule != rules.KERNEL_NOT_CONFIRMED.id:
        return finding
    remedy = (
        "No example helped. If a model uses the op, `ortintrospect check` says whether it loads, and why not."
    )
    return replace(finding, remedy=remedy)


def _run(
    library: Library, loaded: Report, ort: OrtClient, options: ScanOptions, seed: int | None
) -> tuple[Report, Sequence[Op]]:
    """Also gives the ops, with what running them showed."""
    if not library.ops:
        return Report(), ()
    if seed is None:
        return Report(skipped_checks=("running its kernels: none ran, for that needs --run",)), library.ops
    if ort.defect:
        raise ort.defect
    errors = [finding for finding in loaded.findings if finding.severity == "error"]
    why_not = _why_not_loaded(library, ort)
    if not why_not and any(map(_stops_every_node, errors)):
        why_not = "does not load"
    if why_not:
        return Report(skipped_checks=(f"running its kernels: it {why_not}",)), library.ops
    from ortintrospect._features.verify import run_report as reporting
    from ortintrospect._fuzz import as_run, run_library

    faulty = {finding.op for finding in errors if finding.rule == rules.RUNTIME_FAILURE.id}
    results = run_library(library, options, seed, look_for_faults=True, faulty=faulty)
    report = reporting.report(results, ort.file_of(library), ort.name, seed)
    return report, [as_run(result) for result in results]


def _stops_every_node(error: Finding) -> bool:
    is_general = error.rule in (rules.RUNTIME_FAILURE.id, loading_rules.PLUGIN_DOES_NOT_START.id)
    return (is_general and error.op is None) or rules.BY_ID[error.rule].breaks_every_model


def _why_not_loaded(library: Library, ort: OrtClient) -> str | None:
    if not ort.works:
        return obstacle(library)
    need = needs.of_library(library)
    if not ort.obstacle(library) and need and not need.is_met_by(ort.build.version):
        return f"needs a newer release than the installed {ort.build.version}"
    return ort.obstacle(library)


def _check_ops(
    library: Library, together: Sequence[Library], ort: OrtClient, newest: int
) -> Iterable[Finding]:
    installed = ort.build if ort.works else None
    of_plugins = [*plugins.provider_names(together), *plugins.registered_in_caller()]
    providers = sorted({*KNOWN_PROVIDERS, *of_plugins, *(installed.provider_names if installed else ())})
    for op in library.ops:
        yield from check_op(op, providers, newest)
        if installed and (op.domain, op.name) in installed.op_names:
            yield rules.SHADOWS_BUILTIN.finding(
                f"ONNX Runtime {installed.version} has this op built in. The library silently replaces it,"
                " and nodes with types that its kernels lack fail to load.",
                op=op.qualified_name,
            )


def _unknowns(library: Library) -> Iterable[str]:
    if not library.probed:
        skipped = "absent attributes, shape functions, a second registration and the oldest runtime"
        yield f"{skipped}: it was not probed"
        return
    if any(op.has_shape_function for op in library.ops) and not shape_checks.can_check(library):
        yield "its shape functions: they cannot be called here"
    if library.minimum_runtime is None:
        yield "the oldest runtime: it could not be worked out"
    if unfinished := sum(not op.attributes_complete for op in library.ops):
        yield f"attributes that {count(unfinished, 'op')} may read beyond those found"
    yield from describe_blocked(library.ops)


def _confirm(library: Library, ort: OrtClient, known: Sequence[Finding]) -> Report:
    if library.entry != PLUGIN_ENTRY:
        return Confirmation(ort, library, known).run()
    report = plugin_checks.confirm(ort, library, known)
    if not library.ops:
        return report
    if any(map(_stops_every_node, (*known, *report.findings))) or not ort.usable_providers(library):
        return join([report, Report(skipped_checks=("loading its kernels: no session can be made with it",))])
    return join([report, Confirmation(ort, library, known).run()])


def _unscanned(failure: Failure, ort: OrtClient, runtime: str | None) -> Report:
    error = failure.error
    findings = load_failures.explain(error)
    if isinstance(error, BrokenOpError) and error.library:
        newest = max(releases.NEWEST, releases.parse(runtime) if runtime else 0)
        findings += _check_ops(error.library, [error.library], ort, newest)
        return Report(tuple(findings), skipped_checks=("all but its ops' signatures: some cannot be read",))
    if findings[0].rule in doubts.REGISTRATION and (stubs := doubts.blame_stubs(failure, ort.timeout)):
        findings = [stubs]
    elif findings[0].rule in doubts.REGISTRATION and ort.works:  # ORT has the last word.
        unread = doubts.unread_library(failure)
        confirmed = Report() if ort.obstacle(unread) else _confirm(unread, ort, ())
        if confirmed.checked and confirmed.ok:
            message = (
                f"ONNX Runtime accepts it, but the scan failed, so its ops went unchecked. {error.cause}"
            )
            findings = [
                rules.INCOMPLETE_SCAN.finding(message),
                *release_checks.check(unread, runtime, None, 0),
            ]
            return Report(tuple(findings), confirmed.checked, ("its ops: it could not be scanned",))
    return Report(tuple(findings), skipped_checks=("its ops: it could not be scanned",))
