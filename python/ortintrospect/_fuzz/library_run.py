"""Running a library's ops: which of an op's kernels can run, and spreading the ops over several workers."""

import functools
import math
import queue
import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, TypeVar

from ortintrospect._analysis import ShapeFunctions
from ortintrospect._binary import MachineCode, read_code
from ortintrospect._fuzz.calls import PrivateValues, join_private
from ortintrospect._fuzz.confirming import ConfirmedFaults, IgnoredFaults
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.examples import Example, Sample, find_examples
from ortintrospect._fuzz.faults import FaultKind, SkippedTrial
from ortintrospect._fuzz.guesses import templates
from ortintrospect._fuzz.kernel_run import KernelRun
from ortintrospect._fuzz.runner import Runner
from ortintrospect._fuzz.sides import KernelSide, WitnessSide
from ortintrospect._process import Confinement, KernelId, system
from ortintrospect._runtime import Declared, OrtClient, SplitRandom, can_feed
from ortintrospect._scan import LiveLibrary, ProgressBar, ScanOptions
from ortintrospect._semantics import ApiUse, kernels, releases
from ortintrospect._util import ANY, Blocked, BlockedError, Source
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op

Job = TypeVar("Job")
T = TypeVar("T")

_MOST_WORKERS, _MANY_OPS = 4, 32
_TURN_SECONDS = 1.0  # for one kernel in one worker, in the longer search
# A kernel without a working call counts as run if it has one of these faults.
_SHOW_A_RUN = {
    FaultKind.CRASH,
    FaultKind.READS_OUT_OF_BOUNDS,
    FaultKind.WRITES_OUT_OF_BOUNDS,
    FaultKind.SANITIZER_REPORT,
    FaultKind.OUTPUT_NOT_UTF8,
}


class SkipReason(Enum):
    """Why a kernel was not run."""

    OP_HAS_ERRORS = auto()
    PLUGIN_UNUSABLE = auto()
    PROVIDER_MISSING = auto()
    PROVIDER_FAILS = auto()  # It is in the build, and does not start.
    UNREACHABLE = auto()
    TYPE_WITHOUT_DTYPE = auto()
    NO_OUTPUTS = auto()
    NO_ATTRIBUTE_VALUES = auto()
    NO_WORKING_INPUT = auto()
    RUNTIME_CRASHES = auto()  # ORT itself, in a function that the kernel calls
    INTERRUPTED = auto()


class Depth(Enum):
    """How much is tried on each kernel."""

    WORKING_CALL = auto()
    SURVEY = auto()  # also which parameters and ranks work
    FAULTS = auto()


@dataclass(frozen=True)
class SkippedKernel:
    reason: SkipReason
    detail: str = ""  # why the plugin is unusable, the runtime that lacks the provider, the type, or the bug
    closest: Examination | None = None  # without a working input, the call that got furthest


@dataclass
class OpRun:
    """What running one op's kernels showed."""

    op: Op
    confirmed: ConfirmedFaults = field(default_factory=ConfirmedFaults)
    runs: dict[int, KernelRun] = field(default_factory=dict)  # by overload, for those that a call worked on
    explored: dict[int, KernelRun] = field(default_factory=dict)  # those that have a corpus, working or not
    skipped: dict[int, SkippedKernel] = field(default_factory=dict)  # for the others, why
    blocked: dict[int, Blocked] = field(default_factory=dict)  # what confinement stopped, sooner or later
    secrets: tuple[str, ...] = ()  # the texts by which its messages may quote an example
    api_use: ApiUse = field(default_factory=ApiUse)  # by all its kernels
    has_examples: bool = False
    nodes_left_out: int = 0  # of the example models

    @property
    def ran(self) -> list[int]:
        """The overloads that a call worked on, or that got as far as a fault in every call."""
        faults = [fault for fault in self.confirmed.faults if fault.kind in _SHOW_A_RUN]
        faulty = {fault.call.op.kernels.index(fault.call.kernel) for fault in faults}
        stopped = {
            index for index, skipped in self.skipped.items() if skipped.closest and skipped.closest.faults
        }
        return sorted({*self.runs, *(faulty & stopped)})

    def note_interruption(self) -> None:
        """Mark all that may be unfinished, after Ctrl-C."""
        for index in range(len(self.op.kernels)):
            if index in self.runs:
                self.runs[index].skipped_trials.add(SkippedTrial.INTERRUPTED)
            elif index not in self.blocked:
                self.skipped.setdefault(index, SkippedKernel(SkipReason.INTERRUPTED))


class LibraryRunInterrupted(KeyboardInterrupt):
    """Ctrl-C came while ops ran. `results` are those of `run_library`, with None for an unfinished op."""

    def __init__(self, results: Sequence[tuple[OpRun, Any]]) -> None:
        self.results = results


@dataclass(frozen=True)
class OpFuzzer:
    """Runs one op at a time, in a worker of its own."""

    runner: Runner
    functions: ShapeFunctions
    seed: int
    second_runner: Callable[[], Runner]
    code: Callable[[], MachineCode | None]  # the library's, which is read once for all workers

    @property
    def ort(self) -> OrtClient:
        return self.runner.ort

    @property
    def file(self) -> Source:
        """The library as ORT loads it."""
        return self.runner.file

    def find_working_calls(self, op: Op, examples: Sequence[Example]) -> OpRun:
        """Find a working call for each kernel, and do no more."""
        self.run(result := OpRun(op, IgnoredFaults()), examples, Depth.WORKING_CALL)
        return result

    def run(self, result: OpRun, examples: Sequence[Example], depth: Depth) -> None:
        """Run each kernel of `result.op`, and add to `result` what that shows."""
        op = result.op
        result.secrets = (*op.secrets, *_private_values(examples).texts(op))
        result.has_examples = bool(examples)
        self.runner.api_use = ApiUse()
        for index, kernel in enumerate(op.kernels):
            if why := self.why_not_runnable(op, kernel):
                result.skipped[index] = why
            elif kernel.example is None and op.blocked and not examples:
                result.blocked[index] = op.blocked
            else:
                try:
                    self._run_kernel(result, index, examples, depth)
                except BlockedError as error:  # The faults that were found by then stand.
                    result.blocked[index] = error.blocked
        result.api_use = self.runner.api_use

    def _run_kernel(self, result: OpRun, index: int, examples: Sequence[Example], depth: Depth) -> None:
        op, kernel = result.op, result.op.kernels[index]

        def explore() -> None:
            # The mutants are the same for every seed, so that a baseline holds for another.
            origin = (
                replace(self, seed=0)._find_base(op, kernel, examples, IgnoredFaults()) if self.seed else run
            )
            result.explored[index] = run
            run.explore(self.code(), origin)

        run = self._find_base(op, kernel, examples, result.confirmed)
        if run.base is None and depth is Depth.FAULTS:
            explore()
            run.check_kept_memory()
        if run.base is None:
            result.skipped[index] = self._why_nothing_works(run, _lacks_attributes(op, kernel, examples))
            return
        result.runs[index] = run
        if depth is not Depth.WORKING_CALL:
            run.survey()
        if depth is Depth.FAULTS:
            run.look_for_faults()
            if index not in result.explored:
                explore()
            run.check_other_nodes()

    def _why_nothing_works(self, run: KernelRun, lacks_attributes: bool) -> SkippedKernel:
        if bug := self.runner.api_use.bug:
            return SkippedKernel(SkipReason.RUNTIME_CRASHES, str(bug), run.closest)
        if lacks_attributes and not (run.closest and run.closest.has_loaded):
            return SkippedKernel(SkipReason.NO_ATTRIBUTE_VALUES)
        return SkippedKernel(SkipReason.NO_WORKING_INPUT, closest=run.closest)

    def side(self, op: Op, provider: str, declared: Declared) -> KernelSide:
        """Make a side of a comparison, whose calls run in this worker."""
        examiner = Examiner(self.runner, self.functions)
        examiner.declared = declared
        return KernelSide(examiner, op, provider)

    def witness(self, op: Op, provider: str, *, hides_environment: bool = False) -> WitnessSide:
        """Make a side whose calls run in a second worker, with another clock and another heap."""

        def start() -> KernelSide:
            runner = self.second_runner()
            runner.is_disguised, runner.hides_environment = True, hides_environment
            return replace(self, runner=runner).side(op, provider, Declared.SHAPES)

        return WitnessSide(start)

    def run_sample(self, sample: Sample) -> tuple[OpRun, KernelRun]:
        """Run a sample and variations of it, on the one kernel that it reaches."""
        call = sample.calls[0]
        result = OpRun(call.op)
        run = self._start(call.op, call.kernel, result.confirmed)
        index = call.op.kernels.index(call.kernel)
        try:
            run.try_sample(sample)
            if run.base:
                run.survey()
                run.look_for_faults()
                result.runs[index] = result.explored[index] = run
                run.explore(self.code(), run)
                run.check_other_nodes()
        except BlockedError as error:
            result.blocked[index] = error.blocked
        result.api_use = self.runner.api_use
        return result, run

    def try_omission(self, op: Op, kernel: Kernel, node: Example) -> Examination | None:
        """Find out whether a node works although it leaves out optional values.

        The examination has a `result` if it does. If not, it is of a call that works with those values, made
        without them. Returns None if neither could be shown.
        """
        if self.why_not_runnable(op, kernel) or not (starts := node.templates(op, kernel)):
            return None
        short = self._start(op, kernel, ConfirmedFaults())
        if sample := node.with_declared_shapes(self.seed).sample(op, kernel):
            short.try_sample(sample)
        if short.base is None:
            short.search(starts, is_brief=True)
        if short.base:
            return short.base
        full = self._start(op, kernel, ConfirmedFaults())
        if starts := Example(node.attributes).templates(op, kernel)[:1]:
            full.search(starts)
        if full.base is None:
            return None
        outcome = Examiner(self.runner, self.functions).confirm(node.trim(full.base.call))
        return outcome if outcome.faults or outcome.has_loaded else None

    def _start(self, op: Op, kernel: Kernel, confirmed: ConfirmedFaults) -> KernelRun:
        """Begin a kernel's trials. Its inputs depend on itself, and not on other ops.

        The seed chooses only floats and strings, so another one finds much the same, and a baseline holds.
        """
        rng = SplitRandom(ascii((op.name, kernel.inputs)))
        rng.contents = random.Random(ascii((self.seed, op.name, kernel.inputs)))
        return KernelRun(Examiner(self.runner, self.functions), confirmed, rng)

    def why_not_runnable(self, op: Op, kernel: Kernel) -> SkippedKernel | None:
        """Say why a kernel can be run on no call, if that is known without trying."""
        ort = self.ort
        if not (usable := ort.usable_providers(self.runner.library)):
            return SkippedKernel(SkipReason.PLUGIN_UNUSABLE, ort.why_unusable(self.runner.library))
        if kernel.provider not in usable:
            return SkippedKernel(SkipReason.PROVIDER_MISSING, ort.name)
        if not ort.starts(kernel.provider, self.runner.library):
            return SkippedKernel(SkipReason.PROVIDER_FAILS)
        if not op.name or not any(kernel is each for each in kernels.usable(op)):
            return SkippedKernel(SkipReason.UNREACHABLE)
        for kind in (*kernel.inputs, *kernel.outputs):
            if kind != ANY and not can_feed(kind):
                return SkippedKernel(SkipReason.TYPE_WITHOUT_DTYPE, kind)
        if not kernel.outputs:
            return SkippedKernel(SkipReason.NO_OUTPUTS)
        return None

    def _find_base(
        self, op: Op, kernel: Kernel, examples: Sequence[Example], confirmed: ConfirmedFaults
    ) -> KernelRun:
        """Look for a call that works: among the examples, in the docs file's shapes, and then by a search."""
        run, starts, values = self._start(op, kernel, confirmed), [], _private_values(examples)
        for example in examples:
            if sample := example.sample(op, kernel):
                run.try_sample(
                    sample._replace(calls=[replace(call, private=values) for call in sample.calls])
                )
            starts += example.templates(op, kernel)
        starts += templates(op, kernel)
        starts = [each.with_call(replace(each.call, private=values)) for each in starts]
        if not starts:
            return run
        if not op.inputs and not op.attributes:  # There is nothing to make up.
            run.try_sample(Sample([starts[0].call], inputs_are_valid=True))
        if run.base is None:
            run.try_documented_shapes(starts[0])
        if run.base is None and not _lacks_attributes(op, kernel, examples):
            run.search(starts)
        if run.base is None or not (run.base.is_clean or examples):
            run.search_with_vocabularies(starts[0])
        return run


def _private_values(examples: Sequence[Example]) -> PrivateValues:
    return join_private([example.private for example in examples])


def _lacks_attributes(op: Op, kernel: Kernel, examples: Sequence[Example]) -> bool:
    """Whether no attribute values are known that the constructor accepts."""
    return kernel.example is None and bool(op.attributes) and not examples


@contextmanager
def open_fuzzers(library: Library, timeout: float | None, seed: int, number: int) -> Iterator[list[OpFuzzer]]:
    """Start `number` workers for a library that has no `obstacle`."""
    source = library.source
    assert source
    with ExitStack() as stack:

        def start_runner() -> Runner:
            ort = stack.enter_context(OrtClient(timeout, source.imports, will_fence=True))
            runner = Runner(ort, library)
            ort.start()
            return runner

        runners = [start_runner() for _ in range(number)]
        release = releases.parse(runners[0].ort.build.version)
        functions = stack.enter_context(ShapeFunctions(source, timeout, release, Confinement.FULL))
        code = functools.cache(functools.partial(read_code, runners[0].file.path))
        yield [OpFuzzer(runner, functions, seed, functools.cache(start_runner), code) for runner in runners]


@contextmanager
def open_fuzzer(library: Library, timeout: float | None, seed: int) -> Iterator[OpFuzzer]:
    """Start a worker in which to run the kernels of a library that has no `obstacle`."""
    with open_fuzzers(library, timeout, seed, 1) as (fuzzer,):
        yield fuzzer


def count_workers(ops: Sequence[Op], spare: int = 0) -> int:
    """Choose how many of the ops run at once: one on each processor, and `spare` more."""
    if not _is_for_cpu(ops):
        return 1  # They would share one device's memory.
    return max(min(system.count_processors() + spare, _MOST_WORKERS, len(ops)), 1)


def _is_for_cpu(ops: Sequence[Op]) -> bool:
    return all(provider == CPU for op in ops for provider in op.providers)


def run_library(
    library: Library,
    options: ScanOptions,
    seed: int,
    afterwards: Callable[[OpFuzzer, OpRun], T],
    depth: Depth,
    *,
    faulty: Collection[str | None] = (),
    further_seconds: float = 0,
) -> list[tuple[OpRun, T]]:
    """Run all ops, and give their results in the library's order. `faulty` names ops that do not load.

    `afterwards` goes on with each op in the same worker, and its result is given too. The search for faults
    then goes on for `further_seconds`. Ctrl-C raises `LibraryRunInterrupted`.
    """
    # A worker often waits for its caller. With many ops, using that time is worth the start of another.
    workers = count_workers(library.ops, spare=len(library.ops) >= _MANY_OPS)
    if further_seconds and _is_for_cpu(library.ops):
        workers = max(workers, system.count_processors())
    with open_fuzzers(library, options.timeout, seed, workers) as fuzzers:
        examples, left_out = find_examples(options, library, fuzzers[0].ort, seed)
        plain = [op for op in library.ops if op.qualified_name not in {*examples, *faulty}]
        twins = twins_among(plain, fuzzers[0].functions)
        names = {op.qualified_name: op for op in library.ops if op.qualified_name not in twins}
        results = {name: OpRun(op, nodes_left_out=left_out[name]) for name, op in names.items()}
        finished: dict[str, T] = {}

        def run(team: Sequence[OpFuzzer], result: OpRun) -> None:
            if (name := result.op.qualified_name) in faulty:
                has_errors = SkippedKernel(SkipReason.OP_HAS_ERRORS)
                result.skipped = dict.fromkeys(range(len(result.op.kernels)), has_errors)
            else:
                team[0].run(result, examples.get(name, ()), depth)
            finished[name] = afterwards(team[0], result)

        def in_order() -> list[tuple[OpRun, Any]]:
            shared = ((op, twins.get(op.qualified_name, op.qualified_name)) for op in library.ops)
            return [(replace(results[name], op=op), finished.get(name)) for op, name in shared]

        # The last to start should be quick.
        jobs = sorted(results.values(), key=lambda each: -len(each.op.inputs) - len(each.op.attributes))
        try:
            run_jobs([[each] for each in fuzzers], jobs, run, f"Running {library.name}")
            _search_further(fuzzers, jobs, further_seconds, f"Searching {library.name}")
        except KeyboardInterrupt:
            for name in results.keys() - finished.keys():
                results[name].note_interruption()
            raise LibraryRunInterrupted(in_order()) from None
    return in_order()


def _search_further(
    fuzzers: Sequence[OpFuzzer], results: Sequence[OpRun], seconds: float, title: str
) -> None:
    """Go on mutating for so long in all workers. The kernels take turns, and a few share the workers."""
    runs = [run for result in results for run in result.explored.values() if run.has_mutants]
    if not (runs and seconds):
        return
    rounds = max(math.ceil(seconds / _TURN_SECONDS), math.ceil(len(runs) / len(fuzzers)))
    end = time.monotonic() + seconds

    def take_turn(team: Sequence[OpFuzzer], turn: int) -> None:
        fuzzer, deadline = team[0], min(time.monotonic() + seconds / rounds, end)
        rng = random.Random(ascii((fuzzer.seed, turn)))
        runs[turn % len(runs)].explore_further(fuzzer.runner, fuzzer.functions, rng, deadline)

    run_jobs([[each] for each in fuzzers], range(rounds * len(fuzzers)), take_turn, title)


def twins_among(ops: Sequence[Op], live: LiveLibrary) -> Mapping[str, str]:
    """Map each op to the first that has the very same `OrtCustomOp`s, so that those are run only once."""
    if len({op.name for op in ops}) == len(ops):
        return {}
    same, found = live.twins(), {}
    first_named: dict[str, Op] = {}
    for op in ops:
        first = first_named.setdefault(op.name, op)
        ours, theirs = ([KernelId(o.domain, o.name, i) for i in range(len(o.kernels))] for o in (op, first))
        is_described_alike = (op.attributes, op.tolerance, op.input_shapes) == (
            first.attributes,
            first.tolerance,
            first.input_shapes,
        )
        if list(map(same.get, ours)) == theirs and is_described_alike:
            found[op.qualified_name] = first.qualified_name
    return found


def run_jobs(
    teams: Sequence[Sequence[OpFuzzer]],
    jobs: Sequence[Job],
    work: Callable[[Sequence[OpFuzzer], Job], T],
    title: str,
) -> list[T]:
    """Do each job with whichever team of fuzzers is idle, with a progress bar. Gives the results in order."""
    fuzzers = list({id(each): each for team in teams for each in team}.values())
    idle: queue.SimpleQueue[Sequence[OpFuzzer]] = queue.SimpleQueue()
    for team in teams:
        idle.put(team)

    def run(job: Job) -> T:
        team = idle.get()
        try:
            return work(team, job)
        finally:
            idle.put(team)

    pool = ThreadPoolExecutor(len(teams))
    try:
        list(pool.map(lambda fuzzer: fuzzer.runner.preload(), fuzzers))
        futures = [pool.submit(run, job) for job in jobs]
        with ProgressBar(title) as bar:
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                bar.update((done, len(jobs)))
    except BaseException:
        for fuzzer in fuzzers:
            fuzzer.ort.interrupt()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
