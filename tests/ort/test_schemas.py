"""The built-in ops, held against what ORT's binding and onnx's own parser say."""

import json
import os
import subprocess
import sys

import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as binding

import ortintrospect
from ortintrospect.values import to_value
from support import cases, real, scans
from support.cli import run_cli


@pytest.fixture(scope="module")
def ops():
    return {(op.domain, op.name, op.since_version): op for op in ortintrospect.catalog().builtins}


@pytest.mark.runtime
def test_every_schema_is_listed_with_its_parameters_and_defaults(ops):
    schemas = binding.get_all_operator_schema()
    assert len(schemas) == len(ops) > 600
    for schema in schemas:
        op = ops[schema.domain, schema.name, schema.since_version]
        assert (op.doc, op.deprecated) == (schema.doc or "", schema.deprecated)
        for ours, theirs in zip((*op.inputs, *op.outputs), (*schema.inputs, *schema.outputs), strict=True):
            assert (ours.name, set(ours.types)) == (theirs.name, theirs.types)
            assert ours.option == theirs.option.name.lower()
        assert {attribute.name for attribute in op.attributes} == set(schema.attributes)
        for name, theirs in schema.attributes.items():
            ours = op.attributes[name]
            assert ours.type == onnx.AttributeProto.AttributeType.Name(int(theirs.type)).lower()
            assert ours.required is theirs.required
            proto = onnx.AttributeProto.FromString(theirs._default_value)
            has_default = theirs._default_value and ours.type != "tensor"
            assert ours.default == (to_value(onnx.helper.get_attribute_value(proto)) if has_default else None)


@pytest.mark.runtime
def test_variadic_arities_are_those_of_onnx(ops):
    ends = [
        (ours[-1].min_arity, theirs[-1].min_arity)
        for schema in onnx.defs.get_all_schemas_with_history()
        if (op := ops.get((schema.domain, schema.name, schema.since_version)))
        for ours, theirs in ((op.inputs, schema.inputs), (op.outputs, schema.outputs))
        if ours and ours[-1].option == "variadic"
    ]
    assert {ours for ours, _ in ends} == {0, 1}
    assert all(ours == theirs for ours, theirs in ends)


@pytest.mark.runtime
def test_every_kernel_is_on_the_version_that_it_starts_at(ops):
    for theirs in binding.get_all_opkernel_def():
        op = ops[theirs.domain, theirs.op_name, theirs.version_range[0]]
        constraints = {key: tuple(sorted(set(types))) for key, types in theirs.type_constraints.items()}
        assert (theirs.provider, constraints) in [(k.provider, dict(k.constraints)) for k in op.kernels]
    assert {kernel.start_version for kernel in ops["", "Relu", 13].kernels} == {13}
    assert ops["", "Affine", 10].kernels == ()  # deprecated; the kernel of version 1 has no last opset


@pytest.mark.runtime
def test_a_constraint_by_parameter_name_is_found_through_the_kernels_inputs(ops):
    (kernel,) = ops["", "Reshape", 13].kernels
    assert kernel.constraints[kernel.inputs[1]] == ("tensor(int64)",)


def test_the_caller_imports_neither_onnx_nor_the_runtime():
    code = "import sys, ortintrospect; assert ortintrospect.catalog()['Relu'].kernels; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"onnx", "onnxruntime", "numpy"} & set(modules.split())


def with_kernel_listing(tmp_path, body):
    """An environment whose real ORT has `body` in place of `get_all_opkernel_def`."""
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes, sys, time\n"
        f"def listing(): {body}\n"
        "if 'guardian' in str(sys.orig_argv):\n"
        "    from onnxruntime.capi import onnxruntime_pybind11_state as binding\n"
        "    binding.get_all_opkernel_def = listing\n"
    )
    paths = [str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("ctypes.string_at(0)", "ends the process with SIGSEGV"),
        ("raise RuntimeError('no device')", "no device"),
        ("time.sleep(600)", "does not finish in time"),
    ],
)
@pytest.mark.slow
def test_kernels_are_unknown_where_listing_them_fails(tmp_path, body, said):
    done = run_cli("ops", "LeakyRelu", "--json", "--timeout", 3, env=with_kernel_listing(tmp_path, body))
    assert done.returncode == 0
    assert "kernels are unknown" in done.stderr and said in done.stderr
    op = json.loads(done.stdout)["ops"][0]
    assert (op["kernels"], op["providers"], op["attributes"][0]["default"]) == (None, None, 0.01)


def test_no_page_takes_unknown_kernels_for_none(tmp_path):
    env = with_kernel_listing(tmp_path, "ctypes.string_at(0)")
    assert "Kernels unknown" in run_cli("export", "--builtins", env=env).stdout
    assert "unknown" in run_cli("ops", "ai.onnx::LeakyRelu", env=env).stdout


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.runtime
def test_get_all_operator_schema_extends_the_runtimes_list():
    theirs = binding.get_all_operator_schema()
    listed = ortintrospect.get_all_operator_schema(
        scans.scan(real.library("mmdeploy")), cases.library("attrs")
    )
    assert [(type(s), s.name) for s in listed[: len(theirs)]] == [(type(s), s.name) for s in theirs]
    assert len(listed) == len(theirs) + 7
    assert len(ortintrospect.get_all_operator_schema()) == len(theirs)
    foo, model = listed[-1], next(schema for schema in theirs if schema.name == "LeakyRelu")
    for ours, original in (
        (foo, model),
        (foo.inputs[0], model.inputs[0]),
        (foo.attributes["alpha"], model.attributes["alpha"]),
        (foo.type_constraints[0], model.type_constraints[0]),
    ):
        for name in public(original) - {"doc"}:
            assert type(getattr(ours, name)) is type(getattr(original, name)), name
    assert (foo.domain, foo.name, foo.file) == ("test.ops", "Foo", "libattrs.so")
    assert foo.attributes["alpha"].required and foo.attributes["alpha"].type == model.attributes["alpha"].type
    assert onnx.AttributeProto.FromString(foo.attributes["axis"]._default_value).i == -1


@pytest.mark.parametrize("case", ["optional_io", "optional_before_required", "variadic", "variadic_of_none"])
def test_counts_are_those_that_onnx_works_out(case):
    ours = ortintrospect.get_all_operator_schema(scans.scan(cases.library(case)))[-1]
    theirs = ours.op.to_onnx()
    for name in ("min_input", "max_input", "min_output", "max_output"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert [p.option.name for p in ours.inputs] == [p.option.name for p in theirs.inputs]
    assert "tensor(float)" in ours.inputs[0].types
