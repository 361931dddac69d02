"""`verify`, `diff` and `rules` on the command line."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import ortintrospect
from ortintrospect._lint import GROUPS
from ortintrospect._lint.registry import RULES
from support import scans
from support.cases import library
from support.cli import run_cli
from support.scripted import domain, make, op, step


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """old.json has Foo and Bar. new.json has only Foo, and has lost its shape function."""
    folder = tmp_path_factory.mktemp("manifests")
    for name, steps in (("old", op(shape=True) + op(name="Bar")), ("new", op())):
        ortintrospect.save_manifest(scans.scan(make(domain(steps))), folder / f"{name}.json")
    shutil.copy(library("plain"), folder / "lib.so")
    (folder / "newer.json").write_text('{"format": 2}')
    (folder / "cut.json").write_text('{"format": 1, "libraries": [{"name": "x", "ops": [{}]}]}')
    return folder


def diff(folder, *options, cwd=None):
    return run_cli("diff", folder / "old.json", folder / "new.json", *options, cwd=cwd or folder)


def test_many_libraries_get_one_verdict(tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    given = library("noisy"), library("crash"), tmp_path / "text.so"
    done = run_cli("verify", *given, "--json", "--junit", tmp_path / "report.xml")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and not report["ok"]
    found = [(finding["subject"], finding["rule"], finding["severity"]) for finding in report["findings"]]
    assert found == [("libcrash.so", "registration-crashes", "error"), ("text.so", "not-a-library", "error")]
    assert ElementTree.parse(tmp_path / "report.xml").getroot().get("failures") == "2"


def test_a_contract_and_a_runtime(folder):
    done = run_cli("verify", "lib.so", "--against", "new.json", "--runtime", "1.17", "-q", cwd=folder)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    done = run_cli("verify", "lib.so", "--against", "old.json", "--runtime", "1.16", "-q", cwd=folder)
    assert done.returncode == 1
    assert re.findall(r"^\w+\[(.*?)\]", done.stdout, re.MULTILINE) == ["runtime-too-old", "op-removed"]


def test_strict_and_waivers(folder):
    assert diff(folder).returncode == 1
    done = diff(folder, "--waive", "op-removed:Bar", "--waive", "no-ops")
    assert done.returncode == 0 and "note[unused-waiver]" in done.stdout and "1 waived" in done.stdout
    done = diff(folder, "--waive", "op-removed", "--strict", "--format", "github")
    assert done.returncode == 1 and done.stdout.startswith("::error title=shape-function-removed")


def test_settings_in_pyproject(folder, tmp_path):
    table = 'strict = true\nwaive = ["op-removed", "type-removed", "no-ops"]'
    (tmp_path / "pyproject.toml").write_text(f"[tool.ortintrospect]\n{table}")
    done = diff(folder, cwd=tmp_path)
    assert done.returncode == 1 and "waiver type-removed" in done.stdout
    assert "no-ops" not in done.stdout  # which is for verify
    assert diff(folder, "--no-strict", "--config", tmp_path / "pyproject.toml").returncode == 0


def test_verify_notes_an_unused_waiver_of_a_rule_about_loading(folder, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.ortintrospect]\nwaive = ["api-not-linked"]')
    assert (
        "The waiver api-not-linked matches no" in run_cli("verify", folder / "new.json", cwd=tmp_path).stdout
    )


@pytest.mark.parametrize("style", ["text", "json", "junit", "github"])
def test_a_hostile_library(style):
    text = "\x1b[2J\n::error::forged <&]]>\udcff"
    hostile = make(step("print", text) + step("return", text), "lib\x1b1.so")
    named = make(domain(op(name=text, provider=text), op(name=text + "2", quirk="create_fails"), name=text))
    done = run_cli("verify", hostile, named, "--format", style)
    assert done.returncode == 1 and "registration-fails" in done.stdout and "unknown-provider" in done.stdout
    assert (
        done.stdout.replace("\n", "").isprintable() and "\n::error::" not in done.stdout and not done.stderr
    )
    {"json": json.loads, "junit": ElementTree.fromstring}.get(style, str)(done.stdout)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("verify absent.so", "There is no file absent.so"),
        ("verify lib.so --against absent.json", "There is no file absent.json"),
        ("verify lib.so --against newer.json", "Upgrade ortintrospect"),
        ("verify lib.so --runtime latest", "is not a release"),
        ("verify lib.so --waive no-op", "Did you mean no-ops"),
        ("verify lib.so --import no_such_module", "Cannot import no_such_module"),
        ("verify lib.so --junit lib.so", "is also an input"),
        ("diff old.json cut.json", "libraries[0].ops[0]"),
        ("diff old.json new.json --junit absent/report.xml", "Cannot write"),
        ("rules nul-op", "Did you mean null-op"),
    ],
)
def test_bad_input(folder, arguments, words):
    done = run_cli(*arguments.split(), cwd=folder)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr


def test_rules():
    listed = json.loads(run_cli("rules", "--json").stdout)["rules"]
    assert len(listed) == len(RULES) == sum(map(len, GROUPS.values()))
    assert all(
        re.fullmatch(r"[a-z]+(-[a-z]+)*", rule["id"]) and rule["why"] and rule["remedy"] for rule in listed
    )
    assert len(run_cli("rules").stdout.splitlines()) == len(RULES) + 1
    assert RULES["null-op"].remedy in run_cli("rules", "null-op").stdout


def test_the_rules_page_is_current():
    page = Path(__file__).parents[2] / "docs/rules.md"
    assert page.read_text() == run_cli("rules", "--markdown").stdout, (
        "ortintrospect rules --markdown > docs/rules.md"
    )
