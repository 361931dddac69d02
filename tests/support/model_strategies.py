"""Hypothesis strategies for ModelProtos that are well formed, though no runtime would run them."""

import hypothesis.extra.numpy as arrays
import onnx
from hypothesis import strategies as st
from onnx import helper, numpy_helper

names = st.text(max_size=8)
int64s = st.integers(-(2**63), 2**63 - 1)
floats = st.floats(width=32, allow_nan=False)
metadata = st.dictionaries(st.text(min_size=1, max_size=6), st.text(max_size=200), max_size=4)
_DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8"]


def few(strategy, least=0):
    return st.lists(strategy, min_size=least, max_size=3)


@st.composite
def tensors(draw):
    name, form = draw(names), draw(st.sampled_from(["raw", "typed", "strings"]))
    if form == "strings":
        items = draw(few(names))
        return helper.make_tensor(name, onnx.TensorProto.STRING, [len(items)], [i.encode() for i in items])
    shape = arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=12)
    array = draw(arrays.arrays(draw(st.sampled_from(_DTYPES)), shape, elements={"allow_nan": False}))
    if form == "raw":
        return numpy_helper.from_array(array, name)
    return helper.make_tensor(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.flatten()
    )


_dims = st.none() | st.integers(0, 2**40) | st.text(min_size=1, max_size=3)
_types = st.recursive(
    st.builds(helper.make_tensor_type_proto, st.integers(1, 22), st.none() | few(_dims)),
    lambda inner: (
        inner.map(helper.make_sequence_type_proto)
        | inner.map(helper.make_optional_type_proto)
        | st.builds(helper.make_map_type_proto, st.sampled_from([7, 8]), inner)
    ),
    max_leaves=2,
)
_values = few(st.builds(helper.make_value_info, names, _types))


@st.composite
def nodes(draw, depth):
    values = [int64s, floats, st.text(max_size=300), few(int64s, 1), few(floats, 1), few(names, 1), tensors()]
    if depth:
        values += [graphs(depth - 1), few(graphs(depth - 1), 1)]
    domain = draw(st.sampled_from(["", "my.domain"]))
    node = helper.make_node(draw(names), draw(few(names)), draw(few(names)), draw(names), domain=domain)
    attributes = draw(st.dictionaries(names, st.one_of(values), max_size=2))
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    return node


def graphs(depth):
    return st.builds(
        helper.make_graph, few(nodes(depth)), names, _values, _values, few(tensors()), value_info=_values
    )


@st.composite
def models(draw):
    opsets = draw(st.dictionaries(st.sampled_from(["", "my.domain"]), st.integers(0, 2000), min_size=1))
    imports = [helper.make_opsetid(*item) for item in opsets.items()]
    functions = st.builds(
        helper.make_function, names, names, few(names), few(names), few(nodes(0)), st.just(imports)
    )
    model = helper.make_model(
        draw(graphs(1)),
        opset_imports=imports,
        functions=draw(st.lists(functions, max_size=1)),
        producer_name=draw(names),
        model_version=draw(int64s),
        doc_string=draw(names),
    )
    helper.set_model_props(model, draw(metadata))
    return model
