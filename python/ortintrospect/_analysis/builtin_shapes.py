"""The output shapes of a built-in op: what the onnx package infers, less what a run may contradict.

For some ops onnx infers another size or rank than ONNX Runtime computes. That part is left open, and not
corrected: ORT infers as onnx does when it loads a model, so it might refuse one that declared the true size.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from ortintrospect._analysis import standard
from ortintrospect._analysis.shape_functions import size_variables, with_sizes
from ortintrospect._analysis.values import STRUCT_CODES, UNKNOWN, NodeSpec, broadcast, cleaned, numbers_in
from ortintrospect._model import Shape
from ortintrospect.schema import Op
from ortintrospect.values import TensorType, float32

_SAMPLE = 3840  # a size with many divisors
_POOLS_CORRECTED = 22  # From this opset, onnx drops a window that starts in the padding, as ORT does in all.
_AXES_CORRECTED = 11
_TO_THE_END = (2**31 - 1, 2**63 - 1)


def infer(op: Op, spec: NodeSpec) -> list[TensorType]:
    """Infer the outputs of a node that fits its op."""
    found = _by_onnx(op, spec)
    names = size_variables(spec.inputs)
    if names and all(value is None or value.shape is not None for value in spec.inputs):
        # The inference of some ops, such as Attention, computes with an open dimension as if it were 0.
        inputs = with_sizes(spec.inputs, dict.fromkeys(names, _SAMPLE))
        sampled = _by_onnx(op, spec._replace(inputs=inputs))
        found = [
            TensorType(value.type, value.shape and _agreed(value.shape, other.shape))
            for value, other in zip(found, sampled, strict=True)
        ]
    if (correct := _CORRECTIONS.get(op.qualified_name)) is None:
        return found
    return [
        each if each.shape is None else TensorType(each.type, correct(op, spec, each.shape)) for each in found
    ]


def _by_onnx(op: Op, spec: NodeSpec) -> list[TensorType]:
    return [cleaned(value or UNKNOWN) for value in standard.infer(op, spec) or [None] * len(spec.outputs)]


def _agreed(shape: Shape, other: Shape | None) -> Shape:
    """Open the sizes of `shape` that differ in `other`, if that has the same rank."""
    if other is None or len(shape) != len(other):
        return shape
    return tuple(None if isinstance(a, int) and a != b else a for a, b in zip(shape, other, strict=True))


# Each of these takes the shape that onnx infers for an output, and opens what ORT may compute otherwise.


def _pool(op: Op, spec: NodeSpec, shape: Shape) -> Shape:
    spatial = range(2, len(shape))
    dilations = _ints(spec, "dilations") or (1,) * len(spatial)
    if _pads_to_same(spec) and set(dilations) != {1}:
        return _opened(shape, *spatial)  # ORT pads as if there were no dilation.
    if not spec.attribute_values.get("ceil_mode"):
        return shape
    if op.since_version < _POOLS_CORRECTED:
        corrected = _first_shape(replace(op, since_version=_POOLS_CORRECTED), spec)
        shape = _agreed(shape, corrected or _opened(shape, *spatial))
    # The two round a negative number differently, where the window is larger than the padded input.
    given, pads = _input_shape(spec, 0) or (), _ints(spec, "pads")
    windows = zip(spatial, given[2:], _ints(spec, "kernel_shape"), dilations, strict=False)
    for axis, size, kernel, dilation in windows:
        padding = sum(pads[axis - 2 :: len(spatial)])
        if isinstance(size, int) and (kernel - 1) * dilation >= size + padding:
            shape = _opened(shape, axis)
    return shape


def _resize(op: Op, spec: NodeSpec, shape: Shape) -> Shape:
    given = _input_shape(spec, 0) or ()
    axes = _ints(spec, "axes") or tuple(range(len(given)))
    if (
        spec.attribute_values.get("keep_aspect_ratio_policy", "stretch") != "stretch"
        and min(axes, default=0) < 0
    ):
        return _opened(shape, *axes)  # ORT then passes over a negative axis.
    dims = list(shape)
    scales = _constant(spec, 2 if op.name == "Resize" and op.since_version > 10 else 1)
    if isinstance(listed := spec.attribute_values.get("scales"), tuple):  # before opset 9
        scales = [float32(scale) for scale in listed if isinstance(scale, float)]
    for axis, scale in zip(axes, scales or (), strict=False):
        if -len(dims) <= axis < len(given) == len(dims) and isinstance(size := given[axis], int):
            # ORT multiplies in 32 bits and onnx in 64, so 10 times 0.7 is 7 for the one and 6 for the other.
            dims[axis] = int(float32(size * scale)) if 0 <= size * scale < 2**24 else None
    return _agreed(shape, tuple(dims))


def _slice(op: Op, spec: NodeSpec, shape: Shape) -> Shape:
    ends = _constant(spec, 2) or _ints(spec, "ends")
    axes = [int(axis) for axis in _constant(spec, 3) or _ints(spec, "axes") or range(len(ends))]
    if op.since_version < _AXES_CORRECTED:  # onnx then keeps the name of a dimension that is cut.
        given = _input_shape(spec, 0) or ()
        is_open = [not isinstance(dim, int) for dim in given]
        shape = _opened(shape, *(axis for axis in axes if not 0 <= axis < len(given) or is_open[axis]))
    # With a negative step, ORT takes the largest integer for "to the start", and onnx for an empty range.
    ranges = zip(axes, ends, _constant(spec, 4) or (), strict=False)
    return _opened(shape, *(axis for axis, end, step in ranges if step < 0 and end in _TO_THE_END))


def _range(op: Op, spec: NodeSpec, shape: Shape) -> Shape:
    """Open a length that rounding decides. onnx divides floats in 32 bits and ORT in 64."""
    match [_constant(spec, index) for index in range(3)]:
        case [[float(start)], [float(limit)], [float(delta)]] if delta:
            spans = [limit - start]  # ORT may subtract in either width.
            if spec.inputs[0] and spec.inputs[0].type == "tensor(float)":
                spans.append(float32(limit - start))
            for steps in (span / delta for span in spans):
                shape = _agreed(shape, (max(math.ceil(steps), 0) if math.isfinite(steps) else None,))
    return shape


def _squeeze(op: Op, spec: NodeSpec, shape: Shape) -> Shape | None:
    """Open the rank for an empty list of axes: onnx then removes no dimension, and ORT all that are 1."""
    has_no_axes = _input_shape(spec, 1) == (0,) or spec.attribute_values.get("axes") == ()
    may_have_ones = any(not isinstance(dim, int) or dim == 1 for dim in shape)
    return None if has_no_axes and may_have_ones else _with_plain_axes(op, spec, shape)


def _with_plain_axes(op: Op, spec: NodeSpec, shape: Shape) -> Shape | None:
    """Open the rank in old opsets, where onnx passes over an axis that is negative or out of order."""
    axes = list(_ints(spec, "axes"))
    is_plain = axes == sorted(axes) and min(axes, default=0) >= 0
    return shape if is_plain or op.since_version >= _AXES_CORRECTED else None


def _conv_transpose(op: Op, spec: NodeSpec, shape: Shape) -> Shape | None:
    if len(_input_shape(spec, 0) or ()) != len(shape):
        return None  # onnx stops at an `output_shape` that is smaller than the input.
    if _pads_to_same(spec) and any(_ints(spec, "output_padding")):
        return _opened(shape, *range(2, len(shape)))  # Only onnx adds that to the same size.
    return shape


def _non_zero(op: Op, spec: NodeSpec, shape: Shape) -> Shape:
    """Open the first size for a scalar, which ORT takes for a list of one item."""
    return _opened(shape, 0) if _input_shape(spec, 0) == () else shape


def _einsum(op: Op, spec: NodeSpec, shape: Shape) -> Shape:
    """Open the sizes that ORT may broadcast. onnx takes a letter's size from the first operand with it."""
    left, arrow, right = str(spec.attribute_values.get("equation")).partition("->")
    terms = left.split(",")
    for first in range(1, len(terms)):
        equation = ",".join(terms[first:] + terms[:first]) + arrow + right
        attributes = tuple(
            each._replace(held=equation) for each in spec.attributes if each.name == "equation"
        )
        inputs = spec.inputs[first:] + spec.inputs[:first]
        other = _first_shape(op, NodeSpec(inputs, spec.outputs, attributes)) or ()
        for axis, dim in enumerate(shape):
            if (dim == 1 or isinstance(dim, str)) and other[axis : axis + 1] != (dim,):
                shape = _opened(shape, axis)
    return shape


def _prelu(op: Op, spec: NodeSpec, shape: Shape) -> Shape | None:
    """Open the sizes that grow when ORT broadcasts the input to the slope."""
    if (slope := _input_shape(spec, 1)) is None:
        return shape
    return None if len(slope) > len(shape) else _agreed(shape, broadcast(shape, slope))


_CORRECTIONS: dict[str, Callable[[Op, NodeSpec, Shape], Shape | None]] = {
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


def _first_shape(op: Op, spec: NodeSpec) -> Shape | None:
    """Give the shape that onnx infers for the first output."""
    outputs = standard.infer(op, spec)
    return outputs[0].shape if outputs and outputs[0] else None


def _pads_to_same(spec: NodeSpec) -> bool:
    return str(spec.attribute_values.get("auto_pad")).startswith("SAME")


def _input_shape(spec: NodeSpec, index: int) -> Shape | None:
    value = spec.inputs[index] if index < len(spec.inputs) else None
    return value.shape if value else None


def _ints(spec: NodeSpec, name: str) -> tuple[int, ...]:
    value = spec.attribute_values.get(name)
    return tuple(item for item in value if isinstance(item, int)) if isinstance(value, tuple) else ()


def _constant(spec: NodeSpec, index: int) -> list[int | float] | None:
    """Read the numbers in an input that is a small constant."""
    tensor = spec.tensors(standard.SHAPE_DATA).get(index)
    return numbers_in(tensor) if tensor and tensor.element in STRUCT_CODES else None
