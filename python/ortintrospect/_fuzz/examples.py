"""Real nodes of a library's ops, from the user's examples: their attributes, constants and inputs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ortintrospect import limits
from ortintrospect._fuzz.calls import Call, PrivateValues, usual_outputs
from ortintrospect._fuzz.guesses import Template, placeholder, templates
from ortintrospect._model import Graph, Model, Node, ValueInfo, Weight, on_disk, with_ancestors
from ortintrospect._process import Array, Cut, KernelId
from ortintrospect._runtime import (
    GeneratedInputs,
    ModelRunner,
    OrtClient,
    OrtFailure,
    array_code,
    array_from_tensor,
    can_feed,
    cannot_make,
    generate_inputs,
)
from ortintrospect._scan import ExampleValues, ScanOptions
from ortintrospect._semantics import arity
from ortintrospect._util import ANY, BlockedError
from ortintrospect.errors import ModelError
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op
from ortintrospect.values import TensorType, Value

Types = tuple[TensorType | None, ...]  # None: the node leaves the value out


class Sample(NamedTuple):
    """A call from the user.

    If some inputs are made up there are several calls, and a fault is the sample's only if all show it.
    """

    calls: Sequence[Call]
    inputs_are_valid: bool  # False: the kernel may not be meant to take any of the made-up inputs
    fixed: frozenset[int] = frozenset()  # the inputs that are real
    is_users_own: bool = False  # The user has asked for this very call, so it is not confined.


@dataclass(frozen=True)
class Example:
    """A real node of an op. Without `inputs` and `outputs`, it gives only attributes."""

    attributes: Mapping[str, Value]
    inputs: Types | None = None
    outputs: Types = ()
    constants: Mapping[int, Array] = field(default_factory=dict)
    variants: Sequence[Mapping[int, Array]] = ()  # each has values for all the other inputs
    inputs_are_valid: bool = False  # as in `Sample`
    private: PrivateValues = field(default_factory=PrivateValues)

    def templates(self, op: Op, kernel: Kernel) -> list[Template]:
        """Give starting points for a search, which keep this node's attributes and constants."""
        if self.inputs is None:
            attributes = {**(kernel.example or {}), **self.attributes}
            return [
                each.with_call(replace(each.call, attributes=attributes)) for each in templates(op, kernel)
            ]
        values = {}
        for index, _, value in arity.paired(op.inputs, self.inputs):
            kind = value.type or arity.at(kernel.inputs, index).replace(ANY, "tensor(float)")
            if not can_feed(kind):
                return []
            values[index] = placeholder(kind)
        call = self._call(op, kernel, values)
        return [Template(call, frozenset(self.constants))] if call.reaches_kernel else []

    def with_declared_shapes(self, seed: int) -> "Example":
        """Add made-up inputs, if all their types and shapes are known."""
        given = {i: each for i, each in enumerate(self.inputs or ()) if each and i not in self.constants}
        values = [ValueInfo(str(index), each.type, each.shape) for index, each in given.items()]
        if any(cannot_make(value) or value.shape is None for value in values):
            return self
        made = generate_inputs(values, {}, seed)
        return replace(self, variants=[{i: feeds[str(i)] for i in given} for feeds in made.variants])

    def sample(self, op: Op, kernel: Kernel) -> Sample | None:
        """Give the node's calls, if it has values for all its inputs and reaches this kernel."""
        calls = [self._call(op, kernel, values) for values in self.variants]
        if not (calls and all(call.reaches_kernel for call in calls)):
            return None
        return Sample(calls, self.inputs_are_valid, frozenset(self.constants))

    def trim(self, call: Call) -> Call:
        """Remove from a full call the values that this node leaves out."""
        inputs = tuple(
            array if given else None for given, array in zip(self.inputs or (), call.inputs, strict=False)
        )
        outputs = tuple(
            kind if given else None for given, kind in zip(self.outputs, call.outputs, strict=False)
        )
        return replace(call, inputs=inputs, outputs=outputs)

    def _call(self, op: Op, kernel: Kernel, values: Mapping[int, Array]) -> Call:
        known = {**values, **self.constants}
        inputs = tuple(known.get(index) for index in range(len(self.inputs or ())))
        usual = usual_outputs(op, kernel, inputs, len(self.outputs))
        outputs = tuple(
            (each.type or kind) if each else None for each, kind in zip(self.outputs, usual, strict=True)
        )
        # A constant is fed, and so fenced, unless the constructor may ask for it.
        constants = [i for i in self.constants if i in kernel.constant_inputs or not op.attributes_complete]
        return Call(op, kernel, inputs, outputs, self.attributes, frozenset(constants))


class _ExampleFile(NamedTuple):
    """Writes the code by which a reproduction script reads a value from one example model."""

    path: str | None  # None: it is in no file that the onnx package reads

    def attribute(self, op_type: str, outputs: Sequence[str], name: str) -> str | None:
        return self.path and f"example_attribute({self.path!a}, {op_type!a}, {list(outputs)!a}, {name!a})"

    def constant(self, name: str) -> str | None:
        return self.path and f"example_constant({self.path!a}, {name!a})"

    def result(self, name: str, nodes: Sequence[int], feeds: Mapping[str, Array]) -> str | None:
        """Give the code for a value that these nodes of the main graph compute from made-up `feeds`."""
        given = ", ".join(f"{fed!a}: {array_code(array, 'input')}" for fed, array in feeds.items())
        return self.path and f"example_result({self.path!a}, {name!a}, {list(nodes)}, {{{given}}})"


def find_examples(
    options: ScanOptions, library: Library, ort: OrtClient, seed: int
) -> tuple[dict[str, list[Example]], Counter[str]]:
    """Read the nodes of the library's ops from the examples, by qualified name.

    Also counts each op's nodes that are left out: those past the limit, and those that cannot run alone.
    """
    sources = options.example_sources
    found: dict[str, list[Example]] = {}
    left_out = Counter[str]()
    for source in sources:
        if not isinstance(source, Mapping):
            with on_disk(source) as model:
                file = ort.file_of(library)
                runner = ModelRunner(ort, model, [file], ort.providers_for(library, CPU), file.permissions)
                reader = _ExampleFile(_lasting_path(source) if model.format == "onnx" else None)
                for op, graph, node in _nodes(model, library):
                    name = op.qualified_name
                    if _can_run_alone(op, node) and len(found.get(name, ())) < limits.EXAMPLE_NODES:
                        found.setdefault(name, []).append(_example(runner, reader, graph, node, seed))
                    else:
                        left_out[name] += 1
    values = ExampleValues(sources)
    for op in library.ops:  # A mapping, or a node of another domain, gives attributes alone.
        for named in values.by_kernel([KernelId(op.domain, op.name, 0)]).values():
            read = [{k: v for k, v in each.items() if op.attributes.get(k)} for each in named]
            if any(read) and op.qualified_name not in found:
                found[op.qualified_name] = [
                    Example(each, private=PrivateValues([(*item, None) for item in each.items()]))
                    for each in read
                ]
    return found, left_out


def _lasting_path(source: object) -> str | None:
    """Give the file of an example model, unless it is only in memory."""
    if isinstance(source, Model) and source.origin.content is None:
        source = source.path
    return os.path.abspath(source) if isinstance(source, str | os.PathLike) else None


def _nodes(model: Model, library: Library) -> Iterator[tuple[Op, Graph, Node]]:
    """Give each different node of the library's ops."""
    seen: set[object] = set()
    for graph in model.all_graphs():
        declared = _declared(graph)
        constants = {weight.name for weight in graph.weights}
        constants |= {node.outputs[0] for node in graph.nodes if node.is_constant and node.outputs}
        for node in graph.nodes:
            if (op := library.get(node.domain, node.op_type)) is None:
                continue
            inputs = _types(node.inputs, declared), tuple(name for name in node.inputs if name in constants)
            if (key := (op.qualified_name, node.raw_attributes, inputs, len(node.outputs))) not in seen:
                seen.add(key)
                yield op, graph, node


def _can_run_alone(op: Op, node: Node) -> bool:
    """Whether the node suits its op, and takes no attribute from a function that holds it."""
    fits = arity.fits(op.inputs, len(node.inputs)) and arity.fits(op.outputs, len(node.outputs))
    return fits and not any(attribute.reference for attribute in node.raw_attributes)


def _declared(graph: Graph) -> dict[str, ValueInfo | Weight]:
    values: list[ValueInfo | Weight] = [*graph.values, *graph.outputs, *graph.inputs, *graph.weights]
    return {value.name: value for value in values}


def _types(names: Sequence[str], declared: Mapping[str, ValueInfo | Weight]) -> Types:
    values = [declared.get(name, ValueInfo(name)) for name in names]
    return tuple(TensorType(value.type, value.shape) if value.name else None for value in values)


def _example(runner: ModelRunner, reader: _ExampleFile, graph: Graph, node: Node, seed: int) -> Example:
    """Read one node's attributes and constants, and compute or make up its other inputs."""
    declared = _declared(runner.model.graph) | _declared(graph)
    for each in graph.nodes:
        if each.qualified_name == "Constant" and each.raw_attributes and each.raw_attributes[0].weights:
            declared[each.outputs[0]] = replace(each.raw_attributes[0].weights[0], name=each.outputs[0])
    loaded = {index: _load(declared.get(name)) for index, name in enumerate(node.inputs) if name}
    constants = {index: array for index, array in loaded.items() if array is not None}
    private = PrivateValues(
        [
            (name, value, reader.attribute(node.op_type, node.outputs, name))
            for name, value in node.attributes.items()
        ],
        [(array, reader.constant(node.inputs[index])) for index, array in constants.items()],
    )
    inputs, outputs = _types(node.inputs, declared), _types(node.outputs, declared)
    example = Example(node.attributes, inputs, outputs, constants, private=private)
    wanted = {index: node.inputs[index] for index in loaded if index not in constants}
    made = _compute(runner, list(wanted.values()), seed) if graph is runner.model.graph else None
    if made is None:
        return example.with_declared_shapes(seed)
    variants = [{index: feeds[name] for index, name in wanted.items()} for feeds in made.variants]
    computed = (
        each for feeds in made.variants for each in _computed(runner.model, reader, wanted.values(), feeds)
    )
    private = private._replace(tensors=[*private.tensors, *computed])
    return replace(example, variants=variants, inputs_are_valid=made.inputs_are_valid, private=private)


def _computed(
    model: Model, reader: _ExampleFile, names: Iterable[str], values: Mapping[str, Array]
) -> Iterator[tuple[Array, str | None]]:
    """Give those of the named values that nodes compute, which may have the model's weights in them."""
    feeds = {each.name: values[each.name] for each in model.inputs if each.name in values}
    for name in names:
        if name not in feeds:
            yield values[name], reader.result(name, sorted(_ancestors(model.graph, [name])), feeds)


def _ancestors(graph: Graph, names: Sequence[str]) -> frozenset[int]:
    producers = [index for index, node in enumerate(graph.nodes) if set(node.outputs) & set(names)]
    return with_ancestors(graph, producers)


def _load(value: ValueInfo | Weight | None) -> Array | None:
    if not isinstance(value, Weight) or value.size > limits.COMPARED_BYTES or not can_feed(value.type):
        return None
    try:
        tensor = value.load()
    except ModelError:  # Its external data is missing.
        return None
    return array_from_tensor(tensor) if tensor else None


def _compute(runner: ModelRunner, names: Sequence[str], seed: int) -> GeneratedInputs | None:
    """Compute the named values, by running the nodes that produce them on made-up inputs of the model."""
    model = runner.model
    fed = {value.name for value in model.inputs}
    computed = tuple(dict.fromkeys(name for name in names if name not in fed))
    inputs = [value for value in model.inputs if computed or value.name in names]
    if any(map(cannot_make, inputs)) or (computed and model.format != "onnx"):
        return None
    made = generate_inputs(inputs, {}, seed)
    cut = Cut(_ancestors(model.graph, computed), computed)
    for feeds in made.variants if computed else ():
        try:
            seen = runner.run(feeds, cut, limits.COMPARED_BYTES)
        except BlockedError:  # That is reported for the op that it is about.
            return None
        if isinstance(seen, OrtFailure) or seen.outputs is None:
            return None
        feeds.update(
            (name, array) for name, array in zip(computed, seen.outputs, strict=True) if array is not None
        )
    return made if all(name in feeds for feeds in made.variants for name in names) else None
