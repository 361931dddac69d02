"""Taking a call's attributes from a node of a real model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, cast

from ortintrospect._model import Model, ModelLike, Node, Serializable, attribute_proto, read_model
from ortintrospect._semantics import attribute_values, warn_if_ignored
from ortintrospect._util import StrPath, count, did_you_mean, near, some
from ortintrospect.errors import InputError
from ortintrospect.schema import Op
from ortintrospect.values import Value

if TYPE_CHECKING:
    import onnx

    NodeSource = onnx.NodeProto | Node | Mapping[str, object] | ModelLike


class Preset(NamedTuple):
    attributes: Mapping[str, Value]
    outputs: int | None  # how many


def is_node(source: object) -> bool:
    """An `onnx.NodeProto`, or a node of `read_model`."""
    return hasattr(source, "op_type") and hasattr(source, "domain")


def preset_from(op: Op, source: NodeSource, name: str | None) -> Preset:
    if isinstance(source, Mapping):
        return Preset(attribute_values(op, source), None)
    if isinstance(source, Node):
        return _preset(op, source)
    if is_node(source):
        return _preset(op, read_model(_as_model(cast("onnx.NodeProto", source))).graph.nodes[0])
    model = (
        source if isinstance(source, Model) else read_model(cast("StrPath | bytes | Serializable", source))
    )
    nodes = [node for node in model.all_nodes() if node.op_type == op.name]
    return _choose(op, [node for node in nodes if node.domain == op.domain] or nodes, name)


def _as_model(node: onnx.NodeProto) -> onnx.ModelProto:
    """So that one reader serves both."""
    import onnx

    return onnx.helper.make_model(onnx.GraphProto(node=[node]))


def _choose(op: Op, nodes: list[Node], name: str | None) -> Preset:
    names = [node.name or node.outputs[0] for node in nodes if node.name or node.outputs]
    if not nodes:
        raise InputError(f"The model has no node of {op.qualified_name}.", "Give a model that uses the op.")
    if name is not None and not (nodes := [node for node in nodes if name in (node.name, *node.outputs)]):
        remedy = did_you_mean(near(name, names)) or f"It has {some(names)}."
        raise InputError(f"The model has no {op.name} node named {name}.", remedy)
    first, *others = (_preset(op, node) for node in nodes)
    if any(_as_stored(op, other) != _as_stored(op, first) for other in others):
        cause = f"The model has {count(len(nodes), 'node')} of {op.qualified_name}, and they differ."
        raise InputError(cause, f"Choose one with node=, by its name or an output's: {some(names)}.")
    return first


def _as_stored(op: Op, preset: Preset) -> tuple[set[bytes], int | None]:
    """A preset for comparing. In Python 1 equals 1.0 and 0.0 equals -0.0, but as attributes they differ."""
    return {attribute_proto(op, name, value) for name, value in preset.attributes.items()}, preset.outputs


def _preset(op: Op, node: Node) -> Preset:
    if node.op_type != op.name:
        raise InputError(f"The node is one of {node.qualified_name}.", f"Give a node of {op.qualified_name}.")
    if references := [each.name for each in node.raw_attributes if each.reference]:
        cause = f"The node is in a function, whose callers give it {some(references)}."
        raise InputError(cause, "Inline the function with onnx.inliner, or pass the attributes as keywords.")
    for name, value in (attributes := node.attributes).items():
        if op.probed:
            warn_if_ignored(op, name, value)
    return Preset(attributes, len(node.outputs) or None)
