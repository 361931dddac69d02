"""Adding what probing found to a `Library`. Where an op's overloads disagree, the answer is unknown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ortintrospect._protocol.search import Found, Studies, Study
from ortintrospect._scan.conversion import from_given
from ortintrospect._util.frozen import FrozenMap, Named
from ortintrospect.library import Library, MinimumRuntime, SecondRegistration
from ortintrospect.schema import Attribute, Kernel, Op

T = TypeVar("T")

_READERS = ("constructor", "shape function")
_LONGEST_REASON = 400
# What would make a manifest differ between runs or machines.
_FOLDERS = re.compile(r"(?<![\w.])(?:/[^/\s'\"]+)+/")
_UNSTEADY = re.compile(
    r"0x[0-9a-fA-F]{6,}|\b\d{4}-\d\d-\d\d\b|\b\d\d:\d\d:\d\d[.\d]*|\b\d{9,}\b|trial-[0-9a-f]{12}"
)


def with_findings(
    library: Library,
    kernels: Sequence[dict[str, Any]],
    studies: Sequence[Studies],
    oldest: tuple[int, str, int | None] | None,
    second: tuple[Any, str] | None,
) -> Library:
    by_op: dict[tuple[str, str], list[Studies]] = {}
    for kernel, pair in zip(kernels, studies, strict=True):
        by_op.setdefault((kernel["domain"], kernel["name"]), []).append(pair)
    minimum = None
    if oldest:
        release, reason, all_ops = oldest
        minimum = MinimumRuntime(f"1.{release}", _steady(reason), f"1.{all_ops}" if all_ops else None)
    return replace(
        library,
        ops=tuple(_op(op, by_op[op.domain, op.name]) for op in library.ops),
        probed=True,
        minimum_runtime=minimum,
        second_registration=SecondRegistration(second[0], _steady(second[1])) if second else None,
    )


def _steady(message: str) -> str:
    text = _UNSTEADY.sub("...", _FOLDERS.sub("", " ".join(message.split())))
    return text if len(text) <= _LONGEST_REASON else text[: _LONGEST_REASON - 3] + "..."


def _op(op: Op, overloads: list[Studies]) -> Op:
    # ORT calls only the first overload's shape function, but calls it for all.
    overloads = [(constructor, overloads[0][1]) for constructor, _ in overloads]
    studies = [
        (reader, each) for pair in overloads for reader, each in zip(_READERS, pair, strict=True) if each
    ]
    reasons = [f"the {reader}{s.stopped_by.removeprefix('it')}" for reader, s in studies if s.stopped_by]
    if any(constructor is None for constructor, _ in overloads):
        reasons.append("a kernel has no constructor")
    names = dict.fromkeys(name for _, each in studies for name in each.attributes)
    return replace(
        op,
        attributes=Named(_attribute(name, overloads, studies) for name in names),
        attributes_complete=not reasons,
        incomplete_reason=_steady(reasons[0]) if reasons else None,
        kernels=tuple(_kernel(kernel, *pair) for kernel, pair in zip(op.kernels, overloads, strict=True)),
    )


def _agreed(answers: Iterable[T]) -> T | None:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else None


def _attribute(name: str, overloads: list[Studies], studies: list[tuple[str, Study]]) -> Attribute:
    readers: list[tuple[Any, Found]] = [
        (who, s.attributes[name]) for who, s in studies if name in s.attributes
    ]
    kinds = list(dict.fromkeys(kind for _, found in readers for kind in found.kinds))
    required = _agreed(_required(name, pair) for pair in overloads)
    # A shape function that shows no default does not contradict a constructor that does.
    made = [found.default for who, found in readers if who == _READERS[0]]
    default = _agreed([*made, *(found.default for who, found in readers if found.default)])
    when_absent: Any = next((found.when_absent for _, found in readers if found.when_absent), None)
    return Attribute(
        name,
        kinds[0] if kinds else None,
        required,
        from_given(default) if default and required is False and default[0] == kinds[0] else None,
        accepted=tuple(sorted({word for _, found in readers for word in found.accepted})),
        other_types=tuple(kinds[1:]),
        read_by=tuple(dict.fromkeys(who for who, _ in readers)),
        when_absent=when_absent,
    )


def _required(name: str, pair: Studies) -> bool | None:
    """For one overload, whose node must pass both its constructor and its shape function."""
    constructor = pair[0]
    answers = [each.attributes[name].required for each in pair if each and name in each.attributes]
    if True in answers:
        return True
    works_without = (
        constructor is not None and constructor.example is not None and name not in constructor.example
    )
    return (
        False
        if None not in answers and (works_without or (constructor and name in constructor.attributes))
        else None
    )


def _kernel(kernel: Kernel, constructor: Study | None, shape_function: Study | None) -> Kernel:
    if constructor is None:
        return kernel
    example = None
    if constructor.example is not None:
        given = {**((shape_function and shape_function.example) or {}), **constructor.example}
        if not any(kind == "string" and value.startswith("/") for kind, value in given.values()):
            example = FrozenMap((name, from_given(given[name])) for name in sorted(given))
    return replace(kernel, example=example, constant_inputs=constructor.constants)
