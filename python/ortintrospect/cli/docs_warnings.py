"""Saying which parts of a docs file a command had to leave out."""

from ortintrospect._output import warn
from ortintrospect._scan import ScanOptions
from ortintrospect._util import count
from ortintrospect.library import Libraries

_MOST = 5


def warn_of_drift(options: ScanOptions, libraries: Libraries) -> None:
    if not options.docs or not libraries or libraries.failures:
        return
    from ortintrospect._docs import contradictions

    ops = [op for library in libraries for op in library.ops]
    if options.docs.ops and not any(map(options.docs.about, ops)):
        warn(f"{options.docs.path} describes none of these ops, and is not used.")
        return
    found = list(contradictions(options.docs, ops))
    for drift in found[:_MOST]:
        warn(drift.message)
    if len(found) > _MOST:
        warn(f"`ortintrospect verify` lists {count(len(found) - _MOST, 'more place')} where it has drifted.")
