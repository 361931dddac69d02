"""Files that are very large or very deep: the work stays linear, and a refusal has no traceback."""

import difflib
import json
import re

import pytest

from ortintrospect import (
    Attribute,
    Kernel,
    Library,
    Op,
    Parameter,
    read_model,
    save_manifest,
    set_metadata,
    verify,
)
from ortintrospect._util import Named, parsing
from support import models
from support.cli import run_cli

VALUES = Named([Parameter("x", ("tensor(float)",))])
KERNEL = Kernel("CPUExecutionProvider", ("tensor(float)",), ("tensor(float)",), 1)


def op(name, attributes=()):
    read = Named(Attribute(each, "int", False, 1) for each in attributes)
    return Op("my", name, 1, VALUES, VALUES, read, attributes_complete=True, kernels=(KERNEL,))


def stale_ops(size):
    return [op(f"Scale{i}") for i in range(size)], [f'ops."my::Scael{i}".doc = ""' for i in range(size)]


def stale_domains(size):
    return [op(f"Scale{i}") for i in range(size)], [f'ops."old::Scale{i}".doc = ""' for i in range(size)]


def stale_attributes(size):
    lines = [f'ops.Scale.attributes.alhpa{i}.doc = ""' for i in range(size)]
    return [op("Scale", (f"alpha{i}" for i in range(size)))], lines


def counting(monkeypatch, owner, name, cost):
    """Spy on a function. The list gets the cost of each call."""
    costs, original = [], getattr(owner, name)

    def spy(*arguments, **keywords):
        costs.append(cost(*arguments))
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, spy)
    return costs


@pytest.mark.parametrize(
    ("stale", "first_hint", "last_hint"),
    [
        (stale_ops, "my::Scale0", None),
        (stale_domains, "my::Scale0", "my::Scale399"),
        (stale_attributes, "alpha0", None),
    ],
)
def test_a_wholly_stale_file_takes_linear_work(tmp_path, monkeypatch, stale, first_hint, last_hint):
    ops, lines = stale(400)
    (docs := tmp_path / "ops.toml").write_text("\n".join(lines))
    compared = counting(monkeypatch, difflib, "get_close_matches", lambda _, known: len(known))
    searched = counting(monkeypatch, Named, "get", lambda items, _: len(items))
    parsed = counting(monkeypatch, parsing.tomllib, "loads", len)
    report = verify(Library("libmy.so", tuple(ops)), docs=docs)
    said = [each.message for each in report.findings if each.rule == "docs-drift"]
    assert sorted(int(each.split(".toml:")[1].partition(":")[0]) for each in said) == list(range(1, 401))
    hints = {
        each.split(".toml:")[1].partition(":")[0]: each.partition("Did you mean ")[2][:-1] for each in said
    }
    assert (hints["1"], hints["400"] or None) == (first_hint, last_hint)
    assert sum(compared) + sum(searched) < 25_000  # One pass over the names for each entry makes 160,000.
    assert parsed == [len(docs.read_text())]


@pytest.fixture
def project(tmp_path):
    save_manifest(Library("libmy.so", (op("Scale"),)), tmp_path / "ops.json")
    models.save(tmp_path, "g (float[1] x) => (float[1] y) { y = Neg(x) }")
    return tmp_path


def test_a_command_parses_each_file_once(project, monkeypatch):
    files = {
        "pyproject.toml": f'# {project}\n[tool.ortintrospect]\ndocs = "ops.toml"\nwaive = ["undocumented"]',
        "ops.toml": "ops.Scael = {}",
    }
    for name, text in files.items():
        (project / name).write_text(text)
    parsed = counting(monkeypatch, parsing.tomllib, "loads", str)
    assert "ops.toml:1: ops.Scael is not" in run_cli("verify", "ops.json", cwd=project).stdout
    assert parsed == list(files.values())


DEEP_TOML = {
    "dotted key": "a." * 3000 + "a = 1",
    "key without a value": '"a".' * 300_000,
    "header": "[" + "a." * 3000 + "a]",
    "array of tables": "[[" + "a." * 3000 + "a]]",
    "lists": "a = " + "[" * 3000 + "]" * 3000,
    "inline tables": "a = " + "{a = " * 3000 + "1" + "}" * 3000,
    "each a little": "[" + "a." * 40 + "a]\t\n" + "b." * 40 + "b = " + "[{c = " * 20 + "1" + "}]" * 20,
}


@pytest.mark.parametrize("text", DEEP_TOML.values(), ids=DEEP_TOML)
def test_deep_toml_is_refused_wherever_it_is_read(project, text):
    for name, command in (
        ("ops.toml", "verify ops.json --docs ops.toml"),
        ("ops.toml", "docs ops.json -o ops.toml"),
        ("entries.toml", "model set model.onnx --from entries.toml"),
        ("pyproject.toml", "verify ops.json"),
    ):
        (project / name).write_text(f"[tool.ortintrospect]\n{text}")
        done = run_cli(*command.split(), cwd=project)
        line = 2 + text.count("\n")
        assert (done.returncode, f"{name}:{line}: keys or lists are nested deeper" in done.stderr) == (
            2,
            True,
        )


@pytest.mark.parametrize("depth", [101, 600, 950, 100_000])
def test_deep_json_is_refused_wherever_it_is_read(project, depth):
    deep = "[" * depth + "]" * depth
    shown = json.loads(run_cli("model", "show", "model.onnx", "--json", cwd=project).stdout)
    manifest = json.loads((project / "ops.json").read_text())
    for document, command, words in (
        ({"key": "DEEP"}, "model set model.onnx --from", "nested too deeply"),
        (
            {**shown, "model_version": "DEEP"},
            "model set model.onnx --with-header --from",
            "nested too deeply",
        ),
        ({**manifest, "libraries": "DEEP"}, "scan", "nesting|malformed"),
    ):
        (project / "deep.json").write_text(json.dumps(document).replace('"DEEP"', deep))
        done = run_cli(*command.split(), "deep.json", cwd=project)
        assert done.returncode == 2 and re.search(words, done.stderr)
    set_metadata(project / "model.onnx", {"ortintrospect.requires": deep})
    assert "is not a stamp" in run_cli("model", "show", "model.onnx", cwd=project).stderr


def test_the_deepest_files_that_are_allowed(project):
    for name, text, entries in (
        ("a.toml", "a." * 99 + "a = 0x1", {"a." * 99 + "a": "0x1"}),
        ("a.json", '{"a": ' + "[" * 99 + "]" * 99 + "}", {"a": "[" * 99 + "]" * 99}),
    ):
        (project / name).write_text(text)
        run_cli("model", "set", "model.onnx", "--replace", "--from", name, cwd=project)
        assert read_model(project / "model.onnx").metadata == entries
