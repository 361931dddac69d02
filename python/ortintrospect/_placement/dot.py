"""A placement as a Graphviz graph: a box around each connected run of nodes on one provider."""

from collections.abc import Sequence

from ortintrospect._placement.listing import PlacedNode
from ortintrospect._util.text import printable
from ortintrospect.schema import CPU

_COLOURS = ("#b3de69", "#80b1d3", "#fdb462", "#bebada", "#fb8072", "#8dd3c7")
_LONGEST = 80


def to_dot(model: str, providers: Sequence[str], nodes: Sequence[PlacedNode]) -> str:
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(providers)}
    colours[CPU] = "#e0e0e0"
    lines = [f"label={_quoted(model)}", "node [shape=box, style=filled, fillcolor=white]"]
    for first, members in _partitions(nodes).items():
        boxes = [f"n{i} [label={_quoted(nodes[i].op_type, nodes[i].label)}]" for i in members]
        provider, status = nodes[first].provider, nodes[first].status
        title = (provider, "added by ONNX Runtime") if status == "added" else (provider or status,)
        style = f'style=filled, fillcolor="{colours.get(provider, "white")}"' if provider else "style=dashed"
        head = f"graph [label={_quoted(*filter(None, title))}, {style}]"
        lines += [f"subgraph cluster_{first} {{", *(f"  {line}" for line in (head, *boxes)), "}"]
    lines += [f"n{source} -> n{index}" for index, node in enumerate(nodes) for source in node.after]
    return "\n".join(["digraph placement {", *(f"  {line}" for line in lines), "}"])


def _partitions(nodes: Sequence[PlacedNode]) -> dict[int, list[int]]:
    """ORT does not say what feeds the nodes that it adds, so those of a provider share one box."""
    leaders = list(range(len(nodes)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    added: dict[str | None, int] = {}
    for index, node in enumerate(nodes):
        for other in [added.setdefault(node.provider, index)] if node.status == "added" else node.after:
            if (nodes[other].provider, nodes[other].status) == (node.provider, node.status):
                leaders[leader(index)] = leader(other)
    groups: dict[int, list[int]] = {}
    for index in range(len(nodes)):
        groups.setdefault(leader(index), []).append(index)
    return groups


def _quoted(*lines: str) -> str:
    """In a label, Graphviz gives a meaning to backslashes and to HTML entities."""
    cut = (printable(line if len(line) <= _LONGEST else f"...{line[-_LONGEST:]}") for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in cut)
    return '"' + "\\n".join(escaped) + '"'
