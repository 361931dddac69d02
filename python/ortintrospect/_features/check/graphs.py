"""The faults of one graph that need no op's schema: in its wiring, its declarations and its attributes.

ORT gives subgraphs to ONNX's checker, which is stricter than ORT is with the main graph. So much depends on
the scope.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ortintrospect._analysis import Scope, dependencies
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import DEEPEST_MESSAGE, Graph, Node, NodeAttribute, ValueInfo, Weight
from ortintrospect._semantics import releases
from ortintrospect.values import TensorType

_CONSTANTS = {
    "value": "tensor", "sparse_value": "sparse_tensor", "value_float": "float", "value_floats": "floats",
    "value_int": "int", "value_ints": "ints", "value_string": "string", "value_strings": "strings",
}  # fmt: skip
_TOO_DEEP = DEEPEST_MESSAGE // 3  # A subgraph is a message in an attribute in a node.

_Located = tuple[Problem, int | None]  # with its node's index


def graph_problems(graph: Graph, scope: Scope) -> Iterator[_Located]:
    """Find a graph's own faults. `scope.values` are those of the graphs around it."""
    yield from _duplicates(graph, scope)
    yield from _undefined(graph, scope)
    if scope.model.format == "onnx":  # ORT has accepted the graphs of a .ort file, and rewritten them.
        yield from ((problem, None) for problem in _declarations(graph, scope))
        yield from _malformed_nodes(graph, scope)
        if not scope.is_main:
            yield from _early_reads(graph, scope)
        yield from _redefinitions(graph, scope)
    if scope.is_subgraph:
        yield from ((problem, None) for problem in _outer_declarations(graph, scope))


def broken(message: str, *, sure: bool = True) -> Problem:
    return Problem(rules.BROKEN_GRAPH, message, sure=sure)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, number in Counter(names).items() if number > 1]


# The wiring.


def _has_unique_names(graph: Graph) -> bool:
    nodes = [node.name for node in graph.nodes if node.name]
    values = [name for node in graph.nodes for name in node.outputs if name]
    return (
        len(set(nodes)) == len(nodes)
        and len(graph.producers) == len(values)
        and graph.given_names.isdisjoint(values)
    )


def _duplicates(graph: Graph, scope: Scope) -> Iterator[_Located]:
    """Find the names of nodes and of values that are used twice."""
    if _has_unique_names(graph):
        return
    defined = set(graph.given_names)
    replaceable = set(defined)  # In the main graph, ORT lets a Constant replace these and other Constants.
    names = Counter(node.name for node in graph.nodes if node.name and not node.is_constant)
    for index, node in enumerate(graph.nodes):
        if names[node.name] > 1:
            yield broken(f"{names.pop(node.name)} nodes have the same name."), index
        for name in filter(None, node.outputs):
            if name in defined:
                may_replace = node.is_constant and scope.is_main and name in replaceable
                yield broken(f"The value {name} is defined twice.", sure=not may_replace), index
            elif node.is_constant:
                replaceable.add(name)
            defined.add(name)


def _undefined(graph: Graph, scope: Scope) -> Iterator[_Located]:
    """Find the inputs of nodes, and the outputs of the graph, that nothing defines."""
    producers, given = graph.producers, graph.given_names
    for index, node in enumerate(graph.nodes):
        for name in node.inputs:
            if name in producers or name in given or not name or name in scope.values:
                continue
            if node.is_constant and scope.is_main:
                continue
            may_capture = scope.is_inlined and scope.model.graph.defines(name)
            yield broken(f"Nothing defines the input {name}.", sure=not may_capture), index
    for name in (value.name for value in graph.outputs):
        if not name:
            yield broken(f"An output of the graph {graph.name} has no name."), None
        elif not graph.defines(name) and name not in scope.values:
            yield broken(f"Nothing defines the output {name} of the graph {graph.name}."), None
        elif not graph.defines(name) and scope.model.format == "onnx":
            message = f"The graph {graph.name} returns {name}, which is a value of a graph around it."
            yield Problem(rules.BROKEN_GRAPH, message, "Pass the value through an Identity node."), None


def _early_reads(graph: Graph, scope: Scope) -> Iterator[_Located]:
    """Find the values that are read before their node. ORT sorts the nodes of the main graph only."""
    for index, node in enumerate(graph.nodes):
        for name in node.reads:
            if (later := graph.producers.get(name, -1)) > index:
                message = f"The value {name} is read before the node that defines it."
                remedy = "Sort the nodes. Only those of the main graph may come in any order."
                is_seen = (
                    scope.checker_sees_constants or scope.is_inlined or not graph.nodes[later].is_constant
                )
                yield (
                    Problem(rules.BROKEN_GRAPH, message, remedy, is_seen and name not in scope.values),
                    index,
                )


def _redefinitions(graph: Graph, scope: Scope) -> Iterator[_Located]:
    """Find the outer values that a subgraph defines again. It may, if ORT comes to the outer one later."""
    if not graph.nodes_with_subgraphs:
        return
    given, turns = graph.given_names, _turns_in_ort(graph)
    for index, holder in graph.nodes_with_subgraphs.items():
        for inner in _inner_nodes(holder):
            for name in filter(None, inner.outputs):
                other = graph.producers.get(name, index)
                is_earlier = name in given or turns.get(other, -1) < turns.get(index, -1)
                if is_earlier or (other < index and not scope.is_main):
                    message = f"A subgraph defines {name}, which a graph around it has defined already."
                    is_seen = scope.release >= releases.CHECKS_NODES_AS_WRITTEN or not inner.is_constant
                    sure = is_seen and (not scope.is_inlined or (name in holder.reads and name not in given))
                    yield Problem(rules.BROKEN_GRAPH, message, "Rename one of the two values.", sure), index


def _inner_nodes(node: Node) -> Iterator[Node]:
    for attribute in node.raw_attributes:
        for graph in attribute.graphs:
            yield from (inner for each in graph.all_graphs() for inner in each.nodes)


def _turns_in_ort(graph: Graph) -> dict[int, int]:
    """Map each node's index to its turn when ORT checks the graph. A Constant has none.

    The nodes that need no other come first. Then it goes depth first from the last of those that none needs.
    """
    needs = dependencies(graph)
    turns = {index: turn for turn, index in enumerate(index for index in needs if not needs[index])}
    needed = {index for indices in needs.values() for index in indices}
    waiting, seen = [index for index in needs if index not in needed], set(turns)
    while waiting:
        if (index := waiting[-1]) in seen:
            turns.setdefault(waiting.pop(), len(turns))
        else:
            seen.add(index)
            waiting += sorted(needs[index] - seen)
    return turns


# The declarations.


def _outer_declarations(graph: Graph, scope: Scope) -> Iterator[Problem]:
    """Find the outer values that a subgraph declares with another type than they have."""
    declared = {value.name: value.type for value in graph.values}
    for name in graph.outer_names:
        actual = known.type.type if (known := scope.values.get(name)) else None
        if actual and declared.get(name) not in (None, actual):
            message = f"The graph {graph.name} declares {name} as {declared[name]}, and it is {actual}."
            is_read = any(name in node.inputs for node in graph.nodes)
            yield Problem(rules.WRONG_TYPE, message, f"Declare it as {actual}, or not at all.", is_read)


def _declarations(graph: Graph, scope: Scope) -> Iterator[Problem]:
    """Check the names and types of the graph's inputs, outputs and initializers."""
    if scope.is_inlined and not scope.is_subgraph:  # A function declares only names.
        return
    weights = {weight.name: weight for weight in graph.weights}
    for name in repeated(value.name for value in graph.inputs):
        if scope.is_subgraph or name not in weights:
            yield broken(f"The graph {graph.name} has the input {name} twice.")
    if scope.level == _TOO_DEEP:
        message = f"Subgraphs are nested {_TOO_DEEP} deep, which is more than protobuf parses."
        yield Problem(rules.BROKEN_GRAPH, message, "Nest them less deeply.")
    if scope.is_subgraph and not graph.name:
        yield broken("A subgraph has no name.")
    if not scope.is_inlined and not all(value.name for value in graph.inputs):
        yield broken(f"An input of the graph {graph.name} has no name.", sure=scope.is_subgraph)
    if scope.is_subgraph and not scope.is_inlined and "" in weights:
        yield broken(f"An initializer of the graph {graph.name} has no name.")
    yield from _types(graph, scope)
    yield from _initializers(graph, scope)
    for value in graph.inputs:
        if (weight := weights.get(value.name)) and not _describes(value, weight):
            declared, held = TensorType(value.type, value.shape), TensorType(weight.type, weight.shape)
            message = f"The input {value.name} is declared as {declared}, and its initializer is {held}."
            yield Problem(rules.WRONG_TYPE, message, "Correct the input's declared type.")


def _types(graph: Graph, scope: Scope) -> Iterator[Problem]:
    """Find the values without a valid type.

    ORT takes a value's type from the first that has one: input, initializer, output, value_info.
    """
    remedy = "Declare the value with an element type, such as float."
    others = [value for value in graph.values if _is_damaged(value)]
    if others:  # It does not look at those that no node has.
        used = {name for node in graph.nodes for name in (*node.inputs, *node.outputs)}
        others = [value for value in others if value.name in used]
    candidates = (*graph.inputs, *graph.outputs, *others)
    if all(value.type and not _is_damaged(value) for value in candidates):
        return
    typed = {weight.name for weight in graph.weights} - {value.name for value in graph.inputs}
    typed.update(name for node in graph.nodes if node.is_constant for name in node.outputs)
    for value in candidates:
        if _is_damaged(value) and value.name not in typed:
            message = f"The type of {value.name} has no valid element type."
            sure = value.lacks_element or scope.release <= releases.NEWEST
            yield Problem(rules.UNTYPED_VALUE, message, remedy, sure)
        if value.type or value.lacks_element:
            typed.add(value.name)
    typed.update((value.name for value in graph.values if value.type), (each.name for each in graph.weights))
    for value in graph.inputs:
        if scope.is_main and value.name not in typed:
            yield Problem(rules.UNTYPED_VALUE, f"The input {value.name} has no type.", remedy)


def _is_damaged(value: ValueInfo) -> bool:
    return value.lacks_element or "unknown:" in (value.type or "")


def _initializers(graph: Graph, scope: Scope) -> Iterator[Problem]:
    sparse = set(repeated(weight.name for weight in graph.weights if weight.parts))
    twice = repeated([weight.name for weight in graph.weights])
    first = {weight.name: weight for weight in reversed(graph.weights)} if twice else {}
    last = {weight.name: weight for weight in graph.weights} if twice else {}
    for name in twice:
        message = f"The graph {graph.name} has the initializer {name} twice."
        # ORT takes the type from one, and the data from the other.
        differs = (first[name].type, first[name].shape) != (last[name].type, last[name].shape)
        yield broken(message, sure=scope.is_subgraph or name in sparse or differs)
    if any(weight.parts and not weight.name for weight in graph.weights):
        # ORT refuses a name that is absent, and takes an empty one. The reader does not tell them apart.
        yield broken(f"A sparse initializer of the graph {graph.name} has no name.", sure=scope.is_subgraph)
    if (version := scope.model.ir_version) < 4:
        known = {value.name for value in graph.inputs}
        if scope.is_main:  # ORT itself is content if anything here names it.
            known.update((n for node in graph.nodes for n in node.inputs), (v.name for v in graph.outputs))
        for name in (weight.name for weight in graph.weights if weight.name not in known):
            message = f"The initializer {name} is not an input, as IR version {version} demands."
            yield Problem(rules.BROKEN_GRAPH, message, "Raise the model's IR version to 4 or more.")


def _describes(value: ValueInfo, weight: Weight) -> bool:
    """Whether an input's declaration fits the initializer of the same name."""
    if value.type and value.type != weight.type:
        return False
    if value.shape is None:
        return True
    pairs = zip(value.shape, weight.shape, strict=False)
    return len(value.shape) == len(weight.shape) and all(a == b for a, b in pairs if isinstance(a, int))


# The nodes and their attributes.


def _malformed_nodes(graph: Graph, scope: Scope) -> Iterator[_Located]:
    """Find the nodes that break the format's own rules, whatever their op."""
    repeats_are_seen = scope.is_subgraph or (
        scope.is_main and scope.release >= releases.CHECKS_NODES_AS_WRITTEN
    )
    for index, node in enumerate(graph.nodes):
        if node.has_alias and scope.is_subgraph:
            message = "In a subgraph, the domain ai.onnx must be written as an empty string."
            yield broken(message, sure=scope.checker_sees_constants or not node.is_constant), index
        if node.is_constant:
            yield from ((problem, index) for problem in _constant_outputs(node, scope))
            if not scope.checker_sees_constants:
                continue
        attributes = node.raw_attributes
        if len(attributes) > 1 and len({attribute.name for attribute in attributes}) < len(attributes):
            yield broken("An attribute is given twice.", sure=repeats_are_seen), index
        for attribute in attributes:
            if fault := _attribute_fault(node, attribute, scope):
                remedy = "Correct the attribute, or export the model again."
                yield Problem(rules.INVALID_ATTRIBUTE, fault, remedy), index


def _attribute_fault(node: Node, attribute: NodeAttribute, scope: Scope) -> str | None:
    name = attribute.name
    if attribute.reference and scope.is_inlined:  # The caller's attribute takes its place.
        return None
    if not name:
        return "An attribute has no name."
    if attribute.type == "undefined":
        return f"The attribute {name} has no type."
    if attribute.stray_types:
        return f"The attribute {name} has the type {attribute.type}, and holds {attribute.stray_types[0]}."
    if attribute.reference and scope.is_subgraph and (attribute.held is not None or attribute.graphs):
        return f"The attribute {name} has both a value and a reference."
    is_empty = attribute.type in ("graph", "tensor") and not attribute.graphs and not attribute.weights
    if is_empty and not node.domain and not node.is_constant:
        return f"The attribute {name} holds no {attribute.type}."
    return None


def _constant_outputs(node: Node, scope: Scope) -> Iterator[Problem]:
    if len(node.outputs) != 1:
        sure = (
            not node.outputs
            or scope.checker_sees_constants
            or scope.release >= releases.CONSTANT_HAS_ONE_OUTPUT
        )
        yield Problem(rules.WRONG_ARITY, f"A Constant has one output, not {len(node.outputs)}.", sure=sure)


def constant_problems(attributes: Sequence[NodeAttribute], scope: Scope) -> Iterator[Problem]:
    """Check a Constant's value. ORT reads the first attribute, whatever its name.

    Outside the main graph, ONNX's checker looks at the name too.
    """
    if not attributes:
        yield Problem(rules.MISSING_ATTRIBUTE, "The Constant has no value.")
        return
    name, kind = attributes[0].name, attributes[0].type
    if kind not in _CONSTANTS.values():
        yield Problem(rules.INVALID_ATTRIBUTE, f"A Constant cannot have a value of the type {kind}.")
    elif kind.endswith("tensor") and not attributes[0].weights:
        yield Problem(rules.INVALID_ATTRIBUTE, "The Constant's attribute holds no tensor.", "Give it one.")
    elif (scope.checker_sees_constants or scope.is_inlined) and _CONSTANTS.get(name) != kind:
        yield Problem(rules.INVALID_ATTRIBUTE, f"A Constant has no attribute {name} of the type {kind}.")
