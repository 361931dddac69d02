"""Encodings that no exporter writes and protobuf allows, for the reader and the metadata editor."""

import random

import ml_dtypes
import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from ortintrospect import ModelError, read_model, set_metadata
from support import models, sound_models, wire_damage

WHOLE = models.parse(sound_models.TEXTS["branches"]).SerializeToString()


@pytest.mark.parametrize("name", wire_damage.HARMLESS)
def test_an_edit_keeps_unknown_fields(name, tmp_path):
    odd = wire_damage.HARMLESS[name]
    (path := tmp_path / "model.onnx").write_bytes(original := odd + WHOLE + odd)
    set_metadata(path, {"key": "value"})
    assert [(each.key, each.value) for each in onnx.load(path).metadata_props] == [("key", "value")]
    set_metadata(path, remove="key")
    assert path.read_bytes() == original


@pytest.mark.parametrize("name", wire_damage.BROKEN)
def test_what_protobuf_refuses_is_refused(name, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(WHOLE + wire_damage.BROKEN[name])
    with pytest.raises(DecodeError):
        onnx.load(path)
    with pytest.raises(ModelError):
        read_model(path)


def test_a_group_longer_than_the_readers_buffer(tmp_path):
    group = wire_damage.START + wire_damage.HARMLESS["group"] * 9000 + wire_damage.END
    (path := tmp_path / "model.onnx").write_bytes(group + WHOLE)
    assert read_model(path).graph.name == "g"


def facts(model):
    values = [(*graph.inputs, *graph.outputs) for graph in model.all_graphs()]
    nodes = [(node.op_type, node.inputs, dict(node.attributes)) for node in model.all_nodes()]
    return values, nodes, [weight.load() for weight in model.all_weights()]


def test_an_odd_encoding_reads_as_its_plain_one_does(tmp_path):
    compared = 0
    for seed in range(150):
        (path := tmp_path / "odd.onnx").write_bytes(wire_damage.damaged(WHOLE, random.Random(seed)))
        try:
            expected = facts(read_model(models.save(tmp_path, onnx.load(path))))
        except (DecodeError, ModelError):
            continue
        assert facts(read_model(path)) == expected, seed
        compared += 1
    assert compared > 75


@pytest.mark.skipif(not hasattr(onnx.TensorProto, "FLOAT6E2M3"), reason="onnx has 6-bit types from 1.24")
@pytest.mark.parametrize(("number", "name"), [(27, "float6_e2m3fn"), (28, "float6_e3m2fn")])
def test_six_bit_weights(number, name, tmp_path):
    array = np.array([1, -2, 0.5, 3, 1.5], getattr(ml_dtypes, name))
    raw, model = numpy_helper.from_array(array, "raw"), models.parse("g (float x) => (float x) {}")
    model.graph.initializer.extend([raw, helper.make_tensor("typed", number, [5], array)])
    read = read_model(models.save(tmp_path, model))
    assert read.weight_size == 8
    assert [weight.load().data for weight in read.graph.weights] == [raw.raw_data] * 2
