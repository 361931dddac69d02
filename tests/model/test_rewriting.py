"""Each edit of the rewriter against the onnx package, and the table of field numbers against onnx.proto."""

import random
import tracemalloc

import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper

from ortintrospect import ModelError, TensorType, read_model
from ortintrospect._model import (
    Declarations,
    NodeEntry,
    cut_graph,
    is_model,
    protobuf,
    renamed,
    with_ancestors,
    write_annotations,
)
from support import models, wire_damage
from support.wire_damage import field

BRANCHES = """g (float[n] x, bool c) => (float[n] y) <float[n] a> {
  a = Neg(x)
  unused = Abs(x)
  b = If<then_branch = t () => (p) { p = Relu(a) }, else_branch = e () => (q) { q = Elu(x) }>(c)
  y = Exp(b)
}"""
MESSAGES = {
    "Model": [onnx.ModelProto],
    "Opset": [onnx.OperatorSetIdProto],
    "Entry": [onnx.StringStringEntryProto],
    "Function": [onnx.FunctionProto],
    "Graph": [onnx.GraphProto],
    "Node": [onnx.NodeProto],
    "Attribute": [onnx.AttributeProto],
    "Tensor": [onnx.TensorProto],
    "SparseTensor": [onnx.SparseTensorProto],
    "ValueInfo": [onnx.ValueInfoProto],
    "Type": [onnx.TypeProto],
    "TensorType": [onnx.TypeProto.Tensor, onnx.TypeProto.SparseTensor],
    "SequenceType": [onnx.TypeProto.Sequence, onnx.TypeProto.Optional],
    "MapType": [onnx.TypeProto.Map],
    "Shape": [onnx.TensorShapeProto],
    "Dimension": [onnx.TensorShapeProto.Dimension],
}


def test_the_tags_are_those_of_onnx_proto():
    tables = {name[:-3]: table for name, table in vars(protobuf).items() if name.endswith("Tag")}
    del tables["SentencePiece"]  # A real tokenizer loads such a model in tests/run/test_real_libraries.py.
    assert tables.keys() == MESSAGES.keys()
    for message, table in ((each, tables[name]) for name in tables for each in MESSAGES[name]):
        for name in filter(str.isupper, vars(table)):
            known = message.DESCRIPTOR.fields_by_name[name.lower()]
            wire_types = {known.TYPE_FLOAT: 5, known.TYPE_DOUBLE: 1}
            wire_types |= dict.fromkeys((known.TYPE_STRING, known.TYPE_BYTES, known.TYPE_MESSAGE), 2)
            assert getattr(table, name) == known.number << 3 | wire_types.get(known.type, 0), known.full_name


def test_a_model_is_recognised_whichever_field_follows_its_ir_version():
    for known in onnx.ModelProto.DESCRIPTOR.fields:
        if known.name != "ir_version":
            key = protobuf.tag(
                known.number, protobuf.VARINT if known.type == known.TYPE_INT64 else protobuf.BYTES
            )
            assert is_model(protobuf.encoded(protobuf.ModelTag.IR_VERSION, 9) + protobuf.encoded(key, 0))


@pytest.fixture(scope="module")
def encodings(tmp_path_factory):
    """Files of one model, plain and oddly encoded, of which one has its graph in two parts."""
    whole, folder = models.parse(BRANCHES), tmp_path_factory.mktemp("encodings")
    first = models.parse(BRANCHES)
    del first.graph.node[2:]
    rest = onnx.ModelProto(graph=onnx.GraphProto(node=whole.graph.node[2:]))
    odd = (wire_damage.damaged(whole.SerializeToString(), random.Random(seed)) for seed in range(40))
    paths = []
    for content in (whole.SerializeToString(), first.SerializeToString() + rest.SerializeToString(), *odd):
        try:
            parsed = onnx.ModelProto.FromString(content)
        except DecodeError:
            continue
        parsed.DiscardUnknownFields()
        if parsed == whole:
            paths.append(folder / f"{len(paths)}.onnx")
            paths[-1].write_bytes(content)
    assert len(paths) > 15
    return paths


def test_renaming(encodings):
    for path in encodings:
        expected = onnx.load(path)
        *before, choice, last = expected.graph.node
        inner = [each.g.node[0] for each in choice.attribute]
        for node, name in zip([*before, choice, *inner, last], "abcdef", strict=True):
            node.name = name
        assert onnx.ModelProto.FromString(renamed(str(path), "abcdef")) == expected


def test_a_long_list_in_an_attribute_is_not_taken_apart(tmp_path):
    """A tree ensemble has millions of numbers, each in a field of its own."""
    model = models.parse("g (float[1] x) => (float[1] y) { y = test.ops.Trees(x) }")
    model.graph.node[0].attribute.append(helper.make_attribute("weights", [0.5] * 100_000))
    path = models.save(tmp_path, model)
    tracemalloc.start()
    try:
        renamed(str(path), ["trees"])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5 * path.stat().st_size


def test_cutting(encodings):
    for path in encodings:
        kept = with_ancestors(read_model(path).graph, [2])
        assert kept == {0, 2}
        expected = onnx.load(path)
        graph = expected.graph
        (y,), (a,) = graph.output, graph.value_info
        del graph.node[3], graph.node[1], graph.output[:], graph.value_info[:]
        graph.output.extend([onnx.ValueInfoProto(name="b"), a])
        graph.value_info.append(y)
        assert onnx.ModelProto.FromString(cut_graph(str(path), kept, ["b", "a"])) == expected


def annotate(path, output, declarations):
    model = read_model(path)
    write_annotations(model, {id(model.graph): declarations}, lambda _: None, str(output))
    return output


def test_annotating(encodings, tmp_path):
    new = TensorType("tensor(float)", (3,))
    for path in encodings:
        expected, model = onnx.load(path), read_model(path)
        expected.graph.value_info[0].type.tensor_type.shape.dim[0].dim_value = 3
        branch = expected.graph.node[2].attribute[1].g
        branch.value_info.append(helper.make_tensor_value_info("new", onnx.TensorProto.FLOAT, [3]))
        branch.node[0].metadata_props.add(key="k", value="v")
        _, _, inner = model.all_graphs()
        changes = {
            id(model.graph): Declarations(values={0: new}),
            id(inner): Declarations(added={"new": new}),
        }
        output = str(tmp_path / "out.onnx")
        write_annotations(
            model, changes, lambda node: NodeEntry("k", "v", False) if node.op_type == "Elu" else None, output
        )
        assert onnx.load(output) == expected


def test_what_does_not_change_keeps_its_encoding(encodings, tmp_path):
    for path in encodings:
        assert annotate(path, tmp_path / "out.onnx", Declarations()).read_bytes() == path.read_bytes()


def with_declaration(folder, declaration):
    model = models.parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    (path := folder / "model.onnx").write_bytes(model.SerializeToString() + field(7, field(13, declaration)))
    return path


def test_a_declaration_may_have_names_that_are_not_utf8(tmp_path):
    path, new = (
        with_declaration(tmp_path, field(1, b"\xff")),
        TensorType("tensor(int64)", ("\udcfe", None, 2)),
    )
    (value,) = read_model(annotate(path, tmp_path / "out.onnx", Declarations(values={0: new}))).graph.values
    assert (value.name, value.type, value.shape) == ("\udcff", new.type, new.shape)


@pytest.mark.parametrize("kind", [field(7, field(2, b"Handle")), field(4, b"")], ids=["opaque", "sequence"])
def test_a_declaration_of_another_kind_is_not_made_a_tensor(tmp_path, kind):
    path = with_declaration(tmp_path, field(1, b"v") + field(2, kind))
    output = annotate(path, tmp_path / "out.onnx", Declarations(values={0: TensorType("tensor(float)")}))
    assert onnx.load(output) == onnx.load(path)


def test_a_function_s_body_is_not_taken_for_a_graph(tmp_path):
    """A FunctionProto has its overload under the number of a graph's value_info."""
    proto = models.parse(BRANCHES)
    proto.functions.append(helper.make_function("my", "F", ["x"], ["y"], proto.graph.node[:1], []))
    model, output = read_model(models.save(tmp_path, proto)), str(tmp_path / "out.onnx")
    added = Declarations(added={"a": TensorType("tensor(float)")})
    write_annotations(model, {id(model.functions[0].body): added}, lambda _: None, output)
    assert onnx.load(output) == proto


def test_a_declaration_that_onnx_cannot_parse_is_refused(tmp_path):
    path = with_declaration(tmp_path, field(1, b"v") + field(4, b"\xff"))  # a damaged metadata entry
    with pytest.raises(ModelError, match="is damaged"):
        annotate(path, tmp_path / "out.onnx", Declarations(values={0: TensorType("tensor(float)")}))
    assert list(tmp_path.iterdir()) == [path]
