"""The graphs of a model, without their weights, as frozen data."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

from ortintrospect._model.window import Stored
from ortintrospect._util import FrozenMap, count, printable, some
from ortintrospect.schema import qualify
from ortintrospect.values import Tensor, TensorType, Value, short_float

Shape = tuple[int | str | None, ...]
Imports = tuple[tuple[str, int], ...]  # of opsets, as the file has them: with repeats and aliases

_STANDARD_DOMAINS = {
    "", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training", "ai.onnx.training", "com.microsoft",
    "com.microsoft.experimental", "com.microsoft.nchwc", "com.ms.internal.nhwc",
}  # fmt: skip


def canonical_domain(domain: str) -> str:
    """Give "" for the standard domain, whichever way it is spelt."""
    return "" if domain == "ai.onnx" else domain


def is_standard_domain(domain: str) -> bool:
    """Whether ONNX or ONNX Runtime defines ops in it."""
    return domain in _STANDARD_DOMAINS


@dataclass(frozen=True, slots=True)
class ValueInfo:
    """A value as a graph declares it.

    `type` is like `tensor(float)` or `seq(tensor(int64))`. None means that the model does not say.
    """

    name: str
    type: str | None = None
    shape: Shape | None = None
    lacks_element: bool = field(default=False, repr=False)  # It has a type that names no element type.

    def __str__(self) -> str:
        return f"{printable(self.name)}: {TensorType(self.type, self.shape)}"


class DataField(NamedTuple):
    """A field of a TensorProto that holds data. A long list of varints is not read, and so not counted."""

    name: str
    least: int  # items, which are bytes in raw_data
    most: int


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
    data_fields: tuple[DataField, ...] = ()
    entries: tuple[tuple[str | None, str | None], ...] = ()  # of external data; None: not given
    parts: tuple[Weight, ...] = ()  # the values and the indices of a sparse tensor

    def load(self) -> Tensor | None:
        """Read the data. Gives None for a sparse tensor."""
        return cast(Tensor, self.stored.load()) if self.stored else None

    def __repr__(self) -> str:
        return f"<Weight {printable(self.name)}: {TensorType(self.type, self.shape)}>"


class NodeAttribute(NamedTuple):
    """An attribute as the file has it, with its subgraphs and tensors."""

    name: str
    type: str
    held: Value | Stored | None = None
    reference: str = ""  # in a function: the caller's attribute that gives the value
    graphs: tuple[Graph, ...] = ()
    weights: tuple[Weight, ...] = ()
    stray_types: tuple[str, ...] = ()  # of the values that it holds against its type

    @property
    def value(self) -> Value | None:
        """The value, read from the file if large. None for a reference, or a type that no kernel reads."""
        if isinstance(self.held, Stored):
            return self.held.load()
        return short_float(self.held) if isinstance(self.held, float) else self.held

    def __repr__(self) -> str:
        return f"<NodeAttribute {printable(self.name)}: {self.type}>"


@dataclass(frozen=True, slots=True)
class Node:
    """A node of a graph. An input or an output that is left out has the name ""."""

    name: str
    domain: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    raw_attributes: tuple[NodeAttribute, ...] = ()
    overload: str = ""
    has_alias: bool = False  # The file spells its domain `ai.onnx`.

    @property
    def is_constant(self) -> bool:
        """Whether ORT makes an initializer of it, as it does of a Constant in any domain."""
        return self.op_type == "Constant"

    @property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and the values that its subgraphs take from outside."""
        names = self.inputs
        for attribute in self.raw_attributes:
            for graph in attribute.graphs:
                names += graph.outer_names
        return names

    @property
    def qualified_name(self) -> str:
        return qualify(self.domain, self.op_type)

    @property
    def attributes(self) -> FrozenMap[Value]:
        """The values of the seven types that a kernel can read."""
        values = ((attribute.name, attribute.value) for attribute in self.raw_attributes)
        return FrozenMap((name, value) for name, value in values if value is not None)

    def __repr__(self) -> str:
        title = f"{self.name}: " if self.name else ""
        return printable(f"<Node {title}{self.qualified_name}({some(self.inputs)}) -> {some(self.outputs)}>")


@dataclass(frozen=True, repr=False)
class Graph:
    """The main graph, a subgraph or the body of a function."""

    name: str
    nodes: tuple[Node, ...]
    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    values: tuple[ValueInfo, ...] = ()  # the declared types of other values
    weights: tuple[Weight, ...] = ()

    def label(self, index: int) -> str:
        """Give a node's name or, if it has none, its place and first output: `#3 (y)`."""
        node = self.nodes[index]
        return node.name or (f"#{index} ({node.outputs[0]})" if any(node.outputs[:1]) else f"#{index}")

    @cached_property
    def producers(self) -> Mapping[str, int]:
        """For each value that a node defines, the index of the last that does."""
        return {name: index for index, node in enumerate(self.nodes) for name in node.outputs if name}

    @cached_property
    def holders(self) -> Mapping[int, Node]:
        """The nodes that have subgraphs, by index."""
        return {i: node for i, node in enumerate(self.nodes) for each in node.raw_attributes if each.graphs}

    @cached_property
    def given_names(self) -> frozenset[str]:
        """The names of its inputs and initializers."""
        return frozenset([each.name for each in self.inputs] + [each.name for each in self.weights])

    def defines(self, name: str) -> bool:
        return name in self.producers or name in self.given_names

    @cached_property
    def outer_names(self) -> tuple[str, ...]:
        """The values that its nodes read and it does not define."""
        read = {name: None for node in self.nodes for name in node.reads if name}
        return tuple(name for name in read if not self.defines(name))

    def all_graphs(self) -> Iterator[Graph]:
        """Yield this graph, and then those inside it."""
        yield self
        for node in self.holders.values():
            for attribute in node.raw_attributes:
                for graph in attribute.graphs:
                    yield from graph.all_graphs()

    def __repr__(self) -> str:
        return f"<Graph {printable(self.name)}: {count(len(self.nodes), 'node')}>"


def with_ancestors(graph: Graph, nodes: Iterable[int]) -> frozenset[int]:
    """Give the indices of these nodes, and of all whose outputs they need."""
    found, waiting = set(), list(nodes)
    while waiting:
        if (index := waiting.pop()) not in found:
            found.add(index)
            waiting += [graph.producers[name] for name in graph.nodes[index].reads if name in graph.producers]
    return frozenset(found)


@dataclass(frozen=True)
class Function:
    """A model-local function."""

    domain: str
    name: str
    overload: str
    body: Graph
    opsets: FrozenMap[int]
    defaults: tuple[NodeAttribute, ...] = ()
    imports: Imports = ()

    def __repr__(self) -> str:
        name = printable(qualify(self.domain, self.name))
        return f"<Function {name}: {count(len(self.body.nodes), 'node')}>"


@dataclass(frozen=True)
class ExternalFile:
    """A file that holds some of a model's weights."""

    location: str  # as the model names it
    path: str  # empty if the model was read from bytes
    size: int  # the bytes that the model needs it to have

    @classmethod
    def in_folder(cls, folder: str | None, location: str, size: int) -> ExternalFile:
        return cls(location, os.path.join(folder, location) if folder else "", size)

    @property
    def problem(self) -> str | None:
        """Why the weights cannot be read from it now, as words that follow its name."""
        if os.path.isabs(self.location) or os.path.normpath(self.location).split(os.sep)[0] == os.pardir:
            return "is outside the model's folder"
        return self.shortfall

    @property
    def shortfall(self) -> str | None:
        """Why the file lacks the bytes that the model needs, even if its place is allowed."""
        if not self.path:
            return "cannot be found, because the model was read from bytes"
        if not os.path.isfile(self.path):
            return "is not a regular file" if os.path.exists(self.path) else "is missing"
        found = os.path.getsize(self.path)
        return f"has {found:,} of the {self.size:,} bytes needed" if found < self.size else None
