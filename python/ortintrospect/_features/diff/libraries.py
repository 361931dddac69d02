"""`diff` of libraries: the comparison, narrowed to a model if one is given, and put to its reader."""

import os
from collections.abc import Sequence
from contextlib import nullcontext

from ortintrospect._features.diff import advice, contracts
from ortintrospect._features.diff.model_filter import ModelFilter
from ortintrospect._features.diff.reach import plain
from ortintrospect._features.diff.report import DiffReport
from ortintrospect._model import ModelLike, on_disk
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import count, some
from ortintrospect.library import Library, Targets


def compare(old: Targets, new: Targets, model: ModelLike | None, options: ScanOptions) -> DiffReport:
    # The model is read first, so that a mistake in it does not wait for the scans.
    with nullcontext() if model is None else on_disk(model) as read:
        before, after = (resolve(side, options) for side in (old, new))
        if read is None:
            report, left_out = contracts.find_changes(before, after, options.timeout), None
        else:
            narrowing = ModelFilter(read, [*before, *after])
            report, left_out = narrowing.split(
                contracts.find_changes(before, after, options.timeout, is_wanted=read.uses)
            )
    findings = map(plain, report.findings)
    # Part of the changes is no ground for rewriting a contract, so with a model the reader is a receiver.
    is_contract = model is None and all(library.source is None for library in before)
    by_package = _package(before) != _package(after)
    return DiffReport(
        tuple(findings if is_contract else map(advice.for_receiver, findings)),
        report.checked,
        report.not_checked,
        secrets=tuple(secret for library in (*before, *after) for secret in library.secrets),
        old=_describe(old, before, by_package),
        new=_describe(new, after, by_package),
        library=after[0].name if len(before) == len(after) == 1 else None,
        is_contract=is_contract,
        left_out=None if left_out is None else tuple(map(plain, left_out)),
    )


def _package(libraries: Sequence[Library]) -> str | None:
    """The one package that holds them all."""
    packages = {library.package for library in libraries}
    return str(*packages) if len(packages) == 1 and None not in packages else None


def _describe(target: Targets, libraries: Sequence[Library], by_package: bool) -> str:
    """Two builds often have one file name. So a side goes by its package if that tells, or else its path."""
    given = os.fsdecode(target) if isinstance(target, str | os.PathLike) else None
    package = _package(libraries)
    if all(library.source is None for library in libraries):
        name = f"a manifest of {package or some(library.name for library in libraries)}"
        name = f"{given}, {name}" if given else name
    elif package and by_package:
        name = package
    else:
        name = given or some(dict.fromkeys(library.path or library.name for library in libraries))
    ops = count(sum(len(library.ops) for library in libraries), "op")
    return f"{name} ({ops})" if len(libraries) == 1 else f"{name} ({ops} in {len(libraries)} libraries)"


diff_libraries = compare
