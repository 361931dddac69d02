"""What `annotate_model` returns."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal, cast

from ortintrospect._lint import list_names
from ortintrospect._util import count, escape_invalid_bytes, printable
from ortintrospect.values import TensorType

Reason = Literal[
    "no-shape-function",
    "shape-function-failed",
    "shape-function-crashed",
    "shape-not-set",
    "open-size",
    "manifest-only",
    "unknown-op",
    "invalid-node",
    "unknown-input",
    "not-inferred",
]

_SHOWN = 20  # stops, and conflicts


@dataclass(frozen=True)
class Stop:
    """Nodes of one op at which inference stopped, for one reason."""

    reason: Reason
    message: str
    remedy: str | None = None
    op: str = ""
    nodes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return printable(f"stop[{self.reason}] {self.op}: {self.message} {list_names('node', self.nodes)}")


@dataclass(frozen=True)
class Conflict:
    """A value that the model declares otherwise than its node gives it. The declaration is kept."""

    value: str
    node: str
    op: str
    declared: TensorType
    inferred: TensorType

    def __str__(self) -> str:
        return printable(
            f"conflict {self.op}: {self.value} is declared as {self.declared}, and the op gives"
            f" {self.inferred}. Node {self.node}."
        )


@dataclass(frozen=True)
class Written:
    """A declaration that is new, or says more than the one `before` it."""

    value: str
    graph: str
    now: TensorType
    before: TensorType | None


@dataclass(frozen=True, repr=False)
class Annotation:
    """What was written into a copy of a model, and where inference stopped.

    The counts are of the values that nodes define outside functions. `shaped` ones have at least a rank.
    """

    model: str
    output: str
    values: int
    typed: int
    shaped: int
    named_nodes: int  # those of custom ops, which have names for their inputs
    written: tuple[Written, ...]
    stops: tuple[Stop, ...]
    conflicts: tuple[Conflict, ...]

    @property
    def complete(self) -> bool:
        """Whether inference went through the whole model."""
        return not self.stops and not self.conflicts

    def to_json(self) -> dict[str, Any]:
        """Give what `model annotate --json` prints."""
        return cast("dict[str, Any]", escape_invalid_bytes({"complete": self.complete, **asdict(self)}))

    def _lines(self) -> Iterator[str]:
        refined = sum(each.before is not None for each in self.written)
        yield f"Wrote {self.output}, a copy of {self.model}."
        yield f"  values        {self.values:,}: {self.typed:,} with a type, {self.shaped:,} with a shape"
        yield f"  declarations  {len(self.written) - refined:,} added, {refined:,} made more exact"
        yield f"  input names   {count(self.named_nodes, 'node')}"
        for stop in self.stops[:_SHOWN]:
            yield str(stop)
            if stop.remedy:
                yield f"  fix: {stop.remedy}"
        yield from map(str, self.conflicts[:_SHOWN])
        if self.conflicts:
            yield "  fix: Correct or remove the declaration. `ortintrospect check --run` shows what is true."
        if hidden := len(self.stops[_SHOWN:]) + len(self.conflicts[_SHOWN:]):
            yield f"The JSON form has {hidden:,} more."
        if self.complete:
            yield "Inference did not stop anywhere."

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def __repr__(self) -> str:
        gaps = f"{count(len(self.stops), 'stop')}, {count(len(self.conflicts), 'conflict')}"
        shapes = f"{self.shaped:,} of {count(self.values, 'shape')}"
        return f"<Annotation of {printable(self.model)}: {shapes}, {gaps}>"
