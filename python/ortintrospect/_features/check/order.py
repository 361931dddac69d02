"""The order of a graph's nodes. A node also needs what its subgraphs read."""

import graphlib
from collections.abc import Iterable

from ortintrospect._model import Graph


def producers_first(graph: Graph) -> Iterable[int] | None:
    """The nodes' indices, in the file's order if that will do. None if there is a cycle."""
    producers = graph.producers
    if all(producers.get(name, -1) < index for index, node in enumerate(graph.nodes) for name in node.reads):
        return range(len(graph.nodes))
    try:
        constants = [index for index, node in enumerate(graph.nodes) if node.is_constant]
        return [*constants, *graphlib.TopologicalSorter(_needs(graph)).static_order()]
    except graphlib.CycleError:
        return None


def places_in_ort(graph: Graph) -> dict[int, int]:
    """By each node's index, its turn when ORT checks the graph. A Constant has none.

    The nodes that need no other come first. Then it goes depth first from the last of those that none needs.
    """
    needs = _needs(graph)
    places = {index: place for place, index in enumerate(index for index in needs if not needs[index])}
    needed = {index for indices in needs.values() for index in indices}
    waiting, seen = [index for index in needs if index not in needed], set(places)
    while waiting:
        if (index := waiting[-1]) in seen:
            places.setdefault(waiting.pop(), len(places))
        else:
            seen.add(index)
            waiting += sorted(needs[index] - seen)
    return places


def _needs(graph: Graph) -> dict[int, set[int]]:
    nodes = {index: node for index, node in enumerate(graph.nodes) if not node.is_constant}
    producers = {name: index for index, node in nodes.items() for name in node.outputs if name}
    return {i: {producers[name] for name in node.reads if name in producers} for i, node in nodes.items()}
