"""From ORT's partial accounts to one provider for each node."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ortintrospect._features.placement.listing import ListedNode, PlacedNode, Status, node_key
from ortintrospect._features.placement.watching import WatchedSessions, is_partition
from ortintrospect._model import Graph
from ortintrospect._process import Assignment, NodeKey

# It starts the names of the casts around a float16 node that runs in float, and of the values that they make.
CAST_PREFIX = "InsertedPrecisionFreeCast_"
COPIES = ("MemcpyFromHost", "MemcpyToHost")


def is_inserted_cast(key: NodeKey) -> bool:
    return key[1] == "Cast" and key[0].startswith(CAST_PREFIX)


def running(seen: WatchedSessions) -> list[Assignment]:
    """The nodes that run, those inside compiled partitions included."""
    records = seen.records
    if seen.final and len(records.counts) == 1:
        (only,) = records.counts
        return [(key, only) for key in _keys(seen.final)]
    logged = Counter(each for each in records.logged if not is_partition(each))
    compiled = Counter(each for each in placed(seen) if each[1] in seen.compilers)
    return list((compiled | logged).elements())


def placed(seen: WatchedSessions) -> list[Assignment]:
    """The nodes as the providers took them, before any later fusion. Empty if ORT does not tell."""
    if seen.records.claims:
        return [(key, claim.provider) for claim in seen.records.claims for key in claim.nodes]
    listed = [each for each in seen.basic_log if not is_partition(each)]
    if seen.basic is None or len(seen.compilers) != 1 or (seen.records.logged and not seen.basic_log):
        return listed
    unlisted = Counter(_keys(seen.basic)) - Counter(key for key, _ in listed)
    (holder,) = seen.compilers
    return listed + [(key, holder) for key in unlisted.elements() if not is_inserted_cast(key)]


def providers_by_key(assignments: Iterable[Assignment]) -> dict[NodeKey, str | None]:
    """None where nodes of one name and op are on different providers."""
    found: dict[NodeKey, str | None] = {}
    for key, provider in assignments:
        found[key] = provider if found.get(key, provider) == provider else None
    return found


def attribute(entries: Sequence[ListedNode], seen: WatchedSessions) -> list[PlacedNode]:
    """The model's nodes, then those that ORT added."""
    runs = running(seen)
    providers = providers_by_key(runs)
    own, remaining = Counter(entry.key for entry in entries), Counter(key for key, _ in runs)
    is_complete = set(seen.records.counts) <= {provider for _, provider in runs}
    nodes: list[PlacedNode] = []
    for entry in entries:
        node, number = entry.node, remaining[entry.key]
        provider = providers[entry.key] if number >= own[entry.key] else None
        holder = None if entry.parent is None else nodes[entry.parent].provider
        if not number and holder in seen.compilers and node.op_type != "Constant":
            provider = holder  # The subgraph went into the partition with its node.
        status: Status = "placed" if provider else "unknown"
        if is_complete and not number and not provider:
            status = "optimised away"
        nodes.append(PlacedNode(node.name, node.op_type, provider, status, entry.label, after=entry.after))
    for key, provider in runs:
        own[key] -= 1
        if own[key] < 0:
            nodes.append(PlacedNode(*key, provider, "added", key[0] or f"({key[1]})"))
    return nodes


def gaps(nodes: Sequence[PlacedNode], seen: WatchedSessions) -> Iterator[str]:
    """What this release of ORT could not tell."""
    if seen.records.logged and not seen.records.claims and seen.compilers:
        yield (
            f"the contents of the partitions of {', '.join(sorted(seen.compilers))}: nodes that are on no"
            " other provider are assumed to be in them. ONNX Runtime lists them from 1.24, for .onnx models"
        )
    if unknown := sum(node.status == "unknown" for node in nodes):
        yield f"the provider of {unknown:,} of the nodes: this ONNX Runtime does not tell them apart"


def _keys(graph: Graph) -> list[NodeKey]:
    return [node_key(node) for each in graph.all_graphs() for node in each.nodes]
