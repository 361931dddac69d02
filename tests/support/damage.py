"""Seeded random damage to valid models. Some of it is harmless, and real ORT says which."""

import contextlib
import os
import random

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, helper

from support import sound_models, wire_damage

KINDS = {}


def kind(function):
    KINDS[function.__name__] = function
    return function


class Patient:
    def __init__(self, seed, folder):
        self.dice, self.folder = random.Random(seed), folder
        self.choice = self.dice.choice
        self.name = self.choice(list(sound_models.TEXTS))
        self.model = sound_models.make(self.name, self.dice, folder)

    def any(self, kind, fits=lambda _: True):
        """Raises IndexError if there is none."""
        return self.choice([each for each in sound_models.messages(self.model, kind) if fits(each)])

    def value_name(self):
        node = self.any(NodeProto)
        return self.choice([*node.input, *node.output, *node.output, "nothing", ""])

    def external(self):
        return self.any(TensorProto, lambda tensor: tensor.external_data)

    def remove(self, items):
        del items[self.choice(range(len(items)))]

    def repeat(self, items):
        items.append(self.choice(items))


def damaged(seed, folder):
    """Writes a model into a new folder. Returns its path, and what was done to which model."""
    (inner := folder / "model").mkdir(parents=True)
    patient, done = Patient(seed, inner), []
    wanted = patient.choice([1, 1, 1, 2])
    while len(done) < wanted:
        try:
            KINDS[name := patient.choice(list(KINDS))](patient)
        except IndexError:
            continue
        done.append(name)
    data = patient.model.SerializeToString()
    if "wire" in done:
        data = wire_damage.damaged(data, patient.dice)
    (path := inner / "model.onnx").write_bytes(data)
    return path, f"{patient.name}: {', '.join(done)}"


KINDS["wire"] = lambda _: None  # comes after serializing


@kind
def data_size(it):
    tensor = it.any(TensorProto, lambda tensor: not tensor.external_data)
    field, values = it.choice([each for each in tensor.ListFields() if each[0].name.endswith("_data")])
    changed = it.choice([values[:-1], values[:0], values[:] + values[:1], values[:] * 2])
    tensor.ClearField(field.name)
    tensor.MergeFrom(TensorProto(**{field.name: changed}))


@kind
def data_field(it):
    tensor = it.any(TensorProto)
    size = it.choice(tensor.dims)
    if it.choice([True, False]):
        for name in ("raw_data", "float_data", "int64_data", "int32_data", "double_data"):
            tensor.ClearField(name)
    name = it.choice(["float_data", "int64_data", "int32_data", "raw_data"])
    tensor.MergeFrom(TensorProto(**{name: bytes(4 * abs(size) % 999) if name == "raw_data" else [1] * 4}))


@kind
def tensor_shape(it):
    tensor = it.any(TensorProto)
    tensor.dims[:] = it.choice([[], [0], [-4], [-2, -2], [1], [400], [2**40, 2**40], [1, *tensor.dims]])


@kind
def tensor_type(it):
    it.any(TensorProto).data_type = it.choice([0, 1, 6, 7, 8, 11, 14, 99, -1])


@kind
def tensor_name(it):
    it.any(TensorProto, lambda tensor: tensor.name).name = it.value_name()


@kind
def data_location(it):
    tensor = it.any(TensorProto)
    tensor.data_location = 1 - tensor.data_location


@kind
def moved_out(it):
    tensor = it.any(TensorProto, lambda tensor: tensor.dims == [1] or tensor.name == "indices")
    with contextlib.suppress(Exception):  # Earlier damage may have left no array to move.
        sound_models.move_out(tensor, it.folder / "w.bin")


@kind
def external_number(it):
    entry = it.choice(it.external().external_data[1:])
    wrong = ["", "0", "8", "16", "99999", "-16", "ten", "1.0", "0x0", "9" * 30]
    entry.value = it.choice(
        [*wrong, f" {entry.value}", f"+{entry.value}", f"0{entry.value}", f"{entry.value} "]
    )


@kind
def external_key(it):
    entries = it.external().external_data
    key = it.choice(["basepath", "checksum", "Location", "", "prepacked_0", None])
    if key is None:
        it.repeat(entries)
    else:
        entries.add(key=key, value=it.choice([".", ".", "", None]))


@kind
def external_entry_lost(it):
    it.remove(it.external().external_data)


@kind
def external_path(it):
    paths = ["gone.bin", "", ".", "./w.bin", "../model/w.bin", "../out.bin", "sub/../w.bin", "w.bin/"]
    entry = it.external().external_data[0]
    (it.folder / "sub").mkdir(exist_ok=True)
    (it.folder.parent / "out.bin").write_bytes((it.folder / "w.bin").read_bytes())
    entry.value = it.choice([*paths, str(it.folder / "w.bin")])


@kind
def external_link(it):
    entry, name = it.external().external_data[0], f"link{it.dice.getrandbits(32)}"
    (it.folder.parent / "out.bin").write_bytes((it.folder / "w.bin").read_bytes())
    target = it.choice(["w.bin", "../out.bin", "gone.bin", "..", ".", None])
    if target is None:
        os.link(it.folder.parent / "out.bin", it.folder / name)
    else:
        (it.folder / name).symlink_to(target)
    entry.value = {"..": f"{name}/out.bin", ".": f"{name}/w.bin"}.get(target, name)


@kind
def external_file_cut(it):
    it.external()
    data = (it.folder / "w.bin").read_bytes()
    (it.folder / "w.bin").write_bytes(data[: it.choice([0, len(data) // 2, -1])])


@kind
def sparse_layout(it):
    tensor = it.any(onnx.SparseTensorProto)
    size = it.choice(tensor.values.dims) % 999
    places = it.choice([range(size), range(size)[::-1], [0] * size, range(99, 99 + size), range(size + 1)])
    shape = it.choice([[len(places)], [len(places)], [len(places), 1], [1, len(places)]])
    element = it.choice([TensorProto.INT64, TensorProto.INT64, TensorProto.INT32, TensorProto.UINT64])
    tensor.indices.CopyFrom(helper.make_tensor("", element, shape, places))


@kind
def initializer_list(it):
    graph = it.any(GraphProto)
    it.choice([it.remove, it.repeat])(it.choice([graph.initializer, graph.sparse_initializer]))


@kind
def graph_values(it):
    graph = it.any(GraphProto)
    it.choice([it.remove, it.repeat])(it.choice([graph.input, graph.output, graph.value_info]))


@kind
def value_renamed(it):
    it.any(onnx.ValueInfoProto).name = it.value_name()


@kind
def value_type(it):
    value = it.any(onnx.ValueInfoProto)
    if (element := it.choice([None, 0, 1, 7, 9, 99])) is None:
        value.ClearField("type")
    else:
        value.type.tensor_type.elem_type = element


@kind
def value_declared(it):
    graph = it.any(GraphProto)
    value = helper.make_tensor_value_info(it.value_name(), it.choice([1, 1, 7]), it.choice([None, [4], [5]]))
    it.choice([graph.input, graph.output, graph.value_info]).append(value)


@kind
def graph_name(it):
    it.any(GraphProto).name = ""


@kind
def node_input(it):
    names = it.any(NodeProto).input
    names[it.choice(range(len(names)))] = it.value_name()


@kind
def node_output(it):
    names = it.any(NodeProto).output
    names[it.choice(range(len(names)))] = it.value_name()


@kind
def name_reused(it):
    """A value takes another's name throughout one graph, which may hide a value of an outer one."""
    graph = it.any(GraphProto)
    old = it.choice([*(name for node in graph.node for name in node.output), *(v.name for v in graph.input)])
    new = it.value_name()
    for node in sound_models.messages(graph, NodeProto):
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    for value in sound_models.messages(graph, onnx.ValueInfoProto):
        value.name = new if value.name == old else value.name


@kind
def node_values(it):
    node = it.any(NodeProto)
    it.choice([it.remove, it.repeat])(it.choice([node.input, node.output]))


@kind
def node_list(it):
    it.choice([it.remove, it.repeat])(it.any((GraphProto, FunctionProto)).node)


@kind
def node_order(it):
    it.any((GraphProto, FunctionProto)).node.sort(key=lambda _: it.dice.random())


@kind
def node_name(it):
    for node in it.any((GraphProto, FunctionProto)).node[it.choice([0, 1]) :][:2]:
        node.name = "same"


@kind
def node_domain(it):
    it.any(NodeProto).domain = it.choice(["ai.onnx", "ai.onnx", "", "local", "other"])


@kind
def attribute_list(it):
    it.choice([it.remove, it.repeat])(it.any(NodeProto, lambda node: node.attribute).attribute)


@kind
def attribute_field(it):
    fields = [{"type": 0}, {"type": 2}, {"i": 1}, {"ints": [1]}, {"name": ""}, {"ref_attr_name": "other"}]
    attribute = it.any(AttributeProto)
    if it.dice.random() < 0.3:
        attribute.ClearField(it.choice(attribute.ListFields())[0].name)
    else:
        attribute.MergeFrom(AttributeProto(**it.choice(fields)))


@kind
def opset_added(it):
    imports = it.any((onnx.ModelProto, FunctionProto)).opset_import
    domain = it.choice(["", "", "ai.onnx", "ai.onnx", "local", "ai.onnx.ml", "com.microsoft", "other"])
    imports.insert(it.choice([0, len(imports)]), helper.make_opsetid(domain, it.choice([0, 1, 16, 17, 99])))


@kind
def opset_changed(it):
    imports = it.any((onnx.ModelProto, FunctionProto)).opset_import
    if (change := it.choice([None, {"domain": "ai.onnx"}, {"version": 18}, {"version": 99}])) is None:
        it.remove(imports)
    else:
        it.choice(imports).MergeFrom(onnx.OperatorSetIdProto(**change))


@kind
def ir_version(it):
    if (version := it.choice([None, 0, 3, 4, 7, 99])) is None:
        it.model.ClearField("ir_version")
    else:
        it.model.ir_version = version


@kind
def function_list(it):
    it.choice([it.remove, it.repeat])(it.model.functions)


@kind
def function_values(it):
    function = it.any(FunctionProto)
    lists = [function.input, function.output, function.attribute, function.attribute_proto]
    it.choice([it.remove, it.repeat])(it.choice(lists))


@kind
def function_called(it):
    name = it.any(FunctionProto).name
    node = it.any(NodeProto, lambda node: len(node.input) == 1 or node.op_type == "Sub")
    node.domain, node.op_type = "local", name
    del node.input[1:]
