"""The file that annotation writes, the command, and the tools that read the file."""

import ast
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from ortintrospect import Error, InputError, ModelError, annotate_model, read_model, save_manifest
from support import annotated, kernels, models
from support.cli import run_cli
from support.wire_damage import field

OPSETS = {"": 18, "cases": 1, "local": 1}
CHAIN = "g (float[n, 3] x) => (float[n, 3] y) { a = cases.Same(x) b = cases.Plain(a) y = Neg(b) }"
NESTED = """g (float[n] x, bool c) => (float[n] y) {
  a = local.F(x)
  y = If<then_branch = t () => (p) { p = cases.Widest(a, a, x) }, else_branch = e () => (q) { q = Neg(a) }>(c)
}
<domain: "local", opset_import: ["cases": 1]> F (u) => (v) { v = cases.Same(u) }"""


def annotate(model, output, **options):
    return annotate_model(model, annotated.library(), output, **options)


def input_names(node):
    return [ast.literal_eval(entry.value) for entry in node.metadata_props if entry.key == "input_names"]


@pytest.mark.parametrize("text", [CHAIN, NESTED], ids=["chain", "nested"])
def test_the_input_is_kept_and_a_second_pass_changes_nothing(tmp_path, text):
    before = (path := models.save(tmp_path, text, opsets=OPSETS)).read_bytes()
    first = annotate(path, once := tmp_path / "once.onnx")
    second = annotate(once, twice := tmp_path / "twice.onnx")
    assert (path.read_bytes(), twice.read_bytes()) == (before, once.read_bytes())
    assert (bool(first.written), second.written, second.stops) == (True, (), first.stops)
    assert onnx.load(once).SerializeToString() == once.read_bytes()
    onnx.checker.check_model(onnx.load(once))


def test_each_form_of_a_model_gives_the_same_copy(tmp_path):
    """A manifest serves, for no shape function has a say in this."""
    save_manifest(annotated.library(), manifest := tmp_path / "ops.json")
    path = models.save(tmp_path, NESTED, opsets=OPSETS)
    copies = set()
    for given in (path, path.read_bytes(), onnx.load(path), read_model(path.read_bytes()), read_model(path)):
        assert annotate_model(given, manifest, tmp_path / "out.onnx").written
        copies.add((tmp_path / "out.onnx").read_bytes())
    assert len(copies) == 1


def test_nothing_else_changes(tmp_path):
    model = models.parse(CHAIN, OPSETS)
    value = model.graph.value_info.add(name="a", doc_string="Mine")
    value.type.denotation = "IMAGE"
    value.type.tensor_type.shape.dim.add(denotation="DATA_BATCH")
    value.type.tensor_type.shape.dim.add(dim_param="unk__1")
    model.graph.node[0].metadata_props.add(key="author", value="me")
    annotate(model.SerializeToString() + field(999, b"from the future"), output := tmp_path / "o")
    value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    value.type.tensor_type.shape.dim[0].dim_param, value.type.tensor_type.shape.dim[1].dim_value = "n", 3
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, None))
    for node in model.graph.node[:2]:
        node.metadata_props.add(key="input_names", value="['Input0']")
    assert output.read_bytes() == model.SerializeToString() + field(999, b"from the future")


@pytest.mark.runtime
def test_input_names_reach_subgraphs_and_functions_and_ort_still_loads(tmp_path):
    result = annotate(models.parse(NESTED, OPSETS), tmp_path / "out.onnx")
    model = onnx.load(result.output)
    assert input_names(model.graph.node[1].attribute[0].g.node[0]) == [
        ["Input0[0]", "Input0[1]", "Input0[2]"]
    ]
    assert input_names(model.functions[0].node[0]) == [["Input0"]]
    assert (input_names(model.graph.node[0]), result.named_nodes, model.ir_version) == ([], 2, 8)
    annotated.session(result.output, kernels.path("shapes.cc"), optimised=True)


def test_only_a_docs_file_replaces_a_nodes_own_names(tmp_path):
    model = models.parse(CHAIN, OPSETS)
    for node in model.graph.node[:2]:
        node.metadata_props.add(key="input_names", value="['mine']")
    (docs := tmp_path / "ops.toml").write_text('[ops."cases::Same"]\ninputs = [{name = "image"}]')
    annotate_model(model, kernels.path("shapes.cc"), output := tmp_path / "out.onnx", docs=docs)
    assert list(map(input_names, onnx.load(output).graph.node)) == [[["image"]], [["mine"]], []]


@pytest.fixture
def external(tmp_path):
    model = models.parse("g (float[n, 500] x) => (y) { a = cases.Same(x) y = MatMul(a, w) }", OPSETS)
    model.graph.initializer.append(numpy_helper.from_array(np.ones((500, 2), np.float32), "w"))
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    return path


def test_external_data_stays_where_it_is(external):
    result = annotate(external, external.with_name("out.onnx"))
    assert read_model(result.output).outputs[0].shape == ("n", 2)
    session = annotated.session(result.output, kernels.path("shapes.cc"))
    assert session.run(None, {"x": np.ones((1, 500), np.float32)})[0].tolist() == [[500, 500]]
    assert sorted(os.listdir(external.parent)) == ["model.onnx", "out.onnx", "weights"]


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("model.onnx", "also an input"),
        ("link", "also an input"),
        ("weights", "also an input|holds the weights"),
        ("away/out.onnx", "is not the data of model.onnx"),
    ],
)
def test_outputs_that_are_refused(external, output, words):
    folder = external.parent
    (folder / "away").mkdir()
    (folder / "away/weights").write_bytes(bytes(4000))
    (folder / "link").symlink_to(external)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for given in (external, read_model(external)):
        with pytest.raises(InputError, match=words):
            annotate(given, folder / output)
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_models_that_are_refused(external):
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(external.with_suffix(".ort")), 4
    plain = models.parse("g (float[1] x) => (float[1] y) { y = Neg(x) }").SerializeToString()
    ort.InferenceSession(plain, options, ["CPUExecutionProvider"])
    with pytest.raises(ModelError, match=r"\.ort format"):
        annotate(external.with_suffix(".ort"), output := external.with_name("out.onnx"))
    external.with_name("weights").unlink()
    with pytest.raises(ModelError, match="weights is missing"):
        annotate(external, output)
    with pytest.raises(Error, match="Cannot write"):
        annotate(plain, external.with_name("absent") / "out.onnx")
    assert not output.exists()


def test_the_command(tmp_path):
    path, output = models.save(tmp_path, CHAIN, opsets=OPSETS), tmp_path / "out.onnx"
    result = annotate(path, output)
    done = run_cli("model", "annotate", path, "--lib", kernels.path("shapes.cc"), "-o", output, "--json")
    assert (done.returncode, json.loads(done.stdout)) == (0, result.to_json())
    assert repr(result) == "<Annotation of model.onnx: 2 of 3 shapes, 1 stop, 0 conflicts>"
    assert "stop[no-shape-function] cases::Plain: It has no shape function. Node #1 (b)." in str(result)
    assert "stop[unknown-op]" in run_cli("model", "annotate", path, "-o", output).stdout


def test_a_model_of_built_in_ops_needs_no_library(tmp_path):
    path = models.save(tmp_path, "g (float[n, 4] x) => (float[n, 4] y) { a = Relu(x) y = Neg(a) }")
    assert run_cli("model", "annotate", path, "-o", tmp_path / "out.onnx").returncode == 0
    assert [value.name for value in onnx.load(tmp_path / "out.onnx").graph.value_info] == ["a"]


@pytest.mark.slow
def test_the_report_gives_way_to_a_copy_on_stdout(tmp_path):
    path, output = models.save(tmp_path, CHAIN, opsets=OPSETS), tmp_path / "out.onnx"
    annotate(path, output)
    arguments = ["model", "annotate", path, "--lib", kernels.path("shapes.cc"), "-o", "/dev/stdout"]
    done = subprocess.run([sys.executable, "-m", "ortintrospect", *arguments], capture_output=True)
    assert (done.stdout, b"no-shape-function" in done.stderr) == (output.read_bytes(), True)


@pytest.mark.slow
def test_onnxsim_sees_past_a_custom_op(tmp_path):
    pytest.importorskip("onnxsim")
    body = "{ a = cases.Swap(x) b = Relu(a) s = Shape(b) y = Reshape(x, s) }"
    path = models.save(tmp_path, f"g (float[2, 3] x) => (float[?, ?] y) {body}", opsets=OPSETS)

    def simplified(source):
        subprocess.run([sys.executable, "-m", "onnxsim", source, tmp_path / "simple.onnx"], check=True)
        return [node.op_type for node in onnx.load(tmp_path / "simple.onnx").graph.node]

    assert simplified(path) == ["Swap", "Relu", "Shape", "Reshape"]
    assert simplified(annotate(path, tmp_path / "out.onnx").output) == ["Reshape"]
    feeds = {"x": np.ones((2, 3), np.float32)}
    assert annotated.session(str(tmp_path / "simple.onnx")).run(None, feeds)[0].shape == (3, 2)
