"""Running the kernels of one op, and what came of it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ortintrospect._fuzz import private
from ortintrospect._fuzz.evidence import ConfirmedFaults
from ortintrospect._fuzz.examiner import Examiner
from ortintrospect._fuzz.examples import Example
from ortintrospect._fuzz.faults import describe
from ortintrospect._fuzz.kernel_run import KernelRun, Sample
from ortintrospect._fuzz.runner import Runner
from ortintrospect._fuzz.templates import templates
from ortintrospect._runtime import can_feed
from ortintrospect._scan import LiveLibrary
from ortintrospect._semantics import kernels
from ortintrospect._util import ANY, Blocked, BlockedError, element_name, hide
from ortintrospect.schema import Kernel, Op

_LONGEST_COMPLAINT = 160


@dataclass
class OpRun:
    op: Op
    evidence: ConfirmedFaults = field(default_factory=ConfirmedFaults)
    runs: dict[int, KernelRun] = field(default_factory=dict)  # by overload, for those that a call worked on
    skipped: dict[int, str] = field(default_factory=dict)  # for the others, why
    blocked: dict[int, Blocked] = field(default_factory=dict)  # or what confinement kept them from
    secrets: tuple[str, ...] = ()  # the texts by which its messages may quote an example


@dataclass(frozen=True)
class OpFuzzer:
    runner: Runner
    live: LiveLibrary
    seed: int

    def run(self, op: Op, examples: Sequence[Example], look_for_faults: bool) -> OpRun:
        """Without `look_for_faults`, only far enough to learn which parameters and ranks work."""
        values = private.joined([example.private for example in examples])
        result = OpRun(op, secrets=(*op.secrets, *values.texts()))
        for index, kernel in enumerate(op.kernels):
            if why := self._why_not(op, kernel, examples):
                result.skipped[index] = why
                continue
            if kernel.example is None and op.blocked and not examples:
                result.blocked[index] = op.blocked
                continue
            try:
                run = self._find_base(op, kernel, examples, values, result.evidence)
                if run.base is None:
                    result.skipped[index] = _why_no_base(run, result.secrets)
                    continue
                run.survey()
                if look_for_faults:
                    run.look_for_faults()
                result.runs[index] = run
            except BlockedError as error:  # The faults that were found by then stand.
                result.blocked[index] = error.blocked
        return result

    def run_sample(self, sample: Sample) -> tuple[OpRun, KernelRun]:
        """Only the kernel that the sample reaches, and only variations of the sample."""
        call = sample.calls[0]
        result = OpRun(call.op)
        run = self._start(call.op, call.kernel, result.evidence)
        index = call.op.kernels.index(call.kernel)
        try:
            run.try_sample(sample)
            if run.base:
                run.survey()
                run.look_for_faults()
                result.runs[index] = run
        except BlockedError as error:
            result.blocked[index] = error.blocked
        return result, run

    def try_node(self, op: Op, kernel: Kernel, node: Example) -> str | None:
        """For a node that leaves values out: why it fails where a full one works, "" if it works, or None."""
        if self._why_not(op, kernel, [node]) or not (starts := node.templates(op, kernel)):
            return None
        short = self._start(op, kernel, ConfirmedFaults())
        if sample := node.with_declared_shapes(self.seed).sample(op, kernel):
            short.try_sample(sample)
        if short.base is None:
            short.search(starts, is_brief=True)
        if short.base:
            return ""
        full = self._start(op, kernel, ConfirmedFaults())
        if starts := Example(node.attributes).templates(op, kernel)[:1]:
            full.search(starts)
        if full.base is None:
            return None
        outcome = Examiner(self.runner, self.live).confirm(node.trim(full.base.call))
        if outcome.result:
            return ""
        if outcome.faults:
            return describe(outcome.faults[0], self.runner.file)
        return outcome.complaint if outcome.has_loaded else None

    def _start(self, op: Op, kernel: Kernel, evidence: ConfirmedFaults) -> KernelRun:
        """A kernel's inputs depend on the seed and on the kernel, and not on the library's other ops."""
        rng = random.Random(ascii((self.seed, op.name, kernel.inputs)))
        return KernelRun(Examiner(self.runner, self.live), evidence, rng)

    def _why_not(self, op: Op, kernel: Kernel, examples: Sequence[Example]) -> str | None:
        ort = self.runner.ort
        if not (usable := ort.usable_providers(self.runner.library)):
            return f"the plugin {ort.why_unusable(self.runner.library)}"
        if kernel.provider not in usable:
            return f"{ort.name} here has no {kernel.provider}"
        if not op.name or not any(kernel is each for each in kernels.usable(op)):
            return "no node can reach the kernel"
        for kind in (*kernel.inputs, *kernel.outputs):
            if kind != ANY and not can_feed(kind):
                return f"numpy has no {element_name(kind)}"
        if not kernel.outputs:
            return "ONNX Runtime runs no model without outputs"
        if kernel.example is None and op.attributes and not examples and not op.blocked:
            return "no attribute values were found that the constructor accepts (try --example)"
        return None

    def _find_base(
        self,
        op: Op,
        kernel: Kernel,
        examples: Sequence[Example],
        values: private.PrivateValues,
        evidence: ConfirmedFaults,
    ) -> KernelRun:
        run, starts = self._start(op, kernel, evidence), []
        for example in examples:
            if sample := example.sample(op, kernel):
                run.try_sample(
                    sample._replace(calls=[replace(call, private=values) for call in sample.calls])
                )
            starts += example.templates(op, kernel)
        starts += templates(op, kernel)
        starts = [each.with_call(replace(each.call, private=values)) for each in starts]
        if starts and not op.inputs and not op.attributes:  # There is nothing to make up.
            run.try_sample(Sample([starts[0].call], is_fair=True))
        if run.base is None and starts:
            run.search(starts)
        return run


def _why_no_base(run: KernelRun, secrets: Sequence[str]) -> str:
    complaint = hide(run.obstacle.complaint, secrets) if run.obstacle else "No node reaches it."
    if len(complaint) > _LONGEST_COMPLAINT:
        complaint = "..." + complaint[-_LONGEST_COMPLAINT:]
    return f"no input was found that works (try --example). The closest: {complaint}"
