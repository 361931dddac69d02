"""Registering libraries for a session, in a worker and in the caller, and finding a model's external data."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from ortintrospect import check
from ortintrospect._model import unrelated_model
from ortintrospect._process import LoadModel, SessionSpec
from ortintrospect._runtime import OrtClient
from ortintrospect._semantics import PLUGIN_ENTRY
from ortintrospect._util import Source
from ortintrospect.errors import Stage
from ortintrospect.schema import CPU
from support import kernels
from support.building import build
from support.plugins import needs_plugins

pytestmark = pytest.mark.runtime

CALL_IN_BOTH_PROCESSES = """
import sys, ortintrospect
library = ortintrospect.scan(sys.argv[1], probe=False)
print(sys.getfilesystemencoding())
for isolated in (True, False):
    with ortintrospect.load_ops(library, isolated=isolated) as ops:
        print(ops.Twice([1.5]).tolist())
"""


@pytest.mark.parametrize(("charset", "encoding"), [("UTF-8", "utf-8"), ("ISO-8859-1", "iso8859-1")])
def test_a_path_reaches_ort_with_the_bytes_that_the_file_system_has(tmp_path, charset, encoding):
    """The byte 0xe9 is no UTF-8. In Latin-1 it is a letter, which UTF-8 would spell in two other bytes."""
    locale = ["localedef", "-i", "C", "-f", charset, tmp_path / "locale"]
    if not shutil.which("localedef") or subprocess.run(locale, capture_output=True).returncode:
        pytest.skip("this system cannot make a locale")
    library = shutil.copy(kernels.path("calls.cc"), tmp_path / os.fsdecode(b"lib\xe9.so"))
    environment = {**os.environ, "LOCPATH": str(tmp_path), "LC_ALL": "locale", "PYTHONUTF8": "0"}
    command = [sys.executable, "-c", CALL_IN_BOTH_PROCESSES, library]
    done = subprocess.run(command, env=environment, capture_output=True, encoding="latin-1")
    assert done.stdout.split() == [encoding, "[3.0]", "[3.0]"], done.stderr


@needs_plugins
def test_a_plugin_that_does_not_register_fails_the_session_and_spares_the_worker():
    def session_with(behaviour):
        path = build("idle_provider.c", f"FAULT=factory.GetSupportedDevices = (void*){behaviour}")
        return LoadModel(SessionSpec(unrelated_model(), {CPU: {}}, [Source(str(path), entry=PLUGIN_ENTRY)]))

    with OrtClient() as ort:
        refused, _ = ort.call_in_child(session_with("fails"))
        assert refused.ending is None and "out of order" in refused.message
        crashed, _ = ort.call_in_child(session_with("crashes"))
        assert (crashed.ending.how, crashed.ending.stage) == ("SIGABRT", Stage.REGISTERING_IN_ORT)
        assert ort.call(LoadModel(SessionSpec(unrelated_model(), {CPU: {}}))).providers == [CPU]


def test_a_part_of_a_model_finds_external_data_whose_location_starts_with_a_dot(tmp_path):
    """The crashing node is found by running parts of the model, which older releases load from memory."""
    model = kernels.model("""(float[N, 3] x) => (float[N, 3] y) {
        a = Add (x, w)
        b = cases.NeedsOptionalInput (a, a)
        c = cases.NeedsOptionalInput (b)
        y = cases.SoundNan (c)
    }""")
    weights = model.graph.initializer.add(name="w", dims=[3], data_type=onnx.TensorProto.FLOAT)
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="./weights")
    np.ones(3, np.float32).tofile(tmp_path / "weights")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    report = check(tmp_path / "model.onnx", kernels.scanned(), run=True)
    assert [each.nodes for each in report.findings if each.rule == "run-fails"] == [("#2 (c)",)]
