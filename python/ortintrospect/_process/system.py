"""The seam for the platform: all that the other layers may ask of processes. Linux is the one backend."""

from ortintrospect._process.linux.fork import fork_host
from ortintrospect._process.linux.guardian import GuardedHost, start_worker
from ortintrospect._process.linux.launch import PRELOAD_VARIABLE, launch_guardian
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

__all__ = [
    "PRELOAD_VARIABLE",
    "GuardedHost",
    "MemoryCap",
    "cap_resources",
    "connect",
    "count_mapped_bytes",
    "count_processors",
    "count_threads",
    "fork_host",
    "has_preloaded_libraries",
    "launch_guardian",
    "load_quietly",
    "loaded_libraries",
    "pin_thread",
    "reading_memory",
    "spawn_host",
    "start_worker",
    "wait_for_any",
]
