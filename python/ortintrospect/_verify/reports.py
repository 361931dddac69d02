"""Putting together the reports of `verify`'s steps."""

from collections.abc import Sequence
from dataclasses import replace

from ortintrospect.findings import Report


def about(name: str, report: Report) -> Report:
    return Report(
        tuple(replace(finding, subject=name) for finding in report.findings),
        tuple(f"{name}: {line}" for line in report.checked),
        tuple(f"{name}: {line}" for line in report.not_checked),
    )


def join(reports: Sequence[Report]) -> Report:
    return Report(
        tuple(finding for report in reports for finding in report.findings),
        tuple(line for report in reports for line in report.checked),
        tuple(line for report in reports for line in report.not_checked),
    )
