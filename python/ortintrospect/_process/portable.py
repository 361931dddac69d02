"""Processes on any system, with `subprocess` and threads, because not every system can wait on a pipe.

Without the native core, this is the backend. That of Windows builds on it.
"""

import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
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
from ortintrospect._process.requests.base import Ending, Message, Reply, Request

_PIPE_ROOM = 2048  # bytes that can be written without a reader, on any system
_PAUSES = (0, 0.02, 0.1, 0.4)  # before each try to remove a folder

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
            arguments = python_arguments(self._main, "child", self._make_page(scratch), scratch)
            self._process = self._start(arguments, child_environment(variables))
            self._held.callback(self._stop)
            self._threads.append(_in_thread(self._read_replies))
            self._held = self._held.pop_all()

    def _make_page(self, folder: str) -> str:
        def remove() -> None:
            os.close(self.page)
            with suppress(OSError):  # It then goes with the folder.
                os.unlink(path)

        path = os.path.join(folder, f"page-{os.urandom(8).hex()}")
        self.page = _open_page(path)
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
        self._threads.append(_in_thread(read_output))
        return process

    def _collect_output(self) -> None:
        """Read what the process has printed, in a subclass that has no thread for that."""

    def _send(self, request: Request[object]) -> None:
        def write() -> None:
            assert self._process.stdin
            with suppress(OSError, ValueError):  # `_receive` says how it ended.
                write_all(self._process.stdin.fileno(), packed)

        if len(packed := pack_message(request)) <= _PIPE_ROOM:
            write()
        else:  # The process may hang in a destructor, and never read it.
            self._threads = [*filter(threading.Thread.is_alive, self._threads), _in_thread(write)]

    def interrupt(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._held.close()

    def _read_replies(self) -> None:
        assert self._process.stdout
        try:
            with self._process.stdout as stream:
                for message in _read_messages(stream.fileno()):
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
            try:  # The waits are short, because on Windows Ctrl-C does not end one.
                message = self._replies.get(timeout=min(max(deadline - time.monotonic(), 0), POLL_SECONDS))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    return None
                continue
            finally:
                self._collect_output()
            if isinstance(message, StrayWriteError):
                return self._stray_write()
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
    """Remove a folder, in a few tries. On Windows, a virus scanner or a dying process may hold a file."""
    for pause in _PAUSES:
        time.sleep(pause)
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return


class StreamChannel(Channel):
    """A channel on stdin and stdout. It moves both to other descriptors, out of foreign code's way."""

    def __init__(self, page_file: str) -> None:
        self.page = _open_page(page_file)
        self._requests, self._replies = _read_messages(os.dup(0)), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> Request[object] | None:
        request = next(self._requests, None)
        return request if isinstance(request, Request) else None

    def send(self, kind: Reply, payload: object = None) -> None:
        write_all(self._replies, pack_message((kind, payload)))

    def end_with_host(self) -> None:
        """End this process as soon as its host has gone, even in the middle of a request."""
        arriving = self._requests
        waiting: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._requests = iter(waiting.get, None)

        def listen() -> None:
            for request in arriving:
                waiting.put(request)
            os._exit(1)

        _in_thread(listen)


def _open_page(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0))


def _read_messages(descriptor: int) -> Iterator[object]:
    """Read messages until the stream ends. The last may be a `StrayWriteError`."""
    buffer = bytearray()
    try:
        while chunk := os.read(descriptor, CHUNK):
            buffer += chunk
            while (message := take_message(buffer)) is not None:
                yield message
    except StrayWriteError as error:
        yield error


def _in_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


# What `system` offers from this backend. For the rest, it raises `UnsupportedError`.


def worker_host(variables: Mapping[str, str], preload: Sequence[str] = ()) -> Host:
    return SubprocessHost(variables, None)


def spawn_host(scratch: str) -> Host:
    return SubprocessHost({}, scratch)


def connect(address: str) -> Channel:
    channel = StreamChannel(address)
    channel.end_with_host()
    return channel


def count_processors() -> int:
    return os.cpu_count() or 1


def loaded_libraries(symbol: str) -> list[str]:
    """List no library, since none could be scanned without the core."""
    return []


def replaced_libraries(symbol: str) -> list[str]:
    """List no library, as `loaded_libraries` does."""
    return []


def wait_for_any(hosts: Iterable[Host], seconds: float) -> None:
    """Return when one of the hosts may have replied, or after `seconds`."""
    queues = [cast(SubprocessHost, host)._replies for host in hosts]
    with _arrival:
        _arrival.wait_for(lambda: not all(replies.empty() for replies in queues), seconds)
