"""The made-up nodes on which `verify` tries a kernel, and finding out why ONNX Runtime refuses them all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ortintrospect._analysis import ShapeFunctions
from ortintrospect._lint import verify_rules as rules
from ortintrospect._model import CustomNode
from ortintrospect._process import InnerOp, NodeResult, TrialOutcome
from ortintrospect._runtime import OrtClient, OrtFailure
from ortintrospect._scan import find_missing
from ortintrospect._semantics import FailureKind, failure_kind, releases, spread
from ortintrospect._util import ANY, BlockedError, elements, some
from ortintrospect.findings import Finding
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import Tensor, TensorType, Value

# Nothing says which inputs a constructor or shape function expects, so a kernel passes if any of these do.
_SHAPES = ((2, 2), (2, 2, 2, 2), (2, 2, 2), (2,), (2, 2, 2, 2, 2), (1,), ())
_FOR_ANY = ("tensor(float)", "tensor(int64)", "tensor(string)", "tensor(double)", "tensor(uint8)")
REMOVE_CAUSE = "Remove the cause that the message names."
_OTHER_VALUES: dict[str, tuple[Value, ...]] = {
    "int": (0, 1, 2, 13), "float": (0.0, 1.0), "string": ("Relu",),
    "ints": ((1,), (1, 1)), "floats": ((1.0,),), "strings": (("Relu",),),
}  # fmt: skip


def nodes_for(op: Op, kernel: Kernel) -> Iterator[CustomNode]:
    """Give nodes that the kernel may accept, the likeliest first."""
    inputs, outputs = spread(kernel.inputs, op.inputs), spread(kernel.outputs, op.outputs)
    fillers = _FOR_ANY if ANY in (*inputs, *outputs) else _FOR_ANY[:1]
    terms: list[tuple[str, str | None, tuple[int, ...]]] = [(each, each, _SHAPES[0]) for each in fillers]
    terms += [(fillers[0], fillers[0], shape) for shape in _SHAPES[1:]]
    if op.has_shape_function and ANY in outputs:  # It may give them any type.
        terms += [(fillers[0], None, shape) for shape in _SHAPES]
    for constants in dict.fromkeys([(), kernel.constant_inputs]):
        for for_inputs, for_outputs, shape in terms:
            given = [for_inputs if kind == ANY else kind for kind in inputs]
            values = [
                _zeros(t, shape) if i in constants else TensorType(t, shape) for i, t in enumerate(given)
            ]
            made = [TensorType(for_outputs if kind == ANY else kind) for kind in outputs]
            yield CustomNode(op, values, made, kernel.example or {})


def name_of(op: Op, kernel: Kernel) -> str:
    """Name a kernel in a message about its op."""
    return f"its kernel {op.kernels.index(kernel)}" if len(op.kernels) > 1 else "its kernel"


def _zeros(kind: str, shape: tuple[int, ...]) -> Tensor:
    element, size = elements.element_name(kind), math.prod(shape)
    strings = ("",) * size if element == "string" else ()
    return Tensor(element, shape, bytes((size * elements.BITS[element] + 7) // 8), strings)


@dataclass
class RefusedKernel:
    """A kernel whose made-up nodes ORT all refused. That may be the kernel's fault, or the nodes'.

    To tell which, the same nodes are shown to its code through the recording API, which notes what it asks.
    """

    ort: OrtClient
    op: Op
    kernel: Kernel
    tried: Sequence[tuple[CustomNode, OrtFailure]]

    def explain(self, live: ShapeFunctions) -> Finding:
        """Give an error if the kernel is to blame, and otherwise a note that it is not confirmed."""
        refusal = next(failure for _, failure in self.tried if not failure.ending)
        try:
            for node, failure in self.tried:
                if finding := self._by_one_node(live, node, failure):
                    return finding
        except BlockedError as error:
            return self._note(refusal, f"When we looked for the cause, {error.cause}.", "")
        return self._note(refusal, "A real model may do better.")

    def _by_one_node(self, live: ShapeFunctions, node: CustomNode, failure: OrtFailure) -> Finding | None:
        """Explain the refusal by what the kernel's code does with one node, if that shows a cause."""
        if self.op.has_shape_function:
            quirks = releases.api_quirks(releases.parse(self.ort.build.version))
            shaped = live.call_shape_function(
                self.op, node.input_types, node.attributes, len(node.outputs), quirks
            )
            if shaped.outcome is TrialOutcome.THREW and not shaped.looked:
                return self._error(failure, "The shape function throws, whatever the node.", REMOVE_CAUSE)
            if shaped.outcome not in (TrialOutcome.OK, TrialOutcome.REFUSED):
                return None
        made = self._construct(live, node)
        if made is None or made.was_unanswered:
            return None
        if made.outcome in (TrialOutcome.REFUSED, TrialOutcome.THREW) and not made.looked:
            return self._error(failure, "The constructor refuses without a look at the node.", REMOVE_CAUSE)
        is_fixed = all(each.option != "variadic" for each in (*self.op.inputs, *self.op.outputs))
        if (
            made.outcome is not TrialOutcome.OK
            and failure_kind(made.message) is FailureKind.ABSENT_INPUT_OR_OUTPUT
            and is_fixed
            and not made.asks
        ):
            why = "The constructor asks about an input or output that the op lacks."
            return self._error(
                failure, why, "Declare that parameter, or ask only about those that the op has."
            )
        # Another provider may have failed to start.
        if (
            made.outcome is not TrialOutcome.OK
            or self.kernel.provider != CPU
            or not failure.error.while_initializing
        ):
            return None
        filled = self._construct(live, node, is_filled=True)
        if filled and filled.outcome is not TrialOutcome.OK:
            why = "The constructor reads uninitialised memory, and accepts this node only by luck."
            report = self._note if made.looked else self._error
            return report(failure, why, "Initialise its members, locals and buffers.")
        if made.inner_ops:
            return self._by_inner_ops(live, node, made, failure)
        # A string may name a file or a device.
        if any(isinstance(value, str) for value in node.attributes.values()):
            return None
        return self._error(failure, "The constructor accepts this node in a scan, so the node is not why.")

    def _by_inner_ops(
        self, live: ShapeFunctions, node: CustomNode, made: NodeResult, failure: OrtFailure
    ) -> Finding:
        """Explain the refusal by the built-in ops that the constructor makes with `CreateOp`."""
        builtins, again = self.ort.builtins(), partial(self._construct, live, node)
        if not builtins.kernels_unknown and (missing := find_missing(made, again, builtins.ops, CPU)):
            inner, why = missing
            if self._follows_the_node(live, node, made, [inner]):
                return self._note(failure, f"{why} With another node it asks for another.")
            remedy = "Give CreateOp the name, version and types of a kernel that `ortintrospect ops` lists."
            return self._error(failure, why, remedy)
        names = some(dict.fromkeys(inner.name for inner in made.inner_ops))
        may_pass_on = made.looked and any(inner.attributes for inner in made.inner_ops)
        if may_pass_on or self._follows_the_node(live, node, made, made.inner_ops):
            return self._note(
                failure, f"The constructor may hand the node's values to CreateOp, for {names}."
            )
        remedy = "Give CreateOp every attribute of that op, even those that have a default in a model."
        return self._error(failure, f"The constructor asks CreateOp for {names}, whatever the node.", remedy)

    def _follows_the_node(
        self, live: ShapeFunctions, node: CustomNode, made: NodeResult, inner_ops: Sequence[InnerOp]
    ) -> bool:
        """Whether the constructor may ask for other ops, given another node."""
        saw_types = any(call.endswith("TypeInfo") for call in made.calls)
        if saw_types and ANY in (*self.kernel.inputs, *self.kernel.outputs):
            return True
        for other in _with_other_values(node, made):
            result = self._construct(live, other)
            if (
                result
                and result.outcome is TrialOutcome.OK
                and any(each not in result.inner_ops for each in inner_ops)
            ):
                return True
        return False

    def _construct(
        self, live: ShapeFunctions, node: CustomNode, missing: tuple[str, ...] = (), is_filled: bool = False
    ) -> NodeResult | None:
        constants = {index: value for index, value in enumerate(node.inputs) if isinstance(value, Tensor)}
        overload = self.op.kernels.index(self.kernel)
        return live.construct(
            self.op,
            overload,
            node.attributes,
            node.input_types,
            node.outputs,
            constants,
            missing_ops=missing,
            is_filled=is_filled,
        )

    def _error(self, failure: OrtFailure, why: str, remedy: str | None = None) -> Finding:
        message = f"In {self.ort.name}, loading a node for {name_of(self.op, self.kernel)} {failure} {why}"
        return rules.RUNTIME_FAILURE.finding(message, op=self.op.qualified_name, remedy=remedy)

    def _note(self, failure: OrtFailure, why: str, remedy: str | None = None) -> Finding:
        message = f"With made-up values, loading a node for {name_of(self.op, self.kernel)} {failure} {why}"
        return rules.KERNEL_NOT_CONFIRMED.finding(message, op=self.op.qualified_name, remedy=remedy)


def _with_other_values(node: CustomNode, made: NodeResult) -> Iterator[CustomNode]:
    """Give the node with other values for each attribute that its constructor asked for."""
    for name, kinds in made.asks.items():
        known = node.op.attributes.get(name)
        values = [
            *(known.accepted if known else ()),
            *(v for kind in kinds for v in _OTHER_VALUES.get(kind, ())),
        ]
        yield from (replace(node, attributes={**node.attributes, name: value}) for value in values)
