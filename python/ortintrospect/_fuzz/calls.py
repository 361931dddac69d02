"""The calls that the fuzzer varies, and which of their values come from the user's examples.

Those values are private: no message shows them, and a reproduction script reads them from the example anew.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ortintrospect._process import Array
from ortintrospect._runtime import (
    INFERRED,
    Declared,
    OpCall,
    Shape,
    describe_array,
    describe_form,
    kind_of,
    resized,
    type_of,
)
from ortintrospect._semantics import arity, kernels
from ortintrospect._util import ANY, HIDDEN, some
from ortintrospect.schema import Kernel, Op
from ortintrospect.values import Tensor, TensorType, Value, show_value

UNKNOWN_VALUE = "YOUR_VALUE"  # in a script, for its reader to fill in


class PrivateValues(NamedTuple):
    """The values from the user's examples, each with the code by which a script reads it, if any can."""

    attributes: Sequence[tuple[str, Value, str | None]] = ()  # The code gives an AttributeProto.
    tensors: Sequence[tuple[Array, str | None]] = ()

    def attribute_code(self, op: Op, kernel: Kernel, name: str, value: Value) -> str | None:
        """Give the code for an attribute whose value is private, and None for any other."""
        known = op.attributes.get(name)
        has_worked = kernel.example is not None and kernel.example.get(name) == value
        is_marked = has_worked and name in kernel.private
        if not is_marked and (has_worked or (known and value in (known.default, *known.accepted))):
            return None
        codes = [code for each, held, code in self.attributes if (each, held) == (name, value)]
        unknown = f"h.make_attribute({name!a}, {UNKNOWN_VALUE})"
        return next(filter(None, codes), unknown) if codes or is_marked else None

    def tensor_code(self, array: Array, name: str) -> str | None:
        """Give the code for a private array, even if it is resized or changed, and None for any other."""
        unknown, code = f"np.load('your_{name}.npy')", None
        for original, reading in self.tensors if array.size else ():
            if original.dtype != array.dtype or not original.size:
                continue
            alike = _alike(resized(original, array.shape), array)
            if alike.all() and reading:
                return reading if array.shape == original.shape else f"np.resize({reading}, {array.shape})"
            code = unknown if alike[: original.size].mean() >= 0.5 else code
        return code

    def has_tensor(self, array: Array) -> bool:
        """Whether an array is private, even if it is resized or changed."""
        return self.tensor_code(array, "") is not None

    def texts(self, op: Op) -> Iterator[str]:
        """Give the private strings in the attributes and the tensors, which a kernel's message may quote."""
        for name, value, _ in self.attributes:
            is_private = all(self.attribute_code(op, kernel, name, value) for kernel in op.kernels)
            if is_private and isinstance(value, str) and len(value) > 2:
                yield value
        strings = (tensor.reshape(-1).tolist() for tensor, _ in self.tensors if tensor.dtype.kind == "O")
        for each in strings:
            yield from ["\n".join(each)] if len(each) > 64 else (text for text in each if len(text) > 2)


def _alike(one: Array, other: Array) -> Array:
    """Say for each element whether it is the same. NaN is the same as itself."""
    first, second = one.reshape(-1), other.reshape(-1)
    alike: Array = (first == second) | ((first != first) & (second != second))
    return alike


def join_private(parts: Sequence[PrivateValues]) -> PrivateValues:
    """Join the private values of several examples."""
    attributes = [each for part in parts for each in part.attributes]
    # All zeros or all ones give nothing away, and are what a variation often has.
    tensors = [each for part in parts for each in part.tensors if not _is_plain(each[0])]
    return PrivateValues(attributes, tensors)


def _is_plain(array: Array) -> bool:
    return array.dtype.kind != "O" and bool(np.all(array == 0) or np.all(array == 1))


@dataclass(frozen=True, eq=False)
class Call(OpCall):
    """A call that the fuzzer can vary, compare and describe."""

    may_be_slow: bool = False  # It has large sizes or numbers, so a timeout proves nothing.
    private: PrivateValues = field(default_factory=PrivateValues)  # what it may have of the user's examples

    @property
    def shapes(self) -> tuple[Shape | None, ...]:
        return tuple(None if array is None else array.shape for array in self.inputs)

    @property
    def size(self) -> int:
        return sum(array.size for _, array in self.given())

    @property
    def has_strings(self) -> bool:
        return any(array.dtype.kind == "O" for _, array in self.given())

    @property
    def has_integers(self) -> bool:
        return any(kind_of(array) in "iu" for _, array in self.given())

    @property
    def made(self) -> list[int]:
        """The indices of the outputs that a run returns."""
        return [index for index, kind in enumerate(self.outputs) if kind is not None]

    @cached_property
    def key(self) -> object:
        """A hashable value that is equal for equal calls."""
        values = tuple(_contents(array) for _, array in self.given())
        return self.shapes, values, self._node_key

    @cached_property
    def _node_key(self) -> object:
        """A hashable value for its provider, and for all of its node but the shapes of its feeds."""
        types = tuple(None if array is None else array.dtype for array in self.inputs)
        constants = tuple(
            (i, array.shape, _contents(array)) for i, array in self.given() if i in self.constants
        )
        attributes = frozenset((name, _spelt(value)) for name, value in self.attributes.items())
        op = self.op.domain, self.op.name, self.opset, self.kernel.provider
        return op, types, self.outputs, attributes, constants

    def model_key(self, declared: Declared) -> object:
        """Give a hashable value that is equal for calls with the same model. It is cheaper than `node`."""
        if declared is Declared.NOTHING:
            return self._node_key
        ranks = (None if shape is None else len(shape) for shape in self.shapes)
        return self._node_key, declared, self.shapes if declared is Declared.SHAPES else tuple(ranks)

    def with_inputs(self, changes: Mapping[int, Array | None]) -> "Call":
        return replace(self, inputs=tuple(changes.get(i, array) for i, array in enumerate(self.inputs)))

    def with_shapes(self, shapes: Mapping[int, Shape]) -> "Call":
        changes = {i: resized(array, shapes[i]) for i, array in self.given() if i in shapes}
        return self.with_inputs(changes)

    def with_attribute(self, name: str, value: Value) -> "Call":
        return self.with_attributes({name: value})

    def with_attributes(self, values: Mapping[str, Value]) -> "Call":
        return replace(self, attributes={**self.attributes, **values})

    def with_defaults(self, defaults: Mapping[str, Value]) -> "Call":
        """Give it those of these attributes that it lacks."""
        return replace(self, attributes={**defaults, **self.attributes})

    @cached_property
    def reaches_kernel(self) -> bool:
        """Whether ORT would choose this overload for the node."""
        if not (arity.takes_inputs(self.op, self.inputs) and arity.fits(self.op.outputs, len(self.outputs))):
            return False
        chosen = kernels.choose(self.op, [self.kernel.provider], self.input_types(), self.output_types())
        return chosen is self.kernel and bool(self.made)

    def private_attribute(self, name: str) -> str | None:
        """Give the code by which a script gets the attribute, if its value is from an example."""
        return self.private.attribute_code(self.op, self.kernel, name, self.attributes[name])

    @property
    def is_private(self) -> bool:
        """Whether it has a value from an example."""
        has_tensor = any(self.private.has_tensor(array) for _, array in self.given())
        return has_tensor or any(map(self.private_attribute, self.attributes))

    def __str__(self) -> str:
        return self.describe(describe_array)

    def describe(self, show: Callable[[Array], str]) -> str:
        """Describe the call like `(float[2, 3], int64[1] = [-1], mode="max")`, without private values."""

        def describe_input(array: Array) -> str:
            return describe_form(array) if self.private.has_tensor(array) else show(array)

        inputs = ["none" if array is None else describe_input(array) for array in self.inputs]
        usual = dict(self.kernel.example or {})  # Those that differ come first, for few are shown.
        attributes = [
            f"{name}={HIDDEN if self.private_attribute(name) else show_value(value, 20)}"
            for name, value in sorted(self.attributes.items(), key=lambda item: usual.get(item[0]) == item[1])
        ]
        return f"({', '.join(filter(None, [some(inputs, 8), some(attributes, 4)]))})"


def _contents(array: Array) -> object:
    return tuple(array.flat) if array.dtype.kind == "O" else hash(array.tobytes())


def _spelt(value: Value) -> object:
    """Give numbers as text, by which 0, 0.0 and -0.0 differ, and NaN equals itself."""
    return value if isinstance(value, str | Tensor) else repr(value)


def usual_outputs(op: Op, kernel: Kernel, inputs: Sequence[Array | None], number: int) -> tuple[str, ...]:
    """Give the types for a node's outputs, which are left to ORT where it can infer an untyped one."""
    types = [None if array is None else TensorType(type_of(array)) for array in inputs]
    inferred = kernels.infer_output_types(op, types, number) or [ANY] * number
    declared = [arity.at(kernel.outputs, index) for index in range(number)]
    return tuple(
        INFERRED if kind == ANY and (op.has_shape_function or found != ANY) else kind
        for kind, found in zip(declared, inferred, strict=True)
    )


def with_rank(shape: Shape, rank: int) -> Shape:
    """Give a shape another rank, by dropping or adding leading axes."""
    if rank <= len(shape):
        return shape[len(shape) - rank :]
    return (1,) * (rank - len(shape) - 1) + (2, *shape)
