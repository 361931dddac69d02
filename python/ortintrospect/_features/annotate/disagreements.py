"""The built-in ops for which the onnx package may infer another shape than ONNX Runtime computes.

Such a size or rank is left open. ORT infers as onnx does when it loads a model, so it might refuse a copy
that declared the size which it then computes.
"""

import math
import struct
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ortintrospect._features.annotate import sizes
from ortintrospect._features.check import NodeSpec, standard
from ortintrospect._model import Shape
from ortintrospect.schema import Op

_POOLS_CORRECTED = 22  # From this opset, onnx drops a window that starts in the padding, as ORT does in all.
_AXES_CORRECTED = 11
_TO_THE_END = (2**31 - 1, 2**63 - 1)
_SMALL = 1024  # bytes
_CODES = {"float": "f", "double": "d", "int32": "i", "int64": "q"}


def without_disputed(op: Op, use: NodeSpec, shape: Shape | None) -> Shape | None:
    """`shape`, which onnx infers for an output, without the parts that a run may contradict."""
    rule = _RULES.get(op.qualified_name)
    return rule(op, use, shape) if rule and shape is not None else shape


def agreed(shape: Shape, other: Shape | None) -> Shape:
    """Without the sizes that a second opinion of the same rank does not share."""
    if other is None or len(shape) != len(other):
        return shape
    return tuple(None if isinstance(a, int) and a != b else a for a, b in zip(shape, other, strict=True))


def _pool(op: Op, use: NodeSpec, shape: Shape) -> Shape:
    spatial = range(2, len(shape))
    dilations = _ints(use, "dilations") or (1,) * len(spatial)
    if _pads_to_same(use) and set(dilations) != {1}:
        return _opened(shape, *spatial)  # ORT pads as if there were no dilation.
    if not use.attribute_values.get("ceil_mode"):
        return shape
    if op.since_version < _POOLS_CORRECTED:
        corrected = _first_shape(replace(op, since_version=_POOLS_CORRECTED), use)
        shape = agreed(shape, corrected or _opened(shape, *spatial))
    # The two round a negative number differently, where the window is larger than the padded input.
    given, pads = _input_shape(use, 0) or (), _ints(use, "pads")
    windows = zip(spatial, given[2:], _ints(use, "kernel_shape"), dilations, strict=False)
    for axis, size, kernel, dilation in windows:
        padding = sum(pads[axis - 2 :: len(spatial)])
        if isinstance(size, int) and (kernel - 1) * dilation >= size + padding:
            shape = _opened(shape, axis)
    return shape


def _resize(op: Op, use: NodeSpec, shape: Shape) -> Shape:
    given = _input_shape(use, 0) or ()
    axes = _ints(use, "axes") or tuple(range(len(given)))
    if (
        use.attribute_values.get("keep_aspect_ratio_policy", "stretch") != "stretch"
        and min(axes, default=0) < 0
    ):
        return _opened(shape, *axes)  # ORT then passes over a negative axis.
    dims = list(shape)
    scales = _constant(use, 2 if op.name == "Resize" and op.since_version > 10 else 1)
    if isinstance(listed := use.attribute_values.get("scales"), tuple):  # before opset 9
        scales = [_in_32_bits(scale) for scale in listed if isinstance(scale, float)]
    for axis, scale in zip(axes, scales or (), strict=False):
        if -len(dims) <= axis < len(given) == len(dims) and isinstance(size := given[axis], int):
            # ORT multiplies in 32 bits and onnx in 64, so 10 times 0.7 is 7 for the one and 6 for the other.
            dims[axis] = int(_in_32_bits(size * scale)) if 0 <= size * scale < 2**24 else None
    return agreed(shape, tuple(dims))


def _slice(op: Op, use: NodeSpec, shape: Shape) -> Shape:
    ends = _constant(use, 2) or _ints(use, "ends")
    axes = [int(axis) for axis in _constant(use, 3) or _ints(use, "axes") or range(len(ends))]
    if op.since_version < _AXES_CORRECTED:  # onnx then keeps the name of a dimension that is cut.
        given = _input_shape(use, 0) or ()
        is_open = [not isinstance(dim, int) for dim in given]
        shape = _opened(shape, *(axis for axis in axes if not 0 <= axis < len(given) or is_open[axis]))
    # With a negative step, ORT takes the largest integer for "to the start", and onnx for an empty range.
    ranges = zip(axes, ends, _constant(use, 4) or (), strict=False)
    return _opened(shape, *(axis for axis, end, step in ranges if step < 0 and end in _TO_THE_END))


def _range(op: Op, use: NodeSpec, shape: Shape) -> Shape:
    """onnx divides floats in 32 bits and ORT in 64, after a subtraction in either."""
    match [_constant(use, index) for index in range(3)]:
        case [[float(start)], [float(limit)], [float(delta)]] if delta:
            spans = [limit - start]
            if use.inputs[0] and use.inputs[0].type == "tensor(float)":
                spans.append(_in_32_bits(limit - start))
            for steps in (span / delta for span in spans):
                shape = agreed(shape, (max(math.ceil(steps), 0) if math.isfinite(steps) else None,))
    return shape


def _squeeze(op: Op, use: NodeSpec, shape: Shape) -> Shape | None:
    """For an empty list of axes, onnx removes no dimension, and ORT all that are 1."""
    has_no_axes = _input_shape(use, 1) == (0,) or use.attribute_values.get("axes") == ()
    may_have_ones = any(not isinstance(dim, int) or dim == 1 for dim in shape)
    return None if has_no_axes and may_have_ones else _with_plain_axes(op, use, shape)


def _with_plain_axes(op: Op, use: NodeSpec, shape: Shape) -> Shape | None:
    """In old opsets, onnx passes over an axis that is negative or out of order."""
    axes = list(_ints(use, "axes"))
    is_plain = axes == sorted(axes) and min(axes, default=0) >= 0
    return shape if is_plain or op.since_version >= _AXES_CORRECTED else None


def _conv_transpose(op: Op, use: NodeSpec, shape: Shape) -> Shape | None:
    if len(_input_shape(use, 0) or ()) != len(shape):
        return None  # onnx stops at an `output_shape` that is smaller than the input.
    if _pads_to_same(use) and any(_ints(use, "output_padding")):
        return _opened(shape, *range(2, len(shape)))  # Only onnx adds that to the same size.
    return shape


def _non_zero(op: Op, use: NodeSpec, shape: Shape) -> Shape:
    """ORT takes a scalar for a list of one item."""
    return _opened(shape, 0) if _input_shape(use, 0) == () else shape


def _einsum(op: Op, use: NodeSpec, shape: Shape) -> Shape:
    """onnx takes a letter's size from the first operand that has it, where ORT broadcasts a 1."""
    left, arrow, right = str(use.attribute_values.get("equation")).partition("->")
    terms = left.split(",")
    for first in range(1, len(terms)):
        equation = ",".join(terms[first:] + terms[:first]) + arrow + right
        attributes = tuple(each._replace(held=equation) for each in use.attributes if each.name == "equation")
        inputs = use.inputs[first:] + use.inputs[:first]
        other = _first_shape(op, NodeSpec(inputs, use.outputs, attributes)) or ()
        for axis, dim in enumerate(shape):
            if (dim == 1 or isinstance(dim, str)) and other[axis : axis + 1] != (dim,):
                shape = _opened(shape, axis)
    return shape


def _prelu(op: Op, use: NodeSpec, shape: Shape) -> Shape | None:
    """ORT also broadcasts the input to the slope."""
    if (slope := _input_shape(use, 1)) is None:
        return shape
    return None if len(slope) > len(shape) else agreed(shape, sizes.broadcast(shape, slope))


_RULES: dict[str, Callable[[Op, NodeSpec, Shape], Shape | None]] = {
    "AveragePool": _pool,
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    "LpPool": _pool,
    "MaxPool": _pool,
    "NonZero": _non_zero,
    "PRelu": _prelu,
    "Range": _range,
    "Resize": _resize,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Unsqueeze": _with_plain_axes,
    "Upsample": _resize,
}


def _opened(shape: Shape, *axes: int) -> Shape:
    return tuple(None if axis in axes or axis - len(shape) in axes else dim for axis, dim in enumerate(shape))


def _first_shape(op: Op, use: NodeSpec) -> Shape | None:
    """What onnx infers for the first output."""
    outputs = standard.infer(op, use)
    return outputs[0].shape if outputs and outputs[0] else None


def _pads_to_same(use: NodeSpec) -> bool:
    return str(use.attribute_values.get("auto_pad")).startswith("SAME")


def _input_shape(use: NodeSpec, index: int) -> Shape | None:
    value = use.inputs[index] if index < len(use.inputs) else None
    return value.shape if value else None


def _ints(use: NodeSpec, name: str) -> tuple[int, ...]:
    value = use.attribute_values.get(name)
    return tuple(item for item in value if isinstance(item, int)) if isinstance(value, tuple) else ()


def _constant(use: NodeSpec, index: int) -> list[int | float] | None:
    """The numbers in an input that is a small constant."""
    tensor = use.tensors(_SMALL).get(index)
    if tensor is None or tensor.element not in _CODES:
        return None
    return [number for (number,) in struct.iter_unpack(f"<{_CODES[tensor.element]}", tensor.data)]


def _in_32_bits(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))
