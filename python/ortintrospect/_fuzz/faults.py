"""What can go wrong in a kernel, and how that is recognised from a run's ending or from its results.

A fault has a kind, which says what is wrong with the kernel, and a symptom, which is what was observed. The
two are independent: a crash may be the symptom of a race, or of an optional input that is needed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple

from ortintrospect._analysis import shapes_conflict
from ortintrospect._fuzz.calls import Call
from ortintrospect._process import Cause, Damage, Observation, Repeated, SharedBuffer, Stray
from ortintrospect._runtime import INFERRED, CodePlace, OrtFailure, Shape, locate
from ortintrospect._semantics import CUDA, FailureKind, arity, failure_kind
from ortintrospect._util import ANY, Source, sanitizer_report
from ortintrospect.errors import Stage
from ortintrospect.values import TensorType


class FaultKind(Enum):
    """What is wrong with a kernel."""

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
    WRONG_IN_PLACE = auto()
    OUTPUT_NOT_UTF8 = auto()
    MEMORY_RUNS_AWAY = auto()
    DEPENDS_ON_OTHER_NODES = auto()
    RACES_WITHIN_CALL = auto()


# An op may be meant to have state, or to be random.
MAY_BE_INTENDED = frozenset({FaultKind.DEPENDS_ON_EARLIER_RUNS, FaultKind.RESULT_VARIES})
# For these, the place at which a process ends does not tell one fault from another.
_ONE_FOR_EACH_OP = MAY_BE_INTENDED | {
    FaultKind.HANG,
    FaultKind.OPTIONAL_IS_NEEDED,
    FaultKind.NOT_THREAD_SAFE,
    FaultKind.MEMORY_RUNS_AWAY,
}


class SkippedTrial(Enum):
    """What could not be tried on a kernel that did run."""

    BOUNDS = auto()  # The tensors could not be fenced.
    RESULTS = auto()  # They are too large to compare.
    FURTHER_FAULTS = auto()  # Too many did not reproduce, or are of one kind. Later ones were passed over.
    SOME_INPUTS = auto()  # The kernel's time ran out.
    INPUTS_AFTER_HANGS = auto()  # Each would take the whole time limit.
    REPEATING_SLOW_RUNS = auto()  # in threads, and to find leaks
    GROWTH = auto()  # A run is too slow to repeat thousands of times.
    SESSION_GROWTH = auto()  # A session is too slow to make again and again, or its one run would leak.
    DEVICE_GROWTH = auto()  # CUDA's provider itself keeps some 80 KB from each session.
    REPEATING_FAULTY_RUNS = auto()  # Without a fence, a stray access would be blamed on threads.
    REPEATING_FAILED = auto()  # A call that had worked did not when it was repeated.
    COMPARISONS = auto()  # Its results are not the same even when nothing changes.
    IN_PLACE = auto()  # ORT's Python API cannot bind its values, or another fault is in the way.
    HISTORY = auto()  # Another fault makes its runs differ.
    ATTRIBUTES = auto()  # It may use the network or the user's folders, and an attribute may say where.
    BLOCKED_MUTANTS = auto()
    OTHER_NODES = auto()  # A model with several did not run, or they differ even with equal attributes.
    INTERRUPTED = auto()


@dataclass(frozen=True)
class ProcessEnded:
    """The kernel crashed, or called `exit`."""

    how: str  # like `SIGSEGV` or `exit(0)`
    by_signal: bool
    on_release: bool  # It happened when the session was released, not in the run.


@dataclass(frozen=True)
class GpuFaulted:
    """The kernel's code on a GPU made an illegal access, or failed an assertion."""

    error: str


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
    """The kernel touched the fence around a tensor, or the guard of one of its own heap blocks."""

    is_write: bool | None  # None: the system does not say
    is_before: bool  # the tensor's start, rather than past its end
    is_stale: bool  # The tensor is of an earlier run, or the block is freed.
    is_heap: bool = False


@dataclass(frozen=True)
class PaddingOverwritten:
    """The kernel wrote between a tensor's end and its fence, or just beside one of its heap blocks."""

    size: int  # of the tensor, in bytes
    is_scratch: bool  # It is known to be no input and no output.
    is_heap: bool = False
    by_constructor: bool = False


@dataclass(frozen=True)
class InputOverwritten:
    """An input holds other values after the run."""


@dataclass(frozen=True)
class OutputNotMade:
    """The kernel returned without allocating an output."""


@dataclass(frozen=True)
class OutputNeverMade:
    """No run allocated an optional output that the node has."""


@dataclass(frozen=True)
class OutputIsNotText:
    """A string of an output is not UTF-8."""


@dataclass(frozen=True)
class OutputDiffersInPlace:
    """An output differs when it shares the memory of an input."""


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
class OutputFollowsMargins:
    """An output changes with the byte that lies around the inputs on a GPU."""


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
    bytes_each_time: int


@dataclass(frozen=True)
class MemoryCapReached:
    """Memory grew until it reached our cap."""


@dataclass(frozen=True)
class MemoryFilled:
    """One run touched more than `limits.RUNAWAY_MEMORY`, and a run on other contents did not."""


@dataclass(frozen=True)
class OutputFollowsOtherNodes:
    """An output differs if the model also has nodes of the op with other attributes."""


@dataclass(frozen=True)
class OutputFollowsOwnThreads:
    """An output differs from run to run, but not while the kernel's threads share one processor."""


Symptom = (
    ProcessEnded
    | GpuFaulted
    | RunTimedOut
    | RunRefused
    | SanitizerTripped
    | StrayAccess
    | PaddingOverwritten
    | InputOverwritten
    | OutputNotMade
    | OutputNeverMade
    | OutputIsNotText
    | OutputDiffersInPlace
    | ElementsUnwritten
    | WrongOutputType
    | WrongOutputShape
    | OutputFollowsFill
    | OutputFollowsMargins
    | SuccessFollowsFill
    | OutputAlwaysDiffers
    | OutputFollowsHistory
    | OutputSometimesDiffers
    | MemoryKept
    | MemoryCapReached
    | MemoryFilled
    | OutputFollowsOtherNodes
    | OutputFollowsOwnThreads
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
    place: CodePlace | None = None
    input: str | None = None  # the feed or constant that it is about
    output: int | None = None  # or the place of the output among those that a run returns
    may_be_harmless: bool = False  # The evidence is weak, even on the user's own input.
    on_sample: bool = False  # It shows on the user's input too.
    looks_valid: bool = False  # The input differs from one that works only as a real one might.
    before_refusal: bool = False  # The kernel goes on to refuse the call.
    is_unaligned: bool = False  # It shows only if an input starts at no multiple of a vector's width.
    repeated: Repeated | None = None  # It shows only when this is done many times.
    shared: SharedBuffer | None = None  # It shows only when this output has that input's memory.
    earlier: tuple[Call, ...] = ()  # It shows only after these ran in the same session.
    beside: tuple[Call, ...] = ()  # or while these run in other threads
    neighbour: Call | None = None  # or if the model also has a node like this one
    without: tuple[OmittedValue, ...] = ()  # the one that the call lacks, then others that are needed too

    @property
    def is_before_start(self) -> bool:
        """Whether it is an access before a tensor's start."""
        return isinstance(self.symptom, StrayAccess) and self.symptom.is_before

    @property
    def is_on_heap(self) -> bool:
        """Whether it is an access outside one of the kernel's own heap blocks."""
        return isinstance(self.symptom, StrayAccess | PaddingOverwritten) and self.symptom.is_heap

    @property
    def is_on_gpu(self) -> bool:
        """Whether it may show only with a CUDA kernel's tensors between margins on the GPU."""
        symptom = self.symptom
        if self.call.kernel.provider != CUDA or self.before_refusal:
            return False
        if isinstance(symptom, PaddingOverwritten):
            return not (symptom.is_heap or symptom.is_scratch)
        of_results = ElementsUnwritten | OutputFollowsFill | OutputFollowsMargins
        return isinstance(symptom, GpuFaulted | InputOverwritten | of_results)

    @property
    def is_in_constructor(self) -> bool:
        if isinstance(self.symptom, PaddingOverwritten):
            return self.symptom.by_constructor
        ending = self.failure and self.failure.ending
        return ending is not None and ending.stage is Stage.LOADING_MODEL

    @property
    def needs_earlier_runs(self) -> bool:
        return bool(self.earlier or self.repeated)

    @property
    def dullness(self) -> tuple[bool, bool, bool]:
        """A key by which the most telling of several faults at one place is the least."""
        return self.may_be_harmless, not self.on_sample, not self.looks_valid

    @property
    def site(self) -> object:
        """A value that is equal for faults at one place in the code, or None if that place is unknown."""
        if self.place:  # One line may have many addresses.
            return self.place.calls if self.place.calls[0].line else (self.place.calls, self.place.address)
        if self.kind is FaultKind.SANITIZER_REPORT and self.failure:  # UBSan starts with the file and line.
            found = re.match(r"\S+:\d+", sanitizer_report(self.failure.printed)[0])
            return found and found[0]
        return None

    def is_same_as(self, other: "KernelFault") -> bool:
        """Whether the other fault, on another call, is of the same kind and at the same place.

        Where the place in the code is unknown, the tensor that a fault is about stands for it.
        """
        if self.kind is not other.kind or self.kind in _ONE_FOR_EACH_OP:
            return self.kind is other.kind
        if self.kind is FaultKind.CRASH and self.needs_earlier_runs and other.needs_earlier_runs:
            return True  # A damaged heap crashes anywhere.
        if self.site and other.site:
            return self.site == other.site
        # A write far past a tensor does not show which output that is.
        is_same_output = self.output == other.output or None in (self.output, other.output)
        is_same_memory = (self.input, self.is_on_heap) == (other.input, other.is_on_heap)
        return is_same_output and is_same_memory and self.repeated == other.repeated


def from_failure(call: Call, failure: OrtFailure, seconds: float, file: Source) -> KernelFault | None:
    """Classify a failed run as a sanitizer's report, a hang, a stray access or a crash, and find its place.

    Returns None for a refusal, which is correct behaviour, and for what our caps or ORT's bugs cause.
    """
    fault = from_sanitizer(call, failure) or _classify(call, failure, seconds)
    if fault is None or failure.ending is None:
        return fault
    if failure.ending.stage in (Stage.IMPORTING, Stage.REGISTERING_IN_ORT):  # No kernel exists yet.
        return None
    fault = replace(fault, place=locate(failure.ending, [file.path]))
    # ORT itself crashes on loading some nodes, and a constructor may rightly take long.
    if fault.is_in_constructor and (fault.place is None or fault.kind is FaultKind.HANG):
        return None
    return fault


def _classify(call: Call, failure: OrtFailure, seconds: float) -> KernelFault | None:
    ending = failure.ending
    if failure.damage and (fault := next(_from_damage(call, failure.damage), None)):
        return replace(fault, before_refusal=True)
    if failure.error.kind is FailureKind.OUTPUT_NOT_UTF8:
        return KernelFault(FaultKind.OUTPUT_NOT_UTF8, OutputIsNotText(), call)
    if ending is None or failure.is_out_of_memory or failure.runtime_bug:
        return None
    if ending.cause is Cause.TIMEOUT:
        return None if call.may_be_slow else KernelFault(FaultKind.HANG, RunTimedOut(seconds), call, failure)
    if failure.is_gpu_fault:
        return KernelFault(FaultKind.CRASH, GpuFaulted(ending.how), call, failure)
    if ending.trace.stray:
        return _from_stray(call, failure, ending.trace.stray)
    symptom = ProcessEnded(
        failure.how_it_ended, ending.cause is Cause.SIGNAL, ending.stage is Stage.RELEASING_SESSION
    )
    return KernelFault(FaultKind.CRASH, symptom, call, failure)


def from_sanitizer(call: Call, failure: OrtFailure) -> KernelFault | None:
    """Find a sanitizer's report in what was printed. One on a lack of memory is due to our cap."""
    report = sanitizer_report(failure.printed)
    if not report or failure_kind(report[0]) is FailureKind.OUT_OF_MEMORY:
        return None
    return KernelFault(FaultKind.SANITIZER_REPORT, SanitizerTripped(), call, failure)


def _from_stray(call: Call, failure: OrtFailure, stray: Stray) -> KernelFault:
    kind = FaultKind.WRITES_OUT_OF_BOUNDS if stray.is_write else FaultKind.READS_OUT_OF_BOUNDS
    if stray.owner is None:
        access = StrayAccess(stray.is_write, stray.offset < 0, stray.is_stale, is_heap=True)
        return KernelFault(kind, access, call, failure)
    if stray.is_stale:
        return KernelFault(kind, StrayAccess(stray.is_write, is_before=False, is_stale=True), call, failure)
    symptom = StrayAccess(stray.is_write, is_before=stray.offset < 0, is_stale=False)
    fault = KernelFault(kind, symptom, call, failure)
    if stray.owner >= 0:
        return replace(fault, input=list(call.feeds)[stray.owner])
    if stray.owner < -1:
        return replace(fault, input=list(call.weights)[-2 - stray.owner])
    # Until a session is made, only its size tells a constant from the rest of ORT's memory.
    constants = [name for name, array in call.weights.items() if array.nbytes == stray.size]
    return replace(fault, input=constants[0]) if fault.is_in_constructor and len(constants) == 1 else fault


def _from_damage(call: Call, damage: Damage) -> Iterator[KernelFault]:
    for overrun in damage.overruns:
        symptom = PaddingOverwritten(
            overrun.size, overrun.is_scratch, overrun.is_heap, overrun.by_constructor
        )
        yield KernelFault(
            FaultKind.WRITES_OUT_OF_BOUNDS, symptom, call, input=overrun.input, output=overrun.output
        )
    # "May be in place" gives no such right: ORT reuses the input only where nothing else reads it.
    aliased = {f"input{index}" for index, _ in call.kernel.aliases}
    for name in damage.changed:
        if name not in aliased:
            yield KernelFault(FaultKind.INPUT_CHANGED, InputOverwritten(), call, input=name)


def from_observation(call: Call, seen: Observation) -> Iterator[KernelFault]:
    """Find the overruns, changed inputs and missing outputs of a run that returned."""
    yield from _from_damage(call, seen.damage)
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
