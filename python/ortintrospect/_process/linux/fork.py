"""The fork backend. A child starts in a millisecond, with all that its parent has loaded but no thread."""

import os
from collections.abc import Callable

from ortintrospect._process.host import Channel, Host
from ortintrospect._process.linux.launch import OUTPUT, REPLIES, REQUESTS, Child, close_all
from ortintrospect._process.linux.pipes import PipeChannel, PipeHost
from ortintrospect._process.linux.resources import keep_exit_statuses


def fork_host(serve: Callable[[Channel], object]) -> Host:
    def start(child: Child) -> int:
        if pid := os.fork():
            return pid
        try:
            for number, descriptor in child.theirs.items():
                os.dup2(descriptor, number)
            os.dup2(OUTPUT, 2)
            close_all(child.theirs)
            serve(PipeChannel(child.ours[REQUESTS], child.ours[REPLIES]))
        finally:
            os._exit(1)

    keep_exit_statuses()
    host = PipeHost(Child(start))
    host.has_started = True
    return host
