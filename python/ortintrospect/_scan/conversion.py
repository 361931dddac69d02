"""To be deleted: requests take and give the public types, and `NodeResult` has `output_types`."""

from ortintrospect._process import RawType
from ortintrospect._util import decode, elements
from ortintrospect.values import TensorType, Value


def to_given(value: Value) -> Value:
    return value


def from_given(given: Value) -> Value:
    return given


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
