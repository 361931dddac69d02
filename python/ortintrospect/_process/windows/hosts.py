"""Starting a child on Windows. Each is in a job object, which ends it and its descendants with its host."""

import _winapi
import ctypes
import msvcrt
import os
import re
import struct
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

from ortintrospect._process.host import Channel, Host
from ortintrospect._process.portable import StreamChannel, SubprocessHost
from ortintrospect._process.requests.base import Cause, Ending
from ortintrospect._process.windows.resources import checked, kernel32
from ortintrospect._util import decode

_OUTPUT_ROOM = 1 << 20  # bytes that it can print between two of our reads

# The exit codes that mean a crash. So does any other of `_STATUSES`, which leaves out exit(-1).
_CRASHES = {
    0x20474343: "an uncaught C++ exception of GCC or LLVM",
    0x40000015: "abort()",
    0x80000003: "EXCEPTION_BREAKPOINT",
    0xC0000005: "EXCEPTION_ACCESS_VIOLATION",
    0xC0000006: "EXCEPTION_IN_PAGE_ERROR",
    0xC000001D: "EXCEPTION_ILLEGAL_INSTRUCTION",
    0xC0000094: "EXCEPTION_INT_DIVIDE_BY_ZERO",
    0xC0000095: "EXCEPTION_INT_OVERFLOW",
    0xC0000096: "EXCEPTION_PRIV_INSTRUCTION",
    0xC00000FD: "EXCEPTION_STACK_OVERFLOW",
    0xC0000374: "STATUS_HEAP_CORRUPTION",
    0xC0000409: "__fastfail (abort(), or a failed check of the C runtime)",
    0xC0000417: "STATUS_INVALID_CRUNTIME_PARAMETER",
    0xC06D007E: "a call into a delay-loaded DLL that is missing",
    0xE06D7363: "an uncaught C++ exception",
}
_STATUSES = range(0xC0000000, 0xFFFF0000)

# ONNX Runtime logs through std::wclog, which writes UTF-16 to the same stream as everyone else's bytes.
_WIDE_LINE = re.compile(rb"((?:[^\0]\0){3}(?:..)*?(?:\n\0|(?=.?\Z)))", re.S)

_ACCOUNTING, _LIMITS = 1, 9  # kinds of information
_ACCOUNTING_LAYOUT = struct.Struct("<qq24xI4x")  # user and kernel time, and the processes that run
_LIMITS_LAYOUT = struct.Struct("<16xI124x")  # the flags
_DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_JOB_CLOSE = 0x400, 0x2000  # The first prevents the dialog.
_TICKS = 10_000_000  # in a second
_ENDING_SECONDS = 5


def worker_host(variables: Mapping[str, str], preload: Sequence[str] = ()) -> Host:
    return _JobHost(variables, None)


def spawn_host(scratch: str) -> Host:
    return _JobHost({}, scratch)


def connect(address: str) -> Channel:
    return StreamChannel(address)


class _JobHost(SubprocessHost):
    """A process that has the native core, and a job object to clean up after it."""

    _main = "server"
    _seconds = 0.0  # on a processor, when last asked

    def _start(self, arguments: list[str], environment: dict[str, str]) -> "subprocess.Popen[bytes]":
        """Start the process and add it to a new job. It runs no foreign code meanwhile, so none escapes."""
        self._job = _Job()
        self._held.callback(self._job.close)
        self._output_pipe, writing = _winapi.CreatePipe(None, _OUTPUT_ROOM)
        self._held.callback(_winapi.CloseHandle, self._output_pipe)
        # A virtual environment's python.exe only starts the real one, which might then miss the job.
        python = getattr(sys, "_base_executable", sys.executable)
        if python != sys.executable:
            environment["__PYVENV_LAUNCHER__"] = sys.executable
        with open(msvcrt.open_osfhandle(writing, os.O_WRONLY), "wb") as output:
            process = subprocess.Popen(
                [python, *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env={**environment, "PYTHONIOENCODING": "utf-8"},
                creationflags=subprocess.DETACHED_PROCESS,  # It has no console, so Ctrl-C is the caller's.
            )
        self._held.callback(process.kill)
        self._job.add(process.pid)
        return process

    def _collect_output(self) -> None:
        """Read the output here and not in a thread, so that what precedes a reply arrives with it."""
        try:
            if size := int(_winapi.PeekNamedPipe(self._output_pipe)[0]):
                self._keep_output(_winapi.ReadFile(self._output_pipe, size)[0])
        except BrokenPipeError:
            return

    @property
    def output(self) -> str:
        return decode_output(bytes(self.printed))

    def interrupt(self) -> None:
        self._job.kill()

    def _usage(self) -> tuple[float, bool]:
        """Take a job for busy if it has had processor time. Windows does not say if it waits for some."""
        before, self._seconds = self._seconds, self._job.processor_seconds()
        return self._seconds, self._seconds > before

    def _exit(self, code: int) -> Ending:
        if code in _CRASHES or code in _STATUSES:
            return self._ending(Cause.SIGNAL, _CRASHES.get(code, f"the status 0x{code:08X}"))
        return self._ending(Cause.EXIT, f"exit({code - (1 << 32) if code >= 1 << 31 else code})")


def decode_output(raw: bytes) -> str:
    """Decode what a process has printed, in which lines of UTF-16 may be mixed with UTF-8."""
    parts = _WIDE_LINE.split(raw)  # Every second one is wide.
    texts = (part.decode("utf-16-le", "replace") if n % 2 else decode(part) for n, part in enumerate(parts))
    return "".join(texts).replace("\r\n", "\n")


class _Job:
    """A job object. Its processes, and all that they start, end when it is closed or its owner dies."""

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
        """Kill the processes and wait for them, because a file cannot be removed while one has it open."""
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
