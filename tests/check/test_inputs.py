"""The forms in which `check` and `diff --model` take a model's inputs and sizes."""

import numpy as np
import onnx
import pytest

from ortintrospect import InputError, annotate_model, check, read_model
from support.cli import run_cli
from support.kernels import model

pytestmark = pytest.mark.usefixtures("no_installed_libraries")

MIXED = model("""(float[batch, 2] x, string[n] text, uint8[1, size] data)
    => (float[batch, 2] y, string[n] same, uint8[1, size] copy) {
    y = Relu (x) same = Identity (text) copy = Identity (data)
}""")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(MIXED, "model.onnx")
    x = np.ones((5, 2), np.float32)
    np.savez("both.npz", x=x, text=np.array(["a", "b", "c"]))
    (tmp_path / "set").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(x), "set/input_0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(np.array(["a"] * 4, object), "text"), "set/input_7.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(x.astype(np.complex64)), "complex.pb")
    for name in ("sound.wav", "bad.npz", "bad.pb"):
        (tmp_path / name).write_bytes(b"RIFF123")
    return tmp_path


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--input both.npz --input data=sound.wav", "(x: float[5, 2], text: string[3], data: uint8[1, 7])\n"),
        ("--input set --dim size=3", "uint8[1, 3] = "),
        ("--input x=both.npz --input text=a=b", "x: float[5, 2], text: string[1])"),
    ],
)
def test_the_forms(folder, options, words):
    done = run_cli("check", "model.onnx", *options.split())
    assert done.returncode == 0 and words in done.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--input bad.npz", "cannot be read as an .npz file"),
        ("--input x=bad.pb", "cannot be read as an ONNX tensor"),
        ("--input x=complex.pb", "cannot be fed"),
        ("--input x=sound.wav", "cannot be read as a .npy file"),
        ("--input text=absent.npy", "There is no file absent.npy"),
        ("--input data=both.npz", "none is called data"),
        ("--input sound.wav", "without its name"),
        ("--input .", "no file like input_0.pb"),
        ("--input set --input both.npz", "x is given twice"),
        ("--input set --dim batch=4", "the model takes tensor(float)[4, 2]"),
        ("--dim bacth=4", "Did you mean batch?"),
        ("--dim batch=-1", "NAME=N"),
    ],
)
def test_bad_input(folder, options, words):
    done = run_cli("check", "model.onnx", *options.split())
    assert done.returncode == 2 and words in done.stderr


def test_a_size_must_be_a_whole_number():
    with pytest.raises(InputError, match="whole number"):
        check(MIXED, dims={"batch": 1.5})


def test_annotate_writes_a_size_into_the_copy(tmp_path):
    opened = model("(float[batch, n] x) => (float[batch, n] y) { a = Relu (x) y = Neg (a) }")
    annotate_model(opened, [], tmp_path / "copy.onnx", dims={"batch": 8})
    graph = read_model(tmp_path / "copy.onnx").graph
    assert [value.shape for value in (*graph.inputs, *graph.values, *graph.outputs)] == [(8, "n")] * 3
