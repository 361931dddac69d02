"""The calls on which results are compared: variations of a working call, filled with telling values."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ortintrospect import limits
from ortintrospect._fuzz import variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.telling import Range, dense_array, telling_arrays
from ortintrospect._process import Array
from ortintrospect._runtime import kind_of, tiled
from ortintrospect._semantics import arity
from ortintrospect.schema import Attribute
from ortintrospect.values import Value, short_float, to_tensor, to_value

Works = Callable[[Call], bool]

_ROOMY, _ROW = 22, 17  # elements that hold each list of values twice, and an axis past a vector of 16
_LONG_ROW, _LONG = 67, 1_200  # an axis past a vector of 64, and the elements of a long input
_TILED_SIZES = (19, 17, 9, 11, 5, 3)
_AXES_FROM_THE_END = (-1, -2)
_MOST_TRIES = 16  # to part axes of equal size
_MOST_PAIRS = 12  # of attributes
_MOST_GROUPS = 6  # of axes
_MOST_INPUTS = 8
_MOST_MODES = 24


class TellingCall(NamedTuple):
    """A call to compare."""

    call: Call
    is_plain: bool = False  # Its result is the same on every processor, and tells much. A contract keeps it.


def telling_calls(bases: Sequence[Call], works: Works) -> Iterator[TellingCall]:
    """Give the calls to compare, the simplest first. The first of `bases` is varied in every way.

    The others are further nodes of the user's examples. `works` says whether the kernel takes a call.
    """
    seen: set[object] = set()
    for each in _all_calls(bases, works):
        if each.call.key not in seen and each.call.reaches_kernel:
            seen.add(each.call.key)
            yield each


def _all_calls(bases: Sequence[Call], works: Works) -> Iterator[TellingCall]:
    base = bases[0]
    signed = _with_signs(base, works)
    yield TellingCall(base, is_plain=signed is base)
    small = _not_square(signed, works)
    roomy = _roomy(small, works)
    yield from other_values(roomy)
    for rank in range(limits.HIGHEST_RANK + 1):
        calls = [call for call in variations.at_rank(small, rank) if call.reaches_kernel and call.inputs]
        if call := next(filter(works, calls[:2]), next(iter(calls), None)):
            yield TellingCall(call, is_plain=True)
    yield from (TellingCall(call, is_plain=True) for call in _other_nodes(small))
    yield from _other_types(roomy)
    yield from map(TellingCall, _other_sizes(small, works))
    yield from map(TellingCall, itertools.islice(variations.empty(small), _MOST_GROUPS))
    modes = list(itertools.islice(variations.other_modes(roomy), _MOST_MODES))
    for mode in (*modes, *bases[1:]):
        yield TellingCall(mode, is_plain=True)
        if works(mode):
            yield from other_values(mode)
    yield from _other_attributes(roomy, list(filter(works, modes)), works)


def _with_signs(call: Call, works: Works) -> Call:
    """Give the floats all their digits and, if the kernel takes that, both signs."""
    floats = {index: array for index, array in call.given() if kind_of(array) == "f"}
    plain = {
        index: [each for each, usual in telling_arrays(array, index, is_brief=True) if usual is Range.PLAIN]
        for index, array in floats.items()
        if array.size
    }
    calls = (call.with_inputs({index: each[choice] for index, each in plain.items()}) for choice in (1, 0))
    return next(filter(works, calls), call) if plain else call


def _not_square(call: Call, works: Works) -> Call:
    """Give axes of equal size different sizes, as far as the kernel allows. Equal ones hide wrong strides.

    An axis may change alone, or with one of another input, as the inner axes of a matrix product do.
    """
    axes = [
        (index, axis) for index, array in call.given() for axis, size in enumerate(array.shape) if size > 1
    ]
    pairs = (pair for pair in itertools.combinations(axes, 2) if pair[0][0] != pair[1][0])
    tries = 0
    for group in (*variations.tied_axes(call), *((each,) for each in axes), *pairs):
        shapes = [array.shape for _, array in call.given()]
        sizes = {(call.shapes[index] or ())[axis] for index, axis in group}
        size = sizes.pop()
        if sizes or size < 2 or tries >= _MOST_TRIES or not any(shape.count(size) > 1 for shape in shapes):
            continue
        unused = next(
            other for other in itertools.count(size + 1) if all(other not in shape for shape in shapes)
        )
        other, tries = variations.with_size(call, group, unused), tries + 1
        if _count_equal_axes(other) < _count_equal_axes(call) and works(other):
            call = other
    return call


def _count_equal_axes(call: Call) -> int:
    return sum(array.ndim - len(set(array.shape)) for _, array in call.given())


def _roomy(call: Call, works: Works) -> Call:
    """Enlarge a small call, so that one run takes many values and ends in a part of a vector."""
    if max((array.size for _, array in call.given()), default=0) >= _ROOMY:
        return call
    larger = (variations.with_size(call, axes, _ROW) for axes in variations.tied_axes(call)[:_MOST_GROUPS])
    return next((each for each in larger if each.size > call.size and works(each)), call)


def _filled_inputs(call: Call) -> list[tuple[int, Array]]:
    return [(index, array) for index, array in call.given() if array.size][:_MOST_INPUTS]


def _main_inputs(call: Call) -> list[tuple[int, Array]]:
    """List the first input that has elements, and the others of its type and size."""
    given = _filled_inputs(call)
    forms = [(array.dtype, array.size) for _, array in given]
    return [each for each, form in zip(given, forms, strict=True) if form == forms[0]]


def other_values(call: Call) -> Iterator[TellingCall]:
    """Give telling values to the main inputs together, and to each other input alone."""
    given, alike = _filled_inputs(call), _main_inputs(call)
    for group in (alike, *([each] for each in given if len(given) > 1)):
        series = [telling_arrays(array, index, is_brief=group is not alike) for index, array in group]
        for arrays in zip(*series, strict=True):
            changed = call.with_inputs(
                {index: new for (index, _), (new, _) in zip(group, arrays, strict=True)}
            )
            is_plain = all(usual in (Range.PLAIN, Range.LOPSIDED) for _, usual in arrays)
            yield TellingCall(replace(changed, may_be_slow=not is_plain), is_plain and group is alike)


def _other_sizes(call: Call, works: Works) -> Iterator[Call]:
    groups = variations.tied_axes(call)[:_MOST_GROUPS]
    for axes in groups:
        yield from (variations.with_size(call, axes, size) for size in (1, 2, _ROW, _LONG_ROW))
    tiled_call = call  # A kernel that works in tiles needs several axes to be long at once.
    for axes, size in zip(groups, _TILED_SIZES, strict=False):
        wider = variations.with_size(tiled_call, axes, size)
        if tiled_call.size < wider.size <= 4 * _LONG and works(wider):
            yield (tiled_call := wider)
    longer = (variations.larger(call, axes, _LONG // (8 if call.has_strings else 1)) for axes in groups)
    longest = next(filter(works, longer), call)
    yield longest
    yield _with_dense_values(longest)
    for index, array in list(call.given())[1:_MOST_INPUTS]:  # It may be broadcast.
        yield from (call.with_shapes({index: shape}) for shape in ((), (1,), array.shape[-1:]))


def _with_dense_values(call: Call) -> Call:
    """Give the main inputs as many different values as they hold."""
    dense = {index: dense_array(array, index) for index, array in _main_inputs(call)}
    return replace(call.with_inputs(dense), may_be_slow=True)


def _other_nodes(call: Call) -> Iterator[Call]:
    """Give calls that leave out optional values, have other numbers of variadic ones, or have constants."""
    least, _ = arity.bounds(call.op.inputs)
    yield from (
        replace(call, inputs=call.inputs[:number]) for number in range(max(least, 1), len(call.inputs))
    )
    if any(each.option == "single" for each in call.op.inputs):  # The lite API calls them all optional.
        optional = (
            index for index, _ in call.given() if arity.at(call.op.inputs, index).option == "optional"
        )
        yield from (call.with_inputs({index: None}) for index in optional if index < len(call.inputs) - 1)
    if len(call.outputs) > 1:
        yield replace(call, outputs=call.outputs[:-1])
    yield from variations.other_counts(call)
    yield from variations.other_constants(call)


def _other_types(call: Call) -> Iterator[TellingCall]:
    """Give the untyped inputs each element type."""
    for number, other in enumerate(variations.other_types(call, random.Random(0))):
        for each in itertools.islice(other_values(other), 1, 3):
            yield TellingCall(each.call, each.is_plain and number < 4)


def _other_attributes(call: Call, modes: Sequence[Call], works: Works) -> Iterator[TellingCall]:
    """Move the attributes from their defaults: each alone, two at once, and in each of the other modes."""
    call, moved = replace(call, may_be_slow=True), {}
    for attribute in call.op.attributes:
        for number, value in enumerate(other_attribute_values(call, attribute)):
            other = call.with_attribute(attribute.name, value)
            yield TellingCall(other, is_plain=number < 2 or value in _AXES_FROM_THE_END)
            if attribute.type in ("int", "float") and attribute.name not in moved and works(other):
                moved[attribute.name] = value
        if isinstance(value := call.attributes.get(attribute.name, attribute.default) or 0, float):
            yield TellingCall(with_values(call, (value, value / 2, -value)))  # It may be a threshold.
    for pair in itertools.islice(itertools.combinations(moved.items(), 2), _MOST_PAIRS):
        yield TellingCall(replace(call, attributes={**call.attributes, **dict(pair)}))
    for mode, (name, value) in itertools.islice(itertools.product(modes, moved.items()), 2 * _MOST_MODES):
        yield TellingCall(replace(mode.with_attribute(name, value), may_be_slow=True))


def with_values(call: Call, values: Sequence[object], kinds: str = "f") -> Call:
    """Fill the first input that is of one of numpy's `kinds` with these values."""
    fitting = ((index, array) for index, array in call.given() if kind_of(array) in kinds)
    return call.with_inputs(
        {i: tiled(values, array.dtype, array.shape) for i, array in itertools.islice(fitting, 1)}
    )


def other_attribute_values(call: Call, attribute: Attribute) -> list[Value]:
    """List values other than the one that an attribute has in this call, or by default."""
    current = call.attributes.get(attribute.name, attribute.default)
    row = next((min(array.shape[-1], _LONG_ROW) for _, array in call.given() if array.ndim), 1)
    fractions = tuple(short_float(0.37 + index / 4) for index in range(row))
    values: Sequence[Value] = ()
    if attribute.type == "int":
        number = current if isinstance(current, int) and abs(current) < 1 << 31 else 1
        values = (number + 1, 0, 1, 3, *_AXES_FROM_THE_END)
    elif attribute.type == "float":
        values = (short_float(current * 1.75 if isinstance(current, float) and current else 0.37), 2.3, -0.6)
    elif attribute.type in ("ints", "floats") and isinstance(current, tuple) and current:
        numbers = [each for each in current if not isinstance(each, str) and abs(each) < 1 << 31]
        uneven = [each + place for place, each in enumerate(numbers, 1)]
        values = [to_value([each + 1 for each in numbers]), to_value(uneven)]
    elif attribute.accepted:
        values = (
            attribute.accepted if attribute.type == "string" else [(word,) for word in attribute.accepted]
        )
    elif attribute.name not in call.attributes:  # If the call has it, it may be a whole vocabulary.
        guesses: dict[str | None, Sequence[Value]] = {
            "ints": [(1,), (1, 0)],
            "floats": [fractions[:2], fractions],
            "string": ["a", " "],
            "strings": [("a", " ")],
            "tensor": [to_tensor(np.array(fractions, np.float32))],
        }
        values = guesses.get(attribute.type, ())
    return [value for value in dict.fromkeys(values) if value != current]
