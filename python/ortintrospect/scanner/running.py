"""One scan of one library: the caller's side of the talk with its worker."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from ortintrospect.errors import BrokenOpError
from ortintrospect.library import Fault, Library
from ortintrospect.scanner.assembling import assemble
from ortintrospect.scanner.elf_header import check_file
from ortintrospect.source import Source
from ortintrospect.text import count
from ortintrospect.worker.client import Worker

if TYPE_CHECKING:
    from ortintrospect.probing.examples import Examples
    from ortintrospect.recording.results import Registration

_SHOWN_FAULTS = 5
_REMEDIES = {
    "null-op": "Add only ops that exist.",
    "null-callback": "Set every callback that the op's version has.",
    "null-name": "Return the op's name from GetName.",
    "dangling": "Keep ops, their names and their domain alive until the process ends: make them static.",
    "absurd": "Check that the object is an initialised OrtCustomOp, and what its callbacks return.",
    "exception": "Do not throw from a callback that describes an op.",
}


def start(worker: Worker, source: Source, path: str, will_study: bool = False) -> Registration:
    """Have `worker` load the library at `path` and call its entry point."""
    registration: Registration = worker.call(
        "ortintrospect.recording.jobs:register",
        *(path, source.entry, source.imports, source.stub_missing, will_study),
    )
    return registration


def run_scan(source: Source, probe: bool, examples: Examples | None, timeout: float | None) -> Library:
    with source.on_disk() as path:
        check_file(path)
        name = os.path.basename(path)
        with Worker(name, timeout) as worker:
            registration = start(worker, source, path, probe)
            if registration.faults:
                raise _broken(assemble(name, source, registration), registration, worker.output)
            if not probe:
                return replace(assemble(name, source, registration), output=worker.output)
            output = worker.output
            seeds = examples.by_kernel(registration.kernels) if examples else {}
            worker.submit("ortintrospect.recording.jobs:study", seeds, worker.timeout)
            library = replace(assemble(name, source, registration), output=output)

            from ortintrospect.probing.merging import with_findings
            from ortintrospect.scanner.progress import Progress

            with Progress(name) as progress:
                findings = worker.result(progress.update)
            return with_findings(library, registration.kernels, *findings)


def _broken(library: Library, registration: Registration, output: str) -> BrokenOpError:
    faults = tuple(Fault(*fault) for fault in registration.faults)  # type: ignore[arg-type]
    shown = "; ".join(fault.message for fault in faults[:_SHOWN_FAULTS])
    more = f"; and {count(len(faults) - _SHOWN_FAULTS, 'other')}" if len(faults) > _SHOWN_FAULTS else ""
    remedy = " ".join(dict.fromkeys(_REMEDIES[fault.kind] for fault in faults))
    error = BrokenOpError(
        f"{library.name} registered what cannot be read: {shown}{more}.", remedy, output=output
    )
    error.faults, error.library = faults, library
    return error
