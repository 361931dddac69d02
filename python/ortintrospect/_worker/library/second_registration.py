"""What a second call of the entry point does, as happens when a program makes a second session."""

from __future__ import annotations

from ortintrospect import _native, limits
from ortintrospect._process.linux.fork import TIMEOUT, call_forked
from ortintrospect._protocol.library import Registration
from ortintrospect._worker.library.registration import register
from ortintrospect.errors import Error


def register_again(
    library: _native.Library, first: Registration, threaded: bool, timeout: float
) -> tuple[str, str] | None:
    """The outcome and its detail, as in `SecondRegistration`. None: unknown."""
    ended = call_forked(_compare, library, first, timeout=timeout)
    if ended.how == TIMEOUT:  # A fork lacks the library's threads, and may be waiting for one.
        return None if threaded else ("failed", "it did not return")
    return ("failed", f"it ended with {ended.how}") if ended.how else ended.result


def _compare(library: _native.Library, first: Registration) -> tuple[str, str]:
    _native.detach_journal()
    try:
        second = register(library, first.entry, "the library")
    except Error as error:
        return "failed", error.cause
    if second.faults:
        return "failed", second.faults[0][2]
    known = _native.domains()
    if any(known[address][1] for address in first.added):
        return "invalidates", "it released a domain that the first session options still hold"
    for kernel in first.kernels:
        if "fault" in _native.describe(kernel["address"], b"", limits.PARAMETERS, limits.NAME_LENGTH):
            return "invalidates", f"it freed the first call's {kernel['name']}"
    if _repeats_a_domain(second) and not _repeats_a_domain(first):
        return "failed", "it added one domain twice"
    before, after = ({(k["domain"], k["name"]) for k in each.kernels} for each in (first, second))
    detail = f"it gave {len(second.kernels)} kernels after {len(first.kernels)}"
    if before - after or len(second.kernels) < len(first.kernels):
        return "fewer", detail
    if len(second.kernels) > len(first.kernels):
        return "more", detail
    return "same", ""


def _repeats_a_domain(registration: Registration) -> bool:
    return len(registration.added) > len({name for name, _, times in registration.domains if times})
