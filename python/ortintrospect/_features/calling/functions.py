"""`load_ops`: the ops of a library as Python functions on arrays."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from ortintrospect._features.calling.pools import InCaller, InWorker, SessionPool
from ortintrospect._model import Model, ModelLike, Node, Serializable, attribute_proto, read_model
from ortintrospect._output import PythonSignature, are_one_op, docstring_of, function_names, signature_of
from ortintrospect._process import Array
from ortintrospect._runtime import OrtClient, installed_runtime, make_call, require_loadable, to_arrays
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import (
    attribute_values,
    check_values,
    require_attributes,
    warn_if_ignored,
    without_trailing_blanks,
)
from ortintrospect._util import NUMPY_DTYPES, StrPath, count, did_you_mean, near, printable, shortened, some
from ortintrospect.errors import ArgumentError, InputError, UnknownOpError
from ortintrospect.library import Library, Targets
from ortintrospect.schema import Op
from ortintrospect.values import Value, show_value

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

    from ortintrospect._scan import ScanKeywords

    NodeSource = onnx.NodeProto | Node | Mapping[str, object] | ModelLike

_MOST_PLANS = 256
_PLAIN_DTYPES = frozenset(np.dtype(name) for name in NUMPY_DTYPES.values() if name != "object")


def load_ops(
    lib: Targets,
    *,
    isolated: bool = True,
    session_options: Mapping[str, object] | None = None,
    **options: Unpack[ScanKeywords],
) -> Ops:
    """Load the ops of one library or several, as functions on numpy arrays, lists and strings.

    They run in ONNX Runtime in a worker, where a crash only raises. With `isolated=False` they run in this
    process, which is faster. `session_options` maps attributes of `SessionOptions` to their values.
    `options` are those of `scan`, and `timeout` also bounds each call in a worker.
    """
    installed_runtime.require("load_ops")
    libraries = resolve(lib, how := ScanOptions(**options))
    if not libraries:
        raise InputError("There is nothing to load.", "Give a library, a wheel, a folder or a package.")
    pools: list[SessionPool] = []
    for library in libraries:
        ort = OrtClient(how.timeout, require_loadable(library).imports)
        pool = (InWorker if isolated else InCaller)(ort, library, libraries, session_options or {})
        pool.own_client()
        pools.append(pool)
    return Ops(libraries, pools)


class _NoSuchFunctionError(UnknownOpError, AttributeError):
    """An unknown op. It is also an `AttributeError`, so that `hasattr` works."""


class Ops:
    """The ops of `load_ops`, as `ops.Foo`, `ops["my.domain::Foo"]`, or `ops[node]` with a node's attributes.

    `dir(ops)` lists them, and `help(ops.Foo)` describes one.
    """

    def __init__(self, libraries: Sequence[Library], pools: Sequence[SessionPool]) -> None:
        self._libraries = tuple(libraries)
        self._pools = dict(zip(map(id, libraries), pools, strict=True))
        self._names = function_names(libraries, taken=vars(Ops))
        self._functions: dict[int, OpFunction] = {}

    def __getattr__(self, name: str) -> OpFunction:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._names:
            raise _NoSuchFunctionError(*self._why_not(name, as_attribute=True))
        function = vars(self)[name] = self._function(*self._names[name])  # The next lookup finds it at once.
        return function

    def __getitem__(self, key: str | Op | onnx.NodeProto | Node) -> OpFunction:
        if isinstance(key, Op):
            key = f"{key.domain}::{key.name}"
        if not isinstance(key, str):
            if not _is_node(key):
                raise InputError(f"A {type(key).__name__} names no op.", "Give an op's name, or a node.")
            return self[f"{key.domain}::{key.op_type}"].with_attributes(key)
        owners = self._owners(key)
        if are_one_op(owners):
            return self._function(*owners[0])
        if not owners and key in self._names:
            return self._function(*self._names[key])
        raise UnknownOpError(*self._why_not(key, as_attribute=False))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self._names or bool(self._owners(name)))

    def __iter__(self) -> Iterator[OpFunction]:
        """Yield one function for each name."""
        return (self._function(*owner) for owner in self._names.values())

    def __len__(self) -> int:
        return len(self._names)

    def __dir__(self) -> list[str]:
        return [*self._names, "close"]

    def _ipython_key_completions_(self) -> list[str]:
        return [op.qualified_name for library in self._libraries for op in library.ops]

    def close(self) -> None:
        """End the worker. That also happens once nothing refers to the ops, and when Python exits."""
        for pool in self._pools.values():
            pool.close()

    def __enter__(self) -> Ops:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return printable(
            f"<Ops of {some(each.name for each in self._libraries)}: {some(self._names, 3) or 'none'}>"
        )

    def _repr_html_(self) -> str:
        from ortintrospect._output import ops_table

        return ops_table(count(len(self), "op"), (op for _, op in self._names.values()))

    def _owners(self, name: str) -> list[tuple[Library, Op]]:
        return [(library, op) for library in self._libraries for op in library.named(name)]

    def _function(self, library: Library, op: Op) -> OpFunction:
        if id(op) not in self._functions:
            name = next((name for name, (_, named) in self._names.items() if named is op), printable(op.name))
            self._functions[id(op)] = OpFunction(op, self._pools[id(library)], name)
        return self._functions[id(op)]

    def _why_not(self, name: str, as_attribute: bool) -> tuple[str, str]:
        """Return the cause and the remedy for a name that gives no single op."""
        owners = self._owners(name)
        if len({op.domain for _, op in owners}) > 1:
            choices = " or ".join(f'ops["{op.domain}::{op.name}"]' for _, op in owners)
            return f"There are different ops named {name}.", f"Ask for {choices}."
        if len(owners) > 1:
            return f"{name} is in {some(library.name for library, _ in owners)}.", "Load one of them."
        known = [*self._names, *([] if as_attribute else self._ipython_key_completions_())]
        return f"There is no op {name}.", did_you_mean(near(name, known)) or "dir(ops) lists them."


class _Plan(NamedTuple):
    """What a call needs to be repeated without being checked again."""

    session: bytes
    feeds: tuple[tuple[str, int], ...]  # each with its place among the inputs


class _Preset(NamedTuple):
    """The attributes and the number of outputs that `with_attributes` took from a node."""

    attributes: Mapping[str, Value]
    outputs: int | None  # how many


class OpFunction:
    """An op of `load_ops`. It takes the inputs in order, and the attributes as keywords.

    It returns an array, or a tuple of them. `_outputs` is their number or a list of their dtypes, `_provider`
    the execution provider, and `_opset` the version at which the op's domain is imported.
    """

    def __init__(self, op: Op, pool: SessionPool, name: str, preset: _Preset | None = None) -> None:
        self.op = op
        self._pool, self._preset = pool, preset or _Preset({}, None)
        self._signature = signature_of(op)
        self._places = {each.name: i for i, each in enumerate(self._signature.inputs) if not each.is_variadic}
        self._plans: dict[object, _Plan] = {}
        self.__name__ = self.__qualname__ = name
        self.__doc__ = docstring_of(op, self._signature)
        self.__signature__ = _inspectable(self._signature, self._preset.attributes)

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        """Run the op."""
        # ORT may take as little as 4 microseconds for a call, so a repeated one only looks up its plan.
        key: list[object] = []
        for name, value in keywords.items():
            if name in self._places:
                return self(*self._by_position(inputs, keywords), **keywords)
            # As keys, 1 equals 1.0 and 0.0 equals -0.0. As attributes they differ.
            key += name, type(value), value if type(value) in (str, bytes, int) else _frozen(value)
        for value in inputs:
            if type(value) is not np.ndarray or value.dtype not in _PLAIN_DTYPES:
                return self._call_converted(inputs, keywords, key)
            key += value.dtype, value.shape
        return self._run(inputs, keywords, tuple(key))

    def with_attributes(self, source: NodeSource, node: str | None = None) -> OpFunction:
        """Return this op with the attributes and the number of outputs of a node. Keywords override them.

        `source` is an `onnx.NodeProto`, a mapping of attributes, or a model, in which `node` names the node
        if several differ. A node's attributes are passed on even if the op was not seen to read them.
        """
        if isinstance(source, Mapping):
            source = self._by_attribute(source)
        return OpFunction(self.op, self._pool, self.__name__, _preset_from(self.op, source, node))

    def __get__(self, instance: object, owner: type | None = None) -> OpFunction:
        """Return the function unbound. With this method, `help` and IPython show its signature."""
        return self

    def __repr__(self) -> str:
        return f"<OpFunction {shortened(str(self.op))}>"

    def _by_position(self, inputs: Sequence[object], keywords: dict[str, object]) -> list[object]:
        """Move the inputs that were given by name out of `keywords`, to their positions."""
        values = list(inputs)
        for name, place in self._places.items():
            if name in keywords and place < len(inputs):
                raise ArgumentError(
                    f"{self.op.qualified_name} was given its input {name} twice.", "Give it once."
                )
            if name in keywords:
                values += [*[None] * (place - len(values)), keywords.pop(name)]
        return values

    def _by_attribute(self, keywords: Mapping[str, object]) -> dict[str, object]:
        """Rename the keywords to the attributes' own names: `lambda` for `lambda_`."""
        names = {each.name: each.attribute.name for each in self._signature.keywords}
        given = {}
        for keyword, value in keywords.items():
            if (name := names.get(keyword, keyword)) in given:
                raise ArgumentError(
                    f"{self.op.qualified_name} was given its attribute {name} twice.", "Give it once."
                )
            given[name] = value
        return given

    def _call_converted(
        self, inputs: Sequence[object], keywords: Mapping[str, Any], key: list[object]
    ) -> Any:
        """Run a call whose inputs are not all plain numeric arrays."""
        values = without_trailing_blanks(self.op.inputs, inputs)
        check_values(self.op, "input", values)
        arrays = to_arrays(self.op, values)
        kinds = [None if array is None else (array.dtype, array.shape) for array in arrays]
        return self._run(arrays, keywords, (*key, *kinds))

    def _run(self, arrays: Sequence[Array | None], keywords: Mapping[str, Any], key: object) -> Any:
        """Run the call by its plan. It is planned first if it is new, or its session is gone."""
        plan, outputs = self._plans.get(key), None
        while outputs is None:
            plan = plan or self._plan(arrays, dict(keywords), key)
            feeds = {}
            for name, place in plan.feeds:
                feeds[name] = arrays[place]
            outputs, plan = self._pool.run(self.op, plan.session, feeds), None
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _plan(self, arrays: Sequence[Array | None], keywords: dict[str, Any], key: object) -> _Plan:
        """Check the call, open its session, and remember both under `key`."""
        op, preset = self.op, self._preset
        outputs, asked, opset = (keywords.pop(name, None) for name in ("_outputs", "_provider", "_opset"))
        given = self._by_attribute(keywords)
        kept = {name: value for name, value in preset.attributes.items() if name not in given}
        require_attributes(op, attributes := kept | attribute_values(op, given))
        check_values(op, "input", arrays)
        provider = self._pool.choose_provider(op, asked)
        outputs = preset.outputs if outputs is None else outputs
        call = make_call(op, arrays, attributes, outputs, provider, opset)
        check_values(op, "output", call.outputs)
        plan = _Plan(self._pool.open(call), tuple(call.fed.items()))
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        if not call.constants:  # The key lacks a constant's values.
            self._plans[key] = plan
        return plan


def _frozen(value: object) -> object:
    """Make a keyword's value hashable, as part of the key of a plan."""
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()  # It matches no earlier call, and is refused with the reason.


class _ShownDefault(str):
    """A default as a signature shows it: shortened, because the value may be a whole vocabulary."""

    __repr__ = str.__str__


def _inspectable(signature: PythonSignature, preset: Mapping[str, Value]) -> inspect.Signature:
    """Make the signature that `inspect` and `help` show."""
    Parameter = inspect.Parameter
    parameters = []
    for each in signature.inputs:
        if each.is_variadic:
            parameters.append(Parameter(each.name, Parameter.VAR_POSITIONAL))
        else:
            default = None if each.has_default else Parameter.empty
            parameters.append(Parameter(each.name, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    for keyword in signature.keywords:
        shown: object = Parameter.empty if keyword.is_required else keyword.default
        if keyword.attribute.name in preset:
            shown = _ShownDefault(show_value(preset[keyword.attribute.name], 30))
        parameters.append(Parameter(keyword.name, Parameter.KEYWORD_ONLY, default=shown))
    return inspect.Signature(parameters)


def _is_node(source: object) -> bool:
    """Whether this is an `onnx.NodeProto`, or a node of `read_model`."""
    return hasattr(source, "op_type") and hasattr(source, "domain")


def _preset_from(op: Op, source: NodeSource, name: str | None) -> _Preset:
    """Read the preset from a mapping, from a node, or from the node `name` of a model."""
    if isinstance(source, Mapping):
        return _Preset(attribute_values(op, source), None)
    if isinstance(source, Node):
        return _preset_of_node(op, source)
    if _is_node(source):
        return _preset_of_node(op, read_model(_as_model(cast("onnx.NodeProto", source))).graph.nodes[0])
    model = (
        source if isinstance(source, Model) else read_model(cast("StrPath | bytes | Serializable", source))
    )
    nodes = [node for node in model.all_nodes() if node.op_type == op.name]
    return _choose_node(op, [node for node in nodes if node.domain == op.domain] or nodes, name)


def _as_model(node: onnx.NodeProto) -> onnx.ModelProto:
    """Wrap the node in a model, so that `read_model` can read it."""
    import onnx

    return onnx.helper.make_model(onnx.GraphProto(node=[node]))


def _choose_node(op: Op, nodes: list[Node], name: str | None) -> _Preset:
    """Take the preset from the node called `name`, or from all `nodes` if they agree."""
    names = [node.name or node.outputs[0] for node in nodes if node.name or node.outputs]
    if not nodes:
        raise InputError(f"The model has no node of {op.qualified_name}.", "Give a model that uses the op.")
    if name is not None and not (nodes := [node for node in nodes if name in (node.name, *node.outputs)]):
        remedy = did_you_mean(near(name, names)) or f"It has {some(names)}."
        raise InputError(f"The model has no {op.name} node named {name}.", remedy)
    first, *others = (_preset_of_node(op, node) for node in nodes)
    if any(_as_stored(op, other) != _as_stored(op, first) for other in others):
        cause = f"The model has {count(len(nodes), 'node')} of {op.qualified_name}, and they differ."
        raise InputError(cause, f"Choose one with node=, by its name or an output's: {some(names)}.")
    return first


def _as_stored(op: Op, preset: _Preset) -> tuple[set[bytes], int | None]:
    """Serialize a preset for comparing, because as attributes 1 and 1.0 differ, and so do 0.0 and -0.0."""
    return {attribute_proto(op, name, value) for name, value in preset.attributes.items()}, preset.outputs


def _preset_of_node(op: Op, node: Node) -> _Preset:
    if node.op_type != op.name:
        raise InputError(f"The node is one of {node.qualified_name}.", f"Give a node of {op.qualified_name}.")
    if references := [each.name for each in node.raw_attributes if each.reference]:
        cause = f"The node is in a function, whose callers give it {some(references)}."
        raise InputError(cause, "Inline the function with onnx.inliner, or pass the attributes as keywords.")
    for name, value in (attributes := node.attributes).items():
        if op.probed:
            warn_if_ignored(op, name, value)
    return _Preset(attributes, len(node.outputs) or None)
