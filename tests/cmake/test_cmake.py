"""The CMake package under Make and Ninja, in folders with spaces and other scripts."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata, resources

import pytest

import ortintrospect
from support import effects, headers
from support.building import EXAMPLE
from support.cases import library
from support.cli import run_cli
from support.foreign import dll
from support.scripted import domain, make, op

# The test extra installs cmake and ninja beside Python, which need not be on PATH.
PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
GENERATORS = ["Ninja", "Unix Makefiles"]
VERIFYING = "Verifying the ops"

# The library is linked, and then replaced with a scripted one: a change of op.bin is a change of source.
PROJECT = """
cmake_minimum_required(VERSION 3.20)
set(CMAKE_C_COMPILER_FORCED TRUE)  # Trying the compiler takes most of the time of configuring.
project(ops LANGUAGES C)
add_library(ops SHARED empty.c)
set_target_properties(ops PROPERTIES LINK_DEPENDS "${CMAKE_SOURCE_DIR}/op.bin")
add_custom_command(TARGET ops POST_BUILD VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_SOURCE_DIR}/op.bin" "$<TARGET_FILE:ops>")
find_package(ortintrospect 0.1 CONFIG REQUIRED)
ortintrospect_verify(%s)
"""


class Project:
    """A CMake project. ONNX Runtime is hidden from its commands, for it takes half the time of a `verify`."""

    def __init__(self, folder):
        self.source = folder / "мой проект 例"
        self.source.mkdir()
        self.hiding = folder / "sitecustomize.py"
        self.hiding.write_text("import sys; sys.modules['onnxruntime'] = None")

    def run(self, *command, fails=False):
        paths = filter(None, [str(self.hiding.parent), os.environ.get("PYTHONPATH")])
        env = {**os.environ, "PATH": PATH, "PYTHONPATH": os.pathsep.join(paths)}
        options = {"cwd": self.source, "env": env, "text": True}
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert bool(done.returncode) == fails, done.stdout
        return " ".join(done.stdout.split())

    def write(self, arguments, binary):
        (self.source / "CMakeLists.txt").write_text(PROJECT % arguments)
        (self.source / "empty.c").write_text("int nothing;")
        self.change(binary)

    def change(self, binary):
        shutil.copyfile(binary, self.source / "op.bin")

    def configure(self, generator="Ninja", *options, fails=False):
        if generator == "Unix Makefiles" and not shutil.which("make"):
            pytest.skip("needs make")
        options = options or [f"-Dortintrospect_DIR={run_cli('--cmakedir').stdout.strip()}"]
        python = f"-DPython_EXECUTABLE={sys.executable}"
        return self.run("cmake", "-B", "build", "-G", generator, python, *options, fails=fails)

    def build(self, target="all", fails=False):
        return self.run("cmake", "--build", "build", "--target", target, fails=fails)

    def test(self, fails=False):
        return self.run(
            "ctest", "--test-dir", "build", "--no-tests=error", "--output-on-failure", fails=fails
        )


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_fault_fails_every_build_until_it_is_fixed(project, generator):
    project.write("TARGET ops", library("plain"))
    project.configure(generator)
    assert VERIFYING in project.build()
    assert VERIFYING not in project.build()
    project.change(library("variadic_input_not_last"))
    for _ in range(2):
        assert "error[" in project.build(fails=True)
    assert "error[" in project.test(fails=True)
    project.change(library("plain"))
    assert VERIFYING in project.build()


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.slow
def test_the_life_of_a_contract(project, generator):
    contract = project.source / "наш contract.json"
    project.write(f'TARGET ops CONTRACT "{contract.name}"', make(domain(op(), op(name="Bar"))))
    assert "ops_update_contract" in project.configure(generator)
    assert contract.name in project.build(fails=True)
    project.build("ops_update_contract")
    both = contract.read_text()
    assert [found["name"] for found in json.loads(both)["libraries"][0]["ops"]] in (
        ["Foo", "Bar"],
        ["Bar", "Foo"],
    )

    project.configure(generator)
    project.change(library("crash"))
    project.build("ops_update_contract", fails=True)
    assert contract.read_text() == both

    project.change(library("plain"))
    assert "test.ops::Bar" in project.build(fails=True)
    project.build("ops_update_contract")
    project.build()
    contract.write_text(both)
    assert "test.ops::Bar" in project.build(fails=True)


@pytest.mark.slow
def test_options_reach_verify(project):
    project.write("TARGET ops RUNTIME 1.17", library("api_24"))
    project.configure()
    assert "1.24" in project.build(fails=True)
    (rule,) = {
        f.rule for f in ortintrospect.verify(library("duplicate_op")).findings if f.severity == "warning"
    }
    project.write("TARGET ops STRICT", library("duplicate_op"))
    assert rule in project.build(fails=True)
    project.write(f"TARGET ops STRICT WAIVE {rule} TIMEOUT 30 IMPORTS json", library("duplicate_op"))
    assert "1 waived" in project.build()
    project.write("TARGET ops STUB_MISSING", library("missing_dependency"))
    assert "libabsent.so.1" in project.build()
    project.write("TARGET ops ENTRY RegisterMyOps", make(domain(op()), variant="other_entry"))
    assert VERIFYING in project.build()


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.slow
def test_a_baseline_and_a_choice_of_ops(project, generator):
    binary = make(domain(op(provider="CPU"), op(name="Bar", provider="CPU")))
    baseline = project.source / "наш known.json"
    project.write(f'TARGET ops STRICT BASELINE "{baseline.name}" OP * !B*', binary)
    assert "known.json yet" in project.configure(generator)
    assert "does not exist" in project.build(fails=True)
    baseline.write_text(run_cli("verify", binary, "--op=Foo", "--json").stdout)
    project.configure(generator)
    assert "1 accepted by the baseline" in project.build()
    assert VERIFYING not in project.build()
    baseline.write_text('{"findings": []}')
    assert "unknown-provider" in project.build(fails=True)


@pytest.mark.slow
def test_permissions_and_examples_reach_the_contract(project, monkeypatch):
    (cache := project.source / "cache/cache.bin").parent.mkdir()
    monkeypatch.setenv("CACHE_FILE", str(cache))
    effects.save_model(project.source / "key.onnx", f'NeedsLicence <licence = "{effects.KEY}">')
    arguments = "TARGET ops CONTRACT ops.json EXAMPLES key.onnx KEEP_EXAMPLES ALLOW_NETWORK ALLOW_WRITE cache"
    project.write(arguments, effects.library())
    project.configure()
    project.build("ops_update_contract")
    assert cache.exists() and effects.KEY in (project.source / "ops.json").read_text()


@pytest.mark.slow
def test_a_cross_build_only_reads_the_library(project, tmp_path):
    (tmp_path / "sound.dll").write_bytes(dll())
    (tmp_path / "mangled.dll").write_bytes(dll(["_Z17RegisterCustomOpsv"]))
    project.write("TARGET ops CONTRACT absent.json RUNTIME 1.17 RUN STRICT", tmp_path / "sound.dll")
    package = f"-Dortintrospect_DIR={run_cli('--cmakedir').stdout.strip()}"
    for said in (project.configure("Ninja", package, "-DCMAKE_SYSTEM_NAME=Linux"), project.build()):
        assert "--no-load, because this build is cross-compiling" in said
        assert "Skipped: CONTRACT, RUNTIME, RUN." in said
    project.change(tmp_path / "mangled.dll")
    assert "no-entry-point" in project.build(fails=True)
    project.write("TARGET ops LOAD", library("variadic_input_not_last"))
    assert "variadic-not-last" in project.build(fails=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("TARGET nothing", "none named 'nothing'"),
        ("TARGET ops CONTRAKT x", "unknown arguments"),
        ('TARGET ops CONTRACT "${unset}"', "CONTRACT has no value"),
        ("TARGET ops BASELINE ${unset}", "BASELINE has no value"),
    ],
)
def test_bad_arguments(project, arguments, words):
    project.write(arguments, library("plain"))
    assert words in project.configure(fails=True)


@pytest.mark.slow
def test_the_example_project(project):
    """Found as scikit-build-core finds it, through the entry point. Its kernels run in ONNX Runtime."""
    project.hiding.unlink()
    shutil.copytree(EXAMPLE, project.source, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
    (entry_point,) = metadata.entry_points(group="cmake.root", name="ortintrospect")
    root = os.path.dirname(resources.files(entry_point.load()) / "ortintrospectConfig.cmake")
    project.configure(
        "Ninja", f"-Dortintrospect_ROOT={root}", f"-DONNXRUNTIME_INCLUDE_DIR={headers.include_dir()}"
    )
    assert VERIFYING in project.build()
    assert "100% tests passed" in project.test()
    assert "7 passed" in project.run(sys.executable, "-m", "pytest")

    source = project.source / "custom_ops.cc"
    source.write_text(source.read_text().replace("alpha_ = 0.5F", "alpha_ = 0.25F"))
    assert "alpha" in project.build(fails=True)
    faithful = source.read_text().replace("0.25F", "0.5F")
    source.write_text(faithful.replace("alpha_ * x", "1.01F * alpha_ * x"))
    said = project.build(fails=True)
    assert "error[result-changed]" in said and "error[wrong-result]" in said
    source.write_text(faithful.replace("i < count;", "i <= count;"))
    assert "out-of-bounds" in project.build(fails=True)
