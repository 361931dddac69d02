"""The lowest IR version that a model may state: that of the newest feature of the format which it uses."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ortintrospect._model.model import Model
from ortintrospect._util import elements
from ortintrospect.errors import InputError, ModelError

NEWEST = 14
# Before it, every initializer is an input that a run cannot override. So crossing it changes a model.
_OVERRIDABLE_INITIALIZERS = 4
_SPARSE_INITIALIZERS, _FUNCTIONS, _ATTRIBUTE_DEFAULTS, _OVERLOADS = 6, 8, 9, 10
# By the words in a type's name. A type that we do not know is taken to be newer than all.
_TYPES = {
    "optional": 8, "sparse_tensor": 8, "float8e4m3fn": 9, "float8e4m3fnuz": 9, "float8e5m2": 9,
    "float8e5m2fnuz": 9, "uint4": 10, "int4": 10, "float4e2m1": 11, "float8e8m0": 12, "uint2": 13, "int2": 13,
    "float6e2m3": 14, "float6e3m2": 14, "unknown": NEWEST + 1,
}  # fmt: skip
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")  # of standard ops. They hold an element type's number.


class IrNeed(NamedTuple):
    number: int
    feature: str  # words that follow "It has"


def lowest_ir_version(model: Model) -> IrNeed:
    return max(_features(model), key=lambda each: each.number)


def needs_of_initializers(model: Model) -> Iterator[IrNeed]:
    """Give the IR version that brought each newer type of the graph's initializers."""
    return _of_types(weight.type for weight in model.graph.weights)


def checked_ir_version(model: Model, wanted: object) -> int:
    """Give an IR version as a number. Raises unless the model means the same with it."""
    number = int(wanted) if isinstance(wanted, str) and re.fullmatch("[0-9]{1,9}", wanted) else wanted
    if type(number) is int and number == model.ir_version:
        return number
    if type(number) is not int or not _OVERRIDABLE_INITIALIZERS <= number <= NEWEST:
        remedy = f"Give a whole number from {_OVERRIDABLE_INITIALIZERS} to {NEWEST}."
        raise InputError(f"The IR version cannot be set to {wanted!s:.40}.", remedy)
    if model.has_ir_version and model.ir_version < _OVERRIDABLE_INITIALIZERS:
        raise ModelError(
            f"{model.name} has IR version {model.ir_version}. With a later one, its initializers would become"
            " inputs that a run can override. Nothing was written.",
            "Leave it as it is, for every release reads it.",
        )
    if number < (need := lowest_ir_version(model)).number:
        raise ModelError(
            f"{model.name} has {need.feature}, which IR version {number} lacks. Nothing was written.",
            f"Give {need.number} or more, or export the model without that.",
        )
    return number


def _features(model: Model) -> Iterator[IrNeed]:
    yield IrNeed(_OVERRIDABLE_INITIALIZERS, "a graph")
    for function in model.functions:
        yield IrNeed(_FUNCTIONS, "functions")
        if function.defaults:
            yield IrNeed(_ATTRIBUTE_DEFAULTS, "a function with default attributes")
        if function.overload:
            yield IrNeed(_OVERLOADS, "overloads of a function")
    if any(weight.parts for weight in model.all_weights()):
        yield IrNeed(_SPARSE_INITIALIZERS, "a sparse initializer")
    yield from _of_types(_types(model))


def _of_types(names: Iterable[str]) -> Iterator[IrNeed]:
    for name in set(names):
        for word in _TYPES.keys() & re.findall(r"\w+", name):
            yield IrNeed(_TYPES[word], f"values of the type {word}")


def _types(model: Model) -> Iterator[str]:
    """Give the type of each value that the model declares, holds or casts to."""
    for graph in model.all_graphs():
        yield from (value.type or "" for value in (*graph.inputs, *graph.outputs, *graph.values))
    yield from (weight.type for weight in model.all_weights())
    for node in model.all_nodes():
        if (node.domain, node.op_type) == ("", "Optional"):
            yield "optional"
        for each in () if node.domain else node.raw_attributes:
            if each.name in _TYPE_ATTRIBUTES and isinstance(each.held, int) and each.held:
                yield elements.type_string(each.held)
