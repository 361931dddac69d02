"""Asking a library's shape functions about a node, and keeping only what holds for every run of it.

`model annotate`, `Op.infer_shapes` and `registered_in_onnx` all answer from here.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ortintrospect._process import NodeResult, TrialOutcome
from ortintrospect._scan import LiveLibrary, from_raw_type
from ortintrospect._semantics import (
    Shape,
    Types,
    confirmed_shapes,
    releases,
    size_samples,
    size_variables,
    with_sizes,
    without_negative_sizes,
)
from ortintrospect._util import Source
from ortintrospect.schema import Op
from ortintrospect.values import TensorType, Value


class ShapeAnswer(NamedTuple):
    """What a shape function's word is worth. `outputs` is empty if it gave none, and `result` says why."""

    result: NodeResult  # of the call with the inputs as they were given
    outputs: Sequence[TensorType] = ()
    unset: frozenset[int] = frozenset()  # the outputs for which it sets no shape
    unconfirmed: frozenset[int] = frozenset()  # those with a rank or a size that the samples did not bear out


class ShapeFunctions(LiveLibrary):
    """Those of one library, which is answered as that release of ONNX Runtime would answer it."""

    def __init__(self, source: Source, timeout: float | None, release: int) -> None:
        self._exact = releases.api_quirks(release)
        # The shape that the C++ API means by its -2 is still the output's, though ORT refuses it.
        self._lenient = self._exact._replace(checks_sizes=False)
        super().__init__(source, timeout, self._lenient)
        self._hung: dict[str, NodeResult] = {}

    def ask(self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None) -> ShapeAnswer:
        """Call the op's function with the inputs, and with sample sizes for their open dimensions."""
        inputs = tuple(value and without_negative_sizes(value) for value in inputs)
        first = self._call(op, inputs, attributes, outputs)
        said = _outputs(first)
        if any(value and value.shape is None for value in inputs):
            # The C API shows an input of unknown rank as a scalar, so only the types of the answer count.
            return ShapeAnswer(first, [TensorType(each.type) for each in said])
        if first.outcome in (TrialOutcome.CRASHED, TrialOutcome.HUNG):
            return ShapeAnswer(first)
        names = size_variables(inputs)
        trials = []
        for sample in size_samples(names):
            if given := _outputs(self._call(op, with_sizes(inputs, sample), attributes, outputs)):
                trials.append((sample, given))
        if not said and not trials:
            return ShapeAnswer(first)
        found, unset, unconfirmed = [], set(), set()
        for index, typed in enumerate(said or trials[0][1]):
            claim = said[index].shape if said else None
            seen = [(sample, given[index].shape) for sample, given in trials]
            shape = confirmed_shapes(claim, seen, names)
            found.append(TensorType(typed.type, shape))
            if claim is None and all(each is None for _, each in seen):
                unset.add(index)
            elif shape is None or _loses_a_size(claim, shape):
                unconfirmed.add(index)
        return ShapeAnswer(first, found, frozenset(unset), frozenset(unconfirmed))

    def refused_size(self, op: Op, inputs: Types, attributes: Mapping[str, Value]) -> NodeResult | None:
        """The call as the release itself answers it, if that refuses a size that `ask` accepts."""
        self.manner = self._exact
        try:
            result = self._call(op, inputs, attributes, None)
        finally:
            self.manner = self._lenient
        return result if result.size_was_refused else None

    def _call(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None
    ) -> NodeResult:
        """A function that has hung is not called again, for each call would take the whole time limit."""
        if op.qualified_name in self._hung:
            return self._hung[op.qualified_name]
        result = self.call_shape_function(op, inputs, attributes, outputs)
        if result.outcome is TrialOutcome.HUNG:
            self._hung[op.qualified_name] = result
        return result


def _outputs(result: NodeResult) -> list[TensorType]:
    """Empty if the call failed. A new type info whose dimensions were never set reads as a scalar's."""
    if result.outcome is not TrialOutcome.OK:
        return []
    found = list(map(from_raw_type, result.outputs))
    is_sure = "CreateTensorTypeAndShapeInfo" not in result.calls or (
        "SetDimensions" in result.calls and not any(each.shape for each in found)
    )
    return [each if each.shape or is_sure else TensorType(each.type) for each in found]


def _loses_a_size(claim: Shape | None, shape: Shape) -> bool:
    return any(isinstance(one, int) and one != other for one, other in zip(claim or (), shape, strict=False))
