"""onnx's checker and shape inference through custom ops, and onnx's state afterwards."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.checker import ValidationError, check_model
from onnx.shape_inference import InferenceError, infer_shapes

import ortintrospect
from ortintrospect import Attribute, registered_in_onnx
from support import cases, scans
from support.ops import changed_op
from support.scripted import domain, make, op


@pytest.fixture(scope="module")
def repeat():
    return scans.scanned("repeat.cc")


def scanned(case, **options):
    return scans.scan(cases.library(case), **options)


def model(body, inputs="float[N, 3] x", functions=""):
    """The body makes `y`, which is no output, so that onnx must infer it."""
    imports = '["": 18, "test.ops": 1, "test.shapes": 1, "local": 1]'
    graph = f"g ({inputs}) => (int64[?] size) {{ {body} size = Shape(y) }}"
    return onnx.parser.parse_model(f"<ir_version: 9, opset_import: {imports}> {graph} {functions}")


def inferred(proto, name="y", **options):
    found = [value for value in infer_shapes(proto, **options).graph.value_info if value.name == name]
    return (
        onnx.helper.printable_type(found[0].type) if found and found[0].type.tensor_type.elem_type else None
    )


def check(proto, custom=True):
    check_model(proto, full_check=True, check_custom_domain=custom)


def state():
    schemas = sorted((s.domain, s.name, s.since_version) for s in onnx.defs.get_all_schemas_with_history())
    natives = [dict(vars(module.C)) for module in (onnx.checker, onnx.shape_inference)]
    return schemas, natives, onnx.defs.onnx_opset_version(), onnx.defs.onnx_ml_opset_version()


def with_op(library, **changes):
    return replace(library, ops=(changed_op(library.ops[0], **changes),))


def test_the_checker_knows_the_op_only_inside_the_block():
    good = model("y = test.ops.Foo<alpha = 1.0>(x)")
    with registered_in_onnx(cases.library("attrs")) as (library,):
        assert library.name == "libattrs.so"
        check(good)
    with pytest.raises(ValidationError, match="No Op registered"):
        check(good)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("y = test.ops.Foo(x)", "alpha"),
        ("y = test.ops.Foo<alpha = 1>(x)", "Mismatched attribute type"),
        ("y = test.ops.Foo<alpha = 1.0, axes = 1>(x)", "Unrecognized attribute"),
        ("y = test.ops.Foo<alpha = 1.0>(x, x)", "input size 2"),
        ("y = test.ops.Bar(x)", "No Op registered"),
        ("d = Cast<to = 11>(x) y = test.ops.Foo<alpha = 1.0>(d)", "double"),
    ],
)
def test_the_checker_finds_a_bad_node(body, said):
    with (
        registered_in_onnx(scanned("attrs")),
        pytest.raises((ValidationError, InferenceError), match=said),
    ):
        check(model(body))


def test_shapes_come_from_the_librarys_function_and_flow_on(repeat):
    proto = model("a = test.shapes.Repeat(x) b = test.shapes.Repeat<times = 5>(a) y = Transpose(b)")
    with registered_in_onnx(repeat):
        assert inferred(proto, strict_mode=True) == "FLOAT, 30xN"


def test_an_input_of_unknown_rank_does_not_become_a_scalar(repeat):
    with registered_in_onnx(repeat):
        assert inferred(model("y = test.shapes.Repeat(x)", "float[] x")) == "FLOAT"


def test_a_manifest_gives_types_alone(repeat, tmp_path):
    ortintrospect.save_manifest([repeat], tmp_path / "ops.json")
    with registered_in_onnx(tmp_path / "ops.json"):
        assert inferred(model("y = test.shapes.Repeat(x)")) == "FLOAT"


def test_one_worker_serves_every_node_and_ends_with_the_block(repeat):
    proto = model("a = test.shapes.Repeat(x) y = test.shapes.Repeat(x)", "float[7907] x")
    with registered_in_onnx(repeat):
        (answer,) = {inferred(proto, name) for name in "ayay"}
        process = f"/proc/{answer.removeprefix('FLOAT, ')}"
        assert os.path.exists(process) and process != f"/proc/{os.getpid()}"
    assert not os.path.exists(process)


@pytest.mark.parametrize(
    ("case", "said"), [("shape_infer_fails", "no shape today"), ("shape_crashes", "SIGSEGV")]
)
def test_a_failing_shape_function_costs_only_the_shape(case, said):
    with registered_in_onnx(scanned(case)), pytest.warns(UserWarning, match=said):
        assert inferred(model("y = test.ops.Foo(x)"), strict_mode=True) == "FLOAT"


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("case", "inputs", "call", "expected"),
    [
        ("overloads", "double[2] x", "Foo(x, x)", "double"),
        ("overloads", "float[2] x", "Foo(x, x)", "float"),
        ("overload_output_only", "float[2] x", "Foo(x)", "float"),
        ("any_type", "int32[2] x", "Foo(x)", "int32"),
        ("any_after_typed", "double[2] x", "Foo(x)", "double"),
        ("optional_io", "float[2] x", 'Foo(x, "")', "float"),
        ("variadic", "int64[2] x", "Foo(x, x, x)", "float"),
        ("strings", "string[2] x", "Foo(x)", "int64"),
    ],
)
def test_types_are_those_that_the_runtime_infers(case, inputs, call, expected):
    import onnxruntime

    proto = model(f"y = test.ops.{call}", inputs)
    with registered_in_onnx(scanned(case)):
        check(proto)
        assert inferred(proto) == expected.upper()
    proto.graph.output.add(name="y")
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(cases.library(case)))
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    assert session.get_outputs()[-1].type == f"tensor({expected})"


def test_types_that_cannot_be_known_are_left_alone():
    after_unknown = model("u = local.Unknown(x) y = test.ops.Foo(u, u)")
    with registered_in_onnx(scanned("overloads")):
        assert inferred(after_unknown) is None
    with registered_in_onnx(scanned("variadic_mixed")):
        assert inferred(model("y = test.ops.Foo(x, x)")) is None
    with registered_in_onnx(scanned("variadic")):
        assert inferred(after_unknown) == "FLOAT"


def test_crossed_overloads_fail_only_a_strict_pass():
    proto = model("y = test.ops.Foo(x, d)", "float[2] x, double[2] d")
    with registered_in_onnx(scanned("overloads")):
        assert inferred(proto) is None
        for strict in (check, lambda proto: infer_shapes(proto, strict_mode=True)):
            with pytest.raises(InferenceError, match=r"No kernel of test\.ops::Foo"):
                strict(proto)


UNLISTED = model(
    """a = test.ops.Foo<alpha = 1.0, more = 1>(x)
    b = local.F<given = "text">(a)
    y = If(c) <then_branch = t () => (float[N, 3] p) { p = test.ops.Foo<alpha = 1.0, more = [1.5]>(b) },
               else_branch = e () => (float[N, 3] q) { q = Identity(b) }>""",
    "float[N, 3] x, bool c",
    """<domain: "local", opset_import: ["test.ops": 1]>
    F <given> (i) => (o) { o = test.ops.Foo<alpha = 1.0, more: string = @given>(i) }""",
)


@pytest.fixture(scope="module")
def incomplete():
    return with_op(scanned("attrs"), attributes_complete=False)


def test_an_incomplete_attribute_list_fails_no_valid_model(incomplete):
    before = UNLISTED.SerializeToString()
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = 9, {"": 18, "test.ops": 1, "local": 1}
    with registered_in_onnx(incomplete):
        check(UNLISTED, custom=False)  # which would refuse any call of a local function
        onnx.checker.check_graph(UNLISTED.graph, context)
        onnx.checker.check_node(UNLISTED.graph.node[0], context)
        onnx.checker.check_function(UNLISTED.functions[0], context)
        for body in ("y = test.ops.Foo<more = 1>(x)", "y = test.ops.Foo<alpha = 1.0, more = 1, more = 1>(x)"):
            with pytest.raises(ValidationError, match=r"alpha|multiple times"):
                check(model(body))
    assert UNLISTED.SerializeToString() == before
    with registered_in_onnx(scanned("attrs", probe=False)):
        check(UNLISTED, custom=False)  # which would refuse any call of a local function


def test_nor_a_file_with_external_data(incomplete, tmp_path):
    proto = onnx.ModelProto.FromString(UNLISTED.SerializeToString())
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(600, np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    with registered_in_onnx(incomplete):
        check(tmp_path / "m.onnx", custom=False)
        (tmp_path / "weights").unlink()
        for path, said in ((tmp_path / "m.onnx", "weights"), (tmp_path / "absent.onnx", "absent.onnx")):
            with pytest.raises(ValidationError, match=said):
                check(path, custom=False)


def test_an_attribute_that_onnx_cannot_declare_exactly_is_accepted(incomplete):
    attributes = [Attribute("flag", None), Attribute("size", "int", True, other_types=("ints",))]
    with registered_in_onnx(with_op(incomplete, attributes=attributes, attributes_complete=True)):
        check(model("a = test.ops.Foo<size = 1>(x) y = test.ops.Foo<size = [1, 2], flag = 1.0>(a)"))
        with pytest.raises(ValidationError, match="Mismatched"):
            check(model("y = test.ops.Foo<size = 1.0>(x)"))


def test_the_shape_function_gets_attributes_that_the_scan_missed(repeat):
    assert "margin" not in repeat["Repeat"].attributes
    proto = model("y = test.shapes.Repeat<times = 1, margin = 81>(x)", "float[7919] x")
    with registered_in_onnx(with_op(repeat, attributes_complete=False)):
        assert inferred(proto) == "FLOAT, 8000"
        proto.graph.value_info.append(onnx.helper.make_tensor_value_info("y", 1, [8000]))
        check(proto)


def test_onnx_is_as_it_was_after_an_exception(repeat):
    late = make(domain(op(opsets=(900, None)), name="") + domain(op(opsets=(900, None)), name="ai.onnx.ml"))
    before = state()
    with pytest.raises(ZeroDivisionError), registered_in_onnx(repeat, late):
        assert onnx.defs.has("Foo") and state()[2:] == before[2:]
        raise ZeroDivisionError
    assert state() == before


@pytest.mark.parametrize(
    ("library", "said"),
    [
        (lambda: scanned("shadow_builtin"), "has a schema already"),
        (lambda: scanned("bad_type"), "unknown:99"),
        (lambda: make(domain(op(name="\x1b\udcff"))), r"\\x1b\\xff cannot be"),
    ],
)
def test_an_op_that_cannot_be_registered_is_left_out_with_a_warning(repeat, library, said):
    before = state()
    with pytest.warns(UserWarning, match=said), registered_in_onnx(library(), repeat):
        assert len(state()[0]) == len(before[0]) + 1
    assert state() == before


def test_blocks_may_overlap(repeat):
    proto, before = model("y = test.shapes.Repeat(x)"), state()
    first, second = registered_in_onnx(repeat), registered_in_onnx(repeat)
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert inferred(proto) == "FLOAT, Nx6"

    def infer(_):
        with registered_in_onnx(repeat):
            return inferred(proto)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(infer, range(8))) == {"FLOAT, Nx6"}
    assert state() == before


@pytest.mark.parametrize(
    "ending", ["", "kept = onnx.defs.get_all_schemas()", "block.__exit__(None, None, None)"]
)
@pytest.mark.slow
def test_the_interpreter_exits_cleanly(repeat, tmp_path, ending):
    onnx.save(model("y = test.shapes.Repeat(x)"), tmp_path / "m.onnx")
    code = f"""import pickle, onnx, ortintrospect
block = ortintrospect.registered_in_onnx(pickle.loads({pickle.dumps(repeat)!r}))
block.__enter__()
schema = onnx.defs.get_schema("Repeat", "test.shapes")
onnx.checker.check_model("m.onnx", full_check=True, check_custom_domain=True)
{ending}"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
