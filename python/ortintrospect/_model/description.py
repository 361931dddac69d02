"""What `model show` says about a model, as text and as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ortintrospect._model import stamps
from ortintrospect._model.graph import Model, ValueInfo
from ortintrospect._util.text import count, printable
from ortintrospect.errors import ModelError
from ortintrospect.values import TensorType

_SHOWN = 200  # characters of a metadata value


def is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def problems(model: Model) -> list[str]:
    """What is wrong with a model that could still be read."""
    return data_problems(model) + metadata_problems(model)


def data_problems(model: Model) -> list[str]:
    return [f"The external data file {f.location} {f.problem}." for f in model.external_data if f.problem]


def metadata_problems(model: Model) -> list[str]:
    found = [f"The metadata entry {k} is not UTF-8." for k, v in model.metadata.items() if not is_utf8(k + v)]
    try:
        stamps.read_stamp(model.metadata)
    except ModelError as error:
        found.append(f"{error.cause} {error.remedy}")
    return found


def document(model: Model) -> dict[str, Any]:
    def value(info: ValueInfo) -> dict[str, Any]:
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
        "requires": [{"name": name, "ops": ops} for name, ops in _stamp(model).items()],
    }


def describe(model: Model) -> str:
    nodes = sum(number for ops in model.op_counts.values() for number in ops.values())
    facts = {
        "format": f"{model.format}, IR version {model.ir_version}",
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "graph": model.graph.name,
        "domain": model.domain,
        "version": str(model.model_version) if 0 != model.model_version != 2**63 - 1 else "",  # ORT's "none"
        "doc": _cut(model.doc),
        "opsets": ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in model.opsets.items()),
        "functions": ", ".join(f"{function.domain}::{function.name}" for function in model.functions),
        "weights": _size(model.weight_size),
    }
    ops = {
        domain or "ai.onnx": ", ".join(f"{op} {number:,}" for op, number in counts.items())
        for domain, counts in model.op_counts.items()
    }
    metadata = {key: _cut(value) for key, value in model.metadata.items()}
    if stamp := _stamp(model):
        del metadata[stamps.KEY]
    sections = {
        "Inputs": {value.name: str(TensorType(value.type, value.shape)) for value in model.inputs},
        "Outputs": {value.name: str(TensorType(value.type, value.shape)) for value in model.outputs},
        "Metadata": metadata,
        f"Ops ({count(nodes, 'node')})": ops,
        "External data": {file.location: file.problem or _size(file.size) for file in model.external_data},
        "Needs these libraries": {name: ", ".join(used) for name, used in stamp.items()},
    }
    blocks = [_block(model.name, {key: text for key, text in facts.items() if text})]
    return "\n\n".join(blocks + [_block(title, rows) for title, rows in sections.items() if rows])


def _stamp(model: Model) -> Mapping[str, tuple[str, ...]]:
    try:
        return stamps.read_stamp(model.metadata)
    except ModelError:  # `problems` reports it
        return {}


def _block(title: str, rows: Mapping[str, str]) -> str:
    width = min(max(len(printable(key)) for key in rows), 40)
    lines = (f"  {printable(key):{width}}  {printable(text)}".rstrip() for key, text in rows.items())
    return "\n".join([printable(title), *lines])


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}... ({len(text):,} characters)"


def _size(size: int) -> str:
    for power, unit in ((9, "GB"), (6, "MB"), (3, "kB")):
        if size >= 10**power:
            return f"{size / 10**power:,.1f} {unit}"
    return count(size, "byte")
