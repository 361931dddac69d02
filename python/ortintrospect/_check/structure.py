"""The wiring of one graph: the order of its nodes, and the faults that need no op's schema."""

import graphlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator

from ortintrospect._check import rules
from ortintrospect._check.problems import Problem
from ortintrospect._model.graph import Graph


def order(graph: Graph) -> Iterable[int] | None:
    """The nodes' indices, producers first, for ORT takes them in any order. None if there is a cycle."""
    producers = {name: index for index, node in enumerate(graph.nodes) for name in node.outputs if name}
    if all(producers.get(name, -1) < index for index, node in enumerate(graph.nodes) for name in node.inputs):
        return range(len(graph.nodes))
    needs = {
        i: [producers[name] for name in node.inputs if name in producers]
        for i, node in enumerate(graph.nodes)
    }
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        return None


def faults(graph: Graph, outer: Container[str], *, inlined: bool) -> Iterator[tuple[Problem, int | None]]:
    """Each with its node's index. ORT renames the nodes of a function when it inlines them."""
    defined = {value.name for value in graph.inputs} | {weight.name for weight in graph.weights}
    names = Counter(node.name for node in graph.nodes if node.name and node.op_type != "Constant")
    for index, node in enumerate(graph.nodes):
        if names[node.name] > 1 and not inlined:
            yield Problem(rules.BROKEN_GRAPH, f"{names.pop(node.name)} nodes have the same name."), index
        if len({attribute.name for attribute in node.raw_attributes}) < len(node.raw_attributes):
            yield Problem(rules.BROKEN_GRAPH, "An attribute is given twice.", sure=not inlined), index
        for name in filter(None, node.outputs):
            if name in defined:
                sure = node.op_type != "Constant"  # ORT lets one initializer replace another
                yield Problem(rules.BROKEN_GRAPH, f"The value {name} is defined twice.", sure=sure), index
            defined.add(name)
    for index, node in enumerate(graph.nodes):
        for name in node.inputs:
            if name and name not in defined and name not in outer:
                yield Problem(rules.BROKEN_GRAPH, f"Nothing defines the input {name}."), index
    for value in graph.outputs:
        if value.name not in defined and value.name not in outer:
            message = f"Nothing defines the output {value.name} of the graph {graph.name}."
            yield Problem(rules.BROKEN_GRAPH, message, sure=not inlined), None
