"""`check --run`: reading the user's inputs, running a model that loads, and finding the node that fails."""

import bisect
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ortintrospect._analysis import producers_first, shapes_conflict
from ortintrospect._lint import Collector, check_rules as rules
from ortintrospect._model import Model, Node, ValueInfo, is_standard_domain, with_ancestors
from ortintrospect._process import Array, Cut, Feeds
from ortintrospect._runtime import (
    ModelRunner,
    OrtClient,
    OrtFailure,
    bound_sizes,
    cannot_make,
    describe_array,
    generate_inputs,
    locate,
    to_array,
    type_of,
)
from ortintrospect._semantics import FailureKind, Providers
from ortintrospect._util import (
    BlockedError,
    Permissions,
    count,
    did_you_mean,
    last_words,
    near,
    reading,
    some,
)
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Finding, Report, SkippedCheck
from ortintrospect.library import Library
from ortintrospect.values import TensorType

_NO_ML_DTYPES = "A .npy file keeps no type of ml_dtypes, like bfloat16: give such an array to check(inputs=)."


def read_feeds(model: Model, given: Mapping[str, object]) -> dict[str, Array]:
    """Convert the user's inputs for the model to arrays, and check them against the declarations."""
    declared = {value.name: value for value in model.graph.inputs}
    feeds = {}
    for name, source in given.items():
        if name not in declared:
            remedy = did_you_mean(near(name, declared)) or f"It has {some(declared) or 'none'}."
            raise InputError(f"{model.name} has no input {name}.", remedy)
        value = _load(source) if isinstance(source, str | os.PathLike) else source
        feeds[name] = _checked(declared[name], to_array(value, declared[name].type))
    return feeds


def _load(path: str | os.PathLike[str]) -> Array:
    remedy = (
        f"Save one array with numpy.save. For text, use a dtype of strings, not of objects. {_NO_ML_DTYPES}"
    )
    with reading(path) as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except Exception as error:  # numpy has no one error for a damaged header
            raise InputError(f"{os.fspath(path)} cannot be read as a .npy file: {error}.", remedy) from None
    if array.dtype.kind == "V":
        raise InputError(f"{os.fspath(path)} holds bytes of an unknown type.", _NO_ML_DTYPES)
    return array


def _checked(declared: ValueInfo, array: Array) -> Array:
    actual = TensorType(type_of(array), array.shape)
    if actual.type != declared.type or shapes_conflict(declared.shape, array.shape):
        raise InputError(
            f"The array for {declared.name} is {actual}, and the model takes"
            f" {TensorType(declared.type, declared.shape)}.",
            "Convert it with astype or reshape.",
        )
    return array


def run_model(
    ort: OrtClient,
    model: Model,
    libraries: Sequence[Library],
    providers: Providers,
    feeds: Mapping[str, Array],
    seed: int,
    permissions: Permissions | None,
) -> Report:
    """Run a model that loads, in a worker. With `permissions` the run is confined."""
    files = list(map(ort.file_of, libraries))
    in_empty_folder = permissions is not None and not _names_a_file_here(model)
    runner = ModelRunner(ort, model, files, providers, permissions, in_empty_folder)
    try:
        return _ModelRun(runner, libraries).report(feeds, seed)
    except BlockedError as error:
        return Report(skipped_checks=(SkippedCheck(Check.RUN_MODEL, error.cause),))


def _names_a_file_here(model: Model) -> bool:
    """Whether a custom node has a relative path that leads somewhere from the current folder."""
    nodes = (node for node in model.all_nodes() if not is_standard_domain(node.domain))
    values = (value for node in nodes for value in node.attributes.values())
    texts = (item for value in values for item in (value if isinstance(value, tuple) else [value]))
    return any(isinstance(text, str) and not os.path.isabs(text) and os.path.exists(text) for text in texts)


class _ModelRun:
    """Runs one model, and names the nodes that fail or give another shape than is declared."""

    def __init__(self, runner: ModelRunner, libraries: Sequence[Library]) -> None:
        self._runner, self._model, self._graph = runner, runner.model, runner.model.graph
        self._order = list(producers_first(self._graph) or ())
        self._custom = {(op.domain, op.name) for library in libraries for op in library.ops}
        self._report = Collector()
        self._blamed: dict[Hashable, int | None] = {}

    def report(self, given: Mapping[str, Array], seed: int) -> Report:
        """Run the model on the given inputs, with each variant of generated values for the others."""
        missing = [value for value in self._model.inputs if value.name not in given]
        if odd := [str(value) for value in missing if cannot_make(value)]:
            self._skip(Check.RUN_MODEL, f"no input can be made up for {some(odd)}")
            return self._report.report()
        made = generate_inputs(self._model.inputs, given, seed)
        results = [self._try(feeds) for feeds in made.variants]
        ran = [feeds for feeds, (failure, _) in zip(made.variants, results, strict=True) if failure is None]
        findings: dict[Hashable, Finding] = {}
        excused = []  # A kernel is right to refuse generated inputs that do not fit.
        for failure, found in results:
            for finding in found:
                has_failed = finding.rule == rules.RUN_FAILS.id
                has_crashed = has_failed and failure is not None and failure.ending is not None
                if has_failed and not has_crashed and missing and (ran or not made.inputs_are_valid):
                    excused.append(finding)
                    continue
                is_everywhere = all(_key(finding) in map(_key, others) for _, others in results)
                if not missing or (has_crashed and made.inputs_are_valid and is_everywhere):
                    finding = replace(finding, severity="error")
                findings.setdefault(_key(finding), finding)
        self._report.add(*findings.values())
        if ran:
            source = f", with made-up values for {some(value.name for value in missing)}" if missing else ""
            self._report.done(f"{self._runner.ort.name} runs the model on {_describe(ran[0])}{source}")
        elif excused:
            self._skip(Check.RUN_MODEL, f"no made-up input fits (try --input). {excused[0].message}")
        return self._report.report()

    def _skip(self, check: Check, reason: str | None = None, what: str | None = None) -> None:
        """Note a skipped check once, although each variant of the inputs may come to it."""
        if SkippedCheck(check, reason, what) not in self._report.skipped_checks:
            self._report.skip(check, reason, what=what)

    def _try(self, feeds: Feeds) -> tuple[OrtFailure | None, list[Finding]]:
        """Run the model once. Returns its failure, if any, and the findings."""
        failure = self._failure(feeds)
        if failure is None:
            return None, list(self._wrong_shapes(feeds, self._order))
        if failure.is_out_of_memory:
            self._skip(
                Check.RUN_MODEL, "it passes our cap on memory", f"running the model on {_describe(feeds)}"
            )
            return failure, []
        kind = failure.ending.trace.frames[:8] if failure.ending else failure.error.nodes
        if (key := repr(kind)) not in self._blamed:
            self._blamed[key] = self._blame(feeds, failure)
        index = self._blamed[key]
        before = self._order if index is None else self._order[: self._order.index(index)]
        return failure, [self._finding(feeds, failure, index), *self._wrong_shapes(feeds, before)]

    def _failure(self, feeds: Feeds, cut: Cut | None = None) -> OrtFailure | None:
        seen = self._runner.run(feeds, cut)
        # Only after the run does ORT find that numpy has no type for an output.
        if isinstance(seen, OrtFailure) and seen.error.kind is not FailureKind.NO_NUMPY_TYPE:
            return seen
        return None

    def _blame(self, feeds: Feeds, failure: OrtFailure) -> int | None:
        """Find the node of the main graph at which the run stops, by ORT's word or by running fewer nodes."""
        nodes, suspects = self._graph.nodes, self._order
        if failure.ending and locate(failure.ending, [file.path for file in self._runner.files]):
            suspects = [index for index in suspects if self._may_hold_custom_op(nodes[index])]
        elif named := failure.error.nodes:
            same = [index for index in suspects if (nodes[index].op_type, nodes[index].name) == named[0]]
            suspects = same or suspects
        if len(suspects) == 1 or self._model.format != "onnx":
            return suspects[0] if len(suspects) == 1 else None

        def fails_by(index: int) -> bool:
            prefix = self._order[: self._order.index(index) + 1]
            cut = Cut(with_ancestors(self._graph, prefix), _first_output(nodes[index]))
            found = self._failure(feeds, cut)
            return found is not None and bool(found.ending) == bool(failure.ending)

        place = bisect.bisect_left(suspects, True, key=fails_by)
        return suspects[place] if place < len(suspects) else None

    def _may_hold_custom_op(self, node: Node) -> bool:
        is_call = not is_standard_domain(node.domain) or (node.domain, node.op_type) in self._custom
        return is_call or any(attribute.graphs for attribute in node.raw_attributes)

    def _finding(self, feeds: Feeds, failure: OrtFailure, index: int | None) -> Finding:
        remedy = None
        if failure.ending is None:
            # Further names in the message are those of nodes inside this one.
            what = f"fails: {failure.error.text if index is None else failure.error.text_within_node}"
        elif bug := failure.runtime_bug:
            what = f"{failure} The kernel is not at fault."
            remedy = (
                f"Use ONNX Runtime 1.{bug.fixed_in} or later, or a kernel that does without {bug.function}."
            )
        else:
            place = locate(failure.ending, [file.path for file in self._runner.files])
            what = f"{str(failure).rstrip('.')}{place}.{last_words(failure.printed)}"
        if index is None:
            is_onnx = self._model.format == "onnx"
            why = "No single node was found to cause it" if is_onnx else "The .onnx model would show the node"
            message = f"On {_describe(feeds)}, the run {what} {why}."
            return rules.RUN_FAILS.finding(message, subject=self._model.name, remedy=remedy)
        label, op = self._graph.label(index), self._graph.nodes[index].qualified_name
        message = f"On {_describe(feeds)}, node {label} {what}"
        return rules.RUN_FAILS.finding(
            message, op=op, subject=self._model.name, nodes=(label,), remedy=remedy
        )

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
        sizes = bound_sizes(self._model.inputs, feeds)
        for (name, index), shape in zip(owners.items(), seen.shapes, strict=True):
            expected = [
                sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in declared[name].shape or ()
            ]
            if shape is not None and shapes_conflict(expected, shape):
                op, label = graph.nodes[index].qualified_name, graph.label(index)
                message = (
                    f"On {_describe(feeds)}, output {name} of node {label} has the shape {list(shape)},"
                    f" and the model declares {TensorType(declared[name].type, declared[name].shape)}"
                )
                bound = [
                    f"{dim} is {sizes[dim]}"
                    for dim in declared[name].shape or ()
                    if isinstance(dim, str) and dim in sizes
                ]
                message += f", where {', '.join(bound)}." if bound else "."
                yield rules.SHAPE_DIFFERS.finding(message, op=op, subject=self._model.name, nodes=(label,))


def _key(finding: Finding) -> Hashable:
    return finding.rule, finding.nodes


def _first_output(node: Node) -> tuple[str, ...]:
    return tuple(filter(None, node.outputs))[:1]


def _describe(feeds: Feeds) -> str:
    return f"({some(f'{name}: {describe_array(array)}' for name, array in feeds.items())})"
