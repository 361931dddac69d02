"""`scan --run`: adding to a library what running its kernels showed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ortintrospect import limits
from ortintrospect._fuzz.faults import Side
from ortintrospect._fuzz.kernel_run import KernelRun
from ortintrospect._fuzz.library_run import OpRun, run_library
from ortintrospect._fuzz.wording import skipped_checks
from ortintrospect._runtime import installed_runtime, obstacle
from ortintrospect._scan import ScanOptions
from ortintrospect._util import FrozenMap, Named
from ortintrospect.findings import Check, SkippedCheck
from ortintrospect.library import Libraries, Library
from ortintrospect.schema import Op, Parameter, WorkingCall
from ortintrospect.values import to_tensor


def with_runs(library: Library, options: ScanOptions, seed: int) -> Library:
    """Run a library's kernels, and add what they need. Its `not_run` says which did not run, and why."""
    if why := obstacle(library):
        return replace(library, not_run=(str(SkippedCheck(Check.RUN_KERNEL, f"it {why}")),))
    installed_runtime.require("Running kernels")
    results = run_library(library, options, seed, look_for_faults=False)
    not_run = tuple(map(str, skipped_checks(results)))
    return replace(library, ops=tuple(map(as_run, results)), not_run=not_run)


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
