"""Where a spawned process starts: a caller's worker under its guardian, or a child of the spawn backend."""

from ortintrospect import _native
from ortintrospect._process import Reply, system
from ortintrospect._worker.server import Server


def main(role: str, address: str, scratch: str) -> None:
    _native.crash_quietly()
    if role == "guardian":
        _native.adopt_orphans()
        channel = system.start_worker(scratch)
    else:
        channel = system.connect(address)
    channel.send(Reply.PROGRESS)  # From here on, time counts against the foreign code.
    Server(scratch).serve(channel)
