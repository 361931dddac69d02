"""A baseline accepts what an earlier report found, however the build has changed, and nothing else."""

import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import ortintrospect
from ortintrospect import Finding, InputError, Report
from ortintrospect._lint import GROUPS, read_policy
from ortintrospect.findings import Check, ReportScope, SkippedCheck
from support import cases, kernels, scans
from support.cli import run_cli
from support.scripted import domain, make, op

GONE = "gone-from-baseline"
ALL_RULES = frozenset(rule.id for rules in GROUPS.values() for rule in rules)


def fault(function=None, line=None, severity="error", **more):
    message = f"On an input, at {function}:{line}."
    finding = Finding("kernel-crashes", severity, message, op="d::Foo", subject="libops.so")
    return replace(finding, function=function, line=line, **more)


def compare(earlier, present, subjects=("libops.so",), **more):
    """Apply a baseline of the `earlier` findings, or a file, to a report that has looked for everything."""
    baseline = Report(tuple(earlier)) if isinstance(earlier, list) else earlier
    report = Report(tuple(present), scope=ReportScope("verify", ALL_RULES, subjects), **more)
    return read_policy((), baseline, strict=True).apply(report)


def outcome(report):
    """Give the new findings, and the number of those that are gone."""
    new = [finding for finding in report.findings if finding.rule != GONE]
    return new, len(report.findings) - len(new)


def rules(report):
    return [finding.rule for finding in report.findings]


def verify(*arguments, **options):
    done = run_cli("verify", *arguments, "--json", "--strict", **options)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def save(path, report):
    path.write_text(json.dumps(report if isinstance(report, dict) else report.to_json()))
    return path


def crashing_without(*names, **ops):
    """A library whose op Foo, and each of `ops`, crashes without these attributes."""
    parts = (
        op(name=name, attributes=[(attribute, "int", "crash") for attribute in attributes])
        for name, attributes in {"Foo": names, **ops}.items()
    )
    return make(domain(*parts))


@pytest.fixture
def manifest(tmp_path):
    """A manifest with one warning. Verifying it is quick."""
    ortintrospect.save_manifest([scans.scan(crashing_without("a"))], tmp_path / "ops.json")
    return tmp_path / "ops.json"


# Which findings are the same


@pytest.mark.parametrize(
    ("earlier", "present", "new", "gone"),
    [
        ([("f", 10)], [("f", 25)], [], 0),
        ([("f", 10)], [("g", 10)], [0], 1),
        ([("f", 10)], [("f", 5), ("f", 10)], [0], 0),
        ([("f", 10), ("f", 20)], [("f", 20), ("f", 30)], [], 0),
        ([("f", 10), ("f", 20)], [("f", 20)], [], 1),
        ([("f", 10), ("g", 20)], [()], [], 0),  # stripped
        ([()], [("f", 10), ("g", 20)], [], 0),
        ([("f",)], [("f", 10), ("f", 20)], [], 0),
        ([("f",)], [("f",), ("g",)], [1], 0),
        ([("f",)], [("g",)], [0], 1),
        ([("inlined", 10)], [("caller",)], [], 0),
        ([("f", 10)], [("f",), ("g",)], [1], 0),
        ([("f", 10, "warning")], [("f", 10)], [0], 0),
        ([("f", 10)], [("f", 10, "warning")], [], 0),
        ([("f", 10, "warning"), ("f", 20)], [("f", 20, "warning"), ("f", 30)], [], 0),
    ],
)
def test_a_kernels_fault_is_known_by_its_place(earlier, present, new, gone):
    present = [fault(*place) for place in present]
    report = compare([fault(*place) for place in earlier], present)
    assert outcome(report) == ([present[index] for index in new], gone)


def test_a_report_of_an_older_release_called_faults_warnings(tmp_path):
    keys = ("rule", "severity", "message", "remedy", "op", "subject", "nodes", "reproduction")
    old = {key: fault(severity="warning").to_json()[key] for key in keys}
    file = save(tmp_path / "old.json", {"ok": True, "findings": [old], "waived": []})
    assert compare(file, [fault("f", 1), fault("g", 2)])
    assert not compare(file, [fault("f", 1, op="d::Bar")])
    assert compare(compare(file, [], subjects=("libother.so",)), [fault("f", 1)])


@pytest.mark.parametrize(
    ("rule", "earlier", "present", "is_same"),
    [
        ("variadic-not-last", "Input 0 is variadic.", "Input 1 is variadic.", False),
        ("default-changed", "It was 1.5 and is now 1.17.", "It was 1.5 and is now 1.22.", False),
        ("broken-graph", "Nothing defines x.1.h.", "Nothing defines x.2.h.", False),
        ("shadows-builtin", "ONNX Runtime 1.17.3 has it.", "ONNX Runtime 1.30.0.dev20260101 has it.", True),
        ("runtime-too-old", "It needs ONNX Runtime 1.18.", "It needs ONNX Runtime 1.24.", False),
        ("docs-drift", "a/ops.toml:7: ops.Foo is wrong.", "/b c/ops.toml:19: ops.Foo is wrong.", True),
        ("docs-drift", "ops.toml:7: ops.Foo.a is wrong.", "ops.toml:7: ops.Foo.b is wrong.", False),
        ("node-refused", "It fails: /a/op.cc:3 at 0x7f00aa11.", "It fails: ../op.cc:9 at 0x55bb0022.", True),
        ("node-refused", "It fails: No. Bad alpha.", "It fails: No. Bad beta.", False),
        ("domain-clash", "As libb-1.0.so does.", "As libb-1.1.so does.", True),
        ("domain-clash", "As libb.so does.", "As libc.so does.", False),
        ("missing-library", "Nothing has it.", "Nothing has it. A package may.", True),
        ("runtime-failure", "Loading kernel 0 fails: old words.", "Loading kernel 0 fails: new ones.", True),
        ("runtime-failure", "Loading kernel 0 fails: why.", "Loading kernel 1 fails: why.", False),
        ("run-fails", "On (x: 1), it fails.", "On (x: 2), it fails.", True),
    ],
)
def test_any_other_finding_is_known_by_its_message(rule, earlier, present, is_same):
    assert compare([Finding(rule, "error", earlier)], [Finding(rule, "error", present)]).ok == is_same


@pytest.mark.parametrize(
    ("earlier", "present", "is_same"),
    [
        ("libops-1.2.so", "libops-1.3rc1.so", True),
        ("libops.so.1.2", "libops.so.2", True),
        ("libops_v1.so", "ops.dll", True),
        ("libops.so", "C:\\out\\ops.dll (Windows x86-64)", True),
        ("ops-1.0.whl: ops/libops.so (Linux x86-64)", "d/ops-1.1.whl: ops/libops.so (Linux x86-64)", True),
        ("libops.so (Linux x86-64)", "libops.so (Linux aarch64)", False),
        ("libops_cuda11.so", "libops_cuda12.so", False),
        ("libops.so", "ops.onnx", False),
    ],
)
def test_a_library_is_known_by_its_name(earlier, present, is_same):
    finding = Finding("links-onnxruntime", "warning", "It links it.")
    report = compare([replace(finding, subject=earlier)], [replace(finding, subject=present)], (present,))
    assert report.ok == is_same and GONE not in rules(report)


def test_one_library_does_not_cover_for_another():
    both = ("libops-1.so", "libops-2.so")
    first, second = (fault(subject=name) for name in both)
    assert outcome(compare([first], [first, second], both)) == ([second], 0)
    assert outcome(compare([first], [second], both)) == ([second], 1)
    assert compare([first], [fault(subject="librenamed.so")], ("librenamed.so",))


def test_a_new_version_keeps_what_was_not_looked_for():
    static = Finding("no-ops", "error", "None.", subject="libops-2.so")
    skipped = (SkippedCheck(Check.RUN_KERNEL),)
    between = compare([fault(subject="libops-1.so")], [static], ("libops-2.so",), skipped_checks=skipped)
    assert outcome(compare(between, [static, fault(subject="libops-2.so")], ("libops-2.so",))) == ([], 0)


@pytest.mark.parametrize("rule", ["no-kernel-ran", "call-refused"])
def test_that_nothing_was_checked_is_never_accepted(rule):
    finding = Finding(rule, "error", "Nothing ran.")
    assert outcome(compare([finding], [finding])) == ([finding], 0)


def test_a_fault_is_not_gone_if_its_kernel_did_not_run():
    not_run = Finding("kernel-not-run", "warning", "No input works.", op="d::Foo", subject="libops.so")
    assert outcome(compare([fault(), fault(op="d::Bar")], [not_run])) == ([not_run], 1)


# The commands


@pytest.mark.slow
def test_the_life_of_a_baseline(tmp_path):
    known = save(tmp_path / "known.json", verify(crashing_without("a", Bar=["b"])))
    (tmp_path / "out").mkdir()
    rebuilt = shutil.copy(crashing_without("a", Bar=["b"]), tmp_path / "out/libscripted-2.0.so")
    done = run_cli("verify", rebuilt, "--baseline", known, "--junit", tmp_path / "out.xml")
    assert done.returncode == 0 and done.stdout.endswith("0 notes, 2 accepted by the baseline\n")
    assert len(ElementTree.parse(tmp_path / "out.xml").findall(".//skipped[@message='in the baseline']")) == 2

    report = verify(crashing_without("a", Bar=["c"]), "--baseline", known)
    assert not report["ok"] and [each["op"] for each in report["accepted"]] == ["test.ops::Foo"]
    assert [each["rule"] for each in report["findings"]] == ["absent-attribute-crash", GONE]

    save(known, report)
    save(known, verify(crashing_without("a", Bar=["c"]), "--baseline", known, "--op", "Foo"))
    report = verify(crashing_without("a", Bar=["c"]), "--baseline", known)
    assert report["findings"] == report["carried_over"] == [] and len(report["accepted"]) == 2


def test_what_was_not_looked_for_is_not_gone():
    faulty, fixed = scans.scan(crashing_without("a")), scans.scan(crashing_without())
    known = ortintrospect.verify(faulty)
    assert rules(ortintrospect.verify(fixed, baseline=known)) == [GONE]
    assert rules(ortintrospect.verify(fixed, baseline=known, waive=GONE)) == []
    for report in (
        ortintrospect.verify(faulty, baseline=known, waive="absent-attribute-crash"),
        ortintrospect.verify(faulty.path, baseline=known, probe=False),
        ortintrospect.verify(faulty.path, baseline=known, load=False),
        ortintrospect.verify(cases.library("crash"), baseline=known),
        ortintrospect.diff(faulty, faulty, baseline=known),
    ):
        assert GONE not in rules(report) and len(report.to_json()["carried_over"]) == 1


def test_without_loading(tmp_path):
    known = ortintrospect.verify(cases.library("mangled_entry"), load=False)
    moved = shutil.copy(cases.library("mangled_entry"), tmp_path)
    assert not known and verify(moved, "--no-load", "--baseline", save(tmp_path / "b.json", known))["ok"]
    shutil.copy(cases.library("plain"), moved)
    assert rules(ortintrospect.verify(moved, load=False, baseline=known)) == [GONE]


def test_diff():
    three, two, one = (
        scans.scan(make(domain(*(op(name=name) for name in names)))) for names in ("ABC", "AB", "A")
    )
    known = ortintrospect.diff(three, two, static=True)
    assert not known and ortintrospect.diff(three, two, static=True, baseline=known)
    assert [each.op for each in ortintrospect.diff(three, one, static=True, baseline=known).findings] == [
        "test.ops::B"
    ]
    assert GONE in str(ortintrospect.diff(three, three, static=True, baseline=known))
    assert ortintrospect.verify(two, against=three, baseline=known)
    assert rules(ortintrospect.verify(three, against=three, baseline=known)) == []


@pytest.mark.runtime
def test_check():
    def check(nodes, **options):
        return ortintrospect.check(kernels.model(f"(float[2] x) => (float[2] y) {{ {nodes} }}"), **options)

    known = check("y = Relu <a = 1> (x)")
    assert not known and check("t = Neg(x) y = Relu <a = 1> (t)", baseline=known, static=True)
    assert not check("y = Relu <b = 1> (x)", baseline=known)
    assert not check("t = Relu <a = 1> (x) y = Relu <a = 1> (t)", baseline=known)
    assert rules(check("y = Relu(x)", baseline=known)) == [GONE]


@pytest.mark.slow
@pytest.mark.runtime
def test_real_faults_survive_another_build_and_seed():
    ops = ["WritesPastEnd", "ChangesInput"]
    known = ortintrospect.verify(kernels.scanned(), op=ops, run=True, strict=True)
    other = kernels.path("run.cc", "-O2", "-s")
    report = ortintrospect.verify(other, op=ops, run=True, seed=5, strict=True, baseline=known)
    assert not known and rules(report) == [] and report.accepted
    assert rules(ortintrospect.verify(kernels.scanned(), op=ops, baseline=known)) == []
    x = np.ones((2, 3), np.float32)
    assert rules(ortintrospect.opcheck(kernels.scanned(), "ChangesInput", x, _baseline=known)) == []
    assert not ortintrospect.opcheck(kernels.scanned(), "LeavesTail", x, _baseline=known, _strict=True)


def test_a_projects_baseline(tmp_path, manifest):
    (tmp_path / "pyproject.toml").write_text('[tool.ortintrospect]\nbaseline = "known.json"')
    (inner := tmp_path / "inner").mkdir()
    assert "--no-baseline" in run_cli("verify", manifest, cwd=inner).stderr
    report = verify(manifest, "--no-baseline", cwd=inner)
    (tmp_path / "known.json").write_text(json.dumps(report, indent=1), "utf-16", newline="\r\n")
    assert not report["ok"] and verify(manifest, cwd=inner)["ok"]
    done = run_cli("diff", manifest, manifest, cwd=inner)
    assert done.returncode == 0 and GONE not in done.stdout


def test_the_baseline_is_not_written_over(tmp_path):
    known = save(tmp_path / "known.json", Report())
    done = run_cli("verify", "absent.so", "--baseline", known, "--junit", known)
    assert done.returncode == 2 and "also an input" in done.stderr and json.loads(known.read_text())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "does not exist"),
        (b"", "empties the file"),
        (b"\xff\xfa\xfb", "cannot be read"),
        (b"error[no-ops] ...", "not valid JSON at line 1"),
        (b"[" * 5000, "nesting"),
        (b"[]", "not a report"),
        (b'{"format": 1, "libraries": []}', "is a manifest"),
        (b'{"findings": {}}', "not a list"),
        (b'{"findings": [], "accepted": [1]}', "accepted[0]"),
        (b'{"findings": [{"rule": "r", "message": "m", "severity": []}]}', "severity"),
        (b'{"findings": [{"rule": "r", "message": "m", "severity": "note", "line": "7"}]}', '"line"'),
        (b'{"findings": [{"rule": "r", "message": "m", "severity": "note", "nodes": [[]]}]}', '"nodes"'),
    ],
)
def test_a_bad_baseline_is_refused_first(tmp_path, content, words):
    if content is not None:
        (tmp_path / "b.json").write_bytes(content)
    for command in (["verify", "absent.so"], ["diff", "absent.so", "absent.so"], ["check", "absent.onnx"]):
        done = run_cli(*command, "--baseline", tmp_path / "b.json")
        assert done.returncode == 2 and words in done.stderr and "b.json" in done.stderr


def test_a_baseline_is_a_path_or_a_report():
    with pytest.raises(InputError, match="A dict cannot be a baseline"):
        ortintrospect.verify("absent.so", baseline={})
