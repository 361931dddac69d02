"""`scan --run`: adding to a library what running its kernels showed, and reading the results back."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ortintrospect import limits
from ortintrospect._fuzz.calls import Call, PrivateValues, usual_outputs
from ortintrospect._fuzz.faults import Side
from ortintrospect._fuzz.kernel_run import KernelRun
from ortintrospect._fuzz.library_run import Depth, OpFuzzer, OpRun, run_library
from ortintrospect._fuzz.sides import KernelSide
from ortintrospect._fuzz.telling_calls import telling_calls
from ortintrospect._fuzz.tolerance import find_difference
from ortintrospect._fuzz.wording import name_kernels, skipped_checks
from ortintrospect._process import Array, Outputs
from ortintrospect._runtime import can_feed, installed_runtime, kind_of, obstacle, type_of
from ortintrospect._scan import ScanOptions
from ortintrospect._util import BlockedError, FrozenMap, Named, dtype_of
from ortintrospect.findings import Check, SkippedCheck
from ortintrospect.library import Libraries, Library
from ortintrospect.schema import Kernel, ListedTensor, Op, Parameter, RecordedCall, WorkingCall
from ortintrospect.values import Tolerance, Value, numpy_element, to_tensor

_MOST_CALLS = 20  # that are kept for one kernel with one set of attributes
_LONG_VALUE = 200  # characters of an attribute that a recorded call does not repeat

_Results = dict[int, tuple[RecordedCall, ...]]  # by overload


def with_runs(library: Library, options: ScanOptions, seed: int, *, keeps_results: bool = True) -> Library:
    """Run a library's kernels, and add what they need and compute. Its `not_run` says what is missing."""
    if why := obstacle(library):
        return replace(library, not_run=(str(SkippedCheck(Check.RUN_KERNEL, f"it {why}")),))
    installed_runtime.require("Running kernels")
    done = run_library(library, options, seed, _record if keeps_results else lambda *_: {}, Depth.SURVEY)
    skipped = skipped_checks([result for result, _ in done])
    if lacking := [(result.op, index) for result, kept in done for index in kept if not kept[index]]:
        reason = "no small call without a fault or an example's values gives the same in another process"
        skipped.append(SkippedCheck(Check.RESULTS, reason, f"keeping results of {name_kernels(lacking)}"))
    ops = tuple(_with_results(as_run(result), kept) for result, kept in done)
    return replace(library, ops=ops, not_run=tuple(map(str, skipped)))


def all_with_runs(libraries: Libraries, options: ScanOptions, seed: int) -> Libraries:
    """Apply `with_runs` to each library."""
    result = Libraries(with_runs(library, options, seed) for library in libraries)
    result.failures, result.skipped = libraries.failures, libraries.skipped
    return result


def as_run(result: OpRun) -> Op:
    """Give the op with its working calls, and with the ranks and needs of its parameters."""
    op, runs = result.op, list(result.runs.values())
    kernels = [
        replace(kernel, working_call=_working_call(result.runs[index])) if index in result.runs else kernel
        for index, kernel in enumerate(op.kernels)
    ]
    inputs, outputs = _parameters(op.inputs, "input", runs), _parameters(op.outputs, "output", runs)
    return replace(op, inputs=inputs, outputs=outputs, kernels=tuple(kernels))


def _parameters(parameters: Sequence[Parameter], side: Side, runs: Sequence[KernelRun]) -> Named[Parameter]:
    """Add the ranks that worked, and whether a parameter is needed: only if no overload did without it."""
    found = []
    for index, parameter in enumerate(parameters):
        answers = [run.needed[side, index] for run in runs if (side, index) in run.needed]
        ranks = {rank for run in runs for rank in _ranks(run, side, index, parameter.option == "variadic")}
        found.append(replace(parameter, needed=all(answers) if answers else None, ranks=tuple(sorted(ranks))))
    return Named(found)


def _ranks(run: KernelRun, side: Side, index: int, is_variadic: bool) -> Iterable[int]:
    for outcome in run.working:
        assert outcome.result
        shapes = dict(enumerate(outcome.call.shapes))
        if side == "output":
            shapes = dict(zip(outcome.call.made, outcome.result.shapes, strict=True))
        for place, shape in shapes.items():
            if shape is not None and (place == index or (is_variadic and place > index)):
                yield len(shape)


def _working_call(run: KernelRun) -> WorkingCall | None:
    """Give the first working call that has all its outputs and is small enough for a manifest."""
    for call in (outcome.call for outcome in run.working):
        is_small = sum(array.nbytes for _, array in call.given()) <= limits.RECORDED_BYTES
        if is_small and None not in call.outputs:
            inputs = tuple(None if array is None else to_tensor(array) for array in call.inputs)
            return WorkingCall(
                inputs,
                len(call.outputs),
                FrozenMap(call.attributes),
                tuple(sorted(call.constants)),
                call.is_private,
            )
    return None


# Results for a contract


def _with_results(op: Op, kept: _Results) -> Op:
    kernels = (
        replace(kernel, results=tuple(_without_repeats(each, kernel) for each in kept.get(index, ())))
        for index, kernel in enumerate(op.kernels)
    )
    return replace(op, kernels=tuple(kernels))


def _without_repeats(record: RecordedCall, kernel: Kernel) -> RecordedCall:
    """Replace the long attributes that the kernel's example or working call has with their names."""
    long = {name: value for name, value in record.attributes.items() if len(repr(value)) > _LONG_VALUE}
    example, working = kernel.example or FrozenMap[Value](), kernel.working_call
    public = working.attributes if working and not working.is_private else FrozenMap[Value]()
    in_example = tuple(name for name in long if example.get(name) == long[name])
    in_call = tuple(name for name in long if public.get(name) == long[name] and name not in in_example)
    others = FrozenMap(item for item in record.attributes.items() if item[0] not in (*in_example, *in_call))
    return replace(record, attributes=others, from_example=in_example, from_working_call=in_call)


def _record(fuzzer: OpFuzzer, result: OpRun) -> _Results:
    """Choose the calls to keep for each kernel that has run."""
    op, runs = result.op, result.runs
    kept: _Results = dict.fromkeys(runs, ())
    if result.has_examples and not all(kernel.keeps_private for kernel in op.kernels):
        public = fuzzer.find_working_calls(op, ()).runs  # Even an example's shapes are left out.
        runs = {index: run for index, run in public.items() if not op.kernels[index].private}
    for index, run in runs.items():
        with suppress(BlockedError):
            kept[index] = tuple(_steady_calls(fuzzer, op, op.kernels[index], run))
    return kept


def _steady_calls(fuzzer: OpFuzzer, op: Op, kernel: Kernel, run: KernelRun) -> Iterator[RecordedCall]:
    """Give the small, plain calls for which another worker gives the very same results.

    That one lacks the environment's variables. A result that follows those holds only here, or is a secret.
    """
    side = fuzzer.side(op, kernel.provider, run.declared)
    witness = fuzzer.witness(op, kernel.provider, hides_environment=True)
    trials = telling_calls(run.bases, side.works)
    calls = [call for call, is_plain in trials if is_plain and None not in call.outputs]
    small = (_without_ties(call, side) for call in calls if call.size <= limits.RECORDED_ELEMENTS)
    outcomes = {call: side.run(call) for call in small}
    working = {call: outcome.outputs for call, outcome in outcomes.items() if outcome.outputs is not None}
    # A kernel that is random on one call may be so on any, however seldom.
    if any(outcome.varies for outcome in outcomes.values()) or not all(map(side.repeats_itself, working)):
        return
    numbers = Counter[object]()
    for call, outputs in working.items():
        mode, made = frozenset(call.attributes.items()), [each for each in outputs if each is not None]
        if (
            made
            and not _picks_among_zeros(call, made)
            and sum(each.size for each in made) <= limits.RECORDED_ELEMENTS
            and numbers[mode] < _MOST_CALLS
        ):
            again = witness.compute(call).outputs
            if again is not None and find_difference(outputs, again, call.inputs, Tolerance(0, 0)) is None:
                numbers[mode] += 1
                yield _to_record(call, outputs)


def _picks_among_zeros(call: Call, outputs: Sequence[Array]) -> bool:
    """Whether an output may be the index of one of several zeros, which `_without_ties` cannot tell apart."""
    first = next((array for _, array in call.given() if array.size), np.zeros(0))
    has_ties = kind_of(first) == "f" and first.size > 1 and not first.any()
    return has_ties and any(kind_of(each) != "f" for each in outputs)


def _without_ties(call: Call, side: KernelSide) -> Call:
    """Make repeated floats differ, if the kernel takes that. Which of two equals wins may vary by machine."""
    changes = {}
    for index, array in call.given():
        if kind_of(array) == "f" and not call.private.has_tensor(array):
            seen, values = Counter[float](), []
            for value in array.reshape(-1).tolist():
                values.append(float(f"{value * (1 + 0.0137 * seen[value]):.5g}") if seen[value] else value)
                seen[value] += 1
            changes[index] = np.array(values).astype(array.dtype).reshape(array.shape)
    return other if side.works(other := call.with_inputs(changes)) else call


def _to_record(call: Call, outputs: Outputs) -> RecordedCall:
    return RecordedCall(
        FrozenMap(call.attributes),
        tuple(map(_listed, call.inputs)),
        tuple(map(_listed, outputs)),
        constant_inputs=tuple(sorted(call.constants)),
        is_private=call.is_private,
    )


def _listed(array: Array | None) -> ListedTensor | None:
    """Spell out an array. A float gets the fewest digits that give it back."""
    if array is None:
        return None
    items = array.reshape(-1).tolist()
    if kind_of(array) == "f":
        items = [math.nan if math.isnan(each) else each for each in items]  # NaN is equal only to itself.
        if array.dtype.kind == "f" and 1 < array.itemsize < 8:
            items = [
                each if math.isnan(each) else float(str(own))
                for each, own in zip(items, array.flat, strict=True)
            ]
    elif kind_of(array) == "b":
        items = list(map(int, items))
    return ListedTensor(numpy_element(array.dtype), array.shape, tuple(items))


def recorded_calls(op: Op, kernel: Kernel) -> Iterator[tuple[Call, Outputs]]:
    """Give a kernel's recorded calls with their results, as far as numpy has their types."""
    example = kernel.example or FrozenMap[Value]()
    working = kernel.working_call.attributes if kernel.working_call else FrozenMap[Value]()
    for record in kernel.results:
        if not all(can_feed(each.element) for each in (*record.inputs, *record.outputs) if each):
            continue
        inputs, outputs = (list(map(_array, side)) for side in (record.inputs, record.outputs))
        usual = usual_outputs(op, kernel, inputs, len(outputs))
        types = tuple(
            kind if each is None else type_of(each) for each, kind in zip(outputs, usual, strict=True)
        )
        attributes = {name: example[name] for name in record.from_example}
        attributes |= {name: working[name] for name in record.from_working_call} | dict(record.attributes)
        private = PrivateValues()
        if record.is_private:
            tensors = [(each, None) for each in inputs if each is not None]
            private = PrivateValues([(name, value, None) for name, value in attributes.items()], tensors)
        constants = frozenset(record.constant_inputs)
        yield Call(op, kernel, tuple(inputs), types, attributes, constants, private=private), outputs


def _array(tensor: ListedTensor | None) -> Array | None:
    if tensor is None:
        return None
    with np.errstate(all="ignore"):
        return np.array(tensor.items, dtype_of(tensor.element)).reshape(tensor.shape)
