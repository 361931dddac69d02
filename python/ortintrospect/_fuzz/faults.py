"""What can go wrong in a kernel, and how that is recognised from a run's ending or from its results.

A fault has a kind, which says what is wrong with the kernel, and a symptom, which is what was observed. The
two are independent: a crash may be the symptom of a race, or of an optional input that is needed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple

from ortintrospect._analysis import shapes_conflict
from ortintrospect._fuzz.calls import Call
from ortintrospect._process import Cause, Observation, Stray
from ortintrospect._runtime import INFERRED, OrtFailure, Shape
from ortintrospect._semantics import arity
from ortintrospect._util import ANY, sanitizer_report
from ortintrospect.errors import Stage
from ortintrospect.values import TensorType


class FaultKind(Enum):
    """What is wrong with a kernel. An op keeps one fault of each kind."""

    CRASH = auto()
    HANG = auto()
    OPTIONAL_IS_NEEDED = auto()
    READS_OUT_OF_BOUNDS = auto()
    WRITES_OUT_OF_BOUNDS = auto()
    OUTPUT_NOT_WRITTEN = auto()
    UNINITIALISED_RESULT = auto()
    INPUT_CHANGED = auto()
    DEPENDS_ON_EARLIER_RUNS = auto()
    RESULT_VARIES = auto()
    NOT_THREAD_SAFE = auto()
    OUTPUT_MISMATCH = auto()
    MEMORY_GROWS = auto()
    SANITIZER_REPORT = auto()


# An op may be meant to have state, or to be random.
MAY_BE_INTENDED = frozenset({FaultKind.DEPENDS_ON_EARLIER_RUNS, FaultKind.RESULT_VARIES})


@dataclass(frozen=True)
class ProcessEnded:
    """The kernel crashed, or called `exit`."""

    how: str  # like `SIGSEGV` or `exit(0)`
    by_signal: bool
    on_release: bool  # It happened when the session was released, not in the run.


@dataclass(frozen=True)
class RunTimedOut:
    seconds: float


@dataclass(frozen=True)
class RunRefused:
    """The kernel returned an error for an input that it otherwise accepts."""

    text: str


@dataclass(frozen=True)
class SanitizerTripped:
    """The sanitizer's report is in what the fault's `failure` printed."""


@dataclass(frozen=True)
class StrayAccess:
    """The kernel touched the fence around a tensor."""

    is_write: bool | None  # None: the system does not say
    is_before: bool  # the tensor's start, rather than past its end
    is_stale: bool  # The tensor is of an earlier run.


@dataclass(frozen=True)
class PaddingOverwritten:
    """The kernel wrote between a tensor's end and its fence."""


@dataclass(frozen=True)
class InputOverwritten:
    """An input holds other values after the run."""


@dataclass(frozen=True)
class OutputNotMade:
    """The kernel returned without allocating an output."""


@dataclass(frozen=True)
class ElementsUnwritten:
    number: int
    total: int


@dataclass(frozen=True)
class WrongOutputType:
    declared: str | None  # by the kernel
    predicted: str  # by the shape function


@dataclass(frozen=True)
class WrongOutputShape:
    actual: Shape
    predicted: tuple[int | str | None, ...]


@dataclass(frozen=True)
class OutputFollowsFill:
    """An output changes with the byte that new memory is filled with."""


@dataclass(frozen=True)
class SuccessFollowsFill:
    """Whether the run succeeds changes with the byte that new memory is filled with."""


@dataclass(frozen=True)
class OutputAlwaysDiffers:
    """An output differs from run to run, whatever memory holds."""


@dataclass(frozen=True)
class OutputFollowsHistory:
    """An output differs from that of the same call in a new process."""


@dataclass(frozen=True)
class OutputSometimesDiffers:
    """An output differs from the first in some of many runs."""


@dataclass(frozen=True)
class MemoryKept:
    bytes_per_run: int
    runs: int


@dataclass(frozen=True)
class MemoryCapReached:
    runs: int


Symptom = (
    ProcessEnded
    | RunTimedOut
    | RunRefused
    | SanitizerTripped
    | StrayAccess
    | PaddingOverwritten
    | InputOverwritten
    | OutputNotMade
    | ElementsUnwritten
    | WrongOutputType
    | WrongOutputShape
    | OutputFollowsFill
    | SuccessFollowsFill
    | OutputAlwaysDiffers
    | OutputFollowsHistory
    | OutputSometimesDiffers
    | MemoryKept
    | MemoryCapReached
)

Side = Literal["input", "output"]


class OmittedValue(NamedTuple):
    """An optional input or output without which a kernel crashes."""

    side: Side
    position: int
    only_if_blank: bool  # The kernel works if the node's list ends early, and crashes on the name "".


@dataclass(frozen=True, eq=False)
class KernelFault:
    """One fault of a kernel, with the call that shows it."""

    kind: FaultKind
    symptom: Symptom
    call: Call
    failure: OrtFailure | None = None  # with the trace, and what was printed
    input: str | None = None  # the feed that it is about
    output: int | None = None  # or the place of the output among those that a run returns
    may_be_harmless: bool = False  # The evidence is weak, even on the user's own input.
    earlier: tuple[Call, ...] = ()  # It shows only after these ran in the same session.
    beside: tuple[Call, ...] = ()  # or while these run in other threads
    without: tuple[OmittedValue, ...] = ()  # the one that the call lacks, then others that are needed too

    @property
    def is_before_start(self) -> bool:
        """Whether it is an access before a tensor's start."""
        return isinstance(self.symptom, StrayAccess) and self.symptom.is_before

    def matches(self, other: "KernelFault") -> bool:
        """Whether the other fault, on another call, is of the same kind and at the same place."""
        ours, theirs = ((each.kind, each.input, each.output, each.is_before_start) for each in (self, other))
        return ours == theirs


def from_failure(call: Call, failure: OrtFailure, seconds: float) -> KernelFault | None:
    """Classify a failed run as a sanitizer's report, a hang, a stray access or a crash.

    Returns None for a refusal, which is correct behaviour, and for what our caps or ORT's bugs cause.
    """
    ending = failure.ending
    if fault := from_sanitizer(call, failure):
        return fault
    if ending is None or failure.is_out_of_memory or failure.is_runtimes_fault:
        return None
    if ending.cause is Cause.TIMEOUT:
        return None if call.may_be_slow else KernelFault(FaultKind.HANG, RunTimedOut(seconds), call, failure)
    if ending.trace.stray:
        return _from_stray(call, failure, ending.trace.stray)
    symptom = ProcessEnded(ending.how, ending.cause is Cause.SIGNAL, ending.stage is Stage.RELEASING_SESSION)
    return KernelFault(FaultKind.CRASH, symptom, call, failure)


def from_sanitizer(call: Call, failure: OrtFailure) -> KernelFault | None:
    """Find a sanitizer's report in what was printed. One on a lack of memory is due to our cap."""
    report = sanitizer_report(failure.printed)
    if not report or "out of memory" in report[0] or "out-of-memory" in report[0]:
        return None
    return KernelFault(FaultKind.SANITIZER_REPORT, SanitizerTripped(), call, failure)


def _from_stray(call: Call, failure: OrtFailure, stray: Stray) -> KernelFault:
    kind = FaultKind.WRITES_OUT_OF_BOUNDS if stray.is_write else FaultKind.READS_OUT_OF_BOUNDS
    if stray.is_stale:
        return KernelFault(kind, StrayAccess(stray.is_write, is_before=False, is_stale=True), call, failure)
    symptom = StrayAccess(stray.is_write, is_before=stray.offset < 0, is_stale=False)
    name = list(call.feeds)[stray.owner] if stray.owner >= 0 else None
    return KernelFault(kind, symptom, call, failure, input=name)


def from_observation(call: Call, seen: Observation) -> Iterator[KernelFault]:
    """Find the overruns, changed inputs and missing outputs of a run that returned."""
    for name, place in seen.overruns:
        yield KernelFault(
            FaultKind.WRITES_OUT_OF_BOUNDS, PaddingOverwritten(), call, input=name, output=place
        )
    aliased = {f"input{index}" for index, _ in (*call.kernel.aliases, *call.kernel.may_inplace)}
    for name in seen.changed:
        if name not in aliased:
            yield KernelFault(FaultKind.INPUT_CHANGED, InputOverwritten(), call, input=name)
    for place, (index, shape) in enumerate(zip(call.made, seen.shapes, strict=True)):
        if shape is None and arity.at(call.op.outputs, index).option != "optional":
            yield KernelFault(FaultKind.OUTPUT_NOT_WRITTEN, OutputNotMade(), call, output=place)


def type_mismatches(call: Call, predicted: Sequence[TensorType]) -> Iterator[KernelFault]:
    """Find the outputs to which the shape function gives another type than the kernel declares."""
    for place, index in enumerate(call.made):
        said = predicted[index].type if index < len(predicted) else None
        if said is not None and said != ANY and call.outputs[index] not in (said, ANY, INFERRED):
            symptom = WrongOutputType(call.outputs[index], said)
            # ORT ignores that where the op has just one type for the output, and otherwise refuses the node.
            yield KernelFault(FaultKind.OUTPUT_MISMATCH, symptom, call, output=place, may_be_harmless=True)


def shape_mismatches(call: Call, predicted: Sequence[TensorType], seen: Observation) -> Iterator[KernelFault]:
    """Find the outputs whose shape in a run contradicts the shape function."""
    for place, (index, shape) in enumerate(zip(call.made, seen.shapes, strict=True)):
        said = predicted[index].shape if index < len(predicted) else None
        if said is not None and shape is not None and shapes_conflict(said, shape):
            yield KernelFault(FaultKind.OUTPUT_MISMATCH, WrongOutputShape(shape, said), call, output=place)
