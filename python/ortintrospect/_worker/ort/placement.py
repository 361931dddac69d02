"""Watching where ONNX Runtime puts a model's nodes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ortintrospect._model import renamed, unrelated_model
from ortintrospect._process import (
    Claim,
    Level,
    PlacementRecords,
    Refusal,
    SessionSpec,
    StartProvider,
    WatchPlacement,
    system,
)
from ortintrospect._runtime import InferenceSession, SessionOptions, import_runtime, plugins_of
from ortintrospect._semantics import OPENVINO, FailureKind, first_warning, read_placement_log
from ortintrospect._util import file_calls
from ortintrospect._worker.context import Context
from ortintrospect._worker.ort.loading import (
    RefusalError,
    link_external_data,
    options_for_loading,
    register_and_load,
    set_data_folder,
)
from ortintrospect.errors import WorkerError
from ortintrospect.schema import CPU

_INFO = 1  # as a log severity


def start_provider(context: Context, request: StartProvider) -> Refusal | None:
    """Start one provider on an empty model. Returns why it does not start, or None if it does."""
    described = SessionSpec(unrelated_model(), {request.name: request.options}, request.sources)
    with _captured(context) as log:
        session = register_and_load(described, options_for_loading())
    if request.name in session.get_providers():
        return None
    if plugins_of(described) and (others := [name for name in session.get_providers() if name != CPU]):
        return Refusal(f"the provider that its factory makes calls itself {others[0]}.")
    return Refusal(first_warning(log[0]) or "ONNX Runtime gives no reason.")


def watch(context: Context, request: WatchPlacement) -> PlacementRecords:
    """Make the session, and collect ORT's records of where it put the nodes."""
    if request.names is None:
        return _watch(context, request, request.session, _options(request.level))
    # The renamed model is loaded from memory, and releases differ in where they then look for its data.
    path, options = os.fsdecode(request.session.model), _options(request.level)
    model = renamed(path, request.names)
    os.chdir(os.path.dirname(path))
    set_data_folder(options, os.path.dirname(path))
    try:
        return _watch(context, request, replace(request.session, model=model), options)
    except RefusalError as error:
        if error.kind is not FailureKind.NEEDS_MODEL_PATH:
            raise
    # The optimisers of old releases need a file. Those releases also follow links out of its folder.
    described = replace(request.session, model=_beside_links_to_data(context, path, model))
    return _watch(context, request, described, _options(request.level))


def _beside_links_to_data(context: Context, path: str, model: bytes) -> str:
    """Write the model to a new folder that links to the external data of `path`. Returns its path."""
    folder = tempfile.mkdtemp(dir=context.scratch())
    link_external_data(path, folder)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy:
        copy.write(model)
    return copy.name


def _watch(
    context: Context, request: WatchPlacement, described: SessionSpec, options: SessionOptions
) -> PlacementRecords:
    saved = _save_without_weights(context, options) if request.save else None
    if OPENVINO in described.providers:  # It tells its device to the process's log, not to the session's.
        import_runtime().set_default_logger_severity(_INFO)
    with _captured(context) as log:
        session = register_and_load(described, options)
    if (logged := read_placement_log(log[0])) is None:
        raise WorkerError(
            "ONNX Runtime's log, which says where it puts each node, could not be read.",
            "Please report this.",
        )
    return PlacementRecords(
        session.get_providers(),
        logged.counts,
        logged.nodes,
        _claims(session),
        logged.without_kernel,
        logged.faster_on_cpu,
        logged.devices,
        saved,
    )


def _options(level: Level) -> SessionOptions:
    options = options_for_loading(level)
    options.log_severity_level = 0
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def _save_without_weights(context: Context, options: SessionOptions) -> str:
    """Make ORT save the optimised model, and return the path that it will have.

    The weights go to the null device, because they may not fit in the temporary folder.
    """
    folder = tempfile.mkdtemp(dir=context.scratch())
    weights = file_calls.null_file_in(folder)
    options.optimized_model_filepath = path = os.path.join(folder, "optimised.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights)
    return path


def _claims(session: InferenceSession) -> list[Claim]:
    """Return what each provider took, which ORT records from 1.24."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return []
    try:
        return [
            Claim(group.ep_name, [(node.name, node.op_type) for node in group.get_nodes()])
            for group in session.get_provider_graph_assignment_info()
        ]
    except UnicodeDecodeError:
        return []


@contextmanager
def _captured(context: Context) -> Iterator[list[str]]:
    """Capture what native code writes to stderr. After the block, the list holds the text."""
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
        text.append(system.decode_output(file.read()))
