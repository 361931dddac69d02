"""The two ends of a process that serves requests: its `Host`, and its own `Channel`. A backend has both."""

import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import cast

from ortintrospect._process.requests.base import Cause, Ending, Message, Progress, R, Reply, Request
from ortintrospect._util import decode
from ortintrospect.errors import Error, Stage, WorkerError

# The page is a file that the process maps, so what it holds outlives a crash. csrc/page.h has its layout.
PAGE_SIZE = 2 << 20
_FIELD_SIZE = 4096
_TRIAL_COUNT = (2 * _FIELD_SIZE, 8)  # where the journal counts its fresh starts

_GLANCE = 0.05

_START_SECONDS = 60.0  # Starting Python is not the foreign code's time.


class Channel(ABC):
    page: int  # its descriptor
    # The first and the last of those that lead to the host, where their numbers are fixed.
    descriptors = (0, 0)

    def recover_from(self, thread: int) -> None:
        """Take lost descriptors back from this thread's copies, since the host's are out of reach."""
        raise NotImplementedError

    @abstractmethod
    def receive(self) -> Request[object] | None:
        """Wait for a request. None when the host has gone."""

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
        self.submit(request)
        return self.result(request, timeout)

    def call_trials(
        self,
        request: Request[R],
        seconds: float,
        wall_seconds: float,
        on_glance: Callable[[], None] | None = None,
    ) -> R | Ending:
        """Each trial of the request has `seconds`, less the time in which a busy machine keeps it waiting."""
        self.submit(request)
        trial, looked = b"", time.monotonic()
        started = charged = used = 0.0
        while (message := self._receive(min(_GLANCE, seconds))) is None:
            now, (processor_time, is_runnable) = time.monotonic(), self._usage()
            if trial != (trial := self._read_page(*_TRIAL_COUNT)):
                started, charged = now, 0.0
            else:
                charged += min(now - looked, processor_time - used) if is_runnable else now - looked
            looked, used = now, processor_time
            if on_glance:
                on_glance()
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
        self._peeked = self._peeked or self._receive(within)
        return self._peeked is not None

    def take_output(self) -> str:
        """What it has printed since the last call of this."""
        output, self.printed = self.output, bytearray()
        return output

    @property
    def output(self) -> str:
        return decode(bytes(self.printed))

    def _exit(self, code: int) -> Ending:
        """`exit(0)` for 0, and `SIGSEGV` for -11."""
        if code >= 0:
            return self._ending(Cause.EXIT, f"exit({code})")
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return self._ending(Cause.SIGNAL, name)

    def _ending(self, cause: Cause, how: str) -> Ending:
        fields = (self._read_page(start, _FIELD_SIZE).partition(b"\0")[0] for start in (0, _FIELD_SIZE))
        stage_field, op = map(decode, fields)
        name, _, subject = stage_field.partition(" ")
        stage = Stage.__members__.get(name)
        return Ending(cause, how, stage, stage.value.format(subject) if stage else "", op or None)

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
        """None if nothing happens in that time."""

    @abstractmethod
    def _usage(self) -> tuple[float, bool]:
        """Its seconds on a processor, and whether it runs or waits only for a processor or a disk."""

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _read_page(self, start: int, size: int) -> bytes: ...
