"""Keeping a wheel unpacked for as long as its libraries are in use."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ortintrospect._process import MakeScratchFolder, Worker
from ortintrospect._util import Source, reading


class _Copy:
    def __init__(self) -> None:
        self.lock, self.cleanup = threading.Lock(), ExitStack()
        self.folder, self.users = "", 0


_copies: dict[tuple[int, ...], _Copy] = {}
_copies_lock = threading.Lock()


@contextmanager
def on_disk(source: Source) -> Iterator[Source]:
    """The source as a plain file, which for a wheel's member lasts as long as the block."""
    if source.member is None:
        yield source
        return
    with unpacked(source.path) as folder:
        yield source._replace(path=os.path.join(folder, *source.member.split("/")), member=None)


@contextmanager
def unpacked(path: str) -> Iterator[str]:
    """A folder with the wheel's files. Blocks that overlap, in any thread, share one."""
    with reading(path) as file:
        status = os.fstat(file.fileno())
        key = (os.getpid(), status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    with _copies_lock:
        copy = _copies.setdefault(key, _Copy())
        copy.users += 1
    try:
        with copy.lock:
            copy.folder = copy.folder or _unpack(path, copy.cleanup)
        yield copy.folder
    finally:
        with _copies_lock:
            copy.users -= 1
            if is_last := copy.users == 0:
                del _copies[key]
        if is_last:
            copy.cleanup.close()


def _unpack(path: str, cleanup: ExitStack) -> str:
    """The folder is an idle worker's. A guardian removes that even if we are killed."""
    from ortintrospect._binary import wheels

    folder = cleanup.enter_context(Worker(os.path.basename(path))).call(MakeScratchFolder())
    wheels.unpack(path, folder)
    return folder
