"""The tensors of an ONNX file. What is wrong with one is kept for `check`, since ORT may never read it.

The numbers are the field numbers of onnx.proto.
"""

import math
import re
from collections.abc import Sequence
from functools import partial

from ortintrospect._model.graph import DataField, ExternalFile, Weight
from ortintrospect._model.onnx_values import element
from ortintrospect._model.protobuf import (
    BYTES,
    FIXED32,
    FIXED64,
    VARINT,
    Message,
    Span,
    int32,
    merged,
    numbers,
    tag,
)  # fmt: skip
from ortintrospect._model.window import MalformedError, Stored, Window, opened
from ortintrospect._util import elements
from ortintrospect.errors import ModelError
from ortintrospect.values import Tensor

SMALL = 4_096  # bytes of data that may be read to judge a tensor

_MOST_DIMENSIONS = 1_024
# The name of each data field, and the wire type of its items.
_DATA = {
    4: ("float_data", FIXED32), 5: ("int32_data", VARINT), 6: ("string_data", BYTES),
    7: ("int64_data", VARINT), 9: ("raw_data", BYTES), 10: ("double_data", FIXED64),
    11: ("uint64_data", VARINT),
}  # fmt: skip
_DATA_TAGS = {tag(number, each): name for number, (name, kind) in _DATA.items() for each in (kind, BYTES)}
_TYPED_FIELDS = {
    "float": "float_data", "complex64": "float_data", "double": "double_data", "complex128": "double_data",
    "int64": "int64_data", "uint32": "uint64_data", "uint64": "uint64_data", "string": "string_data",
}  # fmt: skip
_DIMS = (tag(1, VARINT), tag(1))
_TYPE, _STRING, _NAME, _RAW, _ENTRY, _LOCATION = (
    tag(2, VARINT),
    tag(6),
    tag(8),
    tag(9),
    tag(13),
    tag(14, VARINT),
)
_CONTINUED = bytes(range(0x80, 0x100))  # A varint ends with any other byte.


def is_possible(shape: tuple[int, ...]) -> bool:
    return len(shape) <= _MOST_DIMENSIONS and min(shape, default=0) >= 0 and math.prod(shape) < 2**63


def byte_size(data_type: int, shape: tuple[int, ...]) -> int:
    return -(-math.prod(shape) * elements.BITS.get(element(data_type), 0) // 8) if is_possible(shape) else 0


def typed_field(weight: Weight) -> tuple[str, int]:
    """The field that holds its data if that is not raw, and the number of items in it."""
    name = elements.element_name(weight.type)
    items = math.prod(weight.shape) * (2 if name.startswith("complex") else 1)
    return _TYPED_FIELDS.get(name, "int32_data"), weight.size if elements.BITS.get(name) in (2, 4) else items


def whole_number(text: str | None) -> int | None:
    """An offset or a length, in any spelling that some release of ORT reads."""
    return (
        int(text)
        if text and re.fullmatch(r"[ \t]*\+?0*[0-9]{1,19}", text[:100]) and len(text) < 100
        else None
    )


def weight(window: Window, spans: Sequence[Span]) -> Weight:
    """A TensorProto, without its data."""
    name, data_type, strings, is_external = "", 0, 0, False
    dims: list[int] = []
    entries = []
    counts: dict[str, tuple[int, int]] = {}
    for key, value, stop in merged(window, spans):
        if key in _DIMS:
            dims += numbers(window, key, value, stop)
        elif key == _TYPE:
            data_type = int32(value)
        elif key == _NAME:
            name = window.text(value, stop)
        elif key == _RAW:
            counts["raw_data"] = (stop - value, stop - value)
        elif field := _DATA_TAGS.get(key):
            (least, most), before = _items(window, key, value, stop), counts.get(field, (0, 0))
            counts[field] = (before[0] + least, before[1] + most)
            strings += stop - value if key == _STRING else 0
        elif key == _ENTRY:
            found = Message(window, [(value, stop)])
            entries.append((found.text(1) if found.all(1) else None, found.text(2) if found.all(2) else None))
        elif key == _LOCATION and int32(value) in (0, 1):  # Protobuf ignores what an enum lacks.
            is_external = int32(value) == 1
    external = dict(entries)
    return Weight(
        name,
        f"tensor({element(data_type)})",
        tuple(dims),
        byte_size(data_type, tuple(dims)) + strings,
        _stored(window, spans),
        (external.get("location") or "") if is_external else None,
        (whole_number(external.get("offset")) or 0) if is_external else 0,
        tuple([DataField(field, *bounds) for field, bounds in counts.items()]),
        tuple(entries),
    )


def _items(window: Window, key: int, start: int, end: int) -> tuple[int, int]:
    """The fewest and the most that one typed field may hold."""
    kind = _DATA[key >> 3][1]
    if key & 7 == kind:
        return 1, 1
    if kind == VARINT and end - start > SMALL:
        return -(-(end - start) // 10), end - start
    if kind == VARINT:
        data = window.read(start, end)
        items, rest = len(data.translate(None, _CONTINUED)), len(data) - len(data.rstrip(_CONTINUED))
    else:
        items, rest = divmod(end - start, 4 if kind == FIXED32 else 8)
    if rest:
        raise MalformedError(f"the numbers at byte {start:,} are cut short")
    return items, items


def _stored(window: Window, spans: Sequence[Span]) -> Stored:
    if len(spans) == 1:
        return window.store(_whole, *spans[0])
    return Stored(partial(_in_parts, tuple(spans)), window.origin, 0, window.size)


def _whole(window: Window, start: int, end: int) -> Tensor:
    return _tensor(window, [(start, end)])


def _in_parts(spans: Sequence[Span], window: Window, *_: int) -> Tensor:
    return _tensor(window, spans)


def sparse_weight(window: Window, spans: Sequence[Span]) -> Weight:
    found = Message(window, spans)
    values, indices = weight(window, found.all(1)), weight(window, found.all(2))
    dims = [n for part in merged(window, spans) if part[0] >> 3 == 3 for n in numbers(window, *part)]
    size = values.size + indices.size
    return Weight(values.name, values.type, tuple(dims), size, None, parts=(values, indices))


def _tensor(window: Window, spans: Sequence[Span]) -> Tensor:
    """A TensorProto with its data, from whichever field or file holds it."""
    head = weight(window, spans)
    name = elements.element_name(head.type)
    if name not in elements.BITS or not is_possible(head.shape):
        raise MalformedError(f"the tensor {head.name} has an impossible type or shape")
    found = Message(window, spans, long=(4, 5, 7, 10, 11))
    data, strings = b"", []
    if head.location is not None:
        data = _external(head, window.origin.folder)
    elif name == "string":
        strings = [window.text(*span) for span in found.all(6)]
    elif found.all(9):
        data = window.read(*found.last(9))
    else:
        data = _typed(window, spans, typed_field(head)[0], elements.BITS[name])
    if len(strings) != math.prod(head.shape) if name == "string" else len(data) != head.size:
        raise MalformedError(f"the data of the tensor {head.name} does not fill its type and shape")
    return Tensor(name, head.shape, data, tuple(strings))


def _external(head: Weight, folder: str | None) -> bytes:
    location, offset = head.location or "", dict(head.entries).get("offset") or "0"
    if whole_number(offset) is None:
        raise MalformedError(f"the tensor {head.name} has the offset {offset:.40} in its external data")
    file = ExternalFile.in_folder(folder, location, head.offset + head.size)
    if problem := file.problem:
        remedy = "Put it beside the model." if folder else "Read the model from its file."
        raise ModelError(f"The external data file {location} {problem}.", remedy)
    with opened(file.path) as external:
        return external.read(head.offset, head.offset + head.size)


def _typed(window: Window, spans: Sequence[Span], field: str, bits: int) -> bytes:
    parts = (part for part in merged(window, spans) if _DATA_TAGS.get(part[0]) == field)
    if field in ("float_data", "double_data"):
        return b"".join(window.read(start, end) for _, start, end in parts)
    items = [number for part in parts for number in numbers(window, *part)]
    if bits == 6:  # An item is one element, and four of those are packed into three bytes.
        fours = (items[at : at + 4] for at in range(0, len(items), 4))
        words = (sum(item % 64 << 6 * place for place, item in enumerate(four)) for four in fours)
        return b"".join(word.to_bytes(3, "little") for word in words)[: -(-6 * len(items) // 8)]
    width = max(bits // 8, 1)
    return b"".join((item % 256**width).to_bytes(width, "little") for item in items)
