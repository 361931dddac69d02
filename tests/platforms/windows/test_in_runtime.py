"""What needs the Windows build of ONNX Runtime. Each path has characters of no single code page."""

import json
import re
import shutil

import pytest

from support import models, real, windows
from support.building import EXAMPLE
from support.kernels import USUAL_FAULTS
from support.plugins import PROVIDER

pytestmark = windows.only

CALLS = """
import sys, numpy, ortintrospect
large = numpy.ones(1 << 18, "float32")
for isolated in (True, False):
    with ortintrospect.load_ops(sys.argv[1], isolated=isolated) as ops:
        results = [ops.Foo(numpy.float32([1, 2]), alpha=3.0), ops.Foo(large), ops.Foo(numpy.tile(large, 2))]
    print([float(each.sum()) for each in results])
"""
TESTS = """
import numpy, onnxruntime

def test_run(run_op):
    assert run_op("Foo", numpy.float32([1, 2]), alpha=3.0)[0].tolist() == [3, 6]

def test_check(opcheck):
    assert opcheck("Foo", numpy.float32([1, 2]))

def test_each(ort_op):
    assert ort_op.name == "Foo"

def test_contract(ort_contract):
    assert ort_contract().ok

def test_options(ort_session_options):
    assert onnxruntime.InferenceSession("model.onnx", ort_session_options).get_outputs()
"""
MSVC_CALLS = """
import numpy, ortintrospect
with ortintrospect.load_ops("onnxruntime-extensions") as ops:
    print(ops.StringUpper(["abc"]).tolist())
    try:
        ops.SegmentSum(numpy.float32([1, 2]), numpy.int64([1, 0]))
    except ortintrospect.RunError as error:
        print(error.cause)
"""


@pytest.fixture
def folder(tmp_path, temporary):
    (folder := tmp_path / "bäd 日本").mkdir()
    shutil.copy(windows.build(EXAMPLE / "custom_ops.cc"), folder / "öps 語.dll")
    nodes = '["nöde 語"] y = my.domain.Foo (x) z = Add (y, w)'
    weight = ", ".join(["1"] * 1000)  # large enough for ONNX Runtime to save it in a file of its own
    text = f"g (float[1] x) => (float[1000] z) <float[1000] w = {{{weight}}}> {{ {nodes} }}"
    models.save(folder, text, opsets={"": 17, "my.domain": 1})
    yield folder
    assert list(temporary.glob("ortintrospect*")) == []


def run(folder, *arguments, status=0):
    done = windows.python(*arguments, cwd=folder, env={"PYTHONPATH": folder.parent / "site"})
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def cli(folder, *arguments, status=0):
    return run(folder, "-m", "ortintrospect", *arguments, status=status)


def test_a_sound_library_runs_and_keeps_its_contract_from_linux(folder):
    said = cli(folder, "verify", "öps 語.dll", "--run", "--against", EXAMPLE / "contract.json", "--strict")
    assert "ran 1 of 1 kernel" in said and "libcustom.so" in said


@pytest.mark.slow
def test_a_model_is_checked_and_run(folder):
    assert "runs the model" in cli(folder, "check", folder / "model.onnx", "--lib", "öps 語.dll", "--run")


@pytest.mark.slow
def test_a_model_without_its_library_fails(folder):
    assert "my.domain::Foo" in cli(folder, "check", "model.onnx", status=1)


def test_nodes_are_placed(folder):
    shown = cli(folder, "placement", "model.onnx", "--lib", "öps 語.dll", "--nodes")
    assert re.search(r"CPUExecutionProvider +2\b", shown) and re.search("nöde 語.*Foo.*CPU", shown), shown


@pytest.mark.slow
def test_ops_are_called(folder):
    assert run(folder, "-c", CALLS, "öps 語.dll") == "[9.0, 131072.0, 262144.0]\n" * 2


@pytest.mark.slow
def test_an_msvc_built_op_is_called_and_its_refusal_is_passed_on(folder):
    said = run(folder, "-c", MSVC_CALLS).splitlines()
    assert said[0] == "['ABC']" and "segment_ids" in said[1]


@pytest.mark.slow
def test_the_pytest_fixtures(folder):
    (folder / "test_foo.py").write_text(TESTS)
    options = ["--ort-library=öps 語.dll", "-o", f"ort_contract={windows.path(EXAMPLE / 'contract.json')}"]
    assert "5 passed" in run(folder, "-m", "pytest", "-q", *options)


@pytest.mark.slow
def test_running_kernels_finds_the_faults_of_linux(folder):
    findings = json.loads(cli(folder, "verify", windows.build("run.cc"), "--run", "--json", status=1))[
        "findings"
    ]
    assert {(each["op"], each["rule"]) for each in findings} == {
        (f"cases::{op}", rule) for op, rule in USUAL_FAULTS.items()
    }
    for finding in findings:
        (folder / "reproduction.py").write_text(finding["reproduction"])
        done = windows.python("reproduction.py", cwd=folder)
        assert "AssertionError" in done.stderr or "wine: Unhandled" in done.stderr, finding["op"]


@pytest.mark.slow
def test_a_plugin_runs_and_is_not_blamed_for_a_path_that_ort_cannot_spell(tmp_path):
    newer = {"PYTHONPATH": real.unpacked("onnxruntime==1.32.0", "win_amd64")}
    for name in ("plügin.dll", "語.dll"):
        shutil.copy(windows.build("provider.cc", f'NAME="{PROVIDER}"'), tmp_path / name)
    done = windows.cli("verify", "plügin.dll", "--run", "--strict", cwd=tmp_path, env=newer)
    assert done.returncode == 0 and "ran 1 of 1 kernel" in done.stdout, done.stdout + done.stderr
    done = windows.cli("verify", "語.dll", cwd=tmp_path, env=newer)
    assert done.returncode == 2 and "code page" in done.stderr, done.stdout + done.stderr
