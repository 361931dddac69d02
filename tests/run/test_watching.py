"""Each way of running a kernel finds the faults that only it shows, and leaves sound kernels alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ortintrospect
from support.cli import run_cli
from support.kernels import assert_scripts_end, found, model, only, path, scanned
from support.runtime import RELEASE

pytestmark = [pytest.mark.runtime, pytest.mark.skipif(RELEASE < 18, reason="the library needs API 18")]

X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)

# For each op: the rule, the severity, words of the message, and how its script ends.
FAULTS = {
    "Bfloat16Crashes": ("kernel-crashes", "error", "No input that was tried works", "SIGSEGV"),
    "Bfloat16Overreads": ("reads-out-of-bounds", "error", "past the end of input 0", "SIGSEGV"),
    "Float8LeavesTail": ("output-not-written", "error", "float8e4m3fn", "AssertionError"),
    "NeedsAlignedInput": ("kernel-crashes", "error", "aligned only for one element", "SIGSEGV"),
    "OverreadsThenRefuses": ("reads-out-of-bounds", "error", "past the end of input 0", "SIGSEGV"),
    "AddsPastOutput": ("writes-out-of-bounds", "error", "output 0 in AddsPastOutput", "AssertionError"),
    "OverrunsThenRefuses": ("writes-out-of-bounds", "error", "It then refuses the call", None),
    "ChangesThenRefuses": ("input-changed", "error", "It then refuses the call", "AssertionError"),
    "ConstructorChangesConstant": ("input-changed", "error", "the constant input 1", "AssertionError"),
    "CrashesIfConstant": ("kernel-crashes", "error", "SIGSEGV", "SIGSEGV"),
    "NeverMakesItsOnlyOutput": ("output-not-written", "error", "without making output 0", "AssertionError"),
    "OverrunsSecondOfEqualOutputs": ("writes-out-of-bounds", "error", "end of output 1", "AssertionError"),
    "OverreadsConstant": ("reads-out-of-bounds", "error", "the constant input 1", "SIGSEGV"),
    "ChangesConstant": ("input-changed", "error", "changes the constant input 1", "AssertionError"),
    "OverrunsRuntimeScratch": ("writes-out-of-bounds", "error", "a scratch buffer in UsesRuntime", None),
    "ReadsPastOwnBuffer": ("reads-out-of-bounds", "error", "past the end of one of its heap blocks", None),
    "NeverMakesOutput": ("output-not-written", "warning", "without making output 1", "AssertionError"),
    "WritesInvalidUtf8": ("output-not-text", "warning", "not UTF-8", "AssertionError"),
    "ChangesReusableInput": ("input-changed", "error", "changes input 0", "AssertionError"),
    "ReversesInPlace": ("wrong-in-place", "error", "output 0 in the memory of input 0", "AssertionError"),
    "LeaksWhenRefusing": ("memory-grows", "warning", "1,000,000 bytes from each refusal", "AssertionError"),
    "LeaksPerSession": ("memory-grows", "warning", "4,000,000 bytes from each session", "AssertionError"),
    "CrashesAfterManyRuns": ("kernel-crashes", "error", "SIGSEGV", "SIGSEGV"),
    "FollowsTheClock": ("result-varies", "warning", "from one process to the next", None),
    "SecondOutputIsRandom": ("result-varies", "warning", "another output 1", "AssertionError"),
}


def library(*names):
    return only(scanned("watched.cc"), *names)


@pytest.fixture(scope="module")
def faults():
    return ortintrospect.verify(library(*FAULTS), run=True)


def test_each_fault_is_named(faults, tmp_path):
    assert found(faults) == sorted((op, rule, severity) for op, (rule, severity, *_) in FAULTS.items())
    by_op = {finding.op.removeprefix("cases::"): finding for finding in faults.findings}
    assert [op for op, (_, _, words, _) in FAULTS.items() if words not in by_op[op].message] == []
    assert faults.kernels_not_run == 0
    endings = {op: ending for op, (*_, ending) in FAULTS.items() if ending}
    if RELEASE < 23:  # Python cannot read the size of an OrtValue.
        endings = {op: ending for op, ending in endings.items() if "loat" not in op}
    assert_scripts_end(tmp_path, by_op, endings)


def test_sound_kernels_that_are_run_in_the_same_ways():
    sound = [op.name for op in scanned("watched.cc") if op.name.startswith("Sound")]
    report = ortintrospect.verify(library(*sound), run=True)
    assert not report.findings and not report.not_checked
    assert (report.kernels_run, report.kernels_not_run) == (8, 0)


def test_each_place_has_a_finding_and_the_worst_input_is_shown_first():
    report = ortintrospect.verify(library("CrashesInTwoPlaces", "DullBeforeWorst"), run=True)
    worst, *crashes = report.findings
    assert (worst.rule, worst.input_looks_valid) == ("reads-out-of-bounds", True)
    assert worst.message.startswith("On (float[1, 17], float[1, 17])")
    source = Path(worst.file).read_text().splitlines()
    assert [source[each.line - 1].split()[-3] for each in crashes] == ["nowhere[0]", "nowhere[1]"]
    assert {each.function for each in crashes} == {"CrashesInTwoPlaces::operator()"}
    assert str(report).startswith("error[reads-out-of-bounds]")


def test_a_baseline_accepts_its_places_with_another_seed_and_build_and_no_further_place():
    report = ortintrospect.verify(library("CrashesInTwoPlaces"), run=True)
    rebuilt = only(scanned("watched.cc", "-O0"), "CrashesInTwoPlaces")
    again = ortintrospect.verify(rebuilt, run=True, seed=7, baseline=report)
    assert again.ok and len(again.accepted) == 2 and not again.findings
    fewer = ortintrospect.Report(report.findings[:1])
    assert not ortintrospect.verify(rebuilt, run=True, baseline=fewer).ok


def test_a_baseline_does_not_accept_a_known_crash_on_every_input_or_on_the_users(monkeypatch):
    crashing = library("CrashesInTwoPlaces")
    known = ortintrospect.verify(crashing, run=True)
    monkeypatch.setenv("CRASH_ALWAYS", "1")
    (finding,) = ortintrospect.verify(crashing, run=True, baseline=known).failing
    assert (finding.rule, finding.on_every_input) == ("kernel-crashes", True)
    assert not ortintrospect.opcheck(crashing, "CrashesInTwoPlaces", X, _baseline=known)


def test_a_baseline_tells_apart_the_faults_that_have_no_place(faults):
    (leak,) = (each for each in faults.findings if each.op == "cases::LeaksPerSession")
    for about, is_accepted in (("session", True), ("run", False)):
        known = ortintrospect.Report((replace(leak, about=about),))
        report = ortintrospect.verify(library("LeaksPerSession"), run=True, baseline=known, strict=True)
        assert report.ok == is_accepted


def test_a_baseline_of_check_does_not_accept_a_crash_for_a_refusal():
    refusing = model("(float[N] x) => (float[N] y) { y = cases.NeedsAlignedInput (x) }").SerializeToString()
    ops, three = library("NeedsAlignedInput"), {"x": np.ones(3, np.float32)}
    known = ortintrospect.check(refusing, ops, inputs=three)
    assert not known and ortintrospect.check(refusing, ops, inputs=three, baseline=known)
    crashing = model("(float[N] x) => (float[N] y) { y = cases.CrashesInTwoPlaces (x) }").SerializeToString()
    known = replace(
        known, findings=tuple(replace(each, op="cases::CrashesInTwoPlaces") for each in known.findings)
    )
    nan = {"x": np.full(3, np.nan, np.float32)}
    assert not ortintrospect.check(crashing, library("CrashesInTwoPlaces"), inputs=nan, baseline=known)


def test_a_warning_does_not_make_a_kernel_count_as_run():
    report = ortintrospect.verify(library("RefusesAllAndMistypes"), run=True)
    assert [finding.rule for finding in report.failing] == ["no-kernel-ran"]
    assert {"output-mismatch", "kernel-not-run"} <= {finding.rule for finding in report.findings}


def test_a_kernel_that_is_blocked_on_one_variation_has_run(monkeypatch, tmp_path):
    logging = library("LogsWhenEmpty")
    monkeypatch.setenv("LOG_FILE", str(tmp_path / "log"))
    report = ortintrospect.verify(logging, run=True)
    assert not report.findings and report.kernels_run == 1
    assert "further inputs, threads and leaks of LogsWhenEmpty: it was blocked" in report.not_checked[-1]


def test_a_crash_of_the_constructor_in_opcheck():
    (finding,) = ortintrospect.opcheck(
        scanned("watched.cc"), "CrashesInConstructor", X, groups=31337
    ).findings
    assert (finding.rule, finding.severity) == ("kernel-crashes", "error")
    assert "the constructor crashes with SIGSEGV" in finding.message


def nodes_with_groups(*groups):
    nodes = " ".join(f"y{i} = cases.CrashesInConstructor <groups = {n}> (x)" for i, n in enumerate(groups))
    return model(f"(float[2, 3] x) => (float[2, 3] y0) {{ {nodes} }}")


def test_every_different_node_of_an_example_is_run():
    example = nodes_with_groups(1, 2, 3, 31337)
    report = ortintrospect.verify(library("CrashesInConstructor"), run=True, examples=example)
    assert found(report) == [("CrashesInConstructor", "kernel-crashes", "error")]


@pytest.mark.slow
def test_the_nodes_past_the_limit_are_not_checked():
    example = nodes_with_groups(*range(26))
    report = ortintrospect.verify(library("CrashesInConstructor"), run=True, examples=example)
    assert "2 nodes in the examples of CrashesInConstructor: at most 24 run" in report.not_checked[-1]


def test_an_annotation_has_the_file_from_the_workspace_and_the_line(monkeypatch, request, tmp_path):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(request.config.rootpath))
    place = "file=tests/libraries/watched.cc,line="
    done = run_cli(
        "verify", path("watched.cc"), "--run", "--op", "OverrunsRuntimeScratch", "--format", "github"
    )
    assert done.returncode == 1
    assert done.stdout.startswith(
        f"::error title=writes-out-of-bounds cases%3A%3AOverrunsRuntimeScratch,{place}"
    )
    crashing = model("(float x) => (float y) { y = cases.CrashesInTwoPlaces (x) }")
    (tmp_path / "m.onnx").write_bytes(crashing.SerializeToString())
    done = run_cli("check", tmp_path / "m.onnx", "--lib", path("watched.cc"), "--run", "--format", "github")
    assert place in done.stdout


def test_a_string_that_is_not_utf8_is_no_refusal_of_the_kernel():
    raises = pytest.raises(ortintrospect.RunError, match="in a string that the kernel gave as an output")
    with ortintrospect.load_ops(library("WritesInvalidUtf8")) as ops, raises:
        ops.WritesInvalidUtf8(X)


@pytest.mark.skipif(RELEASE < 23, reason="Python cannot read the size of an OrtValue")
def test_a_read_past_an_input_of_four_bits(tmp_path):
    report = ortintrospect.verify(scanned("packed.cc"), run=True)
    assert found(report) == [("Int4Overreads", "reads-out-of-bounds", "error")]
    assert not [line for line in report.not_checked if "bounds" in line]
    assert_scripts_end(tmp_path, {"Int4Overreads": report.findings[0]}, {"Int4Overreads": "SIGSEGV"})
