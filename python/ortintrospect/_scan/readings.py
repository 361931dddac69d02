"""How one overload reads each attribute, where its example and the op's attributes do not say so already."""

import os
from collections.abc import Iterable

from ortintrospect._process import (
    FoundAttribute,
    KernelResult,
    OpCallback,
    TypedAttributes,
    TypedValue,
    plain_value,
    written_size,
)
from ortintrospect._util import FrozenMap
from ortintrospect.schema import Attribute, Reading
from ortintrospect.values import Value

_LONGEST_CONTEXT = 1_000  # characters
_USUAL = Reading()


def example_of(overload: KernelResult) -> TypedAttributes | None:
    """Values that construct the kernel, with those that its shape function needs."""
    constructor, shape_function = (
        overload.get(OpCallback.CONSTRUCTOR),
        overload.get(OpCallback.SHAPE_FUNCTION),
    )
    if constructor is None or constructor.example is None:
        return None
    return ((shape_function.example if shape_function else None) or {}) | constructor.example


def private_names(values: TypedAttributes, overload: KernelResult) -> tuple[str, ...]:
    """Give the attributes whose values are the user's."""
    private = {given for result in overload.values() for given in result.private}
    return tuple(sorted(name for name, given in values.items() if given in private))


def storable(values: TypedAttributes) -> FrozenMap[Value] | None:
    """None if a value is an absolute path, which means nothing on another machine."""
    if any(map(_has_path, values.values())):
        return None
    return FrozenMap((name, plain_value(values[name])) for name in sorted(values))


def _has_path(given: TypedValue) -> bool:
    kind, value = given
    texts = {"string": (value,), "strings": value}.get(kind, ())
    return any(text.startswith("/") or os.path.isabs(text) for text in texts)


def readings_of(
    overload: KernelResult, attributes: Iterable[tuple[Attribute, Value | None]]
) -> FrozenMap[Reading]:
    """Each of the op's attributes comes with this overload's own default, if the op has none."""
    readings = {}
    for attribute, default in attributes:
        results = (overload[function] for function in OpCallback if function in overload)
        found = [each.attributes[attribute.name] for each in results if attribute.name in each.attributes]
        readings[attribute.name] = _reading(attribute, default, found, overload)
    return FrozenMap((name, reading) for name, reading in readings.items() if reading != _USUAL)


def _reading(
    attribute: Attribute, default: Value | None, found: list[FoundAttribute], overload: KernelResult
) -> Reading:
    """The context is the constructor's, unless only the shape function reads the attribute."""
    if not found:
        return Reading(is_read=False)
    values, without, is_private = None, [], False
    context, example = found[0].context, example_of(overload)
    if context is not None and example is not None:
        changed = {name: given for name, given in context.items() if example.get(name) != given}
        if written_size(changed) <= _LONGEST_CONTEXT and (values := storable(changed)) is not None:
            without = sorted(example.keys() - context.keys())
            is_private = bool(private_names(changed, overload))
    accepted = tuple(sorted({word for each in found for word in each.accepted}))
    return Reading(
        values,
        tuple(without),
        default,
        None if accepted == attribute.accepted else accepted,
        is_private=is_private,
    )
