"""Starting a child on Linux, and talking to it over pipes.

A forked child starts in a millisecond, with all that its parent has loaded but none of its threads. A spawned
child is a new Python process, so a library that it loads has its own threads.
"""

import errno
import fcntl
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import cast

from ortintrospect._process.host import (
    CHUNK,
    PAGE_SIZE,
    POLL_SECONDS,
    Channel,
    Host,
    StrayWriteError,
    child_environment,
    pack_message,
    python_arguments,
    take_message,
    write_all,
)
from ortintrospect._process.linux.resources import keep_exit_statuses, usage_of
from ortintrospect._process.requests.base import Ending, Message, Reply, Request

# The descriptors that a child is started with. The numbers are high, to stay out of a library's way.
_DESCRIPTORS = REQUESTS, REPLIES, PAGE, LIFELINE, STATUS = range(100, 105)
OUTPUT = 1
PRELOAD_VARIABLE = "ORTINTROSPECT_WORKER_PRELOAD"
# Python leaks by design, a crash must stay a signal, and probing reads the real stack. The user's come last.
_ASAN_OPTIONS = (
    "detect_leaks=0:handle_segv=0:handle_sigfpe=0:handle_sigbus=0:abort_on_error=1"
    ":allocator_may_return_null=1:detect_stack_use_after_return=0:color=never"
)


class PipedChild:
    """A child process. `ours` and `theirs` hold the ends of its pipes, by the number that it knows each as.

    `start` gives it `theirs`, and returns its process id.
    """

    def __init__(
        self, start: Callable[["PipedChild"], int], pipes: tuple[int, ...] = (REQUESTS, REPLIES, OUTPUT)
    ) -> None:
        self.ours: dict[int, int] = {}
        self.theirs: dict[int, int] = {}
        try:
            for number in pipes:
                reading, writing = os.pipe()
                we_write = number in (REQUESTS, LIFELINE)
                self._share(number, *((writing, reading) if we_write else (reading, writing)))
                os.set_blocking(self.ours[number], False)
            self._share(PAGE, page := _anonymous_file(), page)
            os.ftruncate(self.ours[PAGE], PAGE_SIZE)
            self.pid = start(self)
        except BaseException:
            _close_all(self.ours)
            raise
        finally:
            _close_all(self.theirs)

    def _share(self, number: int, ours: int, theirs: int) -> None:
        """Keep a pipe's ends: ours clear of a closed stdout's number, and theirs clear of `_DESCRIPTORS`."""
        try:
            self.ours[number] = fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, 3)
            self.theirs[number] = fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, _DESCRIPTORS.stop)
        except OSError:  # EINVAL, if the limit is below that number
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) from None
        finally:
            for descriptor in {ours, theirs}:
                os.close(descriptor)


def _close_all(descriptors: dict[int, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])


def spawn(child: PipedChild, role: str, address: str, scratch: str, variables: Mapping[str, str] = {}) -> int:
    """Start `_worker.server.main` in a new Python process. Returns its id."""
    actions = [
        *((os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in child.theirs.items()),
        (os.POSIX_SPAWN_DUP2, OUTPUT, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    environment = child_environment(variables)
    if preload := environment.get(PRELOAD_VARIABLE):
        environment["LD_PRELOAD"] = preload
    environment["ASAN_OPTIONS"] = f"{_ASAN_OPTIONS}:{environment.get('ASAN_OPTIONS', '')}"
    command = [sys.executable, *python_arguments("server", role, address, scratch)]
    return os.posix_spawn(sys.executable, command, environment, file_actions=actions, setpgroup=0)


def _anonymous_file() -> int:
    """Open a file without a name. Python has memfd_create only with a recent glibc, which conda's lacks."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("ortintrospect")
    import tempfile  # Few systems get here, and every worker imports this module.

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _Recoverable:
    """Descriptors that we take back if foreign code closes or replaces them.

    `copies` gives, for each, a descriptor of the process `keeper` for the same pipe or file.
    """

    def __init__(self, keeper: int, copies: Mapping[int, int]) -> None:
        self._descriptors = [
            (ours, os.fstat(ours).st_ino, fcntl.fcntl(ours, fcntl.F_GETFL), f"/proc/{keeper}/fd/{theirs}")
            for ours, theirs in copies.items()
        ]

    def recover(self) -> None:
        """Reopen each descriptor that is no longer the pipe or file that it was."""
        for descriptor, inode, flags, path in self._descriptors:
            try:
                if os.fstat(descriptor).st_ino == inode:
                    continue
            except OSError:  # It is closed.
                pass
            if (opened := os.open(path, flags & (os.O_ACCMODE | os.O_NONBLOCK))) != descriptor:
                os.dup2(opened, descriptor, inheritable=False)
                os.close(opened)


class PipeChannel(Channel):
    """A child's ends of its pipes. `requests` and `replies` are the parent's descriptors for the others."""

    page = PAGE
    descriptors = (REQUESTS, REPLIES)

    def __init__(self, requests: int, replies: int) -> None:
        self._buffer = bytearray()
        self._pipes = _Recoverable(os.getppid(), {REQUESTS: requests, REPLIES: replies})
        for descriptor in (REQUESTS, REPLIES, PAGE):
            os.set_inheritable(descriptor, False)

    def recover_from(self, thread: int) -> None:
        self._pipes = _Recoverable(thread, {REQUESTS: REQUESTS, REPLIES: REPLIES})

    def receive(self) -> Request[object] | None:
        while (request := take_message(self._buffer)) is None and (chunk := os.read(REQUESTS, CHUNK)):
            self._buffer += chunk
        return cast("Request[object] | None", request)

    def send(self, kind: Reply, payload: object = None) -> None:
        self._pipes.recover()
        write_all(REPLIES, pack_message((kind, payload)))


class PipeHost(Host):
    """A child of this process, with pipes for its requests, its replies and its output."""

    def __init__(self, child: PipedChild) -> None:
        super().__init__()
        self._child, self._owner, self._pid = child, os.getpid(), child.pid
        self._requests, self._replies, self._output, self.page = (
            child.ours[number] for number in (REQUESTS, REPLIES, OUTPUT, PAGE)
        )
        self.watched = [self._replies, self._output]
        self._buffer, self._unsent = bytearray(), memoryview(b"")
        # A library that we load later may close our descriptors, so the child has kept copies.
        self._recoverable = _Recoverable(child.pid, {ours: ours for ours in child.ours.values()})

    def _send(self, request: Request[object]) -> None:
        self._recoverable.recover()
        self._unsent = memoryview(pack_message(request))
        self._write()

    def _receive(self, seconds: float) -> Message | Ending | None:
        deadline, code = time.monotonic() + seconds, None
        try:
            while (message := take_message(self._buffer)) is None:
                left = max(deadline - time.monotonic(), 0)
                # A child of the process may hold its pipes open, so its end is polled for too.
                if self._exchange(min(left, POLL_SECONDS) if code is None else 0):
                    continue
                if code is not None:  # and no last reply has come
                    return self._exit(code)
                if (code := self._exit_code()) is None and not left:
                    return None
        except StrayWriteError:
            return self._stray_write()
        finally:
            for _ in range(32):  # A thread of the library may never stop printing.
                if not self._read_output():
                    break
        return cast(Message, message)

    def _exchange(self, seconds: float) -> bool:
        """Wait for the pipes, and serve them. Returns True if more of a reply came."""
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
                if chunk := os.read(self._replies, CHUNK):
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
            chunk = os.read(self._output, CHUNK)
        except BlockingIOError:
            return False
        self._keep_output(chunk)
        return bool(chunk)

    def _read_page(self, start: int, size: int) -> bytes:
        return os.pread(self.page, size, start)

    def _usage(self) -> tuple[float, bool]:
        return usage_of(self._pid)

    def _exit_code(self) -> int | None:
        """Give the exit code, which is negative for a signal, or None while it runs."""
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
            _close_all(self._child.ours)


def fork_host(serve: Callable[[Channel], object]) -> Host:
    """Fork a child, which calls `serve` with its channel."""

    def start(child: PipedChild) -> int:
        if pid := os.fork():
            return pid
        try:
            for number, descriptor in child.theirs.items():
                os.dup2(descriptor, number)
            os.dup2(OUTPUT, 2)
            _close_all(child.theirs)
            serve(PipeChannel(child.ours[REQUESTS], child.ours[REPLIES]))
        finally:
            os._exit(1)

    keep_exit_statuses()
    host = PipeHost(PipedChild(start))
    host.has_started = True
    return host


def spawn_host(scratch: str) -> Host:
    """Start a child as a new Python process."""

    def start(child: PipedChild) -> int:
        for descriptor in child.ours.values():  # The child keeps copies, as a fork would.
            os.set_inheritable(descriptor, True)
        try:
            return spawn(child, "child", f"{child.ours[REQUESTS]},{child.ours[REPLIES]}", scratch)
        finally:
            for descriptor in child.ours.values():
                os.set_inheritable(descriptor, False)

    keep_exit_statuses()
    return PipeHost(PipedChild(start))


def connect(address: str) -> Channel:
    """Open a spawned child's channel to its host."""
    return PipeChannel(*map(int, address.split(",")))


def wait_for_any(hosts: Iterable[Host], seconds: float) -> None:
    """Return when one of the hosts may have replied, or after `seconds`."""
    poll = select.poll()
    for host in hosts:
        for descriptor in cast(PipeHost, host).watched:
            poll.register(descriptor, select.POLLIN)
    poll.poll(seconds * 1000)
