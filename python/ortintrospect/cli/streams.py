"""The standard streams of a command: what happens when one is closed, is full or loses its reader."""

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING

from ortintrospect.errors import Error

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class ReaderGoneError(Exception):
    """The reader of stdout has gone, as `head` does. It is no OSError, which click would make status 1."""


class _Stdout(io.FileIO):
    """Raises at the first failure only, so that the flush at exit stays quiet."""

    has_failed = False

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            while (written := len(memoryview(data)) if self.has_failed else super().write(data)) is None:
                time.sleep(0.01)  # Whoever shares the pipe has made it non-blocking, and it is full.
            return written
        except OSError as error:
            self.has_failed = True
            if isinstance(error, BrokenPipeError):
                raise ReaderGoneError from None
            why = "it is closed" if sys.__stdout__ is None else error.strerror
            raise Error(f"Cannot write to stdout: {why}.", "Send the output somewhere else.") from None


class _Stderr(io.FileIO):
    """A message that cannot be shown must not change the exit status."""

    def write(self, data: "ReadableBuffer", /) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(memoryview(data))


@contextmanager
def checked_streams() -> Iterator[None]:
    """Replace stdout and stderr, inside the block, with streams that handle a failed write."""
    # A closed stream gets a descriptor that refuses writes, so that no file of ours can take its number.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(descriptor)
    with ExitStack() as stack:
        if _is_plain(sys.stdout, sys.__stdout__):
            stack.enter_context(redirect_stdout(_as_text(_Stdout(1, "w", closefd=False), sys.stdout)))
        if _is_plain(sys.stderr, sys.__stderr__):
            stack.enter_context(redirect_stderr(_as_text(_Stderr(2, "w", closefd=False), sys.stderr)))
        yield


def _is_plain(stream: object, original: object) -> bool:
    """Not a stream of a program that embeds us, nor a console that takes text through calls of its own."""
    buffer = getattr(stream, "buffer", None)
    return stream is original and isinstance(getattr(buffer, "raw", buffer), io.FileIO | None)


def _as_text(raw: io.FileIO, original: object) -> io.TextIOWrapper:
    """Each line goes out at once, so that stdout, stderr and `--junit /dev/stdout` stay in order."""
    encoding = getattr(original, "encoding", None)
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True)
