"""The two sides of a comparison. Each gives a call's outcome: a kernel does, or a contract's results do."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.faults import FaultKind, KernelFault, OutputSometimesDiffers
from ortintrospect._fuzz.tolerance import largest_of
from ortintrospect._process import Layout, Outputs, RunInThreads
from ortintrospect._runtime import OrtFailure, first_difference
from ortintrospect._semantics import arity, kernels
from ortintrospect._util import ANY, dtype_of, element_name
from ortintrospect.schema import Kernel, Op
from ortintrospect.values import Value

_MOST_REPEATS, _REPEATING_SECONDS = 200, 0.2


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one side makes of a call. Without any of the first three, that is unknown."""

    outputs: Outputs | None = None
    refusal: str | None = None
    fault: KernelFault | None = None
    has_loaded: bool = True

    @property
    def varies(self) -> bool:
        return self.fault is not None and self.fault.kind is FaultKind.RESULT_VARIES

    @property
    def has_failed(self) -> bool:
        return self.refusal is not None or self.fault is not None


class Side(ABC):
    """Something that computes an op. It remembers what `run` has given."""

    has_own_types = False  # Its results are converted to the other side's types before they are compared.
    takes_doubles = False  # in place of any other floats

    def __init__(self) -> None:
        self._known: dict[object, Outcome] = {}
        self.scales: dict[int, float] = {}  # the largest float that `run` has given in each output

    @abstractmethod
    def compute(self, call: Call) -> Outcome:
        """Make the call, in the quickest way."""

    def confirm(self, call: Call) -> Outcome:
        """Make the call again, so that no earlier one can have a part in its outcome."""
        return self.compute(call)

    def repeats_itself(self, call: Call) -> bool:
        """Whether a working call gives one result many times over."""
        return True

    def run(self, call: Call) -> Outcome:
        if call.key not in self._known:
            outcome = self._known[call.key] = self.compute(call)
            for place, output in enumerate(outcome.outputs or ()):
                self.scales[place] = max(self.scales.get(place, 0), largest_of(output))
        return self._known[call.key]

    def works(self, call: Call) -> bool:
        return self.run(call).outputs is not None


class KernelSide(Side):
    """An op of one build. A call that was made for another build goes to the kernel that ORT would choose."""

    def __init__(self, examiner: Examiner, op: Op, provider: str) -> None:
        super().__init__()
        self.examiner, self._op, self._provider = examiner, op, provider
        examiner.keeps_outputs = True

    def compute(self, call: Call) -> Outcome:
        own = self._own_call(call)
        return _outcome(self.examiner.examine(own)) if own and self.examiner.has_time else Outcome()

    def confirm(self, call: Call) -> Outcome:
        own = self._own_call(call)
        outcome = _outcome(self.examiner.confirm(own)) if own else Outcome()
        if own and outcome.outputs is not None and not self.repeats_itself(call):
            return Outcome(
                fault=KernelFault(FaultKind.RESULT_VARIES, OutputSometimesDiffers(), own, output=0)
            )
        return outcome

    def repeats_itself(self, call: Call) -> bool:
        """Run a working call many times. A random op may give one result most of the time."""
        own, runner = self._own_call(call), self.examiner.runner
        if own is None or self.examiner.open_shared(own):
            return False
        seconds = self.examiner.clock.hang_limit(own)
        if isinstance(once := runner.run(own, seconds, Layout.AT_START), OrtFailure):
            return False
        rounds = int(min(_MOST_REPEATS, 2 + _REPEATING_SECONDS / max(once.seconds, 1e-6)))
        results = runner.ask(RunInThreads(3 * seconds, [own.feeds], rounds))
        if isinstance(results, OrtFailure):
            return False
        return all(first_difference(once.outputs, each, own.size) is None for each in results[0])

    def _own_call(self, call: Call) -> Call | None:
        if not (
            arity.takes_inputs(self._op, call.inputs) and arity.fits(self._op.outputs, len(call.outputs))
        ):
            return None
        kernel = kernels.choose(self._op, [self._provider], call.input_types(), call.output_types())
        if kernel is None:
            return None
        return replace(call, op=self._op, kernel=kernel, opset=call.opset or call.op.since_version)


def _outcome(seen: Examination) -> Outcome:
    """Read an examination. A wrong shape function or a need for alignment leaves the result defined."""
    for fault in seen.faults:
        if fault.kind is not FaultKind.OUTPUT_MISMATCH and not fault.is_unaligned:
            return Outcome(fault=fault, has_loaded=seen.has_loaded)
    if seen.result:
        return Outcome(seen.result.outputs)
    if seen.failure and not seen.failure.spoils_the_process:
        return Outcome(refusal=seen.failure.error.text, has_loaded=seen.has_loaded)
    return Outcome()


class OtherKernelSide(KernelSide):
    """Another kernel of the same op. The inputs are converted to its types, which must hold their values."""

    has_own_types = True

    def __init__(self, examiner: Examiner, op: Op, kernel: Kernel) -> None:
        super().__init__(examiner, op, kernel.provider)
        self._kernel = kernel

    def _own_call(self, call: Call) -> Call | None:
        kernel = self._kernel
        types = {index: arity.at(kernel.inputs, index) for index, _ in call.given()}
        inputs = {
            i: array.astype(dtype_of(element_name(types[i]))) for i, array in call.given() if types[i] != ANY
        }
        declared = (arity.at(kernel.outputs, index) for index in range(len(call.outputs)))
        outputs = tuple(
            own if was and own != ANY else was for was, own in zip(call.outputs, declared, strict=True)
        )
        own = super()._own_call(replace(call.with_inputs(inputs), outputs=outputs))
        return own if own and own.kernel is kernel else None


class WitnessSide(Side):
    """An op in a second worker, which has loaded the library anew. `start` is called on first use."""

    def __init__(self, start: Callable[[], KernelSide]) -> None:
        super().__init__()
        self._side = functools.cache(start)

    def compute(self, call: Call) -> Outcome:
        return self._side().compute(call)


class RecordedSide(Side):
    """The results that a contract has kept. It knows of no other call."""

    def __init__(self, results: Mapping[Call, Outputs]) -> None:
        super().__init__()
        self._results = {call.key: outputs for call, outputs in results.items()}

    def compute(self, call: Call) -> Outcome:
        return Outcome(self._results.get(call.key))


class SideWithDefaults(Side):
    """Another side, which is given these attributes where a call lacks them."""

    def __init__(self, side: Side, defaults: Mapping[str, Value]) -> None:
        super().__init__()
        self._side, self._defaults = side, defaults

    def compute(self, call: Call) -> Outcome:
        return self._side.compute(call.with_defaults(self._defaults))

    def confirm(self, call: Call) -> Outcome:
        return self._side.confirm(call.with_defaults(self._defaults))
