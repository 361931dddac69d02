"""What the search makes of tests/libraries/attributes.cc, however that was optimised."""

import os
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import ortintrospect
from ortintrospect import InputError, ShapeInferenceError, TensorType
from ortintrospect._scan import ScanOptions, scan_one
from ortintrospect.manifest import dumps
from support import scans
from support.building import build
from support.cli import run_cli
from support.nodes import model_of
from support.ops import changed_op
from support.scripted import domain, make, op

KEY = "kkkkkkkkk!"
FLOAT = TensorType("tensor(float)", (2,))


def path(level="-O2"):
    return build("attributes.cc", flags=[level])


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def library(request):
    return scans.scan(path(request.param))


# For a test of something that the compiler's optimisations have no part in.
at_one_level = pytest.mark.parametrize("library", ["-O2"], indirect=True)


def facts(op, field):
    return {attribute.name: getattr(attribute, field) for attribute in op.attributes}


def test_required_attributes_and_their_types(library):
    op = library["Required"]
    assert facts(op, "type") == {
        "i": "int",
        "f": "float",
        "s": "string",
        "is": "ints",
        "fs": "floats",
        "t": "tensor",
    }
    assert set(facts(op, "required").values()) == {True}
    assert op.attributes_complete and set(op.kernels[0].example) == set(facts(op, "type"))


def test_defaults(library):
    assert facts(library["Defaults"], "default") == {
        "wide": 123456789012,
        "narrow": -7,
        "on": 1,
        "off": 0,
        "real": 1e-5,
        "twice": 0.25,
        "small": "abc",
        "large": "a string that is too long to be kept in place",
        "buffer": "xyz",
        "ints": (3, 5, 7),
        "floats": (0.5, 0.1),
        "pair": (2, 9),
        "byte": None,  # 200 and -56 are the same byte
    }


def test_no_default_is_made_up(library):
    op = library["Traps"]
    assert {name: value for name, value in facts(op, "default").items() if value is not None} == {"first": 3}
    assert {name: value for name, value in facts(op, "when_absent").items() if value} == {
        "unset": "uninitialised"
    }
    assert len(op.attributes) == 9 and set(facts(op, "required").values()) == {False}


def test_choices_and_what_lies_behind_them(library):
    choice, table = library["Choice"], library["Table"]
    assert choice.attributes["mode"].accepted == ("exponential_decay", "mean", "sum", "weighted")
    assert facts(choice, "default") == {"mode": "mean", "weights": None, "rate": 0.9}
    assert table.attributes["filter"].accepted == ("area", "bicubic", "bilinear", "nearest")
    assert facts(table, "required") == {"filter": True, "coefficient": False}


def test_attributes_behind_a_flag_a_number_a_word_and_a_pair(library):
    found = {name: value for name, value in facts(library["Hidden"], "default").items() if "behind" in name}
    assert found == {"behind_flag": None, "behind_number": 6, "behind_word": 8, "behind_both": 9}


@pytest.mark.parametrize(
    ("name", "required"),
    [
        ("Vocabulary", {"table": True, "special": False, "limit": False}),
        ("Relation", {"size": True, "heads": False}),
        ("Either", {"one": False, "other": False}),
        ("Validated", {"bits": None, "block": True, "late": False}),
        ("Bypass", {"skip": False, "size": None}),
        ("ByRank", {"axis": None}),
        ("Lists", {"sizes": True, "names": True}),
        ("Copy", {"gain": True}),
        ("Once", {"depth": False}),
        ("Overloaded", {"extra": False}),
        ("Plain", {}),
    ],
)
def test_a_failure_without_an_attribute_is_not_yet_proof(library, name, required):
    assert facts(library[name], "required") == required
    assert library[name].attributes_complete


def test_an_incomplete_list_says_why(library):
    assert library["Secret"].incomplete_reason == "the constructor said: wrong key"
    assert library["Secret"].kernels[0].example is None
    assert "keeps a copy" in library["Lazy"].incomplete_reason
    assert not library["Secret"].attributes_complete and not library["Lazy"].attributes_complete


def test_a_name_made_from_our_own_string_is_not_an_attribute(library):
    assert facts(library["Indirect"], "required") == {"layer": True}
    assert "made from another's value" in library["Indirect"].incomplete_reason


def test_choices_in_static_maps(library):
    op = library["Maps"]
    assert facts(op, "default") == {"border": "reflect", "activation": "relu", "width": 3, "beta": 1.5}
    assert op.attributes["border"].accepted == ("constant", "edge", "reflect")


def test_neither_our_node_s_name_nor_a_buffer_s_end_is_the_library_s_doing(library):
    assert [(each.default, each.when_absent) for each in library["Buffer"].attributes] == [(None, None)] * 2


def test_an_attribute_that_the_default_way_needs_breaks_a_contract(library):
    before = changed_op(library["Bypass"], attributes=library["Bypass"].attributes[:1])
    report = ortintrospect.diff(replace(library, ops=(before,)), replace(library, ops=(library["Bypass"],)))
    assert [finding.severity for finding in report.findings] == ["error"]


def test_constant_inputs(library):
    assert library["Constant"].kernels[0].constant_inputs == (0,)
    assert library["Constant"].attributes["scale"].default == 4.0


def test_an_attribute_of_the_shape_function(library):
    (copies,) = library["Stack"].attributes
    assert facts(library["Lists"], "type") == {"sizes": "ints", "names": "strings"}
    assert (copies.type, copies.required, copies.default, copies.read_by) == (
        "int",
        False,
        3,
        ("shape function",),
    )


def test_a_list_of_strings_is_found_with_its_default():
    (names,) = ortintrospect.scan(build("string_list.c"))["Foo"].attributes
    assert (names.name, names.type, names.required, names.default) == (
        "names",
        "strings",
        False,
        ("ab", "cd"),
    )


@pytest.mark.runtime
def test_real_ort_agrees_on_what_is_required():
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(path()))
    options.log_severity_level = 4

    def loads(op, attributes):
        try:
            return bool(onnxruntime.InferenceSession(model_of(op, [FLOAT], [FLOAT], attributes), options))
        except Exception:
            return False

    ops = [op for op in scans.scan(path()) if op.name not in ("Secret", "Constant", "Once", "Stack", "Lists")]
    for each in ops:
        example = dict(each.kernels[0].example)
        assert loads(each, example), each.name
        for name in (name for name in example if each.attributes[name].required):
            assert not loads(each, {key: value for key, value in example.items() if key != name}), name


def test_the_manifest_is_the_same_on_every_run_and_on_one_processor():
    one = run_cli(
        "scan", path(), "--json", preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    )
    assert one.stdout == dumps(scans.scan(path()))


@pytest.mark.parametrize(
    "examples",
    [{"Secret": {"key": KEY}}, {"test.ops::Secret": [{"key": "no"}, {"key": KEY.encode()}]}, {"key": KEY}],
)
def test_examples_take_the_search_further(examples):
    options = ScanOptions(examples=examples).for_ops(["Secret"])  # The others would take most of the time.
    op = scan_one(path(), options)["Secret"]
    assert op.attributes_complete and op.attributes["level"].default == 11
    assert op.kernels[0].example == {"key": KEY}


@at_one_level
def test_a_model_as_the_example(tmp_path, library):
    (tmp_path / "m.onnx").write_bytes(
        model_of(library["Secret"], [FLOAT], [FLOAT], {"key": KEY, "unread": 1})
    )
    page = run_cli("scan", library.path, "--op", "Secret", "--example", tmp_path / "m.onnx").stdout
    assert "level" in page and "unread" not in page


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"examples": {"Fo": {"a": 1}}}, "Did you mean Foo"),
        ({"examples": {"Foo": {"a": object()}}}, "cannot be an attribute's value"),
        ({"examples": 3}, "cannot serve"),
        ({"examples": "absent.onnx"}, "no file absent.onnx"),
        ({"examples": {"a": 1}, "probe": False}, "only when probing"),
    ],
)
def test_bad_examples(options, said):
    with pytest.raises(InputError, match=said):
        ortintrospect.scan(make(domain(op())), **options)


@at_one_level
def test_infer_shapes(library):
    stack = library["Stack"]
    with pytest.warns(UserWarning, match="a size below -1"):
        symbolic = stack.infer_shapes([["batch", None, 2]])
    assert symbolic == (TensorType("tensor(float)", (3, "batch", None, 2)),)
    for given in (np.zeros(5, np.float32), ("float", [5]), TensorType("tensor(float)", (5,))):
        assert stack.infer_shapes([given], copies=7)[0].shape == (7, 5)
    for copies, said, fatal in ((-1, "copies is negative", False), (13, "SIGABRT", True)):
        with pytest.raises(ShapeInferenceError, match=said) as caught:
            stack.infer_shapes([[1]], copies=copies)
        assert caught.value.fatal == fatal
    with pytest.raises(ShapeInferenceError, match="no shape function"):
        library["Plain"].infer_shapes([[1]])
    for inputs in ([], [[1], [1]], [3], ["abc"], [("cheese", [1])]):
        with pytest.raises(InputError):
            stack.infer_shapes(inputs)


@pytest.mark.slow
def test_a_misbehaving_constructor_costs_only_its_trial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library = ortintrospect.scan(build("unruly.cc"))
    for name in ("Throws", "Aborts", "Segfaults", "Exits", "Hangs", "Allocates", "Closes", "Forks", "Floods"):
        assert library[name].attributes["after"].default == 7, name
        required = None if name in ("Hangs", "Allocates") else name not in ("Closes", "Forks", "Floods")
        assert library[name].attributes["trigger"].required == required, name
    assert library["Aborts"].attributes["trigger"].when_absent == "crash"
    assert facts(library["Writes"], "type") == {"name": "string"}
    assert not list(tmp_path.iterdir())
