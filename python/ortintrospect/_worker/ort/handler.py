"""Serves the requests for ONNX Runtime. It crashes on faulty libraries, which is why it runs in a worker."""

import functools
import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ortintrospect import _native
from ortintrospect._model import unrelated_model
from ortintrospect._process import (
    AddRegistration,
    Build,
    Ending,
    FindProviderFiles,
    Host,
    InChild,
    KeepLoaded,
    KeepSession,
    ListDevices,
    ListOps,
    LoadModel,
    LoadWithRegistrations,
    OrtRequest,
    R,
    Refusal,
    ReleaseRegistrations,
    RunKept,
    RunModel,
    RunRequest,
    SessionFacts,
    SessionSpec,
    StartProvider,
    StartRuntime,
    UnregisterPlugins,
    WatchPlacement,
    system,
)
from ortintrospect._runtime import (
    InferenceSession,
    SessionOptions,
    import_runtime,
    installed_runtime,
    plugins,
)
from ortintrospect._semantics import PLUGIN_ENTRY, ApiUse
from ortintrospect._util import BlockedError, Source
from ortintrospect._worker.context import Context
from ortintrospect._worker.journal import Journal, set_stage
from ortintrospect._worker.ort import loading, placement, schemas
from ortintrospect._worker.ort.loading import RefusalError
from ortintrospect._worker.registration import import_modules
from ortintrospect.errors import Stage
from ortintrospect.schema import CPU

if TYPE_CHECKING:
    from ortintrospect._worker.ort.calls import CallRunner
    from ortintrospect._worker.ort.harness import Harness


class OrtHandler:
    """Serves each `OrtRequest`, and holds what lasts from one to the next in this process."""

    # `StartRuntime` makes these, and comes before any other request.
    _calls: "CallRunner"
    _harness: "Harness"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._child: Host | None = None  # the one that `InChild` has kept
        self._registrations: list[tuple[Source, SessionOptions]] = []

    def handle(self, request: OrtRequest[object]) -> object:
        try:
            return self._handle(request)
        except RefusalError as error:
            return Refusal(str(error), error.damage)

    def _handle(self, request: OrtRequest[object]) -> object:
        match request:
            case StartRuntime():
                return self._start(request)
            case InChild():
                return self._in_child(request)
            case ListOps():
                return schemas.list_ops(request.with_kernels)
            case KeepLoaded():
                is_quiet = system.load_quietly(request.source.path)
                _native.hook_heap(os.fsencode(request.source.path))  # once for all forks
                return is_quiet
            case AddRegistration():
                self._registrations.append((request.source, loading.unoptimised_options()))
                loading.register(self._registrations[-1][1], [request.source])
            case LoadWithRegistrations():
                assert self._registrations, "the child that held them is gone, and nothing would be loaded"
                for source, options in self._registrations:
                    self._load_with(request, source, options)
            case ReleaseRegistrations():
                self._registrations.clear()
            case ListDevices():
                return loading.list_devices(request.source)
            case UnregisterPlugins():
                with loading.refusals():
                    plugins.unregister_plugins()
            case LoadModel():
                return _facts_of(self._load(request.session, loading.options_for_loading(request.level)))
            case RunModel():
                return self._calls.run_once(request)
            case KeepSession():
                self._calls.keep(request)
            case RunKept():
                return self._calls.run_kept(request)
            case RunRequest():
                return self._harness.handle(request)
            case StartProvider():
                return placement.start_provider(self._context, request)
            case FindProviderFiles():
                from ortintrospect._worker.ort.provider_files import (
                    find_provider_files,
                )  # Few workers need it.

                return find_provider_files(request.name)
            case WatchPlacement():
                return placement.watch(self._context, request)
            case _:
                raise TypeError(request)
        return None

    def _start(self, request: StartRuntime) -> Build:
        """Import ORT and describe its build.

        It loads an empty model too, so that ORT's own set-up is done once for all forks.
        """
        self._context.setup, self._context.timeout = request, request.timeout
        if request.will_fence:
            _native.prepare_guarded_heap()
        import_modules(request.imports)
        set_stage(Stage.STARTING_ORT)
        ort = import_runtime()
        try:
            loading.load(SessionSpec(unrelated_model(), {CPU: {}}), loading.unoptimised_options())
        except RefusalError as error:
            raise installed_runtime.explain_broken(f"it refuses an empty model: {error}") from None
        # These import numpy. If that is broken, importing ORT has by now said so, with a remedy.
        from ortintrospect._worker.ort.calls import CallRunner
        from ortintrospect._worker.ort.harness import Harness

        self._calls, self._harness = CallRunner(), Harness(self._context)
        if request.will_fence or _native.has_sanitizer():
            self._harness.prepare()
        listed = ort.capi.onnxruntime_pybind11_state.get_all_operator_schema()
        names = {(schema.domain, schema.name) for schema in listed}
        takes_plugins = hasattr(ort, "register_execution_provider_library")
        return Build(
            ort.__version__, ort.get_available_providers(), ort.get_all_providers(), names, takes_plugins
        )

    def _in_child(self, request: InChild[R]) -> tuple[R | Ending, str, ApiUse]:
        if self._child and request.fresh:
            self._child.close()
            self._child = None
        child = self._child = self._child or self._context.start_child()
        result = child.call(request.request, request.timeout)
        journal, api_use = _read_journal(_native.read_journal_of(child.page))
        if isinstance(result, Ending):
            result = journal.with_trace(result)
        if isinstance(result, Ending) or journal.blocked or not request.keep:
            child.close()
            self._child = None
        if journal.blocked:
            raise BlockedError(journal.blocked)
        return result, child.take_output(), api_use

    def _load(self, session: SessionSpec, options: SessionOptions) -> InferenceSession:
        """Register the libraries, confine the process if the session asks for that, and load the model."""
        loading.register(options, session.sources)
        if session.permissions is not None:
            self._context.confine(session.permissions)
        return loading.load(session, options)

    def _load_with(self, request: LoadWithRegistrations, source: Source, options: SessionOptions) -> None:
        """Load the model with options that were kept by `AddRegistration`."""
        session = SessionSpec(request.model, {request.provider: {}}, permissions=request.permissions)
        # A session has a factory's ops only if it has the factory's provider.
        if source.entry == PLUGIN_ENTRY:
            session.providers.update({device.provider: {} for device in loading.list_devices(source)})
        if source.entry == PLUGIN_ENTRY or request.plugins:
            session = replace(session, sources=[source, *request.plugins])
            options = loading.unoptimised_options()  # Options with a plugin serve one session.
        if request.permissions is not None:
            self._context.enter_empty_folder()
        self._load(session, options)


def _facts_of(session: InferenceSession) -> SessionFacts:
    shapes = {}
    for output in session.get_outputs():
        with suppress(UnicodeDecodeError):
            shapes[output.name] = output.shape or []
    return SessionFacts(session.get_providers(), shapes)


@functools.lru_cache(maxsize=1)  # Most requests add nothing to it.
def _read_journal(raw: bytes) -> tuple[Journal, ApiUse]:
    journal = Journal(raw)
    return journal, journal.api_use()
