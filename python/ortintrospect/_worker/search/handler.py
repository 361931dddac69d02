"""The requests about a registered library."""

import gc
from functools import cached_property

from ortintrospect._process import (
    ApiCallSample,
    Caps,
    CompareNodes,
    ConfirmElsewhere,
    ConfirmKernels,
    Ending,
    FindFollowers,
    FindMinimumRelease,
    Host,
    LoadChanged,
    LoadElsewhere,
    NodeResult,
    PoseAsRelease,
    ProbeLibrary,
    ProbeResult,
    RegisterAgain,
    ReplayNode,
    RunTrial,
    SearchBatch,
    SearchKernel,
    SearchRequest,
    TrialOutcome,
    TryNode,
    TrySuspects,
)
from ortintrospect._semantics import PLUGIN_ENTRY
from ortintrospect._util import encode
from ortintrospect._worker.context import Context
from ortintrospect._worker.journal import set_stage
from ortintrospect._worker.search import (
    batches,
    elsewhere,
    environment,
    min_runtime,
    nodes,
    replay,
    second_registration,
)
from ortintrospect._worker.search.instructions import host
from ortintrospect._worker.search.runners import ChildRunner, LocalRunner
from ortintrospect._worker.search.sharing import Searched
from ortintrospect._worker.search.snapshots import FILL
from ortintrospect.errors import Stage

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # A search keeps nearly all that it makes.


class SearchHandler:
    _unloaded_copy: Host  # Its children load the library.
    _other_machine: Host  # It loads the library itself.

    def __init__(self, context: Context) -> None:
        self._context = context
        self._searched = Searched()

    def prepare(self) -> None:
        host.patterns()

    def keep_unloaded_copies(self) -> None:
        """Call this before the library is loaded, if it is to be probed."""
        gc.freeze()  # A collection in a fork would copy every page that holds an object.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._unloaded_copy, self._other_machine = self._context.start_child(), self._context.start_child()

    def handle(self, request: SearchRequest[object]) -> object:
        context = self._context
        match request:
            case RunTrial():
                return self._local_runner.attempt(request)
            case SearchKernel():
                return batches.search_locally(self._local_runner, context.library, request, self._searched)
            case SearchBatch():
                return batches.search_batch(context, request)
            case ProbeLibrary():
                return self._probe(request)
            case ConfirmElsewhere():
                return elsewhere.confirm(context, request)
            case LoadElsewhere():
                elsewhere.load(context, request)
                return None
            case ConfirmKernels():
                return elsewhere.confirm_kernels(context, self._local_runner, request)
            case FindFollowers():
                return environment.Experiments(context, request).run()
            case LoadChanged():
                environment.load(context, request)
                return None
            case TrySuspects():
                return environment.try_suspects(context, self._local_runner, request)
            case TryNode():
                return self._try_node(request)
            case ReplayNode():
                return replay.replay_node(context, self._child_runner, request)
            case CompareNodes():
                return replay.compare_nodes(context, self._child_runner, request)
            case RegisterAgain():
                return second_registration.register_again(context.library)
            case FindMinimumRelease():
                return min_runtime.find_minimum_release(context, request)
            case PoseAsRelease():
                return min_runtime.pose_as_release(context, request)
        raise TypeError(request)

    @cached_property
    def _local_runner(self) -> LocalRunner:
        return LocalRunner(self._context)

    @cached_property
    def _child_runner(self) -> ChildRunner:
        return ChildRunner(self._context, self._context.timeout / 4)

    def _probe(self, request: ProbeLibrary) -> ProbeResult:
        """The unloaded copy poses as older releases while the defaults are confirmed."""
        context, library = self._context, self._context.library
        set_stage(Stage.PROBING)
        first_try = elsewhere.FirstTry(context, self._other_machine)
        results = batches.search_all(context, request)
        samples: dict[str, ApiCallSample] = {}
        for result in (result for kernel in results.values() for result in kernel.values()):
            for name, sample in result.calls.items():
                samples.setdefault(name, sample)
        posing = min_runtime.question(library, list(samples.values()))
        self._unloaded_copy.submit(posing)
        unconfirmed = {kernel: each for kernel, each in results.items() if elsewhere.needs_confirming(each)}
        confirmed = first_try.confirm(unconfirmed, request.caps) if unconfirmed else {}
        set_stage(Stage.REGISTERING_AGAIN)
        repeat = None
        if library.entry != PLUGIN_ENTRY:
            repeat = second_registration.try_in_child(context)
        set_stage(Stage.PROBING)
        context.progress()
        minimum = self._unloaded_copy.result(posing, context.timeout * 0.9, context.progress)
        if confirmed is None:
            confirmed = self._confirm_with_care(
                unconfirmed, request.caps, can_serve=not isinstance(minimum, Ending)
            )
        results = self._without_outside_defaults(results | confirmed, request.caps)
        found = None if isinstance(minimum, Ending) else minimum
        return ProbeResult(results, min_runtime.public(found) if found else None, repeat)

    def _without_outside_defaults(self, results: elsewhere.Results, caps: Caps) -> elsewhere.Results:
        if (question := environment.question_for(self._context, results, caps)) is None:
            return results
        if self._unloaded_copy.pending is None:  # Otherwise it has ended.
            self._other_machine.close()  # The library may be one that can be loaded only so often at a time.
            self._unloaded_copy.submit(question)
            followers = elsewhere.wait_for(self._context, self._unloaded_copy, question)
            if not isinstance(followers, Ending):
                return environment.apply(results, followers)
        return elsewhere.without_defaults(results)

    def _confirm_with_care(
        self, results: elsewhere.Results, caps: Caps, can_serve: bool
    ) -> elsewhere.Results:
        self._other_machine.close()
        if can_serve:
            confirming = ConfirmElsewhere(self._context.library.source, results, caps)
            self._unloaded_copy.submit(confirming)
            confirmed = elsewhere.wait_for(self._context, self._unloaded_copy, confirming)
            if not isinstance(confirmed, Ending):
                return confirmed
        return elsewhere.without_defaults(results)

    def _try_node(self, request: TryNode) -> NodeResult | None:
        kernel = self._context.library.registration.kernels.get(request.kernel)
        if kernel is None or not request.function.is_in(kernel):
            return None
        node = nodes.made_up(request.kernel, kernel, nodes.typed(request.attributes))
        node = node._replace(
            inputs=node.inputs if request.inputs is None else list(map(nodes.raw_type, request.inputs)),
            outputs=node.outputs if request.outputs is None else list(map(nodes.raw_type, request.outputs)),
            constants={k: nodes.raw_tensor(v) for k, v in request.constants.items()},
        )
        if names := request.names:
            inputs, outputs = (list(map(encode, side)) for side in (names.inputs, names.outputs))
            node = node._replace(name=encode(names.node), input_names=inputs, output_names=outputs)
        run = RunTrial(
            request.kernel,
            request.function,
            node,
            fill=FILL if request.is_filled else 0,
            memory=None,
            confinement=request.confinement,
            manner=request.manner,
            missing_ops=request.missing_ops,
        )
        trial = self._child_runner.run(run)
        if not trial.ok:  # as it may have done only because of an earlier call
            self._child_runner.restart()
            trial = self._child_runner.run(run)
        if trial.blocked:
            words = f"it {trial.blocked.describe()}"
            trial = trial._replace(
                outcome=TrialOutcome.REFUSED, message=words, outputs=[None] * len(node.outputs)
            )
        record = trial.record
        return NodeResult(
            trial.outcome,
            trial.message if trial.has_own_message else f"it {trial.message}",
            record.asks,
            trial.outputs,
            record.blind_spot,
            was_unanswered=bool(record.subjects("unanswered")),
            calls=record.calls,
            inner_ops=record.inner_ops,
            size_was_refused="size" in record.subjects("refused"),
            output_was_missing="output" in record.subjects("refused"),
            blocked=trial.blocked,
            output_types=[nodes.tensor_type(each) if each else None for each in trial.outputs],
        )
