"""Finding the instruction sets that x86-64 code uses, from AVX on.

Disassembling a whole library takes seconds. So its bytes are searched for what may be such an instruction,
and only a function with such a place is disassembled, to see whether an instruction really starts there.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ortintrospect._binary.formats import open_binary
from ortintrospect._binary.image import UnreadableError
from ortintrospect._binary.kinds import FileKind

if TYPE_CHECKING:
    import capstone

    from ortintrospect._binary.elf import ElfReader

# By capstone's names, in the order in which they are listed.
_NAMES = {
    "avx": "AVX", "avx2": "AVX2", "fma": "FMA", "fc16": "F16C", "bmi": "BMI", "bmi2": "BMI2",
    "avx512": "AVX-512", "fma4": "FMA4", "xop": "XOP",
}  # fmt: skip
_EVEX = b"\x62"  # Every instruction with this prefix needs AVX-512. capstone does not know them all.
_LONG_VEX = b"\xc4"  # Nor does it know all that have this one, such as those of AVX-VNNI.
_SHORT_VEX, _REGISTERS = 0xC5, 0xC0  # From the second on, a ModRM byte names no memory.
_LONGEST = 15  # bytes in an instruction
_NEAR = 512  # bytes between two moves

# Code that is compiled for AVX or later has these moves in numbers. Other code seldom has their bytes.
_MOVES = (
    re.compile(rb"\xc5[\xf8-\xfe][\x10\x11\x28\x29\x57\x6f\x77\x7f\xef]"),
    re.compile(rb"\x62\xf1[\x7c-\x7f\xfc-\xff][\x08\x28\x48][\x10\x11\x28\x29\x6f\x7f]"),
)
# The prefixes VEX, in two and three bytes, EVEX and XOP
_PREFIXES = (
    re.compile(rb"\xc5(?=[\xc0-\xff])"),
    re.compile(rb"\xc4(?=[\x41-\x43\x61-\x63\xa1-\xa3\xc1-\xc3\xe1-\xe3])"),
    re.compile(
        rb"\x62(?=[\x61\x62\x71\x72\xb1-\xb3\xd1-\xd3\xe1-\xe3\xf1-\xf3]."
        rb"[\x08\x09\x18\x28\x29\x38\x48\x49\x58\x89\xa9\xc9])",
        re.S,
    ),
    re.compile(rb"\x8f(?=[\xc8\xc9\xe8\xe9])"),
)
_CPUID = re.compile(rb"\x0f\xa2")
# The static builds of libstdc++ and of CUDA's runtime have `cpuid` in these functions, for their own ends.
_NO_CHOICE = re.compile(rb"13random_device|^libcudart_static_")
# Functions and variables of other libraries that say what the processor has
_ASKING_NAMES = re.compile(rb"(?i)cpu_?(info|model|feature|capab|supports)|x86_get_cpu|checkHardwareSupport")


class X86Code:
    """The code of one x86-64 ELF file."""

    def __init__(self, reader: ElfReader) -> None:
        self._reader = reader
        self._starts: dict[range, set[int]] = {}  # of each disassembled function's instructions

    def uses_avx(self) -> bool | None:
        """Whether any of its code is for AVX or later. None if it has no table of functions to tell by."""
        moves = sorted(place for pattern in _MOVES for place in self._find(pattern))
        places = [place for place, following in itertools.pairwise(moves) if following - place < _NEAR]
        if places and not self._functions:
            return None
        return any(map(self._is_instruction, places))

    def asks_processor(self) -> bool:
        """Whether it may choose its code at run time: it has `cpuid`, or links something that has."""
        if places := list(filter(self._is_instruction, self._find(_CPUID))):
            others = [addresses for addresses, name in self._reader.functions() if _NO_CHOICE.search(name)]
            if not all(any(place in each for each in others) for place in places):
                return True
        # Parsing the symbols is slow, so their strings are searched first.
        imports = self._reader.image().imports if _ASKING_NAMES.search(self._reader.dynamic_strings) else ()
        return any(_ASKING_NAMES.search(os.fsencode(each.name)) for each in imports)

    def instruction_sets(self) -> tuple[str, ...]:
        """Name each set of which it has an instruction."""
        found: set[str | None] = {None}
        sets: dict[object, str | None] = {}
        disassembler = _disassembler(detail=True)
        for place in (place for pattern in _PREFIXES for place in self._find(pattern)):
            code = self._reader.read(place, _LONGEST)
            opcode = _opcode_of(code)
            name = sets[opcode] = sets.get(opcode) or _set_of(code, disassembler)
            if name not in found and self._is_instruction(place):
                found.add(name)
        return tuple(name for name in _NAMES.values() if name in found)

    def _find(self, pattern: re.Pattern[bytes]) -> Iterator[int]:
        return self._reader.find_in_code(pattern)

    @functools.cached_property
    def _functions(self) -> list[range]:
        return self._reader.unwound_functions()

    def _is_instruction(self, address: int) -> bool:
        """Whether an instruction starts at the address, if its function is read from the start."""
        index = bisect.bisect_right(self._functions, address, key=lambda each: each.start) - 1
        if index < 0 or address not in (function := self._functions[index]):
            return False
        if function not in self._starts:
            code = self._reader.read(function.start, len(function))
            ends = (start + size for start, size, *_ in _disassembler().disasm_lite(code, function.start))
            self._starts[function] = {function.start, *ends}
        return address in self._starts[function]


def instruction_set_at(path: str, address: int) -> str | None:
    """Name the set of the instruction at an address in a file. None for the baseline, and if unknown."""
    with suppress(OSError, UnreadableError), open_binary(path, FileKind.ELF) as reader:
        if reader.architecture == "x86-64":
            code = reader.read(address, _LONGEST)
            unnamed = "an extension of AVX" if code.startswith(_LONG_VEX) else None
            return _set_of(code, _disassembler(detail=True)) or unnamed
    return None


def _opcode_of(code: bytes) -> object:
    """Give what decides the set of an instruction with one of the prefixes: all but its operands' numbers."""
    first, second, third, fourth, fifth = code[:5].ljust(5, b"\0")
    if first == _SHORT_VEX:
        return second & 0x07, third, fourth >= _REGISTERS
    return first, second & 0x1F, third & 0x87, fourth, fifth >= _REGISTERS


def _set_of(code: bytes, disassembler: capstone.Cs) -> str | None:
    if code.startswith(_EVEX):
        return _NAMES["avx512"]
    for instruction in disassembler.disasm(code, 0, count=1):
        if re.fullmatch(r"vfn?m\w+(132|213|231)[ps][sd]", instruction.mnemonic):  # capstone gives no group.
            return _NAMES["fma"]
        groups = set(map(instruction.group_name, instruction.groups))
        return next((name for group, name in reversed(_NAMES.items()) if group in groups), None)
    return None


def _disassembler(detail: bool = False) -> capstone.Cs:
    """Make a new one, because threads cannot share it."""
    import capstone  # It takes 50 ms, and most libraries do without.

    made = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    made.detail = detail
    return made
