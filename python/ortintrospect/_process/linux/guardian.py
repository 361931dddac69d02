"""The process between a caller and its worker. It runs no foreign code, so it can always clean up.

When the worker ends, or the caller hangs up or dies, it kills every descendant, removes the scratch
folder and reports how the worker ended.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # signal itself imports enum
import os
import select

from ortintrospect import _native
from ortintrospect._process.wire import DESCRIPTORS, LIFELINE, STATUS


def main(scratch: str) -> None:
    _native.adopt_orphans()
    _native.forbid_core_files()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the caller ignores it, we could not wait
    for descriptor in DESCRIPTORS:
        os.set_inheritable(descriptor, False)
    worker = os.fork()
    if worker == 0:
        os.close(LIFELINE)
        os.close(STATUS)
        os.setpgid(0, 0)
        _native.die_with_parent()
        from ortintrospect._worker import server as inside

        inside.serve(scratch)
    code = None
    try:
        code = _watch(worker)
        if code is not None:
            os.write(STATUS, b"%d" % code)
    finally:
        _kill_descendants(worker, running=code is None)
        if os.path.isdir(scratch):
            import shutil

            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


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
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    _kill(child)
                select.select([], [], [], 0.001)
    except ChildProcessError:
        return


def _kill(process: int) -> None:
    try:
        os.kill(process, signal.SIGKILL)
    except OSError:
        return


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
