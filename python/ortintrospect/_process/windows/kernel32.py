"""The functions of Windows that Python's own modules lack."""

import ctypes
from ctypes import c_size_t, c_uint32, c_void_p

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
THIS_PROCESS, THIS_THREAD = -1, -2

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
for _name, (_result, *_arguments) in _SIGNATURES.items():
    getattr(kernel32, _name).restype, getattr(kernel32, _name).argtypes = _result, _arguments


def checked(result: int | None) -> int:
    """For a function that gives 0 when it fails."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
