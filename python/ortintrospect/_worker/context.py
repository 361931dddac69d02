"""What a request's handler may use: the state of its process, and children in that same state."""

import os
import sys
import time
from abc import ABC, abstractmethod

from ortintrospect import _native
from ortintrospect._process import (
    Channel,
    Ending,
    Host,
    OrtRequest,
    PrepareSearch,
    Progress,
    Registration,
    Reply,
    Request,
    system,
)
from ortintrospect._util import Permissions, Source
from ortintrospect._worker.registration import LoadedLibrary
from ortintrospect.errors import Error, InputError, WorkerError

_TEMPORARY_FOLDERS = ("TMPDIR", "TMP", "TEMP")
# GPU drivers otherwise keep their compiled kernels in the home folder.
_DRIVER_CACHES = ("CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR")


class Context(ABC):
    channel: Channel
    library: LoadedLibrary  # once one is registered
    load_seconds: float  # what that took
    setup: Request[object]  # It brings a new process into the state of this one.
    timeout: float  # the caller's, which comes with `setup`

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._backend = os.environ.get("ORTINTROSPECT_BACKEND")  # None: what the library needs
        self._library_has_threads = self._is_confined = False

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
        os.environ.update(dict.fromkeys(_TEMPORARY_FOLDERS, folder))

    def confine(self, permissions: Permissions) -> None:
        """Keep this process from the network, and from writing outside the scratch folder.

        That is for good, and the process can then start no child that serves requests.
        """
        if self._is_confined:
            return
        self._is_confined, folder = True, os.path.realpath(self.scratch())
        sys.dont_write_bytecode = True
        os.environ.update(dict.fromkeys(_TEMPORARY_FOLDERS + _DRIVER_CACHES, folder))
        folders = list(map(os.fsencode, (folder, *permissions.folders)))
        keeper = _native.confine(
            folders, permissions.network, permissions.programs, *self.channel.descriptors
        )
        if keeper:
            self.channel.recover_from(keeper)

    @abstractmethod
    def prepare(self, source: Source, timeout: float) -> tuple[str, ...]:
        """All that comes before dlopen. Gives the names of the stubs."""

    def load(self, source: Source) -> Registration:
        threads = system.count_threads() if system.CAN_FORK else 0
        started = time.monotonic()
        _native.note_all_variables(True)
        self.library = LoadedLibrary(source)
        registration = self.library.register(source.name)
        _native.note_all_variables(False)
        self.load_seconds = time.monotonic() - started
        self._library_has_threads = system.CAN_FORK and system.count_threads() > threads
        return registration

    def spawns(self, calls_library: bool = True) -> bool:
        """A fork lacks the threads that the library has started, and would wait for them forever."""
        if self._backend and self._backend not in ("fork", "spawn"):
            raise InputError(f"ORTINTROSPECT_BACKEND is {self._backend}.", "Set it to fork or spawn.")
        if not system.CAN_FORK:
            return True
        return self._backend == "spawn" if self._backend else calls_library and self._library_has_threads

    def start_child(self, calls_library: bool = True) -> Host:
        """A fork inherits our state. A spawned process reaches it by serving `setup`."""
        if self.spawns(calls_library):
            try:
                return self._spawn()
            except Error:
                if self._backend or not system.CAN_FORK:
                    raise
                self._library_has_threads = False  # It may be one that can be loaded only once at a time.
        _native.flush_output()
        return system.fork_host(self.serve)

    def _spawn(self) -> Host:
        child = system.spawn_host(self._scratch)
        try:
            ending = child.call(self.setup, self.timeout)
            if not isinstance(ending, Ending) and not isinstance(self.setup, OrtRequest):
                ending = child.call(PrepareSearch(), self.timeout)
            if isinstance(ending, Ending):
                remedy = "Unset ORTINTROSPECT_BACKEND" if self._backend else "Scan with --no-probe"
                raise WorkerError(
                    f"A newly spawned process ended with {ending.how} while {ending.activity or 'starting'}.",
                    f"{remedy} if the library can be loaded only once at a time.",
                    output=child.take_output(),
                )
        except Error:
            child.close()
            raise
        child.take_output()
        return child
