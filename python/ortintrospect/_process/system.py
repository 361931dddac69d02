"""All that the other layers may ask of processes, from the backend for this platform.

Where the native core is installed, the backend is that of Linux or of Windows. Otherwise it is the portable
one, which has less. `fork_host`, `count_threads` and `load_quietly` are only for one that `CAN_FORK`.
"""

import sys
from typing import TYPE_CHECKING, NoReturn

from ortintrospect.errors import explain_missing_core


def _is_core_installed() -> bool:
    """Look for the compiled module's file. `sys.modules` would not do, for a stand-in may be there."""
    name, folders = "ortintrospect._native", sys.modules["ortintrospect"].__path__
    return any(finder.find_spec(name, folders) for finder in sys.meta_path if hasattr(finder, "find_spec"))


HAS_CORE = sys.platform in ("linux", "win32") and _is_core_installed()
CAN_FORK = HAS_CORE and sys.platform == "linux"

if TYPE_CHECKING or CAN_FORK:
    from ortintrospect._process.linux.guardian import start_worker, worker_host
    from ortintrospect._process.linux.hosts import connect, fork_host, spawn_host, wait_for_any
    from ortintrospect._process.linux.resources import (
        count_mapped_bytes,
        count_processors,
        count_resident_bytes,
        count_threads,
        heap_marks_sizes,
        load_quietly,
        loaded_libraries,
        pin_thread,
        reading_memory,
        replaced_libraries,
        stop_thread,
    )
    from ortintrospect._util import decode as decode_output
elif HAS_CORE:
    from ortintrospect._process.portable import wait_for_any
    from ortintrospect._process.windows.hosts import connect, decode_output, spawn_host, worker_host
    from ortintrospect._process.windows.resources import (
        count_mapped_bytes,
        count_processors,
        count_resident_bytes,
        heap_marks_sizes,
        loaded_libraries,
        pin_thread,
        reading_memory,
        replaced_libraries,
        stop_thread,
    )
else:
    from ortintrospect._process.portable import (
        connect,
        count_processors,
        loaded_libraries,
        replaced_libraries,
        spawn_host,
        worker_host,
    )

    def __getattr__(name: str) -> NoReturn:
        raise explain_missing_core("This") if name in __all__ else AttributeError(name)


__all__ = [
    "CAN_FORK",
    "HAS_CORE",
    "connect",
    "count_mapped_bytes",
    "count_processors",
    "count_resident_bytes",
    "count_threads",
    "decode_output",
    "fork_host",
    "heap_marks_sizes",
    "load_quietly",
    "loaded_libraries",
    "pin_thread",
    "reading_memory",
    "replaced_libraries",
    "require_core",
    "spawn_host",
    "start_worker",
    "stop_thread",
    "wait_for_any",
    "worker_host",
]


def require_core(purpose: str) -> None:
    """Raise if the native core is missing. `purpose` is a sentence's subject, like "Loading libcustom.so"."""
    if not HAS_CORE:
        raise explain_missing_core(purpose)
