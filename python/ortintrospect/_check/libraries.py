"""The libraries of a check: their own faults, and what they supply."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ortintrospect._check import rules
from ortintrospect._check.problems import Problem
from ortintrospect._model.graph import Model
from ortintrospect._util.text import count
from ortintrospect._verify import library_checks, op_checks
from ortintrospect._verify import release_checks as releases
from ortintrospect._verify import rules as library_rules
from ortintrospect._worker.library.journal import NEWEST_RELEASE
from ortintrospect.library import Library

_LAST_OPSET = 1000
_BREAK_EVERY_MODEL = {
    rule.id
    for rule in (
        library_rules.DOMAIN_ADDED_TWICE,
        library_rules.VARIADIC_NOT_LAST,
        library_rules.VARIADIC_NEEDS_VERSION,
        library_rules.UNTYPED_OUTPUT,
        library_rules.UNSUPPORTED_TYPE,
        library_rules.OPSET_TOO_HIGH,
        library_rules.OVERLOAD_MISMATCH,
        library_rules.CONFLICTING_KERNELS,
    )
}


def problems(model: Model, libraries: Sequence[Library], version: str | None) -> Iterator[Problem]:
    """`version` is that of the installed ORT."""
    for clash in library_checks.clashes(libraries):
        yield Problem(rules.LIBRARIES_CLASH, f"{clash.subject}: {clash.message}")
    for library in libraries:
        yield from _faults(library, model)
        needed = releases.oldest(library)
        if needed and version and needed > releases.parse(version):
            message = f"{library.name} needs ONNX Runtime 1.{needed}, and {version} is installed."
            yield Problem(rules.FAULTY_LIBRARY, message, "Upgrade ONNX Runtime.", sure=False)
        for domain in filter(None, library.domains):
            if (opset := model.opsets.get(domain, 0)) > _LAST_OPSET:
                message = f"The model imports {domain} at {opset}, and custom domains end at {_LAST_OPSET}."
                yield Problem(rules.UNSUPPORTED_VERSION, message, "Import a lower opset.")
        if not any(map(model.uses, library.ops)):
            yield Problem(rules.UNUSED_LIBRARY, f"The model uses no op of {library.name}.")


def _faults(library: Library, model: Model) -> Iterator[Problem]:
    """Those errors of `verify` that can keep this model from loading."""
    found = [
        each for each in library_checks.check(library) if each.rule != library_rules.SECOND_REGISTRATION.id
    ]
    for op in library.ops:
        faults = op_checks.check(op, library_checks.PROVIDERS, NEWEST_RELEASE)
        found += [each for each in faults if each.rule in _BREAK_EVERY_MODEL or model.uses(op)]
    for each in found:
        if each.severity == "error":
            message = ": ".join(filter(None, (library.name, each.op, each.message)))
            yield Problem(rules.FAULTY_LIBRARY, message, each.remedy, each.rule in _BREAK_EVERY_MODEL)


def supplies(libraries: Sequence[Library], used: Mapping[tuple[str, str], int]) -> Iterator[str]:
    """`used` holds the number of nodes, by domain and op."""
    for library in libraries:
        numbers = ((op.qualified_name, used.get((op.domain, op.name))) for op in library.ops)
        if ops := [f"{name} ({count(number, 'node')})" for name, number in numbers if number]:
            yield f"{library.name} supplies {', '.join(ops)}"
