"""The requests of `_protocol.run`. They change their process for good, so only a child serves them."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from ortintrospect import _native, limits
from ortintrospect._model import cut_graph, read_model, unrelated_model
from ortintrospect._process import (
    CloseSession,
    Feeds,
    Layout,
    MeasureGrowth,
    Observation,
    OpenSession,
    Outputs,
    RunInThreads,
    RunRequest,
    RunSession,
    RunTwice,
    Session,
    TimedRequest,
    system,
)
from ortintrospect._runtime import InferenceSession, OrtSessionOptions
from ortintrospect._semantics import BAD_ALLOC
from ortintrospect._worker.context import Context
from ortintrospect._worker.ort import fencing, sessions
from ortintrospect._worker.stages import set_stage
from ortintrospect.errors import Stage
from ortintrospect.schema import CPU

_MOST_RESULTS = 4  # kept by each thread
_ROOM_FOR_THREADS = 64 * limits.MIB  # for the stacks of a few


class Harness:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._options: OrtSessionOptions = None
        self._session: InferenceSession = None
        self._has_plugin = False
        self._is_capped = False

    def prepare(self) -> None:
        """In the worker. What a first run sets up is then not set up again in each child."""
        fencing.hook_runtime()
        session = sessions.open_session(Session(unrelated_model(), {CPU: {}}), sessions.unoptimised_options())
        fencing.run_once(session, {"x": np.zeros(1, np.float32)})

    def handle(self, request: RunRequest[object]) -> object:
        assert isinstance(request, TimedRequest)
        if self._options is None:
            _native.trace_crashes()
        _native.set_time_limit(request.seconds)
        try:
            return self._handle_under_cap(request)
        except (MemoryError, OSError, RuntimeError) as error:  # The last two if a thread gets no stack.
            if self._is_capped and (
                isinstance(error, MemoryError) or _native.room_under_memory_cap() < _ROOM_FOR_THREADS
            ):
                raise sessions.RefusalError(BAD_ALLOC) from None
            raise
        finally:
            _native.set_time_limit(0)

    def _handle_under_cap(self, request: RunRequest[object]) -> object:
        """A kernel that leaks may leave us nothing to reply with, so between requests there is no cap."""
        if self._is_capped:
            _native.enforce_memory_cap(True)
        try:
            return self._handle(request)
        finally:
            if self._is_capped:
                _native.enforce_memory_cap(False)

    def _handle(self, request: RunRequest[object]) -> object:
        set_stage(Stage.RUNNING_MODEL)
        match request:
            case OpenSession():
                self._open(request)
            case CloseSession():
                set_stage(Stage.RELEASING_SESSION)
                self._session = None
            case RunSession():
                return fencing.observe(self._session, request)
            case RunTwice():
                return self._run_twice(request)
            case RunInThreads():
                return self._run_in_threads(request)
            case MeasureGrowth():
                return self._measure_growth(request)
            case _:
                raise TypeError(request)
        return None

    def _open(self, request: OpenSession) -> None:
        terms = request.session._replace(sources=sessions.plugins_of(request.session))
        is_first = self._options is None
        if is_first or terms.sources or self._has_plugin:  # SessionOptions with a plugin serve one session.
            self._options, self._has_plugin = _options(request), bool(terms.sources)
            for source in request.session.sources:
                sessions.register(self._options, source)
        if is_first:
            if request.session.permissions is not None:
                self._context.confine(request.session.permissions)
            if request.in_empty_folder:
                self._context.enter_empty_folder()
            if request.memory is not None:
                _native.cap_file_size(limits.TRIAL_FILE_SIZE)
                _native.cap_memory(request.memory)
                self._is_capped = True
        if request.cut:
            path = os.fsdecode(terms.model)
            terms = terms._replace(model=cut_graph(path, *request.cut))
            sessions.set_data_folder(self._options, os.path.dirname(path))
            if request.in_empty_folder:
                _link_external_data(path)
        if request.fill is not None:
            _native.fill_memory(request.fill)
        self._options.intra_op_num_threads = request.threads
        self._session = sessions.open_session(terms, self._options)

    def _run_twice(self, request: RunTwice) -> tuple[Observation, bool]:
        def observe(layout: Layout, fill: int) -> Observation:
            _native.set_time_limit(request.seconds)
            each = RunSession(request.seconds, request.feeds, layout, fill, fill, limits.COMPARED_BYTES)
            return fencing.observe(self._session, each)

        first, is_steady = observe(Layout.AT_START, request.fills[0]), False
        set_stage(Stage.RUNNING_AGAIN)
        with suppress(sessions.RefusalError):
            second = observe(Layout.AT_END, request.fills[1])
            is_steady = _key(first.outputs or []) == _key(second.outputs or [])
        return first._replace(outputs=None), is_steady

    def _run_in_threads(self, request: RunInThreads) -> list[list[Outputs]]:
        start = threading.Barrier(len(request.feeds))

        def run(number: int, feeds: Feeds) -> list[Outputs]:
            system.pin_thread(number)  # Threads that wake each other are otherwise kept on one processor.
            start.wait(request.seconds)
            # A kernel may change an input that it declares as aliased.
            copies = ({name: array.copy() for name, array in feeds.items()} for _ in range(request.rounds))
            results = (fencing.run_once(self._session, each) for each in copies)
            return list({_key(outputs): outputs for outputs in results}.values())[:_MOST_RESULTS]

        _native.pair_threads(len(request.feeds) > 1)
        try:
            with ThreadPoolExecutor(len(request.feeds)) as pool:
                return list(pool.map(run, range(len(request.feeds)), request.feeds))
        finally:
            _native.pair_threads(False)

    def _measure_growth(self, request: MeasureGrowth) -> int:
        heap, mapped = _native.bytes_in_use(), system.count_mapped_bytes()
        with sessions.refusals():
            for _ in range(request.runs):
                _native.set_time_limit(request.seconds)
                self._session.run(None, request.feeds)
        # A sanitizer keeps freed memory mapped for a long time.
        more_mapped = 0 if _native.has_sanitizer() else system.count_mapped_bytes() - mapped
        return max(_native.bytes_in_use() - heap, more_mapped)


def _link_external_data(path: str) -> None:
    """Link the data into the current folder, where older releases look for that of a model in memory."""
    for name in {file.location.split("/")[0] for file in read_model(path).external_data}:
        with suppress(OSError):
            os.symlink(os.path.join(os.path.dirname(path), name), name)


def _options(request: OpenSession) -> OrtSessionOptions:
    if request.fill is None and request.cut is None:
        return sessions.options_for_running()
    options = sessions.unoptimised_options()
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # Each tensor gets its own block.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _key(outputs: Outputs) -> int:
    arrays = [output for output in outputs if output is not None]
    return hash(tuple((a.shape, tuple(a.flat) if a.dtype == object else a.tobytes()) for a in arrays))
