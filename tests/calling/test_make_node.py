"""`Op.make_node`, and the snippet of `scan --op`."""

import functools
import subprocess
import sys
import zipfile
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import pytest

import ortintrospect
from ortintrospect import ArgumentError, Attribute, Op, Parameter
from ortintrospect._output import usage_snippet
from ortintrospect._util import Named
from ortintrospect._util.elements import ML_DTYPES
from support import kernels
from support.cli import run_cli

FLOAT = ("tensor(float)",)
KINDS = ("int", "float", "string", "ints", "floats", "strings", "tensor")
OP = Op(
    "my.domain",
    "Foo",
    1,
    Named([Parameter("x", FLOAT), Parameter("b", FLOAT, "optional"), Parameter("c", FLOAT, "optional")]),
    Named([Parameter("y", FLOAT)]),
    Named([Attribute("size", "int", True), *(Attribute(f"a_{kind}", kind, False) for kind in KINDS)]),
    attributes_complete=True,
)


def test_it_is_the_node_that_onnx_makes():
    weights = np.ones((1, 2), "f4")
    given = {"a_float": 3, "a_string": "é", "a_ints": np.arange(2), "a_floats": [1, 2], "a_tensor": weights}
    node = OP.make_node(["x", None, "c"], ["y"], name="first", size=True, a_int=None, **given)
    wanted = {**given, "a_float": 3.0, "a_ints": [0, 1], "a_floats": [1.0, 2.0]}
    wanted["a_tensor"] = onnx.numpy_helper.from_array(weights)
    expected = onnx.helper.make_node(
        "Foo", ["x", "", "c"], ["y"], "first", domain="my.domain", size=1, **wanted
    )
    node.attribute.sort(key=lambda attribute: attribute.name)
    assert node == expected
    assert OP.make_node(["x"], ["y"], size=1, a_strings=[]).attribute[1].type == onnx.AttributeProto.STRINGS


@pytest.mark.parametrize(
    ("inputs", "outputs", "attributes", "said"),
    [
        ("x", ["y"], {"size": 1}, "Give a list of names"),
        ([""], ["y"], {"size": 1}, "needs its input x"),
        (["x"], [], {"size": 1}, "needs its output y"),
        (["x"], ["y", "z"], {"size": 1}, "was given 2 outputs"),
        (["x"], ["y"], {}, "needs the attribute size (int)"),
        (["x"], ["y"], {"siez": 1}, "Did you mean size?"),
        (["x"], ["y"], {"size": 1.5}, "reads size as int"),
        (["x"], ["y"], {"size": 1, "a_ints": 1}, "Give a list."),
        (["x"], ["y"], {"size": 1, "a_tensor": [1]}, "Give a numpy array."),
        (["x"], ["y"], {"size": 2**63}, "does not fit an int attribute"),
        (["x"], ["y"], {"size": 1, "a_float": 2**24 + 1}, "16777217 does not fit a float attribute"),
        (["x"], ["y"], {"size": 1, "a_float": 10**400}, "too large for a float attribute"),
        (["x"], ["y"], {"size": 1, "a_float": 1e39}, "too large for a float attribute"),
        (["x"], ["y"], {"size": 1, "a_floats": [0.5, np.int64(2**24 + 1)]}, "16777217 does not fit"),
        (["x"], ["y"], {"size": 1, "a_floats": np.array([2**24 + 1])}, "16777217 does not fit"),
        (["x"], ["y"], {"size": 1, "a_tensor": np.array([2**70])}, "which is no string"),
        (["x"], ["y"], {"size": 1, "a_tensor": np.ma.array([1, 2], mask=[0, 1])}, "masked array"),
        (["x"], ["y"], {"size": 1, "a_ints": np.ma.array([1, 2])}, "masked array"),
        (["x"], ["y"], {"size": 1, "a_floats": [1.0, np.ma.masked]}, "masked array"),
    ],
)
def test_a_wrong_node_is_refused(inputs, outputs, attributes, said):
    with pytest.raises(ArgumentError) as caught:
        OP.make_node(inputs, outputs, **attributes)
    assert said in str(caught.value)


def test_a_float_attribute_takes_what_it_holds():
    node = OP.make_node(["x"], ["y"], size=1, a_float=2**64, a_floats=[0.1, -np.inf, 3.4028235e38])
    assert node.attribute[1].f == 2**64
    assert node.attribute[2].floats == [np.float32(0.1), -np.inf, np.finfo("f4").max]


@pytest.mark.parametrize("name", ML_DTYPES.values())
def test_a_tensor_of_ml_dtypes_is_stored_as_onnx_does_it(name):
    values = np.arange(1, 16).reshape(3, 5).astype(getattr(ml_dtypes, name))
    for array in (values, values.T, values[:0], values[1, 1, ...]):
        node = OP.make_node(["x"], ["y"], size=1, a_tensor=array)
        assert node.attribute[1].t == onnx.numpy_helper.from_array(array)


def test_a_blank_at_the_end_stays_only_where_onnx_needs_it():
    assert OP.make_node(["x", None, ""], ["y", None], size=1) == OP.make_node(["x"], ["y"], size=1)
    inputs = Named([*list(OP.inputs)[:2], Parameter("rest", FLOAT, "variadic", min_arity=0)])
    assert replace(OP, inputs=inputs).make_node(["x", None], ["y"], size=1).input == ["x", ""]


def test_an_incomplete_list_refuses_no_attribute():
    incomplete = replace(OP, attributes_complete=False)
    with pytest.warns(UserWarning, match="Did you mean a_float") as caught:
        node = incomplete.make_node(["x"], ["y"], size=1, a_flaot=1.0, other="x")
    assert len(node.attribute) == 3 and [each.filename for each in caught] == [__file__]


def test_an_attribute_may_be_called_name():
    node = replace(OP, attributes=Named([Attribute("name", "string")])).make_node(["x"], ["y"], name="n")
    assert (node.name, node.attribute[0].s) == ("", b"n")


@pytest.mark.runtime
def test_the_node_loads():
    model = kernels.model("(float[2] x) => (float[2] y) {}")
    model.graph.node.append(kernels.scanned("calls.cc")["Scale"].make_node(["x"], ["y"], alpha=3))
    assert ortintrospect.check(model, kernels.scanned("calls.cc"), strict=True)


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "said"), [((), "made up"), (("--run",), "seen to work")])
def test_the_snippet_runs(flags, said, monkeypatch):
    names = ("Scale", "Suffix", "Fan", "AddWeight", "Who")
    shown = run_cli("scan", kernels.path("calls.cc"), *(f"--op={name}" for name in names), *flags).stdout
    snippets = [part.split("\n\ncases::")[0].split("\n\nA ?")[0] for part in shown.split("In Python\n")[1:]]
    assert len(snippets) == len(names) and all(said in each for each in snippets)
    # The next test runs a snippet as it is. These share their scan, and start no worker.
    monkeypatch.setattr(ortintrospect, "scan", functools.cache(ortintrospect.scan))
    monkeypatch.setattr(ortintrospect, "load_ops", functools.partial(ortintrospect.load_ops, isolated=False))
    ran = []
    for snippet in snippets:
        exec(snippet, namespace := {})
        assert isinstance(namespace["Output0"], np.ndarray)
        ran.append(namespace["node"].op_type)
    assert sorted(ran) == sorted(names)


def test_the_snippet_is_written_in_a_folder_that_was_removed(tmp_path, monkeypatch):
    library = kernels.scanned("calls.cc")
    (folder := tmp_path / "gone").mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()
    assert ascii(library.path) in usage_snippet(library, library["Twice"], was_run=False)


@pytest.mark.slow
def test_the_snippet_finds_its_library_in_a_wheel(tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "two-1-py3-none-any.whl", "w") as archive:
        for path in (kernels.path(), kernels.path("calls.cc")):
            archive.write(path, f"two/{path.name}")
    code = run_cli("scan", wheel, "--op", "Twice").stdout.partition("In Python\n")[2]
    assert subprocess.check_output([sys.executable, "-c", code + "print(Output0)"], text=True) == "[2. 2.]\n"
