"""Following the small integer tensors in which a model computes shapes, as from Shape to Reshape.

onnx's inference of one node reads only constants, so without this every such Reshape would lose its shape.
"""

import math
import operator
import struct
from collections import Counter
from collections.abc import Callable, Sequence

from ortintrospect._analysis.values import (
    Dimension,
    Known,
    NodeSpec,
    broadcast,
    cleaned,
    contradict,
    load_tensor,
    merged,
)
from ortintrospect._model import Shape
from ortintrospect.values import Tensor, TensorType

Given = Sequence[Known | None]

_MOST = 64  # items
_CODES = {"tensor(int64)": "q", "tensor(int32)": "i"}
_COPIES = ("Identity", "Cast", "Squeeze", "Unsqueeze", "Reshape")
_ARITHMETIC: dict[str, Callable[[int, int], int | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: a // b if a >= 0 and b > 0 else None,
}


def with_items(name: str, spec: NodeSpec, given: Given, output: Known) -> Known:
    """Add its items to the first output of a standard op, if they are sizes that can be followed."""
    length = _length(output.type)
    items = None if length is None or not given else _computed(name, spec, given)
    if items is None or len(items) != length:
        return output
    code = _CODES[output.type.type or ""]
    limit = 2 ** (8 * struct.calcsize(code) - 1)
    items = tuple(None if isinstance(item, int) and not -limit <= item < limit else item for item in items)
    if not all(isinstance(item, int) for item in items):
        return output._replace(sizes=items)
    element, shape = "int64" if code == "q" else "int32", (length,) if output.type.shape else ()
    return output._replace(constant=Tensor(element, shape, struct.pack(f"<{length}{code}", *items)))


def with_shape_from_input(
    name: str, spec: NodeSpec, given: Given, outputs: Sequence[TensorType]
) -> Sequence[TensorType]:
    """Make a standard op's first output more exact, if an input holds its shape."""
    if not outputs or (shape := _shape_from_input(name, spec, given)) is None:
        return outputs
    followed = cleaned(TensorType(None, shape))
    return outputs if contradict(outputs[0], followed) else [merged(outputs[0], followed, ()), *outputs[1:]]


def _shape_from_input(name: str, spec: NodeSpec, given: Given) -> Shape | None:
    if name == "ConstantOfShape" and (items := _items(given, 0)) is not None:
        return items
    if name not in ("Reshape", "Expand") or (items := _items(given, 1)) is None:
        return None
    shape = spec.inputs[0].shape if spec.inputs[0] else None
    if name == "Reshape":
        return _reshaped(shape, items, bool(_number(spec, "allowzero")))
    return None if shape is None else broadcast(shape, items)


def _length(value: TensorType) -> int | None:
    """Count the items of a short list of integers, or of a single one. Returns None for anything else."""
    if value.type not in _CODES or value.shape is None or len(value.shape) > 1:
        return None
    length = value.shape[0] if value.shape else 1
    return length if isinstance(length, int) and 0 <= length <= _MOST else None


def _items(given: Given, index: int) -> Shape | None:
    """Give what is known of the items of an input that is a short list of integers."""
    value = given[index] if index < len(given) else None
    if value is None or (length := _length(value.type)) is None:
        return None
    tensor = load_tensor(value.constant) if value.constant else None
    layout = struct.Struct(f"<{length}{_CODES[value.type.type or '']}")
    if tensor and len(tensor.data) == layout.size:
        return layout.unpack(tensor.data)
    return value.sizes or (None,) * length


def _number(spec: NodeSpec, name: str) -> int | None:
    attribute = spec.attribute(name)
    return attribute.held if attribute and isinstance(attribute.held, int) else None


def _computed(name: str, spec: NodeSpec, given: Given) -> Shape | None:
    """Compute the items of an op's output from those of its inputs."""
    if name == "Shape":
        shape = spec.inputs[0].shape if spec.inputs[0] else None
        return None if shape is None else shape[_number(spec, "start") : _number(spec, "end")]
    if (first := _items(given, 0)) is None or name in _COPIES:
        return first
    others = [_items(given, index) for index in range(1, len(given))]
    rest = [items for items in others if items is not None]
    if len(rest) < len(others):
        return None
    if name == "Concat":
        return sum(rest, first)
    if name == "Gather" and rest:
        return tuple(
            first[i] if isinstance(i, int) and -len(first) <= i < len(first) else None for i in rest[0]
        )
    if name in _ARITHMETIC and rest and len(first) == len(rest[0]):
        pairs = zip(first, rest[0], strict=True)
        return tuple(
            _ARITHMETIC[name](a, b) if isinstance(a, int) and isinstance(b, int) else None for a, b in pairs
        )
    match name, rest:
        case "Slice", [[int(start)], [int(end)], *axes_and_steps] if axes_and_steps[1:] in ([], [(1,)]):
            return first[start:end]
    return None


def _reshaped(shape: Shape | None, items: Shape, allows_zero: bool) -> Shape:
    """Give the shape of Reshape's output. An item 0 copies the input's dimension, and -1 takes the rest."""
    dims = [
        (shape[axis] if shape and axis < len(shape) else None) if item == 0 and not allows_zero else item
        for axis, item in enumerate(items)
    ]
    rest = None if shape is None else _quotient(shape, [dim for dim in dims if dim != -1])
    return tuple(rest if dim == -1 else dim for dim in dims)


def _quotient(above: Sequence[Dimension], below: Sequence[Dimension]) -> Dimension:
    """Divide one product of dimensions by another. None unless one size or name is left."""
    if None in above or None in below:
        return None
    names = Counter(dim for dim in above if isinstance(dim, str))
    names.subtract(dim for dim in below if isinstance(dim, str))
    top, bottom = (math.prod(dim for dim in side if isinstance(dim, int)) for side in (above, below))
    if -names or bottom <= 0 or top % bottom or top >= 2**63:
        return None
    left = list(names.elements())
    if not left:
        return top // bottom
    return left[0] if len(left) == 1 and top == bottom else None
