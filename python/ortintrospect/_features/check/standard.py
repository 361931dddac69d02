"""What the onnx package knows about standard ops. It is slow to import, so only rare paths ask it."""

import importlib
from collections.abc import Hashable
from functools import cache
from types import ModuleType
from typing import Any

from ortintrospect._features.check import UNKNOWN, NodeSpec, Values
from ortintrospect._model import Weight
from ortintrospect._util import Named, elements
from ortintrospect.schema import BUILTIN, Attribute, Op, Option, Parameter
from ortintrospect.values import Tensor, TensorType

Schema = Any  # one of the objects of onnx, whose type information is incomplete
_OPTIONS: tuple[Option, ...] = ("single", "optional", "variadic")
_SHAPE_DATA = 1024  # bytes; constants that decide a shape are small


@cache
def _onnx() -> ModuleType:
    return importlib.import_module("onnx")


@cache
def _schemas() -> dict[tuple[str, str, int], Schema]:
    """Empty if onnx does not import, as beside the old numpy that an old ORT needs. Less is then known."""
    try:
        schemas = _onnx().defs.get_all_schemas_with_history()
    except (ImportError, SystemError):
        return {}
    return dict(sorted({(each.domain, each.name, each.since_version): each for each in schemas}.items()))


def first_opset(domain: str, name: str) -> int | None:
    return next((key[2] for key in _schemas() if key[:2] == (domain, name)), None)


def is_standard(op: Op) -> bool:
    return (op.domain, op.name, op.since_version) in _schemas()


def has_body(op: Op) -> bool:
    """For a standard op: whether ORT can expand it into others where it has no kernel."""
    schema = _schemas()[op.domain, op.name, op.since_version]
    return bool(schema.has_function or schema.has_context_dependent_function)


def takes_any_attribute(op: Op) -> bool:
    """For a standard op. The schema keeps this to itself, so the checker is asked."""
    onnx, schema = _onnx(), _schemas()[op.domain, op.name, op.since_version]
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


def all_ops() -> tuple[Op, ...]:
    """In place of ORT's list, where ORT is not installed."""
    return tuple(
        Op(
            *key,
            Named(map(_parameter, schema.inputs)),
            Named(map(_parameter, schema.outputs)),
            Named(Attribute(name, a.type.name.lower(), a.required) for name, a in schema.attributes.items()),
            attributes_complete=True,
            deprecated=schema.deprecated,
            origin=BUILTIN,
        )
        for key, schema in _schemas().items()
    )


def _parameter(formal: Schema) -> Parameter:
    types, option = tuple(sorted(formal.types)), _OPTIONS[formal.option.value]
    variable = "" if formal.type_str in types else formal.type_str
    return Parameter(formal.name, types, option, formal.min_arity, formal.is_homogeneous, variable)


def seen_by_inference(op: Op, use: NodeSpec) -> Hashable:
    """All that `infer` depends on. No shape follows from a float attribute or from a differentiable input."""
    attributes = [(each.name, each.type) if each.type == "float" else each for each in use.attributes]
    differentiable = _differentiable_inputs(op.domain, op.name, op.since_version)
    constants = [
        None if index in differentiable or (isinstance(each, Weight) and each.size > _SHAPE_DATA) else each
        for index, each in enumerate(use.constants)
    ]
    return use.inputs, use.outputs, tuple(attributes), tuple(constants)


@cache
def _differentiable_inputs(domain: str, name: str, version: int) -> frozenset[int]:
    schema = _schemas().get((domain, name, version))
    categories = [each.differentiation_category.name for each in schema.inputs] if schema else []
    return frozenset(index for index, category in enumerate(categories) if category == "Differentiable")


def infer(op: Op, use: NodeSpec) -> Values | None:
    """The outputs that the standard's own inference gives. None: it has no answer."""
    schema = _schemas().get((op.domain, op.name, op.since_version))
    inputs, outputs = (
        ["" if value is None else f"{prefix}{index}" for index, value in enumerate(side)]
        for prefix, side in (("x", use.inputs), ("y", use.outputs))
    )
    if schema is None or any(each.type.startswith("graph") for each in use.attributes):
        return None
    onnx = _onnx()
    try:
        node = onnx.helper.make_node(op.name, inputs, outputs, domain=op.domain)
        for each in use.attributes:
            value = _tensor(held) if isinstance(held := each.value, Tensor) else held
            kind = getattr(onnx.AttributeProto, each.type.upper())
            node.attribute.append(onnx.helper.make_attribute(each.name, value, attr_type=kind))
        types = {name: _type(value) for name, value in zip(inputs, use.inputs, strict=True) if value}
        data = {inputs[index]: _tensor(tensor) for index, tensor in use.tensors(_SHAPE_DATA).items()}
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
    except Exception:  # Its errors have no common root, and ORT is the judge of these nodes.
        return None
    return tuple(_value(found[name]) if name in found else UNKNOWN for name in outputs)


def _tensor(tensor: Tensor) -> object:
    return _onnx().TensorProto(
        data_type=elements.NUMBERS[tensor.element], dims=tensor.shape, raw_data=tensor.data
    )


def _type(value: TensorType) -> object:
    return _onnx().helper.make_tensor_type_proto(
        elements.NUMBERS[elements.element_name(value.type or "")], value.shape
    )


def _value(proto: Schema) -> TensorType:
    tensor = proto.tensor_type
    shape = tuple(d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim)
    if not tensor.elem_type:
        return UNKNOWN
    return TensorType(elements.type_string(tensor.elem_type), shape if tensor.HasField("shape") else None)
