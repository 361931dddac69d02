"""Fuzzes the model readers and writers, and the static check: only our own errors may come out.

pip install atheris
mkdir corpus  # and put a few small .onnx and .ort files in it
python tests/fuzz/model_reader.py corpus -max_total_time=180 -timeout=10

Set MANIFEST to a manifest of the custom ops that those models use.
"""

import json
import os
import sys
import tempfile
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["ortintrospect"]):
    from ortintrospect import Error, catalog
    from ortintrospect._features.check.inspection import GraphInspection
    from ortintrospect._features.placement.attribution import list_nodes
    from ortintrospect._model import read_model, reading_problems, renamed, set_metadata


def try_file(path, ops, data):
    with open(path, "wb") as file:
        file.write(data)
    try:
        model = read_model(path)
    except Error as error:
        str(error).encode()
        return
    str(model).encode()
    json.dumps([model.to_json(), reading_problems(model)], allow_nan=False)
    for node in model.all_nodes():
        with suppress(Error):
            dict(node.attributes)
    for weight in model.all_weights():
        with suppress(Error):
            weight.load()
    with suppress(Error):
        checks = GraphInspection(model, ops, ["CPUExecutionProvider"])
        checks.walk()
        list(checks.definition_problems())
        str(checks.problems.findings(model.name, with_doubts=True)).encode()
    if model.format == "onnx":
        renamed(path, (entry.name for entry in list_nodes(model)))
    try:
        set_metadata(path, {"key": "value"})
    except Error:
        with open(path, "rb") as file:
            assert file.read() == data
        return
    written = read_model(path)
    assert written.metadata == {**model.metadata, "key": "value"}
    assert written.op_counts == model.op_counts


if __name__ == "__main__":
    ops = catalog(*filter(None, [os.environ.get("MANIFEST")]))
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: try_file(os.path.join(folder, "model"), ops, data))
        atheris.Fuzz()
