"""`placement`: start the providers, watch a session being made, and explain what is seen.

For a live `InferenceSession`, a worker makes another from what that one reports.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast, runtime_checkable

from ortintrospect._features.placement import attribution, partitions
from ortintrospect._features.placement.attribution import ListedNode, PlacedNode, WatchedSessions, Watcher
from ortintrospect._features.placement.reasons import (
    Reasons,
    idle_provider,
    logged_reason,
)
from ortintrospect._features.placement.results import Placement, describe_graph
from ortintrospect._lint import Collector, overlapping_runtimes, plugins_of_provider, start_alone
from ortintrospect._model import Model, ModelLike, is_standard_domain, on_disk
from ortintrospect._process import LEVELS, Level, Refusal, SessionSpec, system
from ortintrospect._runtime import OrtClient, installed_runtime, plugins, with_builtins
from ortintrospect._scan import ScanOptions, resolve, scan_each
from ortintrospect._semantics import ENTRY, PLUGIN_ENTRY, Provider, Providers, normalize, tidy
from ortintrospect._util import FrozenMap, count
from ortintrospect.errors import InputError, ModelError
from ortintrospect.findings import Check, Finding
from ortintrospect.library import Library, Targets
from ortintrospect.schema import CPU

# These options hold addresses, which mean nothing in another process.
_ADDRESSES = ("user_compute_stream", "_external_")


@runtime_checkable
class _LiveSession(Protocol):
    def get_providers(self) -> list[str]: ...
    def get_provider_options(self) -> dict[str, dict[str, str]]: ...
    def get_session_options(self) -> Any: ...  # onnxruntime has no type information.
    def get_inputs(self) -> Sequence[Any]: ...
    def get_outputs(self) -> Sequence[Any]: ...


def placement(
    model_or_session: ModelLike | object,
    providers: Provider | Iterable[Provider] | None = None,
    libraries: Targets = (),
    *,
    imports: str | Iterable[str] = (),
    timeout: float | None = None,
    entry: str | None = None,
    stub_missing: bool = False,
    level: Level | None = None,
) -> Placement:
    """Say which execution provider takes each node, by making a session in a worker. Nothing is run.

    `providers` are as for an `InferenceSession`, or like `"cuda:device_id=1"`, and `libraries` may hold
    their plugins. `level` is that of graph optimisation. Without these, a model gets the CPU and "all", as
    in ONNX Runtime, and a live session its own.
    """
    system.require_core("Finding a placement")
    installed_runtime.require("Finding a placement")
    if level not in (None, *LEVELS):
        raise InputError(f"{level!r} is not an optimisation level.", f"Give one of {', '.join(LEVELS)}.")
    options = ScanOptions(
        probe=False, entry=entry, imports=imports, timeout=timeout, stub_missing=stub_missing
    )
    session = model_or_session if isinstance(model_or_session, _LiveSession) else None
    given = cast(ModelLike, model_or_session) if session is None else _model_of(session)
    with on_disk(given) as model, OrtClient(timeout, options.imports) as ort:
        scanned = resolve(libraries, options)
        known = [*ort.build.provider_names, *plugins.registered_in_caller(), *plugins.provider_names(scanned)]
        asked = normalize(providers or (), known)
        report = Collector()
        if session is not None:
            _require_same_model(session, model)
            asked, level = asked or _providers_of(session), level or _level_of(session)
            if all(library.entry == PLUGIN_ENTRY for library in scanned):
                scanned += _libraries_for(model, options)
            reason = "this is another, made with the providers and options that it reports"
            report.skip(Check.LOAD, reason, what="the session itself")
        as_plugins = ScanOptions(probe=False, entry=PLUGIN_ENTRY, timeout=timeout)
        scanned += resolve(plugins.paths_to_add(asked, scanned), as_plugins)
        if session is not None:
            scanned += _plugins_for(asked, ort.providers_with(scanned), as_plugins)
        return _place(model, asked, scanned, level or "all", ort, report)


def _place(
    model: Model, asked: Providers, given: Sequence[Library], level: Level, ort: OrtClient, report: Collector
) -> Placement:
    """Make a session with the providers that start, and work out where each node went, and why."""
    findings = {name: found for name in asked if (found := start_alone(name, asked, given, ort))}
    usable = {name: options for name, options in asked.items() if name not in findings} or {CPU: {}}
    wanted = [plugin for name in usable for plugin in plugins_of_provider(name, asked, given, ort)]
    libraries = tuple(library for library in given if library.entry != PLUGIN_ENTRY or library in wanted)
    for plugin in given:
        if plugin not in libraries and not set(names := plugins.provider_names([plugin])) & set(asked):
            reason = f"no provider of this plugin was asked for ({', '.join(names)})"
            report.skip(Check.PROVIDER, reason, what=plugin.name)

    entries = attribution.list_nodes(model)
    seen = _observe(
        model, entries, libraries, usable, level, ort, findings.values(), plugins.provider_names(given)
    )
    started, taken = seen.records.started, seen.records.counts
    nodes = attribution.attribute(entries, seen)
    report.skipped_checks += attribution.skipped_checks(nodes, seen)

    # A node that was fused after it was placed still says why the preferred providers left it.
    holders = attribution.providers_by_key(attribution.placed(seen))
    placed = [node.provider or holders.get(entry.key) for entry, node in zip(entries, nodes, strict=False)]
    preferred, reasons = started[: started.index(CPU)], None
    if preferred and CPU in placed:
        reasons = Reasons(model, with_builtins(libraries, ort))
        for index in (index for index, provider in enumerate(placed) if provider == CPU):
            why = reasons.left_on_cpu(entries[index].node, preferred)
            nodes[index] = replace(
                nodes[index], reason=why or logged_reason(entries[index].name, seen.records)
            )
    for name in usable:
        if name not in taken and name != CPU:  # The CPU is every session's last resort.
            findings[name] = idle_provider(name, seen, zip(entries, placed, strict=True), reasons)

    linked = partitions.link(entries, seen)
    if linked is None and len(taken) > 1:
        reason = "ONNX Runtime does not tell this graph's edges"
        report.skip(Check.NODES, reason, what="the crossings between providers")
    report.done(f"{count(len(entries), 'node')} in a session of {ort.name}, as {describe_graph(level)}")
    report.add(*(replace(each, subject=model.name) for each in findings.values()), *overlapping_runtimes())
    return Placement(
        model.name,
        ort.build.version,
        asked=tuple(asked),
        available=tuple(ort.providers_with(given)),
        started=tuple(started),
        used=tuple(name for name in started if name in taken),
        nodes=tuple(nodes),
        report=report.report(),
        level=level,
        counts=_counts(nodes, seen),
        partitions=FrozenMap((name, partitions.count_partitions(name, linked, seen)) for name in started),
        devices=FrozenMap(seen.records.devices),
        _linked=None if linked is None else tuple(linked),
        _is_linked_as_run=seen.final is not None,
    )


def _observe(
    model: Model,
    entries: Sequence[ListedNode],
    libraries: Sequence[Library],
    providers: Providers,
    level: Level,
    ort: OrtClient,
    findings: Iterable[Finding],
    of_plugins: Sequence[str],
) -> WatchedSessions:
    """Watch the sessions. If the model does not load, raise an error that includes the `findings` so far."""
    if obstacle := ort.first_obstacle(libraries, list(providers)):
        raise ModelError(
            f"No session can be made: {obstacle}.", "Give a library that ONNX Runtime can register."
        )
    session = SessionSpec(model.path, providers, list(map(ort.file_of, libraries)), model.format == "ort")
    watcher = Watcher(ort, model, entries, session)
    if isinstance(seen := watcher.observe(level), Refusal):
        refusal = f"{ort.name} cannot load {model.name}: {tidy(seen.message)}"
        remedy = "`ortintrospect check` lists the model's problems, and the libraries it needs."
        if unasked := [name for name in of_plugins if name not in providers]:
            remedy += f" A plugin's ops exist only with its provider: give `--provider {unasked[0]}`."
        if lower := watcher.level_that_loads(below=level):
            remedy = f"An optimisation is to blame: it loads at a lower level. Give `--level {lower}`."
        raise ModelError(" ".join([*(each.message for each in findings), refusal]), remedy)
    return seen


def _counts(nodes: Sequence[PlacedNode], seen: WatchedSessions) -> FrozenMap[int]:
    """Count each provider's nodes. ORT's own numbers take a compiled partition for one node."""
    named, logged = Counter(node.provider for node in nodes), seen.records.counts
    return FrozenMap((name, max(named[name], logged.get(name, 0))) for name in seen.records.started)


# What a live session was made from.


def _model_of(session: _LiveSession) -> str | bytes:
    """Give the path or the bytes of a session's model, from its private attributes: it has no public way."""
    model: str | bytes | None = getattr(session, "_model_path", None) or getattr(
        session, "_model_bytes", None
    )
    if model is None:
        raise InputError("The session does not say which model it was made from.", "Give the model instead.")
    return model


def _require_same_model(session: _LiveSession, model: Model) -> None:
    """Raise if `model` is not the session's. That keeps only a path, which may name another file by now."""
    theirs = [{value.name for value in side} for side in (session.get_inputs(), session.get_outputs())]
    ours = [{value.name for value in side} for side in (model.inputs, model.outputs)]
    if theirs != ours:
        raise InputError(
            f"{model.path} has other inputs or outputs than the session: the file, or the current folder,"
            " has changed since the session was made.",
            "Make the session again, or give the model instead.",
        )


def _providers_of(session: _LiveSession) -> Providers:
    options = session.get_provider_options()
    return {
        name: {k: v for k, v in options.get(name, {}).items() if not any(word in k for word in _ADDRESSES)}
        for name in session.get_providers()
    }


def _level_of(session: _LiveSession) -> Level:
    number = int(session.get_session_options().graph_optimization_level)
    return next((level for level in LEVELS if LEVELS[level] == number), "all")


def _libraries_for(model: Model, options: ScanOptions) -> tuple[Library, ...]:
    """Find the libraries of a live session among those that this process has loaded. Options list none."""
    if all(map(is_standard_domain, model.op_counts)):
        return ()
    found = [
        library
        for library in scan_each(system.loaded_libraries(ENTRY), options)
        if any(map(model.uses, library.ops))
    ]
    domains = [domain for library in found for domain in library.domains]
    if len(domains) > len(set(domains)):
        names = ", ".join(library.name for library in found)
        raise InputError(f"The session may use any of {names}.", "Say which with `libraries`.")
    return tuple(found)


def _plugins_for(asked: Providers, known: Sequence[str], options: ScanOptions) -> tuple[Library, ...]:
    """Find the plugins of unknown providers among the loaded libraries: ORT 1.23 names no files."""
    if not (missing := set(asked) - set(known)):
        return ()
    loaded = scan_each(system.loaded_libraries(PLUGIN_ENTRY), options)
    return tuple(plugin for plugin in loaded if missing & set(plugins.provider_names([plugin])))
