"""Which basic blocks of a library one kernel has reached, and what guards those that it has not.

At first only each function's start has a breakpoint. A function's other blocks get one when it has been
entered, so only the code that a kernel uses is ever disassembled.
"""

import itertools
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ortintrospect._binary import BasicBlock, MachineCode


class Clues(NamedTuple):
    """The constants that decide whether the code takes a branch that it has never taken."""

    numbers: tuple[int, ...] = ()
    texts: tuple[bytes, ...] = ()
    fields: tuple[tuple[int, int], ...] = ()  # an offset, perhaps in an input, and a number looked for there


class Coverage:
    """The blocks of the functions that a kernel's constructor and its runs have entered."""

    def __init__(self, code: MachineCode) -> None:
        self._code, self._lock = code, threading.Lock()
        self._wanted = list(code.functions)  # every address that was ever to get a breakpoint, in order
        self._ignored: set[int] = set()
        self.blocks: dict[int, BasicBlock] = {}
        self.reached: set[int] = set()

    def breakpoints(self, since: int) -> tuple[list[int], int]:
        """List the breakpoints that a process lacks, and give its next `since`. A new process has 0."""
        with self._lock:
            wanted = self._wanted[since:]
            lacking = [each for each in wanted if each not in self.reached and each not in self._ignored]
            return lacking, len(self._wanted)

    def ignore(self, hits: Iterable[int]) -> None:
        """Leave out functions that run for every model, like those that give each op's name."""
        self._ignored.update(hits)

    def not_reached(self, hits: Iterable[int]) -> list[int]:
        """Leave out the hits that another worker has had first."""
        return [each for each in hits if each not in self.reached]

    def add(self, hits: Iterable[int]) -> bool:
        """Note the breakpoints that were hit. Returns whether a new function has more to be set."""
        with self._lock:
            known = len(self._wanted)
            for address in hits:
                if address in self._code.functions and address not in self.reached:
                    self.blocks |= (blocks := self._code.blocks_of(address))
                    self._wanted += (each for each in blocks if each != address)
                self.reached.add(address)
            return len(self._wanted) > known

    def clues(self, addresses: Iterable[int]) -> Clues:
        """Collect the constants of those of these blocks that lead to one that was never reached."""
        blocks = [self.blocks[address] for address in addresses]
        undecided = [block for block in blocks if not self.reached.issuperset(block.successors)]
        numbers = dict.fromkeys(number for block in undecided for number in block.numbers)
        # A word may be put into a table long before anything is compared with it.
        texts = dict.fromkeys(text for block in (*undecided, *blocks) for text in block.texts)
        fields = dict.fromkeys(
            each for block in undecided for each in itertools.product(block.offsets, block.numbers)
        )
        return Clues(tuple(numbers), tuple(texts), tuple(fields))

    def count(self) -> tuple[int, int]:
        """Count all blocks, and those that were reached. Those that only lead to a throw are left out.

        Most of them handle an error of ORT's API or a lack of memory, which no input causes.
        """
        counted = {address for address, block in self.blocks.items() if block.may_return}
        return len(counted), len(counted & self.reached)

    def unreached_pieces(self) -> list[tuple[int, int]]:
        """Give the address and the number of blocks of each stretch that never ran, the largest first."""
        seen = self.reached | {address for address, block in self.blocks.items() if not block.may_return}
        edges = (each for address in sorted(self.reached) for each in self.blocks[address].successors)
        pieces = [(start, len(list(self._walk(start, seen)))) for start in edges if start not in seen]
        return sorted(pieces, key=lambda piece: -piece[1])

    def _walk(self, start: int, seen: set[int]) -> Iterator[int]:
        waiting = [start]
        while waiting:
            if (address := waiting.pop()) not in seen:
                seen.add(address)
                waiting += self.blocks[address].successors
                yield address
