"""One library sees the same answers from us and from real ORT."""

import struct

import onnxruntime
import pytest

import ortintrospect
from ortintrospect import Tensor, TensorType
from ortintrospect._process import TrialOutcome
from ortintrospect._scan import LiveLibrary
from support.building import build
from support.nodes import model_of

TENSOR = Tensor("float", (1, 2), struct.pack("2f", 3, 4))
ATTRIBUTES = {"i": 5, "f": 0.5, "s": "abc", "is": (6, 7), "fs": (1.5, 2.5), "ss": ("x", "yz"), "t": TENSOR}


@pytest.mark.parametrize("given", [TensorType("tensor(float)", ("batch", None, 3)), TENSOR])
def test_constructor_and_shape_function(tmp_path, given):
    path = build("transcript.cc")
    library = ortintrospect.scan(path, probe=False, allow_write=tmp_path)
    op, outputs = library["Transcript"], [TensorType("tensor(float)")]
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(path))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = model_of(op, [given], outputs, {**ATTRIBUTES, "out": str(tmp_path / "theirs")})
    onnxruntime.InferenceSession(model, options)

    attributes = {**ATTRIBUTES, "out": str(tmp_path / "ours")}
    inputs, constants = (
        ([TensorType("tensor(float)", (1, 2))], {0: TENSOR}) if given is TENSOR else ([given], {})
    )
    with LiveLibrary(library.source) as live:
        assert live.construct(op, 0, attributes, inputs, outputs, constants).outcome is TrialOutcome.OK
        assert live.call_shape_function(op, inputs, attributes, None).outcome is TrialOutcome.OK
    for part in ("constructor", "shapes"):
        ours, theirs = ((tmp_path / f"{host}.{part}").read_text().splitlines() for host in ("ours", "theirs"))
        assert len(theirs) > 100
        assert ours == theirs
