"""A copy of an ONNX file in which nodes have other names."""

from collections.abc import Iterable, Iterator

from ortintrospect._model import protobuf
from ortintrospect._model.protobuf import tag
from ortintrospect._model.window import Window, opened

# From each message, the fields that lead to nodes.
_INSIDE = {
    "model": {tag(7): "graph"},
    "graph": {tag(1): "node"},
    "node": {tag(5): "attribute"},
    "attribute": {tag(6): "graph", tag(11): "graph"},
}
_NAME = 3


def renamed(path: str, names: Iterable[str]) -> bytes:
    """`names` has one for each node outside functions, a node's own before those of its subgraphs."""
    with opened(path) as window:
        return b"".join(_message(window, "model", 0, window.size, iter(names)))


def _message(window: Window, kind: str, start: int, end: int, names: Iterator[str]) -> list[bytes]:
    pieces = [protobuf.field(_NAME, next(names).encode())] if kind == "node" else []
    for key, value, stop in protobuf.fields(window, start, end):
        if inner := _INSIDE[kind].get(key):
            contents = _message(window, inner, value, stop, names)
            pieces += [protobuf.field_header(key, sum(map(len, contents))), *contents]
        elif (kind, key) != ("node", tag(_NAME)):
            pieces.append(window.read(start, stop))
        start = stop
    return pieces
