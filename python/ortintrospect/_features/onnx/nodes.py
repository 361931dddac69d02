"""A checked `onnx.NodeProto` of an op."""

from collections.abc import Mapping, Sequence

import onnx

from ortintrospect._features.onnx.schema import is_text
from ortintrospect._model import attribute_proto
from ortintrospect._semantics import (
    attribute_values,
    check_values,
    require_attributes,
    without_trailing_blanks,
)
from ortintrospect.errors import ArgumentError, InputError
from ortintrospect.schema import Op


def make_node(
    op: Op, inputs: Sequence[str | None], outputs: Sequence[str | None], keywords: Mapping[str, object]
) -> onnx.NodeProto:
    if not is_text(op.name) or not is_text(op.domain or "-"):
        raise InputError(
            f"{op.qualified_name} cannot be a node: its name is empty or not UTF-8.", "Rename the op."
        )
    node = onnx.NodeProto(
        op_type=op.name,
        domain=op.domain,
        input=_names(op, "input", inputs),
        output=_names(op, "output", outputs),
    )
    attributes = dict(keywords)
    if not op.attributes.get("name"):
        if not isinstance(name := attributes.pop("name", None) or "", str):
            raise ArgumentError(f"The node's name is {name!r:.40}.", "Give a string.")
        node.name = name
    require_attributes(op, values := attribute_values(op, attributes))
    for name, value in values.items():
        node.attribute.add().ParseFromString(attribute_proto(op, name, value))
    return node


def _names(op: Op, side: str, given: Sequence[str | None]) -> list[str]:
    is_list = isinstance(given, Sequence) and not isinstance(given, str | bytes)
    if not is_list or not all(
        name in (None, "") or (isinstance(name, str) and is_text(name)) for name in given
    ):
        raise ArgumentError(f"The {side}s of a node are {given!r:.60}.", 'Give a list of names, like ["x"].')
    parameters = op.inputs if side == "input" else op.outputs
    names = without_trailing_blanks(parameters, [name or None for name in given])
    check_values(op, side, names)
    return [name or "" for name in names]
