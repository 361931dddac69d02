"""`placement`: start the providers, watch a session being made, and explain what is seen."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

from ortintrospect._binary import installed_runtime
from ortintrospect._check import rules
from ortintrospect._model.model import Model
from ortintrospect._model.reading import ModelLike, on_disk
from ortintrospect._ort.catalog import with_builtins
from ortintrospect._ort.client import OrtClient
from ortintrospect._ort.failures import tidy
from ortintrospect._placement import attribution, listing, sessions
from ortintrospect._placement.listing import PlacedNode
from ortintrospect._placement.reasons import Reasons
from ortintrospect._placement.results import Placement
from ortintrospect._protocol.ort import PlacementRecords, Refusal, Session, StartProvider, WatchPlacement
from ortintrospect._scan.options import ScanOptions
from ortintrospect._scan.scans import resolve
from ortintrospect._semantics.providers import Provider, Providers, normalize
from ortintrospect._util.text import count, did_you_mean, near, some
from ortintrospect.errors import ModelError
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
) -> Placement:
    """Say which execution provider takes each node, by making a session in a worker. Nothing is run.

    `providers` are as for an `InferenceSession`, or like `"cuda:device_id=1"`. Without any, a model gets
    the CPU, as in ONNX Runtime, and a live session its own.
    """
    installed_runtime.require("Finding a placement")
    options = ScanOptions(
        probe=False, entry=entry, imports=imports, timeout=timeout, stub_missing=stub_missing
    )
    session = model_or_session if isinstance(model_or_session, sessions.LiveSession) else None
    given = cast(ModelLike, model_or_session) if session is None else sessions.model_of(session)
    with on_disk(given) as model, OrtClient(timeout) as ort:
        scanned = resolve(libraries, options)
        asked = normalize(providers or (), ort.build.provider_names)
        gaps = []
        if session is not None:
            asked = asked or sessions.providers_of(session)
            scanned = scanned or sessions.libraries_for(model, options)
            gaps.append(
                "the session itself: this is another, made with the providers and options that it reports"
            )
        findings = {name: found for name in asked if (found := _start(name, asked[name], ort))}
        usable = {name: options for name, options in asked.items() if name not in findings} or {CPU: {}}

        entries = listing.entries(model)
        optimise = session is None or sessions.optimises(session)
        seen = _watch(model, entries, scanned, usable, optimise, ort, findings.values())
        nodes = attribution.attribute(entries, seen)
        gaps += attribution.gaps(nodes, seen)

        preferred = seen.started[: seen.started.index(CPU)]
        reasons = None
        if preferred and any(node.provider == CPU for node in nodes):
            reasons = Reasons(model, with_builtins(scanned, ort))
            for index, listed in enumerate(entries):
                if nodes[index].provider == CPU:
                    nodes[index] = replace(nodes[index], reason=reasons.left_on_cpu(listed.node, preferred))
    used = tuple(name for name in seen.started if name in seen.counts)
    for name in usable:
        if name not in used and name != CPU:  # The CPU is every session's last resort.
            findings[name] = _idle(name, seen, entries, nodes, reasons)
    checked = f"{count(len(entries), 'node')} in a session of {ort.name}"
    report = Report(
        tuple(replace(each, subject=model.name) for each in findings.values()), (checked,), tuple(gaps)
    )
    providers_seen = tuple(asked), tuple(ort.build.providers), tuple(seen.started), used
    return Placement(model.name, ort.build.version, *providers_seen, tuple(nodes), report)


def _start(name: str, options: dict[str, str], ort: OrtClient) -> Finding | None:
    known, available = ort.build.provider_names, ort.build.providers
    if name not in known and name not in available:
        similar = near(name, known, 1) or near(f"{name}ExecutionProvider", known, 1)
        remedy = did_you_mean(similar) or f"This build has {', '.join(available)}."
        return rules.PROVIDER_UNAVAILABLE.finding(f"{ort.name} knows no provider {name}.", remedy=remedy)
    if name not in available:
        message = f"{name} is not in this build of {ort.name}, which has {', '.join(available)}."
        return rules.PROVIDER_UNAVAILABLE.finding(message)
    if name != CPU and (refusal := ort.call(StartProvider(name, options))):
        return rules.PROVIDER_FAILS.finding(f"{name} does not start: {tidy(refusal.message)}")
    return None


def _watch(
    model: Model,
    entries: Sequence[listing.Entry],
    libraries: Sequence[Library],
    providers: Providers,
    optimise: bool,
    ort: OrtClient,
    findings: Iterable[Finding],
) -> PlacementRecords:
    if obstacle := ort.first_obstacle(libraries, list(providers)):
        raise ModelError(
            f"No session can be made: {obstacle}.", "Give a library that ONNX Runtime can register."
        )
    names = [entry.name for entry in entries] if any(e.name != e.node.name for e in entries) else None
    session = Session(model.path, providers, list(map(ort.file_of, libraries)), model.format == "ort")
    seen = ort.call(WatchPlacement(session, names, optimise))
    if isinstance(seen, Refusal):
        cause = " ".join(
            [
                *(each.message for each in findings),
                f"{ort.name} cannot load {model.name}: {tidy(seen.message)}",
            ]
        )
        raise ModelError(
            cause, "`ortintrospect check` lists the model's problems, and the libraries it needs."
        )
    return seen


def _idle(
    name: str,
    seen: PlacementRecords,
    entries: Sequence[listing.Entry],
    nodes: Sequence[PlacedNode],
    reasons: Reasons | None,
) -> Finding:
    if name not in seen.started:
        return rules.PROVIDER_FAILS.finding(f"{name} starts alone, but not in the session for this model.")
    earlier = seen.started[: seen.started.index(name)]
    if not seen.counts:
        why = "the optimisations leave none"
    elif set(seen.counts) <= set(earlier):
        remedy = f"Put {name} first, or leave it out."
        message = f"{name} took no node: {some(earlier)} came before it and took them all."
        return rules.PROVIDER_IDLE.finding(message, remedy=remedy)
    else:
        left: dict[str, dict[str, None]] = {}
        for entry, node in zip(entries, nodes, strict=False):
            if node.provider and node.provider not in earlier:
                reason = reasons.of(entry.node, name) if reasons else None
                left.setdefault(reason or "makes no claim", {})[node.op_type] = None
        why = "; ".join(f"for {some(ops, 5)} it {reason}" for reason, ops in left.items()) or "it claims none"
    return rules.PROVIDER_IDLE.finding(f"{name} took no node: {why}.")
