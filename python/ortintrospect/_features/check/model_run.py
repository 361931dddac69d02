"""`check --run`: running a model that loads, and finding the node that goes wrong."""

import bisect
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ortintrospect._features.check import order
from ortintrospect._lint import check_rules as rules
from ortintrospect._model import Node, is_standard_domain, with_ancestors
from ortintrospect._process import Array, Cut, Feeds
from ortintrospect._runtime import (
    ModelRunner,
    OrtFailure,
    bound_sizes,
    cannot_make,
    describe_array,
    locate,
    make_up_inputs,
    tidy,
)
from ortintrospect._semantics import shapes_conflict
from ortintrospect._util import count, last_words, some
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Library
from ortintrospect.values import TensorType

_FAILED_NODE = re.compile(
    r"Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message: "
)


class ModelRun:
    def __init__(self, runner: ModelRunner, libraries: Sequence[Library]) -> None:
        self._runner, self._model, self._graph = runner, runner.model, runner.model.graph
        self._order = list(order.producers_first(self._graph) or ())
        self._custom = {(op.domain, op.name) for library in libraries for op in library.ops}
        self._gaps: dict[str, None] = {}
        self._blamed: dict[object, int | None] = {}

    def report(self, given: Mapping[str, Array], seed: int) -> Report:
        missing = [value for value in self._model.inputs if value.name not in given]
        if odd := [str(value) for value in missing if cannot_make(value)]:
            return Report(skipped_checks=(f"running the model: no input can be made up for {some(odd)}",))
        made = make_up_inputs(self._model.inputs, given, seed)
        results = [self._try(feeds) for feeds in made.variants]
        ran = [feeds for feeds, (failure, _) in zip(made.variants, results, strict=True) if failure is None]
        findings: dict[object, Finding] = {}
        is_said = False
        for failure, found in results:
            for finding in found:
                has_failed = finding.rule == rules.RUN_FAILS.id
                has_crashed = has_failed and failure is not None and failure.ending is not None
                if has_failed and not has_crashed and missing and (ran or not made.is_fair):
                    if not ran and not is_said:  # It is right to refuse inputs that do not fit.
                        self._note(
                            f"running the model: no made-up input fits (try --input). {finding.message}"
                        )
                        is_said = True
                    continue
                is_everywhere = all(_key(finding) in map(_key, others) for _, others in results)
                if not missing or (has_crashed and made.is_fair and is_everywhere):
                    finding = replace(finding, severity="error")
                findings.setdefault(_key(finding), finding)
        source = f", with made-up values for {some(value.name for value in missing)}" if missing else ""
        checked = [f"{self._runner.ort.name} runs the model on {_describe(ran[0])}{source}"] if ran else []
        return Report(tuple(findings.values()), tuple(checked), tuple(self._gaps))

    def _note(self, gap: str) -> None:
        self._gaps[gap] = None

    def _try(self, feeds: Feeds) -> tuple[OrtFailure | None, list[Finding]]:
        failure = self._failure(feeds)
        if failure is None:
            return None, list(self._wrong_shapes(feeds, self._order))
        if failure.is_out_of_memory:
            self._note(f"running the model on {_describe(feeds)}: it passes our cap on memory")
            return failure, []
        kind = failure.ending.trace.frames[:8] if failure.ending else _FAILED_NODE.findall(failure.message)
        if (key := repr(kind)) not in self._blamed:
            self._blamed[key] = self._blame(feeds, failure)
        index = self._blamed[key]
        before = self._order if index is None else self._order[: self._order.index(index)]
        return failure, [self._finding(feeds, failure, index), *self._wrong_shapes(feeds, before)]

    def _failure(self, feeds: Feeds, cut: Cut | None = None) -> OrtFailure | None:
        seen = self._runner.run(feeds, cut)
        # Only after the run does ORT find that numpy has no type for an output.
        return (
            seen if isinstance(seen, OrtFailure) and "corresponding Numpy type" not in seen.message else None
        )

    def _blame(self, feeds: Feeds, failure: OrtFailure) -> int | None:
        """The node of the main graph at which the run stops, by ORT's word or by running ever fewer nodes."""
        nodes, suspects = self._graph.nodes, self._order
        if failure.ending and locate(failure.ending, [file.path for file in self._runner.files]):
            suspects = [index for index in suspects if self._may_hold_custom_op(nodes[index])]
        elif named := _FAILED_NODE.search(failure.message):
            same = [
                index for index in suspects if (nodes[index].op_type, nodes[index].name) == named.groups()
            ]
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
        if failure.ending is None:
            # Further names in the message are those of nodes inside this one.
            message = failure.message if index is None else _FAILED_NODE.sub("", failure.message, count=1)
            what = f"fails: {tidy(message)}"
        else:
            place = locate(failure.ending, [file.path for file in self._runner.files])
            what = f"{str(failure).rstrip('.')}{place}.{last_words(failure.printed)}"
        if index is None:
            is_onnx = self._model.format == "onnx"
            why = "No single node was found to cause it" if is_onnx else "The .onnx model would show the node"
            message = f"On {_describe(feeds)}, the run {what} {why}."
            return rules.RUN_FAILS.finding(message, subject=self._model.name)
        label, op = self._graph.label(index), self._graph.nodes[index].qualified_name
        message = f"On {_describe(feeds)}, node {label} {what}"
        return rules.RUN_FAILS.finding(message, op=op, subject=self._model.name, nodes=(label,))

    def _wrong_shapes(self, feeds: Feeds, nodes: Sequence[int]) -> Iterator[Finding]:
        graph = self._graph
        declared = {value.name: value for value in (*graph.values, *graph.outputs) if value.shape is not None}
        is_custom = [(node.domain, node.op_type) in self._custom for node in self._model.all_nodes()]
        if inner := sum(is_custom[len(graph.nodes) :]):
            self._note(f"the output shapes of {count(inner, 'custom node')} in subgraphs and functions")
        owners = {
            name: i for i in nodes if is_custom[i] for name in graph.nodes[i].outputs if name in declared
        }
        if not owners:
            return
        cut = Cut(with_ancestors(graph, owners.values()), tuple(owners))
        seen = self._runner.run(feeds, cut) if self._model.format == "onnx" else None
        if seen is None or isinstance(seen, OrtFailure):
            why = f"fetching them {seen}" if seen else "an .ort model cannot be given other outputs"
            self._note(f"the output shapes of custom nodes: {why}")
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


def _key(finding: Finding) -> object:
    return finding.rule, finding.nodes


def _first_output(node: Node) -> tuple[str, ...]:
    return tuple(filter(None, node.outputs))[:1]


def _describe(feeds: Feeds) -> str:
    return f"({some(f'{name}: {describe_array(array)}' for name, array in feeds.items())})"
