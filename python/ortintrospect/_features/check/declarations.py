"""How a graph declares its inputs, outputs and initializers, and a node its attributes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import DEEPEST_MESSAGE, Graph, Model, Node, NodeAttribute, ValueInfo, Weight
from ortintrospect._semantics import releases
from ortintrospect.values import TensorType

_CONSTANTS = {
    "value": "tensor", "sparse_value": "sparse_tensor", "value_float": "float", "value_floats": "floats",
    "value_int": "int", "value_ints": "ints", "value_string": "string", "value_strings": "strings",
}  # fmt: skip
_TOO_DEEP = DEEPEST_MESSAGE // 3  # A subgraph is a message in an attribute in a node.


class GraphPlace(NamedTuple):
    """Where a graph is. ORT gives subgraphs to ONNX's checker, which is stricter than its own."""

    model: Model
    release: int
    level: int = 0  # of subgraphs, inside the main graph or a function
    is_inlined: bool = False  # It is a function's body, or inside one.

    @property
    def is_subgraph(self) -> bool:
        return self.level > 0

    @property
    def is_main(self) -> bool:
        return not self.is_subgraph and not self.is_inlined

    @property
    def sees_constants(self) -> bool:
        """Whether the checker sees Constants and sparse tensors before ORT makes initializers of them."""
        return self.is_subgraph and not self.is_inlined and self.release >= releases.CHECKS_NODES_AS_WRITTEN


def broken(message: str, *, sure: bool = True) -> Problem:
    return Problem(rules.BROKEN_GRAPH, message, sure=sure)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, number in Counter(names).items() if number > 1]


def of_graph(graph: Graph, place: GraphPlace) -> Iterator[Problem]:
    if place.is_inlined and not place.is_subgraph:  # A function declares only names.
        return
    weights = {weight.name: weight for weight in graph.weights}
    for name in repeated(value.name for value in graph.inputs):
        if place.is_subgraph or name not in weights:
            yield broken(f"The graph {graph.name} has the input {name} twice.")
    if place.level == _TOO_DEEP:
        yield broken(f"Subgraphs are nested {_TOO_DEEP} deep, which is more than protobuf parses.")
    if place.is_subgraph and not graph.name:
        yield broken("A subgraph has no name.")
    if not place.is_inlined and not all(value.name for value in graph.inputs):
        yield broken(f"An input of the graph {graph.name} has no name.", sure=place.is_subgraph)
    if place.is_subgraph and not place.is_inlined and "" in weights:
        yield broken(f"An initializer of the graph {graph.name} has no name.")
    yield from _types(graph, place)
    yield from _initializers(graph, place)
    for value in graph.inputs:
        if (weight := weights.get(value.name)) and not _describes(value, weight):
            declared, held = TensorType(value.type, value.shape), TensorType(weight.type, weight.shape)
            message = f"The input {value.name} is declared as {declared}, and its initializer is {held}."
            yield Problem(rules.WRONG_TYPE, message, "Correct the input's declared type.")


def _types(graph: Graph, place: GraphPlace) -> Iterator[Problem]:
    """ORT takes a value's type from the first that has one: input, initializer, output, value_info."""
    remedy = "Declare the value with an element type, such as float."
    typed = {weight.name for weight in graph.weights} - {value.name for value in graph.inputs}
    typed.update(name for node in graph.nodes if node.is_constant for name in node.outputs)
    others = [value for value in graph.values if _is_damaged(value)]
    if others:  # It does not look at those that no node has.
        used = {name for node in graph.nodes for name in (*node.inputs, *node.outputs)}
        others = [value for value in others if value.name in used]
    for value in (*graph.inputs, *graph.outputs, *others):
        if _is_damaged(value) and value.name not in typed:
            message = f"The type of {value.name} has no valid element type."
            sure = value.lacks_element or place.release <= releases.NEWEST
            yield Problem(rules.UNTYPED_VALUE, message, remedy, sure)
        if value.type or value.lacks_element:
            typed.add(value.name)
    typed.update((value.name for value in graph.values if value.type), (each.name for each in graph.weights))
    for value in graph.inputs:
        if place.is_main and value.name not in typed:
            yield Problem(rules.UNTYPED_VALUE, f"The input {value.name} has no type.", remedy)


def _is_damaged(value: ValueInfo) -> bool:
    return value.lacks_element or "unknown:" in (value.type or "")


def _initializers(graph: Graph, place: GraphPlace) -> Iterator[Problem]:
    sparse = set(repeated(weight.name for weight in graph.weights if weight.parts))
    first = {weight.name: (weight.type, weight.shape) for weight in reversed(graph.weights)}
    last = {weight.name: (weight.type, weight.shape) for weight in graph.weights}
    for name in repeated(weight.name for weight in graph.weights):
        message = f"The graph {graph.name} has the initializer {name} twice."
        differs = first[name] != last[name]  # ORT takes the type from one, and the data from the other.
        yield broken(message, sure=place.is_subgraph or name in sparse or differs)
    if any(weight.parts and not weight.name for weight in graph.weights):
        # ORT refuses a name that is absent, and takes an empty one. The reader does not tell them apart.
        yield broken(f"A sparse initializer of the graph {graph.name} has no name.", sure=place.is_subgraph)
    if (version := place.model.ir_version) < 4:
        known = {value.name for value in graph.inputs}
        if place.is_main:  # ORT itself is content if anything here names it.
            known.update((n for node in graph.nodes for n in node.inputs), (v.name for v in graph.outputs))
        for name in (weight.name for weight in graph.weights if weight.name not in known):
            message = f"The initializer {name} is not an input, as IR version {version} demands."
            yield Problem(rules.BROKEN_GRAPH, message, "Raise the model's IR version to 4 or more.")


def _describes(value: ValueInfo, weight: Weight) -> bool:
    if value.type and value.type != weight.type:
        return False
    if value.shape is None:
        return True
    pairs = zip(value.shape, weight.shape, strict=False)
    return len(value.shape) == len(weight.shape) and all(a == b for a, b in pairs if isinstance(a, int))


def of_node(node: Node, place: GraphPlace) -> Iterator[Problem]:
    if node.has_alias and place.is_subgraph:
        message = "In a subgraph, the domain ai.onnx must be written as an empty string."
        yield broken(message, sure=place.sees_constants or not node.is_constant)
    if node.is_constant:
        yield from _of_constant(node, place)
        if not place.sees_constants:
            return
    attributes = node.raw_attributes
    if len(attributes) > 1 and len({attribute.name for attribute in attributes}) < len(attributes):
        is_seen = place.is_subgraph or (place.is_main and place.release >= releases.CHECKS_NODES_AS_WRITTEN)
        yield broken("An attribute is given twice.", sure=is_seen)
    for attribute in attributes:
        if words := _attribute_fault(node, attribute, place):
            yield Problem(rules.INVALID_ATTRIBUTE, words, "Correct the attribute, or export the model again.")


def _attribute_fault(node: Node, attribute: NodeAttribute, place: GraphPlace) -> str | None:
    name = attribute.name
    if attribute.reference and place.is_inlined:  # The caller's attribute takes its place.
        return None
    if not name:
        return "An attribute has no name."
    if attribute.type == "undefined":
        return f"The attribute {name} has no type."
    if attribute.stray_types:
        return f"The attribute {name} has the type {attribute.type}, and holds {attribute.stray_types[0]}."
    if attribute.reference and place.is_subgraph and (attribute.held is not None or attribute.graphs):
        return f"The attribute {name} has both a value and a reference."
    is_empty = attribute.type in ("graph", "tensor") and not attribute.graphs and not attribute.weights
    if is_empty and not node.domain and not node.is_constant:
        return f"The attribute {name} holds no {attribute.type}."
    return None


def _of_constant(node: Node, place: GraphPlace) -> Iterator[Problem]:
    if len(node.outputs) != 1:
        sure = not node.outputs or place.sees_constants or place.release >= releases.CONSTANT_HAS_ONE_OUTPUT
        yield Problem(rules.WRONG_ARITY, f"A Constant has one output, not {len(node.outputs)}.", sure=sure)


def of_constant_value(attributes: Sequence[NodeAttribute], place: GraphPlace) -> Iterator[Problem]:
    """ORT reads the first attribute, whatever its name. Outside the main graph, ONNX looks too."""
    if not attributes:
        yield Problem(rules.MISSING_ATTRIBUTE, "The Constant has no value.")
        return
    name, kind = attributes[0].name, attributes[0].type
    if kind not in _CONSTANTS.values():
        yield Problem(rules.INVALID_ATTRIBUTE, f"A Constant cannot have a value of the type {kind}.")
    elif kind.endswith("tensor") and not attributes[0].weights:
        yield Problem(rules.INVALID_ATTRIBUTE, "The Constant's attribute holds no tensor.")
    elif (place.sees_constants or place.is_inlined) and _CONSTANTS.get(name) != kind:
        yield Problem(rules.INVALID_ATTRIBUTE, f"A Constant has no attribute {name} of the type {kind}.")
