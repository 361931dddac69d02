"""Reading and editing against the onnx package and ONNX Runtime, and files that are no models."""

import json
import os
import pickle
import resource
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from onnx import helper, numpy_helper

from ortintrospect import (
    Error,
    LimitError,
    MissingFileError,
    ModelError,
    Tensor,
    limits,
    read_model,
    set_metadata,
)
from support import model_strategies, models
from support.cli import run_cli, run_cli_process
from support.wire_damage import field, field_header, tag

RICH = """
g (float[batch, 3] x, bool c, seq(int64[2]) s, map(string, float) m, float[3] w = {1, 2, 3})
=> (float[batch, ?] y) {
  [first] a = Add(x, w)
  b = LeakyRelu<alpha = 0.1>(a)
  t = Transpose<perm = [0, 1]>(b)
  y = If<
    then_branch = one () => (float[batch, 3] p) { p = Neg(t) },
    else_branch = two () => (float[batch, 3] q) { q = Abs(t) }
  >(c)
}
"""


def type_text(proto):
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        return f"tensor({onnx.TensorProto.DataType.Name(proto.tensor_type.elem_type).lower()})"
    if kind == "map_type":
        key = onnx.TensorProto.DataType.Name(proto.map_type.key_type).lower()
        return f"map({key},{type_text(proto.map_type.value_type)})"
    return f"{'seq' if kind == 'sequence_type' else 'optional'}({type_text(getattr(proto, kind).elem_type)})"


def assert_same_tensor(ours, proto):
    array = numpy_helper.to_array(proto)
    assert ours.shape == array.shape
    if proto.data_type == onnx.TensorProto.STRING:
        assert [item.encode() for item in ours.strings] == list(proto.string_data)
    else:
        assert ours.data == array.tobytes()


def assert_same_nodes(nodes, protos):
    for node, proto in zip(nodes, protos, strict=True):
        assert (node.name, node.domain, node.op_type) == (proto.name, proto.domain, proto.op_type)
        assert (node.inputs, node.outputs) == (tuple(proto.input), tuple(proto.output))
        for ours, theirs in zip(node.raw_attributes, proto.attribute, strict=True):
            assert (ours.name, ours.type.upper()) == (theirs.name, theirs.AttributeType.Name(theirs.type))
            expected = helper.get_attribute_value(theirs)
            if ours.type.startswith("graph"):
                for pair in zip(ours.graphs, theirs.graphs or [theirs.g], strict=True):
                    assert_same_graph(*pair)
                assert ours.name not in node.attributes
            elif ours.type == "tensor":
                assert_same_tensor(node.attributes[ours.name], expected)
            elif ours.type != "type_proto":
                assert (
                    helper.make_attribute(ours.name, node.attributes[ours.name], attr_type=theirs.type)
                    == theirs
                )


def assert_same_graph(graph, proto):
    assert graph.name == proto.name
    assert_same_nodes(graph.nodes, proto.node)
    declared = [*proto.input, *proto.output, *proto.value_info]
    for ours, theirs in zip((*graph.inputs, *graph.outputs, *graph.values), declared, strict=True):
        assert (ours.name, ours.type) == (theirs.name, type_text(theirs.type))
        if theirs.type.tensor_type.HasField("shape"):
            dims = theirs.type.tensor_type.shape.dim
            assert ours.shape == tuple(
                d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in dims
            )
        elif theirs.type.HasField("tensor_type"):
            assert ours.shape is None
    for ours, theirs in zip(graph.weights, proto.initializer, strict=True):
        assert_same_tensor(ours.load(), theirs)
        assert ours.size == (sum(map(len, theirs.string_data)) or len(ours.load().data))


def assert_same_model(model, proto):
    assert_same_graph(model.graph, proto.graph)
    assert model.opsets == {each.domain: each.version for each in proto.opset_import}
    assert model.metadata == {each.key: each.value for each in proto.metadata_props}
    assert (model.producer_name, model.model_version) == (proto.producer_name, proto.model_version)
    for function, theirs in zip(model.functions, proto.functions, strict=True):
        assert (function.domain, function.name) == (theirs.domain, theirs.name)
        assert_same_nodes(function.body.nodes, theirs.node)
    assert pickle.loads(pickle.dumps(model)) == model


FIELDS = {
    "description": "doc_string",
    "producer": "producer_name",
    "producer_version": "producer_version",
    "domain": "domain",
}


@settings(suppress_health_check=list(HealthCheck))
@given(
    proto=model_strategies.models(),
    values=model_strategies.metadata,
    replace=st.booleans(),
    texts=st.dictionaries(st.sampled_from(list(FIELDS)), st.text(max_size=200)),
    version=st.none() | st.integers(0, 2**63 - 2),
)
def test_reads_and_writes_as_onnx_does(tmp_path, proto, values, replace, texts, version):
    """One test, because generating the models takes most of the time."""
    assert_same_model(read_model(path := models.save(tmp_path, proto)), proto)

    old = {each.key: each.value for each in proto.metadata_props}
    removed = [key for key in old if key not in values][:1]
    expected = {key: value for key, value in old.items() if not replace and key not in removed} | values
    assert set_metadata(path, values, replace=replace, remove=removed) == expected
    helper.set_model_props(proto, expected)
    assert path.read_bytes() == proto.SerializeToString()

    set_metadata(path, version=version, **texts)
    for name, text in texts.items():
        proto.ClearField(FIELDS[name])
        proto.MergeFrom(onnx.ModelProto(**{FIELDS[name]: text or None}))
    proto.MergeFrom(onnx.ModelProto(model_version=version))
    assert path.read_bytes() == proto.SerializeToString()


def test_reads_a_real_model():
    assert_same_graph(read_model(models.minilm()).graph, onnx.load(models.minilm()).graph)


def test_all_nodes_goes_through_subgraphs_and_functions(tmp_path):
    function = '<domain: "f", opset_import: ["": 17]> F<k>(a) => (b) { b = Elu<alpha: float = @k>(a) }'
    model = read_model(models.save(tmp_path, RICH + function))
    assert " ".join(node.op_type for node in model.all_nodes()) == "Add LeakyRelu Transpose If Neg Abs Elu"
    assert [dict(node.attributes) for node in model.all_nodes() if node.attributes] == [
        {"alpha": 0.1},
        {"perm": (0, 1)},
    ]
    assert [value.name for value in model.inputs] == ["x", "c", "s", "m"]


def test_show(tmp_path):
    path = models.save(tmp_path, RICH)
    shown = json.loads(run_cli("model", "show", path, "--json").stdout)
    assert shown["inputs"][0] == {"name": "x", "type": "tensor(float)", "shape": ["batch", 3]}
    assert shown["outputs"] == [{"name": "y", "type": "tensor(float)", "shape": ["batch", None]}]
    assert (shown["weight_bytes"], shown["ops"][""]["Neg"], shown["opsets"]) == (12, 1, models.OPSETS)
    assert "tensor(float)[batch, 3]" in run_cli("model", "show", path).stdout


@pytest.mark.parametrize(
    "words", [["show", "model.onnx"], ["set", "model.onnx", "a=b", "--version=2"]], ids=["show", "set"]
)
def test_show_and_set_import_nothing_heavy(tmp_path, words):
    models.save(tmp_path, RICH)
    done = run_cli_process("model", *words, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}, cwd=tmp_path)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "click" in imported
    assert not imported & {"onnx", "numpy", "onnxruntime", "wcwidth"}


def test_foreign_text_stays_text(tmp_path):
    path = models.save(tmp_path, RICH)
    with path.open("ab") as file:
        file.write(field(14, field(1, b"k\x1b[2J") + field(2, b"caf\xe9\n")))
    done = run_cli("model", "show", path)
    assert "k\\x1b[2J  caf\\xe9\\n" in done.stdout
    assert "is not UTF-8" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.runtime
def test_ort_format_reads_as_the_session_does(tmp_path):
    proto = models.parse(RICH)
    helper.set_model_props(proto, {"author": "日本"})
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(path := tmp_path / "model.ort")
    ort.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    session, model = ort.InferenceSession(str(path), providers=["CPUExecutionProvider"]), read_model(path)
    assert [(v.name, v.type, list(v.shape or ())) for v in (*model.inputs, *model.outputs)] == [
        (v.name, v.type, v.shape) for v in (*session.get_inputs(), *session.get_outputs())
    ]
    assert (model.format, model.metadata, model.opsets[""]) == ("ort", {"author": "日本"}, 17)
    assert model.op_counts == read_model(models.save(tmp_path, proto)).op_counts
    assert [dict(node.attributes) for node in model.all_nodes() if node.attributes] == [
        {"alpha": 0.1},
        {"perm": (0, 1)},
    ]
    assert model.graph.weights[0].load() == Tensor("float", (3,), np.float32([1, 2, 3]).tobytes())
    assert run_cli("model", "set", path, "a=b").returncode == 2
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ModelError, match=r"truncated or damaged \.ort"):
        read_model(path)


def test_no_prefix_of_a_model_passes_for_one():
    whole = models.parse(RICH, {"": 17}).SerializeToString()
    for size in range(1, len(whole)):
        with pytest.raises(ModelError, match="truncated"):
            read_model(whole[:size])


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"PK\x03\x04rest", "zip archive"),
        (b"\x7fELF\x02\x01\x01" + bytes(60), "shared library"),
        (b"MZ\x90\x00" + bytes(60), "shared library"),
        (b"hello, world\n", "not an ONNX model"),
        (numpy_helper.from_array(np.ones(3)).SerializeToString(), "not an ONNX model"),
    ],
)
def test_other_files_are_named(tmp_path, contents, words):
    (path := tmp_path / "model.onnx").write_bytes(contents)
    done = run_cli("model", "set", path, "a=b")
    assert (done.returncode, path.read_bytes()) == (2, contents)
    assert words in done.stderr


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, words in (("absent", "no file"), (".", "folder"), ("pipe", "pipe")):
        with pytest.raises(MissingFileError, match=words):
            read_model(tmp_path / name)


def nested(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return field(7, graph)


def test_nesting_limit(tmp_path):
    (path := tmp_path / "deep.onnx").write_bytes(nested(limits.GRAPH_NESTING))
    assert len(list(read_model(path).all_nodes())) == limits.GRAPH_NESTING
    for depth in (limits.GRAPH_NESTING + 1, 3000):
        path.write_bytes(nested(depth))
        with pytest.raises(LimitError, match=str(limits.GRAPH_NESTING)):
            read_model(path)


@pytest.mark.parametrize("holder", ["initializer", "Constant"])
def test_weights_are_never_loaded(tmp_path, holder):
    size = 1_500_000_000
    head = field_header(8, size) + field_header(16, 2) + field_header(tag(9), size)
    for number in (5, 7) if holder == "initializer" else (5, 5, 1, 7):
        head = field_header(tag(number), len(head) + size) + head
    with (path := tmp_path / "sparse.onnx").open("wb") as file:
        file.truncate(file.write(head) + size)
    code = "import sys, ortintrospect; print(ortintrospect.read_model(sys.argv[1]).weight_size)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**27,) * 2),
    )
    assert int(printed) == size


def test_a_large_value_is_not_taken_from_a_changed_file(tmp_path):
    path = models.save(tmp_path, f'g (float x) => (float y) {{ y = test.ops.Foo<text = "{"a" * 999}">(x) }}')
    (node,) = read_model(path).all_nodes()
    assert node.attributes == {"text": "a" * 999}
    models.save(tmp_path, RICH)
    with pytest.raises(Error, match="has changed"):
        dict(node.attributes)
