"""A model that is read from bytes, its JSON, and the reprs of its parts."""

import json
import pickle

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import ortintrospect
from ortintrospect import InputError, ModelError, read_model
from support import models
from support.cli import run_cli

LARGE = np.arange(1000, dtype=np.float32)  # more than the reader keeps in memory


def proto():
    model = models.parse("g (float[n, 1000] x) => (float[n, 1000] y) { a = Elu<alpha=2.0>(x) y = Add(a, w) }")
    model.graph.initializer.append(numpy_helper.from_array(LARGE, "w"))
    return model


def as_ort(folder):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "model.ort"), 4
    ort.InferenceSession(proto().SerializeToString(), options, providers=["CPUExecutionProvider"])
    return folder / "model.ort"


@pytest.mark.parametrize("kind", ["onnx", "ort"])
def test_bytes_read_as_the_file_does(tmp_path, kind):
    path = as_ort(tmp_path) if kind == "ort" else models.save(tmp_path, proto())
    from_file, model = read_model(path), read_model(path.read_bytes())
    assert model.to_json() == {**from_file.to_json(), "name": "model"}
    assert str(model) == str(from_file).replace(path.name, "model")
    assert ortintrospect.diff(from_file, model).findings == ()
    path.unlink()
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each.graph.weights[0].load().data == LARGE.tobytes()
    with pytest.raises(InputError, match="read from bytes has no path"):
        print(model.path)


def test_other_forms_of_bytes():
    content = proto().SerializeToString()
    for given in (bytearray(content), memoryview(content), proto()):
        assert read_model(given) == read_model(content)


def test_check_takes_a_model_from_bytes():
    assert ortintrospect.check(read_model(proto().SerializeToString())).ok


def test_external_data_is_not_sought_in_the_current_folder(tmp_path, monkeypatch):
    onnx.save(proto(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    monkeypatch.chdir(tmp_path)
    model = read_model((tmp_path / "model.onnx").read_bytes())
    assert "read from bytes" in model.to_json()["external_data"][0]["problem"]
    with pytest.raises(ModelError, match="Read the model from its file"):
        model.graph.weights[0].load()


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "is empty"), (b"model.onnx", "bytes is not an ONNX model"), (b"\x08\x08\x3a\x7f", "is truncated")],
)
def test_bytes_that_are_no_model(content, words):
    with pytest.raises(ModelError, match=words):
        read_model(content)


def test_an_edit_needs_a_file():
    with pytest.raises(InputError, match="not a model's path"):
        ortintrospect.set_metadata(proto().SerializeToString(), {"a": "b"})


def test_to_json_is_what_show_prints(tmp_path):
    path = models.save(tmp_path, proto())
    assert read_model(path).to_json() == json.loads(run_cli("model", "show", path, "--json").stdout)


def test_reprs_are_short():
    model = read_model(proto())
    assert repr(model) == "<Model model: 2 nodes>"
    assert repr(model.graph.nodes) == "(<Node Elu(x) -> a>, <Node Add(a, w) -> y>)"
    assert repr(model.graph.weights[0]) == "<Weight w: tensor(float)[1000]>"
    assert repr(model.graph.nodes[0].raw_attributes[0]) == "<NodeAttribute alpha: float>"
    assert len(repr(model.origin)) < 80
