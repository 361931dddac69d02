"""An ONNX Runtime that is installed but does not work is reported, with the cause and the fix."""

import json
import os

import pytest

from support import cases, models, real
from support.cli import run_cli


def commands_with(folder, tmp_path):
    """The warnings of `verify` and `check`, and the error of `ops`, with `folder` first on the path."""
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    model = models.save(tmp_path, models.parse("g (float[1] x) => (float[1] y) { y = Neg(x) }"))
    for command in (["verify", cases.library("plain")], ["check", model]):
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
def test_a_package_that_fails(tmp_path, code, cause):
    (tmp_path / "onnxruntime.py").write_text(code)
    for said in commands_with(tmp_path, tmp_path):
        assert cause in said and "pip install --force-reinstall onnxruntime" in said


def test_a_release_for_numpy_1_beside_numpy_2(tmp_path):
    for said in commands_with(real.unpacked("onnxruntime==1.17.3"), tmp_path):
        assert "1.17.3 is built for numpy 1" in said and 'pip install "numpy<2"' in said
