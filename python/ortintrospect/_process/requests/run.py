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


@dataclass(frozen=True)
class TimedRequest(RunRequest[R]):
    """A request whose process ends, with a trace, when one step takes longer than `seconds`."""

    seconds: float


@dataclass(frozen=True)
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


class CloseSession(TimedRequest[None]):
    """Release the session, which destroys its kernels."""


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class RunTwice(TimedRequest[tuple[Observation, bool] | Refusal]):
    """Run `AT_START` with one fill, then `AT_END` with another, also if the first run is refused.

    Returns the first run, and whether the second had the same outputs. Most calls can do without those.
    """

    feeds: Feeds
    fills: tuple[int, int]
    keeps_outputs: bool


@dataclass(frozen=True)
class RunInThreads(TimedRequest[list[list[Outputs]] | Refusal]):
    """Run each of `feeds` in its own thread, `rounds` times. Returns some of each one's distinct results."""

    feeds: Sequence[Feeds]
    rounds: int


@dataclass(frozen=True)
class MeasureGrowth(TimedRequest[int | Refusal]):
    """Measure the bytes by which the heap, or all writable memory, grows over `times` repetitions."""

    feeds: Feeds
    repeated: Repeated
    times: int
