"""A placement as a Graphviz graph: a box around each partition, and the crossings in red."""

from collections.abc import Sequence

from ortintrospect._features.placement.partitions import LinkedNode
from ortintrospect._util import printable
from ortintrospect.schema import CPU

_COLOURS = ("#b3de69", "#80b1d3", "#fdb462", "#bebada", "#fb8072", "#8dd3c7")
_LONGEST = 80


def to_dot(title: Sequence[str], providers: Sequence[str], nodes: Sequence[LinkedNode]) -> str:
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
    """In a label, Graphviz gives a meaning to backslashes and to HTML entities."""
    cut = (printable(line if len(line) <= _LONGEST else f"...{line[-_LONGEST:]}") for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in cut)
    return '"' + "\\n".join(escaped) + '"'
