"""Making a child's pipes, and starting it."""

from __future__ import annotations

import errno
import fcntl
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

# What a process is started with. The numbers are high, to stay out of a library's way.
DESCRIPTORS = REQUESTS, REPLIES, PAGE, LIFELINE, STATUS = range(100, 105)
OUTPUT = 1
_PAGE_SIZE = 2 << 20  # as in csrc/page.h
PRELOAD_VARIABLE = "ORTINTROSPECT_WORKER_PRELOAD"
# Python leaks by design, a crash must stay a signal, and probing reads the real stack. The user's come last.
_ASAN_OPTIONS = (
    "detect_leaks=0:handle_segv=0:handle_sigfpe=0:handle_sigbus=0:abort_on_error=1"
    ":allocator_may_return_null=1:detect_stack_use_after_return=0:color=never"
)
_BOOT = """import sys
sys.path[:] = sys.argv[4:]
from ortintrospect._worker.main import main
main(*sys.argv[1:4])"""


class Child:
    """A child process. `ours` and `theirs` hold the ends of its pipes, by the number that it knows each as.

    `start` gives it `theirs`, and returns its process id.
    """

    def __init__(
        self, start: Callable[[Child], int], pipes: tuple[int, ...] = (REQUESTS, REPLIES, OUTPUT)
    ) -> None:
        self.ours: dict[int, int] = {}
        self.theirs: dict[int, int] = {}
        try:
            for number in pipes:
                reading, writing = os.pipe()
                we_write = number in (REQUESTS, LIFELINE)
                self._share(number, *((writing, reading) if we_write else (reading, writing)))
                os.set_blocking(self.ours[number], False)
            self._share(PAGE, page := _anonymous_file(), page)
            os.ftruncate(self.ours[PAGE], _PAGE_SIZE)
            self.pid = start(self)
        except BaseException:
            close_all(self.ours)
            raise
        finally:
            close_all(self.theirs)

    def _share(self, number: int, ours: int, theirs: int) -> None:
        """Moves ours clear of a closed stdout's number, and theirs clear of all that the child is given."""
        try:
            self.ours[number] = fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, 3)
            self.theirs[number] = fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, DESCRIPTORS.stop)
        except OSError:  # EINVAL, if the limit is below that number
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) from None
        finally:
            for descriptor in {ours, theirs}:
                os.close(descriptor)


def close_all(descriptors: dict[int, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])


def spawn(child: Child, role: str, address: str, scratch: str, variables: Mapping[str, str] = {}) -> int:
    """Start `_worker.main` in a new Python process."""
    actions = [
        *((os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in child.theirs.items()),
        (os.POSIX_SPAWN_DUP2, OUTPUT, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", **variables}
    if preload := environment.get(PRELOAD_VARIABLE):
        environment["LD_PRELOAD"] = preload
    environment["ASAN_OPTIONS"] = f"{_ASAN_OPTIONS}:{environment.get('ASAN_OPTIONS', '')}"
    command = [sys.executable, "-u", "-c", _BOOT, role, address, scratch, *map(str, sys.path)]
    return os.posix_spawn(sys.executable, command, environment, file_actions=actions, setpgroup=0)


def launch_guardian(variables: Mapping[str, str] = {}) -> Child:
    os.stat("/proc/self/fd")  # Without it the guardian could not find what to kill.
    # tempfile would make the folder now, before there is a guardian to remove it.
    folders = (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", ".")
    parent = next((name for name in folders if os.path.isdir(name) and os.access(name, os.W_OK)), "/tmp")
    scratch = os.path.join(os.path.abspath(parent), f"ortintrospect-{os.urandom(8).hex()}")
    pipes = (REQUESTS, REPLIES, OUTPUT, LIFELINE, STATUS)
    return Child(lambda child: spawn(child, "guardian", "", scratch, variables), pipes)


def _anonymous_file() -> int:
    """Python has memfd_create only if built against a recent glibc, which conda's is not."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("ortintrospect")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
