"""Hosts on `subprocess` and threads, because not every system can wait on a pipe."""

import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import cast

from ortintrospect import limits
from ortintrospect._process import wire
from ortintrospect._process.host import PAGE_SIZE, Host
from ortintrospect._process.portable.streams import CHUNK, in_thread, open_page, read_messages, write_all
from ortintrospect._process.requests.base import Cause, Ending, Message, Request

_GLANCE = 0.05  # On Windows, Ctrl-C does not end a wait.
_PIPE_ROOM = 2048  # bytes that can be written without a reader, on any system
_PAUSES = (0, 0.02, 0.1, 0.4)  # before each try to remove a folder
_BOOT = """import sys
sys.path[:] = sys.argv[4:]
from ortintrospect._worker.{} import main
main(*sys.argv[1:4])"""

_arrival = threading.Condition()  # of any host's reply


class SubprocessHost(Host):
    """A new Python process, which has a `StreamChannel`. Without a `scratch` folder, it gets its own."""

    _main = "without_core"  # the module of `_worker` in which it starts

    def __init__(self, variables: Mapping[str, str], scratch: str | None) -> None:
        super().__init__()
        self._replies: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        with ExitStack() as self._held:
            if scratch is None:
                scratch = tempfile.mkdtemp(prefix="ortintrospect-")
                self._held.callback(_remove_folder, scratch)
            arguments = ["child", self._make_page(scratch), scratch, *map(str, sys.path)]
            environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", **variables}
            self._process = self._start(["-u", "-c", _BOOT.format(self._main), *arguments], environment)
            self._held.callback(self._stop)
            self._threads.append(in_thread(self._read_replies))
            self._held = self._held.pop_all()

    def _make_page(self, folder: str) -> str:
        def remove() -> None:
            os.close(self.page)
            with suppress(OSError):  # It then goes with the folder.
                os.unlink(path)

        path = os.path.join(folder, f"page-{os.urandom(8).hex()}")
        self.page = open_page(path)
        self._held.callback(remove)
        os.ftruncate(self.page, PAGE_SIZE)
        return path

    def _start(self, arguments: list[str], environment: dict[str, str]) -> "subprocess.Popen[bytes]":
        def read_output() -> None:
            assert process.stderr
            with process.stderr as stream:
                while chunk := stream.read(CHUNK):
                    self._keep_output(chunk)

        pipe, command = subprocess.PIPE, [sys.executable, *arguments]
        process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
        self._threads.append(in_thread(read_output))
        return process

    def _keep_output(self, chunk: bytes) -> None:
        self.printed += chunk
        del self.printed[: -limits.CAPTURED_OUTPUT]

    def _collect_output(self) -> None:
        """For a subclass that has no thread for it."""

    def _send(self, request: Request[object]) -> None:
        def write() -> None:
            assert self._process.stdin
            with suppress(OSError, ValueError):  # `_receive` says how it ended.
                write_all(self._process.stdin.fileno(), packed)

        if len(packed := wire.pack(request)) <= _PIPE_ROOM:
            write()
        else:  # The process may hang in a destructor, and never read it.
            self._threads = [*filter(threading.Thread.is_alive, self._threads), in_thread(write)]

    def interrupt(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._held.close()

    def _read_replies(self) -> None:
        assert self._process.stdout
        try:
            with self._process.stdout as stream:
                for message in read_messages(stream.fileno()):
                    self._deliver(message)
        finally:
            self._deliver(None)

    def _deliver(self, message: object) -> None:
        with _arrival:
            self._replies.put(message)
            _arrival.notify_all()

    def _receive(self, seconds: float) -> Message | Ending | None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                message = self._replies.get(timeout=min(max(deadline - time.monotonic(), 0), _GLANCE))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    return None
                continue
            finally:
                self._collect_output()
            if isinstance(message, wire.StrayWriteError):
                return self._ending(Cause.STRAY_WRITE, "a write to a file descriptor that is not its own")
            if message is not None:
                return cast(Message, message)
            with suppress(subprocess.TimeoutExpired):  # Its pipe closes a moment before it has ended.
                self._process.wait(1)
            self._stop()
            self._replies.put(None)  # for whoever asks again
            return self._exit(self._process.returncode)

    def _usage(self) -> tuple[float, bool]:
        return 0.0, False  # unknown, so all the time that passes counts

    def _stop(self) -> None:
        self.interrupt()
        self._process.wait()
        while self._threads:
            self._threads.pop().join(1)
        if self._process.stdin:
            self._process.stdin.close()

    def _read_page(self, start: int, size: int) -> bytes:
        os.lseek(self.page, start, os.SEEK_SET)
        return os.read(self.page, size)


def _remove_folder(folder: str) -> None:
    """On Windows, a process that is ending or a virus scanner may hold a file for a moment."""
    for pause in _PAUSES:
        time.sleep(pause)
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return


def wait_for_any(hosts: Iterable[Host], seconds: float) -> None:
    """Return when one of the hosts may have replied, or after `seconds`."""
    queues = [cast(SubprocessHost, host)._replies for host in hosts]
    with _arrival:
        _arrival.wait_for(lambda: not all(replies.empty() for replies in queues), seconds)
