"""The rules of `verify` on what shape functions do. They call the library, and need no ONNX Runtime."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ortintrospect._analysis import SIZE_REFUSED, ShapeFunctions, loses_a_type
from ortintrospect._features.verify.nodes import name_of, nodes_for
from ortintrospect._lint import Collector, verify_rules as rules
from ortintrospect._model import CustomNode
from ortintrospect._process import Confinement, NodeResult, TrialOutcome
from ortintrospect._semantics import kernels, releases
from ortintrospect._util import BlockedError, elements
from ortintrospect.findings import Check, Finding, Report
from ortintrospect.library import Library
from ortintrospect.schema import Kernel, Op
from ortintrospect.values import TensorType, Value

_NEWEST = releases.api_quirks(releases.NEWEST)


def can_check(library: Library) -> bool:
    """Whether the library's shape functions can be called here."""
    return bool(library.source and library.probed and not library.stubbed)


def check(library: Library, timeout: float | None, release: int | None) -> Report:
    """Call each op's shape function on made-up nodes. `release` is the oldest that it must work on."""
    ops = [op for op in library.ops if op.has_shape_function]
    if not (ops and library.source and can_check(library)):
        return Report()
    report, release = Collector(), release or releases.NEWEST
    with ShapeFunctions(library.source, timeout, release, Confinement.FULL) as functions:
        checks = _ShapeChecks(functions, release)
        for op in ops:
            name = op.qualified_name
            try:
                report.add(*dict.fromkeys(replace(each, op=name) for each in checks.of_op(op)))
            except BlockedError as error:
                report.skip(
                    Check.SHAPE_FUNCTION, error.cause, what=f"the shape function of {name}", ops=[name]
                )
    return report.report()


class _ShapeChecks:
    """Checks the shape functions of one library, for `release` and later ones."""

    def __init__(self, functions: ShapeFunctions, release: int) -> None:
        self._functions, self._release = functions, release

    def of_op(self, op: Op) -> Iterator[Finding]:
        """Check one op. A kernel whose made-up nodes the function all refuses is left to ONNX Runtime."""
        if self._release < releases.CHECKS_OUTPUT_INDEX:
            yield from self._missing_outputs(op)
        for kernel in kernels.usable(op):
            nodes = self._accepted(op, kernel)
            if (node := next(nodes, None)) is None:
                continue
            yield from self._sizes(node)
            yield from self._strings(node)
            if (wrong := self._wrong_type(node, kernel)) and all(self._wrong_type(n, kernel) for n in nodes):
                message = f"No node can use {name_of(op, kernel)}, {kernel}: the shape function {wrong}."
                if kernel is not op.kernels[0]:
                    message += " ONNX Runtime uses the first kernel's function for all."
                # The inputs' types cannot choose between kernels that share them.
                has_twin = any(k.inputs == kernel.inputs and k.outputs != kernel.outputs for k in op.kernels)
                remedy = "Give the kernel a name of its own, or choose the output's type by an attribute."
                yield rules.KERNEL_NEVER_LOADS.finding(message, remedy=remedy if has_twin else None)

    def _call(self, node: CustomNode, quirks: releases.ApiQuirks = _NEWEST) -> NodeResult:
        outputs = len(node.outputs)
        return self._functions.call_shape_function(
            node.op, node.input_types, node.attributes, outputs, quirks
        )

    def _accepted(self, op: Op, kernel: Kernel) -> Iterator[CustomNode]:
        """Give the made-up nodes on which the function succeeds."""
        for node in nodes_for(op, replace(kernel, constant_inputs=())):
            outcome = self._call(node, releases.ApiQuirks()).outcome
            if outcome is TrialOutcome.HUNG:
                return
            if outcome is TrialOutcome.OK:
                yield node

    def _missing_outputs(self, op: Op) -> Iterator[Finding]:
        """Find a function that sets an output which the node lacks.

        An op with variadic outputs is left out, for their number may have to follow an attribute.
        """
        if not op.kernels or any(parameter.option == "variadic" for parameter in op.outputs):
            return
        fewest = max((i + 1 for i, each in enumerate(op.outputs) if each.option == "single"), default=1)
        crashes = f"which crashes ONNX Runtime 1.{self._release} as it loads."
        for node in nodes_for(op, replace(op.kernels[0], constant_inputs=())):
            result = self._call(node, releases.ApiQuirks())
            if result.output_was_missing:
                message = f"The shape function sets an output that the op does not have, {crashes}"
                finding = rules.MISSING_OUTPUT_CRASHES.finding(
                    message, remedy="Set only the op's own outputs."
                )
                yield replace(finding, severity="error")
            elif result.outcome is TrialOutcome.OK:
                shortest = replace(node, outputs=node.outputs[:fewest])
                if self._call(shortest, releases.ApiQuirks()).output_was_missing:
                    message = f"The shape function sets an optional output that a node leaves out, {crashes}"
                    yield rules.MISSING_OUTPUT_CRASHES.finding(message)
            elif result.outcome is not TrialOutcome.HUNG:
                continue
            return

    def _sizes(self, node: CustomNode) -> Iterator[Finding]:
        """Find a function that passes a size which newer releases refuse."""
        named = [t and TensorType(t.type, ("N", *t.shape[1:]) if t.shape else ()) for t in node.input_types]
        results = [self._call(each) for each in (node, replace(node, inputs=named))]
        if any(loses_a_type(node.op, result) for result in results):
            yield rules.SYMBOLIC_SIZE_REFUSED.finding(
                f"The shape function {SIZE_REFUSED} Its type is lost too, so a model with a symbolic size"
                " may fail where one with fixed sizes loads."
            )
        elif any(result.size_was_refused and not all(result.output_types) for result in results):
            finding = rules.SYMBOLIC_SIZE_REFUSED.finding(f"The shape function {SIZE_REFUSED} Models load.")
            yield replace(finding, severity="note")

    def _strings(self, node: CustomNode) -> Iterator[Finding]:
        """Find a function whose result depends on whether `ReadOpAttr` counts a string's NUL.

        Each value that the scan saw is tried, for the difference may show only with some.
        """
        for attribute in node.op.attributes:
            if attribute.type != "string" or "shape function" not in attribute.read_by:
                continue
            for value in dict.fromkeys([*attribute.accepted, node.attributes.get(attribute.name, "a")]):
                given = replace(node, attributes={**node.attributes, attribute.name: value})
                new, old = (self._call(given, _NEWEST._replace(counts_nul=each)) for each in (False, True))
                if (new.outcome, new.output_types) != (old.outcome, old.output_types):
                    yield rules.STRING_READ_DIFFERS.finding(
                        f"The shape function gives another result for the same {attribute.name} before and"
                        f" from ONNX Runtime 1.{releases.STRINGS_WITHOUT_NUL}, when ReadOpAttr stopped"
                        " writing and counting a NUL after a string."
                    )
                    return

    def _wrong_type(self, node: CustomNode, kernel: Kernel) -> str | None:
        """Say which output gets another type than the kernel has, unless some attribute value mends that."""
        result = self._call(node, releases.ApiQuirks())
        wrong = _mismatch(result, node.op, kernel)
        if not wrong or (choices := _choices(node, result)) is None:
            return None
        for attributes in choices:
            other = self._call(replace(node, attributes=attributes), releases.ApiQuirks())
            if other.outcome is TrialOutcome.OK and not _mismatch(other, node.op, kernel):
                return None
            if other.asks.keys() - result.asks.keys() or other.outcome is TrialOutcome.HUNG:
                return None
        return wrong


def _mismatch(result: NodeResult, op: Op, kernel: Kernel) -> str | None:
    for index, (output, own, parameter) in enumerate(
        zip(result.output_types, kernel.outputs, op.outputs, strict=False)
    ):
        given = output.type if output and kernels.is_open(parameter) else None
        if (
            given
            and own not in (given, elements.ANY)
            and (parameter.option == "single" or parameter.min_arity)
        ):
            return f"gives output {index} the type {elements.element_name(given)}"
    return None


def _choices(node: CustomNode, result: NodeResult) -> list[Mapping[str, Value]] | None:
    """List the attribute values that may choose a type. Returns None if they cannot be listed."""
    found: list[Mapping[str, Value]] = []
    for name in result.asks:
        attribute = node.op.attributes.get(name)
        if attribute is None or attribute.type not in ("int", "float", "floats"):
            return None
        values = range(max(elements.C_NAMES) + 1) if attribute.type == "int" else ()
        found += [{**node.attributes, name: value} for value in values]
    return found
