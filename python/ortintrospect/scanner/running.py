"""One scan of one library: the caller's side of the talk with its worker."""

from __future__ import annotations

import os

from ortintrospect.scanner.elf_header import check_file
from ortintrospect.worker.client import Worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ortintrospect.library import Library
    from ortintrospect.probing.examples import Examples
    from ortintrospect.source import Source


def submit_registration(worker: Worker, source: Source, path: str, will_study: bool = False) -> None:
    """Have `worker` load the library at `path` and call its entry point. Its result is a `Registration`."""
    how = source.entry, source.imports, source.stub_missing
    worker.submit("ortintrospect.recording.jobs:register", path, *how, will_study)


def run_scan(source: Source, probe: bool, examples: Examples | None, timeout: float | None) -> Library:
    """Each import here comes while the worker is busy."""
    with source.on_disk() as path:
        check_file(path)
        name = os.path.basename(path)
        with Worker(name, timeout) as worker:
            submit_registration(worker, source, path, probe)
            from ortintrospect.scanner.assembling import assemble

            registration = worker.result()
            if probe and not registration.faults:
                seeds = examples.by_kernel(registration.kernels) if examples else {}
                worker.submit("ortintrospect.recording.jobs:study", seeds, worker.timeout)
            library = assemble(name, source, registration, worker.output)
            if registration.faults:
                from ortintrospect.scanner.faults import broken

                raise broken(library, registration)
            if not probe:
                return library
            from ortintrospect.probing.merging import with_findings
            from ortintrospect.scanner.progress import Progress

            with Progress(name) as progress:
                findings = worker.result(progress.update)
            return with_findings(library, registration.kernels, *findings)
