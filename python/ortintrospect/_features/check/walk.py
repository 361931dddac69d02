"""Following types through a model's graphs, subgraphs and called functions, and judging each node."""

from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from ortintrospect import limits
from ortintrospect._features.check import (
    control_flow,
    declarations,
    external_data,
    functions,
    order,
    structure,
)
from ortintrospect._features.check.declarations import GraphPlace
from ortintrospect._features.check.following import Bodies, Follower, Step
from ortintrospect._features.check.names import Names
from ortintrospect._features.check.nodes import NodeChecker
from ortintrospect._features.check.tensors import Tensors
from ortintrospect._features.check.uses import UNKNOWN, Known, NodeSpec, Values, constant_of
from ortintrospect._lint import Problem, Problems, check_rules as rules
from ortintrospect._model import Function, Graph, Model, Node, NodeAttribute, paused_collector
from ortintrospect._semantics import releases
from ortintrospect.errors import LimitError
from ortintrospect.schema import BUILTIN, Op
from ortintrospect.values import TensorType

# These arise only when kernels are made, after ORT has dropped the branches that a constant rules out.
_LATE_FOR_BUILTIN = (rules.NO_KERNEL,)
_LATE_FOR_CUSTOM = (rules.NO_KERNEL, rules.MISSING_ATTRIBUTE, rules.INVALID_ATTRIBUTE, rules.NODE_REFUSED)


_UNKNOWN = Known(UNKNOWN, computed=True)


@dataclass(frozen=True)
class _Scope:
    place: GraphPlace
    path: str = ""  # goes before a node's label
    values: MutableMapping[str, Known | None] = field(default_factory=dict)  # None: an input that is left out
    arguments: Mapping[str, NodeAttribute] = field(default_factory=dict)  # the attributes of the call
    calls: tuple[str, ...] = ()
    depth: int = 0
    dead: bool = False


class Walk:
    """`watch` is told of each node that has an op, with the types of its inputs and outputs.

    With a `follower`, nodes are judged as if the model declared nothing about their outputs, and the follower
    says what is known of those.
    """

    def __init__(
        self,
        model: Model,
        names: Names,
        checker: NodeChecker,
        watch: Callable[[Node, Op, Values, Values], None] | None = None,
        release: int = releases.NEWEST,
        follower: Follower | None = None,
    ) -> None:
        self._model, self._checker, self._watch, self._follower = model, checker, watch, follower
        self._op, self._unknown = cache(names.op), cache(names.unknown)
        self._remarks = cache(lambda *key: tuple(names.remarks(op)) if (op := names.op(*key)) else ())
        self._type = cache(TensorType)  # A model repeats a few types many times.
        self._has_external_data = bool(model.external_data)
        self._functions = {functions.key(each): each for each in model.functions}
        self._results: dict[object, list[Known]] = {}
        self.problems = Problems()
        self.tensors = Tensors(model, release)
        self.nodes = 0
        self.used: Counter[tuple[str, str]] = Counter()  # the nodes of each custom op
        self.builtin_domains: set[str] = set()
        self.called: set[functions.Key] = set()
        with paused_collector():
            self._graph(model.graph, _Scope(GraphPlace(model, release)), {}, {})

    def _graph(
        self,
        graph: Graph,
        scope: _Scope,
        inputs: Mapping[str, Known | None],
        outputs: Mapping[str, TensorType],
    ) -> list[Known]:
        """Returns its outputs. `inputs` and `outputs` are what a function's caller knows."""
        if scope.depth > limits.GRAPH_NESTING:
            raise LimitError(
                f"{self._model.name} nests graphs and calls deeper than the limit of {limits.GRAPH_NESTING}.",
                "Inline some of its functions.",
            )
        for problem, index in structure.faults(graph, scope.values, scope.place):
            self.problems.add(problem, node=None if index is None else scope.path + graph.label(index))
        described = () if self._follower else (*graph.values, *reversed(graph.outputs))
        declared = {v.name: self._type(v.type, v.shape) for v in described if v.type}
        declared.update(outputs)
        for problem in control_flow.outer_problems(graph, scope.values) if scope.place.is_subgraph else ():
            self.problems.add(problem)
        own: dict[str, Known | None] = dict.fromkeys(graph.producers, _UNKNOWN)
        own.update((v.name, Known(TensorType(v.type, v.shape))) for v in graph.inputs)
        overridable = {v.name for v in graph.inputs} if self._model.ir_version >= 4 else ()
        for weight in graph.weights:
            self.tensors.hold(weight.name, weight, scope.place)
            if weight.name in overridable:
                self.tensors.load(weight.name, weight)
            else:
                own[weight.name] = Known(self._type(weight.type, weight.shape), weight, weight=weight)
        own.update({**inputs, "": None})
        scope = replace(scope, values=ChainMap(own, scope.values) if scope.values else own)
        if (indices := order.producers_first(graph)) is None:
            self.problems.add(Problem(rules.BROKEN_GRAPH, f"The graph {graph.name} has a cycle."))
        for index in indices or range(len(graph.nodes)):
            node = graph.nodes[index]
            expected = tuple([declared.get(name, UNKNOWN) if name else None for name in node.outputs])
            results = self._node(graph, node, scope.path + graph.label(index), expected, scope)
            for name, result in zip(node.outputs, results, strict=False):
                if name:
                    own[name] = result
        self.nodes += len(graph.nodes)
        names = [value.name for value in graph.outputs]
        is_function = scope.place.is_inlined and not scope.place.is_subgraph
        found = map(scope.values.get, names) if is_function else self._read(names, scope)
        return [value or _UNKNOWN for value in found]

    def _read(self, names: Sequence[str], scope: _Scope) -> list[Known | None]:
        given = []
        for name in names:
            given.append(value := scope.values.get(name, _UNKNOWN))
            if value and value.weight:
                self.tensors.load(name, value.weight)
        return given

    def _node(self, graph: Graph, node: Node, label: str, declared: Values, scope: _Scope) -> Sequence[Known]:
        attributes = node.raw_attributes and _attributes(node, scope)
        if node.is_constant:
            results = [self._constant(node, label, attributes, scope.place)]
            if self._follower:
                step = Step(graph, node, label, scope.place, None, NodeSpec((), declared, attributes))
                return self._follower.outputs(step, results)
            return results
        if not node.inputs and not node.outputs and not scope.place.is_subgraph:  # ORT drops it.
            return []
        given = self._read(node.inputs, scope)
        use = NodeSpec(tuple([value and value.type for value in given]), declared, attributes)
        op = self._op(node.domain, node.op_type)
        bodies: Bodies = {}
        if node.raw_attributes and any(each.graphs for each in node.raw_attributes):
            bodies = self._subgraphs(node, label, given, use, scope)
        for attribute in attributes:
            if attribute.weights:
                self.tensors.attach(label, attribute, op)
        if op is not None:
            results, problems = self._registered(node, op, use, given, bodies, scope)
            if self._has_external_data:
                is_main_graph = not (scope.depth or scope.calls)
                problems = [*problems, *external_data.unreadable_by_inference(op, given, is_main_graph)]
        elif function := self._functions.get((node.domain, node.op_type, node.overload)):
            results, problems = self._call(function, use, given, scope)
        else:
            results = [Known(value or UNKNOWN, computed=True) for value in declared]
            names = frozenset(each.name for each in attributes)
            problems = [self._unknown(node.domain, node.op_type, names, node.overload)]
        for problem in problems:
            late = _LATE_FOR_BUILTIN if op and op.origin == BUILTIN else _LATE_FOR_CUSTOM
            if scope.dead and op and problem.rule in late:
                problem = replace(problem, sure=False)
            self.problems.add(problem, node.qualified_name, label)
        if self._follower:
            step = Step(graph, node, label, scope.place, op, use, given, bodies, problems)
            return self._follower.outputs(step, results)
        return results

    def _constant(
        self, node: Node, label: str, attributes: Sequence[NodeAttribute], place: GraphPlace
    ) -> Known:
        for problem in declarations.of_constant_value(attributes, place):
            self.problems.add(problem, node.op_type, label)
        constant = constant_of(attributes)
        if constant.weight and node.outputs:
            self.tensors.hold(node.outputs[0], constant.weight, place)
        return constant

    def _registered(
        self, node: Node, op: Op, use: NodeSpec, given: list[Known | None], bodies: Bodies, scope: _Scope
    ) -> tuple[list[Known], Sequence[Problem]]:
        is_custom = op.origin != BUILTIN
        if is_custom:
            self.used[op.domain, op.name] += 1
        else:
            self.builtin_domains.add(op.domain)
        if op.source or self._checker.follows_shapes:
            constants = tuple([value and value.constant for value in given])
            computed = tuple([index for index, value in enumerate(given) if value and value.computed])
            use = NodeSpec(use.inputs, use.outputs, use.attributes, constants, computed)
        verdict = self._checker.verdict(op, use, None if scope.calls else node)
        if self._watch:
            self._watch(node, op, use.inputs, verdict.outputs)
        results = [Known(value or UNKNOWN, None, True, is_custom) for value in verdict.outputs]
        for index, source in enumerate(verdict.sources):
            if source is not None and (value := given[source]) and value.opaque:
                results[index] = Known(results[index].type, computed=True, opaque=True)
        # If, Loop and Scan end with their body's outputs.
        inner = [*bodies.values()][-1] if bodies else ()
        if inner and not is_custom and len(inner) >= len(results):
            for index, body in enumerate(inner[len(inner) - len(results) :]):
                if not results[index].type.type and (body.type.type or "").startswith("tensor("):
                    results[index] = Known(TensorType(body.type.type), computed=True)
        return results, self._remarks(node.domain, node.op_type) + verdict.problems

    def _subgraphs(
        self, node: Node, label: str, given: list[Known | None], use: NodeSpec, scope: _Scope
    ) -> Bodies:
        """Returns their outputs, if those become the node's."""
        is_control = node.qualified_name in control_flow.OPS
        types = control_flow.arguments(node, self._model.opsets.get(""), given) if is_control else []
        expected = [value.type if value else None for value in use.outputs]
        bodies = {}
        for attribute in node.raw_attributes:
            for graph in attribute.graphs:
                inside = replace(
                    scope,
                    place=scope.place._replace(level=scope.place.level + 1),
                    path=f"{label}/{attribute.name}/",
                    depth=scope.depth + 1,
                    dead=scope.dead or attribute.name == control_flow.dead_branch(node, given),
                )
                inputs = self._follower.inputs(graph, node, use, inside.place) if self._follower else {}
                outputs = bodies[attribute.name] = self._graph(graph, inside, inputs, {})
                if is_control:
                    returned = [value.type.type for value in outputs]
                    for problem in control_flow.problems(
                        node, attribute.name, graph, types, returned, expected
                    ):
                        self.problems.add(problem, node.op_type, label)
                    if len(returned) == len(expected):
                        expected = [one or other for one, other in zip(expected, returned, strict=True)]
        return bodies if is_control else {}

    def _call(
        self, function: Function, use: NodeSpec, given: list[Known | None], scope: _Scope
    ) -> tuple[list[Known], list[Problem]]:
        path, body = f"{functions.title(function)}/", function.body
        results = [Known(value or UNKNOWN, computed=True) for value in use.outputs]
        if path in scope.calls:
            return results, [Problem(rules.BROKEN_GRAPH, "The function calls itself.")]
        problems = list(functions.call_problems(function, use, self._model, nested=bool(scope.calls)))
        self.called.add(functions.key(function))
        given = [value and value._replace(opaque=False) for value in given]
        if (key := (path, use, tuple(given), scope.dead)) not in self._results:
            inputs = {v.name: given[i] if i < len(given) else None for i, v in enumerate(body.inputs)}
            outputs = {v.name: t for v, t in zip(body.outputs, use.outputs, strict=False) if t and t.type}
            arguments = {each.name: each for each in (*function.defaults, *use.attributes)}
            place = scope.place._replace(level=0, is_inlined=True)
            inside = _Scope(place, path, {}, arguments, (*scope.calls, path), scope.depth + 1, scope.dead)
            self._results[key] = self._graph(body, inside, inputs, outputs)
        for index, (declared, result) in enumerate(zip(use.outputs, self._results[key], strict=False)):
            results[index] = result._replace(constant=None, computed=True)
            if declared and not declared.type and result.opaque:
                message = (
                    f"The type of output {index} comes from a custom op, which ONNX Runtime does not see"
                    " when it infers a function's types, and the model does not declare it."
                )
                problems.append(Problem(rules.UNTYPED_VALUE, message))
        return results, problems


def _attributes(node: Node, scope: _Scope) -> tuple[NodeAttribute, ...]:
    """With the caller's values for references, and without subgraphs, which would be slow to compare."""
    found = []
    for attribute in node.raw_attributes:
        if not attribute.reference or not scope.calls:
            found.append(attribute._replace(graphs=()) if attribute.graphs else attribute)
        elif argument := scope.arguments.get(attribute.reference):
            found.append(argument._replace(name=attribute.name))
    return tuple(found)
