"""Keeping the values of the user's examples private. No message shows them, and a script reads them anew."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ortintrospect._process import Array
from ortintrospect._runtime import array_code, resized
from ortintrospect.schema import Kernel, Op
from ortintrospect.values import Value

UNKNOWN_VALUE = "YOUR_VALUE"  # in a script, for its reader to fill in

# The functions that a script may call. Each uses only those before it.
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


class PrivateValues(NamedTuple):
    """The values from the user's examples, each with the code by which a script reads it, if any can."""

    attributes: Sequence[tuple[str, Value, str | None]] = ()  # The code gives an AttributeProto.
    tensors: Sequence[tuple[Array, str | None]] = ()

    def attribute_code(self, op: Op, kernel: Kernel, name: str, value: Value) -> str | None:
        """Give the code for an attribute whose value is private, and None for any other."""
        known = op.attributes.get(name)
        has_worked = kernel.example is not None and kernel.example.get(name) == value
        is_marked = has_worked and name in kernel.private
        if not is_marked and (has_worked or (known and value in (known.default, *known.accepted))):
            return None
        codes = [code for each, held, code in self.attributes if (each, held) == (name, value)]
        unknown = f"h.make_attribute({name!a}, {UNKNOWN_VALUE})"
        return next(filter(None, codes), unknown) if codes or is_marked else None

    def tensor_code(self, array: Array, name: str) -> str | None:
        """Give the code for a private array, even if it is resized or changed, and None for any other."""
        unknown, code = f"np.load('your_{name}.npy')", None
        for original, reading in self.tensors if array.size else ():
            if original.dtype != array.dtype or not original.size:
                continue
            alike = _alike(resized(original, array.shape), array)
            if alike.all() and reading:
                return reading if array.shape == original.shape else f"np.resize({reading}, {array.shape})"
            code = unknown if alike[: original.size].mean() >= 0.5 else code
        return code

    def texts(self) -> Iterator[str]:
        """Give the strings in the tensors, which a kernel's message may quote."""
        strings = (tensor.reshape(-1).tolist() for tensor, _ in self.tensors if tensor.dtype.kind == "O")
        for each in strings:
            yield from ["\n".join(each)] if len(each) > 64 else (text for text in each if len(text) > 2)


def _alike(one: Array, other: Array) -> Array:
    """Say for each element whether it is the same. NaN is the same as itself."""
    first, second = one.reshape(-1), other.reshape(-1)
    alike: Array = (first == second) | ((first != first) & (second != second))
    return alike


def joined(parts: Sequence[PrivateValues]) -> PrivateValues:
    attributes = [each for part in parts for each in part.attributes]
    # All zeros or all ones give nothing away, and are what a variation often has.
    tensors = [each for part in parts for each in part.tensors if not _is_plain(each[0])]
    return PrivateValues(attributes, tensors)


def _is_plain(array: Array) -> bool:
    return array.dtype.kind != "O" and bool(np.all(array == 0) or np.all(array == 1))


class ExampleFile(NamedTuple):
    """Writes the code that reads from one example model."""

    path: str | None  # None: it is in no file that the onnx package reads

    def attribute(self, op_type: str, outputs: Sequence[str], name: str) -> str | None:
        return self.path and f"example_attribute({self.path!a}, {op_type!a}, {list(outputs)!a}, {name!a})"

    def constant(self, name: str) -> str | None:
        return self.path and f"example_constant({self.path!a}, {name!a})"

    def result(self, name: str, nodes: Sequence[int], feeds: Mapping[str, Array]) -> str | None:
        """Give the code for a value that these nodes of the main graph compute from made-up `feeds`."""
        given = ", ".join(f"{fed!a}: {array_code(array, 'input')}" for fed, array in feeds.items())
        return self.path and f"example_result({self.path!a}, {name!a}, {list(nodes)}, {{{given}}})"


def readers_for(code: str) -> list[str]:
    """Give the definitions of the functions that the code calls."""
    definitions: list[str] = []
    for name, definition in reversed(_READERS.items()):
        if any(re.search(rf"\b{name}\(", each) for each in (code, *definitions)):
            definitions.insert(0, definition)
    return definitions
