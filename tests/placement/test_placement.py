"""Placements in real ORT. A custom kernel for the Azure provider makes a real split in any CPU build."""

import json
import os
import pickle
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from ortintrospect import InputError, ModelError, placement
from ortintrospect._features.placement.partitions import Crossing
from ortintrospect._semantics import providers
from support import models, openvino
from support.cli import run_cli
from support.scripted import domain, make, op

CPU, AZURE, OPENVINO = (f"{name}ExecutionProvider" for name in ("CPU", "Azure", "OpenVINO"))
AWAY = "optimised away"

RICH = """
g (float[2] x, bool c, float16[2] h) => (float[2] y, float16[2] k) <float[2] w = {1, 2}> {
  v = Neg(w)
  a = Add(x, v)
  b = Identity(a)
  d = Neg(b)
  k = Sin(h)
  f = test.ops.F(d)
  y = If<
    then_branch = t () => (float[2] p) { [same] p = Abs(f) },
    else_branch = e () => (float[2] q) { [same] r = Identity(f) q = Exp(r) }
  >(c)
}
<domain: "test.ops", opset_import: ["": 17]> F(a) => (b) { b = Cos(a) }
"""
SPLIT = models.parse(
    """
g (float[2] x) => (float[2] y) {
  a = split.ops.Foo(x)
  b = Cast<to = 11>(a)
  c = split.ops.Foo(b)
  y = split.ops.Bar(c)
}
""",
    {"": 17, "split.ops": 1},
)
MIXED = """
g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
  a = MatMul(x, w)  b = Relu(a)  c = Neg(b)  d = Exp(c)
  e = Identity(d)
  f = ai.onnx.ml.Binarizer(e)
  g = Add(f, x)  h = Sigmoid(g)  i = Neg(h)  y = Exp(i)
}
"""
PLAIN = "g (float[2] x) => (float[2] y) { y = Neg(x) }"


@pytest.fixture(scope="module")
def split_library():
    kernels = op(provider=AZURE), op("double -> double"), op("double -> float", "Bar")
    return make(domain(*kernels, name="split.ops"), "libsplit.so")


def where(found):
    return [node.provider or node.status for node in found.nodes if node.status != "added"]


@pytest.mark.runtime
def test_each_node_on_the_cpu_or_optimised_away():
    found = placement(models.parse(RICH))
    assert where(found) == [AWAY, CPU, AWAY, CPU, CPU, AWAY, CPU, CPU, AWAY, CPU]
    assert [node.name for node in found.nodes[6:10]] == ["", "same", "same", ""]
    assert ("Cos", CPU) in [(node.op_type, node.provider) for node in found.nodes if node.status == "added"]
    assert (found.ok, found.asked, found.used, found.report.not_checked) == (True, (), (CPU,), ())
    assert found.left_on_cpu == () and "Left on the CPU" not in str(found)
    assert pickle.loads(pickle.dumps(found)) == found


@pytest.mark.runtime
def test_a_split_with_reasons(split_library):
    found = placement(SPLIT, ["azure", CPU], split_library)
    assert (where(found), found.ok, dict(found.counts)) == ([AZURE, CPU, CPU, CPU], True, {AZURE: 1, CPU: 3})
    assert found.left_on_cpu == (
        ("Cast", 1, None),
        ("Foo", 1, f"{AZURE} has no kernel for (double)"),
        ("Bar", 1, f"{AZURE} has no kernel"),
    )
    assert found.crossings == (Crossing("a", AZURE, CPU, "#0 (a)", ("#1 (b)",)),)
    assert dict(found.partitions) == {AZURE: 1, CPU: 1}


def test_a_provider_that_takes_no_node_says_why(tmp_path):
    asked = [f"--provider={name}" for name in ("cuda:device_id=0", "CUDAExecutionProvder", AZURE, CPU)]
    done = run_cli("placement", models.save(tmp_path, PLAIN), *asked, "--json")
    shown = json.loads(done.stdout)
    absent, misspelt, idle = shown["findings"]
    assert (done.returncode, shown["providers"]["used"], shown["nodes"][0]["provider"]) == (1, [CPU], CPU)
    assert "CUDAExecutionProvider is not in this build" in absent["message"]
    assert misspelt["remedy"] == "Did you mean CUDAExecutionProvider?"
    assert (idle["rule"], "Neg" in idle["message"]) == ("provider-idle", True)
    assert "came before it" in placement(models.parse(PLAIN), [CPU, AZURE]).findings[0].message


@pytest.mark.runtime
def test_a_live_session_with_its_library(split_library):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(split_library))
    session = onnxruntime.InferenceSession(SPLIT.SerializeToString(), options, [AZURE, CPU])
    assert where(placement(session)) == [AZURE, CPU, CPU, CPU]


@pytest.mark.runtime
def test_a_session_without_optimisations_and_an_ort_file(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    path = models.save(tmp_path, MIXED, opsets={"": 17, "ai.onnx.ml": 1})
    session = onnxruntime.InferenceSession(str(path), options, [CPU])
    assert where(placement(session)) == where(placement(tmp_path / "model.ort")) == [CPU] * 10


@pytest.mark.runtime
def test_external_data_is_found_for_renamed_nodes(tmp_path):
    model = models.parse("g (float[500] x) => (float[500] y) { v = Neg(w)  y = Add(x, v) }")
    model.graph.initializer.append(numpy_helper.from_array(np.arange(500, dtype=np.float32), "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    assert where(placement(tmp_path / "model.onnx")) == [AWAY, CPU]
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "weights"]


def test_a_model_that_does_not_load():
    with pytest.raises(ModelError, match=r"(?s)Foo.*ortintrospect check"):
        placement(SPLIT)


def test_provider_forms():
    given = ["cuda:a=1,b=x,y=z,c=CPU,GPU", ("Other", {"n": 2})]
    assert providers.normalize(given, ["CUDAExecutionProvider"]) == {
        "CUDAExecutionProvider": {"a": "1", "b": "x", "y": "z", "c": "CPU,GPU"},
        "Other": {"n": "2"},
    }
    for bad in ("cuda:fast", "", [3], [("cuda", "x")]):
        with pytest.raises(InputError):
            providers.normalize(bad, ())


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_names_stay_text_in_the_drawing(tmp_path):
    model = models.parse(PLAIN)
    model.graph.node[0].name = 'a"]; evil \\N &lt; <b>\n\x1b\\'
    done = run_cli("placement", models.save(tmp_path, model), "--nodes", "--dot")
    assert "\x1b" not in done.stdout + done.stderr
    svg = subprocess.run(["dot", "-Tsvg"], input=done.stdout, capture_output=True, text=True, check=True)
    texts = [each.text for each in ElementTree.fromstring(svg.stdout).findall(".//{*}text")]
    assert texts == [
        "model.onnx",
        'the graph that runs at optimisation level "all"',
        CPU,
        "Neg",
        'a"]; evil \\N &lt; <b>\\n\\x1b\\',
    ]


def run_with_openvino(release, tmp_path, device):
    path = models.save(tmp_path, MIXED, opsets={"": 17, "ai.onnx.ml": 1})
    options = "--provider", f"openvino:device_type={device}", "--dot", tmp_path / "split.dot"
    return openvino.run_json("placement", path, *options, release=release)


@pytest.mark.parametrize("release", ["1.20.0", "1.24.1"])
@pytest.mark.slow
def test_a_split_with_openvino(tmp_path, release):
    status, shown = run_with_openvino(release, tmp_path, "CPU")
    assert shown["devices"] == {"OpenVINOExecutionProvider": "CPU"}
    assert [node["provider"] for node in shown["nodes"]] == [*[OPENVINO] * 4, None, CPU, *[OPENVINO] * 4]
    assert (status, bool(shown["not_checked"])) == (0, release == "1.20.0")
    assert (tmp_path / "split.dot").read_text().count(f'label="{OPENVINO}"') == 2
    assert shown["partitions"] == {OPENVINO: 2, CPU: 1}
    assert {(each["value"], each["target"]) for each in shown["crossings"]} == {("d", CPU), ("f", OPENVINO)}


def test_a_provider_that_does_not_start(tmp_path):
    status, shown = run_with_openvino("1.24.1", tmp_path, "NO_SUCH_DEVICE")
    assert (status, shown["findings"][0]["rule"]) == (1, "provider-fails")
    assert "device" in shown["findings"][0]["message"].lower()
