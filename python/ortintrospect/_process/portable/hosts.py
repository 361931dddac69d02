"""Hosts and channels on `subprocess` and threads, because not every system can wait on a pipe."""

import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import cast

from ortintrospect import limits
from ortintrospect._process import wire
from ortintrospect._process.host import Channel, Host
from ortintrospect._protocol import Cause, Ending, Message, Reply, Request

_CHUNK = 1 << 16
_GLANCE = 0.05  # On Windows, Ctrl-C does not end a wait.
_BOOT = """import sys
sys.path[:] = sys.argv[3:]
from ortintrospect._worker.without_core import main
main(*sys.argv[1:3])"""


class SubprocessHost(Host):
    """A new Python process. Its requests come on stdin, and it moves its replies off stdout as it starts."""

    page = -1  # Only the native core keeps a journal there. The stage is read from the file.

    def __init__(self, variables: Mapping[str, str], parent_folder: str | None) -> None:
        super().__init__()
        self._folder = tempfile.mkdtemp(prefix="ortintrospect-", dir=parent_folder)
        self._page_file = os.path.join(self._folder, "page")
        command = [sys.executable, "-u", "-c", _BOOT, self._page_file, self._folder, *map(str, sys.path)]
        environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", **variables}
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                command, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
        except OSError:
            os.rmdir(self._folder)
            raise
        self._replies: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._readers = [_in_thread(self._read_replies), _in_thread(self._read_output)]

    def submit(self, request: Request[object]) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # `_receive` says how it ended.
            _write_all(self._process.stdin.fileno(), wire.pack(request))

    def interrupt(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read_replies(self) -> None:
        assert self._process.stdout
        with self._process.stdout as stream:
            _forward(stream.fileno(), self._replies)

    def _read_output(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stream:
            while chunk := stream.read(_CHUNK):
                self.printed += chunk
                del self.printed[: -limits.CAPTURED_OUTPUT]

    def _receive(self, seconds: float) -> Message | Ending | None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                message = self._replies.get(timeout=min(max(deadline - time.monotonic(), 0), _GLANCE))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    return None
                continue
            if isinstance(message, wire.StrayWriteError):
                return self._ending(Cause.STRAY_WRITE, "a write to a file descriptor that is not its own")
            if message is not None:
                return cast(Message, message)
            with suppress(subprocess.TimeoutExpired):  # Its pipe closes a moment before it has ended.
                self._process.wait(1)
            self._stop()
            return self._exit(self._process.returncode)

    def _usage(self) -> tuple[float, bool]:
        return 0.0, False  # unknown, so all the time that passes counts

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()
        for reader in self._readers:
            reader.join(1)

    def _read_page(self, start: int, size: int) -> bytes:
        with suppress(OSError), open(self._page_file, "rb") as file:
            file.seek(start)
            return file.read(size)
        return b""


class StreamChannel(Channel):
    """This process's end. The process ends as soon as its host has gone, even in the middle of a request."""

    def __init__(self, page_file: str) -> None:
        self.page = os.open(page_file, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0))
        requests, self._replies = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._requests: queue.SimpleQueue[object] = queue.SimpleQueue()

        def listen() -> None:
            _forward(requests, self._requests)
            os._exit(1)

        _in_thread(listen)

    def receive(self) -> Request[object] | None:
        request = self._requests.get()
        return request if isinstance(request, Request) else None

    def send(self, kind: Reply, payload: object = None) -> None:
        _write_all(self._replies, wire.pack((kind, payload)))


def _forward(descriptor: int, messages: "queue.SimpleQueue[object]") -> None:
    """Each message, or what was wrong with the stream, and None at its end."""
    buffer = bytearray()
    try:
        while chunk := os.read(descriptor, _CHUNK):
            buffer += chunk
            while (message := wire.take(buffer)) is not None:
                messages.put(message)
    except wire.StrayWriteError as error:
        messages.put(error)
    finally:
        messages.put(None)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _in_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
