"""The made-up node that a trial shows to foreign code, and the settings that the search varies in it."""

import functools
import struct
from enum import Enum
from typing import Any, NamedTuple

from ortintrospect._process import (
    Given,
    KernelId,
    RawTensor,
    RawType,
    TrialNode,
)
from ortintrospect._util import decode, elements, encode
from ortintrospect.schema import Kernel, Option, Variadic
from ortintrospect.values import Tensor, TensorType, type_of

# By OrtOpAttrType. The empty kind is a shape function's question whether the attribute is there at all.
KINDS = {0: "", 1: "int", 2: "ints", 3: "float", 4: "floats", 5: "string", 6: "strings", 8: "tensor"}
_NUMBERS = {kind: number for number, kind in KINDS.items()}
FLOAT, INT64, STRING = 1, 7, 8


class Wiring(Enum):
    """What all the node's inputs and outputs share. Each value is the kind of that setting."""

    RANK = "rank"
    DIM = "dim"
    ELEMENT = "element"  # of those that take any type
    ARITY = "arity"  # Below zero, optional values are left out. Above, variadic ones are added.


class ConstantInput(NamedTuple):
    place: int


Setting = str | Wiring | ConstantInput  # A string is an attribute's name.
Values = dict[Setting, Given]

_USUAL = {Wiring.RANK: 2, Wiring.DIM: 4, Wiring.ELEMENT: FLOAT, Wiring.ARITY: 0}


def without(values: Values, name: Setting) -> Values:
    return {key: given for key, given in values.items() if key != name}


def attributes(values: Values) -> list[tuple[bytes, int, RawTensor]]:
    return [_attribute(name, given) for name, given in values.items() if isinstance(name, str)]


@functools.lru_cache(maxsize=1 << 14)
def _attribute(name: str, given: Given) -> tuple[bytes, int, RawTensor]:
    kind, value = given
    items = value if kind.endswith("s") else (value,)
    if kind.startswith("string"):
        value = RawTensor(STRING, (len(items),), b"", [encode(item) for item in items])
    elif kind != "tensor":
        element, code = (INT64, "q") if kind.startswith("int") else (FLOAT, "f")
        value = RawTensor(element, (len(items),), struct.pack(f"{len(items)}{code}", *items))
    return encode(name), _NUMBERS[kind], value


def made_up(name: KernelId, kernel: Kernel, values: Values) -> TrialNode:
    """Unless `values` say otherwise, every optional value is there, and all are 4 by 4."""
    rank, dim, element, arity = (values[part][1] if part in values else _USUAL[part] for part in Wiring)
    inputs, outputs = (
        [RawType(number or element, (dim,) * rank) for number in _elements(arity, *side)]
        for side in (
            (kernel.inputs, kernel.input_options, kernel.variadic_input),
            (kernel.outputs, kernel.output_options, kernel.variadic_output),
        )
    )
    constants = {key.place: value for key, (_, value) in values.items() if isinstance(key, ConstantInput)}
    since = kernel.start_version or 1
    return TrialNode(
        encode(name.domain), encode(name.name), since, attributes(values), inputs, outputs, constants
    )


def _elements(
    arity: int, names: tuple[str, ...], options: tuple[Option, ...], variadic: Variadic | None
) -> list[int]:
    types = [_number(name) for name in names]
    count = len(types)
    while arity < 0 and count > 1 and options[count - 1] == "optional":
        count -= 1
    repeats = min(variadic.min_arity, 64) - 1 + max(arity, 0) if variadic and options[-1] == "variadic" else 0
    return types[:count] + types[-1:] * repeats


def _number(type_text: str) -> int:
    name = elements.element_name(type_text)
    return int(name[8:]) if name.startswith("unknown:") else elements.C_NUMBERS.get(name, 0)


def raw_tensor(tensor: Any) -> Any:
    if not isinstance(tensor, Tensor):
        return tensor
    strings = tuple(map(encode, tensor.strings))
    return RawTensor(elements.C_NUMBERS.get(tensor.element, 0), tensor.shape, tensor.data, strings)


def typed(given: Any) -> Any:
    return {name: (type_of(value), raw_tensor(value)) for name, value in given.items()}


def raw_type(tensor: Any) -> Any:
    if not isinstance(tensor, TensorType):
        return tensor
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
    return TensorType(
        elements.type_string(raw.element, elements.C_NAMES) if raw.element else None, tuple(shape)
    )
