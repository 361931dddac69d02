"""The OrtApi functions that kernels call as they run: those that a release lacks, or crashes in."""

import numpy as np
import onnx
import pytest

import ortintrospect
from support import kernels
from support.runtime import RELEASE

SCRATCH = "KernelContext_GetScratchBuffer"
ORTS_FAULT = f"ONNX Runtime itself crashes in {SCRATCH}, which is fixed in 1.23"
CALLERS = ("CopiesBytes", "EndsWithCall", "UsesGivenTable")  # of GetTensorSizeInBytes

pytestmark = pytest.mark.runtime
has_size_in_bytes = pytest.mark.skipif(RELEASE < 23, reason="GetTensorSizeInBytes came with 1.23")
has_scratch = pytest.mark.skipif(RELEASE < 18, reason=f"{SCRATCH} came with 1.18")
crashes_in_scratch = pytest.mark.skipif(not 18 <= RELEASE < 23, reason=f"{SCRATCH} does not crash here")


def library(*names, guard=None):
    flags = [f"-DGUARD={guard}"] if guard else []
    return kernels.only(kernels.scanned("api_calls.cc", "-O2", *flags), *names)


def on_releases(report):
    return [line for line in report.checked if "every ONNX Runtime release" in line or "at least" in line]


def on_calls(report):
    return [each for each in report.skipped_checks if each.check.name == "API_CALLS"]


def check_run(op, folder):
    path = folder / "model.onnx"
    onnx.save(kernels.model(f"(float[3] x) => (float[3] y) {{ y = cases.{op}(x) }}"), path)
    return ortintrospect.check(path, [library(op)], run=True, inputs={"x": np.ones(3, np.float32)})


@has_size_in_bytes
def test_a_call_that_the_release_lacks_fails_for_the_ops_that_make_it():
    report = ortintrospect.verify(library("Plain", *CALLERS), run=True, runtime="1.17")
    assert kernels.found(report) == [(name, "runtime-too-old", "error") for name in CALLERS]
    assert all("GetTensorSizeInBytes, which came with 1.23" in each.message for each in report.findings)
    assert on_calls(report) == []


@has_size_in_bytes
@pytest.mark.parametrize("runtime", [None, "1.23"])
def test_a_call_raises_the_oldest_release(runtime):
    report = ortintrospect.verify(library("CopiesBytes"), run=True, runtime=runtime)
    (line,) = on_releases(report)
    assert "needs at least ONNX Runtime 1.23, for CopiesBytes calls GetTensorSizeInBytes" in line
    assert (report.findings, on_calls(report)) == ((), [])


def test_the_calls_of_ort_itself_do_not_count():
    plain = library("Plain")
    report = ortintrospect.verify(plain, run=True, runtime="1.17")
    assert (report.findings, on_calls(report)) == ((), [])
    assert on_releases(report) == on_releases(ortintrospect.verify(plain))


def test_calls_are_not_checked_without_a_run():
    assert on_calls(ortintrospect.verify(library("CopiesBytes"))) == []
    (skipped,) = on_calls(ortintrospect.verify(library("CopiesBytes"), runtime="1.17"))
    assert "whether 1.17 has the functions that kernels call" in str(skipped)


@has_size_in_bytes
@pytest.mark.slow
@pytest.mark.parametrize("guard", ["atoi(base->GetVersionString()+2)>=23", "base->GetApi(23)"])
def test_a_library_that_asks_for_the_release_first_does_not_fail(guard):
    report = ortintrospect.verify(library("CopiesBytes", guard=guard), run=True, runtime="1.17")
    (skipped,) = on_calls(report)
    assert (report.findings, skipped.ops) == ((), ("cases::CopiesBytes",))
    assert "GetTensorSizeInBytes" in str(skipped)


@has_size_in_bytes
@pytest.mark.slow
def test_asking_for_too_old_a_version_is_no_guard():
    report = ortintrospect.verify(library("CopiesBytes", guard="base->GetApi(20)"), run=True, runtime="1.17")
    assert kernels.found(report) == [("CopiesBytes", "runtime-too-old", "error")]


@has_scratch
def test_a_scratch_buffer_needs_the_release_that_does_not_crash():
    report = ortintrospect.verify(library("UsesScratch"), run=True, runtime="1.20")
    (finding,) = (each for each in report.findings if each.rule == "runtime-too-old")
    assert f"{SCRATCH}, in which ONNX Runtime itself crashes before 1.23" in finding.message


@has_scratch
@pytest.mark.parametrize("op", ["UsesScratch", "UsesScratchIfLarge"])
def test_a_kernel_is_not_blamed_for_a_crash_of_ort(op):
    sound = library(op)
    reports = ortintrospect.verify(sound, run=True), ortintrospect.opcheck(sound, op, np.ones(3, np.float32))
    for report in reports:
        assert "kernel-crashes" not in [finding.rule for finding in report.findings]
        assert (ORTS_FAULT in report.text()) == (RELEASE < 23)


@crashes_in_scratch
def test_check_says_whose_fault_the_crash_is(tmp_path):
    (finding,) = check_run("UsesScratch", tmp_path).findings
    assert (finding.rule, finding.severity) == ("run-fails", "error")
    assert ORTS_FAULT in finding.message
    assert "Use ONNX Runtime 1.23" in finding.remedy


@has_scratch
@pytest.mark.slow
@pytest.mark.parametrize("op", ["GivesNoMemoryInfo", "GivesWildMemoryInfo", "GivesNullValue"])
def test_a_kernel_is_blamed_for_its_own_crash_inside_ort(op, tmp_path):
    verified, checked = ortintrospect.verify(library(op), run=True), check_run(op, tmp_path)
    assert "kernel-crashes" in [finding.rule for finding in verified.findings]
    assert [finding.rule for finding in checked.findings] == ["run-fails"]
    assert ORTS_FAULT not in verified.text() + checked.text()
