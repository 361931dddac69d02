"""A copy of an ONNX file with only some nodes of its main graph, and other outputs."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from ortintrospect._model import protobuf
from ortintrospect._model.graph import Graph, Node
from ortintrospect._model.protobuf import tag
from ortintrospect._model.window import Window, opened
from ortintrospect._util import encode

_GRAPH, _NODE, _OUTPUT, _VALUE_INFO, _NAME = 7, 1, 12, 13, 1


def with_ancestors(graph: Graph, nodes: Iterable[int]) -> frozenset[int]:
    """The nodes, and all that they need."""
    producers = {name: index for index, node in enumerate(graph.nodes) for name in node.outputs if name}
    found, waiting = set(), list(nodes)
    while waiting:
        if (index := waiting.pop()) not in found:
            found.add(index)
            waiting += [producers[name] for name in _names_read(graph.nodes[index]) if name in producers]
    return frozenset(found)


def _names_read(node: Node) -> Iterator[str]:
    """A subgraph may read any value of the graphs around it."""
    yield from node.inputs
    for graph in (graph for attribute in node.raw_attributes for graph in attribute.graphs):
        yield from (value.name for value in graph.outputs)
        yield from (name for inner in graph.nodes for name in _names_read(inner))


def cut_graph(path: str, nodes: Collection[int], outputs: Sequence[str]) -> bytes:
    """An output keeps the type that the model declares for it. Otherwise ORT infers one."""
    pieces, start = [], 0
    with opened(path) as window:
        for key, value, stop in protobuf.fields(window, 0, window.size):
            if key == tag(_GRAPH):
                graph = _graph(window, value, stop, nodes, outputs)
                pieces += [protobuf.field_header(key, sum(map(len, graph))), *graph]
            else:
                pieces.append(window.read(start, stop))
            start = stop
    return b"".join(pieces)


def _graph(
    window: Window, start: int, end: int, nodes: Collection[int], outputs: Sequence[str]
) -> list[bytes]:
    pieces, declared, index = [], {}, 0
    for key, value, stop in protobuf.fields(window, start, end):
        if key in (tag(_OUTPUT), tag(_VALUE_INFO)):
            declared[_name(window, value, stop)] = window.read(value, stop)
        elif key != tag(_NODE) or index in nodes:
            pieces.append(window.read(start, stop))
        index += key == tag(_NODE)
        start = stop
    for name in map(encode, outputs):
        pieces.append(protobuf.field(_OUTPUT, declared.pop(name, protobuf.field(_NAME, name))))
    return pieces + [protobuf.field(_VALUE_INFO, info) for info in declared.values()]


def _name(window: Window, start: int, end: int) -> bytes:
    fields = protobuf.fields(window, start, end)
    return next((window.read(value, stop) for key, value, stop in fields if key == tag(_NAME)), b"")
