"""Putting together two accounts of one value."""

from collections.abc import Container

from ortintrospect._analysis import Dimension, cleaned as cleaned, shapes_conflict
from ortintrospect._model import Shape
from ortintrospect.values import TensorType


def is_tensor(value: TensorType) -> bool:
    return (value.type or "").startswith("tensor(")


def contradict(one: TensorType, other: TensorType) -> bool:
    return bool(one.type and other.type and one.type != other.type) or shapes_conflict(one.shape, other.shape)


def merged(declared: TensorType, inferred: TensorType, input_names: Container[str] | None) -> TensorType:
    """For two that do not contradict each other.

    A size says most, then the name of a dimension of the model's inputs, and then any other name, which is
    usually one that an exporter made up. Without `input_names`, every declared name stays.
    """

    def worth(dim: Dimension) -> int:
        if dim is None or _is_negative(dim):
            return 0
        if isinstance(dim, int) or input_names is None:
            return 3
        return 2 if dim in input_names else 1

    shape = inferred.shape if declared.shape is None else declared.shape
    if declared.shape and inferred.shape:
        shape = tuple([max(pair, key=worth) for pair in zip(declared.shape, inferred.shape, strict=True)])
    return TensorType(declared.type or inferred.type, shape)


def either(one: TensorType, other: TensorType) -> TensorType:
    """What holds for a value that may be the one or the other."""
    shape: Shape | None = None
    if one.shape is not None and other.shape is not None and len(one.shape) == len(other.shape):
        shape = tuple([a if a == b else None for a, b in zip(one.shape, other.shape, strict=True)])
    return TensorType(one.type or other.type, shape)


def _is_negative(dim: Dimension) -> bool:
    return isinstance(dim, int) and dim < 0
