"""`diff --model`: of the changes between two libraries, those that affect one model."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from ortintrospect._analysis import Step, Visitor, Walk
from ortintrospect._features.diff.affected import Change, ModelNode
from ortintrospect._lint import Collector
from ortintrospect._model import Model, is_standard_domain
from ortintrospect._runtime import Catalog
from ortintrospect._util import count, some
from ortintrospect.errors import InputError
from ortintrospect.findings import SEVERITIES, Check
from ortintrospect.library import Library
from ortintrospect.schema import qualify
from ortintrospect.values import TensorType


class ModelFilter:
    """Picks the changes that affect one model. `libraries` are those of both sides."""

    def __init__(self, model: Model, libraries: Sequence[Library]) -> None:
        self._model = model
        finder = _NodeFinder({op.qualified_name for library in libraries for op in library.ops})
        # The walk is told of no op, so that no type depends on either build of the library.
        Walk(model, Catalog(), finder).visit_each_graph()
        self._nodes = finder.found
        # A plugin execution provider can run any model, so there is something to say even then.
        if not (self._nodes or any(library.factories for library in libraries)):
            others = f" Its custom ops are {some(names)}." if (names := self._other_custom_ops()) else ""
            raise InputError(
                f"{model.name} uses no op of either side, so nothing would be checked.{others}",
                "Give the libraries that the model uses, or leave out --model to see every change.",
            )

    def split(self, changes: Iterable[Change], report: Collector) -> tuple[list[Change], list[Change]]:
        """Return the changes that affect the model, each with its nodes, and then the other changes.

        `report` is told how many were left out, and which parts of the model the comparison does not cover.
        """
        kept, left_out = [], []
        for change in changes:
            if change.op is None and change.affects is None:
                kept.append(change)
            elif nodes := self._affected_by(change):
                kept.append(_with_nodes(change, nodes))
            else:
                left_out.append(change)
        report.done(self._coverage(left_out))
        model = self._model.name
        if not self._nodes:
            report.skip(Check.PROVIDER, what=f"how the plugin execution provider runs {model}")
        if names := self._other_custom_ops():
            what = f"the custom ops of {model} that neither side has"
            report.skip(Check.NODES, some(names), what=what, ops=names)
        return kept, left_out

    def _affected_by(self, change: Change) -> list[ModelNode]:
        names = self._nodes if change.op is None else [change.op]
        nodes = [node for name in names for node in self._nodes.get(name, ())]
        return list(filter(change.affects, nodes)) if change.affects else nodes

    def _coverage(self, left_out: Sequence[Change]) -> str:
        """Say how much of the libraries the model uses, and how many changes were left out."""
        nodes = count(sum(map(len, self._nodes.values())), "node")
        used = f"{self._model.name} uses {count(len(self._nodes), 'op')} of these libraries, in {nodes}"
        if not left_out:
            return f"{used}. No change was left out."
        numbers = {level: sum(change.severity == level for change in left_out) for level in SEVERITIES}
        levels = ", ".join(count(number, level) for level, number in numbers.items() if number)
        return f"{used}. Left out as not affecting it: {count(len(left_out), 'change')} ({levels})."

    def _other_custom_ops(self) -> list[str]:
        """List the custom ops of the model that are neither in the libraries nor its own functions."""
        known = {*self._nodes, *(qualify(each.domain, each.name) for each in self._model.functions)}
        return [
            qualify(domain, name)
            for domain, names in self._model.op_counts.items()
            for name in names
            if not is_standard_domain(domain) and qualify(domain, name) not in known
        ]


def _with_nodes(change: Change, nodes: Sequence[ModelNode]) -> Change:
    message = change.message
    if change.op is None:  # It is about a whole domain or library.
        message += f" The model uses {some(dict.fromkeys(each.node.op_type for each in nodes))}."
    return replace(change, message=message, nodes=tuple(each.label for each in nodes))


class _NodeFinder(Visitor):
    """Collects the nodes of some ops in the graph, its subgraphs and the functions, by qualified name."""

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
