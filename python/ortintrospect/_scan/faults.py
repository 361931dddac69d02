"""The error for a library that registered ops which cannot be read."""

from __future__ import annotations

from ortintrospect._protocol.library import Registration
from ortintrospect._util.text import count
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


def broken(library: Library, registration: Registration) -> BrokenOpError:
    faults = tuple(Fault(*fault) for fault in registration.faults)  # type: ignore[arg-type]
    shown = "; ".join(fault.message for fault in faults[:_SHOWN_FAULTS])
    more = f"; and {count(len(faults) - _SHOWN_FAULTS, 'other')}" if len(faults) > _SHOWN_FAULTS else ""
    remedy = " ".join(dict.fromkeys(_REMEDIES[fault.kind] for fault in faults))
    error = BrokenOpError(
        f"{library.name} registered what cannot be read: {shown}{more}.", remedy, output=library.output
    )
    error.faults, error.library = faults, library
    return error
