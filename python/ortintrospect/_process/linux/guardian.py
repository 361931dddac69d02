"""The process between a caller and its worker. It runs no foreign code, so it can always clean up.

When the worker ends, or the caller hangs up or dies, it kills every descendant, removes the scratch
folder and reports how the worker ended.
"""

import os
import select
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ortintrospect._process.host import Channel, Host, pack_message
from ortintrospect._process.linux.hosts import (
    LIFELINE,
    OUTPUT,
    PRELOAD_VARIABLE,
    REPLIES,
    REQUESTS,
    STATUS,
    PipeChannel,
    PipedChild,
    PipeHost,
    spawn,
)
from ortintrospect._process.linux.resources import keep_exit_statuses
from ortintrospect._process.requests.base import Reply
from ortintrospect.errors import explain_os_error

_POLLS_BEFORE_SEARCH = 5


class _GuardedHost(PipeHost):
    """The caller's host for a worker. Its child is the guardian, whose own child serves the requests."""

    def __init__(self, guardian: PipedChild) -> None:
        super().__init__(guardian)
        self._status = guardian.ours[STATUS]
        self.watched.append(self._status)

    def _exit_code(self) -> int | None:
        try:
            return int(os.read(self._status, 32) or -signal.SIGKILL)
        except BlockingIOError:
            return None

    def _kill(self) -> None:
        with suppress(BrokenPipeError, KeyError):  # An interrupted `close` may have closed the pipe.
            os.write(self._child.ours[LIFELINE], b".")  # Closing is not enough if the caller has forked.


def worker_host(variables: Mapping[str, str], preload: Sequence[str] = ()) -> Host:
    """Start a worker. `preload` names libraries that it must start with."""
    if preload:
        variables = {**variables, PRELOAD_VARIABLE: " ".join(preload)}
    os.stat("/proc/self/fd")  # Without it the guardian could not find what to kill.
    # tempfile would make the folder now, before there is a guardian to remove it.
    folders = (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", ".")
    parent = next((name for name in folders if os.path.isdir(name) and os.access(name, os.W_OK)), "/tmp")
    scratch = os.path.join(os.path.abspath(parent), f"ortintrospect-{os.urandom(8).hex()}")
    pipes = (REQUESTS, REPLIES, OUTPUT, LIFELINE, STATUS)
    return _GuardedHost(PipedChild(lambda child: spawn(child, "guardian", "", scratch, variables), pipes))


def start_worker(scratch: str) -> Channel:
    """Fork the worker, and return in it alone. This process must adopt orphans, and is its guardian."""
    keep_exit_statuses()
    try:
        worker = os.fork()
    except OSError as error:
        os.write(REPLIES, pack_message((Reply.ERROR, explain_os_error(error))))
        os._exit(1)
    if worker == 0:
        os.close(LIFELINE)
        os.close(STATUS)
        os.setpgid(0, 0)
        return PipeChannel(REQUESTS, REPLIES)
    code = None
    try:
        code = _watch(worker)
        if code is not None:
            os.write(STATUS, b"%d" % code)
    finally:
        _kill_descendants(worker, running=code is None)
        if os.path.isdir(scratch):  # A scan of signatures makes none, and is spared the import.
            import shutil

            shutil.rmtree(scratch, ignore_errors=True)  # It follows no link that a library has put there.
        os._exit(0)


def _watch(worker: int) -> int | None:
    """Wait for the worker's exit code. Returns None if we are told to stop first."""
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    while True:
        ended, status = os.waitpid(worker, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        ready, _, _ = select.select([woken, LIFELINE], [], [])
        if LIFELINE in ready or set(os.read(woken, 4096)) != {signal.SIGCHLD}:
            return None


def _kill_descendants(worker: int, running: bool) -> None:
    """Kill the worker and all below it. Those that left its process group become our children as orphans."""
    _kill(-worker)
    try:
        if running:
            _kill(worker)
            os.waitpid(worker, 0)
        # Those in its group are dying already, and a search of /proc takes longer.
        patience = _POLLS_BEFORE_SEARCH
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                patience -= 1
                for child in _children() if patience < 0 else ():
                    _kill(child)
                select.select([], [], [], 0.001)
    except ChildProcessError:
        return


def _kill(process: int) -> None:
    with suppress(OSError):
        os.kill(process, signal.SIGKILL)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found
