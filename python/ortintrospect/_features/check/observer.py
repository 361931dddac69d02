"""Running a custom op's constructor and shape function on a node's real attributes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from ortintrospect import limits
from ortintrospect._analysis import loses_a_type, shape_error
from ortintrospect._features.check import attributes
from ortintrospect._features.check.uses import NodeSpec, Values
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._process import Confinement, NodeNames, NodeResult, TrialOutcome
from ortintrospect._runtime import Catalog
from ortintrospect._scan import LiveLibrary, find_missing, from_raw_type
from ortintrospect._semantics import releases, shapes_conflict
from ortintrospect._util import ANY, Source, some
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import TensorType


class Observer(ExitStack):
    """Holds a worker for each library that a node needs, and notes what it could not see."""

    def __init__(self, timeout: float | None, catalog: Catalog, is_confined: bool) -> None:
        super().__init__()
        self._timeout, self._catalog = timeout, catalog
        self._confinement = Confinement.IN_PLACE if is_confined else Confinement.NONE
        self.name_readers: set[str] = set()  # the ops whose constructors ask for the names in a node
        self._libraries: dict[Source, LiveLibrary] = {}
        self._uses: Counter[str] = Counter()
        self._gaps: dict[tuple[str, str], dict[str, None]] = {}

    def would_admit(self, op: Op) -> bool:
        return op.source is not None and self._uses[op.qualified_name] < limits.USES

    def admit(self, op: Op) -> bool:
        """Whether the op's code is to run for one more use."""
        if self.would_admit(op):
            self._uses[op.qualified_name] += 1
            return True
        why = f"only {limits.USES} different nodes are tried" if op.source else "only a manifest is given"
        self._skip(op, "attribute values and shapes", why)
        if not op.attributes_complete:
            self._skip(op, "some attributes", "the scan's list is incomplete")
        return False

    def _skip(self, op: Op, what: str, why: str) -> None:
        self._gaps.setdefault((what, why), {})[op.qualified_name] = None

    def gaps(self) -> list[str]:
        return [f"{what} of {some(ops)}: {why}" for (what, why), ops in self._gaps.items()]

    def _library(self, op: Op) -> LiveLibrary:
        assert op.source
        if op.source not in self._libraries:
            live = LiveLibrary(
                op.source, self._timeout, releases.api_quirks(self._catalog.release), self._confinement
            )
            self._libraries[op.source] = self.enter_context(live)
        return self._libraries[op.source]

    def shapes(self, op: Op, use: NodeSpec) -> tuple[Values | None, list[Problem]]:
        """What the op's shape function makes of the node."""
        if not op.has_shape_function:
            return None, []
        if any(value and (value.type is None or value.shape is None) for value in use.inputs):
            self._skip(op, "the output shapes", "those of the inputs are not known")
            return None, []
        result = self._library(op).call_shape_function(op, use.inputs, use.attribute_values, len(use.outputs))
        if result.blocked:
            self._skip(op, "the output shapes", result.message)
            return None, []
        if releases.NULL_NAME_CALL in result.calls and self._catalog.release < releases.NULL_DIMENSION_NAMES:
            message = f"The shape function calls {releases.NULL_NAME_CALL}, which crashes this ONNX Runtime."
            remedy = f"Upgrade ONNX Runtime to 1.{releases.NULL_DIMENSION_NAMES} or later."
            return None, [Problem(rules.NODE_REFUSED, message, remedy)]
        if result.output_was_missing and self._catalog.release < releases.CHECKS_OUTPUT_INDEX:
            message = (
                "The shape function sets an output that the node lacks, which crashes this ONNX Runtime."
            )
            remedy = (
                f"Give the node all its outputs, or upgrade ONNX Runtime to 1.{releases.CHECKS_OUTPUT_INDEX}."
            )
            return None, [Problem(rules.NODE_REFUSED, message, remedy)]
        problems = []
        if result.outcome is not TrialOutcome.OK:
            error = shape_error(op, result)
            if error.fatal:
                return None, [Problem(rules.NODE_REFUSED, error.cause)]
            # ORT ignores the status, and keeps what was set before.
            if not result.size_was_refused or loses_a_type(op, result):
                problems.append(Problem(rules.SHAPE_CONFLICT, error.cause, error.remedy))
        # A type that it sets to undefined is open again.
        found = tuple(
            TensorType(ANY) if raw and not raw.element else from_raw_type(raw) for raw in result.outputs
        )
        for index, (declared, inferred) in enumerate(zip(use.outputs, found, strict=False)):
            if declared and shapes_conflict(declared.shape, inferred.shape):
                given = TensorType(declared.type, inferred.shape)
                message = f"Output {index} is declared as {declared}, and the op gives {given}."
                problems.append(Problem(rules.SHAPE_CONFLICT, message))
        return found, problems

    def construction(
        self, op: Op, kernel: Kernel, use: NodeSpec, outputs: Values, names: NodeNames | None
    ) -> Iterator[Problem]:
        """`names` is None where ONNX Runtime makes up others."""
        values, constants = use.attribute_values, use.tensors(limits.MIB, kernel.constant_inputs)
        construct = partial(
            self._library(op).construct,
            op,
            op.kernels.index(kernel),
            values,
            use.inputs,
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
            self._skip(op, "the attribute values", why)
            yield from attributes.from_scan(op, kernel, use)
        elif made.outcome is TrialOutcome.OK:
            asked, complete = self._asked(op, use, made), made.blind_spot is None
            if not complete and any(each.name not in asked for each in use.attributes):
                self._skip(op, "some attributes", "the kernel may read them later than in its constructor")
            yield from attributes.ineffective(op, use, asked, complete=complete)
            knows_kernels = kernel.provider == CPU and not self._catalog.kernels_unknown
            if knows_kernels and (missing := find_missing(made, construct, self._catalog.builtins, CPU)):
                remedy = "If the node's values are right, report this to the library's maker."
                yield Problem(rules.NODE_REFUSED, missing[1], remedy)
        else:  # The constructor stops at its first complaint, so the scan has to name the others.
            problems = list(attributes.from_scan(op, kernel, use))
            yield from (problem for problem in problems if problem.sure)
            if not any(attributes.unmet(op, kernel, use)):
                what = (
                    "crashes"
                    if made.outcome in (TrialOutcome.CRASHED, TrialOutcome.HUNG)
                    else "refuses the node"
                )
                message = (
                    f"The kernel's constructor {what}: {made.message.strip().rstrip('.') or 'no message'}."
                )
                hint = next((problem.remedy for problem in problems if not problem.sure), None)
                sure = _saw_all(kernel, use) and not (names is None and made.read_names)
                yield Problem(rules.NODE_REFUSED, message, hint, sure)

    def _asked(self, op: Op, use: NodeSpec, made: NodeResult) -> attributes.Asked:
        asks: list[tuple[str, Sequence[str | None]]] = [*made.asks.items()]
        if op.has_shape_function:
            shaped = self._library(op).call_shape_function(
                op, use.inputs, use.attribute_values, len(use.outputs)
            )
            asks += shaped.asks.items()
            # Without the inputs' shapes it may stop early, so what the scan saw counts too.
            asks += [(each.name, [each.type]) for each in op.attributes if "shape function" in each.read_by]
        asked: dict[str, dict[str | None, None]] = {}
        for name, kinds in asks:
            asked.setdefault(name, {}).update(dict.fromkeys(kinds))
        return asked


def _saw_all(kernel: Kernel, use: NodeSpec) -> bool:
    """Whether a session could give the constructor nothing more: a device, a type, a folded constant."""
    has_device = kernel.provider == CPU or kernel.example is not None
    foldable = set(kernel.constant_inputs) & set(use.computed)
    return has_device and all(value is None or value.type for value in use.inputs) and not foldable
