"""Sessions that other code opens get the libraries, and nothing is left behind."""

import gc
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession, SessionOptions

from ortintrospect import InputError, registered_in_onnx, registered_in_sessions, save_manifest, scan
from support import models
from support.building import example_library
from support.scripted import domain, make, op

pytestmark = pytest.mark.runtime
CPU = ["CPUExecutionProvider"]
OPSETS = {"": 17, "my.domain": 1, "test.ops": 1}
FOO = models.parse("g (float[2] x) => (float[2] y) { y = my.domain.Foo(x) }", OPSETS).SerializeToString()
BOTH = models.parse(
    "g (float[2] x) => (float[2] y) { a = my.domain.Foo(x)  y = test.ops.Foo(a) }", OPSETS
).SerializeToString()


@pytest.fixture(scope="module")
def library():
    return scan(example_library(), probe=False)


def halves(session):
    return session.run(None, {"x": np.float32([2, 4])})[0].tolist() == [1, 2]


def loads(model, options=None):
    try:
        InferenceSession(model, options, CPU)
    except Exception as error:
        assert "is not a registered function/op" in str(error)
        return False
    return True


def test_sessions_have_the_library_and_keep_it_after_the_block(library):
    class Subclass(InferenceSession):
        pass

    before, options = InferenceSession.__init__, SessionOptions()
    options.intra_op_num_threads = 1
    with pytest.raises(KeyError), registered_in_sessions([library]):
        sessions = [
            InferenceSession(FOO, providers=CPU),
            Subclass(FOO, options, CPU),
            InferenceSession(path_or_bytes=FOO, sess_options=options, providers=CPU),
        ]
        sessions.append(InferenceSession(FOO, sessions[1].get_session_options(), CPU))
        raise KeyError
    assert InferenceSession.__init__ is before and not loads(FOO)
    del options
    gc.collect()
    for session in sessions:
        session.set_providers(CPU)
        assert halves(session)
    assert sessions[3].get_session_options().intra_op_num_threads == 1


def test_options_that_hold_this_library_or_another(library):
    other = make(domain(op()))
    for held in [library.path], [other], [other, library.path]:
        options = SessionOptions()
        for path in held:
            options.register_custom_ops_library(str(path))
        with registered_in_sessions(library):
            assert halves(InferenceSession(FOO, options, CPU))
            assert loads(BOTH, options) == (other in held)


def test_blocks_nest(library):
    with registered_in_sessions(library):
        with registered_in_sessions(make(domain(op())), library):
            assert loads(BOTH)
        assert loads(FOO) and not loads(BOTH)


def test_what_cannot_be_registered(library, tmp_path):
    save_manifest([library], tmp_path / "manifest.json")
    for given, why in ([], "no library"), (tmp_path / "manifest.json", "manifest"):
        with pytest.raises(InputError, match=why), registered_in_sessions(given):
            pass


@pytest.mark.slow
def test_the_callers_options_are_left_as_they_were(tmp_path):
    """In a process of its own, for with another op library loaded they cannot be copied."""
    (tmp_path / "model.onnx").write_bytes(FOO)
    code = """if True:
        import os, sys, onnxruntime, ortintrospect
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        with ortintrospect.registered_in_sessions(sys.argv[1]):
            for _ in range(2):
                os.remove(onnxruntime.InferenceSession("model.onnx", options).end_profiling())
        assert os.listdir() == ["model.onnx"] and options.enable_profiling
        options.register_custom_ops_library(sys.argv[1])  # ORT would refuse it twice.
        onnxruntime.InferenceSession("model.onnx", options)
        with ortintrospect.registered_in_sessions(sys.argv[1]):
            onnxruntime.InferenceSession("model.onnx", options)
    """
    subprocess.run([sys.executable, "-c", code, example_library()], cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.skipif(
    not hasattr(onnx.defs.OpSchema, "set_type_and_shape_inference_function"), reason="it needs onnx 1.19"
)
def test_static_quantization_of_a_model_with_a_custom_op(tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization", exc_type=ImportError)
    random = np.random.default_rng(0)
    body = "a = MatMul(x, w)  b = my.domain.Foo(a)  c = Neg(b)  y = MatMul(c, w)"
    model = models.parse(f"g (float[4, 8] x) => (float[4, 8] y) {{ {body} }}", {"": 17, "my.domain": 1})
    model.graph.initializer.append(onnx.numpy_helper.from_array(random.random((8, 8), np.float32), "w"))
    path, output = models.save(tmp_path, model), tmp_path / "int8.onnx"
    feeds = {"x": random.random((4, 8), np.float32)}

    class Reader(quantization.CalibrationDataReader):
        batches = iter([feeds])

        def get_next(self):
            return next(self.batches, None)

    with registered_in_onnx(example_library()), registered_in_sessions(example_library()):
        unsigned = quantization.QuantType.QUInt8  # Products of signed bytes saturate on AVX2 without VNNI.
        quantization.quantize_static(path, output, Reader(), activation_type=unsigned, weight_type=unsigned)
        exact, quantized = (
            InferenceSession(str(each), None, CPU).run(None, feeds)[0] for each in (path, output)
        )
    nodes = onnx.load(output).graph.node
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    assert [dequantized >= set(node.input) for node in nodes if node.op_type == "MatMul"] == [True, True]
    np.testing.assert_allclose(quantized, exact, rtol=0.05)


def test_options_for_an_ort_model_that_hold_the_library(library, tmp_path):
    saving, options, path = SessionOptions(), SessionOptions(), str(tmp_path / "foo.ort")
    for each in (saving, options):
        each.register_custom_ops_library(library.path)
    saving.optimized_model_filepath = path
    InferenceSession(FOO, saving, CPU)
    options.add_session_config_entry("session.load_model_format", "ORT")
    with registered_in_sessions(library):
        assert halves(InferenceSession(path, options, CPU))
    assert halves(InferenceSession(path, options, CPU))
