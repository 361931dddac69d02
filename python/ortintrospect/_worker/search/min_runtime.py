"""Finding the oldest ONNX Runtime that can use a library, by posing as older releases.

A release's minor number is also its API version. Each pose loads the library in a child of a process that
has not loaded it, because libraries keep the first OrtApi that they see.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

from ortintrospect import _native
from ortintrospect._process import (
    ApiCallSample,
    Cause,
    Ending,
    FindMinimumRelease,
    KernelId,
    MinimumRelease,
    OpCallback,
    Pose,
    PoseAsRelease,
    RunTrial,
)
from ortintrospect._semantics import PLUGIN_ENTRY, needs, releases
from ortintrospect._worker.context import Context
from ortintrospect._worker.journal import Journal
from ortintrospect._worker.registration import LoadedLibrary
from ortintrospect._worker.search.obstacles import without_own_id
from ortintrospect.errors import Error, RegistrationError
from ortintrospect.library import MinimumRuntime
from ortintrospect.schema import Variadic

_LAST_PATCH = 15  # more than any release has had


def question(library: LoadedLibrary, samples: list[ApiCallSample]) -> FindMinimumRelease:
    asked = max(library.registration.library.api_versions, default=1)
    needed, _ = _latest_need(library)
    asks = bool(library.journal.subjects("version"))
    return FindMinimumRelease(library.source, asked, needed, asks, len(library.addresses), samples)


def public(found: MinimumRelease) -> MinimumRuntime:
    release, reason, all_ops, patch = found
    name = f"1.{release}.{patch}" if patch else f"1.{release}"
    minimum = MinimumRuntime(name, reason, f"1.{all_ops}" if all_ops else None)
    if release < releases.OLDEST:
        return replace(minimum, release=f"1.{releases.OLDEST}", lower_bound=name)
    return minimum


def find_minimum_release(context: Context, request: FindMinimumRelease) -> MinimumRelease | None:
    first, asked, needed = request, request.asked_api, request.needed_release
    newest = max(releases.NEWEST, asked, needed)

    @functools.cache
    def pose(release: int, patch: int = 0) -> Pose:
        with context.start_child() as child:
            context.progress()
            posing = PoseAsRelease(request.source, release, patch, bool(first.kernels), request.samples)
            result = child.call(posing, context.timeout / 2)
        context.progress()
        if isinstance(result, Ending):
            what = "does not return" if result.cause is Cause.TIMEOUT else f"ends with {result.how}"
            return Pose(f"it {what}", fails_to_register=True)
        return result

    # Most libraries need just what they were seen to use. One that asks for the release may adapt to it.
    guess = max(needed, 1 if first.asks_for_release else asked, *(sample.since for sample in request.samples))
    tries = [1, guess, guess - 1] if first.asks_for_release else [guess, guess - 1]
    release = _bisect(lambda each: pose(each).problem is None, tries, newest)
    if release is None:
        return None
    before = pose(release - 1) if release > 1 else Pose("there is no older release")
    if first.asks_for_release and before.fails_to_register and not pose(release - 1, _LAST_PATCH).problem:
        patch = _bisect(lambda each: not pose(release - 1, each).problem, [], _LAST_PATCH) or _LAST_PATCH
        is_complete = pose(release - 1, patch).kernels >= first.kernels
        if is_complete:
            return MinimumRelease(release - 1, pose(release - 1, patch - 1).problem or "", None, patch)
    reason = before.problem or ""
    if release == asked and before.fails_to_register:
        reason = f"{releases.ASKS_FOR_API} {asked}, and without that {reason}"
    complete = _bisect(
        lambda each: each >= release and pose(each).kernels >= first.kernels,
        [release, release - 1],
        newest,
    )
    return MinimumRelease(release, reason, None if complete == release else complete)


def _bisect(holds: Callable[[int], bool], tries: list[int], newest: int) -> int | None:
    """The least release for which `holds`, given that it holds for all later ones too."""
    low, high = 0, newest + 1
    while high - low > 1:
        release = tries.pop(0) if tries else (low + high) // 2
        if low < release < high:
            low, high = (low, release) if holds(release) else (release, high)
    return high if high <= newest else None


def pose_as_release(context: Context, request: PoseAsRelease) -> Pose:
    _native.pose_as(request.release, request.patch, True)
    _native.set_manner(*releases.api_quirks(request.release), [])
    try:
        library = LoadedLibrary(request.source)
        posed = library.register()
    except Error as error:
        return Pose(without_own_id(error.cause), fails_to_register=isinstance(error, RegistrationError))
    if posed.faults:
        return Pose(posed.faults[0].message)
    if request.expects_ops and not posed.kernels:
        return Pose("it registers no ops", fails_to_register=True)
    # A plugin may first use the API when it is given devices, which a scan does not do.
    if library.entry == PLUGIN_ENTRY and min(posed.library.api_versions, default=0) > request.release:
        return Pose("it has no API to list its devices with", fails_to_register=True)
    needed, reason = _latest_need(library, request.release < releases.VARIADIC_OUTPUT_OVERLOADS)
    if needed > request.release:
        return Pose(reason)
    for trial in (trial for since, trial in request.samples if since > request.release):
        context.confine(request.source.permissions)
        context.enter_empty_folder()
        if late := _late_call(library, trial, request.release):
            return Pose(f"the {trial.function.value} of {trial.kernel.name} calls {late}")
    return Pose(None, len(posed.kernels))


def _late_call(library: LoadedLibrary, trial: RunTrial, release: int) -> str | None:
    """A function that this release lacks, if repeating the trial still calls one."""
    kernel = library.registration.kernels.get(trial.kernel)
    if kernel is None or not trial.function.is_in(kernel):
        return None
    if trial.function is OpCallback.SHAPE_FUNCTION:
        _native.try_shape_function(library.addresses[trial.kernel], trial.node, 0, False, b"")
    else:
        _native.try_constructor(library.addresses[trial.kernel], trial.node, 0, False, False, b"")
    calls = Journal(_native.read_journal()).calls
    return next((name for name, since in calls.items() if since > release), None)


def _latest_need(library: LoadedLibrary, calls_variadic_callbacks: bool = False) -> tuple[int, str]:
    """A release, and words that follow "With an older release,"."""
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
            if calls_variadic_callbacks and needs.has_variadic_callbacks(kernel):
                terms = _native.variadic_terms(library.addresses[KernelId(op.domain, op.name, index)])
                of_op += needs.of_terms(op, Variadic(*terms[:2]), Variadic(*terms[2:]))
        found += [(need.release, need.reason) for need in of_op]
    return max(found)
