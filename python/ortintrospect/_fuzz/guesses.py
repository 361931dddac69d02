"""Guessing calls that a kernel might accept: the form of the node, then its inputs' shapes and values.

Nothing here is taken from a particular library.
"""

import itertools
import math
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ortintrospect import limits
from ortintrospect._fuzz.calls import Call, usual_outputs, with_rank
from ortintrospect._fuzz.examiner import Examination
from ortintrospect._fuzz.faults import FaultKind
from ortintrospect._fuzz.sample_files import FORMATS, valid_file
from ortintrospect._process import Array
from ortintrospect._runtime import (
    INFERRED,
    Shape,
    Style,
    kind_of,
    make_array,
    resized,
    tiled,
    type_of,
    types_for_any,
)
from ortintrospect._semantics import arity, read_error
from ortintrospect._util import ANY
from ortintrospect.schema import Attribute, Kernel, Op, Parameter
from ortintrospect.values import Value

# Sizes that differ come first, because equal ones hide mistakes.
SHAPES = (
    (2, 3), (5,), (2, 3, 4, 5), (2, 3, 4), (1,), (), (4, 4), (1, 3, 4, 4), (4, 4, 3), (1, 1), (1, 4, 4, 3),
    (1, 2, 3, 4, 5),
)  # fmt: skip
_SIZES = (1, 2, 3, 4, 5, 6, 8, 16)
_DOCUMENTED_SIZES = ((2, 3, 4, 5, 6, 7), (4,), (1,), (16,))
_RANKS = (0, 1, 1, 1, 2, 2, 3, 4, 4, 5)
_MOST_HINTS = 5
_LONGEST_AXIS = 4096
_VALUES: dict[str | None, Sequence[Value]] = {
    "int": (0, 1, 2),
    "float": (0.5, 1.0),
    "string": ("a 0", "0", "a", "a\t0", '{"a":0}'),  # the smallest tables and words
    "ints": ((0, 0), (1, 1), (1,), (0, 0, 0, 0), (1, 1, 1), (1, 0)),
    "floats": ((1.0,), (1.0, 1.0), (1.0, 1.0, 1.0)),
}


class Template(NamedTuple):
    """A call whose inputs a search may change."""

    call: Call
    fixed: frozenset[int] = frozenset()  # the inputs that are not to be changed
    # It lacks optional values, or has attributes that nothing vouches for, so its faults are not reported.
    is_speculative: bool = False

    @property
    def free_inputs(self) -> list[tuple[int, Array]]:
        return [(index, array) for index, array in self.call.given() if index not in self.fixed]

    def with_call(self, call: Call) -> "Template":
        return self._replace(call=call)


def templates(op: Op, kernel: Kernel) -> list[Template]:
    """List the forms of node that reach a kernel, the fullest first.

    They have each type for an untyped input, and each likely number of inputs and outputs.
    """
    fillers = types_for_any() if ANY in kernel.inputs else [ANY]
    found = []
    for inputs, outputs, filler in itertools.product(_counts(op.inputs), _counts(op.outputs), fillers):
        types = [arity.at(kernel.inputs, index) for index in range(inputs)]
        values = tuple(placeholder(filler if kind == ANY else kind) for kind in types)
        call = Call(op, kernel, values, usual_outputs(op, kernel, values, outputs), kernel.example or {})
        is_short = inputs < len(op.inputs) or outputs < len(op.outputs)
        found += [Template(each, is_speculative=is_short) for each in _forms(call) if each.reaches_kernel]
    return found


def placeholder(type_name: str) -> Array:
    """Make an input of one element, which holds a place in a template until a search fills it."""
    return make_array(type_name, (1,), Style.ONES, random.Random(0))


def _counts(parameters: Sequence[Parameter]) -> list[int]:
    least, most = arity.bounds(parameters)
    if most is None:
        return list(dict.fromkeys(max(least, len(parameters) + more) for more in (1, 0, 2)))
    return list(range(most, max(least, 1) - 1, -1)) or [0]


def _forms(call: Call) -> Iterator[Call]:
    """Give the call, and versions of it with constant inputs and with declared output types.

    A constructor may insist on constants, and a shape function may leave a type to the model.
    """
    yield call
    if call.kernel.constant_inputs:
        yield replace(call, constants=frozenset(call.kernel.constant_inputs))
    if call.op.has_shape_function and INFERRED in call.outputs:
        yield replace(call, outputs=tuple(ANY if kind == INFERRED else kind for kind in call.outputs))


def filled(template: Template, shapes: Sequence[Shape], style: Style, rng: random.Random) -> Template:
    """Fill the free inputs with new values in these shapes. The last shape serves all further inputs."""
    changes = {
        index: make_array(type_of(array), arity.at(shapes, place), style, rng)
        for place, (index, array) in enumerate(template.free_inputs)
    }
    return template.with_call(template.call.with_inputs(changes))


def with_files(template: Template) -> Iterator[Template]:
    """Put a small encoded file into each uint8 input, for a kernel that decodes one."""
    for index, array in template.free_inputs:
        for file in encoded_files() if array.dtype.name == "uint8" else ():
            call = template.call.with_inputs({index: file})
            for inputs in (call.inputs, call.inputs[: index + 1]):
                yield Template(replace(call, inputs=inputs), template.fixed | {index}, is_speculative=True)


def encoded_files() -> list[Array]:
    """Give a tiny PNG and a tiny WAV, as vectors of bytes."""
    return [np.frombuffer(valid_file(write), np.uint8) for write in FORMATS[:2]]


def documented(template: Template, rng: random.Random) -> Iterator[Template]:
    """Give the inputs the shapes that the docs file has for them. Each name there stands for one size."""
    shapes = template.call.op.input_shapes
    names = list(dict.fromkeys(size for shape in shapes for size in shape or () if isinstance(size, str)))
    for sizes in _DOCUMENTED_SIZES if any(shape is not None for shape in shapes) else ():
        chosen = dict(zip(names, itertools.cycle(sizes)))
        for style, other in itertools.product((Style.TYPICAL, Style.ONES, Style.ZEROS), ((1,), ())):
            listed = (arity.at(shapes, index) for index, _ in template.free_inputs)
            concrete = [
                other if each is None else tuple(chosen[n] if isinstance(n, str) else n for n in each)
                for each in listed
            ]
            if all(math.prod(shape) <= limits.DOCUMENTED_ELEMENTS for shape in concrete):
                yield filled(template, concrete, style, rng)


def planned(template: Template, rng: random.Random) -> Iterator[Template]:
    """Give a fixed series of likely inputs: data first and parameters after it, as most ops have them.

    Their sizes are equal, which meets most constraints between shapes.
    """
    for style, shape in itertools.product((Style.ONES, Style.ZEROS, Style.RISING), SHAPES[:6]):
        yield filled(template, [shape], style, rng)
    splits = range(1, len(template.free_inputs))
    for style, size in itertools.product((Style.ONES, Style.ZEROS), (3, 1, 4, 2)):
        rests = (size,), (1,), (), (size, size)
        for data, rank, rest in itertools.product(splits, (2, 1, 4, 3), rests):
            yield filled(template, [*[(size,) * rank] * data, rest], style, rng)


def at_random(template: Template, rng: random.Random) -> Template:
    sizes = rng.choices(_SIZES[:-1], k=rng.choice((1, 1, 2)))
    shapes = [tuple(rng.choices(sizes, k=rng.choice(_RANKS))) for _ in template.call.inputs] or [()]
    return filled(template, shapes, rng.choice(list(Style)), rng)


def around(template: Template, outcome: Examination, rng: random.Random) -> Iterator[Template]:
    """Give each small change to a call that failed, the likeliest first."""
    call, hints = template.call, _hints(outcome)
    free = template.free_inputs
    too_small = {each.input for each in outcome.faults if each.kind is FaultKind.READS_OUT_OF_BOUNDS}
    changes = [
        {i: shape} for i, array in free if f"input{i}" in too_small for shape in _enlarged(array.shape)
    ]
    changes += [{i: shape for i, _ in free} for _, array in free[:1] for shape in _hinted(array.shape, hints)]
    changes += [{i: shape} for i, array in free for shape in _hinted(array.shape, hints)]
    yield from (template.with_call(call.with_shapes(change)) for change in changes)
    integers = [(index, array) for index, array in free if kind_of(array) in "iu"]
    for number in (0, 1, 4, 64):
        values = {index: tiled([number], array.dtype, array.shape) for index, array in integers}
        yield template.with_call(call.with_inputs(values))
    for (index, array), (_, other) in itertools.product(integers, call.given()):  # the offsets of one segment
        yield template.with_call(call.with_inputs({index: tiled([0, other.size], array.dtype, (2,))}))
    present = list(dict.fromkeys((1, *(size for _, array in call.given() for size in array.shape))))
    shapes = [(i, shape) for i, array in free for shape in _neighbours(array.shape, present)]
    yield from (template.with_call(call.with_shapes({i: shape})) for i, shape in shapes)
    for (index, array), style in itertools.product(free, Style):
        other = make_array(type_of(array), array.shape, style, rng)
        yield template.with_call(call.with_inputs({index: other}))


def _enlarged(shape: Shape) -> Iterator[Shape]:
    for factor in (2, 8, 64):
        yield (*shape[:-1], shape[-1] * factor) if shape else (factor,)


def _hinted(shape: Shape, hints: Sequence[int]) -> Iterator[Shape]:
    """Give shapes that have one of the numbers as their rank or as a size."""
    ranks = [hint for hint in hints if hint <= limits.HIGHEST_RANK]
    yield from (with_rank(shape, rank) for rank in ranks)
    for size, rank in itertools.product(hints, dict.fromkeys((len(shape) or 1, *ranks, 1, 2, 3, 4))):
        ranked = with_rank(shape, rank)
        for axis in dict.fromkeys((rank - 1, min(1, rank - 1))):
            yield (*ranked[:axis], size, *ranked[axis + 1 :])


def _neighbours(shape: Shape, sizes: Sequence[int]) -> Iterator[Shape]:
    yield from (shape[:rank] for rank in range(len(shape)))
    yield from ((size,) for size in sizes)
    yield from (with_rank(shape, rank) for rank in range(limits.HIGHEST_RANK + 1))
    for axis, size in itertools.product(range(len(shape)), sizes):
        yield (*shape[:axis], size, *shape[axis + 1 :])


def with_other_attributes(template: Template) -> Iterator[Template]:
    """Change one attribute at a time. Those without a known default come first, for they may be needed."""
    for attribute in sorted(template.call.op.attributes, key=lambda each: each.default is not None):
        for value in _values(attribute):
            yield Template(
                template.call.with_attribute(attribute.name, value), template.fixed, is_speculative=True
            )


def _values(attribute: Attribute) -> Sequence[Value]:
    return attribute.accepted or _VALUES.get(attribute.type, ())


def mutated(template: Template, outcome: Examination, rng: random.Random) -> Template:
    """Make several random changes at once, for a kernel that gives one message for every mistake."""
    call, hints = template.call, _hints(outcome)
    for index, array in rng.choices(template.free_inputs, k=2) if template.free_inputs else ():
        present = [size for _, each in call.given() for size in each.shape]
        sizes = rng.choice([each for each in (_SIZES, present, hints) if each])
        call = call.with_inputs({index: _other_array(array, sizes, rng)})
    return template.with_call(call)


def _other_array(array: Array, sizes: Sequence[int], rng: random.Random) -> Array:
    move = rng.choice(("shape", "size", "size", "style", "number"))
    if move == "shape":
        small = [1, *(size for size in sizes if size <= _SIZES[-1])]
        return resized(array, tuple(rng.choices(small, k=rng.choice(_RANKS))))
    if move == "size" and array.ndim > 0 and array.size <= _LONGEST_AXIS:
        axis = rng.randrange(array.ndim)
        return resized(array, (*array.shape[:axis], rng.choice(sizes), *array.shape[axis + 1 :]))
    if move == "number" and array.dtype.kind != "O":
        return tiled(rng.choices(sizes, k=rng.choice((1, 2))), array.dtype, array.shape)
    return make_array(type_of(array), array.shape, rng.choice(list(Style)), rng)


def numbers_in_message(outcome: Examination) -> list[int]:
    """List the numbers in a kernel's error message or failed assertion, the last first.

    Line numbers, status codes and indices are left out.
    """
    failures = [outcome.failure, *(fault.failure for fault in outcome.faults)]
    said = next((each.message or each.printed for each in failures if each), "")
    said = read_error(said).kernel_message[-200:]
    return [int(digits) for digits in re.findall(r"(?<![\w.:\[])\d+(?!\w| ?:)", said)][::-1]


def _hints(outcome: Examination) -> list[int]:
    """List ranks and sizes to try: those in the kernel's message, then those that its attributes give."""
    numbers = numbers_in_message(outcome)
    for attribute in outcome.call.op.attributes:
        value = outcome.call.attributes.get(attribute.name, attribute.default)
        if isinstance(value, tuple | int):
            numbers.append(len(value) if isinstance(value, tuple) else value)
    return [number for number in dict.fromkeys(numbers) if 0 < number <= _LONGEST_AXIS][:_MOST_HINTS]
