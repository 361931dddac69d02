"""Recording in a model which libraries it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ortintrospect._model import Model, editing, is_standard_domain, stamps, warn, write_metadata
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import FrozenMap, StrPath
from ortintrospect.errors import InputError, ModelError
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

    An earlier stamp's word is kept for ops that the model still uses and no given library has.
    """
    with editing(path, output) as model:
        scanned = resolve(libraries, ScanOptions(probe=False, timeout=timeout, **options))
        stamp = _stamp(model, scanned)
        text = stamps.dumps(stamp, _packages(model, scanned))
        write_metadata(model, {**model.metadata, stamps.KEY: text}, {}, output)
    return stamp


def _packages(model: Model, libraries: Sequence[Library]) -> dict[str, Package]:
    """A given library replaces what an earlier stamp says of its package, even if it is in none."""
    packages: dict[str, Package | None] = {**stamps.read_packages(model.metadata)}
    packages.update((each.name, each.package) for each in reversed(libraries) if any(map(model.uses, each)))
    return {name: package for name, package in packages.items() if package}


def _stamp(model: Model, libraries: Sequence[Library]) -> stamps.Stamp:
    try:
        earlier = {op: name for name, ops in stamps.read_stamp(model.metadata).items() for op in ops}
    except ModelError:
        earlier = {}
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
        warn(f"{model.name} uses no op of {name}, so the stamp leaves it out.")
    if unsupplied:
        warn(f"No given library supplies {', '.join(unsupplied)}, so the stamp is incomplete.")
    return FrozenMap((name, tuple(ops)) for name, ops in sorted(supplied.items()))
