"""`placement`: start the providers, watch a session being made, and explain what is seen."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

from ortintrospect._features.placement import attribution, listing, partitions, sessions, starting
from ortintrospect._features.placement.listing import ListedNode, PlacedNode
from ortintrospect._features.placement.reasons import Reasons, logged_reason
from ortintrospect._features.placement.results import Placement, describe_graph
from ortintrospect._features.placement.watching import WatchedSessions, Watcher
from ortintrospect._lint import overlapping_runtimes, placement_rules as rules
from ortintrospect._model import Model, ModelLike, on_disk
from ortintrospect._process import LEVELS, Level, Refusal, Session, system
from ortintrospect._runtime import OrtClient, installed_runtime, plugins, tidy, with_builtins
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import PLUGIN_ENTRY, Provider, Providers, normalize
from ortintrospect._util import FrozenMap, count, some
from ortintrospect.errors import InputError, ModelError
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Library, Targets
from ortintrospect.schema import CPU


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
    session = model_or_session if isinstance(model_or_session, sessions.LiveSession) else None
    given = cast(ModelLike, model_or_session) if session is None else sessions.model_of(session)
    with on_disk(given) as model, OrtClient(timeout) as ort:
        scanned = resolve(libraries, options)
        known = [*ort.build.provider_names, *plugins.registered_in_caller(), *plugins.provider_names(scanned)]
        asked = normalize(providers or (), known)
        gaps = []
        if session is not None:
            sessions.require_same_model(session, model)
            asked, level = asked or sessions.providers_of(session), level or sessions.level_of(session)
            if all(library.entry == PLUGIN_ENTRY for library in scanned):
                scanned += sessions.libraries_for(model, options)
            gaps.append(
                "the session itself: this is another, made with the providers and options that it reports"
            )
        as_plugins = ScanOptions(probe=False, entry=PLUGIN_ENTRY, timeout=timeout)
        scanned += resolve(plugins.paths_to_add(asked, scanned), as_plugins)
        if session is not None:
            scanned += sessions.plugins_for(asked, ort.providers_with(scanned), as_plugins)
        return _place(model, asked, scanned, level or "all", ort, gaps)


def _place(
    model: Model, asked: Providers, given: Sequence[Library], level: Level, ort: OrtClient, gaps: list[str]
) -> Placement:
    findings = {name: found for name in asked if (found := starting.start(name, asked, given, ort))}
    usable = {name: options for name, options in asked.items() if name not in findings} or {CPU: {}}
    wanted = [plugin for name in usable for plugin in starting.suppliers(name, asked, given, ort)]
    libraries = tuple(library for library in given if library.entry != PLUGIN_ENTRY or library in wanted)
    for plugin in given:
        if plugin not in libraries and not set(names := plugins.provider_names([plugin])) & set(asked):
            gaps.append(f"{plugin.name}: no provider of this plugin was asked for ({', '.join(names)})")

    entries = listing.entries(model)
    seen = _observe(
        model, entries, libraries, usable, level, ort, findings.values(), plugins.provider_names(given)
    )
    started, taken = seen.records.started, seen.records.counts
    nodes = attribution.attribute(entries, seen)
    gaps += attribution.gaps(nodes, seen)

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
            findings[name] = _idle(name, seen, zip(entries, placed, strict=True), reasons)

    linked = partitions.link(entries, seen)
    if linked is None and len(taken) > 1:
        gaps.append("the crossings between providers: ONNX Runtime does not tell this graph's edges")
    checked = f"{count(len(entries), 'node')} in a session of {ort.name}, as {describe_graph(level)}"
    reported = (*(replace(each, subject=model.name) for each in findings.values()), *overlapping_runtimes())
    return Placement(
        model.name,
        ort.build.version,
        asked=tuple(asked),
        available=tuple(ort.providers_with(given)),
        started=tuple(started),
        used=tuple(name for name in started if name in taken),
        nodes=tuple(nodes),
        report=Report(reported, (checked,), tuple(gaps)),
        level=level,
        counts=_counts(nodes, seen),
        partitions=FrozenMap((name, partitions.count_partitions(name, linked, seen)) for name in started),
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
    if obstacle := ort.first_obstacle(libraries, list(providers)):
        raise ModelError(
            f"No session can be made: {obstacle}.", "Give a library that ONNX Runtime can register."
        )
    session = Session(model.path, providers, list(map(ort.file_of, libraries)), model.format == "ort")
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
    """ORT's own numbers, except that it counts a compiled partition as one node."""
    named, logged = Counter(node.provider for node in nodes), seen.records.counts
    return FrozenMap((name, max(named[name], logged.get(name, 0))) for name in seen.records.started)


def _idle(
    name: str, seen: WatchedSessions, placed: Iterable[tuple[ListedNode, str | None]], reasons: Reasons | None
) -> Finding:
    started, taken = seen.records.started, seen.records.counts
    if name not in started:
        return rules.PROVIDER_FAILS.finding(f"{name} starts alone, but not in the session for this model.")
    earlier = started[: started.index(name)]
    if not taken:
        why = "the optimisations leave none"
    elif set(taken) <= set(earlier):
        remedy = f"Put {name} first, or leave it out."
        message = f"{name} took no node: {some(earlier)} came before it and took them all."
        return rules.PROVIDER_IDLE.finding(message, remedy=remedy)
    else:
        left: dict[str, dict[str, None]] = {}
        for entry, provider in placed:
            if provider and provider not in earlier:
                reason = reasons.of(entry.node, name) if reasons else None
                if not reason and entry.name in seen.records.without_kernel:
                    reason = "has no kernel at this opset with these types"
                left.setdefault(reason or "makes no claim", {})[entry.node.op_type] = None
        why = "; ".join(f"for {some(ops, 5)} it {reason}" for reason, ops in left.items()) or "it claims none"
    return rules.PROVIDER_IDLE.finding(f"{name} took no node: {why}.")
