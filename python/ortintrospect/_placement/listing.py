"""A model's nodes in one list, each with a name by which it can be found in ORT's accounts."""

from collections import ChainMap, Counter
from dataclasses import dataclass, replace
from typing import Literal

from ortintrospect._model.graph import Graph, Node
from ortintrospect._model.model import Model
from ortintrospect._util.text import printable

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
class Entry:
    node: Node
    label: str
    name: str  # as ORT is to see it
    parent: int | None  # the place of the node whose subgraph holds it
    after: tuple[int, ...] = ()

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.node.op_type


def entries(model: Model) -> list[Entry]:
    """A node comes before those of its subgraphs. The nodes of a `.ort` model cannot be renamed."""
    found: list[Entry] = []
    _add(model.graph, "", None, ChainMap(), found)
    uses = Counter(entry.name for entry in found)
    for place, entry in enumerate(found):
        is_distinct = entry.name and entry.name.isprintable() and uses[entry.name] == 1
        if model.format != "ort" and not is_distinct:
            found[place] = replace(entry, name=printable(entry.label))
    return found


def _add(
    graph: Graph, path: str, parent: int | None, outer: ChainMap[str, int], found: list[Entry]
) -> list[int]:
    """Returns the places of the nodes that give the graph's outputs."""
    producers, place = outer.new_child(), len(found)
    for node in graph.nodes:
        producers.update((name, place) for name in node.outputs if name)
        inner = (
            each for attribute in node.raw_attributes for top in attribute.graphs for each in top.all_graphs()
        )
        place += 1 + sum(len(each.nodes) for each in inner)
    for index, node in enumerate(graph.nodes):
        label, place = path + graph.label(index), len(found)
        after = [producers[name] for name in node.inputs if name in producers]
        found.append(Entry(node, label, node.name, parent))
        for attribute in node.raw_attributes:
            for subgraph in attribute.graphs:
                after += _add(subgraph, f"{label}/{attribute.name}/", place, producers, found)
        found[place] = replace(found[place], after=tuple(dict.fromkeys(after)))
    return [producers[value.name] for value in graph.outputs if value.name in producers]
