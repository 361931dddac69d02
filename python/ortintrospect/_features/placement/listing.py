"""A model's nodes in one list, each with a name by which it can be found in ORT's accounts."""

from collections import ChainMap, Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ortintrospect._model import Graph, Model, Node
from ortintrospect._process import NodeKey
from ortintrospect._util import has_controls, printable

Status = Literal["placed", "added", "optimised away", "unknown"]


@dataclass(frozen=True)
class PlacedNode:
    """A node of the model or, if `added`, one that ORT made by fusing, inlining or expanding others."""

    name: str
    op_type: str
    provider: str | None  # None unless it is placed or added
    status: Status
    label: str  # also finds an unnamed node, or one in a subgraph
    reason: str | None = None  # why it is left on the CPU, where that can be told
    after: tuple[int, ...] = ()  # the places in `Placement.nodes` of those that feed it


@dataclass(frozen=True)
class ListedNode:
    node: Node
    label: str
    name: str  # as ORT is to see it
    parent: int | None  # the place of the node whose subgraph holds it
    reads: tuple[tuple[int, str], ...] = ()  # the place of each node that feeds it, and the value's name

    @property
    def key(self) -> NodeKey:
        return self.name, self.node.op_type

    @property
    def after(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(place for place, _ in self.reads))


def node_key(node: Node) -> NodeKey:
    return node.name, node.op_type


def entries(model: Model) -> list[ListedNode]:
    """Each has a name of its own, except in a `.ort` model, whose nodes cannot be renamed."""
    found = flatten(model.graph)
    uses = Counter(entry.name for entry in found)
    for place, entry in enumerate(found):
        is_distinct = entry.name and not has_controls(entry.name) and uses[entry.name] == 1
        if model.format != "ort" and not is_distinct:
            found[place] = replace(entry, name=printable(entry.label))
    return found


def flatten(graph: Graph) -> list[ListedNode]:
    """A node comes before those of its subgraphs."""
    found: list[ListedNode] = []
    _add(graph, "", None, ChainMap(), found)
    return found


def _add(
    graph: Graph, path: str, parent: int | None, outer: ChainMap[str, int | None], found: list[ListedNode]
) -> list[tuple[int, str]]:
    """Returns where the graph's outputs come from."""

    def sources(names: Iterable[str]) -> list[tuple[int, str]]:
        return [(source, name) for name in names if (source := producers.get(name)) is not None]

    producers, place = outer.new_child(dict.fromkeys(given_names(graph))), len(found)
    for node in graph.nodes:
        producers.update((name, place) for name in node.outputs if name)
        inner = (
            each for attribute in node.raw_attributes for top in attribute.graphs for each in top.all_graphs()
        )
        place += 1 + sum(len(each.nodes) for each in inner)
    for index, node in enumerate(graph.nodes):
        label, place = path + graph.label(index), len(found)
        reads = sources(node.inputs)
        found.append(ListedNode(node, label, node.name, parent))
        for attribute in node.raw_attributes:
            for subgraph in attribute.graphs:
                reads += _add(subgraph, f"{label}/{attribute.name}/", place, producers, found)
        found[place] = replace(found[place], reads=tuple(dict.fromkeys(reads)))
    return sources(value.name for value in graph.outputs)


def given_names(graph: Graph) -> list[str]:
    """The values that no node of the graph computes. In a subgraph they hide outer ones of their names."""
    return [value.name for value in graph.inputs] + [weight.name for weight in graph.weights]
