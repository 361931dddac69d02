"""Waivers: findings that a project has chosen to live with, and its settings in pyproject.toml."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ortintrospect import limits
from ortintrospect._rules import UNUSED_WAIVER, lookup
from ortintrospect._util.files import read_text
from ortintrospect._util.guard import StrPath
from ortintrospect.errors import InputError
from ortintrospect.findings import Finding, Report, Rule

_FORMS = (
    'Write `waive = ["RULE", "RULE:OP", {rule = "RULE", op = "OP", reason = "..."}]` and `strict = true`.'
)


@dataclass(frozen=True)
class Waiver:
    """`op` is a qualified name, a bare name or a glob of either. None waives the rule everywhere."""

    rule: str
    op: str | None = None

    def __post_init__(self) -> None:
        lookup(self.rule)

    @classmethod
    def parse(cls, text: str) -> Waiver:
        """From `RULE` or `RULE:OP`."""
        rule, colon, op = text.partition(":")
        if colon and not op:
            raise InputError(f"The waiver {text} names no op.", "Write RULE or RULE:OP.")
        return cls(rule, op or None)

    def covers(self, finding: Finding) -> bool:
        if finding.rule != self.rule or self.op is None:
            return finding.rule == self.rule
        names = () if finding.op is None else (finding.op, finding.op.rpartition("::")[2])
        return any(name == self.op or fnmatchcase(name, self.op) for name in names)

    def __str__(self) -> str:
        return self.rule if self.op is None else f"{self.rule}:{self.op}"


def apply(report: Report, waivers: Iterable[Waiver], quiet_about: Collection[Waiver] = ()) -> Report:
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


def parse_all(texts: str | Iterable[str]) -> tuple[Waiver, ...]:
    return tuple(map(Waiver.parse, [texts] if isinstance(texts, str) else texts))


@dataclass(frozen=True)
class Settings:
    """The table `[tool.ortintrospect]`."""

    waivers: tuple[Waiver, ...] = ()
    strict: bool = False

    def beyond(self, rules: Iterable[Rule]) -> set[Waiver]:
        """The waivers that are meant for other commands than the one with these rules."""
        names = {rule.id for rule in rules}
        return {waiver for waiver in self.waivers if waiver.rule not in names}


def read_settings(path: StrPath | None = None, start: StrPath = ".") -> Settings:
    """From `path`, or from the nearest pyproject.toml at or above the folder `start` that has the table."""
    if path is not None:
        if (table := _table(path, read_text(path, limits.MANIFEST_SIZE))) is None:
            raise InputError(f"{os.fspath(path)} has no [tool.ortintrospect] table.", _FORMS)
        return _settings(path, table)
    for folder in _folders_of_project(start):
        if os.path.isfile(file := folder / "pyproject.toml"):
            text = read_text(file, limits.MANIFEST_SIZE)
            # A file that does not mention us is not ours to parse, or to complain about.
            if "ortintrospect" in text and (table := _table(file, text)) is not None:
                return _settings(file, table)
    return Settings()


def _folders_of_project(start: StrPath) -> Iterable[Path]:
    try:
        here = Path(os.path.abspath(start))
    except OSError:
        return
    for folder in (here, *here.parents):
        yield folder
        if os.path.exists(folder / ".git"):
            return


def _table(path: StrPath, text: str) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tool = tomllib.loads(text).get("tool")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{os.fspath(path)} is not valid TOML: {error}.", "Correct it.") from None
    return tool.get("ortintrospect") if isinstance(tool, dict) else None


def _settings(path: StrPath, table: Any) -> Settings:
    try:
        if not isinstance(table, dict):
            raise InputError("It is not a table.", _FORMS)
        for key, value in table.items():
            if not isinstance(value, {"waive": list, "strict": bool}.get(key, ())):
                raise InputError(f"`{key} = {value!r:.80}` is not a setting.", _FORMS)
        return Settings(tuple(map(_waiver, table.get("waive", ()))), table.get("strict", False))
    except InputError as error:
        raise InputError(f"{os.fspath(path)}, [tool.ortintrospect]: {error.cause}", error.remedy) from None


def _waiver(entry: object) -> Waiver:
    if isinstance(entry, str):
        return Waiver.parse(entry)
    is_table = isinstance(entry, dict) and all(isinstance(value, str) for value in entry.values())
    if is_table and isinstance(entry, dict) and {"rule"} <= set(entry) <= {"rule", "op", "reason"}:
        return Waiver(entry["rule"], entry.get("op"))
    raise InputError(f"{entry!r:.120} is not a waiver.", _FORMS)
