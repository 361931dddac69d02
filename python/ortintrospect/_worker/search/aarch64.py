"""Finding constants in aarch64 code.

An instruction has room for 16 bits of a number or 21 of an address, so the code builds them in registers,
in steps that may lie far apart. The decoder follows them, reading straight on and ignoring branches. The
names of the fields and of the groups of instructions are those of Arm's manual.
"""

import enum
import functools
import re
import struct
from typing import NamedTuple

from ortintrospect._worker.search.library_memory import InstructionReader, TextPieces, read_around, read_at

# These cover as much source as those of x86-64, whose code is denser.
_BEFORE, _AFTER = 256, 2048  # bytes of code around a call that asks for an attribute
_LOADED_REACH = 192  # bytes on each side of it
_LEAD_IN = 768  # further bytes before, where a register may have been given its page or number
_ITEM_GAP = 8  # A zero that is stored further than this from another number only clears a variable.
_TEXT = re.compile(rb"[\w-]+")
_ZERO = 31  # the zero register, or the stack pointer as a base
_SCRATCH = range(19)  # the registers that a call may change


class ConstantUse(enum.Enum):
    """What an instruction does with a constant."""

    ADDRESS = enum.auto()  # It is taken.
    READ = enum.auto()  # The value is an address, from which `size` bytes are loaded.
    LOADED = enum.auto()
    COMPARED = enum.auto()
    STORED = enum.auto()
    FLOAT = enum.auto()  # The value holds the bits of a float32.


class DecodedConstant(NamedTuple):
    use: ConstantUse
    place: int  # of the instruction
    value: int  # A number is signed.
    size: int = 8
    offset: int = 0  # from its pointer, of the memory that it is compared with


class ArmReader(InstructionReader):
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
        not_zero = [each.place for each in stores if each.value]
        for each in _constants(site):
            if each.use is ConstantUse.READ and each.size >= 8:
                raw = read_at(each.value, each.size).ljust(each.size, b"x")
                numbers += [number for (number,) in struct.iter_unpack("q", raw)]
            elif each in stores and any(abs(each.place - place) <= _ITEM_GAP for place in not_zero):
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
def _constants(site: int) -> list[DecodedConstant]:
    found = decode(*read_around(site, _BEFORE + _LEAD_IN, _AFTER))
    return [each for each in found if each.place >= site - _BEFORE]


def _as_text(number: int) -> bytes | None:
    text = number.to_bytes(9, "little", signed=True).rstrip(b"\0")
    return text if _TEXT.fullmatch(text) else None


def _low_half(number: int) -> bytes:
    return struct.pack("<I", number & 0xFFFFFFFF)


class _KnownAddress(NamedTuple):
    value: int


class _KnownNumber(NamedTuple):
    position: int  # among the constants found, so that a movk can finish it there


class _LoadedValue(NamedTuple):
    """Something unknown, which was loaded from `offset` bytes after a pointer."""

    offset: int
    subtracted: int = 0


def decode(start: int, code: bytes) -> list[DecodedConstant]:
    """Find the constants in `code`, which lies at the address `start`."""
    decoder = _ArmDecoder()
    for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) & ~3])):
        decoder.step(start + 4 * index, word)
    return decoder.found


class _ArmDecoder:
    """Steps through instructions, and tracks what is known of each general register."""

    def __init__(self) -> None:
        self.found: list[DecodedConstant] = []
        self._registers: dict[int, _KnownAddress | _KnownNumber | _LoadedValue] = {}
        self._place = 0

    def step(self, place: int, word: int) -> None:
        self._place = place
        if word & 0x1C000000 == 0x10000000:
            self._process_immediate(word)
        elif word & 0x0A000000 == 0x08000000:
            self._load_or_store(word)
        elif word & 0x0E000000 == 0x0A000000:
            self._process_registers(word)
        elif word & 0x0E000000 == 0x0E000000:
            self._process_floats(word)
        elif word & 0xFC000000 == 0x94000000 or word & 0xFFFFFC1F == 0xD63F0000:  # bl, blr
            self._registers = {key: held for key, held in self._registers.items() if key not in _SCRATCH}

    def _process_immediate(self, word: int) -> None:
        target, source, size = word & 31, word >> 5 & 31, 8 if word >> 31 else 4
        group, opcode = word >> 23 & 7, word >> 29 & 3
        if group < 2:
            distance = _signed((word >> 5 & 0x7FFFF) << 2 | opcode, 21)
            if word >> 31:  # adrp
                self._set(target, _KnownAddress((self._place & ~0xFFF) + (distance << 12)))
            else:  # adr
                self._take_address(target, self._place + distance)
        elif group == 2:
            self._add_or_subtract(word)
        elif group == 5:
            self._move_wide(word)
        elif group == 4 and opcode == 1 and source == _ZERO:  # orr, as mov
            self._load_number(target, _bit_mask(word), size)
        else:
            if group == 4 and opcode == 2:  # eor, as a comparison
                self._compare(source, _signed(_bit_mask(word), 8 * size))
            self._set(target, None)

    def _add_or_subtract(self, word: int) -> None:
        target, source = word & 31, word >> 5 & 31
        subtracts, sets_flags, is_shifted = word >> 30 & 1, word >> 29 & 1, word >> 22 & 1
        number = (word >> 10 & 0xFFF) << (12 * is_shifted)
        held = self._registers.get(source)
        if isinstance(held, _KnownAddress) and not subtracts and not sets_flags:
            self._take_address(target, held.value + number)
        elif subtracts and is_shifted and not sets_flags:  # the upper half of a comparison with 24 bits
            self._set(target, _LoadedValue(held.offset if isinstance(held, _LoadedValue) else 0, number))
        else:
            if source != _ZERO and (subtracts or sets_flags):  # cmp, cmn, or the sub that starts a switch
                self._compare(source, number if subtracts else -number)
            self._set(target, None)

    def _move_wide(self, word: int) -> None:
        target, opcode, size = word & 31, word >> 29 & 3, 8 if word >> 31 else 4
        shift = 16 * (word >> 21 & 3)
        bits = (word >> 5 & 0xFFFF) << shift
        if opcode != 3:  # movz, movn
            self._load_number(target, bits if opcode == 2 else ~bits, size)
        elif isinstance(held := self._registers.get(target), _KnownNumber):  # movk
            begun = self.found[held.position]
            value = _signed(begun.value & ~(0xFFFF << shift) | bits, 8 * size)
            self.found[held.position] = begun._replace(value=value, size=size)

    def _process_registers(self, word: int) -> None:
        target, first, second = word & 31, word >> 5 & 31, word >> 16 & 31
        if word & 0x3FE00410 == 0x3A400000:  # ccmp, ccmn
            if word >> 11 & 1:
                self._compare(first, second if word >> 30 & 1 else -second)
            else:
                self._compare_registers(first, second)
        elif word & 0x7FE0FFE0 == 0x2A0003E0:  # mov
            self._set(target, self._registers.get(second))
        else:
            if word & 0x5F000000 == 0x4B000000 or word & 0x7F200000 == 0x4A000000:  # cmp, sub; eor
                self._compare_registers(first, second)
            self._set(target, None)

    def _process_floats(self, word: int) -> None:
        if word & 0xFF201FE0 == 0x1E201000:  # fmov
            self._note(ConstantUse.FLOAT, _float_bits(word >> 13 & 0xFF), 4)
        elif word & 0x9FF80C00 == 0x0F000400:  # the same byte in each lane of a vector
            byte, mode, inverts = (word >> 11 & 0xE0) | (word >> 5 & 31), word >> 12 & 15, word >> 29 & 1
            if mode == 15:  # fmov
                self._note(ConstantUse.FLOAT, _float_bits(byte), 4)
            elif mode in (0, 2, 4, 6):  # movi, mvni
                bits = byte << (4 * mode)
                self._note(
                    ConstantUse.FLOAT if mode == 6 else ConstantUse.LOADED,
                    _signed(~bits if inverts else bits, 32),
                    4,
                )

    def _load_or_store(self, word: int) -> None:
        is_vector, group = word >> 26 & 1, word >> 28 & 3
        if group == 3:
            self._transfer_one(word)
        elif group == 2:  # ldp, stp
            size = 4 << (word >> 30 if is_vector else word >> 31)
            offset = _signed(word >> 15 & 0x7F, 7) * size
            held = self._registers.get(word >> 5 & 31)
            for index, register in enumerate((word & 31, word >> 10 & 31)):
                self._transfer(word, bool(word >> 22 & 1), register, held, offset + index * size, size)
        elif word & 0x3B000000 == 0x18000000:  # ldr of a literal
            literal = _KnownAddress(self._place + 4 * _signed(word >> 5 & 0x7FFFF, 19))
            self._transfer(word, True, word & 31, literal, 0, 4 << (word >> 30))

    def _transfer_one(self, word: int) -> None:
        is_vector, opcode = word >> 26 & 1, word >> 22 & 3
        size = 16 if is_vector and opcode >= 2 else 1 << (word >> 30)
        base = self._registers.get(word >> 5 & 31)
        if word >> 24 & 1:
            offset = (word >> 10 & 0xFFF) * size
        elif word >> 21 & 1:  # The offset is in a register.
            base, offset = None, 0
        else:  # With post-indexing, the offset is added afterwards.
            offset = 0 if word >> 10 & 3 == 1 else _signed(word >> 12 & 0x1FF, 9)
        self._transfer(word, bool(opcode & 1 if is_vector else opcode), word & 31, base, offset, size)

    def _transfer(self, word: int, loads: bool, register: int, base: object, offset: int, size: int) -> None:
        if loads and isinstance(base, _KnownAddress):
            self._note(ConstantUse.READ, base.value + offset, size)
        if word >> 26 & 1:  # Vector registers are not followed.
            return
        if loads:
            self._set(register, _LoadedValue(offset))
        elif (number := 0 if register == _ZERO else self._number_in(register)) is not None:
            self._note(ConstantUse.STORED, number, size)

    def _compare_registers(self, first: int, second: int) -> None:
        if (number := self._number_in(second)) is not None:
            self._compare(first, number)
        elif (number := self._number_in(first)) is not None:
            self._compare(second, number)

    def _compare(self, register: int, number: int) -> None:
        held = self._registers.get(register)
        offset, subtracted = held if isinstance(held, _LoadedValue) else (0, 0)
        self.found.append(
            DecodedConstant(ConstantUse.COMPARED, self._place, number + subtracted, offset=offset)
        )

    def _take_address(self, register: int, address: int) -> None:
        self._note(ConstantUse.ADDRESS, address, 8)
        self._set(register, _KnownAddress(address))

    def _load_number(self, register: int, bits: int, size: int) -> None:
        self._set(register, _KnownNumber(len(self.found)))
        self._note(ConstantUse.LOADED, _signed(bits, 8 * size), size)

    def _number_in(self, register: int) -> int | None:
        held = self._registers.get(register)
        return self.found[held.position].value if isinstance(held, _KnownNumber) else None

    def _note(self, use: ConstantUse, value: int, size: int) -> None:
        self.found.append(DecodedConstant(use, self._place, value, size))

    def _set(self, register: int, held: _KnownAddress | _KnownNumber | _LoadedValue | None) -> None:
        if held is None or register == _ZERO:
            self._registers.pop(register, None)
        else:
            self._registers[register] = held


def _signed(bits: int, width: int) -> int:
    sign = 1 << (width - 1)
    return ((bits & (2 * sign - 1)) ^ sign) - sign


def _bit_mask(word: int) -> int:
    """Decode the operand of a logical instruction: a run of ones, rotated within a repeated element."""
    rotation, ones = word >> 16 & 63, word >> 10 & 63
    width = 1 << max(((word >> 16 & 64) | (~ones & 63)).bit_length() - 1, 0)
    run, rotation = (2 << (ones % width)) - 1, rotation % width
    element = (run >> rotation | run << (width - rotation)) & ((1 << width) - 1)
    return sum(element << shift for shift in range(0, 64, width))


def _float_bits(byte: int) -> int:
    """Decode the operand of fmov, which has a sign, 3 bits of exponent and 4 of fraction."""
    return (byte & 0x80) << 24 | (0x3E000000 if byte & 0x40 else 0x40000000) | (byte & 0x3F) << 19
