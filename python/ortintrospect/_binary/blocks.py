"""Dividing a library's functions into basic blocks, and reading the constants that each block tests for.

A breakpoint on data would change that data. So a block is found only by following branches from the start
of a function, and never by guessing.
"""

import itertools
import re
import struct
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import capstone

from ortintrospect._binary.elf import ElfReader
from ortintrospect._binary.formats import open_binary
from ortintrospect._binary.image import UnreadableError
from ortintrospect._binary.kinds import FileKind

_Instruction = tuple[int, int, str, str]  # its address, size, mnemonic and operands

_LARGEST_FUNCTION = 1 << 18  # bytes. A larger one is generated code, and counts as one block.
_MOST_CASES = 512
_TABLE_REACH, _LONGEST_TEXT = 96, 32  # bytes
_NUMBER = re.compile(r"(?:^|, )#?(-?(?:0x[\da-f]+|\d+))(?:, lsl #(\d+))?$")  # as the last operand
_RELATIVE_ADDRESS = re.compile(r"\[rip ([+-]) (\w+)\]")
_TEXT = re.compile(rb"[ -~\x80-\xff]+(?=\0)")


class _InstructionSet(NamedTuple):
    capstone: tuple[int, int]  # its architecture and mode
    branches: tuple[str, ...]  # how the mnemonics of conditional branches start
    jumps: tuple[str, ...]
    stops: tuple[str, ...]
    tests: tuple[str, ...]  # Their last operand may be a number that is tested for.


_INSTRUCTION_SETS = {
    "x86-64": _InstructionSet(
        (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        branches=("j",),
        jumps=("jmp", "notrack jmp", "bnd jmp"),
        stops=("ret", "repz ret", "bnd ret", "ud2", "hlt", "int3"),
        tests=("cmp", "sub", "xor", "movabs"),
    ),
    "aarch64": _InstructionSet(
        (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
        branches=("b.", "cbz", "cbnz", "tbz", "tbnz"),
        jumps=("b", "br"),
        stops=("ret", "retaa", "retab", "brk", "udf"),
        tests=("cmp", "mov", "movk"),
    ),
}


class BasicBlock(NamedTuple):
    """Instructions that always run together."""

    successors: tuple[int, ...] = ()  # the blocks of the same function that may come next
    numbers: tuple[int, ...] = ()  # that it compares with
    texts: tuple[bytes, ...] = ()  # the C strings whose address it takes


class MachineCode:
    """The code of one library. A function is disassembled when it is first asked for, by any thread."""

    def __init__(self, path: str, architecture: str, functions: Sequence[range]) -> None:
        self._path, self._set = path, _INSTRUCTION_SETS[architecture]
        self._disassembler, self._lock = capstone.Cs(*self._set.capstone), threading.Lock()
        self._blocks: dict[int, dict[int, BasicBlock]] = {}
        self.functions = {each.start: each for each in functions}

    def blocks_of(self, start: int) -> dict[int, BasicBlock]:
        """Give a function's blocks by their addresses. Those that only an exception leads to are left out."""
        with self._lock:
            if start not in self._blocks:
                self._blocks[start] = self._divide(self.functions[start]) or {start: BasicBlock()}
            return self._blocks[start]

    def _divide(self, function: range) -> dict[int, BasicBlock]:
        with suppress(OSError, UnreadableError), open_binary(self._path, FileKind.ELF) as reader:
            if len(function) <= _LARGEST_FUNCTION:
                return _Function(function, reader, self._set, self._disassembler).blocks()
        return {}


def read_code(path: str) -> MachineCode | None:
    """Find a library's functions. Returns None unless it is x86-64 or aarch64 ELF with unwinding data."""
    with suppress(OSError, UnreadableError), open_binary(path, FileKind.ELF) as reader:
        if reader.architecture in _INSTRUCTION_SETS and (functions := reader.unwound_functions()):
            return MachineCode(path, reader.architecture, [each for each in functions if each])
    return None


class _Function:
    """The instructions of one function."""

    def __init__(
        self, addresses: range, reader: ElfReader, instruction_set: _InstructionSet, disassembler: capstone.Cs
    ) -> None:
        self._addresses, self._reader = addresses, reader
        self._set, self._disassembler = instruction_set, disassembler
        self._instructions: dict[int, _Instruction] = {}
        self._exits: dict[int, list[int]] = {}  # for each instruction that ends a block, where it may lead
        self._starts = {addresses.start}

    def blocks(self) -> dict[int, BasicBlock]:
        """Follow all branches from its start, and give the blocks that they lead to."""
        waiting, followed = [self._addresses.start], set[int]()
        while waiting:
            if (address := waiting.pop()) not in self._instructions:
                self._disassemble_from(address)
            while address in self._instructions and address not in followed:
                followed.add(address)
                if (targets := self._targets(self._instructions[address])) is None:
                    address += self._instructions[address][1]
                    continue
                self._exits[address] = targets
                inside = [each for each in targets if each in self._addresses]
                waiting += inside
                self._starts.update(inside)
        self._starts &= followed
        self._starts -= {each for each in self._starts if self._is_inside_another(each, followed)}
        return {start: self._block(start) for start in sorted(self._starts)}

    def _disassemble_from(self, address: int) -> None:
        """Disassemble up to the function's end, to data, or to an instruction that capstone does not know."""
        code = self._reader.read(address, self._addresses.stop - address)
        for instruction in self._disassembler.disasm_lite(code, address):
            self._instructions.setdefault(instruction[0], instruction)

    def _is_inside_another(self, address: int, followed: set[int]) -> bool:
        """Whether it is the second byte of another instruction, as when code jumps over a `lock` prefix."""
        return address - 1 in followed and self._instructions[address - 1][1] > 1

    def _targets(self, instruction: _Instruction) -> list[int] | None:
        """List where a branch may lead. Returns None for any other instruction."""
        address, size, mnemonic, operands = instruction
        if mnemonic in self._set.stops:
            return []
        if mnemonic in self._set.jumps:
            target = _last_number(operands)
            return self._cases(address) if target is None else [target]
        if mnemonic.startswith(self._set.branches):
            return [address + size, _last_number(operands) or 0]
        return None

    def _cases(self, jump: int) -> list[int]:
        """Read the table of a switch on x86-64, whose address is taken shortly before the jump."""
        earlier = filter(None, map(self._instructions.get, range(jump - 1, jump - _TABLE_REACH, -1)))
        for table in filter(None, map(_address_taken, earlier)):
            entries = self._reader.read(table, 4 * _MOST_CASES)
            targets = (table + offset for (offset,) in struct.iter_unpack("<i", entries[: len(entries) & ~3]))
            if cases := list(itertools.takewhile(self._instructions.__contains__, targets)):
                return list(dict.fromkeys(cases))
        return []

    def _block(self, start: int) -> BasicBlock:
        members = [self._instructions[start]]
        while (targets := self._exits.get(members[-1][0])) is None:
            following = members[-1][0] + members[-1][1]
            if following in self._starts or following not in self._instructions:
                targets = [following]
                break
            members.append(self._instructions[following])
        places = filter(None, map(_address_taken, members))
        texts = filter(None, (_TEXT.match(self._reader.read(place, _LONGEST_TEXT)) for place in places))
        successors = tuple(each for each in targets if each in self._starts)
        return BasicBlock(successors, self._numbers(members), tuple(each[0] for each in texts))

    def _numbers(self, members: Sequence[_Instruction]) -> tuple[int, ...]:
        numbers: list[int] = []
        for _, _, mnemonic, operands in members:
            if (
                mnemonic in self._set.tests
                and "sp" not in operands[:3]
                and (found := _NUMBER.search(operands))
            ):
                number = int(found[1], 0) << int(found[2] or 0)
                # aarch64 builds a wide number in steps of 16 bits.
                numbers.append(number | numbers.pop() if mnemonic == "movk" and numbers else number)
        return tuple(numbers)


def _last_number(operands: str) -> int | None:
    found = _NUMBER.search(operands)
    return int(found[1], 0) if found else None


def _address_taken(instruction: _Instruction) -> int | None:
    """Give the address that `lea` takes from the instruction's own, on x86-64."""
    address, size, mnemonic, operands = instruction
    found = _RELATIVE_ADDRESS.search(operands) if mnemonic == "lea" else None
    return address + size + int(found[1] + found[2], 0) if found else None
