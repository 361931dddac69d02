"""The seam for the platform: all that the other layers may ask of processes. Linux is the one backend."""

from ortintrospect._process.linux.fork import fork_host as fork_host
from ortintrospect._process.linux.guardian import GuardedHost as GuardedHost
from ortintrospect._process.linux.guardian import start_worker as start_worker
from ortintrospect._process.linux.launch import launch_guardian as launch_guardian
from ortintrospect._process.linux.pipes import wait_for_any as wait_for_any
from ortintrospect._process.linux.resources import cap_resources as cap_resources
from ortintrospect._process.linux.resources import count_processors as count_processors
from ortintrospect._process.linux.resources import count_threads as count_threads
from ortintrospect._process.linux.resources import loaded_libraries as loaded_libraries
from ortintrospect._process.linux.resources import reading_memory as reading_memory
from ortintrospect._process.linux.spawn import connect as connect
from ortintrospect._process.linux.spawn import spawn_host as spawn_host
