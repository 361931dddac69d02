"""Recording in a model which libraries it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ortintrospect._model import Model, editing, is_standard_domain, model_stamp, stamps, write_metadata
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import FrozenMap, StrPath, warn_caller
from ortintrospect.errors import InputError, ModelWarning
from ortintrospect.library import Library, Package, Targets
from ortintrospect.schema import qualify

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import LoadKeywords


def stamp_model(
    path: StrPath,
    libraries: Targets,
    *,
    output: StrPath | None = None,
    timeout: float | None = None,
    **options: Unpack[LoadKeywords],
) -> stamps.Stamp:
    """Record which of the model's ops each library supplies, and return that record.

    What an earlier stamp says is kept for ops that the model still uses and no given library has.
    """
    with editing(path, output) as model:
        scanned = resolve(libraries, ScanOptions(probe=False, timeout=timeout, **options))
        stamp = _stamp(model, scanned)
        text = stamps.dumps(stamp, _packages(model, scanned))
        write_metadata(model, {**model.metadata, stamps.KEY: text}, {}, output)
    return stamp


def _packages(model: Model, libraries: Sequence[Library]) -> dict[str, Package]:
    """Give each library's package. A given library overrules an earlier stamp, even if it has none."""
    packages: dict[str, Package | None] = {**stamps.read_packages(model.metadata)}
    packages.update((each.name, each.package) for each in reversed(libraries) if any(map(model.uses, each)))
    return {name: package for name, package in packages.items() if package}


def _stamp(model: Model, libraries: Sequence[Library]) -> stamps.Stamp:
    """Work out which library supplies each of the model's ops, and warn of what is left over."""
    earlier = {op: name for name, ops in model_stamp(model).items() for op in ops}
    functions = {(function.domain, function.name) for function in model.functions}
    supplied: dict[str, list[str]] = {}
    unsupplied = []
    for domain, name in sorted((domain, op) for domain, ops in model.op_counts.items() for op in ops):
        op = qualify(domain, name)
        if supplier := next((each.name for each in libraries if each.get(domain, name)), earlier.get(op)):
            supplied.setdefault(supplier, []).append(op)
        elif not is_standard_domain(domain) and (domain, name) not in functions:
            unsupplied.append(op)
    unused = [library.name for library in libraries if library.name not in supplied]
    if len(unused) == len(libraries):
        raise InputError(
            f"{model.name} uses no op of {' or '.join(unused) or 'a given library'}. Nothing was written.",
            "`ortintrospect check MODEL` lists the ops that need a library.",
        )
    for name in unused:
        warn_caller(f"{model.name} uses no op of {name}, so the stamp leaves it out.", ModelWarning)
    if unsupplied:
        warn_caller(
            f"No given library supplies {', '.join(unsupplied)}, so the stamp is incomplete.", ModelWarning
        )
    return FrozenMap((name, tuple(ops)) for name, ops in sorted(supplied.items()))
