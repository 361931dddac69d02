"""The shapes of a model's outputs, and graphs that a provider has compiled."""

import numpy as np
import pytest

import ortintrospect
from support import models

pytestmark = pytest.mark.runtime


def context(tmp_path, attributes):
    text = f"g (float[4] x) => (float[4] y) {{ y = com.microsoft.EPContext <{attributes}> (x) }}"
    return models.save(tmp_path, text, opsets={"": 17, "com.microsoft": 1})


def test_a_size_that_a_node_fixes_stands_beside_the_declared_one(tmp_path):
    text = "g (float[batch, 6] x) => (float[rows, columns] y) <int64[2] to = {4, 6}> { y = Reshape(x, to) }"
    report = ortintrospect.check(models.save(tmp_path, text))
    assert not report.findings
    assert "y as tensor(float)[4, 6], from its Reshape node (it is declared as tensor(float)[rows," in str(
        report
    )
    plain = models.save(tmp_path, "g (float[n, 6] x) => (float[m, 6] y) { y = Relu(x) }")
    assert "a session reports" not in str(ortintrospect.check(plain))


def test_an_output_that_contradicts_its_declaration_is_a_warning(tmp_path):
    path = models.save(tmp_path, "g (float[batch, length] x) => (float[batch, 4] y) { y = Relu(x) }")
    for inputs in (None, {"x": np.ones((2, 2), np.float32)}):
        (finding,) = ortintrospect.check(path, run=True, inputs=inputs).findings
        assert (finding.rule, finding.severity) == ("output-shape-differs", "warning")
        assert "[2, 2], and the model declares tensor(float)[batch, 4]" in finding.message
    assert not ortintrospect.check(path, dims={"length": 4}).findings


def test_a_compiled_graph_needs_its_provider_and_its_file(tmp_path):
    path = context(tmp_path, 'source = "QNN", embed_mode = 0, ep_cache_context = "graph.bin"')
    on_cpu = {each.rule: each for each in ortintrospect.check(path).findings}
    assert set(on_cpu) == {"no-kernel", "context-file"}
    assert "only QNNExecutionProvider" in on_cpu["no-kernel"].message
    (finding,) = ortintrospect.check(path, providers="qnn").findings
    assert "compiled by QNN, into the file graph.bin, which is missing" in finding.message
    (tmp_path / "graph.bin").write_bytes(b"compiled")
    assert not ortintrospect.check(path, providers="qnn").findings
    assert not ortintrospect.check(path, providers="cuda").ok


def test_an_embedded_graph_needs_no_file(tmp_path):
    path = context(tmp_path, 'source = "QNN", ep_cache_context = "compiled"')
    assert not ortintrospect.check(path, providers="qnn").findings


@pytest.mark.parametrize("runtime", [None, "1.17"])
def test_a_compiled_graph_may_have_any_attribute(runtime, tmp_path):
    path = context(tmp_path, 'source = "QNN", ep_cache_context = "compiled", max_size = 5, of_its_own = 1')
    assert "attribute" not in models.refusal(path)
    assert not ortintrospect.check(path, providers="qnn", runtime=runtime).findings
