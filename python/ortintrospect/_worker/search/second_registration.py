"""What a second call of the entry point does, as happens when a program makes a second session."""

from ortintrospect import _native
from ortintrospect._process import Cause, Ending, RegisterAgain, Registration, Repeat, system
from ortintrospect._worker.context import Context
from ortintrospect._worker.library.registration import LoadedLibrary, describe
from ortintrospect._worker.search.obstacles import without_own_id
from ortintrospect.errors import Error

_THREADED_SECONDS = 5


def try_in_child(context: Context) -> Repeat | None:
    """None: unknown. A fork lacks the library's threads, so its hanging proves nothing if there are any."""
    lacks_threads = not context.spawns() and system.count_threads() > 1
    seconds = min(context.timeout / 2, _THREADED_SECONDS) if lacks_threads else context.timeout / 2
    with context.start_child() as child:
        context.progress()
        result = child.call(RegisterAgain(), seconds)
    if not isinstance(result, Ending):
        return result
    if result.cause is Cause.TIMEOUT:
        return None if lacks_threads else Repeat("failed", "it did not return")
    return Repeat("failed", f"it ended with {result.how}")


def register_again(library: LoadedLibrary) -> Repeat:
    first, addresses, added_domains = library.registration, library.addresses, library.added_domains
    try:
        second = library.register()
    except Error as error:
        return Repeat("failed", without_own_id(error.cause))
    if second.faults:
        return Repeat("failed", str(second.faults[0]))
    known = _native.domains()
    if any(known[address][1] for address in added_domains):
        return Repeat("invalidates", "it released a domain that the first session options still hold")
    for kernel, address in addresses.items():
        if "fault" in describe(address):
            return Repeat("invalidates", f"it freed the first call's {kernel.name}")
    if _repeats_a_domain(second) and not _repeats_a_domain(first):
        return Repeat("failed", "it added one domain twice")
    lost = {kernel[:2] for kernel in first.kernels} - {kernel[:2] for kernel in second.kernels}
    detail = f"it gave {len(second.kernels)} kernels after {len(first.kernels)}"
    if lost or len(second.kernels) < len(first.kernels):
        return Repeat("fewer", detail)
    return Repeat("more", detail) if len(second.kernels) > len(first.kernels) else Repeat("same")


def _repeats_a_domain(registration: Registration) -> bool:
    added = [name for name, _, times in registration.domains for _ in range(times)]
    return len(added) > len(set(added))
