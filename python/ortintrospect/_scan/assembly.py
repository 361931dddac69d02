"""From a worker's `Registration` to a `Library`."""

from dataclasses import replace

from ortintrospect._process import Registration
from ortintrospect._util import Source, count
from ortintrospect.errors import BrokenOpError
from ortintrospect.library import Fault, Library

_SHOWN_FAULTS = 5
_REMEDIES = {
    "null-op": "Add only ops that exist.",
    "null-callback": "Set every callback that the op's version has.",
    "null-name": "Return the op's name from GetName.",
    "dangling": "Keep ops, their names and their domain alive until the process ends: make them static.",
    "absurd": "Check that the object is an initialised OrtCustomOp, and what its callbacks return.",
    "exception": "Do not throw from a callback that describes an op.",
}


def assemble(source: Source, registration: Registration, output: str) -> Library:
    """Raises if some of the ops could not be read."""
    library = replace(registration.library, output=output)
    if library.source != source:  # The worker was given a file that was unpacked from it.
        library = replace(library, ops=tuple(replace(op, source=source) for op in library.ops), source=source)
    if registration.faults:
        raise _broken(library, registration.faults)
    return library


def _broken(library: Library, faults: tuple[Fault, ...]) -> BrokenOpError:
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
