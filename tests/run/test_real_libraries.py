"""Most kernels of real libraries run with no example, and their faults fit a report that can be read."""

import re

import pytest

import ortintrospect
from support import real, scans

pytestmark = pytest.mark.slow


def test_mmdeploy():
    library = ortintrospect.scan(scans.scan(real.library("mmdeploy")), run=True)
    assert len({op.name for op in library.ops if op.kernels[0].working_call}) >= 4


def test_mmdeploy_reads_past_its_weights():
    report = ortintrospect.verify(scans.scan(real.library("mmdeploy")), run=True, op="*ModulatedDeformConv2d")
    assert "mmdeploy::parallel_unroll_gemm" in {each.function for each in report.findings}


def test_onnxruntime_extensions_has_faults_that_fit_80_lines():
    report = ortintrospect.verify(scans.scan(real.library("onnxruntime-extensions")), run=True)
    assert not report.ok
    assert len(report.checked[-1].partition("with seed 0: ")[2].split(", ")) >= 45
    assert len(str(report).splitlines()) <= 80
    pairs = [(finding.op, finding.rule) for finding in report.findings]
    assert ("ai.onnx.contrib::AudioDecoder", "reads-out-of-bounds") in pairs  # and then it refuses the input
    assert str(report).count("[optional-is-needed]") == 1 and "CreateLiteCustomOp" in str(report)
    twins = [
        (f"{domain}::GPT2Tokenizer", "writes-out-of-bounds")
        for domain in ("ai.onnx.contrib", "com.microsoft.extensions")
    ]
    assert set(twins) <= set(pairs)
    assert len(re.findall(r"\[writes-out-of-bounds\].*::GPT2Tokenizer: ", str(report))) == 1
    assert pairs.count(("com.microsoft.extensions::BpeDecoder", "kernel-crashes")) == 2
    assert ("ai.onnx.contrib::NegPos", "optional-is-needed") in pairs
    assert ("ai.onnx.contrib::SegmentSum", "reads-out-of-bounds") in pairs
    messages = {(each.op.rpartition("::")[2], each.rule): each.message for each in report.findings[::-1]}
    assert "the constructor writes" in messages["StringToVector", "writes-out-of-bounds"]
    assert "KernelTrieTokenizer" in messages["TrieTokenizer", "memory-runs-away"]
    assert "heap blocks" in messages["StringLength", "reads-out-of-bounds"]  # a character that is cut short
    assert "looks valid" in messages["DecodeImage", "writes-out-of-bounds"]  # a grey JPEG
    assert {"SentencepieceTokenizer", "HfJsonTokenizer"} <= {each.kernel for each in report.coverage}
    twin = next(each for each in report.findings if each.op == "com.microsoft.extensions::GPT2Tokenizer")
    assert "domain='com.microsoft.extensions'" in twin.reproduction
