"""One scan of one library: the caller's side of the talk with its worker."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ortintrospect import limits
from ortintrospect._binary import loader, require_loadable
from ortintrospect._process import RegisterLibrary, Worker
from ortintrospect._scan.options import ScanOptions
from ortintrospect._scan.unpacking import on_disk
from ortintrospect._util import Source
from ortintrospect.errors import CrashError, LoadError, Stage

if TYPE_CHECKING:
    from ortintrospect._scan.examples import ExampleValues
    from ortintrospect.library import Library, Package


def run_scan(source: Source, options: ScanOptions, examples: ExampleValues | None) -> Library:
    with on_disk(source) as file:
        require_loadable(file.path)
        try:
            return _scan_file(source, file, options, examples)
        except (LoadError, CrashError) as error:
            if isinstance(error, CrashError) and error.stage_id is not Stage.LOADING:
                raise
            # A sanitizer build is looked for only now, because that takes longer than a scan.
            if not (preload := loader.find_preload(file.path)):
                raise
        return _scan_file(source._replace(preload=preload), file._replace(preload=preload), options, examples)


def _scan_file(source: Source, file: Source, options: ScanOptions, examples: ExampleValues | None) -> Library:
    """Each import here comes while the worker is busy."""
    with Worker(source.name, options.timeout, preload=file.preload) as worker:
        worker.submit(registering := RegisterLibrary(file, worker.timeout, options.probe))
        from dataclasses import replace

        from ortintrospect._scan.assembly import assemble

        package = _package(source, file)
        if options.probe:
            from ortintrospect._process import Caps, ProbeLibrary
        registration = worker.result(registering)
        if registration.faults or not options.probe:
            return replace(assemble(source, registration, worker.output), package=package)
        caps = Caps(options.timeout, options.memory * limits.MIB if options.memory else limits.TRIAL_MEMORY)
        values = examples.by_kernel(registration.kernels) if examples else {}
        worker.submit(probing := ProbeLibrary(values, caps, options.only))
        library = replace(assemble(source, registration, worker.output), package=package)
        from ortintrospect._scan.attributes import with_probe_result
        from ortintrospect._scan.progress import ProgressBar

        with ProgressBar(f"Probing {source.name}") as bar:
            return with_probe_result(library, worker.result(probing, bar.update), options.keep_examples)


def _package(source: Source, file: Source) -> Package | None:
    from ortintrospect._binary import packages

    if source.member is None:
        return packages.owner(file.path)
    return packages.of_wheel(file.path[: -len(source.member)])
