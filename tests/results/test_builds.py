"""`diff` names each op that computes something else in a new build, and none that only rounds otherwise."""

import shutil

import pytest

import ortintrospect
from support import real, scans
from support.building import build
from support.cli import run_cli
from support.kernels import assert_scripts_end, found, scanned
from support.results import new, old

# For each op: the rule, the severity, and words of the message.
CHANGES = {
    "Everywhere": ("result-changed", "error", "output 0 is float[1, 1]"),
    "InTheTail": ("result-changed", "error", "1 of 17 elements, and most at [0, 16]"),
    "ForNegatives": ("result-changed", "error", "[-7]), output 0 is int64[1, 1] = [-3], where the old build"),
    "Past32Bits": ("result-changed", "error", "9007199254740993"),
    "OnTies": ("result-changed", "error", "[0.5]"),
    "OnLargeValues": ("result-changed", "error", "[nan], where the old build gives [1.0]"),
    "MaxStartsAtZero": ("result-changed", "error", "is float[1] = [0.0], where"),
    "MaxStartsFarBelow": ("result-changed", "error", "output 0 is float[1] = [-1"),
    "OtherClip": ("result-changed", "error", "where the old build gives [10.0]"),
    "OnOneByte": ("result-changed", "error", "[173]"),
    "OnLongText": ("result-changed", "error", "[2048.0]"),
    "OnlyOnNan": ("result-changed", "warning", "On (float[1, 1] = [nan])"),
    "OtherEpsilon": ("result-changed", "error", "output 0"),
    "TinyEverywhere": ("result-changed", "error", "e-10"),
    "SmallBesideLarge": ("result-changed", "error", "most at [1]"),
    "InOtherScripts": ("result-changed", "error", "HELLO"),
    "OtherShape": ("result-changed", "error", "where the old build gives float[1, 1]"),
    "WrongStride": ("result-changed", "error", "output 0"),
    "OnlyInTiles": ("result-changed", "error", "output 0"),
    "TwoFlags": ("result-changed", "error", "negates=1, doubles=1"),
    "ShorterText": ("default-changed", "error", "too long"),
    "InOneMode": ("result-changed", "error", 'mode="floor"'),
    "AwayFromDefault": ("result-changed", "error", "alpha=1.75"),
    "Square": ("result-changed", "error", "double[1, 1]"),
    "NowRefusesRank3": ("call-now-fails", "error", "rank 3 is not supported"),
    "NowStrays": ("call-now-fails", "error", "reads past the end of input 0"),
    "RaisedLimit": ("default-changed", "error", "With most=2048, the results are the old ones."),
    "UnseenDefault": ("default-changed", "warning", "may be unable to tell"),
    "SoundOtherSentinel": ("default-changed", "note", "they do not"),
    "SoundNowTakesEmpty": ("call-now-works", "note", "float[1, 0]"),
}


@pytest.fixture(scope="module")
def report():
    return ortintrospect.diff(old(), new())


@pytest.mark.runtime
def test_each_change_is_named_and_its_script_shows_it(report, tmp_path):
    assert found(report) == sorted((op, rule, severity) for op, (rule, severity, _) in CHANGES.items())
    by_op = {finding.op.removeprefix("cases::"): finding for finding in report.findings}
    assert [op for op, (*_, words) in CHANGES.items() if words not in by_op[op].message] == []
    varying = next(each.ops for each in report.skipped_checks if "does not repeat itself" in each.reason)
    assert "cases::SoundRandom" in varying and "SoundSeldomRandom" in str(report.not_checked)
    assert "SoundSeededAtLoad" in str(report.not_checked)
    asserting = dict.fromkeys(["InTheTail", "OnlyOnNan", "InOtherScripts", "OtherShape"], "AssertionError")
    assert_scripts_end(
        tmp_path, by_op, {**asserting, "NowRefusesRank3": "other error", "NowStrays": "SIGSEGV"}
    )
    assert "to reproduce" not in str(report) and "    import " in report.text(verbose=True)


def test_a_baseline_accepts_changes_with_another_seed_and_keeps_them_under_static(report):
    sides = old("Everywhere", "OnTies"), new("Everywhere", "OnTies")
    known = ortintrospect.Report(tuple(each for each in report.findings if each.op == "cases::Everywhere"))
    assert found(ortintrospect.diff(*sides, baseline=known, seed=5)) == [
        ("OnTies", "result-changed", "error")
    ]
    unrun = ortintrospect.diff(*sides, baseline=known, static=True)
    assert not unrun.findings and len(unrun.carried_over) == 1
    assert unrun.not_checked == ("libresults.so: the results: --static runs no kernel",)


def test_the_tolerance_can_be_set_for_all_ops_and_for_one(tmp_path):
    names = "Everywhere", "SoundOtherOrder"
    (docs := tmp_path / "ops.toml").write_text("[ops.Everywhere]\nrtol = 0.01\n")
    report = ortintrospect.diff(old(*names), new(*names), rtol=0, atol=0, docs=docs)
    assert found(report) == [("SoundOtherOrder", "result-changed", "error")]


@pytest.mark.parametrize("bound", ["-1", "nan", "inf"])
def test_a_bad_tolerance(bound, tmp_path):
    done = run_cli("diff", "a.so", "b.so", "--rtol", bound)
    assert done.returncode == 2 and "0 or more" in done.stderr
    (docs := tmp_path / "ops.toml").write_text(f"[ops.Foo]\natol = {bound}\n")
    done = run_cli("diff", "a.so", "b.so", "--docs", docs)
    assert done.returncode == 2 and "ops.toml:2: ops.Foo.atol" in done.stderr


@pytest.mark.slow
def test_other_compilers_and_optimisations_compute_the_same():
    plain, builds = scanned("results.cc", "-O0"), [scanned("results.cc", "-O3", "-march=native")]
    if shutil.which("clang++"):
        builds.append(scans.scan(build("results.cc", flags=["-O2"], compiler="clang++")))
    for other in builds:
        report = ortintrospect.diff(plain, other)
        unchecked = {op for each in report.skipped_checks for op in each.ops if "Sound" not in op}
        expected = ["demands-raised"] if other.demands.instruction_sets else []  # by -march=native
        assert [each.rule for each in report.findings] == expected
        assert not unchecked and "of 43 kernels" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*real.KEYED, "onnx-extended-optim"])
def test_a_real_library_equals_itself(name, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # Beside other tests, spinning takes five times as long.
    library = scans.scan(real.library(name))
    report = ortintrospect.diff(library, library)
    assert not report.findings and any("the results of" in line for line in report.checked)
