"""A model without its weights, and what `model show` says of it: text, JSON and warnings."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, cast

from ortintrospect._model import stamps
from ortintrospect._model.graph import ExternalFile, Function, Graph, Imports, Node, ValueInfo, Weight
from ortintrospect._model.window import Origin
from ortintrospect._util import FrozenMap, Named, count, is_utf8, padded, printable, spelt, width_of
from ortintrospect.errors import InputError, ModelError
from ortintrospect.schema import Op
from ortintrospect.values import TensorType

_SHOWN = 200  # characters of a metadata value
NO_VERSION = 2**63 - 1  # as ORT writes it

Header = Mapping[str, str | int]  # the fields that an author may set, by the keywords of `set_metadata`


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
        return cast("dict[str, Any]", spelt(_document(self)))

    def __str__(self) -> str:
        return _describe(self)

    def __repr__(self) -> str:
        return f"<Model {printable(self.name)}: {count(len(self.graph.nodes), 'node')}>"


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
    return [f"The external data file {file.location} {file.problem}." for file in files] + metadata_problems(
        model
    )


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
