"""The node that a trial shows to the code, and the settings that the search varies in it.

A *setting* is an attribute, a constant input, or something that all inputs and outputs share, such as their
rank. Its *kind* is the type of its values: for an attribute, a name like "ints".
"""

import functools
import struct
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple, TypeVar

from ortintrospect._process import KernelId, TypedAttributes, TypedValue
from ortintrospect._util import decode, elements, encode
from ortintrospect.schema import Kernel, Option, Variadic
from ortintrospect.values import Tensor, TensorType, Value, type_of

K = TypeVar("K")

# By OrtOpAttrType. The empty kind is a shape function's question whether the attribute is there at all.
KINDS = {0: "", 1: "int", 2: "ints", 3: "float", 4: "floats", 5: "string", 6: "strings", 8: "tensor"}
_KIND_NUMBERS = {kind: number for number, kind in KINDS.items()}
_FLOAT, _INT64, _STRING = (elements.C_NUMBERS[name] for name in ("float", "int64", "string"))
_MOST_VARIADIC = 64  # values that a variadic parameter gets for its minimum arity


# The native shim reads the next three by position: see csrc/module.cpp.


class RawTensor(NamedTuple):
    element: int  # a number of ORT's C enum
    dims: Sequence[int]
    data: bytes
    strings: Sequence[bytes] = ()


class RawType(NamedTuple):
    element: int
    dims: Sequence[int] | None  # None: unknown rank
    symbols: Sequence[bytes] = ()


class TrialNode(NamedTuple):
    """A node as the shim takes it. An input or output is None if it is left out."""

    domain: bytes
    op_type: bytes
    since_version: int
    attributes: Sequence[tuple[bytes, int, RawTensor]]  # name, OrtOpAttrType and value
    inputs: Sequence[RawType | None]
    outputs: Sequence[RawType | None]
    constants: Mapping[int, RawTensor]
    name: bytes = b"node"
    input_names: Sequence[bytes] = ()  # generated where they are missing
    output_names: Sequence[bytes] = ()
    withheld: bytes = b""  # This attribute's number is written to the out-parameter, but said to be absent.

    def with_attributes(self, more: TypedAttributes) -> "TrialNode":
        return self._replace(attributes=[*self.attributes, *raw_attributes(more)])


def raw_tensor(tensor: Tensor) -> RawTensor:
    strings = tuple(map(encode, tensor.strings))
    return RawTensor(elements.C_NUMBERS.get(tensor.element, 0), tensor.shape, tensor.data, strings)


def raw_type(tensor: TensorType) -> RawType:
    element = elements.C_NUMBERS.get(elements.element_name(tensor.type or ""), 0)
    if tensor.shape is None:
        return RawType(element, None)
    dims = [dim if isinstance(dim, int) else -1 for dim in tensor.shape]
    return RawType(element, dims, [encode(dim) if isinstance(dim, str) else b"" for dim in tensor.shape])


def tensor_type(raw: RawType) -> TensorType:
    shape: list[int | str | None] = [dim if dim >= 0 else None for dim in raw.dims or ()]
    for index, symbol in enumerate(raw.symbols[: len(shape)]):
        if symbol:
            shape[index] = decode(symbol)
    type_text = elements.type_string(raw.element, elements.C_NAMES) if raw.element else None
    return TensorType(type_text, tuple(shape))


def raw_attributes(values: Mapping[K, TypedValue]) -> list[tuple[bytes, int, RawTensor]]:
    """Convert the attributes among `values`. Other settings are passed over."""
    return [_raw_attribute(name, typed) for name, typed in values.items() if isinstance(name, str)]


@functools.lru_cache(maxsize=1 << 14)
def _raw_attribute(name: str, typed: TypedValue) -> tuple[bytes, int, RawTensor]:
    kind, value = typed
    items = value if kind.endswith("s") else (value,)
    if kind == "tensor":
        raw = raw_tensor(value)
    elif kind.startswith("string"):
        raw = RawTensor(_STRING, (len(items),), b"", [encode(item) for item in items])
    else:
        element, code = (_INT64, "q") if kind.startswith("int") else (_FLOAT, "f")
        raw = RawTensor(element, (len(items),), struct.pack(f"{len(items)}{code}", *items))
    return encode(name), _KIND_NUMBERS[kind], raw


class Wiring(Enum):
    """The settings that all the node's inputs and outputs share. Each value is the kind of that setting."""

    RANK = "rank"
    DIM = "dim"  # the size of every dimension
    ELEMENT = "element"  # of those that take any type, as a number of ORT's C enum
    ARITY = "arity"  # Below zero, optional values are left out. Above, variadic ones are added.


class ConstantInput(NamedTuple):
    place: int


Setting = str | Wiring | ConstantInput  # A string is an attribute's name.
Values = dict[Setting, TypedValue]
_Side = tuple[tuple[str, ...], tuple[Option, ...], Variadic | None]  # a kernel's inputs, or its outputs

_USUAL_WIRING = {Wiring.RANK: 2, Wiring.DIM: 4, Wiring.ELEMENT: _FLOAT, Wiring.ARITY: 0}


def with_types(attributes: Mapping[str, Value]) -> TypedAttributes:
    return {name: (type_of(value), value) for name, value in attributes.items()}


def without(values: Mapping[K, TypedValue], name: K) -> dict[K, TypedValue]:
    return {key: typed for key, typed in values.items() if key != name}


def attributes_in(values: Values) -> TypedAttributes:
    return {name: typed for name, typed in values.items() if isinstance(name, str)}


def sides_of(kernel: Kernel) -> tuple[_Side, _Side]:
    """Give all that decides the inputs and the outputs of a node that is generated for the kernel."""
    return (
        (kernel.inputs, kernel.input_options, kernel.variadic_input),
        (kernel.outputs, kernel.output_options, kernel.variadic_output),
    )


def generate(name: KernelId, kernel: Kernel, values: Values | TypedAttributes) -> TrialNode:
    """Make a node for the kernel. By default every optional input and output is there, and all are 4 by 4."""
    wiring = _USUAL_WIRING | {key: value for key, (_, value) in values.items() if isinstance(key, Wiring)}
    shape, any_element = (wiring[Wiring.DIM],) * wiring[Wiring.RANK], wiring[Wiring.ELEMENT]
    inputs, outputs = (
        [RawType(number or any_element, shape) for number in _elements(side, wiring[Wiring.ARITY])]
        for side in sides_of(kernel)
    )
    constants = {
        key.place: raw_tensor(value) for key, (_, value) in values.items() if isinstance(key, ConstantInput)
    }
    domain, op_type, since = encode(name.domain), encode(name.name), kernel.start_version or 1
    return TrialNode(domain, op_type, since, raw_attributes(dict(values.items())), inputs, outputs, constants)


@functools.lru_cache(maxsize=256)
def _elements(side: _Side, arity: int) -> list[int]:
    """List the element type of each value on one side of the node. 0 is any type."""
    types, options, variadic = side
    numbers = list(map(_element_number, types))
    count = len(numbers)
    while arity < 0 and count > 1 and options[count - 1] == "optional":
        count -= 1
    repeats = 0
    if variadic and options[-1] == "variadic":
        repeats = min(variadic.min_arity, _MOST_VARIADIC) - 1 + max(arity, 0)
    return numbers[:count] + numbers[-1:] * repeats


def _element_number(type_text: str) -> int:
    """Undo `type_string`, which writes a number that it does not know as `unknown:99`."""
    name, _, number = elements.element_name(type_text).partition(":")
    return int(number) if number else elements.C_NUMBERS.get(name, 0)
