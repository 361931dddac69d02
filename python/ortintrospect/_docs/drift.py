"""Where a docs file and the libraries disagree, and what the file leaves out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ortintrospect._docs.file import Docs, OpDocs, ParameterDocs
from ortintrospect._docs.places import KeyPath
from ortintrospect._util import count, did_you_mean, near
from ortintrospect.schema import Op, Parameter


class Drift(NamedTuple):
    op: str  # its qualified name, or the file's key if there is no such op
    message: str  # It starts with the place.


def contradictions(docs: Docs, ops: Sequence[Op]) -> Iterator[Drift]:
    """An entry that serves the op of several domains is reported once."""
    known = {spelling for op in ops for spelling in (op.name, f"{op.domain}::{op.name}")}
    for key in docs.ops:
        if key not in known:
            similar = [name for name in known if name.endswith(f"::{key.rpartition('::')[2]}")]
            hint = did_you_mean(sorted(similar) or near(key, sorted(known), most=1))
            yield Drift(key, f"{docs.places.of(('ops', key))} is not a registered op. {hint}".rstrip())
    seen = set()
    for op in ops:
        for path, what in _of_op(op, entry) if (entry := docs.about(op)) else ():
            if (path, what) not in seen:
                seen.add((path, what))
                yield Drift(op.qualified_name, f"{docs.places.of(path)} {what}")


def _of_op(op: Op, entry: OpDocs) -> Iterator[tuple[KeyPath, str]]:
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
            if what := _of_parameter(*pair):
                yield (*path, index, "required"), what
    for name in entry.attributes:
        if not op.attributes.get(name) and op.attributes_complete:
            hint = did_you_mean(near(name, [each.name for each in op.attributes], most=1))
            yield ("ops", entry.key, "attributes", name), f"is not read by the op. {hint}".rstrip()


def _of_parameter(parameter: Parameter, entry: ParameterDocs) -> str | None:
    if entry.required is not False:
        return None
    if parameter.option == "single" or (parameter.option == "variadic" and parameter.min_arity):
        return "is false, and ONNX Runtime refuses a node without it."
    return "is false, and the kernel was seen to need it." if parameter.needed else None


def undescribed(docs: Docs, op: Op) -> list[str] | None:
    """The op's attributes that the file does not mention. None if nothing describes the op at all."""
    if (entry := docs.about(op)) is None:
        return [] if op.doc else None
    return [each.name for each in op.attributes if each.name not in entry.attributes]


def unconfirmed(docs: Docs, op: Op) -> list[str]:
    """The attributes that the file describes, and that the scan neither found nor ruled out."""
    entry = docs.about(op)
    if entry is None or op.attributes_complete:
        return []
    return [name for name in entry.attributes if not op.attributes.get(name)]
