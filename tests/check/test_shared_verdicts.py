"""Nodes share a verdict only where they agree in all that it depends on."""

import gc

import pytest

from ortintrospect import ModelError, check, read_model, save_manifest
from ortintrospect._analysis import LoadedLibraries, Visitor, Walk
from ortintrospect._runtime import catalog
from support import cases, models, scans

pytestmark = pytest.mark.usefixtures("no_installed_libraries")


def model(body, declared=""):
    return models.parse(f"g (float[6] x) => (float[6] y) {declared} {{ {body} y = Neg(x) }}")


def faulty_nodes(report):
    return [node for finding in report.findings for node in finding.nodes]


def output_shapes(path, *, follows_shapes):
    ops, shapes = catalog(), {}

    class Noter(Visitor):
        def visit_node(self, step):
            shapes[step.node.outputs[0]] = step.outputs[0].type.shape

    libraries = LoadedLibraries(ops.release, None) if follows_shapes else None
    Walk(read_model(path), ops, Noter(), libraries).follow_calls()
    return shapes


@pytest.mark.parametrize(
    ("body", "faulty"),
    [
        ("a = LeakyRelu<alpha = 1.0>(x) b = LeakyRelu<alpha = 1>(x)", "#1 (b)"),
        ("a = LeakyRelu<alpha = 1.0>(x) b = LeakyRelu<alhpa = 1.0>(x)", "#1 (b)"),
        ("a = Cast<to = 1>(x) b = Cast<to = 7>(x) c = Sin(a) d = Sin(b)", "#3 (d)"),
        ("s = Shape(x) a = Sin(x) b = Sin(x) c = Sin(s)", "#3 (c)"),
        ('a = Sin(x) b = Sin(x) "" = Sin(x)', "#2"),
        ('a = test.ops.Unknown(x) b = Add(x, a) c = Add(x, "")', "#2 (c)"),
    ],
)
def test_a_faulty_node_after_a_similar_one(body, faulty):
    assert faulty_nodes(check(model(body), static=True))[-1:] == [faulty]


def test_each_repeat_of_a_faulty_node_is_named():
    report = check(model("s = Shape(x) a = Sin(s) b = Sin(s) c = Sin(s)"), static=True)
    assert faulty_nodes(report) == ["#1 (a)", "#2 (b)", "#3 (c)"]


def test_a_repeat_of_a_sound_node_has_its_own_declarations_and_weights():
    declared = model("a = Relu(x) b = Relu(x)", "<float[6] a, double[6] b>")
    assert faulty_nodes(check(declared, static=True)) == ["#1 (b)"]
    weighted = model("a = Add(x, v) b = Add(x, w)", "<float[1] v = {1}, float[1] w = {1}>")
    weighted.graph.initializer[1].ClearField("float_data")
    (finding,) = check(weighted, static=True).findings
    assert (finding.rule, finding.message[-9:]) == ("broken-tensor", "Tensor w.")


def test_each_node_keeps_its_declared_shape(tmp_path):
    path = models.save(tmp_path, model("a = Relu(x) b = Relu(x)", "<float[6] a, float[n] b>"))
    assert output_shapes(path, follows_shapes=False) == {"a": (6,), "b": ("n",), "y": (6,)}


def test_inferred_shapes_follow_constants_and_attributes(tmp_path):
    body = "a = Reshape(x, s) b = Reshape(x, t) c = Flatten<axis = 0>(a) d = Flatten<axis = 2>(a)"
    path = models.save(tmp_path, model(body, "<int64[2] s = {2, 3}, int64[2] t = {3, 2}>"))
    shapes = output_shapes(path, follows_shapes=True)
    assert [shapes[name] for name in "abcd"] == [(2, 3), (3, 2), (1, 6), (6, 1)]


def test_a_manifest_judges_each_attributes_type(tmp_path):
    save_manifest(scans.scan(cases.library("attrs")), manifest := tmp_path / "ops.json")
    body = " ".join(f"t{i} = test.ops.Foo<alpha = {value}>(x)" for i, value in enumerate(("1.0", "2.0", "3")))
    assert faulty_nodes(check(model(body), manifest)) == ["#2 (t2)"]


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was(is_enabled):
    whole = model("").SerializeToString()
    if not is_enabled:
        gc.disable()
    try:
        check(whole, static=True)
        with pytest.raises(ModelError):
            check(whole[:20], static=True)
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
