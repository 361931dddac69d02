"""Calling a constructor or a shape function once, in a fork, under caps."""

from __future__ import annotations

import fcntl
import functools
import os
import resource
from typing import TYPE_CHECKING, NamedTuple

from ortintrospect import _native, limits
from ortintrospect.probing import nodes
from ortintrospect.recording import journal
from ortintrospect.text import decode
from ortintrospect.worker import inside
from ortintrospect.worker.forked import TIMEOUT, Fork

if TYPE_CHECKING:
    Outputs = list[tuple[int, list[int], list[bytes]] | None]

Image = dict[int, bytes | str]

# OK: it succeeded. NULL: it made no kernel, yet reported nothing. REFUSED: it returned a status.
OK, NULL, REFUSED, THREW, CRASHED = "ok", "null", "refused", "threw", "crashed"
_SHAPE_KNOBS = (nodes.RANK, nodes.SIZE, nodes.ELEMENT)
_KNOBS = {
    "KernelInfo_GetInputTypeInfo": _SHAPE_KNOBS,
    "KernelInfo_GetOutputTypeInfo": _SHAPE_KNOBS,
    "ShapeInferContext_GetInputTypeShape": _SHAPE_KNOBS,
    "KernelInfo_GetInputCount": (nodes.ARITY,),
    "KernelInfo_GetOutputCount": (nodes.ARITY,),
    "KernelInfo_GetInputName": (nodes.ARITY,),
    "ShapeInferContext_GetInputCount": (nodes.ARITY,),
}
_PRINTED = 400  # bytes quoted of what a failing trial printed


class Record:
    """What foreign code asked during one trial."""

    def __init__(self, raw: bytes) -> None:
        self.events = journal.parse(raw)
        self.calls = journal.calls(self.events)
        self.asks: dict[str, tuple[str, ...]] = {}  # each attribute's kinds, in order of asking
        for event, name, number in self.events:
            if event == "ask":
                kinds = (*self.asks.get(name, ()), nodes.KINDS.get(int(number), ""))
                self.asks[name] = tuple(dict.fromkeys(filter(None, kinds)))
        self.constants = [int(index) for index in journal.subjects(self.events, "constant")]
        # What can be varied, with its kind: the attributes last, as they are the likelier cause of a failure.
        self.wanted = {knob: knob for call in self.calls for knob in _KNOBS.get(call, ())}
        self.wanted.update((f"{nodes.CONSTANT}{index}", "tensor") for index in self.constants)
        self.wanted.update((name, kinds[0] if kinds else "int") for name, kinds in self.asks.items())

    @functools.cached_property
    def blind_spot(self) -> str | None:
        """Why the code might ask for more than this record shows."""
        if unanswered := journal.subjects(self.events, "unanswered"):
            return f"it calls {', '.join(unanswered)}, which ortintrospect does not implement"
        copies = [subject for event, subject, _ in self.events if event == "copy"]
        if copies.count("made") > copies.count("released") and "read" not in copies:
            return "it keeps a copy of its kernel info, and may read attributes when it runs"
        return "it asks more than can be recorded" if journal.subjects(self.events, "overflow") else None


_record = functools.lru_cache(maxsize=256)(Record)


class Trial(NamedTuple):
    outcome: str
    message: str
    record: Record
    image: Image | Outputs  # a constructor's state where it was asked for, or a shape function's outputs

    @property
    def ok(self) -> bool:
        return self.outcome == OK


class Runner:
    """Runs trials in a fork that lasts until one of them kills it.

    `confined` trials get an empty folder and a memory cap. `isolated` gives each trial a fork of its own.
    """

    def __init__(self, seconds: float, confined: bool = True) -> None:
        self.seconds = seconds
        self.isolated = False
        self._confined = confined
        self._fork: Fork | None = None
        self._printed = os.memfd_create("ortintrospect-trial")
        fcntl.fcntl(self._printed, fcntl.F_SETFL, os.O_APPEND)
        self._folder: str | None = None

    def run(
        self, op: int, is_shape_function: bool, node: _native.Node, fill: int, image: bool, clues: bool
    ) -> Trial:
        while True:
            is_fresh = self._fork is None
            if self._fork is None:
                _native.start_recording()
                self._fork = Fork(self._attempt, then=_native.destroy_kernel)
            ended = self._fork.call(op, is_shape_function, node, fill, image, clues, timeout=self.seconds)
            if ended.how:
                what = f"it did not return within {self.seconds:g} seconds" if ended.how == TIMEOUT else None
                result = CRASHED, what or f"it ended with {ended.how}", _native.read_journal(), {}
            else:
                result = ended.result
            outcome, message, raw, seen = result
            printed = self._take_printed()
            is_spoilt = outcome == CRASHED or "bad_alloc" in message
            if is_spoilt or self.isolated:
                self.restart()
            if is_fresh or not is_spoilt:  # Otherwise an earlier trial may be to blame.
                break
        record = _record(raw)
        if outcome in (NULL, CRASHED) and ended.how != TIMEOUT:
            words = " ".join([*journal.subjects(record.events, "log")[-1:], *printed.splitlines()[-2:]]).split()
            message += f", saying: {' '.join(words)}" if words else ""
        return Trial(outcome, message, record, seen)

    def restart(self) -> None:
        if self._fork:
            self._fork.close()
        self._fork = None

    def close(self) -> None:
        self.restart()
        os.close(self._printed)

    def _take_printed(self) -> str:
        if not (size := os.lseek(self._printed, 0, os.SEEK_END)):
            return ""
        tail = os.pread(self._printed, _PRINTED, max(0, size - _PRINTED))
        os.ftruncate(self._printed, 0)
        return decode(tail)

    # The rest runs in the fork.

    def _attempt(
        self, op: int, is_shape_function: bool, node: _native.Node, fill: int, image: bool, clues: bool
    ) -> tuple[str, str, bytes, Image | Outputs]:
        self._settle()
        seen: Image | Outputs
        if is_shape_function:
            (failure, seen), is_null = _native.try_shape_function(op, node, fill, clues), False
        else:
            failure, is_null, seen = _native.try_constructor(op, node, fill, image, clues)
        raw = _native.read_journal()
        if failure or is_null:
            _native.flush_output()
        if failure:
            return THREW if failure[0] else REFUSED, decode(failure[1][: limits.MESSAGE_LENGTH]), raw, {}
        return (NULL, "it made no kernel", raw, {}) if is_null else (OK, "", raw, seen)

    def _settle(self) -> None:
        if self._folder is None:
            self._folder = ""
            for stream in (1, 2):
                os.dup2(self._printed, stream)
            if self._confined:
                _cap(resource.RLIMIT_DATA, _data_size() + limits.TRIAL_MEMORY)
                _cap(resource.RLIMIT_FSIZE, limits.TRIAL_FILE_SIZE)
        if self._confined and (not self._folder or os.getcwd() != self._folder or os.listdir()):
            self._folder = os.path.join(os.path.realpath(inside.scratch()), f"trial-{os.urandom(6).hex()}")
            os.mkdir(self._folder)
            os.chdir(self._folder)
            os.environ["TMPDIR"] = self._folder


def _data_size() -> int:
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[5]) * resource.getpagesize()


def _cap(kind: int, most: int) -> None:
    now = resource.getrlimit(kind)
    resource.setrlimit(kind, (most if now[0] == resource.RLIM_INFINITY else min(most, now[0]), now[1]))
