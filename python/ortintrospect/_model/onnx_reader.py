"""Reading an ONNX file: its graphs and their types at once, and large values only on request.

It accepts what protobuf accepts. A faulty tensor is left for `check` to judge, since ORT may never read it.
"""

import math
import os
import re
import struct
import sys
from collections.abc import Sequence
from functools import lru_cache, partial

from ortintrospect import limits
from ortintrospect._model.model import (
    DataField,
    ExternalFile,
    Function,
    Graph,
    Imports,
    Model,
    Node,
    NodeAttribute,
    Shape,
    ValueInfo,
    Weight,
    canonical_domain,
)
from ortintrospect._model.protobuf import (
    ATTRIBUTE_TAGS,
    AttributeTag,
    DimensionTag,
    EntryTag,
    FunctionTag,
    GraphTag,
    MapTypeTag,
    Message,
    ModelTag,
    NodeTag,
    OpsetTag,
    SequenceTypeTag,
    ShapeTag,
    Span,
    SparseTensorTag,
    TensorTag,
    TensorTypeTag,
    TruncatedError,
    TypeTag,
    ValueInfoTag,
    count_packed,
    fields,
    int32,
    integers,
    merged,
    packed,
)
from ortintrospect._model.window import MalformedError, Stored, Window, opened
from ortintrospect._util import FrozenMap, StrPath, elements, one_line
from ortintrospect.errors import InputError, LimitError, ModelError
from ortintrospect.values import ATTRIBUTE_KINDS, Tensor, Value, short_float

MOST_BYTES_READ = 4_096  # bytes of data that may be read to judge a tensor

_SHARED = 128  # bytes; equal attributes and types up to this size are read once
_MOST_DIMENSIONS = 1_024
_NOWHERE = (0, 0)

_TYPE_KINDS = {
    TypeTag.TENSOR_TYPE: "tensor", TypeTag.SEQUENCE_TYPE: "seq", TypeTag.MAP_TYPE: "map",
    TypeTag.SPARSE_TENSOR_TYPE: "sparse_tensor", TypeTag.OPTIONAL_TYPE: "optional",
}  # fmt: skip

_LISTS = ("floats", "ints", "strings")
_PLAIN = {"float", "int", "string", *_LISTS}  # the types of attribute that hold no message
_VALUE_KINDS = {key: kind for kind, key in ATTRIBUTE_TAGS.items()}
_VALUE_KINDS |= {packed(ATTRIBUTE_TAGS[kind]): kind for kind in _LISTS}
_LIST_TAGS = {key for key, kind in _VALUE_KINDS.items() if kind in _LISTS}

# The fields of a tensor that hold its items one by one, and which of them serves an element type.
_TYPED_TAGS = {
    "float_data": TensorTag.FLOAT_DATA, "int32_data": TensorTag.INT32_DATA,
    "string_data": TensorTag.STRING_DATA, "int64_data": TensorTag.INT64_DATA,
    "double_data": TensorTag.DOUBLE_DATA, "uint64_data": TensorTag.UINT64_DATA,
}  # fmt: skip
_TYPED_NAMES = {each: name for name, key in _TYPED_TAGS.items() for each in (key, packed(key))}
_TYPED_FIELDS = {
    "float": "float_data", "complex64": "float_data", "double": "double_data", "complex128": "double_data",
    "int64": "int64_data", "uint32": "uint64_data", "uint64": "uint64_data", "string": "string_data",
}  # fmt: skip
_DIMS = (TensorTag.DIMS, packed(TensorTag.DIMS))

_Type = tuple[str | None, Shape | None]


def read(window: Window) -> Model:
    """Read a ModelProto. Raises `MalformedError` if the bytes are none."""
    return _OnnxReader(window).model()


def read_attribute(serialized: bytes) -> NodeAttribute:
    """Read an AttributeProto, such as the default in one of ORT's schemas."""
    return _OnnxReader(Window(serialized, "an attribute")).attribute(0, len(serialized), 0)


def read_tensor(path: StrPath) -> tuple[str, Tensor]:
    """Read a file that holds one TensorProto, as ONNX's test data does. Returns its name, and the tensor."""
    with opened(path) as window:
        spans = [(0, window.size)]
        try:
            return _weight(window, spans).name, _tensor(window, spans)
        except MalformedError as error:
            raise InputError(
                f"{os.fspath(path)} cannot be read as an ONNX tensor: {one_line(str(error))}.",
                "Give a serialised TensorProto. Sequences, maps and optional values cannot be given.",
            ) from None


def read_entry(window: Window, start: int, end: int) -> tuple[str, str]:
    """Read the key and the value of a metadata entry."""
    entry = Message(window, [(start, end)])
    return entry.text(EntryTag.KEY), entry.text(EntryTag.VALUE)


def deeper(depth: int, window: Window) -> int:
    """Give the depth of what is nested at `depth`, or raise if that is past the limit."""
    if depth >= limits.GRAPH_NESTING:
        raise LimitError(
            f"{window.path} nests graphs or types deeper than the limit of {limits.GRAPH_NESTING}.",
            "Flatten the model, or check that the file is not damaged.",
        )
    return depth + 1


class _OnnxReader:
    """Reads the messages that make up a graph. Equal attributes and types are read once, and shared.

    Nodes, attributes, values and tensors are read field by field, for a large model spends its time there.
    """

    def __init__(self, window: Window) -> None:
        self.window = window
        self._attributes: dict[bytes, NodeAttribute] = {}
        self._types: dict[bytes, _Type] = {}

    def model(self) -> Model:
        model = Message(self.window, [(0, self.window.size)])
        if not model.all(ModelTag.GRAPH):
            raise MalformedError("it holds no graph")
        graph, graph_doc = self.graph(model.all(ModelTag.GRAPH), 0)
        if not model.all(ModelTag.OPSET_IMPORT) and model.number(ModelTag.IR_VERSION) >= 3:
            raise TruncatedError("the opset imports, which follow the graph, are missing")
        imports = self.imports(model.all(ModelTag.OPSET_IMPORT))
        return Model(
            self.window.origin,
            "onnx",
            graph,
            ir_version=model.number(ModelTag.IR_VERSION),
            opsets=_opsets(imports),
            imports=imports,
            has_ir_version=bool(model.all(ModelTag.IR_VERSION)),
            metadata=FrozenMap(read_entry(self.window, *span) for span in model.all(ModelTag.METADATA_PROPS)),
            functions=tuple(map(self.function, model.all(ModelTag.FUNCTIONS))),
            producer_name=model.text(ModelTag.PRODUCER_NAME),
            producer_version=model.text(ModelTag.PRODUCER_VERSION),
            domain=model.text(ModelTag.DOMAIN),
            model_version=model.number(ModelTag.MODEL_VERSION),
            doc=model.text(ModelTag.DOC_STRING),
            graph_doc=self.window.text(*graph_doc),
        )

    def imports(self, spans: list[Span]) -> Imports:
        opsets = (Message(self.window, [span]) for span in spans)
        return tuple((each.text(OpsetTag.DOMAIN), each.number(OpsetTag.VERSION)) for each in opsets)

    def function(self, span: Span) -> Function:
        function = Message(self.window, [span])
        name = function.text(FunctionTag.NAME)
        inputs, outputs = (
            tuple(ValueInfo(self.window.text(*at)) for at in function.all(key))
            for key in (FunctionTag.INPUT, FunctionTag.OUTPUT)
        )
        nodes = tuple(self.node(*at, 0) for at in function.all(FunctionTag.NODE))
        imports = self.imports(function.all(FunctionTag.OPSET_IMPORT))
        return Function(
            canonical_domain(function.text(FunctionTag.DOMAIN)),
            name,
            function.text(FunctionTag.OVERLOAD),
            Graph(name, nodes, inputs, outputs, self.values(function.all(FunctionTag.VALUE_INFO))),
            _opsets(imports),
            tuple(self.attribute(*at, 0) for at in function.all(FunctionTag.ATTRIBUTE_PROTO)),
            imports,
        )

    def graph(self, spans: list[Span], depth: int) -> tuple[Graph, Span]:
        """Read a graph, and find its description. Protobuf merges a message that comes in several spans."""
        graph = Message(self.window, spans)
        dense = [_weight(self.window, [span]) for span in graph.all(GraphTag.INITIALIZER)]
        sparse = [_sparse_weight(self.window, [span]) for span in graph.all(GraphTag.SPARSE_INITIALIZER)]
        nodes = tuple([self.node(start, end, depth) for start, end in graph.all(GraphTag.NODE)])
        inputs, outputs, values = (
            self.values(graph.all(key)) for key in (GraphTag.INPUT, GraphTag.OUTPUT, GraphTag.VALUE_INFO)
        )
        read = Graph(graph.text(GraphTag.NAME), nodes, inputs, outputs, values, (*dense, *sparse))
        return read, graph.last(GraphTag.DOC_STRING)

    def node(self, start: int, end: int, depth: int) -> Node:
        text = self.window.text
        name = op_type = domain = overload = ""
        inputs, outputs, attributes = [], [], []
        for key, value, stop in fields(self.window, start, end):
            if key == NodeTag.INPUT:
                inputs.append(text(value, stop))
            elif key == NodeTag.OUTPUT:
                outputs.append(text(value, stop))
            elif key == NodeTag.NAME:
                name = text(value, stop)
            elif key == NodeTag.OP_TYPE:
                op_type = sys.intern(text(value, stop))
            elif key == NodeTag.ATTRIBUTE:
                attributes.append(self.shared_attribute(value, stop, depth))
            elif key == NodeTag.DOMAIN:
                domain = sys.intern(text(value, stop))
            elif key == NodeTag.OVERLOAD:
                overload = text(value, stop)
        own = canonical_domain(domain)
        return Node(
            name, own, op_type, tuple(inputs), tuple(outputs), tuple(attributes), overload, own != domain
        )

    def shared_attribute(self, start: int, end: int, depth: int) -> NodeAttribute:
        """Read an attribute, or reuse an equal one. Never one with a subgraph, which is known by its `id`."""
        if end - start > _SHARED:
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
            elif key == AttributeTag.NAME:
                name = sys.intern(window.text(value, stop))
            elif key == AttributeTag.TYPE:  # Protobuf ignores what an enum lacks.
                kind = ATTRIBUTE_KINDS.get(int32(value), kind)
            elif key == AttributeTag.REF_ATTR_NAME:
                reference = window.text(value, stop)
        if reference and not filled:
            return NodeAttribute(name, kind, reference=reference)
        is_usual = len(filled) == 1 and ATTRIBUTE_TAGS.get(kind) in filled
        stray = () if is_usual else tuple([_VALUE_KINDS[key] for key in filled if _VALUE_KINDS[key] != kind])
        graphs, weights = ((), ()) if kind in _PLAIN and not stray else self.contents(start, end, depth)
        held: Value | Stored | None = None
        if kind == "int":
            held = filled.get(AttributeTag.I, _NOWHERE)[0]
        elif kind == "float":
            span = filled.get(AttributeTag.F)
            held = struct.unpack("<f", window.read(*span))[0] if span else 0.0
        elif kind == "string":
            held = window.store(Window.text, *filled.get(AttributeTag.S, _NOWHERE))
        elif kind == "tensor" and weights:
            held = weights[0].stored
        elif kind in _LISTS:
            held = window.store(_LIST_READERS[kind], start, end)
        return NodeAttribute(name, kind, held, reference, graphs, weights, stray)

    def contents(self, start: int, end: int, depth: int) -> tuple[tuple[Graph, ...], tuple[Weight, ...]]:
        """Read the subgraphs and the tensors of an attribute."""
        window = self.window
        attribute = Message(window, [(start, end)], skipped=_LIST_TAGS)

        def messages(single: int, repeated: int) -> list[list[Span]]:
            found = (attribute.all(single), *([span] for span in attribute.all(repeated)))
            return [spans for spans in found if spans]

        graphs = messages(AttributeTag.G, AttributeTag.GRAPHS)
        dense = messages(AttributeTag.T, AttributeTag.TENSORS)
        sparse = messages(AttributeTag.SPARSE_TENSOR, AttributeTag.SPARSE_TENSORS)
        return (
            tuple([self.graph(spans, deeper(depth, window))[0] for spans in graphs]),
            (
                *(_weight(window, spans) for spans in dense),
                *(_sparse_weight(window, spans) for spans in sparse),
            ),
        )

    def values(self, spans: list[Span]) -> tuple[ValueInfo, ...]:
        return tuple([self.value(start, end) for start, end in spans])

    def value(self, start: int, end: int) -> ValueInfo:
        name, spans = "", []
        for key, value, stop in fields(self.window, start, end):
            if key == ValueInfoTag.NAME:
                name = self.window.text(value, stop)
            elif key == ValueInfoTag.TYPE:
                spans.append((value, stop))
        kind, shape = self.shared_type(spans)
        return ValueInfo(name, kind or None, shape, kind == "")

    def shared_type(self, spans: list[Span]) -> _Type:
        if len(spans) != 1 or spans[0][1] - spans[0][0] > _SHARED:
            return _type(self.window, spans, 0)
        raw = self.window.read(*spans[0])
        if raw not in self._types:
            self._types[raw] = _type(self.window, spans, 0)
        return self._types[raw]


def _opsets(imports: Imports) -> FrozenMap[int]:
    return FrozenMap((canonical_domain(domain), version) for domain, version in imports)


def element(number: int) -> str:
    """Name the element type with that number."""
    return elements.NAMES.get(number, f"unknown:{number}")


def _type(window: Window, spans: list[Span], depth: int) -> _Type:
    """Read a TypeProto. The type is None if there is none, and empty if it stops short of an element type."""
    kind = None
    parts: list[Span] = []
    for key, value, stop in merged(window, spans):
        if key in _TYPE_KINDS:
            if kind != _TYPE_KINDS[key]:
                kind, parts = _TYPE_KINDS[key], []
            parts.append((value, stop))
    if kind is None:
        return None, None
    found = Message(window, parts)
    if kind.endswith("tensor"):
        number, shapes = int32(found.number(TensorTypeTag.ELEM_TYPE)), found.all(TensorTypeTag.SHAPE)
        return f"{kind}({element(number)})" if number else "", _shape(window, shapes) if shapes else None
    if kind == "map":
        inner, _ = _type(window, found.all(MapTypeTag.VALUE_TYPE), deeper(depth, window))
        return f"map({element(int32(found.number(MapTypeTag.KEY_TYPE)))},{inner})" if inner else "", None
    inner, shape = _type(window, found.all(SequenceTypeTag.ELEM_TYPE), deeper(depth, window))
    return f"{kind}({inner})" if inner else "", shape if kind == "optional" else None


def _shape(window: Window, spans: list[Span]) -> Shape:
    dims: list[int | str | None] = []
    for dimension in Message(window, spans).all(ShapeTag.DIM):
        dims.append(None)
        for key, value, stop in fields(window, *dimension):
            if key == DimensionTag.DIM_VALUE:
                dims[-1] = value
            elif key == DimensionTag.DIM_PARAM:
                dims[-1] = window.text(value, stop) or None
    return tuple(dims)


def _floats(window: Window, start: int, end: int) -> Value:
    parts = fields(window, start, end)
    data = b"".join(window.read(*span) for key, *span in parts if _VALUE_KINDS.get(key) == "floats")
    if len(data) % 4:
        raise MalformedError("a list of floats is cut short")
    return tuple(short_float(number) for (number,) in struct.iter_unpack("<f", data))


def _ints(window: Window, start: int, end: int) -> Value:
    return tuple(_integer_list(window, [(start, end)], AttributeTag.INTS))


def _strings(window: Window, start: int, end: int) -> Value:
    return tuple(
        window.text(*span) for key, *span in fields(window, start, end) if key == AttributeTag.STRINGS
    )


_LIST_READERS = {"floats": _floats, "ints": _ints, "strings": _strings}  # They take the whole attribute.


def _integer_list(window: Window, spans: Sequence[Span], key: int) -> list[int]:
    """Read the list of integers that a message has under that tag."""
    keys = (key, packed(key))
    return [number for part in merged(window, spans) if part[0] in keys for number in integers(window, *part)]


def is_possible(shape: tuple[int, ...]) -> bool:
    """Whether a tensor can have that shape: no size is negative, and their product fits 63 bits."""
    return len(shape) <= _MOST_DIMENSIONS and min(shape, default=0) >= 0 and math.prod(shape) < 2**63


def byte_size(data_type: int, shape: tuple[int, ...]) -> int:
    """Count the bytes of a tensor's data. Gives 0 for strings, and for an impossible type or shape."""
    return -(-math.prod(shape) * elements.BITS.get(element(data_type), 0) // 8) if is_possible(shape) else 0


def typed_field(weight: Weight) -> tuple[str, int]:
    """Name the field that holds a tensor's data if that is not raw, and count the items that it needs."""
    name = elements.element_name(weight.type)
    items = math.prod(weight.shape) * (2 if name.startswith("complex") else 1)
    return _TYPED_FIELDS.get(name, "int32_data"), weight.size if elements.BITS.get(name) in (2, 4) else items


def whole_number(text: str | None) -> int | None:
    """Read the offset or the length of external data, in any spelling that some release of ORT takes."""
    if text and len(text) < 100 and re.fullmatch(r"[ \t]*\+?0*[0-9]{1,19}", text):
        return int(text)
    return None


def _weight(window: Window, spans: Sequence[Span]) -> Weight:
    """Read a TensorProto without its data."""
    name, data_type, strings, is_external = "", 0, 0, False
    dims: list[int] = []
    entries = []
    counts: dict[str, tuple[int, int]] = {}
    for key, value, stop in merged(window, spans):
        if key in _DIMS:
            dims += integers(window, key, value, stop)
        elif key == TensorTag.DATA_TYPE:
            data_type = int32(value)
        elif key == TensorTag.NAME:
            name = window.text(value, stop)
        elif key == TensorTag.RAW_DATA:
            counts["raw_data"] = (stop - value, stop - value)
        elif field := _TYPED_NAMES.get(key):
            item_tag, before = _TYPED_TAGS[field], counts.get(field, (0, 0))
            least, most = (
                (1, 1) if key == item_tag else count_packed(window, item_tag, value, stop, MOST_BYTES_READ)
            )
            counts[field] = (before[0] + least, before[1] + most)
            strings += stop - value if key == TensorTag.STRING_DATA else 0
        elif key == TensorTag.EXTERNAL_DATA:
            entries.append(_data_entry(Message(window, [(value, stop)])))
        elif key == TensorTag.DATA_LOCATION and int32(value) in (0, 1):  # Protobuf ignores other values.
            is_external = int32(value) == 1
    external = dict(entries)
    kind, shape, size = _layout(data_type, *dims)
    return Weight(
        name,
        kind,
        shape,
        size + strings,
        _stored(window, spans),
        (external.get("location") or "") if is_external else None,
        (whole_number(external.get("offset")) or 0) if is_external else 0,
        tuple([DataField(field, *bounds) for field, bounds in counts.items()]),
        tuple(entries),
    )


@lru_cache(maxsize=256)  # Most weights of a model share a few shapes.
def _layout(data_type: int, *shape: int) -> tuple[str, tuple[int, ...], int]:
    """Give a tensor's type, shape and size in bytes."""
    return f"tensor({element(data_type)})", shape, byte_size(data_type, shape)


def _data_entry(entry: Message) -> tuple[str | None, str | None]:
    key, value = (entry.text(each) if entry.all(each) else None for each in (EntryTag.KEY, EntryTag.VALUE))
    return key, value


def _stored(window: Window, spans: Sequence[Span]) -> Stored:
    """Put off reading the data of a TensorProto, which may come in several spans."""
    if len(spans) == 1:
        return window.store(_whole, *spans[0])
    return Stored(partial(_in_parts, tuple(spans)), window.origin, 0, window.size)


def _whole(window: Window, start: int, end: int) -> Tensor:
    return _tensor(window, [(start, end)])


def _in_parts(spans: Sequence[Span], window: Window, *_: int) -> Tensor:
    return _tensor(window, spans)


def _sparse_weight(window: Window, spans: Sequence[Span]) -> Weight:
    found = Message(window, spans)
    values = _weight(window, found.all(SparseTensorTag.VALUES))
    indices = _weight(window, found.all(SparseTensorTag.INDICES))
    dims = _integer_list(window, spans, SparseTensorTag.DIMS)
    size = values.size + indices.size
    return Weight(values.name, values.type, tuple(dims), size, None, parts=(values, indices))


def _tensor(window: Window, spans: Sequence[Span]) -> Tensor:
    """Read a TensorProto with its data, from whichever field or file holds it."""
    head = _weight(window, spans)
    name = elements.element_name(head.type)
    if name not in elements.BITS or not is_possible(head.shape):
        raise MalformedError(f"the tensor {head.name} has an impossible type or shape")
    found = Message(window, spans, skipped=_TYPED_NAMES.keys() - {TensorTag.STRING_DATA})
    data, strings = b"", []
    if head.location is not None:
        data = _external(head, window.origin.folder)
    elif name == "string":
        strings = [window.text(*span) for span in found.all(TensorTag.STRING_DATA)]
    elif found.all(TensorTag.RAW_DATA):
        data = window.read(*found.last(TensorTag.RAW_DATA))
    else:
        data = _typed(window, spans, typed_field(head)[0], elements.BITS[name])
    if len(strings) != math.prod(head.shape) if name == "string" else len(data) != head.size:
        raise MalformedError(f"the data of the tensor {head.name} does not fill its type and shape")
    return Tensor(name, head.shape, data, tuple(strings))


def _external(head: Weight, folder: str | None) -> bytes:
    """Read a tensor's data from its external file."""
    location, offset = head.location or "", dict(head.entries).get("offset") or "0"
    if whole_number(offset) is None:
        raise MalformedError(f"the tensor {head.name} has the offset {offset:.40} in its external data")
    file = ExternalFile.in_folder(folder, location, head.offset + head.size)
    if problem := file.problem:
        remedy = "Put it beside the model." if folder else "Read the model from its file."
        raise ModelError(f"The external data file {location} {problem}.", remedy)
    with opened(file.path) as external:
        return external.read(head.offset, head.offset + head.size)


def _typed(window: Window, spans: Sequence[Span], field: str, bits: int) -> bytes:
    """Read the items of a typed field, as the bytes that raw_data would have."""
    if field in ("float_data", "double_data"):
        parts = merged(window, spans)
        return b"".join(
            window.read(start, end) for key, start, end in parts if _TYPED_NAMES.get(key) == field
        )
    items = _integer_list(window, spans, _TYPED_TAGS[field])
    if bits == 6:  # An item is one element, and four of those are packed into three bytes.
        fours = (items[at : at + 4] for at in range(0, len(items), 4))
        words = (sum(item % 64 << 6 * place for place, item in enumerate(four)) for four in fours)
        return b"".join(word.to_bytes(3, "little") for word in words)[: -(-6 * len(items) // 8)]
    width = max(bits // 8, 1)
    return b"".join((item % 256**width).to_bytes(width, "little") for item in items)
