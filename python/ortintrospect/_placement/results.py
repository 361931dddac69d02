"""What `placement` returns."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from ortintrospect._placement.dot import to_dot
from ortintrospect._placement.listing import PlacedNode
from ortintrospect._util.frozen import FrozenMap
from ortintrospect._util.text import count, printable
from ortintrospect.findings import Finding, Report
from ortintrospect.schema import CPU


@dataclass(frozen=True, repr=False)
class Placement:
    model: str
    runtime_version: str
    asked: tuple[str, ...]
    available: tuple[str, ...]  # in this build
    started: tuple[str, ...]  # what `get_providers()` says
    used: tuple[str, ...]  # those that took a node
    nodes: tuple[PlacedNode, ...]
    report: Report

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def ok(self) -> bool:
        return self.report.ok

    def __bool__(self) -> bool:
        return self.ok

    @cached_property
    def counts(self) -> FrozenMap[int]:
        """The number of nodes on each provider that started."""
        found = Counter(node.provider for node in self.nodes)
        return FrozenMap((provider, found[provider]) for provider in self.started)

    @cached_property
    def left_on_cpu(self) -> tuple[tuple[str, int, str | None], ...]:
        """Op type, number of nodes and reason, the commonest first."""
        found = Counter((node.op_type, node.reason) for node in self.nodes if node.provider == CPU)
        return tuple((op_type, number, reason) for (op_type, reason), number in found.most_common())

    def to_dot(self) -> str:
        """The partitions, for Graphviz."""
        return to_dot(self.model, self.started, self.nodes)

    @property
    def overview(self) -> str:
        """All that `str` gives but the report."""
        providers = {"asked for": self.asked, "available": self.available, "used": self.used}
        statuses: Counter[str] = Counter(node.status for node in self.nodes if node.provider is None)
        numbers = {**self.counts, **statuses}
        width = max(map(len, numbers), default=0)
        lines = [
            f"{self.model} on ONNX Runtime {self.runtime_version}",
            *(f"  {title:9}  {', '.join(names) or 'none'}" for title, names in providers.items()),
            "Nodes",
            *(f"  {name:{width}}  {number:,}" for name, number in numbers.items()),
            *(["Left on the CPU"] if self.left_on_cpu else []),
            *(
                f"  {op}: {count(n, 'node')}" + (f" ({why})" if why else "")
                for op, n, why in self.left_on_cpu
            ),
        ]
        return "\n".join(map(printable, lines))

    def __str__(self) -> str:
        return f"{self.overview}\n{self.report}"

    def __repr__(self) -> str:
        return f"<Placement of {printable(self.model)}: {dict(self.counts)}>"
