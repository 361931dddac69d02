"""What all requests share: the base classes, the kinds of reply, and the record of a process that ended."""

from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from ortintrospect._semantics import RuntimeBug
from ortintrospect.errors import Stage

R = TypeVar("R", covariant=True)


class Request(Generic[R]):
    """A piece of work with a result of the type `R`.

    A subclass that has fields is a dataclass with nothing but `__init__`. Every worker compiles each
    generated method as it starts, and a request is only made, sent and read.
    """


class SearchRequest(Request[R]):
    """A request that `_worker.search` serves."""


class OrtRequest(Request[R]):
    """A request that `_worker.ort` serves."""


class Reply(Enum):
    """The kinds of message that a process sends to its host."""

    PROGRESS = auto()  # It restarts the time limit, and may carry a `Progress`.
    RESULT = auto()
    ERROR = auto()


Message = tuple[Reply, object]
Progress = tuple[int, int]  # the number of kernels done, and of all


class Cause(Enum):
    """Why a process ended."""

    EXIT = auto()
    SIGNAL = auto()
    TIMEOUT = auto()
    GPU_FAULT = auto()  # A kernel left the process unable to use its GPU.
    STRAY_WRITE = auto()  # Foreign code wrote to the pipe that carries the replies.


class Stray(NamedTuple):
    """A memory access that missed a fenced tensor, or a block of the guarded heap."""

    # An input's place among the feeds; -1 for ORT's memory; -2 for the first constant, and so on.
    owner: int | None  # None: it is one of the library's heap blocks
    offset: int  # in bytes, from the tensor's start
    size: int
    is_stale: bool  # The tensor is of an earlier run, or the block is freed.
    is_write: bool | None = None


class Trace(NamedTuple):
    """Where and why a process ended while it ran a model."""

    frames: tuple[tuple[str, int], ...] = ()  # a file and an address in it, the innermost first
    stray: Stray | None = None
    is_out_of_memory: bool = False
    runtime_bug: RuntimeBug | None = None  # It crashed by this fault of ORT's own.


class Ending(NamedTuple):
    """How a process ended, or was ended, before it gave a result."""

    cause: Cause
    how: str  # like `SIGSEGV` or `exit(0)`
    stage: Stage | None
    activity: str  # the stage in words
    op: str | None
    trace: Trace = Trace()
    trial: int = 0  # the number of the last one that it began


class MakeScratchFolder(Request[str]):
    """Make a private folder, which is removed when the worker ends in any way. Returns its path."""


class PrepareSearch(Request[None]):
    """Import all that a trial needs, so that the time for this is not taken from the first one."""
