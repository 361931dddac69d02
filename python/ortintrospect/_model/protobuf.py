"""Protobuf's wire format, walked by offsets so that large fields are never loaded."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ortintrospect._model.window import LOOKAHEAD, MalformedError, Window
from ortintrospect.limits import MIB

# A tag is a field's number times 8, plus one of these.
VARINT, FIXED64, BYTES, GROUP, GROUP_END, FIXED32 = range(6)
LARGEST_MESSAGE = 2**31 - 1
DEEPEST_MESSAGE = 100  # Protobuf's own parser refuses more levels of messages and groups.
_SIZES = {FIXED64: 8, FIXED32: 4, GROUP: 0, GROUP_END: 0}
_SHORT_TAGS = frozenset(range(8 + BYTES, 0x80, 8))  # those of the kind BYTES that take one byte

Span = tuple[int, int]
Piece = bytes | range  # of a file to be written: new bytes, or a part of the old file


class TruncatedError(MalformedError):
    """A field runs past the end of the file."""


def tag(number: int, kind: int = BYTES) -> int:
    return number << 3 | kind


def fields(window: Window, position: int, end: int, *, flat: bool = False) -> Iterator[tuple[int, int, int]]:
    """For each field: its tag; a varint's signed value, or where other contents start; and where it ends.

    A group is one field. With `flat`, its start, its members and its end are fields of their own.
    """
    while position < end:
        buffer, at = window.buffer, position - window.base
        if at < 0 or at + LOOKAHEAD > len(buffer):
            window.move(position)
            buffer, at = window.buffer, 0
        key, size = buffer[at], buffer[at + 1]
        if key in _SHORT_TAGS and size < 0x80 and (stop := position + 2 + size) <= end:  # most fields
            yield key, position + 2, stop
            position = stop
            continue
        key, at = (key, at + 1) if key < 0x80 else _varint(buffer, at)
        kind, began = key & 7, position
        if kind in (VARINT, BYTES):
            value, at = (buffer[at], at + 1) if buffer[at] < 0x80 else _varint(buffer, at)
        elif flat or kind not in (GROUP, GROUP_END):
            value = _SIZES.get(kind, -1)
        elif kind == GROUP:
            start = window.base + at
            value = _group_end(window, began, end) - start
            at = start - window.base  # The window may have moved.
        else:
            value = -1
        position = window.base + at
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
    """ONNX has no groups, but protobuf keeps one as it does any unknown field."""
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
    """The fields of a message that may come in several parts, which protobuf merges."""
    for start, end in spans:
        yield from fields(window, start, end)


class Message:
    """The fields of one message, by tag. Of those whose number is in `long`, only the first is kept."""

    def __init__(self, window: Window, spans: Iterable[Span], long: tuple[int, ...] = ()) -> None:
        self._window = window
        self.found: defaultdict[int, list[Span]] = defaultdict(list)
        for start, end in spans:
            for key, value, stop in fields(window, start, end):
                if key >> 3 not in long or key not in self.found:
                    self.found[key].append((value, stop))

    def all(self, number: int, kind: int = BYTES) -> list[Span]:
        return self.found.get(number << 3 | kind, [])

    def last(self, number: int, kind: int = BYTES) -> Span:
        return self.found.get(number << 3 | kind, [(0, 0)])[-1]

    def number(self, number: int) -> int:
        return self.last(number, VARINT)[0]

    def text(self, number: int) -> str:
        start, end = self.last(number)
        return self._window.text(start, end) if end else ""


def int32(number: int) -> int:
    """What protobuf keeps of a varint in a field of 32 bits."""
    return (number + 2**31) % 2**32 - 2**31


def numbers(window: Window, key: int, value: int, end: int) -> list[int]:
    """What one field adds to a repeated integer, packed or not."""
    if key & 7 != BYTES:
        return [value] if key & 7 == VARINT else []
    data, at, found = window.read(value, end) + b"\0", 0, []
    while at < end - value:
        number, at = _varint(data, at)
        found.append(number)
    if at > end - value:
        raise MalformedError(f"the numbers at byte {value:,} are cut short")
    return found


def _varint(data: bytes, at: int) -> tuple[int, int]:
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


def varint(number: int) -> bytes:
    number %= 2**64
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def field_header(key: int, size: int) -> bytes:
    """What comes before `size` bytes of contents, or a whole varint field."""
    return varint(key) + varint(size)


def field(number: int, contents: bytes) -> bytes:
    return field_header(tag(number), len(contents)) + contents


def write(window: Window, pieces: Iterable[Piece], file: BinaryIO) -> None:
    for piece in pieces:
        if isinstance(piece, bytes):
            file.write(piece)
            continue
        for start in piece[::MIB]:
            file.write(window.read(start, min(start + MIB, piece.stop)))
