"""ORT's messages are read into a kind and its facts, and lose their preamble and nothing else."""

import numpy as np
import onnxruntime
import pytest

from ortintrospect._semantics import FailureKind, failure_kind, read_error, tidy
from support import kernels, models

STATUS = "[ONNXRuntimeError] : 1 : FAIL : "
CPU = ["CPUExecutionProvider"]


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


def error_of(model, libraries=(), feeds=None):
    """What the installed ONNX Runtime says when it loads the model, or runs it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        for library in libraries:
            options.register_custom_ops_library(str(library))
        onnxruntime.InferenceSession(model.SerializeToString(), options, CPU).run(None, feeds)
    except Exception as error:
        return read_error(str(error))
    pytest.fail("It ran.")


@pytest.mark.runtime
@pytest.mark.parametrize("op", ["cases.Absent", "Absent"])
def test_an_op_is_unknown_in_a_custom_domain_as_in_the_standard_one(op):
    error = error_of(kernels.model(f"(float[2] x) => (float[2] y) {{ y = {op}(x) }}"))
    assert (error.kind, error.while_initializing, error.nodes) == (FailureKind.UNKNOWN_OP, False, ())


@pytest.mark.runtime
def test_a_library_that_is_added_twice():
    model = kernels.model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert error_of(model, [kernels.path("calls.cc")] * 2).kind is FailureKind.DUPLICATE_DOMAIN


@pytest.mark.runtime
def test_a_constructor_refuses_while_the_session_is_initialised():
    model = kernels.model("(float[2] x) => (float[2] y) { y = cases.AddWeight(x, x) }")
    error = error_of(model, [kernels.path("calls.cc")])
    assert (error.kind, error.while_initializing) == (FailureKind.OTHER, True)
    assert error.text.endswith("the weight must be a constant.")


@pytest.mark.runtime
def test_a_failed_run_names_its_nodes_from_the_outside_in():
    model = models.parse("""g (float[N] x, bool c) => (float[?, ?] y) {
        y = If(c) <then_branch = t () => (float[?, ?] p) {
                       s = Constant<value_ints = [2, 2]>() p = Reshape(x, s) },
                   else_branch = e () => (float[?, ?] q) { q = Flatten(x) }> }""")
    outer = model.graph.node[0]
    outer.name, outer.attribute[0].g.node[1].name = "outer", "inner"
    error = error_of(model, feeds={"x": np.ones(3, "f4"), "c": np.array(True)})
    assert error.nodes == (("If", "outer"), ("Reshape", "inner"))
    assert "'outer'" in error.text and "'outer'" not in error.text_within_node
    assert "'inner'" in error.text_within_node and "'inner'" not in error.kernel_message
    assert "cannot be reshaped" in error.kernel_message


@pytest.mark.parametrize(
    "words", ["std::bad_alloc", "bad allocation", "Failed to allocate memory for size 8"]
)
def test_each_way_to_say_out_of_memory(words):
    assert failure_kind(words) is FailureKind.OUT_OF_MEMORY
    error = read_error(f"{STATUS}Exception during initialization: {words}")
    assert (error.kind, error.while_initializing, error.text) == (
        FailureKind.OUT_OF_MEMORY,
        True,
        f"{words}.",
    )
