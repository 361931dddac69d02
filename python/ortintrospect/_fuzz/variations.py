"""Calls that differ from a working one in the ways that kernels most often get wrong."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from ortintrospect._fuzz.calls import Call, with_rank
from ortintrospect._process import Array
from ortintrospect._runtime import Shape, Style, kind_of, make_array, tiled, type_of, types_for_any
from ortintrospect._semantics import arity
from ortintrospect._util import ANY

T = TypeVar("T")
Axes = tuple[tuple[int, int], ...]  # an input and an axis of it, for each size that is to change

_MOST_ELEMENTS = 1 << 20
_LONG, _LONG_STRINGS, _LONGEST_AXIS = 70_000, 400, 1_031  # elements
_SHORT_STRING = 12  # characters, below which a fault's input is not cut
_MOST_INPUTS = 8  # that are varied one by one
# Past any table that a kernel holds itself. As a size, it is refused at once, where a smaller one takes time.
_FAR = 1 << 30
_FLOATS = ([0.0], [-0.5, 0.25, -2.0], [0.5, math.nan], [math.nan], [math.inf, 0.5, -math.inf])
_STRINGS = ([""], ["a", ""], [" "], ["\u00c9\u4e16 \U0001f600"], ["-1"], ["ab, c. " * 300])


def tied_axes(call: Call) -> list[Axes]:
    """Group the axes that the kernel may need to be equal: by size and position, then by size alone."""
    by_position: dict[tuple[int, int], list[tuple[int, int]]] = {}
    by_size: dict[int, list[tuple[int, int]]] = {}
    for index, array in call.given():
        for axis, size in reversed(list(enumerate(array.shape))):
            for position in (axis - array.ndim, axis):
                by_position.setdefault((size, position), []).append((index, axis))
            by_size.setdefault(size, []).append((index, axis))
    return list(dict.fromkeys(map(tuple, (*by_position.values(), *by_size.values()))))


def size_of(call: Call, axes: Axes) -> int:
    index, axis = axes[0]
    return (call.shapes[index] or ())[axis]


def with_size(call: Call, axes: Axes, size: int) -> Call:
    """Give these axes another size. Returns the call itself if an input would become too large."""
    shapes: dict[int, Shape] = {}
    for index, axis in axes:
        shape = shapes.get(index) or call.shapes[index] or ()
        shapes[index] = (*shape[:axis], size, *shape[axis + 1 :])
    is_too_large = any(math.prod(shape) > max(_MOST_ELEMENTS, call.size) for shape in shapes.values())
    return call if is_too_large else call.with_shapes(shapes)


def sizes_still_agree(working: Call, resized: Call) -> bool:
    """Whether a resized call looks as valid as the working one.

    Sizes that were equal in different inputs must still be. Integers may be indices or offsets, so with
    those no size may shrink, and their own shapes must stay.
    """
    new_sizes: dict[int, set[int]] = {}
    for (_, before), (_, after) in zip(working.given(), resized.given(), strict=True):
        if kind_of(before) in "iu" and before.shape != after.shape:
            return False
        for old, new in zip(before.shape, after.shape, strict=True):
            if new < (old if working.has_integers else 1):
                return False
            new_sizes.setdefault(old, set()).add(new)
    return len(_some_inputs(working)) < 2 or all(len(sizes) == 1 for sizes in new_sizes.values())


def odd_sizes(call: Call) -> Iterator[Call]:
    """Give each group of axes a few small sizes that a vectorised loop may get wrong."""
    for axes in tied_axes(call):
        size = size_of(call, axes)
        yield from (with_size(call, axes, other) for other in (1, size + 1, size * 2, 17))


def long_axes(call: Call) -> Iterator[Call]:
    """Make each group of axes longer than a fixed buffer is likely to be."""
    elements = _LONG_STRINGS if call.has_strings else _LONG
    for axes in tied_axes(call):
        size = min(size_of(larger(call, axes, elements), axes), _LONGEST_AXIS)
        if size > size_of(call, axes):
            yield replace(with_size(call, axes, size), may_be_slow=True)


def empty(call: Call) -> Iterator[Call]:
    """Give each group of axes the size 0, and then make each input an empty vector."""
    yield from (with_size(call, axes, 0) for axes in tied_axes(call))
    yield from (call.with_shapes({index: (0,)}) for index, _ in _some_inputs(call))


def at_rank(call: Call, rank: int) -> Iterator[Call]:
    """Give the first input this rank: with the inputs that share its rank, alone, and by leading ones."""
    inputs = list(call.given())
    alike = [(index, array) for index, array in inputs if array.ndim == inputs[0][1].ndim]
    for group in (alike, alike[:1]):
        yield call.with_shapes({index: with_rank(array.shape, rank) for index, array in group})
    yield call.with_shapes({index: ((1,) * rank + array.shape)[array.ndim :] for index, array in alike})


def disagreeing_shapes(call: Call) -> Iterator[Call]:
    """Change one size or the rank of one input, so that it no longer fits the others."""
    if len(inputs := _some_inputs(call)) < 2:
        return
    for index, array in inputs:
        for axis, size in enumerate(array.shape):
            yield from (with_size(call, ((index, axis),), other) for other in (max(size - 1, 0), size + 2))
    for index, array in inputs:
        ranks = (0, max(array.ndim - 1, 0), array.ndim + 1)
        yield from (call.with_shapes({index: with_rank(array.shape, rank)}) for rank in ranks)


def other_values(call: Call) -> Iterator[Call]:
    """Fill one input at a time with edge cases.

    They are zero, negative numbers, NaN, infinity, indices at and past each size, and empty and long strings.
    """
    for index, array in _some_inputs(call):
        lists: Sequence[Sequence[object]] = _FLOATS if kind_of(array) == "f" else _STRINGS
        if kind_of(array) in "biu":
            lists = [[number] for number in (0, 1, *_likely_bounds(call), -1, -1000)]
        for values in lists:
            yield call.with_inputs({index: tiled(values, array.dtype, array.shape)})
        if kind_of(array) in "iuf" and array.size and array.itemsize > 1:
            far = array.copy()  # Several such sizes would overflow when multiplied.
            far.flat[-1] = _FAR if array.itemsize > 2 else 32767
            yield replace(call.with_inputs({index: far}), may_be_slow=True)


def _likely_bounds(call: Call) -> list[int]:
    numbers = [size for _, array in call.given() for size in (*array.shape, array.size)]
    values = (call.attributes.get(each.name, each.default) for each in call.op.attributes)
    numbers += [value for value in values if isinstance(value, int) and 0 < value < 1 << 16]
    return list(dict.fromkeys(numbers))[:8]


def other_types(call: Call, rng: random.Random) -> Iterator[Call]:
    """Give each element type to all untyped inputs at once, and then to the last alone."""
    untyped = [(index, array) for index, array in call.given() if arity.at(call.kernel.inputs, index) == ANY]
    for group in (untyped, untyped[-1:]) if untyped else ():
        for name in types_for_any():
            yield call.with_inputs(
                {i: make_array(name, array.shape, Style.TYPICAL, rng) for i, array in group}
            )


def other_counts(call: Call) -> Iterator[Call]:
    """Give fewer and more variadic values. Some ops want as many outputs as inputs, so both change too."""
    for more in (-2, -1, 1, 2, 7):
        inputs = _recounted(call.inputs, more)
        outputs = _recounted(call.outputs, more)
        if arity.variadic(call.op.inputs):
            yield replace(call, inputs=inputs)
        if arity.variadic(call.op.outputs):
            yield replace(call, outputs=outputs)
        if arity.variadic(call.op.inputs) and arity.variadic(call.op.outputs):
            yield replace(call, inputs=inputs, outputs=outputs)


def _recounted(values: tuple[T, ...], more: int) -> tuple[T, ...]:
    return values[:more] if more < 0 else values + values[-1:] * more


def other_modes(call: Call) -> Iterator[Call]:
    """Give each string attribute each other value that it is known to accept."""
    for attribute in call.op.attributes:
        current = call.attributes.get(attribute.name, attribute.default)
        if attribute.type == "string":
            yield from (
                call.with_attribute(attribute.name, word) for word in attribute.accepted if word != current
            )


def other_constants(call: Call) -> Iterator[Call]:
    """Give the inputs that the constructor asks about as constants, all and one by one, and then none."""
    asked = frozenset(index for index, _ in call.given() if index in call.kernel.constant_inputs)
    for constants in dict.fromkeys([asked, *(frozenset({index}) for index in sorted(asked)), frozenset()]):
        if asked and constants != call.constants:
            yield replace(call, constants=constants)


def other_flags(call: Call) -> Iterator[Call]:
    """Set each integer attribute to 0 and to 1, for it may be a switch."""
    for attribute in call.op.attributes:
        if attribute.type == "int":
            yield from (call.with_attribute(attribute.name, value) for value in (1, 0))


def larger(call: Call, axes: Axes, elements: int) -> Call:
    """Make these axes so long that an input has about that many elements."""
    powers = Counter(index for index, _ in axes)
    sizes = {index: max(array.size, 1) for index, array in call.given()}
    growth = min((elements / sizes[index]) ** (1 / power) for index, power in powers.items())
    return replace(with_size(call, axes, int(size_of(call, axes) * growth) | 1), may_be_slow=True)


def with_new_values(call: Call, rng: random.Random) -> Iterator[Call]:
    """Draw new values for the fed inputs: from a wide range, then from the usual one.

    The last call keeps the integers, which may be indices.
    """
    free = [(index, array) for index, array in call.given() if index not in call.constants]
    for style, kinds in ((Style.WIDE, "biufO"), (Style.TYPICAL, "biufO"), (Style.TYPICAL, "fO")):
        chosen = [(index, array) for index, array in free if kind_of(array) in kinds]
        changes = {i: make_array(type_of(array), array.shape, style, rng) for i, array in chosen}
        yield call.with_inputs(changes)


def _some_inputs(call: Call) -> list[tuple[int, Array]]:
    return list(call.given())[:_MOST_INPUTS]


def smallest(call: Call) -> Call:
    """Give each axis the size 1, unless it is empty. Returns the call itself if that changes nothing."""
    ones = call.with_shapes({i: tuple(min(n, 1) for n in array.shape) for i, array in call.given()})
    return ones if ones.size < call.size else call


def smaller(call: Call) -> Iterator[Call]:
    """Give smaller calls. All axes of one size shrink together, so that shapes that agreed still do."""
    sizes = sorted({size for _, array in call.given() for size in array.shape if size > 1}, reverse=True)
    for size in sizes:
        axes = tuple(
            (i, axis) for i, array in call.given() for axis, n in enumerate(array.shape) if n == size
        )
        for new in dict.fromkeys((1, 2, size // 16, size // 2)):
            if 0 < new < size:
                yield with_size(call, axes, new)


def simpler(call: Call) -> Iterator[Call]:
    """Give calls with fewer of our changes to the attributes, and with shorter strings."""
    usual = dict(call.kernel.example or {})
    for name, value in call.attributes.items():
        if name not in usual and not call.private_attribute(name):
            yield replace(
                call, attributes={key: each for key, each in call.attributes.items() if key != name}
            )
        elif name in usual and usual[name] != value and not call.private_attribute(name):
            yield call.with_attribute(name, usual[name])
    for index, array in call.given():
        if array.dtype.kind == "O" and not call.private.has_tensor(array):
            longest = max(map(str, array.flat), key=len, default="")
            for part in (longest[len(longest) // 2 :], longest[: len(longest) // 2]):
                if len(longest) > _SHORT_STRING:
                    yield call.with_inputs({index: tiled([part], array.dtype, array.shape)})
