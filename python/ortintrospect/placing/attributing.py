"""From ORT's three partial accounts to one provider for each node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ortintrospect.placing.listing import Entry
from ortintrospect.placing.results import PlacedNode
from ortintrospect.runtime.placement_jobs import Key, Sighting
from ortintrospect.schema import CPU


def attribute(
    entries: Sequence[Entry], seen: Sighting, *, is_ort: bool
) -> tuple[list[PlacedNode], list[str]]:
    """The model's nodes, then those that ORT added; and what could not be told."""
    # A compiled partition is logged as one node, with a name that starts with its provider's.
    plain = [(key, provider) for key, provider in seen.logged if not key[0].startswith(f"{provider}_")]
    compilers = {provider for _, provider in set(seen.logged) - set(plain)}
    if len(seen.counts) == 1:
        compilers = set(seen.counts) - {CPU}
    # A node that is listed nowhere can only be with these.
    others = compilers if seen.logged else set(seen.counts)
    default = next(iter(others)) if len(others) == 1 else None

    recorded = Counter(seen.recorded)
    running: list[tuple[Key, str | None]] = [*seen.recorded, *(Counter(plain) - recorded).elements()]
    kept = [(entry.name, entry.node.op_type) for entry in entries] if is_ort else seen.kept
    if kept is not None and others:
        running += [(key, default) for key in (Counter(kept) - Counter(key for key, _ in running)).elements()]
    is_complete = bool(seen.counts or not entries or kept == []) and (
        kept is not None or bool(seen.recorded) or not others
    )

    providers: dict[Key, set[str | None]] = {}
    for key, provider in running:
        providers.setdefault(key, set()).add(provider)
    nodes: list[PlacedNode] = []
    for entry in entries:
        holder = None if entry.parent is None else nodes[entry.parent].provider
        found = providers.get((entry.name, entry.node.op_type), set())
        if not found and holder in compilers and entry.node.op_type != "Constant":
            found = {holder}  # The subgraph went into the partition with its node.
        provider = next(iter(found)) if len(found) == 1 else None
        status = "placed" if provider else "optimised away" if is_complete and not found else "unknown"
        nodes.append(
            PlacedNode(entry.node.name, entry.node.op_type, provider, status, entry.label, None, entry.after)
        )
    own = {(entry.name, entry.node.op_type) for entry in entries}
    nodes += [
        PlacedNode(*key, provider, "added" if provider else "unknown", key[0] or f"({key[1]})")
        for key, provider in running
        if key not in own
    ]

    gaps = []
    if compilers and not seen.recorded and any(node.provider in compilers for node in nodes) and seen.logged:
        gaps.append(
            f"what is inside the partitions of {', '.join(sorted(compilers))}: it is taken to be what is"
            " nowhere else, for only ONNX Runtime 1.24 and later list it, and only for .onnx models"
        )
    if unknown := sum(node.status == "unknown" for node in nodes):
        gaps.append(f"the provider of {unknown:,} of the nodes: this ONNX Runtime does not tell them apart")
    return nodes, gaps
