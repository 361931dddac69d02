"""What is wrong with a model that could still be read, and its facts as JSON."""

from ortintrospect._model import stamps
from ortintrospect._model.graph import ValueInfo
from ortintrospect._model.model import Model, model_stamp
from ortintrospect.errors import ModelError


def is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def problems(model: Model) -> list[str]:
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


def document(model: Model) -> dict[str, object]:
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
