"""`ortintrospect scan`."""

import json
import shutil

import pytest

from support import cases
from support.building import build
from support.cli import run_cli
from support.scripted import domain, make, op, step
from support.terminal import on_a_terminal

HOSTILE = "[red]<a&\x1b[2J\n::error::\udcff"


def test_the_first_command_lists_a_real_package():
    done = run_cli("scan", "onnxruntime-extensions")
    assert (done.returncode, done.stderr) == (0, "")
    assert "64 ops in 2 domains" in done.stdout and "\x1b" not in done.stdout
    assert sum(" -> " in line for line in done.stdout.splitlines()) == 64


def test_a_page_for_one_op():
    page = run_cli("scan", cases.library("attrs"), "--op", "test.ops::Foo").stdout
    rows = [line.split() for line in page.splitlines()]
    assert ["alpha", "float", "yes", "-"] in rows and ["axis", "int", "no", "-1"] in rows
    done = run_cli("scan", cases.library("attrs"), "--op", "foo")
    assert (done.returncode, done.stdout) == (2, "") and "Did you mean Foo" in done.stderr


REQUIRED = "A * marks a required attribute."
INCOMPLETE = "A ... after the attributes means that the op may have more."
OPTIONAL = [(name, "int", 1) for name in "abcd"]


@pytest.mark.parametrize(
    ("attributes", "options", "cell", "legend"),
    [
        ([("a", "int", 1)], [], "a", []),
        ([("a", "int", "required")], [], "a*", [REQUIRED]),
        ([*OPTIONAL, ("e", "int", "required")], [], "a, b, c, +2 more", []),
        ([("a", "string", "secret")], [], "a*, ...", [REQUIRED, INCOMPLETE]),
        ([("a", "int", "required")], ["--no-probe"], "(float) -> float", ["Attributes were not probed."]),
    ],
)
def test_the_legend_explains_only_the_marks_that_are_shown(attributes, options, cell, legend):
    *_, table, footer = run_cli("scan", make(domain(op(attributes=attributes))), *options).stdout.split(
        "\n\n"
    )
    assert table.endswith(f"  {cell}")
    assert footer.splitlines() == [*legend, "--op NAME shows an op in full."]


def test_a_library_for_old_releases_has_no_upper_limit():
    path = make(step("api", 12) + domain(op(version=8)))
    assert run_cli("scan", path).stdout.splitlines()[1] == "Works on every ONNX Runtime release from 1.14"
    assert "It works on every ONNX Runtime release from 1.14." in run_cli("export", path).stdout


def test_what_the_library_prints_stays_out_of_the_output():
    done = run_cli("scan", cases.library("noisy"), "--json")
    assert json.loads(done.stdout)["format"] == 1 and "noise" not in done.stdout + done.stderr


def test_zero_ops_is_said_plainly():
    done = run_cli("scan", cases.library("domain_not_added"))
    assert done.returncode == 0 and "registers no ops" in done.stdout and "never added" in done.stderr


def test_one_bad_library_does_not_hide_the_others_nor_spoil_a_manifest(tmp_path):
    for name in ("crash", "plain"):
        shutil.copy(cases.library(name), tmp_path)
    (tmp_path / "ops.json").write_text("earlier")
    done = run_cli("scan", tmp_path, "--json", "-o", tmp_path / "ops.json")
    assert done.returncode == 2 and "libcrash.so crashed" in done.stderr
    assert [library["name"] for library in json.loads(done.stdout)["libraries"]] == ["libplain.so"]
    assert (tmp_path / "ops.json").read_text() == "earlier"


def test_the_output_is_never_the_library(tmp_path):
    path = shutil.copy(cases.library("plain"), tmp_path)
    assert run_cli("scan", path, "-o", path).returncode == 2
    assert run_cli("scan", path).returncode == 0


def test_a_manifest_from_a_pipe():
    manifest = run_cli("scan", cases.library("attrs"), "--json").stdout
    assert run_cli("scan", "/dev/stdin", "--json", input=manifest).stdout == manifest


def test_text_stays_text(tmp_path):
    terms = {"name": HOSTILE, "provider": HOSTILE, "attributes": [(HOSTILE, "int", 1)]}
    path = shutil.copy(make(domain(op(**terms), name=HOSTILE)), tmp_path / "мои ops\x1b[2J.so")
    failing = make(step("print", HOSTILE) + step("return", HOSTILE))
    for arguments in ([path], [path, "--op", HOSTILE], [failing]):
        done = run_cli("scan", *arguments)
        for shown in (done.stdout + done.stderr, on_a_terminal("scan", *arguments)):
            assert "[red]<a&\\x1b[2J\\n" in shown
            assert "\x1b[2J" not in shown and "\n::error::" not in shown
    assert json.loads(run_cli("scan", path, "--json").stdout)["libraries"][0]["ops"][0]["name"] == HOSTILE


@pytest.mark.slow
def test_progress_shows_on_a_terminal_when_probing_is_slow():
    assert "Probing libunruly.so" in on_a_terminal("scan", build("unruly.cc", "ONLY_SLOW"))
