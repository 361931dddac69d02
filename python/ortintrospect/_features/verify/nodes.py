"""The made-up nodes on which `verify` tries a kernel."""

import math
from collections.abc import Iterator

from ortintrospect._model import CustomNode
from ortintrospect._semantics import spread
from ortintrospect._util import ANY, elements
from ortintrospect.schema import Kernel, Op
from ortintrospect.values import Tensor, TensorType

# Nothing says which inputs a constructor or shape function expects, so a kernel passes if any of these do.
_SHAPES = ((2, 2), (2, 2, 2, 2), (2, 2, 2), (2,), (2, 2, 2, 2, 2), (1,), ())
_FOR_ANY = ("tensor(float)", "tensor(int64)", "tensor(string)", "tensor(double)", "tensor(uint8)")


def nodes_for(op: Op, kernel: Kernel) -> Iterator[CustomNode]:
    """Nodes that the kernel may accept, the likeliest first."""
    inputs, outputs = spread(kernel.inputs, op.inputs), spread(kernel.outputs, op.outputs)
    fillers = _FOR_ANY if ANY in (*inputs, *outputs) else _FOR_ANY[:1]
    terms: list[tuple[str, str | None, tuple[int, ...]]] = [(each, each, _SHAPES[0]) for each in fillers]
    terms += [(fillers[0], fillers[0], shape) for shape in _SHAPES[1:]]
    if op.has_shape_function and ANY in outputs:  # It may give them any type.
        terms += [(fillers[0], None, shape) for shape in _SHAPES]
    for constants in dict.fromkeys([(), kernel.constant_inputs]):
        for for_inputs, for_outputs, shape in terms:
            given = [for_inputs if kind == ANY else kind for kind in inputs]
            values = [
                _zeros(t, shape) if i in constants else TensorType(t, shape) for i, t in enumerate(given)
            ]
            made = [TensorType(for_outputs if kind == ANY else kind) for kind in outputs]
            yield CustomNode(op, values, made, kernel.example or {})


def name_of(op: Op, kernel: Kernel) -> str:
    return f"its kernel {op.kernels.index(kernel)}" if len(op.kernels) > 1 else "its kernel"


def _zeros(kind: str, shape: tuple[int, ...]) -> Tensor:
    element, size = elements.element_name(kind), math.prod(shape)
    strings = ("",) * size if element == "string" else ()
    return Tensor(element, shape, bytes((size * elements.BITS[element] + 7) // 8), strings)
