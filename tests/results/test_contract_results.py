"""A contract keeps results, which are the same on every run, hold nothing private, and are replayed."""

import json
import shutil
from importlib import resources

import jsonschema
import pytest

import ortintrospect
from ortintrospect.manifest import dumps, loads
from support import effects, real, scans
from support.building import EXAMPLE, example_library
from support.kernels import found, model, only
from support.results import new, old

CHANGED = (
    "InTheTail",
    "ForNegatives",
    "InOneMode",
    "InOtherScripts",
    "Square",
    "MaxStartsAtZero",
    "OtherClip",
)
SOUND = ("SoundCancellingSum", "SoundOtherSentinel", "SoundSeldomRandom", "SoundSeededAtLoad")
NAMES = (*CHANGED, *SOUND, "RaisedLimit")


@pytest.fixture(scope="module")
def text():
    return dumps(ortintrospect.scan(old(*NAMES), run=True))


def test_changes_show_without_the_old_build(text):
    report = ortintrospect.diff(loads(text), new(*NAMES))
    defaults = [
        ("RaisedLimit", "default-changed", "error"),
        ("SoundOtherSentinel", "default-changed", "note"),
    ]
    assert found(report) == sorted([*((op, "result-changed", "error") for op in CHANGED), *defaults])
    assert "SoundSeldomRandom, SoundSeededAtLoad: the contract has none" in str(report)
    assert "scan LIB --run -o FILE" in str(report)


@pytest.mark.slow
def test_it_is_the_same_on_a_rerun(text):
    assert dumps(ortintrospect.scan(old(*NAMES), run=True)) == text


def test_with_a_model_it_is_replayed_for_the_ops_that_are_used(text):
    uses = model("(float[2] x) => (y) { y = cases.InTheTail (x) }")
    report = ortintrospect.diff(loads(text), new(*NAMES), model=uses)
    assert found(report) == [("InTheTail", "result-changed", "error")]


def test_verify_replays_it_without_run(text):
    report = ortintrospect.verify(new(*NAMES), loads(text), op="Square")
    assert found(report) == [("Square", "result-changed", "error")]


@pytest.mark.slow
def test_a_long_vocabulary_stands_once_and_is_replayed():
    library = only(scans.scan(real.library("onnxruntime-extensions")), "SentencepieceDecoder")
    (contract,) = loads(dumps(ortintrospect.scan(library, run=True)))
    calls = contract.ops[0].kernels[0].results
    assert calls and all(each.from_working_call == ("model",) and not each.attributes for each in calls)
    report = ortintrospect.diff(contract, library)
    assert not report.findings and "the results of 2 of 2 kernels" in str(report)


def test_it_is_valid_and_readable_and_reads_back_whole(text):
    schema = json.loads(resources.files("ortintrospect.manifest").joinpath("schema.json").read_text())
    jsonschema.validate(json.loads(text), schema)
    assert dumps(loads(text)) == text and "-2.7183, 1.4142, -0.3679" in text


@pytest.mark.runtime
def test_the_example_contract_is_what_a_scan_gives_today():
    (written,) = ortintrospect.load_manifest(EXAMPLE / "contract.json")
    scanned = ortintrospect.scan(example_library(), run=True)
    assert scanned["Foo"].kernels[0].results == written["Foo"].kernels[0].results != ()


def test_a_contract_without_results_says_so():
    report = ortintrospect.diff(loads(dumps(old("Everywhere"))), new("Everywhere"))
    assert report.ok and "the results: the contract has none" in report.not_checked[0]


def test_a_result_from_the_environment_is_not_kept(monkeypatch):
    library = old("SoundFollowsVariable")
    monkeypatch.setenv("RESULTS_OFFSET", "31337")
    ran = ortintrospect.scan(library, run=True)
    assert not ran.has_results and "keeping results of SoundFollowsVariable" in ran.not_run[0]


@pytest.mark.slow
def test_an_example_is_kept_only_on_request():
    example = model(f'(float[7, 9] x) => (y) {{ y = cases.NeedsLicence <licence = "{effects.KEY}"> (x) }}')
    options = {"examples": example, "run": True}
    for keeps in (False, True):
        scanned = ortintrospect.scan(effects.library(), examples=example, keep_examples=keeps)
        library = ortintrospect.scan(only(scanned, "NeedsLicence"), **options)
        assert library.has_results is keeps and (effects.KEY in dumps(library)) is keeps
    report = ortintrospect.diff(loads(dumps(library)), effects.scanned("NeedsLicence"))
    assert report.ok and "the results of 1 of 1 kernel" in str(report)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"items": [1]}, "do not fit its shape"),
        ({"element": "int64", "shape": [1], "items": [0.5]}, "which is no int64"),
        ({"element": "uint8", "shape": [1], "items": [256]}, "which is no uint8"),
        ({"shape": [1], "items": ["a"]}, "which is no float"),
        ({"shape": [1], "items": [None]}, r"items\[0\]"),
        ({"element": "real"}, "expected one of"),
    ],
)
def test_a_damaged_result_is_refused(text, change, words):
    document = json.loads(text)
    document["libraries"][0]["ops"][0]["kernels"][0]["results"][0]["inputs"][0].update(change)
    with pytest.raises(ortintrospect.ManifestError, match=rf"results\[0\]\.inputs\[0\].*{words}"):
        loads(json.dumps(document))


@pytest.mark.slow
def test_ort_contract_replays_results_and_keeps_them_on_an_update(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    shutil.copy(example_library(), pytester.path / "libcustom.so")
    right = (EXAMPLE / "contract.json").read_text()
    (contract := pytester.path / "ort-contract.json").write_text(right.replace("0.36565", "0.375"))
    pytester.makepyfile("def test_it(ort_contract): pass")
    arguments = "-p", "ortintrospect", "--ort-library=libcustom.so"
    assert "error[result-changed]" in pytester.runpytest_subprocess(*arguments).stdout.str()
    pytester.runpytest_subprocess(*arguments, "--ort-update-contract").assert_outcomes(passed=1)
    assert "0.36565" in contract.read_text()
