"""What If, Loop and Scan give to their subgraphs, and what they make from the values that those return."""

from collections.abc import Sequence
from typing import NamedTuple

from ortintrospect._analysis.values import UNKNOWN, Known, NodeSpec, cleaned, either, load_tensor
from ortintrospect._model import Graph, Node, Shape
from ortintrospect.values import TensorType

OPS = ("If", "Loop", "Scan")

_CONDITION = TensorType("tensor(bool)")


class Subgraph(NamedTuple):
    """A subgraph that has been walked."""

    attribute: str  # the name of the one that holds it
    graph: Graph
    arguments: Sequence[TensorType]  # what the node gives it
    returned: Sequence[TensorType]


def dead_branch(node: Node, given: Sequence[Known | None]) -> str | None:
    """Name the branch of an If that a constant condition rules out."""
    condition = given[0] if given and node.qualified_name == "If" else None
    if condition and condition.constant and (tensor := load_tensor(condition.constant)):
        return "else_branch" if any(tensor.data) else "then_branch"
    return None


def arguments(node: Node, spec: NodeSpec, opset: int | None) -> list[TensorType]:
    """Give the values that the node passes to each of its subgraphs.

    A value that a Loop carries may change its shape at each turn, so only its type is passed on.
    """
    types = [TensorType(value.type if value else None) for value in spec.inputs]
    if node.qualified_name == "Loop":
        has_condition = len(types) > 1 and spec.inputs[1] is not None
        return [TensorType("tensor(int64)"), types[1] if has_condition else _CONDITION, *types[2:]]
    if node.qualified_name != "Scan":
        return []
    if opset == 8:  # Its values have a batch axis, and its first input is their lengths.
        return types[1:]
    states, scanned = _scan_inputs(spec)
    if not scanned:
        return types
    return states + [
        TensorType(value.type, None if axis is None else _without(value.shape or (), axis))
        for value, axis in scanned
    ]


def outputs(node: Node, spec: NodeSpec, subgraphs: Sequence[Subgraph], opset: int | None) -> list[TensorType]:
    """Infer the node's outputs from what its subgraphs return. Those that they lack are unknown."""
    found = _outputs(node, spec, [list(map(cleaned, each.returned)) for each in subgraphs], opset)
    return [found[index] if index < len(found) else UNKNOWN for index in range(len(spec.outputs))]


def _outputs(
    node: Node, spec: NodeSpec, returned: Sequence[list[TensorType]], opset: int | None
) -> list[TensorType]:
    if node.op_type == "If":
        return list(map(either, returned[0], returned[-1]))
    if node.op_type == "Loop":
        initial = [value or UNKNOWN for value in spec.inputs[2:]]
        carried = list(map(either, returned[0][1:], initial))
        return carried + [_stacked(value, 0, None) for value in returned[0][1 + len(initial) :]]
    if opset == 8:
        return [TensorType(value.type) for value in returned[0]]
    states, scanned = _scan_inputs(spec)
    lengths = (value.shape[axis] for value, axis in scanned if value.shape and axis is not None)
    length = next(filter(lambda dim: dim is not None, lengths), None)
    made = returned[0][len(states) :]
    axes = _axes(spec, "scan_output_axes", len(made))
    return states + [_stacked(value, axis, length) for value, axis in zip(made, axes, strict=True)]


def _scan_inputs(spec: NodeSpec) -> tuple[list[TensorType], list[tuple[TensorType, int | None]]]:
    """Split Scan's inputs into the states, and the scanned ones with their axes. None is an unknown axis."""
    inputs = [cleaned(value or UNKNOWN) for value in spec.inputs]
    number = attribute.held if (attribute := spec.attribute("num_scan_inputs")) else None
    if not isinstance(number, int) or not 0 < number <= len(inputs):
        return [], []
    scanned = zip(inputs[-number:], _axes(spec, "scan_input_axes", number), strict=True)
    return inputs[:-number], [(value, _axis(axis, len(value.shape or ()))) for value, axis in scanned]


def _axes(spec: NodeSpec, name: str, number: int) -> Sequence[object]:
    given = attribute.value if (attribute := spec.attribute(name)) else (0,) * number
    return given if isinstance(given, tuple) and len(given) == number else [None] * number


def _axis(axis: object, rank: int) -> int | None:
    return axis % rank if isinstance(axis, int) and -rank <= axis < rank else None


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _stacked(value: TensorType, axis: object, length: int | str | None) -> TensorType:
    """Stack the values of all turns. After no turn at all, ONNX Runtime makes each open dimension 0."""
    if value.shape is None or (place := _axis(axis, len(value.shape) + 1)) is None:
        return TensorType(value.type)
    dims = [dim if isinstance(dim, int) or length else None for dim in value.shape]
    return TensorType(value.type, (*dims[:place], length, *dims[place:]))
