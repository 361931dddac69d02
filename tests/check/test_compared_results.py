"""`check --run` compares the optimised graph with the plain one, and the first provider with the CPU."""

import numpy as np
import onnx
import pytest

from ortintrospect import check
from support import openvino
from support.kernels import model
from support.plugins import PROVIDER, needs_plugins, plugin
from support.runtime import RELEASE

pytestmark = [pytest.mark.usefixtures("no_installed_libraries"), pytest.mark.runtime]

CHAIN = model("(float[2, 3] x) => (float[2, 3] y) { a = Sin (x) b = Abs (a) c = Neg (b) y = Exp (c) }")


def shown(report):
    return [(each.rule, each.severity, each.nodes) for each in report.findings]


def test_a_fusion_that_is_wrong_in_some_releases():
    """They move the zeros of a Pad into a MaxPool, which pads with the lowest number."""
    padded = model("""(float[1, 1, 3, 3] x) => (float[1, 1, 4, 4] y) <int64[8] s = {0, 0, 1, 1, 0, 0, 1, 1}> {
        a = Tanh (x) b = Pad (a, s) c = MaxPool <kernel_shape = [2, 2]> (b) y = Exp (c)
    }""")
    wrong = [("optimiser-changes-result", "error", ("#2 (c)",))]
    assert shown(check(padded, run=True)) == (wrong if 20 <= RELEASE <= 31 else [])


@needs_plugins
@pytest.mark.slow
def test_a_provider_that_computes_something_else():
    report = check(CHAIN, plugin("NO_OPS"), providers=f"{PROVIDER}:wrong=Abs", run=True)
    assert shown(report) == [("provider-changes-result", "error", ("#1 (b)",))]
    assert "where the CPU gives" in report.findings[0].message
    assert check(CHAIN, plugin("NO_OPS"), providers=f"{PROVIDER}:wrong=Abs", atol=2)


@needs_plugins
def test_a_provider_that_agrees():
    report = check(CHAIN, plugin("NO_OPS"), run=True)
    assert not report.findings and report.checked[-1].startswith(f"{PROVIDER} gives the results of the CPU")


def test_a_random_output_is_left_out():
    text = (
        "(float[3] x) => (float[3] y, float[3] z) { y = Relu (x) r = RandomUniformLike (x) z = Add (r, x) }"
    )
    report = check(model(text), run=True)
    assert not report.findings and "gives the results" in report.checked[-1]
    assert report.not_checked[0].endswith("for z: the model draws random numbers at node #1 (r)")


def test_a_quantised_model_that_rounds_otherwise():
    """Fused into integer kernels, some of its values land on the next step, and the argmax may follow."""
    layer = "q{0} = QuantizeLinear (x{0}, s, z) d{0} = DequantizeLinear (q{0}, s, z) x{1} = MatMul (d{0}, v)"
    layers = " ".join(layer.format(number, number + 1) for number in range(6))
    quantised = model(f"""(float[64, 64] x0) => (float[64, 64] x6, int64[1, 64] y)
        <float s = {{0.0625}}, uint8 z = {{128}}, float t = {{0.003}}, uint8 u = {{128}}> {{
        v = DequantizeLinear (w, t, u) {layers} y = ArgMax (x6)
    }}""")
    weights = np.random.default_rng(0).integers(58, 199, (64, 64), np.uint8)
    quantised.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    report = check(quantised, run=True)
    assert not report.findings and "gives the results" in report.checked[-1]


@needs_plugins
def test_a_small_value_beside_a_large_one_counts():
    beside = model(
        "(float[1] x) => (float[2] y) <float[1] k = {1e6}> { a = Abs (x) y = Concat <axis = 0> (a, k) }"
    )
    report = check(beside, plugin("NO_OPS"), providers=f"{PROVIDER}:wrong=Abs", inputs={"x": [0.5]})
    assert shown(report) == [("provider-changes-result", "error", ("#0 (a)",))]


@pytest.mark.slow
def test_a_real_provider_with_more_digits_near_zero(tmp_path):
    tail = model("(float[64] x) => (float[64] y) <float k = {16}> { a = Sub (x, k) y = Sigmoid (a) }")
    onnx.save(tail, tmp_path / "model.onnx")
    status, report = openvino.run_json("check", tmp_path / "model.onnx", "--provider", "openvino", "--run")
    assert status == 0 and "gives the results of the CPU" in report["checked"][-1]
