"""What the user's own examples and calls add: real values, and faults that are known to matter."""

import dataclasses

import numpy as np
import pytest

import ortintrospect
from ortintrospect import InputError, opcheck
from support import kernels
from support.kernels import found, model, only, scanned

X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


@pytest.mark.runtime
def test_an_example_supplies_attributes_shapes_and_constants():
    example = model("""(float[7, 11, 13] x) => (float[7, 11, 13] y) <int64[1] code = {31337}> {
        positive = Relu (x)
        y = cases.SoundFussy <key = 90210> (positive, code)
    }""")
    report = ortintrospect.verify(only(scanned("sound_kernels.cc"), "SoundFussy"), run=True, examples=example)
    assert not report.findings
    assert "ran 1 of 1 kernel" in report.checked[-1]


ON_SAMPLE = "It also shows on the call or example that you gave."


@pytest.mark.parametrize(("shape", "is_the_examples"), [("N, 3", True), ("N, C", False), ("N", False)])
def test_a_fault_is_an_examples_own_unless_its_shape_is_made_up(shape, is_the_examples):
    example = model(f"(float[{shape}] x) => (float[{shape}] y) {{ y = cases.WritesPastEnd (x) }}")
    report = ortintrospect.verify(only(scanned(), "WritesPastEnd"), run=True, examples=example)
    assert found(report) == [("WritesPastEnd", "writes-out-of-bounds", "error")]
    assert (ON_SAMPLE in report.findings[0].message) == is_the_examples


@pytest.mark.slow
def test_made_up_indices_are_not_said_to_be_the_examples():
    example = model(
        "(float[1, 4] table, int64[3] ids) => (float[3, 4] y) { y = cases.Embedding (table, ids) }"
    )
    report = ortintrospect.verify(only(scanned("faulty_kernels.cc"), "Embedding"), run=True, examples=example)
    assert found(report) == [("Embedding", "reads-out-of-bounds", "error")]
    assert ON_SAMPLE not in report.findings[0].message and not report.findings[0].input_looks_valid


@pytest.mark.parametrize(
    ("op", "inputs", "rule", "severity", "is_the_calls"),
    [
        ("LeavesTail", [X], "output-not-written", "error", True),
        ("LeavesTail", [np.ones(8, np.float32)], "output-not-written", "error", False),
        ("TrustsShapes", [X, X[:1]], "reads-out-of-bounds", "error", True),
        ("TrustsShapes", [X, X], "reads-out-of-bounds", "error", False),
        ("NeedsOptionalInput", [X], "kernel-crashes", "error", True),
        ("SharesScratch", [X], "not-thread-safe", "error", True),
        ("KeepsState", [X], "depends-on-earlier-runs", "warning", False),
        ("SoundImage", [X], "call-refused", "error", False),
    ],
)
def test_opcheck_tells_the_call_from_its_variations(op, inputs, rule, severity, is_the_calls):
    report = opcheck(scanned(), op, *inputs)
    assert found(report) == [(op, rule, severity)]
    assert bool(report) == (severity == "warning")
    assert (ON_SAMPLE in report.findings[0].message) == is_the_calls


def test_a_kernel_that_is_seldom_random_is_not_taken_for_a_race():
    report = opcheck(scanned("faulty_kernels.cc"), "SeldomRandom", X)
    assert report and {finding.rule for finding in report.findings} <= {
        "result-varies",
        "depends-on-earlier-runs",
    }


def test_opcheck_of_a_sound_call():
    report = opcheck(kernels.path(), "SoundScale", [[1, 2]], alpha=3, _strict=True)
    assert report and not report.findings and not report.not_checked
    assert "cases::SoundScale on (float[1, 2] = [1, 2], alpha=3.0)" in report.checked[0]


@pytest.mark.runtime
def test_opcheck_makes_a_constant_of_an_input_that_must_be_one():
    table = np.arange(256, dtype=np.uint8)
    report = opcheck(scanned("sound_kernels.cc"), "SoundConstantTable", table[:3], table)
    assert report.checked and not report.findings


def test_an_input_that_is_declared_as_aliased_may_change():
    op = scanned()["ChangesInput"]
    aliased = dataclasses.replace(op, kernels=(dataclasses.replace(op.kernels[0], aliases=((0, 0),)),))
    assert not opcheck(dataclasses.replace(scanned(), ops=(aliased,)), "ChangesInput", X).findings


def test_opcheck_leaves_the_users_array_alone_and_takes_waivers():
    x = X.copy()
    report = opcheck(scanned(), "ChangesInput", x, _waive="input-changed")
    assert report and len(report.waived) == 1
    assert (x == X).all()


def test_opcheck_refuses_what_cannot_run(tmp_path):
    with pytest.raises(InputError, match=r"has no CPUExecutionProvider kernel for \(int64\)"):
        opcheck(scanned(), "SoundNan", np.arange(3))
    for odd in ([[1], [1, 2]], [None], [b"\xff"]):
        with pytest.raises(InputError, match="An input"):
            opcheck(scanned(), "SoundNan", odd)
    ortintrospect.save_manifest(scanned(), tmp_path / "ops.json")
    with pytest.raises(InputError, match="is given as a manifest"):
        opcheck(tmp_path / "ops.json", "SoundNan", X)
