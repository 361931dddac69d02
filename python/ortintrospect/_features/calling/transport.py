"""The caller's side of the files through which large inputs go to a worker, and large results come back.

A result is not copied again: it is a copy-on-write mapping of its file. That file serves a later call only
once nothing refers to the result.
"""

import itertools
import mmap
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ortintrospect._process import Shared, SharedFile
from ortintrospect._util import file_calls, remove_quietly

# Each mapping takes a descriptor, so while this many are in use, further results are copied.
_MOST_HELD = 3 if file_calls.CAN_REMOVE_MAPPED_FILES else 0

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork)


class _Loan(NamedTuple):
    mapping: "weakref.ref[mmap.mmap]"
    forks: int  # how many there had been when it was made


class Transport:
    """`folder` is the worker's, and goes when the worker does. The results outlive it."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        # A worker keeps its mappings by path, so no path of an earlier transport may come again.
        prefix = os.path.join(folder, os.urandom(6).hex())
        self.inputs_path = f"{prefix}-inputs"
        self._inputs = SharedFile(self.inputs_path)
        self._paths = (f"{prefix}-results-{number}" for number in itertools.count())
        self._free: list[str] = []
        self._loans: dict[str, _Loan] = {}

    def send(self, feeds: Mapping[str, object]) -> dict[str, object]:
        return dict(zip(feeds, self._inputs.put(feeds.values()), strict=True))

    def results_path(self) -> str:
        """A file that no result uses."""
        for path, loan in list(self._loans.items()):
            if loan.mapping() is None:
                del self._loans[path]
                if loan.forks == _forks:
                    self._free.append(path)
                else:  # A fork of this process may still use the result.
                    remove_quietly(path)
        if not self._free:
            self._free.append(next(self._paths))
        return self._free[-1]

    def receive(self, path: str, outputs: Sequence[object]) -> list[Any]:
        if not any(isinstance(each, Shared) for each in outputs):
            return list(outputs)
        with open(path, "rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        if len(self._loans) >= _MOST_HELD:
            return [each.within(memory).copy() if isinstance(each, Shared) else each for each in outputs]
        self._free.remove(path)
        self._loans[path] = _Loan(weakref.ref(memory), _forks)
        return [each.within(memory) if isinstance(each, Shared) else each for each in outputs]
