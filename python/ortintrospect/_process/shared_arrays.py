"""Passing large arrays between two processes through a file that both map, which saves a pipe's copies."""

import math
import mmap
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SMALLEST = 1 << 16  # bytes of an array that is worth sharing
_SMALLEST_TO_SPLIT = 1 << 22  # between two threads
_ALIGNMENT = 4096


class Shared(NamedTuple):
    """An array's place in a `SharedFile`, which a message holds instead of the array."""

    offset: int
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def within(self, memory: mmap.mmap | bytes) -> NDArray[np.generic]:
        return np.ndarray(self.shape, self.dtype, memory, self.offset)


class SharedFile:
    """A file that two processes map. What is put in stays there until the next `put`."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._memory: mmap.mmap | bytes = b""

    def put(self, values: Iterable[object]) -> list[object]:
        """Copy the large arrays into the file, and replace each by its place. On a full disk, none is."""
        listed, places, end = list(values), {}, 0
        for index, value in enumerate(listed):
            if isinstance(value, np.ndarray) and value.nbytes >= _SMALLEST and not value.dtype.hasobject:
                places[index] = value, Shared(end, value.dtype, value.shape)
                end += math.ceil(value.nbytes / _ALIGNMENT) * _ALIGNMENT
        if end > len(self._memory) and not self._grow(end):
            return listed
        for index, (array, place) in places.items():
            _copy(place.within(self._memory), array)
            listed[index] = place
        return listed

    def view(self, place: Shared) -> NDArray[np.generic]:
        if place.end > len(self._memory):
            self._map()
        return place.within(self._memory)

    def _grow(self, size: int) -> bool:
        """Extend the file with real zeros. A write to a sparse mapping crashes if the disk is full."""
        with suppress(OSError):
            with open(self._path, "ab") as file:
                file.write(bytes(max(size - file.tell(), 0)))
            self._map()
        return size <= len(self._memory)

    def _map(self) -> None:
        with open(self._path, "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)


def _copy(target: NDArray[np.generic], source: NDArray[np.generic]) -> None:
    """Copy an array, a large one in two threads: one core cannot use all of the memory's bandwidth."""
    if source.nbytes >= _SMALLEST_TO_SPLIT and source.flags.c_contiguous:
        target, source, half = target.reshape(-1), source.reshape(-1), source.size // 2
        helper = threading.Thread(target=np.copyto, args=(target[half:], source[half:]))
        with suppress(RuntimeError):  # No thread can be started.
            helper.start()
            np.copyto(target[:half], source[:half])
            helper.join()
            return
    np.copyto(target, source)
