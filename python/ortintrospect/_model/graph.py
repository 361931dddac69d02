"""The graphs of a model, without their weights, as frozen data."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from ortintrospect._model.window import Stored
from ortintrospect._util.frozen import FrozenMap
from ortintrospect._util.text import count, printable
from ortintrospect.schema import qualify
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
