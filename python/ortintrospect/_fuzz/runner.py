"""The caller's side of the process in which one library's kernels run, and the time limits for a run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from ortintrospect import limits
from ortintrospect._fuzz.calls import Call
from ortintrospect._model import CustomNode, serialize
from ortintrospect._process import (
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
    system,
)
from ortintrospect._runtime import Declared, OrtClient, OrtFailure
from ortintrospect._semantics import ApiUse
from ortintrospect._util import BlockedError
from ortintrospect.library import Library
from ortintrospect.schema import CPU

T = TypeVar("T")

# What new memory holds. As floats these are a huge number, a NaN, a huge negative number and zero.
FILLS = (0x7B, 0xFF, 0xFB, 0x00)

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
        self._disguise = 0
        self.is_disguised = self.hides_environment = False  # in each new process, as for `OpenSession`
        self._calls: set[Call] = set()  # that this process has met
        self._session: tuple[CustomNode, Layout] | None = None  # what the open one was made for
        self._model: tuple[object, bytes] | None = None  # the last, which often serves several sessions

    def preload(self) -> None:
        """Load the library in the worker, so that its forks have it. That saves a fifth of their cost."""
        if system.CAN_FORK and self.ort.call_in_child(request := KeepLoaded(self.file))[0] is True:
            self.ort.call(request)

    def has_run_only(self, call: Call) -> bool:
        """Whether the present process has met this call and no other."""
        return self._calls == {call}

    def restart(self, disguise: int = 0) -> None:
        """Have the next request served by a new process. `disguise` is that of `OpenSession`."""
        self._calls, self._disguise = set(), disguise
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
        self, call: Call, declared: Declared, fill: int = FILLS[0], layout: Layout = Layout.AT_START
    ) -> OrtFailure | None:
        """Open a session for the call, unless the open one serves it. `layout` is that of its constants."""
        self._calls.add(call)
        node = call.node(declared)
        if self.file.preload:  # A sanitizer says more than the fence, and sees only the plain heap.
            layout = Layout.PLAIN
        if (node, layout) == self._session:
            return None
        self.close()
        self.loads += 1
        if self._model is None or self._model[0] != (node, call.opset):
            self._model = (node, call.opset), serialize(node, opset=call.opset)
        session = self.ort.session_for(self.library, call.kernel.provider, self._model[1])
        if self.is_confined:
            session = replace(session, permissions=self.file.permissions)
        memory = None  # for a device, whose driver maps far more than it uses
        if list(session.providers) == [CPU]:
            memory = limits.RUN_MEMORY + 16 * sum(array.nbytes for _, array in call.given())
        seconds = min(self.ort.timeout, limits.EXAMPLE_SECONDS)
        threads = 1 if declared is Declared.NOTHING else 2  # Most sessions are of the first kind, and brief.
        opening = OpenSession(
            seconds,
            session,
            memory,
            fill,
            threads,
            cut=None,
            in_empty_folder=True,
            layout=layout,
            constants=call.weights,
            disguise=self._disguise or int(self.is_disguised),
            hides_environment=self.hides_environment,
        )
        failure = self.ask(opening)
        self._session = None if failure else (node, layout)
        return failure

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

    def learn(self, call: Call, seconds: float, *, has_returned: bool) -> None:
        """Note how long a run took in a new process, where that includes the kernel's set-up."""
        if has_returned:
            self._slowest = max(self._slowest, seconds)
            if seconds < _QUICK_SECONDS:
                self._quick.append(call.attributes)
        elif seconds > _SHORT_SECONDS:
            self._has_failed_slowly = True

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
