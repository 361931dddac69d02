"""The node that a call of `load_ops`, `run_op` or `opcheck` describes, checked against the op's kernels."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from ortintrospect._binary import installed_runtime
from ortintrospect._model.builder import Node
from ortintrospect._protocol.run import Array
from ortintrospect._run.arrays import DTYPES
from ortintrospect._semantics import arity, kernels
from ortintrospect._util.elements import ANY, element_name
from ortintrospect._util.text import count, near
from ortintrospect._util.warning import warn_caller
from ortintrospect.errors import InputError
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import TensorType, Value, numpy_element, to_value


def to_arrays(op: Op, inputs: Sequence[object]) -> list[Array | None]:
    if not arity.takes_inputs(op, inputs):
        number = count(sum(value is not None for value in inputs), "input")
        raise InputError(
            f"{op.qualified_name}{op.signature} was given {number}.",
            "Pass its inputs in order, with None for an optional one that is left out.",
        )
    declared = [parameter.types[0] if len(parameter.types) == 1 else None for parameter in op.inputs]
    arrays = _as_types(inputs, declared)
    if len(op.kernels) > 1 and not any(kernels.takes(op, kernel, _types_of(arrays)) for kernel in op.kernels):
        # Plain numbers and lists take an overload's types. Integers stay integers if they can.
        fitted = ((kernel, _as_types(inputs, kernel.inputs)) for kernel in op.kernels if kernel.inputs)
        suitable = [each for kernel, each in fitted if kernels.takes(op, kernel, _types_of(each))]
        return min(suitable, key=lambda each: _changes_of_kind(arrays, each), default=arrays)
    return arrays


def _as_types(inputs: Sequence[object], types: Sequence[str | None]) -> list[Array | None]:
    return [None if value is None else to_array(value, arity.at(types, i)) for i, value in enumerate(inputs)]


def _types_of(arrays: Sequence[Array | None]) -> list[TensorType | None]:
    return [None if a is None else TensorType(_type_name(a.dtype), tuple(a.shape)) for a in arrays]


def _changes_of_kind(before: Sequence[Array | None], after: Sequence[Array | None]) -> int:
    pairs = (
        (old, new) for old, new in zip(before, after, strict=True) if old is not None and new is not None
    )
    return sum((old.dtype.kind == "f") != (new.dtype.kind == "f") for old, new in pairs)


def to_array(given: object, type_name: str | None) -> Array:
    """An array keeps its type. A plain number or list takes `type_name`, if its values fit."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"An input is no array: {error}", "Give lists of equal lengths.") from None
    dtype = DTYPES.get(element_name(type_name or ""))
    if dtype and not array.size and not hasattr(given, "dtype"):
        return array.astype(dtype)
    if array.dtype.kind in "SUOT":  # ORT would end fixed-width text at the wrong place
        items = np.asarray(given, object).flat  # `array` has made text of numbers, and lost trailing NULs.
        return np.array([_text(item) for item in items], object).reshape(array.shape)
    if dtype and not hasattr(given, "dtype") and array.dtype.kind in "biuf" and dtype != "object":
        fits = np.dtype(dtype).kind == "f" or np.array_equal(array.astype(dtype), array)
        return array.astype(dtype) if fits else array
    return (
        array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    )  # ORT would not swap


def _text(item: object) -> str:
    """ORT's Python binding takes only text that it can encode as UTF-8."""
    try:
        if isinstance(item, str | bytes):
            return (item if isinstance(item, bytes) else item.encode()).decode()
    except UnicodeError:
        pass
    raise InputError(
        f"An input holds {item!r:.40}, which is not UTF-8 text.",
        "Give only strings, or only numbers that fit in 64 bits.",
    )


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


def describe(
    op: Op, arrays: Sequence[Array | None], attributes: Mapping[str, Value], outputs: object, provider: str
) -> Node:
    inputs = _types_of(arrays)
    kernel = next((k for k in op.kernels if k.provider == provider and kernels.takes(op, k, inputs)), None)
    if kernel is None:
        given = ", ".join(element_name(value.type or "") if value else "none" for value in inputs)
        raise InputError(
            f"{op.qualified_name} has no {provider} kernel for ({given}).",
            f"Convert the arrays to suit one of: {'; '.join(map(str, op.kernels))}.",
        )
    return Node(op, inputs, _outputs(op, kernel, outputs), attributes)


def _type_name(dtype: DTypeLike) -> str:
    return f"tensor({numpy_element(np.dtype(dtype))})"


def _outputs(op: Op, kernel: Kernel, given: object) -> list[TensorType]:
    if isinstance(given, Sequence) and given and not isinstance(given, str):
        try:
            return [TensorType(_type_name(dtype)) for dtype in given]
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
    """A test may give a wrong attribute on purpose, so unlike `node_checks`, this refuses none."""
    return {name: _attribute(op, name, value) for name, value in attributes.items() if value is not None}


def _attribute(op: Op, name: str, value: object) -> Value:
    known = op.attributes.get(name)
    if known is None and op.attributes_complete:  # ORT ignores it, and the test would run with the default
        similar = near(name, [attribute.name for attribute in op.attributes], most=1)
        hint = f" Did you mean {similar[0]}?" if similar else ""
        warn_caller(f"{op.qualified_name} was not seen to read the attribute {name}.{hint}")
    return to_value(value, known.type if known else None)
