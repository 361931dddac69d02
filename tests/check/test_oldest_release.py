"""Which release a model needs, `check --runtime`, and lowering the IR version."""

import dataclasses

import onnx
import onnxruntime
import pytest

import ortintrospect
from history import record
from ortintrospect._runtime import recorded
from ortintrospect._semantics import releases
from support import models
from support.building import example_library
from support.cli import run_cli

RELEASE = releases.parse(onnxruntime.__version__)
RELU = "g (float[4] x) => (float[4] y) { y = Relu(x) }"
ATTENTION = """g (float[1, n, 64] q, float[1, 1, p, 16] k, float[1, 1, p, 16] v,
  int32[1] lengths, int32 total, float[2] sink
) => (float[1, n, 32] y, float[1, 1, ?, 16] k2, float[1, 1, ?, 16] v2) {
  y, k2, v2 = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
    (q, "", "", k, v, lengths, total, "", "", "", "", sink) }"""
N_BITS = """g (float[1, 32] x, uint8[4, 1, {}] w, float[4] scale) => (float[1, 4] y) {{
  y = com.microsoft.MatMulNBits <K = 32, N = 4, bits = {}, block_size = 32> (x, w, scale) }}"""
# Each model with the oldest release that loads it, and a word of the reason
NEEDS = {
    "nothing": (RELU, {"": 17}, 9, 17, "nothing was seen"),
    "IR version": (RELU, {"": 17}, 10, 18, "With IR version 9, it should load on 1.17"),
    "opset": (RELU, {"": 22}, 9, 21, "opset 22"),
    "signature": (ATTENTION, {"": 17, "com.microsoft": 1}, 9, 23, "12 inputs"),
    "8 bits": (N_BITS.format(32, 8), {"": 17, "com.microsoft": 1}, 9, 22, "8 bits"),
    "2 bits": (N_BITS.format(8, 2), {"": 17, "com.microsoft": 1}, 9, 24, "2 bits"),
    "type": ("g (float[4] x, int4[4] idle) => (float[4] y) { y = Relu(x) }", {"": 17}, 9, 19, "type int4"),
    "kernel": ("g (int8[4] x) => (int8[4] y) { y = Add(x, x) }", {"": 17}, 9, 21, "No kernel takes"),
}


@pytest.mark.runtime
@pytest.mark.parametrize("name", NEEDS)
def test_the_oldest_release_is_stated_whichever_is_installed(name, tmp_path):
    text, opsets, ir_version, needed, reason = NEEDS[name]
    path = models.save(tmp_path, text, opsets=opsets, ir_version=ir_version)
    report = ortintrospect.check(path)
    assert report.oldest_runtime == report.to_json()["oldest_runtime"] == f"1.{needed}"
    assert any(reason in line for line in report.checked)
    assert report.ok == (models.refusal(path) is None) == (needed <= RELEASE)
    assert ortintrospect.check(path, runtime=f"1.{needed}").ok
    if needed > 17:
        (finding,) = ortintrospect.check(path, runtime=f"1.{needed - 1}").findings
        assert finding.severity == "error" and f"needs ONNX Runtime 1.{needed}" in finding.message


@pytest.mark.runtime
@pytest.mark.slow
@pytest.mark.skipif(RELEASE > releases.NEWEST, reason="this release is not recorded yet")
def test_the_record_is_what_the_installed_release_says():
    limits, ops = record.describe_installed()
    assert recorded.limits()[RELEASE]._asdict() == limits
    assert list(map(record.as_text, recorded.catalog_at(RELEASE, ()).builtins)) == ops
    assert max(recorded.limits()) == releases.NEWEST


def test_a_contrib_op_that_no_release_has_for_the_cpu_fails_in_another_release(tmp_path):
    text = "g (float[1, 2, 8] x, float[8] b) => (float[1, 2, 4] y) { y = com.microsoft.BiasSplitGelu(x, b) }"
    path = models.save(tmp_path, text, opsets={"": 17, "com.microsoft": 1})
    report = ortintrospect.check(path, runtime="1.20", providers="cpu")
    assert not report.ok and "Use a provider that has the op" in str(report)


def test_a_library_decides_too(tmp_path):
    text = "g (float[4] x) => (float[4] y) { y = my.domain.Foo(x) }"
    path = models.save(tmp_path, text, opsets={"": 17, "my.domain": 1})
    library = ortintrospect.scan(example_library())
    needy = dataclasses.replace(
        library, minimum_runtime=ortintrospect.library.MinimumRuntime("1.21", "it asks")
    )
    report = ortintrospect.check(path, needy, runtime="1.20", static=True)
    assert report.oldest_runtime == "1.21" and "the check is for 1.20" in report.findings[0].message


def test_a_fault_that_no_release_accepts_is_not_blamed_on_one(tmp_path):
    path = models.save(tmp_path, "g (float[4] x) => (float[4] y) { y = Relu(x, x) }")
    report = ortintrospect.check(path, runtime="1.18")
    assert [each.rule for each in report.findings] == ["wrong-arity"] and "sound" not in str(report)


def test_a_broken_model_is_not_promised_to_load_with_a_lower_ir_version(tmp_path):
    path = models.save(tmp_path, "g (float[4] x) => (float[4] y) { y = Relu(x, x) }", ir_version=10)
    assert "should load" not in str(ortintrospect.check(path, runtime="1.17"))


def test_no_release_is_made_up_for_a_model_that_none_reads(tmp_path):
    report = ortintrospect.check(models.save(tmp_path, RELU, opsets={"": 99}))
    assert report.oldest_runtime is None and "no ONNX Runtime up to" in str(report)


@pytest.mark.runtime
@pytest.mark.parametrize("kind", ["COMPLEX64", "COMPLEX128", "FLOAT6E2M3"])
def test_a_type_that_no_release_takes(kind, tmp_path):
    if not hasattr(onnx.TensorProto, kind):
        pytest.skip("this onnx lacks the type")
    model = models.parse(RELU, opsets={"": 17})
    model.graph.input.append(onnx.helper.make_tensor_value_info("idle", getattr(onnx.TensorProto, kind), [4]))
    path = models.save(tmp_path, model)
    assert models.refusal(path)
    for options in ({}, {"static": True}, {"runtime": "1.20"}):
        report = ortintrospect.check(path, **options)
        (finding,) = report.findings
        assert not report.ok and kind.lower() in finding.message and report.oldest_runtime is None


def test_a_provider_that_this_build_lacks_is_not_blamed_on_the_model(tmp_path):
    report = ortintrospect.check(models.save(tmp_path, RELU, ir_version=9), providers="CUDA", runtime="1.18")
    assert not report.findings and "loads the model" not in str(report)


def test_what_only_the_installed_release_shows_is_a_doubt(tmp_path):
    path = models.save(tmp_path, "g (float[4] x, float[3] z) => (float[4] y) { y = Add(x, z) }")
    (finding,) = ortintrospect.check(path, runtime="1.18").findings
    assert (finding.rule, finding.severity) == ("load-fails", "warning")


@pytest.mark.parametrize("runtime", ["1.12", "1.99", "latest", 1.2])
def test_an_unknown_release_lists_the_known_ones(runtime, tmp_path):
    with pytest.raises(ortintrospect.InputError, match=r"1\.17, 1\.18"):
        ortintrospect.check(models.save(tmp_path, RELU), runtime=runtime)


def test_only_the_installed_release_runs(tmp_path):
    done = run_cli("check", models.save(tmp_path, RELU), "--runtime", "1.18", "--run")
    assert done.returncode == 2 and "Only the installed" in done.stderr


@pytest.mark.parametrize("words", [["--ir-version", "9"], ["ir_version=9"]])
def test_the_ir_version_is_lowered_and_nothing_else_changes(words, tmp_path):
    path = models.save(tmp_path, RELU, ir_version=10)
    assert "--ir-version 9" in ortintrospect.check(path, runtime="1.17").findings[0].remedy
    assert run_cli("model", "set", path, *words).returncode == 0
    assert onnx.load(path) == models.parse(RELU, ir_version=9)


@pytest.mark.parametrize(
    ("text", "had", "wanted", "why"),
    [
        ("g (int4[4] x) => (int4[4] y) { y = Identity(x) }", 10, 9, "int4"),
        ("g (float[4] x) => (float[4] y) { q = Cast <to = 22> (x) y = Cast <to = 1> (q) }", 10, 9, "int4"),
        ("g (float[4] x) => (float[4] y) { o = Optional(x) y = OptionalGetElement(o) }", 8, 7, "optional"),
        (RELU, 10, 3, "from 4"),
        (RELU, 3, 8, "initializers"),
        (RELU, 10, "nine", "whole number"),
    ],
)
def test_an_ir_version_that_would_change_the_model_is_refused(text, had, wanted, why, tmp_path):
    before = (path := models.save(tmp_path, text, ir_version=had)).read_bytes()
    with pytest.raises(ortintrospect.InputError, match=why):
        ortintrospect.set_metadata(path, ir_version=wanted)
    assert path.read_bytes() == before
    if "int4" in text:
        assert "should load" not in str(ortintrospect.check(path, runtime="1.17"))


def test_an_entry_named_like_the_field_is_not_made_in_silence(tmp_path):
    with pytest.warns(UserWarning, match="--ir-version"):
        ortintrospect.set_metadata(models.save(tmp_path, RELU), {"ir_version": 7})
