"""The trials of one constructor or shape function: running them, remembering them, and their budget."""

from ortintrospect import limits
from ortintrospect._process import KernelId, OpCallback, TrialOutcome, TypedAttributes
from ortintrospect._util import Blocked, encode
from ortintrospect._worker.search import nodes, snapshots
from ortintrospect._worker.search.nodes import Setting, TrialNode, Values
from ortintrospect._worker.search.snapshots import Position
from ortintrospect._worker.search.trials import Runner, RunTrial, Snapshot, Trial, TrialJournal
from ortintrospect.schema import Kernel
from ortintrospect.values import Tensor

Attempt = tuple[Values, Trial]

# A trial that takes long counts as several, so that the budget bounds the time without measuring it.
_CRASH_COST = 8
_OUT_OF_MEMORY_COST = 20
_HANG_COST = 400
_TRIALS_PER_ASK = 8  # are added to the budget for each new name and type that the code asks for
_ONE_OF_EACH_KIND = (
    *(("int", 1), ("ints", (1,)), ("float", 1.0), ("floats", (1.0,)), ("string", "a"), ("strings", ("a",))),
    ("tensor", Tensor("float", (1,), bytes(4))),
)


class OutOfTrialsError(Exception):
    """The budget of trials is spent."""


class Probe:
    """One function of one kernel, and all that its trials have shown so far."""

    def __init__(
        self,
        runner: Runner,
        name: KernelId,
        kernel: Kernel,
        function: OpCallback,
        examples: list[TypedAttributes],
        memory: int,
        shows_hashing: bool,
    ) -> None:
        self._runner, self._name, self._function, self._memory = runner, name, function, memory
        self.kernel = kernel
        self.shows_hashing = shows_hashing  # The library uses the shared C++ runtime, whose calls we see.
        self.is_shape_function = function is OpCallback.SHAPE_FUNCTION
        self.examples: list[Values] = [dict(example.items()) for example in examples]
        self._bare_node = nodes.generate(name, kernel, {})
        self.start_again(ignored=set())

    def start_again(self, ignored: set[Position]) -> None:
        """Forget all trials. Snapshots from here on leave out the `ignored` positions."""
        self._ignored = ignored
        self.history: list[Attempt] = []
        self.successes: list[Attempt] = []
        self.failures: list[Attempt] = []
        self.comparisons: list[tuple[Values, bytes, TrialJournal]] = []  # the observations that showed any
        self.kinds: dict[str, dict[str, None]] = {}  # of every attribute seen, in order
        self.blocked: Blocked | None = None  # the first call that confinement refused
        self.spent = 0
        self.allowed = limits.TRIALS
        self._known: dict[object, tuple[Trial, bool]] = {}  # with whether it has a snapshot
        self._observed: dict[object, Trial] = {}
        self._asks: set[tuple[str, tuple[str, ...]]] = set()
        self._journals: set[TrialJournal] = set()

    def run(self, values: Values, *, snapshot: bool = False, fill: int = 0) -> Trial:
        """Run a trial and add it to the history. Repeating one costs nothing.

        `fill` is the byte in uninitialised memory. Raises `OutOfTrialsError` once the budget is spent.
        """
        key = frozenset(values.items()), fill
        trial, has_snapshot = self._known.get(key, (None, False))
        if trial and (has_snapshot or not snapshot or not trial.ok):
            return trial
        trial = self._spend(self.request(values, fill=fill, snapshot=snapshot))
        self._known[key] = trial, snapshot or self.is_shape_function
        if not fill:
            self.history.append((values, trial))
            (self.successes if trial.ok else self.failures).append((values, trial))
        if trial.journal not in self._journals:
            self._note_asks(trial.journal, values)
        return trial

    def _note_asks(self, journal: TrialJournal, values: Values) -> None:
        self._journals.add(journal)
        new = [ask for ask in journal.asks.items() if ask not in self._asks]
        self._asks.update(new)
        untyped = [name for name, kinds in new if not kinds and name not in self.kinds]
        if len(self.kinds) < limits.ATTRIBUTES:
            self.allowed += _TRIALS_PER_ASK * len(new)
        for name, kinds in new:
            self.kinds.setdefault(name, {}).update(dict.fromkeys(kinds))
        # A shape function asks by name alone, and may read the value only if it has the right type.
        for name in untyped:
            for typed in _ONE_OF_EACH_KIND:
                if not self.kinds[name]:
                    self.run({**values, name: typed})

    def snapshot(self, values: Values, fill: int = 0) -> Snapshot | None:
        """Give the state that these values leave, or None if the code fails or is blocked."""
        trial = self.run(values, snapshot=True, fill=fill)
        return snapshots.of(trial) if trial.has_sound_state else None

    def observe(self, values: Values, watched: bytes = b"") -> Trial:
        """Run a trial that notes what `watched` is compared with or, without that, its call sites.

        It only suggests values, so it is not added to the history.
        """
        if (key := (frozenset(values.items()), watched)) not in self._observed:
            request = self.request(values, snapshot=not watched, call_sites=not watched, watched=watched)
            self._observed[key] = trial = self._spend(request)
            if watched and trial.journal.subjects("compared"):
                self.comparisons.append((values, watched, trial.journal))
        return self._observed[key]

    def withhold(self, values: Values, name: str) -> Trial:
        """Run a trial in which the number `name` is written to the out-parameter, but said to be absent.

        ORT never does that, so it is not added to the history.
        """
        node = self.node(values)._replace(withheld=encode(name))
        return self._spend(RunTrial(self._name, self._function, node, snapshot=True, memory=self._memory))

    def check_repeatable(self, values: Values) -> None:
        """Run a trial again. If the code keeps state between calls, give each later one a new process."""
        before, again = self.run(values), self._spend(self.request(values))
        if (before.outcome, before.journal.asks) != (again.outcome, again.journal.asks):
            self._runner.isolate()

    def find_ticks(self) -> set[Position]:
        """Find what has changed in the kernel since its first snapshot, yet does not change in each trial.

        That is a slow clock, or what was seeded with one.
        """
        values, first = next((each for each in self.successes if each[1].snapshot), ({}, None))
        if first is None:
            return set()
        request = self.request(values, snapshot=True)
        if not (last := self._runner.run(request)).ok or last.snapshot == first.snapshot:
            return set()
        noise = snapshots.noise(last.snapshot, self._runner.run(request).snapshot)
        return snapshots.differences(first.snapshot, last.snapshot) - noise

    def settings_read(self, trial: Trial) -> dict[Setting, str]:
        """Give the settings that the trial read, each with its kind, also where it asked by name alone."""
        read = trial.journal.settings_read.items()
        return {name: kind or self.first_kind(name) for name, kind in read}

    def kinds_of(self, name: Setting) -> list[str]:
        """List the types that an attribute was asked for with. Another setting has none."""
        return list(self.kinds.get(name, ())) if isinstance(name, str) else []

    def first_kind(self, name: Setting) -> str:
        """Give the type that an attribute was first asked for with, or `int` if it had none."""
        return next(iter(self.kinds_of(name)), "int")

    def node(self, values: Values) -> TrialNode:
        attributes = nodes.raw_attributes(values)
        if len(attributes) < len(values):
            return nodes.generate(self._name, self.kernel, values)
        domain, op_type, since, _, inputs, outputs, constants, *_ = self._bare_node  # Most differ only so.
        return TrialNode(domain, op_type, since, attributes, inputs, outputs, constants)

    def request(
        self,
        values: Values,
        *,
        fill: int = 0,
        snapshot: bool = False,
        call_sites: bool = False,
        watched: bytes = b"",
    ) -> RunTrial:
        node = self.node(values)
        return RunTrial(self._name, self._function, node, fill, snapshot, call_sites, watched, self._memory)

    def _spend(self, request: RunTrial) -> Trial:
        """Run a trial, and charge it to the budget."""
        if self.spent >= self.allowed:
            raise OutOfTrialsError
        trial = self._runner.run(request)
        if self._ignored:
            trial = trial._replace(snapshot=snapshots.without_positions(trial.snapshot, self._ignored))
        self.spent += _cost(trial)
        if trial.blocked and self.history:
            _, first = self.history[0]
            if not (first.ok and first.blocked):  # `ChildRunner` then replaces its process, as after a crash.
                self.spent += _CRASH_COST
        self.blocked = self.blocked or trial.blocked
        return trial


def _cost(trial: Trial) -> int:
    if trial.ok:
        return 1
    if trial.outcome is TrialOutcome.HUNG:
        return _HANG_COST
    if trial.ran_out_of_memory:
        return _OUT_OF_MEMORY_COST
    return _CRASH_COST if trial.outcome is TrialOutcome.CRASHED else 1
