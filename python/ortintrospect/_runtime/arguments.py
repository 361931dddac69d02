"""The node that a call of `load_ops`, `run_op` or `opcheck` describes, checked against the op's kernels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ortintrospect._model import CustomNode
from ortintrospect._process import Array
from ortintrospect._runtime import conversion, installed_runtime, type_support
from ortintrospect._runtime.arrays import can_feed, type_of
from ortintrospect._runtime.conversion import Numbers
from ortintrospect._semantics import arity, kernels, node_checks
from ortintrospect._util import ANY, count, element_name, is_float, near, warn_caller
from ortintrospect.errors import ArgumentError, InputError
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import TensorType, Value

_Given = Sequence[Array | Numbers | None]


def to_arrays(op: Op, inputs: Sequence[object]) -> list[Array | None]:
    """A call's inputs as arrays. Plain numbers take the types of the overload that suits them best."""
    inputs = node_checks.without_trailing_blanks(op.inputs, inputs)
    if not arity.takes_inputs(op, inputs):
        number = count(sum(value is not None for value in inputs), "input")
        raise InputError(
            f"{op.qualified_name}{op.signature} was given {number}.",
            "Pass its inputs in order, with None for an optional one that is left out.",
        )
    given = [None if value is None else conversion.read_input(value) for value in inputs]
    declared = [parameter.types[0] if len(parameter.types) == 1 else None for parameter in op.inputs]
    try:
        arrays = _as_types(given, declared)
    except InputError:
        if fitted := _fit_to_overloads(op, given):
            return fitted
        raise
    if len(op.kernels) == 1 or any(kernels.takes(op, kernel, _types_of(arrays)) for kernel in op.kernels):
        return arrays
    return _fit_to_overloads(op, given) or arrays


def _fit_to_overloads(op: Op, given: _Given) -> list[Array | None] | None:
    """The arrays for the best overload. Returns None if no overload has such types.

    Raises `InputError` if some have, and none of them holds the values.
    """
    typed = _types_of([None if isinstance(value, Numbers) else value for value in given])
    suitable, refusals = [], []
    for kernel in op.kernels:
        if not kernel.inputs or not kernels.takes(op, kernel, typed):
            continue
        try:
            arrays = _as_types(given, kernel.inputs)
        except InputError as error:
            refusals.append(error)
            continue
        if kernels.takes(op, kernel, _types_of(arrays)):
            suitable.append(arrays)
    if refusals and not suitable:
        causes = " ".join(dict.fromkeys(error.cause for error in refusals))
        remedy = max((error.remedy for error in refusals), key=len)
        raise InputError(f"No kernel of {op.qualified_name} takes these values. {causes}", remedy)
    return min(suitable, key=lambda arrays: _distance(given, arrays), default=None)


def _distance(given: _Given, arrays: Sequence[Array | None]) -> tuple[int, int, float]:
    """Rank an overload: numpy's own types first, then those that keep integers and floats as they are, then
    the most precise."""
    foreign_types, changed_kinds, rounding = 0, 0, 0.0
    for value, array in zip(given, arrays, strict=True):
        if isinstance(value, Numbers) and array is not None:
            foreign_types += not can_feed(type_of(array))
            changed_kinds += value.has_floats != is_float(element_name(type_of(array)))
            rounding += value.rounding_in(array)
    return foreign_types, changed_kinds, rounding


def _as_types(given: _Given, types: Sequence[str | None]) -> list[Array | None]:
    return [
        None if value is None else conversion.convert_input(value, arity.at(types, index))
        for index, value in enumerate(given)
    ]


def _types_of(arrays: Sequence[Array | None]) -> list[TensorType | None]:
    return [None if array is None else TensorType(type_of(array), array.shape) for array in arrays]


def choose_provider(op: Op, asked: str | None, available: Sequence[str]) -> str:
    """The CPU where it has a kernel, so that a test means the same on every machine."""
    if not isinstance(asked, str | None):
        raise InputError(f"_provider is {asked!r:.80}.", f"Give one name, like {CPU}.")
    wanted = [asked] if asked else sorted(op.providers, key=lambda name: name != CPU)
    if usable := [name for name in wanted if name in available]:
        return usable[0]
    if overlap := installed_runtime.find_overlap():
        raise InputError(
            f"Running {op.qualified_name} needs {' or '.join(wanted)}. {overlap.cause}", overlap.remedy
        )
    raise InputError(
        f"Running {op.qualified_name} needs {' or '.join(wanted)}.",
        f"This ONNX Runtime has {', '.join(available)}. Choose one, or install another build.",
    )


def describe_node(
    op: Op, arrays: Sequence[Array | None], attributes: Mapping[str, Value], outputs: object, provider: str
) -> CustomNode:
    inputs = _types_of(arrays)
    kernel = next((k for k in op.kernels if k.provider == provider and kernels.takes(op, k, inputs)), None)
    if kernel is None:
        given = ", ".join(element_name(value.type or "") if value else "none" for value in inputs)
        raise InputError(
            f"{op.qualified_name} has no {provider} kernel for ({given}).",
            f"Convert the arrays to suit one of: {'; '.join(map(str, op.kernels))}.",
        )
    node = CustomNode(op, inputs, _outputs(op, kernel, outputs), attributes)
    type_support.require_types_of_node(node, kernel)
    return node


def _output_type(dtype: Any) -> TensorType:
    if dtype is None:  # numpy would take it for float64.
        raise TypeError("None is no dtype")
    return TensorType(type_of(np.empty(0, dtype)))


def _outputs(op: Op, kernel: Kernel, given: object) -> list[TensorType]:
    if isinstance(given, Sequence) and given and not isinstance(given, str):
        try:
            return [_output_type(dtype) for dtype in given]
        except TypeError as error:
            raise InputError(f"_outputs is {given!r:.80}: {error}.", "Give a list of numpy dtypes.") from None
    types = arity.spread(kernel.outputs, op.outputs)
    if given is not None:
        if not isinstance(given, int) or given < 1:
            raise InputError(
                f"_outputs is {given!r}.", "Give the number of outputs, or a list of their dtypes."
            )
        types = [arity.at(types, index) for index in range(given)] if types else []
    return [TensorType(None if kind == ANY else kind) for kind in types]  # None: ORT infers it


def to_test_values(op: Op, attributes: Mapping[str, object]) -> dict[str, Value]:
    """A test's attributes. It may give a wrong one on purpose, so one that ORT ignores gets a warning."""
    return {name: _attribute(op, name, value) for name, value in attributes.items() if value is not None}


def _attribute(op: Op, name: str, given: object) -> Value:
    if known := op.attributes.get(name):
        with suppress(ArgumentError):
            return node_checks.typed_value(op, known, given)
    value = node_checks.exact_value(given, known.type if known else None)
    if known is None and op.attributes_complete:  # ORT ignores it, and the test would run with the default
        similar = near(name, [attribute.name for attribute in op.attributes], most=1)
        hint = f" Did you mean {similar[0]}?" if similar else ""
        warn_caller(f"{op.qualified_name} was not seen to read the attribute {name}.{hint}")
    else:
        node_checks.warn_if_ignored(op, name, value)
    return value
