"""Matching a docs file with scanned ops: adding its words to them, and finding where it has drifted.

What contradicts the binary is left out by `documented`, and reported by `contradictions`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect._docs.file import Docs, OpDocs, ParameterDocs
from ortintrospect._util import KeyPath, Named, count, did_you_mean, near
from ortintrospect.library import Library
from ortintrospect.schema import Attribute, Op, Parameter

_MOST_COMPARISONS = 20_000  # of a stale name with a known one, in one file


def documented(library: Library, docs: Docs) -> Library:
    """Add the file's words to a library. A file that describes only other libraries' ops adds nothing."""
    entries = [docs.about(op) for op in library.ops]
    if docs.ops and not any(entries):
        return library
    ops = tuple(
        _documented_op(op, entry) if entry else op for op, entry in zip(library.ops, entries, strict=True)
    )
    return replace(library, ops=ops, title=docs.title or library.title, doc=docs.doc or library.doc)


def _documented_op(op: Op, entry: OpDocs) -> Op:
    attributes = [replace(each, doc=entry.attributes.get(each.name) or each.doc) for each in op.attributes]
    if not op.attributes_complete:  # The vendor knows of attributes that the scan could not reach.
        attributes += [Attribute(name, None, doc=entry.attributes[name]) for name in entry.unseen_in(op)]
    return replace(
        op,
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
    keys: dict[str, set[str]] = {}  # the qualified keys for each name
    for op in ops:
        keys.setdefault(op.name.rpartition("::")[2], set()).add(f"{op.domain}::{op.name}")
    known = {op.name for op in ops}.union(*keys.values())
    in_order = sorted(known)
    for key in docs.ops:
        if key not in known:
            in_other_domains = sorted(keys.get(key.rpartition("::")[2], ()))
            hint = did_you_mean(in_other_domains or speller.suggest(key, in_order))
            yield Drift(key, f"{docs.place_of(('ops', key))} is not a registered op. {hint}".rstrip())


def _parameter_drift(op: Op, entry: OpDocs) -> Iterator[tuple[KeyPath, str]]:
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
