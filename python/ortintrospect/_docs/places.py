"""Where a key stands in a TOML file. The parser does not say, so each statement is parsed by itself."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from ortintrospect._util import CONTROL, inert_json, parse_toml

KeyPath = tuple[str | int, ...]  # keys, and indices of lists


def quoted(text: str) -> str:
    """As a TOML string, whose escapes are JSON's. Only controls and CI commands are escaped."""
    escaped = json.dumps(text, ensure_ascii=False)
    return inert_json(re.sub(CONTROL, lambda found: f"\\u{ord(found[0]):04x}", escaped))


def spell(path: KeyPath) -> str:
    """`ops."my.domain::Foo".inputs[1].name`"""
    parts = []
    for key in path:
        if isinstance(key, int):
            parts.append(f"[{key}]")
        else:
            parts.append("." + (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else quoted(key)))
    return "".join(parts).removeprefix(".")


class Places:
    """For a text that is valid TOML."""

    def __init__(self, file: str, text: str) -> None:
        self._file, self._text = file, text

    def of(self, path: KeyPath) -> str:
        """`ops.toml:7: ops.Foo.doc`. Inside a value of several lines, the line is the value's first."""
        line = self._lines.get(path)
        return f"{self._file}{f':{line}' if line else ''}: {spell(path)}"

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        lines: dict[KeyPath, int] = {}
        items: Counter[KeyPath] = Counter()  # how many tables each [[list]] has so far
        table: KeyPath = ()
        for number, is_header, parsed in _statements(self._text):
            if is_header:
                *_, table = _paths(parsed, ())
                if isinstance(table[-1], int):
                    items[table[:-1]] += 1
                    table = (*table[:-1], items[table[:-1]] - 1)
                paths = [table[:length] for length in range(1, len(table) + 1)]
            else:
                paths = list(_paths(parsed, table))
            for path in paths:
                lines.setdefault(path, number)
        return lines


def _statements(text: str) -> Iterator[tuple[int, bool, object]]:
    """Each with its first line, whether it is a table's header, and its content."""
    pending: list[str] = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        pending.append(line)
        if len(pending) > 1 and not re.search(r"\"\"\"|'''|[\]}]", line):  # It cannot end a value.
            continue
        try:
            parsed = parse_toml("\n".join(pending))
        except ValueError:
            continue
        yield number - len(pending) + 1, pending[0].lstrip().startswith("["), parsed
        pending = []


def _paths(value: object, path: KeyPath) -> Iterator[KeyPath]:
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(inner, (*path, key))
