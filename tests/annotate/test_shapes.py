"""What annotation infers, held against real ORT, and where it says that it stopped."""

import re

import numpy as np
import onnx
import pytest

import ortintrospect
from ortintrospect import TensorType, annotate_model, read_model
from ortintrospect._features.annotate import annotate_with
from support import annotated, kernels, models, real, scripted
from support.loaded import shared_workers  # noqa: F401

pytestmark = pytest.mark.usefixtures("shared_workers")
OPSETS = {"": 18, "cases": 1, "local": 1, "com.microsoft": 1}
BACKWARDS = "int64[1] s = {-1}, int64[1] a = {0}"


@pytest.fixture(scope="module")
def catalog():
    return ortintrospect.catalog()


@pytest.fixture
def annotate(tmp_path):
    """Gives the result, and the declarations of all graphs as text. The output `y` may be left untyped."""

    def annotate(body, inputs="float[n, 3] x", outputs="y", library=None, more="", **options):
        model = models.parse(f"g ({inputs}) => ({outputs}) {body} {more}", OPSETS)
        library = library or annotated.library()
        result = annotate_model(model, library, tmp_path / "out.onnx", **options)
        graphs = read_model(result.output).graph.all_graphs()
        values = (value for graph in graphs for value in (*graph.values, *graph.outputs))
        return result, {v.name: str(TensorType(v.type, v.shape)).removeprefix("tensor") for v in values}

    return annotate


def assert_true(result, *shapes, **feeds):
    model, library = onnx.load(result.output), kernels.path("shapes.cc")
    for shape in shapes:
        assert annotated.untruths(model, {"x": np.ones(shape, np.float32), **feeds}, library) == []
        annotated.session(result.output, library).run(None, {"x": np.ones(shape, np.float32), **feeds})


def stops(result):
    return [(stop.op.removeprefix("cases::"), stop.reason) for stop in result.stops]


@pytest.mark.runtime
def test_inference_goes_through_chains_and_built_in_ops(annotate):
    body = "{ a = cases.Same(x) b = Relu(a) c = cases.Swap(b) d = Concat<axis=0>(c, c) y = ArgMax(d) }"
    result, found = annotate(body)
    assert found == {
        "a": "(float)[n, 3]",
        "b": "(float)[n, 3]",
        "c": "(float)[3, n]",
        "d": "(float)[6, n]",
        "y": "(int64)[1, n]",
    }
    assert result.complete
    assert_true(result, (1, 3), (5, 3))


@pytest.mark.parametrize(
    ("op", "shape", "expected", "stop"),
    [
        ("Pad", "4, 3", "[6, 3]", None),
        ("Pad", "n, 3", "[?, 3]", "open-size"),  # It says 1.
        ("Pad", "-1, 3", "[?, 3]", "open-size"),
        ("Twice", "n, 3", "[?, 3]", None),
        ("Flatten", "n, m", "[?]", "open-size"),  # It says 1.
        ("Flatten", "?, ?", "[?]", "open-size"),
        ("Head", "n, 3", "[?, 3]", None),
        ("Sum", "n, 3", "[]", None),
        ("Squeeze", "n, 3", "", "open-size"),
        ("Static", "n, 3", "[n, 3]", None),
        ("NamesItsOwn", "n, 3", "[?, 3]", None),
        ("OnlyType", "n, 3", "", "shape-not-set"),
        ("Plain", "n, 3", "", "no-shape-function"),
        ("Fails", "n, 3", "", "shape-function-failed"),
    ],
)
def test_only_what_holds_for_every_size_is_written(annotate, op, shape, expected, stop):
    result, found = annotate(f"{{ y = cases.{op}(x) }}", f"float[{shape}] x")
    assert (found["y"], stops(result)) == (f"(float){expected}", [(op, stop)] if stop else [])
    assert "\x1b" not in str(result)
    assert_true(result, *[(4, 3)] if shape == "4, 3" else [(1, 3), (4, 3), (6000, 3)])


@pytest.mark.parametrize(
    ("op", "given", "expected"),
    [
        ("Pad", ["n", 3], (None, 3)),
        ("Pad", [-1, 3], (None, 3)),
        ("Squeeze", ["n", 3], None),
        ("Static", ["n", 3], ("n", 3)),
        ("OnlyType", [2, 3], None),
    ],
)
def test_infer_shapes_and_onnx_answer_as_annotate_does(op, given, expected):
    library = kernels.only(annotated.library(), op)
    assert library[op].infer_shapes([given]) == (TensorType("tensor(float)", expected),)
    model = models.parse(f"g (float[{', '.join(map(str, given))}] x) => (y) {{ y = cases.{op}(x) }}", OPSETS)
    with ortintrospect.registered_in_onnx(library):
        (output,) = read_model(onnx.shape_inference.infer_shapes(model, strict_mode=True)).outputs
    shown = re.sub(r"unk__\d+", "?", str(TensorType(output.type, output.shape)))  # onnx names what is open.
    assert shown == str(TensorType("tensor(float)", expected))


def test_a_size_that_is_one_of_two_gets_neither_name(annotate):
    _, found = annotate("{ a = cases.Widest(x, x) y = cases.Widest(x, w) }", "float[n] x, float[m] w")
    assert found == {"a": "(float)[n]", "y": "(float)[?]"}


@pytest.mark.parametrize("op", ["Crashes", pytest.param("Hangs", marks=pytest.mark.slow)])
def test_a_shape_function_that_dies_costs_only_its_shapes(annotate, op):
    result, found = annotate(f"{{ a = cases.{op}(x) y = cases.Same(x) }}", timeout=2)
    assert found == {"a": "(float)", "y": "(float)[n, 3]"}
    assert stops(result) == [(op, "shape-function-crashed")]


def test_types_go_on_where_shapes_stop(annotate):
    result, found = annotate("{ [first] a = cases.Plain(x) b = Neg(a) c = cases.Same(b) y = IsNaN(c) }")
    assert found == {"a": "(float)", "b": "(float)", "c": "(float)", "y": "(bool)"}
    assert stops(result) == [("Plain", "no-shape-function"), ("Same", "unknown-input")]
    assert (result.stops[0].nodes, result.values, result.typed, result.shaped) == (("first",), 4, 4, 0)


def test_a_declared_shape_bridges_an_op_without_a_function(annotate):
    result, found = annotate("<float[n, 3] a> { a = cases.Plain(x) y = cases.Swap(a) }")
    assert (found["y"], result.complete) == ("(float)[3, n]", True)


@pytest.mark.parametrize(
    ("body", "inputs", "stop"),
    [
        ("y = Neg(x)", "float[] x", ("Neg", "unknown-input")),
        ("a = cases.Sane(x) y = Neg(a)", "float[2] x", ("Sane", "unknown-op")),
        ("y = cases.Same(x)", "int64[2] x", ("Same", "invalid-node")),
        ("y = cases.Same(x, x)", "float[2] x", ("Same", "invalid-node")),
        ("y = com.microsoft.Gelu(x)", "float[2] x", ("com.microsoft::Gelu", "not-inferred")),
        ("y = Squeeze(x)", "float[n] x", ("Squeeze", "not-inferred")),
    ],
)
def test_other_stops(annotate, body, inputs, stop):
    result, found = annotate(f"{{ {body} }}", inputs)
    assert stops(result) == [stop]
    assert "[" not in found["y"]


def test_a_manifest_gives_types(annotate, tmp_path):
    ortintrospect.save_manifest(annotated.library(), manifest := tmp_path / "ops.json")
    result, found = annotate("{ a = cases.Same(x) y = cases.Plain(x) }", library=manifest)
    assert found == {"a": "(float)", "y": "(float)"}
    assert stops(result) == [("Same", "manifest-only"), ("Plain", "no-shape-function")]


def test_a_shape_function_gives_an_open_type_without_a_rank(annotate):
    library = scripted.make(scripted.domain(scripted.op("float -> any", shape="sizes"), name="cases"))
    assert annotate("{ y = cases.Foo(x) }", "float[] x", library=library)[1] == {"y": "(int64)"}


@pytest.mark.runtime
def test_computed_shapes_are_followed(annotate):
    body = """<int64 zero = {0}, int64[1] axes = {0}, int64[1] one = {1}, int64[2] rest = {2, -1}> {
        a = cases.Same(x) s = Shape(a) n0 = Gather(s, zero) n1 = Unsqueeze(n0, axes)
        t = Concat<axis=0>(n1, rest) b = Reshape(a, t)
        head = Slice(s, axes, one) c = ConstantOfShape(head)
        wide = Concat<axis=0>(head, one, one) d = Expand(c, wide)
        y = cases.Same(b) }"""
    result, found = annotate(body, "float[n, 6] x")
    assert (found["y"], found["c"], found["d"]) == ("(float)[n, 2, 3]", "(float)[n]", "(float)[n, 1, n]")
    assert_true(result, (1, 6), (4, 6))


@pytest.mark.runtime
def test_if(annotate):
    body = """{ a = cases.Same(x)
        y = If<then_branch = t () => (p) { p = cases.Same(a) },
               else_branch = e () => (q) { q = Concat<axis=1>(a, a) }>(c) }"""
    result, found = annotate(body, "float[n, 3] x, bool c")
    assert (found["p"], found["q"], found["y"]) == ("(float)[n, 3]", "(float)[n, 6]", "(float)[n, ?]")
    assert_true(result, (2, 3), c=np.array(True))
    assert_true(result, (2, 3), c=np.array(False))


@pytest.mark.runtime
def test_loop_does_not_take_a_carried_shape_for_fixed(annotate):
    body = """{ y, all = Loop<body = b (int64 i, bool go, v) => (bool on, w, each) {
        on = Identity(go) w = Concat<axis=0>(v, x) each = cases.Swap(x) }>(turns, , x) }"""
    result, found = annotate(body, "float[2, 3] x, int64 turns")
    assert (found["y"], found["each"], found["all"]) == ("(float)", "(float)[3, 2]", "(float)[?, 3, 2]")
    for turns in (0, 3):
        assert_true(result, (2, 3), turns=np.array(turns))


@pytest.mark.runtime
def test_scan(annotate):
    body = """{ y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
        body = b (row) => (out) { out = cases.Swap(row) }>(x) }"""
    result, found = annotate(body, "float[2, n, 3] x")
    assert (found["out"], found["y"]) == ("(float)[3, 2]", "(float)[3, 2, n]")
    assert_true(result, (2, 5, 3))


@pytest.mark.runtime
def test_each_call_of_a_function_has_its_own_shapes(annotate):
    function = '<domain: "local", opset_import: ["cases": 1]> F (u) => (v) { v = cases.Swap(u) }'
    result, found = annotate("{ a = local.F(x) y = local.F(a) }", more=function)
    assert found == {"a": "(float)[3, n]", "y": "(float)[n, 3]"}
    assert not onnx.load(result.output).functions[0].value_info
    assert_true(result, (2, 3))


@pytest.mark.parametrize(
    ("body", "shape", "expected"),
    [
        ("{ y = MaxPool<ceil_mode=1, kernel_shape=[2], strides=[2]>(x) }", (1, 1, 5), "[1, 1, 3]"),
        ("{ y = MaxPool<ceil_mode=1, kernel_shape=[1], strides=[2]>(x) }", (1, 1, 4), "[1, 1, ?]"),
        (
            '{ y = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[2], dilations=[2]>(x) }',
            (1, 1, 5),
            "[1, 1, ?]",
        ),
        ("<float[2] s = {2, 0.7}> { y = Resize(x, , s) }", (2, 10), "[4, ?]"),
    ],
)
def test_sizes_on_which_onnx_and_ort_disagree_are_not_written(annotate, body, shape, expected):
    result, found = annotate(body, f"float{list(shape)} x")
    assert re.fullmatch(re.escape(f"(float){expected}").replace("?", "S+"), found["y"])  # Some onnx is right.
    assert_true(result, shape)


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("opset", "inputs", "constants", "node", "expected"),
    [
        (18, "[4, 3] x", f"{BACKWARDS}, int64[1] e = {{{2**63 - 1}}}", "Slice(x, s, e, a, s)", (None, 3)),
        (18, "[4, 3] x", f"{BACKWARDS}, int64[1] e = {{{2**31 - 1}}}", "Slice(x, s, e, a, s)", (None, 3)),
        (18, "[4, 3] x", f"{BACKWARDS}, int64[1] e = {{-9}}", "Slice(x, s, e, a, s)", (4, 3)),
        (10, "[n, 3] x", "int64[1] s = {1}, int64[1] e = {3}", "Slice(x, s, e)", (None, 3)),
        (18, "[1] x", "float a = {-6.3}, float b = {2.1}, float c = {0.7}", "Range(a, b, c)", (None,)),
        (18, "[1] x", "float a = {0}, float b = {2}, float c = {0.5}", "Range(a, b, c)", (4,)),
        (18, "[1, 2] x", "int64[0] a = {}", "Squeeze(x, a)", None),
        (10, "[2, 1] x", "", "Squeeze<axes = [-1]>(x)", None),
        (18, "[2, 1] x, float[2, 3] w", "", 'Einsum<equation = "ij,ij->ij">(x, w)', (2, None)),
        (18, "[2, 1] x, float[3] w", "", "PRelu(x, w)", (2, None)),
        (18, " x", "", "NonZero(x)", (None, None)),
        (18, "[1, 1, 2] x", "", "MaxPool<ceil_mode=1, kernel_shape=[3], strides=[3]>(x)", (1, 1, None)),
        (18, "[1, 1, 5] x, float[1, 2, 1] w", "", "ConvTranspose<output_shape = [2]>(x, w)", None),
    ],
)
def test_other_disagreements_leave_the_shape_open(
    tmp_path, catalog, opset, inputs, constants, node, expected
):
    declared = f"<{constants}>" if constants else ""
    path = models.save(tmp_path, f"g (float{inputs}) => (y) {declared} {{ y = {node} }}", opsets={"": opset})
    result = annotate_with(read_model(path), catalog, str(tmp_path / "out.onnx"), None)
    copy = read_model(result.output)
    assert copy.outputs[0].shape == expected
    feeds = {v.name: np.ones([4 if dim == "n" else dim for dim in v.shape], np.float32) for v in copy.inputs}
    assert annotated.untruths(onnx.load(result.output), feeds) == []


def test_a_built_in_op_does_not_compute_with_an_open_dimension(tmp_path):
    text = "g (float[1, 4, n] x) => (y) { y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x) }"
    result = annotate_model(models.parse(text, {"": 23}), [], tmp_path / "out.onnx")
    assert 0 not in (read_model(result.output).outputs[0].shape or ())


def test_an_initializer_that_an_input_overrides_is_no_constant(annotate):
    _, found = annotate("{ y = Reshape(x, s) }", "float[2, 3] x, int64[2] s = {3, 2}")
    assert found["y"] == "(float)[?, ?]"


def test_declarations_are_made_more_exact_but_outputs_keep_their_names(annotate):
    body = "<float[a0, a1] a> { a = cases.Same(x) y = Neg(a) z = Abs(a) }"
    result, found = annotate(body, outputs="float[rows, cols] y, float[?, ?] z")
    assert found == {"a": "(float)[n, 3]", "y": "(float)[rows, cols]", "z": "(float)[n, 3]"}
    assert {each.value: each.before.shape for each in result.written} == {
        "a": ("a0", "a1"),
        "z": (None, None),
    }


@pytest.mark.parametrize("declared", ["float[n, 4]", "float[3]", "double[n, 3]"])
def test_a_contradicted_declaration_is_kept_reported_and_not_followed(annotate, declared):
    result, found = annotate(f"<{declared} a> {{ a = cases.Same(x) y = Neg(a) }}")
    assert found["a"] == f"({declared.replace('[', ')[')}"
    assert "[" not in found["y"]
    assert [(each.value, each.inferred.shape) for each in result.conflicts] == [("a", ("n", 3))]
    assert not result.complete


@pytest.mark.slow
def test_a_real_network_behind_a_custom_op(tmp_path):
    model = onnx.load(models.minilm())
    first = next(node for node in model.graph.node if node.op_type == "Add")
    custom = onnx.helper.make_node("Same", ["inner"], [first.output[0]], domain="cases")
    first.output[0] = "inner"
    model.graph.node.insert(list(model.graph.node).index(first) + 1, custom)
    model.opset_import.add(domain="cases", version=1)
    model.graph.ClearField("value_info")
    result = annotate_model(model, kernels.path("shapes.cc"), tmp_path / "out.onnx")
    assert result.complete and result.shaped == result.values
    for shape in (1, 1), (3, 7):
        feeds = {value.name: np.ones(shape, np.int64) for value in model.graph.input}
        assert annotated.untruths(onnx.load(result.output), feeds, kernels.path("shapes.cc")) == []


@pytest.mark.slow
def test_onnxruntime_extensions(tmp_path):
    library = real.library("onnxruntime-extensions")
    body = "{ a = ai.onnx.contrib.StringUpper(x) b = ai.onnx.contrib.StringLength(a) y = Neg(b) }"
    model = models.parse(f"g (string[n] x) => (y) {body}", {"": 18, "ai.onnx.contrib": 1})
    result = annotate_model(model, library, tmp_path / "out.onnx")
    assert (result.typed, {stop.reason for stop in result.stops}) == (3, {"no-shape-function"})
    assert annotated.untruths(onnx.load(result.output), {"x": np.array(["ab"], object)}, library) == []
