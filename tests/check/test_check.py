"""What `check` says and prints, and how ORT's answer settles it."""

import json
import os
import shutil
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from ortintrospect import InputError, LimitError, check, limits, save_manifest, stamp_model
from ortintrospect.errors import ModelWarning
from support import cases, models, real, scans
from support.cli import run_cli
from support.model_cases import FOO, MODELS
from support.rules import rule_ids

pytestmark = pytest.mark.usefixtures("no_installed_libraries")


def library(name):
    return scans.scan(cases.library(name))


def graph(body, functions=""):
    return f"g (float[1] x) => (float[1] y) {{ {body} }} {functions}"


def found(report):
    return [(each.rule, each.severity) for each in report.findings]


@pytest.mark.parametrize("name", ["plain", "attr_missing", "constructor_crashes", "opset_above_range"])
def test_the_exit_status_is_orts(name, tmp_path):
    case = MODELS[name]
    done = run_cli("check", models.save(tmp_path, case.model()), "--lib", case.library_path(), "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, " ".join(f["rule"] for f in report["findings"])) == (1 - case.loads, case.rules)
    assert report["checked"][1] == f"lib{case.library}.so supplies test.ops::Foo (1 node)"
    assert report["checked"][3].startswith("ONNX Runtime") and not report["not_checked"]


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("name", "words"), [("create_fails_in_ort", "no kernel today"), ("create_crashes_in_ort", "SIGSEGV")]
)
def test_ort_finds_what_we_cannot(name, words):
    model = models.parse(f"g {FOO}")
    assert check(model, library(name), static=True).ok
    (finding,) = check(model, library(name)).findings
    assert finding.rule == "load-fails" and words in finding.message


@pytest.mark.runtime
def test_ort_overrules_us():
    """It folds the condition, and drops the branch before it looks for kernels."""
    branches = (
        "then_branch = t () => (float[1] p) { p = test.ops.Foo(x) },"
        "else_branch = e () => (float[1] q) { q = Neg(x) }"
    )
    model = models.parse(graph(f"k = Constant<value = bool {{1}}>() c = Not(k) y = If<{branches}>(c)"))
    assert found(check(model, library("cuda_only"), static=True)) == [("no-kernel", "error")]
    assert found(check(model, library("cuda_only"))) == [("no-kernel", "warning")]
    model = models.parse(graph(f"c = Constant<value = bool {{0}}>() y = If<{branches}>(c)"))
    assert found(check(model, library("cuda_only"), static=True)) == [("no-kernel", "warning")]
    assert found(check(model, library("cuda_only"))) == []


def test_all_problems_at_once_with_repeats_grouped():
    repeats = " ".join(f"[n{i}] t{i} = test.ops.Bar(x)" for i in range(5))
    function = '<domain: "test.ops", opset_import: ["": 17]> F(a) => (b) { b = Mish(a) }'
    model = models.parse(graph(f"{repeats} u = test.ops.F(x) y = test.ops.Foo<axes = 1>(u)", function))
    report = check(model, [library("attrs"), library("default_domain")], static=True)
    assert [(each.rule, each.nodes) for each in report.findings] == [
        ("unknown-op", ("n0", "n1", "n2", "n3", "n4")),
        ("op-not-in-opset", ("test.ops::F/#0 (b)",)),
        ("missing-attribute", ("#6 (y)",)),
        ("unread-attribute", ("#6 (y)",)),
        ("unused-library", ()),
    ]
    assert "5 nodes: n0, n1, n2 and 2 more." in str(report) and "Did you mean axis?" in str(report)
    waived = check(model, library("attrs"), static=True, waive=["unknown-op:Bar", "op-not-in-opset"])
    assert len(waived.waived) == 2


@pytest.mark.parametrize(
    ("domain", "name", "words"),
    [
        ("test.op", "Foo", "Did you mean test.ops::Foo? Domain and letter case"),
        ("test.ops", "FOO", "Did you mean test.ops::Foo?"),
        ("test.ops", "Fooo", "Did you mean test.ops::Foo?"),
        ("test.ops", "Relu", "Did you mean ai.onnx::Relu?"),
        ("", "FusedConv", "com.microsoft::FusedConv"),
        ("", "Mish", "opset 18 or later"),
        ("", "BatchedNMS_TRT", "TensorRT"),
        ("trt.plugins", "Anything", "TensorRT"),
        ("org.pytorch.aten", "ATen", "PyTorch"),
        ("prim", "PythonOp", "PyTorch"),
        ("other", "Unheard", "Those given register test.ops"),
    ],
)
def test_what_is_near_an_unknown_op(domain, name, words):
    model = models.parse(f"g {FOO}")
    model.graph.node[0].domain, model.graph.node[0].op_type = domain, name
    assert words in str(check(model, library("plain"), static=True).findings[0])


def test_providers():
    model, cuda_only = models.parse(f"g {FOO}"), library("cuda_only")
    report = check(model, cuda_only, providers="cuda")
    assert (
        report.ok and "loading in ONNX Runtime: this build lacks CUDAExecutionProvider" in report.not_checked
    )
    with pytest.raises(InputError, match="like CUDAExecutionProvider"):
        check(model, cuda_only, providers="CUDAExecutionProvder")


def test_libraries_that_clash():
    report = check(models.parse(f"g {FOO}"), [library("plain"), library("attrs")])
    assert found(report) == [("libraries-clash", "error")]


def test_a_manifest_says_what_was_not_checked(tmp_path):
    save_manifest(scans.scan(cases.library("attrs"), probe=False), manifest := tmp_path / "ops.json")
    report = check(models.parse(f"g {FOO}"), manifest)
    assert report.ok and "incomplete" in report.not_checked[1] and "manifest" in report.not_checked[2]


def test_past_many_different_nodes_the_scan_decides(monkeypatch):
    monkeypatch.setattr("ortintrospect.limits.USES", 2)
    nodes = " ".join(f"t{i} = test.ops.Foo<alpha = {i}.0>(x)" for i in range(3))
    report = check(models.parse(graph(f"{nodes} y = test.ops.Foo(x)")), library("attrs"), static=True)
    assert found(report) == [("missing-attribute", "error")]


def test_without_onnx_runtime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    model = models.parse(graph("t = Shape(x) u = test.ops.Foo(t) y = Crop(u)"))
    report = check(model, library("plain"))
    assert found(report) == [("wrong-type", "error"), ("unconfirmed-op", "warning")]
    assert "loading in ONNX Runtime: it is not installed (pip install onnxruntime)" in report.not_checked


@pytest.mark.runtime
def test_a_version_of_the_future():
    report = check(models.parse(graph("y = Neg(x)"), ir_version=99), static=True)
    assert found(report) == [("unsupported-version", "error")] and "IR version 99" in str(report)


def test_external_data(tmp_path):
    model = models.parse(graph("y = Add(x, w)"))
    model.graph.initializer.append(numpy_helper.from_array(np.ones(1, np.float32), "w"))
    onnx.save(model, path := tmp_path / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    assert check(path).ok
    (tmp_path / "w").unlink()
    assert found(check(path)) == [("external-data", "error")]


def test_calls_nest_only_so_deep():
    head = '<domain: "test.ops", opset_import: ["": 17, "test.ops": 1]>'

    def chain(depth):  # Each calls the next twice, so a walk that repeats itself would never end.
        calls = (
            f"F{i}(a) => (b) {{ t = test.ops.F{i + 1}(a) b = test.ops.F{i + 1}(t) }}" for i in range(1, depth)
        )
        functions = [*calls, f"F{depth}(a) => (b) {{ b = Neg(a) }}"]
        return models.parse(graph("y = test.ops.F1(x)", " ".join(head + each for each in functions)))

    assert check(chain(limits.GRAPH_NESTING), static=True).ok
    with pytest.raises(LimitError):
        check(chain(limits.GRAPH_NESTING + 1), static=True)


def test_a_stamp_names_the_missing_library(tmp_path):
    path = models.save(tmp_path, graph("t = test.ops.Foo(x) y = test.ops.Bar(t)"))
    with pytest.warns(ModelWarning, match="No given library supplies test.ops::Bar"):
        assert stamp_model(path, library("plain")) == {"libplain.so": ("test.ops::Foo",)}
    with pytest.raises(InputError, match="uses no op"):
        stamp_model(path, library("default_domain"))
    assert "comes from libplain.so" in check(path, static=True).findings[0].message
    path = models.save(tmp_path, f"g {FOO}")
    assert run_cli("model", "stamp", path, "--lib", cases.library("plain")).returncode == 0
    assert "libplain.so  test.ops::Foo" in run_cli("model", "show", path).stdout
    assert check(path, library("plain")).findings == ()


@pytest.mark.slow
def test_text_and_paths_stay_as_they_are(tmp_path):
    (folder := tmp_path / os.fsdecode(b"a b \xff \xe6\x97\xa5")).mkdir()
    copy = shutil.copy(cases.library("plain"), folder)
    assert check(models.save(folder, f"g {FOO}"), copy).checked[-1].endswith("with CPUExecutionProvider")
    model = models.parse(f"g {FOO}")
    model.graph.node[0].name, model.graph.node[0].op_type = "a\n::error::b", "\x1b[2J<&QQ"
    (path := folder / "odd.onnx").write_bytes(model.SerializeToString().replace(b"QQ", b"\xff\xfe"))
    for style in ("text", "json", "junit", "github"):
        done = run_cli("check", path, "--format", style)
        assert done.returncode == 1 and "\\xff" in done.stdout
        assert "\x1b" not in done.stdout + done.stderr and "\n::error::b" not in done.stdout


def test_bad_input_is_status_2(tmp_path):
    path = models.save(tmp_path, f"g {FOO}")
    for arguments in (
        [tmp_path / "absent"],
        [cases.library("plain")],
        [path, "--lib", cases.library("crash")],
    ):
        assert run_cli("check", *arguments).returncode == 2


def test_a_real_library():
    extensions = scans.scan(real.library("onnxruntime-extensions"))
    for element, rules in (("string", []), ("float", [("wrong-type", "error")])):
        text = f"g ({element}[1] x) => (string[1] y) {{ y = ai.onnx.contrib.StringUpper(x) }}"
        assert found(check(models.parse(text, {"": 17, "ai.onnx.contrib": 1}), extensions)) == rules


def test_every_rule_is_tripped(tmp_path, monkeypatch):
    """test_verdicts.py holds each of MODELS to its rules. The others are tripped here."""
    tripped = {rule for case in MODELS.values() for rule in case.rules.split()}
    model = models.parse(f"g {FOO}")
    for names in (["plain", "attrs", "default_domain"], ["bad_type"], ["create_fails_in_ort"]):
        tripped |= {each.rule for each in check(model, [*map(library, names)]).findings}
    model = models.parse(graph("y = Crop(x)"))
    model.metadata_props.add(key="ortintrospect.requires", value="no stamp")
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[1], data_location=1)
    weight.external_data.add(key="location", value="absent.bin")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    tripped |= {each.rule for each in check(models.save(tmp_path, model)).findings}
    tripped |= {"needed-parameter", "unseen-rank"}  # in tests/run/test_recording.py
    tripped |= {"processor-specific", "other-package-version"}  # in test_suppliers.py
    tripped |= {"blank-input", "cpu-kernel-only"}  # in tests/verify
    tripped |= {"broken-tensor"}  # in test_tensor_faults.py
    tripped |= {"context-file"}  # in test_outputs_and_contexts.py
    assert tripped == rule_ids("check")
