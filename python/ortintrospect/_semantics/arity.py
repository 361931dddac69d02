"""How many inputs or outputs a node may have, and which parameter each of them belongs to."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ortintrospect._semantics import releases
from ortintrospect.schema import BUILTIN, Op, Parameter

T = TypeVar("T")


def variadic(parameters: Sequence[Parameter]) -> Parameter | None:
    """Return the last parameter if it is variadic."""
    return parameters[-1] if parameters and parameters[-1].option == "variadic" else None


def bounds(parameters: Sequence[Parameter]) -> tuple[int, int | None]:
    """Return the fewest values and the most (None: no limit), as ONNX counts them. A blank counts too."""
    if last := variadic(parameters):
        return max(len(parameters) - 1 + (last.min_arity or 0), 0), None
    required = [place for place, parameter in enumerate(parameters, 1) if parameter.option == "single"]
    return max(required, default=0), len(parameters)


def fits(parameters: Sequence[Parameter], number: int) -> bool:
    """Whether a node may have this number of values."""
    least, most = bounds(parameters)
    return least <= number and (most is None or number <= most)


def at(per_parameter: Sequence[T], index: int) -> T:
    """Return the item for a node's value at `index`. The last parameter takes all the values that follow."""
    return per_parameter[min(index, len(per_parameter) - 1)]


def paired(parameters: Sequence[Parameter], values: Sequence[T | None]) -> Iterator[tuple[int, Parameter, T]]:
    """Yield each value that is present, with its index and its parameter."""
    for index, value in enumerate(values):
        if value is not None and parameters:
            yield index, at(parameters, index), value


def type_variables(op: Op) -> tuple[list[str], list[str]]:
    """Name the type variables of the inputs and of the outputs.

    ORT gives each parameter of a custom op its own, by position.
    """

    def of_side(word: str, parameters: Sequence[Parameter]) -> list[str]:
        return [
            each.type_variable or (each.name if op.origin == BUILTIN else f"{word}{index}")
            for index, each in enumerate(parameters)
        ]

    return of_side("Input", op.inputs), of_side("Output", op.outputs)


def spread(types: Sequence[str], parameters: Sequence[Parameter]) -> list[str]:
    """Repeat the type of a kernel's variadic input or output as often as the op demands."""
    return [at(types, index) for index in range(max(len(types), bounds(parameters)[0]))] if types else []


def missing_inputs(op: Op, inputs: Sequence[object], release: int = releases.NEWEST) -> list[int]:
    """Return the indices of the inputs that are None although the op needs them.

    Only a built-in op takes a blank among variadic values, except in old releases.
    """
    takes_blanks = op.origin == BUILTIN or release < releases.INFERS_FOR_ANY_ARITY
    needed = ("single",) if takes_blanks else ("single", "variadic")
    return [i for i, value in enumerate(inputs) if value is None and at(op.inputs, i).option in needed]


def missing_outputs(op: Op, outputs: Sequence[object]) -> list[int]:
    """Return the indices of the outputs that are None although the op needs them."""
    return [i for i, value in enumerate(outputs) if value is None and at(op.outputs, i).option == "single"]


def takes_inputs(op: Op, inputs: Sequence[object]) -> bool:
    """Whether the number of inputs and their blanks suit the op, whatever their types."""
    return fits(op.inputs, len(inputs)) and not missing_inputs(op, inputs)
