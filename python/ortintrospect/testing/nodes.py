"""The node that a call of `run_op` describes, checked against the op's scanned signature."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ortintrospect._model.builder import Node
from ortintrospect._semantics import arity, kernels
from ortintrospect._util.elements import ANY, element_name
from ortintrospect._util.text import count, near
from ortintrospect.errors import InputError
from ortintrospect.schema import Kernel, Op
from ortintrospect.values import TensorType, Value, numpy_element, to_value

Array = NDArray[np.generic]
_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


def to_arrays(op: Op, inputs: Sequence[object]) -> list[Array | None]:
    """Arrays keep their type. Plain numbers and lists take the parameter's, if it has only one."""
    arrays = [None if value is None else np.asarray(value) for value in inputs]
    if not arity.takes_inputs(op, arrays):
        number = count(sum(array is not None for array in arrays), "input")
        raise InputError(
            f"{op.qualified_name}{op.signature} was given {number}.",
            "Pass its inputs in order, with None for an optional one that is left out.",
        )
    for index, (given, array) in enumerate(zip(inputs, arrays, strict=True)):
        if array is None:
            continue
        types = arity.at(op.inputs, index).types
        dtype = _DTYPES.get(element_name(types[0]), element_name(types[0]))
        if array.dtype.kind in "SU":  # ORT would end fixed-width text at the wrong place
            arrays[index] = (np.char.decode(array) if array.dtype.kind == "S" else array).astype(object)
        elif not hasattr(given, "dtype") and len(types) == 1 and dtype in np.sctypeDict:
            fits = np.dtype(dtype).kind == "f" or np.array_equal(array.astype(dtype), array)
            arrays[index] = array.astype(dtype) if fits and array.dtype.kind in "biuf" else array
        elif not array.dtype.isnative:  # ORT would take the bytes as they are
            arrays[index] = array.astype(array.dtype.newbyteorder("="))
    return arrays


def describe(
    op: Op, arrays: Sequence[Array | None], attributes: Mapping[str, object], outputs: object, provider: str
) -> Node:
    inputs = [None if a is None else TensorType(_type_name(a.dtype), tuple(a.shape)) for a in arrays]
    kernel = next((k for k in op.kernels if k.provider == provider and kernels.takes(op, k, inputs)), None)
    if kernel is None:
        given = ", ".join(element_name(value.type or "") if value else "none" for value in inputs)
        raise InputError(
            f"{op.qualified_name} has no {provider} kernel for ({given}).",
            f"Convert the arrays to suit one of: {'; '.join(map(str, op.kernels))}.",
        )
    values = {name: _attribute(op, name, value) for name, value in attributes.items() if value is not None}
    return Node(op, inputs, _outputs(op, kernel, outputs), values)


def _type_name(dtype: DTypeLike) -> str:
    return f"tensor({numpy_element(np.dtype(dtype))})"


def _outputs(op: Op, kernel: Kernel, given: object) -> list[TensorType]:
    if isinstance(given, Sequence) and given and not isinstance(given, str):
        return [TensorType(_type_name(dtype)) for dtype in given]
    types = arity.spread(kernel.outputs, op.outputs)
    if given is not None:
        if not isinstance(given, int) or given < 1:
            raise InputError(
                f"_outputs is {given!r}.", "Give the number of outputs, or a list of their dtypes."
            )
        types = [arity.at(types, index) for index in range(given)] if types else []
    return [TensorType(None if kind == ANY else kind) for kind in types]  # None: ORT infers it


def _attribute(op: Op, name: str, value: object) -> Value:
    known = op.attributes.get(name)
    if known is None and op.attributes_complete:  # ORT ignores it, and the test would run with the default
        similar = near(name, [attribute.name for attribute in op.attributes], most=1)
        hint = f" Did you mean {similar[0]}?" if similar else ""
        warnings.warn(f"{op.qualified_name} was not seen to read the attribute {name}.{hint}", stacklevel=2)
    return to_value(value, known.type if known else None)
