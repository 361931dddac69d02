"""What running kernels finds, how much of real libraries it reaches, and what it costs."""

import sys
import time
from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime
from measuring import Row, measure, time_ratio

import ortintrospect
from support import kernels, real

Cells = tuple[str, str, str, bool]

SECONDS = 5  # for each count of calls


def table() -> list[Cells]:
    """Each row's subject, result, target, and whether that is met."""
    return [*_faults(), *_real_libraries(), *_cost(), _calls_per_second()]


def _faults() -> Iterator[Cells]:
    findings = {(op, rule) for op, rule, _ in kernels.found(ortintrospect.verify(kernels.path(), run=True))}
    faults = set(kernels.USUAL_FAULTS.items())
    found = len(findings & faults)
    yield "faults found in run.cc", f"{found} of {len(faults)}", "all", found == len(faults)
    false = len(findings - faults) + len(
        ortintrospect.verify(kernels.path("look_guilty.cc"), run=True).findings
    )
    yield "false alarms in run.cc and look_guilty.cc", str(false), "0", not false


def _real_libraries() -> Iterator[Cells]:
    for name, least in (("onnxruntime-extensions", 45), ("mmdeploy", 4)):
        ops = ortintrospect.scan(real.library(name), run=True).ops
        working = len({op.name for op in ops if any(kernel.working_call for kernel in op.kernels)})
        measured = f"{working} of {len({op.name for op in ops})}"
        yield f"ops with a working call, {name}", measured, str(least), working >= least
        figures = {each.kernel: each for each in ortintrospect.verify(real.library(name), run=True).coverage}
        reached = sum(each.reached for each in figures.values())
        blocks = sum(each.blocks for each in figures.values())
        measured = f"{reached / blocks:.0%} ({reached:,} of {blocks:,})"
        yield f"basic blocks reached, {name}", measured, "75%", reached >= 0.75 * blocks


def _cost() -> Iterator[Cells]:
    verify = [sys.executable, "-m", "ortintrospect", "verify", "onnxruntime_extensions"]
    # The library has faults, so with --run the status is 1.
    running, static = measure([*verify, "--run"], verify, rounds=5, statuses=(0, 1))
    yield time_ratio("verify --run / verify, onnxruntime-extensions", running, static, 50).cells
    yield Row("verify --run, onnxruntime-extensions, peak memory", "", running.megabytes, 2000, " MB").cells


def _calls_per_second() -> Cells:
    """Count the calls of a longer search, on all processors, beside those of a loop on one."""
    path = kernels.path("look_guilty.cc")
    reports = (ortintrospect.verify(path, op="CheckedAxis", run=True, for_=each) for each in (None, SECONDS))
    usual, longer = (report.coverage[0].calls for report in reports)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(path))
    model: onnx.ModelProto = kernels.model("(float[2, 3] x) => (float[1] y) { y = cases.CheckedAxis(x) }")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds, bare, end = {"x": np.ones((2, 3), np.float32)}, 0, time.monotonic() + SECONDS
    while time.monotonic() < end:
        session.run(None, feeds)
        bare += 1
    measured = f"{(longer - usual) // SECONDS:,} / {bare // SECONDS:,}"
    return "calls a second: verify --for / a bare loop of session.run", measured, "none", True
