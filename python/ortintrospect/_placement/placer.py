"""`placement`: start the providers, watch a session being made, and explain what is seen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ortintrospect import _ort as runtime
from ortintrospect import _scan as scanner
from ortintrospect._check import rules
from ortintrospect._check.runtime_checks import Runtime
from ortintrospect._model.graph import Model
from ortintrospect._model.reading import ModelLike, on_disk
from ortintrospect._ort.catalog import catalog
from ortintrospect._placement import attribution as attributing
from ortintrospect._placement import listing, sessions
from ortintrospect._placement.reasons import Reasons
from ortintrospect._placement.results import PlacedNode, Placement
from ortintrospect._semantics.providers import Provider, Providers, normalize
from ortintrospect._util.text import count, near, some
from ortintrospect._worker.ort.placement import Request, Sighting
from ortintrospect.errors import ModelError
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Library, Target
from ortintrospect.schema import CPU

_JOBS = "ortintrospect._worker.ort.placement"


def placement(
    model_or_session: ModelLike | object,
    providers: Provider | Iterable[Provider] | None = None,
    libraries: Target | Iterable[Target] = (),
    *,
    imports: str | Iterable[str] = (),
    timeout: float | None = None,
) -> Placement:
    """Say which execution provider takes each node, by making a session in a worker. Nothing is run.

    `providers` are as for an `InferenceSession`, or like `"cuda:device_id=1"`. Without any, a model gets
    the CPU, as in ONNX Runtime, and a live session its own.
    """
    runtime.require("Finding a placement")
    session = model_or_session if sessions.is_session(model_or_session) else None
    given = model_or_session if session is None else sessions.model_of(session)
    with on_disk(given) as model, Runtime(timeout) as ort:  # type: ignore[arg-type]
        scanned = scanner.resolve(libraries, probe=False, imports=imports, timeout=timeout)
        asked = normalize(providers or (), ort.known)
        gaps = []
        if session is not None:
            asked = asked or sessions.providers_of(session)
            scanned = scanned or sessions.libraries_for(model, timeout)
            gaps.append(
                "the session itself: this is another, made with the providers and options that it reports"
            )
        findings = {name: found for name in asked if (found := _start(name, asked[name], ort))}
        usable = {name: options for name, options in asked.items() if name not in findings} or {CPU: {}}

        entries = listing.entries(model)
        optimise = session is None or sessions.optimises(session)
        seen = _watch(model, entries, scanned, usable, optimise, ort, findings.values())
        nodes = attributing.attribute(entries, seen)
        gaps += attributing.gaps(nodes, seen)

        preferred = seen.started[: seen.started.index(CPU)]
        reasons = None
        if preferred and any(node.provider == CPU for node in nodes):
            reasons = Reasons(model, catalog(*scanned, timeout=timeout))
            for index, entry in enumerate(entries):
                if nodes[index].provider == CPU:
                    nodes[index] = replace(nodes[index], reason=reasons.left_on_cpu(entry.node, preferred))
    used = tuple(name for name in seen.started if name in seen.counts)
    for name in usable:
        if name not in used and name != CPU:  # The CPU is every session's last resort.
            findings[name] = _idle(name, seen, entries, nodes, reasons)
    checked = f"{count(len(entries), 'node')} in a session of {ort.name}"
    report = Report(
        tuple(replace(each, subject=model.name) for each in findings.values()), (checked,), tuple(gaps)
    )
    providers_seen = tuple(asked), tuple(ort.available), tuple(seen.started), used
    return Placement(model.name, ort.version, *providers_seen, tuple(nodes), report)


def _start(name: str, options: dict[str, str], ort: Runtime) -> Finding | None:
    if name not in ort.known and name not in ort.available:
        similar = near(name, ort.known, 1) or near(f"{name}ExecutionProvider", ort.known, 1)
        remedy = f"Did you mean {similar[0]}?" if similar else f"This build has {', '.join(ort.available)}."
        return rules.PROVIDER_UNAVAILABLE.finding(f"{ort.name} knows no provider {name}.", remedy=remedy)
    if name not in ort.available:
        message = f"{name} is not in this build of {ort.name}, which has {', '.join(ort.available)}."
        return rules.PROVIDER_UNAVAILABLE.finding(message)
    why = None if name == CPU else ort.worker.call(f"{_JOBS}:why_not_started", name, options)
    return rules.PROVIDER_FAILS.finding(f"{name} does not start: {why}") if why else None


def _watch(
    model: Model,
    entries: Sequence[listing.Entry],
    libraries: Sequence[Library],
    providers: Providers,
    optimise: bool,
    ort: Runtime,
    findings: Iterable[Finding],
) -> Sighting:
    if obstacle := next(ort.obstacles(libraries, providers), None):
        raise ModelError(
            f"No session can be made: {obstacle}.", "Give a library that ONNX Runtime can register."
        )
    names = [entry.name for entry in entries] if any(e.name != e.node.name for e in entries) else None
    sources = [library.source for library in libraries if library.source]
    request = Request(model.path, model.format == "ort", names, sources, optimise)
    seen: Sighting | str = ort.worker.call(f"{_JOBS}:watch", request, providers)
    if isinstance(seen, str):
        cause = " ".join(
            [*(each.message for each in findings), f"{ort.name} cannot load {model.name}: {seen}"]
        )
        raise ModelError(
            cause, "`ortintrospect check` lists the model's problems, and the libraries it needs."
        )
    return seen


def _idle(
    name: str,
    seen: Sighting,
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
