"""What `check` says of the library that has an op, and of where a model was made."""

import json
import os
import re
import shlex

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from ortintrospect import check, read_model, scan, set_metadata, stamp_model
from ortintrospect._features.check.libraries import provenance_problems
from ortintrospect._lint import UnknownOps
from ortintrospect._runtime import Catalog
from support import cases, models, packages, real
from support.cli import run_cli
from support.runtime import RELEASE
from support.scripted import domain, make, op


def model_of(folder, *ops):
    nodes = " ".join(f"t{index} = {name}(x)" for index, name in enumerate(ops))
    opsets = {"": 17} | {name.rpartition(".")[0]: 1 for name in ops}
    return models.save(folder, f"g (float[1] x) => (float[1] t0) {{ {nodes} }}", opsets=opsets)


def advice(folder, name, *libraries):
    """What is said of an unknown op, without the time that listing the built-in ones takes."""
    path = folder if name is None else model_of(folder, name)
    model = read_model(path)
    node = model.graph.nodes[0]
    problem = UnknownOps(model, Catalog(libraries, (), "1.17")).problem(node)
    return f"{problem.rule.id}: {problem.message} {problem.remedy}"


def library_of(name, *ops):
    return make(domain(*(op(name=each) for each in ops), name=name))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The only place with packages."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.setattr("ortintrospect._binary.packages.sys", type("Sys", (), {"path": [str(folder)]}))
    return folder


@pytest.mark.parametrize(
    ("registered", "used", "words"),
    [
        ("com.acme", "com.acme.Foo", "acme-ops 1.10 probably has it"),
        ("com.acme", "com.acme.Other", "acme-ops 1.10 may have it"),
        ("acme", "acme.Foo", "acme-ops 1.10 probably has it"),
        ("acme", "acme.Other", None),
        ("com.acme", "acme.Foo", None),
        ("org.com.acme", "com.acme.Foo", None),
        ("com.acme.ops", "com.acme.Foo", None),
    ],
)
def test_a_package_is_named_for_a_whole_domain(site, registered, used, words):
    packages.install(site, "acme-ops", "1.10", {"acme_ops/libx.so": library_of(registered, "Foo")})
    said = advice(site, used)
    assert words in said and "`--lib acme-ops`" in said if words else "acme-ops" not in said


def test_what_is_not_an_op_library_is_not_named(site):
    packages.install(site, "onnxruntime-gpu", "1.0", {"onnxruntime/capi/libx.so": cases.library("plain")})
    packages.install(site, "other", "1.0", {"other/libx.so": cases.library("other_entry")})
    packages.install(site, "cut", "1.0", {"cut/libx.so": cases.library("truncated")})
    packages.install(site, "gone", "1.0", {"gone/libx.so": cases.library("plain")}).unlink()
    assert "package" not in advice(site, "test.ops.Foo")


def test_the_library_with_the_op_is_chosen_and_none_is_loaded(site):
    files = {"a/liba.so": library_of("com.acme", "Bar"), "a/lib b.so": library_of("com.acme", "Foo")}
    packages.install(site, "acme", "2", {**files, "a/libcrash.so": cases.library("crash")})
    given = scan(cases.library("plain"), probe=False)
    assert f"`--lib '{site}/a/lib b.so'`" in advice(site, "com.acme.Foo", given)


def test_a_model_without_unknown_ops_reads_no_package(tmp_path, monkeypatch):
    monkeypatch.delattr("ortintrospect._binary.packages.installed_libraries")
    assert check(models.parse("g (float[1] x) => (float[1] y) { y = Relu(x) }"), static=True).ok


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("ai.onnx.contrib.NegPos", "onnxruntime-extensions"),
        ("mmdeploy.NMSMatch", "mmdeploy 1.3.1"),  # Its name is only the end of a longer string.
        ("onnx_extended.ortops.tutorial.cpu.MyCustomOp", "onnx-extended 0.5.0"),
    ],
)
def test_the_advice_works_for_real_packages(tmp_path, monkeypatch, name, package):
    for requirement in ("mmdeploy==1.3.1", "onnx-extended==0.5.0"):
        monkeypatch.syspath_prepend(real.unpacked(requirement))
    said = advice(tmp_path, name)
    assert package in said and "probably" in said
    (target,) = shlex.split(re.search("`--lib (.*)`", said)[1])
    assert scan(target, probe=False).get(*name.rsplit(".", 1))


def test_a_library_that_lacks_the_op_is_not_called_unused(tmp_path):
    (finding,) = check(model_of(tmp_path, "test.ops.Unheard"), cases.library("plain"), static=True).findings
    assert "libplain.so has the domain test.ops, but not this op" in finding.message
    assert "This one has Foo" in finding.remedy


@pytest.mark.slow
def test_preloading_does_not_register(tmp_path):
    path, library = model_of(tmp_path, "test.ops.Foo"), cases.library("plain")
    environment = {
        **os.environ,
        "LD_PRELOAD": f"libm.so.6:{library.name}",
        "LD_LIBRARY_PATH": str(library.parent),
    }
    done = run_cli("check", path, env=environment)
    assert done.returncode == 1 and "refuses the model" in done.stdout
    assert "LD_PRELOAD loads libplain.so, but does not register it" in done.stdout
    assert f"`--lib {library}`" in done.stdout
    assert "LD_PRELOAD" not in run_cli("check", path, env={**environment, "LD_PRELOAD": "libm.so.6"}).stdout


def test_a_stamp_names_the_package(site, tmp_path):
    def release(folder, version, file, name):
        return scan(
            packages.install(folder, "acme", version, {file: library_of("com.acme", name)}), probe=False
        )

    path = model_of(tmp_path, "com.acme.Foo")
    stamp_model(path, release(tmp_path / "theirs", "1.10", "acme/ops.cpython-311.so", "Foo"))
    (entry,) = json.loads(read_model(path).metadata["ortintrospect.requires"])["libraries"]
    assert entry["package"] == {"name": "acme", "version": "1.10"}
    assert "ops.cpython-311.so (acme 1.10)  com.acme::Foo" in str(read_model(path))
    assert "Install acme==1.10" in advice(path, None)

    older = release(site, "1.9", "acme/ops.cpython-312.so", "Bar")
    assert "acme 1.9 is installed. Give it with `--lib acme`" in advice(path, None)
    assert "the given one (acme 1.9) lacks it. Get acme 1.10" in advice(path, None, older)
    other = scan(library_of("com.acme", "Bar"), probe=False)
    assert "libscripted.so has the domain, but not this op" in advice(path, None, other)
    (note,) = provenance_problems(read_model(path), [older])
    assert (note.rule.id, note.rule.severity) == ("other-package-version", "note")


@pytest.mark.parametrize("package", [3, {"name": "a; rm -r ~", "version": "1"}, {"name": "a"}])
def test_an_odd_package_in_a_stamp_is_ignored(site, package):
    stamp = {"format": 1, "libraries": [{"name": "libx.so", "ops": ["com.acme::Foo"], "package": package}]}
    set_metadata(path := model_of(site, "com.acme.Foo"), {"ortintrospect.requires": stamp})
    assert advice(path, None).endswith("comes from libx.so. Get libx.so, and give it with `--lib`.")


CONV = "y = Conv(x, w)"
BRANCH = "() => (float[1, 32, 6, 6] p) { p = Conv(x, w) }"
IF = f"y = If(c) <then_branch = t {BRANCH}, else_branch = e {BRANCH}>"


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (CONV, "fast.onnx"),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in [(IF, "if.onnx"), (IF, "if.ort")]),
    ],
)
def test_a_model_that_ort_laid_out_for_this_processor(tmp_path, body, name):
    model = models.parse(f"g (float[1, 32, 8, 8] x, bool c) => (float[1, 32, 6, 6] y) {{ {body} }}", {"": 17})
    graphs = [helper.get_attribute_value(each) for each in model.graph.node[0].attribute]
    for graph in graphs or [model.graph]:
        graph.initializer.append(numpy_helper.from_array(np.ones((32, 32, 3, 3), np.float32), "w"))

    def optimised(level):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.log_severity_level = level, 4
        options.optimized_model_filepath = str(tmp_path / name)
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return read_model(tmp_path / name)

    levels = onnxruntime.GraphOptimizationLevel
    assert not list(provenance_problems(optimised(levels.ORT_ENABLE_EXTENDED), []))
    if "com.microsoft.nchwc" not in (fast := optimised(levels.ORT_ENABLE_ALL)).op_counts:
        pytest.skip("ORT has no such layout for this processor")
    report = check(fast)
    assert [(each.rule, each.severity) for each in report.findings] == [("processor-specific", "warning")]


def test_an_unlike_op_of_a_given_domain_gets_the_librarys_list(tmp_path):
    library = scan(library_of("acme", "Foo"))
    said = check(model_of(tmp_path, "acme.Other"), library, static=True).findings[0].remedy
    assert "This one has Foo there" in said and "Gather" not in said


@pytest.mark.runtime
def test_a_function_of_another_overload_needs_no_library(tmp_path):
    function = '<domain: "l", opset_import: ["": 17]> F (a) => (b) { b = Neg(a) }'
    model = models.parse("g (float[2] x) => (float[2] y) { y = l.F(x) } " + function, {"": 17, "l": 1})
    model.ir_version, model.graph.node[0].overload = 10, "other"
    findings = check(models.save(tmp_path, model), static=True).findings
    if RELEASE < 18:  # which cannot read IR version 10
        findings = [each for each in findings if each.rule != "unsupported-version"]
    (finding,) = findings
    assert finding.rule == "unknown-op" and 'not its overload "other"' in finding.message
