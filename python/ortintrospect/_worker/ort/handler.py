"""The requests that real ONNX Runtime serves. It crashes on faulty libraries, so no caller loads one."""

from functools import cached_property
from typing import TYPE_CHECKING

from ortintrospect import _native
from ortintrospect._model import unrelated_model
from ortintrospect._process import (
    AddRegistration,
    Build,
    KeepLoaded,
    KeepSession,
    ListDevices,
    ListOps,
    LoadModel,
    LoadWithRegistrations,
    OrtRequest,
    Refusal,
    ReleaseRegistrations,
    RunKept,
    RunModel,
    RunRequest,
    Session,
    StartProvider,
    StartRuntime,
    UnregisterPlugins,
    WatchPlacement,
    system,
)
from ortintrospect._runtime import (
    InferenceSession,
    OrtSessionOptions,
    explain_broken,
    import_runtime,
    unregister_plugins,
)
from ortintrospect._semantics import PLUGIN_ENTRY
from ortintrospect._util import Source
from ortintrospect._worker.context import Context
from ortintrospect._worker.library.registration import import_modules
from ortintrospect._worker.ort import placement, schemas, sessions
from ortintrospect._worker.ort.sessions import RefusalError
from ortintrospect._worker.stages import set_stage
from ortintrospect.errors import Stage
from ortintrospect.schema import CPU

if TYPE_CHECKING:
    from ortintrospect._worker.ort.harness import Harness
    from ortintrospect._worker.ort.kept import KeptSessions


class OrtHandler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._registrations: list[tuple[Source, OrtSessionOptions]] = []

    def handle(self, request: OrtRequest[object]) -> object:
        try:
            return self._handle(request)
        except RefusalError as error:
            return Refusal(str(error))

    def _handle(self, request: OrtRequest[object]) -> object:
        match request:
            case StartRuntime():
                return self._start(request)
            case ListOps():
                return schemas.list_ops(request.with_kernels)
            case KeepLoaded():
                return system.load_quietly(request.source.path)
            case AddRegistration():
                self._registrations.append((request.source, sessions.unoptimised_options()))
                sessions.register(self._registrations[-1][1], request.source)
            case LoadWithRegistrations():
                assert self._registrations, "the child that held them is gone, and nothing would be loaded"
                for source, options in self._registrations:
                    self._load_with(request, source, options)
            case ReleaseRegistrations():
                self._registrations.clear()
            case ListDevices():
                return sessions.load_plugin(request.source)
            case UnregisterPlugins():
                with sessions.refusals():
                    unregister_plugins()
            case LoadModel():
                return self._load(request.session, sessions.new_options()).get_providers()
            case RunModel():
                return sessions.run(request)
            case KeepSession():
                self._kept.keep(request)
            case RunKept():
                return self._kept.run(request)
            case RunRequest():
                return self._harness.handle(request)
            case StartProvider():
                return placement.start_provider(self._context, request)
            case WatchPlacement():
                return placement.watch(self._context, request)
            case _:
                raise TypeError(request)
        return None

    @cached_property
    def _harness(self) -> "Harness":
        from ortintrospect._worker.ort.harness import Harness

        return Harness(self._context)

    @cached_property
    def _kept(self) -> "KeptSessions":
        from ortintrospect._worker.ort.kept import KeptSessions

        return KeptSessions()

    def _start(self, request: StartRuntime) -> Build:
        """Loading a model does ORT's own set-up, once for all forks."""
        self._context.setup, self._context.timeout = request, request.timeout
        import_modules(request.imports)
        set_stage(Stage.STARTING_ORT)
        ort = import_runtime()
        try:
            sessions.open_session(Session(unrelated_model(), {CPU: {}}), sessions.unoptimised_options())
        except RefusalError as error:
            raise explain_broken(f"it refuses an empty model: {error}") from None
        if request.will_fence or _native.has_sanitizer():
            self._harness.prepare()
        listed = ort.capi.onnxruntime_pybind11_state.get_all_operator_schema()
        names = {(schema.domain, schema.name) for schema in listed}
        takes_plugins = hasattr(ort, "register_execution_provider_library")
        return Build(
            ort.__version__, ort.get_available_providers(), ort.get_all_providers(), names, takes_plugins
        )

    def _load(self, session: Session, options: OrtSessionOptions) -> InferenceSession:
        for source in session.sources:
            sessions.register(options, source)
        if session.permissions is not None:
            self._context.confine(session.permissions)
        return sessions.open_session(session._replace(sources=sessions.plugins_of(session)), options)

    def _load_with(self, request: LoadWithRegistrations, source: Source, options: OrtSessionOptions) -> None:
        session = Session(request.model, {request.provider: {}}, permissions=request.permissions)
        # A session has a factory's ops only if it has the factory's provider.
        if source.entry == PLUGIN_ENTRY:
            session.providers.update({device.provider: {} for device in sessions.load_plugin(source)})
        if source.entry == PLUGIN_ENTRY or request.plugins:
            session, options = (
                session._replace(sources=[source, *request.plugins]),
                sessions.unoptimised_options(),
            )
        if request.permissions is not None:
            self._context.enter_empty_folder()
        self._load(session, options)
