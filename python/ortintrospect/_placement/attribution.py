"""From ORT's three partial accounts to one provider for each node."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ortintrospect._placement.listing import Entry, PlacedNode, Status
from ortintrospect._protocol.ort import NodeKey, PlacementRecords
from ortintrospect.schema import CPU


def attribute(entries: Sequence[Entry], seen: PlacementRecords) -> list[PlacedNode]:
    """The model's nodes, then those that ORT added."""
    running, compilers = _running(seen), _compilers(seen)
    is_complete = seen.kept is not None or bool(seen.recorded) or bool(seen.logged and not compilers)
    providers: dict[NodeKey, set[str | None]] = {}
    for key, provider in running:
        providers.setdefault(key, set()).add(provider)
    nodes: list[PlacedNode] = []
    for entry in entries:
        node, found = entry.node, providers.get(entry.key, set())
        holder = None if entry.parent is None else nodes[entry.parent].provider
        if not found and holder in compilers and node.op_type != "Constant":
            found = {holder}  # The subgraph went into the partition with its node.
        provider = next(iter(found)) if len(found) == 1 else None
        status: Status = "placed" if provider else "unknown"
        if is_complete and not found:
            status = "optimised away"
        nodes.append(PlacedNode(node.name, node.op_type, provider, status, entry.label, after=entry.after))
    own = {entry.key for entry in entries}
    return nodes + [
        PlacedNode(*key, provider, "added" if provider else "unknown", key[0] or f"({key[1]})")
        for key, provider in running
        if key not in own
    ]


def gaps(nodes: Sequence[PlacedNode], seen: PlacementRecords) -> Iterator[str]:
    """What this release of ORT could not tell."""
    if seen.logged and not seen.recorded and (compilers := _compilers(seen)):
        yield (
            f"the contents of the partitions of {', '.join(sorted(compilers))}: nodes that are on no other"
            " provider are assumed to be in them. ONNX Runtime lists them from 1.24, for .onnx models"
        )
    if unknown := sum(node.status == "unknown" for node in nodes):
        yield f"the provider of {unknown:,} of the nodes: this ONNX Runtime does not tell them apart"


def _is_partition(key: NodeKey, provider: str) -> bool:
    """A compiled partition is logged as one node, with a name that starts with its provider's."""
    return key[0].startswith(f"{provider}_")


def _compilers(seen: PlacementRecords) -> set[str]:
    """The providers that may hold nodes which the log does not name."""
    if not seen.logged:
        return set(seen.counts) - {CPU}
    return {provider for key, provider in seen.logged if _is_partition(key, provider)}


def _running(seen: PlacementRecords) -> list[tuple[NodeKey, str | None]]:
    """The nodes that remain after the optimisations."""
    logged = Counter(pair for pair in seen.logged if not _is_partition(*pair))
    listed = [*seen.recorded, *(logged - Counter(seen.recorded)).elements()]
    holders = _compilers(seen) if seen.logged else set(seen.counts)
    if seen.kept is None or (seen.logged and not holders):
        return [*listed]
    unlisted = Counter(seen.kept) - Counter(key for key, _ in listed)
    holder = next(iter(holders)) if len(holders) == 1 else None
    return [*listed, *((key, holder) for key in unlisted.elements())]
