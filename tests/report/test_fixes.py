"""A finding's fix is for its own cause: with the advice applied, the real ORT loads the model or library."""

import os
import shutil
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import ortintrospect
from ortintrospect import Rule
from support import cases, models, scans
from support.model_cases import MODELS
from support.scripted import domain, make, op


def fixes(report, rule):
    return [finding.remedy for finding in report.findings if finding.rule == rule]


def test_a_finding_may_have_no_fix():
    rule = Rule("some-rule", "error", "Why.", "The general fix.")
    assert "fix: The general fix." in str(rule.finding("Seen."))
    assert str(rule.finding("Seen.", remedy="")) == "error[some-rule] Seen."


class Advice(NamedTuple):
    rule: str
    fix: str
    model: str
    edits: dict[str, str]  # that follow the advice


ONE = "g (float[2] x) => (float[2] y)"
LOOP = """g (float[2] x, int64 n, bool c) => (float[2] y) {
    y = Loop<body = b (int64 i, bool k, %s[2] p) => (bool l, float[2] q) { l = Identity(k) q = Neg(x) }>
        (n, c, x)
}"""
FOR_MODELS = {
    "declared_output": Advice(
        "wrong-type",
        "Declare it as tensor(float).",
        "g (float[2] x) => (double[2] y) { y = Neg(x) }",
        {"double": "float"},
    ),
    "input_type": Advice(
        "wrong-type",
        "Cast it to one of those types.",
        "g (int64[2] x) => (float[2] y) { y = Sin(x) }",
        {"y = Sin(x)": "t = Cast<to = 1>(x) y = Sin(t)"},
    ),
    "sequence": Advice(
        "wrong-type",
        "Give the node a value of one of those types.",
        "g (seq(float[2]) x) => (float[2] y) { y = Sin(x) }",
        {"seq(float[2])": "float[2]"},
    ),
    "mixed_types": Advice(
        "wrong-type",
        "Cast one to the other's type.",
        "g (float[2] x, double[2] d) => (float[2] y) { y = Add(x, d) }",
        {"y = Add(x, d)": "t = Cast<to = 1>(d) y = Add(x, t)"},
    ),
    "subgraph_input": Advice(
        "wrong-type", "Declare it as tensor(float)", LOOP % "double", {"double": "float"}
    ),
    "attribute_is_input": Advice(
        "invalid-attribute",
        "Give axes as input 1, in place of the attribute.",
        "g (float[2] x) => (float[1] y) { y = ReduceSum<axes = [0]>(x) }",
        {"y = ReduceSum<axes = [0]>(x)": "a = Constant<value_ints = [0]>() y = ReduceSum(x, a)"},
    ),
    "near_name_is_taken": Advice(
        "invalid-attribute",
        "Remove it",
        ONE + " { y = LeakyRelu<alpha = 0.1, alpah = 0.2>(x) }",
        {", alpah = 0.2": ""},
    ),
    "typo": Advice(
        "invalid-attribute", "Did you mean alpha?", ONE + " { y = Elu<alpah = 0.2>(x) }", {"alpah": "alpha"}
    ),
}


@pytest.mark.parametrize("name", FOR_MODELS)
def test_a_model_loads_once_the_advice_is_applied(name, tmp_path):
    rule, fix, text, edits = FOR_MODELS[name]
    path = models.save(tmp_path, text)
    assert models.refusal(path) and fixes(ortintrospect.check(path, static=True), rule)[0].startswith(fix)
    for old, new in edits.items():
        text = text.replace(old, new)
    assert models.refusal(models.save(tmp_path, text, "mended.onnx")) is None


def test_external_data_is_not_asked_for_where_it_is(tmp_path):
    model = models.parse(
        "g (bool c) => (float[2] y) { y = If<then_branch = t () => (float[2] p) { p = Neg(w) },"
        " else_branch = e () => (float[2] q) { q = Constant<value_floats = [1.0, 2.0]>() }>(c) }"
    )
    weight = onnx.numpy_helper.from_array(np.ones(2, "f"), "w")
    (tmp_path / "w.bin").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "w.bin")
    weight.ClearField("raw_data")
    model.graph.node[0].attribute[0].g.initializer.append(weight)
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    from_bytes = ortintrospect.check(path.read_bytes(), static=True)
    assert fixes(from_bytes, "external-data") == ["Give the model by its path."]
    os.link(tmp_path / "w.bin", tmp_path / "other.bin")
    assert fixes(ortintrospect.check(path, static=True), "external-data") == [
        "Replace the file by a copy of it."
    ]
    os.replace(shutil.copy(tmp_path / "w.bin", tmp_path / "copy.bin"), tmp_path / "w.bin")
    assert models.refusal(path) is None


@pytest.mark.parametrize(
    ("case", "rule", "fix"),
    [
        ("constructor_crashes", "node-refused", "report this to the library's maker"),
        ("shape_function_crashes", "node-refused", "report this to the library's maker"),
        ("opset_wants_newer_kernel", "kernel-version", "a name or a domain of its own"),
        ("opset_above_range", "kernel-version", "import opset 3"),
    ],
)
def test_a_librarys_fault_is_not_laid_on_the_model(case, rule, fix, tmp_path):
    report = ortintrospect.check(
        models.save(tmp_path, MODELS[case].model()), scans.scan(MODELS[case].library_path())
    )
    assert fix in fixes(report, rule)[0]


def test_real_inputs_are_not_asked_for_once_they_are_given(tmp_path):
    path = models.save(tmp_path, "g (float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    report = ortintrospect.check(path, run=True, inputs={"x": np.ones(2, "f"), "i": np.int64([5])})
    assert fixes(report, "run-fails") == ["Correct what the message names, in the inputs or in the model."]


@pytest.mark.parametrize(
    ("rule", "fix", "faulty", "mended", "node"),
    [
        (
            "variadic-not-last",
            "Make only the last input variadic.",
            [op("float... float... -> float")],
            [op("float float... -> float")],
            "g (float[1] x) => (float[1] y) { y = test.ops.Foo(x, x) }",
        ),
        (
            "several-opset-ranges",
            "Give all kernels of the op one start version.",
            [op(), op("double -> double", opsets=(2, None))],
            [op(), op("double -> double")],
            "g (double[1] x) => (double[1] y) { y = test.ops.Foo(x) }",
        ),
    ],
)
def test_a_library_works_once_the_advice_is_applied(rule, fix, faulty, mended, node, tmp_path):
    before, after = make(domain(*faulty)), make(domain(*mended))
    assert set(fixes(ortintrospect.verify(before, probe=False), rule)) == {fix}
    path = models.save(tmp_path, node)
    assert models.refusal(path, before) and models.refusal(path, after) is None


@pytest.mark.parametrize(
    ("case", "options", "rule", "fix"),
    [
        ("create_fails", {}, "runtime-failure", "Remove the cause"),
        ("register_fails_in_ort", {}, "runtime-failure", "Remove the cause"),
        ("no_ops_in_ort", {}, "runtime-failure", "registers the op in a scan"),
        ("create_crashes", {}, "runtime-failure", "debugger"),
        ("any_output_infer_fn", {"runtime": "1.17"}, "runtime-too-old", "Change the op's signature"),
        ("api_24", {"runtime": "1.17"}, "runtime-too-old", "Build with the headers"),
    ],
)
def test_one_rule_has_a_fix_for_each_cause(case, options, rule, fix):
    assert fix in fixes(ortintrospect.verify(scans.scan(cases.library(case)), **options), rule)[0]


def test_examples_are_not_advised_without_probing_which_they_need():
    path = cases.library("attrs")
    (fix,) = fixes(ortintrospect.verify(path, probe=False), "kernel-not-confirmed")
    assert fix.startswith("Verify it with probing") and not ortintrospect.verify(scans.scan(path)).findings
