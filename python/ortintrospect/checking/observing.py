"""Running a custom op's constructor and shape function on a node's real attributes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from ortintrospect import limits
from ortintrospect.checking import attributes
from ortintrospect.checking.problems import Problem
from ortintrospect.checking.uses import Use, Values
from ortintrospect.errors import ShapeInferenceError
from ortintrospect.rules import model_rules as rules
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import Value

if TYPE_CHECKING:
    from ortintrospect.probing.live import LiveLibrary
    from ortintrospect.source import Source

MOST_USES = 500  # distinct uses of one op that are tried


class Observer(ExitStack):
    """Holds a worker for each library that a node needs."""

    def __init__(self, timeout: float | None) -> None:
        super().__init__()
        self._timeout = timeout
        self._libraries: dict[Source, LiveLibrary] = {}
        self.uses: Counter[str] = Counter()

    def library(self, op: Op) -> LiveLibrary | None:
        """For one more use of `op`. None for a manifest's op, and once the op has been tried often."""
        if op.source is None:
            return None
        self.uses[op.qualified_name] += 1
        if self.uses[op.qualified_name] > MOST_USES:
            return None
        if op.source not in self._libraries:
            from ortintrospect.probing.live import LiveLibrary

            self._libraries[op.source] = self.enter_context(LiveLibrary(op.source, self._timeout))
        return self._libraries[op.source]


def shapes(library: LiveLibrary, op: Op, use: Use) -> tuple[Values | None, list[Problem]]:
    """What the op's shape function makes of the node, where its inputs are known."""
    if not op.has_shape_function or not all(
        v is None or (v.type and v.shape is not None) for v in use.inputs
    ):
        return None, []
    try:
        found = library.infer_shapes(op, use.inputs, _values(use), len(use.outputs))
    except ShapeInferenceError as error:
        return None, [Problem(rules.NODE_REFUSED if error.fatal else rules.SHAPE_CONFLICT, error.cause)]
    problems = []
    for index, (declared, given) in enumerate(zip(use.outputs, found, strict=False)):
        if declared and declared.shape is not None and given.shape is not None:
            sizes = (
                pair for pair in zip(declared.shape, given.shape, strict=False) if all(map(_is_size, pair))
            )
            if len(declared.shape) != len(given.shape) or any(one != other for one, other in sizes):
                one, other = (str(replace(each, type=None))[1:] for each in (declared, given))
                message = f"Output {index} is declared with the shape {one}, and the op gives {other}."
                problems.append(Problem(rules.SHAPE_CONFLICT, message))
    return found, problems


def _is_size(dimension: object) -> bool:
    return isinstance(dimension, int) and dimension >= 0


def construction(
    library: LiveLibrary, op: Op, kernel: Kernel, use: Use, outputs: Values
) -> Iterator[Problem]:
    values, constants = _values(use), use.tensors(limits.MIB, kernel.constant_inputs)
    made = library.construct(op, op.kernels.index(kernel), values, use.inputs, outputs, constants)
    if made.outcome == "unknown":
        yield from attributes.from_scan(op, kernel, use)
        return
    if made.outcome == "ok":
        pairs = [*made.asked]
        if op.has_shape_function:
            pairs += library.shape_function_asks(op, use.inputs, values, len(outputs))
            pairs += [(a.name, a.type) for a in op.attributes if "shape function" in a.read_by]
        asked: dict[str, dict[str | None, None]] = {}
        for name, kind in pairs:
            asked.setdefault(name, {})[kind] = None
        yield from attributes.ineffective(op, use, asked, complete=made.complete)
        return
    # The constructor stops at its first complaint, so the scan has to name the others.
    problems = list(attributes.from_scan(op, kernel, use))
    yield from (problem for problem in problems if problem.sure)
    if not any(attributes.unmet(op, kernel, use)):
        what = "refuses the node" if made.outcome == "refused" else "crashes"
        message = f"The kernel's constructor {what}: {made.message.strip().rstrip('.') or 'no message'}."
        remedy = next((problem.remedy for problem in problems if not problem.sure), None)
        yield Problem(rules.NODE_REFUSED, message, remedy, _saw_all(kernel, use, set(constants)))


def _saw_all(kernel: Kernel, use: Use, constants: set[int]) -> bool:
    """Whether a session could give the constructor nothing more: a device, a type, a folded constant."""
    has_device = kernel.provider == CPU or kernel.example is not None
    foldable = (i for i in kernel.constant_inputs if i not in constants and i in use.computed)
    return (
        has_device
        and all(value is None or value.type for value in use.inputs)
        and next(foldable, None) is None
    )


def _values(use: Use) -> dict[str, Value]:
    return {each.name: value for each in use.attributes if (value := each.value) is not None}
