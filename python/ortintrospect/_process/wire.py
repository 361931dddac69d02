"""The messages between our processes, and the shared page that says what a worker is doing."""

from __future__ import annotations

import os

# pickle itself imports re, which would add a fifth to a worker's start-up.
from _pickle import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What the caller sets up for the guardian. The numbers are high, to stay out of a library's way.
DESCRIPTORS = REQUESTS, REPLIES, STAGE, LIFELINE, STATUS = range(100, 105)
STAGE_SIZE = 8192  # holds "stage\0op\0"
_MAGIC = b"\xf5ort"
_HEADER = len(_MAGIC) + 8


class GarbledError(Exception):
    """Something else wrote to our pipe."""


def pack(message: object) -> bytes:
    body = dumps(message, 5)
    return _MAGIC + len(body).to_bytes(8, "little") + body


def send(descriptor: int, message: object) -> None:
    rest = memoryview(pack(message))
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class Inbox:
    """Cuts what is read from a pipe into messages, which are never None."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._buffer = bytearray()

    def fill(self) -> bool:
        """Read once. False at the end of the stream."""
        chunk = os.read(self.descriptor, 1 << 16)
        self._buffer += chunk
        return bool(chunk)

    def take(self) -> Any:
        """The next message, or None if it has not all been read."""
        buffer = self._buffer
        if len(buffer) < _HEADER:
            return None
        if not buffer.startswith(_MAGIC):
            raise GarbledError
        end = _HEADER + int.from_bytes(buffer[len(_MAGIC) : _HEADER], "little")
        if len(buffer) < end:
            return None
        message = loads(buffer[_HEADER:end])
        del buffer[:end]
        return message

    def receive(self) -> Any:
        """Wait for the next message. None at the end of the stream."""
        while (message := self.take()) is None and self.fill():
            pass
        return message


class Pipes:
    """A pipe to read and one to write, which can be taken back if foreign code closes or replaces them.

    The process `keeper` holds an end of each, as its descriptors `kept`.
    """

    def __init__(self, reading: int, writing: int, keeper: int, kept: tuple[int, int]) -> None:
        self.inbox = Inbox(reading)
        self._writing = writing
        self._ends = [
            (ours, os.fstat(ours).st_ino, mode, f"/proc/{keeper}/fd/{theirs}")
            for ours, mode, theirs in zip((reading, writing), (os.O_RDONLY, os.O_WRONLY), kept, strict=True)
        ]

    def send(self, message: object) -> None:
        for descriptor, inode, mode, path in self._ends:
            try:
                intact = os.fstat(descriptor).st_ino == inode
            except OSError:
                intact = False
            if not intact and (opened := os.open(path, mode)) != descriptor:
                os.dup2(opened, descriptor, inheritable=False)
                os.close(opened)
        send(self._writing, message)


def anonymous_file() -> int:
    """Python has memfd_create only if built against a recent glibc, which conda's is not."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("ortintrospect")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def describe_exit(code: int) -> str:
    """`SIGSEGV` for -11, `exit(0)` for 0."""
    if code >= 0:
        return f"exit({code})"
    import signal

    return next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
