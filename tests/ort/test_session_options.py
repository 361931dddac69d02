"""`get_all_operator_schema` and `get_all_opkernel_def` list the custom ops of the options, and no others.

The tests have a domain of their own, because libraries of other tests may still be loaded.
"""

import gc
import os
import shutil
import subprocess
import sys
import warnings

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as binding

import ortintrospect
from ortintrospect import InputError, get_all_operator_schema, get_all_opkernel_def
from support import cases, models, scans
from support.scripted import domain, make, only, op, step

pytestmark = pytest.mark.runtime
BUILTINS = len(binding.get_all_operator_schema())


@pytest.fixture(autouse=True)
def unload_earlier_libraries():
    gc.collect()


def options_with(*paths):
    options = onnxruntime.SessionOptions()
    for path in paths:
        options.register_custom_ops_library(str(path))
    return options


def custom(options, about="test.own"):
    """The custom schemas, and the warnings that mention `about`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        schemas = get_all_operator_schema(options)[BUILTINS:]
    return schemas, [str(each.message) for each in caught if about in str(each.message)]


def names(schemas):
    return [(each.file, each.domain, each.name) for each in schemas]


def own(*ops, name="test.own"):
    return domain(*ops, name=name)


def test_only_the_ops_of_these_options_are_listed():
    first = options_with(make(own(op(attributes=[("axis", "int", -1)]), op(name="Bar")), "liba.so"))
    second = options_with(make(own(op(), name="test.own.more"), "libb.so"))
    schemas, doubts = custom(first)
    assert names(schemas) == [("liba.so", "test.own", "Foo"), ("liba.so", "test.own", "Bar")] and not doubts
    assert schemas[0].op.attributes["axis"].default == -1
    assert names(custom(second)[0]) == [("libb.so", "test.own.more", "Foo")]
    assert custom(options_with()) == ([], [])


RIVALS = {
    "inputs": (own(op()), own(op("float float -> float"))),
    "optional": (own(op("float float? -> float")), own(op("float float -> float"))),
    "outputs": (own(op()), own(op("float -> float float"))),
    "variadic": (own(op("float... -> float...")), own(op("float... -> float...", arity=(2, 1)))),
    "last_type": (own(op()), own(op("double -> double"))),
    "overload": (own(op()), own(op(), op("double -> double"))),
    "first_type": (
        own(op("float float -> float", shape=True, quirk="shape_crashes")),
        own(op("any float -> float", shape=True, quirk="shape_crashes")),
    ),
    "opset": (own(op()), own(op(opsets=(3, None)))),
    "another_op": (own(op()), own(op(), op(name="Bar"))),
    "another_domain": (own(op()), own(op()) + own(op(), name="test.own.more")),
}


@pytest.mark.parametrize("case", RIVALS)
def test_two_libraries_with_one_op_name_are_told_apart(case):
    held = {
        name: options_with(make(steps, name))
        for name, steps in zip(("liba.so", "libb.so"), RIVALS[case], strict=True)
    }
    for name, options in held.items():
        schemas, doubts = custom(options)
        assert {each.file for each in schemas} == {name} and not doubts


def test_two_builds_that_ort_cannot_tell_apart_are_not_guessed():
    builds = [make(own(op(attributes=[("axis", "int", n), ("size", "int", 7)])), "libops.so") for n in (1, 2)]
    held = [options_with(path) for path in builds]
    (foo,), (doubt,) = custom(held[1])
    assert all(os.path.realpath(path) in doubt for path in builds)
    assert (foo.file, list(foo.attributes), foo.inputs[0].types) == ("", ["size"], {"tensor(float)"})
    assert not foo.op.attributes_complete


def test_no_code_of_a_kernel_runs_here_even_to_tell_libraries_apart():
    crashing = (op(f"{kind} -> {kind}", shape=True, quirk="shape_crashes") for kind in ("float", "double"))
    held = [options_with(make(own(each))) for each in crashing]
    (foo,), (_,) = custom(held[0])
    assert (foo.file, foo.inputs[0].types) == ("", set())
    signatures = {"Bar": "-> float", "Baz": "any... -> float...", "Qux": "float? -> float?"}
    steps = own(*(op(text, name, quirk="create_crashes") for name, text in signatures.items()))
    assert [each.name for each in custom(options_with(make(steps)))[0]] == list(signatures)


@pytest.mark.parametrize("case", ["shadow_builtin", "shadow_contrib", "shadow_ml"])
def test_an_op_with_a_builtins_name_counts_only_where_it_is_registered(case):
    library = scans.scan(cases.library(case), probe=False)
    held, neighbour = options_with(library.path), make(domain(op(name="Own"), name=library.ops[0].domain))
    assert [each.name for each in custom(held)[0]] == [library.ops[0].name]
    assert [each.name for each in custom(options_with(neighbour))[0]] == ["Own"]
    assert custom(options_with())[0] == []


def test_a_library_that_cannot_be_read_is_named(tmp_path):
    replaced = shutil.copy(make(own(op()), "libreplaced.so"), tmp_path)
    (tmp_path / "link.so").symlink_to(replaced)
    options = options_with(tmp_path / "link.so")
    os.replace(shutil.copy(make(own(op(name="Bar"))), tmp_path), replaced)
    schemas, (doubt,) = custom(options, "libreplaced.so")
    assert schemas == [] and "has been replaced" in doubt
    shy = make(only("ort", "", own(op()) + step("return")) + step("return", "unknown host"), "libshy.so")
    schemas, (doubt,) = custom(options_with(shy), "libshy.so")
    assert schemas == [] and "cannot be scanned" in doubt


def test_options_with_which_nothing_loads_are_an_error():
    with pytest.raises(InputError, match="only one library for each domain"):
        get_all_operator_schema(options_with(make(own(op())), make(own(op(name="Bar")))))


@pytest.mark.parametrize("model_format", ["ONNX", "ORT"])
def test_the_options_stay_as_they_were_and_nothing_is_written(tmp_path, monkeypatch, capfd, model_format):
    monkeypatch.chdir(tmp_path)
    options = options_with(make(own(op())))
    options.enable_profiling, options.log_severity_level = True, 0
    options.optimized_model_filepath = "optimised.onnx"
    options.add_session_config_entry("session.load_model_format", model_format)
    assert len(custom(options)[0]) == 1
    assert capfd.readouterr() == ("", "") and os.listdir() == []
    assert (options.enable_profiling, options.log_severity_level) == (True, 0)
    assert options.get_session_config_entry("session.load_model_format") == model_format
    if model_format == "ONNX":
        model = models.parse(
            "g (float[1] x) => (float[1] y) { y = test.own.Foo(x) }", {"": 17, "test.own": 1}
        )
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        assert session.run(None, {"x": np.float32([1])})[0].tolist() == [42]
        assert "optimised.onnx" in os.listdir()


def test_listing_does_not_keep_a_library_loaded():
    path = make(own(op()), "libunloaded.so")
    custom(options_with(path))
    gc.collect()
    with open("/proc/self/maps") as maps:
        assert path.name not in maps.read()


@pytest.mark.slow
def test_a_real_library():
    code = """if True:
        import onnxruntime, onnxruntime_extensions, ortintrospect
        options, path = onnxruntime.SessionOptions(), onnxruntime_extensions.get_library_path()
        builtins = ortintrospect.get_all_opkernel_def(options)
        options.register_custom_ops_library(path)
        listed, expected = map(ortintrospect.get_all_opkernel_def, (options, path))
        assert listed[len(builtins):] == expected[len(builtins):] != []
    """
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", code], check=True)


def test_kernel_definitions_have_the_fields_of_the_runtimes():
    steps = own(op("float int64 -> float", opsets=(2, 5)), op("any -> any", "Bar", provider=cases.CUDA))
    theirs = binding.get_all_opkernel_def()
    *builtins, foo, bar = get_all_opkernel_def(options_with(make(steps)))
    assert [(type(each), each.op_name) for each in builtins] == [
        (type(each), each.op_name) for each in theirs
    ]
    relu = next(each for each in theirs if each.op_name == "Relu" and each.version_range[0] == 14)
    for name in (name for name in dir(relu) if not name.startswith("_")):
        assert type(getattr(foo, name)) is type(getattr(relu, name)), name
    assert (foo.domain, foo.op_name, foo.provider, foo.version_range) == (
        "test.own",
        "Foo",
        relu.provider,
        (2, 5),
    )
    floats = ["tensor(float)"]
    assert foo.type_constraints == {"Input0": floats, "Input1": ["tensor(int64)"], "Output0": floats}
    assert (bar.provider, bar.version_range) == (cases.CUDA, (1, relu.version_range[1]))
    assert "tensor(string)" in bar.type_constraints["Input0"]


def test_lists_of_libraries():
    both = [scans.scan(cases.library(case)) for case in ("plain", "default_domain")]
    assert len(get_all_operator_schema(both)) == len(get_all_operator_schema(*both)) == BUILTINS + 2
    assert ortintrospect.catalog(iter(both), builtins=False).libraries == tuple(both)
    with ortintrospect.registered_in_onnx(both[:1]) as registered:
        assert registered == tuple(both[:1])
    with pytest.raises(InputError, match="no library"), ortintrospect.registered_in_onnx([]):
        pass
