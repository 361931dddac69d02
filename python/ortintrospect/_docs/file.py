"""Reading a docs file, adding its words to scanned ops, and finding where it has drifted from them.

A mistake in the file is refused with its line and key. What contradicts the binary is left out by
`documented`, and reported by `contradictions`.
"""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ortintrospect import limits
from ortintrospect._util import (
    CONTROL,
    KeyPath,
    Named,
    StrPath,
    Toml,
    bare_name,
    count,
    did_you_mean,
    inert_json,
    near,
    parse_toml,
    read_text,
)
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.schema import Attribute, Op, Parameter
from ortintrospect.values import Tolerance

_SHOWN_MISTAKES = 10
_MOST_COMPARISONS = 20_000  # of a stale name with a known one, in one file
_ANY_NAME = "*"

# What the file may hold: a table's keys, a list's items, or a value's type.
_Form = type | list["_Form"] | dict[str, "_Form"]
_PARAMETER: dict[str, _Form] = {"name": str, "doc": str, "required": bool}
_OP: _Form = {
    "doc": str,
    "inputs": [{**_PARAMETER, "shape": list}],
    "outputs": [_PARAMETER],
    "attributes": {_ANY_NAME: {"doc": str}},
    "rtol": float,
    "atol": float,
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
    """What the file says of one input or output."""

    name: str = ""
    doc: str = ""
    required: bool | None = None
    shape: Sequence[int | str] | None = None  # of an input: its sizes, and names for sizes


class OpDocs(NamedTuple):
    """The file's entry for an op."""

    key: str  # `domain::Name`, or `Name` for the op of that name in every domain
    doc: str
    inputs: tuple[ParameterDocs, ...] | None  # by position
    outputs: tuple[ParameterDocs, ...] | None
    attributes: dict[str, str]  # each one's description
    tolerance: Tolerance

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
    _refuse(
        path, toml, [mistake for op in ops.values() for mistake in (*_repeated_names(op), *_odd_sizes(op))]
    )
    return Docs(path, document.get("title", ""), document.get("doc", ""), ops, toml)


def _op_docs(key: str, table: Mapping[str, Any]) -> OpDocs:
    inputs, outputs = (
        tuple(ParameterDocs(**each) for each in table[side]) if side in table else None
        for side in ("inputs", "outputs")
    )
    attributes = {name: each.get("doc", "") for name, each in table.get("attributes", {}).items()}
    return OpDocs(
        key,
        table.get("doc", ""),
        inputs,
        outputs,
        attributes,
        Tolerance(table.get("rtol"), table.get("atol")),
    )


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
    if wanted is float and isinstance(value, int | float) and not isinstance(value, bool):
        if not 0 <= value < math.inf:
            yield path, f"is {value}, and must be 0 or more, like 1e-3."
    elif type(value) is not wanted:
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
    """Show a value of that form, as words to append to a message."""
    if isinstance(form, list) and isinstance(form[0], dict):
        return f', like [{{{next(iter(form[0]))} = "..."}}]'
    if isinstance(form, dict) and _ANY_NAME not in form:
        return f', like {{{next(iter(form))} = "..."}}'
    return ""


def _repeated_names(op: OpDocs) -> Iterator[tuple[KeyPath, str]]:
    for side, parameters in ("inputs", op.inputs), ("outputs", op.outputs):
        first: dict[str, int] = {}
        for index, (name, *_) in enumerate(parameters or ()):
            if name and first.setdefault(name, index) != index:
                yield ("ops", op.key, side, index, "name"), f"is also the name of {side}[{first[name]}]."


def _odd_sizes(op: OpDocs) -> Iterator[tuple[KeyPath, str]]:
    for index, parameter in enumerate(op.inputs or ()):
        for axis, size in enumerate(parameter.shape or ()):
            if not (type(size) is int and size >= 0) and not (isinstance(size, str) and size):
                yield (
                    ("ops", op.key, "inputs", index, "shape", axis),
                    'must be a size or a name, like 3 or "N".',
                )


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


def documented(library: Library, docs: Docs) -> Library:
    """Add the file's words to a library. A file that describes only other libraries' ops adds nothing."""
    entries = [docs.about(op) for op in library.ops]
    if docs.ops and not any(entries):
        return library
    ops = tuple(
        _documented_op(op, entry) if entry else op for op, entry in zip(library.ops, entries, strict=True)
    )
    return replace(library, ops=ops, title=docs.title or library.title, doc=docs.doc or library.doc)


def with_run_settings(library: Library, docs: Docs | None) -> Library:
    """Add only the file's tolerances and shapes to a library, which is otherwise to be judged by itself."""
    if docs is None:
        return library
    ops = (_with_run_settings(op, entry) if (entry := docs.about(op)) else op for op in library.ops)
    return replace(library, ops=tuple(ops))


def _with_run_settings(op: Op, entry: OpDocs) -> Op:
    shapes = [None if each.shape is None else tuple(each.shape) for each in entry.inputs or ()]
    fits = len(shapes) == len(op.inputs)  # Otherwise nobody can tell which is which.
    return replace(op, tolerance=entry.tolerance, input_shapes=tuple(shapes) if fits else ())


def _documented_op(op: Op, entry: OpDocs) -> Op:
    attributes = [replace(each, doc=entry.attributes.get(each.name) or each.doc) for each in op.attributes]
    if not op.attributes_complete:  # The vendor knows of attributes that the scan could not reach.
        attributes += [Attribute(name, None, doc=entry.attributes[name]) for name in entry.unseen_in(op)]
    return replace(
        _with_run_settings(op, entry),
        doc=entry.doc or op.doc,
        inputs=_documented_parameters(op.inputs, entry.inputs or ()),
        outputs=_documented_parameters(op.outputs, entry.outputs or ()),
        attributes=Named(attributes),
        has_docs_file=True,
    )


def _documented_parameters(
    parameters: Named[Parameter], entries: Sequence[ParameterDocs]
) -> Named[Parameter]:
    """Apply the entries by position. With too many, none is applied, for nobody can tell which is which."""
    if len(entries) > len(parameters):
        return parameters
    first = [_documented_parameter(*pair) for pair in zip(parameters, entries, strict=False)]
    result = Named([*first, *parameters[len(first) :]])
    if len({each.name for each in result}) < len(result):  # A new name is another parameter's old one.
        return Named(replace(new, name=old.name) for new, old in zip(result, parameters, strict=True))
    return result


def _documented_parameter(parameter: Parameter, entry: ParameterDocs) -> Parameter:
    says_more = parameter.option == "optional" and entry.required is not None
    return replace(
        parameter,
        name=entry.name or parameter.name,
        doc=entry.doc or parameter.doc,
        required=entry.required if says_more else parameter.required,
    )


class Drift(NamedTuple):
    """A place where the file contradicts the binary."""

    op: str  # its qualified name, or the file's key if there is no such op
    message: str  # It starts with the place.


class _Speller:
    """Suggests what stale names may be typos for, until `_MOST_COMPARISONS` are made.

    Each suggestion compares with every known name, so a wholly stale file would take quadratic time.
    """

    def __init__(self) -> None:
        self._comparisons = 0

    def suggest(self, name: str, known: Sequence[str]) -> list[str]:
        if self._comparisons >= _MOST_COMPARISONS:
            return []
        self._comparisons += len(known)
        return near(name, known, most=1)


def contradictions(docs: Docs, ops: Sequence[Op]) -> Iterator[Drift]:
    """Find what the file says and the ops contradict. An entry for several domains is reported once."""
    speller = _Speller()
    yield from _unknown_ops(docs, ops, speller)
    seen: set[object] = set()
    for op in ops:
        if (entry := docs.about(op)) is None:
            continue
        for path, what in _parameter_drift(op, entry):
            if (path, what) not in seen:
                seen.add((path, what))
                yield Drift(op.qualified_name, f"{docs.place_of(path)} {what}")
        known = [each.name for each in op.attributes]
        for name in entry.unseen_in(op) if op.attributes_complete else ():
            if (path := ("ops", entry.key, "attributes", name)) not in seen:
                seen.add(path)
                hint = did_you_mean(speller.suggest(name, known))
                yield Drift(
                    op.qualified_name, f"{docs.place_of(path)} is not read by the op. {hint}".rstrip()
                )


def _unknown_ops(docs: Docs, ops: Sequence[Op], speller: _Speller) -> Iterator[Drift]:
    """Find the entries that name no op."""
    keys: dict[str, set[str]] = {}  # the qualified keys for each name
    for op in ops:
        keys.setdefault(bare_name(op.name), set()).add(f"{op.domain}::{op.name}")
    known = {op.name for op in ops}.union(*keys.values())
    in_order = sorted(known)
    for key in docs.ops:
        if key not in known:
            in_other_domains = sorted(keys.get(bare_name(key), ()))
            hint = did_you_mean(in_other_domains or speller.suggest(key, in_order))
            yield Drift(key, f"{docs.place_of(('ops', key))} is not a registered op. {hint}".rstrip())


def _parameter_drift(op: Op, entry: OpDocs) -> Iterator[tuple[KeyPath, str]]:
    """Find the keys of the entry's inputs and outputs that the op contradicts, each with what is wrong."""
    for side, parameters, entries in (
        ("input", op.inputs, entry.inputs),
        ("output", op.outputs, entry.outputs),
    ):
        path = ("ops", entry.key, f"{side}s")
        if entries is not None and len(entries) != len(parameters):
            yield path, f"lists {count(len(entries), side)}, and the op has {len(parameters)}."
            continue
        names = [new.name or old.name for old, new in zip(parameters, entries or (), strict=False)]
        if len(set(names)) < len(names):
            yield path, f"gives one {side} the name that another has by default."
        for index, pair in enumerate(zip(parameters, entries or (), strict=False)):
            if what := _why_required(*pair):
                yield (*path, index, "required"), what


def _why_required(parameter: Parameter, entry: ParameterDocs) -> str | None:
    """Say why `required = false` is wrong for the parameter, if it is."""
    if entry.required is not False:
        return None
    if parameter.option == "single" or (parameter.option == "variadic" and parameter.min_arity):
        return "is false, and ONNX Runtime refuses a node without it."
    return "is false, and the kernel was seen to need it." if parameter.needed else None


def undescribed(docs: Docs, op: Op) -> list[str] | None:
    """List the op's attributes that the file does not mention. None if nothing describes the op at all."""
    if (entry := docs.about(op)) is None:
        return [] if op.doc else None
    return [each.name for each in op.attributes if each.name not in entry.attributes]


def unconfirmed(docs: Docs, op: Op) -> list[str]:
    """List the attributes that the file describes, and that the scan neither found nor ruled out."""
    entry = docs.about(op)
    if entry is None or op.attributes_complete:
        return []
    return entry.unseen_in(op)
