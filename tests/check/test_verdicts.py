"""Our verdicts on models, held against real ORT."""

import onnxruntime
import pytest

from ortintrospect import check, load_manifest, save_manifest
from support import cases, models, scans
from support.loaded import shared_workers  # noqa: F401
from support.model_cases import MODELS
from support.rules import listed_rules
from support.runtime import RELEASE

pytestmark = [pytest.mark.runtime, pytest.mark.usefixtures("no_installed_libraries", "shared_workers")]


def rules_of(report):
    return " ".join(sorted({each.rule for each in report.findings if each.severity != "note"}))


@pytest.mark.parametrize("name", sorted(MODELS, key=lambda name: MODELS[name].library or ""))
def test_the_static_verdict_is_orts(name, tmp_path):
    case = MODELS[name]
    if case.since > RELEASE:
        pytest.skip(f"ORT does this from 1.{case.since}")
    path, files = models.save(tmp_path, case.model()), [case.library_path()] if case.library else []
    refusal = models.refusal(path, *files)
    assert (refusal is None) == case.loads, refusal

    forms = [[scans.scan(file) for file in files]]
    if files and not case.needs_code:
        save_manifest(forms[0], tmp_path / "ops.json")
        forms.append(load_manifest(tmp_path / "ops.json"))
    for libraries in forms:
        report = check(path, libraries, static=True)
        assert (report.ok, rules_of(report)) == (case.loads, case.rules), report


def breaks_every_model(case):
    return bool(case.rule) and listed_rules()[case.rule]["breaks_every_model"]


def test_the_rules_know_which_faults_break_every_model():
    """A null callback may be one that only a node needs, and an old struct may be longer than it says."""
    doubtful = {None, "null-callback", "runtime-failure"}
    for name, case in cases.CASES.items():
        if case.rule not in doubtful and name not in ("v7_claims_optional", "version_0"):
            assert breaks_every_model(case) == (case.fails == "unused"), name


UNREADABLE = ("null-op", "null-name", "dangling-op", "broken-callback", "absurd-count")  # the scan fails


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, case in cases.CASES.items()
        if case.fails == "unused" and breaks_every_model(case) and case.rule not in UNREADABLE
    ],
)
def test_a_library_that_breaks_every_model(name, tmp_path):
    path = models.save(tmp_path, MODELS["builtin_through_casts"].model())
    assert models.refusal(path, cases.library(name))
    report = check(path, scans.scan(cases.library(name), probe=False), static=True)
    assert (report.ok, rules_of(report)) == (False, "faulty-library")


def test_a_real_model_has_no_finding():
    assert check(models.minilm(), static=True).findings == ()


@pytest.mark.slow
def test_no_test_model_of_onnx_gets_an_error_unless_ort_refuses_it():
    paths = models.onnx_test_models()
    assert len(paths) > 1000
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    for path in paths:
        if not (report := check(path, static=True)).ok:
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
                pytest.fail(f"{path}\n{report}")
