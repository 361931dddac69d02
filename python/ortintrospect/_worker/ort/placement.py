"""Watching where ORT puts a model's nodes. Runs in a worker."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from ortintrospect import _ort as runtime
from ortintrospect._model.builder import unrelated_model
from ortintrospect._model.reading import read_model
from ortintrospect._model.renaming import renamed
from ortintrospect._semantics.messages import tidy
from ortintrospect._semantics.providers import Providers
from ortintrospect._util.source import Source
from ortintrospect._util.text import decode
from ortintrospect._worker.ort.sessions import RefusalError, open_session
from ortintrospect._worker.server import progress, scratch
from ortintrospect.schema import CPU

Key = tuple[str, str]  # a node's name and op type

_COMPLAINT = re.compile(r" \[[EW]:onnxruntime:[^\]]*\] (.*?)(?:\x1b\[m|$)", re.MULTILINE)
_PLACEMENT = re.compile(
    r"VerifyEachNodeIsAssignedToAnEp\]"
    r"(?:  (?:All nodes|Node\(s\)) placed on \[(\w+)\]\. Number of nodes: (\d+)|   (.*?) \((.*)\))$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Request:
    path: str
    is_ort: bool
    names: Sequence[str] | None  # for the nodes, if their own do not tell them apart
    sources: Sequence[Source]
    optimise: bool


@dataclass
class Sighting:
    """Each of ORT's accounts has gaps, so there are three."""

    started: list[str]
    counts: dict[str, int] = field(default_factory=dict)  # from the log; a compiled partition is one node
    logged: list[tuple[Key, str]] = field(default_factory=list)  # empty if one provider has all nodes
    recorded: list[tuple[Key, str]] = field(default_factory=list)  # from 1.24, and inside partitions too
    kept: list[Key] | None = None  # the nodes of the optimised model, where the others do not list them


def why_not_started(name: str, options: dict[str, str]) -> str | None:
    try:
        with _captured() as log:
            session = open_session(
                unrelated_model(), False, (), {name: options}, runtime.load().SessionOptions()
            )
    except RefusalError as error:
        return str(error)
    if name in session.get_providers():
        return None
    return next((tidy(text) for text in _COMPLAINT.findall(log[0])), "ONNX Runtime gives no reason.")


def watch(request: Request, providers: Providers) -> Sighting | str:
    """A string is ORT's refusal."""
    model = request.path if request.names is None else renamed(request.path, request.names)
    options = _options(request)
    options.log_severity_level = 0
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        with _captured() as log:
            session = open_session(model, request.is_ort, request.sources, providers, options)
    except RefusalError as error:
        return str(error)
    seen = Sighting(session.get_providers())
    for provider, number, op_type, name in _PLACEMENT.findall(log[0]):
        if provider:
            seen.counts[provider] = int(number)
        else:
            seen.logged.append(((name, op_type), next(reversed(seen.counts))))
    with suppress(UnicodeDecodeError):
        groups: list[Any] = getattr(session, "get_provider_graph_assignment_info", list)()
        seen.recorded = [((n.name, n.op_type), group.ep_name) for group in groups for n in group.get_nodes()]
    del session
    names_all = len(seen.recorded) >= sum(seen.counts.values()) or (seen.recorded and seen.logged)
    if request.is_ort:  # It was optimised when it was made.
        seen.kept = _keys(request.path)
    elif not (names_all and seen.counts):
        seen.kept = _kept(model, request, providers)
        if seen.kept is None and list(providers) != [CPU]:  # ORT cannot save compiled partitions
            seen.kept = _kept(model, request, {CPU: {}})
    return seen


def _options(request: Request) -> Any:
    """Nodes are placed after the basic optimisations. The later ones would only hide nodes from the log."""
    ort = runtime.load()
    options, levels = ort.SessionOptions(), ort.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_BASIC if request.optimise else levels.ORT_DISABLE_ALL
    if request.names is not None:  # It is loaded from memory, and releases differ in where they then look.
        os.chdir(folder := os.path.dirname(request.path))
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, os.fsencode(folder))
    return options


def _kept(model: str | bytes, request: Request, providers: Providers) -> list[Key] | None:
    progress()
    options = _options(request)
    options.optimized_model_filepath = path = os.path.join(scratch(), "optimised.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    try:
        open_session(model, False, request.sources, providers, options)
    except RefusalError:
        return None
    return _keys(path)


def _keys(path: str) -> list[Key]:
    return [
        (node.name, node.op_type) for graph in read_model(path).graph.all_graphs() for node in graph.nodes
    ]


@contextmanager
def _captured() -> Iterator[list[str]]:
    """After the block, the list holds what native code wrote to stderr."""
    text: list[str] = []
    with open(os.path.join(scratch(), "log"), "w+b") as file:
        stderr = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield text
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        file.seek(0)
        text.append(decode(file.read()))
