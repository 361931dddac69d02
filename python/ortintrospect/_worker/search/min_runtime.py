"""Finding the oldest ONNX Runtime that can use a library, by posing as older releases.

A release's minor number is also its API version. Each pose loads the library in a child of a process that
has not loaded it, because libraries keep the first OrtApi that they see.
"""

import functools
from collections.abc import Callable, Iterator, Sequence

from ortintrospect import _native
from ortintrospect._protocol import Cause, Ending
from ortintrospect._protocol.library import KernelId, Registration
from ortintrospect._protocol.ops import ops_of
from ortintrospect._protocol.search import (
    FindMinimumRelease,
    Function,
    MinimumRelease,
    Pose,
    PoseAsRelease,
    RunTrial,
)
from ortintrospect._semantics import needs, releases
from ortintrospect._semantics.entry_points import PLUGIN_ENTRY
from ortintrospect._semantics.needs import Need
from ortintrospect._worker.context import Context
from ortintrospect._worker.library.journal import Journal
from ortintrospect._worker.library.registration import LoadedLibrary
from ortintrospect._worker.search.obstacles import without_own_id
from ortintrospect.errors import Error, RegistrationError
from ortintrospect.schema import Op, Variadic


def find_minimum_release(context: Context, request: FindMinimumRelease) -> MinimumRelease | None:
    first = request.registration
    asked = max(first.api_versions, default=1)
    needed = _latest_need(first, ops_of(first, request.source)).release
    newest = max(releases.NEWEST, asked, needed)

    @functools.cache
    def pose(release: int) -> Pose:
        with context.start_child() as child:
            context.progress()
            posing = PoseAsRelease(request.source, release, bool(first.kernels), request.samples)
            result = child.call(posing, context.timeout / 2)
        context.progress()
        if isinstance(result, Ending):
            what = "does not return" if result.cause is Cause.TIMEOUT else f"ends with {result.how}"
            return Pose(f"it {what}", fails_to_register=True)
        return result

    # Most libraries need just what they were seen to use. One that asks for the release may adapt to it.
    guess = max(needed, 1 if first.asks_for_release else asked, *(sample.since for sample in request.samples))
    release = _bisect(lambda each: pose(each).problem is None, guess, newest)
    if release is None:
        return None
    before = pose(release - 1) if release > 1 else Pose("there is no older release")
    reason = before.problem or ""
    if release == asked and before.fails_to_register:
        reason = f"{needs.ASKS_FOR_API} {asked}, and without that {reason}"
    complete = _bisect(
        lambda each: each >= release and pose(each).kernels >= len(first.kernels), release, newest
    )
    return MinimumRelease(release, reason, None if complete == release else complete)


def _bisect(holds: Callable[[int], bool], guess: int, newest: int) -> int | None:
    """The least release for which `holds`, given that it holds for all later ones too."""
    low, high = 0, newest + 1
    tries = [guess, guess - 1, 1]  # One that does with less than the guess often adapts to any release.
    while high - low > 1:
        release = tries.pop(0) if tries else (low + high) // 2
        if low < release < high:
            low, high = (low, release) if holds(release) else (release, high)
    return high if high <= newest else None


def pose_as_release(request: PoseAsRelease) -> Pose:
    _native.pose_as(request.release, True)
    _native.set_manner(*releases.manner(request.release), [])
    try:
        library = LoadedLibrary(request.source)
        posed = library.register()
    except Error as error:
        return Pose(without_own_id(error.cause), fails_to_register=isinstance(error, RegistrationError))
    if posed.faults:
        return Pose(str(posed.faults[0]))
    if request.expects_ops and not posed.kernels:
        return Pose("it registers no ops", fails_to_register=True)
    # A plugin may first use the API when it is given devices, which a scan does not do.
    if posed.entry == PLUGIN_ENTRY and min(posed.api_versions, default=0) > request.release:
        return Pose("it has no API to list its devices with", fails_to_register=True)
    ops = ops_of(posed, request.source)
    if (need := _latest_need(posed, ops)).release > request.release:
        return Pose(need.reason)
    for need in _needs_of_terms(library, ops) if request.release < releases.VARIADIC_OUTPUT_OVERLOADS else ():
        if need.release > request.release:
            return Pose(need.reason)
    for since, trial in request.samples:
        if since > request.release and (late := _late_call(library, trial, request.release)):
            return Pose(f"the {trial.function.value} of {trial.kernel.name} calls {late}")
    return Pose(None, len(posed.kernels))


def _late_call(library: LoadedLibrary, trial: RunTrial, release: int) -> str | None:
    """A function that this release lacks, if repeating the trial still calls one."""
    kernel = library.registration.kernels.get(trial.kernel)
    if kernel is None or not trial.function.is_in(kernel):
        return None
    if trial.function is Function.SHAPE_FUNCTION:
        _native.try_shape_function(library.addresses[trial.kernel], trial.node, 0, False, b"")
    else:
        _native.try_constructor(library.addresses[trial.kernel], trial.node, 0, False, False, b"")
    calls = Journal(_native.read_journal()).calls
    return next((name for name, since in calls.items() if since > release), None)


def _latest_need(registration: Registration, ops: Sequence[Op]) -> Need:
    found = [Need(1, "")]
    found += [Need(since, f"its entry point calls {name}") for name, since in registration.calls.items()]
    if registration.entry == PLUGIN_ENTRY:
        found.append(Need(releases.PLUGINS, "plugin execution providers are not supported"))
        if ops:
            found.append(Need(releases.PLUGIN_DOMAINS, "a plugin execution provider cannot publish ops"))
    for op in ops:
        found += [needs.of_struct(op), *needs.of_op(op)]
    return max(found)


def _needs_of_terms(library: LoadedLibrary, ops: Sequence[Op]) -> Iterator[Need]:
    """Only old releases call an overload's variadic callbacks without cause, so only their poses do."""
    for op in ops:
        for index, kernel in enumerate(op.kernels[1:], start=1):
            if needs.has_variadic_callbacks(kernel):
                terms = _native.variadic_terms(library.addresses[KernelId(op.domain, op.name, index)])
                yield from needs.of_terms(op, Variadic(*terms[:2]), Variadic(*terms[2:]))
