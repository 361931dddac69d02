"""Comparing pictures of a kernel's state, byte by byte. csrc/image.h says what a picture holds."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import Any

from ortintrospect._util.text import decode
from ortintrospect._worker.search.trials import Image, Trial

Spot = tuple[int, int]  # a part's place, and an offset in it
WHOLE = -1  # the offset of a text, or of a part's being there and its size
_QUESTIONS = -1  # the place of what was asked, which is state too
_NOT_ZERO = re.compile(rb"[^\0]")
_CODES = {int: "qihbdf", float: "fde"}


def picture(trial: Trial) -> Image:
    if isinstance(trial.image, dict):
        parts = dict(trial.image)
    else:  # a shape function's outputs
        outputs = list(enumerate(trial.image))
        parts = {2 * i: struct.pack(f"{len(out[1])}q", *out[1]) for i, out in outputs if out}
        parts.update((2 * i + 1, struct.pack("q", out[0])) for i, out in outputs if out)
    parts[_QUESTIONS] = "\0".join(trial.record.asks)
    return parts


def differences(one: Image, other: Image) -> set[Spot]:
    found = {(place, WHOLE) for place in one.keys() ^ other.keys()}
    for place, content in one.items() - other.items():
        if (against := other.get(place)) is None:
            continue
        if isinstance(content, str) or isinstance(against, str) or len(content) != len(against):
            found.add((place, WHOLE))
        else:
            changed = (int.from_bytes(content, "little") ^ int.from_bytes(against, "little")).to_bytes(
                len(content), "little"
            )
            found.update((place, match.start()) for match in _NOT_ZERO.finditer(changed))
    return found


def noise(plain: Image, filled: Image, fill: int) -> set[Spot]:
    """What differs between two kernels made from the same values: unset bytes, and whole words otherwise."""
    found = set()
    for place, offset in differences(plain, filled):
        if offset == WHOLE or filled[place][offset] == fill:
            found.add((place, offset))
        else:  # an address or a time, whose other bytes may be equal by chance
            found.update((place, (offset & ~7) + step) for step in range(8))
    return found


def read_like(value: Any, marked: Image, spots: set[Spot], other: Image) -> Iterator[Any]:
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


def read_list_like(items: tuple[Any, ...], marked: Image, spots: set[Spot], other: Image) -> Iterator[Any]:
    """The same for a list, which may be kept as a vector or item by item."""
    if isinstance(items[0], str):
        places = {content: place for place, content in marked.items() if content in items}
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
