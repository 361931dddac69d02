"""Running a model in real ONNX Runtime while its memory is watched. A child holds one session at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortintrospect._process.requests.base import R
from ortintrospect._process.requests.ort import Damage, Refusal, RunRequest, SessionSpec
from ortintrospect.values import TensorType

Array = NDArray[np.generic]
Feeds = Mapping[str, Array]
Outputs = list[Array | None]  # None: the kernel did not make it, or it is no tensor


class Layout(Enum):
    """Where the tensors of a run lie."""

    PLAIN = auto()  # where ORT and numpy put them
    AT_START = auto()  # each in its own fenced block, at the start of a page
    AT_END = auto()  # the same, but each input ends where its page does, and so is seldom aligned
    UNALIGNED = auto()  # the same, but each input starts one element into its page
    HEAP_AT_START = auto()  # as AT_START, but the library's heap blocks have their guard before them


class Repeated(Enum):
    """What is done again and again, to see whether memory grows."""

    RUN = auto()
    REFUSED_RUN = auto()
    SESSION = auto()  # making a session, running it once and releasing it


class SharedBuffer(NamedTuple):
    """An output that is to be written into an input's memory."""

    input: str
    output: int
    dtype: np.dtype[np.generic]  # the output's


class Cut(NamedTuple):
    """A part of a model's main graph."""

    nodes: frozenset[int]
    outputs: tuple[str, ...]
    inputs: tuple[tuple[str, TensorType], ...] = ()  # values that are fed in place of their nodes


@dataclass(frozen=True)
class Observation:
    """What one watched run showed."""

    shapes: list[tuple[int, ...] | None]
    outputs: Outputs | None  # None: they are larger than was asked for
    damage: Damage
    was_fenced: bool  # Every numeric tensor was.
    seconds: float


@dataclass(eq=False, repr=False)
class TimedRequest(RunRequest[R]):
    """A request whose process ends, with a trace, when one step takes longer than `seconds`."""

    seconds: float


@dataclass(eq=False, repr=False)
class OpenSession(TimedRequest[Refusal | None]):
    """Make the session. The first in a process also registers the libraries, and confines and caps it."""

    session: SessionSpec
    memory: int | None  # bytes that the process may gain
    fill: int | None  # for new memory. None: ORT's default options, as an application has them
    threads: int  # for a kernel that calls ParallelFor. 0: ORT's default
    cut: Cut | None
    in_empty_folder: bool  # False: in the caller's, where a relative path means what it does to the user
    layout: Layout = Layout.PLAIN  # of the constants, and of what constructors get from ORT's allocator
    constants: Feeds = field(default_factory=dict)  # the model's initializers, to watch as inputs
    disguise: int = 0  # For the first. Above 0, the clock is another, and each number gives another heap.
    optimised: bool | None = None  # None: unless it is a watched run or a cut
    hides_environment: bool = False  # For the first. The libraries see only the variables that any needs.
    only_op: str = ""  # For the first. No op of another name is registered, which makes sessions cheaper.
    on_one_processor: bool = False  # For the first. The threads that a kernel uses then take turns.
    sizes_at_end: Sequence[int] = ()  # as for a run, of the constructor's heap blocks


class CloseSession(TimedRequest[None]):
    """Release the session, which destroys its kernels."""


@dataclass(eq=False, repr=False)
class RunSession(TimedRequest[Observation | Refusal]):
    """Run the session once."""

    feeds: Feeds
    layout: Layout
    fill: int  # for fenced tensors
    heap_fill: int | None  # for all other new memory
    most_bytes: int
    # ORT's tensors and heap blocks of so many bytes end where their page does.
    sizes_at_end: Sequence[int] = ()
    shared: Sequence[SharedBuffer] = ()


@dataclass(eq=False, repr=False)
class RunTwice(TimedRequest[tuple[Observation, bool] | Refusal]):
    """Run `AT_START` with one fill, then `AT_END` with another, also if the first run is refused.

    Returns the first run, and whether the second had the same outputs. Most calls can do without those.
    """

    feeds: Feeds
    fills: tuple[int, int]
    keeps_outputs: bool


class CallToTry(NamedTuple):
    opening: OpenSession  # Calls in a row that have one model share its session.
    feeds: Feeds
    layouts: Sequence[Layout]  # one or two, for as many runs


class CallEnd(Enum):
    """How far a call got."""

    NOT_LOADED = auto()
    REFUSED = auto()
    FAULTED = auto()  # and the process went on, as csrc/recovery.h says
    RETURNED = auto()


class TriedCalls(NamedTuple):
    """What `TryCalls` saw. All but `ends` is about the last call that it tried."""

    ends: list[CallEnd]
    last: Observation | Refusal  # without outputs
    hits: list[int]  # the addresses of breakpoints
    fault_place: int  # a number that tells the places of faults apart, or 0
    is_odd: bool  # The outputs of its two runs differ.
    work: int  # bytes that the library allocated, or put out. Unlike a time, every machine has the same.
    has_breakpoints: bool  # False: they could not be set


@dataclass(eq=False, repr=False)
class TryCalls(TimedRequest[TriedCalls]):
    """Run many calls with their memory watched, and say little of those that show nothing.

    It stops after a call that hits a breakpoint, faults, does damage, runs out of memory or passes
    `most_work`, and with `compares` after an odd one. If the process ends, `Ending.trial` is that call.
    """

    processor_seconds: float  # a second limit for each call
    calls: Sequence[CallToTry]
    fills: tuple[int, int]  # for a call's first and second run
    breakpoints: list[int]  # to set in the first library, besides those that this process has
    compares: bool
    most_work: int


@dataclass(eq=False, repr=False)
class RunWithoutCap(TimedRequest[Refusal | None]):
    """Run once, with any amount of memory to ask for. The process ends when it has filled `most_bytes`."""

    feeds: Feeds
    most_bytes: int


@dataclass(eq=False, repr=False)
class RunInThreads(TimedRequest[list[list[Outputs]] | Refusal]):
    """Run each of `feeds` in its own thread, `rounds` times or more. Returns some of their results."""

    feeds: Sequence[Feeds]
    rounds: int


@dataclass(eq=False, repr=False)
class MeasureGrowth(TimedRequest[int | Refusal]):
    """Measure the bytes by which the heap, or all writable memory, grows over `times` repetitions."""

    feeds: Feeds
    repeated: Repeated
    times: int
