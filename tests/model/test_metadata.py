"""Writing metadata: from Python and the command line, and when things go wrong."""

import os
import resource
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from ortintrospect import InputError, ModelError, read_model, set_metadata
from ortintrospect._model import read_entry_file
from support import models
from support.cli import run_cli
from support.wire_damage import field

PLAIN = "g (float[1] x) => (float[1] y) { y = Relu(x) }"


@pytest.fixture
def path(tmp_path):
    return models.save(tmp_path, PLAIN)


@pytest.fixture
def external(tmp_path):
    model = models.parse(PLAIN)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(1000, np.float32), "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    return tmp_path / "model.onnx"


def stored(path):
    return [(each.key, each.value) for each in onnx.load(path, load_external_data=False).metadata_props]


def append_entry(path, key, value):
    with path.open("ab") as file:
        file.write(field(14, field(1, key) + field(2, value)))


def test_unknown_fields_survive_and_duplicates_do_not(path):
    path.write_bytes(original := path.read_bytes() + field(999, b"from the future"))
    for value in (b"first", b"last"):
        append_entry(path, b"k", value)
    set_metadata(path, {"other": 1})
    assert stored(path) == [("k", "last"), ("other", "1")]
    set_metadata(path, replace=True)
    assert path.read_bytes() == original


def test_python_values(path):
    values = {"i": 3, "f": 1e-7, "n": np.float32(0.5), "b": True, "l": ["é", 2], "a": np.arange(2), "s": b"x"}
    assert list(set_metadata(path, values).values()) == [
        "3",
        "1e-07",
        "0.5",
        "True",
        '["é", 2]',
        "[0, 1]",
        "x",
    ]
    before = path.read_bytes()
    for bad in ({"k": None}, {"k": object()}, {"": "v"}, {1: "v"}, {"k": b"\xff"}, {"k": "\ud800"}, ["k"]):
        with pytest.raises(InputError):
            set_metadata(path, bad)
    assert path.read_bytes() == before


def test_command_line(path, tmp_path):
    (tmp_path / "m.toml").write_text('a = 1.50\nb = "file"\norg.author = "Zoë"\nday = 2024-01-02', "utf-8")
    assert (
        run_cli("model", "set", path, "--from", tmp_path / "m.toml", "b=x=1,y=2", "名=値", "e=").returncode
        == 0
    )
    assert dict(stored(path)) == {
        "a": "1.50",
        "b": "x=1,y=2",
        "org.author": "Zoë",
        "day": "2024-01-02",
        "名": "値",
        "e": "",
    }
    done = run_cli("model", "set", path, "--remove", "a", "--remove", "typo", "-o", tmp_path / "copy.onnx")
    assert "warning: model.onnx has no metadata entry typo" in done.stderr
    assert stored(tmp_path / "copy.onnx") == stored(path)[1:]
    for words in (
        [],
        ["novalue"],
        ["=v"],
        ["k=v", "--remove", "k"],
        ["--from", "absent"],
        ["k=v", "-o", "no/dir"],
    ):
        assert run_cli("model", "set", path, *words).returncode == 2


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize(
    "text", ['\r\n{\r\n"作者": "Жанна",\r\n"n": 2}\r\n', '"作者" = "Жанна"\r\nn = 2\r\n']
)
def test_files_as_editors_save_them(tmp_path, encoding, text):
    (file := tmp_path / "metadata.txt").write_bytes((" " + text).encode(encoding))
    assert read_entry_file(file).values == {"作者": "Жанна", "n": 2}


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b'{"a": 1,\n}', "line"),
        (b"\r\n", "is empty"),
        (b"[1]", "JSON object"),
        (b'{"a": 1, "a": 2}', "two values"),
        (b'{"a": "caf\xe9"}', "UTF-8"),
        ('{"a": "b"}'.encode("utf-16")[:-1], "is not utf-16-le text"),
        (b'{"a":' + b"[" * 100_000, "too deeply"),
    ],
    ids=range(7),
)
def test_bad_files(tmp_path, contents, words):
    (file := tmp_path / "metadata.json").write_bytes(contents)
    with pytest.raises(InputError, match=words):
        read_entry_file(file)


def test_metadata_that_is_not_utf8_is_refused_until_fixed(path):
    append_entry(path, b"k", b"\xff")
    before = path.read_bytes()
    with pytest.raises(ModelError, match=r"entry k of model\.onnx is not UTF-8"):
        set_metadata(path, {"a": "b"})
    assert path.read_bytes() == before
    assert set_metadata(path, {"a": "b"}, remove="k") == {"a": "b"}


def test_keeps_the_mode_and_writes_through_a_symlink(external, tmp_path):
    external.chmod(0o640)
    (tmp_path / "links").mkdir()
    (link := tmp_path / "links/link.onnx").symlink_to(external)
    set_metadata(link, {"a": "b"})
    assert (link.is_symlink(), external.stat().st_mode & 0o777, stored(external)) == (
        True,
        0o640,
        [("a", "b")],
    )


@pytest.mark.parametrize("killed", [False, True])
def test_a_write_that_stops_leaves_the_original(path, killed):
    before = path.read_bytes()
    code = f"""
import signal, sys
from ortintrospect.cli import main
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
main()
"""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = [sys.executable, "-B", "-c", code, "model", "set", path, "a=b"]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True)
    assert (done.returncode, path.read_bytes()) == (-signal.SIGXFSZ if killed else 2, before)
    assert killed or os.listdir(path.parent) == [path.name]


def test_external_data_stays_external_at_any_size(external):
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].dims[0] = 10**9
    models.save(external.parent, model)
    os.truncate(weights := external.parent / "weights.bin", 4 * 10**9)
    before = weights.stat()
    set_metadata(external, {"a": "b"})
    assert onnx.load(external, load_external_data=False).graph == model.graph
    assert weights.stat() == before
    assert read_model(external).weight_size == 4 * 10**9


def test_external_data_is_not_lost(external, tmp_path, recwarn):
    set_metadata(external, {"a": "b"}, output=tmp_path / "beside.onnx")
    assert not recwarn
    (tmp_path / "far").mkdir()
    set_metadata(external, {"a": "b"}, output=(far := tmp_path / "far/model.onnx"))
    far.with_name("weights.bin").unlink()
    with pytest.raises(ModelError, match="is missing"):
        set_metadata(far, {"a": "c"})
    assert "weights.bin is missing" in run_cli("model", "show", far).stderr
    with pytest.raises(InputError, match="holds the weights"):
        set_metadata(external, {"a": "b"}, output=tmp_path / "weights.bin")
    os.truncate(tmp_path / "weights.bin", 10)
    with pytest.raises(ModelError, match="has 10 of the 4,000 bytes"):
        set_metadata(external, {"a": "b"})
