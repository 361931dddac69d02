"""Valid models that have a tensor in every place where one can be, stored in every way."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support import models

_W = "float[4] {1, 2, 3, 4}"
_IMPORTS = '<domain: "local", opset_import: ["": 17, "local": 1]>'
TEXTS = {
    "weights": f"""
        g (float[4] x, float[4] given = {{1, 2, 3, 4}}) => (float[4] y, int64[4] z)
        <float[4] w = {{1, 0, 3, 0}}, float[4] spare = {{1, 2, 3, 4}}, int64[4] n = {{1, 2, 300, -4}},
         uint8[4] small = {{1, 2, 3, 4}}, double[4] wide = {{1, 2, 3, 4}}, float[4] a> {{
          [first] a = Add(x, w)
          k = Constant<value = {_W}>()
          idle = Constant<value = {_W}>()
          [second] b = Mul(a, k)
          c = LeakyRelu<alpha = 0.5>(b)
          s = Shape(x)
          ones = ConstantOfShape<value = float[1] {{1}}>(s)
          d = Cast<to = 1>(small)
          e = Cast<to = 1>(wide)
          y = Sum(c, ones, given, d, e)
          i = Cast<to = 7>(y)
          z = Add(i, n)
        }}""",
    "branches": f"""
        g (float[4] x, bool c) => (float[4] y) <float[4] w = {{1, 2, 3, 4}}> {{
          t = Neg(x)
          u = Abs(t)
          v = If<
            then_branch = one () => (float[4] p) <float[4] own = {{1, 2, 3, 4}}> {{
              [add] p1 = Add(t, own)
              [inner] p = If<
                then_branch = three () => (float[4] r) {{ r1 = Mul(p1, w) r = Relu(r1) }},
                else_branch = four () => (float[4] s) {{ k = Constant<value = {_W}>() s = Sub(x, k) }}
              >(c)
            }},
            else_branch = two () => (float[4] q) <float[4] spare = {{1, 2, 3, 4}}> {{
              q = Elu<alpha = 2.0>(x)
            }}
          >(c)
          late = Sin(u)
          y = Sum(u, v, late)
        }}""",
    "loops": """
        g (float[4] x, int64 n, bool c, float[3, 4] rows) => (float[4] y, float[3, 4] all) {
          t = Relu(x)
          u = Loop<body = turn (int64 i, bool go, float[4] old) => (bool more, float[4] new)
            <float[4] step = {1, 2, 3, 4}> {
            more = Identity(go)
            sum = Add(old, step)
            new = Mul(sum, t)
          }>(n, c, x)
          y, all = Scan<num_scan_inputs = 1, body = row (float[4] state, float[4] item)
            => (float[4] next, float[4] out) {
            next = Add(state, item)
            out = Neg(next)
          }>(u, rows)
        }""",
    "functions": f"""
        g (float[4] x, bool c) => (float[4] y) {{
          t = local.Scale<slope = 0.5>(x)
          u = local.Scale<by = {_W}>(t)
          y = local.Choose(u, c)
        }}
        {_IMPORTS} Scale<slope, by: tensor = {_W}>(a) => (b) {{
          k = Constant<value: tensor = @by>()
          [scale] m = Mul(a, k)
          [leak] b = LeakyRelu<alpha: float = @slope>(m)
        }}
        {_IMPORTS} Choose(a, flag) => (b) {{
          h = local.Shift(a)
          b = If<
            then_branch = one () => (float[4] p) {{ p1 = Neg(h) p = Abs(p1) }},
            else_branch = two () => (float[4] q) <float[4] own = {{1, 2, 3, 4}}> {{ q = Add(a, own) }}
          >(flag)
        }}
        {_IMPORTS} Shift(a) => (b) {{ k = Constant<value = {_W}>() b = Add(a, k) }}
        {_IMPORTS} Spare(a) => (b) {{ k = Constant<value = {_W}>() b = Sub(a, k) }}""",
    "large": f"""
        g (float[64] x, string[2] words) => (float[64] y, string[4] text)
        <float[64] w = {{{", ".join(["1"] * 64)}}}, float[64] spare = {{{", ".join(["2"] * 64)}}},
         float16[64] half = {{{", ".join(["15360"] * 64)}}}, string[2] more = {{"a", "b"}}> {{
          a = Add(x, w)
          h = Cast<to = 1>(half)
          y = Mul(a, h)
          text = Concat<axis = 0>(words, more)
        }}""",
}


def messages(message, kind):
    """Every message of a class, at any depth."""
    found = [message] if isinstance(message, kind) else []
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                found += messages(item, kind)
    return found


def make(name, dice, folder):
    """The model, with its tensors stored at random. Its external data is written to `folder`."""
    model = models.parse(TEXTS[name], {"": 17, "local": 1}, ir_version=9)
    inputs = {value.name for value in model.graph.input}
    for tensor in list(model.graph.initializer):
        if tensor.data_type == tensor.FLOAT and tensor.name not in inputs and dice.random() < 0.3:
            model.graph.sparse_initializer.append(sparse(tensor))
            model.graph.initializer.remove(tensor)
    for node in model.graph.node:
        if node.op_type == "Constant" and dice.random() < 0.2:
            node.attribute[0].CopyFrom(helper.make_attribute("sparse_value", sparse(node.attribute[0].t)))
    (folder / "w.bin").write_bytes(b"")
    for tensor in messages(model, onnx.TensorProto):
        if tensor.dims == [1] or tensor.name == "indices":  # An older ORT does not take these as external.
            continue
        if tensor.data_type != tensor.STRING and (form := dice.choice(["", "raw", "raw", "external"])):
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
            if form == "external":
                move_out(tensor, folder / "w.bin")
    return model


def sparse(tensor):
    array = numpy_helper.to_array(tensor)
    places = np.flatnonzero(array)
    values = helper.make_tensor(tensor.name, tensor.data_type, [len(places)], array[places])
    indices = helper.make_tensor("indices", tensor.INT64, [len(places)], places)
    return helper.make_sparse_tensor(values, indices, array.shape)


def move_out(tensor, path):
    data = numpy_helper.to_array(tensor).tobytes()
    with path.open("ab") as file:
        entries = {"location": path.name, "offset": file.tell(), "length": file.write(data)}
    tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims))
    tensor.data_location = tensor.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
