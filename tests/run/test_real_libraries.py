"""Libraries that work get no error, and most of their kernels run with no example."""

import pytest

import ortintrospect
from support import real, scans

pytestmark = pytest.mark.slow


def test_mmdeploy():
    library = ortintrospect.scan(scans.scan(real.library("mmdeploy")), run=True)
    assert len({op.name for op in library.ops if op.kernels[0].working_call}) >= 4


def test_onnxruntime_extensions_gets_warnings_that_fit_a_screen():
    report = ortintrospect.verify(scans.scan(real.library("onnxruntime-extensions")), run=True)
    assert report.ok
    assert len(report.checked[-1].partition("with seed 0: ")[2].split(", ")) >= 40
    assert len(str(report).splitlines()) <= 45
    pairs = [(finding.op, finding.rule) for finding in report.findings]
    assert len(pairs) == len(set(pairs))
    assert ("ai.onnx.contrib::NegPos", "optional-is-needed") in pairs
    assert ("ai.onnx.contrib::SegmentSum", "reads-out-of-bounds") in pairs
    twin = next(each for each in report.findings if each.op == "com.microsoft.extensions::GPT2Tokenizer")
    assert "domain='com.microsoft.extensions'" in twin.reproduction
