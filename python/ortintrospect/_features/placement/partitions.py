"""How the nodes are connected: their partitions, the values that cross between providers, and the drawing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from ortintrospect._features.placement import attribution
from ortintrospect._features.placement.attribution import (
    CAST_PREFIX,
    COPIES,
    ListedNode,
    WatchedSessions,
    flatten,
    node_key,
)
from ortintrospect._model import Graph, Node
from ortintrospect._process import NodeKey
from ortintrospect._util import printable
from ortintrospect.schema import CPU

_COLOURS = ("#b3de69", "#80b1d3", "#fdb462", "#bebada", "#fb8072", "#8dd3c7")
_LONGEST = 80


@dataclass(frozen=True)
class Crossing:
    """A value that one provider computes and another reads."""

    value: str
    source: str  # a provider
    target: str
    producer: str  # a node's label
    consumers: tuple[str, ...]


@dataclass(frozen=True)
class LinkedNode:
    """A node with its provider, its partition and its edges."""

    label: str
    op_type: str
    provider: str
    partition: int  # its number, of all providers' together
    reads: tuple[tuple[int, str], ...]  # the place of each node that feeds it, and the value's name


def link(own: Sequence[ListedNode], seen: WatchedSessions) -> list[LinkedNode] | None:
    """Connect the nodes of the graph that runs or, failing that, of the one that the providers divided.

    Returns None if neither is known.
    """
    assignments = attribution.running(seen) if seen.final else attribution.placed(seen)
    providers, graph = attribution.providers_by_key(assignments), seen.final
    if graph is None and seen.basic:
        # 1.24 has no claim for a float16 node that runs between casts.
        providers = attribution.providers_by_key(attribution.running(seen)) | providers
        graph = _as_placed(seen.basic, own, providers, {key for key, _ in assignments})
    if graph is None:
        return None
    entries = flatten(graph)
    found = _providers_of(entries, providers, seen.compilers)
    if found is None:
        return None
    compiled = [claim for claim in seen.records.claims if claim.provider in seen.compilers]
    claims = {key: -number for number, claim in enumerate(compiled, 1) for key in claim.nodes}
    numbers: dict[tuple[str, int], int] = {}
    nodes: list[LinkedNode] = []
    for entry, provider, turn in zip(entries, found, _turns(entries, found), strict=True):
        if entry.parent is not None and found[entry.parent] == provider and provider in seen.compilers:
            partition = nodes[entry.parent].partition
        else:
            partition = numbers.setdefault((provider, claims.get(entry.key, turn)), len(numbers))
        nodes.append(LinkedNode(entry.label, entry.node.op_type, provider, partition, entry.reads))
    return nodes


def _providers_of(
    entries: Sequence[ListedNode], providers: Mapping[NodeKey, str | None], compilers: frozenset[str]
) -> list[str] | None:
    """Give each node's provider. Returns None if one is not known."""
    found: list[str] = []
    for entry in entries:
        provider = providers.get(entry.key)
        if entry.parent is not None and entry.key not in providers:
            holder = found[entry.parent]
            provider = holder if holder in compilers else None
        if provider is None:
            return None
        found.append(provider)
    return found


def _turns(entries: Sequence[ListedNode], providers: Sequence[str]) -> list[int]:
    """Count, for each node, how often its provider has had to wait for another on the way to it."""
    waits: dict[int, Counter[str]] = {}
    for place in TopologicalSorter(dict(enumerate(entry.after for entry in entries))).static_order():
        waits[place] = Counter()
        for source in entries[place].after:
            left = [providers[source]] if providers[source] != providers[place] else []
            waits[place] |= waits[source] + Counter(left)
    return [waits[place][provider] for place, provider in enumerate(providers)]


def _as_placed(
    basic: Graph, own: Sequence[ListedNode], providers: Mapping[NodeKey, str | None], placed: set[NodeKey]
) -> Graph | None:
    """Undo what the CPU alone did to nodes that another provider takes: casts, and expanded functions.

    A node is taken from the model where its values are all still there. None if the pieces do not fit.
    """
    nodes = [
        _without_casts(node)
        for node in basic.nodes
        if node_key(node) in providers and not attribution.is_inserted_cast(node_key(node))
    ]
    originals = {e.key: replace(e.node, name=e.name) for e in own if e.parent is None and e.key in placed}
    present = set(map(node_key, nodes))
    nodes += [node for key, node in originals.items() if key not in present]
    values = {"", *basic.given_names, *(name for node in nodes for name in node.outputs)}
    for index, node in enumerate(nodes):
        original = originals.get(node_key(node))
        if original and original.outputs == node.outputs and values.issuperset(original.inputs):
            nodes[index] = replace(node, inputs=original.inputs)
    graph = replace(basic, nodes=tuple(nodes))
    keys = {entry.key for entry in flatten(graph)}
    is_whole = all(key in keys or attribution.is_inserted_cast(key) or key[1] in COPIES for key in placed)
    return graph if is_whole and all(values.issuperset(node.inputs) for node in graph.nodes) else None


def _without_casts(node: Node) -> Node:
    inputs, outputs = (
        tuple(name.removeprefix(CAST_PREFIX) for name in side) for side in (node.inputs, node.outputs)
    )
    return replace(node, inputs=inputs, outputs=outputs)


def count_partitions(provider: str, nodes: Sequence[LinkedNode] | None, seen: WatchedSessions) -> int | None:
    """Count a provider's partitions. Returns None if that needs edges which are not known."""
    records = seen.records
    if provider in seen.compilers:
        copies = sum(holder == provider and key[1] in COPIES for key, holder in records.logged)
        return records.counts[provider] - copies
    if provider not in records.counts or len(records.counts) == 1:
        return int(provider in records.counts)
    return None if nodes is None else len({node.partition for node in nodes if node.provider == provider})


def find_crossings(nodes: Sequence[LinkedNode]) -> tuple[Crossing, ...]:
    """Find the values that one provider computes and another reads."""
    consumers: dict[tuple[int, str, str], list[str]] = {}
    for node in nodes:
        for source, value in node.reads:
            if nodes[source].provider != node.provider:
                consumers.setdefault((source, value, node.provider), []).append(node.label)
    return tuple(
        Crossing(value, nodes[source].provider, target, nodes[source].label, tuple(labels))
        for (source, value, target), labels in sorted(consumers.items())
    )


def to_dot(title: Sequence[str], providers: Sequence[str], nodes: Sequence[LinkedNode]) -> str:
    """Write a Graphviz graph with a box around each partition, and the crossings in red."""
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(providers)}
    colours[CPU] = "#e0e0e0"
    lines = [f"label={_quoted(*title)}", "node [shape=box, style=filled, fillcolor=white]"]
    partitions: dict[tuple[int, str], list[str]] = {}
    for index, node in enumerate(nodes):
        box = f"n{index} [label={_quoted(node.op_type, node.label)}]"
        partitions.setdefault((node.partition, node.provider), []).append(box)
    for (number, provider), boxes in partitions.items():
        head = (
            f'graph [label={_quoted(provider)}, style=filled, fillcolor="{colours.get(provider, "white")}"]'
        )
        lines += [f"subgraph cluster_{number} {{", *(f"  {line}" for line in (head, *boxes)), "}"]
    for index, node in enumerate(nodes):
        for source in dict.fromkeys(source for source, _ in node.reads):
            style = "" if nodes[source].provider == node.provider else " [color=red]"
            lines.append(f"n{source} -> n{index}{style}")
    return "\n".join(["digraph placement {", *(f"  {line}" for line in lines), "}"])


def _quoted(*lines: str) -> str:
    """Quote the lines of a label, in which Graphviz gives a meaning to backslashes and HTML entities."""
    cut = (printable(line if len(line) <= _LONGEST else f"...{line[-_LONGEST:]}") for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in cut)
    return '"' + "\\n".join(escaped) + '"'
