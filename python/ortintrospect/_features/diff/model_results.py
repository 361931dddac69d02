"""`diff --model`: running one model with the old libraries and with the new ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from ortintrospect._features.diff.affected import Change
from ortintrospect._features.diff.options import Comparing
from ortintrospect._fuzz import (
    Doubt,
    FailureSearch,
    GivenInputs,
    ModelComparison,
    Verdict,
    describe_divergence,
    describe_doubts,
    failure_of,
    is_edge,
    model_script,
    other_values,
    read_inputs,
    starting_inputs,
)
from ortintrospect._lint import Collector, diff_rules as rules
from ortintrospect._model import Model, with_sizes
from ortintrospect._process import Feeds, Observation
from ortintrospect._runtime import (
    ModelRunner,
    OrtClient,
    OrtFailure,
    cannot_make,
    installed_runtime,
    locate,
    obstacle,
)
from ortintrospect._scan import ScanOptions
from ortintrospect._semantics import Providers
from ortintrospect._util import BlockedError, Permissions, count, hide, some
from ortintrospect.findings import Check, Rule, SkippedCheck
from ortintrospect.library import Library
from ortintrospect.schema import CPU

_SILENT = (rules.DEFAULT_CHANGED, rules.ATTRIBUTE_REMOVED)  # These errors do not keep a model from loading.
_SHORTEST_SECRET = 8  # characters. A shorter text in an attribute is a word like "linear".
# Other values may take so many times as long as the first run. A huge integer can ask for endless work.
_SLOWDOWN, _LEAST_SECONDS = 20, 2.0


def compare_on_model(
    model: Model,
    old: Sequence[Library],
    new: Sequence[Library],
    changes: Sequence[Change],
    options: ScanOptions,
    how: Comparing,
    report: Collector,
) -> list[Change]:
    """Give the `changes` that affect the model as its runs settle them, and the changes of its results."""
    model = with_sizes(model, how.dims)
    given = read_inputs(model, how.inputs)
    if reason := "--static runs no kernel" if how.static else _why_not_run(model, old, new, given):
        report.skip(Check.RESULTS, reason)
        return list(changes)
    permissions = None
    if any(value.name not in given.arrays for value in model.inputs):
        own = (library.source.permissions for library in (*old, *new) if library.source)
        permissions = reduce(Permissions.joined, own, options.permissions)
    with OrtClient(options.timeout, will_fence=True) as first, OrtClient(options.timeout) as second:
        sides = (first, old), (second, new)
        for ort, _ in sides:  # They import ORT at the same time.
            ort.start()
        if not first.works:
            reason = "ONNX Runtime does not work"
        if reason := reason or first.first_obstacle((*old, *new), ()):
            report.skip(Check.RESULTS, reason)
            return list(changes)
        before, after = (
            ModelRunner.of(ort, model, side, _providers(model, side, ort), permissions)._replace(
                optimised=True
            )
            for ort, side in sides
        )
        _skip_other_providers(model, new, after.providers, report)
        runs = _ModelRuns(before, after, old, new, given, how, report)
        is_refusal_known = any(each.severity == "error" and each.rule not in _SILENT for each in changes)
        runs.compare(is_refusal_known=is_refusal_known)
    return [*map(runs.settled, changes), *runs.changes.values()]


def _why_not_run(
    model: Model, old: Sequence[Library], new: Sequence[Library], given: GivenInputs
) -> str | None:
    """Say why the model cannot be run, if that is known without ORT."""
    for name, side in (("old", old), ("new", new)):
        for library in side:
            if why := obstacle(library):
                return f"the {name} {library.name} {why}"
    if not installed_runtime.is_installed():
        return "ONNX Runtime is not installed (pip install onnxruntime)"
    if odd := [str(value) for value in model.inputs if value.name not in given.arrays and cannot_make(value)]:
        return f"no input can be made up for {some(odd)}"
    return None


def _providers(model: Model, libraries: Sequence[Library], ort: OrtClient) -> Providers:
    """Choose a side's providers: its plugins', those of the ops without a kernel for the CPU, and the CPU."""
    names = [name for library in libraries for name in ort.providers_with_devices(library)[:1]]
    for op in (op for library in libraries for op in library.ops if model.uses(op)):
        if CPU not in op.providers:
            names += [name for name in op.providers if name in ort.build.providers][:1]
    return {name: {} for name in (*names, CPU)}


def _skip_other_providers(
    model: Model, new: Sequence[Library], session: Providers, report: Collector
) -> None:
    """Say which of the ops in the model have kernels for a provider that its session does not have."""
    used = [op for library in new for op in library.ops if model.uses(op)]
    for name in dict.fromkeys(name for op in used for name in op.providers if name not in session):
        ops = [op.qualified_name for op in used if name in op.providers]
        reason = "the model runs without it; `diff` without --model compares each kernel"
        report.skip(Check.RESULTS, reason, what=f"the results of {some(ops)} on {name}", ops=ops)


class _ModelRuns:
    """Runs the model with both sides, on one set of inputs after another, and collects the `changes`."""

    def __init__(
        self,
        before: ModelRunner,
        after: ModelRunner,
        old: Sequence[Library],
        new: Sequence[Library],
        given: GivenInputs,
        how: Comparing,
        report: Collector,
    ) -> None:
        self._before, self._after, self._old, self._new = before, after, old, new
        self._model, self._graph = before.model, before.model.graph
        self._given, self._seed, self._report = given, how.seed, report
        self._custom = {(op.domain, op.name) for library in (*old, *new) for op in library.ops}
        bounds = {op.qualified_name: op.tolerance.over(how.tolerance) for each in new for op in each.ops}
        holders = {index: ops for index in range(len(self._graph.nodes)) if (ops := self._ops_in(index))}
        suspects = {
            index: bounds.get(ops[0], how.tolerance) if len(ops) == 1 else how.tolerance
            for index, ops in holders.items()
        }
        self._comparison = ModelComparison(before, after, how.tolerance, suspects)
        texts = (text for text in self._model.custom_texts() if len(text) >= _SHORTEST_SECRET)
        self._secrets = [*given.texts, *texts]
        report.secrets += self._secrets
        self.changes: dict[Rule, Change] = {}  # the first of each rule, or the first error
        self._compared = 0  # sets of inputs
        self._doubts: dict[str, Doubt] = {}
        self._is_complete = True  # All that the old build ran was compared.

    def compare(self, *, is_refusal_known: bool) -> None:
        """Make all runs. With `is_refusal_known`, a change already says why the model may not load."""
        try:
            if self._loads(is_refusal_known):
                self._try_inputs()
        except BlockedError as error:
            self._skip(error.cause)
        for outputs, reason in describe_doubts(self._doubts, self._model, "the old build"):
            self._skip(reason, f"the results for {outputs}")
        if self._compared:
            made = [value.name for value in self._model.inputs if value.name not in self._given.arrays]
            sets = f"{count(self._compared, 'set')} of inputs"
            source = f", with made-up values for {some(made)}" if made else ""
            self._report.done(
                f"the results of {self._model.name} in {self._before.ort.name}, on {sets}{source}"
            )

    def settled(self, change: Change) -> Change:
        """Lower a changed default to a warning, if all its nodes have run and gave the same results."""
        # A node in a subgraph may not have run.
        labels = set(map(self._graph.label, range(len(self._graph.nodes))))
        if change.rule is not rules.DEFAULT_CHANGED or not labels.issuperset(change.nodes):
            return change
        has_changed = any(each.rule is not rules.CALL_WORKS for each in self.changes.values())
        if has_changed or not (self._compared and self._is_complete):
            return change
        message = f"{change.message} In the runs of this model they do not, but other inputs may tell."
        return replace(change, message=message, lowered_to="warning", about=change.attribute)

    @property
    def _has_error(self) -> bool:
        return any(change.severity == "error" for change in self.changes.values())

    def _loads(self, is_refusal_known: bool) -> bool:
        """Load the model with both sides, and report a side that fails."""
        was, now = (self._comparison.open(way) for way in (self._before, self._after))
        if was:
            self._skip(f"with the old build, loading the model {self._words(was)}")
        elif now and (is_refusal_known or now.is_out_of_memory):
            self._skip(f"with the new build, loading the model {self._words(now)}")
        elif now:
            message = f"Loading the model worked with the old build, and now {self._words(now)}."
            self._add(Change(rules.CALL_FAILS, message), self._comparison.first_refused())
            self._skip("the model does not load with the new build")
        return not (was or now)

    def _try_inputs(self) -> None:
        """Try each starting set of inputs, and then other values in the first that the old build runs."""
        starts = starting_inputs(self._model.inputs, self._given.arrays, self._seed)
        results = [self._try(feeds) for feeds in starts]
        ran = [
            (feeds, seen)
            for feeds, seen in zip(starts, results, strict=True)
            if isinstance(seen, Observation)
        ]
        made = [name for name in starts[0] if name not in self._given.arrays]
        if not ran:
            assert isinstance(results[0], OrtFailure)
            start_of_line = "no made-up input fits (try --input). On" if made else "on"
            self._skip(
                f"{start_of_line} {self._given.describe(starts[0])}, the old build {self._words(results[0])}"
            )
            return
        start, first = ran[0]
        for feeds in other_values(start, made):
            if self._has_error:
                break
            self._try(feeds, _LEAST_SECONDS + _SLOWDOWN * first.seconds)

    def _try(self, feeds: Feeds, seconds: float | None = None) -> Observation | OrtFailure:
        """Compare the two sides on one set of inputs. Returns the old side's run, without its outputs."""
        was = self._comparison.run(self._before, feeds, seconds=seconds)
        if isinstance(was, OrtFailure):
            # Few models take all that is made up, so only a starting set is worth a run of the new side.
            if seconds is None and failure_of(was) and not (was.timed_out or was.is_out_of_memory):
                self._try_refused(feeds, was)
            return was
        if not self._has_error:
            self._compare_with(feeds, was)
        return replace(was, outputs=None)

    def _try_refused(self, feeds: Feeds, was: OrtFailure) -> None:
        if isinstance(self._comparison.run(self._after, feeds), Observation):
            message = (
                f"On {self._given.describe(feeds)}, the model now runs. The old build {self._words(was)}."
            )
            self._add(Change(rules.CALL_WORKS, message), None)

    def _compare_with(self, feeds: Feeds, was: Observation) -> None:
        now = self._comparison.run(self._after, feeds)
        if isinstance(now, OrtFailure) and (now.is_out_of_memory or not failure_of(now)):
            self._skip(f"on some inputs, the new build {self._words(now)}")
        elif isinstance(now, OrtFailure):
            self._report_failure(feeds, now)
        elif was.outputs is None or now.outputs is None:
            self._skip("the outputs are too large")
        else:
            verdict = self._comparison.compare(feeds, was.outputs, now.outputs)
            self._compared += bool(verdict.divergence) or len(verdict.doubts) < len(was.outputs)
            self._doubts.update(verdict.doubts)
            if verdict.divergence:
                self._report_difference(feeds, verdict)

    def _report_difference(self, feeds: Feeds, verdict: Verdict) -> None:
        assert verdict.divergence
        index, _, found = verdict.divergence
        difference = describe_divergence(verdict, self._model, self._given, "the old build gives")
        is_mild = is_edge(feeds, self._given.arrays) or found.is_on_non_finite or not verdict.moved
        change = Change(
            rules.RESULT_CHANGED,
            f"On {self._given.describe(feeds)}, {difference}",
            lowered_to="warning" if is_mild else None,
            reproduction=self._script(feeds, verdict),
        )
        self._add(change, index)

    def _report_failure(self, feeds: Feeds, failure: OrtFailure) -> None:
        blame = FailureSearch(self._after._replace(optimised=None), self._custom).blame(feeds, failure)
        self._comparison.forget_sessions()
        place = "the model" if blame.node is None else f"node {self._graph.label(blame.node)}"
        if blame.node is not None and not self._comparison.is_steady(blame.node, feeds):
            self._skip(f"on some inputs, the old build has a memory fault in {place}")
            return
        what = self._words(blame.refusal or failure)
        if failure.ending and (code := locate(failure.ending, [file.path for file in self._after.files])):
            what += f" in {code}"
        change = Change(
            rules.CALL_FAILS,
            f"On {self._given.describe(feeds)}, {place} ran with the old build, and now {what}.",
            lowered_to="warning" if is_edge(feeds, self._given.arrays) else None,
            reproduction=self._script(feeds, None),
        )
        self._compared += 1
        self._add(change, blame.node)

    def _add(self, change: Change, index: int | None) -> None:
        """Keep a change with its node, its op and its library, unless one as bad is known."""
        ops = [] if index is None else self._ops_in(index)
        owners = [each.name for each in self._new if any(op.qualified_name in ops for op in each.ops)]
        change = replace(
            change,
            op=ops[0] if len(ops) == 1 else None,
            library=(owners or [self._new[0].name])[0],
            nodes=() if index is None else (self._graph.label(index),),
        )
        if change.rule not in self.changes or change.severity == "error":
            self.changes[change.rule] = change

    def _ops_in(self, index: int) -> list[str]:
        """List the libraries' ops that a node of the main graph is or holds."""
        nodes = self._model.nodes_within(self._graph.nodes[index])
        return list(dict.fromkeys(n.qualified_name for n in nodes if (n.domain, n.op_type) in self._custom))

    def _script(self, feeds: Feeds, verdict: Verdict | None) -> str | None:
        before, after = (
            way._replace(files=[each.source._replace(entry=each.entry) for each in side if each.source])
            for way, side in ((self._before, self._old), (self._after, self._new))
        )
        return model_script(before, after, feeds, self._given, verdict)

    def _words(self, failure: OrtFailure) -> str:
        """Describe a failure as the end of a sentence, without private texts and without a full stop."""
        text = f"fails: {failure.error.text_within_node}" if failure.error.nodes else str(failure)
        return hide(text, self._secrets).rstrip(".")

    def _skip(self, reason: str, what: str | None = None) -> None:
        self._is_complete = False
        if SkippedCheck(Check.RESULTS, reason, what) not in self._report.skipped_checks:
            self._report.skip(Check.RESULTS, reason, what=what)
