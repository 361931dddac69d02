"""Running a model in real ONNX Runtime while its memory is watched. A child holds one session at a time."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortintrospect._process.requests.base import R
from ortintrospect._process.requests.ort import Refusal, RunRequest, Session

Array = NDArray[np.generic]
Feeds = Mapping[str, Array]
Outputs = list[Array | None]  # None: the kernel did not make it, or it is no tensor


class Layout(Enum):
    """Where the tensors of a run lie."""

    PLAIN = auto()  # where ORT and numpy put them
    AT_START = auto()  # each in its own fenced block, at the start of a page
    AT_END = auto()  # the same, but each input ends where its page does, and so is not aligned


class Cut(NamedTuple):
    """A part of a model's main graph."""

    nodes: frozenset[int]
    outputs: tuple[str, ...]


class Overrun(NamedTuple):
    """The bytes just past a tensor were written to. With no `input` or `output`, it is scratch memory."""

    input: str | None
    output: int | None


class Observation(NamedTuple):
    shapes: list[tuple[int, ...] | None]
    outputs: Outputs | None  # None: they are larger than was asked for
    changed: list[str]  # inputs
    overruns: list[Overrun]
    was_fenced: bool  # Every numeric tensor was.
    seconds: float


class TimedRequest(RunRequest[R]):
    """Its first field is `seconds`: the process ends, with a trace, when one step takes longer."""

    seconds: float


class OpenSession(TimedRequest[Refusal | None]):
    """The first of these in a process registers the libraries, sets the options, and sets the process up."""

    seconds: float
    session: Session
    memory: int | None  # bytes that the process may gain
    fill: int | None  # for new memory. None: ORT's default options, as an application has them
    threads: int  # for a kernel that calls ParallelFor. 0: ORT's default
    cut: Cut | None
    in_empty_folder: bool  # False: in the caller's, where a relative path means what it does to the user


class CloseSession(TimedRequest[None]):
    seconds: float


class RunSession(TimedRequest[Observation | Refusal]):
    seconds: float
    feeds: Feeds
    layout: Layout
    fill: int  # for fenced tensors
    heap_fill: int | None  # for all other new memory
    most_bytes: int


class RunTwice(TimedRequest[tuple[Observation, bool] | Refusal]):
    """`AT_START` with one fill, then `AT_END` with another. Gives the first without its outputs, and whether
    the second was the same. This saves sending the outputs of the many calls with which nothing is wrong."""

    seconds: float
    feeds: Feeds
    fills: tuple[int, int]


class RunInThreads(TimedRequest[list[list[Outputs]] | Refusal]):
    """A thread for each of `feeds` runs it `rounds` times. Gives some of the different results of each."""

    seconds: float
    feeds: Sequence[Feeds]
    rounds: int


class MeasureGrowth(TimedRequest[int | Refusal]):
    """The bytes by which the heap, or all writable memory, grows over `runs` runs."""

    seconds: float
    feeds: Feeds
    runs: int
