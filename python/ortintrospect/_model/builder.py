"""Models of unconnected nodes, serialized without the onnx package, which takes a second to import."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ortintrospect._model import protobuf
from ortintrospect._model.graph import Imports, Node
from ortintrospect._model.protobuf import FIXED32, VARINT, field_header, tag, varint
from ortintrospect._util import elements, encode
from ortintrospect.schema import Op
from ortintrospect.values import Tensor, TensorType, Value, type_of

# What every supported release of ORT reads.
IR_VERSION = 9
ONNX_OPSET = 18

# An attribute's field in AttributeProto, and its number in AttributeType.
_ATTRIBUTES = {
    "float": (2, 1), "int": (3, 2), "string": (4, 3), "tensor": (5, 4),
    "floats": (7, 6), "ints": (8, 7), "strings": (9, 8),
}  # fmt: skip


@dataclass(frozen=True)
class CustomNode:
    """A use of `op`. None leaves a value out; an output's type may be None, for ORT to infer.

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
    """A model whose inputs and outputs are the nodes'. Without `opset`, each domain's suits its nodes."""
    opsets = {"": ONNX_OPSET}
    for op in (node.op for node in nodes):
        opsets[op.domain] = max(opsets.get(op.domain, 1), op.since_version) if opset is None else opset
    graph = b"".join(_node(node, f"_{index}" if index else "") for index, node in enumerate(nodes))
    imports = _repeat(8, (_field(1, domain) + _field(2, version) for domain, version in opsets.items()))
    return _field(1, IR_VERSION) + _field(7, graph + _field(2, "nodes")) + imports


def unrelated_model(
    *, ir_version: int = IR_VERSION, imports: Imports = (), node: Node | None = None
) -> bytes:
    """Build a model that passes its input `x` through, and so needs no op that a library could replace.

    The keywords make a trial of what ORT accepts. `imports` follow that of the standard opset, and `node`
    is added without its attributes.
    """
    value = value_info("x", TensorType("tensor(float)", (1,)))
    graph = _field(2, "unrelated") + _field(11, value) + _field(12, value)
    if node:
        own = _repeat(1, node.inputs) + _repeat(2, node.outputs) + _field(4, node.op_type)
        graph += _field(1, own + _field(7, node.domain))
    opsets = (_field(1, domain) + _field(2, version) for domain, version in (("", ONNX_OPSET), *imports))
    return _field(1, ir_version) + _field(7, graph) + _repeat(8, opsets)


def constant_model(tensor: Tensor) -> bytes:
    """A model with no input and no node, whose output is the tensor."""
    output = value_info("y", TensorType(f"tensor({tensor.element})", tensor.shape))
    graph = _field(2, "constant") + _field(5, _tensor(tensor) + _field(8, "y")) + _field(12, output)
    return _field(1, IR_VERSION) + _field(7, graph) + _field(8, _field(2, ONNX_OPSET))


def _node(node: CustomNode, suffix: str) -> bytes:
    """The fields of a GraphProto that hold the node and its values."""
    own, values = [_field(3, f"node{suffix}"), _field(4, node.op.name), _field(7, node.op.domain)], []
    for word, side, in_node, in_graph in (("input", node.inputs, 1, 11), ("output", node.outputs, 2, 12)):
        for index, value in enumerate(side):
            name = "" if value is None else f"{word}{index}{suffix}"
            own.append(_field(in_node, name))
            if isinstance(value, Tensor):
                values.append(_field(5, _tensor(value) + _field(8, name)))
            elif value is not None:
                values.append(_field(in_graph, value_info(name, value)))
    own.append(_repeat(5, (attribute_proto(node.op, *item) for item in node.attributes.items())))
    return _field(1, b"".join(own)) + b"".join(values)


def attribute_proto(op: Op, name: str, value: Value) -> bytes:
    kind, known = type_of(value), op.attributes.get(name)
    if value == () and known and known.type in ("floats", "strings"):  # an empty list shows no type
        kind = known.type
    number, code = _ATTRIBUTES[kind]
    items = value if isinstance(value, tuple) else (_tensor(value) if isinstance(value, Tensor) else value,)
    return _field(1, name) + _repeat(number, items) + _field(20, code)


def _tensor(tensor: Tensor) -> bytes:
    content = _repeat(6, tensor.strings) if tensor.element == "string" else _field(9, tensor.data)
    return _repeat(1, tensor.shape) + _field(2, elements.NUMBERS[tensor.element]) + content


def value_info(name: str, value: TensorType) -> bytes:
    if value.type is None:
        return _field(1, name)
    tensor = _field(1, elements.NUMBERS[elements.element_name(value.type)])
    if value.shape is not None:
        dims = (b"" if dim is None else _field(2 if isinstance(dim, str) else 1, dim) for dim in value.shape)
        tensor += _field(2, _repeat(1, dims))
    return _field(1, name) + _field(2, _field(1, tensor))


def _repeat(number: int, items: Iterable[int | float | str | bytes]) -> bytes:
    return b"".join(_field(number, item) for item in items)


def _field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return field_header(tag(number, VARINT), value)
    if isinstance(value, float):
        return varint(tag(number, FIXED32)) + struct.pack("<f", value)
    return protobuf.field(number, encode(value) if isinstance(value, str) else value)
