"""The made-up node that a trial shows to foreign code."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ortintrospect._util.text import encode

if TYPE_CHECKING:
    from ortintrospect import _native

# An attribute's type and value. A tensor's value is a `_native.Tensor`.
Given = tuple[str, Any]
Values = dict[str, Given]
RawKernel = dict[str, Any]  # as in Registration.kernels

# By OrtOpAttrType. The empty kind is a shape function's question whether the attribute is there at all.
KINDS = {0: "", 1: "int", 2: "ints", 3: "float", 4: "floats", 5: "string", 6: "strings", 8: "tensor"}
_NUMBERS = {kind: number for number, kind in KINDS.items()}
FLOAT, INT64, STRING = 1, 7, 8

# The node's inputs and outputs are searched like attributes, under names that no C string can spell.
RANK, SIZE, ELEMENT, ARITY, CONSTANT = "\0rank", "\0size", "\0element", "\0arity", "\0constant"
_OPTIONAL, _VARIADIC = 1, 2


def is_wiring(name: str) -> bool:
    return name.startswith("\0")


def attributes(values: Values) -> list[tuple[bytes, int, _native.Tensor]]:
    return [_attribute(name, *given) for name, given in values.items() if not is_wiring(name)]


@functools.lru_cache(maxsize=1024)
def _attribute(name: str, kind: str, value: Any) -> tuple[bytes, int, _native.Tensor]:
    return encode(name), _NUMBERS[kind], _as_tensor(kind, value)


def _as_tensor(kind: str, value: Any) -> _native.Tensor:
    if kind == "tensor":
        tensor: _native.Tensor = value
        return tensor
    items = value if kind.endswith("s") else (value,)
    if kind.startswith("string"):
        return STRING, (len(items),), b"", [encode(item) for item in items]
    element, code = (INT64, "q") if kind.startswith("int") else (FLOAT, "f")
    return element, (len(items),), struct.pack(f"{len(items)}{code}", *items), ()


def node(
    kernel: RawKernel,
    values: Values,
    inputs: Iterable[_native.Type],
    outputs: Iterable[_native.Type],
    constants: dict[int, _native.Tensor],
) -> _native.Node:
    names = encode(kernel["domain"]), encode(kernel["name"])
    return (*names, kernel["start"] or 1, attributes(values), list(inputs), list(outputs), constants)


def made_up(kernel: RawKernel, values: Values) -> _native.Node:
    """Unless `values` say otherwise, every optional value is there, and all are 4 by 4."""
    rank, size, element, arity = (
        values.get(name, ("", usual))[1]
        for name, usual in ((RANK, 2), (SIZE, 4), (ELEMENT, FLOAT), (ARITY, 0))
    )
    inputs, outputs = (
        [(number or element, (size,) * rank, ()) for number in _elements(arity, *kernel[side])]
        for side in ("inputs", "outputs")
    )
    constants = {int(name[len(CONSTANT) :]): value for name, (_, value) in values.items() if CONSTANT in name}
    return node(kernel, values, inputs, outputs, constants)


def _elements(
    arity: int, types: list[int], options: list[int], variadic: tuple[int, bool] | None
) -> list[int]:
    """A negative `arity` leaves out optional values, and a positive one adds variadic ones."""
    count = len(types)
    while arity < 0 and count > 1 and options[count - 1] == _OPTIONAL:
        count -= 1
    repeats = min(variadic[0], 64) - 1 + max(arity, 0) if variadic and options[-1] == _VARIADIC else 0
    return types[:count] + types[-1:] * repeats
