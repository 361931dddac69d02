"""The shapes that If, Loop and Scan give to their subgraphs, and make from what those return."""

from collections.abc import Sequence

from ortintrospect._features.annotate.merging import cleaned, either
from ortintrospect._features.check import UNKNOWN, Bodies, NodeSpec
from ortintrospect._model import Node, Shape
from ortintrospect.values import TensorType


def arguments(node: Node, use: NodeSpec, opset: int | None) -> list[TensorType]:
    """A value that a Loop carries may change its shape at each turn, so only its type is passed on."""
    inputs = [cleaned(value or UNKNOWN) for value in use.inputs]
    if node.qualified_name == "Loop":
        counters = [TensorType("tensor(int64)"), TensorType("tensor(bool)")]
        return counters + [TensorType(value.type) for value in inputs[2:]]
    if node.qualified_name != "Scan":
        return []
    if opset == 8:  # Its values have a batch axis, and its first input is their lengths.
        return [TensorType(value.type) for value in inputs[1:]]
    states, scanned = _scan_inputs(use)
    return states + [
        TensorType(value.type, None if axis is None else _without(value.shape or (), axis))
        for value, axis in scanned
    ]


def outputs(node: Node, use: NodeSpec, bodies: Bodies, opset: int | None) -> list[TensorType]:
    returned = [[cleaned(value.type) for value in body] for body in bodies.values()]
    if node.op_type == "If":
        return list(map(either, returned[0], returned[-1]))
    if node.op_type == "Loop":
        initial = [value or UNKNOWN for value in use.inputs[2:]]
        carried = list(map(either, returned[0][1:], initial))
        return carried + [_stacked(value, 0, None) for value in returned[0][1 + len(initial) :]]
    if opset == 8:
        return [TensorType(value.type) for value in returned[0]]
    states, scanned = _scan_inputs(use)
    lengths = (value.shape[axis] for value, axis in scanned if value.shape and axis is not None)
    length = next(filter(lambda dim: dim is not None, lengths), None)
    made = returned[0][len(states) :]
    axes = _axes(use, "scan_output_axes", len(made))
    return states + [_stacked(value, axis, length) for value, axis in zip(made, axes, strict=True)]


def _scan_inputs(use: NodeSpec) -> tuple[list[TensorType], list[tuple[TensorType, int | None]]]:
    """The states, and each input that is scanned with its axis. That is None if the input may lack it."""
    inputs = [cleaned(value or UNKNOWN) for value in use.inputs]
    number = attribute.held if (attribute := use.attribute("num_scan_inputs")) else None
    if not isinstance(number, int) or not 0 < number <= len(inputs):
        return [], []
    scanned = zip(inputs[-number:], _axes(use, "scan_input_axes", number), strict=True)
    return inputs[:-number], [(value, _axis(axis, len(value.shape or ()))) for value, axis in scanned]


def _axes(use: NodeSpec, name: str, number: int) -> Sequence[object]:
    given = attribute.value if (attribute := use.attribute(name)) else (0,) * number
    return given if isinstance(given, tuple) and len(given) == number else [None] * number


def _axis(axis: object, rank: int) -> int | None:
    return axis % rank if isinstance(axis, int) and -rank <= axis < rank else None


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _stacked(value: TensorType, axis: object, length: int | str | None) -> TensorType:
    """The values of all turns. After no turn at all, ONNX Runtime makes each open dimension 0."""
    if value.shape is None or (place := _axis(axis, len(value.shape) + 1)) is None:
        return TensorType(value.type)
    dims = [dim if isinstance(dim, int) or length else None for dim in value.shape]
    return TensorType(value.type, (*dims[:place], length, *dims[place:]))
