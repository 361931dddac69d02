"""Where trials run: in this process while that goes well, or in a child that they may kill."""

import math
import os
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from io import FileIO

from ortintrospect import _native, limits
from ortintrospect._process import (
    Caps,
    Cause,
    Confinement,
    Ending,
    Host,
    OpCallback,
    R,
    RawTrial,
    RawType,
    RunTrial,
    Snapshot,
    TrialOutcome,
    system,
)
from ortintrospect._util import Blocked, decode, encode, sanitizer_report
from ortintrospect._worker.context import Context
from ortintrospect._worker.search.trials import Trial, make_trial

BUSY_FACTOR = 30  # A trial may take this many times its limit by the clock, on a busy machine.
_PRINTED = 400  # bytes quoted of what a failing trial printed
_LEAKED = 64 * limits.MIB  # After that much, running out of memory may be an earlier trial's fault.
_PANIC = re.compile(r"thread '.*' (?:\(\d+\) )?panicked at (?:'(.*)', \S+|\S+:\n(.*))")


def trial_seconds(context: Context, caps: Caps, has_examples: bool) -> tuple[float, float]:
    """The limit for a trial of a search, and the usual one, which is never above it."""
    usual = min(limits.EXAMPLE_SECONDS if has_examples else limits.TRIAL_SECONDS, context.timeout)
    return caps.seconds or usual, usual


class NeedsChildError(Exception):
    """This process is no longer fit for trials."""


class LocalRunner:
    """Runs trials in this process, which must be disposable. That is several times faster than a child."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._folder: tuple[int, int] | None = None
        self._manner: object = None  # as last set
        self._mapped = 0  # bytes, when the caps were set

    def run(self, request: RunTrial) -> Trial:
        log = self._log
        raw = self.attempt(request)
        _native.flush_output()
        _native.destroy_kernel()
        printed = b""
        if size := log.seek(0, os.SEEK_END):
            log.seek(max(0, size - _PRINTED))
            printed = log.readall()
            log.truncate(0)
        trial = make_trial(raw, decode(printed))
        if trial.ran_out_of_memory and system.count_mapped_bytes() > self._mapped + _LEAKED:
            raise NeedsChildError
        if trial.blocked:  # The code may remember that, and fail later without another try.
            raise NeedsChildError
        return trial

    def isolate(self) -> None:
        """Give each trial from here on a process in which none has run."""
        raise NeedsChildError

    @cached_property
    def _log(self) -> FileIO:
        """From here on, stdout and stderr go to this file."""
        log = FileIO(os.path.join(self._context.scratch(), f"output-{os.urandom(6).hex()}"), "a+")
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
        return log

    def attempt(self, request: RunTrial) -> RawTrial:
        """The kernel lives on until `_native.destroy_kernel`."""
        self._prepare(request)
        return in_new_thread(lambda: self._call(request)) if request.in_new_thread else self._call(request)

    def _call(self, request: RunTrial) -> RawTrial:
        address, process = self._context.library.addresses[request.kernel], os.getpid()
        if self._manner != (manner := (request.manner, request.missing_ops)):
            self._manner = manner
            _native.set_manner(*request.manner, list(map(encode, request.missing_ops)))
        node, fill, clues, watched = request.node, request.fill, request.clues, request.watched
        snapshot: Snapshot = {}
        outputs, is_null = [], False
        if request.function is OpCallback.SHAPE_FUNCTION:
            failure, types = _native.try_shape_function(address, node, fill, clues, watched)
            outputs = [RawType(*each) if each else None for each in types]
        else:
            failure, is_null, snapshot = _native.try_constructor(
                address, node, fill, request.snapshot, clues, watched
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


class ChildRunner(AbstractContextManager["ChildRunner"]):
    """Runs trials in a child, which lasts until one of them kills it, is blocked or outlasts `seconds`.

    A search gives `usual_seconds`. Waiting for a processor then does not count. And once a trial has used up
    a limit that the caller raised, the code is known to hang: later ones get the usual time, or twice the
    longest so far.
    """

    def __init__(self, context: Context, seconds: float, usual_seconds: float | None = None) -> None:
        self._context, self._seconds, self._usual_seconds = context, seconds, usual_seconds
        self._longest = 0.0
        self._is_isolated = self._has_run = False
        self._always_blocked: Blocked | None = None
        self._child: Host | None = None

    def run(self, request: RunTrial) -> Trial:
        is_fresh = self._child is None
        child = self._child = self._child or self._context.start_child()
        started, wall_seconds = time.monotonic(), self._seconds * (BUSY_FACTOR if self._usual_seconds else 1)
        raw = child.call_trials(request, self._seconds, wall_seconds)
        if isinstance(raw, Ending):
            outcome, message = TrialOutcome.CRASHED, f"ended with {raw.how}"
            if raw.cause is Cause.TIMEOUT:
                outcome, message = TrialOutcome.HUNG, f"did not return within {self._seconds:g} seconds"
                self._seconds = min(self._seconds, max(self._usual_seconds or math.inf, 2 * self._longest))
            raw = RawTrial(outcome, message, _native.read_journal_of(child.page), {}, [])
        else:
            self._longest = max(self._longest, time.monotonic() - started)
        trial = make_trial(raw, _quotable(child.take_output()))
        if self._usual_seconds and not self._has_run and trial.ok:
            # Code that carries on without its log, say, would otherwise take a new process for every trial.
            self._always_blocked = trial.blocked
        self._has_run, trial = True, trial._replace(blocked=trial.blocked or self._always_blocked)
        is_spoilt = trial.outcome is TrialOutcome.CRASHED or trial.ran_out_of_memory
        is_newly_blocked = trial.blocked and not self._always_blocked
        if is_spoilt or trial.outcome is TrialOutcome.HUNG or is_newly_blocked or self._is_isolated:
            self.restart()
        return self.run(request) if is_spoilt and not is_fresh else trial  # An earlier trial may be to blame.

    def isolate(self) -> None:
        self._is_isolated = True
        self.restart()

    def restart(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def __exit__(self, *_: object) -> None:
        self.restart()


Runner = LocalRunner | ChildRunner


def in_new_thread(call: Callable[[], R]) -> R:
    import threading

    outcomes: list[R | Exception] = []

    def run() -> None:
        try:
            outcomes.append(call())
        except Exception as error:
            outcomes.append(error)

    thread = threading.Thread(target=run)
    try:
        thread.start()
    except RuntimeError:  # The system has no thread to spare.
        return call()
    thread.join()
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


def _quotable(printed: str) -> str:
    if panic := _PANIC.search(printed):  # Rust follows it with advice, a backtrace and a second panic.
        return f"panic: {panic[1] or panic[2]}"[:_PRINTED]
    report = sanitizer_report(printed)
    return report[0].partition(" on address")[0] if report else printed[-_PRINTED:]


def _folder_state() -> tuple[int, int]:
    status = os.stat(".")
    return status.st_ino, status.st_mtime_ns
