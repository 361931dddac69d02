"""Checking a node's inputs, outputs and attributes against its op, before any of the library's code runs."""

import math
import numbers
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from ortintrospect._semantics import arity
from ortintrospect._util import count, did_you_mean, misspelt, near, some, warn_caller
from ortintrospect.errors import ArgumentError, InputError
from ortintrospect.schema import Attribute, Kernel, Op, Parameter
from ortintrospect.values import Value, float32, to_value, type_of

T = TypeVar("T")

_LISTS = ("ints", "floats", "strings")


def without_trailing_blanks(parameters: Sequence[Parameter], values: Sequence[T | None]) -> list[T | None]:
    """Drop the values that are left out at the end, which a kernel would count.

    A blank stays where ONNX needs it to reach the fewest values.
    """
    kept, (least, _) = list(values), arity.bounds(parameters)
    while len(kept) > least and kept[-1] is None:
        kept.pop()
    return kept


def check_values(op: Op, side: str, values: Sequence[object]) -> None:
    """Raise `ArgumentError` if there are too many values, or one that the op needs is missing.

    `side` is "input" or "output", and None is a value that is left out.
    """
    parameters = op.inputs if side == "input" else op.outputs
    called = op.qualified_name + op.signature
    least, most = arity.bounds(parameters)
    if most is not None and len(values) > most:
        raise ArgumentError(f"{called} was given {count(len(values), side)}.", f"Give at most {most}.")
    missing = arity.missing_inputs(op, values) if side == "input" else arity.missing_outputs(op, values)
    for index, parameter in enumerate(parameters):
        is_absent = index >= len(values) or values[index] is None
        if index in missing or (is_absent and (parameter.option == "single" or parameter.is_needed)):
            cause = f"{called} needs its {side} {parameter.name}."
            raise ArgumentError(cause, f"Give it as {side} {index}, counting from 0.")
    if missing or len(values) < least:
        given = count(sum(value is not None for value in values), side)
        raise ArgumentError(f"{called} was given {given}.", f"Give at least {least}, and leave none blank.")


def types_of(attribute: Attribute) -> tuple[str | None, ...]:
    """Return every type in which the op was seen to read the attribute. None stands for any type."""
    return (attribute.type, *attribute.other_types)


def reads_as(types: Collection[str | None], given: str) -> bool:
    """Whether an attribute that is read in these `types` may have the type `given`.

    An op that first asks whether the attribute is there, and then reads it in a type, needs that type.
    """
    return given in types or not any(types)


def is_required(attribute: Attribute, op: Op, kernel: Kernel | None) -> bool:
    """Whether the kernel needs the attribute.

    The op's list merges all overloads, so one that was constructed without the attribute does not need it.
    """
    if len(op.kernels) > 1 and kernel and kernel.example is not None and attribute.name not in kernel.example:
        return False
    return bool(attribute.required or attribute.when_absent == "crash")


def is_always_required(attribute: Attribute, op: Op) -> bool:
    """Whether every kernel of the op needs the attribute."""
    return all(is_required(attribute, op, kernel) for kernel in op.kernels or [None])


def attribute_values(op: Op, given: Mapping[str, object]) -> dict[str, Value]:
    """Convert a user's attributes to the types that the op reads. None leaves an attribute out.

    A misspelt or mistyped one raises `ArgumentError`, because ORT would ignore it and the kernel would use
    its default.
    """
    values = {}
    for name, value in given.items():
        if known := op.attributes.get(name):
            if value is not None:
                values[name] = typed_value(op, known, value)
        elif op.attributes_complete:
            raise ArgumentError(f"{op.qualified_name} has no attribute {name}.", _alternatives(op, name))
        elif value is not None:  # It may be one that the scan did not reach.
            values[name] = exact_value(value)
            warn_if_ignored(op, name, values[name])
    return values


def require_attributes(op: Op, values: Mapping[str, Value]) -> None:
    """Raise `ArgumentError` if an attribute that every kernel needs is missing."""
    for attribute in op.attributes:
        if attribute.name not in values and is_always_required(attribute, op):
            typos = near(attribute.name, (name for name in values if not op.attributes.get(name)), most=1)
            raise ArgumentError(
                f"{op.qualified_name} needs the attribute {attribute.name} ({attribute.type or 'any type'}).",
                f"Rename {typos[0]} to {attribute.name}." if typos else "Pass it as a keyword.",
            )


def warn_if_ignored(op: Op, name: str, value: Value) -> None:
    """Warn if the op is likely to ignore an attribute that is passed on to it."""
    if (known := op.attributes.get(name)) and value != () and not reads_as(types_of(known), type_of(value)):
        warn_caller(f"{op.qualified_name} reads {name} as {known.type}, and ignores it as {type_of(value)}.")
    elif not op.probed and type_of(value) in ("int", "ints"):
        warn_caller(f"{op.qualified_name} was not probed. If it reads {name} as a float, it ignores an int.")
    elif not known and (hint := did_you_mean(misspelt(name, [each.name for each in op.attributes], most=1))):
        warn_caller(f"{op.qualified_name} was not seen to read the attribute {name}. {hint}")


def _alternatives(op: Op, name: str) -> str:
    """Suggest what the user may have meant by an unknown attribute."""
    known = [attribute.name for attribute in op.attributes]
    if hint := did_you_mean(near(name, known + [each.name for each in op.inputs], most=1)):
        return hint
    return f"Its attributes are {some(known, 12)}." if known else "It has no attributes."


def typed_value(op: Op, attribute: Attribute, given: object) -> Value:
    """Convert the value to a type in which the op reads the attribute. 1 may serve as a float.

    The value keeps its own type if the op reads that.
    """
    types, refusal = types_of(attribute), None
    for wanted in (None, *types):
        try:
            value = exact_value(given, wanted)
        except InputError as error:  # Another type may hold it, as a float does 2**64.
            refusal = error
            continue
        if reads_as(types, type_of(value)) or (value == () and wanted in _LISTS):
            return value
    if refusal:
        raise ArgumentError(
            f"{op.qualified_name}, attribute {attribute.name}: {refusal.cause}", refusal.remedy
        )
    read_as = " or ".join(filter(None, types))
    raise ArgumentError(
        f"{op.qualified_name} reads {attribute.name} as {read_as}, and was given {given!r:.40}.",
        {"tensor": "Give a numpy array."}.get(
            read_as, "Give a list." if read_as in _LISTS else f"Give one {read_as}."
        ),
    )


def exact_value(given: Any, wanted: str | None = None) -> Value:
    """Convert like `to_value`, but refuse an integer that a float would round, and a float out of range."""
    value = to_value(given, wanted)
    if type_of(value) == "float":
        _require_float32(given)
    elif type_of(value) == "floats":
        for number in given:
            _require_float32(number)
    return value


def _require_float32(given: Any) -> None:
    number = given.item() if hasattr(given, "item") else given
    held = float32(float(number))
    if isinstance(number, numbers.Integral) and held != number:
        raise InputError(
            f"{number!r:.40} does not fit a float attribute, which has 32 bits.",
            "To have an integer rounded, give it as a float.",
        )
    if math.isinf(held) and math.isfinite(number):
        raise InputError(f"{number} is too large for a float attribute.", "Give one below 3.4e38, or inf.")
