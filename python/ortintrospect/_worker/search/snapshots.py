"""Comparing snapshots of a kernel's state, byte by byte. csrc/snapshot.h says what a snapshot holds."""

import re
import struct
from collections.abc import Iterator
from typing import Any

from ortintrospect._process import Snapshot
from ortintrospect._util import decode
from ortintrospect._worker.search.trials import Trial

Spot = tuple[int, int]  # a part's place, and an offset in it
FILL = 0xA5  # for unused memory, in place of zero
WHOLE = -1  # the offset of a text, or of a part's being there and its size
_QUESTIONS = -1  # the place of what was asked, which is state too
_NOT_ZERO = re.compile(rb"[^\0]")
_CODES: dict[type, str] = {int: "qihbdf", float: "fde"}


def of(trial: Trial) -> Snapshot:
    """A shape function's state is its outputs."""
    parts = dict(trial.snapshot)
    for index, output in enumerate(trial.outputs):
        if output:
            dims = output.dims or ()
            parts[2 * index] = struct.pack(f"{len(dims)}q", *dims)
            parts[2 * index + 1] = struct.pack("q", output.element)
    parts[_QUESTIONS] = "\0".join(trial.record.asks)
    return parts


def differences(one: Snapshot, other: Snapshot) -> set[Spot]:
    found = set()
    for place in {place for place, _ in one.items() ^ other.items()}:  # A loop over all parts is slower.
        content, against = one.get(place), other.get(place)
        if isinstance(content, bytes) and isinstance(against, bytes) and len(content) == len(against):
            changed_bits = int.from_bytes(content, "little") ^ int.from_bytes(against, "little")
            changed = changed_bits.to_bytes(len(content), "little")
            found.update([(place, match.start()) for match in _NOT_ZERO.finditer(changed)])
        else:
            found.add((place, WHOLE))
    return found


def differ_in_numbers(one: Snapshot, other: Snapshot) -> bool:
    """Whether they differ in anything but texts."""
    return any(isinstance(content, bytes) for _, content in one.items() ^ other.items())


def noise(plain: Snapshot, filled: Snapshot, fill: int) -> set[Spot]:
    """What differs between two kernels made from the same values: unset bytes, and whole words otherwise."""
    found = set()
    for place, offset in differences(plain, filled):
        if offset == WHOLE or filled[place][offset] == fill:
            found.add((place, offset))
        else:  # an address or a time, whose other bytes may be equal by chance
            found.update((place, (offset & ~7) + step) for step in range(8))
    return found


def are_flags(spots: set[Spot], one: Snapshot, other: Snapshot) -> bool:
    """Whether the snapshots differ there only in what was asked, and in bytes that are 0 or 1."""
    return all(
        place == _QUESTIONS or (offset != WHOLE and {one[place][offset], other[place][offset]} == {0, 1})
        for place, offset in spots
    )


def read_like(value: object, marked: Snapshot, spots: set[Spot], other: Snapshot) -> Iterator[Any]:
    """Whatever `other` holds where `marked` holds the number or string `value`."""
    for place, offset in sorted(spots)[:256]:
        here, there = marked.get(place), other.get(place)
        if isinstance(value, str):
            if isinstance(there, str) and place != _QUESTIONS:
                yield there
            elif (
                isinstance(here, bytes)
                and isinstance(there, bytes)
                and here.startswith(value.encode(errors="replace"), offset)
            ):
                yield decode(there[offset:].partition(b"\0")[0])
        elif isinstance(here, bytes) and isinstance(there, bytes):
            for code in _CODES[type(value)]:
                size = struct.calcsize(code)
                for start in range(0, len(here), size) if offset == WHOLE else [offset - offset % size]:
                    fits = start + size <= min(len(here), len(there))
                    if fits and struct.unpack_from(code, here, start)[0] == value:
                        yield struct.unpack_from(code, there, start)[0]


def read_list_like(
    items: tuple[object, ...], marked: Snapshot, spots: set[Spot], other: Snapshot
) -> Iterator[object]:
    """The same for a list, which may be kept as a vector or item by item."""
    if isinstance(items[0], str):
        places: dict[object, int] = {content: place for place, content in marked.items() if content in items}
        texts = [other.get(places[item]) for item in items if item in places]
        yield tuple(text for text in texts if isinstance(text, str))
        return
    for code in _CODES[type(items[0])]:
        packed = struct.pack(f"{len(items)}{code}", *items)
        for place, content in marked.items():
            there = other.get(place)
            if content == packed and isinstance(there, bytes) and len(there) % struct.calcsize(code) == 0:
                yield tuple(item for (item,) in struct.iter_unpack(code, there))
    found = [min(read_like(item, marked, spots, other), key=abs, default=None) for item in items]
    yield tuple(item for item in found if item is not None)
