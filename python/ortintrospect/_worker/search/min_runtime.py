"""Finding the oldest ONNX Runtime that can use a library, by posing as older releases.

A release's minor number is also its API version. Each pose loads the library in a child of a process that
has not loaded it, because libraries keep the first OrtApi that they see.
"""

import functools
from collections.abc import Callable

from ortintrospect import _native
from ortintrospect._process import (
    Cause,
    Ending,
    FindMinimumRelease,
    KernelId,
    MinimumRelease,
    OpCallback,
    Pose,
    PoseAsRelease,
    RegisteredKernel,
    Registration,
    RunTrial,
)
from ortintrospect._semantics import PLUGIN_ENTRY, releases
from ortintrospect._util import Source
from ortintrospect._worker.context import Context
from ortintrospect._worker.library.journal import Journal
from ortintrospect._worker.library.registration import LoadedLibrary
from ortintrospect._worker.search.obstacles import without_own_id
from ortintrospect.errors import Error, RegistrationError

_LAST_PATCH = 15  # more than any release has had
_LAST_OLD_TYPE = 16  # bfloat16


def find_minimum_release(context: Context, request: FindMinimumRelease) -> MinimumRelease | None:
    first = request.registration
    asked = max(first.api_versions, default=1)
    needed, _ = _latest_need(first, request.source)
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
        is_complete = pose(release - 1, patch).kernels >= len(first.kernels)
        if is_complete:
            return MinimumRelease(release - 1, pose(release - 1, patch - 1).problem or "", None, patch)
    reason = before.problem or ""
    if release == asked and before.fails_to_register:
        reason = f"{releases.ASKS_FOR_API} {asked}, and without that {reason}"
    complete = _bisect(
        lambda each: each >= release and pose(each).kernels >= len(first.kernels),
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
        return Pose(str(posed.faults[0]))
    if request.expects_ops and not posed.kernels:
        return Pose("it registers no ops", fails_to_register=True)
    # A plugin may first use the API when it is given devices, which a scan does not do.
    if posed.entry == PLUGIN_ENTRY and min(posed.api_versions, default=0) > request.release:
        return Pose("it has no API to list its devices with", fails_to_register=True)
    addresses = library.addresses if request.release < releases.VARIADIC_OUTPUT_OVERLOADS else None
    needed, reason = _latest_need(posed, request.source, addresses)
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


def _latest_need(
    registration: Registration, source: Source, addresses: dict[KernelId, int] | None = None
) -> tuple[int, str]:
    """A release, and words that follow "With an older release,"."""
    found = [(1, "")]
    found += [(since, f"its entry point calls {name}") for name, since in registration.calls.items()]
    if registration.entry == PLUGIN_ENTRY:
        found.append((releases.PLUGINS, "plugin execution providers are not supported"))
        if registration.kernels:
            found.append((releases.PLUGIN_DOMAINS, "a plugin execution provider cannot publish ops"))
    found += [releases.for_struct(name.name, kernel.version) for name, kernel in registration.kernels.items()]
    if not all(_is_plain(*each) for each in registration.kernels.items()):
        from ortintrospect._worker.search import op_needs

        found += op_needs.find(registration, source, addresses)
    return max(found)


def _is_plain(name: KernelId, kernel: RegisteredKernel) -> bool:
    """Whether every release takes its signature. tests/history fails if this passes too much."""
    types = (*kernel.inputs.types, *kernel.outputs.types)
    is_typed = 0 not in kernel.outputs.types and max(types, default=0) <= _LAST_OLD_TYPE
    return is_typed and not name.overload and not any(kernel.input_memory)
