"""What works from the pure-Python wheel, on any system. `.ci/platforms` runs these."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import ortintrospect
from ortintrospect import UnsupportedError
from ortintrospect._process import ListOps
from ortintrospect._process.system import HAS_CORE
from ortintrospect._runtime import OrtClient
from ortintrospect.manifest import dumps
from support.cli import run_cli

pytestmark = pytest.mark.skipif(HAS_CORE, reason="it is for an installation without the native core")

VENDOR = Path(__file__).parents[2] / "examples/vendor"
CONTRACT = VENDOR / "contract.json"


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "modèles 漢").mkdir()
    return path


def save(folder, body="y = my.domain.Foo <alpha = 2.0> (x)\n z = com.microsoft.Gelu (y)"):
    opsets = '"" : 18, "my.domain" : 1, "com.microsoft" : 1'
    text = f"<ir_version: 9, opset_import: [{opsets}]> g (float[2] x) => (float[2] z) {{ {body} }}"
    onnx.save(onnx.parser.parse_model(text), path := folder / "é.onnx")
    return path


def test_every_command_starts_and_a_manifest_serves(folder):
    assert "placement" in run_cli("--help").stdout  # It imports each command.
    assert "Foo" in run_cli("scan", CONTRACT, "-o", copy := folder / "é.json").stdout
    assert copy.read_bytes() == dumps(ortintrospect.load_manifest(CONTRACT)).encode()
    for added in ("1 entry", "0 entries"):
        assert added in run_cli("docs", copy, "-o", folder / "ops.toml").stderr
    assert ortintrospect.verify(copy, docs=VENDOR / "ops.toml", strict=True)


def test_diff_export_and_nodes(folder):
    library = ortintrospect.scan(CONTRACT, docs=VENDOR / "ops.toml")
    report = ortintrospect.diff(CONTRACT, replace(library, ops=()), model=save(folder))
    assert not report.ok and "Foo" in str(report)
    for suffix in ("md", "html", "py"):
        ortintrospect.export(library, path := folder / f"ops.{suffix}")
        assert "The factor." in path.read_text("utf-8")
    assert library["Foo"].make_node(["x"], ["y"], alpha=3).attribute[0].f == 3


def test_the_model_commands(folder):
    path = save(folder)
    assert run_cli("model", "set", path, "clé=漢").returncode == 0
    assert json.loads(run_cli("model", "show", path, "--json").stdout)["metadata"] == {"clé": "漢"}
    assert ortintrospect.stamp_model(path, CONTRACT) == {"libcustom.so": ("my.domain::Foo",)}
    ortintrospect.annotate_model(path, CONTRACT, copy := folder / "copy.onnx")
    assert [each.name for each in onnx.load(copy).graph.value_info] == ["y"]
    assert sorted(each.name for each in folder.iterdir()) == ["copy.onnx", "é.onnx"]


def test_edits_of_one_model_wait_for_each_other(folder):
    path = save(folder)
    code = "import ortintrospect, sys\n"
    code += "for key in 'abcdefgh': ortintrospect.set_metadata(sys.argv[1], {sys.argv[2] + key: ''})"
    editors = [subprocess.Popen([sys.executable, "-c", code, path, name]) for name in "12"]
    assert [each.wait() for each in editors] == [0, 0] and len(ortintrospect.read_model(path).metadata) == 16


def test_check_against_a_manifest(folder):
    report = ortintrospect.check(save(folder), CONTRACT, strict=True)
    assert report.ok and "is given as a manifest" in str(report)
    (finding,) = ortintrospect.check(save(folder, "z = my.domain.Foo (x, x)"), CONTRACT).findings
    assert finding.rule == "wrong-arity"


def test_the_runtime_still_judges_a_model_that_needs_no_library(folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := folder / "scratch"))
    scratch.mkdir()
    assert "com.microsoft::Gelu" in ortintrospect.catalog()
    path = save(folder, "z = com.microsoft.Gelu (x)")
    assert "loads the model" in str(ortintrospect.check(path))
    assert list(scratch.iterdir()) == []


def test_a_worker_that_dies_is_an_error():
    with OrtClient() as ort:
        ort.build, ort.call(ListOps(False))
        ort.start().interrupt()
        with pytest.raises(ortintrospect.CrashError):
            ort.call(ListOps(False))


def test_a_real_binary_of_this_system_is_read():
    report = ortintrospect.verify("onnxruntime-extensions", load=False)
    assert report.ok and "it exports RegisterCustomOps" in str(report) and "nothing ran" in str(report)


def test_what_loads_a_library_says_that_it_cannot_and_what_to_do(folder):
    (library := folder / "custom.dll").write_bytes(b"MZ")
    for work in (
        lambda: ortintrospect.scan(library),
        lambda: ortintrospect.scan("onnx"),
        lambda: ortintrospect.verify(library),
        lambda: ortintrospect.placement(save(folder, "z = Relu (x)")),
        lambda: ortintrospect.load_ops(library),
        lambda: ortintrospect.opcheck(library, "Foo", np.ones(2)),
        lambda: ortintrospect.check(save(folder), library),
        lambda: ortintrospect.check(save(folder), CONTRACT, run=True),
    ):
        with pytest.raises(UnsupportedError, match=r"(?s)needs ortintrospect's native core.*manifest"):
            work()
    with pytest.raises(ortintrospect.MissingFileError):
        ortintrospect.scan(folder / "absent.json")
    done = run_cli("verify", library)
    assert done.returncode == 2 and "--no-load" in done.stderr


@pytest.mark.skipif(sys.platform != "win32", reason="the choice depends on the system")
@pytest.mark.parametrize(
    ("machine", "opted_out", "has_core"),
    [("AMD64", "", True), ("AMD64", "1", False), ("x86", "", False), ("ARM64", "", False)],
)
def test_only_a_build_for_x64_asks_for_a_compiler(monkeypatch, machine, opted_out, has_core):
    backend = pytest.importorskip("scikit_build_core.build")
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setenv("PROCESSOR_ARCHITECTURE", machine)
    monkeypatch.setenv("ORTINTROSPECT_WITHOUT_CORE", opted_out)
    required = backend.get_requires_for_build_wheel()
    assert any(each.startswith("ziglang") for each in required) if has_core else required == []
