"""A job object. Its processes, and all that they start, end when it is closed or its owner dies."""

import _winapi
import ctypes
import struct
import time

from ortintrospect._process.windows.kernel32 import checked, kernel32

_ACCOUNTING, _LIMITS = 1, 9  # kinds of information
_ACCOUNTING_LAYOUT = struct.Struct("<qq24xI4x")  # user and kernel time, and the processes that run
_LIMITS_LAYOUT = struct.Struct("<16xI124x")  # the flags
_DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_JOB_CLOSE = 0x400, 0x2000  # The first prevents the dialog.
_TICKS = 10_000_000  # in a second
_ENDING_SECONDS = 5


class Job:
    def __init__(self) -> None:
        self._handle = checked(kernel32.CreateJobObjectW(None, None))
        flags = _LIMITS_LAYOUT.pack(_DIE_ON_UNHANDLED_EXCEPTION | _KILL_ON_JOB_CLOSE)
        checked(kernel32.SetInformationJobObject(self._handle, _LIMITS, flags, len(flags)))

    def add(self, process: int) -> None:
        handle = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, process)
        try:
            checked(kernel32.AssignProcessToJobObject(self._handle, handle))
        finally:
            _winapi.CloseHandle(handle)

    def processor_seconds(self) -> float:
        user, kernel, _ = self._accounting()
        return (user + kernel) / _TICKS

    def kill(self) -> None:
        if self._handle:
            kernel32.TerminateJobObject(self._handle, 1)

    def close(self) -> None:
        """A file cannot be removed while a process has it, so this waits for them to end."""
        self.kill()
        deadline = time.monotonic() + _ENDING_SECONDS
        while self._accounting()[2] and time.monotonic() < deadline:
            time.sleep(0.002)
        handle, self._handle = self._handle, 0
        _winapi.CloseHandle(handle)

    def _accounting(self) -> tuple[int, ...]:
        buffer = ctypes.create_string_buffer(_ACCOUNTING_LAYOUT.size)
        kernel32.QueryInformationJobObject(self._handle, _ACCOUNTING, buffer, len(buffer), None)
        return _ACCOUNTING_LAYOUT.unpack(buffer.raw)
