"""ONNX's wire format: reading and writing protobuf's fields, and the only table of their numbers.

Fields are read by their offsets, so that large ones are never loaded. The onnx package would load every
weight, takes longer to import than most models take to read, and refuses names that are not UTF-8.
"""

import struct
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from ortintrospect._model.window import LOOKAHEAD, MalformedError, Window
from ortintrospect._util import encode

# The wire types. A tag is a field's number times 8, plus one of these.
VARINT, FIXED64, BYTES, GROUP, GROUP_END, FIXED32 = range(6)
LARGEST_MESSAGE = 2**31 - 1
DEEPEST_MESSAGE = 100  # Protobuf's own parser refuses more levels of messages and groups.
_SIZES = {FIXED64: 8, FIXED32: 4, GROUP: 0, GROUP_END: 0}
# The tags that take one byte.
_SHORT_BYTES_TAGS, _SHORT_VARINT_TAGS = (frozenset(range(8 + kind, 0x80, 8)) for kind in (BYTES, VARINT))
_CONTINUED = bytes(range(0x80, 0x100))  # A varint ends with any other byte.

Span = tuple[int, int]  # where some bytes of the file start and end
Scalar = int | float | str | bytes  # the contents of a field


class TruncatedError(MalformedError):
    """A field runs past the end of the file."""


def tag(number: int, kind: int = BYTES) -> int:
    """Give the tag of a field with that number and wire type."""
    return number << 3 | kind


def number_of(key: int) -> int:
    """Give the field's number in a tag."""
    return key >> 3


def packed(key: int) -> int:
    """Give the tag under which a list of numbers comes as one field."""
    return key & ~7 | BYTES


# The tags of the fields that we use, named as in onnx.proto. A list of numbers may also come `packed`.


class ModelTag:
    IR_VERSION = tag(1, VARINT)
    PRODUCER_NAME = tag(2)
    PRODUCER_VERSION = tag(3)
    DOMAIN = tag(4)
    MODEL_VERSION = tag(5, VARINT)
    DOC_STRING = tag(6)
    GRAPH = tag(7)
    OPSET_IMPORT = tag(8)
    METADATA_PROPS = tag(14)
    FUNCTIONS = tag(25)


class SentencePieceTag:
    """Of SentencePiece's ModelProto, and of one of its pieces."""

    PIECES = tag(1)
    TEXT = tag(1)
    SCORE = tag(2, FIXED32)
    TYPE = tag(3, VARINT)


class OpsetTag:
    DOMAIN = tag(1)
    VERSION = tag(2, VARINT)


class EntryTag:
    KEY = tag(1)
    VALUE = tag(2)


class FunctionTag:
    NAME = tag(1)
    INPUT = tag(4)
    OUTPUT = tag(5)
    NODE = tag(7)
    OPSET_IMPORT = tag(9)
    DOMAIN = tag(10)
    ATTRIBUTE_PROTO = tag(11)
    VALUE_INFO = tag(12)
    OVERLOAD = tag(13)


class GraphTag:
    NODE = tag(1)
    NAME = tag(2)
    INITIALIZER = tag(5)
    DOC_STRING = tag(10)
    INPUT = tag(11)
    OUTPUT = tag(12)
    VALUE_INFO = tag(13)
    SPARSE_INITIALIZER = tag(15)


class NodeTag:
    INPUT = tag(1)
    OUTPUT = tag(2)
    NAME = tag(3)
    OP_TYPE = tag(4)
    ATTRIBUTE = tag(5)
    DOMAIN = tag(7)
    OVERLOAD = tag(8)
    METADATA_PROPS = tag(9)


class AttributeTag:
    NAME = tag(1)
    F = tag(2, FIXED32)
    I = tag(3, VARINT)  # noqa: E741
    S = tag(4)
    T = tag(5)
    G = tag(6)
    FLOATS = tag(7, FIXED32)
    INTS = tag(8, VARINT)
    STRINGS = tag(9)
    TENSORS = tag(10)
    GRAPHS = tag(11)
    TP = tag(14)
    TYPE_PROTOS = tag(15)
    TYPE = tag(20, VARINT)
    REF_ATTR_NAME = tag(21)
    SPARSE_TENSOR = tag(22)
    SPARSE_TENSORS = tag(23)


class TensorTag:
    DIMS = tag(1, VARINT)
    DATA_TYPE = tag(2, VARINT)
    FLOAT_DATA = tag(4, FIXED32)
    INT32_DATA = tag(5, VARINT)
    STRING_DATA = tag(6)
    INT64_DATA = tag(7, VARINT)
    NAME = tag(8)
    RAW_DATA = tag(9)
    DOUBLE_DATA = tag(10, FIXED64)
    UINT64_DATA = tag(11, VARINT)
    EXTERNAL_DATA = tag(13)
    DATA_LOCATION = tag(14, VARINT)


class SparseTensorTag:
    VALUES = tag(1)
    INDICES = tag(2)
    DIMS = tag(3, VARINT)


class ValueInfoTag:
    NAME = tag(1)
    TYPE = tag(2)


class TypeTag:
    TENSOR_TYPE = tag(1)
    SEQUENCE_TYPE = tag(4)
    MAP_TYPE = tag(5)
    SPARSE_TENSOR_TYPE = tag(8)
    OPTIONAL_TYPE = tag(9)


class TensorTypeTag:  # also of a sparse tensor's type
    ELEM_TYPE = tag(1, VARINT)
    SHAPE = tag(2)


class SequenceTypeTag:  # also of an optional's type
    ELEM_TYPE = tag(1)


class MapTypeTag:
    KEY_TYPE = tag(1, VARINT)
    VALUE_TYPE = tag(2)


class ShapeTag:
    DIM = tag(1)


class DimensionTag:
    DIM_VALUE = tag(1, VARINT)
    DIM_PARAM = tag(2)


# For each type of attribute, the field that holds its value.
ATTRIBUTE_TAGS = {
    "float": AttributeTag.F, "int": AttributeTag.I, "string": AttributeTag.S, "tensor": AttributeTag.T,
    "graph": AttributeTag.G, "floats": AttributeTag.FLOATS, "ints": AttributeTag.INTS,
    "strings": AttributeTag.STRINGS, "tensors": AttributeTag.TENSORS, "graphs": AttributeTag.GRAPHS,
    "type_proto": AttributeTag.TP, "type_protos": AttributeTag.TYPE_PROTOS,
    "sparse_tensor": AttributeTag.SPARSE_TENSOR, "sparse_tensors": AttributeTag.SPARSE_TENSORS,
}  # fmt: skip


def fields(window: Window, position: int, end: int, *, flat: bool = False) -> Iterator[tuple[int, int, int]]:
    """Yield each field of a message as its tag, its value and its end.

    The value is a varint's signed number, and for other fields the place where their contents start.
    A group is one field. With `flat`, its start, its members and its end are fields of their own.
    """
    buffer, base, limit = b"", 0, 0  # A field that starts before `limit` has its header in the buffer.
    while position < end:
        if position >= limit:
            if not window.base <= position <= window.base + len(window.buffer) - LOOKAHEAD:
                window.move(position)
            buffer, base = window.buffer, window.base
            limit = base + len(buffer) - LOOKAHEAD
        at = position - base
        key, value = buffer[at], buffer[at + 1]
        if value < 0x80:  # Most fields have one byte for the tag, and one for their size or number.
            if key in _SHORT_BYTES_TAGS and (stop := position + 2 + value) <= end:
                yield key, position + 2, stop
                position = stop
                continue
            if key in _SHORT_VARINT_TAGS and position + 2 <= end:
                position += 2
                yield key, value, position
                continue
        key, at = (key, at + 1) if key < 0x80 else _varint(buffer, at)
        kind, began = key & 7, position
        if kind in (VARINT, BYTES):
            value, at = (buffer[at], at + 1) if buffer[at] < 0x80 else _varint(buffer, at)
        elif flat or kind not in (GROUP, GROUP_END):
            value = _SIZES.get(kind, -1)
        elif kind == GROUP:
            value = _group_end(window, began, end) - (base + at)
        else:
            value = -1
        position = base + at
        if not 8 <= key < 2**32 or (kind != VARINT and value < 0):
            raise MalformedError(f"byte {began:,} does not start a field")
        if kind != VARINT:
            value, position = position, position + value
        if position > end:
            if end == window.size:
                raise TruncatedError(f"it has {end:,} bytes, but a field runs on to byte {position:,}")
            raise MalformedError(f"the field at byte {began:,} is longer than what holds it")
        yield key, value, position


def _group_end(window: Window, start: int, end: int) -> int:
    """Find the end of a group. ONNX has none, but protobuf keeps one as it does any unknown field."""
    unclosed = []
    for key, _, stop in fields(window, start, end, flat=True):
        if key & 7 == GROUP:
            unclosed.append(key >> 3)
        elif key & 7 == GROUP_END and unclosed.pop() != key >> 3:
            break
        if not unclosed:
            return stop
        if len(unclosed) > DEEPEST_MESSAGE:
            raise MalformedError(f"the group at byte {start:,} is nested too deeply")
    raise MalformedError(f"the group at byte {start:,} has no end")


def merged(window: Window, spans: Iterable[Span]) -> Iterator[tuple[int, int, int]]:
    """Yield the fields of a message that may come in several parts, which protobuf merges."""
    for start, end in spans:
        yield from fields(window, start, end)


class Message:
    """The fields of one message, by tag. Those with a tag in `skipped` are left out."""

    def __init__(self, window: Window, spans: Iterable[Span], skipped: Container[int] = ()) -> None:
        self._window = window
        self._found: defaultdict[int, list[Span]] = defaultdict(list)
        for start, end in spans:
            for key, value, stop in fields(window, start, end):
                if key not in skipped:
                    self._found[key].append((value, stop))

    def all(self, key: int) -> list[Span]:
        """Find the contents of every field with that tag."""
        return self._found.get(key, [])

    def last(self, key: int) -> Span:
        """Find the last field with that tag, which is the one that protobuf keeps."""
        return self._found.get(key, [(0, 0)])[-1]

    def number(self, key: int) -> int:
        return self.last(key)[0]

    def text(self, key: int) -> str:
        start, end = self.last(key)
        return self._window.text(start, end) if end else ""


def int32(number: int) -> int:
    """Cut a varint to 32 bits, as protobuf does for such a field."""
    return (number + 2**31) % 2**32 - 2**31


def integers(window: Window, key: int, value: int, end: int) -> list[int]:
    """Read the integers that one field adds to a list, packed or not."""
    if key & 7 == VARINT:
        return [value]
    data, at, found = window.read(value, end) + b"\0", 0, []
    while at < end - value:
        number, at = _varint(data, at)
        found.append(number)
    if at > end - value:
        raise MalformedError(f"the numbers at byte {value:,} are cut short")
    return found


def count_packed(window: Window, item_tag: int, start: int, end: int, most_read: int) -> tuple[int, int]:
    """Give the fewest and the most numbers that a packed field may hold.

    The two differ only for varints of more than `most_read` bytes, which are not read.
    """
    kind, size = item_tag & 7, end - start
    if kind != VARINT:
        items, rest = divmod(size, _SIZES[kind])
    elif size > most_read:
        return -(-size // 10), size
    else:
        data = window.read(start, end)
        items, rest = len(data.translate(None, _CONTINUED)), size - len(data.rstrip(_CONTINUED))
    if rest:
        raise MalformedError(f"the numbers at byte {start:,} are cut short")
    return items, items


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Read a varint, and say where it ends."""
    if data[at] < 0x80:
        return data[at], at + 1
    if data[at + 1] < 0x80:
        return data[at] & 0x7F | data[at + 1] << 7, at + 2
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return (value + 2**63) % 2**64 - 2**63, at
    raise MalformedError("a number is longer than 64 bits")


def encoded(key: int, *values: Scalar) -> bytes:
    """Encode a field with that tag for each of the values."""
    return b"".join(_encoded_varint(key) + _encoded_contents(value) for value in values)


def field_header(key: int, size: int) -> bytes:
    """Encode what comes before `size` bytes of contents."""
    return _encoded_varint(key) + _encoded_varint(size)


def _encoded_contents(value: Scalar) -> bytes:
    if isinstance(value, int):
        return _encoded_varint(value)
    if isinstance(value, float):
        return struct.pack("<f", value)
    data = encode(value) if isinstance(value, str) else value
    return _encoded_varint(len(data)) + data


def _encoded_varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return bytes([number])
    number %= 2**64
    data = bytearray()
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])
