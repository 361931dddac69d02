"""The aarch64 wheel under qemu, held against x86-64. `.ci/platforms aarch64` runs this, from x86-64."""

import json
import os
import re
import subprocess

import pytest

import ortintrospect
from ortintrospect.manifest import dumps
from support import models, real
from support.building import EXAMPLE, build
from support.kernels import USUAL_FAULTS
from support.real import Score

PYTHON = os.environ.get("ORTINTROSPECT_AARCH64_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="run by .ci/platforms aarch64")

CALL_FOO = """
import sys, numpy, ortintrospect
with ortintrospect.load_ops(sys.argv[1]) as ops:
    print(ops.Foo(numpy.float32([1, 2]), alpha=3.0).tolist())
"""
TEST_FOO = """
import numpy
def test_foo(run_op, opcheck):
    assert run_op("Foo", numpy.float32([1, 2]), alpha=3.0)[0].tolist() == [3, 6]
    assert opcheck("Foo", numpy.float32([1, 2]))
"""


def on_arm(*arguments):
    return subprocess.run([PYTHON, *map(str, arguments)], capture_output=True, text=True)


def output_on_arm(*arguments):
    done = on_arm(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli_on_arm(*arguments):
    return output_on_arm("-m", "ortintrospect", *arguments)


def build_for_arm(source, *flags):
    return build(source, flags=flags, compiler="aarch64-linux-gnu-g++")


def write_contract(library, folder):
    (folder / "contract.json").write_text(dumps(ortintrospect.scan(library)))
    return folder / "contract.json"


def portable_part(manifest):
    """All but a library's demands, and the files that it needs, which are named after the machine."""
    (library,) = json.loads(manifest)["libraries"]
    return {key: value for key, value in library.items() if key not in ("demands", "dependencies")}


@pytest.mark.parametrize(
    ("source", "level"),
    [
        ("attributes.cc", "-O2"),
        pytest.param("attributes.cc", "-O0", marks=pytest.mark.slow),
        pytest.param("hidden.cc", "-O2", marks=pytest.mark.slow),
        pytest.param("hidden.cc", "-O0", marks=pytest.mark.slow),
    ],
)
def test_a_scan_equals_that_on_x86_64(source, level):
    on_x86 = dumps(ortintrospect.scan(build(source, flags=[level])))
    assert portable_part(cli_on_arm("scan", build_for_arm(source, level), "--json")) == portable_part(on_x86)


def test_a_contract_from_x86_64_holds_and_a_break_shows(tmp_path):
    contract = write_contract(build(EXAMPLE / "custom_ops.cc"), tmp_path)
    library = build_for_arm(EXAMPLE / "custom_ops.cc")
    assert "in ONNX Runtime" in cli_on_arm("verify", library, "--against", contract, "--strict")
    contract.write_text(contract.read_text().replace('"default": 0.5', '"default": 0.25'))
    done = on_arm("-m", "ortintrospect", "diff", contract, library)
    assert done.returncode == 1 and "alpha" in done.stdout


def test_an_op_is_called():
    assert output_on_arm("-c", CALL_FOO, build_for_arm(EXAMPLE / "custom_ops.cc")) == "[3.0, 6.0]\n"


@pytest.mark.slow
def test_a_real_library_is_as_accurate_as_on_x86_64(tmp_path):
    name = "onnxruntime-extensions"
    cli_on_arm("scan", name, "-o", tmp_path / "arm.json")
    on_x86, score = (
        Score().add(ortintrospect.scan(target), real.answer_key(name))
        for target in (real.library(name), tmp_path / "arm.json")
    )
    assert score == on_x86
    assert score.invented == score.wrongly_decided == score.wrong_defaults == score.wrongly_complete == []


@pytest.mark.slow
def test_a_real_library_keeps_its_contract_from_x86_64(tmp_path):
    name = "onnxruntime-extensions"
    cli_on_arm("verify", name, "--against", write_contract(real.library(name), tmp_path))


@pytest.mark.slow
def test_running_kernels_finds_the_faults_of_x86_64():
    done = on_arm("-m", "ortintrospect", "verify", build_for_arm("run.cc"), "--run", "--json")
    found = {(each["op"], each["rule"]) for each in json.loads(done.stdout)["findings"]}
    # That kernel divides an integer by zero, which gives 0 on Arm.
    assert found == {(f"cases::{op}", rule) for op, rule in USUAL_FAULTS.items() if op != "CrashesOnEmpty"}


@pytest.fixture
def model(tmp_path):
    text = "g (float[2] x) => (float[2] z) { y = my.domain.Foo (x) z = Neg (y) }"
    return models.save(tmp_path, text, opsets={"": 17, "my.domain": 1})


@pytest.mark.slow
def test_a_model_is_checked(model):
    assert "loads the model" in cli_on_arm("check", model, "--lib", build_for_arm(EXAMPLE / "custom_ops.cc"))
    done = on_arm("-m", "ortintrospect", "check", model)
    assert done.returncode == 1 and "Foo" in done.stdout


@pytest.mark.slow
def test_nodes_are_placed(model):
    shown = cli_on_arm("placement", model, "--lib", build_for_arm(EXAMPLE / "custom_ops.cc"))
    assert re.search(r"CPUExecutionProvider +2\b", shown) and "Foo" in shown


@pytest.mark.slow
def test_the_pytest_fixtures_run_an_op(tmp_path):
    (tmp_path / "test_foo.py").write_text(TEST_FOO)
    library = build_for_arm(EXAMPLE / "custom_ops.cc")
    assert "1 passed" in output_on_arm("-m", "pytest", tmp_path, f"--ort-library={library}")
