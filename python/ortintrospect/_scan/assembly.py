"""From a worker's plain record to a `Library`."""

import os
from dataclasses import replace

from ortintrospect._process import OpFault, PythonOp, Registration, ops_of
from ortintrospect._util import Named, Source, count
from ortintrospect.errors import BrokenOpError
from ortintrospect.library import DomainObject, Factory, Fault, Library
from ortintrospect.schema import Op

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
    library = Library(
        source.name,
        tuple(_named(op, registration.python_ops.get(op.name)) for op in ops_of(registration, source)),
        entry=registration.entry,
        api_versions=tuple(registration.api_versions),
        api_calls=tuple(sorted(registration.calls)),
        unanswered_calls=tuple(sorted(registration.unanswered)),
        dependencies=tuple(map(os.path.basename, registration.dependencies)),
        domain_objects=tuple(DomainObject(*domain) for domain in registration.domains),
        factories=tuple(Factory(*factory) for factory in registration.factories),
        stubbed=registration.stubbed,
        unlinked=tuple(map(os.path.basename, registration.unlinked)),
        source=source,
        output=output,
    )
    if registration.faults:
        raise _broken(library, registration.faults)
    return library


def _named(op: Op, function: PythonOp | None) -> Op:
    if function is None:
        return op
    names = dict(enumerate(function.parameters))
    inputs = Named(replace(each, name=names.get(index, each.name)) for index, each in enumerate(op.inputs))
    is_unique = len({each.name for each in inputs}) == len(inputs)
    return replace(op, inputs=inputs if is_unique else op.inputs, doc=function.doc)


def _broken(library: Library, faults: list[OpFault]) -> BrokenOpError:
    shown = "; ".join(map(str, faults[:_SHOWN_FAULTS]))
    if len(faults) > _SHOWN_FAULTS:
        shown += f"; and {count(len(faults) - _SHOWN_FAULTS, 'other')}"
    remedy = " ".join(dict.fromkeys(_REMEDIES[fault.kind] for fault in faults))
    error = BrokenOpError(
        f"{library.name} registered what cannot be read: {shown}.", remedy, output=library.output
    )
    error.faults = tuple(Fault(fault.kind, fault.op, str(fault)) for fault in faults)
    error.library = library
    return error
