"""An ONNX Runtime that is installed but does not work is reported, with the cause and the fix."""

import importlib.util
import json
import os
from pathlib import Path

import pytest

from support import cases, models, real
from support.cli import run_cli
from support.scripted import domain, make, op


def first_on_the_path(folder):
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


def commands_with(folder, tmp_path):
    """The warnings of `verify` and `check`, and the error of `ops`, with `folder` first on the path."""
    environment = first_on_the_path(folder)
    model = models.save(tmp_path, models.parse("g (float[1] x) => (float[1] y) { y = Neg(x) }"))
    for command in (["verify", cases.library("plain"), "--no-probe"], ["check", model]):
        done = run_cli(*command, "--json", env=environment)
        (finding,) = json.loads(done.stdout)["findings"]
        assert (done.returncode, finding["rule"], finding["severity"]) == (0, "broken-runtime", "warning")
        yield f"{finding['message']} {finding['remedy']}"
    done = run_cli("ops", env=environment)
    assert done.returncode == 2
    yield done.stderr


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise ImportError('libcudnn is missing')", "libcudnn is missing"),
        ("import os; os.abort()", "SIGABRT"),
        ("import os; print('no libcudart'); os.abort()", "no libcudart"),
        ("import os; SessionOptions = lambda: os.abort(); InferenceSession = object", "SIGABRT"),
        ("", "InferenceSession"),
    ],
)
@pytest.mark.slow
def test_a_package_that_fails(tmp_path, code, cause):
    (tmp_path / "onnxruntime.py").write_text(code)
    for said in commands_with(tmp_path, tmp_path):
        assert cause in said and "pip install --force-reinstall onnxruntime" in said


def test_a_numpy_that_does_not_import(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('numpy is damaged')")
    done = run_cli("verify", cases.library("plain"), "--no-probe", "--json", env=first_on_the_path(tmp_path))
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["rule"]) == (0, "broken-runtime")
    assert "numpy is damaged" in finding["message"]


@pytest.mark.slow
def test_a_release_for_numpy_1_beside_numpy_2(tmp_path):
    for said in commands_with(real.unpacked("onnxruntime==1.17.3"), tmp_path):
        assert "1.17.3 is built for numpy 1" in said and 'pip install "numpy<2"' in said


def two_builds(folder):
    """The installed build, and the record that installing another before it leaves behind."""
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    (folder / "onnxruntime").symlink_to(package)
    for name, files in (
        ("onnxruntime", "onnxruntime"),
        ("onnxruntime-gpu", "onnxruntime"),
        ("other", "other"),
    ):
        (info := folder / f"{name.replace('-', '_')}-1.20.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.20.0\n")
        (info / "RECORD").write_text(f"{files}/__init__.py,,\n{files}/tools/onnxruntime/__init__.py,,\n")
    return first_on_the_path(folder)


FIX = "uninstall -y onnxruntime onnxruntime-gpu`, then install only one: `pip install onnxruntime-gpu==1.20.0"


@pytest.mark.parametrize("command", ["placement", pytest.param("check", marks=pytest.mark.slow)])
def test_two_builds_in_one_folder_explain_a_missing_provider(tmp_path, command):
    model = models.save(tmp_path, "g (float[1] x) => (float[1] y) { y = Neg(x) }")
    done = run_cli(command, model, "--provider=cuda", "--json", env=two_builds(tmp_path))
    findings = json.loads(done.stdout)["findings"]
    assert findings[-1]["rule"] == "overlapping-runtimes"
    assert all(FIX in finding["remedy"] for finding in findings)


@pytest.mark.slow
def test_two_builds_in_one_folder_explain_a_kernel_that_cannot_be_loaded(tmp_path):
    library = make(domain(op(provider="CUDAExecutionProvider")))
    assert FIX in run_cli("verify", library, env=two_builds(tmp_path)).stdout


@pytest.mark.slow
def test_two_builds_in_one_folder_explain_a_broken_runtime(tmp_path):
    two_builds(tmp_path)
    (tmp_path / "onnxruntime").unlink()
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime/__init__.py").write_text("raise ImportError('a mix of two releases')")
    for said in commands_with(tmp_path, tmp_path):
        assert "a mix of two releases" in said and FIX in said
