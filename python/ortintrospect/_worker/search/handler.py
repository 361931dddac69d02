"""Serving the requests about a registered library. Those that try the caller's nodes are served here."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from ortintrospect._process import (
    CompareNodes,
    NodeResult,
    Replayed,
    ReplayNode,
    SearchRequest,
    TrialOutcome,
    TryNode,
)
from ortintrospect._util import encode
from ortintrospect._worker.context import Context
from ortintrospect._worker.search import nodes, snapshots
from ortintrospect._worker.search.nodes import TrialNode
from ortintrospect._worker.search.snapshots import FILL
from ortintrospect._worker.search.trials import ChildRunner, LocalRunner, RunTrial, Trial
from ortintrospect.values import Value

if TYPE_CHECKING:
    from ortintrospect._worker.search.probing import Prober


class SearchHandler:
    def __init__(self, context: Context) -> None:
        self._context, self._local_runner = context, LocalRunner(context)
        self._prober: Prober | None = None

    def handle(self, request: SearchRequest[object]) -> object:
        match request:
            case RunTrial():
                return self._local_runner.run_raw(request)
            case TryNode():
                return self._try_node(request)
            case ReplayNode():
                return self._replay(request)
            case CompareNodes():
                return self._compare(request)
        return self.prepare_probing().handle(request)

    def prepare_probing(self) -> "Prober":
        """Give the handler of all other requests. Trying a node does not import it, nor the search."""
        if self._prober is None:
            from ortintrospect._worker.search.probing import Prober

            self._prober = Prober(self._context, self._local_runner)
        return self._prober

    @cached_property
    def _child_runner(self) -> ChildRunner:
        return ChildRunner(self._context, self._context.timeout / 4)

    def _generate_node(
        self, request: TryNode | ReplayNode | CompareNodes, attributes: Mapping[str, Value]
    ) -> TrialNode | None:
        """Make a node with these attributes. Returns None if the kernel lacks the requested function."""
        kernel = self._context.library.registration.kernels.get(request.kernel)
        if kernel is None or not request.function.is_in(kernel):
            return None
        return nodes.generate(request.kernel, kernel, nodes.with_types(attributes))

    def _try_node(self, request: TryNode) -> NodeResult | None:
        if (node := self._generate_node(request, request.attributes)) is None:
            return None
        node = _with_given_values(node, request)
        run = RunTrial(
            request.kernel,
            request.function,
            node,
            fill=FILL if request.is_filled else 0,
            memory=None,
            confinement=request.confinement,
            quirks=request.quirks,
            missing_ops=request.missing_ops,
        )
        trial = self._child_runner.run(run)
        if not trial.ok:  # An earlier call may be to blame.
            self._child_runner.restart()
            trial = self._child_runner.run(run)
        if trial.blocked:
            words = f"it {trial.blocked.describe()}"
            trial = trial._replace(
                outcome=TrialOutcome.REFUSED, message=words, outputs=[None] * len(node.outputs)
            )
        journal = trial.journal
        return NodeResult(
            trial.outcome,
            trial.message if trial.has_own_message else f"it {trial.message}",
            journal.asks,
            [nodes.tensor_type(each) if each else None for each in trial.outputs],
            journal.blind_spot,
            was_unanswered=bool(journal.subjects("unanswered")),
            calls=journal.calls,
            inner_ops=journal.inner_ops,
            size_was_refused="size" in journal.subjects("refused"),
            output_was_missing="output" in journal.subjects("refused"),
            blocked=trial.blocked,
        )

    def _replay(self, request: ReplayNode) -> Replayed | None:
        if (node := self._generate_node(request, request.attributes)) is None:
            return None
        trial = self._run_alone(RunTrial(request.kernel, request.function, node, watched=request.watched))
        journal = trial.journal
        return Replayed(
            None if trial.is_inconclusive else trial.outcome,
            trial.message,
            journal.asks,
            calls=tuple(journal.calls),
            has_blind_spot=bool(journal.blind_spot or trial.blocked),
            compared=tuple(journal.subjects("compared")),
            lookups=tuple(f"the {kind} {name}" for event, name, kind in journal.events if event == "lookup"),
            blocked=trial.blocked,
        )

    def _compare(self, request: CompareNodes) -> bool | None:
        """Serve `CompareNodes`. The nodes take turns, so that a ticking clock shows as noise."""
        taken = []
        for fill in (0, FILL):
            for attributes in (request.one, request.other):
                if (node := self._generate_node(request, attributes)) is None:
                    return None
                trial = self._run_alone(RunTrial(request.kernel, request.function, node, fill, snapshot=True))
                if not trial.has_sound_state:
                    return None
                taken.append(snapshots.of(trial))
        one, other, one_filled, other_filled = taken
        noise = snapshots.noise(one, one_filled) | snapshots.noise(other, other_filled)
        changed = snapshots.differences(one, other) - noise
        return bool(changed) and not (request.ignores_flags and snapshots.are_flags(changed, one, other))

    def _run_alone(self, request: RunTrial) -> Trial:
        """Run a trial in a process in which none has run."""
        self._context.progress()
        self._child_runner.restart()
        return self._child_runner.run(request)


def _with_given_values(node: TrialNode, request: TryNode) -> TrialNode:
    """Replace a generated node's inputs, outputs and names by those that the request has."""
    inputs, outputs = (
        generated if given is None else [nodes.raw_type(each) if each else None for each in given]
        for generated, given in ((node.inputs, request.inputs), (node.outputs, request.outputs))
    )
    constants = {index: nodes.raw_tensor(tensor) for index, tensor in request.constants.items()}
    node = node._replace(inputs=inputs, outputs=outputs, constants=constants)
    if names := request.names:
        input_names, output_names = (list(map(encode, side)) for side in (names.inputs, names.outputs))
        node = node._replace(name=encode(names.node), input_names=input_names, output_names=output_names)
    return node
