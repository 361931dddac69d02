"""Confirming defaults in a second process, which loads the library anew and poses as another machine.

Its ids, its random seeds, its date and its processors differ. A default that comes from one of those is no
default, and would make the library differ from its own contract.
"""

import os
from contextlib import suppress

from ortintrospect import _native
from ortintrospect._process import (
    Caps,
    ConfirmElsewhere,
    ConfirmKernels,
    Ending,
    Given,
    Host,
    KernelId,
    KernelResult,
    LoadElsewhere,
    OpCallback,
    Proof,
    R,
    Request,
    RunTrial,
    SearchResult,
    Snapshot,
    TrialNode,
    system,
)
from ortintrospect._worker.context import Context
from ortintrospect._worker.search import nodes, obstacles, snapshots
from ortintrospect._worker.search.runners import (
    BUSY_FACTOR,
    ChildRunner,
    LocalRunner,
    NeedsChildError,
    Runner,
    in_new_thread,
    trial_seconds,
)
from ortintrospect._worker.search.snapshots import FILL
from ortintrospect._worker.search.trials import Trial
from ortintrospect.errors import Error

Results = dict[KernelId, KernelResult]

_MORE_PROCESSORS = 15
_HEARTBEAT = 0.2


def needs_confirming(result: KernelResult) -> bool:
    return any(each.proofs or _quotes_a_number(each) for each in result.values())


def _quotes_a_number(result: SearchResult) -> bool:
    said = (result.obstacle or "").partition(": ")[2]
    return result.obstacle_node is not None and any(map(str.isdigit, said))


def wait_for(context: Context, host: Host, request: Request[R]) -> R | Ending:
    """For a submitted request that bounds its own steps."""
    while not host.has_replied(within=min(_HEARTBEAT, context.timeout / 4)):
        context.progress()
    return host.result(request, context.timeout, context.progress)


class FirstTry:
    """An unloaded copy that loads the library during the search. That is all that most libraries need."""

    def __init__(self, context: Context, host: Host) -> None:
        self._context, self._host = context, host
        self._loading = LoadElsewhere(context.library.source, context.timeout, _many(), is_prepared=True)
        host.submit(self._loading)

    def confirm(self, results: Results, caps: Caps) -> Results | None:
        """None if it takes `ConfirmElsewhere`."""
        context = self._context
        try:
            context.progress()
            if isinstance(self._host.result(self._loading, context.timeout / 2), Ending):
                return None
            _, usual = trial_seconds(context, caps, has_examples=False)
            confirming = ConfirmKernels(results, caps, is_isolated=False)
            outcome = self._host.call_trials(confirming, usual, usual * BUSY_FACTOR, context.progress)
        except Error:
            return None
        return None if outcome is None or isinstance(outcome, Ending) or outcome[1] else outcome[0]


def _many() -> int:
    return system.count_processors() + _MORE_PROCESSORS


def confirm(context: Context, request: ConfirmElsewhere) -> Results:
    """A count may be capped or halved, so code that counts the processors sees more, and then only one."""
    results, is_confirmed = request.results, False
    for processors in (_many(), 1):
        if (outcome := _on_machine(context, request, results, processors)) is None:
            continue
        (results, has_counted), is_confirmed = outcome, True
        if not has_counted:
            break
    return results if is_confirmed else without_defaults(results)


def without_defaults(results: Results) -> Results:
    return {
        kernel: {function: _without(each, set(each.attributes)) for function, each in result.items()}
        for kernel, result in results.items()
    }


def _on_machine(
    context: Context, request: ConfirmElsewhere, results: Results, processors: int
) -> tuple[Results, bool] | None:
    with context.start_child() as child:
        try:
            loading = LoadElsewhere(request.source, context.timeout, processors, is_prepared=True)
            if isinstance(child.call(loading, context.timeout), Ending):
                return None
            child.submit(confirming := ConfirmKernels(results, request.caps, is_isolated=True))
            outcome = wait_for(context, child, confirming)
        except Error:
            return None
    return None if isinstance(outcome, Ending) else outcome


def load(context: Context, request: LoadElsewhere) -> None:
    if not request.is_prepared:
        context.prepare(request.source, request.timeout)
    context.setup = LoadElsewhere(request.source, request.timeout, request.processors, is_prepared=False)
    system.pin_thread(os.getpid())  # for code that asks the kernel directly
    os.environ["OMP_NUM_THREADS"] = str(request.processors)
    _native.pose_as_machine(request.processors)
    context.load(request.source)
    if _native.has_sanitizer():  # The library's calls went to the sanitizer's functions.
        _native.pose_as_machine(request.processors)


def confirm_kernels(
    context: Context, local: LocalRunner, request: ConfirmKernels
) -> tuple[Results, bool] | None:
    def confirm_all(runner: Runner) -> Results:
        verdicts: dict[int, list[str]] = {}
        return {
            kernel: {
                function: _Confirmer(context, runner, kernel, function, request.caps).confirm(each, verdicts)
                for function, each in result.items()
            }
            for kernel, result in request.results.items()
        }

    if not request.is_isolated:
        with suppress(NeedsChildError, MemoryError, OSError):  # the last if it closed our descriptors
            return in_new_thread(lambda: confirm_all(local)), _native.processors_were_counted()
        return None
    # The search has shown how long these nodes may take, and some are a user's examples.
    seconds, usual = trial_seconds(context, request.caps, has_examples=True)
    with ChildRunner(context, max(seconds, usual), usual) as runner:
        confirmed = confirm_all(runner)
    return confirmed, _native.processors_were_counted() or context.spawns()  # A spawned child does not tell.


class _Confirmer:
    def __init__(
        self, context: Context, runner: Runner, kernel: KernelId, function: OpCallback, caps: Caps
    ) -> None:
        self._runner, self._kernel, self._function, self._caps = runner, kernel, function, caps
        self._exists = kernel in context.library.addresses

    def confirm(self, result: SearchResult, verdicts: dict[int, list[str]]) -> SearchResult:
        """`verdicts` goes by a proof's identity, for an op that is in two domains has one proof for both."""
        if not self._exists:
            return _without(result, set(result.attributes))
        if result.obstacle and result.obstacle_node and _quotes_a_number(result):
            said = self._run(result.obstacle_node).message
            result = result._replace(obstacle=obstacles.without_passing_words(result.obstacle, said))
        for proof in result.proofs:
            if id(proof) not in verdicts:
                verdicts[id(proof)] = self._refuted(proof)
        refuted = {name for proof in result.proofs for name in verdicts[id(proof)]}
        return _without(result, refuted) if refuted else result

    def _run(self, node: TrialNode, fill: int = 0) -> Trial:
        """Not in the main thread, which has the same id in every fork. A local runner has left it."""
        is_child = isinstance(self._runner, ChildRunner)
        return self._runner.run(
            RunTrial(
                self._kernel,
                self._function,
                node,
                fill,
                True,
                memory=self._caps.memory,
                in_new_thread=is_child,
            )
        )

    def _snapshot(self, proof: Proof, given: dict[str, Given], fill: int = 0) -> Snapshot | None:
        node = proof.node._replace(
            attributes=[*proof.node.attributes, *nodes.attributes(dict(given.items()))]
        )
        if not (trial := self._run(node, fill)).ok:  # as it may be only because of an earlier call
            self._runner.isolate()
            trial = self._run(node, fill)
        return snapshots.of(trial) if trial.has_sound_state else None

    def _refuted(self, proof: Proof) -> list[str]:
        if (absent := self._snapshot(proof, {})) is None:
            return list(proof.defaults)
        filled = self._snapshot(proof, {}, FILL)  # before any value, which the code may keep as its default
        defaults = {name: default for name, (default, _) in proof.defaults.items()}
        if self._snapshot(proof, defaults) == absent:
            return []
        noise = snapshots.noise(absent, filled or absent, FILL)
        refuted = []
        for name, (default, flags) in proof.defaults.items():
            present = self._snapshot(proof, {name: default})
            if present is None or snapshots.differences(absent, present) - noise - flags:
                refuted.append(name)
        return refuted


def _without(result: SearchResult, names: set[str]) -> SearchResult:
    """Without the defaults of these attributes."""
    attributes = {
        name: found._replace(default=None) if name in names else found
        for name, found in result.attributes.items()
    }
    proofs = (
        Proof(proof.node, {name: each for name, each in proof.defaults.items() if name not in names})
        for proof in result.proofs
    )
    return result._replace(attributes=attributes, proofs=[proof for proof in proofs if proof.defaults])
