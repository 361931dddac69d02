"""Building the small models with which ops are tried and called.

They are encoded here, because importing the onnx package would add about a second to each command.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ortintrospect._model.model import Imports, Node
from ortintrospect._model.protobuf import (
    ATTRIBUTE_TAGS,
    AttributeTag,
    DimensionTag,
    GraphTag,
    ModelTag,
    NodeTag,
    OpsetTag,
    SentencePieceTag,
    ShapeTag,
    TensorTag,
    TensorTypeTag,
    TypeTag,
    ValueInfoTag,
    encoded,
)
from ortintrospect._util import elements
from ortintrospect.schema import Op
from ortintrospect.values import ATTRIBUTE_KINDS, Tensor, TensorType, Value, type_of

# What every supported release of ORT reads.
IR_VERSION = 9
ONNX_OPSET = 18

_ATTRIBUTE_NUMBERS = {kind: number for number, kind in ATTRIBUTE_KINDS.items()}


@dataclass(frozen=True)
class CustomNode:
    """A node of `op`. None leaves a value out; an output's type may be None, for ORT to infer.

    An input that is a `Tensor` becomes an initializer. The first node's values are named `input0`,
    `output0` and so on, by position.
    """

    op: Op
    inputs: Sequence[TensorType | Tensor | None]
    outputs: Sequence[TensorType | None]
    attributes: Mapping[str, Value] = field(default_factory=dict)

    @property
    def input_types(self) -> list[TensorType | None]:
        return [
            TensorType(f"tensor({value.element})", value.shape) if isinstance(value, Tensor) else value
            for value in self.inputs
        ]


def serialize(*nodes: CustomNode, opset: int | None = None) -> bytes:
    """Build a model of unconnected nodes, whose inputs and outputs are the model's.

    Without `opset`, each domain is imported at the lowest version that suits its nodes.
    """
    opsets = {"": ONNX_OPSET}
    for op in (node.op for node in nodes):
        opsets[op.domain] = max(opsets.get(op.domain, 1), op.since_version) if opset is None else opset
    graph = b"".join(_node(node, f"_{index}" if index else "") for index, node in enumerate(nodes))
    return _model("nodes", graph, tuple(opsets.items()))


def unrelated_model(
    *, ir_version: int = IR_VERSION, imports: Imports = (), node: Node | None = None
) -> bytes:
    """Build a model that passes its input `x` through, and so needs no op that a library could replace.

    The keywords make a trial of what ORT accepts. `imports` follow that of the standard opset, and `node`
    is added without its attributes.
    """
    value = value_info("x", TensorType("tensor(float)", (1,)))
    graph = encoded(GraphTag.INPUT, value) + encoded(GraphTag.OUTPUT, value)
    if node:
        values = encoded(NodeTag.INPUT, *node.inputs) + encoded(NodeTag.OUTPUT, *node.outputs)
        graph += encoded(GraphTag.NODE, values + _op(node.domain, node.op_type))
    return _model("unrelated", graph, (("", ONNX_OPSET), *imports), ir_version)


def constant_model(tensor: Tensor) -> bytes:
    """Build a model with no input and no node, whose output is the tensor."""
    output = value_info("y", TensorType(f"tensor({tensor.element})", tensor.shape))
    graph = _initializer("y", tensor) + encoded(GraphTag.OUTPUT, output)
    return _model("constant", graph, (("", ONNX_OPSET),))


def sentencepiece_model(pieces: Sequence[str]) -> bytes:
    """Build a unigram model of SentencePiece, which a tokenizer may take as an attribute."""
    normal, unknown, control = 1, 2, 3
    typed = [("<unk>", unknown), ("<s>", control), ("</s>", control), *((each, normal) for each in pieces)]
    tags = SentencePieceTag
    messages = (
        encoded(tags.TEXT, text) + encoded(tags.SCORE, -1.0) + encoded(tags.TYPE, kind)
        for text, kind in typed
    )
    return encoded(tags.PIECES, *messages)


def _model(name: str, graph: bytes, imports: Imports, ir_version: int = IR_VERSION) -> bytes:
    opsets = (
        encoded(OpsetTag.DOMAIN, domain) + encoded(OpsetTag.VERSION, opset) for domain, opset in imports
    )
    return (
        encoded(ModelTag.IR_VERSION, ir_version)
        + encoded(ModelTag.GRAPH, graph + encoded(GraphTag.NAME, name))
        + encoded(ModelTag.OPSET_IMPORT, *opsets)
    )


def _node(node: CustomNode, suffix: str) -> bytes:
    """Encode the fields of a GraphProto that hold the node and its values."""
    own, values = [encoded(NodeTag.NAME, f"node{suffix}"), _op(node.op.domain, node.op.name)], []
    for word, side, in_node, in_graph in (
        ("input", node.inputs, NodeTag.INPUT, GraphTag.INPUT),
        ("output", node.outputs, NodeTag.OUTPUT, GraphTag.OUTPUT),
    ):
        for index, value in enumerate(side):
            name = "" if value is None else f"{word}{index}{suffix}"
            own.append(encoded(in_node, name))
            if isinstance(value, Tensor):
                values.append(_initializer(name, value))
            elif value is not None:
                values.append(encoded(in_graph, value_info(name, value)))
    own += (encoded(NodeTag.ATTRIBUTE, attribute_proto(node.op, *item)) for item in node.attributes.items())
    return encoded(GraphTag.NODE, b"".join(own)) + b"".join(values)


def _op(domain: str, name: str) -> bytes:
    return encoded(NodeTag.OP_TYPE, name) + encoded(NodeTag.DOMAIN, domain)


def attribute_proto(op: Op, name: str, value: Value) -> bytes:
    """Encode one of the op's attributes as an AttributeProto."""
    kind, known = type_of(value), op.attributes.get(name)
    if value == () and known and known.type in ("floats", "strings"):  # an empty list shows no type
        kind = known.type
    items = value if isinstance(value, tuple) else (_tensor(value) if isinstance(value, Tensor) else value,)
    return (
        encoded(AttributeTag.NAME, name)
        + encoded(ATTRIBUTE_TAGS[kind], *items)
        + encoded(AttributeTag.TYPE, _ATTRIBUTE_NUMBERS[kind])
    )


def _initializer(name: str, tensor: Tensor) -> bytes:
    return encoded(GraphTag.INITIALIZER, _tensor(tensor) + encoded(TensorTag.NAME, name))


def _tensor(tensor: Tensor) -> bytes:
    head = encoded(TensorTag.DIMS, *tensor.shape) + encoded(
        TensorTag.DATA_TYPE, elements.NUMBERS[tensor.element]
    )
    if tensor.element == "string":
        return head + encoded(TensorTag.STRING_DATA, *tensor.strings)
    return head + encoded(TensorTag.RAW_DATA, tensor.data)


def value_info(name: str, value: TensorType) -> bytes:
    """Encode a tensor's name, type and shape as a ValueInfoProto."""
    named = encoded(ValueInfoTag.NAME, name)
    if value.type is None:
        return named
    tensor = encoded(TensorTypeTag.ELEM_TYPE, elements.NUMBERS[elements.element_name(value.type)])
    if value.shape is not None:
        tensor += encoded(TensorTypeTag.SHAPE, encoded(ShapeTag.DIM, *map(dimension, value.shape)))
    return named + encoded(ValueInfoTag.TYPE, encoded(TypeTag.TENSOR_TYPE, tensor))


def dimension(size: int | str | None) -> bytes:
    """Encode a size or a symbolic name as a TensorShapeProto.Dimension."""
    if size is None:
        return b""
    return encoded(DimensionTag.DIM_PARAM if isinstance(size, str) else DimensionTag.DIM_VALUE, size)
