"""`scan --run` records what kernels really need, and signatures, pages and `check` use that."""

import json
import shutil
from importlib import resources

import jsonschema
import pytest

import ortintrospect
from ortintrospect._runtime import array_from_tensor
from support import kernels, real, scans
from support.building import example_library
from support.cli import run_cli
from support.foreign import dylib
from support.kernels import found, model, only, scanned

ONE_OUTPUT = model("(float[3] x) => (float[3] y) { y = ai.onnx.contrib.NegPos (x) }")


@pytest.fixture(scope="module")
def recorded():
    return ortintrospect.scan(only(scanned(), "NeedsOptionalInput", "SoundBias", "SoundImage"), run=True)


@pytest.fixture(scope="module")
def neg_pos():
    return only(scans.scan(real.library("onnxruntime-extensions"), probe=False), "NegPos")


@pytest.mark.runtime
def test_what_was_seen_stands_beside_what_is_declared(recorded):
    needs, sound = recorded["NeedsOptionalInput"], recorded["SoundBias"]
    assert [(each.option, each.needed) for each in needs.inputs] == [("single", None), ("optional", True)]
    assert [(each.option, each.needed) for each in sound.inputs] == [("single", None), ("optional", False)]
    assert (needs.signature, sound.signature) == ("(float, float) -> float", "(float, float?) -> float")
    assert recorded["SoundImage"].inputs[0].ranks == recorded["SoundImage"].outputs[0].ranks == (4,)
    assert sound.inputs[0].ranks == (0, 1, 2, 3, 4, 5)


@pytest.mark.runtime
def test_the_working_call_works(recorded, request):
    request.node.add_marker(pytest.mark.ort_library(kernels.path()))
    run_op = request.getfixturevalue("run_op")
    call = recorded["SoundImage"].kernels[0].working_call
    outputs = run_op(
        "SoundImage", *map(array_from_tensor, call.inputs), _outputs=call.outputs, **call.attributes
    )
    assert outputs[0].shape == call.inputs[0].shape


def test_the_manifest_and_the_pages_keep_it(recorded, tmp_path):
    ortintrospect.save_manifest(recorded, manifest := tmp_path / "ops.json")
    assert ortintrospect.load_manifest(manifest) == (recorded,)
    schema = json.loads(resources.files("ortintrospect.manifest").joinpath("schema.json").read_text())
    jsonschema.validate(json.loads(manifest.read_text()), schema)
    for page in (run_cli("scan", manifest, "--op", "NeedsOptionalInput"), run_cli("export", manifest)):
        assert "needed, though declared optional" in page.stdout and "seen to work on (float" in page.stdout
        assert "only declared" not in page.stdout


def test_without_a_run_the_marks_are_said_to_be_only_declared():
    assert run_cli("scan", kernels.path()).stdout.count("only declared optional") == 1
    assert run_cli("export", kernels.path()).stdout.count("only declared") == 1


def test_scan_says_what_did_not_run():
    done = run_cli("scan", kernels.path("sound_kernels.cc"), "--run", "--op", "SoundElsewhere")
    assert "not running SoundElsewhere: " in done.stderr and "has no DmlExecutionProvider" in done.stderr


@pytest.mark.runtime
def test_check_tries_a_node_that_leaves_a_value_out(neg_pos):
    report = ortintrospect.check(ONE_OUTPUT, neg_pos, strict=True)
    assert not report and found(report) == [("NegPos", "needed-parameter", "warning")]
    assert "leaves out output 1" in report.findings[0].message and "SIGSEGV" in report.findings[0].message
    sound = ortintrospect.check(model("(float[3] x) => (float[3] y) { y = cases.SoundBias (x) }"), scanned())
    assert not sound.findings and not sound.not_checked


def test_a_static_check_goes_by_the_scan(neg_pos, recorded):
    def rules(text, library):
        report = ortintrospect.check(
            model(f"(float[3] x) => (float[3] y) {{ y = {text} (x) }}"), library, static=True
        )
        return [finding.rule for finding in report.findings], " ".join(report.not_checked)

    assert rules("ai.onnx.contrib.NegPos", neg_pos)[0] == ["needed-parameter"]
    assert rules("cases.NeedsOptionalInput", recorded)[0] == ["needed-parameter"]
    assert rules("cases.SoundBias", recorded)[0] == []
    assert rules("cases.SoundImage", recorded)[0] == ["unseen-rank"]
    findings, gaps = rules("cases.SoundBias", scanned())
    assert not findings and "whether cases::SoundBias can run without" in gaps


def test_a_refusal_of_some_shapes_does_not_make_a_parameter_needed():
    library = only(scanned("sound_kernels.cc"), "SoundDefaultWeights")
    assert ortintrospect.scan(library, run=True).ops[0].inputs[1].needed is False
    fitting = model("(float[2, 40] x) => (float[2, 40] y) { y = cases.SoundDefaultWeights (x) }")
    assert not ortintrospect.check(fitting, library).findings


def test_a_scan_that_runs_keeps_the_libraries_that_it_skipped(tmp_path):
    shutil.copy(example_library(), tmp_path)
    (tmp_path / "libmac.dylib").write_bytes(dylib())
    ran, plain = (ortintrospect.scan_all(tmp_path, run=run) for run in (True, False))
    assert ran.skipped == plain.skipped and "libmac.dylib" in str(ran.skipped)
