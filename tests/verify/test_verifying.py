"""Every case of support/cases.py: what real ORT does, and what `verify` says, with and without ORT."""

import json
import shutil
import sys

import pytest

import ortintrospect
from ortintrospect._features.verify import verifier
from ortintrospect._scan import ScanOptions, scan_each
from support import real
from support.building import build, example_library
from support.cases import CASES, library
from support.judge import judging, node_of
from support.rules import rule_ids
from support.runtime import RELEASE
from support.scans import scan
from support.scripted import domain, make, op, step

NEED_ORT = {"shadows-builtin", "runtime-failure", "kernel-not-confirmed"}
HANGS = "endless_loop"


def rules_of(report, subject=None):
    """The rules that it found, but for the run path by which one case finds its dependency."""
    own = (f for f in report.findings if (f.subject, f.rule) != ("liblinks_ort.so", "absolute-run-path"))
    return {f.rule for f in own if subject is None or f.subject == subject}


@pytest.fixture(scope="module")
def judge():
    with judging() as judge:
        yield judge


@pytest.fixture(scope="module")
def scans():
    return scan_each([library(name) for name in CASES if name != HANGS], ScanOptions())


@pytest.fixture(scope="module")
def everything(scans):
    """One report, so that ORT is imported once and nothing is scanned twice."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verifier, "scan_each", lambda *_: scans)
        return ortintrospect.verify("every case", waive="domain-clash")


@pytest.fixture
def without_ort(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


@pytest.mark.runtime
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.since <= RELEASE])
def test_ort_does_what_the_case_says(judge, name):
    case = CASES[name]
    stage, written = judge([library(name)], node_of(case), seconds=1 if name == HANGS else 3)
    assert stage == case.fails
    assert case.fails or case.writes in (None, written)


@pytest.mark.runtime
@pytest.mark.parametrize("name", [name for name in CASES if name != HANGS])
def test_verify_names_the_fault_and_nothing_else(everything, name):
    case = CASES[name]
    found = rules_of(everything, f"lib{name}.so")
    if case.since > RELEASE:
        found -= {"installed-runtime-too-old"}
    assert found == {case.rule} - {None}
    if case.fails in ("register", "unused", "run", "again"):
        assert any(f.severity == "error" for f in everything.findings if f.subject == f"lib{name}.so")
    if not case.rule and case.since <= RELEASE:
        (line,) = (line for line in everything.checked if line.startswith(f"lib{name}.so: in ONNX Runtime"))
        assert "registering again" in line and "a node for 0 " not in line


def test_the_rules_need_no_ort(scans, without_ort):
    report = ortintrospect.verify(scans, waive="domain-clash")
    for scanned in scans:
        expected = {CASES[scanned.name[3:-3]].rule} - {None, *NEED_ORT}
        assert rules_of(report, scanned.name) == expected, scanned.name
    assert "not installed (pip install onnxruntime)" in report.not_checked[-1]


def test_every_rule_has_a_library_that_trips_it():
    tested_below = {
        *("domain-clash", "runtime-too-old", "runtime-unknown", "fewer-ops-at-runtime"),
        *("installed-runtime-too-old", "stubbed-dependency"),
        *("kernel-never-loads", "symbolic-size-refused", "string-read-differs"),  # in test_never_loading.py
        *("blank-input-crashes", "missing-output-crashes"),  # in test_releases.py
        *("incomplete-plugin", "plugin-does-not-start"),  # in test_plugin_providers.py
        *("api-not-linked", "ops-depend-on-build"),  # in test_hosting.py
        "system-too-old",  # in test_machines.py
    }
    tripped = {case.rule for case in CASES.values() if case.rule} | tested_below
    assert tripped == rule_ids("verify")


def test_hangs():
    assert rules_of(ortintrospect.verify(library(HANGS), timeout=1)) == {CASES[HANGS].rule}
    slow = ortintrospect.scan(make(domain(op(quirk="create_hangs_in_ort"))))
    (finding,) = ortintrospect.verify(slow, timeout=1).findings
    assert (finding.rule, finding.op) == ("runtime-failure", "test.ops::Foo")


def test_one_kernels_crash_hides_no_other_result():
    ops = op(name="A", quirk="create_crashes_in_ort"), op(name="B"), op(name="C", null="KernelDestroy")
    report = ortintrospect.verify(make(domain(*ops, op(name="D", provider="QNNExecutionProvider"))))
    assert {(f.rule, f.op[-1]) for f in report.findings} == {("runtime-failure", "A"), ("null-callback", "C")}
    assert "a node for 1 of 4 kernels" in report.checked[-1]
    assert any("test.ops::D" in line and "QNN" in line for line in report.not_checked)


def test_an_example_confirms_what_no_search_can(tmp_path):
    examples = {"Foo": {"password": "open sesame"}}
    ortintrospect.save_manifest(ortintrospect.Library("before Foo", ()), tmp_path / "old.json")
    report = ortintrospect.verify(library("needs_password"), tmp_path / "old.json", examples=examples)
    assert report.ok and "kernel-not-confirmed" not in rules_of(report)


@pytest.mark.runtime
def test_two_libraries_that_claim_one_domain(judge, without_ort):
    pair = [scan(library("plain")), scan(make(domain(op(name="Bar")), "libother.so"))]
    assert judge([each.path for each in pair], node_of(CASES["plain"]))[0] == "unused"
    (finding,) = ortintrospect.verify(pair).findings
    assert (finding.rule, finding.subject) == ("domain-clash", "libother.so")
    assert not ortintrospect.verify([library("plain"), library("plain"), example_library()]).findings


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["any_output_infer_fn", "version_24", "api_24", "calls_api_18", "int4"])
def test_the_oldest_runtime(judge, without_ort, name):
    scanned, since = scan(library(name)), CASES[name].since
    assert rules_of(ortintrospect.verify(scanned, runtime=f"1.{since - 1}")) == {"runtime-too-old"}
    assert not ortintrospect.verify(scanned, runtime=f"1.{since}.2").findings
    assert (judge([scanned.path], node_of(CASES[name]))[0] is None) == (since <= RELEASE)


@pytest.mark.runtime
def test_a_library_for_the_next_release(judge):
    steps = step("api", RELEASE + 1) + domain(op())
    assert judge([make(steps)], node_of(CASES["plain"]))[0] == "register"
    report = ortintrospect.verify(make(steps), runtime=f"1.{RELEASE + 1}")
    assert rules_of(report) == {"installed-runtime-too-old"} and "newer release" in report.not_checked[0]


@pytest.mark.runtime
def test_fewer_ops_in_an_older_release(judge, without_ort):
    scanned = scan(path := library("more_ops_from_20"))
    assert rules_of(ortintrospect.verify(scanned, runtime="1.19")) == {"fewer-ops-at-runtime"}
    assert not ortintrospect.verify(scanned, runtime="1.20").findings
    node = {**node_of(CASES["plain"]), "name": "Bar", "domain": "test.more"}
    assert judge([path], node)[0] == (None if RELEASE >= 20 else "used")


def test_a_runtime_question_without_an_answer_fails(without_ort):
    report = ortintrospect.verify(library("plain"), runtime="1.17", probe=False)
    assert not report.ok and rules_of(report) == {"runtime-unknown"}


@pytest.mark.parametrize("release", [1.2, "17", "2.0", "1.x", ""])
def test_what_is_no_release(release):
    with pytest.raises(ortintrospect.InputError, match="is not a release"):
        ortintrospect.verify(library("plain"), runtime=release)


def test_stubs_leave_the_runtime_unconfirmed():
    report = ortintrospect.verify(library("missing_dependency"), stub_missing=True)
    assert report.ok and rules_of(report) == {"stubbed-dependency"}
    assert any("loading in ONNX Runtime" in line and "libabsent.so.1" in line for line in report.not_checked)


def test_a_scan_that_only_ort_survives_cannot_keep_a_contract():
    with pytest.raises(ortintrospect.InputError, match="no contract can be compared"):
        ortintrospect.verify(library("only_for_ort"), against=library("plain"))


def test_a_minimal_manifest(tmp_path, without_ort):
    def parameter(name, option="single"):
        return {"name": name, "types": ["tensor(float)"], "option": option}

    kernel = {
        "provider": "CPUExecutionProvider",
        "inputs": ["tensor(float)"] * 2,
        "outputs": ["tensor(float)"],
    }
    foo = {
        "domain": "d",
        "name": "Foo",
        "since_version": 3,
        "outputs": [parameter("Output0")],
        "kernels": [kernel],
    }
    for option, expected in (("single", set()), ("variadic", {"variadic-not-last"})):
        ops = [{**foo, "inputs": [parameter("Input0", option), parameter("Input1")]}]
        (tmp_path / "m").write_text(json.dumps({"format": 1, "libraries": [{"name": "lib.so", "ops": ops}]}))
        report = ortintrospect.verify(tmp_path / "m", against=tmp_path / "m")
        assert rules_of(report) == expected
        assert any("is given as a manifest" in line for line in report.not_checked)


@pytest.mark.parametrize("folder", ["мой проект 例", "not utf-8 \udcff"])
def test_odd_paths(tmp_path, folder):
    (tmp_path / folder).mkdir()
    report = ortintrospect.verify(shutil.copy(library("plain"), tmp_path / folder))
    assert not report.findings and "registering again" in report.checked[-1]


@pytest.mark.runtime
@pytest.mark.parametrize("name", [*real.KEYED, "onnx-extended-optim"])
@pytest.mark.slow
def test_real_libraries_get_no_error(name):
    report = ortintrospect.verify(scan(real.library(name)))
    assert report.ok, str(report)
    assert "installed-runtime-too-old" in rules_of(report) or "registering again" in report.checked[-1]


@pytest.mark.runtime
def test_a_crash_while_unloading(monkeypatch):
    monkeypatch.setenv("DOES", "break unloading")
    (finding,) = ortintrospect.verify(build("entry.cc", flags=["-fno-gnu-unique"])).findings
    assert (finding.rule, "unloads it" in finding.message) == ("runtime-failure", True)
