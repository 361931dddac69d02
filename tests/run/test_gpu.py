"""CUDA kernels on a real GPU. These tests need one, with onnxruntime-gpu and nvcc."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import ortintrospect
from support import kernels, models, scans
from support.building import build_cuda
from support.cases import CUDA

pytestmark = pytest.mark.skipif(
    not (
        Path("/dev/nvidiactl").exists()
        and CUDA in onnxruntime.get_available_providers()
        and shutil.which("nvcc")
    ),
    reason="needs a GPU, onnxruntime-gpu and nvcc",
)

ILLEGAL_ACCESS = "crashes on the GPU with CUDA error 7"  # 700 or 717, by the address
# An op, a rule that it trips, and words of that finding.
FAULTS = [
    ("IgnoresSign", "kernels-disagree", "CPU"),
    ("OneBlockOnly", "output-not-written", "unwritten"),
    ("TrustsIndex", "kernel-crashes", ILLEGAL_ACCESS),
    ("HidesFault", "kernel-crashes", ILLEGAL_ACCESS),
    ("WritesToNull", "kernel-crashes", ILLEGAL_ACCESS),
    ("WritesPastEnd", "writes-out-of-bounds", "writes outside output 0"),
    ("ReadsPastEnd", "reads-out-of-bounds", "from the memory outside an input"),
    ("ReadsIndexPastEnd", "kernel-crashes", ILLEGAL_ACCESS),
    ("LeavesTail", "output-not-written", "unwritten"),
    ("NeverZeroes", "uninitialised-result", "output 0"),
    ("ChangesInput", "input-changed", "changes input 0"),
    ("ReadsOnHost", "kernel-crashes", "SIGSEGV"),
]


@pytest.fixture
def library():
    return scans.scan(build_cuda("cuda_kernels.cu", "-g", "-arch=native"))


def model_with(folder, op):
    text = (
        f"(float[n, 4] x) => (float[n, 4] y) {{ a = Abs(x) b = cases.{op}(a) c = Hardmax(b) y = Add(b, c) }}"
    )
    return models.save(folder, kernels.model(text))


@pytest.mark.parametrize("op", ["Scale", "Tf32", "Sum", "ChecksIndex", "RefusesEmpty", "OwnsMemory"])
def test_a_sound_kernel_runs_without_a_finding(library, op):
    report = ortintrospect.verify(kernels.only(library, op), run=True)
    assert not report.findings and report.kernels_run == len(library[op].kernels), report
    assert not any("bounds" in line for line in report.not_checked)


@pytest.mark.parametrize(("op", "rule", "words"), FAULTS, ids=[op for op, _, _ in FAULTS])
def test_a_fault_is_named_and_its_script_shows_it(library, op, rule, words):
    report = ortintrospect.verify(kernels.only(library, op), run=True)
    finding = next((each for each in report.findings if each.rule == rule), None)
    assert finding and words in finding.message, report
    done = subprocess.run([sys.executable, "-c", finding.reproduction], capture_output=True, text=True)
    assert done.returncode < 0 or "AssertionError" in done.stderr or "failure 7" in done.stderr, done.stderr


def test_a_library_may_start_cuda_as_it_loads():
    path = build_cuda("cuda_kernels.cu", "-arch=native", "-DSTARTS_AT_LOAD")
    report = ortintrospect.verify(path, op="Scale", run=True)
    assert not report.findings and report.kernels_run == 2, report


def test_a_call_after_a_fault_starts_afresh(library):
    x = np.ones(3, np.float32)
    with ortintrospect.load_ops(library, isolated=True) as ops:
        with pytest.raises(ortintrospect.CrashError, match="CUDA error 700"):
            ops.WritesToNull(x)
        assert ops.OwnsMemory(x).tolist() == [6, 6, 6]


def test_placement_puts_the_op_on_the_gpu(library, tmp_path):
    found = ortintrospect.placement(model_with(tmp_path, "Scale"), "cuda", library)
    providers = {node.op_type: node.provider for node in found.nodes}
    assert (providers["Scale"], providers["Hardmax"]) == (CUDA, "CPUExecutionProvider")


@pytest.mark.parametrize(
    ("op", "rules"),
    [("Scale", []), ("IgnoresSign", ["provider-changes-result"]), ("WritesToNull", ["run-fails"])],
)
def test_check_compares_the_gpu_with_the_cpu(library, tmp_path, op, rules):
    report = ortintrospect.check(model_with(tmp_path, op), library, providers="cuda", run=True)
    assert [(each.rule, each.op) for each in report.findings] == [(rule, f"cases::{op}") for rule in rules]
    assert rules or any(f"{CUDA} gives the results of the CPU" in line for line in report.checked), report
