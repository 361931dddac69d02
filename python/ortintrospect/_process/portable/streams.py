"""A child's end of its pipes, and messages on a descriptor."""

import os
import queue
import threading
from collections.abc import Callable, Iterator

from ortintrospect._process import wire
from ortintrospect._process.host import Channel
from ortintrospect._process.requests.base import Reply, Request

CHUNK = 1 << 16


class StreamChannel(Channel):
    """Requests come on stdin. The replies are moved off stdout, which foreign code may print to."""

    def __init__(self, page_file: str) -> None:
        self.page = open_page(page_file)
        self._requests, self._replies = read_messages(os.dup(0)), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> Request[object] | None:
        request = next(self._requests, None)
        return request if isinstance(request, Request) else None

    def send(self, kind: Reply, payload: object = None) -> None:
        write_all(self._replies, wire.pack((kind, payload)))

    def end_with_host(self) -> None:
        """End this process as soon as its host has gone, even in the middle of a request."""
        arriving = self._requests
        waiting: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._requests = iter(waiting.get, None)

        def listen() -> None:
            for request in arriving:
                waiting.put(request)
            os._exit(1)

        in_thread(listen)


def open_page(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0))


def read_messages(descriptor: int) -> Iterator[object]:
    """The last may be a `StrayWriteError`."""
    buffer = bytearray()
    try:
        while chunk := os.read(descriptor, CHUNK):
            buffer += chunk
            while (message := wire.take(buffer)) is not None:
                yield message
    except wire.StrayWriteError as error:
        yield error


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def in_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
