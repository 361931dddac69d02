"""The aarch64 patterns, which choose among the constants that the decoder finds."""

import functools
import re
import struct

from ortintrospect._worker.search.instructions.aarch64_decoder import Constant, ConstantUse, decode
from ortintrospect._worker.search.instructions.patterns import Patterns, TextPieces
from ortintrospect._worker.search.library_memory import read_around, read_at

# These cover as much source as those of x86-64, whose code is denser.
_BEFORE, _AFTER = 256, 2048  # bytes of code around a call that asks for an attribute
_LOADED_REACH = 192  # bytes on each side of it
_LEAD_IN = 768  # further bytes before, where a register may have been given its page or number
_ITEM_GAP = 8  # A zero that is stored further than this from another number only clears a variable.
_TEXT = re.compile(rb"[\w-]+")


class ArmPatterns(Patterns):
    can_read = True
    constant_segments = (0, 2)  # They share the first with the code, unless that has its own.

    def addresses_taken(self, site: int) -> list[int]:
        return [each.value for each in _constants(site) if each.use is ConstantUse.ADDRESS]

    def addresses_used(self, site: int) -> list[int]:
        return [
            each.value for each in _constants(site) if each.use in (ConstantUse.ADDRESS, ConstantUse.READ)
        ]

    def text_pieces(self, site: int) -> TextPieces:
        pieces = TextPieces({}, [], [])
        for each in _constants(site):
            if each.use is ConstantUse.LOADED and (text := _as_text(each.value)):
                pieces.loaded.append(text)
            elif each.use is ConstantUse.COMPARED and (text := _as_text(each.value)):
                pieces.compared.setdefault(each.offset, {})[text] = None
                pieces.steps.append((each.place, each.place + 4, text))
        return pieces

    def ints_compared(self, site: int) -> list[int]:
        compared = (each.value for each in _constants(site) if each.use is ConstantUse.COMPARED)
        return [number for number in compared if abs(number) < 1 << 16]  # A larger one is mostly text.

    def ints_stored(self, site: int) -> list[int]:
        numbers: list[int] = []
        stores = [each for each in _constants(site) if each.use is ConstantUse.STORED and each.size == 8]
        telling = [each.place for each in stores if each.value]
        for each in _constants(site):
            if each.use is ConstantUse.READ and each.size >= 8:
                raw = read_at(each.value, each.size).ljust(each.size, b"x")
                numbers += [number for (number,) in struct.iter_unpack("q", raw)]
            elif each in stores and any(abs(each.place - place) <= _ITEM_GAP for place in telling):
                numbers.append(each.value)
        return numbers

    def immediates(self, site: int) -> bytes:
        near = (each for each in _constants(site) if abs(each.place - site) <= _LOADED_REACH)
        numbers = (each.value for each in near if each.use in (ConstantUse.LOADED, ConstantUse.STORED))
        return b"".join(_low_half(number) for number in numbers if -(1 << 31) <= number < 1 << 32)

    def floats_read(self, site: int) -> bytes:
        raw = b""
        for each in _constants(site):
            if each.use is ConstantUse.READ and each.size == 4:
                raw += read_at(each.value, 4).ljust(4, b"\0")
            elif each.use is ConstantUse.FLOAT or (each.use is ConstantUse.LOADED and each.size == 4):
                raw += _low_half(each.value)  # Most floats are built in an integer register.
        return raw


@functools.cache
def _constants(site: int) -> list[Constant]:
    found = decode(*read_around(site, _BEFORE + _LEAD_IN, _AFTER))
    return [each for each in found if each.place >= site - _BEFORE]


def _as_text(number: int) -> bytes | None:
    text = number.to_bytes(9, "little", signed=True).rstrip(b"\0")
    return text if _TEXT.fullmatch(text) else None


def _low_half(number: int) -> bytes:
    return struct.pack("<I", number & 0xFFFFFFFF)
