"""The nodes of a model that use a library's ops, with what the model's file says about each."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from ortintrospect._analysis import Step, Visitor, Walk
from ortintrospect._model import Model, Node, NodeAttribute
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import Types
from ortintrospect.values import TensorType

Side = Literal["input", "output"]


@dataclass(frozen=True)
class ModelNode:
    """A node of a library's op, with what the model says about it.

    In a function, the caller has a say in a node's values and attributes. So the questions ask "may".
    """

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
        """Whether it may be absent. To a kernel, an attribute of another type than `kind` is absent too."""
        found = self._attribute(name)
        return found is None or bool(found.reference) or kind not in (None, found.type)

    def may_hold_word(self, name: str, word: str) -> bool:
        """Whether a string attribute may hold the word, in any letter case and anywhere in the string."""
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


def find_nodes(model: Model, ops: Container[str]) -> dict[str, list[ModelNode]]:
    """Find the nodes of these ops in the graph, its subgraphs and the local functions, by qualified name."""
    finder = _NodeFinder(ops)
    # The walk is told of no op, so that no type depends on either build of the library.
    Walk(model, Catalog(), finder).visit_each_graph()
    return finder.found


class _NodeFinder(Visitor):
    def __init__(self, ops: Container[str]) -> None:
        self._ops = ops
        self.found: dict[str, list[ModelNode]] = {}

    def visit_node(self, step: Step) -> bool:
        node, functions = step.node, step.scope.calls
        if node.qualified_name in self._ops:
            inputs, outputs = (
                [value and TensorType(value.type) for value in side]
                for side in (step.spec.inputs, step.spec.outputs)
            )
            imports = [step.scope.model.opsets, *(each.opsets for each in functions)]
            opsets = tuple(each[node.domain] for each in imports if node.domain in each)
            formals = frozenset(v.name for each in functions for v in (*each.body.inputs, *each.body.outputs))
            found = ModelNode(step.label, node, inputs, outputs, opsets, formals)
            self.found.setdefault(node.qualified_name, []).append(found)
        return False
