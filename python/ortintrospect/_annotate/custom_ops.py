"""The outputs of a custom op's node: types by ONNX Runtime's rules, and shapes from its shape function."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ortintrospect._annotate import open_sizes
from ortintrospect._annotate.results import DECLARE, Stop, invalid_node
from ortintrospect._check.nodes import with_shape_function
from ortintrospect._check.uses import Use, Values
from ortintrospect._model.graph import Shape
from ortintrospect._protocol.search import NodeResult, Outcome
from ortintrospect._scan.conversion import from_raw_type
from ortintrospect._scan.live import LiveLibrary
from ortintrospect._semantics import kernels, needs, releases
from ortintrospect._util.elements import ANY
from ortintrospect._util.source import Source
from ortintrospect.schema import Op
from ortintrospect.values import TensorType, Value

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
        self._libraries: dict[Source, LiveLibrary] = {}
        self._known: dict[Hashable, Inferred] = {}
        self._hung: dict[str, NodeResult] = {}

    def infer(self, op: Op, use: Use) -> Inferred:
        """For a node that fits the op's signature."""
        key = (op.domain, op.name, use.inputs, len(use.outputs), use.attributes)
        if key not in self._known:
            self._known[key] = self._infer(needs.as_registered(op, self._release), use)
        return self._known[key]

    def _infer(self, op: Op, use: Use) -> Inferred:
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

    def _shape_function(self, op: Op, use: Use) -> Inferred:
        """It has no outputs if the function gave no answer."""
        if op.source is None and op.has_shape_function is not False:
            return Inferred((), _MANIFEST)
        if not op.has_shape_function:
            return Inferred((), _NO_FUNCTION)
        unknown = [
            i for i, value in enumerate(use.inputs) if value and (not value.type or value.shape is None)
        ]
        if not unknown:
            return self._with_ranks(op, use)
        stop = Stop("unknown-input", f"Its shape function needs the type and rank of input {unknown[0]}.")
        if not any(map(kernels.is_open, op.outputs)) or not all(v is None or v.type for v in use.inputs):
            return Inferred((), stop)
        # The C API shows an input of unknown rank as a scalar, so only the types of the answer count.
        result = self._call(op, use.inputs, use.attribute_values, len(use.outputs))
        return Inferred([TensorType(each.type) for each in _outputs(result)], stop)

    def _with_ranks(self, op: Op, use: Use) -> Inferred:
        attributes, number = use.attribute_values, len(use.outputs)
        first = self._call(op, use.inputs, attributes, number)
        if first.outcome in (Outcome.CRASHED, Outcome.HUNG):
            return Inferred((), _failure(first))
        names = open_sizes.variables(use.inputs)
        trials = []
        for sample in open_sizes.samples(names):
            if given := _outputs(
                self._call(op, open_sizes.with_sizes(use.inputs, sample), attributes, number)
            ):
                trials.append((sample, given))
        said = _outputs(first)
        if not said and not trials:
            return Inferred((), _failure(first))
        outputs, stop = [], None
        for index, typed in enumerate(said or trials[0][1]):
            claim = said[index].shape if said else None
            seen = [(sample, given[index].shape) for sample, given in trials]
            shape = open_sizes.confirmed(claim, seen, names)
            outputs.append(TensorType(typed.type, shape))
            if use.outputs[index] is None:
                continue
            if claim is None and all(each is None for _, each in seen):
                stop = stop or _UNSET
            elif shape is None or _loses_a_size(claim, shape):
                stop = _OPEN
        return Inferred(outputs, stop)

    def _call(self, op: Op, inputs: Values, attributes: Mapping[str, Value], outputs: int) -> NodeResult:
        """A function that has hung is not called again, for each call would take the whole time limit."""
        assert op.source
        if op.qualified_name in self._hung:
            return self._hung[op.qualified_name]
        if op.source not in self._libraries:
            # The shape that the C++ API means by its -2 is still the output's, though ORT refuses it.
            manner = releases.manner(self._release)._replace(checks_sizes=False)
            self._libraries[op.source] = self.enter_context(LiveLibrary(op.source, self._timeout, manner))
        result = self._libraries[op.source].call_shape_function(op, inputs, attributes, outputs)
        if result.outcome is Outcome.HUNG:
            self._hung[op.qualified_name] = result
        return result


def _outputs(result: NodeResult) -> list[TensorType]:
    """Empty if the call failed. A new type info whose dimensions were never set reads as a scalar's."""
    if result.outcome is not Outcome.OK:
        return []
    found = list(map(from_raw_type, result.outputs))
    is_sure = "CreateTensorTypeAndShapeInfo" not in result.calls or (
        "SetDimensions" in result.calls and not any(each.shape for each in found)
    )
    return [each if each.shape or is_sure else TensorType(each.type) for each in found]


def _loses_a_size(claim: Shape | None, shape: Shape) -> bool:
    return any(isinstance(one, int) and one != other for one, other in zip(claim or (), shape, strict=False))


def _failure(result: NodeResult) -> Stop:
    words = result.message.strip().rstrip(".")[:500] or "no message"
    if result.outcome is Outcome.REFUSED:
        remedy = "Check the node's attributes, and the ranks of its inputs."
        return Stop("shape-function-failed", f"Its shape function failed: {words}.", remedy)
    what = {Outcome.HUNG: "did not return", Outcome.THREW: "threw"}.get(result.outcome, "crashed")
    return Stop(
        "shape-function-crashed",
        f"Its shape function {what}: {words}.",
        "Report this to the library's maker.",
    )
