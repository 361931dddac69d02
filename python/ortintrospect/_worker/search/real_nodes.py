"""Trials with a real node's values, in a worker that has registered the library."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from ortintrospect._worker.library import handler as jobs
from ortintrospect._worker.search import nodes
from ortintrospect._worker.search.runners import ForkRunner

if TYPE_CHECKING:
    from ortintrospect import _native


@functools.cache
def _state(seconds: float) -> tuple[ForkRunner, dict[tuple[str, str], list[nodes.RawKernel]]]:
    overloads: dict[tuple[str, str], list[nodes.RawKernel]] = {}
    for kernel in jobs.registration.kernels:
        overloads.setdefault((kernel["domain"], kernel["name"]), []).append(kernel)
    # The values are the user's, so a relative path in one must mean what it means to ORT.
    return ForkRunner(seconds, confined=False), overloads


def attempt(
    op: tuple[str, str],
    place: int,
    is_shape_function: bool,
    values: nodes.Values,
    wiring: tuple[list[_native.Type] | None, list[_native.Type] | None, dict[int, _native.Tensor]],
    seconds: float,
) -> tuple[str, str, dict[str, tuple[str, ...]], str | None, Any, bool] | None:
    """Outcome, message, asks, blind spot, a shape function's outputs, and `looked`. None: no such code."""
    runner, overloads = _state(seconds)
    kernels = overloads.get(op, [])[place : place + 1]
    if (
        not kernels
        or ("InferOutputShapeFn" if is_shape_function else "CreateKernel") not in kernels[0]["callbacks"]
    ):
        return None
    kernel, (inputs, outputs, constants) = kernels[0], wiring
    usual = nodes.made_up(kernel, {})
    node = nodes.node(
        kernel,
        values,
        usual[4] if inputs is None else inputs,
        usual[5] if outputs is None else outputs,
        constants,
    )
    trial = runner.run(kernel["address"], is_shape_function, node, 0, False, False)
    if not trial.ok:  # as it may have done only because of an earlier call
        runner.restart()
        trial = runner.run(kernel["address"], is_shape_function, node, 0, False, False)
    looked = any("KernelInfo" in call or call == "CreateOp" for call in trial.record.calls)
    return trial.outcome, trial.message, trial.record.asks, trial.record.blind_spot, trial.image, looked
