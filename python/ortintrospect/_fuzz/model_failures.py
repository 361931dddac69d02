"""Finding the node at which the run of a model fails."""

import bisect
from collections.abc import Container, Sequence
from typing import NamedTuple

from ortintrospect._analysis import producers_first
from ortintrospect._model import Node, is_standard_domain, with_ancestors
from ortintrospect._process import Cut, Feeds, Observation
from ortintrospect._runtime import ModelRunner, OrtFailure, locate
from ortintrospect._semantics import FailureKind


class Blame(NamedTuple):
    """The cause of a failed run, as far as it was found."""

    node: int | None = None  # its index in the main graph
    # That node's own. Where several nodes fail, the run's may be another's.
    refusal: OrtFailure | None = None
    is_optimiser: bool = False


def failure_of(seen: Observation | OrtFailure) -> OrtFailure | None:
    """Give a run's failure, if any. That numpy lacks an output's type is none: the run has worked."""
    if isinstance(seen, OrtFailure) and seen.error.kind is not FailureKind.NO_NUMPY_TYPE:
        return seen
    return None


class FailureSearch:
    """Runs parts of one model, to learn why the whole fails. `custom` has its libraries' domains and ops."""

    def __init__(self, runner: ModelRunner, custom: Container[tuple[str, str]]) -> None:
        self._runner, self._model, self._graph = runner, runner.model, runner.model.graph
        self._order = list(producers_first(self._graph) or ())
        self._custom = custom

    def _failure(self, feeds: Feeds, cut: Cut) -> OrtFailure | None:
        return failure_of(self._runner.run(feeds, cut))

    def blame(self, feeds: Feeds, failure: OrtFailure) -> Blame:
        """Find the node of the main graph at which the run stops, by ORT's word or by running fewer nodes."""
        nodes, suspects = self._graph.nodes, self._order
        if failure.ending and locate(failure.ending, [file.path for file in self._runner.files]):
            suspects = [index for index in suspects if self._may_hold_custom_op(nodes[index])]
        elif named := failure.error.nodes:
            same = [index for index in suspects if (nodes[index].op_type, nodes[index].name) == named[0]]
            suspects = same or suspects
        if self._model.format != "onnx":
            return Blame(suspects[0] if len(suspects) == 1 else None)
        # A cut is not optimised. It also lays out memory otherwise, which may hide a library's crash.
        may_be_hidden = failure.ending is not None and (failure.timed_out or bool(self._custom))
        if not may_be_hidden and self._failure(feeds, self._cut(self._order)) is None:
            return Blame(is_optimiser=True)
        if len(suspects) == 1:
            return Blame(suspects[0])
        failures: dict[int, OrtFailure | None] = {}

        def fails_by(index: int) -> bool:
            failures[index] = self._failure(feeds, self._cut(self._order[: self._order.index(index) + 1]))
            return _is_alike(failures[index], failure)

        place = bisect.bisect_left(suspects, True, key=fails_by)
        if place == len(suspects) or not self._inputs_are_computed(feeds, nodes[suspects[place]]):
            return Blame()
        return Blame(suspects[place], None if failure.ending else failures[suspects[place]])

    def _cut(self, indices: Sequence[int]) -> Cut:
        """Cut the graph down to these nodes.

        Each value that none of them reads is an output, because a provider that compiles the graph drops the
        nodes that no output needs.
        """
        kept = with_ancestors(self._graph, indices)
        nodes = [self._graph.nodes[index] for index in sorted(kept)]
        inner = {name for node in nodes for name in node.reads} - {each.name for each in self._graph.outputs}
        return Cut(kept, tuple(name for node in nodes for name in node.outputs if name and name not in inner))

    def _inputs_are_computed(self, feeds: Feeds, node: Node) -> bool:
        """Whether all that the node reads can be fetched. If not, the fault is in an earlier node."""
        names = tuple(name for name in dict.fromkeys(node.reads) if name in self._graph.producers)
        producers = with_ancestors(self._graph, (self._graph.producers[name] for name in names))
        return not names or self._failure(feeds, Cut(producers, names)) is None

    def _may_hold_custom_op(self, node: Node) -> bool:
        is_call = not is_standard_domain(node.domain) or (node.domain, node.op_type) in self._custom
        return is_call or any(attribute.graphs for attribute in node.raw_attributes)


def _is_alike(found: OrtFailure | None, failure: OrtFailure) -> bool:
    """Whether a cut fails in the way that the whole model does: by a crash, or by a node's refusal."""
    if found is None or found.is_out_of_memory:
        return False
    return bool(found.ending) == bool(failure.ending) and bool(found.error.nodes) == bool(failure.error.nodes)
