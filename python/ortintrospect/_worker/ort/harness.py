"""Running a model while its memory is watched: the `RunRequest`s of the fuzzer and of `check --run`.

These requests change their process for good, so only a child serves them.
"""

import itertools
import math
import os
import random
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ortintrospect import _native, limits
from ortintrospect._model import constant_model, cut_graph, unrelated_model
from ortintrospect._process import (
    Array,
    CallEnd,
    CallToTry,
    CloseSession,
    Damage,
    Feeds,
    Layout,
    MeasureGrowth,
    Observation,
    OpenSession,
    Outputs,
    Overrun,
    Refusal,
    Repeated,
    RunInThreads,
    RunRequest,
    RunSession,
    RunTwice,
    RunWithoutCap,
    SessionSpec,
    TimedRequest,
    TriedCalls,
    TryCalls,
    system,
)
from ortintrospect._runtime import (
    InferenceSession,
    SessionOptions,
    import_runtime,
    plugins_of,
    require_started,
)
from ortintrospect._semantics import BAD_ALLOC, FailureKind, failure_kind
from ortintrospect._util import encode
from ortintrospect._worker.context import Context
from ortintrospect._worker.journal import set_stage
from ortintrospect._worker.ort import loading
from ortintrospect._worker.ort.loading import RefusalError
from ortintrospect._worker.ort.observing import (
    constant_owner,
    heap_overruns,
    observe,
    observe_on_device,
    run_plainly,
)
from ortintrospect.errors import Stage
from ortintrospect.schema import CPU
from ortintrospect.values import to_tensor

_COMPARED_BYTES = limits.MIB  # of the outputs of one of many calls
_WATCH_SECONDS, _IDLE_SECONDS, _IDLE_BYTES = 0.005, 0.25, 6 * limits.MIB
_MOST_RESULTS = 4  # kept by each thread
_MEETINGS, _MEETING_SECONDS = 8, 0.5  # of threads in a kernel, and how long they are waited for
_ROOM_FOR_THREADS = 64 * limits.MIB  # for the stacks of a few
_LEAST_ROOM = 4 * limits.MIB  # under the cap, below which memory counts as used up
_CLUTTER = 200  # blocks, of which half are freed
_NEEDED_VARIABLES = ("PATH", "SYSTEM", "TMP", "TEMP", "CUDA_", "ORT_")  # by how their names start
_MARKER_SIZE = 77_777  # No other allocation of ORT's is likely to have it.


class Harness:
    """Holds one session at a time, and runs it under a time limit and a cap on memory."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._options: SessionOptions | None = None
        self._opened: InferenceSession | None = None
        self._opening: OpenSession | None = None  # the request that made it
        self._load_refusal: Refusal | None = None  # why it could not be made, for `TryCalls`
        self._lost_constants: list[str] = []  # No fenced block had their content after loading.
        self._changed_constants: list[str] = []  # those of them that a constructor has changed
        self._overruns: tuple[Overrun, ...] = ()  # by the constructors
        self._clutter: list[NDArray[np.uint8]] = []
        self._has_plugin = False
        self._is_capped = self._is_prepared = False

    @property
    def _session(self) -> InferenceSession:
        assert self._opened, "no session is open"
        return self._opened

    def prepare(self) -> None:
        """Hook ORT and run it once in the worker, so that no child has to repeat that set-up."""
        _hook_runtime()
        loading.watch_api_calls()
        self._is_prepared = True
        session = loading.load(SessionSpec(unrelated_model(), {CPU: {}}), loading.unoptimised_options())
        run_plainly(session, {"x": np.zeros(1, np.float32)})

    def handle(self, request: RunRequest[object]) -> object:
        assert isinstance(request, TimedRequest)
        if self._options is None:
            _native.trace_crashes()
            if not self._is_prepared:
                loading.watch_api_calls()
        _native.set_time_limit(request.seconds)
        try:
            with self._under_cap():
                return self._handle(request)
        finally:
            _native.set_time_limit(0)

    @contextmanager
    def _under_cap(self) -> Iterator[None]:
        """Enforce the cap on memory in the block, and raise `RefusalError` if that leaves none.

        With no memory left, it is chance whether a run returns, and ORT's message may be cut short. So the
        cap decides the outcome. Afterwards it is lifted, for the reply needs memory too.
        """
        if self._is_capped:
            _native.enforce_memory_cap(True)
        try:
            try:
                yield
            finally:
                if self._is_capped:
                    _native.enforce_memory_cap(False)
        except RefusalError as error:
            self._refuse_if_memory_is_gone(error.damage)
            raise
        except (MemoryError, OSError, RuntimeError) as error:  # The last two if a thread gets no stack.
            self._refuse_if_memory_is_gone()
            if self._is_capped and (
                isinstance(error, MemoryError) or _native.room_under_memory_cap() < _ROOM_FOR_THREADS
            ):
                raise RefusalError(BAD_ALLOC) from None
            raise
        self._refuse_if_memory_is_gone()

    def _refuse_if_memory_is_gone(self, damage: Damage | None = None) -> None:
        if not self._is_capped or _native.room_under_memory_cap() >= _LEAST_ROOM:
            return
        _native.enforce_memory_cap(True)
        try:
            bytes(_LEAST_ROOM)  # What has been freed may still be mapped.
        except MemoryError:
            _native.enforce_memory_cap(False)
            raise RefusalError(BAD_ALLOC, (damage or Damage())._replace(keeps_all_memory=True)) from None
        _native.enforce_memory_cap(False)

    def _handle(self, request: RunRequest[object]) -> object:
        set_stage(Stage.RUNNING_MODEL)
        match request:
            case OpenSession():
                self._open(request)
            case CloseSession():
                set_stage(Stage.RELEASING_SESSION)
                self._opened = None
            case RunSession():
                return self._observe(request)
            case RunTwice():
                return self._run_twice(request)
            case TryCalls():
                return self._try_calls(request)
            case RunWithoutCap():
                self._run_without_cap(request)
            case RunInThreads():
                return self._run_in_threads(request)
            case MeasureGrowth():
                return self._measure_growth(request)
            case _:
                raise TypeError(request)
        return None

    def _open(self, request: OpenSession) -> None:
        self._load(request, self._set_up(request))

    def _set_up(self, request: OpenSession) -> SessionOptions:
        """Give options with the libraries on them. The first time, confine the process and set its caps."""
        session, is_first = request.session, self._options is None
        has_plugin = bool(plugins_of(session))
        for name in list(os.environ) if is_first and request.hides_environment else ():
            if not name.startswith(_NEEDED_VARIABLES):
                del os.environ[name]
        if is_first:
            _native.register_only(encode(request.only_op))
        # Options with a plugin serve one session.
        if self._options is None or has_plugin or self._has_plugin:
            self._options, self._has_plugin = _options(request), has_plugin
            loading.register(self._options, session.sources)
        if is_first:
            if request.disguise:
                self._disguise(request.disguise)
            if request.on_one_processor:
                system.pin_thread(0)
            for source in session.sources:
                _native.hook_heap(os.fsencode(source.path))
            if session.permissions is not None:
                self._context.confine(session.permissions)
            if request.in_empty_folder:
                self._context.enter_empty_folder()
            if request.memory is not None:
                _native.cap_file_size(limits.TRIAL_FILE_SIZE)
                _native.cap_memory(request.memory)
                self._is_capped = True
            # Starting a GPU has a session's time limit, and not the shorter one of a batch of mutants.
            _native.set_time_limit(request.seconds)
            with loading.refusals():
                require_started(session)
        return self._options

    def _load(self, request: OpenSession, options: SessionOptions) -> None:
        session = request.session
        if request.cut:
            path = os.fsdecode(session.model)
            session = replace(session, model=cut_graph(path, *request.cut))
            loading.set_data_folder(options, os.path.dirname(path))
            if request.in_empty_folder:  # Older releases seek the data of a model in memory there.
                with suppress(OSError):
                    loading.link_external_data(path, os.curdir)
        if request.fill is not None:
            _native.fill_memory(request.fill)
        options.intra_op_num_threads = request.threads
        self._opening, self._lost_constants, self._changed_constants = request, [], []
        self._overruns = ()
        if request.layout is Layout.PLAIN:
            self._opened = loading.load(session, options)
        else:
            self._load_fenced(request, options)

    def _disguise(self, number: int) -> None:
        """Make this process differ from its siblings in what must not matter: the clock and the heap."""
        _native.emulate_machine(system.count_processors())
        rng = random.Random(number)
        blocks = [
            np.full(rng.randrange(1, 1 << rng.randrange(4, 12)), number, np.uint8) for _ in range(_CLUTTER)
        ]
        self._clutter = rng.sample(blocks, _CLUTTER // 2)

    def _load_fenced(self, request: OpenSession, options: SessionOptions) -> None:
        """Load the model while ORT's allocations are fenced, and find the constants among them."""
        constants = request.constants
        sizes = [array.nbytes for array in constants.values()] if request.layout is Layout.AT_END else []
        _native.begin_guarding_heap(list(request.sizes_at_end), request.layout is Layout.HEAP_AT_START)
        try:
            self._opened = _load_in_fences(request.session, options, request.fill or 0, sizes)
        except RefusalError as refusal:
            refusal.damage = Damage(overruns=heap_overruns(by_constructor=True))
            raise
        finally:
            self._overruns = heap_overruns(by_constructor=True)
        self._lost_constants = [
            name
            for index, (name, array) in enumerate(constants.items())
            if array.dtype != object
            and array.size
            and not _native.mark_constant(constant_owner(index), array.tobytes())
        ]
        # A device's copy is not ours to find.
        lost = self._lost_constants if list(request.session.providers) == [CPU] else []
        self._changed_constants = [name for name in lost if _is_fenced_as_constant(constants[name])]

    def _observe(self, request: RunSession) -> Observation:
        assert self._opening
        seen, spec = observe(self._session, request, self._opening.constants), self._opening.session
        was_fenced = self._lost_constants == self._changed_constants
        is_for_device = spec.is_for_one_kernel and next(iter(spec.providers)) != CPU
        if is_for_device and request.layout is not Layout.PLAIN:
            seen = observe_on_device(self._session, request, seen)
            was_fenced = not self._opening.constants
        damage = seen.damage.joined_with(Damage(tuple(self._changed_constants), self._overruns))
        was_fenced &= seen.was_fenced
        return replace(seen, damage=damage, was_fenced=was_fenced)

    def _run_twice(self, request: RunTwice) -> tuple[Observation, bool]:
        """Run with two layouts and fills. Returns the first observation, and whether the outputs agree."""

        def run(layout: Layout, fill: int) -> Observation:
            _native.set_time_limit(request.seconds)
            each = RunSession(request.seconds, request.feeds, layout, fill, fill, limits.COMPARED_BYTES)
            return self._observe(each)

        try:
            first, is_steady = run(Layout.AT_START, request.fills[0]), False
        except RefusalError as error:
            if error.kind is not FailureKind.OUT_OF_MEMORY:
                with suppress(RefusalError):  # A kernel may read too far before it refuses.
                    run(Layout.AT_END, request.fills[1])
            raise
        set_stage(Stage.RUNNING_AGAIN)
        with suppress(RefusalError):
            second = run(Layout.AT_END, request.fills[1])
            is_steady = _digest(first.outputs or []) == _digest(second.outputs or [])
        return first if request.keeps_outputs else replace(first, outputs=None), is_steady

    def _try_calls(self, request: TryCalls) -> TriedCalls:
        _native.set_trial(0)
        first = request.calls[0].opening
        self._set_up(first)
        path = os.fsencode(first.session.sources[0].path)
        has_breakpoints = not request.breakpoints or _native.add_breakpoints(path, request.breakpoints)
        ends = []
        for index, call in enumerate(request.calls):
            _native.set_trial(index)
            _native.set_time_limit(request.seconds)
            _native.set_processor_limit(request.processor_seconds)
            _native.take_heap_demand()
            try:
                end, runs = self._try_call(call, request)
            finally:
                fault_place = _native.end_recovering()
                _native.set_processor_limit(0)
            ends.append(CallEnd.FAULTED if fault_place else end)
            work, hits = _native.take_heap_demand() + _output_bytes(runs), _native.take_breakpoint_hits()
            digests = [_digest(run.outputs or []) for run in runs if isinstance(run, Observation)]
            is_odd = request.compares and len(set(digests)) > 1
            if hits or fault_place or is_odd or work > request.most_work or _needs_attention(runs[-1]):
                break
        last = replace(runs[-1], outputs=None) if isinstance(runs[-1], Observation) else runs[-1]
        return TriedCalls(ends, last, hits, fault_place, is_odd, work, has_breakpoints)

    def _try_call(self, call: CallToTry, request: TryCalls) -> tuple[CallEnd, list[Observation | Refusal]]:
        """Make one of the request's calls. Returns how far it got, and what each run showed."""
        if refusal := self._open_unless_open(call.opening):
            return CallEnd.NOT_LOADED, [refusal]
        set_stage(Stage.RUNNING_MODEL)
        if not _native.has_sanitizer():  # The frames that are left would stay poisoned.
            _native.begin_recovering(os.fsencode(call.opening.session.sources[0].path))
        runs: list[Observation | Refusal] = []
        for layout, fill in zip(call.layouts, request.fills, strict=False):
            try:
                runs.append(self._observe(RunSession(0, call.feeds, layout, fill, fill, _COMPARED_BYTES)))
            except RefusalError as error:
                runs.append(Refusal(str(error), error.damage))
            if _needs_attention(runs[-1]):
                break
        return CallEnd.REFUSED if isinstance(runs[-1], Refusal) else CallEnd.RETURNED, runs

    def _open_unless_open(self, request: OpenSession) -> Refusal | None:
        """Open a session, unless the last one was for the same model. Returns why that one did not load."""
        last = self._opening
        if last is None or (last.session.model, last.layout) != (request.session.model, request.layout):
            set_stage(Stage.RELEASING_SESSION)
            self._opened = self._load_refusal = None
            try:
                self._open(request)
            except RefusalError as error:
                self._load_refusal = Refusal(str(error), error.damage)
        return self._load_refusal

    def _run_without_cap(self, request: RunWithoutCap) -> None:
        start, has_ended = system.count_resident_bytes(), threading.Event()

        def watch() -> None:
            began, used = time.monotonic(), time.process_time()
            while not has_ended.wait(_WATCH_SECONDS):
                filled = system.count_resident_bytes() - start
                if filled > request.most_bytes:
                    set_stage(Stage.FILLING_MEMORY)
                # A loop or a wait that does not fill memory need not be watched to its end.
                is_long = (
                    time.process_time() - used > _IDLE_SECONDS or time.monotonic() - began > 8 * _IDLE_SECONDS
                )
                is_idle = is_long and filled < _IDLE_BYTES
                if filled > request.most_bytes or is_idle:
                    _native.set_time_limit(_WATCH_SECONDS / 100)  # That ends the process, with a trace.
                    return

        if self._is_capped:
            _native.enforce_memory_cap(False)
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            run_plainly(self._session, request.feeds)
        finally:
            has_ended.set()
            watcher.join()

    def _run_in_threads(self, request: RunInThreads) -> list[list[Outputs]]:
        start = threading.Barrier(len(request.feeds))
        deadline = time.monotonic() + min(_MEETING_SECONDS, request.seconds / 4)
        wanted = _MEETINGS if min(len(request.feeds), system.count_processors()) > 1 else 0

        def run(number: int, feeds: Feeds) -> list[Outputs]:
            if len(request.feeds) > 1:  # Threads that wake each other are otherwise kept on one processor.
                system.pin_thread(number)
            start.wait(request.seconds)
            results: dict[object, Outputs] = {}
            for done in itertools.count():
                # On a busy machine, the usual rounds may pass without two threads ever running at once.
                is_enough = _native.count_meetings() >= wanted or time.monotonic() > deadline
                if done >= request.rounds and is_enough:
                    break
                # A kernel may change an input that it declares as aliased.
                outputs = run_plainly(self._session, {name: array.copy() for name, array in feeds.items()})
                if len(results) < _MOST_RESULTS:
                    results[_digest(outputs)] = outputs
            return list(results.values())

        self._widen_cap(len(request.feeds))  # Each thread may need a workspace.
        _native.pair_threads(len(request.feeds) > 1)
        try:
            with self._under_cap(), ThreadPoolExecutor(len(request.feeds)) as pool:
                return list(pool.map(run, range(len(request.feeds)), request.feeds))
        finally:
            _native.pair_threads(False)
            self._widen_cap(1)

    def _widen_cap(self, factor: int) -> None:
        """Let the process gain so many times its usual memory, from what it has now."""
        if self._is_capped and self._opening and self._opening.memory:
            _native.enforce_memory_cap(False)
            _native.cap_memory(factor * self._opening.memory)

    def _measure_growth(self, request: MeasureGrowth) -> int:
        heap, mapped = _native.bytes_in_use(), system.count_mapped_bytes()
        for _ in range(request.times):
            _native.set_time_limit(request.seconds)
            self._repeat(request)
        # A sanitizer keeps freed memory mapped for a long time.
        more_mapped = 0 if _native.has_sanitizer() else system.count_mapped_bytes() - mapped
        return max(_native.bytes_in_use() - heap, more_mapped)

    def _repeat(self, request: MeasureGrowth) -> None:
        """Do once what the request repeats."""
        if request.repeated is Repeated.SESSION:
            assert self._opening
            set_stage(Stage.RELEASING_SESSION)
            self._opened = None
            self._open(replace(self._opening, layout=Layout.PLAIN, constants={}))
            set_stage(Stage.RUNNING_MODEL)
        try:
            run_plainly(self._session, {name: array.copy() for name, array in request.feeds.items()})
        except RefusalError as error:
            if request.repeated is not Repeated.REFUSED_RUN or error.kind is FailureKind.OUT_OF_MEMORY:
                raise


def _needs_attention(run: Observation | Refusal) -> bool:
    """Whether a run has done damage, has run out of memory, or has made a string that is no text."""
    kind = failure_kind(run.message) if isinstance(run, Refusal) else None
    return kind in (FailureKind.OUT_OF_MEMORY, FailureKind.OUTPUT_NOT_UTF8) or any(run.damage or ())


def _output_bytes(runs: Iterable[Observation | Refusal]) -> int:
    """Estimate the size of the runs' outputs from their shapes."""
    shapes = (shape for run in runs if isinstance(run, Observation) for shape in run.shapes)
    return sum(8 * math.prod(shape) for shape in shapes if shape is not None)


def _options(request: OpenSession) -> SessionOptions:
    """Make an application's options for a plain run, and unoptimised ones for a watched run or a cut."""
    if request.optimised or (request.optimised is None and request.fill is None and request.cut is None):
        return loading.options_for_running()
    options = loading.unoptimised_options()
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # Each tensor gets its own block.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _load_in_fences(
    session: SessionSpec, options: SessionOptions, fill: int, sizes_at_end: list[int]
) -> InferenceSession:
    _native.begin_fencing(fill, sizes_at_end)
    try:
        return loading.load(session, options)
    finally:
        _native.end_fencing()


def _is_fenced_as_constant(array: Array) -> bool:
    """Whether this constant would be found in a fenced block, in a model that has no kernel to change it."""
    options = loading.unoptimised_options()
    options.enable_cpu_mem_arena = False
    with suppress(RefusalError):
        spec = SessionSpec(constant_model(to_tensor(array)), {CPU: {}})
        _session = _load_in_fences(spec, options, 0, [])  # It holds the block until we return.
        return _native.mark_constant(constant_owner(0), array.tobytes())
    return False


def _digest(outputs: Outputs) -> int:
    """Hash the outputs by their shapes and contents."""
    arrays = [output for output in outputs if output is not None]
    return hash(tuple((a.shape, tuple(a.flat) if a.dtype == object else a.tobytes()) for a in arrays))


def _hook_runtime() -> None:
    """Redirect ORT's allocation of tensors. A tensor of a marker size shows which of its calls that is."""
    ort = import_runtime()
    _native.hook_runtime(os.fsencode(ort.capi.onnxruntime_pybind11_state.__file__), _MARKER_SIZE)
    ort.OrtValue.ortvalue_from_shape_and_type([_MARKER_SIZE], np.uint8)
