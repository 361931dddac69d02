"""`model annotate`: a copy of a model with the types, shapes and input names that its libraries give."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, cast

from ortintrospect._analysis import (
    Inferred,
    LoadedLibraries,
    ShapeAnswer,
    Step,
    Visitor,
    Walk,
    cleaned,
    contradict,
    is_tensor,
    merged,
    standard,
)
from ortintrospect._lint import UnknownOps, list_names, misfit_problem
from ortintrospect._model import (
    Declarations,
    Graph,
    Model,
    ModelLike,
    Node,
    NodeEntry,
    on_disk,
    with_sizes,
    write_annotations,
)
from ortintrospect._process import NodeResult, TrialOutcome
from ortintrospect._runtime import Catalog, OrtClient
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import arity
from ortintrospect._util import (
    StrPath,
    count,
    elements,
    escape_invalid_bytes,
    printable,
    protect,
    protecting_inputs,
)
from ortintrospect._writing import check_target
from ortintrospect.errors import InputError, ModelError
from ortintrospect.library import Targets
from ortintrospect.schema import BUILTIN, Op
from ortintrospect.values import TensorType

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import ScanKeywords

# The result


Reason = Literal[
    "no-shape-function",
    "shape-function-failed",
    "shape-function-crashed",
    "shape-not-set",
    "open-size",
    "manifest-only",
    "unknown-op",
    "invalid-node",
    "unknown-input",
    "not-inferred",
]

_SHOWN = 20  # stops, and conflicts


@dataclass(frozen=True)
class Stop:
    """Nodes of one op at which inference stopped, for one reason."""

    reason: Reason
    message: str
    remedy: str | None = None
    op: str = ""
    nodes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return printable(f"stop[{self.reason}] {self.op}: {self.message} {list_names('node', self.nodes)}")


@dataclass(frozen=True)
class Conflict:
    """A value that the model declares otherwise than its node gives it. The declaration is kept."""

    value: str
    node: str
    op: str
    declared: TensorType
    inferred: TensorType

    def __str__(self) -> str:
        return printable(
            f"conflict {self.op}: {self.value} is declared as {self.declared}, and the op gives"
            f" {self.inferred}. Node {self.node}."
        )


@dataclass(frozen=True)
class Written:
    """A declaration that is new, or says more than the one `before` it."""

    value: str
    graph: str
    now: TensorType
    before: TensorType | None


@dataclass(frozen=True, repr=False)
class Annotation:
    """What was written into a copy of a model, and where inference stopped.

    The counts are of the values that nodes define outside functions. `shaped` ones have at least a rank.
    """

    model: str
    output: str
    values: int
    typed: int
    shaped: int
    named_nodes: int  # those of custom ops, which have names for their inputs
    written: tuple[Written, ...]
    stops: tuple[Stop, ...]
    conflicts: tuple[Conflict, ...]

    @property
    def complete(self) -> bool:
        """Whether inference went through the whole model."""
        return not self.stops and not self.conflicts

    def to_json(self) -> dict[str, Any]:
        """Give what `model annotate --json` prints."""
        return cast("dict[str, Any]", escape_invalid_bytes({"complete": self.complete, **asdict(self)}))

    def _lines(self) -> Iterator[str]:
        refined = sum(each.before is not None for each in self.written)
        yield f"Wrote {self.output}, a copy of {self.model}."
        yield f"  values        {self.values:,}: {self.typed:,} with a type, {self.shaped:,} with a shape"
        yield f"  declarations  {len(self.written) - refined:,} added, {refined:,} made more exact"
        yield f"  input names   {count(self.named_nodes, 'node')}"
        for stop in self.stops[:_SHOWN]:
            yield str(stop)
            if stop.remedy:
                yield f"  fix: {stop.remedy}"
        yield from map(str, self.conflicts[:_SHOWN])
        if self.conflicts:
            yield "  fix: Correct or remove the declaration. `ortintrospect check --run` shows what is true."
        if hidden := len(self.stops[_SHOWN:]) + len(self.conflicts[_SHOWN:]):
            yield f"The JSON form has {hidden:,} more."
        if self.complete:
            yield "Inference did not stop anywhere."

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def __repr__(self) -> str:
        gaps = f"{count(len(self.stops), 'stop')}, {count(len(self.conflicts), 'conflict')}"
        shapes = f"{self.shaped:,} of {count(self.values, 'shape')}"
        return f"<Annotation of {printable(self.model)}: {shapes}, {gaps}>"


# Writing the copy


_NAMES_KEY = "input_names"
_NETRON_SYNTAX = re.compile(r"[',\\]")  # Netron splits the list at commas, and reads no escapes.


def annotate_model(
    model: ModelLike,
    libraries: Targets,
    output: StrPath,
    *,
    dims: Mapping[str, int] | None = None,
    **options: Unpack[ScanKeywords],
) -> Annotation:
    """Write a copy of `model` to `output`, with the types, shapes and input names that the libraries give.

    `dims` fixes named dimensions of the inputs, in the copy too. The other keywords are those of `scan`.
    Nothing here needs the attributes, so `probe` is off by default.
    """
    if not isinstance(output, str | os.PathLike):
        raise InputError(f"A {type(output).__name__} is not a path for the copy.", "Give a new file's path.")
    options.setdefault("probe", bool(options.get("examples")))
    with protecting_inputs(), on_disk(model) as read:
        how = ScanOptions(**options)
        _refuse_harm(read, os.fspath(output))
        sized = with_sizes(read, dims)
        with OrtClient.prestarted(how.timeout) as ort:
            used = (name for ops in read.op_counts.values() for name in ops)
            catalog = standard.catalog_of(resolve(libraries, how.for_ops(used)), ort)
        return annotate_with(sized, catalog, os.fspath(output), how.timeout, read.graph)


def _refuse_harm(model: Model, output: str) -> None:
    """Refuse a model that cannot be annotated, and an output that would overwrite an input."""
    if model.format == "ort":
        raise ModelError(
            f"{model.name} is in the .ort format, which cannot be annotated.",
            "Annotate the .onnx model that it was made from.",
        )
    protect([model.path])
    check_target(output, is_model=True)


def annotate_with(
    model: Model, catalog: Catalog, output: str, timeout: float | None, in_file: Graph | None = None
) -> Annotation:
    """Walk the model with the ops of `catalog`, and write the copy.

    `in_file` is the main graph as the file declares it, if the model has been given other sizes.
    """
    in_file = in_file or model.graph
    collector = ValueCollector(UnknownOps(model, catalog))
    with LoadedLibraries(catalog.release, timeout) as libraries:
        walk = Walk(model, catalog, collector, libraries, as_loaded=False)
        walk.follow_calls()
    graphs = list(model.graph.all_graphs())
    changes = {
        id(graph): _changes(
            graph, collector.values.get(id(graph), {}), walk.input_names, is_main=graph is model.graph
        )
        for graph in graphs
    }
    _add_sizes(changes[id(model.graph)], in_file, model.graph)

    def entry_of(node: Node) -> NodeEntry | None:
        return _input_names(node, walk.op_of(node))

    write_annotations(model, changes, entry_of, output)
    values = [value for found in collector.values.values() for value in found.values()]
    return Annotation(
        model.name,
        output,
        values=len(values),
        typed=sum(value.type is not None for value in values),
        shaped=sum(value.type is not None and value.shape is not None for value in values),
        named_nodes=sum(entry_of(node) is not None for node in model.all_nodes()),
        written=tuple(
            each
            for graph in graphs
            for each in _written(in_file if graph is model.graph else graph, changes[id(graph)])
        ),
        stops=collector.stops,
        conflicts=tuple(collector.conflicts),
    )


def _changes(
    graph: Graph, found: Mapping[str, TensorType], input_names: Container[str], *, is_main: bool
) -> Declarations:
    """Decide which of a graph's declarations are added or made more exact.

    The model's own outputs keep the names of their dimensions, which programs may rely on.
    """
    known = {name: value for name, value in found.items() if _can_be_written(value)}
    result = Declarations()
    interface = {value.name for value in graph.outputs} if is_main else ()
    for declared, changed in (graph.outputs, result.outputs), (graph.values, result.values):
        for index, value in enumerate(declared):
            old, new = TensorType(value.type, value.shape), known.get(value.name)
            if new and not contradict(old, new):
                new = merged(old, new, None if value.name in interface else input_names)
                if new != old:
                    changed[index] = new
    taken = {value.name for value in (*graph.inputs, *graph.outputs, *graph.values)}
    result.added = {name: value for name, value in known.items() if name not in taken}
    return result


def _add_sizes(changes: Declarations, in_file: Graph, sized: Graph) -> None:
    """Also declare the sizes that the user has set, where inference has changed nothing else."""
    for before, after, changed in (
        (in_file.inputs, sized.inputs, changes.inputs),
        (in_file.outputs, sized.outputs, changes.outputs),
        (in_file.values, sized.values, changes.values),
    ):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            if old != new and _can_be_written(kind := TensorType(new.type, new.shape)):
                changed.setdefault(index, kind)


def _written(graph: Graph, declarations: Declarations) -> Iterator[Written]:
    for declared, changed in (
        (graph.inputs, declarations.inputs),
        (graph.outputs, declarations.outputs),
        (graph.values, declarations.values),
    ):
        for index, new in changed.items():
            old = declared[index]
            yield Written(old.name, graph.name, new, TensorType(old.type, old.shape) if old.type else None)
    for name, new in declarations.added.items():
        yield Written(name, graph.name, new, None)


def _can_be_written(value: TensorType) -> bool:
    fits = all(dim < 2**63 for dim in value.shape or () if isinstance(dim, int))
    return is_tensor(value) and elements.element_name(value.type or "") in elements.NUMBERS and fits


def _input_names(node: Node, op: Op | None) -> NodeEntry | None:
    """Make the metadata from which Netron names the inputs of a custom node.

    Names that the node has are replaced only by a docs file's, and not by `Input0` and its like.
    """
    if op is None or op.origin == BUILTIN or not node.inputs or not arity.fits(op.inputs, len(node.inputs)):
        return None
    names = []
    for index in range(len(node.inputs)):
        parameter = arity.at(op.inputs, index)
        place = f"[{index - len(op.inputs) + 1}]" if parameter.option == "variadic" else ""
        names.append(f"'{_NETRON_SYNTAX.sub('_', printable(parameter.name))}{place}'")
    is_documented = any(each.name != f"Input{index}" for index, each in enumerate(op.inputs))
    return NodeEntry(_NAMES_KEY, f"[{', '.join(names)}]", is_documented)


# Gathering the values, and saying where and why inference stops


_DECLARE = "Declare the outputs' shapes in the model, and annotate it again."
_NO_FUNCTION = Stop(
    "no-shape-function",
    "It has no shape function.",
    "Ask the library's maker for one, or declare the outputs' shapes in the model.",
)
_MANIFEST = Stop(
    "manifest-only", "Only a manifest is given, so no shape function can run.", "Give the library itself."
)
_UNSET = Stop("shape-not-set", "Its shape function sets no shape for an output.", _DECLARE)
_OPEN = Stop(
    "open-size",
    "Its shape function's answer for an open dimension was not confirmed with sample sizes.",
    "Give the model's inputs fixed sizes (--dim), or have the function leave such a dimension open.",
)


class ValueCollector(Visitor):
    """Gathers the values that nodes define, the nodes at which inference stops, and the conflicts.

    The values of functions are left out, because each call may give them other shapes.
    """

    def __init__(self, unknown_ops: UnknownOps) -> None:
        self._unknown_ops = unknown_ops
        self._stops: dict[Stop, dict[str, None]] = {}
        self.values: dict[int, dict[str, TensorType]] = {}  # by the `id` of their graph, and by name
        self.conflicts: dict[Conflict, None] = {}

    @property
    def stops(self) -> tuple[Stop, ...]:
        return tuple(replace(stop, nodes=tuple(nodes)) for stop, nodes in self._stops.items())

    def visit_node(self, step: Step) -> bool:
        node = step.node
        outputs = {name: cleaned(v.type) for name, v in zip(node.outputs, step.outputs, strict=False) if name}
        if not step.scope.is_inlined:
            self.values.setdefault(id(step.graph), {}).update(outputs)
        for name, declared, inferred in step.contradictions:
            self.conflicts[Conflict(name, step.label, node.qualified_name, declared, inferred)] = None
            outputs.pop(name, None)
        if stop := self._stop(step, list(outputs.values())):
            self._stops.setdefault(replace(stop, op=node.qualified_name), {})[step.label] = None
        return False

    def _stop(self, step: Step, outputs: list[TensorType]) -> Stop | None:
        """Say why some of the outputs are not known. Returns None if all are, or the cause lies earlier."""
        inferred = step.inferred
        if not any(map(_is_unknown, outputs)):
            # An open dimension is a gap only where a shape function claimed to know it.
            has_open = any(None in (value.shape or ()) for value in outputs)
            return _OPEN if has_open and inferred and _is_unconfirmed(step, inferred.answer) else None
        if step.misfits:
            return _invalid_node(misfit_problem(step, step.misfits[0]).message)
        if inferred:
            op = inferred.op
            return _builtin_stop(op, step) if op.origin == BUILTIN else _custom_stop(inferred, step)
        if step.function or step.node.is_constant:
            return None
        problem = self._unknown_ops.problem(step.node)
        return Stop("unknown-op", problem.message, problem.remedy)


def _is_unknown(value: TensorType) -> bool:
    return not value.type or (is_tensor(value) and value.shape is None)


def _is_unconfirmed(step: Step, answer: ShapeAnswer | None) -> bool:
    return answer is not None and any(step.node.outputs[index] for index in answer.unconfirmed)


def _invalid_node(message: str) -> Stop:
    return Stop("invalid-node", message, "`ortintrospect check` lists all that is wrong with the model.")


def _custom_stop(inferred: Inferred, step: Step) -> Stop:
    op, answer = inferred.op, inferred.answer
    if inferred.no_kernel_takes_inputs:
        return _invalid_node("No kernel takes the types of its inputs.")
    if op.source is None and op.has_shape_function is not False:
        return _MANIFEST
    if not op.has_shape_function:
        return _NO_FUNCTION
    for index, value in enumerate(step.spec.inputs):
        if value and (not value.type or value.shape is None):
            return Stop("unknown-input", f"Its shape function needs the type and rank of input {index}.")
    assert answer
    if not answer.outputs:
        return _failure(answer.result)
    if _is_unconfirmed(step, answer):
        return _OPEN
    if any(step.node.outputs[index] for index in answer.unset):
        return _UNSET
    return Stop("shape-not-set", "Nothing gives the type of an output.", "Declare it in the model.")


def _failure(result: NodeResult) -> Stop:
    words = result.message.strip().rstrip(".")[:500] or "no message"
    if result.outcome is TrialOutcome.REFUSED:
        remedy = "Check the node's attributes, and the ranks of its inputs."
        return Stop("shape-function-failed", f"Its shape function failed: {words}.", remedy)
    what = {TrialOutcome.HUNG: "did not return", TrialOutcome.THREW: "threw"}.get(result.outcome, "crashed")
    return Stop(
        "shape-function-crashed",
        f"Its shape function {what}: {words}.",
        "Report this to the library's maker.",
    )


def _builtin_stop(op: Op, step: Step) -> Stop | None:
    """Say why a built-in node has an unknown output. Returns None if the cause is at an earlier node."""
    given = zip(step.node.inputs, step.given, strict=True)
    unknown = {name: value for name, value in given if value and _is_unknown(value.type)}
    for name, value in unknown.items():
        if not value.computed:
            message = f"The graph's input {name} has no declared shape."
            return Stop("unknown-input", message, "Declare it in the model.")
    if unknown or any(_is_unknown(value) for each in step.subgraphs for value in each.returned):
        return None
    if step.subgraphs:
        message = "The rank of an output depends on which branch, or how many turns, it runs."
    elif not standard.is_standard(op):
        message = "Only ONNX Runtime knows its shapes: the onnx package lacks the op."
    elif not all(value is None or is_tensor(value) for value in step.spec.inputs):
        message = "Shapes are not followed through sequences, maps and optional values."
    else:
        message = "The onnx package infers no tensor shape for it from these inputs."
    return Stop("not-inferred", message, _DECLARE)
