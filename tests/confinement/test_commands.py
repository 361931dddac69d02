"""What we make up reaches nothing of the user's, and a blocked call proves nothing."""

import json

import numpy as np
import pytest

import ortintrospect
from support import effects, kernels
from support.cli import run_cli
from support.effects import save_model, was_reached

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def precious(tmp_path):
    (file := tmp_path / "mine/precious.bin").parent.mkdir()
    file.write_text("precious")
    return file


@pytest.fixture(scope="module")
def scanned():
    """A scan that is made before any test sets one of the library's variables."""
    return kernels.scanned("effects.cc")


@pytest.fixture
def server(monkeypatch):
    with effects.listening() as server:
        monkeypatch.setenv("SERVER_PORT", str(server.getsockname()[1]))
        yield server


def gaps(report):
    return "\n".join(report.not_checked)


def test_a_scan_changes_no_file_and_draws_nothing_from_a_blocked_trial(precious, server, monkeypatch):
    monkeypatch.setenv("CACHE_FILE", str(precious))
    done = run_cli("scan", effects.library(), "-o", manifest := precious.with_name("ops.json"))
    assert (done.returncode, precious.read_text(), was_reached(server)) == (0, "precious", False)
    assert f"ResetsCache: it was blocked from writing to {precious} (--allow-write DIR" in done.stderr
    assert "Downloads: it was blocked from reaching 127.0.0.1 port" in done.stderr
    (library,) = ortintrospect.load_manifest(manifest)
    assert "--allow-network" in library["Downloads"].incomplete_reason
    file = library["Downloads"].attributes["file"]
    assert (file.required, file.when_absent) == (None, None)
    assert "precious" not in manifest.read_text()


def test_the_options_lift_it_for_a_scan(precious, server, monkeypatch):
    monkeypatch.setenv("CACHE_FILE", str(precious))
    done = run_cli("scan", effects.library(), "--allow-network", "--allow-write", precious.parent)
    assert (done.stderr, precious.read_text(), was_reached(server)) == ("", "", True)


def test_only_a_folder_can_be_allowed(precious):
    with pytest.raises(ortintrospect.InputError, match="not a folder"):
        ortintrospect.scan(effects.library(), allow_write=precious)


def test_a_blocked_kernel_did_not_run_and_has_no_fault(scanned, precious, server, tmp_path):
    models = [
        save_model(tmp_path / "saves.onnx", f'SavesInput <path = "{precious}">'),
        save_model(tmp_path / "calls.onnx", f"CallsServer <port = {server.getsockname()[1]}>"),
    ]
    library = kernels.only(scanned, "SavesInput", "CallsServer", "ReadsSettings")
    report = ortintrospect.verify(library, run=True, examples=models)
    assert kernels.found(report) == [
        (op, "kernel-not-run", "warning") for op in ("CallsServer", "SavesInput")
    ]
    assert (precious.read_text(), was_reached(server)) == ("precious", False)
    assert precious.name not in str(report.to_json())
    assert "ran 1 of 3 kernels" in report.checked[-1]
    assert f"running SavesInput: it was blocked from writing to {precious} (--allow-write DIR" in gaps(report)
    assert "running CallsServer: it was blocked from reaching 127.0.0.1" in gaps(report)


def test_check_confines_made_up_inputs_and_not_the_users(scanned, precious, server, tmp_path):
    saves = save_model(tmp_path / "saves.onnx", f'SavesInput <path = "{precious}">')
    calls = save_model(tmp_path / "calls.onnx", f"CallsServer <port = {server.getsockname()[1]}>")
    library = kernels.only(scanned, "SavesInput", "CallsServer")
    for model, option in ((saves, "--allow-write DIR"), (calls, "--allow-network")):
        report = ortintrospect.check(model, library, run=True)
        assert (
            not report.findings
            and "running the model: it was blocked" in gaps(report)
            and option in gaps(report)
        )
    assert (precious.read_text(), was_reached(server)) == ("precious", False)

    assert "runs the model" in ortintrospect.check(calls, library, run=True, allow_network=True).checked[-2]
    assert was_reached(server)
    assert "runs the model" in ortintrospect.check(saves, library, inputs={"x": X}).checked[-2]
    assert precious.read_bytes() == X.tobytes()


def test_check_confines_the_constructor_of_a_run_that_it_makes_up(precious, tmp_path):
    model = save_model(tmp_path / "logs.onnx", f'OpensLog <path = "{precious}">')
    report = ortintrospect.check(model, effects.scanned("OpensLog"), run=True)
    assert (report.findings, precious.read_text()) == ((), "precious")
    assert "loading in ONNX Runtime: it was blocked" in gaps(report)


def test_check_finds_a_file_that_the_model_names_from_here(precious, monkeypatch):
    library = effects.scanned("ReadsVocabulary")
    monkeypatch.chdir(precious.parent)
    model = save_model("reads.onnx", f'ReadsVocabulary <path = "{precious.name}">')
    report = ortintrospect.check(model, library, run=True)
    assert not report.findings and "runs the model" in report.checked[-2]


def test_opcheck_runs_the_call_and_confines_its_variations(precious):
    report = ortintrospect.opcheck(effects.scanned("SavesInput"), "SavesInput", X, path=str(precious))
    assert report.ok and report.checked and precious.read_bytes() == X.tobytes()
    assert "variations of the call: it was blocked from writing" in gaps(report)


def test_a_call_of_the_users_is_not_confined(precious):
    with ortintrospect.load_ops(effects.scanned("SavesInput")) as ops:
        ops.SavesInput(X, path=str(precious))
    assert precious.read_bytes() == X.tobytes()


def test_verify_and_a_replay_are_confined(precious):
    examples = {"OpensLog": {"path": str(precious)}}
    library = kernels.only(ortintrospect.scan(effects.library(), examples=examples), "OpensLog")
    contract = library.to_json()
    contract["libraries"][0]["ops"][0]["kernels"][0]["example"] = examples["OpensLog"]
    contract["libraries"][0]["ops"][0]["attributes"].append(
        {"name": "gone", "type": "int", "required": False}
    )
    (old := precious.with_name("old.json")).write_text(json.dumps(contract))
    report = ortintrospect.verify(effects.scanned("OpensLog"), against=old)
    assert (report.findings, precious.read_text()) == ((), "precious")
    assert "the contract's values on OpensLog: it was blocked" in gaps(report)
