"""The leaves of an ONNX file: types, tensors and the values of attributes.

The numbers are the field numbers of onnx.proto.
"""

import math
import os
import struct

from ortintrospect import limits
from ortintrospect._model.graph import ExternalFile, Shape, ValueInfo, Weight
from ortintrospect._model.protobuf import BYTES, FIXED32, VARINT, fields, numbers, tag
from ortintrospect._model.window import MalformedError, Window, opened
from ortintrospect._util import elements
from ortintrospect.errors import LimitError, ModelError
from ortintrospect.values import Tensor, Value, short_float

_TYPE_KINDS = {tag(1): "tensor", tag(4): "seq", tag(5): "map", tag(8): "sparse_tensor", tag(9): "optional"}
_MOST_DIMENSIONS = 1_024


def deeper(depth: int, window: Window) -> int:
    if depth >= limits.GRAPH_NESTING:
        raise LimitError(
            f"{window.path} nests graphs or types deeper than the limit of {limits.GRAPH_NESTING}.",
            "Flatten the model, or check that the file is not damaged.",
        )
    return depth + 1


def element(number: int) -> str:
    return elements.NAMES.get(number, f"unknown:{number}")


def byte_size(data_type: int, shape: tuple[int, ...]) -> int:
    if len(shape) > _MOST_DIMENSIONS or min(shape, default=0) < 0 or math.prod(shape) >= 2**63:
        raise MalformedError("a tensor has an impossible shape")
    return -(-math.prod(shape) * elements.BITS.get(element(data_type), 0) // 8)


def spans(window: Window, start: int, end: int) -> dict[int, tuple[int, int]]:
    """The last field of each tag, for messages that repeat none."""
    return {key: (value, stop) for key, value, stop in fields(window, start, end)}


def entry(window: Window, start: int, end: int) -> tuple[str, str]:
    """A StringStringEntryProto."""
    found = spans(window, start, end)
    return window.text(*found.get(tag(1), (end, end))), window.text(*found.get(tag(2), (end, end)))


def value_info(window: Window, start: int, end: int) -> ValueInfo:
    found = spans(window, start, end)
    name = window.text(*found.get(tag(1), (end, end)))
    return ValueInfo(name, *_type(window, *found.get(tag(2), (end, end)), 0))


def _type(window: Window, start: int, end: int, depth: int) -> tuple[str | None, Shape | None]:
    kinds = [(key, value, stop) for key, value, stop in fields(window, start, end) if key in _TYPE_KINDS]
    if not kinds:
        return None, None
    key, start, end = kinds[-1]
    kind, found = _TYPE_KINDS[key], spans(window, start, end)
    number = found.get(tag(1, VARINT), (0, 0))[0]
    if kind.endswith("tensor"):
        shape = _shape(window, *found[tag(2)]) if tag(2) in found else None
        return f"{kind}({element(number)})" if number else None, shape
    inside = found.get(tag(2 if kind == "map" else 1), (end, end))
    inner, shape = _type(window, *inside, deeper(depth, window))
    if kind == "map":
        return inner and f"map({element(number)},{inner})", None
    return inner and f"{kind}({inner})", shape if kind == "optional" else None


def _shape(window: Window, start: int, end: int) -> Shape:
    dims: list[int | str | None] = []
    for key, *dimension in fields(window, start, end):
        if key == tag(1):
            dims.append(None)
            for part, value, stop in fields(window, *dimension):
                if part in (tag(1, VARINT), tag(2)):
                    dims[-1] = (window.text(value, stop) or None) if part == tag(2) else value
    return tuple(dims)


def weight(window: Window, start: int, end: int) -> Weight:
    """A TensorProto, without its data."""
    name, data_type, strings, is_external = "", 0, 0, False
    dims: list[int] = []
    external: dict[str, str] = {}
    for key, value, stop in fields(window, start, end):
        if key >> 3 == 1:
            dims += numbers(window, key, value, stop)
        elif key == tag(2, VARINT):
            data_type = value
        elif key == tag(6):
            strings += stop - value
        elif key == tag(8):
            name = window.text(value, stop)
        elif key == tag(13):
            external.update([entry(window, value, stop)])
        elif key == tag(14, VARINT):
            is_external = value == 1
    size = byte_size(data_type, tuple(dims)) + strings
    described = (name, f"tensor({element(data_type)})", tuple(dims), size, window.store(tensor, start, end))
    if not is_external:
        return Weight(*described)
    offset = external.get("offset") or "0"
    if not (offset.isascii() and offset.isdigit() and len(offset) < 20):
        raise MalformedError(f"the tensor {name} has the offset {offset:.40} in its external data")
    return Weight(*described, external.get("location", ""), int(offset))


def sparse_weight(window: Window, start: int, end: int) -> Weight:
    found = spans(window, start, end)
    values, indices = (weight(window, *found.get(tag(number), (end, end))) for number in (1, 2))
    dims = [n for part in fields(window, start, end) if part[0] >> 3 == 3 for n in numbers(window, *part)]
    return Weight(values.name, values.type, tuple(dims), values.size + indices.size, None)


def tensor(window: Window, start: int, end: int) -> Tensor:
    """A TensorProto with its data, from whichever field or file holds it."""
    head = weight(window, start, end)
    name = elements.element_name(head.type)
    width = max(elements.BITS.get(name, 0) // 8, 1)
    data, strings = bytearray(), []
    for key, value, stop in fields(window, start, end):
        if key == tag(6):
            strings.append(window.text(value, stop))
        elif key >> 3 in (4, 9, 10) and key & 7 != VARINT:
            data += window.read(value, stop)
        elif key >> 3 in (5, 7, 11):
            for number in numbers(window, key, value, stop):
                data += (number % 256**width).to_bytes(width, "little")
    if head.location is not None:
        path = os.path.join(os.path.dirname(window.path), head.location)
        if problem := ExternalFile(head.location, path, head.offset + head.size).problem:
            raise ModelError(f"The external data file {head.location} {problem}.", "Put it beside the model.")
        with opened(path) as external:
            data[:] = external.read(head.offset, head.offset + head.size)
    if len(strings) != math.prod(head.shape) if name == "string" else len(data) != head.size:
        raise MalformedError(f"the data of the tensor {head.name} does not fill its type and shape")
    return Tensor(name, head.shape, bytes(data), tuple(strings))


def floats(window: Window, start: int, end: int) -> Value:
    parts = fields(window, start, end)
    data = b"".join(window.read(*span) for key, *span in parts if key in (tag(7, FIXED32), tag(7, BYTES)))
    if len(data) % 4:
        raise MalformedError("a list of floats is cut short")
    return tuple(short_float(number) for (number,) in struct.iter_unpack("<f", data))


def ints(window: Window, start: int, end: int) -> Value:
    return tuple(
        n for part in fields(window, start, end) if part[0] >> 3 == 8 for n in numbers(window, *part)
    )


def strings(window: Window, start: int, end: int) -> Value:
    return tuple(window.text(*span) for key, *span in fields(window, start, end) if key == tag(9))
