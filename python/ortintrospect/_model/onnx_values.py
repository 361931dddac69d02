"""The leaves of an ONNX file: types, and the values of attributes.

The numbers are the field numbers of onnx.proto.
"""

import struct

from ortintrospect import limits
from ortintrospect._model.graph import Shape, ValueInfo
from ortintrospect._model.protobuf import (
    BYTES,
    FIXED32,
    VARINT,
    Message,
    Span,
    field,
    fields,
    int32,
    merged,
    numbers,
    tag,
)
from ortintrospect._model.window import MalformedError, Window
from ortintrospect._util import elements
from ortintrospect.errors import LimitError
from ortintrospect.values import Value, short_float

SHARED = 128  # bytes; equal attributes and types up to this size are read once

_NAME, _TYPE = tag(1), tag(2)
_TYPE_KINDS = {tag(1): "tensor", tag(4): "seq", tag(5): "map", tag(8): "sparse_tensor", tag(9): "optional"}


def deeper(depth: int, window: Window) -> int:
    if depth >= limits.GRAPH_NESTING:
        raise LimitError(
            f"{window.path} nests graphs or types deeper than the limit of {limits.GRAPH_NESTING}.",
            "Flatten the model, or check that the file is not damaged.",
        )
    return depth + 1


def element(number: int) -> str:
    return elements.NAMES.get(number, f"unknown:{number}")


def read_spans(window: Window, start: int, end: int) -> dict[int, Span]:
    """The last field of each tag, for messages that repeat none."""
    return {key: (value, stop) for key, value, stop in fields(window, start, end)}


def entry(window: Window, start: int, end: int) -> tuple[str, str]:
    """A StringStringEntryProto."""
    found = Message(window, [(start, end)])
    return found.text(1), found.text(2)


def encoded_entry(key: str, value: str) -> bytes:
    return field(1, key.encode()) + field(2, value.encode())


class ValueReader:
    """Reads ValueInfoProtos. A model repeats a few types many times, so equal ones are read once."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._types: dict[bytes, tuple[str | None, Shape | None]] = {}

    def read(self, start: int, end: int) -> ValueInfo:
        name, pieces = "", []
        for key, value, stop in fields(self._window, start, end):
            if key == _NAME:
                name = self._window.text(value, stop)
            elif key == _TYPE:
                pieces.append((value, stop))
        kind, shape = self._shared_type(pieces)
        return ValueInfo(name, kind or None, shape, kind == "")

    def _shared_type(self, pieces: list[Span]) -> tuple[str | None, Shape | None]:
        if len(pieces) != 1 or pieces[0][1] - pieces[0][0] > SHARED:
            return _type(self._window, pieces, 0)
        raw = self._window.read(*pieces[0])
        if raw not in self._types:
            self._types[raw] = _type(self._window, pieces, 0)
        return self._types[raw]


def _type(window: Window, pieces: list[Span], depth: int) -> tuple[str | None, Shape | None]:
    """The type is None if there is none, and empty if it stops short of an element type."""
    kind = None
    parts: list[Span] = []
    for key, value, stop in merged(window, pieces):
        if key in _TYPE_KINDS:
            if kind != _TYPE_KINDS[key]:
                kind, parts = _TYPE_KINDS[key], []
            parts.append((value, stop))
    if kind is None:
        return None, None
    found = Message(window, parts)
    number = int32(found.number(1))
    if kind.endswith("tensor"):
        shape = _shape(window, found.all(2)) if found.all(2) else None
        return f"{kind}({element(number)})" if number else "", shape
    inner, shape = _type(window, found.all(2 if kind == "map" else 1), deeper(depth, window))
    if kind == "map":
        return f"map({element(number)},{inner})" if inner else "", None
    return f"{kind}({inner})" if inner else "", shape if kind == "optional" else None


def _shape(window: Window, pieces: list[Span]) -> Shape:
    dims: list[int | str | None] = []
    for key, *dimension in merged(window, pieces):
        if key == tag(1):
            dims.append(None)
            for part, value, stop in fields(window, *dimension):
                if part in (tag(1, VARINT), tag(2)):
                    dims[-1] = (window.text(value, stop) or None) if part == tag(2) else value
    return tuple(dims)


def read_floats(window: Window, start: int, end: int) -> Value:
    parts = fields(window, start, end)
    data = b"".join(window.read(*span) for key, *span in parts if key in (tag(7, FIXED32), tag(7, BYTES)))
    if len(data) % 4:
        raise MalformedError("a list of floats is cut short")
    return tuple(short_float(number) for (number,) in struct.iter_unpack("<f", data))


def read_ints(window: Window, start: int, end: int) -> Value:
    return tuple(
        n for part in fields(window, start, end) if part[0] >> 3 == 8 for n in numbers(window, *part)
    )


def read_strings(window: Window, start: int, end: int) -> Value:
    return tuple(window.text(*span) for key, *span in fields(window, start, end) if key == tag(9))
