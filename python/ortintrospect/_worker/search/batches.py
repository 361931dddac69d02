"""Sharing a library's kernels out among searching processes. Runs in the worker.

The kernels are cut into fixed batches, each with a new trial process, so that no result depends on the
number of processors or on which searcher is faster.
"""

from __future__ import annotations

import functools
import os
import select
from typing import TYPE_CHECKING

from ortintrospect import _native, limits
from ortintrospect._process.linux.fork import Fork
from ortintrospect._protocol.search import Studies
from ortintrospect._worker import server as inside
from ortintrospect._worker.search.nodes import RawKernel, Values
from ortintrospect._worker.search.probe import Subject
from ortintrospect._worker.search.runners import ForkRunner, NeedsFork, Runner
from ortintrospect._worker.search.study import study
from ortintrospect.errors import WorkerError

if TYPE_CHECKING:
    from ortintrospect._worker.library.min_runtime import Demand

_MOST_SEARCHERS = 8
_MOST_BATCHES = 64
_SMALLEST_BATCH = 4
_HEARTBEAT = 0.2
_SELF_AWARE = {"KernelInfo_GetOperatorDomain"}


def probe_all(
    kernels: list[RawKernel], examples: dict[int, list[Values]], timeout: float
) -> tuple[list[Studies], list[Demand]]:
    twins: dict[object, list[int]] = {}  # one op object may be in several domains
    for index, kernel in enumerate(kernels):
        twins.setdefault((kernel["address"], repr(examples.get(index))), []).append(index)
    groups = list(twins.values())
    size = max(_SMALLEST_BATCH, -(-len(groups) // _MOST_BATCHES))
    batches = [groups[start : start + size] for start in range(0, len(groups), size)]
    results: dict[int, Studies] = {}
    inside.scratch()  # made before the forks race for it

    def search(batch: list[list[int]]) -> dict[int, Studies]:
        return _study_batch(batch, kernels, examples, timeout)

    count = min(len(os.sched_getaffinity(0)), _MOST_SEARCHERS, len(batches))
    busy = [Fork(search) for _ in range(count)]
    for searcher in busy:
        searcher.send(batches.pop(0))
    while busy:
        poll = select.poll()
        for searcher in busy:
            poll.register(searcher.descriptor, select.POLLIN)
        poll.poll(min(_HEARTBEAT, timeout / 4) * 1000)
        for searcher in list(busy):
            if (ended := searcher.wait(0)) is None:
                continue
            if ended.how:
                raise WorkerError(
                    f"A searching process ended with {ended.how}.", "Try again with --no-probe."
                )
            results.update(ended.result)
            if batches:
                searcher.send(batches.pop(0))
            else:
                busy.remove(searcher)
                searcher.close()
        inside.progress((len(results), len(kernels)))
    studies = [results[index] for index in range(len(kernels))]
    return studies, _demands(kernels, studies)


def _study_batch(
    batch: list[list[int]], kernels: list[RawKernel], examples: dict[int, list[Values]], timeout: float
) -> dict[int, Studies]:
    """Most kernels never crash, so each is first studied in one go, and only then trial by trial."""
    _native.detach_journal()
    direct = functools.cache(Runner)  # made in the fork
    fork = None
    results = {}
    for group in batch:
        studies = None
        for index in group:
            if studies is None or any(each and _SELF_AWARE & each.calls.keys() for each in studies):
                seconds = min(timeout, limits.EXAMPLE_SECONDS if index in examples else limits.TRIAL_SECONDS)
                fork = fork or Fork(
                    lambda each: _study_directly(direct(), kernels[each], examples.get(each, []))
                )
                if (studies := fork.call(index, timeout=seconds).result) is None:
                    fork.close()
                    fork = None
                    with ForkRunner(seconds) as runner:
                        studies = _study_kernel(runner, kernels[index], examples.get(index, []))
            results[index] = studies
    if fork:
        fork.close()
    return results


def _study_directly(runner: Runner, kernel: RawKernel, examples: list[Values]) -> Studies | None:
    try:
        return _study_kernel(runner, kernel, examples)
    except (NeedsFork, MemoryError, OSError):  # the last if it closed our descriptors
        return None


def _study_kernel(runner: Runner, kernel: RawKernel, examples: list[Values]) -> Studies:
    constructor = shape_function = None
    if "CreateKernel" in kernel["callbacks"]:
        constructor = study(Subject(runner, kernel, False, examples))
    if "InferOutputShapeFn" in kernel["callbacks"]:
        known = [constructor.example] if constructor and constructor.example else []
        shape_function = study(Subject(runner, kernel, True, [*examples, *known]))
    return constructor, shape_function


def _demands(kernels: list[RawKernel], studies: list[Studies]) -> list[Demand]:
    """For each API function, one trial that called it."""
    demands: dict[str, Demand] = {}
    overloads: dict[tuple[str, str], int] = {}
    for kernel, pair in zip(kernels, studies, strict=True):
        op = kernel["domain"], kernel["name"]
        overloads[op] = place = overloads.get(op, -1) + 1
        for is_shape_function, each in enumerate(pair):
            for name, (since, node) in each.calls.items() if each else ():
                demands.setdefault(name, (since, *op, place, bool(is_shape_function), node))
    return list(demands.values())
