"""Whether a library needs a newer ONNX Runtime than before, or its scan only came upon more of its needs."""

import re

from ortintrospect._features.diff import overloads
from ortintrospect._features.diff.evidence import Compatibility, ScanEvidence
from ortintrospect._semantics import needs
from ortintrospect.library import Library

# Manifests hold these reasons only as text.
_CALL = re.compile(r"the (?:constructor|shape function) of (.+) calls (\w+)")
_TIMEOUT = "it does not return"


def is_raised(old: Library, new: Library, was: needs.Need, now: needs.Need, evidence: ScanEvidence) -> bool:
    """`now` is the later release. A timeout proves nothing, nor does a call that one search missed."""
    if _declared(new) > max(_declared(old), was.release):
        return True
    if not (call := _CALL.fullmatch(now.reason)):
        return now.reason != _TIMEOUT
    for after in (op for op in new.ops if op.name == call[1]):
        if (before := old.get(after.domain, after.name)) is None:
            return True
        if any(
            evidence.newly_called(pair, call[2]) is Compatibility.BROKEN
            for pair in overloads.pairs(before, after)
        ):
            return True
    return False


def _declared(library: Library) -> int:
    """The latest release that its signatures need, or whose API it asks for."""
    of_ops = (need.release for op in library.ops for need in needs.of_op(op))
    return max((*library.api_versions, *of_ops), default=0)
