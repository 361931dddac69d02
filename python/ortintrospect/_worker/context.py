"""The state of a process that serves requests, and the starting of children that have the same state."""

import os
import sys
import time
from abc import ABC, abstractmethod

from ortintrospect import _binary, _native
from ortintrospect._process import (
    Channel,
    Ending,
    Host,
    OrtRequest,
    PrepareProcess,
    PrepareSearch,
    Progress,
    R,
    Registration,
    Reply,
    Request,
    system,
)
from ortintrospect._semantics import releases
from ortintrospect._util import Permissions, Source
from ortintrospect._worker.journal import set_stage
from ortintrospect._worker.registration import LoadedLibrary, import_modules
from ortintrospect.errors import Error, InputError, Stage, WorkerError

_HEARTBEAT_SECONDS = 0.2
_TEMPORARY_FOLDERS = ("TMPDIR", "TMP", "TEMP")
# GPU drivers otherwise keep their compiled kernels in the home folder.
_CUDA_CACHE, _MESA_CACHE = "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"


class Context(ABC):
    """What a request's handler may use. The `Server` is the one subclass."""

    channel: Channel
    library: LoadedLibrary  # once one is registered
    load_seconds: float  # what that took
    setup: Request[object]  # It brings a new process into the state of this one.
    timeout: float  # the caller's, which comes with `setup`

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        os.environ[_CUDA_CACHE] = scratch  # A library may start CUDA as it loads, before it is confined.
        self._backend = os.environ.get("ORTINTROSPECT_BACKEND")  # None: what the library needs
        self._library_has_threads = self._is_confined = False

    @abstractmethod
    def serve(self, channel: Channel) -> None:
        """Serve requests until the host has gone. A forked child starts here."""

    def progress(self, report: Progress | None = None) -> None:
        """Restart the host's time limit."""
        self.channel.send(Reply.PROGRESS, report)

    @property
    def heartbeat(self) -> float:
        """The seconds between two calls of `progress`, while this process waits for a child."""
        return min(_HEARTBEAT_SECONDS, self.timeout / 4)

    def delegate(self, child: Host, request: Request[R]) -> R | Ending:
        """Have a child serve a request that limits its own steps, and wait for as long as that takes."""
        child.submit(request)
        while not child.has_replied(within=self.heartbeat):
            self.progress()
        return child.result(request, self.timeout, self.progress)

    def scratch(self) -> str:
        """Give a private folder, which is removed when the worker ends in any way."""
        os.makedirs(self._scratch, 0o700, exist_ok=True)
        return self._scratch

    def enter_empty_folder(self) -> None:
        """Make a new folder in the scratch folder the current one, and the one for temporary files."""
        folder = os.path.join(self.scratch(), f"trial-{os.urandom(6).hex()}")
        os.mkdir(folder)
        os.chdir(folder)
        os.environ.update(dict.fromkeys(_TEMPORARY_FOLDERS, folder))

    def confine(self, permissions: Permissions) -> None:
        """Keep this process from the network, and from writing outside the scratch folder.

        That cannot be undone, and the process can then start no child that serves requests.
        """
        if self._is_confined:
            return
        self._is_confined, folder = True, os.path.realpath(self.scratch())
        sys.dont_write_bytecode = True
        os.environ.update(dict.fromkeys((*_TEMPORARY_FOLDERS, _MESA_CACHE), folder))
        folders = list(map(os.fsencode, (folder, *permissions.folders)))
        keeper = _native.confine(
            folders, permissions.network, permissions.programs, *self.channel.descriptors
        )
        if keeper:
            self.channel.recover_from(keeper)

    def prepare(self, source: Source, timeout: float) -> tuple[str, ...]:
        """Serve `PrepareProcess`. Returns the names of the stubs."""
        self.setup, self.timeout = PrepareProcess(source, timeout), timeout
        _native.become_the_runtime()
        _native.emulate_release(releases.NEWEST, 0, False)
        import_modules(source.imports)
        if not source.stub_missing:
            return ()
        set_stage(Stage.STUBBING)
        return _binary.load_stubs(source.path, self.scratch)

    def load(self, source: Source) -> Registration:
        """Load and register the library, after `prepare`."""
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
        """Whether a child is a new process and not a fork, which would lack the library's threads."""
        if self._backend and self._backend not in ("fork", "spawn"):
            raise InputError(f"ORTINTROSPECT_BACKEND is {self._backend}.", "Set it to fork or spawn.")
        if not system.CAN_FORK:
            return True
        return self._backend == "spawn" if self._backend else calls_library and self._library_has_threads

    def start_child(self, calls_library: bool = True) -> Host:
        """Start a child in the state of this process. A fork inherits it; a new process serves `setup`."""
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
