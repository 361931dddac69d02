"""Kernels are held against a reference in Python, or else against each other."""

import time
from pathlib import Path

import numpy as np
import pytest

import ortintrospect
from support import scripted
from support.building import example_library
from support.cli import run_cli
from support.kernels import assert_scripts_end, found
from support.results import new, old

REFERENCES = Path(__file__).parents[1] / "data/references.py"
WRONG = ("Everywhere", "InTheTail", "ForNegatives", "InOneMode", "OtherShape", "SmallBesideLarge", "Square")
WRONG += ("AwayFromDefault",)  # Its reference is an OpRun.
SOUND = ("SoundOtherOrder", "SoundCancellingSum", "SoundGelu", "SoundOtherSentinel")
X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


@pytest.mark.slow
def test_each_wrong_kernel_is_named(tmp_path):
    report = ortintrospect.verify(new(*WRONG, *SOUND, "OnlyOnNan", "OnTies"), reference=REFERENCES)
    errors = [(op, "wrong-result", "error") for op in WRONG]
    assert found(report) == sorted([*errors, ("OnlyOnNan", "wrong-result", "warning")])
    assert "calls of SoundGelu: the reference raises, first with ValueError" in str(report.not_checked)
    assert "the results of OnTies: there is no reference" in str(report.not_checked)
    by_op = {finding.op.removeprefix("cases::"): finding for finding in report.findings}
    assert_scripts_end(tmp_path, by_op, dict.fromkeys(["InOneMode", "OtherShape"], "AssertionError"))


@pytest.mark.slow
def test_the_right_build_passes():
    assert not ortintrospect.verify(old(*WRONG, *SOUND, "OnlyOnNan"), reference=REFERENCES).findings


@pytest.mark.runtime
def test_overloads_must_agree_but_for_flips():
    report = ortintrospect.verify(new("Square", "SoundFlips"), run=True)
    assert found(report) == [("Square", "kernels-disagree", "warning")]
    assert "the results of Square(float), SoundFlips(float) against another kernel" in str(report)


def test_a_secret_of_the_environment_is_not_quoted(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", secret := "hunter2-b81f-77")

    def reference(x):
        assert x.size > 1, secret
        return np.full(x.shape, secret, object)

    report = ortintrospect.opcheck(old(), "InOtherScripts", ["a", "b"], _reference=reference)
    assert not report.ok and secret not in str(report.to_json())


def test_opcheck_takes_any_function():
    factor = 2.01
    assert ortintrospect.opcheck(new(), "Everywhere", X, _reference=lambda x: x * factor, _strict=True)
    (finding,) = ortintrospect.opcheck(new(), "Everywhere", X, _reference=lambda x: x * 2).findings
    assert (finding.rule, finding.severity) == ("wrong-result", "error")
    with pytest.raises(ortintrospect.InputError, match="Give a function"):
        ortintrospect.opcheck(new(), "Everywhere", X, _reference="references.py")


def test_a_reference_in_doubles_may_round_otherwise_near_a_tie_but_not_at_one():
    def quantise(x, scale=0.2):
        return np.rint(x.astype(np.float64) / scale)

    def to_even(x):
        return np.rint(x.astype(np.float64) + 128) - 128

    assert ortintrospect.opcheck(old(), "SoundQuantiser", X, _reference=quantise, _strict=True)
    assert ortintrospect.opcheck(old(), "OnTies", X, _reference=to_even, _strict=True)
    assert not ortintrospect.opcheck(new(), "OnTies", X, _reference=to_even)
    assert not ortintrospect.opcheck(new(), "OnTies", X, _reference=lambda x: np.rint(x.astype(np.float32)))


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda: 0, "fix: Have the reference take the inputs in order"),
        (lambda x: x.misspelt, "has no attribute 'misspelt'.\n  fix: Call the reference"),
        (lambda x: time.sleep(30), "passes the timeout"),
    ],
)
def test_a_reference_that_is_of_no_use_is_a_warning(reference, words):
    (finding,) = ortintrospect.opcheck(old(), "Everywhere", X, _reference=reference, _timeout=2).findings
    assert (finding.rule, finding.severity) == (
        "reference-not-compared",
        "warning",
    ) and words in str(finding)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (None, "is no file"),
        ("def Foo(:", "does not import: SyntaxError"),
        ("import nowhere", "does not import: ModuleNotFoundError"),
        ("raise SystemExit", "does not import: SystemExit"),
        ("while True: pass", "does not import within 2 seconds"),
        ("print('noise')\ndef foo(x): return x", "no function or class for any op"),
    ],
)
def test_a_bad_reference_file(code, words, tmp_path):
    if code is not None:
        (tmp_path / "ref.py").write_text(code)
    done = run_cli("verify", example_library(), "--reference", tmp_path / "ref.py", "--timeout", 2)
    assert (done.returncode, done.stdout) == (2, "") and words in " ".join(done.stderr.split())


@pytest.mark.parametrize(("writes", "rules"), [(42, []), (7, ["kernels-disagree"])])
def test_another_providers_kernel_is_held_against_the_cpus(writes, rules):
    other = scripted.op(provider="AzureExecutionProvider", writes=writes)  # The usual wheels have that one.
    report = ortintrospect.verify(scripted.make(scripted.domain(other, scripted.op())), run=True)
    assert [each.rule for each in report.findings] == rules and report.kernels_run == 2
    assert all("the kernel for the CPU gives" in each.message for each in report.findings)
    assert any("the bounds of some tensors of Foo(float Azure)" in line for line in report.not_checked)
