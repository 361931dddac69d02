"""What a request's handler may use: the state of its process, and children in that same state."""

import os
from abc import ABC, abstractmethod

from ortintrospect import _native
from ortintrospect._process import system
from ortintrospect._process.host import Channel, Host
from ortintrospect._protocol import Ending, Progress, Reply, Request
from ortintrospect._worker.library.registration import LoadedLibrary
from ortintrospect.errors import InputError, WorkerError


class Context(ABC):
    channel: Channel
    library: LoadedLibrary  # once one is registered
    setup: Request[object]  # It brings a new process into the state of this one.
    timeout: float  # the caller's, which comes with `setup`

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self.backend = os.environ.get("ORTINTROSPECT_BACKEND") or "fork"

    @abstractmethod
    def serve(self, channel: Channel) -> None: ...

    def progress(self, report: Progress | None = None) -> None:
        """Restart the host's time limit."""
        self.channel.send(Reply.PROGRESS, report)

    def scratch(self) -> str:
        """A private folder, removed when the worker ends in any way."""
        os.makedirs(self._scratch, 0o700, exist_ok=True)
        return self._scratch

    def enter_empty_folder(self) -> None:
        """What foreign code then writes, here or as a temporary file, goes with the scratch folder."""
        folder = os.path.join(self.scratch(), f"trial-{os.urandom(6).hex()}")
        os.mkdir(folder)
        os.chdir(folder)
        os.environ["TMPDIR"] = folder

    def start_child(self) -> Host:
        """A fork inherits our state. A spawned process reaches it by serving `setup`."""
        if self.backend == "fork":
            _native.flush_output()
            return system.fork_host(self.serve)
        if self.backend != "spawn":
            raise InputError(f"ORTINTROSPECT_BACKEND is {self.backend}.", "Set it to fork or spawn.")
        child = system.spawn_host(self._scratch)
        if isinstance(ending := child.call(self.setup, self.timeout), Ending):
            raise WorkerError(
                f"A newly spawned process ended with {ending.how} while {ending.activity or 'starting'}.",
                "Unset ORTINTROSPECT_BACKEND if the library can be loaded only once at a time.",
                output=child.take_output(),
            )
        child.take_output()
        return child
