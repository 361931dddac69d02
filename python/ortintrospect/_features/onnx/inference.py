"""Type and shape inference for one custom op, in the form that onnx calls."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import onnx
from onnx.shape_inference import InferenceError

from ortintrospect._analysis import custom_outputs
from ortintrospect._features.onnx.hooks import HIDDEN, current_call
from ortintrospect._features.onnx.schema import ELEMENTS, is_text
from ortintrospect._util import printable, type_string
from ortintrospect.errors import Error
from ortintrospect.schema import Op
from ortintrospect.values import TensorType, Value, to_value

if TYPE_CHECKING:
    from onnx.shape_inference import InferenceContext  # from onnx 1.19

Inputs = Sequence[TensorType | None]  # None: an optional input that is left out
ShapeFunction = Callable[[Op, Inputs, Mapping[str, Value], int], Sequence[TensorType]]


def infer(op: Op, shape_function: ShapeFunction | None, context: InferenceContext) -> None:
    """Set what is known of a node's outputs.

    An exception raised here ends onnx's whole pass, so a bad node raises only where onnx is strict.
    """
    inputs = [_input(op, context, index) for index in range(context.get_num_inputs())]
    if custom_outputs(op, inputs, context.get_num_outputs(), ()) is None:
        if current_call().strict:
            given = ", ".join(str(tensor.type or "unknown") if tensor else "none" for tensor in inputs)
            raise InferenceError(printable(f"No kernel of {op.qualified_name} takes the inputs ({given})."))
        return
    typed = all(given is None or given.type for given in inputs)
    shaped = _run(op, shape_function, context, inputs) if shape_function and typed else ()
    for index, output in enumerate(custom_outputs(op, inputs, context.get_num_outputs(), shaped) or ()):
        if element := ELEMENTS.get(output.type or ""):
            dims = output.shape and [printable(dim) if isinstance(dim, str) else dim for dim in output.shape]
            context.set_output_type(index, onnx.helper.make_tensor_type_proto(element, dims))


def _input(op: Op, context: InferenceContext, index: int) -> TensorType | None:
    proto = context.get_input_type(index)
    kind = proto.WhichOneof("value") if proto else None
    if kind is None:
        # onnx shows an input that is left out and one of unknown type alike.
        optional = index < len(op.inputs) and op.inputs[index].option == "optional"
        return None if optional else TensorType(None)
    if kind != "tensor_type":
        return TensorType(kind.removesuffix("_type"))
    tensor = proto.tensor_type
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim
    )
    return TensorType(
        type_string(tensor.elem_type) if tensor.elem_type else None,
        dims if tensor.HasField("shape") else None,
    )


def _run(op: Op, function: ShapeFunction, context: InferenceContext, inputs: Inputs) -> Sequence[TensorType]:
    try:
        return function(op, inputs, _attributes(op, context), context.get_num_outputs())
    except Error as error:  # ORT goes on without the shapes too
        # An input of unknown rank is shown as a scalar, which a sound function may refuse.
        if all(given is None or given.shape is not None for given in inputs):
            warnings.warn(printable(f"No shapes for {op.qualified_name}: {error.cause}"), stacklevel=1)
        return ()


def _attributes(op: Op, context: InferenceContext) -> dict[str, Value]:
    """onnx hands over attributes only by name."""
    names = {attribute.name for attribute in op.attributes if is_text(attribute.name)}
    values = {}
    for name in sorted(names | current_call().undeclared.get((op.domain, op.name), set())):
        proto = context.get_attribute(name) or context.get_attribute(HIDDEN + name)
        if proto and (value := _value(proto)) is not None:
            values[name] = value
    return values


def _value(proto: onnx.AttributeProto) -> Value | None:
    """None for a kind that a shape function cannot read."""
    kind = onnx.AttributeProto.AttributeType.Name(proto.type).lower()
    if proto.ref_attr_name or kind.removesuffix("s") not in ("int", "float", "string"):
        return None
    return to_value(onnx.helper.get_attribute_value(proto), kind)
