"""The client through which the caller uses the installed ONNX Runtime, which runs in a worker process."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeVar

from ortintrospect import limits
from ortintrospect._process import (
    Build,
    Cause,
    Device,
    Ending,
    InChild,
    ListDevices,
    ListOps,
    LoadModel,
    MakeScratchFolder,
    OrtRequest,
    Refusal,
    SessionSpec,
    StartProvider,
    StartRuntime,
    Worker,
    time_limit,
)
from ortintrospect._runtime import installed_runtime, plugins
from ortintrospect._runtime.failures import OrtFailure
from ortintrospect._scan import on_disk
from ortintrospect._semantics import ENTRY, PLUGIN_ENTRY, ApiUse, Providers, without_log
from ortintrospect._util import Source, without_colour
from ortintrospect.errors import InputError, MissingRuntimeError, Stage, WorkerError
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Op

T = TypeVar("T")


class Builtins(NamedTuple):
    """The ops that are built into ONNX Runtime."""

    ops: tuple[Op, ...]  # every version, by domain, name and version
    kernels_unknown: str | None = None  # why; the ops' empty `kernels` then mean "unknown", not "none"


class OrtClient(ExitStack):
    """Sends requests to ONNX Runtime in a worker, and answers questions about its build.

    The worker starts on first use, and again if it has ended. It imports the modules `imports` before ORT.
    With `will_fence`, it is set up for the requests that run kernels in fenced memory.
    """

    # What cannot change while this process lives is asked once.
    _build: ClassVar[Build | None] = None
    _builtins: ClassVar[Builtins | None] = None
    _loads: ClassVar[dict[bytes, bool]] = {}

    def __init__(
        self, timeout: float | None = None, imports: tuple[str, ...] = (), *, will_fence: bool = False
    ) -> None:
        super().__init__()
        self.timeout = time_limit(timeout)
        self.api_use = ApiUse()  # in the child that served the last `call_in_child`
        self._startup = StartRuntime(imports, self.timeout + limits.DEFAULT_TIMEOUT, will_fence)
        self._preload: tuple[str, ...] = ()
        self._worker: Worker | None = None
        self._is_ready = self._is_interrupted = False
        self._scratch_folder: str | None = None
        self._files: dict[Source, Source] = {}
        self._devices: dict[Source, list[Device] | OrtFailure] = {}
        self._starts: dict[tuple[str, Source], bool] = {}

    def start(self) -> Worker:
        """Start the worker unless it is running, without waiting for it to import ORT."""
        if self._is_interrupted:
            raise WorkerError("The work was interrupted.")
        if self._worker is None or not self._worker.is_usable(None if self._is_ready else self._startup):
            if self._worker:
                self._worker.close()
            self._is_ready, self._scratch_folder = False, None
            # numpy's threads would only slow the import, and count against the limit on processes.
            variables = {"OPENBLAS_NUM_THREADS": "1"}
            if self._startup.will_fence:  # glibc does not fill a block that comes from a thread's cache.
                variables["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
            self._worker = Worker("ONNX Runtime", self.timeout, variables, self._preload)
            self.callback(self._worker.close)
            self._worker.submit(self._startup)
        return self._worker

    @classmethod
    def prestarted(cls, timeout: float | None = None, imports: tuple[str, ...] = ()) -> "OrtClient":
        """Make a client whose worker starts at once if `builtins` will need it.

        ORT is then imported while the caller does other work.
        """
        client = cls(timeout, imports)
        if (cls._builtins is None or imports) and installed_runtime.is_installed():
            client.start()
        return client

    def interrupt(self) -> None:
        """Make the current call fail, and every later one. It is meant for another thread."""
        self._is_interrupted = True
        if self._worker:
            self._worker.interrupt()

    def _ready_worker(self) -> Worker:
        """Return the worker once it has imported ORT."""
        worker = self.start()
        if not self._is_ready:
            try:
                OrtClient._build = worker.result(self._startup, timeout=self._startup.timeout)
            except BaseException as error:
                worker.close()
                if isinstance(error, WorkerError) and error.stage_id not in (None, Stage.IMPORTING):
                    broken = installed_runtime.explain_broken(error.cause)
                    broken.output = error.output
                    raise broken from None
                raise
            self._is_ready = True
        return worker

    @property
    def build(self) -> Build:
        """The version and the providers of ORT. Raises `MissingRuntimeError` unless `works`."""
        if self._build is None:
            self._ready_worker()
        assert self._build
        return self._build

    @property
    def name(self) -> str:
        return f"ONNX Runtime {self.build.version}"

    @cached_property
    def defect(self) -> MissingRuntimeError | None:
        """What is wrong with an ONNX Runtime that is installed but does not work."""
        try:
            if installed_runtime.is_installed() and (self._build is None or self._worker):
                self._ready_worker()
        except MissingRuntimeError as error:
            return error
        return None

    @cached_property
    def works(self) -> bool:
        """Whether ORT is installed and can load a model."""
        return installed_runtime.is_installed() and self.defect is None

    @property
    def absence(self) -> str:
        """Why ORT is not used, if `works` is False."""
        return "it does not work" if self.defect else "it is not installed (pip install onnxruntime)"

    def call(self, request: OrtRequest[T]) -> T:
        """Serve a request in the worker itself. A crash or a hang raises."""
        return self._ready_worker().call(request)

    def scratch_folder(self) -> str:
        """Return the current worker's temporary folder, which is removed when the worker ends."""
        self._scratch_folder = self._ready_worker().call(MakeScratchFolder())
        return self._scratch_folder

    def has_scratch_folder(self, folder: str) -> bool:
        """Whether `folder` still exists and is the current worker's."""
        self._ready_worker()
        return folder == self._scratch_folder and os.path.isdir(folder)

    def call_in_child(
        self, request: OrtRequest[T | Refusal], *, fresh: bool = True, keep: bool = False, seconds: float = 0
    ) -> tuple[T | OrtFailure, str]:
        """Serve a request in a child of the worker. Returns the result or the failure, and what was printed.

        A crash then costs no new import of ORT, and spoils no later call. With `keep` the child stays, and a
        later call reaches it with `fresh=False`. `seconds` is added to the time limit.
        """
        worker, in_child = self._ready_worker(), InChild(request, fresh, keep, self.timeout + seconds)
        worker.submit(in_child)
        timeout = 2 * in_child.timeout + limits.DEFAULT_TIMEOUT
        result, printed, self.api_use = worker.result(in_child, timeout=timeout)
        printed = without_colour(printed)
        if isinstance(result, Ending):
            # ORT logs a GPU's fault again for each later call, and with the host's name.
            if result.cause is Cause.GPU_FAULT:
                printed = without_log(printed)
            return OrtFailure(result, "", printed), printed
        if isinstance(result, Refusal):
            return OrtFailure(None, without_colour(result.message), printed, result.damage), printed
        return result, printed

    def file_of(self, library: Library) -> Source:
        """Return the file on disk of a library that has no `obstacle`.

        A wheel stays unpacked until this client is closed. A sanitizer build ends a worker that lacks the
        sanitizer's runtime, so that the next worker starts with it.
        """
        assert library.source
        if library.source.preload not in ((), self._preload):
            self._preload = library.source.preload
            if self._worker:
                self._worker.close()
        if library.source not in self._files:
            self._files[library.source] = self.enter_context(on_disk(library.source))
            if self._worker:  # It must end first: not every system can remove a library that is loaded.
                self.callback(self._worker.close)
        return self._files[library.source]._replace(entry=library.entry or library.source.entry)

    def providers_with(self, libraries: Sequence[Library]) -> list[str]:
        """Return the names of the build's providers, and of those that the plugins in `libraries` offer."""
        return list(dict.fromkeys([*self.build.providers, *plugins.provider_names(libraries)]))

    def devices_of(self, plugin: Library) -> list[Device] | OrtFailure:
        """Return the devices that a plugin finds, or how registering it fails.

        The build must be one that `takes_plugins`.
        """
        if (file := self.file_of(plugin)) not in self._devices:
            self._devices[file], _ = self.call_in_child(ListDevices(file))
        return self._devices[file]

    def providers_with_devices(self, library: Library) -> list[str]:
        """Return a plugin's providers that find a device here. An op library has none."""
        if library.entry != PLUGIN_ENTRY or self.obstacle(library):
            return []
        if isinstance(devices := self.devices_of(library), OrtFailure):
            return []
        return list(dict.fromkeys(device.provider for device in devices))

    def usable_providers(self, library: Library) -> list[str]:
        """Return the providers on which the library's kernels can run here.

        A plugin without a device has none, because a session gets its ops only with its provider.
        """
        if library.entry != PLUGIN_ENTRY:
            return list(dict.fromkeys([*self.build.providers, *plugins.registered_in_caller()]))
        own = self.providers_with_devices(library)
        return list(dict.fromkeys([*own, *self.build.providers])) if own else []

    def starts(self, provider: str, library: Library) -> bool:
        """Whether one of the library's `usable_providers` starts. A build may have CUDA, and find no GPU.

        The first question about a provider ends the child that `call_in_child` has kept.
        """
        if provider == CPU or library.entry == PLUGIN_ENTRY or provider not in self.build.providers:
            return True
        file = self.file_of(library)

        def fails(name: str) -> bool:
            return self.call_in_child(StartProvider(name, {}, [file]))[0] is not None

        if (provider, file) not in self._starts:  # If the CPU fails too, the library is to blame.
            self._starts[provider, file] = not fails(provider) or fails(CPU)
        return self._starts[provider, file]

    def why_unusable(self, plugin: Library) -> str:
        """Say why a plugin has no `usable_providers`, in words that follow its name."""
        if why := self.obstacle(plugin):
            return why
        devices = self.devices_of(plugin)
        if isinstance(devices, OrtFailure):
            return f"is not registered, for that {str(devices).rstrip('.')}"
        return "finds no device here"

    def require_providers(self, library: Library) -> list[str]:
        """Return `usable_providers`, or raise `InputError` if there are none."""
        if usable := self.usable_providers(library):
            return usable
        raise InputError(
            f"{library.name} cannot be run: it {self.why_unusable(library)}.",
            "Run it where `ortintrospect verify` lists a device for it, or skip the test.",
        )

    def session_for(self, library: Library, provider: str, model: bytes) -> SessionSpec:
        """Describe the session for a model whose nodes use the library's kernels for `provider`."""
        files = [self.file_of(library), *plugins.files_in_caller(library, provider)]
        return SessionSpec(model, self.providers_for(library, provider), files, is_for_one_kernel=True)

    def providers_for(self, library: Library, provider: str) -> Providers:
        """Return the providers that a session needs to run the library's kernel for `provider`."""
        own = self.providers_with_devices(library)
        publishers = [each.name for each in library.factories if each.domains and each.name in own]
        return {name: {} for name in (provider, *([] if provider in own else publishers[:1])) if name}

    def obstacle(self, library: Library) -> str | None:
        """Say why this ONNX Runtime cannot be given the library, in words that follow its name."""
        why = obstacle(library)
        if not why and library.entry == PLUGIN_ENTRY and not self.build.takes_plugins:
            return f"is a plugin execution provider, and {self.name} is too old to register one from Python"
        return why

    def first_obstacle(self, libraries: Sequence[Library], providers: Sequence[str]) -> str | None:
        """Say why no session with these libraries and providers can be made here, or return None."""
        reasons = [f"{library.name} {why}" for library in libraries if (why := self.obstacle(library))]
        if not any(map(plugins.takes_any_name, libraries)):
            known = self.providers_with(libraries)
            reasons += [f"this build lacks {name}" for name in providers if name not in known]
        return reasons[0] if reasons else None

    def loads(self, model: bytes) -> bool:
        """Whether ORT loads a small model that needs no library. The answer is cached."""
        if model not in self._loads:
            self._loads[model] = not isinstance(self.call(LoadModel(SessionSpec(model, {CPU: {}}))), Refusal)
        return self._loads[model]

    def builtins(self) -> Builtins:
        """List the built-in ops. Some builds crash when asked for kernels, and those are then left out."""
        if self._builtins:
            return self._builtins
        ops, _ = self.call_in_child(ListOps(with_kernels=True))
        if not isinstance(ops, OrtFailure):
            OrtClient._builtins = Builtins(ops)
            return OrtClient._builtins
        if isinstance(without_kernels := self.call(ListOps(with_kernels=False)), Refusal):
            raise installed_runtime.explain_broken(without_kernels.message)
        found = Builtins(without_kernels, f"in {self.name}, listing them {str(ops).rstrip('.')}")
        if not ops.timed_out:  # A longer timeout may do better.
            OrtClient._builtins = found
        return found


def require_loadable(library: Library) -> Source:
    """Return the library's source, or raise `InputError` if it has an `obstacle`."""
    if (why := obstacle(library)) or library.source is None:
        raise InputError(
            f"{library.name} cannot be run: it {why}.",
            f"Name a library that exports {ENTRY}, on a machine that has its dependencies.",
        )
    return library.source


def obstacle(library: Library) -> str | None:
    """Say why no ONNX Runtime can be given the library, in words that follow its name, or return None."""
    if library.source is None:
        return "is given as a manifest"
    if library.stubbed:
        return f"needs {', '.join(library.stubbed)}"
    if library.entry not in (ENTRY, PLUGIN_ENTRY):
        return f"has the entry point {library.entry}, and ONNX Runtime's Python API calls only {ENTRY}"
    return None
