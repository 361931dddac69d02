"""`annotate_model`: walk the model, decide which declarations and input names change, and write the copy."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING

from ortintrospect._analysis import LoadedLibraries, Walk, contradict, is_tensor, merged, standard
from ortintrospect._features.annotate.results import Annotation, Written
from ortintrospect._features.annotate.stops import ValueCollector
from ortintrospect._lint import UnknownOps
from ortintrospect._model import (
    Declarations,
    Graph,
    Model,
    ModelLike,
    Node,
    NodeEntry,
    on_disk,
    write_annotations,
)
from ortintrospect._runtime import Catalog, OrtClient
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import arity
from ortintrospect._util import StrPath, elements, printable, protect, protecting_inputs
from ortintrospect._writing import check_target
from ortintrospect.errors import InputError, ModelError
from ortintrospect.library import Targets
from ortintrospect.schema import BUILTIN, Op
from ortintrospect.values import TensorType

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import ScanKeywords

_NAMES_KEY = "input_names"
_NETRON_SYNTAX = re.compile(r"[',\\]")  # Netron splits the list at commas, and reads no escapes.


def annotate_model(
    model: ModelLike, libraries: Targets, output: StrPath, **options: Unpack[ScanKeywords]
) -> Annotation:
    """Write a copy of `model` to `output`, with the types, shapes and input names that the libraries give.

    The keywords are those of `scan`. Nothing here needs the attributes, so `probe` is off by default.
    """
    if not isinstance(output, str | os.PathLike):
        raise InputError(f"A {type(output).__name__} is not a path for the copy.", "Give a new file's path.")
    options.setdefault("probe", bool(options.get("examples")))
    with protecting_inputs(), on_disk(model) as read:
        how = ScanOptions(**options)
        _refuse_harm(read, os.fspath(output))
        with OrtClient.prestarted(how.timeout) as ort:
            used = (name for ops in read.op_counts.values() for name in ops)
            catalog = standard.catalog_of(resolve(libraries, how.for_ops(used)), ort)
        return annotate_with(read, catalog, os.fspath(output), how.timeout)


def _refuse_harm(model: Model, output: str) -> None:
    """Refuse a model that cannot be annotated, and an output that would overwrite an input."""
    if model.format == "ort":
        raise ModelError(
            f"{model.name} is in the .ort format, which cannot be annotated.",
            "Annotate the .onnx model that it was made from.",
        )
    protect([model.path])
    check_target(output, is_model=True)


def annotate_with(model: Model, catalog: Catalog, output: str, timeout: float | None) -> Annotation:
    """Walk the model with the ops of `catalog`, and write the copy."""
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
        written=tuple(each for graph in graphs for each in _written(graph, changes[id(graph)])),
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


def _written(graph: Graph, declarations: Declarations) -> Iterator[Written]:
    for declared, changed in (graph.outputs, declarations.outputs), (graph.values, declarations.values):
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
