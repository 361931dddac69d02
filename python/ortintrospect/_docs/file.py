"""Reading a docs file, and naming its mistakes with their place."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ortintrospect import limits
from ortintrospect._docs.places import KeyPath, Places
from ortintrospect._util import StrPath, count, did_you_mean, near, parse_toml, read_text
from ortintrospect.errors import InputError
from ortintrospect.schema import Op

_SHOWN_MISTAKES = 10
_ANY_NAME = "*"

# What the file may hold: a table's keys, a list's items, or a value's type.
_PARAMETERS = [{"name": str, "doc": str, "required": bool}]
_OP = {"doc": str, "inputs": _PARAMETERS, "outputs": _PARAMETERS, "attributes": {_ANY_NAME: {"doc": str}}}
_FORM = {"title": str, "doc": str, "ops": {_ANY_NAME: _OP}}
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


class Docs(NamedTuple):
    path: str
    title: str
    doc: str
    ops: dict[str, OpDocs]
    places: Places

    def about(self, op: Op) -> OpDocs | None:
        return self.ops.get(f"{op.domain}::{op.name}") or self.ops.get(op.name)


def read_docs(path: StrPath) -> Docs:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A {type(path).__name__} is not a docs file.", "Give the path of a TOML file.")
    return parse_docs(os.fspath(path), read_text(path, limits.DOCS_SIZE))


def parse_docs(path: str, text: str) -> Docs:
    try:
        document: dict[str, Any] = parse_toml(text)
    except (ValueError, RecursionError) as error:
        remedy = 'Correct it. A name with a domain needs quotes: [ops."my.domain::Foo"].'
        raise InputError(f"{path} is not valid TOML: {error}.", remedy) from None
    places = Places(path, text)
    if mistakes := list(_mistakes(document, _FORM, ())) or list(_repeated_names(document)):
        shown = [f"{places.of(where)} {what}" for where, what in mistakes[:_SHOWN_MISTAKES]]
        if len(mistakes) > len(shown):
            shown.append(f"There are {count(len(mistakes) - len(shown), 'further mistake')}.")
        raise InputError(" ".join(shown), "Correct the file. `ortintrospect docs LIB` prints a valid one.")
    ops = {key: _op(key, table) for key, table in document.get("ops", {}).items()}
    return Docs(path, document.get("title", ""), document.get("doc", ""), ops, places)


def _op(key: str, table: Mapping[str, Any]) -> OpDocs:
    inputs, outputs = (
        tuple(ParameterDocs(**each) for each in table[side]) if side in table else None
        for side in ("inputs", "outputs")
    )
    attributes = {name: each.get("doc", "") for name, each in table.get("attributes", {}).items()}
    return OpDocs(key, table.get("doc", ""), inputs, outputs, attributes)


def _mistakes(value: Any, form: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    wanted = form if isinstance(form, type) else type(form)
    if type(value) is not wanted:
        yield path, f"is {_KINDS.get(type(value), 'a date')}, and must be {_KINDS[wanted]}{_sample(form)}."
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _mistakes(item, form[0], (*path, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            if inner := form.get(_ANY_NAME) or form.get(key):
                yield from _mistakes(item, inner, (*path, key))
            else:
                hint = did_you_mean(near(key, form, most=1)) or f"The keys here are {', '.join(form)}."
                yield (*path, key), f"is not a key of a docs file. {hint}"


def _sample(form: object) -> str:
    if isinstance(form, list):
        return f', like [{{{next(iter(form[0]))} = "..."}}]'
    if isinstance(form, dict) and _ANY_NAME not in form:
        return f', like {{{next(iter(form))} = "..."}}'
    return ""


def _repeated_names(document: Mapping[str, Any]) -> Iterator[tuple[KeyPath, str]]:
    for key, table in document.get("ops", {}).items():
        for side in ("inputs", "outputs"):
            first: dict[str, int] = {}
            for index, parameter in enumerate(table.get(side, ())):
                name = parameter.get("name")
                if name and first.setdefault(name, index) != index:
                    yield ("ops", key, side, index, "name"), f"is also the name of {side}[{first[name]}]."
