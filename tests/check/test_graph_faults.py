"""Faults in the wiring, subgraphs, functions and imports of a model, and their harmless neighbours."""

import onnx
import pytest
from onnx import helper

from ortintrospect import check
from support import models, verdicts
from support.runtime import RELEASE
from support.scripted import domain, make, op

pytestmark = pytest.mark.runtime


def graph(body, inputs="float[1] x, bool c", initializers=""):
    return f"g ({inputs}) => (float[1] y) {initializers} {{ {body} }}"


def branch(output, body, returns="float[1] p", inputs=""):
    return (
        f"{output} = If<then_branch = a ({inputs}) => ({returns}) {{ {body} }},"
        " else_branch = b () => (float[1] q) { q = Neg(x) }>(c)"
    )


def function(body, head="F(a) => (b)", imports='"": 17, "local": 1'):
    return f' <domain: "local", opset_import: [{imports}]> {head} {{ {body} }}'


NEG, CALL, REUSE = graph("y = Neg(x)"), graph("y = local.F(x)"), "t = Abs(x) p = Neg(t)"
LOOP = (
    "y = Loop<body = a (int64 i, bool go, {}) => (bool more, float[1] new)"
    ' {{ more = Not(go) new = Neg(x) }}>("", c, x)'
)
# The model, and words of the error if there is one.
MODELS = {
    "input twice": (graph("y = Neg(x)", "float[1] x, float[1] x"), "the input x twice"),
    "input without type": (graph("y = Neg(x)", "x"), "x has no type"),
    "input against initializer": (graph("y = Neg(x)", "float[1] x", "<float[2] x = {1, 2}>"), "initializer"),
    "initializer twice": (graph("y = Neg(w)", initializers="<float[1] w = {1}, float[1] w = {2}>"), ""),
    "earlier name reused": (graph(f"t = Neg(x) {branch('u', REUSE)} y = Add(t, u)"), "defines t"),
    "later name reused": (graph(f"{branch('u', REUSE)} t = Neg(u) y = Abs(t)"), ""),
    "name reused that ORT meets later": (
        graph(f"s = Neg(x) t = Neg(s) {branch('u', REUSE)} y = Add(t, u)"),
        "",
    ),
    "own output reused": (graph(branch("y", "y = Abs(x)", "float[1] y")), ""),
    "input reused two deep": (
        graph(branch("y", branch("p", "c = Not(c) r = Abs(x)", "float[1] r"))),
        "defines c",
    ),
    "cycle through a subgraph": (graph(f"{branch('u', 'p = Abs(y)')} y = Neg(u)"), "cycle"),
    "unsorted through a subgraph": (graph(f"{branch('y', 'p = Abs(t)')} t = Neg(x)"), ""),
    "unsorted subgraph": (graph(branch("y", "p = Neg(t) t = Abs(x)")), "t is read before"),
    "outer value returned": (graph(branch("y", "p = Abs(x)", "float[1] x")), "returns x"),
    "branch with an input": (graph(branch("y", "p = Abs(x)", inputs="float[1] z")), "has 1 input"),
    "branch with two outputs": (graph(branch("y", REUSE, "float[1] p, float[1] t")), "has 2 outputs"),
    "branch of another type": (graph(branch("y", "p = Shape(x)", "int64[1] p")), "gives tensor(int64)"),
    "loop": (graph(LOOP.format("float[1] old")), ""),
    "loop of another type": (graph(LOOP.format("int64[1] old")), "declares the input old"),
    "untyped input of a loop": (graph(LOOP.format("old").replace("Neg(x)", "Neg(old)")), ""),
    "untyped input of a loop, misused": (
        graph(LOOP.format("old").replace("Not(go)", "Not(old)")),
        "takes tensor(bool)",
    ),
    "alias": (graph("y = ai.onnx.Neg(x)"), ""),
    "alias in a subgraph": (graph(branch("y", "p = ai.onnx.Abs(x)")), "empty string"),
    "constant without value": (graph("k = Constant() y = Neg(x)"), "has no value"),
    "unsorted function": (CALL + function("b = Neg(t) t = Abs(a)"), "t is read before"),
    "names repeated in a function": (CALL + function("[n] t = Abs(a) [n] b = Neg(t)"), "same name"),
    "unused function without output": (NEG + function("t = Neg(a)"), "defines its output b"),
    "unused function without import": (NEG + function("b = Neg(a)", imports='"local": 1'), "does not import"),
    "unused function of the future": (NEG + function("b = Neg(a)", imports='"": 99'), "opset 99"),
    "unused function with surplus input": (NEG + function("b = Neg(a, a)"), "2 inputs"),
}
# Only the later releases refuse these.
NEWER = {
    "function twice": (CALL + function("b = Neg(a)") * 2, "defined twice"),
    "unused recursion": (NEG + function("b = local.F(a)"), "calls itself"),
    "unused function with too few inputs": (NEG + function("b = Add(a)"), "1 input"),
    "function imports opset 0": (CALL + function("b = Neg(a)", imports='"": 17, "other": 0'), "opset 0"),
    "attribute twice": (graph("y = Elu<alpha = 1.0, alpha = 2.0>(x)"), "given twice"),
    "constant with two outputs": (graph("k, m = Constant<value_int = 1>() y = Neg(x)"), "one output"),
}


def judged(folder, model):
    return verdicts.compare(models.save(folder, model, opsets={"": 17, "local": 1}))


@pytest.mark.parametrize("name", [*MODELS, *NEWER])
def test_the_verdict_is_orts_and_names_the_cause(name, tmp_path):
    text, words = MODELS.get(name) or NEWER[name]
    verdict = judged(tmp_path, text)
    assert verdict.agrees, verdict
    if name in NEWER and not verdict.errors:
        assert verdict.has_doubt
    else:
        assert words in verdict.errors
        assert bool(words) == bool(verdict.errors)


@pytest.mark.parametrize(
    ("imports", "has_node", "outcome"),
    [
        ([("", 99), ("", 17)], True, "both refuse"),
        ([("ai.onnx", 99), ("", 17)], True, "both accept"),
        ([("", 17), ("ai.onnx", 99)], True, "both refuse"),
        ([("ai.onnx", 99)], False, "both accept"),
    ],
)
def test_repeated_and_aliased_imports(imports, has_node, outcome, tmp_path):
    model = models.parse(NEG if has_node else "g (float[1] x) => (float[1] x) {}")
    model.ClearField("opset_import")
    model.opset_import.extend(helper.make_opsetid(*each) for each in imports)
    assert judged(tmp_path, model).outcome == outcome


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"f": 1}, "has no type"), ({"type": 1, "i": 1}, "holds int"), ({"type": 1, "ref_attr_name": "k"}, "")],
)
def test_an_attribute_against_its_own_type(fields, words, tmp_path):
    model = models.parse(graph("y = Elu(x)"))
    model.graph.node[0].attribute.append(onnx.AttributeProto(name="alpha", **fields))
    verdict = judged(tmp_path, model)
    assert (verdict.agrees, bool(verdict.errors), words in verdict.errors) == (True, bool(words), True)


@pytest.mark.parametrize("depth", [31, 33])
def test_protobuf_limits_the_nesting(depth, tmp_path):
    if depth == 31 and RELEASE < 29:
        pytest.skip("its time to load doubles with each level")
    model = models.parse(NEG)
    inner = model.graph
    for level in range(depth):
        inner.node[0].CopyFrom(models.parse(graph(branch(inner.output[0].name, "p = Abs(x)"))).graph.node[0])
        for attribute in inner.node[0].attribute:
            attribute.g.output[0].name = attribute.g.node[0].output[0] = f"{attribute.name}{level}"
        inner = inner.node[0].attribute[0].g
    assert judged(tmp_path, model).outcome == ("both accept" if depth == 31 else "both refuse")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "builtin"), [("com.microsoft", "Gelu"), ("ai.onnx.ml", "Binarizer"), ("", "Neg")]
)
def test_a_library_raises_the_last_opset_of_a_standard_domain_for_its_own_ops(name, builtin, tmp_path):
    library = make(domain(op(), name=name))
    for op_type, opset, loads in (("Foo", 99, True), (builtin, 99, False), ("Foo", 1001, False)):
        model = models.parse(NEG, {"": 17, name: opset})
        model.graph.node[0].domain, model.graph.node[0].op_type = name, op_type
        path = models.save(tmp_path, model)
        assert (models.refusal(path, library) is None, check(path, library, static=True).ok) == (loads, loads)
