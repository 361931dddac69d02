"""Finding constants in x86-64 code. Patterns are matched against its bytes, without disassembling."""

import re
import struct

from ortintrospect._worker.search.library_memory import InstructionReader, TextPieces, read_around, read_at

_BEFORE, _AFTER = 192, 1536  # bytes of code read around a call that asks for an attribute
_LOADED_REACH = 160  # bytes on each side of it

_ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.S)  # lea reg, [rip + n]
_LOAD = re.compile(rb"[\x48\x4c][\x8b\x8d][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.S)  # that, or mov
# The operand of cmp: a register, [reg], or [reg + 8-bit offset].
_OPERAND = rb"(?:[\xf8-\xff\x38-\x3b\x3e\x3f]|\x3c\x24|(?:[\x78-\x7b\x7d-\x7f]|\x7c\x24)(?P<offset>.))"
_TEXT_COMPARED = re.compile(
    rb"(?P<opcode>\x66\x41?\x81|\x81|\x80)" + _OPERAND + rb"(?P<text>[\w-]{1,4})", re.S
)
_TEXT_LOADED = re.compile(
    rb"[\x48\x49][\xb8-\xbf]([\w-]{8}|[\w-]{5,7}(?=\0))"  # movabs
    rb"|\xc7(?:[\x00-\x03\x06\x07]|[\x40-\x43\x45-\x47].|\x44\x24.|[\x80-\x83\x85-\x87]....|\x84\x24....)"
    rb"([\w-]{2,4})|[\xb8-\xbf]([\w-]{1,4})(?=\0)",
    re.S,
)
# An inlined strcmp subtracts, compares or xors one piece of the word after another.
_STEP = re.compile(
    rb"(?:\x83[\xe8-\xeb\xee-\xf3\xf6-\xfb\xfe\xff]|\x80[\xf8-\xff]|\x3c)([A-Za-z0-9_])"
    rb"|(?:[\x2d\x35\x3d]|\x81[\xe8-\xeb\xf0-\xff])([\w-]{4}|[\w-]{2,3}(?=\0))"
    # MSVC and clang first move the piece to a register.
    rb"|[\xb8-\xbf]([\w-]{8}|[\w-]{4}|[\w-]{2}(?=\0\0))\0{0,2}(?=\x66?[\x40-\x4f]?[\x2b\x33\x39\x3b])"
)
# cmp, and the sub and xor that stand in for it in a switch or a chain of comparisons
_COMPARED = re.compile(
    rb"\x83(?:" + _OPERAND + rb"|[\xe8-\xeb\xee-\xf3\xf6\xf7])(?P<byte>.)"
    rb"|(?:\x3d|\x48\x2d|\x81[\xe8-\xeb\xf8-\xff])(?P<long>..\0\0)",
    re.S,
)
# mov of a number
_LOADED = re.compile(rb"(?:[\xb8-\xbf]|\xc7(?:[\xc0-\xc7]|[\x40-\x43\x45-\x47].|\x44\x24.))(....)", re.S)
# movss, or a comparison, of a register and [rip + n]
_FLOAT = re.compile(rb"\x0f[\x10\x2e\x2f\xc2][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.S)
# Items of a list that is built from constants: 16 bytes at [rip + n], or one that is stored with movq.
_STORED = re.compile(
    rb"\x48\x83[\xf0-\xff](?P<last>.)|"  # which may be compared on its own
    rb"\x0f[\x10\x28\x6f\x74\xef][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?P<place>....)|[\x48\x49]\xc7"
    rb"(?:[\x00-\x03\x06\x07]|[\x40-\x43\x45-\x47].|\x44\x24.|\x84\x24....|\x85....)(?P<item>....)",
    re.S,
)


class X86Reader(InstructionReader):
    can_read = True
    constant_segments = (3, 2, 1, 0)  # They follow the code.

    def addresses_taken(self, site: int) -> list[int]:
        return _addresses(_ADDRESS, site)

    def addresses_used(self, site: int) -> list[int]:
        return _addresses(_LOAD, site)

    def text_pieces(self, site: int) -> TextPieces:
        code = read_around(site, _BEFORE, _AFTER)[1]
        compared: dict[int, dict[bytes, None]] = {}
        for match in _TEXT_COMPARED.finditer(code):
            width = {b"\x80": 1, b"\x81": 4}.get(match["opcode"], 2)
            text = match["text"][:width]
            if len(text) == width or code[match.end() : match.end() + 1] == b"\0":
                compared.setdefault(ord(match["offset"] or b"\0"), {})[text] = None
        loaded = [match[match.lastindex or 0] for match in _TEXT_LOADED.finditer(code)]
        steps = [(match.start(), match.end(), match[match.lastindex or 0]) for match in _STEP.finditer(code)]
        return TextPieces(compared, loaded, steps)

    def ints_compared(self, site: int) -> list[int]:
        matches = _COMPARED.finditer(read_around(site, _BEFORE, _AFTER)[1])
        return [_signed(match["byte"] or match["long"]) for match in matches]

    def ints_stored(self, site: int) -> list[int]:
        start, code = read_around(site, _BEFORE, _AFTER)
        numbers: list[int] = []
        for match in _STORED.finditer(code):
            operand = _signed(match["place"] or match["item"] or match["last"])
            if match["place"]:
                numbers += struct.unpack("2q", read_at(start + match.end() + operand, 16).ljust(16, b"x"))
            else:
                numbers.append(operand)
        return numbers

    def immediates(self, site: int) -> bytes:
        return b"".join(_LOADED.findall(read_around(site, _LOADED_REACH, _LOADED_REACH)[1]))

    def floats_read(self, site: int) -> bytes:
        return b"".join(read_at(address, 4).ljust(4, b"\0") for address in _addresses(_FLOAT, site))


def _addresses(pattern: re.Pattern[bytes], site: int) -> list[int]:
    """List the addresses in the instructions that match `pattern`, which ends with the n of [rip + n]."""
    start, code = read_around(site, _BEFORE, _AFTER)
    return [start + match.end() + _signed(match[1]) for match in pattern.finditer(code)]


def _signed(operand: bytes) -> int:
    return int.from_bytes(operand, "little", signed=True)
