"""Judging what one build computes: against a reference, or else its kernels against each other."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.comparing import Comparer, Comparison
from ortintrospect._fuzz.library_run import OpFuzzer, OpRun
from ortintrospect._fuzz.references import Reference, ReferenceSide
from ortintrospect._fuzz.sides import OtherKernelSide
from ortintrospect._fuzz.telling_calls import telling_calls
from ortintrospect._runtime import kind_of
from ortintrospect._util import BlockedError, element_name, elements
from ortintrospect.schema import CPU, Kernel
from ortintrospect.values import Tolerance

_MOST_FOR_REFERENCE = 10_000  # elements of a generated call. A reference may be a loop in Python.
# A narrow float overflows, underflows or stops adding up on other inputs, which is no mistake of its kernel.
_MODERATE, _MOST_FOR_KERNELS = (0.5, 10.0), 300


@dataclass
class OwnResults:
    """What one op's results showed. All is by the index of the kernel that is judged."""

    with_reference: dict[int, Comparison] = field(default_factory=dict)
    reference_hung_on: Call | None = None
    missing_outputs: set[int] = field(default_factory=set)  # that the reference did not give
    with_kernel: dict[int, tuple[int, Comparison]] = field(default_factory=dict)  # and the other's index


def judge_results(
    fuzzer: OpFuzzer, result: OpRun, reference: Reference | None, tolerance: Tolerance
) -> OwnResults:
    """Compare the results of the kernels that have run."""
    found, op = OwnResults(), result.op
    tolerance = op.tolerance.over(tolerance)
    expected = reference and ReferenceSide(reference, fuzzer.ort.timeout)
    for index, run in result.runs.items():
        other = next(_counterparts(result, index), None)
        if index in result.blocked or (expected is None and other is None):
            continue
        own = fuzzer.side(op, op.kernels[index].provider, run.declared)
        try:
            calls = [trial.call for trial in telling_calls(run.bases, own.works)]
            if expected:
                calls += (each.call for each in run.working if each.call.size <= _MOST_FOR_REFERENCE)
                working = filter(own.works, {call.key: call for call in calls}.values())
                found.with_reference[index] = Comparer(expected, own, tolerance).compare(working)
                found.reference_hung_on, found.missing_outputs = expected.hung_on, expected.missing_outputs
            elif other is not None:
                wider = OtherKernelSide(own.examiner, op, op.kernels[other])
                comparer = Comparer(wider, own, tolerance, allows_flips=True)
                calls = list(filter(_is_moderate, calls))
                if op.kernels[other].provider != op.kernels[index].provider:
                    calls = list(map(_with_short_floats, calls))
                found.with_kernel[index] = other, comparer.compare(calls)
        except BlockedError as error:
            result.blocked[index] = error.blocked
    return found


def _counterparts(result: OpRun, index: int) -> Iterator[int]:
    """Give the kernels that this one should agree with: the CPU's for a device's, and else the widest."""
    kernels, kernel = result.op.kernels, result.op.kernels[index]
    others = sorted(result.runs, key=lambda each: -sum(_float_bits(kernels[each])))
    for other in others if kernel.provider != CPU else ():
        if kernels[other].provider == CPU and _types(kernels[other]) == _types(kernel):
            yield other
    for other in others:
        if kernels[other].provider == kernel.provider and _is_wider(kernels[other], kernel):
            yield other


def _types(kernel: Kernel) -> list[str]:
    return [element_name(each) for each in (*kernel.inputs, *kernel.outputs)]


def _float_bits(kernel: Kernel) -> Iterator[int]:
    return (elements.BITS[each] for each in _types(kernel) if elements.is_float(each))


def _is_wider(wide: Kernel, narrow: Kernel) -> bool:
    """Whether the kernels differ only in their floats, and those of the first have more bits."""
    if (len(wide.inputs), len(wide.outputs)) != (len(narrow.inputs), len(narrow.outputs)):
        return False
    changes = [pair for pair in zip(_types(wide), _types(narrow), strict=True) if pair[0] != pair[1]]
    are_floats = all(map(elements.is_float, itertools.chain(*changes)))
    return (
        bool(changes)
        and are_floats
        and all(elements.BITS[one] > elements.BITS[other] for one, other in changes)
    )


def _with_short_floats(call: Call) -> Call:
    """Round the inputs to 10 bits. A GPU may rightly multiply floats with no more, as in TF32."""
    floats = {index: array for index, array in call.given() if array.dtype == np.float32}
    return call.with_inputs({i: array.astype(np.float16).astype(np.float32) for i, array in floats.items()})


def _is_moderate(call: Call) -> bool:
    floats = [array.astype(np.float64) for _, array in call.given() if kind_of(array) == "f"]
    largest = [np.abs(array).max(initial=0) for array in floats]
    is_in_range = not largest or (
        max(largest) >= _MODERATE[0] and all(each <= _MODERATE[1] for each in largest)
    )
    return is_in_range and all(0 < array.size <= _MOST_FOR_KERNELS for _, array in call.given())
