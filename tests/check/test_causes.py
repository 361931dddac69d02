"""`check` names the true cause of a problem, with the fix for that cause, or says that it cannot tell."""

from dataclasses import replace

import numpy as np
import pytest

from ortintrospect import Attribute, check
from support import cases, models, openvino, scans
from support.model_cases import FOO
from support.ops import changed_op

pytestmark = pytest.mark.usefixtures("no_installed_libraries")

RELU = "g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }"
CALL = """g (float[4] x) => (float[4] y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 17, "ai.onnx.ml": 99]> F (a) => (b) { b = Relu(a) }"""
BINARIZER = "g (float[4] x) => (float[4] y) { y = ai.onnx.ml.Binarizer(x) }"


@pytest.mark.runtime
def test_an_import_that_no_node_uses():
    (finding,) = check(models.parse(RELU, {"": 17, "ai.onnx.ml": 99})).findings
    assert finding.rule == "unsupported-version" and finding.remedy.startswith("Remove that import")
    assert check(models.parse(RELU, {"": 17})).ok


@pytest.mark.parametrize(
    ("text", "opsets", "is_unused"),
    [
        (CALL, {"": 17, "local": 1}, True),
        (BINARIZER, {"": 99, "ai.onnx.ml": 1}, True),
        (BINARIZER, {"": 17, "ai.onnx.ml": 99}, False),
        (RELU, {"": 99, "ai.onnx.ml": 1}, False),
        (RELU, {"ai.onnx": 99}, False),
    ],
)
def test_only_an_unused_import_is_to_be_removed(text, opsets, is_unused):
    findings = check(models.parse(text, opsets), static=True).findings
    (finding,) = (each for each in findings if each.rule == "unsupported-version")
    assert finding.remedy.startswith("Remove that import") == is_unused


@pytest.mark.runtime
def test_a_model_that_loads_only_without_optimisations():
    text = """g (double[4] x) => (double[4] y) <double low = {1}, double high = {6}> {
        a = Relu(x) y = Clip(a, low, high) }"""
    report = check(models.parse(text))
    if report.ok:
        pytest.skip("this release optimises it")
    (finding,) = report.findings
    assert finding.rule == "load-fails" and finding.message.endswith("it loads without optimisations.")
    assert "ORT_DISABLE_ALL" in finding.remedy


def test_the_optimiser_is_not_blamed_for_a_kernel():
    (finding,) = check(models.parse(f"g {FOO}"), scans.scan(cases.library("create_fails_in_ort"))).findings
    assert "optimis" not in str(finding)


def with_attributes(known, is_complete=True):
    library = scans.scan(cases.library("plain"))
    attributes = [Attribute(name, "float", False) for name in known]
    op = changed_op(library.ops[0], attributes=attributes, attributes_complete=is_complete)
    return replace(library, ops=(replace(op, source=None),), source=None)


def model_with(attribute):
    return models.parse(f"g (float[1] x) => (float[1] y) {{ y = test.ops.Foo <{attribute} = 0.1> (x) }}")


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("eps", "epsilon"),
        ("lr", "learning_rate"),
        ("ksize", "kernel_size"),
        ("thresh", "scoreThreshold"),
        ("k", "top_k"),
        ("dimension", "dim"),
        ("e", None),
        ("scale", None),
    ],
)
def test_a_shorter_or_longer_form_of_an_attribute(given, meant):
    library = with_attributes(["epsilon", "learning_rate", "kernel_size", "scoreThreshold", "top_k", "dim"])
    (finding,) = check(model_with(given), library).findings
    assert finding.remedy == (f"Did you mean {meant}?" if meant else "Remove the attribute.")


def test_a_longer_name_may_be_one_that_the_scan_missed():
    assert not check(model_with("pad_token"), with_attributes(["pad"], is_complete=False)).findings


@pytest.mark.parametrize(
    ("node", "meant"), [("InstanceNormalization <eps = 0.1>", "epsilon"), ("LayerNorm", "LayerNormalization")]
)
def test_short_forms_in_built_in_ops(node, meant):
    model = models.parse(f"g (float[1, 1, 1] x, float[1] s) => (float[1, 1, 1] y) {{ y = {node} (x, s, s) }}")
    assert meant in check(model, static=True).findings[0].remedy


@pytest.mark.parametrize(
    ("element", "node", "provider"),
    [
        ("float", "com.microsoft.BiasSoftmax <axis = 1, is_inner_broadcast = 0> (x, x)", "cuda"),
        ("bfloat16", "Sigmoid(x)", "cuda"),
        ("float", "trt.plugins.Mine(x)", "tensorrt"),
    ],
)
def test_the_kernels_of_an_absent_provider_are_not_checked(element, node, provider):
    text = f"g ({element}[n, 4] x) => ({element}[n, 4] y) {{ y = {node} }}"
    model = models.parse(text, {"": 17, "com.microsoft": 1, "trt.plugins": 1})
    report = check(model, providers=provider)
    assert not report.findings and "lists no kernels of" in report.not_checked[0]
    assert not check(model, providers="cpu").ok


@pytest.mark.slow
@pytest.mark.parametrize("options", ["device_type=GPU.99", "device_type=CPU,precision=none"])
def test_a_provider_that_does_not_start(tmp_path, options):
    path = models.save(tmp_path, RELU)
    status, shown = openvino.run_json("check", path, "--provider", f"openvino:{options}")
    assert (status, [each["rule"] for each in shown["findings"]]) == (1, ["provider-fails"])


TWO_BRANCHES = """g (float[n, 4] x) => (float[m, 4] y)
    <float[3, 4] w = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}> {
    a = Add(x, w) b = Sigmoid(x) c = Neg(b) y = Concat <axis = 0> (a, c) }"""


@pytest.mark.slow
def test_the_node_that_fails_in_a_compiled_graph(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 4), np.float32))
    options = "--provider", "openvino:device_type=CPU", "--input", f"x={tmp_path / 'x.npy'}"
    status, shown = openvino.run_json("check", models.save(tmp_path, TWO_BRANCHES), *options)
    assert (status, [each["nodes"] for each in shown["findings"]]) == (1, [["#0 (a)"]])
