"""`Op.infer_shapes`: from what a user holds to a call of the op's shape function."""

import numbers
import warnings
from collections.abc import Mapping, Sequence

from ortintrospect._analysis.shape_functions import ShapeFunctions
from ortintrospect._binary import installed_or_newest
from ortintrospect._process import TrialOutcome
from ortintrospect._scan import loses_a_type, no_shape_function, shape_error
from ortintrospect._semantics import arity, kernels
from ortintrospect._util import count, elements, printable
from ortintrospect.errors import InputError, ShapeInferenceError
from ortintrospect.schema import Op
from ortintrospect.values import TensorType, numpy_element, to_value


def infer_shapes(
    op: Op, inputs: Sequence[object], attributes: Mapping[str, object]
) -> tuple[TensorType, ...]:
    """`Op.infer_shapes`: what the op's shape function gives, as far as it holds for every open size.

    Where the function sets no type, an output has the one that ORT infers.
    """
    if not op.has_shape_function and op.source is not None:
        raise no_shape_function(op)
    if op.source is None:
        raise ShapeInferenceError(
            f"{op.qualified_name} is built in or comes from a manifest, so its code is not at hand.",
            "Scan the library itself. For a built-in op, use onnx.shape_inference.",
        )
    if not isinstance(inputs, list | tuple) or not arity.takes_inputs(op, inputs):
        given = count(len(inputs), "input") if isinstance(inputs, list | tuple) else "no list of inputs"
        raise InputError(f"{op.qualified_name}{op.signature} got {given}.", 'Give one per input: [["n", 3]].')
    types = [_input(op, index, given) for index, given in enumerate(inputs)]
    known = {attribute.name: attribute.type for attribute in op.attributes}
    values = {name: to_value(value, known.get(name)) for name, value in attributes.items()}
    with ShapeFunctions(op.source, None, installed_or_newest()) as functions:
        answer = functions.ask(op, types, values, None)
        if not (found := answer.outputs) and answer.result.outcome is not TrialOutcome.OK:
            raise shape_error(op, answer.result)
        if refusal := functions.refused_size(op, types, values):
            if loses_a_type(op, refusal):
                raise shape_error(op, refusal)
            warnings.warn(printable(shape_error(op, refusal).cause), stacklevel=3)
    inferred = kernels.infer_output_types(op, types, len(found)) or [None] * len(found)
    return tuple(
        TensorType(output.type or (None if name == elements.ANY else name), output.shape)
        for output, name in zip(found, inferred, strict=True)
    )


def _input(op: Op, index: int, given: object) -> TensorType | None:
    if given is None:
        return None
    element = None
    if isinstance(given, TensorType):
        element, given = given.type, given.shape
    elif hasattr(given, "dtype") and hasattr(given, "shape"):
        element, given = numpy_element(given.dtype), given.shape
    elif isinstance(given, list | tuple) and len(given) == 2 and isinstance(given[1], list | tuple):
        element, given = given
    element = element or arity.at(op.inputs, index).types[0].replace(elements.ANY, "float")
    name = elements.element_name(str(element))
    dims = list(given) if isinstance(given, list | tuple) else None
    is_shape = dims is not None and all(isinstance(dim, numbers.Integral | str | None) for dim in dims)
    if not is_shape or name not in elements.C_NUMBERS:
        raise InputError(
            f"Input {index} is not a shape, or not of an ONNX type: {element}, {given!r:.60}.",
            'Give a shape like ["n", 3], a pair like ("int64", [2]), a numpy array, or None.',
        )
    return TensorType(
        f"tensor({name})", tuple(int(d) if isinstance(d, numbers.Integral) else d for d in dims or ())
    )
