"""Collecting what a feature finds, checks and skips, to make its `Report`."""

from collections.abc import Iterable
from dataclasses import replace

from ortintrospect._semantics import releases
from ortintrospect._util import hide
from ortintrospect.findings import Check, Finding, KernelCoverage, Report, ReportScope, SkippedCheck


class Collector:
    """The parts of a report that is being made, in the order in which they were added."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.checked: list[str] = []
        self.skipped_checks: list[SkippedCheck] = []
        self.secrets: list[str] = []
        self.kernels_run = self.kernels_not_run = 0
        self.coverage: list[KernelCoverage] = []
        self.was_interrupted = False
        self.oldest_release: int | None = None  # that loads the model
        self.subjects: list[str] = []  # the libraries or the model that it is about

    def add(self, *findings: Finding) -> None:
        self.findings += findings

    def done(self, *sentences: str) -> None:
        """Say what was checked."""
        self.checked += sentences

    def correct(self, said: str, right: str) -> None:
        """Replace a sentence of `done` that a later check has contradicted."""
        self.checked = [right if sentence == said else sentence for sentence in self.checked]

    def skip(
        self, check: Check, reason: str | None = None, *, what: str | None = None, ops: Iterable[str] = ()
    ) -> None:
        """Say that a check was not made. The arguments are the fields of `SkippedCheck`."""
        self.skipped_checks.append(SkippedCheck(check, reason, what, tuple(ops)))

    def include(self, part: "Collector | Report", subject: str | None = None) -> None:
        """Add all of another report.

        With a `subject`, each part names that library, and the findings quote none of its secrets.
        """
        self.secrets += part.secrets
        self.kernels_run += part.kernels_run
        self.kernels_not_run += part.kernels_not_run
        self.was_interrupted |= part.was_interrupted
        self.coverage += (each._replace(subject=subject or each.subject) for each in part.coverage)
        if subject is None:
            self.subjects += part.subjects if isinstance(part, Collector) else part.scope.subjects
            self.findings += part.findings
            self.checked += part.checked
            self.skipped_checks += part.skipped_checks
            return
        self.subjects.append(subject)
        for finding in part.findings:
            self.add(replace(finding, subject=subject, message=hide(finding.message, part.secrets)))
        self.checked += (f"{subject}: {sentence}" for sentence in part.checked)
        self.skipped_checks += (replace(each, subject=subject) for each in part.skipped_checks)

    def report(self) -> Report:
        return Report(
            tuple(self.findings),
            tuple(self.checked),
            tuple(self.skipped_checks),
            secrets=tuple(dict.fromkeys(self.secrets)),
            kernels_run=self.kernels_run,
            kernels_not_run=self.kernels_not_run,
            coverage=tuple(self.coverage),
            was_interrupted=self.was_interrupted,
            oldest_runtime=f"1.{self.oldest_release}"
            if 0 < (self.oldest_release or 0) <= releases.NEWEST
            else None,
            scope=ReportScope(subjects=tuple(dict.fromkeys(self.subjects))),
        )
