"""`verify --run` finds each kind of fault, and nothing on a sound kernel."""

import json
import os
import subprocess
import sys

import pytest

import ortintrospect
from ortintrospect._fuzz import repeated_runs
from ortintrospect._lint.run_rules import RULES
from support import kernels
from support.cli import run_cli
from support.kernels import USUAL_FAULTS, assert_scripts_end, found, only, scanned

WARNINGS = {
    *("optional-is-needed", "depends-on-earlier-runs", "result-varies"),  # These may be meant.
    *("kernel-hangs", "output-mismatch", "memory-grows"),
}
OTHER_FAULTS = {
    "RowCenter": "kernel-crashes",
    "NewtonSqrt": "kernel-hangs",
    "Embedding": "reads-out-of-bounds",
    "Activation": "kernel-crashes",
    "Divide": "kernel-crashes",
    "SumAll": "kernel-crashes",
    "Reverse": "writes-out-of-bounds",
    "ReluWithMask": "optional-is-needed",
    "GammaTable": "kernel-crashes",
    "Difference": "reads-out-of-bounds",
    "ChannelScale": "reads-out-of-bounds",
    "HalfAbs": "writes-out-of-bounds",
    "IsPositive": "output-not-written",
    "MatMulAcc": "uninitialised-result",
    "AddOffset": "uninitialised-result",
    "Take": "input-changed",
    "PeakScale": "depends-on-earlier-runs",
    "Mean": "depends-on-earlier-runs",
    "AddBias": "reads-out-of-bounds",
    "HashFirst": "depends-on-earlier-runs",
    "L1Normalize": "not-thread-safe",
    "SignCode": "output-mismatch",
    "ElementCount": "memory-grows",
    "AlwaysCrashes": "kernel-crashes",
    "AssumesFloat": "reads-out-of-bounds",
    "MakesNoOutput": "output-not-written",
    "Noise": "result-varies",
    "LeaksIfLarge": "memory-grows",
    "LeaksMuch": "memory-grows",
    "RowSums": "writes-out-of-bounds",
}


def expected(faults):
    return sorted((op, rule, "warning" if rule in WARNINGS else "error") for op, rule in faults.items())


@pytest.mark.runtime
def test_the_usual_mistakes(tmp_path):
    report = ortintrospect.verify(scanned(), run=True)
    assert found(report) == expected(USUAL_FAULTS)
    assert "ran 16 of 16 kernels" in report.checked[-1] and "SoundImage" in report.checked[-1]
    assert report.not_checked == (
        "librun.so: uninitialised results, state, threads and leaks of WritesPastEnd:"
        " no input was found without a crash or a stray access",
        "librun.so: state between runs of LeavesTail, NeverZeroes, ChangesInput: another fault hides it",
        "librun.so: the results in threads of NeverZeroes, KeepsState: its runs differ even in one thread",
    )
    by_op = {finding.op.removeprefix("cases::"): finding for finding in report.findings}
    assert "SIGFPE in CrashesOnEmpty::operator() (run.cc:" in by_op["CrashesOnEmpty"].message
    overrun = (
        "On (float[1, 1]), the kernel writes past the end of output 0 in WritesPastEnd::operator() (run.cc:"
    )
    assert by_op["WritesPastEnd"].message.startswith(overrun)
    assert "without its optional output 1" in by_op["NeedsOptionalOutput"].message
    assert "(kernels.h:" in by_op["NeedsOptionalInput"].message
    crashes = dict.fromkeys(["NeedsOptionalInput", "NeedsOptionalOutput", "TrustsShapes"], "SIGSEGV")
    endings = {**dict.fromkeys(USUAL_FAULTS, "AssertionError"), **crashes, "CrashesOnEmpty": "SIGFPE"}
    assert_scripts_end(tmp_path, by_op, endings)


@pytest.mark.slow
def test_other_mistakes(tmp_path):
    report = ortintrospect.verify(only(scanned("faulty_kernels.cc"), *OTHER_FAULTS), run=True)
    without_a_run = ("AddOffset", "absent-attribute-uninitialised", "warning")
    assert found(report) == sorted([*expected(OTHER_FAULTS), without_a_run])
    by_op = {finding.op.removeprefix("cases::"): finding for finding in report.findings}
    assert 'mode="gelu"' in by_op["Activation"].message
    assert "faulty_kernels.cc:" in by_op["Activation"].message  # It calls a null pointer.
    assert "int32" in by_op["Divide"].message
    assert "No input that was tried works." in by_op["AlwaysCrashes"].message
    asserting = dict.fromkeys(
        ["Mean", "ElementCount", "Noise", "MakesNoOutput", "SignCode"], "AssertionError"
    )
    assert_scripts_end(tmp_path, by_op, {**asserting, "Difference": "SIGSEGV", "ReluWithMask": "SIGSEGV"})


@pytest.mark.runtime
@pytest.mark.slow
def test_a_leak_that_leaves_us_no_memory_is_reported_and_ends_nothing():
    library = only(scanned("faulty_kernels.cc"), "LeaksAllThatIsLeft", "LeaksNearlyAll", "Take")
    report = ortintrospect.verify(library, run=True)
    # With no memory at all, some releases of ORT crash before we can look at what the kernel keeps.
    assert set(found(report)) - {("LeaksAllThatIsLeft", "memory-grows", "warning")} == {
        ("LeaksAllThatIsLeft", "kernel-not-run", "warning"),
        ("LeaksNearlyAll", "kernel-not-run", "warning"),
        ("LeaksNearlyAll", "memory-grows", "warning"),
        ("Take", "input-changed", "error"),
    }
    leaks = [each for each in report.findings if "Leaks" in each.op]
    assert all(each.severity == "warning" and "our cap" in each.message for each in leaks)


@pytest.mark.runtime
@pytest.mark.slow
def test_sound_kernels_get_no_finding_and_leave_nothing(tmp_path):
    folders = {name: tmp_path / name for name in ("current", "temporary")}
    for folder in folders.values():
        folder.mkdir()
    environment = {**os.environ, "TMPDIR": str(folders["temporary"])}
    library = kernels.path("sound_kernels.cc")
    waivers = ["--waive", "kernel-not-run:SoundFussy", "--waive", "kernel-not-run:SoundGreedy"]
    done = run_cli(
        "verify", library, "--run", "--strict", "--json", *waivers, cwd=folders["current"], env=environment
    )
    report = json.loads(done.stdout)
    assert [finding for finding in report["findings"] if finding["severity"] != "note"] == []
    assert done.returncode == 0 and len(report["waived"]) == 2
    assert [list(folder.iterdir()) for folder in folders.values()] == [[], []]

    gaps = [line.partition(": running ")[2] for line in report["not_checked"] if ": running " in line]
    reasons = dict(gap.split(": ", 1) for gap in gaps)
    assert sorted(reasons) == ["SoundElsewhere", "SoundFussy", "SoundGreedy"]
    assert reasons["SoundElsewhere"].endswith("has no DmlExecutionProvider")
    assert "cap on memory" in reasons["SoundGreedy"]
    assert "--example" in reasons["SoundFussy"]
    assert "ran 22 of 25 kernels" in report["checked"][-1]


def test_without_the_flag_nothing_runs_and_the_report_says_so():
    report = ortintrospect.verify(scanned(), strict=True)
    assert report.ok
    assert report.not_checked == ("librun.so: running its kernels: none ran, for that needs --run",)


def test_a_manifest_cannot_be_run(tmp_path):
    ortintrospect.save_manifest(scanned(), tmp_path / "ops.json")
    report = ortintrospect.verify(tmp_path / "ops.json", run=True)
    assert "librun.so: running its kernels: it is given as a manifest" in report.not_checked
    assert [(each.rule, each.severity) for each in report.findings] == [
        ("kernel-not-run", "warning"),
        ("no-kernel-ran", "error"),
    ]


def test_a_kernel_that_did_not_run_is_a_warning_and_the_last_line_counts_it():
    library = only(scanned("sound_kernels.cc"), "SoundFussy", "SoundElsewhere", "SoundAligned")
    report = ortintrospect.verify(library, run=True)
    assert [each for each in found(report) if each[2] != "note"] == [
        ("SoundFussy", "kernel-not-run", "warning")
    ]
    assert report.ok and str(report).endswith("; 2 of 3 kernels did not run")
    assert (report.to_json()["kernels_run"], report.to_json()["kernels_not_run"]) == (1, 2)


def test_it_is_an_error_if_no_kernel_ran_whatever_is_accepted():
    library = only(scanned("sound_kernels.cc"), "SoundElsewhere")
    report = ortintrospect.verify(library, run=True)
    assert [finding.rule for finding in report.failing] == ["no-kernel-ran"]
    assert not ortintrospect.verify(library, run=True, waive="kernel-not-run", baseline=report)


def test_the_text_shows_needed_optional_values_once_and_json_for_each_op():
    report = ortintrospect.verify(only(scanned(), "NeedsOptionalInput", "NeedsOptionalOutput"), run=True)
    assert report.ok and len(report.to_json()["findings"]) == 2
    assert str(report).count("[optional-is-needed]") == 1
    assert report.text(verbose=True).count("[optional-is-needed]") == 2
    assert "lite API" not in str(report)  # These ops have required values too.


@pytest.mark.slow
def test_the_seed_chooses_the_inputs():
    library = only(scanned(), "ChangesInput")
    first, again, other = (ortintrospect.verify(library, run=True, seed=seed).findings for seed in (1, 1, 2))
    assert first == again
    assert first[0].reproduction != other[0].reproduction


def test_a_stripped_library_gets_an_offset_and_no_wrong_name():
    library = only(
        scanned("run.cc", "-s", "-fvisibility-inlines-hidden", "-Wl,--exclude-libs,ALL"), "NeedsOptionalInput"
    )
    (finding,) = ortintrospect.verify(library, run=True).findings
    assert " in librun.so+0x" in finding.message


@pytest.mark.slow
def test_ctrl_c_ends_a_run_that_hangs():
    code = f"""
import dataclasses, os, signal, threading, ortintrospect
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
library = ortintrospect.scan({str(kernels.path("faulty_kernels.cc"))!r}, probe=False)
threading.Timer(4, lambda: os.kill(os.getpid(), signal.SIGINT)).start()
ortintrospect.verify(dataclasses.replace(library, ops=(library["NewtonSqrt"],)), run=True, timeout=3000)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.stderr.splitlines()[-1].startswith("ortintrospect.findings.RunInterrupted: interrupted: ")


def test_running_needs_a_runtime(monkeypatch):
    library = scanned()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ortintrospect.MissingRuntimeError, match="Running kernels needs"):
        ortintrospect.verify(library, run=True)


def test_every_rule_has_a_kernel_that_trips_it():
    elsewhere = {
        *("sanitizer-report", "call-refused"),  # in test_sanitizers.py and test_examples.py
        *("wrong-in-place", "output-not-text"),  # in test_watching.py
        *("memory-runs-away", "races-within-call", "depends-on-other-nodes"),  # in test_mutants.py
        *("kernel-not-run", "no-kernel-ran"),
        "kernels-disagree",  # in tests/results
    }
    assert {*USUAL_FAULTS.values(), *OTHER_FAULTS.values(), *elsewhere} == {rule.id for rule in RULES}


def test_a_call_that_writes_out_of_bounds_is_not_run_without_a_fence(monkeypatch):
    in_threads = []
    monkeypatch.setattr(
        repeated_runs, "check_threads", lambda _, calls, *__: in_threads.append(calls[0].op.name)
    )
    report = ortintrospect.verify(kernels.only(kernels.scanned(), "WritesPastEnd", "SoundScale"), run=True)
    assert kernels.found(report) == [("WritesPastEnd", "writes-out-of-bounds", "error")]
    assert set(in_threads) == {"SoundScale"}


def test_no_kernel_of_a_library_that_cannot_be_scanned_has_run(tmp_path):
    (tmp_path / "libempty.so").write_bytes(b"")
    report = ortintrospect.verify(tmp_path / "libempty.so", run=True, waive="not-a-library")
    assert [finding.rule for finding in report.failing] == ["no-kernel-ran"]
