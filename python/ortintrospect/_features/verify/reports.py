"""Putting together the reports of `verify`'s steps."""

from collections.abc import Sequence
from dataclasses import replace

from ortintrospect._util import hide
from ortintrospect.findings import Report


def about(name: str, report: Report) -> Report:
    """Name the library in each part of its report, and hide the secrets that its findings quote."""
    findings = (
        replace(each, subject=name, message=hide(each.message, report.secrets)) for each in report.findings
    )
    return Report(
        tuple(findings),
        tuple(f"{name}: {line}" for line in report.checked),
        tuple(f"{name}: {line}" for line in report.not_checked),
        secrets=report.secrets,
    )


def join(reports: Sequence[Report]) -> Report:
    return Report(
        tuple(finding for report in reports for finding in report.findings),
        tuple(line for report in reports for line in report.checked),
        tuple(line for report in reports for line in report.not_checked),
        secrets=tuple(dict.fromkeys(secret for report in reports for secret in report.secrets)),
    )
