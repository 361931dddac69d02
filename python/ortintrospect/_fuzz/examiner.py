"""Running one call several times, with different layouts and fills of memory, to find all its faults."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ortintrospect._analysis import ShapeFunctions
from ortintrospect._fuzz import faults
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.faults import FaultKind, KernelFault
from ortintrospect._fuzz.runner import FILLS, KernelClock, Runner
from ortintrospect._process import Array, Layout, Observation, Outputs
from ortintrospect._runtime import Declared, OrtFailure, first_difference
from ortintrospect._semantics import CUDA
from ortintrospect._util import BlockedError
from ortintrospect.errors import ShapeInferenceError, Stage
from ortintrospect.schema import CPU
from ortintrospect.values import TensorType

# Which of two fills each run gets. A result is unlikely to follow this by chance, or by a rhythm of its own.
_FILL_ORDER = (0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 1, 0)


@dataclass
class Examination:
    """What the runs of one call showed."""

    call: Call
    result: Observation | None = None  # of its first run, if that returned
    failure: OrtFailure | None = None  # or else why not
    faults: list[KernelFault] = field(default_factory=list)
    has_loaded: bool = True
    has_returned: bool = False  # Its first run did, even if a crash in the second took `result` with it.
    previous: Call | None = None  # the last call in the same session
    seconds: float = 0  # that its slowest run took, however that ended

    @property
    def is_clean(self) -> bool:
        """Whether it returned without a fault. A varying result may be meant, and shows only by chance."""
        return self.result is not None and all(each.kind is FaultKind.RESULT_VARIES for each in self.faults)

    @property
    def is_refused(self) -> bool:
        """Whether the kernel ran, and returned an error without a fault."""
        has_error = self.failure is not None and not self.failure.spoils_the_process
        return has_error and self.has_loaded and not self.faults

    @property
    def reason_for_refusal(self) -> str:
        """The error message without its numbers, which is the same for all calls that fail one check."""
        return re.sub(r"[-\d, ]+", "", self.failure.error.text) if self.failure else ""


class Examiner:
    """Examines the calls of one kernel."""

    def __init__(self, runner: Runner, functions: ShapeFunctions) -> None:
        self.runner, self._functions = runner, functions
        self.clock = KernelClock(runner.ort.timeout)
        self.declared = Declared.NOTHING  # in the sessions that calls share
        self.keeps_outputs = False  # of a quick examination too
        self.refusals: dict[str, Examination] = {}  # the first call to get each of the kernel's errors
        runner.restart()

    def in_worker_of(self, runner: Runner, functions: ShapeFunctions) -> "Examiner":
        """Make an examiner that knows what this one has learnt, and whose time starts now."""
        other = Examiner(runner, functions)
        other.clock, other.declared = self.clock.renewed(), self.declared
        return other

    @property
    def has_time(self) -> bool:
        return self.clock.has_time

    def examine(self, call: Call) -> Examination:
        """Examine a call quickly, in a session that other calls have used. A fault may be due to those."""
        outcome = _CallRuns(self, call, self.clock.quick_limit(call), is_thorough=False).run()
        if outcome.is_refused:
            self.refusals.setdefault(outcome.reason_for_refusal, outcome)
        return outcome

    def confirm(self, call: Call, is_sample: bool = False) -> Examination:
        """Examine a call in a new process, with more time and a new session of fixed shapes for each run."""
        if not self.runner.has_run_only(call):
            self.runner.restart()
        self.runner.close()
        seconds = self.runner.ort.timeout if is_sample else self.clock.hang_limit(call)
        outcome = _CallRuns(self, call, seconds, is_thorough=True).run()
        self.clock.learn(call, outcome.seconds, has_returned=outcome.result is not None)
        return outcome

    def open_shared(self, call: Call) -> OrtFailure | None:
        """Open a session that many calls can share.

        It declares shapes only if it must, which is when a constructor or a shape function needs them.
        """
        failure = self.runner.open(call, self.declared)
        if failure is None or failure.timed_out or self.declared is Declared.SHAPES:
            return failure
        if (failure := self.runner.open(call, Declared.SHAPES)) is None:
            self.declared = Declared.SHAPES
        return failure

    def predict(self, call: Call) -> Sequence[TensorType]:
        """Ask the op's shape function for the outputs. Raises `ShapeInferenceError` if it refuses."""
        if not call.op.has_shape_function:
            return ()
        inputs, outputs = call.input_types(), len(call.outputs)
        try:
            return self._functions.raw_outputs(call.op, inputs, call.attributes, outputs)
        except BlockedError:
            if self.runner.is_confined:
                raise
            return ()  # The user's own call runs even so.


class _CallRuns:
    """The runs that make up one `Examination`."""

    def __init__(self, examiner: Examiner, call: Call, seconds: float, is_thorough: bool) -> None:
        self._examiner, self._runner, self._call = examiner, examiner.runner, call
        self._seconds, self._is_thorough = seconds, is_thorough
        self._outcome = Examination(call)

    def run(self) -> Examination:
        outcome, call = self._outcome, self._call
        try:
            predicted = self._examiner.predict(call)
        except ShapeInferenceError as error:
            return Examination(call, failure=OrtFailure(None, error.cause, ""), has_loaded=False)
        outcome.faults += faults.type_mismatches(call, predicted)
        if self._runner.file.preload:  # A sanitizer says more than the fence, and sees only the plain heap.
            self._run(Layout.PLAIN, FILLS[0])
        if outcome.failure is None and (self._is_thorough or self._needs_closer_look()):
            self._run_in_steps()
        if call.constants and (self._is_thorough or outcome.result) and not self._has_ended:
            self._run_with_constants_at_end()
        if self._is_thorough and not self._has_ended:
            self._run_with_heap_at_start()
        if outcome.result:
            outcome.has_returned = True
            outcome.faults += faults.shape_mismatches(call, predicted, outcome.result)
        seen, outcome.faults = outcome.faults, []
        for fault in seen:
            if not any(map(fault.is_same_as, outcome.faults)):
                outcome.faults.append(self._with_place(fault) if self._is_thorough else fault)
        return outcome

    @property
    def _has_ended(self) -> bool:
        """Whether a run has ended its process."""
        failures = [self._outcome.failure, *(fault.failure for fault in self._outcome.faults)]
        return any(failure and failure.spoils_the_process for failure in failures)

    def _needs_closer_look(self) -> bool:
        """Run the call twice in one request, and say whether more runs are needed to explain the result."""
        outcome, call, runner = self._outcome, self._call, self._runner
        if not self._open(FILLS[0]):
            return False
        seen = runner.run_twice(call, self._seconds, self._examiner.keeps_outputs)
        outcome.seconds = max(outcome.seconds, runner.seconds)
        if not isinstance(seen, OrtFailure):
            outcome.result, is_steady = seen
            self._note_result(outcome.result)
            return not is_steady
        if seen.ending and seen.ending.stage is Stage.RUNNING_AGAIN:
            outcome.has_returned = True
            self._note_failure(seen, Layout.AT_END)
            return seen.ending.trace.stray is None
        outcome.failure = seen
        self._note_failure(seen, Layout.AT_START)
        return False

    def _run_in_steps(self) -> None:
        first = self._run(Layout.AT_START, FILLS[0])
        self._outcome.result = first or self._outcome.result
        if self._is_thorough and self._outcome.has_loaded and not self._has_ended:
            self._run(Layout.AT_END, FILLS[0])
        if first and not any(fault.failure for fault in self._outcome.faults):
            self._compare_fills(first)
        if first and self._call.kernel.provider == CPU and not self._has_ended:
            self._run_unaligned()
        if first and self._call.kernel.provider == CUDA and not self._has_ended:
            self._compare_margins(first)

    def _compare_margins(self, first: Observation) -> None:
        """Look for a read outside an input on a GPU. There it only makes a result follow the margins."""
        seen, size = self._run(Layout.AT_END, FILLS[0]), self._call.size
        if seen is None or (place := first_difference(first.outputs, seen.outputs, size)) is None:
            return
        ways = (Layout.AT_START, first), (Layout.AT_END, seen)
        for which in _FILL_ORDER if self._is_thorough else _FILL_ORDER[:2]:
            layout, expected = ways[which]
            again = self._run(layout, FILLS[0])
            if again is None or first_difference(expected.outputs, again.outputs, size) is not None:
                return
        symptom = faults.OutputFollowsMargins()
        fault = KernelFault(FaultKind.READS_OUT_OF_BOUNDS, symptom, self._call, output=place)
        self._outcome.faults.append(fault)

    def _run_unaligned(self) -> None:
        """Look for a crash on inputs that are not aligned for vectors, as a slice of an array is not."""
        fault = self._fault_of_run(Layout.UNALIGNED)
        if fault and fault.kind is FaultKind.CRASH:
            # An earlier run may be to blame, so it must also crash as the first run of the next process.
            fault = self._fault_of_run(Layout.UNALIGNED)
        if fault and fault.kind is FaultKind.CRASH:
            self._outcome.faults.append(replace(fault, is_unaligned=True))

    def _run_with_constants_at_end(self) -> None:
        """Look for an access past a constant. Other crashes do not count, for ORT aligns its constants."""
        fault = self._fault_of_run(Layout.AT_START, of_constants=Layout.AT_END)
        if fault and isinstance(fault.symptom, faults.StrayAccess):
            self._outcome.faults.append(fault)

    def _run_with_heap_at_start(self) -> None:
        """Look for an access before one of the library's heap blocks, in the constructor and in a run."""
        fault = self._fault_of_run(Layout.HEAP_AT_START, of_constants=Layout.HEAP_AT_START)
        if fault and isinstance(fault.symptom, faults.StrayAccess):
            # A write that has reached a margin is now seen where it is made.
            if fault.kind is FaultKind.WRITES_OUT_OF_BOUNDS:
                self._outcome.faults = [
                    each for each in self._outcome.faults if each.place or not each.is_on_heap
                ]
            self._outcome.faults.append(fault)

    def _with_place(self, fault: KernelFault) -> KernelFault:
        """Find the instruction that writes just past a tensor, by ending the tensor where its page does."""
        if not isinstance(fault.symptom, faults.PaddingOverwritten):
            return fault
        if fault.input in self._call.weights:
            again = self._fault_of_run(Layout.AT_START, of_constants=Layout.AT_END)
        elif fault.input:
            again = self._fault_of_run(Layout.AT_END)
        else:
            again = self._fault_of_run(Layout.AT_START, sizes_at_end=[fault.symptom.size])
        if again is None:
            return fault
        # What adds to an element of an output reads it first.
        is_added_to = isinstance(again.symptom, faults.StrayAccess) and fault.output is not None
        return replace(fault, place=again.place) if again.kind is fault.kind or is_added_to else fault

    def _fault_of_run(
        self, layout: Layout, of_constants: Layout = Layout.AT_START, sizes_at_end: Sequence[int] = ()
    ) -> KernelFault | None:
        """Run the call once more, and give the fault with which that fails. Nothing is recorded."""
        call, runner = self._call, self._runner
        declared = Declared.SHAPES if self._is_thorough else self._examiner.declared
        seen = runner.open(call, declared, layout=of_constants, sizes_at_end=sizes_at_end) or runner.run(
            call, self._seconds, layout, sizes_at_end=sizes_at_end
        )
        if self._is_thorough:
            runner.close()
        if isinstance(seen, OrtFailure):
            return faults.from_failure(call, seen, self._seconds, runner.file)
        return None

    def _open(self, fill: int) -> bool:
        outcome, call, runner = self._outcome, self._call, self._runner
        if self._is_thorough:
            failure = runner.open(call, Declared.SHAPES, fill)
        else:
            failure = self._examiner.open_shared(call)
        if failure and outcome.result is None:
            outcome.failure, outcome.has_loaded = failure, False
            self._note_failure(failure, Layout.AT_START)
        outcome.previous = outcome.previous or runner.last_call
        return failure is None

    def _note_result(self, seen: Observation) -> None:
        self._outcome.faults += faults.from_observation(self._call, seen)
        printed = OrtFailure(None, "", self._runner.printed)  # UBSan reports a fault, and goes on.
        if fault := faults.from_sanitizer(self._call, printed):
            self._outcome.faults.append(fault)

    def _run(self, layout: Layout, fill: int, heap_fill: int | None = None) -> Observation | None:
        outcome, call, runner = self._outcome, self._call, self._runner
        if not self._open(fill if heap_fill is None else heap_fill):
            return None
        seen = runner.run(call, self._seconds, layout, fill, heap_fill)
        outcome.seconds = max(outcome.seconds, runner.seconds)
        if isinstance(seen, OrtFailure):
            if self._is_thorough:
                runner.close()
            self._note_failure(seen, layout)
            outcome.failure = None if outcome.result else outcome.failure or seen
            return None
        self._note_result(seen)
        if self._is_thorough and (failure := runner.close()):
            self._note_failure(failure, layout)
        return seen

    def _note_failure(self, failure: OrtFailure, layout: Layout) -> None:
        # Such a run tells only of the inputs' bounds. `_run_unaligned` looks into its other crashes.
        is_stray = failure.is_gpu_fault or (failure.ending and failure.ending.trace.stray)
        if layout is Layout.AT_END and not is_stray:
            return
        if fault := faults.from_failure(self._call, failure, self._seconds, self._runner.file):
            self._outcome.faults.append(fault)

    def _compare_fills(self, first: Observation) -> None:
        """Run the call with other fills. Its result must not depend on what new memory holds."""
        for fill in FILLS[1:] if self._is_thorough else FILLS[1:2]:
            if (seen := self._run(Layout.AT_START, fill)) is None:
                self._explain_refusal(fill)
                return
            if (place := first_difference(first.outputs, seen.outputs, self._call.size)) is not None:
                if fault := self._explain_difference(place, (FILLS[0], fill), (first.outputs, seen.outputs)):
                    self._outcome.faults.append(fault)
                return

    def _explain_refusal(self, fill: int) -> None:
        """Find out whether the fill is why a call that worked with the first one fails with this one."""
        if self._outcome.faults or not self._is_thorough:
            return
        fills = (FILLS[0], fill)
        for which in _FILL_ORDER[:6]:
            has_worked = self._run(Layout.AT_START, fills[which]) is not None
            if has_worked != (which == 0):
                return
        fault = KernelFault(FaultKind.UNINITIALISED_RESULT, faults.SuccessFollowsFill(), self._call, output=0)
        self._outcome.faults.append(fault)

    def _explain_difference(
        self, place: int, fills: tuple[int, int], results: tuple[Outputs | None, Outputs | None]
    ) -> KernelFault | None:
        """Find out why an output differs between two fills: it is unwritten, uninitialised, or random."""
        call = self._call
        runs, follows_fill = [*zip(fills, results, strict=True)], True
        for which in _FILL_ORDER if self._is_thorough else _FILL_ORDER[:2]:
            if not self._examiner.has_time or (seen := self._run(Layout.AT_START, fills[which])) is None:
                return None
            runs.append((fills[which], seen.outputs))
            follows_fill &= first_difference(results[which], seen.outputs, call.size) is None
        # An output that is added to, or copied from other new memory, differs from this fill.
        if seen := self._run(Layout.AT_START, 0, heap_fill=FILLS[0]):
            runs.append((0, seen.outputs))
        outputs = [(fill, each[place] if each else None) for fill, each in runs]
        # On any other device, a kernel's memory is not ours to fill.
        untouched = _untouched(outputs) if call.kernel.provider in (CPU, CUDA) else None
        if untouched is not None and untouched.any():
            unwritten = faults.ElementsUnwritten(int(untouched.sum()), untouched.size)
            return KernelFault(FaultKind.OUTPUT_NOT_WRITTEN, unwritten, call, output=place)
        if follows_fill:
            return KernelFault(FaultKind.UNINITIALISED_RESULT, faults.OutputFollowsFill(), call, output=place)
        return KernelFault(FaultKind.RESULT_VARIES, faults.OutputAlwaysDiffers(), call, output=place)


def _untouched(outputs: Sequence[tuple[int, Array | None]]) -> Array | None:
    """Say for each element of one output whether it still held the fill after every run."""
    masks = []
    for fill, output in outputs:
        if output is None or output.dtype.kind == "O":
            return None
        elements = np.frombuffer(output.tobytes(), np.uint8).reshape(-1, output.itemsize)
        masks.append((elements == fill).all(axis=1))
    if len({mask.size for mask in masks}) > 1:
        return None
    untouched: Array = np.logical_and.reduce(masks)
    return untouched
