"""The nodes that a kernel might be used in, before their inputs' shapes and values are chosen."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect._process import Array
from ortintrospect._runtime import DTYPES, INFERRED, Call, Style, make_array, usual_outputs
from ortintrospect._semantics import arity
from ortintrospect._util import ANY
from ortintrospect.schema import Kernel, Op, Parameter


class Template(NamedTuple):
    call: Call
    fixed: frozenset[int] = frozenset()  # the inputs that are not to be changed
    # It lacks optional values, or has attributes that nothing vouches for, so its faults are not reported.
    is_long_shot: bool = False

    @property
    def free_inputs(self) -> list[tuple[int, Array]]:
        return [(index, array) for index, array in self.call.given() if index not in self.fixed]

    def with_call(self, call: Call) -> "Template":
        return self._replace(call=call)


def templates(op: Op, kernel: Kernel) -> list[Template]:
    """With each type for an untyped input, and each likely number of values. The fullest comes first."""
    fillers = [f"tensor({name})" for name in DTYPES] if ANY in kernel.inputs else [ANY]
    found = []
    for inputs, outputs, filler in itertools.product(_counts(op.inputs), _counts(op.outputs), fillers):
        types = [arity.at(kernel.inputs, index) for index in range(inputs)]
        values = tuple(placeholder(filler if kind == ANY else kind) for kind in types)
        call = Call(op, kernel, values, usual_outputs(op, kernel, values, outputs), kernel.example or {})
        is_short = inputs < len(op.inputs) or outputs < len(op.outputs)
        found += [Template(each, is_long_shot=is_short) for each in _forms(call) if each.reaches_kernel]
    return found


def placeholder(type_name: str) -> Array:
    return make_array(type_name, (1,), Style.ONES, random.Random(0))


def _counts(parameters: Sequence[Parameter]) -> list[int]:
    least, most = arity.bounds(parameters)
    if most is None:
        return list(dict.fromkeys(max(least, len(parameters) + more) for more in (1, 0, 2)))
    return list(range(most, max(least, 1) - 1, -1)) or [0]


def _forms(call: Call) -> Iterator[Call]:
    """A constructor may insist on constants, and a shape function may leave a type to the model."""
    yield call
    if call.kernel.constant_inputs:
        yield replace(call, constants=frozenset(call.kernel.constant_inputs))
    if call.op.has_shape_function and INFERRED in call.outputs:
        yield replace(call, outputs=tuple(ANY if kind == INFERRED else kind for kind in call.outputs))
