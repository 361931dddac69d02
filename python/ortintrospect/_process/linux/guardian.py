"""The process between a caller and its worker. It runs no foreign code, so it can always clean up.

When the worker ends, or the caller hangs up or dies, it kills every descendant, removes the scratch
folder and reports how the worker ended.
"""

import os
import select
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ortintrospect._process import wire
from ortintrospect._process.host import Channel, Host
from ortintrospect._process.linux.launch import (
    LIFELINE,
    PRELOAD_VARIABLE,
    REPLIES,
    REQUESTS,
    STATUS,
    Child,
    launch_guardian,
)
from ortintrospect._process.linux.pipes import PipeChannel, PipeHost
from ortintrospect._process.linux.resources import keep_exit_statuses
from ortintrospect._process.requests.base import Reply
from ortintrospect.errors import explain_os_error

_GLANCES = 5


class GuardedHost(PipeHost):
    """The caller's side. Its child is the guardian, and the guardian's child serves the requests."""

    def __init__(self, guardian: Child) -> None:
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
    return GuardedHost(launch_guardian(variables))


def start_worker(scratch: str) -> Channel:
    """Returns in the worker alone. This process, which must adopt orphans, stays behind as its guardian."""
    keep_exit_statuses()
    try:
        worker = os.fork()
    except OSError as error:
        os.write(REPLIES, wire.pack((Reply.ERROR, explain_os_error(error))))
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
        if os.path.isdir(scratch):
            _remove(scratch)
        os._exit(0)


def _remove(folder: str) -> None:
    """Most scans leave only files and empty folders. The caller waits, and shutil is slow to import."""
    try:
        if os.path.islink(folder):  # A library put it there, and what it points to is not ours.
            return
        for entry in list(os.scandir(folder)):
            (os.rmdir if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        os.rmdir(folder)
    except OSError:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


def _watch(worker: int) -> int | None:
    """The worker's exit code, or None if we were told to stop first."""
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
    """Orphans become our children, so this also reaches those that left the worker's process group."""
    _kill(-worker)
    try:
        if running:
            _kill(worker)
            os.waitpid(worker, 0)
        patience = _GLANCES  # Those in its group are dying already, and a search of /proc takes longer.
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
