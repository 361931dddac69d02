"""The shortcuts that keep the tests quick must not change what a test sees."""

import os
import shutil
from pathlib import Path

import pytest

import ortintrospect
from support import scans
from support.building import EXAMPLE, example_library
from support.cli import run_cli, run_cli_process

TESTS = Path(__file__).parent


@pytest.mark.parametrize(
    ("arguments", "status"), [("scan contract.json", 0), ("scan absent.so", 2), ("scan --no-such-option", 2)]
)
def test_a_command_ends_in_this_process_as_it_does_in_a_new_one(arguments, status):
    before = os.getcwd(), dict(os.environ), os.fstat(1).st_ino
    options = {"cwd": EXAMPLE, "env": {**os.environ, "COLUMNS": "70"}}
    ours, real = (run(*arguments.split(), **options) for run in (run_cli, run_cli_process))
    assert (ours.returncode, ours.stdout, ours.stderr) == (status, real.stdout, real.stderr)
    assert real.returncode == status and ours.args != real.args
    assert (os.getcwd(), dict(os.environ), os.fstat(1).st_ino) == before


def test_a_scan_is_shared_until_its_options_environment_or_file_change(tmp_path, monkeypatch):
    path = shutil.copy(example_library(), tmp_path)
    shared = scans.scan(path, probe=False)
    assert scans.scan(path, probe=False) is shared and shared == ortintrospect.scan(path, probe=False)
    assert scans.scan(path).probed and not shared.probed
    with monkeypatch.context() as patch:
        patch.setenv("SOME_VARIABLE", "1")
        assert scans.scan(path, probe=False) is not shared
    os.utime(path, (0, 0))
    assert scans.scan(path, probe=False) is not shared


def test_nothing_can_be_compiled_during_collection(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeconftest((TESTS / "conftest.py").read_text())
    pytester.makepyfile("from support.building import build\nLIBRARY = build('cases.c')")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*RuntimeError: * is needed during collection*"])
