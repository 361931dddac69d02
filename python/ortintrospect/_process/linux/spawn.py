"""The spawn backend. A child is a new Python process, so a library that it loads has its own threads."""

import os

from ortintrospect._process.host import Channel, Host
from ortintrospect._process.linux.launch import REPLIES, REQUESTS, Child, spawn
from ortintrospect._process.linux.pipes import PipeChannel, PipeHost
from ortintrospect._process.linux.resources import keep_exit_statuses


def spawn_host(scratch: str) -> Host:
    def start(child: Child) -> int:
        for descriptor in child.ours.values():  # The child keeps copies, as a fork would.
            os.set_inheritable(descriptor, True)
        try:
            return spawn(child, "child", f"{child.ours[REQUESTS]},{child.ours[REPLIES]}", scratch)
        finally:
            for descriptor in child.ours.values():
                os.set_inheritable(descriptor, False)

    keep_exit_statuses()
    return PipeHost(Child(start))


def connect(address: str) -> Channel:
    """In a spawned child: its channel to the host."""
    return PipeChannel(*map(int, address.split(",")))
