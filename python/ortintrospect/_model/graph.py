"""A model without its weights, as frozen data."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, cast

from ortintrospect._model.window import Origin, Stored
from ortintrospect._util.frozen import FrozenMap, Named
from ortintrospect._util.text import count, printable
from ortintrospect.schema import Op, qualify
from ortintrospect.values import Tensor, TensorType, Value

Shape = tuple[int | str | None, ...]

_STANDARD_DOMAINS = {
    "", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training", "ai.onnx.training", "com.microsoft",
    "com.microsoft.experimental", "com.microsoft.nchwc", "com.ms.internal.nhwc",
}  # fmt: skip


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def is_standard_domain(domain: str) -> bool:
    """Whether ONNX or ONNX Runtime defines ops in it."""
    return domain in _STANDARD_DOMAINS


@dataclass(frozen=True, slots=True)
class ValueInfo:
    """`type` is like `tensor(float)` or `seq(tensor(int64))`. None: the model does not say."""

    name: str
    type: str | None = None
    shape: Shape | None = None

    def __str__(self) -> str:
        return f"{printable(self.name)}: {TensorType(self.type, self.shape)}"


@dataclass(frozen=True, slots=True)
class Weight:
    """A tensor that the model holds. `size` is in bytes, and `location` names its external file."""

    name: str
    type: str
    shape: tuple[int, ...]
    size: int
    stored: Stored | None  # None: a sparse tensor
    location: str | None = None
    offset: int = 0

    def load(self) -> Tensor | None:
        return cast(Tensor, self.stored.load()) if self.stored else None


@dataclass(frozen=True, slots=True)
class NodeAttribute:
    name: str
    type: str
    held: Value | Stored | None = None
    reference: str = ""  # in a function: the caller's attribute that gives the value
    graphs: tuple[Graph, ...] = ()
    weights: tuple[Weight, ...] = ()

    @property
    def value(self) -> Value | None:
        """None for a reference, and for types that kernels cannot read. Large values come from the file."""
        return self.held.load() if isinstance(self.held, Stored) else self.held


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    domain: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    raw_attributes: tuple[NodeAttribute, ...] = ()
    overload: str = ""

    @property
    def qualified_name(self) -> str:
        return qualify(self.domain, self.op_type)

    @property
    def attributes(self) -> FrozenMap[Value]:
        """The values of the seven types that a kernel can read."""
        values = ((attribute.name, attribute.value) for attribute in self.raw_attributes)
        return FrozenMap((name, value) for name, value in values if value is not None)


@dataclass(frozen=True, repr=False)
class Graph:
    name: str
    nodes: tuple[Node, ...]
    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    values: tuple[ValueInfo, ...] = ()  # the declared types of other values
    weights: tuple[Weight, ...] = ()

    def label(self, index: int) -> str:
        """A node's name or, if it has none, its place and first output: `#3 (y)`."""
        node = self.nodes[index]
        return node.name or (f"#{index} ({node.outputs[0]})" if any(node.outputs[:1]) else f"#{index}")

    def all_graphs(self) -> Iterator[Graph]:
        """This graph, then those inside it."""
        yield self
        for node in self.nodes:
            for attribute in node.raw_attributes:
                for graph in attribute.graphs:
                    yield from graph.all_graphs()

    def __repr__(self) -> str:
        return f"<Graph {printable(self.name)}: {count(len(self.nodes), 'node')}>"


@dataclass(frozen=True)
class Function:
    """A model-local function."""

    domain: str
    name: str
    overload: str
    body: Graph
    opsets: FrozenMap[int]
    defaults: tuple[NodeAttribute, ...] = ()


@dataclass(frozen=True)
class ExternalFile:
    location: str  # as the model names it
    path: str
    size: int  # the bytes that the model needs it to have

    @property
    def problem(self) -> str | None:
        """Why the weights cannot be read from it now, as words that follow its name."""
        if os.path.isabs(self.location) or os.path.normpath(self.location).split(os.sep)[0] == os.pardir:
            return "is outside the model's folder"
        if not os.path.isfile(self.path):
            return "is missing"
        found = os.path.getsize(self.path)
        return f"has {found:,} of the {self.size:,} bytes needed" if found < self.size else None


@dataclass(frozen=True, repr=False)
class Model:
    """What a model file holds, apart from its weights. Where a metadata key repeats, the last one counts."""

    origin: Origin = field(compare=False)
    format: Literal["onnx", "ort"]
    graph: Graph
    ir_version: int
    opsets: FrozenMap[int]
    metadata: FrozenMap[str]
    functions: tuple[Function, ...] = ()
    producer_name: str = ""
    producer_version: str = ""
    domain: str = ""
    model_version: int = 0
    doc: str = ""

    @property
    def path(self) -> str:
        return self.origin.path

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @cached_property
    def inputs(self) -> Named[ValueInfo]:
        """Those that a run must be given: an input with an initializer is left out, as in a session."""
        given = {weight.name for weight in self.graph.weights}
        return Named(value for value in self.graph.inputs if value.name not in given)

    @property
    def outputs(self) -> Named[ValueInfo]:
        return Named(self.graph.outputs)

    def all_graphs(self) -> Iterator[Graph]:
        for graph in (self.graph, *(function.body for function in self.functions)):
            yield from graph.all_graphs()

    def all_nodes(self) -> Iterator[Node]:
        """Every node once, through subgraphs and the bodies of functions."""
        return (node for graph in self.all_graphs() for node in graph.nodes)

    def all_weights(self) -> Iterator[Weight]:
        """Initializers, and tensors held by attributes."""
        for graph in self.all_graphs():
            yield from graph.weights
            yield from (w for node in graph.nodes for each in node.raw_attributes for w in each.weights)

    @cached_property
    def op_counts(self) -> FrozenMap[FrozenMap[int]]:
        """By domain, then by op, the commonest first."""
        domains: dict[str, dict[str, int]] = {}
        for (domain, op), number in Counter((n.domain, n.op_type) for n in self.all_nodes()).most_common():
            domains.setdefault(domain, {})[op] = number
        return FrozenMap((domain, FrozenMap(domains[domain])) for domain in sorted(domains))

    def uses(self, op: Op) -> bool:
        return op.name in self.op_counts.get(op.domain, ())

    @cached_property
    def weight_size(self) -> int:
        """In bytes, external data included."""
        return sum(weight.size for weight in self.all_weights())

    @cached_property
    def external_data(self) -> tuple[ExternalFile, ...]:
        sizes: dict[str, int] = {}
        for weight in self.all_weights():
            if weight.location is not None:
                sizes[weight.location] = max(sizes.get(weight.location, 0), weight.offset + weight.size)
        folder = os.path.dirname(self.path)
        return tuple(ExternalFile(name, os.path.join(folder, name), size) for name, size in sizes.items())

    def __str__(self) -> str:
        from ortintrospect._model.description import describe

        return describe(self)

    def __repr__(self) -> str:
        return f"<Model {printable(self.name)}: {count(len(self.graph.nodes), 'node')}>"
