"""The seam for the platform: all that the other layers may ask of processes.

The backend is Linux's where the native core is installed, and otherwise the portable one, which has less.
"""

from typing import TYPE_CHECKING, NoReturn

from ortintrospect._process.core import HAS_CORE
from ortintrospect.errors import explain_missing_core

if TYPE_CHECKING or HAS_CORE:
    from ortintrospect._process.linux.fork import fork_host
    from ortintrospect._process.linux.guardian import start_worker, worker_host
    from ortintrospect._process.linux.pipes import wait_for_any
    from ortintrospect._process.linux.resources import (
        MemoryCap,
        cap_resources,
        count_mapped_bytes,
        count_processors,
        count_threads,
        has_preloaded_libraries,
        load_quietly,
        loaded_libraries,
        pin_thread,
        reading_memory,
    )
    from ortintrospect._process.linux.spawn import connect, spawn_host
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


CAN_FORK = HAS_CORE

__all__ = [
    "CAN_FORK",
    "MemoryCap",
    "cap_resources",
    "connect",
    "count_mapped_bytes",
    "count_processors",
    "count_threads",
    "fork_host",
    "has_preloaded_libraries",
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
