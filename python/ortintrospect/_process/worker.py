"""The caller's side of a worker: start it, send it requests, and explain its end."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from ortintrospect import limits
from ortintrospect._process import system
from ortintrospect._process.requests.base import Cause, Ending, Progress, R, Request
from ortintrospect.errors import (
    CrashError,
    Error,
    InputError,
    WorkerError,
    WorkerTimeoutError,
    explain_os_error,
)


def time_limit(timeout: float | None) -> float:
    """Check a user's timeout, and give the default in place of None."""
    if timeout is not None and not timeout > 0:
        raise InputError(f"The timeout is {timeout}.", "Give a number of seconds above zero.")
    return timeout or limits.DEFAULT_TIMEOUT


class Worker(AbstractContextManager["Worker"]):
    """The process in which a caller runs foreign code. If it crashes or hangs, a `WorkerError` is raised.

    `subject` names the foreign code in messages. `variables` are added to the process's environment, and
    `preload` names libraries that it must start with.
    """

    def __init__(
        self,
        subject: str,
        timeout: float | None = None,
        variables: Mapping[str, str] = {},
        preload: Sequence[str] = (),
    ) -> None:
        self.subject, self.timeout = subject, time_limit(timeout)
        try:
            self._host = system.worker_host(variables, preload)
        except OSError as error:
            raise explain_os_error(error) from None
        self._is_open = True

    @property
    def output(self) -> str:
        """The end of what the worker has printed, on either stream."""
        return self._host.output

    def is_usable(self, pending: Request[object] | None = None) -> bool:
        """Whether it runs, and is busy with just `pending`. Otherwise it has ended, or was interrupted."""
        return self._is_open and self._host.pending is pending

    def call(self, request: Request[R]) -> R:
        """Send a request, and wait for its result."""
        self.submit(request)
        return self.result(request)

    def submit(self, request: Request[object]) -> None:
        """Send a request. The caller may do other work before it asks for the `result`."""
        if not self._is_open:
            raise WorkerError(f"The worker for {self.subject} has ended.", "Start a new one.")
        self._host.submit(request)

    def result(
        self,
        request: Request[R],
        on_progress: Callable[[Progress | None], None] | None = None,
        timeout: float | None = None,
    ) -> R:
        """Wait for the submitted request's result. A `WorkerError` or an interruption closes the worker."""
        timeout = timeout or self.timeout
        try:
            result = self._host.result(request, timeout, on_progress)
            if isinstance(result, Ending):
                raise self._explain(result, timeout)
        except BaseException as error:
            if isinstance(error, Error):
                error.output = error.output or self.output
            if isinstance(error, WorkerError) or not isinstance(error, Error):
                self.close()
            raise
        return result

    def _explain(self, ending: Ending, timeout: float) -> WorkerError:
        kind: type[WorkerError] = CrashError
        what, remedy = f"crashed with {ending.how}", "Run it under a debugger, or report this to its maker."
        if ending.cause is Cause.EXIT:
            what = f"ended the process with {ending.how}"
        elif ending.cause is Cause.TIMEOUT:
            kind, what = WorkerTimeoutError, f"did not finish within {timeout:g} seconds"
            remedy = "If it is only slow, raise the timeout."
        elif ending.cause is Cause.STRAY_WRITE:
            kind, what = WorkerError, "wrote to a file descriptor that is not its own"
            remedy = "Report this to its maker."
        if self._host.has_started:
            place = f" while {ending.activity}" if ending.activity else ""
            place += f" (op {ending.op})" if ending.op else ""
            error = kind(f"{self.subject} {what}{place}.", remedy)
        else:
            cause = f"The worker process {what} before it reached {self.subject}."
            error = kind(cause, f"Check that {sys.executable} can import ortintrospect.")
        error.stage, error.stage_id, error.op = ending.activity, ending.stage, ending.op
        if isinstance(error, CrashError):
            error.how = ending.how
        return error

    def interrupt(self) -> None:
        """Make a call that another thread waits for fail now."""
        if self._is_open:
            self._host.interrupt()

    def close(self) -> None:
        """End the worker and all that it started, and wait until that is done."""
        self._is_open = False
        self._host.close()

    def __exit__(self, *_: object) -> None:
        self.close()
