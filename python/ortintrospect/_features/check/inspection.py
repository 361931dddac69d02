"""The static check of a model's graphs: a visitor of the walk that hands each part to the checks for it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ortintrospect._analysis import Scope, Step, Visitor, Walk, overridable_names
from ortintrospect._features.check import calls, contexts, graphs, tensors
from ortintrospect._features.check.nodes import NodeChecks
from ortintrospect._features.check.op_code import Omissions, OpCode
from ortintrospect._lint import Problem, Problems, UnknownOps, check_rules as rules, foreign_runners
from ortintrospect._model import Graph, Model, Node, Weight
from ortintrospect._runtime import Catalog
from ortintrospect.schema import BUILTIN, Op

# These arise only when kernels are made, after ORT has dropped the branches that a constant rules out.
_LATE_FOR_BUILTIN = (rules.NO_KERNEL,)
_LATE_FOR_CUSTOM = (rules.NO_KERNEL, rules.MISSING_ATTRIBUTE, rules.INVALID_ATTRIBUTE, rules.NODE_REFUSED)


class GraphInspection(Visitor):
    """Collects the problems of one model's graphs and nodes, and counts what it has seen.

    `providers` are in order of preference. Without `code` and `omissions`, no code of a library runs.
    """

    def __init__(
        self,
        model: Model,
        catalog: Catalog,
        providers: Sequence[str],
        code: OpCode | None = None,
        omissions: Omissions | None = None,
    ) -> None:
        self._model, self._catalog, self._code = model, catalog, code
        self._providers = providers
        self._has_external_data = bool(model.external_data)
        self._tensors = tensors.TensorChecks(model, catalog.release)
        self.node_checks = NodeChecks(model, catalog, providers, code, omissions)
        self.unknown_ops = UnknownOps(model, catalog)
        self.problems = Problems()
        self.nodes = 0
        self.used: Counter[tuple[str, str]] = Counter()  # the nodes of each custom op
        self.builtin_domains: set[str] = set()  # those in which the model uses one of ORT's own ops
        self.compilers: set[str] = set()  # the providers that have compiled its EPContext nodes
        self.called: set[int] = set()  # the `id` of each function that is called

    def walk(self) -> None:
        # Shapes cost the import of onnx, and only a custom op's shape function has a use for them.
        ops = (op for library in self._catalog.libraries for op in library.ops)
        needs_shapes = any(op.source and op.has_shape_function and self._model.uses(op) for op in ops)
        libraries = self._code.libraries if self._code and needs_shapes else None
        Walk(self._model, self._catalog, self, libraries).follow_calls()

    def definition_problems(self) -> Iterator[Problem]:
        """Check the functions and tensors that the model defines. The walk has shown which are used."""
        yield from calls.function_problems(self._model, self._catalog, self.called)
        yield from self._tensors.problems()

    def enter_graph(self, graph: Graph, scope: Scope) -> None:
        self.nodes += len(graph.nodes)
        for problem, index in graphs.graph_problems(graph, scope):
            self.problems.add(problem, node=None if index is None else scope.path + graph.label(index))
        overridable = overridable_names(self._model, graph)
        for weight in graph.weights:
            self._tensors.hold(weight.name, weight, scope)
            if weight.name in overridable:
                self._tensors.load(weight.name, weight)

    def visit_cycle(self, graph: Graph) -> None:
        self.problems.add(graphs.broken(f"The graph {graph.name} has a cycle."))

    def read_weight(self, name: str, weight: Weight) -> None:
        self._tensors.load(name, weight)

    def visit_node(self, step: Step) -> bool:
        node, op = step.node, step.inferred.op if step.inferred else None
        if node.is_constant:
            self._add(graphs.constant_problems(step.spec.attributes, step.scope), node.op_type, step)
            if (weight := step.outputs[0].weight) and node.outputs:
                self._tensors.hold(node.outputs[0], weight, step.scope)
            return False
        self._add(calls.subgraph_problems(step), node.op_type, step)
        with_tensors = [attribute for attribute in step.spec.attributes if attribute.weights]
        for attribute in with_tensors:
            self._tensors.attach(step.label, attribute, op)
        if op:
            return self._visit_op(op, step) and not with_tensors
        if step.function:
            self.called.add(id(step.function))
            self._add(calls.call_problems(step, step.function), node.qualified_name, step)
        else:
            self._add([self._unknown_op(node)], node.qualified_name, step)
        return False

    def _unknown_op(self, node: Node) -> Problem:
        problem = self.unknown_ops.problem(node)
        attributes = frozenset(each.name for each in node.raw_attributes)
        if runners := foreign_runners(node.domain, node.op_type, self._providers, attributes):
            return replace(problem, sure=False, unknown_providers=runners)
        return problem

    def _visit_op(self, op: Op, step: Step) -> bool:
        """Check a node of a built-in or custom op. Returns whether its repeats are sure to be sound."""
        if op.origin == BUILTIN:
            self.builtin_domains.add(op.domain)
        else:
            self.used[op.domain, op.name] += 1
        problems = list(self.node_checks.problems(step))
        if depends_on_constants := self._has_external_data and tensors.reads_constants(op):
            problems += tensors.unreadable_by_inference(op, step)
        if is_compiled := op.qualified_name == contexts.OP and op.origin == BUILTIN:
            self.compilers.add(contexts.compiler_of(step.node))
            own = list(contexts.context_problems(step.node, self._model, self._providers))
            lacks_provider = any(each.rule is rules.NO_KERNEL for each in own)
            problems = [
                each for each in problems if not (lacks_provider and each.rule is rules.NO_KERNEL)
            ] + own
        if step.scope.is_dead:
            late = _LATE_FOR_BUILTIN if op.origin == BUILTIN else _LATE_FOR_CUSTOM
            problems = [replace(each, sure=False) if each.rule in late else each for each in problems]
        self._add(problems, step.node.qualified_name, step)
        return not problems and not depends_on_constants and not is_compiled

    def _add(self, problems: Iterable[Problem], op: str, step: Step) -> None:
        for problem in problems:
            self.problems.add(problem, op, step.label)
