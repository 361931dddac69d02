"""Sharing a library's kernels out among searching processes.

The kernels are cut into fixed batches, each with a new trial process, so that no result depends on the
number of processors or on which searcher is faster.
"""

import math

from ortintrospect import limits
from ortintrospect._process import system
from ortintrospect._process.host import Host
from ortintrospect._protocol import Ending
from ortintrospect._protocol.library import KernelId
from ortintrospect._protocol.search import Examples, Function, KernelResult, SearchBatch, SearchKernel
from ortintrospect._worker.context import Context
from ortintrospect._worker.library.registration import LoadedLibrary
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.runners import ChildRunner, LocalRunner, NeedsChildError, Runner
from ortintrospect._worker.search.search import search
from ortintrospect.errors import WorkerError

_MOST_SEARCHERS = 8
_MOST_BATCHES = 64
_SMALLEST_BATCH = 4
_HEARTBEAT = 0.2


def search_all(context: Context, examples: Examples) -> dict[KernelId, KernelResult]:
    """The results, in order of registration."""
    kernels = context.library.addresses
    waiting = _batches(context.library, examples)
    busy: dict[Host, SearchBatch] = {}
    results: dict[KernelId, KernelResult] = {}

    def assign(searcher: Host) -> None:
        busy[searcher] = waiting.pop(0)
        searcher.submit(busy[searcher])

    for _ in range(min(system.count_processors(), _MOST_SEARCHERS, len(waiting))):
        assign(context.start_child())
        context.progress()
    while busy:
        system.wait_for_any(busy, min(_HEARTBEAT, context.timeout / 4))
        for searcher in [each for each in busy if each.has_replied()]:
            result = searcher.result(busy.pop(searcher), context.timeout)
            if isinstance(result, Ending):
                cause = f"Attribute probing crashed with {result.how}."
                raise WorkerError(cause, "Try again with --no-probe.", output=searcher.take_output())
            results.update(result)
            if waiting:
                assign(searcher)
            else:
                searcher.close()
        context.progress((len(results), len(kernels)))
    return {kernel: results[kernel] for kernel in kernels}


def _batches(library: LoadedLibrary, examples: Examples) -> list[SearchBatch]:
    twins: dict[tuple[int, str], list[KernelId]] = {}  # One op object may be in several domains.
    for kernel, address in library.addresses.items():
        twins.setdefault((address, repr(examples.get(kernel))), []).append(kernel)
    groups = list(twins.values())
    size = max(_SMALLEST_BATCH, math.ceil(len(groups) / _MOST_BATCHES))
    batches = (groups[start : start + size] for start in range(0, len(groups), size))
    return [
        SearchBatch(batch, {k: examples[k] for group in batch for k in group if k in examples})
        for batch in batches
    ]


def search_batch(context: Context, batch: SearchBatch) -> dict[KernelId, KernelResult]:
    """Most kernels never crash, so each is first searched inside one child, and only then trial by trial."""
    child = None
    results = {}
    for group in batch.groups:
        result = None
        for kernel in group:
            if result is None or _asks_for_its_domain(result):
                request = SearchKernel(kernel, batch.examples.get(kernel, []))
                seconds = limits.EXAMPLE_SECONDS if request.examples else limits.TRIAL_SECONDS
                seconds = min(seconds, context.timeout)
                child = child or context.start_child()
                result = reply if isinstance(reply := child.call(request, seconds), dict) else None
                if result is None:
                    child.close()
                    child = None
                    with ChildRunner(context, seconds) as runner:
                        result = _search_kernel(runner, context.library, request)
            results[kernel] = result
    if child:
        child.close()
    return results


def _asks_for_its_domain(result: KernelResult) -> bool:
    """If so, the result may not hold for the same object in another domain."""
    return any("KernelInfo_GetOperatorDomain" in each.calls for each in result.values())


def search_locally(runner: LocalRunner, library: LoadedLibrary, request: SearchKernel) -> KernelResult | None:
    try:
        return _search_kernel(runner, library, request)
    except (NeedsChildError, MemoryError, OSError):  # the last if it closed our descriptors
        return None


def _search_kernel(runner: Runner, library: LoadedLibrary, request: SearchKernel) -> KernelResult:
    kernel, examples = library.registration.kernels[request.kernel], request.examples
    results = {}
    for function in Function:
        if function.is_in(kernel):
            results[function] = result = search(Probe(runner, request.kernel, kernel, function, examples))
            if result.example:  # What the constructor took may suit the shape function too.
                examples = [*examples, result.example]
    return results
