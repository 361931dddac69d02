"""The seam for the platform: all that the other layers may ask of processes.

Where the native core is installed, the backend is that of Linux or of Windows. Otherwise it is the portable
one, which has less. `fork_host`, `count_threads` and `load_quietly` are only for one that `CAN_FORK`.
"""

from typing import TYPE_CHECKING, NoReturn

from ortintrospect._process.core import CAN_FORK, HAS_CORE
from ortintrospect.errors import explain_missing_core

if TYPE_CHECKING or CAN_FORK:
    from ortintrospect._process.linux.fork import fork_host
    from ortintrospect._process.linux.guardian import start_worker, worker_host
    from ortintrospect._process.linux.pipes import wait_for_any
    from ortintrospect._process.linux.resources import (
        count_mapped_bytes,
        count_processors,
        count_threads,
        heap_marks_sizes,
        load_quietly,
        loaded_libraries,
        pin_thread,
        reading_memory,
    )
    from ortintrospect._process.linux.spawn import connect, spawn_host
    from ortintrospect._util import decode as decode_output
elif HAS_CORE:
    from ortintrospect._process.windows.calls import connect, spawn_host, wait_for_any, worker_host
    from ortintrospect._process.windows.output import decode_output
    from ortintrospect._process.windows.resources import (
        count_mapped_bytes,
        count_processors,
        heap_marks_sizes,
        loaded_libraries,
        pin_thread,
        reading_memory,
    )
else:
    from ortintrospect._process.portable.calls import (
        connect,
        count_processors,
        loaded_libraries,
        spawn_host,
        worker_host,
    )

    def __getattr__(name: str) -> NoReturn:
        raise explain_missing_core("This") if name in __all__ else AttributeError(name)


__all__ = [
    "CAN_FORK",
    "connect",
    "count_mapped_bytes",
    "count_processors",
    "count_threads",
    "decode_output",
    "fork_host",
    "heap_marks_sizes",
    "load_quietly",
    "loaded_libraries",
    "pin_thread",
    "reading_memory",
    "require_core",
    "spawn_host",
    "start_worker",
    "wait_for_any",
    "worker_host",
]


def require_core(purpose: str) -> None:
    """`purpose` is the subject of a sentence, like "Loading libcustom.so"."""
    if not HAS_CORE:
        raise explain_missing_core(purpose)
