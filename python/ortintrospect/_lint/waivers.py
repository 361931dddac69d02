"""Waivers: findings that a project has chosen to live with."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from ortintrospect._lint.common_rules import UNUSED_WAIVER
from ortintrospect.findings import Finding, Report


@dataclass(frozen=True)
class Waiver:
    """`op` is a qualified name, a bare name or a glob of either. None waives the rule everywhere."""

    rule: str
    op: str | None = None

    def covers(self, finding: Finding) -> bool:
        if finding.rule != self.rule or self.op is None:
            return finding.rule == self.rule
        names = () if finding.op is None else (finding.op, finding.op.rpartition("::")[2])
        return any(name == self.op or fnmatchcase(name, self.op) for name in names)

    def __str__(self) -> str:
        return self.rule if self.op is None else f"{self.rule}:{self.op}"


def apply_waivers(report: Report, waivers: Iterable[Waiver], quiet_about: Collection[Waiver] = ()) -> Report:
    """Move waived findings aside, and add a note for each unused waiver that is not in `quiet_about`."""
    waivers = tuple(dict.fromkeys(waivers))
    unused = [
        UNUSED_WAIVER.finding(f"The waiver {waiver} matches no finding.")
        for waiver in waivers
        if waiver.rule != UNUSED_WAIVER.id
        and waiver not in quiet_about
        and not any(map(waiver.covers, report.findings))
    ]
    kept: list[Finding] = []
    waived = list(report.waived)
    for finding in (*report.findings, *unused):
        (waived if any(waiver.covers(finding) for waiver in waivers) else kept).append(finding)
    return replace(report, findings=tuple(kept), waived=tuple(waived))
