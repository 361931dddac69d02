"""Sharing a library's kernels out among searching processes.

The kernels are cut into fixed batches, each with a new trial process, so that no result depends on the
number of processors or on which searcher is faster.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial

from ortintrospect._process import (
    Attributes,
    Ending,
    Host,
    KernelId,
    KernelResult,
    OpCallback,
    ProbeLibrary,
    SearchBatch,
    SearchKernel,
    SearchResult,
    system,
)
from ortintrospect._worker.context import Context
from ortintrospect._worker.registration import LoadedLibrary
from ortintrospect._worker.search import nodes
from ortintrospect._worker.search.private_values import mark_private
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.runners import (
    BUSY_FACTOR,
    ChildRunner,
    LocalRunner,
    NeedsChildError,
    Runner,
    trial_seconds,
)
from ortintrospect._worker.search.search import search
from ortintrospect._worker.search.sharing import Searched
from ortintrospect.errors import WorkerError

_MOST_SEARCHERS = 8
_MOST_BATCHES = 64
_MOST_SPAWNED_BATCHES = 8  # Each of these starts Python and loads the library.
_BATCH_SIZE = 12  # kernels, unless that makes too many
_HEARTBEAT = 0.2


def search_all(context: Context, request: ProbeLibrary) -> dict[KernelId, KernelResult]:
    """The results, in order of registration."""
    kernels = [
        each for each in context.library.addresses if request.only is None or each.name in request.only
    ]
    waiting = _batches(context, kernels, request)
    busy: dict[Host, SearchBatch] = {}
    results: dict[KernelId, KernelResult] = {}

    def assign(searcher: Host) -> None:
        busy[searcher] = waiting.pop(0)
        searcher.submit(busy[searcher])

    for _ in range(min(system.count_processors(), _MOST_SEARCHERS, len(waiting))):
        assign(context.start_child(calls_library=False))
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


def _batches(context: Context, kernels: list[KernelId], request: ProbeLibrary) -> list[SearchBatch]:
    examples = {kernel: list(map(nodes.typed, each)) for kernel, each in request.examples.items()}
    twins: dict[tuple[int, str], list[KernelId]] = {}  # One op object may be in several domains.
    for kernel in kernels:
        twins.setdefault((context.library.addresses[kernel], repr(examples.get(kernel))), []).append(kernel)
    most = _MOST_SPAWNED_BATCHES if context.spawns() else _MOST_BATCHES
    batches: list[list[list[KernelId]]] = [[] for _ in range(min(most, math.ceil(len(twins) / _BATCH_SIZE)))]
    # Hard ops tend to be neighbours, so ops are dealt out in turn. Overloads stay together.
    by_op = itertools.groupby(twins.values(), key=lambda group: group[0].name)
    for batch, (_, overloads) in zip(itertools.cycle(batches), by_op):
        batch += overloads
    return [
        SearchBatch(batch, {k: examples[k] for group in batch for k in group if k in examples}, request.caps)
        for batch in filter(None, batches)
    ]


def search_batch(context: Context, batch: SearchBatch) -> dict[KernelId, KernelResult]:
    """Most kernels never crash, so each is first searched inside one child, and only then trial by trial."""
    child = None
    results = {}
    for group in batch.groups:
        result = None
        for kernel in group:
            if result is None or _asks_for_its_domain(result):
                request = SearchKernel(kernel, batch.examples.get(kernel, []), batch.caps)
                seconds, usual = trial_seconds(context, batch.caps, bool(request.examples))
                child = child or context.start_child()
                reply = child.call_trials(request, usual, usual * BUSY_FACTOR)
                result = reply if isinstance(reply, dict) else None
                if result is None:
                    child.close()
                    child = None
                    with ChildRunner(context, seconds, usual) as runner:
                        result = _search_kernel(runner, context.library, request, search)
            results[kernel] = result
    if child:
        child.close()
    return _with_first_calls(results)


def _with_first_calls(results: dict[KernelId, KernelResult]) -> dict[KernelId, KernelResult]:
    """One sample of each API function is enough, and the rest would be most of the reply."""
    seen: set[str] = set()

    def lighter(result: SearchResult) -> SearchResult:
        new = {name: sample for name, sample in result.calls.items() if name not in seen}
        seen.update(new)
        return result._replace(calls=new)

    return {
        kernel: {function: lighter(each) for function, each in result.items()}
        for kernel, result in results.items()
    }


def _asks_for_its_domain(result: KernelResult) -> bool:
    """If so, the result may not hold for the same object in another domain."""
    return any("KernelInfo_GetOperatorDomain" in each.calls for each in result.values())


def search_locally(
    runner: LocalRunner, library: LoadedLibrary, request: SearchKernel, searched: Searched
) -> KernelResult | None:
    try:
        return _search_kernel(runner, library, request, searched.search)
    except (NeedsChildError, MemoryError, OSError):  # the last if it closed our descriptors
        return None


def _search_kernel(
    runner: Runner, library: LoadedLibrary, request: SearchKernel, searching: Callable[[Probe], SearchResult]
) -> KernelResult:
    kernel, examples = library.registration.kernels[request.kernel], request.examples
    shows_hashing = any(name.startswith("libstdc++") for name in library.registration.library.dependencies)

    def search_with(function: OpCallback, examples: list[Attributes]) -> SearchResult:
        memory = request.caps.memory
        return searching(Probe(runner, request.kernel, kernel, function, examples, memory, shows_hashing))

    results = {}
    for function in OpCallback:
        if function.is_in(kernel):
            result = search_with(function, examples)
            variables = [*library.journal.lookups("variable"), *result.variables]
            results[function] = mark_private(
                result, request.examples, variables, partial(search_with, function, [])
            )
            if result.example:  # What the constructor took may suit the shape function too.
                examples = [*examples, result.example]
    return results
