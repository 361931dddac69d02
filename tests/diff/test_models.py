"""`diff` of two models."""

import json
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from ortintrospect import InputError, MissingFileError, diff, read_model
from support import cases, models
from support.cli import run_cli
from support.rules import rule_ids


def model(inputs="float[N, 3] x", outputs="float[N, 3] y, float[N, 3] z", entries=(), **options):
    made = models.parse(f"g ({inputs}) => ({outputs}) {{ y = Abs(x) z = Neg(x) w = Neg(x) }}", **options)
    helper.set_model_props(made, dict(entries))
    return made


def rules(report):
    return [each.rule for each in report.findings]


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("inputs", "rule"),
    [
        ("float[batch, 3] x", "interface-changed"),
        ("float[N, M] x", "interface-changed"),
        ("float[-1, 3] x", "interface-changed"),
        ("float[] x", "interface-changed"),
        ("float[N, 3] x, optional(float[1]) more", "interface-changed"),
        ("float[N, 3] x = {1, 2, 3}", "interface-changed"),
        ("float[1, 3] x", "input-broken"),
        ("float[N, 4] x", "input-broken"),
        ("float[N, 3, 1] x", "input-broken"),
        ("double[N, 3] x", "input-broken"),
        ("float[N, 3] x, float[1] more", "input-broken"),
    ],
)
def test_an_input_is_broken_when_ort_refuses_the_old_call(inputs, rule):
    old, new = model(outputs="float[] y"), model(inputs.partition(" =")[0], "float[] y")
    if "=" in inputs:
        new.graph.initializer.append(helper.make_tensor("x", 1, [1, 3], [1, 2, 3]))
    assert rules(diff(old, new)) == [rule]
    new.graph.output[0].ClearField("type")
    session = onnxruntime.InferenceSession(new.SerializeToString(), providers=["CPUExecutionProvider"])
    feed = {"x": np.ones((2, 3), np.float32)}
    if rule == "input-broken":
        with pytest.raises(Exception, match=r"INVALID_ARGUMENT|missing from input feed|requires 2 inputs"):
            session.run(None, feed)
    else:
        assert session.run(None, feed)[0].shape == (2, 3)


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ("float[N, 3] y, float[N, 3] z", ""),
        ("float[N, 3] y, float[N, 3] z, float[N, 3] w", "interface-changed"),
        ("float[N, M] y, float[] z", "interface-changed interface-changed"),
        ("float[N, 3] w, float[N, 3] y, float[N, 3] z", "interface-changed output-broken"),
        ("float[N, 3] z, float[N, 3] y", "output-broken"),
        ("float[N, 3] z", "output-broken"),
        ("float[N, 4] y, float[N] z", "output-broken output-broken"),
        ("float16[N, 3] y, float[N, 3] z", "output-broken"),
    ],
)
def test_outputs(outputs, expected):
    assert rules(diff(model(), model(outputs=outputs))) == expected.split()


def test_every_kind_of_change_is_listed():
    old = model("float[N, 3] x, bool gone", entries={"lost": "1", "long": "a" * 500 + "b", "same": ""})
    entries = {"long": "a" * 500 + "c", "same": "", "new": "1.10"}
    new = model("float[M, 3] x", "float[N, 3] y", entries, opsets={"": 18, "other": 2}, ir_version=9)
    new.producer_name, new.model_version, new.graph.doc_string = "me", 2, "Words"
    new.graph.node[2].op_type = "Relu"
    report = diff(old, new.SerializeToString())
    assert set(rules(report)) == rule_ids("diff of models")
    for words in (
        "The input gone is gone",
        'The entry lost is gone. It was "1"',
        f'was ..."{"a" * 20}b", and is now ..."{"a" * 20}c"',
        'The entry new is new: "1.10"',
        'The producer was empty, and is now "me"',
        "The version was 0, and is now 2",
        "The graph description was empty",
        "The IR version was 8, and is now 9",
        "The opset of ai.onnx was 17, and is now 18",
        "The import of other is new",
        "The import of test.ops is gone",
        "Neg: The number of nodes was 2, and is now 1",
        "Relu: The number of nodes was 0, and is now 1",
        "not checked: the weights",
    ):
        assert words in str(report)
    assert "same" not in str(report)


def test_a_model_is_compared_only_with_a_model(tmp_path):
    path = models.save(tmp_path, model(), "no-suffix")
    assert diff(path, read_model(path)).findings == ()
    for pair in ((path, cases.library("plain")), (cases.library("plain"), path), (model(), "numpy")):
        with pytest.raises(InputError, match=r"is a model and .* is not"):
            diff(*pair)
    with pytest.raises(MissingFileError):
        diff(tmp_path / "absent.onnx", path)


@pytest.mark.slow
def test_formats_and_exit_statuses(tmp_path):
    old = models.save(tmp_path, model(entries={"k": "\x1b[2J\n::error::<&"}), "old.onnx")
    new, broken = models.save(tmp_path, model()), models.save(tmp_path, model("float[1] x"), "broken.onnx")
    printed = {
        style: run_cli("diff", old, new, "--format", style) for style in ("text", "json", "junit", "github")
    }
    for done in printed.values():
        assert done.returncode == 0 and "metadata-removed" in done.stdout
        assert "\x1b" not in done.stdout and "\n::error::" not in done.stdout
    assert json.loads(printed["json"].stdout)["ok"]
    assert ElementTree.fromstring(printed["junit"].stdout).get("failures") == "0"
    for words, status in (
        ([new, "--strict"], 1),
        ([broken], 1),
        ([broken, "--waive=input-broken"], 0),
        ([cases.library("plain")], 2),
    ):
        assert run_cli("diff", old, *words).returncode == status
