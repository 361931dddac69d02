"""The made-up node that a trial shows to foreign code, and the settings that the search varies in it."""

import functools
import struct
from enum import Enum
from typing import NamedTuple

from ortintrospect._process import (
    Given,
    KernelId,
    Parameters,
    RawTensor,
    RawType,
    RegisteredKernel,
    TrialNode,
)
from ortintrospect._util import encode

# By OrtOpAttrType. The empty kind is a shape function's question whether the attribute is there at all.
KINDS = {0: "", 1: "int", 2: "ints", 3: "float", 4: "floats", 5: "string", 6: "strings", 8: "tensor"}
_NUMBERS = {kind: number for number, kind in KINDS.items()}
FLOAT, INT64, STRING = 1, 7, 8
_OPTIONAL, _VARIADIC = 1, 2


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


def made_up(name: KernelId, kernel: RegisteredKernel, values: Values) -> TrialNode:
    """Unless `values` say otherwise, every optional value is there, and all are 4 by 4."""
    rank, dim, element, arity = (values[part][1] if part in values else _USUAL[part] for part in Wiring)
    inputs, outputs = (
        [RawType(number or element, (dim,) * rank) for number in _elements(arity, side)]
        for side in (kernel.inputs, kernel.outputs)
    )
    constants = {key.place: value for key, (_, value) in values.items() if isinstance(key, ConstantInput)}
    since = kernel.start_version or 1
    return TrialNode(
        encode(name.domain), encode(name.name), since, attributes(values), inputs, outputs, constants
    )


def _elements(arity: int, parameters: Parameters) -> list[int]:
    types, options, variadic = parameters
    count = len(types)
    while arity < 0 and count > 1 and options[count - 1] == _OPTIONAL:
        count -= 1
    repeats = min(variadic[0], 64) - 1 + max(arity, 0) if variadic and options[-1] == _VARIADIC else 0
    return types[:count] + types[-1:] * repeats
