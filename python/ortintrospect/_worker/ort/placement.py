"""Watching where ONNX Runtime puts a model's nodes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ortintrospect._binary.installed_runtime import import_runtime
from ortintrospect._model.builder import unrelated_model
from ortintrospect._model.reading import read_model
from ortintrospect._model.renaming import renamed
from ortintrospect._protocol.ort import (
    NodeKey,
    PlacementRecords,
    Refusal,
    Session,
    StartProvider,
    WatchPlacement,
)
from ortintrospect._util.text import decode
from ortintrospect._worker.context import Context
from ortintrospect._worker.ort.sessions import (
    Options,
    RefusalError,
    new_options,
    open_session,
    set_data_folder,
)
from ortintrospect.schema import CPU

_COMPLAINT = re.compile(r" \[[EW]:onnxruntime:[^\]]*\] (.*?)(?:\x1b\[m|$)", re.MULTILINE)
_PLACEMENT = re.compile(
    r"VerifyEachNodeIsAssignedToAnEp\]"
    r"(?:  (?:All nodes|Node\(s\)) placed on \[(\w+)\]\. Number of nodes: (\d+)|   (.*?) \((.*)\))$",
    re.MULTILINE,
)


def start_provider(context: Context, request: StartProvider) -> Refusal | None:
    with _captured(context) as log:
        session = open_session(Session(unrelated_model(), {request.name: request.options}), new_options())
    if request.name in session.get_providers():
        return None
    return Refusal(next(iter(_COMPLAINT.findall(log[0])), "ONNX Runtime gives no reason."))


def watch(context: Context, request: WatchPlacement) -> PlacementRecords:
    terms, path = request.session, os.fsdecode(request.session.model)
    if request.names is not None:
        terms = terms._replace(model=renamed(path, request.names))
    options = _options(request)
    options.log_severity_level = 0
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    with _captured(context) as log:
        session = open_session(terms, options)
    counts: dict[str, int] = {}
    logged, recorded = [], []
    for provider, number, op_type, name in _PLACEMENT.findall(log[0]):
        if provider:
            counts[provider] = int(number)
        else:
            logged.append(((name, op_type), next(reversed(counts))))
    with suppress(UnicodeDecodeError):
        if hasattr(session, "get_provider_graph_assignment_info"):
            groups = session.get_provider_graph_assignment_info()
            recorded = [((n.name, n.op_type), group.ep_name) for group in groups for n in group.get_nodes()]
    started, kept = session.get_providers(), None
    del session
    names_all = len(recorded) >= sum(counts.values()) or (recorded and logged)
    if terms.is_ort_format:  # It was optimised when it was made.
        kept = _keys(path)
    elif not (names_all and counts):
        kept = _kept(context, terms, _options(request))
        if kept is None and list(terms.providers) != [CPU]:  # ORT cannot save compiled partitions.
            kept = _kept(context, terms._replace(providers={CPU: {}}), _options(request))
    return PlacementRecords(started, counts, logged, recorded, kept)


def _options(request: WatchPlacement) -> Options:
    """Nodes are placed after the basic optimisations. The later ones would only hide nodes from the log."""
    options, levels = new_options(), import_runtime().GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_BASIC if request.optimise else levels.ORT_DISABLE_ALL
    if request.names is not None:  # It is loaded from memory, and releases differ in where they then look.
        os.chdir(folder := os.path.dirname(request.session.model))
        set_data_folder(options, folder)
    return options


def _kept(context: Context, terms: Session, options: Options) -> list[NodeKey] | None:
    context.progress()
    options.optimized_model_filepath = path = os.path.join(context.scratch(), "optimised.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    try:
        open_session(terms, options)
    except RefusalError:
        return None
    return _keys(path)


def _keys(path: str) -> list[NodeKey]:
    return [
        (node.name, node.op_type) for graph in read_model(path).graph.all_graphs() for node in graph.nodes
    ]


@contextmanager
def _captured(context: Context) -> Iterator[list[str]]:
    """After the block, the list holds what native code wrote to stderr."""
    text: list[str] = []
    with open(os.path.join(context.scratch(), "log"), "w+b") as file:
        stderr = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield text
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        file.seek(0)
        text.append(decode(file.read()))
