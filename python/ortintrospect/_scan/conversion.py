"""Attribute values and tensor types between the public form and the form that trials take."""

from ortintrospect._process import Given, RawTensor, RawType
from ortintrospect._util import decode, elements, encode
from ortintrospect.values import Tensor, TensorType, Value, short_float, type_of


def to_given(value: Value) -> Given:
    return type_of(value), to_tensor(value) if isinstance(value, Tensor) else value


def to_tensor(tensor: Tensor) -> RawTensor:
    strings = tuple(map(encode, tensor.strings))
    return RawTensor(elements.C_NUMBERS.get(tensor.element, 0), tensor.shape, tensor.data, strings)


def from_given(given: Given) -> Value:
    kind, value = given
    if kind == "tensor":
        element, shape, data, strings = value
        return Tensor(elements.C_NAMES[element], tuple(shape), data, tuple(map(decode, strings)))
    if kind == "floats":
        return tuple(map(short_float, value))
    result: Value = short_float(value) if kind == "float" else value
    return result


def to_raw_type(tensor: TensorType | None) -> RawType | None:
    if tensor is None:
        return None
    element = elements.C_NUMBERS.get(elements.element_name(tensor.type or ""), 0)
    if tensor.shape is None:
        return RawType(element, None)
    dims = [dim if isinstance(dim, int) else -1 for dim in tensor.shape]
    return RawType(element, dims, [encode(dim) if isinstance(dim, str) else b"" for dim in tensor.shape])


def from_raw_type(raw: RawType | None) -> TensorType:
    if raw is None:
        return TensorType(None)
    shape: list[int | str | None] = [dim if dim >= 0 else None for dim in raw.dims or ()]
    for index, symbol in enumerate(raw.symbols[: len(shape)]):
        if symbol:
            shape[index] = decode(symbol)
    return TensorType(
        elements.type_string(raw.element, elements.C_NAMES) if raw.element else None, tuple(shape)
    )
