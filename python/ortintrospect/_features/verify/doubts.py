"""Findings that a scan's imitation of ONNX Runtime can cause by itself, and what else can tell."""

from collections.abc import Sequence
from dataclasses import replace

from ortintrospect._binary import definers
from ortintrospect._lint import loading_rules, verify_rules as rules
from ortintrospect._model import unrelated_model
from ortintrospect._process import LoadModel, PrepareProcess, Session, Worker
from ortintrospect._runtime import OrtClient, OrtFailure
from ortintrospect._scan import on_disk
from ortintrospect._semantics import ENTRY
from ortintrospect._util import last_words
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Failure, Library
from ortintrospect.schema import CPU

REGISTRATION = (rules.REGISTRATION_FAILS.id, rules.REGISTRATION_CRASHES.id)


def unread_library(failure: Failure) -> Library:
    """What ORT can be given of a library that could not be scanned."""
    with on_disk(failure.source) as file:
        entry = definers.find_entry(file.path, failure.source.entry) or failure.source.entry or ENTRY
    return Library(failure.name, (), entry, source=failure.source)


def blame_stubs(failure: Failure, timeout: float | None) -> Finding | None:
    """For a library that fails to register. With stubs, nothing says that it would without them."""
    if not failure.source.stub_missing:
        return None
    with on_disk(failure.source) as file, Worker(file.name, timeout, preload=file.preload) as worker:
        stubbed = worker.call(PrepareProcess(file, worker.timeout))
    if not stubbed:
        return None
    return rules.MISSING_DEPENDENCY.finding(
        f"It cannot be scanned without the real {', '.join(stubbed)}, so nothing about it was checked."
        f" With stubs: {failure.error.cause.rstrip('. ')}.{last_words(failure.error.output)}",
        remedy="Verify it on a machine that has its dependencies.",
    )


def settle_no_ops(findings: Sequence[Finding], library: Library, ort: OrtClient) -> list[Finding]:
    """ORT lists no library's ops, but it does show whether a domain is added: the second time, it objects."""
    others = [finding for finding in findings if finding.rule != rules.NO_OPS.id]
    saw_all_that_ort_can_show = library.domains and not library.unanswered_calls
    if len(others) == len(findings) or saw_all_that_ort_can_show:
        return list(findings)
    file = ort.file_of(library)
    result, _ = ort.call_in_child(LoadModel(Session(unrelated_model(), {CPU: {}}, [file, file])))
    if not (isinstance(result, OrtFailure) and "Domain already set" in result.message):
        return list(findings)
    message = f"The scan saw no op, but in {ort.name} it adds a domain. The ops of that went unchecked."
    return [*others, rules.INCOMPLETE_SCAN.finding(message)]


def settle_unlinked(report: Report, ort: OrtClient) -> Report:
    """For a report with ORT's answer in it. A module named with `--import` may supply the symbol."""
    rule = loading_rules.API_NOT_LINKED
    if all(finding.rule != rule.id for finding in report.findings):
        return report
    others = tuple(
        finding
        for finding in report.findings
        if finding.rule != rules.RUNTIME_FAILURE.id or "OrtGetApiBase" not in finding.message
    )
    if others != report.findings:
        agreement = f"{ort.name} agrees: registering it fails"
        return replace(report, findings=others, checked=(*report.checked, agreement))
    if any(finding.rule == rules.RUNTIME_FAILURE.id and finding.op is None for finding in others):
        return report
    softened = (
        replace(each, severity="warning", message=f"{each.message} Here something else supplies it.")
        if each.rule == rule.id
        else each
        for each in report.findings
    )
    return replace(report, findings=tuple(softened))
