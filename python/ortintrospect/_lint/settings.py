"""A project's waivers and strictness, from the command line or from pyproject.toml."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from ortintrospect._docs import find_table
from ortintrospect._lint.registry import lookup
from ortintrospect._lint.waivers import Waiver
from ortintrospect._util import StrPath
from ortintrospect.errors import InputError
from ortintrospect.findings import Rule

_FORMS = (
    'Write `waive = ["RULE", "RULE:OP", {rule = "RULE", op = "OP", reason = "..."}]`, `strict = true` and'
    ' `docs = "FILE"`.'
)


def parse_waiver(text: str) -> Waiver:
    """From `RULE` or `RULE:OP`."""
    rule, colon, op = text.partition(":")
    if colon and not op:
        raise InputError(f"The waiver {text} names no op.", "Write RULE or RULE:OP.")
    return Waiver(lookup(rule).id, op or None)


def parse_waivers(texts: str | Iterable[str]) -> tuple[Waiver, ...]:
    return tuple(map(parse_waiver, [texts] if isinstance(texts, str) else texts))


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
            if not isinstance(value, {"waive": list, "strict": bool, "docs": str}.get(key, ())):
                raise InputError(f"`{key} = {value!r:.80}` is not a setting.", _FORMS)
        return Settings(tuple(map(_waiver, table.get("waive", ()))), table.get("strict", False))
    except InputError as error:
        raise InputError(f"{os.fspath(path)}, [tool.ortintrospect]: {error.cause}", error.remedy) from None


def _waiver(entry: object) -> Waiver:
    if isinstance(entry, str):
        return parse_waiver(entry)
    is_table = isinstance(entry, dict) and all(isinstance(value, str) for value in entry.values())
    if is_table and isinstance(entry, dict) and {"rule"} <= set(entry) <= {"rule", "op", "reason"}:
        return Waiver(lookup(entry["rule"]).id, entry.get("op"))
    raise InputError(f"{entry!r:.120} is not a waiver.", _FORMS)
