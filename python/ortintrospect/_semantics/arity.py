"""How many inputs or outputs a node may have, and which parameter each of them belongs to."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ortintrospect._semantics import releases
from ortintrospect.schema import BUILTIN, Op, Parameter

T = TypeVar("T")


def variadic(parameters: Sequence[Parameter]) -> Parameter | None:
    return parameters[-1] if parameters and parameters[-1].option == "variadic" else None


def bounds(parameters: Sequence[Parameter]) -> tuple[int, int | None]:
    """The fewest values and the most, as ONNX counts them. A value that is left blank counts too."""
    if last := variadic(parameters):
        return max(len(parameters) - 1 + (last.min_arity or 0), 0), None
    required = [place for place, parameter in enumerate(parameters, 1) if parameter.option == "single"]
    return max(required, default=0), len(parameters)


def fits(parameters: Sequence[Parameter], number: int) -> bool:
    least, most = bounds(parameters)
    return least <= number and (most is None or number <= most)


def at(per_parameter: Sequence[T], index: int) -> T:
    """The item for a node's value at `index`. The last parameter takes all that follow it."""
    return per_parameter[min(index, len(per_parameter) - 1)]


def paired(parameters: Sequence[Parameter], values: Sequence[T | None]) -> Iterator[tuple[int, Parameter, T]]:
    """Each value that is present, with its index and its parameter."""
    for index, value in enumerate(values):
        if value is not None and parameters:
            yield index, at(parameters, index), value


def type_variables(op: Op) -> tuple[list[str], list[str]]:
    """Of the inputs and of the outputs. ORT gives each parameter of a custom op its own, by position."""

    def of_side(word: str, parameters: Sequence[Parameter]) -> list[str]:
        return [
            each.type_variable or (each.name if op.origin == BUILTIN else f"{word}{index}")
            for index, each in enumerate(parameters)
        ]

    return of_side("Input", op.inputs), of_side("Output", op.outputs)


def spread(types: Sequence[str], parameters: Sequence[Parameter]) -> list[str]:
    """A kernel's input or output types, with a variadic one repeated as often as the op demands."""
    return [at(types, index) for index in range(max(len(types), bounds(parameters)[0]))] if types else []


def missing_inputs(op: Op, inputs: Sequence[object], release: int = releases.NEWEST) -> list[int]:
    """The inputs that are None although the op needs them. Only built-in ops take a blank variadic value."""
    takes_blanks = op.origin == BUILTIN or release < releases.INFERS_FOR_ANY_ARITY
    needed = ("single",) if takes_blanks else ("single", "variadic")
    return [i for i, value in enumerate(inputs) if value is None and at(op.inputs, i).option in needed]


def missing_outputs(op: Op, outputs: Sequence[object]) -> list[int]:
    return [i for i, value in enumerate(outputs) if value is None and at(op.outputs, i).option == "single"]


def takes_inputs(op: Op, inputs: Sequence[object]) -> bool:
    """Whether their number and their blanks suit the op, whatever their types."""
    return fits(op.inputs, len(inputs)) and not missing_inputs(op, inputs)
