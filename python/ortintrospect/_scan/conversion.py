"""Attribute values between the public form and the form that trials take."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ortintrospect._util import elements
from ortintrospect._util.text import decode, encode
from ortintrospect.values import Tensor, Value, short_float, type_of

if TYPE_CHECKING:
    from ortintrospect import _native
    from ortintrospect._worker.search.nodes import Given


def to_given(value: Value) -> Given:
    return type_of(value), to_tensor(value) if isinstance(value, Tensor) else value


def to_tensor(tensor: Tensor) -> _native.Tensor:
    return elements.C_NUMBERS[tensor.element], tensor.shape, tensor.data, tuple(map(encode, tensor.strings))


def from_given(given: Given) -> Value:
    kind, value = given
    if kind == "tensor":
        element, shape, data, strings = value
        return Tensor(elements.C_NAMES[element], tuple(shape), data, tuple(map(decode, strings)))
    if kind == "floats":
        return tuple(map(short_float, value))
    result: Value = short_float(value) if kind == "float" else value
    return result
