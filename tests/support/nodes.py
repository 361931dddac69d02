"""Models of one node, made with onnx.helper so that they do not depend on our own encoder."""

from onnx import AttributeProto, TensorProto, helper

from ortintrospect import Tensor


def element_number(name):
    """ONNX's number for `float` or `tensor(float)`."""
    return TensorProto.DataType.Value(name.removeprefix("tensor(").removesuffix(")").upper())


def model_of(op, inputs, outputs, attributes=None):
    """The bytes of a model with one node of a scanned op. `model` says what the values may be."""
    protos = [_attribute(op, name, value) for name, value in (attributes or {}).items()]
    return model(op.domain, op.name, inputs, outputs, protos, op.since_version)


def model(domain, name, inputs, outputs, attributes, opset):
    """The bytes of a model with one node, whose values are named `input0`, `output0` and so on.

    A value is a `TensorType`, a `Tensor` for an initializer, or None to leave it out. `attributes` are
    AttributeProtos.
    """
    node = helper.make_node(name, [], [], "node", domain=domain)
    node.attribute.extend(attributes)
    graph = helper.make_graph([], "g", [], [])
    for side, values in (("input", inputs), ("output", outputs)):
        for index, value in enumerate(values):
            label = "" if value is None else f"{side}{index}"
            getattr(node, side).append(label)
            if isinstance(value, Tensor):
                graph.initializer.append(_tensor(label, value))
            elif value is not None:
                declared = helper.make_tensor_value_info(label, element_number(value.type), value.shape)
                getattr(graph, side).append(declared)
    graph.node.append(node)
    imports = [helper.make_opsetid(*each) for each in {"": 18, domain: opset}.items()]
    return helper.make_model(graph, ir_version=9, opset_imports=imports).SerializeToString()


def _attribute(op, name, value):
    if value == ():  # An empty list shows no type.
        known = op.attributes.get(name)
        kind = known.type if known and known.type in ("floats", "strings") else "ints"
        return AttributeProto(name=name, type=AttributeProto.AttributeType.Value(kind.upper()))
    if isinstance(value, str):
        value = value.encode("utf-8", "surrogateescape")
    return helper.make_attribute(name, _tensor("", value) if isinstance(value, Tensor) else value)


def _tensor(name, tensor):
    proto = TensorProto(name=name, data_type=element_number(tensor.element), dims=tensor.shape)
    if tensor.element == "string":
        proto.string_data.extend(text.encode() for text in tensor.strings)
    else:
        proto.raw_data = tensor.data
    return proto
