"""What this process has and may use: processors, memory and loaded libraries."""

import ctypes
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ortintrospect._process.windows.kernel32 import THIS_PROCESS, THIS_THREAD, checked, kernel32

_PAGE = 4096
_MOST_MODULES = 4096
_LONGEST_PATH = 32768
_MEMORY_COUNTERS = struct.Struct("<56xQ8x")  # the private bytes


def _processors() -> list[int]:
    """Those of our group, which has at most 64."""
    allowed, in_all = ctypes.c_size_t(), ctypes.c_size_t()
    kernel32.GetProcessAffinityMask(THIS_PROCESS, ctypes.byref(allowed), ctypes.byref(in_all))
    return [number for number in range(64) if allowed.value >> number & 1] or [0]


def count_processors() -> int:
    return len(_processors())


def pin_thread(number: int) -> None:
    """Keep the calling thread on one processor. Consecutive numbers get different ones."""
    processors = _processors()
    kernel32.SetThreadAffinityMask(THIS_THREAD, 1 << processors[number % len(processors)])


def heap_marks_sizes() -> bool:
    return False


def count_mapped_bytes() -> int:
    """Of private, writable memory."""
    counters = ctypes.create_string_buffer(_MEMORY_COUNTERS.size)
    checked(kernel32.K32GetProcessMemoryInfo(THIS_PROCESS, counters, len(counters)))
    return int(_MEMORY_COUNTERS.unpack(counters.raw)[0])


@contextmanager
def reading_memory() -> Iterator[Callable[[int, int], bytes]]:
    """Gives `read(address, size)` for our own memory. A bad address gives no bytes, and no crash."""

    def read(address: int, size: int) -> bytes:
        for length in (size, min(size, _PAGE - address % _PAGE)):  # It reads all or nothing.
            buffer = ctypes.create_string_buffer(length)
            if kernel32.ReadProcessMemory(THIS_PROCESS, address, buffer, length, None):
                return buffer.raw
        return b""

    yield read


def loaded_libraries(symbol: str) -> list[str]:
    """The paths of the libraries in this process that have `symbol`."""
    modules, size = (ctypes.c_void_p * _MOST_MODULES)(), ctypes.c_uint32()
    checked(kernel32.K32EnumProcessModules(THIS_PROCESS, modules, ctypes.sizeof(modules), ctypes.byref(size)))
    found, path = [], ctypes.create_unicode_buffer(_LONGEST_PATH)
    for module in filter(None, modules):
        has_symbol = kernel32.GetProcAddress(module, symbol.encode())
        if has_symbol and kernel32.GetModuleFileNameW(module, path, len(path)):
            found.append(path.value)
    return found
