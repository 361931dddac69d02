"""The two ends of the connection to a process that serves requests, and the messages between them.

The parent holds a `Host`, and the process itself a `Channel`. Each backend implements both.
"""

import os
import pickle
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import cast

from ortintrospect import limits
from ortintrospect._process.requests.base import Cause, Ending, Message, Progress, R, Reply, Request
from ortintrospect._util import decode
from ortintrospect.errors import Error, Stage, WorkerError

# The page is a file that the process maps, so what it holds outlives a crash. csrc/page.h has its layout.
PAGE_SIZE = 2 << 20
_FIELD_SIZE = 4096
_TRIAL = (2 * _FIELD_SIZE, 8)  # where the journal has the number of the present trial

CHUNK = 1 << 16  # bytes that are read from a pipe at once
POLL_SECONDS = 0.05
_START_SECONDS = 60.0  # Starting Python is not the foreign code's time.
_MAGIC = b"\xf5ort"
_HEADER = len(_MAGIC) + 8
# Starting makes many objects and no garbage. `Server.serve` turns the collector on again.
_BOOT = """import gc, sys
gc.disable()
sys.path[:] = sys.argv[4:]
from ortintrospect._worker.{} import main
main(*sys.argv[1:4])"""


def python_arguments(module: str, role: str, address: str, scratch: str) -> list[str]:
    """Give the arguments with which Python calls `main` in a module of `_worker`, on our `sys.path`."""
    return ["-u", "-c", _BOOT.format(module), role, address, scratch, *map(str, sys.path)]


def child_environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {**os.environ, "ORT_DISABLE_TELEMETRY": "1", **variables}


class StrayWriteError(Exception):
    """Something else wrote to our stream."""


def pack_message(message: object) -> bytes:
    """Pickle a message, after a header by which the reader finds its end and notices foreign bytes."""
    body = pickle.dumps(message, 5)
    return _MAGIC + len(body).to_bytes(8, "little") + body


def take_message(buffer: bytearray) -> object:
    """Remove the first message from `buffer`. Returns None if it has not all arrived."""
    if len(buffer) < _HEADER:
        return None
    if not buffer.startswith(_MAGIC):
        raise StrayWriteError
    end = _HEADER + int.from_bytes(buffer[len(_MAGIC) : _HEADER], "little")
    if len(buffer) < end:
        return None
    message = pickle.loads(buffer[_HEADER:end])
    del buffer[:end]
    return message


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class Channel(ABC):
    """A process's connection to its host."""

    page: int  # the descriptor of its page
    # The first and the last of the descriptors that lead to the host, where their numbers are fixed.
    descriptors = (0, 0)

    def recover_from(self, thread: int) -> None:
        """From now on, recover closed descriptors from this thread's copies, and not from the host's."""
        raise NotImplementedError

    @abstractmethod
    def receive(self) -> Request[object] | None:
        """Wait for a request. Returns None when the host has gone."""

    @abstractmethod
    def send(self, kind: Reply, payload: object = None) -> None: ...


class Host(AbstractContextManager["Host"]):
    """A process that serves one request at a time, until it is closed or ends.

    It takes no request before the whole reply to the last has been read. So after an interruption at any
    point, no reply can pass for another request's.
    """

    page: int

    def __init__(self) -> None:
        self.has_started = False
        self.pending: Request[object] | None = None  # the request whose reply has not been read
        self.printed = bytearray()  # the end of what it wrote to stdout and stderr
        self._peeked: Message | Ending | None = None

    def submit(self, request: Request[object]) -> None:
        """Send a request. This is the first half of `call`, for a caller with something to do meanwhile."""
        if self.pending is not None:
            raise WorkerError(
                "A worker is still busy with a request that was interrupted.", "Start a new one."
            )
        self.pending = request
        self._send(request)

    def call(self, request: Request[R], timeout: float) -> R | Ending:
        """Send a request, and wait for its `result`."""
        self.submit(request)
        return self.result(request, timeout)

    def call_trials(
        self,
        request: Request[R],
        seconds: float,
        wall_seconds: float,
        on_poll: Callable[[], None] | None = None,
    ) -> R | Ending:
        """Send a request that runs trials, and give each of those its own time limit.

        A trial has `seconds`, not counting its waits for a processor, and `wall_seconds` by the clock.
        """
        self.submit(request)
        trial, looked = b"", time.monotonic()
        started = charged = used = 0.0
        while (message := self._receive(min(POLL_SECONDS, seconds))) is None:
            now, (processor_time, is_runnable) = time.monotonic(), self._usage()
            if trial != (trial := self._read_page(*_TRIAL)):
                started, charged = now, 0.0
            else:
                charged += min(now - looked, processor_time - used) if is_runnable else now - looked
            looked, used = now, processor_time
            if on_poll:
                on_poll()
            if charged >= seconds or now - started >= wall_seconds:
                message = self._ending(Cause.TIMEOUT, "timeout")
                break
        self._peeked = message
        return self.result(request, wall_seconds)

    def result(
        self,
        request: Request[R],
        timeout: float,
        on_progress: Callable[[Progress | None], None] | None = None,
    ) -> R | Ending:
        """Wait for the submitted `request`, at most `timeout` seconds from its last sign of progress.

        An `Error` that it raised is raised here. After an `Ending`, only the page and the output are left.
        """
        assert request is self.pending
        while True:
            message = self._peeked or self._receive(timeout if self.has_started else _START_SECONDS)
            message, self._peeked = message or self._ending(Cause.TIMEOUT, "timeout"), None
            if isinstance(message, Ending):
                self._stop()
                return message
            self.has_started = True
            kind, payload = message
            if kind is not Reply.PROGRESS:
                self.pending = None
            if kind is Reply.ERROR:
                raise cast(Error, payload)
            if kind is Reply.RESULT:
                return cast(R, payload)
            if on_progress:
                on_progress(cast("Progress | None", payload))

    def has_replied(self, within: float = 0) -> bool:
        """Wait at most `within` seconds for a message or the process's end, which `result` then gives."""
        self._peeked = self._peeked or self._receive(within)
        return self._peeked is not None

    def take_output(self) -> str:
        """Give what it has printed since the last call of this."""
        output, self.printed = self.output, bytearray()
        return output

    @property
    def output(self) -> str:
        return decode(bytes(self.printed))

    def _keep_output(self, chunk: bytes) -> None:
        self.printed += chunk
        del self.printed[: -limits.CAPTURED_OUTPUT]

    def _stray_write(self) -> Ending:
        return self._ending(Cause.STRAY_WRITE, "a write to a file descriptor that is not its own")

    def _exit(self, code: int) -> Ending:
        """Describe an exit code: `exit(0)` for 0, and `SIGSEGV` for -11."""
        if code >= 0:
            return self._ending(Cause.EXIT, f"exit({code})")
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return self._ending(Cause.SIGNAL, name)

    def _ending(self, cause: Cause, how: str) -> Ending:
        """Describe the process's end, with the stage and the op that its page names."""
        fields = (self._read_page(start, _FIELD_SIZE).partition(b"\0")[0] for start in (0, _FIELD_SIZE))
        stage_field, op = map(decode, fields)
        name, _, subject = stage_field.partition(" ")
        stage = Stage.__members__.get(name)
        activity = stage.value.format(subject) if stage else ""
        trial = int.from_bytes(self._read_page(*_TRIAL), sys.byteorder)
        return Ending(cause, how, stage, activity, op or None, trial=trial)

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _send(self, request: Request[object]) -> None: ...

    @abstractmethod
    def interrupt(self) -> None:
        """End the process, from another thread than the one that waits for it."""

    @abstractmethod
    def close(self) -> None:
        """End the process and release all that it held."""

    @abstractmethod
    def _receive(self, seconds: float) -> Message | Ending | None:
        """Wait for a message or the process's end. Returns None if neither comes in that time."""

    @abstractmethod
    def _usage(self) -> tuple[float, bool]:
        """Give its seconds on a processor, and whether it runs or waits only for a processor or a disk."""

    @abstractmethod
    def _stop(self) -> None:
        """End the process and wait for it, but keep its page and its output."""

    @abstractmethod
    def _read_page(self, start: int, size: int) -> bytes: ...
