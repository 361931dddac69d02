"""Writing a call as lines of Python for plain ONNX Runtime: its options, model, session and inputs."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from ortintrospect._fuzz.calls import Call
from ortintrospect._model import IR_VERSION, ONNX_OPSET
from ortintrospect._process import Array
from ortintrospect._runtime import (
    Declared,
    array_code,
    array_from_tensor,
    as_fed,
    can_feed,
    is_numpy_type,
    literal,
    type_of,
)
from ortintrospect._semantics import PLUGIN_ENTRY
from ortintrospect._util import Source, elements
from ortintrospect.schema import CPU
from ortintrospect.values import ATTRIBUTE_KINDS, Tensor, TensorType, Value

_LONGEST_ARRAY = 200_000  # characters. A longer one is the user's, and is loaded from a file.
# For the element types that numpy lacks, which `InferenceSession.run` does not take or give.
_ANY_TYPE = """\
def to_value(x):
    tensor = numpy_helper.from_array(x)
    if len(tensor.raw_data) == x.nbytes > 0:
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(x.view(f"u{x.itemsize}"), tensor.data_type)
    value = ort.OrtValue.ortvalue_from_shape_and_type(x.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr() if x.size else 0, tensor.raw_data, len(tensor.raw_data))
    return value
def to_array(value):
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()) if all(value.shape()) else b""
    tensor = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return numpy_helper.to_array(tensor)
class Session(ort.InferenceSession):
    def run(self, names, feeds):
        values = self.run_with_ort_values(names, {name: to_value(x) for name, x in feeds.items()})
        return [to_array(y) if y.has_value() and "string" not in y.data_type() else None for y in values]"""
_MODULES = (
    "concurrent.futures",
    "contextlib",
    "ctypes",
    "mmap",
    "multiprocessing",
    "onnx",
    "os",
    "pickle",
    "subprocess",
    "sys",
    "threading",
)

# The functions by which a script reads private values from an example. Each uses only those before it.
_READERS = {
    "graphs_in": """\
def graphs_in(graph):
    inner = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
    return [graph, *(found for each in inner for found in graphs_in(each))]""",
    "example_graphs": """\
def example_graphs(path):
    example = onnx.load(path)
    return [found for top in (example.graph, *example.functions) for found in graphs_in(top)]""",
    "example_attribute": """\
def example_attribute(path, op, outputs, name):
    nodes = [n for g in example_graphs(path) for n in g.node if (n.op_type, list(n.output)) == (op, outputs)]
    return next(each for node in nodes for each in node.attribute if each.name == name)""",
    "example_constant": """\
def example_constant(path, name):
    graphs = example_graphs(path)
    found = [each for g in graphs for each in getattr(g, "initializer", []) if each.name == name]
    constants = [n for g in graphs for n in g.node if n.op_type == "Constant"]
    found += [node.attribute[0].t for node in constants if name in node.output]
    return numpy_helper.to_array(found[0]).copy()""",
    "example_result": """\
def example_result(path, name, nodes, feeds):
    example = onnx.load(path)
    graph, outputs = example.graph, [h.make_empty_tensor_value_info(name)]
    inputs = [each for each in graph.input if each.name in feeds]
    graph.CopyFrom(h.make_graph([graph.node[i] for i in nodes], "g", inputs, outputs, graph.initializer))
    return ort.InferenceSession(example.SerializeToString(), options).run(None, feeds)[0]""",
}


def assemble(call: Call, source: Source, lines: Sequence[str], trigger: str) -> str:
    """Join the parts of a script, after the imports and the functions that they need."""
    helpers = [*_readers_for("\n".join(lines)), *([_ANY_TYPE] if needs_ort_values(call) else [])]
    modules = [name for name in _MODULES if re.search(rf"(?<![\w.]){name}\.", "\n".join([*helpers, trigger]))]
    modules += ["ml_dtypes"] if _uses_ml_dtypes(call) else []
    imports = ", ".join([*source.imports, *modules, "numpy as np", "onnxruntime as ort"])
    return "\n".join(
        [f"import {imports}", "from onnx import helper as h, numpy_helper", *helpers, *lines, trigger]
    )


def needs_ort_values(call: Call) -> bool:
    """Whether a value that passes into or out of the session has a type that numpy lacks."""
    types = [*map(type_of, call.feeds.values()), *(each.type for each in call.output_types() if each)]
    return any(kind and not is_numpy_type(kind) for kind in types)


def _uses_ml_dtypes(call: Call) -> bool:
    """Whether the script makes an array of a type that numpy lacks."""
    tensors = [value.element for value in call.attributes.values() if isinstance(value, Tensor)]
    types = [*tensors, *(type_of(array) for _, array in call.given())]
    return any(can_feed(kind) and not is_numpy_type(kind) for kind in types)


def _readers_for(code: str) -> list[str]:
    """Give the definitions of the functions that the code calls."""
    definitions: list[str] = []
    for name, definition in reversed(_READERS.items()):
        if any(re.search(rf"\b{name}\(", each) for each in (code, *definitions)):
            definitions.insert(0, definition)
    return definitions


def model(call: Call, declared: Declared) -> list[str]:
    """Give the lines that make `model`, and `weights` if the call has constants."""
    op = call.op
    inputs, outputs = _names("input", call.inputs), _names("output", call.outputs)
    lines = [f"node = h.make_node({op.name!a}, {inputs}, {outputs}, domain={op.domain!a})"]
    lines += [f"node.attribute.append({_attribute(call, *item)})" for item in call.attributes.items()]
    types = zip(inputs, call.input_types(declared), strict=True)
    fed = [_value_info(name, kind) for name, kind in types if kind and name in call.feeds]
    made = [_value_info(name, kind) for name, kind in zip(outputs, call.output_types(), strict=True) if kind]
    if call.weights:
        lines.append(f"weights = {_arrays(call, call.weights)}")
    weights = ["numpy_helper.from_array(x, name) for name, x in weights.items()"] if call.weights else []
    parts = ", ".join(f"[{', '.join(part)}]" for part in (fed, made, weights))
    opsets = {"": ONNX_OPSET, op.domain: call.opset or op.since_version}
    imports = ", ".join(f"h.make_opsetid({domain!a}, {version})" for domain, version in opsets.items())
    return [
        *lines,
        f"graph = h.make_graph([node], 'g', {parts.removesuffix(', []')})",
        f"model = h.make_model(graph, ir_version={IR_VERSION}, opset_imports=[{imports}])",
    ]


def preparation(source: Source, folder: str = "") -> list[str]:
    """Give comments on what must be done before the script is run. An archive is unpacked into `folder`."""
    lines = []
    if source.member:
        lines.append(
            f"# Unpack {source.path!a} into the {f'folder {folder}' if folder else 'current folder'} first."
        )
    if source.preload:
        lines.append(f"# Start Python with LD_PRELOAD={' '.join(source.preload)!a}.")
    return lines


def path_of(source: Source, folder: str = "") -> str:
    """Give the path at which the script finds the library, after the `preparation`."""
    return posixpath.join(".", folder, source.member) if source.member else source.path


def options(call: Call, source: Source, path: str) -> list[str]:
    """Give the lines that make the options. `path` is the code for the library's path."""
    lines = ["options = ort.SessionOptions()", "options.enable_cpu_mem_arena = False"]
    if call.weights:  # Folding a node of constants would run its kernel too early.
        lines.append("options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL")
    if source.entry == PLUGIN_ENTRY:
        return [*lines, *_plugin(path, source.name, call.kernel.provider)]
    return [*lines, f"options.register_custom_ops_library({path})"]


def new_session(call: Call, source: Source, takes_model: bool = False) -> str:
    """Give the line that defines `new_session()`."""
    is_in_options = call.kernel.provider == CPU or source.entry == PLUGIN_ENTRY
    providers = "" if is_in_options else f", [{call.kernel.provider!a}]"
    session = "Session" if needs_ort_values(call) else "ort.InferenceSession"
    parameters = " model=model" if takes_model else ""
    return f"new_session = lambda{parameters}: {session}(model.SerializeToString(), options{providers})"


def _plugin(path: str, name: str, provider: str) -> list[str]:
    return [
        "import os",
        "earlier = len(ort.get_ep_devices())",
        f"ort.register_execution_provider_library({name!a}, os.path.abspath({path}))",
        "devices = ort.get_ep_devices()[earlier:]",
        f"devices.sort(key=lambda device: device.ep_name != {provider!a})",
        "options.add_provider_for_devices(devices[:1], {})",
    ]


def _names(word: str, values: Sequence[object]) -> list[str]:
    return ["" if value is None else f"{word}{index}" for index, value in enumerate(values)]


def _value_info(name: str, kind: TensorType) -> str:
    if kind.type is None:
        return f"h.make_empty_tensor_value_info({name!r})"
    number = elements.NUMBERS[elements.element_name(kind.type)]
    return f"h.make_tensor_value_info({name!r}, {number}, {None if kind.shape is None else list(kind.shape)})"


def feeds(call: Call) -> str:
    """Give the code for the inputs of a run."""
    return _arrays(call, {name: as_fed(array) for name, array in call.feeds.items()})


def _arrays(call: Call, arrays: Mapping[str, Array]) -> str:
    items = (f"{name!r}: {_array(call, array, name)}" for name, array in arrays.items())
    return "{" + ", ".join(items) + "}"


def _array(call: Call, array: Array, name: str) -> str:
    return call.private.tensor_code(array, name) or array_code(array, name, _LONGEST_ARRAY)


def _attribute(call: Call, name: str, value: Value) -> str:
    if code := call.private_attribute(name):
        return code
    if isinstance(value, Tensor):
        text = "..."
        if can_feed(value.element):
            text = f"numpy_helper.from_array({_array(call, array_from_tensor(value), 'attribute')})"
    elif value == ():
        known = call.op.attributes.get(name)
        numbers = {kind: number for number, kind in ATTRIBUTE_KINDS.items()}
        text = f"[], attr_type={numbers[known.type if known and known.type else 'ints']}"
    else:
        text = literal(value)
    return f"h.make_attribute({name!a}, {text})"
