"""Following types and shapes through a model, and noting where they stop."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ortintrospect._features.annotate import sizes, subgraphs
from ortintrospect._features.annotate.builtin_ops import BuiltinOps
from ortintrospect._features.annotate.custom_ops import CustomOps, Inferred
from ortintrospect._features.annotate.merging import cleaned, contradict, is_tensor, merged
from ortintrospect._features.annotate.results import DECLARE, Conflict, Stop, invalid_node
from ortintrospect._features.check import UNKNOWN, GraphPlace, Known, NodeSpec, Step, standard
from ortintrospect._lint import check_rules as rules
from ortintrospect._model import Graph, Model, Node, ValueInfo
from ortintrospect.schema import BUILTIN, Op
from ortintrospect.values import TensorType

_MISFITS = (rules.WRONG_ARITY, rules.WRONG_TYPE)
_UNKNOWN_OPS = (rules.UNKNOWN_OP, rules.UNCONFIRMED_OP, rules.MISSING_LIBRARY, rules.OP_NOT_IN_OPSET)


class Inference:
    """The follower of a walk. `found` has the values that nodes define, by the `id` of their graph.

    A function's values are not in it, because each call may give them other shapes.
    """

    def __init__(self, model: Model, custom_ops: CustomOps) -> None:
        self._opset = model.opsets.get("")
        self._custom_ops, self._builtin_ops = custom_ops, BuiltinOps()
        self._declared: dict[int, dict[str, list[ValueInfo]]] = {}
        self._stops: dict[Stop, dict[str, None]] = {}
        self.input_names = {
            d for value in model.graph.inputs for d in value.shape or () if isinstance(d, str)
        }
        self.found: dict[int, dict[str, TensorType]] = {}
        self.conflicts: dict[Conflict, None] = {}

    @property
    def stops(self) -> tuple[Stop, ...]:
        return tuple(replace(stop, nodes=tuple(nodes)) for stop, nodes in self._stops.items())

    def inputs(self, graph: Graph, node: Node, use: NodeSpec, place: GraphPlace) -> Mapping[str, Known]:
        given = subgraphs.arguments(node, use, self._opset)
        found = {}
        for formal, value in zip(graph.inputs, given, strict=True) if len(given) == len(graph.inputs) else ():
            declared = _stated(formal, place)
            known = UNKNOWN if contradict(declared, value) else merged(declared, value, self.input_names)
            found[formal.name] = Known(known)
        return found

    def outputs(self, step: Step, results: Sequence[Known]) -> Sequence[Known]:
        step = step._replace(use=step.use._replace(inputs=tuple([v and cleaned(v) for v in step.use.inputs])))
        inferred, stop = self._infer(step, results)
        outputs, is_short = [], False
        for index, (name, result) in enumerate(zip(step.node.outputs, results, strict=False)):
            own = cleaned(inferred[index]) if index < len(inferred) else UNKNOWN
            known = self._with_declared(step, name, own) if name else own
            outputs.append(result._replace(type=known or UNKNOWN))
            if name and known:
                is_short |= _lacks(known, stop)
            if name and not step.place.is_inlined:
                self.found.setdefault(id(step.graph), {})[name] = known or UNKNOWN
        if is_short and (stop := stop or _own_stop(step)):
            self._stops.setdefault(replace(stop, op=step.node.qualified_name), {})[step.label] = None
        if outputs and not stop and step.op and step.op.origin == BUILTIN and not step.op.domain:
            outputs[0] = sizes.with_items(step.op.name, step.use, step.given, outputs[0])
        return outputs

    def _infer(self, step: Step, results: Sequence[Known]) -> Inferred:
        op, types = step.op, [each.type for each in results]
        if misfit := next((each for each in step.problems if each.rule in _MISFITS), None):
            return Inferred((), invalid_node(misfit.message))
        if op is None:
            for problem in step.problems:
                if problem.rule in _UNKNOWN_OPS:
                    return Inferred(types, Stop("unknown-op", problem.message, problem.remedy))
            return Inferred(types)
        if op.origin != BUILTIN:
            return self._custom_ops.infer(op, step.use)
        if step.bodies:
            return Inferred(subgraphs.outputs(step.node, step.use, step.bodies, self._opset))
        return Inferred(self._builtin_ops.infer(op, step.use, step.given, results))

    def _with_declared(self, step: Step, name: str, inferred: TensorType) -> TensorType | None:
        """None after a conflict, in which either side may be the wrong one."""
        if (by_name := self._declared.get(id(step.graph))) is None:
            by_name = self._declared[id(step.graph)] = {}
            for value in (*step.graph.values, *step.graph.outputs):
                by_name.setdefault(value.name, []).append(value)
        for value in by_name.get(name, ()):
            declared = _stated(value, step.place)
            if contradict(declared, inferred):
                self.conflicts[Conflict(name, step.label, step.node.qualified_name, declared, inferred)] = (
                    None
                )
                return None
            inferred = merged(declared, inferred, self.input_names)
        return inferred


def _stated(value: ValueInfo, place: GraphPlace) -> TensorType:
    """In a function, a dimension's name holds only within one call."""
    shape = value.shape
    if shape and place.is_inlined:
        shape = tuple([None if isinstance(dim, str) else dim for dim in shape])
    return cleaned(TensorType(value.type, shape))


def _is_unknown(value: TensorType) -> bool:
    return not value.type or (is_tensor(value) and value.shape is None)


def _lacks(value: TensorType, stop: Stop | None) -> bool:
    """An open dimension is a gap only where a shape function claimed to know it."""
    return _is_unknown(value) or (
        stop is not None and stop.reason == "open-size" and None in (value.shape or ())
    )


def _own_stop(step: Step) -> Stop | None:
    """For a node with an unknown output and no other reason. None if the cause is at an earlier node."""
    if step.op is None:
        return None
    if step.op.origin != BUILTIN:
        return Stop("shape-not-set", "Nothing gives the type of an output.", "Declare it in the model.")
    unknown = [
        (name, value)
        for name, value in zip(step.node.inputs, step.given, strict=True)
        if value and _is_unknown(value.type)
    ]
    for name, value in unknown:
        if not value.computed:
            return Stop(
                "unknown-input",
                f"The graph's input {name} has no declared shape.",
                "Declare it in the model.",
            )
    if unknown or any(_is_unknown(value.type) for body in step.bodies.values() for value in body):
        return None
    return Stop("not-inferred", _why_not(step.op, step), DECLARE)


def _why_not(op: Op, step: Step) -> str:
    if step.bodies:
        return "The rank of an output depends on which branch, or how many turns, it runs."
    if not standard.is_standard(op):
        return "Only ONNX Runtime knows its shapes: the onnx package lacks the op."
    if not all(value is None or is_tensor(value) for value in step.use.inputs):
        return "Shapes are not followed through sequences, maps and optional values."
    return "The onnx package infers no tensor shape for it from these inputs."
