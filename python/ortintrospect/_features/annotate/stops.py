"""The visitor that gathers a walk's types and shapes for annotating, and says where and why they stop."""

from dataclasses import replace

from ortintrospect._analysis import (
    Inferred,
    ShapeAnswer,
    Step,
    Visitor,
    cleaned,
    is_tensor,
    standard,
)
from ortintrospect._features.annotate.results import Conflict, Stop
from ortintrospect._lint import UnknownOps, misfit_problem
from ortintrospect._process import NodeResult, TrialOutcome
from ortintrospect.schema import BUILTIN, Op
from ortintrospect.values import TensorType

_DECLARE = "Declare the outputs' shapes in the model, and annotate it again."
_NO_FUNCTION = Stop(
    "no-shape-function",
    "It has no shape function.",
    "Ask the library's maker for one, or declare the outputs' shapes in the model.",
)
_MANIFEST = Stop(
    "manifest-only", "Only a manifest is given, so no shape function can run.", "Give the library itself."
)
_UNSET = Stop("shape-not-set", "Its shape function sets no shape for an output.", _DECLARE)
_OPEN = Stop(
    "open-size",
    "Its shape function's answer for an open dimension was not confirmed with sample sizes.",
    "Give the model's inputs fixed sizes, or have the function leave such a dimension open.",
)


class ValueCollector(Visitor):
    """Gathers the values that nodes define, the nodes at which inference stops, and the conflicts.

    The values of functions are left out, because each call may give them other shapes.
    """

    def __init__(self, unknown_ops: UnknownOps) -> None:
        self._unknown_ops = unknown_ops
        self._stops: dict[Stop, dict[str, None]] = {}
        self.values: dict[int, dict[str, TensorType]] = {}  # by the `id` of their graph, and by name
        self.conflicts: dict[Conflict, None] = {}

    @property
    def stops(self) -> tuple[Stop, ...]:
        return tuple(replace(stop, nodes=tuple(nodes)) for stop, nodes in self._stops.items())

    def visit_node(self, step: Step) -> bool:
        node = step.node
        outputs = {name: cleaned(v.type) for name, v in zip(node.outputs, step.outputs, strict=False) if name}
        if not step.scope.is_inlined:
            self.values.setdefault(id(step.graph), {}).update(outputs)
        for name, declared, inferred in step.contradictions:
            self.conflicts[Conflict(name, step.label, node.qualified_name, declared, inferred)] = None
            outputs.pop(name, None)
        if stop := self._stop(step, list(outputs.values())):
            self._stops.setdefault(replace(stop, op=node.qualified_name), {})[step.label] = None
        return False

    def _stop(self, step: Step, outputs: list[TensorType]) -> Stop | None:
        """Say why some of the outputs are not known. Returns None if all are, or the cause lies earlier."""
        inferred = step.inferred
        if not any(map(_is_unknown, outputs)):
            # An open dimension is a gap only where a shape function claimed to know it.
            has_open = any(None in (value.shape or ()) for value in outputs)
            return _OPEN if has_open and inferred and _is_unconfirmed(step, inferred.answer) else None
        if step.misfits:
            return _invalid_node(misfit_problem(step, step.misfits[0]).message)
        if inferred:
            op = inferred.op
            return _builtin_stop(op, step) if op.origin == BUILTIN else _custom_stop(inferred, step)
        if step.function or step.node.is_constant:
            return None
        problem = self._unknown_ops.problem(step.node)
        return Stop("unknown-op", problem.message, problem.remedy)


def _is_unknown(value: TensorType) -> bool:
    return not value.type or (is_tensor(value) and value.shape is None)


def _is_unconfirmed(step: Step, answer: ShapeAnswer | None) -> bool:
    return answer is not None and any(step.node.outputs[index] for index in answer.unconfirmed)


def _invalid_node(message: str) -> Stop:
    return Stop("invalid-node", message, "`ortintrospect check` lists all that is wrong with the model.")


def _custom_stop(inferred: Inferred, step: Step) -> Stop:
    op, answer = inferred.op, inferred.answer
    if inferred.no_kernel_takes_inputs:
        return _invalid_node("No kernel takes the types of its inputs.")
    if op.source is None and op.has_shape_function is not False:
        return _MANIFEST
    if not op.has_shape_function:
        return _NO_FUNCTION
    for index, value in enumerate(step.spec.inputs):
        if value and (not value.type or value.shape is None):
            return Stop("unknown-input", f"Its shape function needs the type and rank of input {index}.")
    assert answer
    if not answer.outputs:
        return _failure(answer.result)
    if _is_unconfirmed(step, answer):
        return _OPEN
    if any(step.node.outputs[index] for index in answer.unset):
        return _UNSET
    return Stop("shape-not-set", "Nothing gives the type of an output.", "Declare it in the model.")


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


def _builtin_stop(op: Op, step: Step) -> Stop | None:
    """Say why a built-in node has an unknown output. Returns None if the cause is at an earlier node."""
    given = zip(step.node.inputs, step.given, strict=True)
    unknown = {name: value for name, value in given if value and _is_unknown(value.type)}
    for name, value in unknown.items():
        if not value.computed:
            message = f"The graph's input {name} has no declared shape."
            return Stop("unknown-input", message, "Declare it in the model.")
    if unknown or any(_is_unknown(value) for each in step.subgraphs for value in each.returned):
        return None
    if step.subgraphs:
        message = "The rank of an output depends on which branch, or how many turns, it runs."
    elif not standard.is_standard(op):
        message = "Only ONNX Runtime knows its shapes: the onnx package lacks the op."
    elif not all(value is None or is_tensor(value) for value in step.spec.inputs):
        message = "Shapes are not followed through sequences, maps and optional values."
    else:
        message = "The onnx package infers no tensor shape for it from these inputs."
    return Stop("not-inferred", message, _DECLARE)
