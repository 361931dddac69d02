"""Passing large arrays between two processes through a file that both map. A pipe is ten times as slow."""

import mmap
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SMALLEST = 1 << 16  # bytes of an array that is worth sharing
_SMALLEST_TO_SPLIT = 1 << 22  # between two threads
_ALIGNMENT = 4096


class Shared(NamedTuple):
    """Stands for an array in a message."""

    offset: int
    dtype: str
    shape: tuple[int, ...]


def is_large(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.nbytes >= _SMALLEST and value.dtype.kind in "biufc"


class SharedArrays:
    """One direction. What is put in stays there until the next `put`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._memory = memoryview(b"")
        self._helper = ThreadPoolExecutor(1, "ortintrospect-copy")  # Its thread starts on first use.

    def put(self, values: Iterable[object]) -> list[object]:
        """The values, with each large array replaced by its place. If the disk is full, none is."""
        listed, places, end = list(values), {}, 0
        for index, value in enumerate(listed):
            if isinstance(value, np.ndarray) and is_large(value):
                places[index] = value, Shared(end, value.dtype.str, value.shape)
                end += -(-value.nbytes // _ALIGNMENT) * _ALIGNMENT
        if end > len(self._memory) and not self._grow(end):
            return listed
        for index, (array, place) in places.items():
            self._copy(self.view(place), array)
            listed[index] = place
        return listed

    def view(self, place: Shared) -> NDArray[Any]:
        size = int(np.prod(place.shape)) * np.dtype(place.dtype).itemsize
        if place.offset + size > len(self._memory):
            self._map()
        return np.ndarray(place.shape, place.dtype, self._memory, place.offset)

    def take(self, place: Shared) -> NDArray[Any]:
        """As an array with memory of its own."""
        array = np.empty(place.shape, place.dtype)
        self._copy(array, self.view(place))
        return array

    def close(self) -> None:
        self._helper.shutdown(wait=False)
        self._memory = memoryview(b"")

    def _grow(self, size: int) -> bool:
        """With real zeros: where a sparse file meets a full disk, writing to its mapping ends the process."""
        with suppress(OSError):
            with open(self.path, "ab") as file:
                file.write(bytes(max(size - file.tell(), 0)))
            self._map()
        return size <= len(self._memory)

    def _map(self) -> None:
        with open(self.path, "r+b") as file:
            self._memory = memoryview(mmap.mmap(file.fileno(), 0))

    def _copy(self, target: NDArray[Any], source: NDArray[Any]) -> None:
        """One core cannot use all of the memory's bandwidth, and the other process is waiting."""
        if source.nbytes >= _SMALLEST_TO_SPLIT and source.flags.c_contiguous:
            target, source, half = target.reshape(-1), source.reshape(-1), source.size // 2
            with suppress(RuntimeError):  # No thread can be started.
                other = self._helper.submit(np.copyto, target[half:], source[half:])
                np.copyto(target[:half], source[:half])
                other.result()
                return
        np.copyto(target, source)
