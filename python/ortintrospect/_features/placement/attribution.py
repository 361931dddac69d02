"""Finding each node's provider: name the nodes, watch sessions being made, and piece ORT's accounts together.

No one account is whole. The log names nodes but hides those in compiled partitions, the providers' claims
come before later fusions, and a graph with compiled partitions cannot be saved.
"""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ortintrospect._model import Graph, Model, Node, read_model
from ortintrospect._process import (
    LEVELS,
    Assignment,
    Level,
    NodeKey,
    PlacementRecords,
    Refusal,
    SessionSpec,
    WatchPlacement,
)
from ortintrospect._runtime import OrtClient
from ortintrospect._semantics import FailureKind, failure_kind
from ortintrospect._util import has_controls, printable
from ortintrospect.findings import Check, SkippedCheck
from ortintrospect.schema import CPU

# It starts the names of the casts around a float16 node that runs in float, and of the values that they make.
CAST_PREFIX = "InsertedPrecisionFreeCast_"
COPIES = ("MemcpyFromHost", "MemcpyToHost")

Status = Literal["placed", "added", "optimised away", "unknown"]


@dataclass(frozen=True)
class PlacedNode:
    """A node of the model or, if `added`, one that ORT made by fusing, inlining or expanding others."""

    name: str
    op_type: str
    provider: str | None  # None unless it is placed or added
    status: Status
    label: str  # also finds an unnamed node, or one in a subgraph
    reason: str | None = None  # why it is left on the CPU, where that can be told
    after: tuple[int, ...] = ()  # the places in `Placement.nodes` of those that feed it


@dataclass(frozen=True)
class ListedNode:
    """A node in the flat list of a model's nodes."""

    node: Node
    label: str
    name: str  # as ORT is to see it
    parent: int | None  # the place of the node whose subgraph holds it
    reads: tuple[tuple[int, str], ...] = ()  # the place of each node that feeds it, and the value's name

    @property
    def key(self) -> NodeKey:
        return self.name, self.node.op_type

    @property
    def after(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(place for place, _ in self.reads))


def node_key(node: Node) -> NodeKey:
    return node.name, node.op_type


def list_nodes(model: Model) -> list[ListedNode]:
    """List a model's nodes, each with a name of its own by which ORT's accounts can tell it.

    The nodes of a `.ort` model cannot be renamed, so their names may repeat.
    """
    found = flatten(model.graph)
    uses = Counter(entry.name for entry in found)
    for place, entry in enumerate(found):
        is_distinct = entry.name and not has_controls(entry.name) and uses[entry.name] == 1
        if model.format != "ort" and not is_distinct:
            found[place] = replace(entry, name=printable(entry.label))
    return found


def flatten(graph: Graph) -> list[ListedNode]:
    """List the nodes of a graph and its subgraphs. A node comes before those of its subgraphs."""
    found: list[ListedNode] = []
    _add(graph, "", None, ChainMap(), found)
    return found


def _add(
    graph: Graph, path: str, parent: int | None, outer: ChainMap[str, int | None], found: list[ListedNode]
) -> list[tuple[int, str]]:
    """Append a graph's nodes to `found`. Returns where the graph's outputs come from."""

    def sources(names: Iterable[str]) -> list[tuple[int, str]]:
        return [(source, name) for name in names if (source := producers.get(name)) is not None]

    producers, place = outer.new_child(dict.fromkeys(graph.given_names)), len(found)
    for node in graph.nodes:
        producers.update((name, place) for name in node.outputs if name)
        inner = (
            each for attribute in node.raw_attributes for top in attribute.graphs for each in top.all_graphs()
        )
        place += 1 + sum(len(each.nodes) for each in inner)
    for index, node in enumerate(graph.nodes):
        label, place = path + graph.label(index), len(found)
        reads = sources(node.inputs)
        found.append(ListedNode(node, label, node.name, parent))
        for attribute in node.raw_attributes:
            for subgraph in attribute.graphs:
                reads += _add(subgraph, f"{label}/{attribute.name}/", place, producers, found)
        found[place] = replace(found[place], reads=tuple(dict.fromkeys(reads)))
    return sources(value.name for value in graph.outputs)


@dataclass(frozen=True)
class WatchedSessions:
    """What the sessions for one placement showed."""

    records: PlacementRecords  # of the session that was asked for
    compilers: frozenset[str]  # the providers that hold nodes in compiled partitions
    final: Graph | None  # the graph that runs. ORT cannot save one that has compiled partitions.
    # In its stead, the graph of a session with only the CPU, after no more than the basic optimisations,
    basic: Graph | None = None
    basic_log: Sequence[Assignment] = ()  # and the log at that level, where there are no claims


def _is_partition(assignment: Assignment) -> bool:
    """Whether a logged node is a compiled partition, whose name starts with its provider's."""
    (name, _), provider = assignment
    return provider != CPU and name.startswith(f"{provider}_")


class Watcher:
    """Makes the session that was asked for in a worker, and those that fill the gaps in its records."""

    def __init__(
        self, ort: OrtClient, model: Model, entries: Sequence[ListedNode], session: SessionSpec
    ) -> None:
        self._ort, self._model, self._session = ort, model, session
        is_renamed = any(entry.name != entry.node.name for entry in entries)
        self._names = [entry.name for entry in entries] if is_renamed else None

    def observe(self, level: Level) -> WatchedSessions | Refusal:
        """Watch the sessions at one optimisation level.

        Compiling can take minutes, so no session is made twice where the first shows that it compiles.
        """
        saving = self._watch(level, save=True) if list(self._session.providers) == [CPU] else None
        records = saving if isinstance(saving, PlacementRecords) else self._watch(level)
        if isinstance(records, Refusal):
            return records
        compilers = {provider for _, provider in filter(_is_partition, records.logged)}
        compilers |= {claim.provider for claim in records.claims if len(claim.nodes) > 1}
        if saving is None and not compilers:
            saving = self._watch(level, save=True)
        if isinstance(saving, Refusal) and failure_kind(saving.message) is FailureKind.HAS_COMPILED_NODES:
            compilers = set(records.counts) - {CPU}
        for graph in _graph_of(saving), self._stored_graph():
            if graph and not compilers and len(_keys(graph)) == sum(records.counts.values()):
                return WatchedSessions(records, frozenset(), graph)

        early: Level = "basic" if LEVELS[level] > LEVELS["basic"] else level
        basic = self._stored_graph() or _graph_of(self._watch(early, save=True, only_cpu=True))
        basic = basic or self._model.graph  # The CPU alone cannot load a plugin's own ops.
        again = self._watch(early) if early != level and records.logged and not records.claims else records
        basic_log = again.logged if isinstance(again, PlacementRecords) and not records.claims else ()
        return WatchedSessions(records, frozenset(compilers), None, basic, basic_log)

    def level_that_loads(self, below: Level) -> Level | None:
        """Find the highest lower level at which ORT loads the model."""
        lower: list[Level] = ["extended", "basic", "disabled"]
        for level in lower:
            if LEVELS[level] < LEVELS[below] and not isinstance(self._watch(level), Refusal):
                return level
        return None

    def _watch(self, level: Level, save: bool = False, only_cpu: bool = False) -> PlacementRecords | Refusal:
        session = replace(self._session, providers={CPU: {}}) if only_cpu else self._session
        return self._ort.call(WatchPlacement(session, self._names, level, save))

    def _stored_graph(self) -> Graph | None:
        """Give the graph of a `.ort` model, which was optimised when it was made."""
        return self._model.graph if self._model.format == "ort" else None


def _graph_of(records: PlacementRecords | Refusal | None) -> Graph | None:
    return (
        read_model(records.saved).graph if isinstance(records, PlacementRecords) and records.saved else None
    )


def is_inserted_cast(key: NodeKey) -> bool:
    return key[1] == "Cast" and key[0].startswith(CAST_PREFIX)


def running(seen: WatchedSessions) -> list[Assignment]:
    """List the nodes that run with their providers, those inside compiled partitions included."""
    records = seen.records
    if seen.final and len(records.counts) == 1:
        (only,) = records.counts
        return [(key, only) for key in _keys(seen.final)]
    logged = Counter(each for each in records.logged if not _is_partition(each))
    compiled = Counter(each for each in placed(seen) if each[1] in seen.compilers)
    return list((compiled | logged).elements())


def placed(seen: WatchedSessions) -> list[Assignment]:
    """List the nodes as the providers took them, before any later fusion. Empty if ORT does not tell."""
    if seen.records.claims:
        return [(key, claim.provider) for claim in seen.records.claims for key in claim.nodes]
    listed = [each for each in seen.basic_log if not _is_partition(each)]
    if seen.basic is None or len(seen.compilers) != 1 or (seen.records.logged and not seen.basic_log):
        return listed
    unlisted = Counter(_keys(seen.basic)) - Counter(key for key, _ in listed)
    (holder,) = seen.compilers
    return listed + [(key, holder) for key in unlisted.elements() if not is_inserted_cast(key)]


def providers_by_key(assignments: Iterable[Assignment]) -> dict[NodeKey, str | None]:
    """Index assignments by node. The provider is None where nodes of one name and op have different ones."""
    found: dict[NodeKey, str | None] = {}
    for key, provider in assignments:
        found[key] = provider if found.get(key, provider) == provider else None
    return found


def attribute(entries: Sequence[ListedNode], seen: WatchedSessions) -> list[PlacedNode]:
    """Give each of the model's nodes its provider or its fate, and append the nodes that ORT added."""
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


def skipped_checks(nodes: Sequence[PlacedNode], seen: WatchedSessions) -> Iterator[SkippedCheck]:
    """Say what this release of ORT could not tell."""
    if seen.records.logged and not seen.records.claims and seen.compilers:
        yield SkippedCheck(
            Check.NODES,
            "nodes that are on no other provider are assumed to be in them. ONNX Runtime lists them from"
            " 1.24, for .onnx models",
            what=f"the contents of the partitions of {', '.join(sorted(seen.compilers))}",
        )
    if unknown := sum(node.status == "unknown" for node in nodes):
        what = f"the provider of {unknown:,} of the nodes"
        yield SkippedCheck(Check.NODES, "this ONNX Runtime does not tell them apart", what=what)


def _keys(graph: Graph) -> list[NodeKey]:
    return [node_key(node) for each in graph.all_graphs() for node in each.nodes]
