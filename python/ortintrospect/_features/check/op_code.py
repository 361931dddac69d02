"""What a custom op's own code shows about a node: its shape function, its constructor and its kernel."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from ortintrospect import limits
from ortintrospect._analysis import (
    LoadedLibraries,
    NodeSpec,
    ShapeAnswer,
    Step,
    leaves_a_type_open,
    shape_error,
    shapes_conflict,
)
from ortintrospect._features.check import attributes
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._process import NodeNames, NodeResult, TrialOutcome
from ortintrospect._runtime import Catalog, OrtClient, obstacle
from ortintrospect._scan import find_missing
from ortintrospect._semantics import arity, releases
from ortintrospect._util import BlockedError, some
from ortintrospect.findings import Check, SkippedCheck
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op, Parameter
from ortintrospect.values import TensorType

if TYPE_CHECKING:
    from ortintrospect._fuzz import OpFuzzer


_MOST_TRIES = 4  # different nodes of one op whose kernel is run
_REPORT_CRASH = "Check the node against the op's documentation, and report this to the library's maker."


class OpCode:
    """Runs constructors and shape functions on a model's nodes, and notes what it could not see."""

    def __init__(self, catalog: Catalog, libraries: LoadedLibraries) -> None:
        self._catalog, self.libraries = catalog, libraries
        self.name_readers: set[str] = set()  # the ops whose constructors ask for the names in a node
        self._admitted: Counter[str] = Counter()
        self._skipped: dict[tuple[Check, str, str], dict[str, None]] = {}

    def skipped_checks(self) -> Iterator[SkippedCheck]:
        for (check, part, reason), ops in self._skipped.items():
            yield SkippedCheck(check, reason, what=f"{part} of {some(ops)}", ops=tuple(ops))

    def _skip(self, check: Check, op: Op, part: str, reason: str) -> None:
        self._skipped.setdefault((check, part, reason), {})[op.qualified_name] = None

    def may_run(self, op: Op) -> bool:
        """Whether the op's code is at hand, and has not yet run on as many nodes as the limit allows."""
        return op.source is not None and self._admitted[op.qualified_name] < limits.USES

    def admit(self, op: Op) -> bool:
        """Count one more node for the op's code to run on. If it may not, note why and return False."""
        if self.may_run(op):
            self._admitted[op.qualified_name] += 1
            return True
        why = f"only {limits.USES} different nodes are tried" if op.source else "only a manifest is given"
        self._skip(Check.NODES, op, "attribute values and shapes", why)
        if not op.attributes_complete:
            self._skip(Check.ATTRIBUTES, op, "some attributes", "the scan's list is incomplete")
        return False

    def shape_problems(self, op: Op, spec: NodeSpec, answer: ShapeAnswer | None) -> Iterator[Problem]:
        """Check what the op's shape function made of the node. `answer` is the walk's."""
        if not op.has_shape_function:
            return
        if answer is None or not answer.was_called or answer.as_loaded.blocked:
            why = "those of the inputs are not known"
            if answer:
                why = answer.as_loaded.message if answer.was_called else "it hung on an earlier node"
            self._skip(Check.SHAPE_FUNCTION, op, "the output shapes", why)
            return
        result = answer.as_loaded
        if crash := _crash_in_release(result, self._catalog.release):
            yield crash
            return
        if result.outcome is not TrialOutcome.OK:
            error = shape_error(op, result)
            if error.fatal:
                has_reason = result.outcome is TrialOutcome.THREW
                yield Problem(rules.NODE_REFUSED, error.cause, None if has_reason else _REPORT_CRASH)
                return
            # ORT ignores a refusal. That is harmless if it is only about an open size, and costs no type.
            if leaves_a_type_open(op, result) or not (answer.outputs or result.size_was_refused):
                yield Problem(rules.SHAPE_CONFLICT, error.cause, error.remedy)
        if answer.unconfirmed and answer.sample_obstacle:
            why = f"with sample sizes for the open dimensions, {answer.sample_obstacle}"
            self._skip(Check.SHAPE_FUNCTION, op, "the output shapes", why)
        for index, (declared, inferred) in enumerate(zip(spec.outputs, answer.outputs, strict=False)):
            if declared and shapes_conflict(declared.shape, inferred.shape):
                given = TensorType(declared.type, inferred.shape)
                message = f"Output {index} is declared as {declared}, and the op gives {given}."
                yield Problem(rules.SHAPE_CONFLICT, message)

    def constructor_problems(
        self, op: Op, kernel: Kernel, step: Step, names: NodeNames | None
    ) -> Iterator[Problem]:
        """Construct the kernel with the node's attributes, and check what it reads and refuses.

        `names` is None where ONNX Runtime makes up others.
        """
        spec, outputs = step.spec, step.output_types
        values, constants = spec.attribute_values, spec.tensors(limits.MIB, kernel.constant_inputs)
        construct = partial(
            self.libraries.of(op).construct,
            op,
            op.kernels.index(kernel),
            values,
            spec.inputs,
            outputs,
            constants,
            names,
        )
        made = construct(())
        if made and made.read_names:
            self.name_readers.add(op.qualified_name)
        if (
            made is None
            or made.blocked
            or made.outcome is TrialOutcome.NO_KERNEL
            or (made.was_unanswered and made.outcome is not TrialOutcome.OK)
        ):
            why = "the kernel has no constructor"
            if made:
                why = f"it {made.blind_spot}" if made.blind_spot and not made.blocked else made.message
            self._skip(Check.CONSTRUCTOR, op, "the attribute values", why)
            yield from attributes.from_scan(op, kernel, spec)
        elif made.outcome is TrialOutcome.OK:
            asked, complete = self._asked(op, step, made), made.blind_spot is None
            if not complete and any(each.name not in asked for each in spec.attributes):
                why = "the kernel may read them later than in its constructor"
                self._skip(Check.ATTRIBUTES, op, "some attributes", why)
            yield from attributes.ineffective(op, spec, asked, complete=complete)
            knows_kernels = kernel.provider == CPU and not self._catalog.kernels_unknown
            if knows_kernels and (missing := find_missing(made, construct, self._catalog.builtins, CPU)):
                remedy = "If the node's values are right, report this to the library's maker."
                yield Problem(rules.NODE_REFUSED, missing[1], remedy)
        else:
            yield from _refusal(op, kernel, spec, made, is_renamed=names is None)

    def _asked(self, op: Op, step: Step, made: NodeResult) -> attributes.Asked:
        """Gather the attributes that the constructor and the shape function ask for, with their types."""
        asks: list[tuple[str, Sequence[str | None]]] = [*made.asks.items()]
        if op.has_shape_function:
            if step.inferred and step.inferred.answer:
                shaped = step.inferred.answer.as_loaded
            else:
                spec = step.spec
                shaped = self.libraries.of(op).call_shape_function(
                    op, spec.inputs, spec.attribute_values, len(spec.outputs)
                )
            asks += shaped.asks.items()
            # Without the inputs' shapes it may stop early, so what the scan saw counts too.
            asks += [(each.name, [each.type]) for each in op.attributes if "shape function" in each.read_by]
        asked: dict[str, dict[str | None, None]] = {}
        for name, kinds in asks:
            asked.setdefault(name, {}).update(dict.fromkeys(kinds))
        return asked


def _crash_in_release(result: NodeResult, release: int) -> Problem | None:
    """Find a call that the recording API takes from a shape function, and that crashes this release."""
    if releases.NULL_NAME_CALL in result.calls and release < releases.NULL_DIMENSION_NAMES:
        message = f"The shape function calls {releases.NULL_NAME_CALL}, which crashes this ONNX Runtime."
        remedy = f"Upgrade ONNX Runtime to 1.{releases.NULL_DIMENSION_NAMES} or later."
        return Problem(rules.NODE_REFUSED, message, remedy)
    if result.output_was_missing and release < releases.CHECKS_OUTPUT_INDEX:
        message = "The shape function sets an output that the node lacks, which crashes this ONNX Runtime."
        remedy = (
            f"Give the node all its outputs, or upgrade ONNX Runtime to 1.{releases.CHECKS_OUTPUT_INDEX}."
        )
        return Problem(rules.NODE_REFUSED, message, remedy)
    return None


def _refusal(
    op: Op, kernel: Kernel, spec: NodeSpec, made: NodeResult, *, is_renamed: bool
) -> Iterator[Problem]:
    """Explain a constructor that failed. It stops at its first complaint, so the scan names the others."""
    problems = list(attributes.from_scan(op, kernel, spec))
    yield from (problem for problem in problems if problem.sure)
    if not any(attributes.unmet(op, kernel, spec)):
        has_crashed = made.outcome in (TrialOutcome.CRASHED, TrialOutcome.HUNG)
        what = "crashes" if has_crashed else "refuses the node"
        message = f"The kernel's constructor {what}: {made.message.strip().rstrip('.') or 'no message'}."
        hint = next((problem.remedy for problem in problems if not problem.sure), None)
        if hint is None and (has_crashed or not made.message.strip()):  # There is no message to follow.
            hint = _REPORT_CRASH if has_crashed else ""
        sure = _saw_all(kernel, spec) and not (is_renamed and made.read_names)
        yield Problem(rules.NODE_REFUSED, message, hint, sure)


def _saw_all(kernel: Kernel, spec: NodeSpec) -> bool:
    """Whether a session could give the constructor nothing more: a device, a type, a folded constant."""
    has_device = kernel.provider == CPU or kernel.example is not None
    foldable = set(kernel.constant_inputs) & set(spec.computed)
    return has_device and all(value is None or value.type for value in spec.inputs) and not foldable


class Omissions(ExitStack):
    """Checks the nodes that leave out an optional value. ORT loads them, even if the kernel needs it.

    With `ort`, such a node is run on generated inputs. Otherwise the scan has to answer.
    """

    def __init__(self, libraries: Sequence[Library], ort: OrtClient | None) -> None:
        super().__init__()
        self._libraries, self._ort = libraries, ort
        self._fuzzers: dict[str, OpFuzzer] = {}
        self._tried: dict[str, dict[Hashable, str | None]] = {}
        self._unknown: dict[str, None] = {}
        self._blocked: dict[str, str] = {}  # by op, what confinement kept it from

    def skipped_checks(self) -> Iterator[SkippedCheck]:
        what = "whether {} can run without the optional values that nodes leave out"
        if unknown := tuple(op for op in self._unknown if op not in self._blocked):
            yield SkippedCheck(Check.RUN_KERNEL, what=what.format(some(unknown)), ops=unknown)
        for op, reason in self._blocked.items():
            yield SkippedCheck(Check.RUN_KERNEL, reason, what=what.format(op), ops=(op,))

    def may_run(self, op: Op) -> bool:
        """Whether the op's kernel may be run, so that its problems depend on a node's attribute values."""
        return self._ort is not None and any(each.option == "optional" for each in (*op.inputs, *op.outputs))

    def problems(self, op: Op, kernel: Kernel, spec: NodeSpec) -> Iterator[Problem]:
        yield from _unseen_ranks(op, spec)
        if not (absent := dict(_absent(op, spec))):
            return
        if required := [f"{place} ({each.name})" for place, each in absent.items() if each.required]:
            message = f"The node leaves out {some(required)}, which the op's docs say is required."
            yield Problem(rules.NEEDED_PARAMETER, message)
            return
        complaint, names = self._try(op, kernel, spec, tuple(absent)), some(absent)
        needed = [name for name, parameter in absent.items() if parameter.needed]
        if complaint:
            message = f"The node leaves out {names}, and the kernel was seen to need that. {complaint}"
        elif complaint is not None or all(parameter.is_needed is False for parameter in absent.values()):
            return
        elif needed:
            message = f"The node leaves out {some(needed)}, which the kernel was seen to need."
        elif all(parameter.option == "optional" for parameter in (*op.inputs, *op.outputs)):
            message = (
                f"The node leaves out {names}. The op declares every parameter optional, as ONNX Runtime's"
                " lite API does for needed ones too, and such a kernel crashes without one."
            )
        else:
            self._unknown[op.qualified_name] = None
            return
        yield Problem(rules.NEEDED_PARAMETER, message)

    def _try(self, op: Op, kernel: Kernel, spec: NodeSpec, absent: tuple[str, ...]) -> str | None:
        """Run the node, and say why it fails. Returns "" if it works, and None if that is not known."""
        if self._ort is None:
            return None
        library = next(each for each in self._libraries if each.name == op.origin and op in each)
        if obstacle(library) or kernel.provider not in self._ort.build.providers:
            return None
        tried = self._tried.setdefault(op.qualified_name, {})
        if (key := (kernel, absent, spec.attributes, spec.inputs)) not in tried and len(tried) < _MOST_TRIES:
            from ortintrospect._fuzz import Example, describe_failure, open_fuzzer  # It needs numpy.

            if library.name not in self._fuzzers:
                self._fuzzers[library.name] = self.enter_context(open_fuzzer(library, self._ort.timeout, 0))
            fuzzer = self._fuzzers[library.name]
            node = Example(spec.attribute_values, spec.inputs, spec.outputs)
            try:
                if (outcome := fuzzer.try_omission(op, kernel, node)) is None:
                    tried[key] = None
                else:
                    tried[key] = "" if outcome.result else describe_failure(outcome, in_full=True)
            except BlockedError as error:
                tried[key], self._blocked[op.qualified_name] = None, error.cause
        return tried.get(key)


def _absent(op: Op, spec: NodeSpec) -> Iterator[tuple[str, Parameter]]:
    """Yield the optional parameters that the node leaves out, each with words like `input 1`."""
    for side, parameters, values in (("input", op.inputs, spec.inputs), ("output", op.outputs, spec.outputs)):
        for index, parameter in enumerate(parameters):
            if parameter.option == "optional" and (index >= len(values) or values[index] is None):
                yield f"{side} {index}", parameter


def _unseen_ranks(op: Op, spec: NodeSpec) -> Iterator[Problem]:
    """Find the inputs with a rank at which `scan --run` did not see the op work."""
    for index, parameter, value in arity.paired(op.inputs, spec.inputs):
        rank = None if value.shape is None else len(value.shape)
        if (
            parameter.ranks
            and rank is not None
            and rank <= limits.HIGHEST_RANK
            and rank not in parameter.ranks
        ):
            seen = ", ".join(map(str, parameter.ranks))
            yield Problem(
                rules.UNSEEN_RANK, f"Input {index} has rank {rank}, and was seen to work at rank {seen}."
            )
