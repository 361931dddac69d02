"""The formats of a report. In each, text from a library or a model stays text."""

from dataclasses import replace

from ortintrospect._util import printable, privacy
from ortintrospect.findings import Finding, Report


def failing(report: Report) -> list[Finding]:
    """The findings that make the report fail."""
    return [finding for finding in report.findings if not Report((finding,), strict=report.strict).ok]


def _published(report: Report) -> Report:
    """Give the report without private values and absolute paths, for a format that others will read."""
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

    return replace(
        report,
        findings=tuple(map(of_finding, report.findings)),
        waived=tuple(map(of_finding, report.waived)),
        checked=tuple(map(public, report.checked)),
        skipped_checks=tuple(map(public, report.not_checked)),
    )


def to_junit(report: Report, name: str) -> str:
    """A test case for each finding and for each thing that was or was not checked, in ASCII."""
    from xml.etree import ElementTree

    report = _published(report)
    failures = set(failing(report))
    counts = {
        "tests": sum(map(len, (report.findings, report.waived, report.checked, report.not_checked))),
        "failures": sum(finding in failures for finding in report.findings),
        "errors": 0,
        "skipped": len(report.waived) + len(report.not_checked),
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

    for finding in report.findings:
        place = finding.subject or name, _title(finding)
        if finding in failures:
            add(*place, "failure", str(finding), message=finding.message, type=finding.rule)
        else:
            add(*place, "system-out", str(finding))
    for finding in report.waived:
        add(finding.subject or name, _title(finding), "skipped", str(finding), message="waived")
    for line in report.checked:
        add(name, line)
    for line in report.not_checked:
        add(name, line, "skipped", message="not checked")
    ElementTree.indent(root)
    body: bytes = ElementTree.tostring(root, "us-ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body.decode()}'


def _title(finding: Finding) -> str:
    return f"{finding.rule} {finding.op}" if finding.op else finding.rule


def to_github(report: Report) -> str:
    """Workflow commands. Foreign text appears only inside one, where the runner looks for no other."""
    report = _published(report)
    failures = set(failing(report))
    lines = []
    for finding in report.findings:
        level = "error" if finding in failures else finding.severity.replace("note", "notice")
        place = "".join(f"{part}: " for part in (finding.subject, finding.op) if part)
        fix = [f"fix: {finding.remedy}"] if finding.remedy else []
        lines.append(_command(level, _title(finding), [place + finding.message, *fix]))
    if report.not_checked:
        lines.append(_command("notice", "not checked", list(report.not_checked)))
    return "\n".join([*lines, report.summary])


def _command(level: str, title: str, lines: list[str]) -> str:
    title, *lines = (printable(text).replace("%", "%25") for text in (title, *lines))
    return f"::{level} title={title.replace(':', '%3A').replace(',', '%2C')}::{'%0A'.join(lines)}"
