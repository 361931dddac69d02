"""Finding the oldest ONNX Runtime that can use a library, by posing as older releases.

Releases are known by their minor number, which is also their API version. Each pose loads the library in
a fork of a process that has not registered it, because libraries keep the first OrtApi that they see.
"""

from __future__ import annotations

import functools

from ortintrospect import _native
from ortintrospect._process.linux.fork import TIMEOUT, call_forked
from ortintrospect._protocol.library import Registration
from ortintrospect._semantics import releases
from ortintrospect._semantics.entry_points import PLUGIN_ENTRY
from ortintrospect._worker.library import journal
from ortintrospect._worker.library import registration as registering
from ortintrospect.errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # A trial that called a function of some release: that release, the kernel's domain, name and place
    # among the op's overloads, whether it was the shape function, and the node.
    Demand = tuple[int, str, str, int, bool, _native.Node]


def oldest(
    path: str, first: Registration, demands: list[Demand], timeout: float
) -> tuple[int, str, int | None] | None:
    """The release, why the one before fails, and the first with all ops if that is later. None: unknown."""
    asked = max(map(int, journal.subjects(first.events, "api")), default=1)
    needed = max(_needs(first, journal.calls(first.events)))[0]
    newest = max(releases.NEWEST, asked, needed)

    @functools.cache
    def pose(release: int) -> tuple[str | None, int]:
        ended = call_forked(_pose, path, first, release, demands, timeout=timeout)
        if ended.how:
            return "it does not return" if ended.how == TIMEOUT else f"it ends with {ended.how}", 0
        result: tuple[str | None, int] = ended.result
        return result

    # Most libraries need just what they were seen to use. One that asks for the version may adapt to it.
    adapts = bool(journal.subjects(first.events, "version"))
    guess = max(needed, 1 if adapts else asked, *(demand[0] for demand in demands))
    release = _first(lambda each: pose(each)[0] is None, guess, newest)
    if release is None:
        return None
    reason = pose(release - 1)[0] if release > 1 else "there is no older release"
    if release == asked and reason and reason.startswith(("it ", first.entry)):
        reason = f"it asks for API version {asked}, and without that {reason}"
    complete = _first(lambda each: each >= release and pose(each)[1] >= len(first.kernels), release, newest)
    return release, reason or "", None if complete == release else complete


def _first(holds: Callable[[int], bool], guess: int, newest: int) -> int | None:
    """The least release for which `holds`, given that it holds for all later ones too."""
    low, high = 0, newest + 1
    tries = [guess, guess - 1]
    while high - low > 1:
        release = tries.pop(0) if tries else (low + high) // 2
        if low < release < high:
            low, high = (low, release) if holds(release) else (release, high)
    return high if high <= newest else None


def _pose(path: str, first: Registration, release: int, demands: list[Demand]) -> tuple[str | None, int]:
    """What fails in this release, if anything, and the number of kernels that it gets."""
    _native.detach_journal()
    _native.pose_as(release, True)
    try:
        posed = registering.register(*registering.load(path, first.entry), "the library")
    except Error as error:
        return error.cause, 0
    if posed.faults or (first.kernels and not posed.kernels):
        return posed.faults[0][2] if posed.faults else "it registers no ops", 0
    needed, why = max(_needs(posed, journal.calls(posed.events)))
    if needed > release:
        return why, 0
    for since, domain, name, place, is_shape_function, node in demands:
        overloads = [
            k for k in posed.kernels if since > release and (k["domain"], k["name"]) == (domain, name)
        ]
        if place < len(overloads) and (
            late := _late_call(overloads[place], is_shape_function, node, release)
        ):
            return f"the {'shape function' if is_shape_function else 'constructor'} of {name} calls {late}", 0
    return None, len(posed.kernels)


def _late_call(
    kernel: dict[str, Any], is_shape_function: bool, node: _native.Node, release: int
) -> str | None:
    """A function that this release lacks, if repeating the trial still calls one."""
    if is_shape_function and "InferOutputShapeFn" not in kernel["callbacks"]:
        return None
    if is_shape_function:
        _native.try_shape_function(kernel["address"], node, 0, False)
    else:
        _native.try_constructor(kernel["address"], node, 0, False, False)
    return next((name for name, since in journal.calls(journal.read()).items() if since > release), None)


def _needs(registration: Registration, calls: dict[str, int]) -> list[tuple[int, str]]:
    """Releases, each with what an earlier one lacks."""
    needs = [(1, ""), *((since, f"its entry point calls {name}") for name, since in calls.items())]
    if registration.entry == PLUGIN_ENTRY:
        needs.append((releases.PLUGINS, "plugin execution providers are not supported"))
        if registration.kernels:
            needs.append((releases.PLUGIN_DOMAINS, "a plugin execution provider cannot publish ops"))
    for kernel in registration.kernels:
        name, version = kernel["name"], kernel["version"]
        needs.append((min(version, releases.TOLERATES_NEWER_OPS), f"{name} has op.version {version}"))
        (inputs, _, _), (outputs, options, _) = kernel["inputs"], kernel["outputs"]
        needs += [
            (releases.ELEMENT_TYPES.get(n, 1), f"{name}'s element type {n} is unknown")
            for n in inputs + outputs
        ]
        untyped = any(element == 0 and option == 0 for element, option in zip(outputs, options, strict=True))
        if untyped and inputs.count(0) != 1 and "InferOutputShapeFn" in kernel["callbacks"]:
            needs.append(
                (releases.SHAPE_FUNCTION_GIVES_TYPES, f"only its shape function gives {name}'s output a type")
            )
    return needs
