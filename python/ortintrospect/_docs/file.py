"""Reading a docs file. A mistake in it is refused with its line and key."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ortintrospect import limits
from ortintrospect._util import (
    CONTROL,
    KeyPath,
    StrPath,
    Toml,
    count,
    did_you_mean,
    inert_json,
    near,
    parse_toml,
    read_text,
)
from ortintrospect.errors import InputError
from ortintrospect.schema import Op

_SHOWN_MISTAKES = 10
_ANY_NAME = "*"

# What the file may hold: a table's keys, a list's items, or a value's type.
_Form = type | list["_Form"] | dict[str, "_Form"]
_PARAMETERS: _Form = [{"name": str, "doc": str, "required": bool}]
_OP: _Form = {
    "doc": str,
    "inputs": _PARAMETERS,
    "outputs": _PARAMETERS,
    "attributes": {_ANY_NAME: {"doc": str}},
}
_FILE: _Form = {"title": str, "doc": str, "ops": {_ANY_NAME: _OP}}
_KINDS = {
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "a table",
    int: "a number",
    float: "a number",
}


class ParameterDocs(NamedTuple):
    name: str = ""
    doc: str = ""
    required: bool | None = None


class OpDocs(NamedTuple):
    key: str  # `domain::Name`, or `Name` for the op of that name in every domain
    doc: str
    inputs: tuple[ParameterDocs, ...] | None  # by position
    outputs: tuple[ParameterDocs, ...] | None
    attributes: dict[str, str]  # each one's description

    def unseen_in(self, op: Op) -> list[str]:
        """List the attributes that the entry describes and the scan did not find."""
        found = {each.name for each in op.attributes}
        return [name for name in self.attributes if name not in found]


@dataclass(frozen=True)
class Docs:
    """The contents of a docs file."""

    path: str
    title: str
    doc: str
    ops: dict[str, OpDocs]
    toml: Toml

    def about(self, op: Op) -> OpDocs | None:
        """Find the op's own entry, or else the one for its name in every domain."""
        return self.ops.get(f"{op.domain}::{op.name}") or self.ops.get(op.name)

    def place_of(self, key: KeyPath) -> str:
        """Say where a key stands: `ops.toml:7: ops.Foo.doc`."""
        return _place(self.path, self.toml, key)


def read_docs(path: StrPath) -> Docs:
    """Read a docs file. Raises an `InputError` that lists its mistakes."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A {type(path).__name__} is not a docs file.", "Give the path of a TOML file.")
    return parse_docs(os.fspath(path), read_text(path, limits.DOCS_SIZE))


def parse_docs(path: str, text: str) -> Docs:
    toml = parse_toml(text, path, 'Correct it. A name with a domain needs quotes: [ops."my.domain::Foo"].')
    _refuse(path, toml, list(_mistakes(toml.table, _FILE, ())))
    document: Mapping[str, Any] = toml.table  # It has the form of `_FILE`.
    ops = {key: _op_docs(key, table) for key, table in document.get("ops", {}).items()}
    _refuse(path, toml, [mistake for op in ops.values() for mistake in _repeated_names(op)])
    return Docs(path, document.get("title", ""), document.get("doc", ""), ops, toml)


def _op_docs(key: str, table: Mapping[str, Any]) -> OpDocs:
    inputs, outputs = (
        tuple(ParameterDocs(**each) for each in table[side]) if side in table else None
        for side in ("inputs", "outputs")
    )
    attributes = {name: each.get("doc", "") for name, each in table.get("attributes", {}).items()}
    return OpDocs(key, table.get("doc", ""), inputs, outputs, attributes)


def _refuse(path: str, toml: Toml, mistakes: Sequence[tuple[KeyPath, str]]) -> None:
    """Raise if there are mistakes. Each is a key, and the words that follow it."""
    if not mistakes:
        return
    shown = [f"{_place(path, toml, key)} {what}" for key, what in mistakes[:_SHOWN_MISTAKES]]
    if len(mistakes) > len(shown):
        shown.append(f"There are {count(len(mistakes) - len(shown), 'further mistake')}.")
    raise InputError(" ".join(shown), "Correct the file. `ortintrospect docs LIB` prints a valid one.")


def _mistakes(value: object, form: _Form, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Find the unknown keys and the values of a wrong type."""
    wanted = form if isinstance(form, type) else type(form)
    if type(value) is not wanted:
        yield path, f"is {_KINDS.get(type(value), 'a date')}, and must be {_KINDS[wanted]}{_sample(form)}."
    elif isinstance(value, list) and isinstance(form, list):
        for index, item in enumerate(value):
            yield from _mistakes(item, form[0], (*path, index))
    elif isinstance(value, dict) and isinstance(form, dict):
        for key, item in value.items():
            if inner := form.get(_ANY_NAME) or form.get(key):
                yield from _mistakes(item, inner, (*path, key))
            else:
                hint = did_you_mean(near(key, form, most=1)) or f"The keys here are {', '.join(form)}."
                yield (*path, key), f"is not a key of a docs file. {hint}"


def _sample(form: _Form) -> str:
    if isinstance(form, list) and isinstance(form[0], dict):
        return f', like [{{{next(iter(form[0]))} = "..."}}]'
    if isinstance(form, dict) and _ANY_NAME not in form:
        return f', like {{{next(iter(form))} = "..."}}'
    return ""


def _repeated_names(op: OpDocs) -> Iterator[tuple[KeyPath, str]]:
    for side, parameters in ("inputs", op.inputs), ("outputs", op.outputs):
        first: dict[str, int] = {}
        for index, (name, _, _) in enumerate(parameters or ()):
            if name and first.setdefault(name, index) != index:
                yield ("ops", op.key, side, index, "name"), f"is also the name of {side}[{first[name]}]."


def _place(path: str, toml: Toml, key: KeyPath) -> str:
    line = toml.line_of(key)
    return f"{path}:{line}: {dotted_key(key)}" if line else f"{path}: {dotted_key(key)}"


def dotted_key(path: KeyPath) -> str:
    """Write a key as TOML does, with the indices of lists: `ops."my.domain::Foo".inputs[1].name`."""
    parts = []
    for key in path:
        if isinstance(key, int):
            parts.append(f"[{key}]")
        else:
            parts.append("." + (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else quoted(key)))
    return "".join(parts).removeprefix(".")


def quoted(text: str) -> str:
    """Write a TOML string, whose escapes are JSON's. Only controls and CI commands are escaped."""
    escaped = json.dumps(text, ensure_ascii=False)
    return inert_json(re.sub(CONTROL, lambda found: f"\\u{ord(found[0]):04x}", escaped))
