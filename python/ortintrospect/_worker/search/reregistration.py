"""Registering a library again, to find the oldest ONNX Runtime that can use it and what a second call does.

To find the oldest release, the recording API emulates older ones. A release's minor number is also its API
version. Each emulation loads the library in a child of a process that has not loaded it, because libraries
keep the first OrtApi that they see.
"""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ortintrospect import _native
from ortintrospect._process import Cause, Ending, KernelId, OpCallback, Registration, SearchRequest, system
from ortintrospect._semantics import PLUGIN_ENTRY, needs, releases
from ortintrospect._util import Source
from ortintrospect._worker.context import Context
from ortintrospect._worker.journal import Journal
from ortintrospect._worker.registration import LoadedLibrary, read_op
from ortintrospect._worker.search.search import ApiCallSample
from ortintrospect._worker.search.trials import RunTrial
from ortintrospect.errors import Error, RegistrationError
from ortintrospect.library import MinimumRuntime, SecondRegistration
from ortintrospect.schema import Variadic

_LAST_PATCH = 15  # more than any release has had
_THREADED_SECONDS = 5


def _without_own_id(text: str) -> str:
    """Leave this process's id out of a library's message."""
    return re.sub(rf"(?<![\w.]){os.getpid()}(?!\w|\.\d)", "...", text) if os.getpid() > 99 else text


# The oldest release


@dataclass(frozen=True)
class FindMinimumRuntime(SearchRequest[MinimumRuntime | None]):
    """Find the oldest usable release. For a process that has not loaded the library.

    The fields say what the library did with the newest release.
    """

    source: Source
    kernels: int
    api_version: int  # the highest that it asked for
    asks_for_release: bool  # It called GetVersionString.
    needed_release: int  # by its ops and its entry point's calls
    samples: list[ApiCallSample]


class Emulation(NamedTuple):
    """How a library fares with one release."""

    problem: str | None  # words that follow "With an older release,"
    kernels: int = 0
    fails_to_register: bool = False


@dataclass(frozen=True)
class EmulateRelease(SearchRequest[Emulation]):
    """Load and register the library as this release would, and repeat the samples that it may not serve."""

    source: Source
    release: int
    patch: int
    expects_ops: bool
    samples: list[ApiCallSample]


def minimum_runtime_request(library: LoadedLibrary, samples: list[ApiCallSample]) -> FindMinimumRuntime:
    return FindMinimumRuntime(
        library.source,
        kernels=len(library.addresses),
        api_version=max(library.registration.library.api_versions, default=1),
        asks_for_release=bool(library.journal.subjects("version")),
        needed_release=_latest_need(library)[0],
        samples=samples,
    )


def find_minimum_runtime(context: Context, request: FindMinimumRuntime) -> MinimumRuntime | None:
    """Bisect the releases. Returns None if not even the newest works."""
    asked, needed = request.api_version, request.needed_release
    newest = max(releases.NEWEST, asked, needed)

    @functools.cache
    def emulate(release: int, patch: int = 0) -> Emulation:
        with context.start_child() as child:
            context.progress()
            emulating = EmulateRelease(request.source, release, patch, request.kernels > 0, request.samples)
            result = child.call(emulating, context.timeout / 2)
        context.progress()
        if isinstance(result, Ending):
            what = "does not return" if result.cause is Cause.TIMEOUT else f"ends with {result.how}"
            return Emulation(f"it {what}", fails_to_register=True)
        return result

    # Most libraries need just what they were seen to use. One that asks for the release may adapt to it.
    guess = max(needed, 1 if request.asks_for_release else asked, *(each.since for each in request.samples))
    tries = [1, guess, guess - 1] if request.asks_for_release else [guess, guess - 1]
    release = _bisect(lambda each: emulate(each).problem is None, tries, newest)
    if release is None:
        return None
    older = release - 1
    before = emulate(older) if older else Emulation("there is no older release")
    if request.asks_for_release and before.fails_to_register and not emulate(older, _LAST_PATCH).problem:
        patch = _bisect(lambda each: not emulate(older, each).problem, [], _LAST_PATCH) or _LAST_PATCH
        if emulate(older, patch).kernels >= request.kernels:
            return _minimum_runtime(older, emulate(older, patch - 1).problem or "", None, patch)
    reason = before.problem or ""
    if release == asked and before.fails_to_register:
        reason = f"{releases.ASKS_FOR_API} {asked}, and without that {reason}"
    with_all_ops = _bisect(
        lambda each: each >= release and emulate(each).kernels >= request.kernels, [release, older], newest
    )
    return _minimum_runtime(release, reason, None if with_all_ops == release else with_all_ops)


def _minimum_runtime(release: int, reason: str, all_ops_from: int | None, patch: int = 0) -> MinimumRuntime:
    """Name the release. One that is older than any that we have measured is only a lower bound."""
    name = f"1.{release}.{patch}" if patch else f"1.{release}"
    all_ops = f"1.{all_ops_from}" if all_ops_from else None
    if release < releases.OLDEST:
        return MinimumRuntime(f"1.{releases.OLDEST}", reason, all_ops, lower_bound=name)
    return MinimumRuntime(name, reason, all_ops)


def _bisect(holds: Callable[[int], bool], tries: list[int], highest: int) -> int | None:
    """Find the least number from 1 for which `holds`, if it holds for all higher ones. `tries` come first."""
    low, high = 0, highest + 1
    while high - low > 1:
        number = tries.pop(0) if tries else (low + high) // 2
        if low < number < high:
            low, high = (low, number) if holds(number) else (number, high)
    return high if high <= highest else None


def emulate_release(context: Context, request: EmulateRelease) -> Emulation:
    _native.emulate_release(request.release, request.patch, True)
    _native.set_api_quirks(*releases.api_quirks(request.release), [])
    try:
        library = LoadedLibrary(request.source)
        registered = library.register()
    except Error as error:
        return Emulation(_without_own_id(error.cause), fails_to_register=isinstance(error, RegistrationError))
    if registered.faults:
        return Emulation(registered.faults[0].message)
    if request.expects_ops and not registered.kernels:
        return Emulation("it registers no ops", fails_to_register=True)
    # A plugin may first use the API when it is given devices, which a scan does not do.
    if library.entry == PLUGIN_ENTRY and min(registered.library.api_versions, default=0) > request.release:
        return Emulation("it has no API to list its devices with", fails_to_register=True)
    needed, reason = _latest_need(library, request.release < releases.VARIADIC_OUTPUT_OVERLOADS)
    if needed > request.release:
        return Emulation(reason)
    for trial in (trial for since, trial in request.samples if since > request.release):
        context.confine(request.source.permissions)
        context.enter_empty_folder()
        if call := _newer_call(library, trial, request.release):
            return Emulation(f"the {trial.function.value} of {trial.kernel.name} calls {call}")
    return Emulation(None, len(registered.kernels))


def _newer_call(library: LoadedLibrary, trial: RunTrial, release: int) -> str | None:
    """Repeat a trial, and name a function that it calls although the release lacks it."""
    kernel = library.registration.kernels.get(trial.kernel)
    if kernel is None or not trial.function.is_in(kernel):
        return None
    if trial.function is OpCallback.SHAPE_FUNCTION:
        _native.try_shape_function(library.addresses[trial.kernel], trial.node, 0, False, b"")
    else:
        _native.try_constructor(library.addresses[trial.kernel], trial.node, 0, False, False, b"")
    calls = Journal(_native.read_journal()).calls
    return next((name for name, since in calls.items() if since > release), None)


def _latest_need(library: LoadedLibrary, with_variadic_terms: bool = False) -> tuple[int, str]:
    """Give the release that the registration needs, and why, as words that follow "With an older release,".

    `with_variadic_terms` also calls the variadic callbacks of overloads, as old releases needlessly do.
    """
    kernels = library.registration.kernels
    found = [(1, "")]
    found += [(since, f"its entry point calls {name}") for name, since in library.journal.calls.items()]
    if library.entry == PLUGIN_ENTRY:
        found.append((releases.PLUGINS, "plugin execution providers are not supported"))
        if kernels:
            found.append((releases.PLUGIN_DOMAINS, "a plugin execution provider cannot publish ops"))
    found += [releases.for_struct(name.name, kernel.struct_version or 0) for name, kernel in kernels.items()]
    for op in library.registration.library.ops:
        of_op = list(needs.of_op(op))
        for index, kernel in enumerate(op.kernels[1:], start=1):
            if with_variadic_terms and needs.has_variadic_callbacks(kernel):
                terms = _native.variadic_terms(library.addresses[KernelId(op.domain, op.name, index)])
                of_op += needs.of_variadic_callbacks(op, Variadic(*terms[:2]), Variadic(*terms[2:]))
        found += [(need.release, need.reason) for need in of_op]
    return max(found)


# A second call of the entry point, as happens when a program makes a second session


class RegisterAgain(SearchRequest[SecondRegistration]):
    """Call the entry point a second time."""


def try_second_registration(context: Context) -> SecondRegistration | None:
    """Send `RegisterAgain` to a child. Returns None if it hangs in a fork without the library's threads."""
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
    """Call the entry point again, and compare what it registers with the first call's."""
    first, addresses, added_domains = library.registration, library.addresses, library.added_domains
    try:
        second = library.register()
    except Error as error:
        return SecondRegistration("failed", _without_own_id(error.cause))
    if second.faults:
        return SecondRegistration("failed", second.faults[0].message)
    known = _native.domains()
    if any(known[address][1] for address in added_domains):
        detail = "it released a domain that the first session options still hold"
        return SecondRegistration("invalidates", detail)
    for kernel, address in addresses.items():
        if "fault" in read_op(address):
            return SecondRegistration("invalidates", f"it freed the first call's {kernel.name}")
    if _repeats_a_domain(second) and not _repeats_a_domain(first):
        return SecondRegistration("failed", "it added one domain twice")
    lost = {kernel[:2] for kernel in first.kernels} - {kernel[:2] for kernel in second.kernels}
    detail = f"it gave {len(second.kernels)} kernels after {len(first.kernels)}"
    if lost or len(second.kernels) < len(first.kernels):
        return SecondRegistration("fewer", detail)
    if len(second.kernels) > len(first.kernels):
        return SecondRegistration("more", detail)
    return SecondRegistration("same")


def _repeats_a_domain(registration: Registration) -> bool:
    added = [each.name for each in registration.library.domain_objects for _ in range(each.times_added)]
    return len(added) > len(set(added))
