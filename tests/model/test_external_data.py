"""A model's copy has its own weights or is refused, and no file of another model is touched."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import ortintrospect
from ortintrospect import Error, InputError
from ortintrospect._model import rewriting
from support import models

LOCATIONS = {"w": "w.bin", "v": "sub/deep/v.bin", "u": "./w.bin"}
ONES = np.ones(2, np.float32).tobytes()
OTHERS = np.full(2, 100, np.float32).tobytes()


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """a/m.onnx adds up three weights of ones, in two files. b and c are empty."""
    monkeypatch.chdir(tmp_path)
    for folder in ("a/sub/deep", "b", "c"):
        os.makedirs(folder)
    model = models.parse("g () => (float[2] y) { y = Sum(w, v, u) }", {"": 17})
    for name, location in LOCATIONS.items():
        weight = model.graph.initializer.add(name=name, data_type=1, dims=[2], data_location="EXTERNAL")
        weight.external_data.add(key="location", value=location)
        Path("a", location).write_bytes(ONES)
    models.save(Path("a"), model, "m.onnx")


def set_(output, model="a/m.onnx"):
    ortintrospect.set_metadata(model, {"k": "v"}, output=output)


def stamp(output):
    op = ortintrospect.Op("", "Sum", 1, (), ())
    ortintrospect.stamp_model("a/m.onnx", ortintrospect.Library("libsum.so", (op,)), output=output)


def annotate(output):
    ortintrospect.annotate_model("a/m.onnx", [], output)


def has_own_weights(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {})[0].tolist() == [3, 3]


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(write, output, words):
    before = everything()
    with pytest.raises(Error, match=words):
        write(output)
    assert everything() == before


@pytest.mark.runtime
@pytest.mark.parametrize("write", [set_, stamp, annotate])
def test_the_weights_go_with_the_copy_unless_their_name_is_taken(write):
    write("b/new.onnx")
    Path("c/w.bin").write_bytes(OTHERS)
    assert_refused(write, "c/new.onnx", "is not the data of m.onnx")
    shutil.rmtree("a")
    assert has_own_weights("b/new.onnx")


def test_an_identical_file_serves_and_a_private_one_stays_private():
    shutil.copy("a/w.bin", "b")
    os.chmod("a/sub/deep/v.bin", 0o600)
    before = os.stat("b/w.bin")
    for _ in range(2):
        set_("b/new.onnx")
    assert has_own_weights("b/new.onnx") and os.stat("b/w.bin").st_mtime_ns == before.st_mtime_ns
    assert os.stat("b/sub/deep/v.bin").st_mode & 0o777 == 0o600


def test_a_later_file_that_is_taken_stops_the_earlier_ones():
    os.makedirs("b/sub/deep")
    Path("b/sub/deep/v.bin").write_bytes(OTHERS)
    shutil.copystat("a/sub/deep/v.bin", "b/sub/deep/v.bin")
    assert_refused(set_, "b/new.onnx", r"v\.bin, which exists")


@pytest.mark.parametrize("folder", ["b", "c"])
def test_an_output_that_is_a_link_has_the_weights_at_both_ends(folder):
    os.symlink("../c/real.onnx", "b/link.onnx")
    Path(folder, "w.bin").write_bytes(OTHERS)
    assert_refused(set_, "b/link.onnx", "is not the data")
    Path(folder, "w.bin").unlink()
    set_("b/link.onnx")
    assert has_own_weights("b/link.onnx") and has_own_weights("c/real.onnx")


@pytest.mark.parametrize(
    ("link", "to"), [("b/sub", "../c"), ("b/w.bin", "../a/w.bin"), ("b/w.bin", "../c/x"), ("b/w.bin", "x")]
)
def test_no_weights_are_written_or_read_through_a_link(link, to):
    os.symlink(to, link)
    assert_refused(set_, "b/new.onnx", "a link leads out|is not the data")


def test_a_model_in_a_download_cache_is_copied_with_its_blobs():
    os.makedirs("b/sub/deep")
    for name in ("m.onnx", "w.bin", "sub/deep/v.bin"):
        os.symlink(os.path.abspath(f"a/{name}"), f"b/{name}")
    set_("c/new.onnx", "b/m.onnx")
    assert has_own_weights("c/new.onnx") and not os.path.islink("c/w.bin")


def test_a_file_outside_the_models_folder_is_not_copied():
    os.rename("a/w.bin", "private")
    os.symlink("../private", "a/w.bin")
    assert_refused(set_, "b/new.onnx", "leads outside the model's folder")
    set_("a/new.onnx")


@pytest.mark.parametrize(
    ("output", "words"), [("b/w.bin", "the copy itself"), ("b/sub", "Cannot write"), ("d/m", "Cannot write")]
)
def test_outputs_that_cannot_be(output, words):
    assert_refused(set_, output, words)


def test_a_descriptor_serves_only_if_it_is_a_file():
    with open("b/new.onnx", "wb") as file:
        set_(f"/dev/fd/{file.fileno()}")
    assert has_own_weights("b/new.onnx")
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        with open(writing, "wb"):
            assert_refused(set_, f"/dev/fd/{writing}", "is no file")
        assert pipe.read() == b""


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(
    "step", [(shutil, "copyfileobj"), (rewriting, "_write_pieces")], ids=["weights", "model"]
)
def test_a_failure_half_way_leaves_nothing(monkeypatch, step, failure):
    def fail(*_):
        raise failure

    Path("b/new.onnx").write_text("an earlier copy")
    before = everything()
    monkeypatch.setattr(*step, fail)
    with pytest.raises((InputError, KeyboardInterrupt)):
        set_("b/new.onnx")
    assert everything() == before


def test_a_compiled_context_counts_as_weights():
    node = 'y = com.microsoft.EPContext<embed_mode = 0, ep_cache_context = "w.bin">(x)'
    onnx.save(models.parse(f"g (float[2] x) => (float[2] y) {{ {node} }}"), "a/m.onnx")
    set_("b/new.onnx")
    assert Path("b/w.bin").read_bytes() == ONES
    Path("c/w.bin").write_bytes(OTHERS)
    assert_refused(set_, "c/new.onnx", "is not the data")
