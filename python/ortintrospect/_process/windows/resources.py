"""What this process has and may use: processors, memory and loaded libraries."""

import ctypes
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_uint32, c_void_p

# The functions of Windows that Python's own modules lack.
_HANDLE = _POINTER = c_void_p
_SIGNATURES: dict[str, tuple[type, ...]] = {  # the result, then the arguments
    "AssignProcessToJobObject": (c_uint32, _HANDLE, _HANDLE),
    "CreateJobObjectW": (_HANDLE, _POINTER, _POINTER),
    "GetModuleFileNameW": (c_uint32, _HANDLE, _POINTER, c_uint32),
    "GetProcAddress": (_POINTER, _HANDLE, ctypes.c_char_p),
    "GetProcessAffinityMask": (c_uint32, _HANDLE, _POINTER, _POINTER),
    "K32EnumProcessModules": (c_uint32, _HANDLE, _POINTER, c_uint32, _POINTER),
    "K32GetProcessMemoryInfo": (c_uint32, _HANDLE, _POINTER, c_uint32),
    "QueryInformationJobObject": (c_uint32, _HANDLE, c_uint32, _POINTER, c_uint32, _POINTER),
    "ReadProcessMemory": (c_uint32, _HANDLE, _POINTER, _POINTER, c_size_t, _POINTER),
    "SetInformationJobObject": (c_uint32, _HANDLE, c_uint32, _POINTER, c_uint32),
    "SetThreadAffinityMask": (c_size_t, _HANDLE, c_size_t),
    "TerminateJobObject": (c_uint32, _HANDLE, c_uint32),
}
_THIS_PROCESS, _THIS_THREAD = -1, -2

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
for _name, (_result, *_arguments) in _SIGNATURES.items():
    getattr(kernel32, _name).restype, getattr(kernel32, _name).argtypes = _result, _arguments

_PAGE = 4096
_MOST_MODULES = 4096
_LONGEST_PATH = 32768
_MEMORY_COUNTERS = struct.Struct("<16xQ32xQ8x")  # the working set, and the private bytes


def checked(result: int | None) -> int:
    """Raise the last error if `result` is 0, which is how most of these functions fail."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _processors() -> list[int]:
    """List the processors that we may use in our group, which has at most 64."""
    allowed, in_all = ctypes.c_size_t(), ctypes.c_size_t()
    kernel32.GetProcessAffinityMask(_THIS_PROCESS, ctypes.byref(allowed), ctypes.byref(in_all))
    return [number for number in range(64) if allowed.value >> number & 1] or [0]


def count_processors() -> int:
    return len(_processors())


def pin_thread(number: int) -> None:
    """Keep the calling thread on one processor. Consecutive numbers get different ones."""
    processors = _processors()
    kernel32.SetThreadAffinityMask(_THIS_THREAD, 1 << processors[number % len(processors)])


def stop_thread(ident: int) -> None:
    """Raise `SystemExit` in another thread, as soon as that runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(SystemExit))


def heap_marks_sizes() -> bool:
    return False


def count_mapped_bytes() -> int:
    """Count the bytes of private, writable memory."""
    return _memory_counters()[1]


def count_resident_bytes() -> int:
    """Count the bytes that have been touched, and so take real memory."""
    return _memory_counters()[0]


def _memory_counters() -> tuple[int, ...]:
    counters = ctypes.create_string_buffer(_MEMORY_COUNTERS.size)
    checked(kernel32.K32GetProcessMemoryInfo(_THIS_PROCESS, counters, len(counters)))
    return _MEMORY_COUNTERS.unpack(counters.raw)


@contextmanager
def reading_memory() -> Iterator[Callable[[int, int], bytes]]:
    """Give `read(address, size)` for our own memory. A bad address gives no bytes, and no crash."""

    def read(address: int, size: int) -> bytes:
        for length in (size, min(size, _PAGE - address % _PAGE)):  # It reads all or nothing.
            buffer = ctypes.create_string_buffer(length)
            if kernel32.ReadProcessMemory(_THIS_PROCESS, address, buffer, length, None):
                return buffer.raw
        return b""

    yield read


def loaded_libraries(symbol: str) -> list[str]:
    """List the paths of the libraries in this process that have `symbol`."""
    modules, size = (ctypes.c_void_p * _MOST_MODULES)(), ctypes.c_uint32()
    checked(
        kernel32.K32EnumProcessModules(_THIS_PROCESS, modules, ctypes.sizeof(modules), ctypes.byref(size))
    )
    found, path = [], ctypes.create_unicode_buffer(_LONGEST_PATH)
    for module in filter(None, modules):
        has_symbol = kernel32.GetProcAddress(module, symbol.encode())
        if has_symbol and kernel32.GetModuleFileNameW(module, path, len(path)):
            found.append(path.value)
    return found


def replaced_libraries(symbol: str) -> list[str]:
    """List no library, because Windows does not let a loaded one be overwritten or removed."""
    return []
