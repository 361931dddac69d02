"""What `check` makes of a shape function's answer. A run in real ORT says whether the model is sound."""

import shutil

import numpy as np
import onnx
import pytest

import ortintrospect
from ortintrospect import check, read_model
from support import annotated, kernels, models, scans, scripted
from support.loaded import shared_workers  # noqa: F401

pytestmark = pytest.mark.usefixtures("shared_workers")
OPSETS = {"": 18, "cases": 1}
# Each has the input x and the output y, and is run with x of the last shape.
SOUND = {
    "adds to an open size": ("n, 3", "6, 3", "y = cases.Pad(x)", (4, 3)),
    "adds to a negative size": ("-1, 3", "6, 3", "y = cases.Pad(x)", (4, 3)),
    "multiplies open sizes": ("n, m", "12", "y = cases.Flatten(x)", (4, 3)),
    "rank depends on an open size": ("n, 3", "3", "y = cases.Squeeze(x)", (1, 3)),
    "refuses only open sizes": ("n, 3", "n, 3", "y = cases.Static(x)", (4, 3)),
    "sets no shape": ("4, 3", "4, 3", "y = cases.OnlyType(x)", (4, 3)),
    "after such an op": ("n, 3", "6, 3", "a = cases.Pad(x) y = cases.Same(a)", (4, 3)),
    "after an op that onnx gets wrong": (
        "2, 10",
        "4, 7",
        "s = Constant<value = float[2] {2, 0.7}>() a = Resize(x, , s) y = cases.Same(a)",
        (2, 10),
    ),
}
FAULTY = {
    "beside an open size": ("n, 3", "n, 4", "y = cases.Pad(x)", (4, 3)),
    "with fixed sizes": ("4, 3", "4, 3", "y = cases.Pad(x)", (4, 3)),
    "after a computed shape": ("n, 3", "n, 4", "s = Shape(x) a = Reshape(x, s) y = cases.Same(a)", (4, 3)),
    "after a subgraph": (
        "n, 3",
        "n, 4",
        "a = Scan<num_scan_inputs = 1, body = b (row) => (out) { out = Neg(row) }>(x) y = cases.Same(a)",
        (4, 3),
    ),
}


@pytest.mark.parametrize("name", [*SOUND, *FAULTY])
def test_a_shape_conflict_is_one_that_a_run_shows(name):
    given, declared, body, fed = SOUND.get(name) or FAULTY[name]
    model = models.parse(f"g (float[{given}] x) => (float[{declared}] y) {{ {body} }}", OPSETS)
    library, feeds = kernels.path("shapes.cc"), {"x": np.ones(fed, np.float32)}
    assert bool(annotated.untruths(model, feeds, library)) == (name in FAULTY)
    if name in SOUND:
        annotated.session(model.SerializeToString(), library).run(None, feeds)
    report = check(model, annotated.library(), static=True)
    assert [each.rule for each in report.findings] == (["shape-conflict"] if name in FAULTY else [])


@pytest.mark.slow
def test_a_function_that_hangs_is_blamed_only_on_the_node_that_it_was_given():
    text = "g (float[1] x, float[2] w) => (float[1] y, float[2] z) { y = cases.Hangs(x) z = cases.Hangs(w) }"
    report = check(models.parse(text, OPSETS), annotated.library(), static=True, timeout=2)
    assert [(each.rule, each.nodes) for each in report.findings] == [("node-refused", ("#0 (y)",))]
    assert "the output shapes of cases::Hangs: it hung on an earlier node" in report.not_checked


def test_only_the_sample_sizes_are_confined_and_the_report_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPE_LOG", str(log := tmp_path / "log"))
    model = models.parse("g (float[n, 3] x) => (float[n, 4] y) { y = cases.Logs(x) }", OPSETS)
    library = shutil.copy(kernels.path("shapes.cc"), tmp_path)  # A shared worker would lack the variable.
    report = check(model, ortintrospect.scan(library, probe=False), static=True)
    assert (log.read_text().split(), report.findings) == (["-1"], ())
    assert report.not_checked[0].startswith(
        "the output shapes of cases::Logs: with sample sizes for the open dimensions, it was blocked"
    )
    report = check(model, ortintrospect.scan(library, probe=False, allow_write=tmp_path), static=True)
    assert [each.rule for each in report.findings] == ["shape-conflict"]


@pytest.mark.runtime
def test_a_size_that_only_we_compute_is_no_constant_for_a_constructor(tmp_path):
    op = scripted.op("int64 -> int64", shape=True, quirk="create_needs_constant")
    path = scripted.make(scripted.domain(op, name="cases"))
    body = "s = Shape(x) i = Constant<value = int64[1] {1}>() k = Gather(s, i) y = cases.Foo(k)"
    model = models.save(tmp_path, f"g (float[n, 3] x) => (int64[1] y) {{ {body} }}", opsets=OPSETS)
    assert "must be a constant" in models.refusal(model, path)
    assert [each.rule for each in check(model, scans.scan(path), static=True).findings] == ["node-refused"]


@pytest.mark.runtime
def test_a_function_cannot_change_an_outputs_only_type(tmp_path):
    """It sets double for one of the two texts. Which one depends on the release."""
    path = scripted.make(scripted.domain(scripted.op(shape="counts_text"), name="cases"))
    library = scans.scan(path)
    body = 'y = cases.Foo<text = "a">(x) z = cases.Foo<text = "ab">(x)'
    model = models.parse(f"g (float[2] x) => (y, z) {{ {body} }}", OPSETS)
    with ortintrospect.registered_in_onnx(library):
        in_onnx = read_model(onnx.shape_inference.infer_shapes(model)).outputs
    answers = [
        annotated.session(model.SerializeToString(), path).get_outputs(),
        [library["Foo"].infer_shapes([[2]], text=text)[0] for text in ("a", "ab")],
        in_onnx,
        read_model(ortintrospect.annotate_model(model, library, tmp_path / "out.onnx").output).outputs,
    ]
    assert [[each.type for each in answer] for answer in answers] == [["tensor(float)"] * 2] * 4
