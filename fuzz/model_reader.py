"""Fuzzes the model readers and the metadata writer: whatever the bytes, only our own errors come out.

pip install atheris
mkdir corpus  # and put a few small .onnx and .ort files in it
python fuzz/model_reader.py corpus -max_total_time=180 -timeout=10
"""

import json
import os
import sys
import tempfile
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["ortintrospect"]):
    from ortintrospect import Error
    from ortintrospect.models import describing, read_model, set_metadata


def try_file(path, data):
    with open(path, "wb") as file:
        file.write(data)
    try:
        model = read_model(path)
    except Error as error:
        str(error).encode()
        return
    str(model).encode()
    json.dumps([describing.document(model), describing.problems(model)], allow_nan=False)
    for node in model.all_nodes():
        with suppress(Error):
            dict(node.attributes)
    for weight in model.all_weights():
        with suppress(Error):
            weight.load()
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
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: try_file(os.path.join(folder, "model"), data))
        atheris.Fuzz()
