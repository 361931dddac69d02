"""The outputs of a built-in op's node: what the onnx package infers, less the sizes that it gets wrong."""

import struct
from collections.abc import Hashable, Sequence
from dataclasses import replace

from ortintrospect._annotate import sizes
from ortintrospect._annotate.merging import cleaned, contradict, merged
from ortintrospect._check import standard
from ortintrospect._check.uses import UNKNOWN, Known, Use
from ortintrospect._model.graph import Shape
from ortintrospect._semantics import open_sizes
from ortintrospect.schema import Op
from ortintrospect.values import TensorType

_POOLS = ("AveragePool", "LpPool", "MaxPool")
_POOLS_CORRECTED = 22  # From this opset, onnx drops a window that starts in the padding, as ORT does in all.
_SAMPLE = 3840  # a size with many divisors
_SMALL = 1024  # bytes


class BuiltinOps:
    def __init__(self) -> None:
        self._known: dict[Hashable, list[TensorType]] = {}

    def infer(
        self, op: Op, use: Use, given: Sequence[Known | None], typed: Sequence[Known]
    ) -> list[TensorType]:
        """For a node that fits the op's signature. `typed` has the types that the signature gives."""
        use = use._replace(constants=tuple([value and value.constant for value in given]))
        key = (op.domain, op.name, standard.seen_by_inference(op, use))
        if key not in self._known:
            self._known[key] = _confirmed(op, use)
        outputs = [
            TensorType(known.type.type or value.type, value.shape)
            for known, value in zip(typed, self._known[key], strict=True)
        ]
        if outputs and not op.domain:
            followed = cleaned(TensorType(None, sizes.shape_from_items(op.name, use, given)))
            if not contradict(outputs[0], followed):
                outputs[0] = merged(outputs[0], followed, ())
        return outputs


def _inferred(op: Op, use: Use) -> list[TensorType]:
    return [cleaned(value or UNKNOWN) for value in standard.infer(op, use) or [None] * len(use.outputs)]


def _confirmed(op: Op, use: Use) -> list[TensorType]:
    found = _inferred(op, use)
    names = open_sizes.variables(use.inputs)
    if names and all(value is None or value.shape is not None for value in use.inputs):
        # The inference of some ops, such as Attention, computes with an open dimension as if it were 0.
        inputs = open_sizes.with_sizes(use.inputs, dict.fromkeys(names, _SAMPLE))
        sampled = _inferred(op, use._replace(inputs=inputs))
        found = [_agreed(value, other.shape) for value, other in zip(found, sampled, strict=True)]
    if op.qualified_name in _POOLS:
        return [_agreed(value, _pooled(op, use, value.shape or ())) for value in found]
    if op.qualified_name in ("Resize", "Upsample"):
        return [_agreed(value, _scaled(op, use)) for value in found]
    return found


def _agreed(value: TensorType, other: Shape | None) -> TensorType:
    """Without the sizes that a second opinion does not share."""
    if value.shape is None or other is None or len(value.shape) != len(other):
        return value
    pairs = zip(value.shape, other, strict=True)
    return TensorType(value.type, tuple(None if isinstance(a, int) and a != b else a for a, b in pairs))


def _pooled(op: Op, use: Use, shape: Shape) -> Shape:
    attributes, unknown = use.attribute_values, shape[:2] + (None,) * len(shape[2:])
    dilations = attributes.get("dilations", ())
    if str(attributes.get("auto_pad")).startswith("SAME") and dilations not in ((), (1,) * len(shape[2:])):
        return unknown  # ORT pads as if there were no dilation.
    if attributes.get("ceil_mode") and op.since_version < _POOLS_CORRECTED:
        return _inferred(replace(op, since_version=_POOLS_CORRECTED), use)[0].shape or unknown
    return shape


def _scaled(op: Op, use: Use) -> Shape | None:
    """ORT multiplies in 32 bits and onnx in 64, so 10 times 0.7 is 7 for the one and 6 for the other."""
    scales = use.tensors(_SMALL).get(2 if op.name == "Resize" and op.since_version > 10 else 1)
    shape = use.inputs[0].shape if use.inputs[0] else None
    if not shape or scales is None or scales.element != "float" or not scales.data:
        return None
    axes = use.attribute_values.get("axes", tuple(range(len(shape))))
    factors = [factor for (factor,) in struct.iter_unpack("<f", scales.data)]
    dims = list(shape)
    for axis, factor in zip(axes if isinstance(axes, tuple) else (), factors, strict=False):
        if isinstance(axis, int) and -len(dims) <= axis < len(dims) and isinstance(size := dims[axis], int):
            product = size * factor
            dims[axis] = (
                int(struct.unpack("f", struct.pack("f", product))[0]) if 0 <= product < 2**24 else None
            )
    return tuple(dims)
