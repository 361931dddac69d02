"""A node as its op sees it. Equal uses get equal verdicts, so none is judged twice."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from ortintrospect._model import NodeAttribute, Shape, Weight
from ortintrospect.errors import ModelError
from ortintrospect.values import Tensor, TensorType, Value

UNKNOWN = TensorType(None)

Values = tuple[TensorType | None, ...]  # None: left out
Constant = Weight | Tensor


class Known(NamedTuple):
    """A value. In a function, `opaque` means that its type comes from a custom op."""

    type: TensorType
    constant: Constant | None = None
    computed: bool = False
    opaque: bool = False
    weight: Weight | None = None  # what ORT loads if anything reads the value
    sizes: Shape | None = None  # the items of a tensor that holds a shape, if only some are known


class NodeSpec(NamedTuple):
    inputs: Values
    outputs: Values  # as the model declares them
    attributes: tuple[NodeAttribute, ...]
    constants: tuple[Constant | None, ...] = ()  # by input; empty where nothing would read them
    computed: tuple[int, ...] = ()  # the inputs that other nodes compute, and ORT may fold to constants

    def attribute(self, name: str) -> NodeAttribute | None:
        return next((each for each in reversed(self.attributes) if each.name == name), None)

    @property
    def attribute_values(self) -> dict[str, Value]:
        """Those that a kernel can read."""
        found = {}
        for each in self.attributes:
            value = load(each.weights[0]) if each.type == "tensor" and each.weights else each.value
            if value is not None:
                found[each.name] = value
        return found

    def tensors(self, most_bytes: int, also: Sequence[int] = ()) -> dict[int, Tensor]:
        """The constant inputs that are small or listed in `also`, and can be read."""
        found = {}
        for index, constant in enumerate(self.constants):
            if isinstance(constant, Weight):
                constant = load(constant) if constant.size <= most_bytes or index in also else None
            if constant is not None:
                found[index] = constant
        return found


def load(constant: Constant) -> Tensor | None:
    try:
        return constant.load() if isinstance(constant, Weight) else constant
    except ModelError:  # A damaged tensor has a finding of its own.
        return None


def constant_of(attributes: Sequence[NodeAttribute]) -> Known:
    """The output of a Constant node, which ORT turns into an initializer."""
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
            element, code = ("int64", "q") if attribute.type.startswith("int") else ("float", "f")
            data = struct.pack(f"<{len(items)}{code}", *items)
            return Known(TensorType(f"tensor({element})", shape), Tensor(element, shape, data))
    return Known(UNKNOWN)
