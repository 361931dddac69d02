"""The real libraries against their answer keys."""

import functools

import onnxruntime
import pytest

import ortintrospect
from ortintrospect import TensorType
from ortintrospect._model.builder import Node, serialize
from ortintrospect._semantics.arity import spread
from ortintrospect._util.elements import element_name
from ortintrospect.manifest import dumps
from support import real
from support.scoring import Score


@functools.cache
def scanned(name):
    return ortintrospect.scan(real.library(name))


@pytest.mark.parametrize("name", real.KEYED)
def test_ops_and_signatures(name):
    key = real.answer_key(name)["ops"]
    library = scanned(name)
    assert sorted((op.domain, op.name) for op in library) == sorted((op["domain"], op["name"]) for op in key)
    for entry in key:
        kernel = library.get(entry["domain"], entry["name"]).kernels[0]
        for side in ("inputs", "outputs"):
            assert side not in entry or [*map(element_name, getattr(kernel, side))] == entry[side]


def test_the_accuracy_reached():
    score = Score()
    for name in real.KEYED:
        score.add(scanned(name), real.answer_key(name))
    assert (score.attributes, score.defaults) == (240, 149)
    assert score.found >= 238 and score.decided >= 228 and score.recovered >= 143
    assert score.invented == score.wrongly_decided == score.wrong_defaults == score.wrongly_complete == []


def test_with_examples_every_attribute_is_found():
    name = "onnxruntime-extensions"
    score = Score().add(
        ortintrospect.scan(real.library(name), examples=real.examples()), real.answer_key(name)
    )
    assert score.missed == score.invented == score.wrongly_decided == score.wrong_defaults == []


def test_the_manifest_is_steady_and_has_no_path():
    text = dumps(scanned("onnx-extended"))
    assert '"/' not in text and " /" not in text
    for name in real.KEYED:
        assert dumps(scanned(name)) == dumps(ortintrospect.scan(real.library(name)))


@pytest.mark.parametrize("name", [*real.KEYED, "onnx-extended-optim"])
def test_real_ort_accepts_a_node_built_from_each_signature(name):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(real.library(name)))
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    for op in scanned(name):
        for kernel in op.kernels:
            inputs, outputs = (
                [TensorType(each.replace("any", "tensor(float)")) for each in spread(types, side)]
                for types, side in ((kernel.inputs, op.inputs), (kernel.outputs, op.outputs))
            )
            model = serialize(Node(op, inputs, outputs, kernel.example or {}))
            if kernel.example is not None:
                onnxruntime.InferenceSession(model, options)
            else:  # The signature passes, and then the constructor lacks its content.
                with pytest.raises(Exception, match="Exception during initialization"):
                    onnxruntime.InferenceSession(model, options)
