"""Probing a whole library: the order of the steps, and the processes that take them.

The kernels are cut into fixed batches, which *searcher* processes work through. Each batch gets a new process
for its trials, so that no result depends on the number of processors or on which searcher is faster.
"""

import gc
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ortintrospect._process import (
    Caps,
    Ending,
    Host,
    KernelId,
    OpCallback,
    ProbeLibrary,
    ProbeResult,
    R,
    SearchRequest,
    TypedAttributes,
    system,
)
from ortintrospect._semantics import PLUGIN_ENTRY
from ortintrospect._worker.context import Context
from ortintrospect._worker.journal import set_stage
from ortintrospect._worker.registration import LoadedLibrary
from ortintrospect._worker.search import constants, environment, nodes, other_machine, reregistration
from ortintrospect._worker.search.private_values import mark_private
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.search import (
    ApiCallSample,
    DetailedResult,
    KernelDetails,
    Results,
    SearchCache,
    search,
)
from ortintrospect._worker.search.trials import (
    BUSY_FACTOR,
    ChildRunner,
    LocalRunner,
    NeedsChildError,
    Runner,
    trial_seconds,
)
from ortintrospect.errors import Stage, WorkerError

_MOST_SEARCHERS = 8
_MOST_BATCHES = 64
_MOST_SPAWNED_BATCHES = 8  # Each of these starts Python and loads the library.
_BATCH_SIZE = 12  # kernels, unless that makes too many batches
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # A search keeps nearly all that it makes.


@dataclass(frozen=True)
class SearchBatch(SearchRequest[Results]):
    """Search these kernels one after another, with the trials in children."""

    groups: list[list[KernelId]]  # The kernels of a group are one object, registered in several domains.
    examples: dict[KernelId, list[TypedAttributes]]
    caps: Caps


@dataclass(frozen=True)
class SearchKernel(SearchRequest[KernelDetails | None]):
    """Search one kernel with every trial in this process. Returns None if the trials need a child."""

    kernel: KernelId
    examples: list[TypedAttributes]
    caps: Caps


class Prober:
    """Serves `ProbeLibrary`, and the requests into which that is divided."""

    _unloaded_copy: Host  # Its children load the library.
    _other_machine: Host  # It loads the library itself.

    def __init__(self, context: Context, runner: LocalRunner) -> None:
        self._context, self._runner, self._cache = context, runner, SearchCache()
        constants.instruction_reader()  # It is imported once, and not in each child.

    def keep_unloaded_copies(self) -> None:
        """Start the two children that must not have the library. Call this before that is loaded."""
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._unloaded_copy, self._other_machine = self._context.start_child(), self._context.start_child()

    def handle(self, request: SearchRequest[object]) -> object:
        context = self._context
        match request:
            case ProbeLibrary():
                return self._probe(request)
            case SearchBatch():
                return _search_batch(context, request)
            case SearchKernel():
                return self._search_locally(request)
            case other_machine.ConfirmThoroughly():
                return other_machine.confirm_thoroughly(context, request)
            case other_machine.LoadAsOtherMachine():
                other_machine.load(context, request)
            case other_machine.ConfirmResults():
                return other_machine.confirm(context, self._runner, request)
            case environment.FindDefaultSources():
                return environment.SourceSearch(context, request).run()
            case environment.LoadInChangedEnvironment():
                environment.load(context, request)
            case environment.TrySuspects():
                return environment.try_suspects(context, self._runner, request)
            case reregistration.RegisterAgain():
                return reregistration.register_again(context.library)
            case reregistration.FindMinimumRuntime():
                return reregistration.find_minimum_runtime(context, request)
            case reregistration.EmulateRelease():
                return reregistration.emulate_release(context, request)
            case _:
                raise TypeError(request)
        return None

    def _probe(self, request: ProbeLibrary) -> ProbeResult:
        """Search, and confirm the defaults. Meanwhile the unloaded copy finds the oldest release."""
        context, library, caps = self._context, self._context.library, request.caps
        set_stage(Stage.PROBING)
        quick = other_machine.QuickConfirmation(context, self._other_machine)
        results = _search_all(context, request)

        finding_minimum = reregistration.minimum_runtime_request(library, _call_samples(results))
        self._unloaded_copy.submit(finding_minimum)
        doubtful = {kernel: each for kernel, each in results.items() if other_machine.needs_confirming(each)}
        confirmed = quick.confirm(doubtful, caps) if doubtful else {}
        set_stage(Stage.REGISTERING_AGAIN)
        second = None if library.entry == PLUGIN_ENTRY else reregistration.try_second_registration(context)
        set_stage(Stage.PROBING)
        context.progress()
        minimum = self._unloaded_copy.result(finding_minimum, context.timeout * 0.9, context.progress)

        if confirmed is None:
            confirmed = self._ask_unloaded_copy(
                other_machine.ConfirmThoroughly(library.source, doubtful, caps)
            )
        results |= other_machine.without_defaults(doubtful) if confirmed is None else confirmed
        if finding_sources := environment.make_request(context, results, caps):
            if (sources := self._ask_unloaded_copy(finding_sources)) is None:
                results = other_machine.without_defaults(results)
            else:
                results = environment.with_sources(results, sources)

        kernels = {
            kernel: {function: result.for_caller() for function, result in each.items()}
            for kernel, each in results.items()
        }
        return ProbeResult(kernels, None if isinstance(minimum, Ending) else minimum, second)

    def _ask_unloaded_copy(self, request: SearchRequest[R]) -> R | None:
        """Have the unloaded copy serve a request. Returns None if it ends, or has ended before."""
        if self._unloaded_copy.pending is not None:
            return None
        self._other_machine.close()  # The library may be one that can be loaded only so often at a time.
        reply = self._context.delegate(self._unloaded_copy, request)
        return None if isinstance(reply, Ending) else reply

    def _search_locally(self, request: SearchKernel) -> KernelDetails | None:
        try:
            return _search_kernel(self._runner, self._context.library, request, self._cache.search)
        except (NeedsChildError, MemoryError, OSError):  # the last if it closed our descriptors
            return None


def _call_samples(results: Results) -> list[ApiCallSample]:
    """List the first sample of each API function."""
    samples: dict[str, ApiCallSample] = {}
    for result in (result for kernel in results.values() for result in kernel.values()):
        for name, sample in result.calls.items():
            samples.setdefault(name, sample)
    return list(samples.values())


# In the worker


def _search_all(context: Context, request: ProbeLibrary) -> Results:
    """Share the batches out among searchers. Returns the results in order of registration."""
    kernels = [each for each in context.library.addresses if each in request.kernels]
    waiting = _make_batches(context, kernels, request)
    busy: dict[Host, SearchBatch] = {}
    results: Results = {}

    def assign(searcher: Host) -> None:
        busy[searcher] = waiting.pop(0)
        searcher.submit(busy[searcher])

    for _ in range(min(system.count_processors(), _MOST_SEARCHERS, len(waiting))):
        assign(context.start_child(calls_library=False))
        context.progress()
    while busy:
        system.wait_for_any(busy, context.heartbeat)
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


def _make_batches(context: Context, kernels: list[KernelId], request: ProbeLibrary) -> list[SearchBatch]:
    examples = {kernel: list(map(nodes.with_types, each)) for kernel, each in request.examples.items()}
    groups: dict[object, list[KernelId]] = {}  # One op object may be in several domains.
    for kernel in kernels:
        own_examples = tuple(tuple(example.items()) for example in examples.get(kernel, ()))
        groups.setdefault((context.library.addresses[kernel], own_examples), []).append(kernel)
    most = _MOST_SPAWNED_BATCHES if context.spawns() else _MOST_BATCHES
    batches: list[list[list[KernelId]]] = [[] for _ in range(min(most, math.ceil(len(groups) / _BATCH_SIZE)))]
    # Hard ops tend to be neighbours, so ops are dealt out in turn. Overloads stay together.
    by_op = itertools.groupby(groups.values(), key=lambda group: group[0].name)
    for batch, (_, overloads) in zip(itertools.cycle(batches), by_op):
        batch += overloads
    return [
        SearchBatch(batch, {k: examples[k] for group in batch for k in group if k in examples}, request.caps)
        for batch in filter(None, batches)
    ]


# In a searcher


def _search_batch(context: Context, batch: SearchBatch) -> Results:
    """Search each kernel inside one child, which is fast. If that fails, search it again trial by trial."""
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
                result = None if isinstance(reply, Ending) else reply
                if result is None:
                    child.close()
                    child = None
                    with ChildRunner(context, seconds, usual) as runner:
                        result = _search_kernel(runner, context.library, request, search)
            results[kernel] = result
    if child:
        child.close()
    return _with_first_samples(results)


def _asks_for_its_domain(result: KernelDetails) -> bool:
    """Whether the code read its op's domain, so that the result may not hold in another domain."""
    return any("KernelInfo_GetOperatorDomain" in each.calls for each in result.values())


def _with_first_samples(results: Results) -> Results:
    """Keep one sample of each API function. The rest would be most of the reply."""
    seen: set[str] = set()

    def lighter(result: DetailedResult) -> DetailedResult:
        new = {name: sample for name, sample in result.calls.items() if name not in seen}
        seen.update(new)
        return replace(result, calls=new)

    return {
        kernel: {function: lighter(each) for function, each in result.items()}
        for kernel, result in results.items()
    }


def _search_kernel(
    runner: Runner,
    library: LoadedLibrary,
    request: SearchKernel,
    run_search: Callable[[Probe], DetailedResult],
) -> KernelDetails:
    """Search the constructor, and then the shape function."""
    kernel, examples = library.registration.kernels[request.kernel], request.examples
    shows_hashing = any(name.startswith("libstdc++") for name in library.registration.library.dependencies)

    def search_with(function: OpCallback, examples: list[TypedAttributes]) -> DetailedResult:
        memory = request.caps.memory
        return run_search(Probe(runner, request.kernel, kernel, function, examples, memory, shows_hashing))

    results = {}
    for function in OpCallback:
        if function.is_in(kernel):
            result = search_with(function, examples)
            variables = [*library.variables, *result.variables]
            results[function] = mark_private(
                result, request.examples, variables, partial(search_with, function, [])
            )
            if result.example:  # What the constructor took may suit the shape function too.
                examples = [*examples, result.example]
    return results
