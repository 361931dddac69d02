"""One constructor or shape function being searched: its trials so far, and what is left of its budget."""

from ortintrospect import limits
from ortintrospect._process import (
    Attributes,
    KernelId,
    OpCallback,
    RawTensor,
    RunTrial,
    TrialNode,
    TrialOutcome,
)
from ortintrospect._util import Blocked, encode
from ortintrospect._worker.search import nodes
from ortintrospect._worker.search.nodes import Setting, Values
from ortintrospect._worker.search.runners import Runner
from ortintrospect._worker.search.trials import Record, Trial
from ortintrospect.schema import Kernel

# Trials that take long count as several, so that the budget bounds the time without measuring it.
_CRASH_COST = 8
_EXHAUSTION_COST = 20
_HANG_COST = 400
_FOR_EACH_QUESTION = 8  # more trials
_ONE_OF_EACH = (
    *(("int", 1), ("ints", (1,)), ("float", 1.0), ("floats", (1.0,)), ("string", "a"), ("strings", ("a",))),
    ("tensor", RawTensor(nodes.FLOAT, (1,), bytes(4))),
)


class OutOfTrialsError(Exception):
    """The allowance is spent."""


class Probe:
    def __init__(
        self,
        runner: Runner,
        name: KernelId,
        kernel: Kernel,
        function: OpCallback,
        examples: list[Attributes],
        memory: int,
        shows_hashing: bool,
    ) -> None:
        self._runner, self._name, self._kernel, self._function = runner, name, kernel, function
        self._memory = memory
        self.shows_hashing = shows_hashing  # The library uses the shared C++ runtime, whose calls we see.
        self.is_shape_function = function is OpCallback.SHAPE_FUNCTION
        self.examples: list[Values] = [dict(example.items()) for example in examples]
        self.history: list[tuple[Values, Trial]] = []
        self.successes: list[tuple[Values, Trial]] = []
        self.failures: list[tuple[Values, Trial]] = []
        self.comparisons: list[tuple[Values, bytes, Record]] = []  # the observations that showed any
        self.kinds: dict[str, dict[str, None]] = {}  # of every attribute seen, in order
        self.blocked: Blocked | None = None  # the first call that confinement refused
        self.spent = 0
        self.allowed = limits.TRIALS
        self._known: dict[object, tuple[Trial, bool]] = {}
        self._observed: dict[object, Trial] = {}
        self._plain = nodes.made_up(name, kernel, {})
        self._asks: set[object] = set()
        self._records: set[object] = set()

    def run(self, values: Values, *, snapshot: bool = False, fill: int = 0) -> Trial:
        """`fill` is the byte in uninitialised memory. A trial that was made before costs nothing."""
        key = frozenset(values.items()), fill
        trial, has_snapshot = self._known.get(key, (None, False))
        if trial and (has_snapshot or not snapshot or not trial.ok):
            return trial
        trial = self._attempt(self.request(values, fill=fill, snapshot=snapshot))
        self._known[key] = trial, snapshot or self.is_shape_function
        if not fill:
            self.history.append((values, trial))
            (self.successes if trial.ok else self.failures).append((values, trial))
        if trial.record not in self._records:
            self._records.add(trial.record)
            new = [ask for ask in trial.record.asks.items() if ask not in self._asks]
            self._asks.update(new)
            untyped = [name for name, kinds in new if not kinds and name not in self.kinds]
            if len(self.kinds) < limits.ATTRIBUTES:
                self.allowed += _FOR_EACH_QUESTION * len(new)
            for name, kinds in new:
                self.kinds.setdefault(name, {}).update(dict.fromkeys(kinds))
            for name in untyped:
                self._find_kind(name, values)
        return trial

    def observe(self, values: Values, watched: bytes = b"") -> Trial:
        """A trial that leaves clues, or else notes what `watched` is compared with. It is no evidence."""
        if (key := (frozenset(values.items()), watched)) not in self._observed:
            request = self.request(values, snapshot=not watched, clues=not watched, watched=watched)
            self._observed[key] = trial = self._attempt(request)
            if watched and trial.record.subjects("compared"):
                self.comparisons.append((values, watched, trial.record))
        return self._observed[key]

    def withhold(self, values: Values, name: str) -> Trial:
        """A trial in which the number `name` reaches the code, with an error. It is no evidence."""
        node = self.request(values).node._replace(withheld=encode(name))
        return self._attempt(RunTrial(self._name, self._function, node, snapshot=True, memory=self._memory))

    def wanted(self, trial: Trial) -> dict[Setting, str]:
        """What can be varied after `trial`, each with its kind."""
        wanted = trial.record.wanted.items()
        return {name: kind or next(iter(self.kinds_of(name)), "int") for name, kind in wanted}

    def has_the_inputs_of(self, other: "Probe") -> bool:
        return (
            self._kernel.inputs,
            self._kernel.outputs,
            self._kernel.input_options,
            self._kernel.output_options,
            self._kernel.variadic_input,
            self._kernel.variadic_output,
        ) == (
            other._kernel.inputs,
            other._kernel.outputs,
            other._kernel.input_options,
            other._kernel.output_options,
            other._kernel.variadic_input,
            other._kernel.variadic_output,
        )

    def kinds_of(self, name: Setting) -> list[str]:
        return list(self.kinds.get(name, ())) if isinstance(name, str) else []

    def _find_kind(self, name: str, values: Values) -> None:
        """A shape function asks by name alone, and may read the value only if it has the right type."""
        for given in _ONE_OF_EACH:
            if not self.kinds[name]:
                self.run({**values, name: given})

    def check_repeatable(self, values: Values) -> None:
        """Code that keeps state between calls gets a new process for each trial from here on."""
        before, again = self.run(values), self._attempt(self.request(values))
        if (before.outcome, before.record.asks) != (again.outcome, again.record.asks):
            self._runner.isolate()

    def _attempt(self, request: RunTrial) -> Trial:
        if self.spent >= self.allowed:
            raise OutOfTrialsError
        trial = self._runner.run(request)
        self.spent += _cost(trial)
        if trial.blocked and self.history:
            _, first = self.history[0]
            if not (first.ok and first.blocked):  # `ChildRunner` then replaces its process, as after a crash.
                self.spent += _CRASH_COST
        self.blocked = self.blocked or trial.blocked
        return trial

    def request(
        self,
        values: Values,
        *,
        fill: int = 0,
        snapshot: bool = False,
        clues: bool = False,
        watched: bytes = b"",
    ) -> RunTrial:
        attributes = nodes.attributes(values)
        if len(attributes) == len(values):  # the common case, which is worth the shortcut
            domain, op_type, since, _, inputs, outputs, constants, *_ = self._plain
            node = TrialNode(domain, op_type, since, attributes, inputs, outputs, constants)
        else:
            node = nodes.made_up(self._name, self._kernel, values)
        return RunTrial(self._name, self._function, node, fill, snapshot, clues, watched, self._memory)


def _cost(trial: Trial) -> int:
    if trial.ok:
        return 1
    if trial.outcome is TrialOutcome.HUNG:
        return _HANG_COST
    if trial.ran_out_of_memory:
        return _EXHAUSTION_COST
    return _CRASH_COST if trial.outcome is TrialOutcome.CRASHED else 1
