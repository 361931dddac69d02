"""Why ONNX Runtime refused every node that was made for a kernel: the kernel's fault, or the nodes'."""

from collections.abc import Sequence
from functools import partial

from ortintrospect._model.builder import Node
from ortintrospect._ort.client import OrtClient
from ortintrospect._ort.failures import OrtFailure
from ortintrospect._protocol.search import InnerOp, NodeResult, Outcome
from ortintrospect._scan.inner_ops import find_missing
from ortintrospect._scan.live import LiveLibrary
from ortintrospect._util.elements import ANY
from ortintrospect._util.text import some
from ortintrospect._verify import rules
from ortintrospect._verify.nodes import input_types, name_of
from ortintrospect.findings import Finding
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import Tensor

_FAILED = (Outcome.REFUSED, Outcome.THREW)


def explain(
    ort: OrtClient, live: LiveLibrary, op: Op, kernel: Kernel, tried: Sequence[tuple[Node, OrtFailure]]
) -> Finding:
    """The same nodes are shown to the kernel's code through the recording API, which tells what it asks."""

    def error(failure: OrtFailure, why: str, remedy: str | None = None) -> Finding:
        message = f"In {ort.name}, loading a node for {name_of(op, kernel)} {failure} {why}"
        return rules.RUNTIME_FAILURE.finding(message, op=op.qualified_name, remedy=remedy)

    def doubt(failure: OrtFailure, why: str) -> Finding:
        message = f"With made-up values, loading a node for {name_of(op, kernel)} {failure} {why}"
        return rules.KERNEL_NOT_CONFIRMED.finding(message, op=op.qualified_name)

    for node, failure in tried:
        if op.has_shape_function:
            shaped = live.call_shape_function(op, input_types(node), node.attributes, len(node.outputs))
            if shaped.outcome is Outcome.THREW and not shaped.looked:
                return error(failure, "The shape function throws, whatever the node.")
            if shaped.outcome not in (Outcome.OK, Outcome.REFUSED):
                continue
        construct = partial(_construct, live, node, kernel)
        if (made := construct(())) is None or made.was_unanswered:
            break
        if made.outcome in _FAILED and not made.looked:
            return error(failure, "The constructor refuses without a look at the node.")
        if made.outcome is not Outcome.OK:
            continue
        builtins = ort.builtins() if made.inner_ops else None
        if builtins and not builtins.kernels_unknown and kernel.provider == CPU:
            missing = find_missing(made, construct, builtins.ops, CPU)
            if missing and not _may_come_from(missing[0], node, kernel, made):
                remedy = (
                    "Give CreateOp the name, version and types of a kernel that `ortintrospect ops` lists."
                )
                return error(failure, missing[1], remedy)
        if not failure.is_from_a_constructor or kernel.provider != CPU:
            continue
        names = some(dict.fromkeys(inner.name for inner in made.inner_ops))
        if any(_is_shaped_by(inner, node, kernel, made) for inner in made.inner_ops):
            return doubt(failure, f"The constructor hands values of the node to CreateOp, for {names}.")
        if names:
            remedy = "Give CreateOp every attribute of that op, even those that have a default in a model."
            return error(failure, f"The constructor asks CreateOp for {names}, whatever the node.", remedy)
        if not any(isinstance(value, str) for value in node.attributes.values()):
            return error(failure, "The constructor accepts this node in a scan, so the values are not why.")
    refusal = next((failure for _, failure in tried if not failure.ending), tried[0][1])
    return doubt(refusal, "A real model may do better.")


def _construct(live: LiveLibrary, node: Node, kernel: Kernel, missing: tuple[str, ...]) -> NodeResult | None:
    constants = {index: value for index, value in enumerate(node.inputs) if isinstance(value, Tensor)}
    overload = node.op.kernels.index(kernel)
    return live.construct(
        node.op, overload, node.attributes, input_types(node), node.outputs, constants, missing_ops=missing
    )


def _may_come_from(inner: InnerOp, node: Node, kernel: Kernel, made: NodeResult) -> bool:
    """Whether another node could make the constructor ask for another op."""
    saw_types = any(call.endswith("TypeInfo") for call in made.calls)
    if saw_types and ANY in (*kernel.inputs, *kernel.outputs):
        return True
    words = [value for value in node.attributes.values() if isinstance(value, str)]
    numbers = [value for value in node.attributes.values() if isinstance(value, int)]
    is_named = any(not word or word in inner.name or word == inner.domain for word in words)
    return is_named or any(number in numbers for number in (inner.version, *inner.types.values()))


def _is_shaped_by(inner: InnerOp, node: Node, kernel: Kernel, made: NodeResult) -> bool:
    """Whether the node may give the op's attributes, too."""
    return _may_come_from(inner, node, kernel, made) or (made.looked and bool(inner.attributes))
