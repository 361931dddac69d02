"""No value of an example or of the environment, and no absolute path, is in a file that people publish."""

import json
import shutil
import subprocess
import sys

import onnx
import pytest

import ortintrospect
from ortintrospect._output import to_github, to_junit
from ortintrospect._util import hide, without_folders
from ortintrospect.manifest import dumps, loads
from support import effects, kernels
from support.cli import run_cli
from support.effects import KEY

TOKEN, PIN, WEIGHT = "hunter2-b81f", "86420", "31337"
VARIABLES = {"ACME_TOKEN": TOKEN, "ACME_SCALE": "3", "ACME_LEVEL": "9"}
FOLLOWED = {"token": "ACME_TOKEN", "scale": "ACME_SCALE", "level": "ACME_LEVEL", "fast": "ACME_FAST"}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The first crash needs an initializer, and the second a value that a node computes from one."""
    crashes = f'cases.CrashesWithSecrets <licence = "{KEY}", pin = {PIN}>'
    text = f"""(float[2] x) => (float[2] y, float[2] z) <float[2] w = {{{WEIGHT}, {WEIGHT}}}> {{
        y = cases.NeedsLicence <licence = "{KEY}", mode = "linear"> (x)
        v = Add (w, x)
        z = {crashes} (x, OPERAND) }}"""
    folder = tmp_path_factory.mktemp("my models")
    for operand in "wv":
        onnx.save(kernels.model(text.replace("OPERAND", operand)), folder / f"{operand}.onnx")
    return folder / "w.onnx"


@pytest.fixture(scope="module")
def private(example):
    """A scan that has met all the secrets."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in VARIABLES.items():
            patch.setenv(name, value)
        library = ortintrospect.scan(effects.library(), examples=example)
    return kernels.only(library, "NeedsLicence", "CrashesWithSecrets", "ReadsEnvironment")


def assert_is_public(text):
    assert [secret for secret in (KEY, TOKEN, PIN, WEIGHT) if secret in text] == []


def test_no_file_has_a_secret(private, example):
    ran = ortintrospect.scan(kernels.only(private, "NeedsLicence"), run=True, examples=example)
    assert ran["NeedsLicence"].kernels[0].working_call.attributes["licence"] == KEY
    for library in (private, ran):
        texts = [ortintrospect.export(library, format=each) for each in ("markdown", "html", "python")]
        assert_is_public("".join([*texts, dumps(library), json.dumps([op.to_json() for op in library])]))


def test_the_librarys_own_values_stay(private):
    licensed = private["NeedsLicence"]
    assert (licensed.attributes["mode"].accepted, licensed.attributes["mode"].default) == (
        ("linear", "nearest"),
        "nearest",
    )
    assert licensed.attributes["name"].default is None  # It is the key.
    assert licensed.kernels[0].example == {"licence": KEY}


def test_a_manifest_keeps_examples_on_request_and_a_page_still_does_not(example, private, tmp_path):
    run_cli("scan", effects.library(), "--example", example, "--keep-examples", "-o", tmp_path / "kept.json")
    (kept,) = ortintrospect.load_manifest(tmp_path / "kept.json")
    assert kept["NeedsLicence"].kernels[0].example == {"licence": KEY}
    assert dumps(kept) == (tmp_path / "kept.json").read_text()
    assert_is_public(ortintrospect.export(kept) + run_cli("docs", tmp_path / "kept.json").stdout)


def test_contracts_hold_with_and_without_the_values(private):
    (stripped,) = loads(dumps(private))
    assert stripped["NeedsLicence"].kernels[0].example is None
    earlier = json.loads(dumps(private))  # as it was written before values were left out
    ops = {op["name"]: op for op in earlier["libraries"][0]["ops"]}
    ops["NeedsLicence"]["kernels"][0].update(example={"licence": KEY}, private=[])
    for attribute, default in zip(ops["ReadsEnvironment"]["attributes"], (TOKEN, 3.0, 9), strict=False):
        attribute.update(default=default, from_environment=[])
    without_examples = effects.scanned(*(op.name for op in private))
    for old in (stripped, *loads(json.dumps(earlier))):
        assert [ortintrospect.diff(old, new).findings for new in (private, without_examples)] == [(), ()]


def test_a_default_from_the_environment_is_named_whether_or_not_it_is_set(private):
    for library in (private, effects.scanned("ReadsEnvironment")):
        attributes = library["ReadsEnvironment"].attributes
        assert {each.name: each.from_environment for each in attributes if each.default is None} == {
            name: (variable,) for name, variable in FOLLOWED.items()
        }
        assert attributes["axis"].default == -3
    assert "ACME_TOKEN" in ortintrospect.export(private)


@pytest.mark.slow
def test_a_library_that_hangs_on_a_changed_variable_is_still_scanned():
    library = ortintrospect.scan(kernels.path("effects.cc", "-DHANGS_ON_NONSENSE"), timeout=8)
    attributes = library["ReadsEnvironment"].attributes
    assert (attributes["level"].from_environment, attributes["axis"].default) == (("ACME_LEVEL",), -3)


def test_a_default_from_a_file_is_none(tmp_path, monkeypatch):
    (tmp_path / "settings").write_text("77")
    monkeypatch.setenv("ACME_SETTINGS", str(tmp_path / "settings"))
    assert ortintrospect.scan(effects.library())["ReadsSettings"].attributes["size"].default is None


def test_a_wrapper_finds_its_library_or_asks_and_leaves_the_default_to_it(private, tmp_path, monkeypatch):
    (package := tmp_path / "acme/lib").mkdir(parents=True)
    text = ortintrospect.export(private, tmp_path / "acme/ops.py")
    assert str(effects.library().parent) not in text
    monkeypatch.setenv("ACME_SCALE", "5")
    command = [sys.executable, "-c", "from acme import ops; print(ops.ReadsEnvironment([1.0]))"]
    assert (
        "call acme.ops.load(path)"
        in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    )
    shutil.copy(effects.library(), package)
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "[5.]\n"


@pytest.mark.parametrize("model", ["w.onnx", "v.onnx"])
def test_a_report_has_no_secret_and_its_script_reads_the_model(model, private, example, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", TOKEN)
    library = kernels.only(private, "CrashesWithSecrets")
    report = ortintrospect.verify(library, run=True, examples=example.with_name(model))
    (crash,) = report.findings
    junit = to_junit(report, "verify")
    assert_is_public(junit + to_github(report) + crash.reproduction)
    assert KEY not in json.dumps(report.to_json())
    assert [folder for folder in (effects.library().parent, example.parent) if folder.name in junit] == []
    done = subprocess.run([sys.executable, "-c", crash.reproduction], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split()[:2]) == (-6, [KEY, PIN])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"bad licence '{KEY}'", "bad licence '<private>'"),
        (f"...{KEY[2:]} or {KEY[:9]}...", "...<private> or <private>..."),
        ("pin 86420, not 864201", "pin <private>, not 864201"),
    ],
)
def test_pieces_of_a_secret_are_hidden(text, shown):
    assert hide(text, [KEY, PIN]) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("in /home/Jo Doe/my ops/lib.so: it fails, as /tmp/x does", "in lib.so: it fails, as x does"),
        (r"at C:\Users\jo\ops.dll, or 'C:\\Users\\jo\\ops.dll'", "at ops.dll, or 'ops.dll'"),
        ("/agent/_work/src/op.cc:12 says no", "op.cc:12 says no"),
        ("node /encoder/layer.0/Add in loop/body/add", None),
        ("see https://example.org/a/b.txt and ./lib.so, 1/2", None),
    ],
)
def test_only_absolute_paths_lose_their_folders(text, shown):
    assert without_folders(text) == (shown or text)
