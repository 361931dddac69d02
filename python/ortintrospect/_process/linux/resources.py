"""What this process has and may use: processors, threads, memory and loaded libraries."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def count_processors() -> int:
    return len(os.sched_getaffinity(0))


def pin_thread(number: int) -> None:
    """Keep the calling thread on one processor. Consecutive numbers get different ones."""
    processors = sorted(os.sched_getaffinity(0))
    with suppress(OSError):
        os.sched_setaffinity(0, [processors[number % len(processors)]])


def count_threads() -> int:
    return len(os.listdir("/proc/self/task"))


def usage_of(process: int) -> tuple[float, bool]:
    """Give its processor seconds, and whether a thread of it runs or waits only for a processor or a disk."""

    def status(folder: str) -> list[bytes]:
        with open(f"{folder}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()

    ticks, folder = 0, f"/proc/{process}"
    with suppress(OSError, IndexError):  # It is ending, or a thread is.
        ticks = sum(map(int, status(folder)[11:13]))
        if any(status(f"{folder}/task/{each}")[0] in b"RD" for each in os.listdir(f"{folder}/task")):
            return ticks / os.sysconf("SC_CLK_TCK"), True
    return ticks / os.sysconf("SC_CLK_TCK"), False


def heap_marks_sizes() -> bool:
    """Whether a block's size lies before it. That is glibc's way, and not that of a preloaded allocator."""
    return not os.environ.get("LD_PRELOAD")


def keep_exit_statuses() -> None:
    """Stop ignoring SIGCHLD, as the caller or a library may. Otherwise a child's exit status is lost."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def count_mapped_bytes() -> int:
    """Count the bytes of private, writable memory."""
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[5]) * os.sysconf("SC_PAGE_SIZE")


@contextmanager
def reading_memory() -> Iterator[Callable[[int, int], bytes]]:
    """Give `read(address, size)` for our own memory. A bad address gives no bytes, and no crash."""
    with open("/proc/self/mem", "rb", buffering=0) as memory:

        def read(address: int, size: int) -> bytes:
            try:
                return os.pread(memory.fileno(), size, address)
            except OSError:
                return b""

        yield read


def load_quietly(path: str) -> bool:
    """Load a library and never close it. Returns False if that fails, starts a thread or opens a file."""
    import ctypes

    before = count_threads(), len(os.listdir("/proc/self/fd"))
    try:
        ctypes.CDLL(path, os.RTLD_NOW)
    except (OSError, UnicodeError):
        return False
    return before == (count_threads(), len(os.listdir("/proc/self/fd")))


def loaded_libraries(symbol: str) -> list[str]:
    """List the paths of the libraries in this process that have `symbol`."""
    import ctypes

    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    found = []
    for path in dict.fromkeys(row[5] for row in rows if len(row) == 6 and "x" in row[1]):
        with suppress(OSError):  # the program itself, or a file that is gone
            if hasattr(ctypes.CDLL(path, os.RTLD_NOLOAD | os.RTLD_LAZY), symbol):
                found.append(path)
    return found
