"""Waivers, the findings that a project accepts, and reading them from options and from pyproject.toml."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from ortintrospect._docs import find_table
from ortintrospect._lint.registry import GONE_FROM_BASELINE, UNUSED_WAIVER, lookup
from ortintrospect._scan import matches_op
from ortintrospect._util import StrPath
from ortintrospect.errors import InputError
from ortintrospect.findings import Finding, Report, ReportScope

_FORMS = (
    'Write `waive = ["RULE", "RULE:OP", {rule = "RULE", op = "OP", reason = "..."}]`, `strict = true`,'
    ' `baseline = "FILE"` and `docs = "FILE"`.'
)
_KINDS = {"waive": list, "strict": bool, "baseline": str, "docs": str}


@dataclass(frozen=True)
class Waiver:
    """Accepts the findings of one rule, on some ops or on all."""

    rule: str
    op: str | None = None  # a qualified name, a bare name or a glob of either. None: everywhere

    def covers(self, finding: Finding) -> bool:
        if finding.rule != self.rule or self.op is None:
            return finding.rule == self.rule
        return finding.op is not None and matches_op(self.op, finding.op)

    def may_cover_left_out(self, scope: ReportScope) -> bool:
        """Whether it may be meant for an op or a finding that the command left out."""
        is_for_op = any(self.op is None or matches_op(self.op, op) for op in scope.ops_left_out)
        return is_for_op or any(map(self.covers, scope.findings_left_out))

    def __str__(self) -> str:
        return self.rule if self.op is None else f"{self.rule}:{self.op}"


def apply_waivers(report: Report, waivers: Iterable[Waiver], quiet_about: Collection[Waiver] = ()) -> Report:
    """Move waived findings aside, and add a note for each unused waiver that is not in `quiet_about`."""
    waivers = tuple(dict.fromkeys(waivers))
    unused = [
        UNUSED_WAIVER.finding(f"The waiver {waiver} matches no finding.")
        for waiver in waivers
        if waiver.rule not in (UNUSED_WAIVER.id, GONE_FROM_BASELINE.id)
        and waiver not in quiet_about
        and not waiver.may_cover_left_out(report.scope)
        and not any(map(waiver.covers, report.findings))
    ]
    kept: list[Finding] = []
    waived = list(report.waived)
    for finding in (*report.findings, *unused):
        (waived if any(waiver.covers(finding) for waiver in waivers) else kept).append(finding)
    return replace(report, findings=tuple(kept), waived=tuple(waived))


def _parse_waiver(text: str) -> Waiver:
    """Read `RULE` or `RULE:OP`."""
    rule, colon, op = text.partition(":")
    if colon and not op:
        raise InputError(f"The waiver {text} names no op.", "Write RULE or RULE:OP.")
    return Waiver(lookup(rule).id, op or None)


def parse_waivers(texts: str | Iterable[str]) -> tuple[Waiver, ...]:
    """Read one or several waivers, each `RULE` or `RULE:OP`."""
    return tuple(map(_parse_waiver, [texts] if isinstance(texts, str) else texts))


@dataclass(frozen=True)
class Settings:
    """The table `[tool.ortintrospect]`."""

    waivers: tuple[Waiver, ...] = ()
    strict: bool = False
    baseline: str | None = None  # its path, which in the table is relative to the table's file


def read_settings(path: StrPath | None = None, start: StrPath = ".") -> Settings:
    """Read the table from `path`, or from the nearest pyproject.toml with one at or above `start`."""
    if found := find_table(path, start):
        return _settings(*found)
    if path is not None:
        raise InputError(f"{os.fspath(path)} has no [tool.ortintrospect] table.", _FORMS)
    return Settings()


def _settings(path: StrPath, table: object) -> Settings:
    try:
        if not isinstance(table, dict):
            raise InputError("It is not a table.", _FORMS)
        for key, value in table.items():
            if not isinstance(value, _KINDS.get(key, ())) or (key, value) == ("baseline", ""):
                raise InputError(f"`{key} = {value!r:.80}` is not a setting.", _FORMS)
        baseline = os.path.join(os.path.dirname(path), table["baseline"]) if "baseline" in table else None
        return Settings(tuple(map(_waiver, table.get("waive", ()))), table.get("strict", False), baseline)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}, [tool.ortintrospect]: {error.cause}", error.remedy) from None


def _waiver(entry: object) -> Waiver:
    if isinstance(entry, str):
        return _parse_waiver(entry)
    if (
        isinstance(entry, dict)
        and all(isinstance(value, str) for value in entry.values())
        and {"rule"} <= set(entry) <= {"rule", "op", "reason"}
    ):
        return Waiver(lookup(entry["rule"]).id, entry.get("op"))
    raise InputError(f"{entry!r:.120} is not a waiver.", _FORMS)
