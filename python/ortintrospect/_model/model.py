"""A model without its weights, as frozen data, and what `model show` says of it: text, JSON and warnings."""

from __future__ import annotations

import numbers
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

from ortintrospect._model import stamps
from ortintrospect._model.window import Origin, Stored
from ortintrospect._util import (
    FrozenMap,
    Named,
    count,
    did_you_mean,
    escape_invalid_bytes,
    is_utf8,
    near,
    padded,
    printable,
    some,
    width_of,
)
from ortintrospect.errors import InputError, ModelError
from ortintrospect.schema import Op, qualify
from ortintrospect.values import Tensor, TensorType, Value, short_float

Shape = tuple[int | str | None, ...]
Imports = tuple[tuple[str, int], ...]  # of opsets, as the file has them: with repeats and aliases

_SHOWN = 200  # characters of a metadata value
NO_VERSION = 2**63 - 1  # what ORT writes for a model that has no version

Header = Mapping[str, str | int]  # the fields that an author may set, by the keywords of `set_metadata`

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
    def nodes_with_subgraphs(self) -> Mapping[int, Node]:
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
        for node in self.nodes_with_subgraphs.values():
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
    graph_doc: str = ""
    imports: Imports = ()
    has_ir_version: bool = True

    @property
    def path(self) -> str:
        """The path of its file. Raises `InputError` for a model that was read from bytes."""
        if self.origin.content is not None:
            raise InputError("A model that was read from bytes has no path.", "Read it from its file.")
        return self.origin.path

    @property
    def name(self) -> str:
        return os.path.basename(self.origin.path)

    @cached_property
    def inputs(self) -> Named[ValueInfo]:
        """The inputs that a run must be given. One with an initializer is left out, as in a session."""
        given = {weight.name for weight in self.graph.weights}
        return Named(value for value in self.graph.inputs if value.name not in given)

    @property
    def outputs(self) -> Named[ValueInfo]:
        return Named(self.graph.outputs)

    def all_graphs(self) -> Iterator[Graph]:
        for graph in (self.graph, *(function.body for function in self.functions)):
            yield from graph.all_graphs()

    def all_nodes(self) -> Iterator[Node]:
        """Yield every node once, through subgraphs and the bodies of functions."""
        return (node for graph in self.all_graphs() for node in graph.nodes)

    def nodes_within(self, node: Node) -> Iterator[Node]:
        """Yield a node, those of its subgraphs, and those of the functions that any of them calls."""
        waiting, called = [node], set()
        while waiting:
            yield (node := waiting.pop())
            graphs = [graph for attribute in node.raw_attributes for graph in attribute.graphs]
            if (key := (node.domain, node.op_type, node.overload)) in self._bodies and key not in called:
                called.add(key)
                graphs.append(self._bodies[key])
            waiting += (inner for graph in graphs for inner in graph.nodes)

    @cached_property
    def _bodies(self) -> Mapping[tuple[str, str, str], Graph]:
        return {(each.domain, each.name, each.overload): each.body for each in self.functions}

    def all_weights(self) -> Iterator[Weight]:
        """Yield the initializers, and the tensors that attributes hold."""
        for graph in self.all_graphs():
            yield from graph.weights
            yield from (w for node in graph.nodes for each in node.raw_attributes for w in each.weights)
        yield from (w for function in self.functions for each in function.defaults for w in each.weights)

    @cached_property
    def op_counts(self) -> FrozenMap[FrozenMap[int]]:
        """The number of nodes by domain and then by op, the commonest op first."""
        domains: dict[str, dict[str, int]] = {}
        for (domain, op), number in Counter((n.domain, n.op_type) for n in self.all_nodes()).most_common():
            domains.setdefault(domain, {})[op] = number
        return FrozenMap((domain, FrozenMap(domains[domain])) for domain in sorted(domains))

    def custom_texts(self) -> Iterator[str]:
        """Yield the strings in the attributes of custom nodes."""
        nodes = (node for node in self.all_nodes() if not is_standard_domain(node.domain))
        for value in (value for node in nodes for value in node.attributes.values()):
            items = value if isinstance(value, tuple) else (value,)
            yield from (item for item in items if isinstance(item, str))

    def uses(self, op: Op) -> bool:
        return op.name in self.op_counts.get(op.domain, ())

    @cached_property
    def weight_size(self) -> int:
        """The size of all weights in bytes, external data included."""
        return sum(weight.size for weight in self.all_weights())

    @cached_property
    def external_data(self) -> tuple[ExternalFile, ...]:
        sizes: dict[str, int] = {}
        for weight in (part for whole in self.all_weights() for part in whole.parts or [whole]):
            if weight.location is not None:
                sizes[weight.location] = max(sizes.get(weight.location, 0), weight.offset + weight.size)
        return tuple(ExternalFile.in_folder(self.origin.folder, name, size) for name, size in sizes.items())

    def beside_real_file(self, location: str) -> str:
        """Give a data file's path at the far end of a symlink to the model. The data may be at either."""
        return os.path.join(os.path.dirname(os.path.realpath(self.path)), location)

    def to_json(self) -> dict[str, Any]:
        """Give what `model show --json` prints."""
        return cast("dict[str, Any]", escape_invalid_bytes(_document(self)))

    def __str__(self) -> str:
        return _describe(self)

    def __repr__(self) -> str:
        return f"<Model {printable(self.name)}: {count(len(self.graph.nodes), 'node')}>"


def with_sizes(model: Model, sizes: Mapping[str, int] | None) -> Model:
    """Give the model as if its main graph declared these sizes for named dimensions."""
    if sizes is None:
        return model
    if not isinstance(sizes, Mapping):
        raise InputError(f"dims is a {type(sizes).__name__}.", 'Give a mapping, such as {"batch": 8}.')
    graph = model.graph
    names = dict.fromkeys(dim for value in graph.inputs for dim in value.shape or () if isinstance(dim, str))
    for name, size in sizes.items():
        if name not in names:
            remedy = did_you_mean(near(str(name), names)) or f"The named ones are: {some(names) or 'none'}."
            raise InputError(f"No input of {model.name} has a dimension called {name}.", remedy)
        if not isinstance(size, numbers.Integral) or isinstance(size, bool) or not 0 <= int(size) < 2**63:
            raise InputError(f"The size of {name} is {size!r:.40}.", "Give a whole number of 0 or more.")

    def sized(value: ValueInfo) -> ValueInfo:
        dims = (int(sizes[d]) if isinstance(d, str) and d in sizes else d for d in value.shape or ())
        return replace(value, shape=tuple(dims)) if value.shape else value

    inputs, outputs, values = (
        tuple(map(sized, each)) for each in (graph.inputs, graph.outputs, graph.values)
    )
    return replace(model, graph=replace(graph, inputs=inputs, outputs=outputs, values=values))


def header_of(model: Model) -> Header:
    """Give the fields of the header that an author may set."""
    return {
        "description": model.doc,
        "producer": model.producer_name,
        "producer_version": model.producer_version,
        "domain": model.domain,
        "version": 0 if model.model_version == NO_VERSION else model.model_version,
    }


def model_stamp(model: Model) -> Mapping[str, tuple[str, ...]]:
    """Give the model's stamp. It is empty if there is none, or one that `metadata_problems` reports."""
    try:
        return stamps.read_stamp(model.metadata)
    except ModelError:
        return {}


def reading_problems(model: Model) -> list[str]:
    """Say what is wrong with the external data and the metadata of a model that could still be read."""
    files = (file for file in model.external_data if file.problem)
    found = [f"The external data file {file.location} {file.problem}." for file in files]
    return found + metadata_problems(model)


def metadata_problems(model: Model) -> list[str]:
    """Say which entries are not UTF-8, and whether the stamp is damaged."""
    found = [f"The metadata entry {k} is not UTF-8." for k, v in model.metadata.items() if not is_utf8(k + v)]
    try:
        stamps.read_stamp(model.metadata)
    except ModelError as error:
        found.append(f"{error.cause} {error.remedy}")
    return found


def _document(model: Model) -> dict[str, object]:
    def value(info: ValueInfo) -> dict[str, object]:
        return {"name": info.name, "type": info.type, "shape": info.shape}

    return {
        "name": model.name,
        "format": model.format,
        "ir_version": model.ir_version,
        "producer": {"name": model.producer_name, "version": model.producer_version},
        "graph_name": model.graph.name,
        "domain": model.domain,
        "model_version": model.model_version,
        "doc": model.doc,
        "graph_doc": model.graph_doc,
        "opsets": dict(model.opsets),
        "inputs": list(map(value, model.inputs)),
        "outputs": list(map(value, model.outputs)),
        "metadata": dict(model.metadata),
        "ops": {domain: dict(ops) for domain, ops in model.op_counts.items()},
        "functions": [{"domain": function.domain, "name": function.name} for function in model.functions],
        "weight_bytes": model.weight_size,
        "external_data": [
            {"location": file.location, "bytes": file.size, "problem": file.problem}
            for file in model.external_data
        ],
        "requires": stamps.libraries(model_stamp(model), stamps.read_packages(model.metadata)),
    }


def _describe(model: Model) -> str:
    nodes = sum(number for ops in model.op_counts.values() for number in ops.values())
    facts = {
        "format": f"{model.format}, IR version {model.ir_version}",
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "graph": model.graph.name,
        "domain": model.domain,
        "version": "" if model.model_version in (0, NO_VERSION) else str(model.model_version),
        "description": _cut(model.doc),
        "graph description": _cut(model.graph_doc),
        "opsets": ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in model.opsets.items()),
        "functions": ", ".join(f"{function.domain}::{function.name}" for function in model.functions),
        "weights": _size(model.weight_size),
    }
    ops = {
        domain or "ai.onnx": ", ".join(f"{op} {number:,}" for op, number in counts.items())
        for domain, counts in model.op_counts.items()
    }
    metadata = {key: _cut(value) for key, value in model.metadata.items()}
    if stamp := model_stamp(model):
        del metadata[stamps.KEY]
    packages = stamps.read_packages(model.metadata)
    sections = {
        "Inputs": {value.name: str(TensorType(value.type, value.shape)) for value in model.inputs},
        "Outputs": {value.name: str(TensorType(value.type, value.shape)) for value in model.outputs},
        "Metadata": metadata,
        f"Ops ({count(nodes, 'node')})": ops,
        "External data": {file.location: file.problem or _size(file.size) for file in model.external_data},
        "Needs these libraries": {
            stamps.label(name, packages.get(name)): ", ".join(used) for name, used in stamp.items()
        },
    }
    blocks = [_block(model.name, {key: text for key, text in facts.items() if text})]
    return "\n\n".join(blocks + [_block(title, rows) for title, rows in sections.items() if rows])


def _block(title: str, rows: Mapping[str, str]) -> str:
    width = min(max(width_of(printable(key)) for key in rows), 40)
    lines = (
        f"  {padded(printable(key), width)}  {printable(text)}".rstrip(" ") for key, text in rows.items()
    )
    return "\n".join([printable(title), *lines])


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}... ({len(text):,} characters)"


def _size(size: int) -> str:
    for power, unit in ((9, "GB"), (6, "MB"), (3, "kB")):
        if size >= 10**power:
            return f"{size / 10**power:,.1f} {unit}"
    return count(size, "byte")
