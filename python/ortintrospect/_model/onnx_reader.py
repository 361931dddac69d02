"""The structure of an ONNX file: model, functions, graphs, nodes and attributes.

The numbers are the field numbers of onnx.proto. The onnx package would load every weight, and importing it
takes longer than reading most models does.
"""

import struct
import sys

from ortintrospect._model import onnx_values as leaves
from ortintrospect._model.graph import (
    Function,
    Graph,
    Imports,
    Node,
    NodeAttribute,
    ValueInfo,
    Weight,
    canonical_domain,
)
from ortintrospect._model.model import Model
from ortintrospect._model.onnx_tensors import sparse_weight, weight
from ortintrospect._model.protobuf import FIXED32, VARINT, Message, Span, TruncatedError, fields, int32, tag
from ortintrospect._model.window import MalformedError, Stored, Window
from ortintrospect._util import FrozenMap
from ortintrospect.values import ATTRIBUTE_KINDS, Value

_INPUT, _OUTPUT, _NAME, _OP_TYPE, _ATTRIBUTE, _DOMAIN, _OVERLOAD = map(tag, (1, 2, 3, 4, 5, 7, 8))
_LISTS = {"floats": leaves.read_floats, "ints": leaves.read_ints, "strings": leaves.read_strings}
_LIST_NUMBERS = (7, 8, 9)
_ATTRIBUTE_NAME, _KIND, _REFERENCE = tag(1), tag(20, VARINT), tag(21)
_FLOAT, _INT, _STRING = tag(2, FIXED32), tag(3, VARINT), tag(4)
_EMPTY = (0, 0)
_PLAIN = {"float", "int", "string", *_LISTS}
_VALUE_KINDS = {
    _FLOAT: "float", _INT: "int", _STRING: "string", tag(5): "tensor", tag(6): "graph",
    tag(7, FIXED32): "floats", tag(7): "floats", tag(8, VARINT): "ints", tag(8): "ints", tag(9): "strings",
    tag(10): "tensors", tag(11): "graphs", tag(14): "type_proto", tag(15): "type_protos",
    tag(22): "sparse_tensor", tag(23): "sparse_tensors",
}  # fmt: skip


def read(window: Window) -> Model:
    return _Reader(window).model()


def read_attribute(serialized: bytes) -> NodeAttribute:
    """Read an AttributeProto, such as the default in one of ORT's schemas."""
    return _Reader(Window(serialized, "an attribute")).attribute(0, len(serialized), 0)


class _Reader:
    def __init__(self, window: Window) -> None:
        self.window = window
        self._attributes: dict[bytes, NodeAttribute] = {}
        self._values = leaves.ValueReader(window)

    def model(self) -> Model:
        parts = Message(self.window, [(0, self.window.size)])
        if not parts.all(7):
            raise MalformedError("it holds no graph")
        graph = self.graph(parts.all(7), 0)  # Protobuf merges a message that comes in several parts.
        if not parts.all(8) and parts.number(1) >= 3:
            raise TruncatedError("the opset imports, which follow the graph, are missing")
        imports = self.imports(parts.all(8))
        return Model(
            self.window.origin,
            "onnx",
            graph,
            ir_version=parts.number(1),
            opsets=_opsets(imports),
            imports=imports,
            has_ir_version=bool(parts.all(1, VARINT)),
            metadata=FrozenMap(leaves.entry(self.window, *span) for span in parts.all(14)),
            functions=tuple(map(self.function, parts.all(25))),
            producer_name=parts.text(2),
            producer_version=parts.text(3),
            domain=parts.text(4),
            model_version=parts.number(5),
            doc=parts.text(6),
            graph_doc=Message(self.window, parts.all(7), long=(1, 5, 13)).text(10),
        )

    def imports(self, spans: list[Span]) -> Imports:
        entries = (Message(self.window, [span]) for span in spans)
        return tuple((parts.text(1), parts.number(2)) for parts in entries)

    def function(self, span: Span) -> Function:
        parts = Message(self.window, [span])
        inputs, outputs = (tuple(ValueInfo(self.window.text(*at)) for at in parts.all(n)) for n in (4, 5))
        nodes = tuple(self.node(*at, 0) for at in parts.all(7))
        imports = self.imports(parts.all(9))
        return Function(
            canonical_domain(parts.text(10)),
            parts.text(1),
            parts.text(13),
            Graph(parts.text(1), nodes, inputs, outputs, self.values(parts.all(12))),
            _opsets(imports),
            tuple(self.attribute(*at, 0) for at in parts.all(11)),
            imports,
        )

    def values(self, spans: list[Span]) -> tuple[ValueInfo, ...]:
        return tuple([self._values.read(start, end) for start, end in spans])

    def graph(self, spans: list[Span], depth: int) -> Graph:
        parts = Message(self.window, spans)
        dense = [weight(self.window, [span]) for span in parts.all(5)]
        sparse = [sparse_weight(self.window, [span]) for span in parts.all(15)]
        nodes = tuple([self.node(start, end, depth) for start, end in parts.all(1)])
        inputs, outputs, values = (self.values(parts.all(number)) for number in (11, 12, 13))
        return Graph(parts.text(2), nodes, inputs, outputs, values, (*dense, *sparse))

    def node(self, start: int, end: int, depth: int) -> Node:
        """Written out rather than through `Message`: large models spend their time here."""
        text = self.window.text
        name = op_type = domain = overload = ""
        inputs, outputs, attributes = [], [], []
        for key, value, stop in fields(self.window, start, end):
            if key == _INPUT:
                inputs.append(text(value, stop))
            elif key == _OUTPUT:
                outputs.append(text(value, stop))
            elif key == _NAME:
                name = text(value, stop)
            elif key == _OP_TYPE:
                op_type = sys.intern(text(value, stop))
            elif key == _ATTRIBUTE:
                attributes.append(self.shared_attribute(value, stop, depth))
            elif key == _DOMAIN:
                domain = sys.intern(text(value, stop))
            elif key == _OVERLOAD:
                overload = text(value, stop)
        own = canonical_domain(domain)
        return Node(
            name, own, op_type, tuple(inputs), tuple(outputs), tuple(attributes), overload, own != domain
        )

    def shared_attribute(self, start: int, end: int, depth: int) -> NodeAttribute:
        if end - start > leaves.SHARED:
            return self.attribute(start, end, depth)
        raw = self.window.read(start, end)
        if (known := self._attributes.get(raw)) is None or known.graphs:
            known = self._attributes[raw] = self.attribute(start, end, depth)
        return known

    def attribute(self, start: int, end: int, depth: int) -> NodeAttribute:
        window = self.window
        name, kind, reference = "", "undefined", ""
        filled: dict[int, Span] = {}  # the last field of each tag that holds a value
        for key, value, stop in fields(window, start, end):
            if key in _VALUE_KINDS:
                filled[key] = value, stop
            elif key == _ATTRIBUTE_NAME:
                name = sys.intern(window.text(value, stop))
            elif key == _KIND:  # Protobuf ignores what an enum lacks.
                kind = ATTRIBUTE_KINDS.get(int32(value), kind)
            elif key == _REFERENCE:
                reference = window.text(value, stop)
        if reference and not filled:
            return NodeAttribute(name, kind, reference=reference)
        stray = tuple([_VALUE_KINDS[key] for key in filled if _VALUE_KINDS[key] != kind])
        graphs, weights = ((), ()) if kind in _PLAIN and not stray else self.contents(start, end, depth)
        held: Value | Stored | None = None
        if kind == "int":
            held = filled.get(_INT, _EMPTY)[0]
        elif kind == "float":
            held = struct.unpack("<f", window.read(*filled[_FLOAT]))[0] if _FLOAT in filled else 0.0
        elif kind == "string":
            held = window.store(Window.text, *filled.get(_STRING, _EMPTY))
        elif kind == "tensor" and weights:
            held = weights[0].stored
        elif kind in _LISTS:
            held = window.store(_LISTS[kind], start, end)
        return NodeAttribute(name, kind, held, reference, graphs, weights, stray)

    def contents(self, start: int, end: int, depth: int) -> tuple[tuple[Graph, ...], tuple[Weight, ...]]:
        """The subgraphs and the tensors of an attribute."""
        window = self.window
        parts = Message(window, [(start, end)], long=_LIST_NUMBERS)
        graphs = [self.graph(spans, leaves.deeper(depth, window)) for spans in _messages(parts, 6, 11)]
        dense = [weight(window, spans) for spans in _messages(parts, 5, 10)]
        sparse = [sparse_weight(window, spans) for spans in _messages(parts, 22, 23)]
        return tuple(graphs), (*dense, *sparse)


def _messages(parts: Message, single: int, repeated: int) -> list[list[Span]]:
    """The spans of each message in a pair of fields, such as `t` and `tensors`."""
    return [spans for spans in (parts.all(single), *([span] for span in parts.all(repeated))) if spans]


def _opsets(imports: Imports) -> FrozenMap[int]:
    return FrozenMap((canonical_domain(domain), version) for domain, version in imports)
