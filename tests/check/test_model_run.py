"""`check --run`."""

import json

import numpy as np
import onnx
import pytest

from ortintrospect import InputError, check
from support import kernels
from support.cli import run_cli
from support.kernels import model, scanned

pytestmark = pytest.mark.usefixtures("no_installed_libraries")

GATHER = model(
    "(float[4] x, int64[2] i) => (float[2] y) { a = Gather (x, i)\n b = Relu (x)\n y = Gather (b, i) }"
)


def shown(report):
    return [
        (each.rule, each.severity, each.nodes) for each in report.findings if each.rule != "needed-parameter"
    ]


@pytest.mark.runtime
def test_a_sound_model_runs():
    sound = model(
        "(float[N, 3] x) => (float[N, 3] y) <float[N, 3] a> { a = cases.SoundScale (x)\n y = Relu (a) }"
    )
    report = check(sound, scanned(), run=True, strict=True)
    assert report and not report.not_checked
    assert report.checked[-2].endswith("runs the model on (x: float[2, 3]), with made-up values for x")
    assert report.checked[-1].startswith("the optimised graph gives the results of the plain graph")


def test_the_node_that_crashes_is_named(tmp_path):
    """It is one of several of its library, and the model has external data."""
    crashing = model("""(float[N, 3] x) => (float[N, 3] y) {
        a = Add (x, w)
        b = cases.NeedsOptionalInput (a, a)
        c = cases.NeedsOptionalInput (b)
        y = cases.SoundNan (c)
    }""")
    crashing.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(3, np.float32), "w"))
    onnx.save(crashing, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    report = check(tmp_path / "model.onnx", scanned(), run=True)
    assert shown(report) == [("run-fails", "error", ("#2 (c)",))]
    assert "SIGSEGV" in report.findings[-1].message and "run.cc:" in report.findings[-1].message


def test_a_crash_in_a_subgraph_names_the_node_that_holds_it():
    text = """(float[3] x) => (float[3] y) <bool yes = {1}> {
        a = cases.SoundNan (x)
        y = If (yes) <then_branch = t () => (float[3] z) { z = cases.NeedsOptionalInput (a) },
                      else_branch = e () => (float[3] z) { z = Identity (a) }>
    }"""
    assert shown(check(model(text), scanned(), run=True)) == [("run-fails", "error", ("#1 (y)",))]


@pytest.mark.runtime
def test_a_refusal_of_made_up_inputs_is_a_warning_at_most():
    always = check(
        model("(float[N, 3] x) => (float[N, 3] y) { y = cases.SoundImage (x) }"), scanned(), run=True
    )
    assert shown(always) == [("run-fails", "warning", ("#0 (y)",))]
    assert always.findings[0].message.endswith("node #0 (y) fails: expected N x 3 x H x W.")
    sometimes = model("(float[1] x, int64[2] i) => (float[2] y) { y = Gather (x, i) }")
    assert not check(sometimes, run=True).findings
    unfitting = check(
        model("(float[N, C] x, float[7, 2] w) => (float[N, 2] y) { y = MatMul (x, w) }"), run=True
    )
    assert not unfitting.findings
    assert "no made-up input fits" in unfitting.not_checked[0] and "node #0 (y)" in unfitting.not_checked[0]


@pytest.mark.slow
def test_an_output_that_differs_from_its_declared_shape():
    wrong = model(
        "(float[N, 3] x) => (float[N, 3] y) <float[N, 3] a> { a = cases.SoundFilter (x)\n y = Relu (x) }"
    )
    assert shown(check(wrong, scanned(), run=True)) == [("output-shape-differs", "warning", ("#0 (a)",))]
    own = check(wrong, scanned(), inputs={"x": [[1, -1, 1]]})
    assert shown(own) == [("output-shape-differs", "error", ("#0 (a)",))]
    assert (
        "has the shape [2], and the model declares tensor(float)[N, 3], where N is 1."
        in own.findings[0].message
    )


@pytest.mark.slow
def test_a_placeholder_for_a_size_binds_nothing():
    filtering = model("(float[N] x) => (float[N] y) { y = cases.SoundFilter (x) }")
    for value in (*filtering.graph.input, *filtering.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "?"
    assert not check(filtering, scanned(), inputs={"x": [1, -1]}).findings


@pytest.mark.slow
def test_inputs_from_files(tmp_path):
    onnx.save(GATHER, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones(4, ">f4"))
    np.save(tmp_path / "i.npy", np.array([1, 9]))
    done = run_cli("check", "model.onnx", "--input", "x=x.npy", "--input", "i=i.npy", "--json", cwd=tmp_path)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["rule"], finding["nodes"]) == (1, "run-fails", ["#0 (a)"])
    overwrite = run_cli("check", "model.onnx", "--input", "x=x.npy", "--junit", "x.npy", cwd=tmp_path)
    assert overwrite.returncode == 2 and np.load(tmp_path / "x.npy").shape == (4,)
    assert run_cli("check", "model.onnx", "--input", "x.npy", cwd=tmp_path).returncode == 2


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"inputs": {"X": [1]}}, "Did you mean x"),
        ({"inputs": {"x": np.ones(4)}}, r"tensor\(double\)\[4\], and the model takes tensor\(float\)"),
        ({"inputs": {"x": [1, 2]}}, r"the model takes tensor\(float\)\[4\]"),
        ({"inputs": {"x": __file__}}, "cannot be read as a .npy file"),
        ({"run": True, "static": True}, "does not run the model"),
    ],
)
def test_bad_inputs(keywords, words):
    with pytest.raises(InputError, match=words):
        check(GATHER, **keywords)


def test_a_pickle_is_not_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.array([None]), allow_pickle=True)
    with pytest.raises(InputError, match="not of objects"):
        check(GATHER, inputs={"x": tmp_path / "x.npy"})


@pytest.mark.runtime
def test_what_cannot_run_is_not_checked():
    unfed = check(model("(seq(float[2]) x) => (seq(float[2]) y) { y = Identity (x) }"), run=True)
    assert unfed.not_checked[0].startswith("running the model: no input can be made up for x: seq(")
    fed = check(model("(bfloat16[2] x) => (bfloat16[2] y) { y = Identity (x) }"), run=True)
    assert not fed.not_checked and "runs the model" in fed.checked[-2]
    huge = check(model("(float[999999, 999999] x) => (float[999999, 999999] y) { y = Relu (x) }"), run=True)
    assert "no input can be made up" in huge.not_checked[0]
    unloaded = check(model("(float[2] x) => (float[2] y) { y = cases.Absent (x) }"), kernels.path(), run=True)
    assert "running the model: it does not load" in unloaded.not_checked
    unfetched = check(model("(float[2] x) => (bfloat16[2] y) { y = Cast <to = 16> (x) }"), run=True)
    assert not unfetched.findings


def reshaping(declared, shape):
    constant = f"int64[{len(shape)}] s = {{{str(shape)[1:-1]}}}"
    sizes = ", ".join("?" * len(shape))
    return model(f"(float[{declared}] x) => (float[{sizes}] y) <{constant}> {{ y = Reshape (x, s) }}")


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        ("batch, 4", [1, 4]),
        ("batch, 4", [32, 4]),
        ("?, 4", [2, 4]),
        ("1, length, 4", [1, 1, 4]),
        ("batch, height, width", [1, 32, 32]),
    ],
)
def test_a_size_that_is_declared_open_and_is_fixed(declared, shape):
    report = check(reshaping(declared, shape), run=True)
    assert shown(report) == [("run-fails", "warning", ("#0 (y)",))]
    assert "It runs on (x: float[" in report.findings[0].message and "-1" in report.findings[0].remedy


@pytest.mark.parametrize(
    "text",
    [
        "(float[frames, 4] x) => (float[?, 4] y) <int64[1] k = {5}> { y, i = TopK <axis = 0> (x, k) }",
        "(float[batch, 4] x, int64[2] i) => (float[2, 4] y) { y = Gather (x, i) }",
    ],
)
def test_a_run_that_is_refused_for_another_reason_is_mentioned(text):
    report = check(model(text), run=True)
    assert not report.findings and "other made-up inputs" in report.not_checked[0]


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("element", "body", "words"),
    [
        ("float", "y = Div (z, z)", "is all NaN"),
        ("float", "y = Div (x, z)", "is all infinite"),
        ("float", "n = Div (z, z) y = Concat <axis = 0> (n, x)", "has NaN in 4 of its 8 elements"),
        ("float16", "n = Div (z, z) y = Cast <to = 10> (n)", "is all NaN"),
        ("bfloat16", "n = Div (z, z) y = Cast <to = 16> (n)", "is all NaN"),
        ("float", "n = Log (z) y = Concat <axis = 0> (n, x)", None),
        ("float", "y = Div (x, x)", None),
    ],
)
def test_an_output_that_is_not_finite(element, body, words):
    report = check(
        model(f"(float[4] x) => (float[4] z, {element}[?] y) {{ z = Sub (x, x) {body} }}"), run=True
    )
    assert [(each.rule, each.severity) for each in report.findings] == [("output-not-finite", "note")] * bool(
        words
    )
    assert not words or f"the output y {words}." in report.findings[0].message


def test_nan_from_the_users_inputs():
    root = model("(float[2] x) => (float[2] y) { y = Sqrt (x) }")
    assert shown(check(root, inputs={"x": [-1, 1]})) == [("output-not-finite", "warning", ("#0 (y)",))]
    assert not check(root, inputs={"x": [np.nan, 1]}).findings


def test_a_run_that_only_fails_when_it_is_optimised():
    """The fused SkipLayerNormalization does not broadcast as Add does."""
    fused = model("""(float[a, b, 2] x, float[a, b, 2] skip) => (float[?, ?, 2] y) <float[2] s = {1, 1}> {
        sum = Add (x, skip)
        y = LayerNormalization (sum, s, s)
    }""")
    inputs = {"x": np.ones((1, 1, 2), np.float32), "skip": np.ones((2, 3, 2), np.float32)}
    (finding,) = check(fused, inputs=inputs).findings
    assert finding.message.endswith("It runs without optimisations.") and not finding.nodes
