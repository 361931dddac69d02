"""What changed in one op's signature and kernels. Whatever either side does not know is passed over."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ortintrospect._features.diff import reach
from ortintrospect._features.diff.model_nodes import Side
from ortintrospect._features.diff.reach import limited
from ortintrospect._lint import diff_rules as rules
from ortintrospect._semantics import arity, kernels
from ortintrospect._util import ANY, count, element_name
from ortintrospect.findings import Finding
from ortintrospect.schema import Kernel, Op, Parameter
from ortintrospect.values import TensorType

Span = tuple[float, float]  # the first opset and the last


def compare(old: Op, new: Op) -> list[Finding]:
    found = [
        *_arity("input", old.inputs, new.inputs),
        *_arity("output", old.outputs, new.outputs),
        *_providers(old, new),
        *_types(old, new),
        *_opsets(old, new),
    ]
    if old.has_shape_function and new.has_shape_function is False:
        message = "Its shape function is gone, so the shapes of its outputs are no longer inferred."
        found.append(rules.SHAPE_FUNCTION_REMOVED.finding(message))
    if new.has_shape_function and old.has_shape_function is False:
        found.append(rules.OP_EXTENDED.finding("It has gained a shape function."))
    return [replace(finding, op=new.qualified_name) for finding in dict.fromkeys(found)]


def _parameter(parameters: Sequence[Parameter], index: int) -> Parameter | None:
    """The parameter that a node's value at `index` belongs to, if a node can have such a value."""
    return arity.at(parameters, index) if index < len(parameters) or arity.variadic(parameters) else None


def _arity(word: Side, old: Sequence[Parameter], new: Sequence[Parameter]) -> Iterator[Finding]:
    was, now = arity.variadic(old), arity.variadic(new)
    least_before, least = arity.bounds(old)[0], arity.bounds(new)[0]
    required = []
    for index in range(max(len(old), len(new))):
        name = f"{word.capitalize()} {index}"
        before, after = (each.option if (each := _parameter(side, index)) else None for side in (old, new))
        # Only an optional value may be blank, and a blank matters only before another value.
        had_blanks = before == "optional" and index < len(old) - 1
        if (after == "single" and before in (None, "optional")) or (after == "variadic" and had_blanks):
            message = (
                f"{name} is {'now' if before else 'new and'} required, so nodes without it fail to load."
            )
            lacking = reach.without_value(word, index)
            if was or now:  # This finding also stands for a higher minimum.
                lacking = reach.either(lacking, reach.with_fewer_than(word, least))
            required.append(limited(rules.PARAMETER_REQUIRED.finding(message), lacking))
        elif after == "optional" and before != "optional":
            finding = rules.OP_EXTENDED.finding(f"{name} is {'now' if before else 'new and'} optional.")
            yield limited(finding, (reach.without_value if before else reach.with_value)(word, index))
    yield from required
    if not now and (was or len(new) < len(old)):
        message = (
            f"It takes at most {count(len(new), word)}, not {'any number' if was else len(old)}, so nodes"
            " with more fail to load."
        )
        yield limited(rules.ARITY_NARROWED.finding(message), reach.with_more_than(word, len(new)))
    if not required and not any(each and each.min_arity is None for each in (was, now)):
        if least > least_before:
            message = f"It now needs at least {count(least, word)}, so nodes with fewer fail to load."
            yield limited(rules.ARITY_NARROWED.finding(message), reach.with_fewer_than(word, least))
        elif was and now and least < least_before:
            finding = rules.OP_EXTENDED.finding(f"It now needs only {count(least, word)}.")
            yield limited(finding, reach.with_fewer_than(word, least_before))
    yield from _variadic_terms(word, old, new)


def _variadic_terms(word: Side, old: Sequence[Parameter], new: Sequence[Parameter]) -> Iterator[Finding]:
    was, now = arity.variadic(old), arity.variadic(new)
    if now and not was:
        yield rules.OP_EXTENDED.finding(f"Its last {word} is now variadic.")
    if was and now and was.homogeneous is False and now.homogeneous and (ANY in was.types or was.types[1:]):
        message = f"Its variadic {word}s must now be of one type, so nodes that mix types fail to load."
        yield limited(rules.ARITY_NARROWED.finding(message), reach.mixing_types(word, new))
    if was and now and was.homogeneous and now.homogeneous is False:
        yield rules.OP_EXTENDED.finding(f"Its variadic {word}s may now differ in type.")


def _providers(old: Op, new: Op) -> Iterator[Finding]:
    if not (old.kernels and new.kernels):
        return
    for provider in old.providers:
        if provider not in new.providers:
            message = f"It has no kernel for {provider} any more, so it no longer runs there."
            yield rules.PROVIDER_REMOVED.finding(message)
    for provider in new.providers:
        if provider not in old.providers:
            yield rules.OP_EXTENDED.finding(f"It has gained a kernel for {provider}.")


def _types(old: Op, new: Op) -> Iterator[Finding]:
    """Kernels can lose a combination while each parameter keeps its types, so both are compared."""
    lost = [f"{what} no longer takes {kinds}" for what, kinds in _lost_types(old, new)]
    lost = lost or [f"No kernel takes the place of {kernel}" for kernel in _lost_kernels(old, new)]
    found = [rules.TYPE_REMOVED.finding(f"{loss}, so such nodes fail to load.") for loss in lost]
    gained = [f"{what} now takes {kinds}." for what, kinds in _lost_types(new, old)]
    gained = gained or [f"It has gained the kernel {kernel}." for kernel in _lost_kernels(new, old)]
    for finding in (*found, *map(rules.OP_EXTENDED.finding, gained)):
        yield limited(finding, reach.typed_differently(old, new))


def _lost_types(old: Op, new: Op) -> Iterator[tuple[str, str]]:
    for word, before, after in (("Input", old.inputs, new.inputs), ("Output", old.outputs, new.outputs)):
        for index in range(max(len(before), len(after))):
            was, now = _parameter(before, index), _parameter(after, index)
            if was and now and (lost := [kind for kind in was.types if not kernels.allows(now.types, kind)]):
                yield f"{word} {index}", "every type" if ANY in lost else ", ".join(map(element_name, lost))


def _lost_kernels(old: Op, new: Op) -> Iterator[Kernel]:
    """Those that nodes could reach, and that have no heir among their provider's."""
    heirs = kernels.usable(new)
    for kernel in kernels.usable(old):
        if kernel.provider in new.providers and not any(inherits(old, kernel, new, heir) for heir in heirs):
            yield kernel


def inherits(old: Op, kernel: Kernel, new: Op, heir: Kernel) -> bool:
    """Whether `heir` takes the nodes that `kernel` took. Values that it has no parameter for do not count."""
    inputs = kernels.as_types(kernel.inputs)
    outputs = [TensorType(kind) for kind in _output_types(old, kernel, inputs)]
    typed_heir = replace(heir, outputs=tuple(kind or ANY for kind in _output_types(new, heir, inputs)))
    for parameters, values in ((new.inputs, inputs), (new.outputs, outputs)):
        last = arity.variadic(parameters)
        if last and last.homogeneous and len(set(values[len(parameters) - 1 :])) > 1:
            return False
    return heir.provider == kernel.provider and kernels.takes(new, typed_heir, inputs, outputs)


def _output_types(op: Op, kernel: Kernel, inputs: kernels.Types) -> Sequence[str | None]:
    """A shape function may give an untyped output any type."""
    return kernels.output_types(op, kernel, inputs) if op.has_shape_function is False else kernel.outputs


def _opsets(old: Op, new: Op) -> Iterator[Finding]:
    start = max(old.since_version, new.since_version, 1)
    # Every node runs a kernel of the op's first opset. So among kernels of several, any may get another.
    is_versioned = any(len(set(map(span, op.kernels))) > 1 for op in (old, new))
    earlier = reach.importing(-math.inf, math.inf if is_versioned else start - 1)
    change = f"It starts at opset {new.since_version}, not {old.since_version}"
    if new.since_version > max(old.since_version, 1):
        yield limited(rules.OPSET_REMOVED.finding(f"{change}, so older models fail to load."), earlier)
    elif max(new.since_version, 1) < old.since_version:
        yield limited(rules.OP_EXTENDED.finding(f"{change}."), earlier)
    if any(k.struct_version is None and k.end_version is None for k in (*old.kernels, *new.kernels)):
        return  # a manifest that leaves out the kernels' opsets
    for gap in _gaps(old, new, start):
        message = f"No kernel is meant for opset {gap:.0f} any more. Such models run another's."
        yield limited(rules.OPSET_REMOVED.finding(message), reach.importing(gap, math.inf))
    for gap in _gaps(new, old, start):
        message = f"It now has a kernel for opset {gap:.0f}."
        yield limited(rules.OP_EXTENDED.finding(message), reach.importing(gap, math.inf))


def _gaps(old: Op, new: Op, start: int) -> Iterator[float]:
    """For each old kernel, the first of its opsets from `start` that none of its heirs claims."""
    for kernel in old.kernels:
        spans = sorted(span(heir) for heir in new.kernels if inherits(old, kernel, new, heir))
        first, last = span(kernel)
        first = max(first, start)
        for low, high in spans:
            first = max(first, high + 1) if low <= first else first
        if spans and first <= last and first != math.inf:
            yield first


def span(kernel: Kernel) -> Span:
    return kernel.start_version, math.inf if kernel.end_version is None else kernel.end_version
