"""Running one trial, and reading how it ended and what the code asked for.

A `LocalRunner` runs trials in this process, which is fast. A `ChildRunner` sends them to a child, which they
may kill.
"""

import functools
import math
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import FileIO
from typing import NamedTuple

from ortintrospect import _native, limits
from ortintrospect._process import (
    Asks,
    Caps,
    Cause,
    Confinement,
    Ending,
    Host,
    InnerOp,
    KernelId,
    OpCallback,
    R,
    SearchRequest,
    TrialOutcome,
    system,
)
from ortintrospect._semantics import ApiQuirks, FailureKind, failure_kind
from ortintrospect._util import Blocked, decode, encode, one_line, sanitizer_report
from ortintrospect._worker.context import Context
from ortintrospect._worker.journal import Journal
from ortintrospect._worker.search.nodes import KINDS, ConstantInput, RawType, Setting, TrialNode, Wiring

Snapshot = dict[int, bytes | str]  # a copy of a kernel's memory: csrc/snapshot.h says what it holds

BUSY_FACTOR = 30  # On a busy machine, a trial may take this many times its limit by the clock.
_QUOTED_BYTES = 400  # of what a failing trial printed
_LEAKED_BYTES = 64 * limits.MIB  # After that much, running out of memory may be an earlier trial's fault.
_RUST_PANIC = re.compile(r"thread '.*' (?:\(\d+\) )?panicked at (?:'(.*)', \S+|\S+:\n(.*))")
_INNER_OP = re.compile(r"(.*)\n(.*)\n(-?\d+)((?:\n.*=-?\d+)*)")  # the subject of the journal's `inner`
_KIND_BY_DIGITS = {str(number): kind for number, kind in KINDS.items()}
_NO_QUIRKS = ApiQuirks()

_TYPE_AND_SHAPE = (Wiring.RANK, Wiring.DIM, Wiring.ELEMENT)
_WIRING_SEEN_BY = {
    "KernelInfo_GetInputTypeInfo": _TYPE_AND_SHAPE,
    "KernelInfo_GetOutputTypeInfo": _TYPE_AND_SHAPE,
    "ShapeInferContext_GetInputTypeShape": _TYPE_AND_SHAPE,
    "KernelInfo_GetInputCount": (Wiring.ARITY,),
    "KernelInfo_GetOutputCount": (Wiring.ARITY,),
    "KernelInfo_GetInputName": (Wiring.ARITY,),
    "ShapeInferContext_GetInputCount": (Wiring.ARITY,),
}


class RawTrial(NamedTuple):
    """A trial's result as it crosses from a child to its parent."""

    outcome: TrialOutcome
    message: str
    journal: bytes
    snapshot: Snapshot
    outputs: list[RawType | None]


@dataclass(frozen=True)
class RunTrial(SearchRequest[RawTrial]):
    """Call a kernel's constructor or shape function once."""

    kernel: KernelId
    function: OpCallback
    node: TrialNode
    fill: int = 0  # the byte in uninitialised memory
    snapshot: bool = False
    call_sites: bool = False  # Note the stack and the registers whenever the code asks for an attribute.
    watched: bytes = b""  # Note what these bytes are compared with.
    memory: int | None = limits.TRIAL_MEMORY  # None: neither memory nor the size of files is capped
    confinement: Confinement = Confinement.FULL
    quirks: ApiQuirks = _NO_QUIRKS
    missing_ops: tuple[str, ...] = ()  # the `key` of each inner op that CreateOp is to refuse
    in_new_thread: bool = False


class TrialJournal(Journal):
    """What the code asked during one trial. Trials that asked the same usually share one object."""

    def __init__(self, raw: bytes) -> None:
        super().__init__(raw)
        self.asks: Asks = {}
        self.caps_hit: list[str] = []  # what it could not get enough of
        for event, name, number in self.events:
            if event == "ask" and name not in self.asks and (kind := _KIND_BY_DIGITS.get(number)):
                self.asks[name] = (kind,)
            elif event == "ask":
                kinds = (*self.asks.get(name, ()), KINDS.get(int(number), ""))
                self.asks[name] = tuple(dict.fromkeys(filter(None, kinds)))
            elif event == "capped":
                self.caps_hit.append(name)
        # A number that stands for the place in the code that threw, or that made the error status.
        self.failed_at = next((subject for event, subject, _ in self.events[-3:] if event == "failed"), None)
        self.last_asked = next(reversed(self.asks), None)
        self.constants = [int(index) for index in self.subjects("constant")]
        # Each with its kind. The attributes come last, for they are the likelier cause of a failure.
        self.settings_read: dict[Setting, str] = {
            part: part.value for call in self.calls for part in _WIRING_SEEN_BY.get(call, ())
        }
        self.settings_read.update((ConstantInput(index), "tensor") for index in self.constants)
        self.settings_read.update((name, kinds[0] if kinds else "") for name, kinds in self.asks.items())

    @property
    def bytes_at_failure(self) -> int:
        """The memory that the code held when it failed. Only a trial with `call_sites` notes that."""
        return next((int(size) for event, _, size in self.events if event == "failed"), 0)

    @property
    def inner_ops(self) -> list[InnerOp]:
        """The built-in ops that the code asked CreateOp for."""
        found = []
        distinct = dict.fromkeys((key, names) for event, key, names in self.events if event == "inner")
        for key, attributes in distinct:
            if match := _INNER_OP.fullmatch(key):  # If not, a name has a line break in it.
                types = {name: int(number) for name, number in re.findall(r"\n(.*)=(-?\d+)", match[4])}
                found.append(InnerOp(key, match[1], match[2], int(match[3]), types, attributes.splitlines()))
        return found

    @functools.cached_property
    def blind_spot(self) -> str | None:
        """Why the code might ask for more than this journal shows, as words that follow "it"."""
        if unanswered := self.subjects("unanswered"):
            return f"calls {', '.join(unanswered)}, which ortintrospect does not implement"
        copies = [subject for event, subject, _ in self.events if event == "copy"]
        if copies.count("made") > copies.count("released") and "read" not in copies:
            return "keeps a copy of its kernel info, and may read attributes when it runs"
        return "asks more than can be recorded" if self.subjects("overflow") else None


# Most trials of a search repeat an earlier one's journal and message.
_parse_journal = functools.lru_cache(maxsize=256)(TrialJournal)
_failure_kind = functools.lru_cache(maxsize=256)(failure_kind)


class Trial(NamedTuple):
    """The result of one trial."""

    outcome: TrialOutcome
    message: str  # the code's own if `has_own_message`, or else words that follow "it"
    journal: TrialJournal
    snapshot: Snapshot  # of the kernel, where that was asked for
    outputs: list[RawType | None]  # of a shape function
    ok: bool
    blocked: Blocked | None  # a call that confinement refused, on which the trial may depend
    last_words: str = ""  # the end of `message`, where that quotes what the code logged or printed
    was_killed: bool = False  # by SIGKILL, as when the system is short of memory

    @property
    def has_sound_state(self) -> bool:
        """Whether its snapshot and its outputs are those that the code has when nothing stands in its way."""
        return self.ok and not self.blocked

    @property
    def has_own_message(self) -> bool:
        return self.outcome in (TrialOutcome.OK, TrialOutcome.REFUSED, TrialOutcome.THREW)

    @property
    def lacks_attribute(self) -> bool:
        """Whether the code passed on the runtime's own error for an absent attribute."""
        return _failure_kind(self.message) is FailureKind.ABSENT_ATTRIBUTE

    @property
    def ran_out_of_memory(self) -> bool:
        if self.ok:
            return False
        return _failure_kind(self.message) is FailureKind.OUT_OF_MEMORY or "memory" in self.journal.caps_hit

    @property
    def is_inconclusive(self) -> bool:
        """Whether it failed for a reason that another machine, a higher cap or a permission may remove."""
        was_stopped = self.outcome is TrialOutcome.HUNG or self.was_killed or self.ran_out_of_memory
        return not self.ok and (was_stopped or bool(self.journal.caps_hit or self.blocked))


def read_trial(raw: RawTrial, printed: str) -> Trial:
    """Parse a trial's result. For code that fails without a message, quote what it last logged or printed."""
    journal, message, words = _parse_journal(raw.journal), raw.message, ""
    if raw.outcome in (TrialOutcome.NO_KERNEL, TrialOutcome.CRASHED):
        last_lines = [*journal.subjects("log")[-1:], *printed.splitlines()[-2:]]
        if words := one_line(" ".join(last_lines)):
            message += f", saying: {words}"
    is_ok = raw.outcome is TrialOutcome.OK
    return Trial(raw.outcome, message, journal, raw.snapshot, raw.outputs, is_ok, journal.blocked, words)


def trial_seconds(context: Context, caps: Caps, has_examples: bool) -> tuple[float, float]:
    """Give the time limit for a trial of a search, and the limit that holds if the caller sets none."""
    usual = min(limits.EXAMPLE_SECONDS if has_examples else limits.TRIAL_SECONDS, context.timeout)
    return caps.seconds or usual, usual


class NeedsChildError(Exception):
    """This process is no longer fit for trials, so they must be repeated with a `ChildRunner`."""


class LocalRunner:
    """Runs trials in this process, which must be disposable. That is several times faster than a child."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._folder: tuple[int, int] | None = None  # its state when it was new
        self._answers: tuple[ApiQuirks, tuple[str, ...]] | None = None  # how the shim was last set to answer
        self._mapped = 0  # bytes, when the caps were set

    def run(self, request: RunTrial) -> Trial:
        """Run a trial, and destroy its kernel. Raises `NeedsChildError` if it may have spoilt the process."""
        log = self._log
        raw = self.run_raw(request)
        _native.flush_output()
        _native.destroy_kernel()
        printed = b""
        if size := log.seek(0, os.SEEK_END):
            log.seek(max(0, size - _QUOTED_BYTES))
            printed = log.readall()
            log.truncate(0)
        trial = read_trial(raw, decode(printed))
        if trial.ran_out_of_memory and system.count_mapped_bytes() > self._mapped + _LEAKED_BYTES:
            raise NeedsChildError
        if trial.blocked:  # The code may remember that, and fail later without another try.
            raise NeedsChildError
        return trial

    def isolate(self) -> None:
        """Give each trial from here on a process in which none has run. Only a `ChildRunner` can."""
        raise NeedsChildError

    @functools.cached_property
    def _log(self) -> FileIO:
        """The file that stdout and stderr go to, from its first use on."""
        log = FileIO(os.path.join(self._context.scratch(), f"output-{os.urandom(6).hex()}"), "a+")
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
        return log

    def run_raw(self, request: RunTrial) -> RawTrial:
        """Run a trial. Its kernel lives on until `_native.destroy_kernel`."""
        self._prepare(request)
        return in_new_thread(lambda: self._call(request)) if request.in_new_thread else self._call(request)

    def _prepare(self, request: RunTrial) -> None:
        """Confine and cap this process, and move to a new empty folder if a trial has touched the last."""
        if request.confinement is not Confinement.NONE:
            self._context.confine(self._context.library.source.permissions)
        if request.memory is not None and not self._mapped:
            _native.cap_file_size(limits.TRIAL_FILE_SIZE)
            _native.cap_memory(request.memory)
            self._mapped = system.count_mapped_bytes()
        if request.confinement is Confinement.FULL and self._folder != _folder_state():
            self._context.enter_empty_folder()
            os.utime(".", (0, 0))  # so that any change shows, however soon it comes
            self._folder = _folder_state()

    def _call(self, request: RunTrial) -> RawTrial:
        address, process = self._context.library.addresses[request.kernel], os.getpid()
        if self._answers != (answers := (request.quirks, request.missing_ops)):
            self._answers = answers
            _native.set_api_quirks(*request.quirks, list(map(encode, request.missing_ops)))
        node, fill, call_sites, watched = request.node, request.fill, request.call_sites, request.watched
        snapshot: Snapshot = {}
        outputs, is_null = [], False
        if request.function is OpCallback.SHAPE_FUNCTION:
            failure, types = _native.try_shape_function(address, node, fill, call_sites, watched)
            outputs = [RawType(*each) if each else None for each in types]
        else:
            failure, is_null, snapshot = _native.try_constructor(
                address, node, fill, request.snapshot, call_sites, watched
            )
        if os.getpid() != process:  # It forked, and its child came back here.
            os._exit(0)
        journal = _native.read_journal()
        if failure:
            was_thrown, message = failure
            outcome = TrialOutcome.THREW if was_thrown else TrialOutcome.REFUSED
            return RawTrial(outcome, decode(message[: limits.MESSAGE_LENGTH]), journal, {}, outputs)
        if is_null:
            return RawTrial(TrialOutcome.NO_KERNEL, "made no kernel", journal, {}, [])
        return RawTrial(TrialOutcome.OK, "", journal, snapshot, outputs)


def _folder_state() -> tuple[int, int]:
    status = os.stat(".")
    return status.st_ino, status.st_mtime_ns


def in_new_thread(call: Callable[[], R]) -> R:
    """Call a function in a new thread and wait for it, or in this thread if none can be started."""
    outcomes: list[R | Exception] = []

    def run() -> None:
        try:
            outcomes.append(call())
        except Exception as error:
            outcomes.append(error)

    thread = threading.Thread(target=run)
    try:
        thread.start()
    except RuntimeError:
        return call()
    thread.join()
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


class ChildRunner(AbstractContextManager["ChildRunner"]):
    """Runs trials in a child, which is replaced when one of them kills it, is blocked or outlasts `seconds`.

    A search also gives `usual_seconds`. Waiting for a processor then does not count. And once a trial has
    used up a limit that the caller raised, the code is known to hang: later trials get the usual time, or
    twice the longest so far.
    """

    def __init__(self, context: Context, seconds: float, usual_seconds: float | None = None) -> None:
        self._context, self._seconds, self._usual_seconds = context, seconds, usual_seconds
        self._longest = 0.0
        self._is_isolated = self._has_run = False
        self._always_blocked: Blocked | None = None
        self._child: Host | None = None

    def run(self, request: RunTrial) -> Trial:
        """Run a trial. If it crashes a child that earlier trials have used, try it again in a new one."""
        is_fresh = self._child is None
        self._child = self._child or self._context.start_child()
        trial = self._run_in(self._child, request)
        if self._usual_seconds and not self._has_run and trial.ok:
            # Code that carries on without its log, say, would otherwise take a new process for every trial.
            self._always_blocked = trial.blocked
        self._has_run, trial = True, trial._replace(blocked=trial.blocked or self._always_blocked)
        is_spoilt = trial.outcome is TrialOutcome.CRASHED or trial.ran_out_of_memory
        is_newly_blocked = trial.blocked and not self._always_blocked
        if is_spoilt or trial.outcome is TrialOutcome.HUNG or is_newly_blocked or self._is_isolated:
            self.restart()
        return self.run(request) if is_spoilt and not is_fresh else trial

    def _run_in(self, child: Host, request: RunTrial) -> Trial:
        started, wall_seconds = time.monotonic(), self._seconds * (BUSY_FACTOR if self._usual_seconds else 1)
        reply = child.call_trials(request, self._seconds, wall_seconds)
        printed = _quotable(child.take_output())
        if not isinstance(reply, Ending):
            self._longest = max(self._longest, time.monotonic() - started)
            return read_trial(reply, printed)
        outcome, message = TrialOutcome.CRASHED, f"ended with {reply.how}"
        if reply.cause is Cause.TIMEOUT:
            outcome, message = TrialOutcome.HUNG, f"did not return within {self._seconds:g} seconds"
            self._seconds = min(self._seconds, max(self._usual_seconds or math.inf, 2 * self._longest))
        raw = RawTrial(outcome, message, _native.read_journal_of(child.page), {}, [])
        return read_trial(raw, printed)._replace(was_killed=reply.how == "SIGKILL")

    def isolate(self) -> None:
        """Give each trial from here on a process in which none has run."""
        self._is_isolated = True
        self.restart()

    def restart(self) -> None:
        """End the child, so that the next trial gets a new one."""
        if self._child:
            self._child.close()
        self._child = None

    def __exit__(self, *_: object) -> None:
        self.restart()


def _quotable(printed: str) -> str:
    """Pick the part of a trial's output that says why it failed."""
    if panic := _RUST_PANIC.search(printed):  # Rust follows it with advice, a backtrace and a second panic.
        return f"panic: {panic[1] or panic[2]}"[:_QUOTED_BYTES]
    report = sanitizer_report(printed)
    return report[0].partition(" on address")[0] if report else printed[-_QUOTED_BYTES:]


Runner = LocalRunner | ChildRunner
