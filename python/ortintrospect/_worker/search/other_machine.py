"""Confirming defaults in a second process, which loads the library anew and seems to be another machine.

Its ids, its random seeds, its date and its number of processors differ. A default that comes from one of
those is no default, and would make the library differ from its own contract. The same holds for the numbers
in a quoted error message.

`QuickConfirmation` is enough for most libraries. `ConfirmThoroughly` serves the rest.
"""

import functools
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from ortintrospect import _native
from ortintrospect._process import (
    Caps,
    Ending,
    Host,
    KernelId,
    OpCallback,
    SearchRequest,
    TypedAttributes,
    system,
)
from ortintrospect._util import Source
from ortintrospect._worker.context import Context
from ortintrospect._worker.search import snapshots
from ortintrospect._worker.search.nodes import TrialNode
from ortintrospect._worker.search.search import DetailedResult, KernelDetails, NodeDefaults, Obstacle, Results
from ortintrospect._worker.search.trials import (
    BUSY_FACTOR,
    ChildRunner,
    LocalRunner,
    NeedsChildError,
    Runner,
    RunTrial,
    Snapshot,
    Trial,
    in_new_thread,
    trial_seconds,
)
from ortintrospect.errors import Error

_MORE_PROCESSORS = 15
_WORD = re.compile(r"\w+(?:[:.-]\w+)*")


class ConfirmedResults(NamedTuple):
    results: Results  # less what did not hold
    counted_processors: bool  # The library may have asked how many there are.


@dataclass(frozen=True)
class LoadAsOtherMachine(SearchRequest[None]):
    """Load and register the library, on what seems to be a machine with this many processors."""

    source: Source
    timeout: float
    processors: int
    is_prepared: bool  # The imports and the stubs are there already.


@dataclass(frozen=True)
class ConfirmResults(SearchRequest[ConfirmedResults | None]):
    """Check each default, after `LoadAsOtherMachine`.

    Unless `in_child`, the trials run in the process itself, and the result is None if they need a child.
    """

    results: Results
    caps: Caps
    in_child: bool


@dataclass(frozen=True)
class ConfirmThoroughly(SearchRequest[Results]):
    """Send both of the above to new children. For a process that has not loaded the library."""

    source: Source
    results: Results
    caps: Caps


def needs_confirming(kernel: KernelDetails) -> bool:
    return any(each.node_defaults or _quotes_a_number(each.obstacle_parts) for each in kernel.values())


def _quotes_a_number(obstacle: Obstacle | None) -> bool:
    return obstacle is not None and any(map(str.isdigit, obstacle.quote))


def without_defaults(results: Results) -> Results:
    """Forget all defaults, because they could not be confirmed."""
    return {
        kernel: {function: each.without_defaults(set(each.attributes)) for function, each in result.items()}
        for kernel, result in results.items()
    }


class QuickConfirmation:
    """Confirms in `host`, which loads the library while the search runs, and then runs all trials itself."""

    def __init__(self, context: Context, host: Host) -> None:
        self._context, self._host = context, host
        source = context.library.source
        self._loading = LoadAsOtherMachine(source, context.timeout, _many_processors(), is_prepared=True)
        host.submit(self._loading)

    def confirm(self, results: Results, caps: Caps) -> Results | None:
        """Give the results less what did not hold, or None if it takes `ConfirmThoroughly`."""
        context = self._context
        try:
            context.progress()
            if isinstance(self._host.result(self._loading, context.timeout / 2), Ending):
                return None
            _, usual = trial_seconds(context, caps, has_examples=False)
            confirming = ConfirmResults(results, caps, in_child=False)
            reply = self._host.call_trials(confirming, usual, usual * BUSY_FACTOR, context.progress)
        except Error:
            return None
        return reply.results if isinstance(reply, ConfirmedResults) and not reply.counted_processors else None


def _many_processors() -> int:
    return system.count_processors() + _MORE_PROCESSORS


def confirm_thoroughly(context: Context, request: ConfirmThoroughly) -> Results:
    """Confirm with more processors and, if the code counts them, with one too: it may cap the count."""
    results, is_confirmed = request.results, False
    for processors in (_many_processors(), 1):
        if (reply := _confirm_in_child(context, request, results, processors)) is None:
            continue
        results, is_confirmed = reply.results, True
        if not reply.counted_processors:
            break
    return results if is_confirmed else without_defaults(results)


def _confirm_in_child(
    context: Context, request: ConfirmThoroughly, results: Results, processors: int
) -> ConfirmedResults | None:
    with context.start_child() as child:
        try:
            loading = LoadAsOtherMachine(request.source, context.timeout, processors, is_prepared=True)
            if isinstance(child.call(loading, context.timeout), Ending):
                return None
            reply = context.delegate(child, ConfirmResults(results, request.caps, in_child=True))
        except Error:
            return None
    return None if isinstance(reply, Ending) else reply


# In the process that seems to be another machine


def load(context: Context, request: LoadAsOtherMachine) -> None:
    if not request.is_prepared:
        context.prepare(request.source, request.timeout)
    context.setup = replace(request, is_prepared=False)
    system.pin_thread(os.getpid())  # for code that asks the kernel directly
    os.environ["OMP_NUM_THREADS"] = str(request.processors)
    _native.emulate_machine(request.processors)
    context.load(request.source)
    if _native.has_sanitizer():  # The library's calls went to the sanitizer's functions.
        _native.emulate_machine(request.processors)


def confirm(context: Context, local: LocalRunner, request: ConfirmResults) -> ConfirmedResults | None:
    """Serve `ConfirmResults`. No trial runs in the main thread, which has the same id in every fork."""

    def confirm_all(runner: Runner) -> Results:
        refuted: dict[int, list[str]] = {}
        return {
            kernel: {
                function: _Confirmer(context, runner, kernel, function, request.caps).confirm(each, refuted)
                for function, each in result.items()
            }
            for kernel, result in request.results.items()
        }

    if not request.in_child:
        with suppress(NeedsChildError, MemoryError, OSError):  # the last if it closed our descriptors
            return ConfirmedResults(
                in_new_thread(lambda: confirm_all(local)), _native.processors_were_counted()
            )
        return None
    # The search has shown how long these nodes may take, and some are a user's examples.
    seconds, usual = trial_seconds(context, request.caps, has_examples=True)
    with ChildRunner(context, max(seconds, usual), usual) as runner:
        results = confirm_all(runner)
    # A spawned child does not tell whether it counted them.
    return ConfirmedResults(results, _native.processors_were_counted() or context.spawns())


class _Confirmer:
    """Checks the result of one function."""

    def __init__(
        self, context: Context, runner: Runner, kernel: KernelId, function: OpCallback, caps: Caps
    ) -> None:
        self._runner, self._kernel, self._function, self._caps = runner, kernel, function, caps
        self._exists = kernel in context.library.addresses

    def confirm(self, result: DetailedResult, refuted: dict[int, list[str]]) -> DetailedResult:
        """Drop the defaults and the quoted words that are different here.

        `refuted` remembers the verdicts by the identity of each `NodeDefaults`, for kernels that share one.
        """
        if not self._exists:
            return result.without_defaults(set(result.attributes))
        if (obstacle := result.obstacle_parts) and obstacle.node and _quotes_a_number(obstacle):
            quote = _without_varying_words(obstacle.quote, self._run(obstacle.node).message)
            obstacle = obstacle._replace(quote=quote)
            result = replace(result, obstacle=str(obstacle), obstacle_parts=obstacle)
        for each in result.node_defaults:
            if id(each) not in refuted:
                refuted[id(each)] = self._refuted(each)
        names = {name for each in result.node_defaults for name in refuted[id(each)]}
        return result.without_defaults(names) if names else result

    def _refuted(self, found: NodeDefaults) -> list[str]:
        """Name the defaults that do not have the effect of absence here."""
        if (absent := self._snapshot(found.node, {})) is None:
            return list(found.defaults)
        defaults = {name: default for name, (default, _) in found.defaults.items()}
        if self._snapshot(found.node, defaults) == absent:
            return []
        return [name for name in defaults if not self._holds(found, name, absent)]

    def _holds(self, found: NodeDefaults, name: str, first_absent: Snapshot) -> bool:
        """Whether a default has the effect of absence. `first_absent` is from before any value was given."""
        default, flags = found.defaults[name]
        with_it = functools.partial(self._snapshot, found.node, {name: default})
        without_it = functools.partial(self._snapshot, found.node, {})

        def is_equivalent(absence: Callable[[], Snapshot | None]) -> bool:
            effect = snapshots.effect_of_absence(with_it, absence)
            return effect is not None and effect <= flags

        if is_equivalent(lambda: first_absent):
            return True
        if not is_equivalent(without_it):
            return False
        self._runner.isolate()  # Either a clock has ticked since, or the code keeps a given value.
        return is_equivalent(without_it)

    def _snapshot(self, node: TrialNode, given: TypedAttributes, fill: int = 0) -> Snapshot | None:
        node = node.with_attributes(given)
        if not (trial := self._run(node, fill)).ok:  # An earlier call may be to blame.
            self._runner.isolate()
            trial = self._run(node, fill)
        return snapshots.of(trial) if trial.has_sound_state else None

    def _run(self, node: TrialNode, fill: int = 0) -> Trial:
        request = RunTrial(
            self._kernel,
            self._function,
            node,
            fill,
            snapshot=True,
            memory=self._caps.memory,
            in_new_thread=isinstance(self._runner, ChildRunner),  # A local runner is in one already.
        )
        return self._runner.run(request)


def _without_varying_words(message: str, message_here: str) -> str:
    """Leave out the ids, dates and counts that the code's message does not have in this process."""
    lasting, words = set(_WORD.findall(message_here)), _WORD.findall(message)
    varying = {word for word in words if word not in lasting}
    if lasting.isdisjoint(words):  # It failed in another way here, so only numbers are suspect.
        varying = {word for word in varying if any(map(str.isdigit, word))}
    return _WORD.sub(lambda word: "..." if word[0] in varying else word[0], message)
