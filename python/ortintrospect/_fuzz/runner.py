"""The caller's side of the process in which one library's kernels run, and the time limits for a run."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ortintrospect import limits
from ortintrospect._fuzz.calls import Call
from ortintrospect._model import serialize, unrelated_model
from ortintrospect._process import (
    CallToTry,
    CloseSession,
    KeepLoaded,
    Layout,
    Observation,
    OpenSession,
    Refusal,
    RunSession,
    RunTwice,
    SharedBuffer,
    TimedRequest,
    TriedCalls,
    TryCalls,
    system,
)
from ortintrospect._runtime import Declared, OrtClient, OrtFailure, uses_builtin_cuda
from ortintrospect._semantics import CUDA, ApiUse, FailureKind, failure_kind
from ortintrospect._util import BlockedError
from ortintrospect.library import Library
from ortintrospect.schema import CPU

T = TypeVar("T")

# What new memory holds. As floats these are a huge number, a NaN, a huge negative number and zero.
FILLS = (0x7B, 0xFF, 0xFB, 0x00)

_BUSY_FACTOR = 8  # On a busy machine, a mutant may take so many times its limit by the clock.
_KEPT_MODELS = 16
_TWICE_EVERY = 4  # mutants
_SHORT_SECONDS = limits.RUN_SECONDS / 4
_QUICK_SECONDS = 0.02  # for a run that is far below every limit


class Runner:
    """Runs calls in a child process, which holds one session at a time.

    The process is replaced after a crash, a lack of memory, or `restart`. It is confined, and a request in
    which a system call is blocked raises `BlockedError`.
    """

    def __init__(self, ort: OrtClient, library: Library) -> None:
        self.ort, self.file = ort, ort.file_of(library)
        self.library = library
        self.loads = self.endings = 0  # so far; they are what costs time
        self.last_call: Call | None = None  # in this session
        self.printed, self.seconds = "", 0.0  # of the last request
        self.api_use = ApiUse()  # in all processes since it was last reset
        self._is_fresh = self.is_confined = True
        self.has_breakpoints = False  # in the present process
        self._disguise = 0
        self.is_disguised = self.hides_environment = False  # in each new process, as for `OpenSession`
        self._calls: set[Call] = set()  # that this process has met
        self._session: tuple[object, Layout] | None = None  # what the open one was made for
        self._models: dict[object, bytes] = {}  # the last few, which often serve several sessions

    def preload(self) -> None:
        """Load the library in the worker, so that its forks have it. That saves a fifth of their cost."""
        if system.CAN_FORK and self.ort.call_in_child(request := KeepLoaded(self.file))[0] is True:
            self.ort.call(request)

    def has_run_only(self, call: Call) -> bool:
        """Whether the present process has met this call and no other."""
        return self._calls == {call}

    def restart(self, disguise: int = 0) -> None:
        """Have the next request served by a new process. `disguise` is that of `OpenSession`."""
        self._calls, self._disguise, self.has_breakpoints = set(), disguise, False
        self._is_fresh, self._session, self.last_call = True, None, None

    @contextmanager
    def unconfined(self) -> Iterator[None]:
        """Lift the confinement, for the user's own call. That call gets processes of its own."""
        self.restart()
        self.is_confined = False
        try:
            yield
        finally:
            self.is_confined = True
            self.restart()

    def ask(self, request: TimedRequest[T | Refusal]) -> T | OrtFailure:
        """Send a request to the process, and note its time and what it printed."""
        is_fresh, self._is_fresh = self._is_fresh, False
        started = time.monotonic()
        try:
            result, self.printed = self.ort.call_in_child(
                request, fresh=is_fresh, keep=True, seconds=request.seconds
            )
        except BlockedError:
            self.restart()
            raise
        self.seconds = time.monotonic() - started
        self.api_use = self.api_use.joined_with(self.ort.api_use)
        if isinstance(result, OrtFailure) and result.spoils_the_process:
            self.endings += 1
            self.restart()
        return result

    def open(
        self,
        call: Call,
        declared: Declared,
        fill: int = FILLS[0],
        layout: Layout = Layout.AT_START,
        sizes_at_end: Sequence[int] = (),
    ) -> OrtFailure | None:
        """Open a session for the call, unless the open one serves it.

        `layout` is that of its constants, and with `sizes_at_end` that of the constructor's heap blocks.
        """
        earlier = next(iter(self._calls), call)
        if earlier.kernel.provider != call.kernel.provider:  # A process has the caps of its first session.
            self.restart()
        self._calls.add(call)
        wanted = call.model_key(declared), layout
        if wanted == self._session and not sizes_at_end:
            return None
        self.close()
        self.loads += 1
        threads = 1 if declared is Declared.NOTHING else 2  # Most sessions are of the first kind, and brief.
        opening = self._opening(call, self._model_for(call, declared), fill, layout, threads)
        was_fresh, failure = self._is_fresh, self.ask(replace(opening, sizes_at_end=sizes_at_end))
        if failure and failure.is_out_of_memory and not was_fresh:  # Earlier runs may have leaked it.
            return self.open(call, declared, fill, layout, sizes_at_end)
        self._session = None if failure else wanted
        return failure

    def open_plainly(
        self, call: Call, declared: Declared, threads: int = 1, *, on_one_processor: bool = False
    ) -> OrtFailure | None:
        """Open the first session of a new process as an application would, with no fence and no fill."""
        opening = self._opening(call, self._model_for(call, declared), None, Layout.PLAIN, threads)
        return self.ask(replace(opening, constants={}, on_one_processor=on_one_processor))

    def run_together(self, calls: Sequence[Call], seconds: float) -> Observation | OrtFailure:
        """Run one model that has a node for each call, in a new process."""
        self.restart()
        model = serialize(*(call.node() for call in calls), opset=calls[0].opset)
        opening = replace(self._opening(calls[0], model, FILLS[0], Layout.PLAIN), constants={})
        feeds = {
            f"{name}_{number}" if number else name: array
            for number, call in enumerate(calls)
            for name, array in call.feeds.items()
        }
        run = RunSession(seconds, feeds, Layout.PLAIN, FILLS[0], FILLS[0], limits.COMPARED_BYTES)
        failure = self.ask(opening)
        result = self.ask(run) if failure is None else failure
        self.restart()
        return result

    def try_calls(
        self,
        calls: Sequence[Call],
        declared: Declared,
        seconds: float,
        layout: Layout,
        breakpoints: list[int],
        compares: bool,
        most_work: int,
    ) -> TriedCalls | OrtFailure:
        """Send a `TryCalls`. The process must serve no other kind of request, for it has breakpoints."""
        trials: list[CallToTry] = []
        for _, group in itertools.groupby(calls, lambda call: call.model_key(declared)):
            alike = list(group)
            opening = self._opening(alike[0], self._model_for(alike[0], declared), FILLS[0], layout)
            for number, call in enumerate(alike):
                # An access past an end is by far the likelier, so only some calls have the other layout too.
                layouts = (Layout.AT_END, Layout.HEAP_AT_START)[: 1 if number % _TWICE_EVERY else 2]
                trials.append(CallToTry(opening, call.feeds, layouts))
        self.has_breakpoints = True
        fills = FILLS[0], FILLS[1]
        result = self.ask(
            TryCalls(_BUSY_FACTOR * seconds, seconds, trials, fills, breakpoints, compares, most_work)
        )
        # A request for too much memory is refused at once. After many smaller ones, much may have been kept.
        last = result.last if isinstance(result, TriedCalls) and result.work > most_work else None
        if isinstance(last, Refusal) and failure_kind(last.message) is FailureKind.OUT_OF_MEMORY:
            self.restart()
        return result

    def hits_without_the_op(self, call: Call, breakpoints: list[int]) -> list[int] | None:
        """Set breakpoints, and give those that a model without any node hits. Returns None if that fails."""
        opening = replace(self._opening(call, unrelated_model(), FILLS[0], Layout.PLAIN), constants={})
        trial = CallToTry(opening, {"x": np.zeros(1, np.float32)}, [Layout.PLAIN])
        self.has_breakpoints = True
        result = self.ask(
            TryCalls(
                opening.seconds, 0, [trial], (FILLS[0], FILLS[1]), breakpoints, compares=False, most_work=0
            )
        )
        return result.hits if isinstance(result, TriedCalls) and result.has_breakpoints else None

    def _model_for(self, call: Call, declared: Declared) -> bytes:
        if (key := call.model_key(declared)) not in self._models:
            if len(self._models) >= _KEPT_MODELS:
                del self._models[next(iter(self._models))]
            self._models[key] = serialize(call.node(declared), opset=call.opset)
        return self._models[key]

    def _opening(
        self, call: Call, model: bytes, fill: int | None, layout: Layout, threads: int = 1
    ) -> OpenSession:
        session = self.ort.session_for(self.library, call.kernel.provider, model)
        if self.is_confined:
            session = replace(session, permissions=self.file.permissions)
        memory = limits.RUN_MEMORY + 16 * sum(array.nbytes for _, array in call.given())
        if uses_builtin_cuda(session):
            session = replace(session, providers={CUDA: {"gpu_mem_limit": str(memory)}})
        return OpenSession(
            min(self.ort.timeout, limits.EXAMPLE_SECONDS),
            session,
            memory if list(session.providers) == [CPU] else None,  # A driver maps far more than it uses.
            fill,
            threads,
            cut=None,
            in_empty_folder=True,
            # A sanitizer says more than the fence, and sees only the plain heap.
            layout=Layout.PLAIN if self.file.preload else layout,
            constants=call.weights,
            disguise=self._disguise or int(self.is_disguised),
            hides_environment=self.hides_environment,
            only_op=call.op.name,
        )

    def close(self) -> OrtFailure | None:
        """Release the session, if one is open. Damage to the heap may crash the process here."""
        if self._session is None:
            return None
        self._session = self.last_call = None
        return self.ask(CloseSession(min(self.ort.timeout, limits.HANG_SECONDS)))

    def run(
        self,
        call: Call,
        seconds: float,
        layout: Layout,
        fill: int = FILLS[0],
        heap_fill: int | None = None,
        *,
        sizes_at_end: Sequence[int] = (),
        shared: Sequence[SharedBuffer] = (),
    ) -> Observation | OrtFailure:
        """Run the call once. `fill` is for new tensors, and for other new memory unless `heap_fill` is."""
        self.last_call = call
        self._calls.add(call)
        heap_fill = fill if heap_fill is None else heap_fill
        return self.ask(
            RunSession(
                seconds, call.feeds, layout, fill, heap_fill, limits.COMPARED_BYTES, sizes_at_end, shared
            )
        )

    def run_twice(
        self, call: Call, seconds: float, keeps_outputs: bool
    ) -> tuple[Observation, bool] | OrtFailure:
        """Run the call in two layouts with two fills. Gives the first result, and whether the two agree."""
        self.last_call = call
        return self.ask(RunTwice(seconds, call.feeds, (FILLS[0], FILLS[1]), keeps_outputs))


class KernelClock:
    """The time limits for one kernel. Waiting for a hang is costly, so they follow the runs seen so far.

    A timeout other than the default is the user's word on how long a run may take.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._deadline = time.monotonic() + max(timeout, limits.KERNEL_SECONDS)
        self._slowest = 0.0  # of the runs that returned
        self._has_failed_slowly = False
        self._quick: list[object] = []  # the attributes with which the kernel was quick

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def renewed(self) -> "KernelClock":
        """Make a clock with the same limits for a run, and with all of a kernel's time left."""
        other = KernelClock(self._timeout)
        other._slowest, other._quick = self._slowest, self._quick[:1]
        return other

    def learn(self, call: Call, seconds: float, *, has_returned: bool) -> None:
        """Note how long a run took in a new process, where that includes the kernel's set-up."""
        if has_returned:
            self._slowest = max(self._slowest, seconds)
            if seconds < _QUICK_SECONDS:
                self._quick.append(call.attributes)
        elif seconds > _SHORT_SECONDS:
            self._has_failed_slowly = True

    @property
    def search_seconds(self) -> float:
        """The time for all mutants. Their number ends the search long before, unless the kernel is slow."""
        return (
            limits.SEARCH_SECONDS
            if self._timeout == limits.DEFAULT_TIMEOUT
            else max(self._timeout, limits.SEARCH_SECONDS)
        )

    @property
    def mutant_limit(self) -> float:
        """The seconds on a processor for one mutant. Exceeding them is no proof of a hang."""
        return min(self._timeout, max(_SHORT_SECONDS, 4 * self._slowest))

    def quick_limit(self, call: Call) -> float:
        """Give the seconds for a call's first run. Exceeding them is no proof of a hang."""
        is_short = call.may_be_slow or self._has_failed_slowly or call.attributes in self._quick
        return min(self._timeout, max(_SHORT_SECONDS if is_short else limits.RUN_SECONDS, 4 * self._slowest))

    def hang_limit(self, call: Call) -> float:
        """Give the seconds after which a run counts as a hang."""
        if self._timeout != limits.DEFAULT_TIMEOUT:
            return self._timeout
        usual = limits.HANG_SECONDS / 5 if call.attributes in self._quick else limits.HANG_SECONDS
        return round(max(usual, 10 * self._slowest), 1)
