"""The outputs of a custom op's node: types by ONNX Runtime's rules, and shapes from its shape function."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ortintrospect._analysis import ShapeAnswer, ShapeFunctions
from ortintrospect._features.annotate.results import DECLARE, Stop, invalid_node
from ortintrospect._features.check import NodeSpec, with_shape_function
from ortintrospect._process import NodeResult, TrialOutcome
from ortintrospect._semantics import kernels, needs, releases
from ortintrospect._util import ANY, Source
from ortintrospect.schema import Op
from ortintrospect.values import TensorType

_NO_FUNCTION = Stop(
    "no-shape-function",
    "It has no shape function.",
    "Ask the library's maker for one, or declare the outputs' shapes in the model.",
)
_MANIFEST = Stop(
    "manifest-only", "Only a manifest is given, so no shape function can run.", "Give the library itself."
)
_UNSET = Stop("shape-not-set", "Its shape function sets no shape for an output.", DECLARE)
_OPEN = Stop(
    "open-size",
    "Its shape function's answer for an open dimension was not confirmed with sample sizes.",
    "Give the model's inputs fixed sizes, or have the function leave such a dimension open.",
)


class Inferred(NamedTuple):
    outputs: Sequence[TensorType]
    stop: Stop | None = None  # why some are not known


class CustomOps(ExitStack):
    """Holds a worker for each library whose shape functions are needed."""

    def __init__(self, release: int, timeout: float | None) -> None:
        super().__init__()
        self._release, self._timeout = release, timeout
        self._libraries: dict[Source, ShapeFunctions] = {}
        self._known: dict[Hashable, Inferred] = {}

    def infer(self, op: Op, use: NodeSpec) -> Inferred:
        """For a node that fits the op's signature."""
        key = (op.domain, op.name, use.inputs, len(use.outputs), use.attributes)
        if key not in self._known:
            self._known[key] = self._infer(needs.as_registered(op, self._release), use)
        return self._known[key]

    def _infer(self, op: Op, use: NodeSpec) -> Inferred:
        types = kernels.infer_output_types(op, use.inputs, len(use.outputs), self._release)
        if types is None:
            return Inferred((), invalid_node("No kernel takes the types of its inputs."))
        said, stop = self._shape_function(op, use)
        if op.has_shape_function and self._release >= releases.SHAPE_FUNCTION_SETS_TYPES:
            types = with_shape_function(op, types, tuple(said) or None, self._release)
        shapes = [each.shape for each in said] or [None] * len(types)
        outputs = [
            TensorType(None if kind == ANY else kind, shape)
            for kind, shape in zip(types, shapes, strict=True)
        ]
        return Inferred(outputs, stop)

    def _shape_function(self, op: Op, use: NodeSpec) -> Inferred:
        """It has no outputs if the function gave no answer."""
        if op.source is None and op.has_shape_function is not False:
            return Inferred((), _MANIFEST)
        if not op.has_shape_function:
            return Inferred((), _NO_FUNCTION)
        unknown = [
            i for i, value in enumerate(use.inputs) if value and (not value.type or value.shape is None)
        ]
        if not unknown:
            return _inferred(self._ask(op, use), use)
        stop = Stop("unknown-input", f"Its shape function needs the type and rank of input {unknown[0]}.")
        if not any(map(kernels.is_open, op.outputs)) or not all(v is None or v.type for v in use.inputs):
            return Inferred((), stop)
        return Inferred(self._ask(op, use).outputs, stop)

    def _ask(self, op: Op, use: NodeSpec) -> ShapeAnswer:
        assert op.source
        if op.source not in self._libraries:
            functions = ShapeFunctions(op.source, self._timeout, self._release)
            self._libraries[op.source] = self.enter_context(functions)
        return self._libraries[op.source].ask(op, use.inputs, use.attribute_values, len(use.outputs))


def _inferred(answer: ShapeAnswer, use: NodeSpec) -> Inferred:
    """With the reason for a gap in an output that the node has."""
    if not answer.outputs:
        return Inferred((), _failure(answer.result))
    present = {index for index, output in enumerate(use.outputs) if output is not None}
    if present & answer.unconfirmed:
        return Inferred(answer.outputs, _OPEN)
    return Inferred(answer.outputs, _UNSET if present & answer.unset else None)


def _failure(result: NodeResult) -> Stop:
    words = result.message.strip().rstrip(".")[:500] or "no message"
    if result.outcome is TrialOutcome.REFUSED:
        remedy = "Check the node's attributes, and the ranks of its inputs."
        return Stop("shape-function-failed", f"Its shape function failed: {words}.", remedy)
    what = {TrialOutcome.HUNG: "did not return", TrialOutcome.THREW: "threw"}.get(result.outcome, "crashed")
    return Stop(
        "shape-function-crashed",
        f"Its shape function {what}: {words}.",
        "Report this to the library's maker.",
    )
