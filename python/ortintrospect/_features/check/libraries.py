"""The libraries of a check: their own faults, and what they supply."""

from collections.abc import Container, Iterator, Mapping, Sequence

from ortintrospect._lint import (
    Problem,
    check_clashes,
    check_library,
    check_op,
    check_rules as rules,
    lookup,
    verify_rules as library_rules,
)
from ortintrospect._model import Model
from ortintrospect._semantics import KNOWN_PROVIDERS, needs, releases
from ortintrospect._util import count
from ortintrospect.findings import Finding
from ortintrospect.library import Library


def problems(
    model: Model, libraries: Sequence[Library], version: str | None, wanted: Container[str]
) -> Iterator[Problem]:
    """`version` is that of the installed ORT. `wanted` names libraries that an unknown op is meant for."""
    for clash in check_clashes(libraries):
        yield Problem(rules.LIBRARIES_CLASH, f"{clash.subject}: {clash.message}")
    for library in libraries:
        yield from _faults(library, model, releases.parse(version) if version else releases.NEWEST)
        if version:
            yield from _too_new(library, model, version)
        last = releases.LAST_CUSTOM_OPSET
        for domain in filter(None, library.domains):
            if (opset := model.opsets.get(domain, 0)) > last:
                message = f"The model imports {domain} at {opset}, past the last custom opset, {last}."
                yield Problem(rules.UNSUPPORTED_VERSION, message, "Import a lower opset.")
        if not (library.factories or library.name in wanted or any(map(model.uses, library.ops))):
            yield Problem(rules.UNUSED_LIBRARY, f"The model uses no op of {library.name}.")


def _too_new(library: Library, model: Model, version: str) -> Iterator[Problem]:
    """A need that is an op's alone is judged with its nodes."""
    needed = needs.of_library(library)
    if needed and needed.is_met_by(version):  # It may register other ops there than the scan saw.
        return
    found = [
        need for op in library.ops for need in needs.of_op(op) if need.breaks_every_model or model.uses(op)
    ]
    of_ops = (need.reason for op in library.ops for need in (needs.of_struct(op), *needs.of_op(op)))
    if needed and needed.reason not in of_ops:
        found.append(needed)
    for need in found:
        if not need.is_met_by(version):
            message = f"{library.name} needs ONNX Runtime {need.version}, and {version} is installed"
            message += f": {need.reason.rstrip('.')}."
            yield Problem(rules.FAULTY_LIBRARY, message, "Upgrade ONNX Runtime.", need.breaks_every_model)


def _faults(library: Library, model: Model, release: int) -> Iterator[Problem]:
    """Those errors of `verify` that can keep this model from loading."""
    found = [each for each in check_library(library) if each.rule != library_rules.SECOND_REGISTRATION.id]
    for op in library.ops:
        faults = check_op(op, KNOWN_PROVIDERS, releases.NEWEST)
        if needs.overlooks_lack_of_source(op, release):
            faults = [each for each in faults if each.rule != library_rules.UNTYPED_OUTPUT.id]
        found += [each for each in faults if _breaks_every_model(each) or model.uses(op)]
    for each in found:
        if each.severity == "error":
            message = ": ".join(filter(None, (library.name, each.op, each.message)))
            yield Problem(rules.FAULTY_LIBRARY, message, each.remedy, _breaks_every_model(each))


def _breaks_every_model(finding: Finding) -> bool:
    return lookup(finding.rule).breaks_every_model


def supplies(libraries: Sequence[Library], used: Mapping[tuple[str, str], int]) -> Iterator[str]:
    """`used` holds the number of nodes, by domain and op."""
    for library in libraries:
        numbers = ((op.qualified_name, used.get((op.domain, op.name))) for op in library.ops)
        if ops := [f"{name} ({count(number, 'node')})" for name, number in numbers if number]:
            yield f"{library.name} supplies {', '.join(ops)}"
