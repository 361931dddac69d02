"""Changes to one op's inputs, outputs, types, providers and opsets.

A fact that either side does not know is not compared.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ortintrospect._analysis import Side
from ortintrospect._features.diff import affected
from ortintrospect._features.diff.affected import Change
from ortintrospect._lint import diff_rules as rules
from ortintrospect._semantics import arity, kernels
from ortintrospect._util import ANY, count, element_name
from ortintrospect.schema import Kernel, Op, Parameter
from ortintrospect.values import TensorType


def compare_signatures(old: Op, new: Op) -> list[Change]:
    """List what has changed between two versions of an op, apart from its attributes."""
    found = [
        *_arity("input", old.inputs, new.inputs),
        *_arity("output", old.outputs, new.outputs),
        *_providers(old, new),
        *_types(old, new),
        *_opsets(old, new),
    ]
    if old.has_shape_function and new.has_shape_function is False:
        message = "Its shape function is gone, so the shapes of its outputs are no longer inferred."
        found.append(Change(rules.SHAPE_FUNCTION_REMOVED, message))
    if new.has_shape_function and old.has_shape_function is False:
        found.append(Change(rules.OP_EXTENDED, "It has gained a shape function."))
    return [replace(change, op=new.qualified_name) for change in dict.fromkeys(found)]


def _parameter(parameters: Sequence[Parameter], index: int) -> Parameter | None:
    """Return the parameter that a node's value at `index` belongs to, if a node can have such a value."""
    return arity.at(parameters, index) if index < len(parameters) or arity.variadic(parameters) else None


def _arity(side: Side, old: Sequence[Parameter], new: Sequence[Parameter]) -> Iterator[Change]:
    """Find changes in which inputs, or which outputs, a node must and may have."""
    was, now = arity.variadic(old), arity.variadic(new)
    least_before, least = arity.bounds(old)[0], arity.bounds(new)[0]
    required = []
    for index in range(max(len(old), len(new))):
        name = f"{side.capitalize()} {index}"
        before, after = (
            each.option if (each := _parameter(version, index)) else None for version in (old, new)
        )
        # Only an optional value may have an empty name, and that matters only before another value.
        had_blanks = before == "optional" and index < len(old) - 1
        if (after == "single" and before in (None, "optional")) or (after == "variadic" and had_blanks):
            message = (
                f"{name} is {'now' if before else 'new and'} required, so nodes without it fail to load."
            )
            lacking = affected.without_value(side, index)
            if was or now:  # This change also stands for a higher minimum.
                lacking = affected.either(lacking, affected.with_fewer_than(side, least))
            required.append(Change(rules.PARAMETER_REQUIRED, message, lacking))
        elif after == "optional" and before != "optional":
            nodes = affected.without_value(side, index) if before else affected.with_value(side, index)
            yield Change(rules.OP_EXTENDED, f"{name} is {'now' if before else 'new and'} optional.", nodes)
    yield from required
    if not now and (was or len(new) < len(old)):
        message = (
            f"It takes at most {count(len(new), side)}, not {'any number' if was else len(old)}, so nodes"
            " with more fail to load."
        )
        yield Change(rules.ARITY_NARROWED, message, affected.with_more_than(side, len(new)))
    if not required and not any(each and each.min_arity is None for each in (was, now)):
        if least > least_before:
            message = f"It now needs at least {count(least, side)}, so nodes with fewer fail to load."
            yield Change(rules.ARITY_NARROWED, message, affected.with_fewer_than(side, least))
        elif was and now and least < least_before:
            message = f"It now needs only {count(least, side)}."
            yield Change(rules.OP_EXTENDED, message, affected.with_fewer_than(side, least_before))
    yield from _variadic_changes(side, old, new)


def _variadic_changes(side: Side, old: Sequence[Parameter], new: Sequence[Parameter]) -> Iterator[Change]:
    """Find a parameter that has become variadic, and a change in whether its values may differ in type."""
    was, now = arity.variadic(old), arity.variadic(new)
    if now and not was:
        yield Change(rules.OP_EXTENDED, f"Its last {side} is now variadic.")
    if was and now and was.homogeneous is False and now.homogeneous and (ANY in was.types or was.types[1:]):
        message = f"Its variadic {side}s must now be of one type, so nodes that mix types fail to load."
        yield Change(rules.ARITY_NARROWED, message, affected.mixing_types(side, new))
    if was and now and was.homogeneous and now.homogeneous is False:
        yield Change(rules.OP_EXTENDED, f"Its variadic {side}s may now differ in type.")


def _providers(old: Op, new: Op) -> Iterator[Change]:
    if not (old.kernels and new.kernels):
        return
    for provider in old.providers:
        if provider not in new.providers:
            message = f"It has no kernel for {provider} any more, so it no longer runs there."
            yield Change(rules.PROVIDER_REMOVED, message)
    for provider in new.providers:
        if provider not in old.providers:
            yield Change(rules.OP_EXTENDED, f"It has gained a kernel for {provider}.")


def _types(old: Op, new: Op) -> Iterator[Change]:
    """Find lost and gained types.

    Kernels can lose a combination of types while each parameter keeps its own, so both are compared.
    """
    nodes = affected.typed_differently(old, new)
    lost = [f"{what} no longer takes {kinds}" for what, kinds in _lost_types(old, new)]
    lost = lost or [f"No kernel takes the place of {kernel}" for kernel in _lost_kernels(old, new)]
    yield from (Change(rules.TYPE_REMOVED, f"{loss}, so such nodes fail to load.", nodes) for loss in lost)
    gained = [f"{what} now takes {kinds}." for what, kinds in _lost_types(new, old)]
    gained = gained or [f"It has gained the kernel {kernel}." for kernel in _lost_kernels(new, old)]
    yield from (Change(rules.OP_EXTENDED, gain, nodes) for gain in gained)


def _lost_types(old: Op, new: Op) -> Iterator[tuple[str, str]]:
    """Yield each parameter that has lost types, as its label and the names of those types."""
    for side, before, after in (("Input", old.inputs, new.inputs), ("Output", old.outputs, new.outputs)):
        for index in range(max(len(before), len(after))):
            was, now = _parameter(before, index), _parameter(after, index)
            if was and now and (lost := [kind for kind in was.types if not kernels.allows(now.types, kind)]):
                yield f"{side} {index}", "every type" if ANY in lost else ", ".join(map(element_name, lost))


def _lost_kernels(old: Op, new: Op) -> Iterator[Kernel]:
    """Find the usable old kernels that no new kernel of the same provider replaces."""
    successors = kernels.usable(new)
    for kernel in kernels.usable(old):
        if kernel.provider in new.providers and not any(
            replaces(old, kernel, new, successor) for successor in successors
        ):
            yield kernel


def replaces(old: Op, kernel: Kernel, new: Op, successor: Kernel) -> bool:
    """Whether the new op's `successor` takes the nodes that the old op's `kernel` took.

    Values for which the new op has no parameter do not count.
    """
    inputs = kernels.as_types(kernel.inputs)
    outputs = [TensorType(kind) for kind in _output_types(old, kernel, inputs)]
    typed = replace(successor, outputs=tuple(kind or ANY for kind in _output_types(new, successor, inputs)))
    for parameters, values in ((new.inputs, inputs), (new.outputs, outputs)):
        last = arity.variadic(parameters)
        if last and last.homogeneous and len(set(values[len(parameters) - 1 :])) > 1:
            return False
    return successor.provider == kernel.provider and kernels.takes(new, typed, inputs, outputs)


def _output_types(op: Op, kernel: Kernel, inputs: kernels.Types) -> Sequence[str | None]:
    """Return the kernel's output types. An untyped output stays so if a shape function may set its type."""
    return kernels.output_types(op, kernel, inputs) if op.has_shape_function is False else kernel.outputs


def _opsets(old: Op, new: Op) -> Iterator[Change]:
    """Find changes of the op's first opset, and opsets that have lost or gained a kernel."""
    start = max(old.since_version, new.since_version, 1)
    # ORT gives every node a kernel of the op's first opset. So if the kernels have several ranges, a change
    # of the first opset can give any node another kernel.
    is_versioned = any(len(set(map(opset_range, op.kernels))) > 1 for op in (old, new))
    earlier = affected.importing(-math.inf, math.inf if is_versioned else start - 1)
    change = f"It starts at opset {new.since_version}, not {old.since_version}"
    if new.since_version > max(old.since_version, 1):
        yield Change(rules.OPSET_REMOVED, f"{change}, so older models fail to load.", earlier)
    elif max(new.since_version, 1) < old.since_version:
        yield Change(rules.OP_EXTENDED, f"{change}.", earlier)
    if any(k.struct_version is None and k.end_version is None for k in (*old.kernels, *new.kernels)):
        return  # a manifest that leaves out the kernels' opsets
    for gap in _gaps(old, new, start):
        message = f"No kernel is meant for opset {gap:.0f} any more. Such models run another's."
        yield Change(rules.OPSET_REMOVED, message, affected.importing(gap, math.inf))
    for gap in _gaps(new, old, start):
        message = f"It now has a kernel for opset {gap:.0f}."
        yield Change(rules.OP_EXTENDED, message, affected.importing(gap, math.inf))


def _gaps(old: Op, new: Op, start: int) -> Iterator[float]:
    """Yield, for each old kernel, its first opset from `start` on that none of its successors covers."""
    for kernel in old.kernels:
        ranges = sorted(
            opset_range(successor) for successor in new.kernels if replaces(old, kernel, new, successor)
        )
        first, last = opset_range(kernel)
        first = max(first, start)
        for low, high in ranges:
            first = max(first, high + 1) if low <= first else first
        if ranges and first <= last and first != math.inf:
            yield first


def opset_range(kernel: Kernel) -> tuple[float, float]:
    """Return the first and the last opset of a kernel. The last may be infinite."""
    return kernel.start_version, math.inf if kernel.end_version is None else kernel.end_version
