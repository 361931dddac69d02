"""`annotate_model`: the steps in order."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING

from ortintrospect._features.annotate import declarations, input_names
from ortintrospect._features.annotate.custom_ops import CustomOps
from ortintrospect._features.annotate.inference import Inference
from ortintrospect._features.annotate.results import Annotation
from ortintrospect._features.check import Names, NodeChecker, Walk, standard
from ortintrospect._model import Model, ModelLike, Node, NodeEntry, on_disk, write_annotations
from ortintrospect._runtime import Catalog, OrtClient, with_builtins
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import StrPath, protect, protecting_inputs
from ortintrospect._writing import check_target
from ortintrospect.errors import InputError, ModelError
from ortintrospect.library import Targets
from ortintrospect.schema import CPU

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import ScanKeywords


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
        return annotate_with(read, _catalog(read, libraries, how), os.fspath(output), how.timeout)


def _refuse_harm(model: Model, output: str) -> None:
    if model.format == "ort":
        raise ModelError(
            f"{model.name} is in the .ort format, which cannot be annotated.",
            "Annotate the .onnx model that it was made from.",
        )
    protect([model.path])
    check_target(output, is_model=True)


def _catalog(model: Model, libraries: Targets, options: ScanOptions) -> Catalog:
    with OrtClient(options.timeout).with_head_start() as ort:
        scanned = resolve(
            libraries, options.for_ops(name for ops in model.op_counts.values() for name in ops)
        )
        return with_builtins(scanned, ort) if ort.works else Catalog(scanned, standard.all_ops())


def annotate_with(model: Model, catalog: Catalog, output: str, timeout: float | None) -> Annotation:
    names = Names(model, catalog)
    with CustomOps(catalog.release, timeout) as custom_ops:
        inference = Inference(model, custom_ops)
        Walk(model, names, NodeChecker(model, catalog, [CPU], None), None, catalog.release, inference)
    graphs = list(model.graph.all_graphs())
    changes = {
        id(graph): declarations.changes(
            graph, inference.found.get(id(graph), {}), inference.input_names, is_main=graph is model.graph
        )
        for graph in graphs
    }
    op_of = cache(names.op)

    def entry_of(node: Node) -> NodeEntry | None:
        return input_names.entry(node, op_of(node.domain, node.op_type))

    write_annotations(model, changes, entry_of, output)
    values = [value for found in inference.found.values() for value in found.values()]
    return Annotation(
        model.name,
        output,
        values=len(values),
        typed=sum(value.type is not None for value in values),
        shaped=sum(value.type is not None and value.shape is not None for value in values),
        named_nodes=sum(entry_of(node) is not None for node in model.all_nodes()),
        written=tuple(each for graph in graphs for each in declarations.written(graph, changes[id(graph)])),
        stops=inference.stops,
        conflicts=tuple(inference.conflicts),
    )
