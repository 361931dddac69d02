"""The caller's side of a worker: start it, call jobs in it, and explain its death."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # signal itself imports enum
import fcntl
import os
import select
import sys
import time

from ortintrospect import limits
from ortintrospect._process import wire
from ortintrospect._util.text import decode
from ortintrospect.errors import CrashError, InputError, WorkerError, WorkerTimeoutError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    E = TypeVar("E", bound=WorkerError)

_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from ortintrospect._process.linux import guardian; guardian.main(sys.argv[1])"
)
_START_SECONDS = 60.0  # Starting Python is not the foreign code's time.


class Worker:
    """A Python process that runs jobs, one at a time, until it is closed or dies.

    A job is a module-level function, named as `package.module:function` so that the caller need not
    import it. Arguments and results are pickled. An `Error` that it raises is raised in the caller.
    `subject` names the foreign code in messages, and `timeout` bounds the time between signs of progress.
    """

    def __init__(
        self, subject: str, timeout: float | None = None, environment: Mapping[str, str] | None = None
    ) -> None:
        self.subject = subject
        self.timeout = limits.DEFAULT_TIMEOUT if timeout is None else timeout
        if not self.timeout > 0:
            raise InputError(f"The timeout is {timeout}.", "Give a number of seconds above zero.")
        self._printed = bytearray()
        self._owned: list[int] = []
        self._process = 0
        self._caller = os.getpid()
        variables = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", **(environment or {})}
        if preload := variables.get("ORTINTROSPECT_WORKER_PRELOAD"):  # a sanitizer's runtime, say
            variables["LD_PRELOAD"] = preload
        try:
            self._spawn(variables)
        except OSError as error:
            self.close()
            raise WorkerError(
                f"Cannot start a worker process: {error}.", "Check the limits on processes and open files."
            ) from None

    def _spawn(self, environment: dict[str, str]) -> None:
        theirs: list[int] = []

        def pipe(our_end: int) -> int:
            ends = os.pipe()
            self._owned.append(ends[our_end])
            theirs.append(ends[1 - our_end])
            return ends[our_end]

        try:
            self._requests = pipe(1)
            self._inbox = wire.Inbox(pipe(0))
            self._stage = wire.anonymous_file()
            self._owned.append(self._stage)
            os.ftruncate(self._stage, wire.STAGE_SIZE)
            theirs.append(os.dup(self._stage))
            self._lifeline = pipe(1)
            self._status = pipe(0)
            self._output = pipe(0)
            for descriptor in (self._requests, self._output):
                os.set_blocking(descriptor, False)
            # Copies above every target, so that placing one descriptor cannot overwrite another.
            targets = (*wire.DESCRIPTORS, 1)
            theirs += [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, max(targets) + 1) for end in theirs]
            actions: list[Any] = [
                *((os.POSIX_SPAWN_DUP2, *pair) for pair in zip(theirs[len(targets) :], targets, strict=True)),
                (os.POSIX_SPAWN_DUP2, 1, 2),
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            ]
            command = [sys.executable, "-u", "-c", _BOOT, _scratch_name(), *map(str, sys.path)]
            self._process = os.posix_spawn(
                sys.executable, command, environment, file_actions=actions, setpgroup=0
            )
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self._started = False

    @property
    def alive(self) -> bool:
        return self._process != 0

    @property
    def output(self) -> str:
        """The end of what the worker has printed, on either stream."""
        return decode(bytes(self._printed))

    def call(self, job: str, *arguments: object, on_progress: Callable[[Any], None] | None = None) -> Any:
        """Run a job. A `WorkerError` closes the worker."""
        self.submit(job, *arguments)
        return self.result(on_progress)

    def submit(self, job: str, *arguments: object) -> None:
        """The first half of `call`, for a caller with something to do meanwhile."""
        if not self.alive:
            raise WorkerError(f"The worker for {self.subject} has ended.", "Start a new one.")
        self._unsent = memoryview(wire.pack((job, arguments)))
        self._send()

    def result(self, on_progress: Callable[[Any], None] | None = None) -> Any:
        try:
            kind, payload = self._next_message()
            while kind == "progress":
                if on_progress and payload is not None:
                    on_progress(payload)
                kind, payload = self._next_message()
            self._drain_output()
            if kind == "exception":
                cause = f"The worker for {self.subject} failed: {payload.strip().splitlines()[-1]}"
                remedy = "If the lines below do not explain it, please report this as a bug."
                raise WorkerError(cause, remedy, output=payload)
        except BaseException:
            self.close()
            raise
        if kind == "error":
            payload.output = payload.output or self.output
            raise payload
        return payload

    def _next_message(self) -> tuple[str, Any]:
        deadline = time.monotonic() + (self.timeout if self._started else _START_SECONDS)
        poll = select.poll()
        for descriptor in (self._inbox.descriptor, self._output, self._status):
            poll.register(descriptor, select.POLLIN)
        if self._unsent:
            poll.register(self._requests, select.POLLOUT)
        while (message := self._take()) is None:
            left = deadline - time.monotonic()
            if left <= 0:
                what = f"did not finish within {self.timeout:g} seconds"
                raise self._failure(WorkerTimeoutError, what, "If it is only slow, raise the timeout.")
            ready = dict(poll.poll(min(left, 3600) * 1000))
            if self._output in ready and not self._read_output():
                poll.unregister(self._output)
            if self._requests in ready and not self._send():
                poll.unregister(self._requests)
            if self._inbox.descriptor in ready and self._inbox.fill():
                continue
            if self._status in ready:
                raise self._crash(os.read(self._status, 32))
        self._started = True
        kind, payload = message
        return kind, payload

    def _take(self) -> Any:
        try:
            return self._inbox.take()
        except wire.GarbledError:
            what = "wrote to a file descriptor that is not its own"
            raise self._failure(WorkerError, what, "Report this to its maker.") from None

    def _send(self) -> bool:
        """Write what fits of the request. False when nothing is left to write."""
        try:
            self._unsent = self._unsent[os.write(self._requests, self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        return bool(self._unsent)

    def _read_output(self) -> bool:
        try:
            chunk = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return False
        self._printed += chunk
        del self._printed[: -limits.CAPTURED_OUTPUT]
        return bool(chunk)

    def _drain_output(self) -> None:
        for _ in range(32):  # A thread of the library may never stop printing.
            if not self._read_output():
                return

    def _crash(self, status: bytes) -> CrashError:
        how = wire.describe_exit(int(status) if status else -signal.SIGKILL)
        what = f"ended the process with {how}" if how.startswith("exit") else f"crashed with {how}"
        error = self._failure(CrashError, what, "Run it under a debugger, or report this to its maker.")
        error.how = how
        return error

    def _failure(self, kind: type[E], what: str, remedy: str) -> E:
        self._drain_output()
        stage, op, _ = decode(os.pread(self._stage, wire.STAGE_SIZE, 0)).split("\0", 2)
        if not self._started:
            cause = f"The worker process {what} before it reached {self.subject}."
            return kind(cause, f"Check that {sys.executable} can import ortintrospect.", output=self.output)
        place = (f" while {stage}" if stage else "") + (f" (op {op})" if op else "")
        error = kind(f"{self.subject} {what}{place}.", remedy, output=self.output)
        error.stage, error.op = stage, op or None
        return error

    def close(self) -> None:
        """End the worker and all that it started, and wait until that is done."""
        process, self._process = self._process, 0
        if os.getpid() != self._caller:  # a forked copy of the caller does not own the worker
            process = 0
        try:
            if process:
                os.write(self._lifeline, b".")  # Closing is not enough if the caller has forked.
        except BrokenPipeError:
            pass
        while self._owned:
            os.close(self._owned.pop())
        try:
            if process:
                os.waitpid(process, 0)
        except ChildProcessError:  # the caller ignores SIGCHLD
            return

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _scratch_name() -> str:
    """Chosen here rather than by tempfile, which is slow to import and would make the folder too early."""
    folders = (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", ".")
    parent = next((name for name in folders if os.path.isdir(name) and os.access(name, os.W_OK)), "/tmp")
    return os.path.join(os.path.abspath(parent), f"ortintrospect-{os.urandom(8).hex()}")
