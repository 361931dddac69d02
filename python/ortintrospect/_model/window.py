"""Reading parts of a large file through a small buffer.

The file is not mapped: a mapping counts against memory limits, and kills us if the file shrinks.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from ortintrospect._util import StrPath, reading
from ortintrospect.errors import MissingFileError, ModelError
from ortintrospect.values import Value

LOOKAHEAD = 20  # bytes that `buffer` always holds past the place last asked for
_BUFFER = 16 * 1024
_KEPT = 256  # the largest stored value that is held in memory


class MalformedError(Exception):
    """The bytes do not follow the format."""


class Origin(NamedTuple):
    """A file as it was when it was read, or bytes that were given in its place."""

    path: str  # absolute; for bytes, only a name
    size: int
    modified: int
    content: bytes | None = None
    is_temporary: bool = False  # The model was given as bytes, and `path` is our copy of them.

    @property
    def folder(self) -> str | None:
        """The folder in which its external data is. None for bytes."""
        return os.path.dirname(self.path) or None

    def __repr__(self) -> str:
        return f"<Origin {self.path!r}: {self.size:,} bytes>"


class Window:
    """Random access to an open file, or to bytes. `buffer` holds the part that starts at `base`."""

    def __init__(self, source: BinaryIO | bytes, path: str) -> None:
        self.path = path
        self._source = source
        if isinstance(source, bytes):
            self.origin = Origin(path, len(source), 0, source)
        else:
            status = os.fstat(source.fileno())
            self.origin = Origin(path, status.st_size, status.st_mtime_ns)
        self.size = self.origin.size
        self.move(0)

    def move(self, start: int) -> None:
        self.base, self._end = start, min(start + _BUFFER, self.size)
        self.buffer = self._fetch(start, self._end)
        if start + _BUFFER >= self.size:
            self.buffer += bytes(LOOKAHEAD)

    def read(self, start: int, end: int) -> bytes:
        if not self.base <= start <= end <= self._end:
            if not 0 <= start <= end <= self.size:
                raise MalformedError(f"it points to byte {start:,}, outside the file")
            if end - start > _BUFFER // 2:
                return self._fetch(start, end)
            self.move(start)
        return self.buffer[start - self.base : end - self.base]

    def text(self, start: int, end: int) -> str:
        if (base := self.base) <= start <= end <= self._end:  # This saves a call for each name in a model.
            return self.buffer[start - base : end - base].decode("utf-8", "surrogateescape")
        return self.read(start, end).decode("utf-8", "surrogateescape")

    def store(self, decode: Decoder, start: int, end: int) -> Stored:
        """Put off decoding some bytes until they are asked for."""
        if end - start <= _KEPT:
            return Stored(decode, self.origin, 0, end - start, self.read(start, end))
        return Stored(decode, self.origin, start, end)

    def _fetch(self, start: int, end: int) -> bytes:
        if isinstance(self._source, bytes):
            return self._source[start:end]
        try:
            self._source.seek(start)
            data = self._source.read(end - start)
        except OSError as error:
            raise ModelError(f"Cannot read {self.path}: {error.strerror}.", "Check the disk.") from None
        if len(data) < end - start:
            raise _changed(self.path)
        return data


Decoder = Callable[[Window, int, int], Value]


@dataclass(frozen=True, slots=True, repr=False)
class Stored:
    """A value that is decoded on request: from `kept` if it is small, otherwise from the file."""

    decode: Decoder
    origin: Origin
    start: int
    end: int
    kept: bytes | None = None

    def load(self) -> Value:
        try:
            if self.kept is not None:
                return self.decode(Window(self.kept, self.origin.path), self.start, self.end)
            with reopened(self.origin) as window:
                return self.decode(window, self.start, self.end)
        except MalformedError as error:
            raise ModelError(f"{self.origin.path} is damaged: {error}.", "Export it again.") from None

    def __repr__(self) -> str:
        return "<stored>"


@contextmanager
def opened(path: StrPath) -> Iterator[Window]:
    """Open a regular file, or say why that is not possible."""
    if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
        what = "a folder" if os.path.isdir(path) else "a pipe or a device"
        raise MissingFileError(f"{os.fspath(path)} is {what}.", "Give the model's file.")
    with reading(path) as file:
        yield Window(file, os.path.abspath(path))


@contextmanager
def reopened(origin: Origin) -> Iterator[Window]:
    """Open a model's file again. Raises `ModelError` if it has changed since it was read."""
    if origin.content is not None:
        yield Window(origin.content, origin.path)
        return
    with opened(origin.path) as window:
        if window.origin != origin._replace(is_temporary=False):
            raise _changed(origin.path)
        yield window


def check_unchanged(origin: Origin) -> None:
    with reopened(origin):
        pass


def _changed(path: str) -> ModelError:
    return ModelError(f"{path} has changed since it was opened.", "Read it again.")
