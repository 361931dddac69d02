"""Each fault of a tensor, in each place where a tensor can be: the static check against real ORT."""

import os

import onnx
import pytest
from onnx import TensorProto, helper

from ortintrospect import InputError, check, read_model, set_metadata
from ortintrospect._semantics import releases
from support import models, sound_models, verdicts
from support.runtime import RELEASE

pytestmark = pytest.mark.runtime
SEVEN, INITIALIZER = "float[1] {7}", "<float[1] w = {7}>"
CONSTANT = f"w = Constant<value = {SEVEN}>()"
REFERENCE = "w = Constant<value: tensor = @t>() b = Add(a, w)"


def graph(body, initializers="", function=""):
    function = function and f'<domain: "l", opset_import: ["": 17]> {function}'
    return f"g (float[1] x, bool c) => (float[1] y) {initializers} {{ {body} }} {function}"


def branch(body, initializers=""):
    return graph(
        f"y = If<then_branch = a () => (float[1] p) {initializers} {{ {body} }},"
        " else_branch = b () => (float[1] q) { q = Neg(x) }>(c)"
    )


PLACES = {
    "initializer": graph("y = Add(x, w)", INITIALIZER),
    "unused initializer": graph("y = Neg(x)", INITIALIZER),
    "subgraph, unused": branch("p = Neg(x)", INITIALIZER),
    "sparse, unused": graph("y = Neg(x)", INITIALIZER),
    "default": graph("y = l.F(x)", function=f"F<t: tensor = {SEVEN}>(a) => (b) {{ {REFERENCE} }}"),
    "constant": graph(f"{CONSTANT} y = Add(x, w)"),
    "unused constant": graph(f"{CONSTANT} y = Neg(x)"),
    "attribute": graph(f"s = Shape(x) y = ConstantOfShape<value = {SEVEN}>(s)"),
    "subgraph": branch("p = Add(x, w)", INITIALIZER),
    "subgraph constant": branch(f"{CONSTANT} p = Add(x, w)"),
    "sparse, subgraph": branch("p = Add(x, w)", INITIALIZER),
    "function": graph("y = l.F(x)", function=f"F(a) => (b) {{ {CONSTANT} b = Add(a, w) }}"),
    "unused function": graph("y = Neg(x)", function=f"F(a) => (b) {{ {CONSTANT} b = Add(a, w) }}"),
    "argument": graph(f"y = l.F<t = {SEVEN}>(x)", function=f"F<t>(a) => (b) {{ {REFERENCE} }}"),
}


def external(*more, location="w.bin"):
    entries = [onnx.StringStringEntryProto(key=k, value=v) for k, v in (("location", location), *more)]
    return {"data_location": TensorProto.EXTERNAL, "external_data": entries}


# The tensor's fields, and words of the error wherever there is one.
FAULTS = {
    "sound": (external(), "an attribute"),
    "short": ({"raw_data": bytes(3)}, "3 bytes in raw_data"),
    "long": ({"float_data": [1, 2]}, "2 items in float_data"),
    "wrong field": ({"int64_data": [1]}, "0 items in float_data"),
    "two fields": ({"raw_data": bytes(4), "float_data": [1]}, "in both"),
    "negative": ({"raw_data": bytes(4), "dims": [-1]}, "[-1]"),
    "missing": (external(location="gone.bin"), "gone.bin is missing"),
    "cut": (external(("offset", "62")), "64 of the 66 bytes"),
    "length": (external(("length", "8")), "the length 8"),
    "key": (external(("basepath", ".")), '"basepath"'),
    "offset": (external(("offset", "ten")), '"ten"'),
    "signed offset": (external(("offset", "+4")), '"+4"'),
    "hexadecimal length": (external(("length", "0x4")), '"0x4"'),
    "prepacked": (external(("prepacked_0", "x")), "ONNX Runtime 1."),
    "two locations": (external(("location", "w.bin")), "data"),
    "absolute": (external(location="{folder}/w.bin"), "absolute"),
    "outside": (external(location="../out.bin"), "../out.bin"),
    "out and back": (external(location="../model/w.bin"), '".."'),
    "link": (external(location="inner"), "data"),
    "link to outside": (external(location="outer"), "data"),
    "hard link": (external(location="hard"), "data"),
}
QUICK = [(place, "missing") for place in PLACES] + [
    ("initializer", fault) for fault in FAULTS if fault != "missing"
]


@pytest.fixture
def folder(tmp_path):
    (inner := tmp_path / "model").mkdir()
    for path in (inner / "w.bin", tmp_path / "out.bin", tmp_path / "other.bin"):
        path.write_bytes(bytes(64))
    (inner / "inner").symlink_to("w.bin")
    (inner / "outer").symlink_to("../out.bin")
    os.link(tmp_path / "other.bin", inner / "hard")
    return inner


def saved(folder, place, fields):
    model = models.parse(PLACES[place], {"": 17, "l": 1}, ir_version=9)
    (tensor,) = sound_models.messages(model, TensorProto)
    if place.startswith("sparse"):
        (holder,) = [each for each in sound_models.messages(model, onnx.GraphProto) if each.initializer]
        holder.sparse_initializer.append(sound_models.sparse(holder.initializer.pop()))
        tensor = holder.sparse_initializer[0].values
    tensor.CopyFrom(TensorProto(**{"name": tensor.name, "data_type": 1, "dims": [1], **fields}))
    for entry in tensor.external_data:
        entry.value = entry.value.format(folder=folder)
    return models.save(folder, model)


def assert_agrees(folder, place, fault):
    fields, words = FAULTS[fault]
    verdict = verdicts.compare(saved(folder, place, fields))
    if "sparse" in place and RELEASE < releases.VALIDATES_SPARSE and verdict.outcome == "only a warning":
        return  # Whether those releases notice depends on what lies past the data's end.
    assert verdict.agrees, (place, fault, verdict)
    if (
        place == "attribute"
        and RELEASE < releases.EXTERNAL_ATTRIBUTES
        and "in an attribute" in verdict.errors
    ):
        return  # Any external data is refused there.
    assert not verdict.errors or words in verdict.errors, (place, fault, verdict)


@pytest.mark.parametrize(("place", "fault"), QUICK)
def test_a_fault_in_a_place(folder, place, fault):
    assert_agrees(folder, place, fault)


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
def test_every_fault_in_every_place(folder, place):
    for fault in FAULTS:
        assert_agrees(folder, place, fault)


def test_a_missing_file_that_ort_never_opens_is_a_warning(folder):
    (finding,) = check(
        saved(folder, "unused initializer", external(location="gone.bin")), static=True
    ).findings
    assert (finding.rule, finding.severity) == ("external-data", "warning")


@pytest.mark.parametrize("place", ["sparse, unused", "default"])
def test_no_edit_overwrites_the_data(folder, place):
    path = saved(folder, place, external())
    assert [file.location for file in read_model(path).external_data] == ["w.bin"]
    with pytest.raises(InputError):
        set_metadata(path, {"a": "b"}, output=folder / "w.bin")


def test_a_download_cache_links_both_the_model_and_its_data(folder, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for target in (saved(folder, "initializer", external()), folder / "w.bin"):
        (snapshot / target.name).symlink_to(target)
    assert verdicts.compare(snapshot / "model.onnx").outcome == "both accept"


def test_tensors_with_one_fault_are_one_finding(tmp_path):
    model = models.parse("g (float[1] x) => (float[1] y) { y = Sum(x, a, b) }")
    model.graph.initializer.extend(TensorProto(name=name, data_type=1, dims=[1]) for name in "ab")
    (finding,) = check(model, static=True).findings
    assert (finding.rule, finding.message[-16:]) == ("broken-tensor", "2 tensors: a, b.")


@pytest.mark.parametrize(("items", "outcome"), [(5000, "both accept"), (4500, "both refuse")])
def test_a_long_list_of_varints_is_judged_by_its_length(tmp_path, items, outcome):
    model = models.parse("g (int64[1] x) => (int64[5000] y) { y = Add(x, w) }")
    model.graph.initializer.add(name="w", data_type=TensorProto.INT64, dims=[5000], int64_data=[1] * items)
    assert verdicts.compare(models.save(tmp_path, model)).outcome == outcome


@pytest.mark.parametrize(
    ("places", "words"), [([0, 3], ""), ([3, 0], ""), ([0, 4], "outside the shape"), ([0], "do not match")]
)
def test_sparse_indices(tmp_path, places, words):
    model = models.parse("g (float[4] x) => (float[4] y) { y = Add(x, w) }")
    values, indices = (
        helper.make_tensor("w", 1, [2], [1, 2]),
        helper.make_tensor("", 7, [len(places)], places),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    verdict = verdicts.compare(models.save(tmp_path, model))
    assert verdict.outcome not in ("false error", "missed")
    said = [each.message for each in check(model, static=True).findings]
    assert [words in message for message in said] == [True] * bool(words)
