"""The wiring of one graph: the faults that need no op's schema."""

from collections import Counter
from collections.abc import Container, Iterator

from ortintrospect._features.check import declarations
from ortintrospect._features.check.declarations import GraphPlace, broken
from ortintrospect._features.check.order import places_in_ort
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import Graph, Node
from ortintrospect._semantics import releases

Fault = tuple[Problem, int | None]  # with its node's index


def faults(graph: Graph, outer: Container[str], place: GraphPlace) -> Iterator[Fault]:
    yield from _duplicates(graph, place)
    yield from _undefined(graph, outer, place)
    if place.model.format == "ort":  # ORT has accepted these graphs, and rewritten them.
        return
    yield from ((problem, None) for problem in declarations.of_graph(graph, place))
    for index, node in enumerate(graph.nodes):
        for problem in declarations.of_node(node, place):
            yield problem, index
    if place.is_subgraph or place.is_inlined:
        yield from _early_reads(graph, outer, place)
    yield from _redefinitions(graph, place)


def _has_unique_names(graph: Graph) -> bool:
    nodes = [node.name for node in graph.nodes if node.name]
    values = [name for node in graph.nodes for name in node.outputs if name]
    return (
        len(set(nodes)) == len(nodes)
        and len(graph.producers) == len(values)
        and graph.given_names.isdisjoint(values)
    )


def _duplicates(graph: Graph, place: GraphPlace) -> Iterator[Fault]:
    if _has_unique_names(graph):
        return
    defined = set(graph.given_names)
    replaceable = set(defined)  # In the main graph, ORT lets a Constant replace these and other Constants.
    names = Counter(node.name for node in graph.nodes if node.name and not node.is_constant)
    for index, node in enumerate(graph.nodes):
        if names[node.name] > 1:
            yield broken(f"{names.pop(node.name)} nodes have the same name."), index
        for name in filter(None, node.outputs):
            if name in defined:
                may_replace = node.is_constant and place.is_main and name in replaceable
                yield broken(f"The value {name} is defined twice.", sure=not may_replace), index
            elif node.is_constant:
                replaceable.add(name)
            defined.add(name)


def _undefined(graph: Graph, outer: Container[str], place: GraphPlace) -> Iterator[Fault]:
    for index, node in enumerate(graph.nodes):
        for name in node.inputs:
            if graph.defines(name) or not name or name in outer or (node.is_constant and place.is_main):
                continue
            may_capture = place.is_inlined and place.model.graph.defines(name)
            yield broken(f"Nothing defines the input {name}.", sure=not may_capture), index
    for name in (value.name for value in graph.outputs):
        if not name:
            yield broken(f"An output of the graph {graph.name} has no name."), None
        elif not graph.defines(name) and name not in outer:
            yield broken(f"Nothing defines the output {name} of the graph {graph.name}."), None
        elif not graph.defines(name) and place.model.format == "onnx":
            message = f"The graph {graph.name} returns {name}, which is a value of a graph around it."
            yield Problem(rules.BROKEN_GRAPH, message, "Pass the value through an Identity node."), None


def _early_reads(graph: Graph, outer: Container[str], place: GraphPlace) -> Iterator[Fault]:
    """ORT sorts the nodes of the main graph only."""
    for index, node in enumerate(graph.nodes):
        for name in node.reads:
            if (later := graph.producers.get(name, -1)) > index:
                message = f"The value {name} is read before the node that defines it."
                remedy = "Sort the nodes. Only those of the main graph may come in any order."
                is_seen = place.sees_constants or place.is_inlined or not graph.nodes[later].is_constant
                yield Problem(rules.BROKEN_GRAPH, message, remedy, is_seen and name not in outer), index


def _redefinitions(graph: Graph, place: GraphPlace) -> Iterator[Fault]:
    """A node in a subgraph may reuse a name only if ORT comes to the outer value later."""
    if not graph.holders:
        return
    given, places = graph.given_names, places_in_ort(graph)
    for index, holder in graph.holders.items():
        for inner in _inner_nodes(holder):
            for name in filter(None, inner.outputs):
                other = graph.producers.get(name, index)
                is_earlier = name in given or places.get(other, -1) < places.get(index, -1)
                if is_earlier or (other < index and not place.is_main):
                    message = f"A subgraph defines {name}, which a graph around it has defined already."
                    is_seen = place.release >= releases.CHECKS_NODES_AS_WRITTEN or not inner.is_constant
                    sure = is_seen and (not place.is_inlined or (name in holder.reads and name not in given))
                    yield Problem(rules.BROKEN_GRAPH, message, "Rename one of the two values.", sure), index


def _inner_nodes(node: Node) -> Iterator[Node]:
    for attribute in node.raw_attributes:
        for graph in attribute.graphs:
            yield from (inner for each in graph.all_graphs() for inner in each.nodes)
