"""Adding what probing found to a `Library`. Where an op's overloads disagree, the answer is unknown."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from ortintrospect._process import KernelId, KernelResult, OpCallback, ProbeResult, plain_value
from ortintrospect._scan.readings import example_of, private_names, readings_of, storable
from ortintrospect._util import Named, hide, one_line, without_folders
from ortintrospect.library import Library
from ortintrospect.schema import Attribute, Kernel, Op
from ortintrospect.values import Value

T = TypeVar("T")

_LONGEST_REASON = 400
# What would make a manifest differ between runs or machines.
_UNSTEADY = re.compile(
    r"0x[0-9a-fA-F]{6,}|\b\d{4}-\d\d-\d\d\b|\b\d\d:\d\d:\d\d[.\d]*|\b\d{9,}\b|trial-[0-9a-f]{12}"
)


def with_probe_result(library: Library, result: ProbeResult, keep_examples: bool) -> Library:
    minimum, second = result.minimum_runtime, result.second_registration
    if minimum:
        minimum = replace(minimum, reason=_steady(minimum.reason))
    if second:
        second = replace(second, detail=_steady(second.detail))
    ops = tuple(
        _op(
            op,
            [result.kernels[KernelId(op.domain, op.name, index)] for index in range(len(op.kernels))],
            keep_examples,
        )
        if KernelId(op.domain, op.name, 0) in result.kernels
        else op
        for op in library.ops
    )
    return replace(library, ops=ops, probed=True, minimum_runtime=minimum, second_registration=second)


def _steady(message: str) -> str:
    text = _UNSTEADY.sub("...", without_folders(one_line(message)))
    return text if len(text) <= _LONGEST_REASON else text[: _LONGEST_REASON - 3] + "..."


def _op(op: Op, overloads: list[KernelResult], keep_examples: bool) -> Op:
    # ORT calls only the first overload's shape function, but calls it for all.
    shape_function = overloads[0].get(OpCallback.SHAPE_FUNCTION)
    overloads = [{f: r for f, r in overload.items() if f is OpCallback.CONSTRUCTOR} for overload in overloads]
    if shape_function:
        overloads = [{**overload, OpCallback.SHAPE_FUNCTION: shape_function} for overload in overloads]
    results = [item for overload in overloads for item in overload.items()]
    reasons = [f"the {function.value} {result.obstacle}" for function, result in results if result.obstacle]
    if any(OpCallback.CONSTRUCTOR not in overload for overload in overloads):
        reasons.append("a kernel has no constructor")
    names = dict.fromkeys(name for _, result in results for name in result.attributes)
    attributes = Named(_attribute(name, overloads) for name in names)
    secrets = tuple(dict.fromkeys(text for _, result in results for text in result.secrets))
    is_alone = len(overloads) == 1
    kernels = (
        _kernel(replace(kernel, keeps_private=keep_examples), overload, attributes, is_alone)
        for kernel, overload in zip(op.kernels, overloads, strict=True)
    )
    return replace(
        op,
        attributes=attributes,
        attributes_complete=not reasons,
        incomplete_reason=_steady(hide(reasons[0], secrets)) if reasons else None,
        blocked=next((result.blocked for _, result in results if result.blocked), None),
        secrets=secrets,
        kernels=tuple(kernels),
    )


def _agreed(answers: Iterable[T]) -> T | None:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else None


def _attribute(name: str, overloads: list[KernelResult]) -> Attribute:
    readers = [
        (function, result.attributes[name])
        for overload in overloads
        for function, result in overload.items()
        if name in result.attributes
    ]
    kinds = list(dict.fromkeys(kind for _, found in readers for kind in found.kinds))
    required = _agreed(_required(name, overload) for overload in overloads)
    # A shape function that shows no default does not contradict a constructor that does.
    default = _agreed(found.default for by, found in readers if found.default or by is OpCallback.CONSTRUCTOR)
    variables = tuple(sorted({variable for _, found in readers for variable in found.from_environment}))
    if variables or required is not False or (default and default[0] != kinds[0]):
        default = None
    return Attribute(
        name,
        kinds[0] if kinds else None,
        required,
        plain_value(default) if default else None,
        accepted=tuple(sorted({word for _, found in readers for word in found.accepted})),
        other_types=tuple(kinds[1:]),
        read_by=tuple(dict.fromkeys(function.value for function, _ in readers)),
        when_absent=next((found.when_absent for _, found in readers if found.when_absent), None),
        from_environment=variables,
    )


def _required(name: str, overload: KernelResult) -> bool | None:
    """For one overload, whose node must pass both its constructor and its shape function."""
    answers = [result.attributes[name].required for result in overload.values() if name in result.attributes]
    if True in answers:
        return True
    if None in answers or (constructor := overload.get(OpCallback.CONSTRUCTOR)) is None:
        return None
    works_without = constructor.example is not None and name not in constructor.example
    return False if works_without or name in constructor.attributes else None


def _kernel(kernel: Kernel, overload: KernelResult, attributes: Named[Attribute], is_alone: bool) -> Kernel:
    if (constructor := overload.get(OpCallback.CONSTRUCTOR)) is None:
        return kernel
    example = example_of(overload)
    readings = readings_of(overload, ((each, _own_default(each, overload)) for each in attributes))
    return replace(
        kernel,
        example=None if example is None else storable(example),
        private=private_names(example or {}, overload),
        constant_inputs=constructor.constants,
        readings=readings if readings or (attributes and not is_alone) else None,
    )


def _own_default(attribute: Attribute, overload: KernelResult) -> Value | None:
    """Where the overloads do not agree on one."""
    found = (result.attributes.get(attribute.name) for result in overload.values())
    if attribute.default is not None or not any(each and each.default for each in found):
        return None
    return _attribute(attribute.name, [overload]).default
