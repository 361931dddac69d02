"""The real libraries against their answer keys."""

import re

import onnxruntime
import pytest

import ortintrospect
from ortintrospect import TensorType
from ortintrospect.manifest import dumps
from support import models, real, scans
from support.nodes import model_of
from support.real import Score

SCHEMA_ERROR = "Type Error|(in|out)put size|is marked single"


def scanned(name):
    return scans.scan(real.library(name))


def element_names(types):
    return [name.removeprefix("tensor(").removesuffix(")") for name in types]


def spread(types, parameters):
    """A kernel's types, with that of a variadic parameter as often as the op demands."""
    is_variadic = parameters and parameters[-1].option == "variadic"
    return [*types, *types[-1:] * ((parameters[-1].min_arity or 1) - 1 if is_variadic else 0)]


def assert_ort_has_the_signature(op, library, folder):
    """ORT holds a node against the op's schema before any constructor runs, and says so in its own words."""
    (kernel,) = op.kernels
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.register_custom_ops_library(library)

    def model(inputs, outputs):
        sides = ([name and TensorType(name) for name in side] for side in (inputs, outputs))
        return model_of(op, *sides, kernel.example)

    def others(types):
        yield [*types, "tensor(float)"]
        for index, name in enumerate(types):
            yield [
                *types[:index],
                "tensor(int8)" if name != "tensor(int8)" else "tensor(bool)",
                *types[index + 1 :],
            ]

    optional_left_out = tuple(
        name if p.option == "single" else None for name, p in zip(kernel.inputs, op.inputs, strict=True)
    )
    for inputs in dict.fromkeys([kernel.inputs, optional_left_out]):  # in a fork: the constructor does run
        (folder / "model.onnx").write_bytes(model(inputs, kernel.outputs))
        refusal = models.refusal(folder / "model.onnx", library)
        # Only the constructor may object. Some need a real vocabulary, and one reads uninitialised memory.
        assert not re.search(f"{SCHEMA_ERROR}|not a registered|Could not find an impl", refusal or ""), op
    wrong = [(each, kernel.outputs) for each in others(kernel.inputs)]
    wrong += [(kernel.inputs, each) for each in others(kernel.outputs)]
    for inputs, outputs in wrong:
        with pytest.raises(Exception, match=SCHEMA_ERROR):
            onnxruntime.InferenceSession(model(inputs, outputs), options, ["CPUExecutionProvider"])


@pytest.mark.parametrize("name", real.KEYED)
def test_ops_and_signatures(name, tmp_path):
    key = real.answer_key(name)["ops"]
    library = scanned(name)
    assert sorted((op.domain, op.name) for op in library) == sorted((op["domain"], op["name"]) for op in key)
    for entry in key:
        kernel = library.get(entry["domain"], entry["name"]).kernels[0]
        if "inputs" in entry:
            assert [element_names(kernel.inputs), element_names(kernel.outputs)] == [
                entry["inputs"],
                entry["outputs"],
            ]
        else:
            assert_ort_has_the_signature(library.get(entry["domain"], entry["name"]), library.path, tmp_path)


def test_the_accuracy_reached():
    score = Score()
    for name in real.KEYED:
        score.add(scanned(name), real.answer_key(name))
    assert (score.attributes, score.defaults) == (240, 149)
    assert score.found >= 238 and score.decided >= 228 and score.recovered >= 143
    assert score.invented == score.wrongly_decided == score.wrong_defaults == score.wrongly_complete == []


@pytest.mark.slow
def test_the_accuracy_on_tree_ensembles():
    score = Score().add(scanned("onnx-extended-optim"), real.answer_key("onnx-extended-optim"))
    assert (score.attributes, score.defaults) == (162, 41)
    assert score.found >= 158 and score.decided >= 130 and score.recovered >= 37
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


@pytest.mark.parametrize("name", [*real.KEYED, pytest.param("onnx-extended-optim", marks=pytest.mark.slow)])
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
            model = model_of(op, inputs, outputs, kernel.example)
            if kernel.example is not None:
                onnxruntime.InferenceSession(model, options)
            else:  # The signature passes, and then the constructor lacks its content.
                with pytest.raises(Exception, match="Exception during initialization"):
                    onnxruntime.InferenceSession(model, options)
