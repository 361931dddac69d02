"""The calls that a scan makes in its worker: `register`, then `study` if it probes."""

from __future__ import annotations

import os

from ortintrospect._semantics.entry_points import PLUGIN_ENTRY
from ortintrospect._worker import server as inside
from ortintrospect._worker.library import registration as registering

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from ortintrospect import _native
    from ortintrospect._process.linux.fork import Fork
    from ortintrospect._protocol.library import Registration
    from ortintrospect._worker.search.nodes import Values

_MOST_POSES = 24

registration: Registration
_library: _native.Library
_poser: Fork


def register(
    path: str, entry: str | None, imports: Sequence[str], stub_missing: bool, will_study: bool
) -> Registration:
    global registration, _library, _poser
    stubbed = registering.prepare(path, imports, stub_missing)
    if will_study:
        from ortintrospect._process.linux.fork import Fork

        _poser = Fork(lambda *arguments: _pose(path, *arguments))
        __import__("ortintrospect._worker.search.batches")  # now, while the caller is busy
    _library, entry = registering.load(path, entry)
    registration = registering.register(_library, entry, os.path.basename(path))
    registration.stubbed = stubbed
    return registration


def _pose(*arguments: Any) -> object:
    from ortintrospect._worker.library.min_runtime import oldest

    return oldest(*arguments)


def study(examples: dict[int, list[Values]], timeout: float) -> tuple[list[Any], Any, Any]:
    """What probing found for each kernel, the oldest runtime, and the second registration's outcome."""
    from ortintrospect._worker.library.second_registration import register_again
    from ortintrospect._worker.search.batches import probe_all

    inside.stage("its attributes were being probed")
    threaded = len(os.listdir("/proc/self/task")) > 1
    _poser.send(registration, [], timeout / 2)
    probed, demands = probe_all(registration.kernels, examples, timeout)
    inside.stage("registering its ops again")
    second = None
    if registration.entry != PLUGIN_ENTRY:
        second = register_again(
            _library, registration, threaded, min(timeout / 2, 5 if threaded else timeout)
        )
    oldest = _posed(timeout)
    if oldest and any(demand[0] > oldest[0] for demand in demands):
        _poser.send(registration, demands, timeout / 2)
        oldest = _posed(timeout)
    return probed, oldest, second


def _posed(timeout: float) -> Any:
    for _ in range(_MOST_POSES):  # each has its own timeout
        inside.progress()
        if ended := _poser.wait(timeout * 0.6):
            return ended.result
    return None
