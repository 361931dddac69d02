"""A node against its op's schema: the count and the types of its values, as in ORT's `Graph::Resolve`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ortintrospect._check import rules
from ortintrospect._check.problems import Problem
from ortintrospect._check.uses import Use, Values, paired
from ortintrospect._util import elements
from ortintrospect._util.text import count, some
from ortintrospect.schema import BUILTIN, Op, Parameter

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def arity(op: Op, use: Use) -> Iterator[Problem]:
    for word, parameters, values in (("input", op.inputs, use.inputs), ("output", op.outputs, use.outputs)):
        least, most = _bounds(parameters)
        if len(values) < least or (most is not None and len(values) > most):
            allowed = f"at least {least}" if most is None else f"{least} to {most}" if least < most else most
            message = f"The node has {count(len(values), word)}, and the op has {allowed}: {op.signature}."
            yield Problem(rules.WRONG_ARITY, message)
            continue
        for index, value in enumerate(values):
            option = parameters[min(index, len(parameters) - 1)].option
            custom_input = word == "input" and op.origin != BUILTIN
            if value is None and (option == "single" or (option == "variadic" and custom_input)):
                yield Problem(
                    rules.WRONG_ARITY, f"The node leaves out {word} {index}, which is not optional."
                )
    if not use.inputs and not use.outputs:
        yield Problem(rules.WRONG_ARITY, "The node has neither inputs nor outputs.")


def _bounds(parameters: Sequence[Parameter]) -> tuple[int, int | None]:
    if parameters and parameters[-1].option == "variadic":
        return max(len(parameters) - 1 + (parameters[-1].min_arity or 0), 0), None
    required = [index + 1 for index, each in enumerate(parameters) if each.option == "single"]
    return max(required, default=0), len(parameters)


def allows(types: Sequence[str], actual: str | None) -> bool:
    """An unknown type passes. A custom op's `any` means any tensor."""
    return actual is None or actual in types or (elements.ANY in types and actual.startswith("tensor("))


def input_types(op: Op, inputs: Values) -> Iterator[Problem]:
    bound: dict[str, tuple[int, str]] = {}
    for index, parameter, value in paired(op.inputs, inputs):
        if value.type is None:
            continue
        if not allows(parameter.types, value.type):
            taken = some((name.replace(elements.ANY, "any tensor") for name in parameter.types), 6)
            yield Problem(rules.WRONG_TYPE, f"Input {index} is {value.type}, and the op takes {taken}.")
        elif parameter.homogeneous is not False:
            first, other = bound.setdefault(parameter.type_variable or parameter.name, (index, value.type))
            if other != value.type:
                message = f"Inputs {first} and {index} must have one type, and are {other} and {value.type}."
                yield Problem(rules.WRONG_TYPE, message)


def sources(op: Op, use: Use) -> list[int | None]:
    """For each output of a built-in op, the first input that shares its type variable."""
    first: dict[str, int] = {}
    for index, parameter, _ in paired(op.inputs, use.inputs):
        if parameter.type_variable and parameter.homogeneous is not False:
            first.setdefault(parameter.type_variable, index)
    parameters = (op.outputs[min(index, len(op.outputs) - 1)] for index in range(len(use.outputs)))
    return [None if each.homogeneous is False else first.get(each.type_variable) for each in parameters]


def builtin_outputs(op: Op, use: Use) -> list[str | None]:
    found: list[str | None] = []
    for index, source in enumerate(sources(op, use)):
        types = op.outputs[min(index, len(op.outputs) - 1)].types
        if source is not None and (value := use.inputs[source]) is not None:
            found.append(value.type)
        elif len(types) == 1:
            found.append(types[0])
        else:
            named = _named_type(op, use) if index == 0 and not op.domain else None
            found.append(named if named in types else None)
    return found


def _named_type(op: Op, use: Use) -> str | None:
    """The output type that an attribute of a standard op chooses."""
    for attribute in use.attributes:
        if attribute.name in _TYPE_ATTRIBUTES and isinstance(attribute.held, int):
            return elements.type_string(attribute.held)
        if op.name == "ConstantOfShape" and attribute.weights:
            return attribute.weights[0].type
    return None


def output_types(declared: Values, inferred: Sequence[str | None]) -> Iterator[Problem]:
    for index, (value, given) in enumerate(zip(declared, inferred, strict=True)):
        if value and value.type and given and value.type != given:
            yield Problem(
                rules.WRONG_TYPE, f"Output {index} is declared as {value.type}, and the op gives {given}."
            )
