"""The pytest plugin's options, marker, scan fixtures and contract."""

import os
import shutil
import subprocess
import sys

import pytest

from support.building import example_library
from support.cache import cached
from support.cases import library
from support.scripted import domain, make, op

_ONLY_OURS = ("-p", "ortintrospect", "-p", "xdist")


@pytest.fixture
def project(pytester, monkeypatch):
    """Has two.so with Foo and Bar, and one.so with Foo."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other plugins take seconds to import
    shutil.copy(make(domain(op(), op(name="Bar"))), pytester.path / "two.so")
    shutil.copy(library("plain"), pytester.path / "one.so")
    return pytester


def passed(result):
    assert result.ret == 0
    return sorted(line.split("::", 1)[1] for line in result.outlines if line.startswith("PASSED "))


def run(pytester, *arguments):
    return pytester.runpytest_inprocess("-rA", *_ONLY_OURS, *arguments)


def test_it_adds_no_test_and_imports_nothing_until_it_is_used(project):
    project.makepyfile("""
        import sys, pytest

        @pytest.fixture
        def ort_op():
            return "the project's own"

        def test_it(ort_op):
            ours = {name for name in sys.modules if name.startswith("ortintrospect.")}
            assert ours == {"ortintrospect.testing", "ortintrospect.testing.plugin"}
            assert not {"numpy", "onnx", "onnxruntime", "click", "elftools"} & set(sys.modules)
    """)
    assert passed(project.runpytest_subprocess("-rA", *_ONLY_OURS, "--ort-library=one.so")) == ["test_it"]


@pytest.mark.slow
def test_it_works_under_pytest_6(project, monkeypatch):
    def install(folder):
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "-t", folder, "pytest==6.2.5"], check=True
        )

    monkeypatch.setenv("PYTHONPATH", str(cached("pytest-6.2.5", install)), prepend=os.pathsep)
    project.makepyfile("""
        import pytest

        def test_unrelated(): assert pytest.__version__ == "6.2.5"

        @pytest.mark.ort_library("one.so", probe=False)
        def test_ours(ort_op, ort_contract): ort_contract("ops.json")
    """)
    result = project.runpytest_subprocess("-rA", "-p", "ortintrospect", "--ort-update-contract")
    assert passed(result) == ["test_ours[test.ops::Foo]", "test_unrelated"]


def test_a_marker_beats_the_option_which_beats_the_ini_file(project, monkeypatch):
    project.makeini("[pytest]\nort_library = one.so")
    folder = project.mkdir("deeper")
    shutil.copy(library("two_domains"), folder / "near.so")
    (folder / "test_it.py").write_text("""
import pytest

@pytest.fixture(scope="module")
def name(ort_library):
    return ort_library.name

def test_before(name, ort_library, pytestconfig):
    assert name == ("two.so" if pytestconfig.getoption("ort_library") else "one.so")
    pytestconfig.first = ort_library

@pytest.mark.ort_library("near.so", probe=False)
def test_marked(name, ort_library):
    assert name == "near.so" and not ort_library.probed

def test_after(ort_library, pytestconfig):
    assert ort_library is pytestconfig.first
""")
    monkeypatch.chdir(folder)
    for options in ([], ["--ort-library=../two.so"]):
        run(project, "--strict-markers", *options).assert_outcomes(passed=3)


OPS = """
import pytest

def test_op(ort_op, ort_library):
    assert ort_library[ort_op.qualified_name] is ort_op

def test_library(ort_library):
    assert ort_library.ops
"""


def test_ops_have_readable_ids(project):
    project.makepyfile(OPS)
    assert passed(run(project, "--ort-library=two.so")) == [
        "test_library",
        "test_op[test.ops::Bar]",
        "test_op[test.ops::Foo]",
    ]


def test_run_op_takes_the_op_of_ort_op(project):
    project.makepyfile("""
        def test_it(run_op, ort_op):
            (output,) = run_op(ort_op, [1, 1])
            assert (output.dtype.name, output.tolist()) == ("float32", [0.5, 0.5])
    """)
    result = project.runpytest_subprocess("-rA", "-p", "ortintrospect", f"--ort-library={example_library()}")
    assert passed(result) == ["test_it[my.domain::Foo]"]


def test_several_libraries_under_xdist(project):
    project.makepyfile(OPS)
    assert passed(run(project, "-n2", "--ort-library=one.so", "--ort-library=two.so")) == [
        "test_library[one.so]",
        "test_library[two.so]",
        "test_op[one.so-test.ops::Foo]",
        "test_op[two.so-test.ops::Bar]",
        "test_op[two.so-test.ops::Foo]",
    ]


def test_without_a_usable_library_its_tests_fail_and_the_others_run(project):
    project.makepyfile(f"""
        from pytest import mark

        def test_unrelated(): pass
        def test_unnamed(ort_op): pass
        def test_unnamed_run(run_op): pass

        @mark.ort_library("absent.so")
        def test_absent(ort_library): pass

        @mark.ort_library({str(library("crash"))!r})
        def test_crash(ort_session_options): pass

        @mark.ort_library({str(library("empty"))!r})
        def test_empty(ort_op): pass

        @mark.ort_library("one.so", prob=False)
        def test_misspelt(ort_contract): pass
    """)
    result = run(project)
    result.assert_outcomes(passed=1, errors=6)
    for words in ("--ort-library=PATH", "no file absent.so", "SIGSEGV", "registers no ops", "has no prob="):
        assert words in result.stdout.str()


@pytest.mark.parametrize(
    ("body", "file"), [("ort_contract('ops.json')", "ops.json"), ("pass", "ort-contract.json")]
)
def test_the_life_of_a_contract(project, body, file):
    project.makeini("[pytest]\nort_library = ops.so")
    project.makepyfile(f"def test_it(ort_contract): {body}")

    def attempt(binary, *options, **outcomes):
        shutil.copy(project.path / binary, project.path / "ops.so")
        result = run(project, *options)
        result.assert_outcomes(**outcomes)
        return result.stdout.str()

    assert "--ort-update-contract" in attempt("one.so", failed=1)
    assert not (project.path / file).exists()
    attempt("one.so", "--ort-update-contract", passed=1)
    attempt("two.so", passed=1)
    assert "Bar" not in (project.path / file).read_text()
    attempt("two.so", "--ort-update-contract", passed=1)
    failure = attempt("one.so", failed=1)
    assert "Removed\n  error[op-removed] test.ops::Bar" in failure
    assert "If the break is intended, run pytest with --ort-update-contract" in failure
    assert "ortintrospect scan" not in failure
    project.makepyprojecttoml('[tool.ortintrospect]\nwaive = ["op-removed:Bar"]')
    attempt("one.so", passed=1)


def test_updating_a_contract_replaces_no_input_and_no_read_only_file(project):
    (docs := project.path / "ops.toml").write_text("# mine")
    (frozen := project.path / "frozen.json").write_text("{}")
    frozen.chmod(0o444)
    project.makepyfile("""
        import pytest

        @pytest.mark.ort_library("one.so", docs="ops.toml", probe=False)
        @pytest.mark.parametrize("file", ["ops.toml", "frozen.json", "two.so"])
        def test_it(ort_contract, file): ort_contract(file)
    """)
    result = run(project, "--ort-update-contract")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*is also an input*", "*is read-only*", "*is a library*"])
    assert (docs.read_text(), frozen.read_text()) == ("# mine", "{}")


def test_a_contract_of_several_libraries(project):
    project.makepyfile("def test_it(ort_contract): assert not ort_contract().findings")
    both = ["--ort-library=one.so", "--ort-library=two.so"]
    run(project, *both, "--ort-update-contract").assert_outcomes(passed=1)
    shutil.copy(project.path / "one.so", project.path / "two.so")
    run(project, *both).stdout.fnmatch_lines(["*two.so*Bar*", "*1 failed*"])
