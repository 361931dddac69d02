"""What is known of a graph's values, and how a declared type is compared and merged with an inferred one."""

import struct
from collections.abc import Container, Sequence
from typing import NamedTuple

from ortintrospect._model import NodeAttribute, Shape, Weight
from ortintrospect._util import elements
from ortintrospect.errors import ModelError
from ortintrospect.values import Tensor, TensorType, Value

UNKNOWN = TensorType(None)

Dimension = int | str | None  # a size, a symbolic name, or neither. The last two are called open.
Values = tuple[TensorType | None, ...]  # a node's inputs or outputs. None is a value that is left out.
Constant = Weight | Tensor

STRUCT_CODES = {"float": "f", "double": "d", "int8": "b", "int16": "h", "int32": "i", "int64": "q"}


class Known(NamedTuple):
    """All that is known of one value of a graph."""

    type: TensorType
    constant: Constant | None = None
    computed: bool = False  # It is a node's output, and no Constant's.
    from_custom_op: bool = False  # Its type comes from one, which ORT does not see when it types a function.
    weight: Weight | None = None  # what ORT loads if anything reads the value
    sizes: Shape | None = None  # the items of a tensor that holds a shape, if only some are known


class NodeSpec(NamedTuple):
    """A node as its op sees it: without names, so that nodes which are alike compare equal."""

    inputs: Values
    outputs: Values  # as the model declares them
    attributes: tuple[NodeAttribute, ...]
    constants: tuple[Constant | None, ...] = ()  # by input; empty where nothing would read them
    computed: tuple[int, ...] = ()  # the inputs that other nodes compute, and ORT may fold to constants

    def attribute(self, name: str) -> NodeAttribute | None:
        return next((each for each in reversed(self.attributes) if each.name == name), None)

    @property
    def attribute_values(self) -> dict[str, Value]:
        """The attributes that a kernel can read, by name."""
        found = {}
        for each in self.attributes:
            value = load_tensor(each.weights[0]) if each.type == "tensor" and each.weights else each.value
            if value is not None:
                found[each.name] = value
        return found

    def tensors(self, most_bytes: int, also: Sequence[int] = ()) -> dict[int, Tensor]:
        """Load the constant inputs that are small or listed in `also`. Returns them by index."""
        found = {}
        for index, constant in enumerate(self.constants):
            if isinstance(constant, Weight):
                constant = load_tensor(constant) if constant.size <= most_bytes or index in also else None
            if constant is not None:
                found[index] = constant
        return found


def load_tensor(constant: Constant) -> Tensor | None:
    """Read a constant's data. Returns None for a sparse or damaged one."""
    try:
        return constant.load() if isinstance(constant, Weight) else constant
    except ModelError:
        return None


def numbers_in(tensor: Tensor) -> list[int | float]:
    """Unpack a tensor whose element type is in `STRUCT_CODES`."""
    return [number for (number,) in struct.iter_unpack(f"<{STRUCT_CODES[tensor.element]}", tensor.data)]


def constant_output(attributes: Sequence[NodeAttribute]) -> Known:
    """Give the output of a Constant node. ORT makes an initializer of its first attribute."""
    for attribute in attributes[:1]:
        for weight in attribute.weights if attribute.type.endswith("tensor") else ():
            return Known(TensorType(weight.type, weight.shape), weight, weight=weight)
        if (value := attribute.value) is None:
            break
        items = value if isinstance(value, tuple) else (value,)
        shape = (len(items),) if isinstance(value, tuple) else ()
        if attribute.type.startswith("string"):
            strings = Tensor("string", shape, strings=tuple(map(str, items)))
            return Known(TensorType("tensor(string)", shape), strings)
        if attribute.type.startswith(("int", "float")):
            element = "int64" if attribute.type.startswith("int") else "float"
            data = struct.pack(f"<{len(items)}{STRUCT_CODES[element]}", *items)
            return Known(TensorType(f"tensor({element})", shape), Tensor(element, shape, data))
    return Known(UNKNOWN)


def type_names(values: Values) -> tuple[str | None, ...]:
    """Give the types without their shapes: None for a value that is left out, and "" for an unknown type."""
    return tuple([None if value is None else value.type or "" for value in values])


def is_tensor(value: TensorType) -> bool:
    return elements.is_tensor_type(value.type)


def cleaned(value: TensorType) -> TensorType:
    """Drop the shape of what is no tensor, and make negative sizes open.

    Some exporters write an open dimension as -1, with which inference would compute.
    """
    if value.shape is None:
        return value
    if value.type and not is_tensor(value):
        return TensorType(value.type)
    if not any(map(_is_negative, value.shape)):
        return value
    return TensorType(value.type, tuple([None if _is_negative(dim) else dim for dim in value.shape]))


def shapes_conflict(one: Sequence[Dimension] | None, other: Sequence[Dimension] | None) -> bool:
    """Whether no tensor can have both shapes. A name or a negative size stands for any size."""
    if one is None or other is None:
        return False
    sizes = [(a, b) for a, b in zip(one, other, strict=False) if isinstance(a, int) and isinstance(b, int)]
    return len(one) != len(other) or any(a != b and min(a, b) >= 0 for a, b in sizes)


def contradict(one: TensorType, other: TensorType) -> bool:
    """Whether no value can fit both, by its type or by its shape."""
    return bool(one.type and other.type and one.type != other.type) or shapes_conflict(one.shape, other.shape)


def merged(declared: TensorType, inferred: TensorType, input_names: Container[str] | None) -> TensorType:
    """Combine a declared and an inferred type that do not contradict each other.

    For each dimension a size is best, then one of `input_names`, which are the dimensions of the model's
    inputs. Any other name is usually one that an exporter made up. Without `input_names`, every declared
    name stays.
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
    """Give what holds for a value that may be the one or the other."""
    if one.type and other.type and one.type != other.type:
        return UNKNOWN
    shape: Shape | None = None
    if one.shape is not None and other.shape is not None and len(one.shape) == len(other.shape):
        shape = tuple([a if a == b else None for a, b in zip(one.shape, other.shape, strict=True)])
    return TensorType(one.type or other.type, shape)


def broadcast(one: Shape, other: Shape) -> Shape:
    """Give the shape of an elementwise op's result."""

    def joined(a: Dimension, b: Dimension) -> Dimension:
        if a in (1, b) or b == 1:
            return a if b == 1 else b
        return next((dim for dim in (a, b) if isinstance(dim, int)), None)

    rank = max(len(one), len(other))
    return tuple(map(joined, (1,) * (rank - len(one)) + one, (1,) * (rank - len(other)) + other))


def _is_negative(dim: Dimension) -> bool:
    return isinstance(dim, int) and dim < 0
