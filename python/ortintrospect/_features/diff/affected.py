"""A change between two libraries, and picking the changes that affect one model, for `diff --model`.

A change may carry a test for nodes. Where the model does not show the answer, a test says yes, so that no
change is wrongly left out.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ortintrospect._analysis import Side, Step, Visitor, Walk
from ortintrospect._lint import Collector
from ortintrospect._model import Model, Node, NodeAttribute, is_standard_domain
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import Types, arity, kernels
from ortintrospect._util import ANY, count, some
from ortintrospect.errors import InputError
from ortintrospect.findings import SEVERITIES, Check, Rule, Severity
from ortintrospect.library import Library
from ortintrospect.schema import Op, Parameter, qualify
from ortintrospect.values import TensorType


@dataclass(frozen=True)
class ModelNode:
    """A node of a library's op, with what the model says about it.

    In a function, a node's values and attributes can depend on the call, and so are not certain.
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

    def attribute(self, name: str) -> NodeAttribute | None:
        return next((each for each in reversed(self.node.raw_attributes) if each.name == name), None)


NodeTest = Callable[[ModelNode], bool]


@dataclass(frozen=True)
class Change:
    """One difference between an old library and a new one. It becomes a finding of the report."""

    rule: Rule
    message: str
    # Without a test, it affects every node of its op. Without an op too, it affects every model.
    affects: NodeTest | None = field(default=None, compare=False)
    op: str | None = None  # qualified name
    library: str | None = None
    nodes: tuple[str, ...] = ()  # the labels of the affected nodes, once a model has been given
    machine_lookup: str | None = None  # a variable or file that the op reads, and that may explain the change
    attribute: str | None = None  # whose default has changed
    lowered_to: Severity | None = None  # by what running the kernels has shown
    reproduction: str | None = None  # as in `Finding`
    about: str | None = None

    @property
    def severity(self) -> Severity:
        return self.lowered_to or ("warning" if self.machine_lookup else self.rule.severity)


def using(ops: Iterable[Op]) -> NodeTest:
    names = {op.qualified_name for op in ops}
    return lambda node: node.node.qualified_name in names


def with_value(side: Side, index: int) -> NodeTest:
    return lambda node: node.may_have_value(side, index)


def without_value(side: Side, index: int) -> NodeTest:
    return lambda node: node.may_lack_value(side, index)


def with_more_than(side: Side, most: int) -> NodeTest:
    return lambda node: len(node.values(side)) > most


def with_fewer_than(side: Side, least: int) -> NodeTest:
    """Match nodes with fewer than `least` values. An empty name counts only if a value follows it."""
    return lambda node: (
        least > 0
        and all(node.may_lack_value(side, index) for index in range(least - 1, len(node.values(side))))
    )


def mixing_types(side: Side, parameters: Sequence[Parameter]) -> NodeTest:
    return lambda node: _may_mix(parameters, node.values(side))


def either(one: NodeTest, other: NodeTest) -> NodeTest:
    return lambda node: one(node) or other(node)


def with_attribute(name: str) -> NodeTest:
    return lambda node: node.attribute(name) is not None


def without_attribute(name: str, kind: str | None) -> NodeTest:
    """Match nodes that may lack the attribute. To a kernel, one of another type than `kind` is absent too."""

    def test(node: ModelNode) -> bool:
        found = node.attribute(name)
        return found is None or bool(found.reference) or kind not in (None, found.type)

    return test


def with_string(name: str, word: str) -> NodeTest:
    """Match nodes whose attribute may hold the word, in any letter case and anywhere in the string."""

    def test(node: ModelNode) -> bool:
        if (found := node.attribute(name)) is None:
            return False
        if (value := found.value) is None:
            return True
        items = value if isinstance(value, tuple) else (value,)
        return any(isinstance(item, str) and word.casefold() in item.casefold() for item in items)

    return test


def importing(first: float, last: float) -> NodeTest:
    """Match nodes whose opset may lie in this range."""
    return lambda node: not node.opsets or any(first <= opset <= last for opset in node.opsets)


def typed_differently(old: Op, new: Op) -> NodeTest:
    """Match nodes that get other output types or providers from the new op than from the old.

    One test serves all changes of an op's types, because a lost type hides a lost combination of types.
    """
    providers = [provider for provider in old.providers if provider in new.providers]

    def test(node: ModelNode) -> bool:
        before, after = (_typing(op, providers, node) for op in (old, new))
        return before is None or before != after

    return test


def _typing(op: Op, providers: Sequence[str], node: ModelNode) -> tuple[Types, list[str]] | None:
    """Return the node's output types and the providers that have a kernel for it.

    Returns None if the types are unknown, or if no provider has a kernel.
    """
    for _, parameter, value in arity.paired(op.inputs, node.inputs):
        if value.type is None or not kernels.allows(parameter.types, value.type):
            return None
    if not op.outputs or (inferred := kernels.infer_output_types(op, node.inputs, len(node.outputs))) is None:
        return None
    outputs = list(node.outputs)
    for index, parameter, declared in arity.paired(op.outputs, node.outputs):
        kind = declared.type if inferred[index] == ANY else inferred[index]
        may_be_set = op.has_shape_function is not False and kernels.is_open(parameter)
        if kind is None or may_be_set or not kernels.allows(parameter.types, kind):
            return None
        outputs[index] = TensorType(kind)
    if _may_mix(op.inputs, node.inputs) or _may_mix(op.outputs, outputs):
        return None
    serving = [provider for provider in providers if kernels.choose(op, [provider], node.inputs, outputs)]
    return (outputs, serving) if serving else None


def _may_mix(parameters: Sequence[Parameter], values: Types) -> bool:
    """Whether variadic values that must be of one type may be of several."""
    last = arity.variadic(parameters)
    types = [value.type for value in values[len(parameters) - 1 :] if value is not None]
    return bool(last and last.homogeneous) and len(types) > 1 and (None in types or len(set(types)) > 1)


# Applying the tests to a model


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
