"""The trials that replay a contract's nodes."""

from ortintrospect._process import CompareNodes, Replayed, ReplayNode, RunTrial
from ortintrospect._worker.context import Context
from ortintrospect._worker.search import nodes, snapshots
from ortintrospect._worker.search.runners import ChildRunner
from ortintrospect._worker.search.snapshots import FILL
from ortintrospect._worker.search.trials import Trial


def replay_node(context: Context, runner: ChildRunner, request: ReplayNode) -> Replayed | None:
    if (trial := _run(context, runner, request, request.attributes)) is None:
        return None
    record, outcome = trial.record, None if trial.proves_nothing else trial.outcome
    compared = tuple(record.subjects("compared"))
    lookups = tuple(f"the {kind} {name}" for event, name, kind in record.events if event == "lookup")
    calls, has_blind_spot = tuple(record.calls), bool(record.blind_spot or trial.blocked)
    return Replayed(
        outcome, trial.message, record.asks, calls, has_blind_spot, compared, lookups, trial.blocked
    )


def compare_nodes(context: Context, runner: ChildRunner, request: CompareNodes) -> bool | None:
    """The two nodes take turns, so that a clock which ticks between them also shows as noise."""
    taken = []
    for fill in (0, FILL):
        for attributes in (request.one, request.other):
            trial = _run(context, runner, request, attributes, fill)
            if trial is None or not trial.has_sound_state:
                return None
            taken.append(snapshots.of(trial))
    one, other, one_filled, other_filled = taken
    noise = snapshots.noise(one, one_filled, FILL) | snapshots.noise(other, other_filled, FILL)
    spots = snapshots.differences(one, other) - noise
    return bool(spots) and not (request.ignores_flags and snapshots.are_flags(spots, one, other))


def _run(
    context: Context,
    runner: ChildRunner,
    request: ReplayNode | CompareNodes,
    attributes: object,
    fill: int = 0,
) -> Trial | None:
    kernel = context.library.registration.kernels.get(request.kernel)
    if kernel is None or not request.function.is_in(kernel):
        return None
    node = nodes.made_up(request.kernel, kernel, nodes.typed(attributes))
    context.progress()
    runner.restart()
    if isinstance(request, CompareNodes):
        return runner.run(RunTrial(request.kernel, request.function, node, fill, snapshot=True))
    return runner.run(RunTrial(request.kernel, request.function, node, watched=request.watched))
