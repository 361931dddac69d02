"""Entries from files and other models, and the header's own fields."""

import json

import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from onnx import helper

from ortintrospect import InputError, read_model, set_metadata
from ortintrospect._model import read_entry_file, stamps
from ortintrospect.cli import commands
from ortintrospect.errors import ModelWarning
from support import models

ENTRIES = {"author": "Zoë", "version": "1.10", "labels": '["a",  "b"]'}


def make(folder, name, entries=(), body="y = Relu(x)"):
    model = models.parse(f"g (float[1] x) => (float[1] y) {{ {body} }}")
    helper.set_model_props(model, dict(entries))
    model.graph.doc_string = "Of the graph"
    return models.save(folder, model, name)


def run(*words):
    done = CliRunner().invoke(commands, ["model", *map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def as_ort(path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path.with_suffix(".ort")), 4
    onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return path.with_suffix(".ort")


def as_shown(path):
    path.with_suffix(".json").write_text(run("show", path, "--json").stdout, "utf-16")
    return path.with_suffix(".json")


def renamed(path):
    return path.rename(path.with_suffix(".bin"))


@pytest.mark.runtime
@pytest.mark.parametrize("form", [renamed, as_ort, as_shown])
def test_from_another_model(tmp_path, form):
    set_metadata(source := make(tmp_path, "a.onnx", ENTRIES), description="Words", producer="me")
    source, target = form(source), make(tmp_path, "b.onnx", {"own": "1"})
    warnings = [
        line for line in run("set", target, "--from", source).stderr.splitlines() if "warning" in line
    ]
    assert len(warnings) == 1 and "another description, producer. Only --with-header" in warnings[0]
    assert (read_model(target).metadata, read_model(target).doc) == ({"own": "1", **ENTRIES}, "")
    run(
        "set",
        target,
        "--from",
        source,
        "--with-header",
        "--producer=you",
        "--replace",
        "--remove=labels",
        "author=X",
    )
    seen = onnxruntime.InferenceSession(str(target), providers=["CPUExecutionProvider"]).get_modelmeta()
    assert seen.custom_metadata_map == {"author": "X", "version": "1.10"}
    assert (seen.description, seen.producer_name, onnx.load(target).model_version) == ("Words", "you", 0)


@pytest.mark.runtime
def test_the_graphs_description_is_shown(tmp_path):
    set_metadata(path := make(tmp_path, "a.onnx"), description="Of the model")
    for model in map(read_model, (path, as_ort(path))):
        assert (model.doc, model.to_json()["graph_doc"]) == ("Of the model", "Of the graph")
        assert "graph description  Of the graph" in str(model)


def test_swapped_models_lose_nothing(tmp_path):
    full, bare = make(tmp_path, "a.onnx", ENTRIES), make(tmp_path, "b.onnx")
    with pytest.raises(InputError, match=r"b\.onnx has no metadata entries"):
        set_metadata(full, read_model(bare), replace=True)
    assert set_metadata(bare, read_model(full)) == read_model(full).metadata == ENTRIES


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"version https://git-lfs", "Git LFS"), (b"\x08\x08\x3a\x7f", "truncated"), (b"", "empty")],
)
def test_a_damaged_model_is_not_read_as_text(tmp_path, content, words):
    (file := tmp_path / "a.onnx").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_entry_file(file)


def test_a_users_key_called_metadata_is_an_entry(tmp_path):
    (file := tmp_path / "a.json").write_text('{"metadata": {"a": 1}, "format": "onnx", "opsets": [17]}')
    assert read_entry_file(file).values == {"metadata": '{"a": 1}', "format": "onnx", "opsets": "[17]"}
    shown = read_model(make(tmp_path, "a.onnx")).to_json()
    file.write_text(json.dumps({**shown, "metadata": None}))
    with pytest.raises(InputError, match="output of `model show --json`"):
        read_entry_file(file)


@pytest.mark.parametrize(
    ("template", "spellings"),
    [
        ('{{"k": {}}}', '1.10 1e3 1E+03 -0.0 1e999 0.10000000000000000001 NaN [1.10,~{"é":~[2.0,~null]}]'),
        (
            "k = {} # = 2",
            "1.10 +1.0 1_000 0xFF 1e3 -inf 2024-01-02T03:04:05Z 2024-01-02~03:04:05.50 [1.10,~2]",
        ),
    ],
)
def test_numbers_keep_their_spelling(tmp_path, template, spellings):
    for spelling in (each.replace("~", " ") for each in spellings.split()):
        (file := tmp_path / "entries").write_text(template.format(spelling), "utf-8")
        assert read_entry_file(file).values == {"k": spelling}


def test_toml_strings_and_lists_stay_valid(tmp_path):
    lines = [
        "# it's",
        'a = "x = 1 \\" = 2"',
        'b = """\nc = 0x1 ""\n"""',
        "'d = 1' = 'e = 1\\'",
        "f = [1_0.0, {g = 0x1}]",
    ]
    (file := tmp_path / "a.toml").write_text("\n".join([*lines, "h = {i = 0o7}"]))
    expected = {
        "a": 'x = 1 " = 2',
        "b": 'c = 0x1 ""\n',
        "d = 1": "e = 1\\",
        "f": '[10.0, {"g": 1}]',
        "h.i": "0o7",
    }
    assert read_entry_file(file).values == expected


def test_a_copied_stamp_stays_true(tmp_path):
    def stamp(**libraries):
        return {stamps.KEY: stamps.dumps(libraries, {})}

    both = stamp(a=["test.ops::Foo"], b=["test.ops::Bar"])
    source = read_model(make(tmp_path, "a.onnx", both, body := "t = test.ops.Foo(x) y = test.ops.Bar(t)"))
    assert set_metadata(make(tmp_path, "b.onnx", {}, body), source) == both
    own = stamp(c=["test.ops::Foo"])
    for entries, body, words, expected in (
        ({}, "y = Relu(x)", "left out", {}),
        ({}, "y = test.ops.Foo(x)", "only in part", stamp(a=["test.ops::Foo"])),
        (own, "y = test.ops.Foo(x)", "keeps its own", own),
    ):
        with pytest.warns(ModelWarning, match=words) as caught:
            assert set_metadata(make(tmp_path, "b.onnx", entries, body), source) == expected
        assert caught[0].filename == __file__


def test_bad_fields_write_nothing(tmp_path):
    before = (path := make(tmp_path, "a.onnx")).read_bytes()
    for bad in (
        {"version": "1.10"},
        {"version": -1},
        {"version": 2**63},
        {"domain": 1},
        {"producer": "\udcff"},
    ):
        with pytest.raises(InputError):
            set_metadata(path, {"a": "b"}, **bad)
    assert path.read_bytes() == before


def test_a_key_with_a_fields_name_gets_a_hint_once(tmp_path):
    path = make(tmp_path, "a.onnx")
    said = run("set", path, "Description=a", "model_version=2", "domain=b", "--domain=b", "author=c").stderr
    assert said.count("warning") == 2 and "use --description" in said and "use --version" in said
    assert (read_model(path).metadata["Description"], read_model(path).doc) == ("a", "")
    assert "warning" not in run("set", path, "Description=b").stderr
