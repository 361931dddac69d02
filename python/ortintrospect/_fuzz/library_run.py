"""Running all ops of a library, on several processors."""

import queue
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ortintrospect._fuzz.examples import Example, find_examples
from ortintrospect._fuzz.op_run import OpFuzzer, OpRun
from ortintrospect._fuzz.runner import Runner
from ortintrospect._process import Confinement, KernelId, system
from ortintrospect._runtime import OrtClient
from ortintrospect._scan import LiveLibrary, ProgressBar, ScanOptions
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Op

_MOST_RUNNERS = 4


@contextmanager
def op_runners(
    library: Library, timeout: float | None, seed: int, number: int = 1
) -> Iterator[list[OpFuzzer]]:
    """For a library without an `obstacle`."""
    assert library.source
    with ExitStack() as stack:
        live = stack.enter_context(LiveLibrary(library.source, timeout, confinement=Confinement.FULL))
        runners = []
        for _ in range(number):
            ort = stack.enter_context(OrtClient(timeout, library.source.imports, will_fence=True))
            runners.append(OpFuzzer(Runner(ort, library), live, seed))
            ort.start()
        yield runners


def run_library(
    library: Library,
    options: ScanOptions,
    seed: int,
    *,
    look_for_faults: bool,
    faulty: Collection[str | None] = (),
) -> list[OpRun]:
    """In the order of the library's ops. `faulty` names those that are known not to load."""
    number = min(system.count_processors(), _MOST_RUNNERS, len(library.ops))
    if any(provider != CPU for op in library.ops for provider in op.providers):
        number = 1  # They would share one device's memory.
    results = {
        op.qualified_name: OpRun(op, skipped=dict.fromkeys(range(len(op.kernels)), "the op has errors"))
        for op in library.ops
        if op.qualified_name in faulty
    }
    with op_runners(library, options.timeout, seed, max(number, 1)) as runners:
        examples = find_examples(options, library, runners[0].runner.ort, seed)
        ops = [op for op in library.ops if op.qualified_name not in results]
        twins = _twins([op for op in ops if op.qualified_name not in examples], runners[0].live)
        jobs = [(op, examples.get(op.qualified_name, ())) for op in ops if op.qualified_name not in twins]
        results |= _run_jobs(runners, jobs, look_for_faults, f"Running {library.name}")
    return [replace(results[twins.get(op.qualified_name, op.qualified_name)], op=op) for op in library.ops]


def _twins(ops: Sequence[Op], live: LiveLibrary) -> Mapping[str, str]:
    """A library may add the very same `OrtCustomOp`s to two domains. They are run once."""
    if len({op.name for op in ops}) == len(ops):
        return {}
    same, found = live.twins(), {}
    first_named: dict[str, Op] = {}
    for op in ops:
        first = first_named.setdefault(op.name, op)
        ours, theirs = ([KernelId(o.domain, o.name, i) for i in range(len(o.kernels))] for o in (op, first))
        if list(map(same.get, ours)) == theirs and op.attributes == first.attributes:
            found[op.qualified_name] = first.qualified_name
    return found


def _run_jobs(
    runners: Sequence[OpFuzzer],
    jobs: Sequence[tuple[Op, Sequence[Example]]],
    look_for_faults: bool,
    title: str,
) -> dict[str, OpRun]:
    idle: queue.SimpleQueue[OpFuzzer] = queue.SimpleQueue()
    for runner in runners:
        runner.runner.preload()
        idle.put(runner)

    def run(op: Op, examples: Sequence[Example]) -> OpRun:
        runner = idle.get()
        try:
            return runner.run(op, examples, look_for_faults)
        finally:
            idle.put(runner)

    pool, results = ThreadPoolExecutor(len(runners)), {}
    try:
        with ProgressBar(title) as bar:
            for future in as_completed([pool.submit(run, *job) for job in jobs]):
                result = future.result()
                results[result.op.qualified_name] = result
                bar.update((len(results), len(jobs)))
    except BaseException:
        for runner in runners:
            runner.runner.ort.interrupt()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return results
