"""The walk of a model: it follows types and shapes from node to node, into subgraphs and called functions.

The walk judges nothing. It tells a `Visitor` what it finds, and `check`, `annotate`, `placement` and `diff`
are its visitors.
"""

import graphlib
from collections import ChainMap
from collections.abc import Hashable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from ortintrospect import limits
from ortintrospect._analysis import control_flow, size_tensors
from ortintrospect._analysis.control_flow import Subgraph
from ortintrospect._analysis.inference import Inferred, LoadedLibraries, Misfit, MisfitKind, NodeInference
from ortintrospect._analysis.values import (
    UNKNOWN,
    Known,
    NodeSpec,
    Values,
    cleaned,
    constant_output,
    contradict,
    merged,
)
from ortintrospect._model import Function, Graph, Model, Node, NodeAttribute, Weight, paused_gc
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import releases
from ortintrospect.errors import LimitError
from ortintrospect.schema import BUILTIN, Op, qualify
from ortintrospect.values import TensorType

_NOT_YET = Known(UNKNOWN, computed=True)  # a value whose node has not been visited, or that has none


@dataclass(frozen=True)
class Scope:
    """Where in a model a graph lies, and which values it can read."""

    model: Model
    release: int  # of ONNX Runtime
    values: MutableMapping[str, Known | None] = field(default_factory=dict)  # None: an input that is left out
    path: str = ""  # goes before a node's label
    level: int = 0  # of subgraphs, inside the main graph or a function
    depth: int = 0  # of subgraphs and calls together
    calls: tuple[Function, ...] = ()  # those that lead here, outermost first
    arguments: Mapping[str, NodeAttribute] = field(default_factory=dict)  # the attributes of the last call
    is_dead: bool = False  # It is in a branch that a constant condition rules out.

    @property
    def is_subgraph(self) -> bool:
        return self.level > 0

    @property
    def is_inlined(self) -> bool:
        """Whether it is a function's body, or inside one."""
        return bool(self.calls)

    @property
    def is_main(self) -> bool:
        return self.depth == 0

    @property
    def checker_sees_constants(self) -> bool:
        """Whether ONNX's checker sees Constants and sparse tensors before ORT makes initializers of them."""
        return self.is_subgraph and not self.is_inlined and self.release >= releases.CHECKS_NODES_AS_WRITTEN


class Contradiction(NamedTuple):
    """A value that the model declares otherwise than its node gives it."""

    name: str
    declared: TensorType
    inferred: TensorType


class Step(NamedTuple):
    """What the walk found at one node. A node with neither `inferred` nor `function` has an unknown op."""

    scope: Scope
    graph: Graph
    position: int  # of the node in its graph
    node: Node
    spec: NodeSpec
    given: Sequence[Known | None] = ()
    outputs: Sequence[Known] = ()  # as later nodes get them: inferred, and merged with the declarations
    inferred: Inferred | None = None  # for a node of a built-in or custom op, other than Constant
    function: Function | None = None  # for a call of one of the model's
    misfits: Sequence[Misfit] = ()
    subgraphs: Sequence[Subgraph] = ()  # of If, Loop or Scan
    contradictions: Sequence[Contradiction] = ()

    @property
    def label(self) -> str:
        """The node's name in reports, such as `loop/body/add`."""
        return self.scope.path + self.graph.label(self.position)

    @property
    def output_types(self) -> Values:
        """The types and shapes of `outputs`, with None for one that the node leaves out."""
        return tuple(
            [v.type if name else None for name, v in zip(self.node.outputs, self.outputs, strict=False)]
        )

    @property
    def is_recursive(self) -> bool:
        """Whether the node calls a function from inside that function. The walk does not follow it."""
        return any(self.function is each for each in self.scope.calls)


class Visitor:
    """The callbacks of a walk. A function's body is walked once for each different call."""

    def enter_graph(self, graph: Graph, scope: Scope) -> None:
        """Called before the graph's nodes. `scope.values` are those of the graphs around it."""

    def visit_cycle(self, graph: Graph) -> None:
        """Called for a graph whose nodes have no order. They are visited as the file has them."""

    def read_weight(self, name: str, weight: Weight) -> None:
        """Called each time that a node or a graph's output reads a tensor of the model."""

    def visit_node(self, step: Step) -> bool:
        """Called for a node, after its subgraphs and the function that it calls.

        Return True to allow the walk to pass over the node's repeats: the later built-in nodes of its graph
        that differ from it only in names, shapes of inputs, constants, and values of float attributes.
        """
        return False


class _DeclaredTypes(NamedTuple):
    """The types that a graph declares for its nodes' outputs, by name."""

    in_force: Mapping[str, TensorType]  # the one that ORT takes
    overruled: Mapping[str, Sequence[TensorType]]  # any others, unless the walk is `as_loaded`


class Walk:
    """Follows the values of a model through its nodes, in an order in which producers come first.

    With `libraries` it infers shapes, by onnx's inference and the ops' shape functions. Without them it
    infers only types, and the shapes are the declared ones.

    With `as_loaded`, values have the types that ORT gives them as it loads the model, and a declaration wins
    over a node that contradicts it. Otherwise they have what holds in a run, and a contradiction makes the
    value unknown, for either side may be the wrong one.
    """

    def __init__(
        self,
        model: Model,
        catalog: Catalog,
        visitor: Visitor,
        libraries: LoadedLibraries | None = None,
        *,
        as_loaded: bool = True,
    ) -> None:
        self._model, self._release, self._visitor = model, catalog.release, visitor
        self._follows_shapes, self._as_loaded = libraries is not None, as_loaded
        self._inference = NodeInference(catalog.release, libraries, as_loaded)
        # A function's nodes are inlined, so the model's imports decide for them too.
        self._op = cache(lambda domain, name: catalog.get(domain, name, model.opsets.get(domain)))
        self._type = cache(TensorType)  # A model repeats a few types many times.
        self._functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._returned: dict[Hashable, list[Known]] = {}
        self.input_names = {d for each in model.graph.inputs for d in each.shape or () if isinstance(d, str)}

    def op_of(self, node: Node) -> Op | None:
        return self._op(node.domain, node.op_type)

    def follow_calls(self) -> None:
        """Walk the main graph, and the body of each function that it calls."""
        with paused_gc():
            self._graph(self._model.graph, Scope(self._model, self._release), {}, {})

    def visit_each_graph(self) -> None:
        """Walk the main graph and each function's body once, called or not. No call is followed."""
        self._functions.clear()
        self.follow_calls()
        for function in self._model.functions:
            path = f"{function_title(function)}/"
            scope = Scope(self._model, self._release, path=path, depth=1, calls=(function,))
            self._graph(function.body, scope, {}, {})

    def _graph(
        self,
        graph: Graph,
        scope: Scope,
        inputs: Mapping[str, Known | None],
        outputs: Mapping[str, TensorType],
    ) -> list[Known]:
        """Walk a graph and return its outputs. `inputs` and `outputs` are what the node around it knows."""
        if scope.depth > limits.GRAPH_NESTING:
            raise LimitError(
                f"{self._model.name} nests graphs and calls deeper than the limit of {limits.GRAPH_NESTING}.",
                "Inline some of its functions.",
            )
        self._visitor.enter_graph(graph, scope)
        own = {**self._given_values(graph), **inputs, "": None}
        if (
            scope.values or graph.nodes_with_subgraphs
        ):  # A name is taken even before the node that defines it.
            own = {**dict.fromkeys(graph.producers, _NOT_YET), **own}
        scope = replace(scope, values=ChainMap(own, scope.values) if scope.values else own)
        self._nodes(graph, scope, self._declarations(graph, outputs))
        names = [value.name for value in graph.outputs]
        is_function = scope.is_inlined and not scope.is_subgraph
        found = map(scope.values.get, names) if is_function else self._read(names, scope)
        return [value or _NOT_YET for value in found]

    def _given_values(self, graph: Graph) -> dict[str, Known | None]:
        """Give the graph's inputs and initializers. One that an input can override is no constant."""
        values: dict[str, Known | None] = {v.name: Known(self._type(v.type, v.shape)) for v in graph.inputs}
        overridable = overridable_names(self._model, graph)
        for weight in graph.weights:
            if weight.name not in overridable:
                values[weight.name] = Known(self._type(weight.type, weight.shape), weight, weight=weight)
        return values

    def _declarations(self, graph: Graph, outputs: Mapping[str, TensorType]) -> _DeclaredTypes:
        typed = [value for value in (*graph.values, *reversed(graph.outputs)) if value.type]
        in_force = {value.name: self._type(value.type, value.shape) for value in typed}
        overruled: dict[str, list[TensorType]] = {}
        for value in () if self._as_loaded or len(in_force) == len(typed) else typed:
            if (declared := self._type(value.type, value.shape)) is not in_force[value.name]:
                overruled.setdefault(value.name, []).append(declared)
        in_force.update(outputs)
        return _DeclaredTypes(in_force, overruled)

    def _nodes(self, graph: Graph, scope: Scope, declarations: _DeclaredTypes) -> None:
        """Visit a graph's nodes, and add their outputs to the scope. Large models spend their time here."""
        if (order := producers_first(graph)) is None:
            self._visitor.visit_cycle(graph)
        nodes, values, holders, declared = (
            graph.nodes,
            scope.values,
            graph.nodes_with_subgraphs,
            declarations.in_force,
        )
        repeats: dict[Hashable, Sequence[Known]] = {}
        for position in order or range(len(nodes)):
            node = nodes[position]
            if not node.inputs and not node.outputs and not node.is_constant and not scope.is_subgraph:
                continue  # ORT drops it.
            given = [] if node.is_constant else self._read(node.inputs, scope)
            key = None if self._follows_shapes or position in holders else _repeat_key(node, given, declared)
            if (outputs := repeats.get(key)) is None:
                step = self._step(graph, position, scope, given, declarations)
                outputs, op = step.outputs, step.inferred and step.inferred.op
                if self._visitor.visit_node(step) and key and op and op.origin == BUILTIN:
                    repeats[key] = outputs
            for name, output in zip(node.outputs, outputs, strict=False):
                if name:
                    values[name] = output

    def _read(self, names: Sequence[str], scope: Scope) -> list[Known | None]:
        given = []
        for name in names:
            given.append(value := scope.values.get(name, _NOT_YET))
            if value and value.weight:
                self._visitor.read_weight(name, value.weight)
        return given

    def _step(
        self,
        graph: Graph,
        position: int,
        scope: Scope,
        given: Sequence[Known | None],
        declarations: _DeclaredTypes,
    ) -> Step:
        """Work out all that is known at one node."""
        node = graph.nodes[position]
        inputs = tuple([value and value.type for value in given])
        if self._follows_shapes:
            inputs = tuple([value and cleaned(value) for value in inputs])
        declared = tuple([declarations.in_force.get(n, UNKNOWN) if n else None for n in node.outputs])
        step = Step(scope, graph, position, node, NodeSpec(inputs, declared, _attributes(node, scope)), given)
        if node.is_constant:
            step = step._replace(outputs=[constant_output(step.spec.attributes)])
            # ORT makes an initializer of it, whose type replaces a declared one.
            return step if self._as_loaded else self._with_declarations(step, declarations)
        if position in graph.nodes_with_subgraphs:
            step = step._replace(subgraphs=self._subgraphs(step))
        if op := self.op_of(node):
            step = self._with_declarations(self._with_op(step, op), declarations)
            return self._with_sizes(step) if self._follows_shapes and _is_sound_standard_op(step) else step
        step = step._replace(outputs=[_NOT_YET] * len(declared))
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            step = self._with_call(step._replace(function=function), function)
        return self._with_declarations(step, declarations)

    def _with_op(self, step: Step, op: Op) -> Step:
        spec, given, is_custom = step.spec, step.given, op.origin != BUILTIN
        if op.source or self._follows_shapes:
            # ORT may not fold the sizes that the walk has computed, so a constructor cannot count on them.
            constants = tuple([v.constant if v and not (is_custom and v.computed) else None for v in given])
            computed = tuple([index for index, value in enumerate(given) if value and value.computed])
            spec = NodeSpec(spec.inputs, spec.outputs, spec.attributes, constants, computed)
        is_declared = self._as_loaded and not is_custom and _have_shapes(spec.outputs)
        wants_shapes = self._follows_shapes and not is_declared
        inferred = self._inference.shapes(op, spec) if wants_shapes else self._inference.types(op, spec)
        types = inferred.outputs
        if step.subgraphs and not is_custom and not inferred.misfits:
            types = control_flow.outputs(step.node, spec, step.subgraphs, self._model.opsets.get(""))
        elif wants_shapes and not is_custom and not op.domain and not inferred.misfits:
            types = size_tensors.with_shape_from_input(op.name, spec, given, types)
        outputs = [Known(value, None, True, is_custom) for value in types]
        for index, source in enumerate(inferred.sources):
            if source is not None and (value := given[source]) and value.from_custom_op:
                outputs[index] = outputs[index]._replace(from_custom_op=True)
        return step._replace(spec=spec, outputs=outputs, inferred=inferred, misfits=inferred.misfits)

    def _with_sizes(self, step: Step) -> Step:
        """Add the items of the node's first output, if that is a list of sizes."""
        first = size_tensors.with_items(step.node.op_type, step.spec, step.given, step.outputs[0])
        return step if first is step.outputs[0] else step._replace(outputs=[first, *step.outputs[1:]])

    def _subgraphs(self, step: Step) -> list[Subgraph]:
        """Walk the node's subgraphs. Returns them if the node is If, Loop or Scan."""
        node, scope, found = step.node, step.scope, []
        arguments = control_flow.arguments(node, step.spec, self._model.opsets.get(""))
        dead_branch = control_flow.dead_branch(node, step.given)
        for attribute in node.raw_attributes:
            for graph in attribute.graphs:
                inside = replace(
                    scope,
                    path=f"{step.label}/{attribute.name}/",
                    level=scope.level + 1,
                    depth=scope.depth + 1,
                    is_dead=scope.is_dead or attribute.name == dead_branch,
                )
                outputs = self._graph(graph, inside, self._formal_inputs(graph, inside, arguments), {})
                found.append(Subgraph(attribute.name, graph, arguments, [value.type for value in outputs]))
        return found if node.qualified_name in control_flow.OPS else []

    def _formal_inputs(self, graph: Graph, scope: Scope, arguments: Sequence[TensorType]) -> dict[str, Known]:
        if len(arguments) != len(graph.inputs):
            return {}
        found = {}
        for formal, argument in zip(graph.inputs, arguments, strict=True):
            declared = _as_stated(TensorType(formal.type, formal.shape), scope)
            if contradict(declared, argument):
                found[formal.name] = Known(declared if self._as_loaded else UNKNOWN)
            else:
                found[formal.name] = Known(merged(declared, argument, self.input_names))
        return found

    def _with_call(self, step: Step, function: Function) -> Step:
        """Walk the function's body, unless an equal call has done so."""
        if step.is_recursive:
            return step
        scope, spec, body = step.scope, step.spec, function.body
        given = [value and value._replace(from_custom_op=False) for value in step.given]
        if (key := (id(function), spec, tuple(given), scope.is_dead)) not in self._returned:
            inputs = {v.name: given[i] if i < len(given) else None for i, v in enumerate(body.inputs)}
            named = zip(body.outputs, spec.outputs if self._as_loaded else (), strict=False)
            declared = {formal.name: value for formal, value in named if value and value.type}
            inside = replace(
                scope,
                values={},
                path=f"{function_title(function)}/",
                level=0,
                depth=scope.depth + 1,
                calls=(*scope.calls, function),
                arguments={each.name: each for each in (*function.defaults, *spec.attributes)},
            )
            self._returned[key] = self._graph(body, inside, inputs, declared)
        misfits = []
        if len(spec.inputs) > len(body.inputs):
            misfits.append(Misfit(MisfitKind.WRONG_COUNT, "input"))
        if len(spec.outputs) > len(body.outputs):
            misfits.append(Misfit(MisfitKind.WRONG_COUNT, "output"))
        outputs = list(step.outputs)
        for index, value in enumerate(self._returned[key][: len(outputs)]):
            outputs[index] = value._replace(
                type=UNKNOWN if misfits else value.type, constant=None, computed=True
            )
        return step._replace(outputs=outputs, misfits=misfits)

    def _with_declarations(self, step: Step, declarations: _DeclaredTypes) -> Step:
        """Merge what the model declares into the node's outputs, and note where the two contradict."""
        outputs, contradictions = list(step.outputs), []
        for index, (name, output) in enumerate(zip(step.node.outputs, step.outputs, strict=False)):
            if not name or name not in declarations.in_force:
                continue
            value = output.type
            for written in (*declarations.overruled.get(name, ()), declarations.in_force[name]):
                declared = _as_stated(written, step.scope) if self._follows_shapes else written
                if contradict(declared, value):
                    contradictions.append(Contradiction(name, declared, value))
                    value = declared if self._as_loaded else UNKNOWN
                    break
                value = declared if value.shape is None else merged(declared, value, self.input_names)
            outputs[index] = output._replace(type=value)
        return step._replace(outputs=outputs, contradictions=contradictions)


def function_title(function: Function) -> str:
    name = qualify(function.domain, function.name)
    return f"{name}:{function.overload}" if function.overload else name


def overridable_names(model: Model, graph: Graph) -> set[str]:
    """Give the names under which an initializer is only the default of one of the graph's inputs."""
    return {value.name for value in graph.inputs} if model.ir_version >= 4 else set()


def producers_first(graph: Graph) -> Sequence[int] | None:
    """Order the nodes' indices so that each follows what it reads. Returns None if there is a cycle.

    The file's order is kept if it will do.
    """
    if _is_sorted(graph):
        return range(len(graph.nodes))
    try:
        constants = [index for index, node in enumerate(graph.nodes) if node.is_constant]
        return [*constants, *graphlib.TopologicalSorter(dependencies(graph)).static_order()]
    except graphlib.CycleError:
        return None


def _is_sorted(graph: Graph) -> bool:
    producers, holders = graph.producers, graph.nodes_with_subgraphs
    for index, node in enumerate(graph.nodes):
        for name in node.reads if index in holders else node.inputs:
            if producers.get(name, -1) >= index:
                return False
    return True


def dependencies(graph: Graph) -> dict[int, set[int]]:
    """Map each node's index to those of the nodes that it or its subgraphs read. Constants are left out."""
    nodes = {index: node for index, node in enumerate(graph.nodes) if not node.is_constant}
    producers = {name: index for index, node in nodes.items() for name in node.outputs if name}
    return {i: {producers[name] for name in node.reads if name in producers} for i, node in nodes.items()}


def _repeat_key(node: Node, given: Sequence[Known | None], declared: Mapping[str, TensorType]) -> Hashable:
    """Give a key that is equal for a node and its repeats. Equal declarations are one object."""
    key: list[Hashable] = [node.domain, node.op_type, len(given)]
    for value in given:
        key.append(value and (value.type.type, value.from_custom_op))
    for name in node.outputs:
        key.append(id(declared.get(name)) if name else None)
    for each in node.raw_attributes:
        key.append(each.name if each.type == "float" and not (each.reference or each.stray_types) else each)
    return tuple(key)


def _attributes(node: Node, scope: Scope) -> tuple[NodeAttribute, ...]:
    """Give the node's attributes, with the caller's values for references.

    Subgraphs are dropped, because they would be slow to compare.
    """
    found = []
    for attribute in node.raw_attributes:
        if not attribute.reference or not scope.is_inlined:
            found.append(attribute._replace(graphs=()) if attribute.graphs else attribute)
        elif argument := scope.arguments.get(attribute.reference):
            found.append(argument._replace(name=attribute.name))
    return tuple(found)


def _as_stated(declared: TensorType, scope: Scope) -> TensorType:
    """Give what a declaration says beyond its own graph. In a function, a name holds only within one call."""
    if declared.shape and scope.is_inlined:
        shape = tuple([None if isinstance(dim, str) else dim for dim in declared.shape])
        declared = TensorType(declared.type, shape)
    return cleaned(declared)


def _have_shapes(values: Values) -> bool:
    return all(value is None or value.shape is not None for value in values)


def _is_sound_standard_op(step: Step) -> bool:
    """Whether the node fits a built-in op of the default domain, and has an output."""
    op = step.inferred and step.inferred.op
    return bool(op and op.origin == BUILTIN and not op.domain and not step.misfits and step.outputs)
