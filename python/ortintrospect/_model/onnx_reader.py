"""The structure of an ONNX file: model, functions, graphs, nodes and attributes.

The numbers are the field numbers of onnx.proto. The onnx package would load every weight, and importing it
takes longer than reading most models does.
"""

import struct
import sys
from collections import defaultdict
from collections.abc import Iterable

from ortintrospect._model import onnx_values as leaves
from ortintrospect._model.graph import Function, Graph, Node, NodeAttribute, ValueInfo, canonical_domain
from ortintrospect._model.model import Model
from ortintrospect._model.protobuf import FIXED32, VARINT, TruncatedError, fields, tag
from ortintrospect._model.window import MalformedError, Stored, Window
from ortintrospect._util.frozen import FrozenMap
from ortintrospect.values import ATTRIBUTE_KINDS, Value, short_float

_INPUT, _OUTPUT, _NAME, _OP_TYPE, _ATTRIBUTE, _DOMAIN, _OVERLOAD = map(tag, (1, 2, 3, 4, 5, 7, 8))
_LISTS = {"floats": leaves.floats, "ints": leaves.ints, "strings": leaves.strings}
_LIST_NUMBERS = (7, 8, 9)
_SHARED = 128  # bytes; equal attributes up to this size are read once

_Span = tuple[int, int]


def read(window: Window) -> Model:
    return _Reader(window).model()


class _Parts:
    """The fields of one message, by tag."""

    def __init__(self, window: Window, spans: Iterable[_Span], skip: tuple[int, ...] = ()) -> None:
        self._window = window
        self._found: defaultdict[int, list[_Span]] = defaultdict(list)
        for span in spans:
            for key, value, stop in fields(window, *span):
                if key >> 3 not in skip:
                    self._found[key].append((value, stop))

    def all(self, *numbers: int) -> list[_Span]:
        return [span for number in numbers for span in self._found.get(tag(number), ())]

    def last(self, key: int) -> _Span:
        return self._found.get(key, [(0, 0)])[-1]

    def number(self, number: int) -> int:
        return self.last(tag(number, VARINT))[0]

    def text(self, number: int) -> str:
        start, end = self.last(tag(number))
        return self._window.text(start, end) if end else ""


class _Reader:
    def __init__(self, window: Window) -> None:
        self.window = window
        self._attributes: dict[bytes, NodeAttribute] = {}

    def model(self) -> Model:
        parts = _Parts(self.window, [(0, self.window.size)])
        if not parts.all(7):
            raise MalformedError("it holds no graph")
        graph = self.graph(parts.all(7), 0)  # Protobuf merges a message that comes in several parts.
        if not parts.all(8) and parts.number(1) >= 3:
            raise TruncatedError("the opset imports, which follow the graph, are missing")
        return Model(
            self.window.origin,
            "onnx",
            graph,
            ir_version=parts.number(1),
            opsets=self.opsets(parts.all(8)),
            metadata=FrozenMap(leaves.entry(self.window, *span) for span in parts.all(14)),
            functions=tuple(map(self.function, parts.all(25))),
            producer_name=parts.text(2),
            producer_version=parts.text(3),
            domain=parts.text(4),
            model_version=parts.number(5),
            doc=parts.text(6),
            graph_doc=_Parts(self.window, parts.all(7), skip=(1, 5, 13)).text(10),
        )

    def opsets(self, spans: list[_Span]) -> FrozenMap[int]:
        imports = (_Parts(self.window, [span]) for span in spans)
        return FrozenMap((canonical_domain(parts.text(1)), parts.number(2)) for parts in imports)

    def function(self, span: _Span) -> Function:
        parts = _Parts(self.window, [span])
        inputs, outputs = (tuple(ValueInfo(self.window.text(*at)) for at in parts.all(n)) for n in (4, 5))
        nodes = tuple(self.node(*at, 0) for at in parts.all(7))
        return Function(
            canonical_domain(parts.text(10)),
            parts.text(1),
            parts.text(13),
            Graph(parts.text(1), nodes, inputs, outputs, self.values(parts.all(12))),
            self.opsets(parts.all(9)),
            tuple(self.attribute(*at, 0) for at in parts.all(11)),
        )

    def values(self, spans: list[_Span]) -> tuple[ValueInfo, ...]:
        return tuple(leaves.value_info(self.window, *span) for span in spans)

    def graph(self, spans: list[_Span], depth: int) -> Graph:
        parts = _Parts(self.window, spans)
        dense = [leaves.weight(self.window, *span) for span in parts.all(5)]
        sparse = [leaves.sparse_weight(self.window, *span) for span in parts.all(15)]
        nodes = tuple([self.node(*span, depth) for span in parts.all(1)])
        inputs, outputs, values = (self.values(parts.all(number)) for number in (11, 12, 13))
        return Graph(parts.text(2), nodes, inputs, outputs, values, (*dense, *sparse))

    def node(self, start: int, end: int, depth: int) -> Node:
        """Written out rather than through `_Parts`: large models spend their time here."""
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
                domain = sys.intern(canonical_domain(text(value, stop)))
            elif key == _OVERLOAD:
                overload = text(value, stop)
        return Node(name, domain, op_type, tuple(inputs), tuple(outputs), tuple(attributes), overload)

    def shared_attribute(self, start: int, end: int, depth: int) -> NodeAttribute:
        if end - start > _SHARED:
            return self.attribute(start, end, depth)
        raw = self.window.read(start, end)
        if (known := self._attributes.get(raw)) is None or known.graphs:
            known = self._attributes[raw] = self.attribute(start, end, depth)
        return known

    def attribute(self, start: int, end: int, depth: int) -> NodeAttribute:
        window = self.window
        parts = _Parts(window, [(start, end)], skip=_LIST_NUMBERS)
        name, kind = parts.text(1), ATTRIBUTE_KINDS.get(parts.number(20), "undefined")
        if reference := parts.text(21):
            return NodeAttribute(name, kind, reference=reference)
        graphs = tuple([self.graph([span], leaves.deeper(depth, window)) for span in parts.all(6, 11)])
        weights = [leaves.weight(window, *span) for span in parts.all(5, 10)]
        weights += [leaves.sparse_weight(window, *span) for span in parts.all(22, 23)]
        held: Value | Stored | None = None
        if kind == "int":
            held = parts.number(3)
        elif kind == "float":
            held = short_float(struct.unpack("<f", window.read(*parts.last(tag(2, FIXED32))) or bytes(4))[0])
        elif kind == "string":
            held = window.store(Window.text, *parts.last(tag(4)))
        elif kind == "tensor" and weights:
            held = weights[0].stored
        elif kind in _LISTS:
            held = window.store(_LISTS[kind], start, end)
        return NodeAttribute(name, kind, held, "", graphs, tuple(weights))
