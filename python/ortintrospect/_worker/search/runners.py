"""Where trials run: in this process while that goes well, or in a fork of it that they may kill."""

from __future__ import annotations

import fcntl
import os
import resource

from ortintrospect import _native, limits
from ortintrospect._process import wire
from ortintrospect._process.linux.fork import TIMEOUT, Fork
from ortintrospect._util.text import decode
from ortintrospect._worker import server as inside
from ortintrospect._worker.library import journal
from ortintrospect._worker.search.trials import (
    CRASHED,
    NULL,
    OK,
    REFUSED,
    THREW,
    Image,
    Outputs,
    Trial,
    record_of,
)

_PRINTED = 400  # bytes quoted of what a failing trial printed

Result = tuple[str, str, bytes, Image | Outputs]  # outcome, message, journal, image


class NeedsFork(Exception):
    """This process is no longer fit for trials."""


class Runner:
    """Runs trials in this process, which must be disposable. That is several times faster than a fork.

    `confined` trials get an empty folder and caps on memory and file size.
    """

    def __init__(self, confined: bool = True) -> None:
        self._confined = confined
        self._printed = wire.anonymous_file()
        fcntl.fcntl(self._printed, fcntl.F_SETFL, os.O_APPEND)
        self._folder: tuple[int, ...] | None = None

    def run(self, op: int, is_shape_function: bool, node: _native.Node, *options: int) -> Trial:
        """`options` are the fill byte, and whether to take an image and clues."""
        result = self._attempt(op, is_shape_function, node, *options)
        _native.destroy_kernel()
        if is_exhaustion(result[1]):
            raise NeedsFork
        return self._trial(*result)

    def isolate(self) -> None:
        """Give each trial from here on a process in which none has run."""
        raise NeedsFork

    def _trial(self, outcome: str, message: str, raw: bytes, seen: Image | Outputs) -> Trial:
        record, printed = record_of(raw), self._take_printed()
        if outcome in (NULL, CRASHED) and not is_hang(message):
            words = " ".join(
                [*journal.subjects(record.events, "log")[-1:], *printed.splitlines()[-2:]]
            ).split()
            message += f", saying: {' '.join(words)}" if words else ""
        return Trial(outcome, message, record, seen)

    def _take_printed(self) -> str:
        if not (size := os.lseek(self._printed, 0, os.SEEK_END)):
            return ""
        tail = os.pread(self._printed, _PRINTED, max(0, size - _PRINTED))
        os.ftruncate(self._printed, 0)
        return decode(tail)

    def _attempt(self, op: int, is_shape_function: bool, node: _native.Node, *options: int) -> Result:
        fill, image, clues = options[0], bool(options[1]), bool(options[2])
        self._settle()
        process = os.getpid()
        seen: Image | Outputs
        if is_shape_function:
            (failure, seen), is_null = _native.try_shape_function(op, node, fill, clues), False
        else:
            failure, is_null, seen = _native.try_constructor(op, node, fill, image, clues)
        if os.getpid() != process:  # It forked, and its child came back here.
            os._exit(0)
        raw = _native.read_journal()
        _native.flush_output()
        if failure:
            return THREW if failure[0] else REFUSED, decode(failure[1][: limits.MESSAGE_LENGTH]), raw, {}
        return (NULL, "it made no kernel", raw, {}) if is_null else (OK, "", raw, seen)

    def _settle(self) -> None:
        if self._folder is None:
            self._folder = ()
            for stream in (1, 2):
                os.dup2(self._printed, stream)
            if self._confined:
                _cap(resource.RLIMIT_DATA, _data_size() + limits.TRIAL_MEMORY)
                _cap(resource.RLIMIT_FSIZE, limits.TRIAL_FILE_SIZE)
        if self._confined and self._folder != _folder_state():
            folder = os.path.join(inside.scratch(), f"trial-{os.urandom(6).hex()}")
            os.mkdir(folder)
            os.utime(folder, (0, 0))  # so that any change shows, however soon it comes
            os.chdir(folder)
            os.environ["TMPDIR"] = folder
            self._folder = _folder_state()


class ForkRunner(Runner):
    """Runs trials in a fork, which lasts until one of them kills it or takes more than `seconds`."""

    def __init__(self, seconds: float, confined: bool = True) -> None:
        super().__init__(confined)
        self._seconds = seconds
        self._isolated = False
        self._fork: Fork | None = None

    def run(self, op: int, is_shape_function: bool, node: _native.Node, *options: int) -> Trial:
        is_fresh = self._fork is None
        if self._fork is None:
            _native.start_recording()
            self._fork = Fork(self._attempt, then=_native.destroy_kernel)
        ended = self._fork.call(op, is_shape_function, node, *options, timeout=self._seconds)
        if ended.how == TIMEOUT:
            ended.result = (
                CRASHED,
                f"it did not return within {self._seconds:g} seconds",
                _native.read_journal(),
                {},
            )
        elif ended.how:
            ended.result = CRASHED, f"it ended with {ended.how}", _native.read_journal(), {}
        trial = self._trial(*ended.result)
        is_spoilt = trial.outcome == CRASHED or is_exhaustion(trial.message)
        if is_spoilt or self._isolated:
            self.restart()
        if is_spoilt and not is_fresh and ended.how != TIMEOUT:  # An earlier trial may be to blame.
            return self.run(op, is_shape_function, node, *options)
        return trial

    def isolate(self) -> None:
        self._isolated = True
        self.restart()

    def restart(self) -> None:
        if self._fork:
            self._fork.close()
        self._fork = None

    def __enter__(self) -> ForkRunner:
        return self

    def __exit__(self, *_: object) -> None:
        self.restart()
        os.close(self._printed)


def is_hang(message: str) -> bool:
    return message.startswith("it did not return")


def is_exhaustion(message: str) -> bool:
    return "bad_alloc" in message


def _folder_state() -> tuple[int, int]:
    status = os.stat(".")
    return status.st_ino, status.st_mtime_ns


def _data_size() -> int:
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[5]) * resource.getpagesize()


def _cap(kind: int, most: int) -> None:
    now = resource.getrlimit(kind)
    resource.setrlimit(kind, (most if now[0] == resource.RLIM_INFINITY else min(most, now[0]), now[1]))
