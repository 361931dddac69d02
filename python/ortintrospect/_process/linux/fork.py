"""Disposable copies of a worker, for foreign code whose crash must cost nothing but the copy."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # signal itself imports enum
import os
import select
import time

from ortintrospect import _native
from ortintrospect._process import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

TIMEOUT = "timeout"
_GLANCE = 0.05  # A child of the copy may hold its pipe open, so its death is also looked for.


class Ended:
    """A call's `result`, or else `how` its process ended: `SIGSEGV`, `exit(0)`, `timeout`."""

    __slots__ = ("how", "result")

    def __init__(self, result: Any = None, how: str | None = None) -> None:
        self.result = result
        self.how = how


class Fork:
    """A copy of this process that calls `handler` with the arguments of each request.

    `then` runs in the copy after each reply, for work that the caller need not wait for.
    """

    def __init__(self, handler: Callable[..., object], then: Callable[[], None] | None = None) -> None:
        their_requests, self._requests = os.pipe()
        self.descriptor, their_replies = os.pipe()
        ours, parent = (self._requests, self.descriptor), os.getpid()
        theirs = wire.Pipes(their_requests, their_replies, parent, ours)
        _native.flush_output()
        self._process = os.fork()
        if self._process == 0:  # It keeps our ends open too, so that either side can take its own back.
            _serve(handler, then, theirs)
        os.close(their_requests)
        os.close(their_replies)
        self._pipes = wire.Pipes(
            self.descriptor, self._requests, self._process, (self.descriptor, self._requests)
        )
        self._poll = select.poll()
        self._poll.register(self.descriptor, select.POLLIN)

    def call(self, *arguments: object, timeout: float) -> Ended:
        self.send(*arguments)
        ended = self.wait(timeout)
        if ended is None:
            self.close()
        return ended or Ended(how=TIMEOUT)

    def send(self, *arguments: object) -> None:
        try:
            self._pipes.send(arguments)
        except BrokenPipeError:  # `wait` says how it died
            return

    def wait(self, seconds: float) -> Ended | None:
        """None if the call is still running. An exception in the handler is raised here."""
        deadline = time.monotonic() + seconds
        code = None
        while True:
            ready = self._poll.poll(0 if code is not None else min(seconds, _GLANCE) * 1000)
            if ready and self._pipes.inbox.fill():
                try:
                    message = self._pipes.inbox.take()
                except wire.GarbledError:
                    self.close()
                    return Ended(how="a write to a file descriptor that is not its own")
                if message is None:
                    continue
                failed, payload = message
                if failed:
                    raise payload
                return Ended(payload)
            if code is not None:
                self.close()
                return Ended(how=wire.describe_exit(code))
            if (code := self._exit_code()) is None:
                if time.monotonic() >= deadline:
                    return None
                if ready:  # It has closed the pipe: either it is dying, or it will take the pipe back.
                    time.sleep(0.0002)

    def _exit_code(self) -> int | None:
        ended = os.waitid(os.P_PID, self._process, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return None
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

    def close(self) -> None:
        process, self._process = self._process, 0
        if process:
            os.kill(process, signal.SIGKILL)
            os.close(self._requests)
            os.close(self.descriptor)
            os.waitpid(process, 0)

    def __enter__(self) -> Fork:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def call_forked(function: Callable[..., object], *arguments: object, timeout: float) -> Ended:
    """Call `function` once in a copy of this process. Only its result need be picklable."""
    with Fork(lambda: function(*arguments)) as fork:
        return fork.call(timeout=timeout)


def _serve(handler: Callable[..., object], then: Callable[[], None] | None, pipes: wire.Pipes) -> NoReturn:
    try:
        _native.die_with_parent()
        for descriptor in (wire.REQUESTS, wire.REPLIES):  # only the worker itself talks to the caller
            os.closerange(descriptor, descriptor + 1)
        process = os.getpid()
        while (arguments := pipes.inbox.receive()) is not None:
            try:
                reply: tuple[bool, object] = False, handler(*arguments)
            except Exception as error:
                reply = True, _portable(error)
            if os.getpid() != process:  # foreign code forked, and its child came back here
                break
            pipes.send(reply)
            if then:
                then()
    finally:
        os._exit(1)


def _portable(error: Exception) -> Exception:
    import traceback

    from ortintrospect.errors import Error

    return error if isinstance(error, Error) else RuntimeError(traceback.format_exc())
