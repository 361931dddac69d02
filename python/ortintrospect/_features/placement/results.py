"""What `placement` returns."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ortintrospect._features.placement.attribution import COPIES, PlacedNode, is_inserted_cast
from ortintrospect._features.placement.partitions import Crossing, LinkedNode, find_crossings, to_dot
from ortintrospect._process import Level
from ortintrospect._util import FrozenMap, count, escape_invalid_bytes, printable, some
from ortintrospect.findings import Finding, Report
from ortintrospect.schema import CPU

_MOST_OPS = 12


def describe_graph(level: Level) -> str:
    return f'the graph that runs at optimisation level "{level}"'


@dataclass(frozen=True, repr=False)
class Placement:
    """Which execution provider runs each node of a model, with the findings on the providers."""

    model: str
    runtime_version: str
    asked: tuple[str, ...]
    available: tuple[str, ...]  # in this build, and in the plugins that were given
    started: tuple[str, ...]  # what `get_providers()` says
    used: tuple[str, ...]  # those that took a node
    nodes: tuple[PlacedNode, ...]
    report: Report
    level: Level
    counts: FrozenMap[int]  # the number of nodes that run on each provider that started
    partitions: FrozenMap[int | None]  # and of its partitions
    devices: FrozenMap[str]  # for the providers that say which one they use, like "CPU" for OpenVINO
    _linked: tuple[LinkedNode, ...] | None
    _is_linked_as_run: bool  # or else as the providers divided it

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def ok(self) -> bool:
        return self.report.ok

    def __bool__(self) -> bool:
        return self.ok

    @cached_property
    def ops(self) -> FrozenMap[FrozenMap[int]]:
        """For each provider that is used, the number of nodes of each op type, the commonest first."""
        found = {name: Counter(n.op_type for n in self.nodes if n.provider == name) for name in self.used}
        return FrozenMap((name, FrozenMap(ops.most_common())) for name, ops in found.items())

    @cached_property
    def inserted(self) -> FrozenMap[int]:
        """The numbers of `casts` and of `copies` that ORT put between the nodes."""
        added = [(node.name, node.op_type) for node in self.nodes if node.status == "added"]
        copies = sum(op_type in COPIES for _, op_type in added)
        return FrozenMap({"casts": sum(map(is_inserted_cast, added)), "copies": copies})

    @cached_property
    def crossings(self) -> tuple[Crossing, ...] | None:
        """The values that pass from one provider to another."""
        if len(self.used) < 2:
            return ()
        return None if self._linked is None else find_crossings(self._linked)

    @cached_property
    def left_on_cpu(self) -> tuple[tuple[str, int, str | None], ...]:
        """The op type, number and reason of the nodes left on the CPU. Empty if that was the first choice."""
        if self.asked[:1] in ((), (CPU,)):
            return ()
        found = Counter((node.op_type, node.reason) for node in self.nodes if node.provider == CPU)
        return tuple((op_type, number, reason) for (op_type, reason), number in found.most_common())

    def to_dot(self) -> str:
        """Draw the partitions, for Graphviz."""
        title = [self.model, describe_graph(self.level)]
        nodes = self._linked
        if nodes is None:
            title.append("without its edges, which ONNX Runtime does not tell")
            placed = ((node, node.provider) for node in self.nodes if node.provider)
            nodes = tuple(
                LinkedNode(n.label, n.op_type, name, self.started.index(name), ()) for n, name in placed
            )
        elif not self._is_linked_as_run:
            title[1] = "the graph that the providers divided, before later fusions, casts and copies"
        return to_dot(title, self.started, nodes)

    @property
    def overview(self) -> str:
        """The tables of providers, nodes and ops: the text of `str` without the findings."""
        providers = {"asked for": self.asked, "available": self.available, "used": self.used}
        head = {title: ", ".join(names) or "none" for title, names in providers.items()}
        if self.devices:
            head["device"] = ", ".join(f"{device} for {name}" for name, device in self.devices.items())
        ops = {
            name: some((f"{op} {n:,}" for op, n in ops.items()), _MOST_OPS) for name, ops in self.ops.items()
        }
        fused = Counter((n.op_type, n.reason) for n in self.nodes if n.reason and n.provider is None)
        sections = {
            f"{self.model} on ONNX Runtime {self.runtime_version}": _rows(
                {**head, "shown": describe_graph(self.level)}
            ),
            "Nodes": _rows(dict(self._node_rows())),
            "Ops": _rows(ops),
            "Inserted by ONNX Runtime": _rows(dict(self._inserted_rows())),
            "Crossings": _rows(dict(self._crossing_rows())),
            "Left on the CPU": [_left(*each) for each in self.left_on_cpu],
            "Left on the CPU, and then fused": [_left(op, n, why) for (op, why), n in fused.most_common()],
        }
        blocks = ([title, *(f"  {row}" for row in rows)] for title, rows in sections.items() if rows)
        return "\n".join(printable(line) for block in blocks for line in block)

    def _node_rows(self) -> Iterator[tuple[str, str]]:
        for name, number in self.counts.items():
            partitions = self.partitions[name] or 0
            is_split = partitions and self.used != (CPU,)
            yield name, f"{number:,}" + (f" in {count(partitions, 'partition')}" if is_split else "")
        own = sum(node.status != "added" for node in self.nodes)
        for status, number in Counter(node.status for node in self.nodes if node.provider is None).items():
            yield status, f"{number:,} of the model's {own:,}"

    def _inserted_rows(self) -> Iterator[tuple[str, str]]:
        if casts := self.inserted["casts"]:
            total = sum(ops.get("Cast", 0) for ops in self.ops.values())
            yield (
                "casts",
                f"{casts:,} of the {total:,} that run, so that the CPU computes float16 nodes in float",
            )
        if copies := self.inserted["copies"]:
            yield "copies", f"{copies:,}, between a device's memory and the host's"

    def _crossing_rows(self) -> Iterator[tuple[str, str]]:
        values: dict[str, list[str]] = {}
        for crossing in self.crossings or ():
            values.setdefault(f"{crossing.source} -> {crossing.target}", []).append(crossing.value)
        for direction, names in values.items():
            yield direction, f"{count(len(names), 'value')}: {some(names, 3)}"

    def to_json(self) -> dict[str, object]:
        """Give what `placement --json` prints."""
        document = {
            "runtime_version": self.runtime_version,
            "providers": {key: getattr(self, key) for key in ("asked", "available", "started", "used")},
            "devices": dict(self.devices),
            "level": self.level,
            "graph": describe_graph(self.level),
            "counts": dict(self.counts),
            "ops": {provider: dict(ops) for provider, ops in self.ops.items()},
            "partitions": dict(self.partitions),
            "inserted": dict(self.inserted),
            "crossings": None if self.crossings is None else list(map(vars, self.crossings)),
            "nodes": [
                {key: value for key, value in vars(node).items() if key != "after"} for node in self.nodes
            ],
        }
        return {key: escape_invalid_bytes(value) for key, value in document.items()} | self.report.to_json()

    def _repr_html_(self) -> str:
        from ortintrospect._output import report_table, table

        rows = [(name, op, f"{number:,}") for name, ops in self.ops.items() for op, number in ops.items()]
        nodes = table(f"{self.model}: {describe_graph(self.level)}", ("provider", "op", "nodes"), rows)
        return f"{nodes}\n{report_table(self.report)}"

    def __str__(self) -> str:
        return f"{self.overview}\n{self.report}"

    def __repr__(self) -> str:
        return f"<Placement of {printable(self.model)} at level {self.level}: {dict(self.counts)}>"


def _rows(cells: Mapping[str, str]) -> list[str]:
    width = max(map(len, cells), default=0)
    return [f"{title:{width}}  {text}" for title, text in cells.items()]


def _left(op_type: str, number: int, reason: str | None) -> str:
    return f"{op_type}: {count(number, 'node')}" + (f" ({reason})" if reason else "")
