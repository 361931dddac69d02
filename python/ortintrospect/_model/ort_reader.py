"""Reading ONNX Runtime's own `.ort` format, a FlatBuffer.

The numbers are the places of fields in the tables of ORT's ort.fbs. The flatbuffers package wants the whole
file in memory and trusts its offsets.
"""

from __future__ import annotations

import struct

from ortintrospect._model.model import (
    Graph,
    Model,
    Node,
    NodeAttribute,
    Shape,
    ValueInfo,
    Weight,
    canonical_domain,
)
from ortintrospect._model.onnx_reader import byte_size, deeper, element, is_possible
from ortintrospect._model.window import MalformedError, Stored, Window
from ortintrospect._util import FrozenMap, decode
from ortintrospect.values import ATTRIBUTE_KINDS, Tensor, Value, short_float

_TENSOR, _SEQUENCE, _MAP = 1, 2, 3  # the members of the union TypeInfoValue


class _FlatBuffer:
    """Reads numbers and strings at offsets.

    Offsets may share a target, so a small file can describe an endless model. Reading therefore has a budget.
    """

    def __init__(self, window: Window) -> None:
        self.window = window
        self._budget = 32 * window.size

    def read(self, start: int, size: int) -> bytes:
        self._budget -= size
        if self._budget < 0:
            raise MalformedError("its tables point to one another without end")
        return self.window.read(start, start + size)

    def integer(self, code: str, at: int) -> int:
        """Read the number at `at`, whose type is given by its `struct` code."""
        return int(struct.unpack(f"<{code}", self.read(at, struct.calcsize(code)))[0])

    def follow(self, at: int) -> int:
        return at + self.integer("I", at)

    def text(self, at: int) -> str:
        return decode(self.read(at + 4, self.integer("I", at)))


class _FlatTable:
    """A FlatBuffer table. One at position 0 is absent, and all its fields have their defaults."""

    def __init__(self, file: _FlatBuffer, position: int) -> None:
        self.file, self.position = file, position
        self._layout = position and position - file.integer("i", position)
        self._layout_size = position and file.integer("H", self._layout)

    def _field(self, index: int) -> int:
        slot = 4 + 2 * index
        offset = self.file.integer("H", self._layout + slot) if slot < self._layout_size else 0
        return self.position + offset if offset else 0

    def _target(self, index: int) -> int:
        at = self._field(index)
        return at and self.file.follow(at)

    def integer(self, index: int, code: str) -> int:
        at = self._field(index)
        return at and self.file.integer(code, at)

    def real(self, index: int) -> float:
        return float(struct.unpack("<f", self.file.read(at, 4))[0]) if (at := self._field(index)) else 0.0

    def table(self, index: int) -> _FlatTable:
        return _FlatTable(self.file, self._target(index))

    def text(self, index: int) -> str:
        return self.file.text(at) if (at := self._target(index)) else ""

    def vector(self, index: int, width: int) -> range:
        """Give the place where each item of a list starts."""
        at = self._target(index)
        items = range(at + 4, at + 4 + width * self.file.integer("I", at), width) if at else range(0)
        if items.stop > self.file.window.size:
            raise MalformedError(f"a list runs on to byte {items.stop:,}, outside the file")
        return items

    def integers(self, index: int) -> tuple[int, ...]:
        items = self.vector(index, 8)
        return struct.unpack(f"<{len(items)}q", self.file.read(items.start, 8 * len(items)))

    def reals(self, index: int) -> tuple[float, ...]:
        items = self.vector(index, 4)
        return struct.unpack(f"<{len(items)}f", self.file.read(items.start, 4 * len(items)))

    def tables(self, index: int) -> list[_FlatTable]:
        return [_FlatTable(self.file, self.file.follow(at)) for at in self.vector(index, 4)]

    def texts(self, index: int) -> tuple[str, ...]:
        return tuple(self.file.text(self.file.follow(at)) for at in self.vector(index, 4))


def read(window: Window) -> Model:
    """Read an `.ort` file. Raises `MalformedError` if the bytes are none."""
    file = _FlatBuffer(window)
    model = _FlatTable(file, file.follow(0)).table(1)
    if not model.table(7).position:
        raise MalformedError("it holds no graph")
    return Model(
        window.origin,
        "ort",
        _graph(model.table(7), 0),
        ir_version=model.integer(0, "q"),
        opsets=FrozenMap((canonical_domain(each.text(0)), each.integer(1, "q")) for each in model.tables(1)),
        metadata=FrozenMap((each.text(0), each.text(1)) for each in model.tables(9)),
        producer_name=model.text(2),
        producer_version=model.text(3),
        domain=model.text(4),
        model_version=model.integer(5, "q"),
        doc=model.text(6),
        graph_doc=model.text(8),
    )


def _graph(graph: _FlatTable, depth: int) -> Graph:
    values = {each.text(0): ValueInfo(each.text(0), *_type(each.table(2), 0)) for each in graph.tables(1)}
    inputs, outputs = (tuple(values.get(name, ValueInfo(name)) for name in graph.texts(n)) for n in (5, 6))
    weights = (*map(_weight, graph.tables(0)), *map(_sparse_weight, graph.tables(7)))
    nodes = tuple([_node(node, depth) for node in graph.tables(2)])
    return Graph("", nodes, inputs, outputs, tuple(values.values()), weights)


def _node(node: _FlatTable, depth: int) -> Node:
    attributes = tuple([_attribute(attribute, depth) for attribute in node.tables(10)])
    return Node(
        node.text(0), canonical_domain(node.text(2)), node.text(5), node.texts(8), node.texts(9), attributes
    )


def _attribute(attribute: _FlatTable, depth: int) -> NodeAttribute:
    window = attribute.file.window
    name, kind = attribute.text(0), ATTRIBUTE_KINDS.get(attribute.integer(2, "i"), "undefined")
    if kind in ("graph", "graphs"):
        tables = [attribute.table(7)] if kind == "graph" else attribute.tables(12)
        return NodeAttribute(
            name, kind, graphs=tuple([_graph(each, deeper(depth, window)) for each in tables])
        )
    if kind == "tensor":
        weight = _weight(attribute.table(6))
        return NodeAttribute(name, kind, weight.stored, weights=(weight,))
    if kind in ("int", "float"):
        held = attribute.integer(4, "q") if kind == "int" else attribute.real(3)
        return NodeAttribute(name, kind, held)
    if kind in ("string", "floats", "ints", "strings"):
        return NodeAttribute(name, kind, Stored(_value, window.origin, attribute.position, window.size))
    return NodeAttribute(name, kind, weights=tuple(map(_weight, attribute.tables(11))))


def _value(window: Window, position: int, _: int) -> Value:
    attribute = _FlatTable(_FlatBuffer(window), position)
    kind = ATTRIBUTE_KINDS[attribute.integer(2, "i")]
    if kind == "floats":
        return tuple(map(short_float, attribute.reals(8)))
    if kind == "ints":
        return attribute.integers(9)
    return attribute.text(5) if kind == "string" else attribute.texts(10)


def _weight(tensor: _FlatTable) -> Weight:
    file, data_type, shape = tensor.file, tensor.integer(3, "i"), tensor.integers(2)
    if not is_possible(shape):
        raise MalformedError("a tensor has an impossible shape")
    strings = sum(file.integer("I", file.follow(at)) for at in tensor.vector(5, 4))
    tensor.vector(4, 1)  # The data is not read, but a file that is cut short in it must not pass.
    stored = Stored(_tensor, file.window.origin, tensor.position, file.window.size)
    size = byte_size(data_type, shape) + strings
    return Weight(tensor.text(0), f"tensor({element(data_type)})", shape, size, stored)


def _sparse_weight(sparse: _FlatTable) -> Weight:
    values, indices = _weight(sparse.table(0)), _weight(sparse.table(1))
    return Weight(values.name, values.type, sparse.integers(2), values.size + indices.size, None)


def _tensor(window: Window, position: int, _: int) -> Tensor:
    tensor = _FlatTable(_FlatBuffer(window), position)
    data = tensor.vector(4, 1)
    name, shape = element(tensor.integer(3, "i")), tensor.integers(2)
    return Tensor(name, shape, window.read(data.start, data.stop), tensor.texts(5))


def _type(info: _FlatTable, depth: int) -> tuple[str | None, Shape | None]:
    kind, value = info.integer(1, "B"), info.table(2)
    if kind == _TENSOR:
        shape = tuple(_dimension(each.table(0)) for each in value.table(1).tables(0))
        return f"tensor({element(value.integer(0, 'i'))})", shape if value.table(1).position else None
    if kind not in (_SEQUENCE, _MAP):
        return None, None
    inner, _ = _type(value.table(0 if kind == _SEQUENCE else 1), deeper(depth, info.file.window))
    if inner is None:
        return None, None
    return f"seq({inner})" if kind == _SEQUENCE else f"map({element(value.integer(0, 'i'))},{inner})", None


def _dimension(value: _FlatTable) -> int | str | None:
    return value.integer(1, "q") if value.integer(0, "b") == 1 else value.text(2) or None
