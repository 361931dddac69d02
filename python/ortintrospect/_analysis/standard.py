"""What the onnx package knows about the standard's ops: their schemas, and its inference for one node.

The package is slow to import, so that waits for the first question. A check of a sound model asks none,
unless a custom op's shape function needs the shapes before it.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING, Any

from ortintrospect._analysis.values import UNKNOWN, NodeSpec, Values
from ortintrospect._model import Weight
from ortintrospect._runtime import Catalog, OrtClient, with_builtins
from ortintrospect._util import Named, elements
from ortintrospect.library import Library
from ortintrospect.schema import BUILTIN, Attribute, Op, Option, Parameter
from ortintrospect.values import Tensor, TensorType

if TYPE_CHECKING:
    from onnx import TensorProto, TypeProto

_Schema = Any  # an OpSchema or one of its parameters, whose types onnx declares only in part

SHAPE_DATA = 1024  # bytes; constants that decide a shape are small

_OPTIONS: tuple[Option, ...] = ("single", "optional", "variadic")


@cache
def _schemas() -> dict[tuple[str, str, int], _Schema]:
    """Index the schemas by domain, name and version.

    There are none if onnx does not import, as beside the old numpy that an old ORT needs.
    """
    try:
        import onnx

        schemas = onnx.defs.get_all_schemas_with_history()
    except (ImportError, SystemError):
        return {}
    return dict(sorted({(each.domain, each.name, each.since_version): each for each in schemas}.items()))


def first_opset(domain: str, name: str) -> int | None:
    """Give the opset that introduced an op. Returns None if the standard lacks the op."""
    return next((key[2] for key in _schemas() if key[:2] == (domain, name)), None)


def is_standard(op: Op) -> bool:
    return (op.domain, op.name, op.since_version) in _schemas()


def has_body(op: Op) -> bool:
    """Whether a standard op is defined by other ops, into which ORT expands it where it has no kernel."""
    schema = _schemas()[op.domain, op.name, op.since_version]
    return bool(schema.has_function or schema.has_context_dependent_function)


def takes_any_attribute(op: Op) -> bool:
    """Whether a standard op accepts attributes that it does not list. Only onnx's checker can tell."""
    import onnx

    schema = _schemas()[op.domain, op.name, op.since_version]
    node = onnx.helper.make_node(
        op.name, ["x"] * schema.min_input, ["y"] * schema.min_output, domain=op.domain
    )
    node.attribute.append(onnx.helper.make_attribute("no such attribute", 0))
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {op.domain: op.since_version}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError:
        return False
    return True


def catalog_of(libraries: tuple[Library, ...], ort: OrtClient) -> Catalog:
    """List the libraries' ops with ORT's built-in ones or, where ORT does not work, with the standard's."""
    if ort.works:
        return with_builtins(libraries, ort)
    ops = tuple(map(_to_op, _schemas().values()))
    return Catalog(libraries, ops, None, "only ONNX Runtime knows them")


def _to_op(schema: _Schema) -> Op:
    return Op(
        schema.domain,
        schema.name,
        schema.since_version,
        Named(map(_to_parameter, schema.inputs)),
        Named(map(_to_parameter, schema.outputs)),
        Named(Attribute(name, a.type.name.lower(), a.required) for name, a in schema.attributes.items()),
        attributes_complete=True,
        deprecated=schema.deprecated,
        origin=BUILTIN,
    )


def _to_parameter(formal: _Schema) -> Parameter:
    types, option = tuple(sorted(formal.types)), _OPTIONS[formal.option.value]
    variable = "" if formal.type_str in types else formal.type_str
    return Parameter(formal.name, types, option, formal.min_arity, formal.is_homogeneous, variable)


def inference_key(op: Op, spec: NodeSpec) -> Hashable:
    """Give all that `infer` depends on. No shape follows from a float attribute or a differentiable input."""
    attributes = [(each.name, each.type) if each.type == "float" else each for each in spec.attributes]
    differentiable = _differentiable_inputs(op.domain, op.name, op.since_version)
    constants = [
        None if index in differentiable or (isinstance(each, Weight) and each.size > SHAPE_DATA) else each
        for index, each in enumerate(spec.constants)
    ]
    present = [value is not None for value in spec.outputs]
    return op.domain, op.name, spec.inputs, tuple(present), tuple(attributes), tuple(constants)


@cache
def _differentiable_inputs(domain: str, name: str, version: int) -> frozenset[int]:
    schema = _schemas().get((domain, name, version))
    categories = [each.differentiation_category.name for each in schema.inputs] if schema else []
    return frozenset(index for index, category in enumerate(categories) if category == "Differentiable")


def infer(op: Op, spec: NodeSpec) -> Values | None:
    """Run onnx's inference on one node. Returns None if it has no answer."""
    schema = _schemas().get((op.domain, op.name, op.since_version))
    if schema is None or any(each.type.startswith("graph") for each in spec.attributes):
        return None
    import onnx

    inputs, outputs = (
        ["" if value is None else f"{prefix}{index}" for index, value in enumerate(side)]
        for prefix, side in (("x", spec.inputs), ("y", spec.outputs))
    )
    try:
        node = onnx.helper.make_node(op.name, inputs, outputs, domain=op.domain)
        for each in spec.attributes:
            value = _tensor_proto(held) if isinstance(held := each.value, Tensor) else held
            kind = getattr(onnx.AttributeProto, each.type.upper())
            node.attribute.append(onnx.helper.make_attribute(each.name, value, attr_type=kind))
        types = {name: _type_proto(value) for name, value in zip(inputs, spec.inputs, strict=True) if value}
        data = {inputs[index]: _tensor_proto(tensor) for index, tensor in spec.tensors(SHAPE_DATA).items()}
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
    except Exception:  # Its errors have no common root, and ORT is the judge of these nodes.
        return None
    return tuple(_from_proto(found[name]) if name in found else UNKNOWN for name in outputs)


def _from_proto(proto: TypeProto) -> TensorType:
    """Convert the type of a tensor. That of anything else, or of no element type, is unknown."""
    tensor = proto.tensor_type
    if not tensor.elem_type:
        return UNKNOWN
    shape = tuple(d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim)
    return TensorType(elements.type_string(tensor.elem_type), shape if tensor.HasField("shape") else None)


def _tensor_proto(tensor: Tensor) -> TensorProto:
    import onnx

    element = elements.NUMBERS[tensor.element]
    return onnx.TensorProto(data_type=element, dims=tensor.shape, raw_data=tensor.data)


def _type_proto(value: TensorType) -> TypeProto:
    import onnx

    element = elements.NUMBERS[elements.element_name(value.type or "")]
    return onnx.helper.make_tensor_type_proto(element, value.shape)
