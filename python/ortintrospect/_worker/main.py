"""Where a spawned process starts: a caller's worker under its guardian, or a child of the spawn backend."""

from ortintrospect import _native
from ortintrospect._process import system
from ortintrospect._protocol import Reply
from ortintrospect._worker.server import Server


def main(role: str, address: str, scratch: str) -> None:
    _native.crash_quietly()
    if role.startswith("guardian"):
        _native.adopt_orphans()
        channel = system.start_worker(scratch)
    else:
        channel = system.connect(address)
    if role == "guardian for probing":  # The caller is still importing, and has sent nothing yet.
        __import__("ortintrospect._worker.search.handler")
    channel.send(Reply.PROGRESS)  # From here on, time counts against the foreign code.
    Server(scratch).serve(channel)
