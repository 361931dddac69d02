"""`verify`: will this library work in ONNX Runtime?"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from ortintrospect import _scan as scanner
from ortintrospect._diff.contracts import compare
from ortintrospect._ort.client import Judge
from ortintrospect._report import waivers
from ortintrospect._semantics import releases
from ortintrospect._semantics.entry_points import ENTRY, PLUGIN_ENTRY
from ortintrospect._semantics.providers import KNOWN_PROVIDERS
from ortintrospect._util.text import count
from ortintrospect._verify import library_checks, load_failures, op_checks, release_checks, rules
from ortintrospect._verify.confirmation import Confirmation
from ortintrospect.errors import BrokenOpError, InputError
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Failure, Library, Target

# A scan's stand-in for ORT can cause these by itself, so ORT has the last word on them.
_DOUBTFUL = (rules.REGISTRATION_FAILS.id, rules.REGISTRATION_CRASHES.id)


def verify(
    lib: Target | Iterable[Target],
    against: Target | Iterable[Target] | None = None,
    runtime: str | None = None,
    *,
    waive: str | Iterable[str] = (),
    strict: bool = False,
    **options: Any,
) -> Report:
    """Apply the rules to one library or several, and confirm in ONNX Runtime where it is installed.

    `against` is a contract that they must keep, and `runtime`, like "1.17", a release that they must work
    with. `waive` holds `RULE` or `RULE:OP`, and `strict` makes warnings fail. `options` are those of `scan`.
    """
    wanted = None if runtime is None else releases.parse(runtime)
    accepted = waivers.parse_all(waive)
    contract = None if against is None else scanner.resolve(against, **options)
    with closing(Judge(options.get("timeout"))) as judge:
        libraries = scanner.scan_each(lib, **options)
        if not (libraries or libraries.failures):
            raise InputError("There is nothing to verify.", "Give a library, a wheel, a folder or a package.")
        parts = []
        for failure in libraries.failures:
            parts.append(_about(failure.name, _unscanned(failure, judge, wanted)))
            if contract is not None and parts[-1].ok:
                cause = f"Without a scan, no contract can be compared: {failure.error.cause}"
                raise InputError(cause, "Verify it without one, and please report this.")
        parts += [_about(each.name, _scanned(each, judge, wanted)) for each in libraries]
        if libraries and not judge.installed:
            what = "clashes with built-in ops, and how the real runtime takes it"
            parts.append(Report(not_checked=(f"{what}: {judge.absence}",)))
    parts.append(Report(tuple(library_checks.clashes(libraries))))
    if contract is not None and libraries.failures:
        parts.append(Report(not_checked=("the contract: a library could not be scanned",)))
    elif contract is not None:
        parts.append(compare(contract, libraries))
    return replace(waivers.apply(_join(parts), accepted), strict=strict)


def _scanned(library: Library, judge: Judge, wanted: int | None) -> Report:
    installed = judge.installed
    release = releases.parse(installed.version, "The installed version") if installed else None
    newest = max(releases.NEWEST, release or 0, wanted or 0)
    findings = [
        *library_checks.check(library),
        *_check_ops(library, judge, newest),
        *release_checks.check(library, wanted, release, newest),
    ]
    kernels = count(sum(len(op.kernels) for op in library.ops), "kernel")
    checked = [f"the rules, on {count(len(library.ops), 'op')} with {kernels}"]
    if library.minimum_runtime:
        checked.append(f"it needs at least ONNX Runtime {library.minimum_runtime.release}")
    not_checked = list(_unknowns(library))
    if obstacle := _obstacle(library, release):
        not_checked.append(f"how the real runtime takes it: {obstacle}")
    report = Report(tuple(findings), tuple(checked), tuple(not_checked))
    return report if obstacle else _join([report, _confirm(library, judge, findings)])


def _check_ops(library: Library, judge: Judge, newest: int) -> Iterable[Finding]:
    installed = judge.installed
    plugins = [factory.name for factory in library.factories if factory.name]
    providers = sorted({*KNOWN_PROVIDERS, *plugins, *(installed.provider_names if installed else ())})
    for op in library.ops:
        yield from op_checks.check(op, providers, newest)
        if installed and (op.domain, op.name) in installed.builtins:
            yield rules.SHADOWS_BUILTIN.finding(
                f"ONNX Runtime {installed.version} has this op built in. The library silently replaces it,"
                " and nodes with types that its kernels lack fail to load.",
                op=op.qualified_name,
            )


def _unknowns(library: Library) -> Iterable[str]:
    if not library.probed:
        yield "absent attributes, a second registration and the oldest runtime: it was not probed"
        return
    if library.minimum_runtime is None:
        yield "the oldest runtime: posing as older releases gave no answer"
    if unfinished := sum(not op.attributes_complete for op in library.ops):
        yield f"attributes that {count(unfinished, 'op')} may read beyond those found"


def _obstacle(library: Library, installed: int | None) -> str | None:
    """Why the library cannot be given to the installed ORT."""
    if library.source is None:
        return "a manifest cannot be loaded"
    if library.stubbed:
        return f"it needs {', '.join(library.stubbed)}"
    if library.entry == PLUGIN_ENTRY:
        return "it is a plugin execution provider, which needs its device"
    if library.entry != ENTRY:
        return f"ONNX Runtime's Python API calls only {ENTRY}"
    if installed is not None and (release_checks.oldest(library) or 0) > installed:
        return f"the installed 1.{installed} is too old for it"
    return None


def _confirm(library: Library, judge: Judge, known: Sequence[Finding]) -> Report:
    if not (judge.installed and library.source):
        return Report()
    with library.source.on_disk() as path:
        confirmation = Confirmation(judge, judge.installed, library, path, known)
        confirmation.run()
    return Report(tuple(confirmation.findings), tuple(confirmation.checked), tuple(confirmation.not_checked))


def _unscanned(failure: Failure, judge: Judge, wanted: int | None) -> Report:
    error = failure.error
    findings = load_failures.explain(error)
    if isinstance(error, BrokenOpError) and error.library:
        findings += _check_ops(error.library, judge, max(releases.NEWEST, wanted or 0))
        return Report(tuple(findings), not_checked=("all but its ops' signatures: some cannot be read",))
    if findings[0].rule in _DOUBTFUL and failure.source.entry in (None, ENTRY):
        unread = Library(failure.name, (), source=failure.source)
        confirmed = _confirm(unread, judge, ())
        if confirmed.checked and confirmed.ok:
            message = (
                f"ONNX Runtime accepts it, but the scan failed, so its ops went unchecked. {error.cause}"
            )
            findings = [
                rules.INCOMPLETE_SCAN.finding(message),
                *release_checks.check(unread, wanted, None, 0),
            ]
            return Report(tuple(findings), confirmed.checked, ("its ops: it could not be scanned",))
    return Report(tuple(findings), not_checked=("its ops: it could not be scanned",))


def _about(name: str, report: Report) -> Report:
    return Report(
        tuple(replace(finding, subject=name) for finding in report.findings),
        tuple(f"{name}: {line}" for line in report.checked),
        tuple(f"{name}: {line}" for line in report.not_checked),
    )


def _join(reports: Sequence[Report]) -> Report:
    return Report(
        tuple(finding for report in reports for finding in report.findings),
        tuple(line for report in reports for line in report.checked),
        tuple(line for report in reports for line in report.not_checked),
    )
