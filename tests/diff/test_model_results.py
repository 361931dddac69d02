"""`diff --model` runs the model with both builds, and names the first node that differs."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import ortintrospect
from support import cases, kernels, models, real, scans
from support.cli import run_cli

pytestmark = pytest.mark.runtime

MATRIX = "(float[N, M] x) => (float[?, ?] y)"


def builds():
    return scans.scanned("two_builds.cc"), scans.scanned("two_builds.cc", "NEW")


def diff(body, signature=MATRIX, **options):
    return ortintrospect.diff(*builds(), model=kernels.model(f"{signature} {{ {body} }}"), **options)


def shown(report):
    return [(each.rule, each.severity, each.nodes) for each in report.findings]


@pytest.mark.parametrize(
    ("op", "rule", "severity"),
    [
        ("DropsNan", "result-changed", "warning"),
        ("CrashesOnNegatives", "call-now-fails", "error"),
        ("NeverLoads", "call-now-fails", "error"),
        ("SoundOtherSentinel", "default-changed", "warning"),
        ("SoundOtherSentinel <limit = 0>", "result-changed", "error"),
    ],
)
def test_what_has_become_of_a_node(op, rule, severity):
    report = diff(f"a = Neg (x) b = cases.{op} (a) y = Neg (b)")
    assert shown(report) == [(rule, severity, ("#1 (b)",))]
    assert report.findings[0].op == f"cases::{op.split()[0]}"


@pytest.mark.slow
def test_a_change_is_found_after_a_node_that_rounds_and_beside_a_random_one():
    body = "a = cases.SoundCancellingSum (x) b = Add (a, x) y = cases.Scaled (b) z = cases.SoundRandom (x)"
    report = diff(body, "(float[3, 37] x) => (float[3, 37] z, float[3, 37] y)")
    assert shown(report) == [("result-changed", "error", ("#2 (y)",))]
    assert "y moves in 111 of 111 elements, by up to" in report.findings[0].message
    assert report.not_checked[-1].startswith("the results for z: the old build does not repeat")


def test_a_sign_that_rounding_flips_is_no_finding():
    report = diff("a = cases.SoundCancellingSum (x) y = Sign (a)", "(float[3, 37] x) => (float[1] y)")
    assert not report.findings and report.checked[-1].startswith("the results of model")


@pytest.mark.slow
def test_a_default_stays_an_error_unless_runs_clear_it():
    assert [each.severity for each in diff("y = cases.OtherGain (x)").findings] == ["error", "error"]
    static = diff("y = cases.SoundOtherSentinel (x)", static=True)
    assert not static.ok and static.not_checked == ("the results: --static runs no kernel",)


def test_a_check_of_what_was_read_out_of_bounds_is_no_break():
    report = diff("y = cases.SoundNowChecks (x)", "(float[4] x) => (float[1] y)", inputs={"x": [1, 2, 3, 4]})
    assert not report.findings and "memory fault in node #0 (y)" in report.not_checked[-1]


def test_a_model_that_the_old_build_does_not_run():
    report = diff("y = cases.SoundNowRuns (x)", dims={"N": 5})
    assert shown(report) == [("call-now-works", "note", ())]
    assert "no made-up input fits (try --input). On (x: float[5, 37])" in report.not_checked[-1]


def test_a_text_of_the_users_is_private():
    report = diff("y = cases.RefusesText (x)", "(string[1] x) => (string[1] y)", inputs={"x": "swordfish"})
    assert "cannot take <private>" in report.findings[0].message
    assert "swordfish" not in json.dumps(report.to_json())


@pytest.mark.slow
def test_the_command_and_its_script(tmp_path):
    onnx.save(kernels.model(f"{MATRIX} {{ a = cases.Scaled (x) y = Neg (a) }}"), tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", x=np.full((1, 2), 1234.5, np.float32))
    command = "diff", *(each.path for each in builds()), "--no-probe", "--model", "model.onnx"
    done = run_cli(*command, "--input", "inputs.npz", "--json", cwd=tmp_path)
    (finding,) = json.loads(done.stdout)["findings"]
    assert done.returncode == 1 and "1234" not in done.stdout and "2469" not in finding["message"]
    script = subprocess.run([sys.executable, "-c", finding["reproduction"]], capture_output=True, text=True)
    assert "AssertionError" in script.stderr and "-2469." in script.stderr
    assert run_cli(*command, "--input", "inputs.npz", "--rtol", "0.01", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("options", [{"model": None}, {"static": True}])
def test_inputs_that_would_not_be_used(options):
    options = {"model": kernels.model(f"{MATRIX} {{ y = cases.Scaled (x) }}"), **options}
    with pytest.raises(ortintrospect.InputError, match="--input"):
        ortintrospect.diff(*builds(), dims={"N": 1}, **options)


@pytest.mark.slow
def test_two_releases_of_a_real_library():
    old = scans.scan(real.wheel("onnxruntime-extensions==0.12.0"))
    new = scans.scan(real.library("onnxruntime-extensions"))

    def breaks(text):
        found = ortintrospect.diff(old, new, model=kernels.model(text)).findings
        return [(each.rule, each.severity) for each in found if each.severity != "note"]

    audio = "(uint8[1, n] x) => (float[?, ?] y) {{ y = ai.onnx.contrib.AudioDecoder {} (x) }}"
    assert breaks(audio.format("")) == [("default-changed", "warning")]
    assert breaks(audio.format("<downsampling_rate = 0>")) == [("result-changed", "error")]
    words = "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "hello", "мир"])
    tokenizer = f'y, t, m = ai.onnx.contrib.BertTokenizer <vocab_file = "{words}"> (x)'
    assert breaks(f"(string[n] x) => (int64[?] y) {{ {tokenizer} }}") == [("result-changed", "error")]


def test_the_kernels_of_other_providers_are_listed_as_not_compared():
    library = cases.library("cpu_cuda")
    model = models.parse("g (float[1] x) => (float[1] y) { y = test.ops.Foo(x) }")
    report = ortintrospect.diff(library, library, model=model)
    assert "the results of test.ops::Foo on CUDAExecutionProvider" in str(report.not_checked)
