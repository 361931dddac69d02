"""A host whose process has the native core, and a job object to clean up after it."""

import _winapi
import msvcrt
import os
import subprocess
import sys

from ortintrospect._process.portable.hosts import SubprocessHost
from ortintrospect._process.requests.base import Cause, Ending
from ortintrospect._process.windows.jobs import Job
from ortintrospect._process.windows.output import decode_output

_OUTPUT_ROOM = 1 << 20  # bytes that it can print between two of our glances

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


class JobHost(SubprocessHost):
    _main = "main"
    _seconds = 0.0  # on a processor, when last asked

    def _start(self, arguments: list[str], environment: dict[str, str]) -> "subprocess.Popen[bytes]":
        """It runs no foreign code before its first request, so nothing escapes the job meanwhile."""
        self._job = Job()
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
        """No thread does it, so that all that was printed before a reply is here with that reply."""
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
        """Windows does not say whether a thread waits for a processor, but one that has had some is busy."""
        before, self._seconds = self._seconds, self._job.processor_seconds()
        return self._seconds, self._seconds > before

    def _exit(self, code: int) -> Ending:
        if code in _CRASHES or code in _STATUSES:
            return self._ending(Cause.SIGNAL, _CRASHES.get(code, f"the status 0x{code:08X}"))
        return self._ending(Cause.EXIT, f"exit({code - (1 << 32) if code >= 1 << 31 else code})")
