"""Which nodes a change reaches. Each test here says yes where the model does not show the answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields

from ortintrospect._features.diff.model_nodes import ModelNode, Side
from ortintrospect._semantics import arity, kernels
from ortintrospect._util import ANY
from ortintrospect.findings import Finding
from ortintrospect.schema import Op, Parameter
from ortintrospect.values import TensorType

Test = Callable[[ModelNode], bool]


@dataclass(frozen=True)
class LimitedChange(Finding):
    """A change that reaches only some nodes. Any other reaches all of its op's, or else every model."""

    reaches: Test = field(kw_only=True, compare=False)


def limited(finding: Finding, test: Test) -> LimitedChange:
    return LimitedChange(**vars(finding), reaches=test)


def plain(finding: Finding) -> Finding:
    """As a report holds it: data alone."""
    return Finding(**{each.name: getattr(finding, each.name) for each in fields(Finding)})


def using(ops: Iterable[Op]) -> Test:
    names = {op.qualified_name for op in ops}
    return lambda node: node.node.qualified_name in names


def with_value(side: Side, index: int) -> Test:
    return lambda node: node.may_have_value(side, index)


def without_value(side: Side, index: int) -> Test:
    return lambda node: node.may_lack_value(side, index)


def with_more_than(side: Side, most: int) -> Test:
    return lambda node: len(node.values(side)) > most


def with_fewer_than(side: Side, least: int) -> Test:
    """A blank counts as a value only before another value."""
    return lambda node: (
        least > 0
        and all(node.may_lack_value(side, index) for index in range(least - 1, len(node.values(side))))
    )


def mixing_types(side: Side, parameters: Sequence[Parameter]) -> Test:
    return lambda node: _may_mix(parameters, node.values(side))


def either(one: Test, other: Test) -> Test:
    return lambda node: one(node) or other(node)


def with_attribute(name: str) -> Test:
    return lambda node: node.may_have_attribute(name)


def without_attribute(name: str, kind: str | None) -> Test:
    return lambda node: node.may_lack_attribute(name, kind)


def with_word(name: str, word: str) -> Test:
    return lambda node: node.may_hold_word(name, word)


def importing(first: float, last: float) -> Test:
    return lambda node: node.may_import(first, last)


def typed_differently(old: Op, new: Op) -> Test:
    """One test for all changes of an op's types, because a lost type hides a lost combination of them."""
    providers = [provider for provider in old.providers if provider in new.providers]

    def test(node: ModelNode) -> bool:
        before, after = (_typing(op, providers, node) for op in (old, new))
        return before is None or before != after

    return test


def _typing(op: Op, providers: Sequence[str], node: ModelNode) -> tuple[kernels.Types, list[str]] | None:
    """The node's output types, and the providers with a kernel for it. None: unknown, or none has one."""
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


def _may_mix(parameters: Sequence[Parameter], values: kernels.Types) -> bool:
    """Whether variadic values that must be of one type may be of several."""
    last = arity.variadic(parameters)
    types = [value.type for value in values[len(parameters) - 1 :] if value is not None]
    return bool(last and last.homogeneous) and len(types) > 1 and (None in types or len(set(types)) > 1)
