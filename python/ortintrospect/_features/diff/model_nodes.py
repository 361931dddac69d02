"""The nodes of a model that use a library's ops, with what the model's file says about each."""

from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ortintrospect._model import Graph, Model, Node, NodeAttribute
from ortintrospect._semantics import Types
from ortintrospect.schema import qualify
from ortintrospect.values import TensorType

Side = Literal["input", "output"]


@dataclass(frozen=True)
class ModelNode:
    """In a function, the caller has a say in a node's values and attributes. So the questions ask "may"."""

    label: str
    node: Node
    inputs: Types  # as the model declares them
    outputs: Types
    opsets: tuple[int, ...]  # of its domain, by the model and by its function. Empty: none is imported.
    formals: frozenset[str] = frozenset()  # its function's inputs and outputs, which a call may leave out

    def values(self, side: Side) -> Types:
        return self.inputs if side == "input" else self.outputs

    def may_have_value(self, side: Side, index: int) -> bool:
        return index < len(self.values(side)) and self.values(side)[index] is not None

    def may_lack_value(self, side: Side, index: int) -> bool:
        names = self.node.inputs if side == "input" else self.node.outputs
        return not self.may_have_value(side, index) or names[index] in self.formals

    def may_have_attribute(self, name: str) -> bool:
        return self._attribute(name) is not None

    def may_lack_attribute(self, name: str, kind: str | None) -> bool:
        """To a kernel, an attribute of another type than `kind` is absent."""
        found = self._attribute(name)
        return found is None or bool(found.reference) or kind not in (None, found.type)

    def may_hold_word(self, name: str, word: str) -> bool:
        """A kernel may ignore letter case, or look for the word inside the string."""
        if (found := self._attribute(name)) is None:
            return False
        if (value := found.value) is None:
            return True
        items = value if isinstance(value, tuple) else (value,)
        return any(isinstance(item, str) and word.casefold() in item.casefold() for item in items)

    def may_import(self, first: float, last: float) -> bool:
        """Whether its opset may lie in this range."""
        return not self.opsets or any(first <= opset <= last for opset in self.opsets)

    def _attribute(self, name: str) -> NodeAttribute | None:
        return next((each for each in reversed(self.node.raw_attributes) if each.name == name), None)


class _Scope(NamedTuple):
    path: str  # goes before a node's label, as in `check`
    imports: tuple[Mapping[str, int], ...]
    formals: frozenset[str]
    types: MutableMapping[str, str | None]  # of the outer graphs' values


def find_nodes(model: Model, ops: Container[str]) -> dict[str, list[ModelNode]]:
    """By qualified name, the nodes of these ops in the graph, its subgraphs and the local functions."""
    scopes = [(model.graph, _Scope("", (model.opsets,), frozenset(), {}))]
    for function in model.functions:
        body, title = function.body, qualify(function.domain, function.name)
        formals = frozenset(value.name for value in (*body.inputs, *body.outputs))
        path = f"{title}:{function.overload}/" if function.overload else f"{title}/"
        scopes.append((body, _Scope(path, (model.opsets, function.opsets), formals, {})))
    found: dict[str, list[ModelNode]] = {}
    for graph, scope in scopes:
        for each in _nodes(graph, scope, ops):
            found.setdefault(each.node.qualified_name, []).append(each)
    return found


def _nodes(graph: Graph, scope: _Scope, ops: Container[str]) -> Iterator[ModelNode]:
    own: dict[str, str | None] = dict.fromkeys([*graph.producers, *graph.given_names])
    own.update((v.name, v.type) for v in (*graph.values, *graph.outputs, *graph.inputs) if v.type)
    own.update((weight.name, weight.type) for weight in graph.weights)
    types = ChainMap(own, scope.types)
    for index, node in enumerate(graph.nodes):
        if node.qualified_name in ops:
            inputs, outputs = (
                [TensorType(types.get(name)) if name else None for name in names]
                for names in (node.inputs, node.outputs)
            )
            opsets = tuple(each[node.domain] for each in scope.imports if node.domain in each)
            yield ModelNode(scope.path + graph.label(index), node, inputs, outputs, opsets, scope.formals)
        for attribute in node.raw_attributes:
            for inner in attribute.graphs:
                path = f"{scope.path}{graph.label(index)}/{attribute.name}/"
                yield from _nodes(inner, scope._replace(path=path, types=types), ops)
