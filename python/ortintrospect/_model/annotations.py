"""Writing the types of values, and metadata of nodes, into an ONNX file.

The numbers are the field numbers of onnx.proto.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ortintrospect._model import builder, protobuf
from ortintrospect._model.graph import Graph, Node, NodeAttribute, Shape, ValueInfo
from ortintrospect._model.model import Model
from ortintrospect._model.onnx_values import encoded_entry, entry
from ortintrospect._model.protobuf import VARINT, Span, tag
from ortintrospect._model.rewriting import Draft, Field, Pieces, write_draft
from ortintrospect._model.window import Window
from ortintrospect._util import elements, encode
from ortintrospect.values import TensorType

_GRAPH, _FUNCTION = 7, 25  # of a model
_NODE, _OUTPUT, _VALUE_INFO = 1, 12, 13  # of a graph
_FUNCTION_NODE = 7
_ATTRIBUTE, _METADATA = 5, 9  # of a node
_SUBGRAPH, _SUBGRAPHS = 6, 11  # of an attribute
_TYPE, _TENSOR, _ELEMENT, _SHAPE, _DIMENSION, _SIZE, _SYMBOL = (
    2,
    1,
    1,
    2,
    1,
    1,
    2,
)  # from a ValueInfoProto down


@dataclass
class Declarations:
    """What changes in one graph. All are tensors, and a shape that is declared keeps its rank."""

    outputs: dict[int, TensorType] = field(default_factory=dict)  # by place in `Graph.outputs`
    values: dict[int, TensorType] = field(default_factory=dict)  # by place in `Graph.values`
    added: dict[str, TensorType] = field(default_factory=dict)


class NodeEntry(NamedTuple):
    key: str
    value: str
    replaces: bool  # an entry with that key which the node has


def write_annotations(
    model: Model,
    declarations: Mapping[int, Declarations],
    entry_of: Callable[[Node], NodeEntry | None],
    output: str,
) -> None:
    """Write a copy of the model with new declarations, which are by the `id` of its graphs."""
    write_draft(model, AnnotationWriter(model, declarations, entry_of).pieces, output)


class AnnotationWriter:
    """`declarations` are by the `id` of the model's graphs. `entry_of` is asked about every node."""

    def __init__(
        self,
        model: Model,
        declarations: Mapping[int, Declarations],
        entry_of: Callable[[Node], NodeEntry | None],
    ) -> None:
        self._model, self._declarations, self._entry_of = model, declarations, entry_of

    def pieces(self, window: Window) -> Pieces:
        self._window = window
        model = Draft(window, [(0, window.size)])
        model.set(_GRAPH, self._graph(self._model.graph, model.spans(_GRAPH)))
        for function, place in zip(self._model.functions, model.fields(_FUNCTION), strict=True):
            draft = Draft(window, [place.contents])
            self._nodes(function.body, draft.fields(_FUNCTION_NODE))
            place.set(draft.pieces())
        return model.pieces()

    def _graph(self, graph: Graph, spans: Sequence[Span]) -> Pieces:
        draft = Draft(self._window, spans)
        self._nodes(graph, draft.fields(_NODE))
        changes = self._declarations.get(id(graph), Declarations())
        sides = (_OUTPUT, graph.outputs, changes.outputs), (_VALUE_INFO, graph.values, changes.values)
        for number, declared, changed in sides:
            places = draft.fields(number)
            for index, new in changed.items():
                places[index].set(self._value(places[index].contents, declared[index], new))
        draft.extend(_VALUE_INFO, (builder.value_info(*item) for item in changes.added.items()))
        return draft.pieces()

    def _nodes(self, graph: Graph, places: Sequence[Field]) -> None:
        for index, (node, place) in enumerate(zip(graph.nodes, places, strict=True)):
            if (new := self._entry_of(node)) is None and index not in graph.holders:
                continue
            draft = Draft(self._window, [place.contents])
            for attribute, inner in zip(node.raw_attributes, draft.fields(_ATTRIBUTE), strict=True):
                if attribute.graphs:
                    inner.set(self._attribute(attribute, inner.contents))
            if new:
                self._set_entry(draft, new)
            place.set(draft.pieces())

    def _attribute(self, attribute: NodeAttribute, span: Span) -> Pieces:
        draft, graphs = Draft(self._window, [span]), iter(attribute.graphs)
        if spans := draft.spans(_SUBGRAPH):
            draft.set(_SUBGRAPH, self._graph(next(graphs), spans))
        for place, graph in zip(draft.fields(_SUBGRAPHS), graphs, strict=True):
            place.set(self._graph(graph, [place.contents]))
        return draft.pieces()

    def _set_entry(self, node: Draft, new: NodeEntry) -> None:
        encoded = encoded_entry(new.key, new.value)
        old = [each for each in node.fields(_METADATA) if entry(self._window, *each.contents)[0] == new.key]
        if not old:
            node.extend(_METADATA, [encoded])
        for each in old if new.replaces else ():
            each.set([encoded])

    def _value(self, span: Span, old: ValueInfo, new: TensorType) -> Pieces:
        """Its doc string, its metadata and the denotations of its type and dimensions are kept."""
        value = Draft(self._window, [span])
        kind = Draft(self._window, value.spans(_TYPE))
        tensor = Draft(self._window, kind.spans(_TENSOR))
        key, element = tag(_ELEMENT, VARINT), elements.NUMBERS[elements.element_name(new.type or "")]
        tensor.replace(key, [[protobuf.field_header(key, element)]])
        if new.shape is not None:
            tensor.set(_SHAPE, self._shape(tensor.spans(_SHAPE), old.shape, new.shape))
        kind.set(_TENSOR, tensor.pieces())
        value.set(_TYPE, kind.pieces())
        return value.pieces()

    def _shape(self, spans: Sequence[Span], old: Shape | None, new: Shape) -> Pieces:
        shape = Draft(self._window, spans)
        if old is None:
            old = (None,) * len(new)
            shape.extend(_DIMENSION, [b""] * len(new))
        for place, before, after in zip(shape.fields(_DIMENSION), old, new, strict=True):
            if after != before and after is not None:
                dimension, size = Draft(self._window, [place.contents]), tag(_SIZE, VARINT)
                dimension.replace(
                    size, [[protobuf.field_header(size, after)]] if isinstance(after, int) else []
                )
                symbols = [[protobuf.field(_SYMBOL, encode(after))]] if isinstance(after, str) else []
                dimension.replace(tag(_SYMBOL), symbols)
                place.set(dimension.pieces())
        return shape.pieces()
