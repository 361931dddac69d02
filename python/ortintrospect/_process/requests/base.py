"""Every request and result that crosses a process boundary.

These are named tuples and plain classes, because importing `dataclasses` in a worker would take a scan of
signatures past its time target.
"""

from enum import Enum, auto
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from ortintrospect.errors import Stage

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda kind: kind


R = TypeVar("R", covariant=True)


@dataclass_transform(frozen_default=True)
class Request(Generic[R]):
    """A piece of work with a result of the type `R`. A subclass lists its fields, as a dataclass does."""

    def __init__(self, *values: object, **named: object) -> None:
        vars(self).update(zip(type(self).__annotations__, values, strict=False), **named)


class SearchRequest(Request[R]):
    """Served by `_worker.search`."""


class OrtRequest(Request[R]):
    """Served by `_worker.ort`."""


class Reply(Enum):
    PROGRESS = auto()  # It restarts the time limit, and may carry a `Progress`.
    RESULT = auto()
    ERROR = auto()


Message = tuple[Reply, object]
Progress = tuple[int, int]  # the number of kernels done, and of all


class Cause(Enum):
    EXIT = auto()
    SIGNAL = auto()
    TIMEOUT = auto()
    STRAY_WRITE = auto()  # Foreign code wrote to the pipe that carries the replies.


class Stray(NamedTuple):
    """An access that missed a fenced tensor."""

    owner: int  # the input's place among the feeds, or -1 for memory that ORT allocated
    offset: int  # in bytes, from the tensor's start
    size: int
    is_stale: bool  # The tensor is of an earlier run.
    is_write: bool | None = None


class Trace(NamedTuple):
    """What a process that runs a model notes as it ends."""

    frames: tuple[tuple[str, int], ...] = ()  # a file and an address in it, the innermost first
    stray: Stray | None = None
    is_out_of_memory: bool = False


class Ending(NamedTuple):
    """A process ended, or was ended, before it gave a result."""

    cause: Cause
    how: str  # like `SIGSEGV` or `exit(0)`
    stage: Stage | None
    activity: str  # the stage in words
    op: str | None
    trace: Trace = Trace()


class MakeScratchFolder(Request[str]):
    """A private folder, which is removed when the worker ends in any way."""


class PrepareSearch(Request[None]):
    """Import all that a trial needs, so that the time for this is not taken from the first one."""


class InChild(Request[tuple[R | Ending, str]]):
    """Serve `request` in a child, whose crash costs nothing else. Also gives what the child printed.

    Raises `BlockedError`, and ends the child, if that is confined and a call of it was refused.
    """

    request: Request[R]
    fresh: bool  # False: in the child that an earlier request kept
    keep: bool
    timeout: float
