"""Dividing a library's functions into basic blocks, and reading the constants that each block tests for.

A breakpoint on data would change that data. So a block is found only by following branches from the start
of a function, and never by guessing.
"""

from __future__ import annotations

import itertools
import re
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ortintrospect._binary.elf import ElfReader
from ortintrospect._binary.formats import open_binary
from ortintrospect._binary.image import UnreadableError
from ortintrospect._binary.kinds import FileKind

if TYPE_CHECKING:
    import capstone

_Instruction = tuple[int, int, str, str]  # its address, size, mnemonic and operands

# Sizes in bytes
_LARGEST_FUNCTION = 1 << 18  # A larger one is generated code, and counts as one block.
_LARGEST_THROWER = 400  # A larger function is taken to return, without a look.
_TABLE_REACH, _LONGEST_TEXT, _STUB_SIZE = 96, 32, 16
_MOST_CASES, _DEEPEST_THROWER = 512, 3
_READS = ("cmp", "mov", "ld")  # how the mnemonics start
_NEVER_RETURNS = re.compile(
    r"abort|_?exit|_*(sig)?longjmp(_chk)?|__(stack_chk|assert|fortify)_fail|_Unwind_Resume|_ZSt9terminatev"
    r"|__cxa_(throw\w*|rethrow|bad_\w+|call_unexpected)|_ZSt\d+(__throw_|rethrow_exception|__glibcxx_assert)\w*"
)
_NUMBER = re.compile(r"(?:^|, )#?(-?(?:0x[\da-f]+|\d+))(?:, lsl #(\d+))?$")  # as the last operand
_RELATIVE_ADDRESS = re.compile(r"\[rip ([+-]) (\w+)\]")
# A read through a register that is not the stack's, on either processor
_FIELD = re.compile(r"\[(?!rsp|rip|sp)\w+(?:(?: \+ |, #)(0x[\da-f]{1,2}|\d))?\](?!, [a-z])")
_PAGE_OFFSET = re.compile(r"\[x16(?:, #(\w+))?\]")
_TEXT = re.compile(rb"[ -~\x80-\xff]+(?=\0)")


class _InstructionSet(NamedTuple):
    """The mnemonics that matter to us, for one processor."""

    capstone: tuple[str, str]  # the names of its architecture and mode there
    branches: tuple[str, ...]  # how those of conditional branches start
    jumps: tuple[str, ...]
    calls: tuple[str, ...]
    returns: tuple[str, ...]
    traps: tuple[str, ...]
    tests: tuple[str, ...]  # Their last operand may be a number that is tested for.


_INSTRUCTION_SETS = {
    "x86-64": _InstructionSet(
        ("CS_ARCH_X86", "CS_MODE_64"),
        branches=("j",),
        jumps=("jmp", "notrack jmp", "bnd jmp"),
        calls=("call", "bnd call"),
        returns=("ret", "repz ret", "bnd ret"),
        traps=("ud2", "hlt", "int3"),
        tests=("cmp", "sub", "xor", "movabs"),
    ),
    "aarch64": _InstructionSet(
        ("CS_ARCH_ARM64", "CS_MODE_ARM"),
        branches=("b.", "cbz", "cbnz", "tbz", "tbnz"),
        jumps=("b", "br"),
        calls=("bl",),
        returns=("ret", "retaa", "retab"),
        traps=("brk", "udf"),
        tests=("cmp", "mov", "movk"),
    ),
}


class BasicBlock(NamedTuple):
    """Instructions that always run together."""

    successors: tuple[int, ...] = ()  # the blocks of the same function that may come next
    numbers: tuple[int, ...] = ()  # that it compares with
    texts: tuple[bytes, ...] = ()  # the C strings whose address it takes
    offsets: tuple[int, ...] = ()  # from a pointer, at which it reads what it may compare with `numbers`
    may_return: bool = True  # False: every way on from it throws or ends the process


class MachineCode:
    """The code of one library. A function is disassembled when it is first asked for, by any thread."""

    def __init__(self, path: str, reader: ElfReader) -> None:
        import capstone  # It takes 50 ms, and only a search for faults needs it.

        self._path, self._set = path, _INSTRUCTION_SETS[reader.architecture]
        self._disassembler = capstone.Cs(*(getattr(capstone, name) for name in self._set.capstone))
        self._lock = threading.Lock()
        self._linked = reader.linked_functions()
        self._blocks: dict[int, dict[int, BasicBlock]] = {}
        self._may_return: dict[int, bool] = {}  # by the address that a call names
        self.functions = {each.start: each for each in reader.unwound_functions() if each}

    def blocks_of(self, start: int) -> dict[int, BasicBlock]:
        """Give a function's blocks by their addresses. Those that only an exception leads to are left out."""
        with self._lock:
            if start not in self._blocks and len(self.functions[start]) <= _LARGEST_FUNCTION:
                with suppress(OSError, UnreadableError), open_binary(self._path, FileKind.ELF) as reader:
                    self._blocks[start] = self._divide(start, reader, depth=0)
            return self._blocks.get(start) or {start: BasicBlock()}

    def _divide(self, start: int, reader: ElfReader, depth: int) -> dict[int, BasicBlock]:
        def may_return(callee: int) -> bool:
            if callee not in self._may_return and depth < _DEEPEST_THROWER:
                self._may_return[callee] = True  # It may call itself.
                self._may_return[callee] = self._callee_may_return(callee, reader, depth + 1)
            return self._may_return.get(callee, True)

        return _Function(self.functions[start], reader, self._set, self._disassembler, may_return).blocks()

    def _callee_may_return(self, address: int, reader: ElfReader, depth: int) -> bool:
        """Whether a call may return. It names a function, a stub of the PLT or a slot of the GOT."""
        slot = address
        if address not in self._linked:
            slot = _slot_of_stub(
                list(self._disassembler.disasm_lite(reader.read(address, _STUB_SIZE), address))
            )
        name, address = self._linked.get(slot, ("", address))
        if _NEVER_RETURNS.fullmatch(name):
            return False
        if not 0 < len(self.functions.get(address, ())) <= _LARGEST_THROWER:
            return True
        return self._divide(address, reader, depth).get(address, BasicBlock()).may_return


def read_code(path: str) -> MachineCode | None:
    """Find a library's functions. Returns None unless it is x86-64 or aarch64 ELF with unwinding data."""
    with suppress(OSError, UnreadableError), open_binary(path, FileKind.ELF) as reader:
        if reader.architecture in _INSTRUCTION_SETS and (code := MachineCode(path, reader)).functions:
            return code
    return None


class _Exit(NamedTuple):
    """What an instruction that ends a block does."""

    targets: Sequence[int]
    may_leave: bool = False  # It may return, or go on in another function that does.


class _Function:
    """The instructions of one function. `may_return` says that of the function at an address."""

    def __init__(
        self,
        addresses: range,
        reader: ElfReader,
        instruction_set: _InstructionSet,
        disassembler: capstone.Cs,
        may_return: Callable[[int], bool],
    ) -> None:
        self._addresses, self._reader, self._may_return = addresses, reader, may_return
        self._set, self._disassembler = instruction_set, disassembler
        self._instructions: dict[int, _Instruction] = {}
        self._exits: dict[int, _Exit] = {}
        self._starts = {addresses.start}

    def blocks(self) -> dict[int, BasicBlock]:
        """Follow all branches from its start, and give the blocks that they lead to."""
        waiting, followed = [self._addresses.start], set[int]()
        while waiting:
            if (address := waiting.pop()) not in self._instructions:
                self._disassemble_from(address)
            while address in self._instructions and address not in followed:
                followed.add(address)
                if (found := self._exit_of(self._instructions[address])) is None:
                    address += self._instructions[address][1]
                    continue
                self._exits[address] = found
                inside = [each for each in found.targets if each in self._addresses]
                waiting += inside
                self._starts.update(inside)
        self._starts &= followed
        self._starts -= {each for each in self._starts if self._is_inside_another(each, followed)}
        return _with_ways_out({start: self._block(start) for start in sorted(self._starts)})

    def _disassemble_from(self, address: int) -> None:
        """Disassemble up to the function's end, to data, or to an instruction that capstone does not know."""
        code = self._reader.read(address, self._addresses.stop - address)
        for instruction in self._disassembler.disasm_lite(code, address):
            self._instructions.setdefault(instruction[0], instruction)

    def _is_inside_another(self, address: int, followed: set[int]) -> bool:
        """Whether it is the second byte of another instruction, as when code jumps over a `lock` prefix."""
        return address - 1 in followed and self._instructions[address - 1][1] > 1

    def _exit_of(self, instruction: _Instruction) -> _Exit | None:
        """Say where an instruction may lead. Returns None if that is just the next one."""
        address, size, mnemonic, operands = instruction
        if mnemonic in self._set.calls:
            callee = _last_number(operands) or _relative_address(instruction)
            return None if callee is None or self._may_return(callee) else _Exit([])
        if mnemonic in self._set.returns or mnemonic in self._set.traps:
            return _Exit([], may_leave=mnemonic in self._set.returns)
        if mnemonic in self._set.jumps:
            if (target := _last_number(operands)) is None:
                return _Exit(cases := self._cases(address), may_leave=not cases)
            return _Exit([target], may_leave=target not in self._addresses and self._may_return(target))
        if mnemonic.startswith(self._set.branches):
            return _Exit([address + size, _last_number(operands) or 0])
        return None

    def _cases(self, jump: int) -> list[int]:
        """Read the table of a switch on x86-64, whose address is taken shortly before the jump."""
        earlier = filter(None, map(self._instructions.get, range(jump - 1, jump - _TABLE_REACH, -1)))
        for table in _addresses_taken(list(earlier)):
            entries = self._reader.read(table, 4 * _MOST_CASES)
            targets = (table + offset for (offset,) in struct.iter_unpack("<i", entries[: len(entries) & ~3]))
            if cases := list(itertools.takewhile(self._instructions.__contains__, targets)):
                return list(dict.fromkeys(cases))
        return []

    def _block(self, start: int) -> BasicBlock:
        """Read one block. Its `may_return` says only whether the block itself leaves the function."""
        members = [self._instructions[start]]
        while (found := self._exits.get(members[-1][0])) is None:
            following = members[-1][0] + members[-1][1]
            if following in self._starts or following not in self._instructions:
                # At the function's end, a call that never returns has come last.
                found = _Exit(
                    [following], may_leave=following in self._addresses and following not in self._starts
                )
                break
            members.append(self._instructions[following])
        texts = (_TEXT.match(self._reader.read(place, _LONGEST_TEXT)) for place in _addresses_taken(members))
        successors = tuple(each for each in found.targets if each in self._starts)
        numbers = self._numbers(members)
        reads = (_FIELD.search(each[3]) for each in members if numbers and each[2].startswith(_READS))
        offsets = dict.fromkeys(int(each[1] or "0", 0) for each in reads if each)
        return BasicBlock(
            successors, numbers, tuple(each[0] for each in texts if each), tuple(offsets), found.may_leave
        )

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


def _with_ways_out(blocks: dict[int, BasicBlock]) -> dict[int, BasicBlock]:
    """Set `may_return` on each block that leads to one that has it."""
    predecessors: dict[int, list[int]] = {start: [] for start in blocks}
    for start, block in blocks.items():
        for successor in block.successors:
            predecessors[successor].append(start)
    waiting = [start for start, block in blocks.items() if block.may_return]
    while waiting:
        for start in predecessors[waiting.pop()]:
            if not blocks[start].may_return:
                blocks[start] = blocks[start]._replace(may_return=True)
                waiting.append(start)
    return blocks


def _last_number(operands: str) -> int | None:
    found = _NUMBER.search(operands)
    return int(found[1], 0) if found else None


def _relative_address(instruction: _Instruction) -> int | None:
    """Give the address that an x86-64 instruction names by its distance from the next."""
    address, size, _, operands = instruction
    found = _RELATIVE_ADDRESS.search(operands)
    return address + size + int(found[1] + found[2], 0) if found else None


def _addresses_taken(instructions: Sequence[_Instruction]) -> list[int]:
    return list(filter(None, (_relative_address(each) for each in instructions if each[2] == "lea")))


def _slot_of_stub(instructions: Sequence[_Instruction]) -> int:
    """Give the slot in the GOT through which a stub of the PLT jumps, or 0 if this is no stub."""
    first, second, *_ = [each for each in instructions if each[2] not in ("endbr64", "bti")] + [
        (0, 0, "", "")
    ] * 2
    if first[2].endswith("jmp"):
        return _relative_address(first) or 0
    offset = _PAGE_OFFSET.search(second[3]) if (first[2], second[2]) == ("adrp", "ldr") else None
    return (_last_number(first[3]) or 0) + int(offset[1] or "0", 0) if offset else 0
