"""`check --run`: running a model that loads, and finding the node that fails."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from ortintrospect import limits
from ortintrospect._analysis import producers_first, shapes_conflict
from ortintrospect._features.check.model_results import ResultCheck
from ortintrospect._fuzz import Blame, FailureSearch, GivenInputs, failure_of
from ortintrospect._lint import Collector, check_rules as rules
from ortintrospect._model import Node, ValueInfo, with_ancestors
from ortintrospect._process import Array, Cut, Feeds, Observation
from ortintrospect._runtime import (
    ModelRunner,
    OpenAxes,
    OrtFailure,
    bound_sizes,
    cannot_make,
    generate_inputs,
    independent_axes,
    locate,
    not_finite,
)
from ortintrospect._util import (
    BlockedError,
    count,
    hide,
    last_words,
    some,
)
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Finding, Report, SkippedCheck
from ortintrospect.library import Library
from ortintrospect.values import TensorType, Tolerance

_TAKE_ANY_SIZE = (
    "The model declares that dimension open. Make the node take any size, as -1 does in a Reshape, or declare"
    " the size that works."
)
_KERNEL_OR_MODEL = "Correct or remove the declared shape or, if that is right, correct the kernel."
_OPTIMISE_LESS = "Lower the session's `graph_optimization_level`, or change the nodes that are optimised."


def run_model(
    runner: ModelRunner,
    libraries: Sequence[Library],
    started: Sequence[str],
    given: GivenInputs,
    seed: int,
    tolerance: Tolerance,
) -> Report:
    """Run a model that loads with the `started` providers, and compare its results."""
    run = _ModelRun(runner, libraries, given)
    try:
        ran = run.try_inputs(seed)
    except BlockedError as error:
        return Report(skipped_checks=(SkippedCheck(Check.RUN_MODEL, error.cause),))
    if ran:
        sources = [each.source._replace(entry=each.entry) for each in libraries if each.source]
        ResultCheck(runner, sources, given, tolerance, run.report).compare(ran, started)
    run.report.secrets += given.texts
    return run.report.report()


class _ModelRun:
    """Runs one model, and names the nodes that fail or give another shape than is declared."""

    def __init__(self, runner: ModelRunner, libraries: Sequence[Library], given: GivenInputs) -> None:
        self._runner, self._model, self._graph = runner, runner.model, runner.model.graph
        self._order = list(producers_first(self._graph) or ())
        self._custom = {(op.domain, op.name) for library in libraries for op in library.ops}
        self._given, self._search = given, FailureSearch(runner, self._custom)
        self.report = Collector()
        self._blamed: dict[Hashable, Blame] = {}
        self._first_result: tuple[Feeds, Observation] | None = None  # of the whole model

    def try_inputs(self, seed: int) -> Sequence[Feeds]:
        """Run the model with each variant of the inputs that are not given. Returns the feeds that ran."""
        given = self._given.arrays
        missing = [value for value in self._model.inputs if value.name not in given]
        if odd := [str(value) for value in missing if cannot_make(value)]:
            self._skip(Check.RUN_MODEL, f"no input can be made up for {some(odd)}")
            return []
        made = generate_inputs(self._model.inputs, given, seed)
        results = [self._try(feeds) for feeds in made.variants]
        ran = [feeds for feeds, (failure, _) in zip(made.variants, results, strict=True) if failure is None]
        findings: dict[Hashable, Finding] = {}
        excused = []  # A kernel is right to refuse generated inputs that do not fit.
        for feeds, (failure, found) in zip(made.variants, results, strict=True):
            for finding in found:
                has_failed = finding.rule == rules.RUN_FAILS.id
                has_crashed = has_failed and failure is not None and failure.ending is not None
                if has_failed and not has_crashed and missing and (ran or not made.inputs_are_valid):
                    excused.append((feeds, finding))
                    continue
                is_everywhere = all(_key(finding) in map(_key, others) for _, others in results)
                is_proven = not missing or (has_crashed and made.inputs_are_valid and is_everywhere)
                if is_proven and not _is_about_an_output(finding):
                    finding = replace(finding, severity="error")
                findings.setdefault(_key(finding), finding)
        dimensions = independent_axes(self._model.inputs, given) if excused else []
        ran = ran or self._runs_at_size_one(dimensions, made.variants[-1])
        for axes in dimensions if ran else ():
            if fixed := self._fixed_size(axes, ran, [feeds for feeds, _ in excused]):
                findings.setdefault(_key(fixed), fixed)
        self.report.add(*findings.values(), *self._outputs_not_finite(are_own_inputs=not missing))
        if ran:
            source = f", with made-up values for {some(value.name for value in missing)}" if missing else ""
            self.report.done(
                f"{self._runner.ort.name} runs the model on {self._given.describe(ran[0])}{source}"
            )
            if unreported := [finding for _, finding in excused if _key(finding) not in findings]:
                reason = f"they may not fit (try --input). {unreported[0].message}"
                self._skip(Check.RUN_MODEL, reason, "running the model on other made-up inputs")
        elif excused:
            self._skip(Check.RUN_MODEL, f"no made-up input fits (try --input). {excused[0][1].message}")
        return ran

    def _runs_at_size_one(self, dimensions: Sequence[OpenAxes], largest: Feeds) -> list[dict[str, Array]]:
        """Try a batch of 1 beside large other sizes, which no variant has. Returns the feeds if they run."""
        if not dimensions:
            return []
        feeds = dimensions[0].resized(largest, 1)
        return [feeds] if self._failure(feeds) is None else []

    def _fixed_size(self, axes: OpenAxes, ran: Sequence[Feeds], refused: Sequence[Feeds]) -> Finding | None:
        """Find that the model refuses a size of an open dimension, whatever the values and the other sizes.

        A batch should take every size. Another dimension may have a least or a greatest one, so it must work
        at one size only, below one that is refused.
        """
        working = {axes.size_in(feeds) for feeds in ran}
        sizes = sorted({axes.size_in(feeds) for feeds in refused} - working)
        if not axes.is_batch:
            is_fixed = len(working) == 1 and max(sizes, default=0) > max(working)
            sizes = [2 * max(working)] if is_fixed else []
        for size in sizes:
            feeds = axes.resized(ran[0], size)
            failure = self._failure(feeds)
            if failure is None or failure.is_out_of_memory:
                continue
            # An index that was in range may not be at this size, so the other values are tried too.
            if all(self._failure(axes.resized(other, size)) for other in ran[1:]):
                blame = self._search.blame(feeds, failure)
                finding = self._finding(feeds, failure, blame)
                message = f"{finding.message} It runs on {self._given.describe(ran[0])}."
                remedy = finding.remedy if blame.is_optimiser or failure.ending else _TAKE_ANY_SIZE
                return replace(finding, message=message, remedy=remedy)
        return None

    def _outputs_not_finite(self, *, are_own_inputs: bool) -> Iterator[Finding]:
        """Find the outputs of the first run that worked which hold NaN, or nothing but infinities.

        Some infinities are usual, as in a mask.
        """
        if self._first_result is None:
            return
        feeds, seen = self._first_result
        if any(any(not_finite(array, None)) for array in feeds.values()):
            return
        if seen.outputs is None:
            self._skip(Check.RUN_MODEL, "they are too large", "whether the outputs are finite")
            return
        for value, array in zip(self._graph.outputs, seen.outputs, strict=False):
            if array is None or not array.size:
                continue
            try:
                nans, infinities = not_finite(array, value.type)
            except InputError as error:
                self._skip(Check.RUN_MODEL, error.cause, f"whether {value.name} is finite")
                continue
            if not nans and infinities < array.size:
                continue
            what = "is all NaN" if nans else "is all infinite"
            if 0 < nans < array.size:
                what = f"has NaN in {nans:,} of its {array.size:,} elements"
            index = self._graph.producers.get(value.name)
            finding = rules.NOT_FINITE.finding(
                f"On {self._given.describe(feeds)}, the output {value.name} {what}.",
                subject=self._model.name,
                nodes=() if index is None else (self._graph.label(index),),
                remedy="Look for a division by zero, an overflow or a bad weight."
                if are_own_inputs
                else None,
            )
            yield replace(finding, severity="warning") if are_own_inputs else finding

    def _skip(self, check: Check, reason: str | None = None, what: str | None = None) -> None:
        """Note a skipped check once, although each variant of the inputs may come to it."""
        if SkippedCheck(check, reason, what) not in self.report.skipped_checks:
            self.report.skip(check, reason, what=what)

    def _try(self, feeds: Feeds) -> tuple[OrtFailure | None, list[Finding]]:
        """Run the model once. Returns its failure, if any, and the findings."""
        seen = self._run(feeds)
        if (failure := failure_of(seen)) is None:
            return None, [*self._wrong_shapes(feeds, self._order), *self._wrong_outputs(feeds, seen)]
        if failure.is_out_of_memory:
            self._skip(
                Check.RUN_MODEL,
                "it passes our cap on memory",
                f"running the model on {self._given.describe(feeds)}",
            )
            return failure, []
        kind = failure.ending.trace.frames[:8] if failure.ending else failure.message
        if (key := repr(kind)) not in self._blamed:
            self._blamed[key] = self._search.blame(feeds, failure)
        blame = self._blamed[key]
        before = self._order if blame.node is None else self._order[: self._order.index(blame.node)]
        return failure, [self._finding(feeds, failure, blame), *self._wrong_shapes(feeds, before)]

    def _failure(self, feeds: Feeds) -> OrtFailure | None:
        return failure_of(self._run(feeds))

    def _run(self, feeds: Feeds) -> Observation | OrtFailure:
        wants_outputs = self._first_result is None
        seen = self._runner.run(feeds, None, limits.COMPARED_BYTES if wants_outputs else 0)
        if wants_outputs and isinstance(seen, Observation):
            self._first_result = feeds, seen
        return seen

    def _finding(self, feeds: Feeds, failure: OrtFailure, blame: Blame) -> Finding:
        failure, index = blame.refusal or failure, blame.node
        place = failure.ending and locate(failure.ending, [file.path for file in self._runner.files])
        remedy = self._remedy(failure)
        if failure.ending is None:
            # Further names in the message are those of nodes inside this one.
            what = f"fails: {failure.error.text if index is None else failure.error.text_within_node}"
        elif bug := failure.runtime_bug:
            what, place = f"{failure} The kernel is not at fault.", None
            remedy = (
                f"Use ONNX Runtime 1.{bug.fixed_in} or later, or a kernel that does without {bug.function}."
            )
        else:
            where = f" in {place}" if place else ""
            what = f"{str(failure).rstrip('.')}{where}.{last_words(failure.printed)}"
        what = hide(what, self._given.texts)
        if blame.is_optimiser:
            message = f"On {self._given.describe(feeds)}, the run {what} It runs without optimisations."
            return rules.RUN_FAILS.finding(message, subject=self._model.name, remedy=_OPTIMISE_LESS)
        if index is None:
            is_onnx = self._model.format == "onnx"
            why = "No single node was found to cause it" if is_onnx else "The .onnx model would show the node"
            message = f"On {self._given.describe(feeds)}, the run {what} {why}."
            finding = rules.RUN_FAILS.finding(message, subject=self._model.name, remedy=remedy)
        else:
            label, op = self._graph.label(index), self._graph.nodes[index].qualified_name
            message = f"On {self._given.describe(feeds)}, node {label} {what}"
            finding = rules.RUN_FAILS.finding(
                message, op=op, subject=self._model.name, nodes=(label,), remedy=remedy
            )
        finding = replace(finding, is_crash=failure.ending is not None)
        return finding.at(*place.source) if place else finding

    def _remedy(self, failure: OrtFailure) -> str | None:
        """Choose the fix for a failed run. The rule's own is for one that made-up inputs may explain."""
        if failure.timed_out:
            return "If it is only slow, raise `--timeout`."
        if self._runner.permissions is not None:  # Only a run on made-up inputs is confined.
            return None
        if failure.ending:
            return "Correct the kernel, which must refuse the inputs that it cannot take."
        return "Correct what the message names, in the inputs or in the model."

    def _wrong_shapes(self, feeds: Feeds, nodes: Sequence[int]) -> Iterator[Finding]:
        """Fetch the declared outputs of the custom nodes among `nodes`, and compare their shapes."""
        graph = self._graph
        declared = {value.name: value for value in (*graph.values, *graph.outputs) if value.shape is not None}
        is_custom = [(node.domain, node.op_type) in self._custom for node in self._model.all_nodes()]
        if inner := sum(is_custom[len(graph.nodes) :]):
            self._skip(
                Check.NODES,
                what=f"the output shapes of {count(inner, 'custom node')} in subgraphs and functions",
            )
        owners = {
            name: i for i in nodes if is_custom[i] for name in graph.nodes[i].outputs if name in declared
        }
        if not owners:
            return
        cut = Cut(with_ancestors(graph, owners.values()), tuple(owners))
        seen = self._runner.run(feeds, cut) if self._model.format == "onnx" else None
        if seen is None or isinstance(seen, OrtFailure):
            why = f"fetching them {seen}" if seen else "an .ort model cannot be given other outputs"
            self._skip(Check.NODES, why, "the output shapes of custom nodes")
            return
        for (name, index), shape in zip(owners.items(), seen.shapes, strict=True):
            if conflict := self._conflict(feeds, declared[name], shape):
                op, label = graph.nodes[index].qualified_name, graph.label(index)
                message = f"On {self._given.describe(feeds)}, output {name} of node {label} {conflict}."
                remedy = _KERNEL_OR_MODEL + _same_shape_as_input(graph.nodes[index], feeds, shape)
                yield rules.SHAPE_DIFFERS.finding(
                    message, op=op, subject=self._model.name, nodes=(label,), remedy=remedy
                )

    def _wrong_outputs(self, feeds: Feeds, seen: Observation | OrtFailure) -> Iterator[Finding]:
        """Compare the shapes of the model's outputs, but for those of custom nodes."""
        graph, shapes = self._graph, seen.shapes if isinstance(seen, Observation) else ()
        for value, shape in zip(graph.outputs, shapes, strict=False):
            index = graph.producers.get(value.name)
            node = None if index is None else graph.nodes[index]
            is_custom = node and (node.domain, node.op_type) in self._custom and self._model.format == "onnx"
            if not is_custom and (conflict := self._conflict(feeds, value, shape)):
                message = f"On {self._given.describe(feeds)}, the output {value.name} {conflict}."
                remedy = (
                    "Correct the output's declared shape. If it holds only for some inputs, declare those."
                )
                nodes = () if index is None else (graph.label(index),)
                finding = rules.SHAPE_DIFFERS.finding(
                    message, subject=self._model.name, nodes=nodes, remedy=remedy
                )
                yield replace(finding, about=value.name)

    def _conflict(self, feeds: Feeds, declared: ValueInfo, shape: Sequence[int] | None) -> str | None:
        """Say how a value's shape contradicts its declaration, in words that follow its name."""
        if shape is None or declared.shape is None:
            return None
        sizes = bound_sizes(self._model.inputs, feeds)
        bound = {dim: sizes[dim] for dim in declared.shape if isinstance(dim, str) and dim in sizes}
        if not shapes_conflict(
            [bound.get(dim, dim) if isinstance(dim, str) else dim for dim in declared.shape], shape
        ):
            return None
        where = f", where {', '.join(f'{dim} is {size}' for dim, size in bound.items())}" if bound else ""
        stated = TensorType(declared.type, declared.shape)
        return f"has the shape {list(shape)}, and the model declares {stated}{where}"


def _same_shape_as_input(node: Node, feeds: Feeds, shape: Sequence[int] | None) -> str:
    """Point out the one input whose shape an output has. A kernel may have sized it from the wrong one."""
    alike = {name for name in node.inputs if name in feeds and feeds[name].shape == tuple(shape or ())}
    return f" It seems to size this output from {alike.pop()}." if len(alike) == 1 else ""


def _is_about_an_output(finding: Finding) -> bool:
    """Whether it is a wrong shape of a built-in op's output. ORT only logs that."""
    return finding.rule == rules.SHAPE_DIFFERS.id and finding.about is not None


def _key(finding: Finding) -> Hashable:
    return finding.rule, finding.nodes, finding.about
