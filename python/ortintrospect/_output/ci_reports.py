"""A report for a CI system: as JUnit XML, or as GitHub's workflow commands.

Others will read these, so private values and absolute paths are left out. Text from a library or a model
stays text.
"""

import os
import posixpath
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

from ortintrospect._util import printable, privacy
from ortintrospect.findings import Finding, Report, without_twins


class _Published(NamedTuple):
    """The parts of a report, without private values and absolute paths."""

    findings: list[Finding]
    failing: set[Finding]
    waived: list[Finding]
    accepted: list[Finding]
    checked: list[str]
    not_checked: list[str]


def _published(report: Report) -> _Published:
    secrets = [*report.secrets, *privacy.credentials()]

    def public(text: str) -> str:
        return privacy.without_folders(privacy.hide(text, secrets), ".../")

    def of_finding(finding: Finding) -> Finding:
        return replace(
            finding,
            message=public(finding.message),
            remedy=public(finding.remedy),
            subject=finding.subject and privacy.without_folders(finding.subject),
            reproduction=finding.reproduction and privacy.without_folders(finding.reproduction, "./"),
        )

    return _Published(
        findings=list(map(of_finding, report.findings)),
        failing=set(map(of_finding, report.failing)),
        waived=list(map(of_finding, report.waived)),
        accepted=list(map(of_finding, report.accepted)),
        checked=list(map(public, report.checked)),
        not_checked=list(map(public, report.not_checked)),
    )


def to_junit(report: Report, name: str) -> str:
    """Write JUnit XML in ASCII, with a test case for each finding and each check, whether made or skipped."""
    parts = _published(report)
    skipped = len(parts.waived) + len(parts.accepted) + len(parts.not_checked)
    counts = {
        "tests": len(parts.findings) + len(parts.checked) + skipped + report.was_interrupted,
        "failures": sum(finding in parts.failing for finding in parts.findings),
        "errors": int(report.was_interrupted),
        "skipped": skipped,
    }
    totals = {"name": name, **{key: str(number) for key, number in counts.items()}}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    seen: dict[tuple[str, str], int] = {}

    def add(group: str, title: str, child: str | None = None, text: str = "", **attributes: str) -> None:
        seen[group, title] = number = seen.get((group, title), 0) + 1
        title += f" ({number})" if number > 1 else ""  # CI servers merge cases of one name
        case = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(title))
        if child:
            safe = {key: printable(value) for key, value in attributes.items()}
            ElementTree.SubElement(case, child, safe).text = text

    for finding in parts.findings:
        place = finding.subject or name, _title(finding)
        if finding in parts.failing:
            add(*place, "failure", str(finding), message=finding.message, type=finding.rule)
        else:
            add(*place, "system-out", str(finding))
    for finding in parts.waived:
        add(finding.subject or name, _title(finding), "skipped", str(finding), message="waived")
    for finding in parts.accepted:
        add(finding.subject or name, _title(finding), "skipped", str(finding), message="in the baseline")
    for line in parts.checked:
        add(name, line)
    for line in parts.not_checked:
        add(name, line, "skipped", message="not checked")
    if report.was_interrupted:
        add(name, "the whole run", "error", message="interrupted")
    ElementTree.indent(root)
    body: bytes = ElementTree.tostring(root, "us-ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body.decode()}'


def _title(finding: Finding) -> str:
    return f"{finding.rule} {finding.op}" if finding.op else finding.rule


def to_github(report: Report) -> str:
    """Write a workflow command for each finding, then the summary.

    Text from a library appears only inside a command, where the runner looks for no other.
    """
    parts = _published(report)
    lines = []
    failing = {(finding.rule, finding.severity) for finding in parts.failing}
    for finding in without_twins(parts.findings):
        level = (
            "error"
            if (finding.rule, finding.severity) in failing
            else finding.severity.replace("note", "notice")
        )
        place = "".join(f"{part}: " for part in (finding.subject, finding.op) if part)
        fix = [f"fix: {finding.remedy}"] if finding.remedy else []
        source = {"file": _in_workspace(finding.file), "line": str(finding.line)} if finding.file else {}
        lines.append(_command(level, [place + finding.message, *fix], title=_title(finding), **source))
    if parts.not_checked:
        lines.append(_command("notice", parts.not_checked, title="not checked"))
    return "\n".join([*lines, report.summary])


def _in_workspace(file: str) -> str:
    """Give a source file's path from the repository's root, which is what GitHub matches.

    The library may have been built in another folder, so this is the longest end of the path that exists
    there, or else the file's name.
    """
    root = Path(os.environ.get("GITHUB_WORKSPACE", "."))
    parts = [part for part in PurePosixPath(posixpath.normpath(file)).parts if part not in ("/", "//", "..")]
    ends = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((end for end in ends if os.path.isfile(root / end)), posixpath.basename(file))


def _command(level: str, lines: list[str], **properties: str) -> str:
    """Write one workflow command, with the escapes that GitHub requires."""

    def escaped(text: str) -> str:
        return printable(text).replace("%", "%25")

    given = (
        f"{key}={escaped(text).replace(':', '%3A').replace(',', '%2C')}" for key, text in properties.items()
    )
    return f"::{level} {','.join(given)}::{'%0A'.join(map(escaped, lines))}"
