"""ORT's messages lose their preamble and their places in its source, and nothing else."""

import pytest

from ortintrospect._runtime import tidy

STATUS = "[ONNXRuntimeError] : 1 : FAIL : "


@pytest.mark.parametrize(
    ("noise", "words"),
    [
        ("/src/graph.cc:12 onnxruntime::Graph::Graph(const Model&, int) ", "It is bad (very)."),
        ("/src/up.h:3 void ort::Up<T>::Check(const T&) const [with T = float] ", "Only 2-D (flat) inputs."),
        ("provider.cc:7 Compile ", "It has no Compile() function."),
        ("/src/provider.cc:7 CreateProvider ", "OrtEpFactory::CreateEp() returned null."),
    ],
)
def test_the_words_are_kept(noise, words):
    assert tidy(STATUS + noise + words) == words
