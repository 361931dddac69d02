"""What a second call of the entry point does, as happens when a program makes a second session."""

from ortintrospect import _native
from ortintrospect._process import Cause, Ending, RegisterAgain, Registration, system
from ortintrospect._worker.context import Context
from ortintrospect._worker.registration import LoadedLibrary, read_op
from ortintrospect._worker.search.obstacles import without_own_id
from ortintrospect.errors import Error
from ortintrospect.library import SecondRegistration

_THREADED_SECONDS = 5


def try_in_child(context: Context) -> SecondRegistration | None:
    """None: unknown. A fork lacks the library's threads, so its hanging proves nothing if there are any."""
    lacks_threads = not context.spawns() and system.count_threads() > 1
    seconds = min(context.timeout / 2, _THREADED_SECONDS) if lacks_threads else context.timeout / 2
    with context.start_child() as child:
        context.progress()
        result = child.call(RegisterAgain(), seconds)
    if not isinstance(result, Ending):
        return result
    if result.cause is Cause.TIMEOUT:
        return None if lacks_threads else SecondRegistration("failed", "it did not return")
    return SecondRegistration("failed", f"it ended with {result.how}")


def register_again(library: LoadedLibrary) -> SecondRegistration:
    first, addresses, added_domains = library.registration, library.addresses, library.added_domains
    try:
        second = library.register()
    except Error as error:
        return SecondRegistration("failed", without_own_id(error.cause))
    if second.faults:
        return SecondRegistration("failed", second.faults[0].message)
    known = _native.domains()
    if any(known[address][1] for address in added_domains):
        return SecondRegistration(
            "invalidates", "it released a domain that the first session options still hold"
        )
    for kernel, address in addresses.items():
        if "fault" in read_op(address):
            return SecondRegistration("invalidates", f"it freed the first call's {kernel.name}")
    if _repeats_a_domain(second) and not _repeats_a_domain(first):
        return SecondRegistration("failed", "it added one domain twice")
    lost = {kernel[:2] for kernel in first.kernels} - {kernel[:2] for kernel in second.kernels}
    detail = f"it gave {len(second.kernels)} kernels after {len(first.kernels)}"
    if lost or len(second.kernels) < len(first.kernels):
        return SecondRegistration("fewer", detail)
    return (
        SecondRegistration("more", detail)
        if len(second.kernels) > len(first.kernels)
        else SecondRegistration("same")
    )


def _repeats_a_domain(registration: Registration) -> bool:
    added = [each.name for each in registration.library.domain_objects for _ in range(each.times_added)]
    return len(added) > len(set(added))
