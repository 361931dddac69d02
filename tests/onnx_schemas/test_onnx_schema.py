"""Ops as onnx schemas, and what other packages make of those."""

import numpy as np
import onnx
import pytest
from onnx_ir.schemas import OpSignature
from onnxscript import FLOAT, opset18, script, values

import ortintrospect
from ortintrospect import Attribute, InputError, Tensor
from ortintrospect.values import to_value
from support import cases, real, scans
from support.ops import changed_op


def first_op(case):
    return scans.scan(cases.library(case)).ops[0]


def test_attributes_and_defaults():
    schema = first_op("attrs").to_onnx()
    assert isinstance(schema, onnx.defs.OpSchema)
    assert (schema.domain, schema.name, schema.since_version) == ("test.ops", "Foo", 1)
    alpha, axis = schema.attributes["alpha"], schema.attributes["axis"]
    assert (alpha.required, alpha.type.name) == (True, "FLOAT")
    assert (axis.required, axis.default_value.i) == (False, -1)
    assert not onnx.defs.has("Foo", "test.ops")


@pytest.mark.parametrize(
    ("kind", "default"),
    [
        *(("int", 0), ("float", 0.5), ("string", ""), ("string", "\udcff")),
        *(("ints", ()), ("ints", (1, -2)), ("floats", (1.5,)), ("floats", ()), ("strings", ("a", "é"))),
        ("tensor", to_value(np.arange(6, dtype=np.int16).reshape(2, 3))),
        ("tensor", Tensor("string", (1,), strings=("a",))),
    ],
)
def test_each_kind_of_default(kind, default):
    op = changed_op(first_op("plain"), attributes=[Attribute("a", kind, False, default)])
    attribute = op.to_onnx().attributes["a"]
    value = onnx.helper.get_attribute_value(attribute.default_value)
    assert attribute.type.name == kind.upper()
    assert to_value(onnx.numpy_helper.to_array(value) if kind == "tensor" else value) == default


def test_an_attribute_that_may_be_required_is_optional_and_says_so():
    op = changed_op(first_op("plain"), attributes=[Attribute("a", "int"), Attribute("b", None)])
    ((name, attribute),) = op.to_onnx().attributes.items()
    assert (name, attribute.required) == ("a", False)
    assert "unknown" in attribute.description


def test_parameters():
    assert first_op("overloads").to_onnx().inputs[1].types == {"tensor(float)", "tensor(double)"}
    (variadic,) = first_op("variadic").to_onnx().inputs
    assert (variadic.option.name, variadic.min_arity, variadic.is_homogeneous) == ("Variadic", 2, True)
    assert {"tensor(string)", "tensor(bfloat16)"} <= variadic.types
    assert not first_op("variadic_mixed").to_onnx().outputs[0].is_homogeneous


@pytest.mark.parametrize(
    ("case", "said"), [("bad_type", "unknown:99"), ("variadic_input_not_last", "variadic")]
)
def test_an_op_that_onnx_cannot_describe(case, said):
    with pytest.raises(InputError, match=said):
        first_op(case).to_onnx()


@pytest.mark.runtime
def test_every_built_in_op_converts():
    for op in ortintrospect.catalog():
        schema = op.to_onnx()
        assert [p.types for p in schema.inputs] == [set(p.types) for p in op.inputs], op
        assert set(schema.attributes) == {attribute.name for attribute in op.attributes}


@pytest.mark.parametrize("name", real.KEYED)
def test_onnx_ir_reads_the_schemas_of_real_libraries(name):
    library = scans.scan(real.library(name))
    assert library.ops
    with ortintrospect.registered_in_onnx(library):
        signatures = [OpSignature.from_op_schema(onnx.defs.get_schema(op.name, op.domain)) for op in library]
    for op, signature in zip(library, signatures, strict=True):
        typed = [attribute.name for attribute in op.attributes if attribute.type]
        assert {p.name for p in signature.params} == {*(p.name for p in op.inputs), *typed}
        assert len(signature.outputs) == len(op.outputs)


@pytest.mark.runtime
def test_onnxscript_exports_a_function_that_calls_a_custom_op():
    import onnxruntime

    path = cases.library("attrs")
    with ortintrospect.registered_in_onnx(scans.scan(path)):
        custom = values.Opset("test.ops", 1)

        @script()
        def function(x: FLOAT[3]) -> FLOAT[3]:
            return opset18.Neg(custom.Foo(x, alpha=2.0))

        model = function.to_model_proto(ir_version=9)
        onnx.checker.check_model(model, full_check=True, check_custom_domain=True)
    node = model.graph.node[0]
    assert (node.domain, node.op_type, node.attribute[0].f) == ("test.ops", "Foo", 2.0)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(path))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert session.run(None, {"x": np.ones(3, np.float32)})[0].tolist() == [-42] * 3
