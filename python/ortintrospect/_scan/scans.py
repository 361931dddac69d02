"""Scanning: targets go in, each library is registered and probed in a worker, and a `Library` comes out.

Imports are most of the time of a scan without probing. So this module, `options` and `targets` import the
data model, the readers of files and the search only where they use them, which is while the worker starts.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from ortintrospect import _binary, _docs, _process
from ortintrospect._process import Worker
from ortintrospect._scan.options import ScanOptions
from ortintrospect._scan.targets import expand, listed, on_disk
from ortintrospect._util import Permissions, Source, count
from ortintrospect.errors import (
    BrokenOpError,
    CrashError,
    Error,
    InputError,
    LoadError,
    NotALibraryError,
    ResourceError,
    Stage,
)

if TYPE_CHECKING:
    from ortintrospect._scan.probing import ExampleValues
    from ortintrospect.library import Fault, Libraries, Library, Package, Target, Targets

_SHOWN_FAULTS = 5
_REMEDIES = {
    "null-op": "Add only ops that exist.",
    "null-callback": "Set every callback that the op's version has.",
    "null-name": "Return the op's name from GetName.",
    "dangling": "Keep ops, their names and their domain alive until the process ends: make them static.",
    "absurd": "Check that the object is an initialised OrtCustomOp, and what its callbacks return.",
    "exception": "Do not throw from a callback that describes an op.",
}


def scan_one(target: Target, options: ScanOptions) -> Library:
    """Scan a target that must hold exactly one library. Raises if that fails."""
    return _scan_targets([target], options, only_one=True)[0]


def scan_many(targets: Iterable[Targets], options: ScanOptions) -> Libraries:
    """Scan every library in the targets. Raises only if none could be scanned."""
    found = scan_each(listed(*targets), options)
    if found.failures and not found:
        raise found.failures[0].error
    if not found:
        raise InputError("There is nothing to scan.", "Give a library, a wheel, a folder or a package.")
    return found


def scan_each(targets: Targets, options: ScanOptions) -> Libraries:
    """Scan every library in the targets. One that exists and fails goes into the result's `failures`."""
    return _scan_targets(listed(targets), options)


def resolve(targets: Targets, options: ScanOptions) -> tuple[Library, ...]:
    """Scan every library in the targets. Raises the error of the first that fails."""
    found = scan_each(targets, options)
    if found.failures:
        raise found.failures[0].error
    return tuple(found)


def _scan_targets(targets: list[Target], options: ScanOptions, only_one: bool = False) -> Libraries:
    examples = _read_examples(options)
    libraries, failures, scanned = [], [], set()
    with ExitStack() as unpacked_wheels:
        expanded = [expand(target, options.entry, unpacked_wheels) for target in targets]
        found = [each for members, _ in expanded for each in members]
        if only_one and len(found) != 1:
            names = ", ".join(each.name for each in found) or "none"
            raise InputError(f"{targets[0]} holds {len(found)} libraries: {names}.", "Use scan_all.")
        for each in found:
            if not isinstance(each, Source):
                libraries.append(_with_permissions(each, options.permissions))
            elif (key := (os.path.realpath(each.path), each.member)) not in scanned:
                scanned.add(key)
                source = each._replace(
                    imports=options.imports,
                    stub_missing=options.stub_missing,
                    permissions=options.permissions,
                )
                try:
                    libraries.append(_scan_source(source, options, examples))
                except Error as error:
                    if only_one or type(error) in (InputError, ResourceError):  # not the library's fault
                        raise
                    failures.append((source, error))
    if examples and scanned and not failures:
        examples.check_used(libraries)
    if options.docs:
        libraries = [_docs.documented(library, options.docs) for library in libraries]
    from ortintrospect.library import Failure, Libraries

    result = Libraries(libraries)
    result.failures = tuple(Failure(source.name, source, error) for source, error in failures)
    result.skipped = tuple(dict.fromkeys(each for _, skipped in expanded for each in skipped))
    return result


def _read_examples(options: ScanOptions) -> ExampleValues | None:
    if not options.example_sources:
        return None
    if not options.probe:
        raise InputError("Examples are used only when probing.", "Leave out --no-probe (probe=False).")
    from ortintrospect._scan.probing import ExampleValues

    return ExampleValues(options.example_sources)


def _scan_source(source: Source, options: ScanOptions, examples: ExampleValues | None) -> Library:
    """Scan one library. If it does not load for want of a sanitizer's runtime, try again with that."""
    with on_disk(source) as file:
        try:
            return _scan_in_worker(source, file, options, examples)
        except NotALibraryError:
            raise
        except (LoadError, CrashError) as error:
            if isinstance(error, CrashError) and error.stage_id is not Stage.LOADING:
                raise
            # A sanitizer build is looked for only now, because that takes longer than a scan.
            if not (preload := _binary.loader.find_preload(file.path)):
                raise
        source, file = source._replace(preload=preload), file._replace(preload=preload)
        return _scan_in_worker(source, file, options, examples)


def _scan_in_worker(
    source: Source, file: Source, options: ScanOptions, examples: ExampleValues | None
) -> Library:
    """Register the library and, if asked, probe its kernels. `file` is where `source` is on disk."""
    with Worker(source.name, options.timeout, preload=file.preload) as worker:
        if not options.probe:
            return _register(worker, source, file, will_probe=False)
        from ortintrospect._scan.probing import probe

        return probe(worker, _register(worker, source, file, will_probe=True), options, examples)


def _register(worker: Worker, source: Source, file: Source, will_probe: bool) -> Library:
    """Check the file, and have the worker load it and call its entry point."""
    _binary.require_loadable(file.path)
    package = _find_package(source, file)
    worker.submit(request := _process.RegisterLibrary(file, worker.timeout, will_probe))
    demands = _binary.read_demands(file.path) if will_probe or source.member else None
    try:
        registration = worker.result(request)
    except CrashError as error:
        demands = _binary.read_demands(file.path) if error.how == "SIGILL" else None
        if demands and demands.instruction_sets:
            error.cause += f" It uses {', '.join(demands.instruction_sets)}, and this processor may lack one."
            error.remedy = _binary.BUILD_FOR_BASELINE
        raise
    library = replace(registration.library, output=worker.output, package=package, demands=demands)
    if file != source:
        library = _with_source(library, source)
    if registration.faults:
        raise _explain_faults(library, registration.faults)
    return library


def _find_package(source: Source, file: Source) -> Package | None:
    if source.member is None:
        return _binary.packages.owner(file.path)
    return _binary.packages.of_wheel(file.path[: -len(source.member)])


def _with_permissions(library: Library, more: Permissions) -> Library:
    """Add to the permissions that an earlier scan was given."""
    if library.source is None or more == Permissions():
        return library
    return _with_source(library, library.source._replace(permissions=library.source.permissions.joined(more)))


def _with_source(library: Library, source: Source) -> Library:
    return replace(library, source=source, ops=tuple(replace(op, source=source) for op in library.ops))


def _explain_faults(library: Library, faults: tuple[Fault, ...]) -> BrokenOpError:
    shown = "; ".join(fault.message for fault in faults[:_SHOWN_FAULTS])
    if len(faults) > _SHOWN_FAULTS:
        shown += f"; and {count(len(faults) - _SHOWN_FAULTS, 'other')}"
    remedy = " ".join(dict.fromkeys(_REMEDIES[fault.kind] for fault in faults))
    error = BrokenOpError(
        f"{library.name} registered what cannot be read: {shown}.", remedy, output=library.output
    )
    error.faults = faults
    error.library = library
    return error
