"""One scan of one library: the caller's side of the talk with its worker."""

from __future__ import annotations

import os

from ortintrospect._binary.elf_header import check_file
from ortintrospect._process.worker import Worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ortintrospect._scan.examples import Examples
    from ortintrospect._util.source import Source
    from ortintrospect.library import Library


def submit_registration(worker: Worker, source: Source, path: str, will_study: bool = False) -> None:
    """Have `worker` load the library at `path` and call its entry point. Its result is a `Registration`."""
    how = source.entry, source.imports, source.stub_missing
    worker.submit("ortintrospect._worker.library.handler:register", path, *how, will_study)


def run_scan(source: Source, probe: bool, examples: Examples | None, timeout: float | None) -> Library:
    """Each import here comes while the worker is busy."""
    with source.on_disk() as path:
        check_file(path)
        name = os.path.basename(path)
        with Worker(name, timeout) as worker:
            submit_registration(worker, source, path, probe)
            from ortintrospect._scan.assembly import assemble

            registration = worker.result()
            if probe and not registration.faults:
                seeds = examples.by_kernel(registration.kernels) if examples else {}
                worker.submit("ortintrospect._worker.library.handler:study", seeds, worker.timeout)
            library = assemble(name, source, registration, worker.output)
            if registration.faults:
                from ortintrospect._scan.faults import broken

                raise broken(library, registration)
            if not probe:
                return library
            from ortintrospect._scan.attributes import with_findings
            from ortintrospect._scan.progress import Progress

            with Progress(name) as progress:
                findings = worker.result(progress.update)
            return with_findings(library, registration.kernels, *findings)
