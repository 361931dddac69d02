"""What `verify`, `check` and `diff` make of the table of releases. tests/history holds the table itself."""

import dataclasses
import json
import sys

import pytest

import ortintrospect
from history import runtimes
from history.predicting import Prediction
from history.witnesses import WITNESSES
from ortintrospect.library import MinimumRuntime
from support import models, scans
from support.cli import run_cli
from support.runtime import RELEASE
from support.scripted import domain, make, op, step


@pytest.fixture
def without_ort(monkeypatch):
    """For the answers that come from the table alone."""
    monkeypatch.setitem(sys.modules, "onnxruntime", None)


def scanned(name):
    return scans.scan(next(case for case in WITNESSES if case.name == name).library())


def rules_of(library, **options):
    return [finding.rule for finding in ortintrospect.verify(library, **options).findings]


@pytest.mark.parametrize(
    ("name", "release", "said"),
    [
        ("typed_overloads", "1.15", "first kernel"),
        ("overloads_without_terms", "1.16", "variadic callbacks"),
        ("two_untyped_outputs", "1.22", "untyped output 1"),
        ("null_names", "1.24", "null name"),
        ("uint2", "1.31", "registered as float8e8m0"),
    ],
)
def test_the_oldest_runtime(name, release, said):
    minimum = scanned(name).minimum_runtime
    assert (minimum.release, said in minimum.reason) == (release, True)


@pytest.mark.runtime
@pytest.mark.slow
def test_check_agrees_with_the_installed_release():
    predictions = list(map(Prediction, WITNESSES))
    _, answers = runtimes.ask(None, [(each.path, each.models) for each in predictions])
    for prediction, given in zip(predictions, answers, strict=True):
        assert list(prediction.against_check(RELEASE, given)) == [], prediction.case


@pytest.mark.runtime
def test_a_blank_input_with_a_shape_function():
    library = scanned("blank")
    assert rules_of(library, runtime="1.23") == ["blank-input-crashes"]
    is_fixed = RELEASE >= 24
    assert rules_of(library, runtime="1.24") == ([] if is_fixed else ["blank-input-crashes"])
    model = models.parse('g (float[2] x) => (float[2] y) { y = test.ops.Foo(x, "", x) }')
    found = {each.rule for each in ortintrospect.check(model, library, static=True).findings}
    assert found == (set() if is_fixed else {"blank-input"})


def test_a_shape_function_that_sets_an_output_which_the_node_lacks(without_ort):
    def found(library, runtime):
        return [
            (each.rule, each.severity) for each in ortintrospect.verify(library, runtime=runtime).findings
        ]

    optional, always = scanned("missing_output"), make(domain(op(shape="two_outputs")))
    assert found(optional, "1.27") == [("missing-output-crashes", "warning")]
    assert ("missing-output-crashes", "error") in found(always, "1.27")
    assert found(optional, "1.28") == []


@pytest.mark.runtime
def test_an_output_that_the_node_lacks_matters_on_the_installed_release_too():
    is_fixed = RELEASE >= 28
    assert rules_of(scanned("missing_output"), runtime="1.28") == (
        [] if is_fixed else ["missing-output-crashes"]
    )


def test_a_library_that_needs_a_patch_release(without_ort):
    refusal = step("if_before", "1.18.2") + step("return", "too old") + step("end_if")
    library = scans.scan(make(refusal + domain(op())))
    assert library.minimum_runtime.release == "1.18.2"
    assert rules_of(library, runtime="1.18.2") == rules_of(library, runtime="1.19") == []
    (finding,) = ortintrospect.verify(library, runtime="1.18.1").findings
    assert "needs ONNX Runtime 1.18.2, which is newer than 1.18.1. With 1.18.1," in finding.message


def test_below_the_oldest_release_that_was_measured(without_ort):
    path = make(step("api", 12) + domain(op(version=8)))
    library = scans.scan(path)
    assert (library.minimum_runtime.release, library.minimum_runtime.lower_bound) == ("1.14", "1.12")
    assert "every ONNX Runtime release from 1.14" in run_cli("scan", path).stdout
    found = [rules_of(library, runtime=release) for release in ("1.11", "1.13", "1.14")]
    assert found == [["runtime-too-old"], ["runtime-unknown"], []]


def test_a_manifest_from_before_a_row_of_the_table(tmp_path, without_ort):
    """It understates what its ops need. That must neither pass nor make the same library a break."""
    library, path = scanned("two_untyped_outputs"), tmp_path / "old.json"
    ortintrospect.save_manifest(
        dataclasses.replace(library, minimum_runtime=MinimumRuntime("1.14", "")), path
    )
    assert json.loads(path.read_text())["libraries"][0]["minimum_runtime"]["release"] == "1.14"
    assert "runtime-too-old" in rules_of(path, runtime="1.17")
    assert ortintrospect.diff(path, library).findings == ()
