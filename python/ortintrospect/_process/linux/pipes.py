"""Hosts and channels on pipes. The backends differ only in how they start a process."""

import fcntl
import os
import select
import signal
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import cast

from ortintrospect import limits
from ortintrospect._process import wire
from ortintrospect._process.host import Channel, Host
from ortintrospect._process.linux.launch import OUTPUT, PAGE, REPLIES, REQUESTS, Child, close_all
from ortintrospect._process.linux.resources import usage_of
from ortintrospect._process.requests.base import Cause, Ending, Message, Reply, Request

_CHUNK = 1 << 16
_GLANCE = 0.05  # A child of the process may hold its pipes open, so its end is also looked for this often.


class Recoverable:
    """Descriptors that we take back if foreign code closes or replaces them.

    `copies` gives, for each, a descriptor of the process `keeper` for the same pipe or file.
    """

    def __init__(self, keeper: int, copies: Mapping[int, int]) -> None:
        self._descriptors = [
            (ours, os.fstat(ours).st_ino, fcntl.fcntl(ours, fcntl.F_GETFL), f"/proc/{keeper}/fd/{theirs}")
            for ours, theirs in copies.items()
        ]

    def recover(self) -> None:
        for descriptor, inode, flags, path in self._descriptors:
            with suppress(OSError):
                if os.fstat(descriptor).st_ino == inode:
                    continue
            if (opened := os.open(path, flags & (os.O_ACCMODE | os.O_NONBLOCK))) != descriptor:
                os.dup2(opened, descriptor, inheritable=False)
                os.close(opened)


class PipeChannel(Channel):
    """The parent holds an end of each pipe, as its descriptors `requests` and `replies`."""

    page = PAGE
    descriptors = (REQUESTS, REPLIES)

    def __init__(self, requests: int, replies: int) -> None:
        self._buffer = bytearray()
        self._pipes = Recoverable(os.getppid(), {REQUESTS: requests, REPLIES: replies})
        for descriptor in (REQUESTS, REPLIES, PAGE):
            os.set_inheritable(descriptor, False)

    def recover_from(self, thread: int) -> None:
        self._pipes = Recoverable(thread, {REQUESTS: REQUESTS, REPLIES: REPLIES})

    def receive(self) -> Request[object] | None:
        while (request := wire.take(self._buffer)) is None and (chunk := os.read(REQUESTS, _CHUNK)):
            self._buffer += chunk
        return cast("Request[object] | None", request)

    def send(self, kind: Reply, payload: object = None) -> None:
        self._pipes.recover()
        rest = memoryview(wire.pack((kind, payload)))
        while rest:
            rest = rest[os.write(REPLIES, rest) :]


class PipeHost(Host):
    """A child of this process, with pipes for its requests, its replies and its output."""

    def __init__(self, child: Child) -> None:
        super().__init__()
        self._child, self._owner, self._pid = child, os.getpid(), child.pid
        self._requests, self._replies, self._output, self.page = (
            child.ours[number] for number in (REQUESTS, REPLIES, OUTPUT, PAGE)
        )
        self.watched = [self._replies, self._output]
        self._buffer, self._unsent = bytearray(), memoryview(b"")
        # A library that we load later may close our descriptors, so the child has kept copies.
        self._recoverable = Recoverable(child.pid, {ours: ours for ours in child.ours.values()})

    def _send(self, request: Request[object]) -> None:
        self._recoverable.recover()
        self._unsent = memoryview(wire.pack(request))
        self._write()

    def _receive(self, seconds: float) -> Message | Ending | None:
        deadline, code = time.monotonic() + seconds, None
        try:
            while (message := wire.take(self._buffer)) is None:
                left = max(deadline - time.monotonic(), 0)
                if self._exchange(min(left, _GLANCE) if code is None else 0):
                    continue
                if code is not None:  # and no last reply has come
                    return self._exit(code)
                if (code := self._exit_code()) is None and not left:
                    return None
        except wire.StrayWriteError:
            return self._ending(Cause.STRAY_WRITE, "a write to a file descriptor that is not its own")
        finally:
            for _ in range(32):  # A thread of the library may never stop printing.
                if not self._read_output():
                    break
        return cast(Message, message)

    def _exchange(self, seconds: float) -> bool:
        """Wait for the pipes, and serve them. True if more of a reply came."""
        poll = select.poll()
        for descriptor in self.watched:
            poll.register(descriptor, select.POLLIN)
        if self._unsent:
            poll.register(self._requests, select.POLLOUT)
        ready = dict(poll.poll(seconds * 1000))
        if self._requests in ready:
            self._write()
        if self._output in ready and not self._read_output():
            self.watched.remove(self._output)  # It has closed its stdout and stderr.
        if self._replies in ready:
            with suppress(BlockingIOError):
                if chunk := os.read(self._replies, _CHUNK):
                    self._buffer += chunk
                    return True
            time.sleep(0.0002)  # It has closed the pipe: either it is ending, or it will take the pipe back.
        return False

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._requests, self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # `_receive` says how it ended
            self._unsent = memoryview(b"")

    def _read_output(self) -> bool:
        try:
            chunk = os.read(self._output, _CHUNK)
        except BlockingIOError:
            return False
        self.printed += chunk
        del self.printed[: -limits.CAPTURED_OUTPUT]
        return bool(chunk)

    def _read_page(self, start: int, size: int) -> bytes:
        return os.pread(self.page, size, start)

    def _usage(self) -> tuple[float, bool]:
        return usage_of(self._pid)

    def _exit_code(self) -> int | None:
        """Negative for a signal, and None while it runs."""
        ended = os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return None
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

    def _kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)

    def interrupt(self) -> None:
        if self._pid:
            self._kill()

    def _stop(self) -> None:
        if self._pid and os.getpid() == self._owner:  # A forked copy of this process does not own the child.
            self._kill()
            pid, self._pid = self._pid, 0
            with suppress(ChildProcessError):  # The program ignores SIGCHLD.
                os.waitpid(pid, 0)

    def close(self) -> None:
        try:
            self._stop()
        finally:
            close_all(self._child.ours)


def wait_for_any(hosts: Iterable[Host], seconds: float) -> None:
    """Return when one of the hosts may have replied, or after `seconds`."""
    poll = select.poll()
    for host in hosts:
        for descriptor in cast(PipeHost, host).watched:
            poll.register(descriptor, select.POLLIN)
    poll.poll(seconds * 1000)
