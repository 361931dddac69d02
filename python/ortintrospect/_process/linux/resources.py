"""What this process has and may use: processors, threads, memory and loaded libraries."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_DELETED = " (deleted)"  # ends the path of a mapped file that no longer has it


def count_processors() -> int:
    return len(os.sched_getaffinity(0))


def pin_thread(number: int) -> None:
    """Keep the calling thread on one processor. Consecutive numbers get different ones."""
    processors = sorted(os.sched_getaffinity(0))
    with suppress(OSError):
        os.sched_setaffinity(0, [processors[number % len(processors)]])


def stop_thread(ident: int) -> None:
    """Raise `SystemExit` in another thread, as soon as that runs Python code."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(SystemExit))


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
    return _count_bytes(column=5)


def count_resident_bytes() -> int:
    """Count the bytes that have been touched, and so take real memory."""
    return _count_bytes(column=1)


def _count_bytes(column: int) -> int:
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[column]) * os.sysconf("SC_PAGE_SIZE")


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
    """List the paths of the libraries in this process that have `symbol`, and are still on disk."""
    return [path for path in _mapped_code() if not path.endswith(_DELETED) and _has_symbol(path, symbol)]


def replaced_libraries(symbol: str) -> list[str]:
    """List those that have `symbol`, and whose files have been replaced or removed since they were loaded."""
    import ctypes

    found = []
    for path, address in _mapped_code().items():
        # Only the name under which it was loaded still leads to it. That is the first field of a Dl_info.
        info = (ctypes.c_char_p * 4)()
        is_known = path.endswith(_DELETED) and ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info)
        if is_known and info[0] and _has_symbol(os.fsdecode(info[0]), symbol):
            found.append(path.removesuffix(_DELETED))
    return found


def _mapped_code() -> dict[str, int]:
    """Give an address in the code of each file that this process has mapped, by its path."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    return {row[5]: int(row[0].partition("-")[0], 16) for row in rows if len(row) == 6 and "x" in row[1]}


def _has_symbol(name: str, symbol: str) -> bool:
    """Whether a library that is loaded has the symbol. Asking does not keep it from being unloaded."""
    import ctypes

    try:
        library = ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:  # the program itself, or no library
        return False
    try:
        return hasattr(library, symbol)
    finally:
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))
