"""Running a library's ops: which of an op's kernels can run, and spreading the ops over several workers."""

import functools
import queue
import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TypeVar

from ortintrospect._analysis import ShapeFunctions
from ortintrospect._fuzz.calls import PrivateValues, join_private
from ortintrospect._fuzz.confirming import ConfirmedFaults, IgnoredFaults
from ortintrospect._fuzz.examiner import Examination, Examiner
from ortintrospect._fuzz.examples import Example, Sample, find_examples
from ortintrospect._fuzz.faults import FaultKind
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
    UNREACHABLE = auto()
    TYPE_WITHOUT_DTYPE = auto()
    NO_OUTPUTS = auto()
    NO_ATTRIBUTE_VALUES = auto()
    NO_WORKING_INPUT = auto()
    RUNTIME_CRASHES = auto()  # ORT itself, in a function that the kernel calls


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


@dataclass(frozen=True)
class OpFuzzer:
    """Runs one op at a time, in a worker of its own."""

    runner: Runner
    functions: ShapeFunctions
    seed: int
    second_runner: Callable[[], Runner]

    @property
    def ort(self) -> OrtClient:
        return self.runner.ort

    @property
    def file(self) -> Source:
        """The library as ORT loads it."""
        return self.runner.file

    def run(self, op: Op, examples: Sequence[Example], look_for_faults: bool) -> OpRun:
        """Run each kernel. Without `look_for_faults`, only learn which parameters and ranks work."""

        def explore(run: KernelRun) -> None:
            run.survey()
            if look_for_faults:
                run.look_for_faults()

        return self._run(OpRun(op), examples, explore)

    def find_working_calls(self, op: Op, examples: Sequence[Example]) -> OpRun:
        """Find a working call for each kernel, and do no more."""
        return self._run(OpRun(op, IgnoredFaults()), examples, lambda _: None)

    def _run(self, result: OpRun, examples: Sequence[Example], explore: Callable[[KernelRun], None]) -> OpRun:
        op, values = result.op, join_private([example.private for example in examples])
        result.secrets, result.has_examples = (*op.secrets, *values.texts(op)), bool(examples)
        self.runner.api_use = ApiUse()
        for index, kernel in enumerate(op.kernels):
            if why := self._why_not(op, kernel, examples):
                result.skipped[index] = why
                continue
            if kernel.example is None and op.blocked and not examples:
                result.blocked[index] = op.blocked
                continue
            try:
                run = self._find_base(op, kernel, examples, values, result.confirmed)
                if run.base is None:
                    bug = self.runner.api_use.bug
                    reason = SkipReason.RUNTIME_CRASHES if bug else SkipReason.NO_WORKING_INPUT
                    result.skipped[index] = SkippedKernel(reason, str(bug or ""), run.closest)
                    continue
                result.runs[index] = run
                explore(run)
            except BlockedError as error:  # The faults that were found by then stand.
                result.blocked[index] = error.blocked
        result.api_use = self.runner.api_use
        return result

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
                result.runs[index] = run
        except BlockedError as error:
            result.blocked[index] = error.blocked
        result.api_use = self.runner.api_use
        return result, run

    def try_omission(self, op: Op, kernel: Kernel, node: Example) -> Examination | None:
        """Find out whether a node works although it leaves out optional values.

        The examination has a `result` if it does. If not, it is of a call that works with those values, made
        without them. Returns None if neither could be shown.
        """
        if self._why_not(op, kernel, [node]) or not (starts := node.templates(op, kernel)):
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

    def _why_not(self, op: Op, kernel: Kernel, examples: Sequence[Example]) -> SkippedKernel | None:
        """Say why no search for a working call can start, if that is so."""
        if why := self.why_not_runnable(op, kernel):
            return why
        if kernel.example is None and op.attributes and not examples and not op.blocked:
            return SkippedKernel(SkipReason.NO_ATTRIBUTE_VALUES)
        return None

    def why_not_runnable(self, op: Op, kernel: Kernel) -> SkippedKernel | None:
        """Say why a kernel can be run on no call, if that is known without trying."""
        ort = self.ort
        if not (usable := ort.usable_providers(self.runner.library)):
            return SkippedKernel(SkipReason.PLUGIN_UNUSABLE, ort.why_unusable(self.runner.library))
        if kernel.provider not in usable:
            return SkippedKernel(SkipReason.PROVIDER_MISSING, ort.name)
        if not op.name or not any(kernel is each for each in kernels.usable(op)):
            return SkippedKernel(SkipReason.UNREACHABLE)
        for kind in (*kernel.inputs, *kernel.outputs):
            if kind != ANY and not can_feed(kind):
                return SkippedKernel(SkipReason.TYPE_WITHOUT_DTYPE, kind)
        if not kernel.outputs:
            return SkippedKernel(SkipReason.NO_OUTPUTS)
        return None

    def _find_base(
        self,
        op: Op,
        kernel: Kernel,
        examples: Sequence[Example],
        values: PrivateValues,
        confirmed: ConfirmedFaults,
    ) -> KernelRun:
        """Look for a call that works: among the examples, and then by a search."""
        run, starts = self._start(op, kernel, confirmed), []
        for example in examples:
            if sample := example.sample(op, kernel):
                run.try_sample(
                    sample._replace(calls=[replace(call, private=values) for call in sample.calls])
                )
            starts += example.templates(op, kernel)
        starts += templates(op, kernel)
        starts = [each.with_call(replace(each.call, private=values)) for each in starts]
        if starts and not op.inputs and not op.attributes:  # There is nothing to make up.
            run.try_sample(Sample([starts[0].call], inputs_are_valid=True))
        if run.base is None and starts:
            run.search(starts)
        return run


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
        yield [OpFuzzer(runner, functions, seed, functools.cache(start_runner)) for runner in runners]


@contextmanager
def open_fuzzer(library: Library, timeout: float | None, seed: int) -> Iterator[OpFuzzer]:
    """Start a worker in which to run the kernels of a library that has no `obstacle`."""
    with open_fuzzers(library, timeout, seed, 1) as (fuzzer,):
        yield fuzzer


def count_workers(ops: Sequence[Op], spare: int = 0) -> int:
    """Choose how many of the ops run at once: one on each processor, and `spare` more."""
    if any(provider != CPU for op in ops for provider in op.providers):
        return 1  # They would share one device's memory.
    return max(min(system.count_processors() + spare, _MOST_WORKERS, len(ops)), 1)


def run_library(
    library: Library,
    options: ScanOptions,
    seed: int,
    afterwards: Callable[[OpFuzzer, OpRun], T],
    *,
    look_for_faults: bool,
    faulty: Collection[str | None] = (),
) -> list[tuple[OpRun, T]]:
    """Run all ops, and give their results in the library's order. `faulty` names ops that do not load.

    `afterwards` goes on with each op in the same worker, and its result is given too.
    """
    # A worker often waits for its caller. With many ops, using that time is worth the start of another.
    workers = count_workers(library.ops, spare=len(library.ops) >= _MANY_OPS)
    with open_fuzzers(library, options.timeout, seed, workers) as fuzzers:
        examples, left_out = find_examples(options, library, fuzzers[0].ort, seed)
        plain = [op for op in library.ops if op.qualified_name not in {*examples, *faulty}]
        twins = twins_among(plain, fuzzers[0].functions)

        def run(team: Sequence[OpFuzzer], op: Op) -> tuple[OpRun, T]:
            if op.qualified_name in faulty:
                has_errors = SkippedKernel(SkipReason.OP_HAS_ERRORS)
                result = OpRun(op, skipped=dict.fromkeys(range(len(op.kernels)), has_errors))
            else:
                result = team[0].run(op, examples.get(op.qualified_name, ()), look_for_faults)
            result.nodes_left_out = left_out[op.qualified_name]
            return result, afterwards(team[0], result)

        jobs = [op for op in library.ops if op.qualified_name not in twins]
        jobs.sort(key=lambda op: -len(op.inputs) - len(op.attributes))  # The last to start should be quick.
        done = run_jobs([[each] for each in fuzzers], jobs, run, f"Running {library.name}")
    results = {op.qualified_name: each for op, each in zip(jobs, done, strict=True)}
    shared = (results[twins.get(op.qualified_name, op.qualified_name)] for op in library.ops)
    return [(replace(result, op=op), more) for op, (result, more) in zip(library.ops, shared, strict=True)]


def twins_among(ops: Sequence[Op], live: LiveLibrary) -> Mapping[str, str]:
    """Map each op to the first that has the very same `OrtCustomOp`s, so that those are run only once."""
    if len({op.name for op in ops}) == len(ops):
        return {}
    same, found = live.twins(), {}
    first_named: dict[str, Op] = {}
    for op in ops:
        first = first_named.setdefault(op.name, op)
        ours, theirs = ([KernelId(o.domain, o.name, i) for i in range(len(o.kernels))] for o in (op, first))
        is_described_alike = op.attributes == first.attributes and op.tolerance == first.tolerance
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
