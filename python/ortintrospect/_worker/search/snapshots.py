"""Comparing snapshots of a kernel's memory byte by byte, and reading values from them.

A snapshot has a *part* for each heap block and each string that can be reached from the kernel.
"""

import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

from ortintrospect._util import decode
from ortintrospect._worker.search.trials import Snapshot, Trial

Position = tuple[int, int]  # a part's key, and an offset in it
FILL = 0xA5  # A trial is repeated with this byte in new memory, in place of zero, to see what is left unset.
WHOLE = -1  # the offset that stands for a whole string, or for a part's being there and its size

_ASKS_PART = -1  # The names that the code asked for count as state too.
_MOST_POSITIONS = 256  # at which a value is looked for
_NOT_ZERO = re.compile(rb"[^\0]")
_STRUCT_CODES: dict[type, str] = {int: "qihbdf", float: "fde"}  # the C types that may hold a number


def of(trial: Trial) -> Snapshot:
    """Give the state that a trial left. For a shape function, that is its outputs."""
    parts = dict(trial.snapshot)
    for index, output in enumerate(trial.outputs):
        if output:
            dims = output.dims or ()
            parts[2 * index] = struct.pack(f"{len(dims)}q", *dims)
            parts[2 * index + 1] = struct.pack("q", output.element)
    parts[_ASKS_PART] = "\0".join(trial.journal.asks)
    return parts


def differences(one: Snapshot, other: Snapshot) -> set[Position]:
    """Find the positions at which two snapshots differ."""
    found = set()
    for part in {part for part, _ in one.items() ^ other.items()}:  # A loop over all parts is slower.
        content, against = one.get(part), other.get(part)
        if isinstance(content, bytes) and isinstance(against, bytes) and len(content) == len(against):
            changed_bits = int.from_bytes(content, "little") ^ int.from_bytes(against, "little")
            changed = changed_bits.to_bytes(len(content), "little")
            found.update([(part, match.start()) for match in _NOT_ZERO.finditer(changed)])
        else:
            found.add((part, WHOLE))
    return found


def differ_in_numbers(one: Snapshot, other: Snapshot) -> bool:
    """Whether they differ in anything but strings."""
    return any(isinstance(content, bytes) for _, content in one.items() ^ other.items())


def noise(zeroed: Snapshot, filled: Snapshot) -> set[Position]:
    """Find what differs between two kernels made from the same values, the second in memory with `FILL`."""
    found = set()
    for part, offset in differences(zeroed, filled):
        if offset == WHOLE or filled[part][offset] == FILL:
            found.add((part, offset))
        else:  # It is an address or a time, whose other bytes may be equal by chance.
            found |= word_around((part, offset))
    return found


def effect_of_absence(
    with_value: Callable[[int], Snapshot | None], without: Callable[[], Snapshot | None]
) -> set[Position] | None:
    """Find where a kernel without a value differs from one with it, apart from noise. None: the code fails.

    `with_value` takes the fill. Noise is measured with the value, or a default that varies would pass for
    noise. It is measured before and after the other trial, so that it includes a clock's tick between them.
    """
    filled, absent, present = with_value(FILL), without(), with_value(0)
    if absent is None or present is None:
        return None
    return differences(absent, present) - noise(present, filled or present)


def without_positions(snapshot: Snapshot, positions: set[Position]) -> Snapshot:
    """Clear the four aligned bytes around each position, or drop its part if it stands for all of that."""
    cleared = dict(snapshot)
    for part, offset in positions:
        content, start = cleared.get(part), offset & ~3
        if offset == WHOLE:
            cleared.pop(part, None)
        elif isinstance(content, bytes):
            cleared[part] = content[:start] + bytes(len(content[start : start + 4])) + content[start + 4 :]
    return cleared


def word_around(position: Position) -> set[Position]:
    """Give the positions of the aligned eight bytes that hold this one."""
    part, offset = position
    return {position} if offset == WHOLE else {(part, (offset & ~7) + step) for step in range(8)}


def are_flags(positions: set[Position], one: Snapshot, other: Snapshot) -> bool:
    """Whether the snapshots differ there only in what was asked for, and in bytes that are 0 or 1."""
    return all(
        part == _ASKS_PART or (offset != WHOLE and {one[part][offset], other[part][offset]} == {0, 1})
        for part, offset in positions
    )


def read_like(value: object, marked: Snapshot, positions: set[Position], other: Snapshot) -> Iterator[Any]:
    """Read what `other` holds at those of `positions` where `marked` holds the number or string `value`."""
    for part, offset in sorted(positions)[:_MOST_POSITIONS]:
        here, there = marked.get(part), other.get(part)
        if isinstance(value, str) and isinstance(there, str) and part != _ASKS_PART:
            yield there
        elif not (isinstance(here, bytes) and isinstance(there, bytes)):
            continue
        elif not isinstance(value, str):
            yield from _read_number_like(value, here, offset, there)
        elif here.startswith(value.encode(errors="replace"), offset):  # a buffer of characters
            yield decode(there[offset:].partition(b"\0")[0])


def _read_number_like(value: object, marked: bytes, offset: int, other: bytes) -> Iterator[float]:
    for code in _STRUCT_CODES[type(value)]:
        size = struct.calcsize(code)
        for start in range(0, len(marked), size) if offset == WHOLE else [offset - offset % size]:
            fits = start + size <= min(len(marked), len(other))
            if fits and struct.unpack_from(code, marked, start)[0] == value:
                yield struct.unpack_from(code, other, start)[0]


def read_list_like(
    items: tuple[object, ...], marked: Snapshot, positions: set[Position], other: Snapshot
) -> Iterator[object]:
    """Do as `read_like` for a list, which the kernel may keep as a vector or item by item."""
    if isinstance(items[0], str):
        parts: dict[object, int] = {content: part for part, content in marked.items() if content in items}
        texts = [other.get(parts[item]) for item in items if item in parts]
        yield tuple(text for text in texts if isinstance(text, str))
        return
    for code in _STRUCT_CODES[type(items[0])]:
        packed = struct.pack(f"{len(items)}{code}", *items)
        for part, content in marked.items():
            there = other.get(part)
            if content == packed and isinstance(there, bytes) and len(there) % struct.calcsize(code) == 0:
                yield tuple(item for (item,) in struct.iter_unpack(code, there))
    found = [min(read_like(item, marked, positions, other), key=abs, default=None) for item in items]
    yield tuple(item for item in found if item is not None)
