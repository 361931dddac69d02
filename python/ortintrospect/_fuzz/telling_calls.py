"""The calls on which results are compared: variations of a working call, filled with telling values."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect import limits
from ortintrospect._fuzz import variations
from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.telling import Range, telling_arrays
from ortintrospect._runtime import SplitRandom, kind_of
from ortintrospect._semantics import arity
from ortintrospect.schema import Attribute
from ortintrospect.values import Value, short_float, to_value

Works = Callable[[Call], bool]

_ROOMY, _ROW = 22, 17  # elements that hold each list of values twice, and an axis past a vector of 16
_LONG_ROW, _LONG = 67, 1_200  # an axis past a vector of 64, and the elements of a long input
_MOST_GROUPS = 6  # of axes
_MOST_INPUTS = 8
_MOST_MODES = 24


class Trial(NamedTuple):
    """A call to compare."""

    call: Call
    is_plain: bool = False  # Its result is the same on every processor, and tells much. A contract keeps it.


def telling_calls(bases: Sequence[Call], works: Works) -> Iterator[Trial]:
    """Give the calls to compare, the simplest first. The first of `bases` is varied in every way.

    The others are further nodes of the user's examples. `works` says whether the kernel takes a call.
    """
    seen: set[object] = set()
    for trial in _all_trials(bases, works):
        if trial.call.key not in seen and trial.call.reaches_kernel:
            seen.add(trial.call.key)
            yield trial


def _all_trials(bases: Sequence[Call], works: Works) -> Iterator[Trial]:
    base = bases[0]
    signed = _with_signs(base, works)
    roomy = _roomy(signed, works)
    yield Trial(base, is_plain=signed is base)
    yield from other_values(roomy)
    for rank in range(limits.HIGHEST_RANK + 1):
        calls = [call for call in variations.at_rank(signed, rank) if call.reaches_kernel and call.inputs]
        if call := next(filter(works, calls[:2]), next(iter(calls), None)):
            yield Trial(call, is_plain=True)
    yield from map(Trial, _other_sizes(signed, works))
    yield from map(Trial, _other_nodes(roomy))
    yield from map(Trial, itertools.islice(variations.empty(signed), _MOST_GROUPS))
    for mode in (*itertools.islice(variations.other_modes(roomy), _MOST_MODES), *bases[1:]):
        yield Trial(mode, is_plain=True)
        if works(mode):
            yield from other_values(mode)
    for attribute in base.op.attributes:
        for number, value in enumerate(other_attribute_values(roomy, attribute)):
            yield Trial(replace(roomy.with_attribute(attribute.name, value), may_be_slow=True), number < 2)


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


def _roomy(call: Call, works: Works) -> Call:
    """Enlarge a small call, so that one run takes many values and ends in a part of a vector."""
    if max((array.size for _, array in call.given()), default=0) >= _ROOMY:
        return call
    larger = (variations.with_size(call, axes, _ROW) for axes in variations.tied_axes(call)[:_MOST_GROUPS])
    return next((each for each in larger if each.size > call.size and works(each)), call)


def other_values(call: Call) -> Iterator[Trial]:
    """Give telling values to the main inputs together, and to each other input alone."""
    given = [(index, array) for index, array in call.given() if array.size][:_MOST_INPUTS]
    if not given:
        return
    first = given[0][1]
    alike = [
        (index, array) for index, array in given if (array.dtype, array.size) == (first.dtype, first.size)
    ]
    for group in (alike, *([each] for each in given if len(given) > 1)):
        series = [telling_arrays(array, index, is_brief=group is not alike) for index, array in group]
        for arrays in zip(*series, strict=True):
            changed = call.with_inputs(
                {index: new for (index, _), (new, _) in zip(group, arrays, strict=True)}
            )
            is_plain = all(usual is Range.PLAIN for _, usual in arrays)
            yield Trial(replace(changed, may_be_slow=not is_plain), is_plain and group is alike)


def _other_sizes(call: Call, works: Works) -> Iterator[Call]:
    groups = variations.tied_axes(call)[:_MOST_GROUPS]
    for axes in groups:
        yield from (variations.with_size(call, axes, size) for size in (1, 2, 5, _LONG_ROW))
    longer = (variations.larger(call, axes, _LONG // (8 if call.has_strings else 1)) for axes in groups)
    yield from itertools.islice(filter(works, longer), 1)
    for index, array in list(call.given())[1:_MOST_INPUTS]:  # It may be broadcast.
        yield from (call.with_shapes({index: shape}) for shape in ((), (1,), array.shape[-1:]))


def _other_nodes(call: Call) -> Iterator[Call]:
    """Give other element types, other numbers of values, and constants."""
    rng = SplitRandom(0)
    rng.contents = rng
    for other in variations.other_types(call, rng):
        yield from itertools.islice((trial.call for trial in other_values(other)), 1, 3)
    yield from variations.other_counts(call)
    yield from variations.other_constants(call)
    least, _ = arity.bounds(call.op.inputs)
    if len(call.inputs) > max(least, 1):
        yield replace(call, inputs=call.inputs[:-1])
    if len(call.outputs) > 1:
        yield replace(call, outputs=call.outputs[:-1])


def other_attribute_values(call: Call, attribute: Attribute) -> list[Value]:
    """List values other than the one that an attribute has in this call, or by default."""
    current = call.attributes.get(attribute.name, attribute.default)
    values: Sequence[Value] = ()
    if attribute.type == "int":
        number = current if isinstance(current, int) and abs(current) < 1 << 31 else 1
        values = (number + 1, 0, 1, 3, -1)
    elif attribute.type == "float":
        values = (short_float(current * 1.75 if isinstance(current, float) and current else 0.37), 2.3, -0.6)
    elif attribute.type in ("ints", "floats") and isinstance(current, tuple) and current:
        numbers = [each for each in current if not isinstance(each, str) and abs(each) < 1 << 31]
        uneven = [each + place for place, each in enumerate(numbers, 1)]
        values = [to_value([each + 1 for each in numbers]), to_value(uneven)]
    elif attribute.type == "string":
        values = attribute.accepted
    return [value for value in dict.fromkeys(values) if value != current]
