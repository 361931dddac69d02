"""`registered_in_onnx`: custom ops in the onnx package's checker and shape inference, inside a block."""

from __future__ import annotations

import atexit
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped,unused-ignore]
from onnx.onnx_cpp2py_export import checker, defs as native, shape_inference
from onnx.shape_inference import InferenceError

from ortintrospect._analysis import ShapeFunctions, custom_outputs, shape_error
from ortintrospect._binary import installed_or_newest
from ortintrospect._features.onnx.schema import ELEMENTS, is_declared, is_text, to_onnx
from ortintrospect._scan import ScanOptions, listed, resolve
from ortintrospect._semantics import kernels
from ortintrospect._util import Source, printable, type_string
from ortintrospect.errors import Error, InputError
from ortintrospect.library import Library, Targets
from ortintrospect.schema import Op
from ortintrospect.values import TensorType, Value, to_value

if TYPE_CHECKING:
    from onnx.shape_inference import InferenceContext
    from typing_extensions import Unpack

    from ortintrospect._scan import LoadKeywords


_TAKES_INFERENCE = hasattr(onnx.defs.OpSchema, "set_type_and_shape_inference_function")  # from onnx 1.19
_HIDDEN = "__undeclared_"  # the checker skips names that start with two underscores

_Key = tuple[str, str]  # domain and name
_Proto = Any  # one of the protobuf messages of onnx, or its class


class _SharedShapeFunctions:
    """A library's shape functions, shared by its registered ops. The worker ends with the last of them."""

    def __init__(self, source: Source, timeout: float | None) -> None:
        self._functions = ShapeFunctions(source, timeout, installed_or_newest())
        self._lock = threading.Lock()
        self.users = 0  # registered ops

    def __call__(
        self, op: Op, inputs: kernels.Types, attributes: Mapping[str, Value], outputs: int
    ) -> tuple[TensorType, ...]:
        with self._lock:
            if not self.users:  # a copy of the schema has outlived its block
                return ()
            answer = self._functions.ask(op, inputs, attributes, outputs)
        if answer.has_failed:
            raise shape_error(op, answer.result)
        return tuple(answer.outputs)

    def release(self) -> None:
        with self._lock:
            self.users -= 1
            if not self.users:
                self._functions.close()


@dataclass
class _RegisteredOp:
    op: Op
    shapes: _SharedShapeFunctions | None
    blocks: int = 1


# onnx has one registry per process, so blocks that overlap, in one thread or several, share these.
_lock = threading.RLock()
_entries: dict[_Key, _RegisteredOp] = {}
_ops_with_undeclared: dict[_Key, Op] = {}  # those for which `_may_have_undeclared` holds
_hooks = ExitStack()


@contextmanager
def registered_in_onnx(
    *libraries: Targets, timeout: float | None = None, **options: Unpack[LoadKeywords]
) -> Iterator[tuple[Library, ...]]:
    """Make the libraries' ops known to onnx's checker and shape inference, and to what builds on them.

    An op that onnx knows already, or cannot describe, is left out with a warning. Yields the libraries.
    """
    targets = listed(*libraries)
    if not targets:
        raise InputError("registered_in_onnx was given no library.", "Give a path, a Library or a manifest.")
    old_onnx, upgrade = f"onnx {onnx.__version__}", 'Upgrade it: pip install "onnx>=1.19"'
    if not hasattr(onnx.defs, "register_schema"):
        raise InputError(f"{old_onnx} cannot register a schema.", upgrade)
    if not _TAKES_INFERENCE:
        warnings.warn(f"{old_onnx} can check custom ops, but not infer their types. {upgrade}", stacklevel=3)
    scanned = resolve(targets, ScanOptions(timeout=timeout, **options))
    with ExitStack() as held:
        for library in scanned:
            shapes = _SharedShapeFunctions(library.source, timeout) if library.source else None
            for op in library.ops:
                try:
                    _acquire(op, shapes if op.has_shape_function else None)
                except InputError as error:
                    warnings.warn(printable(f"{error.cause} It is left out."), stacklevel=3)
                else:
                    held.callback(_release, (op.domain, op.name))
        yield scanned


def _acquire(op: Op, shapes: _SharedShapeFunctions | None) -> None:
    """Register the op's schema, or count one more block that uses it."""
    key = (op.domain, op.name)
    with _lock:
        if (entry := _entries.get(key)) and entry.op == op:
            entry.blocks += 1
            return
        schema = to_onnx(op)
        if onnx.defs.has(op.name, op.domain):
            raise InputError(f"{op.origin} has {op.qualified_name}, for which onnx has a schema already.")
        if _TAKES_INFERENCE:
            schema.set_type_and_shape_inference_function(partial(_infer_node, op, shapes))
        _register(schema)
        if not _entries:
            _hooks.enter_context(_wrapped_entry_points())
        _entries[key] = _RegisteredOp(op, shapes)
        if shapes:
            shapes.users += 1
        if _may_have_undeclared(op):
            _ops_with_undeclared[key] = op


def _register(schema: onnx.defs.OpSchema) -> None:
    """Register a schema without widening its domain's opsets, which `onnx_opset_version()` would show."""
    before = native.schema_version_map().get(schema.domain)
    try:
        onnx.defs.register_schema(schema)
    except onnx.defs.SchemaError as error:
        raise InputError(f"onnx refuses the schema of {schema.name}: {error}.") from None
    finally:
        if before and before != native.schema_version_map()[schema.domain]:
            native.set_domain_to_version(schema.domain, *before)


def _release(key: _Key) -> None:
    """Count one block fewer for an op, and deregister it after the last."""
    with _lock:
        if (entry := _entries.get(key)) is None:
            return
        entry.blocks -= 1
        if entry.blocks:
            return
        del _entries[key]
        _ops_with_undeclared.pop(key, None)
        if not _entries:
            _hooks.close()
        if entry.shapes:
            entry.shapes.release()
        if onnx.defs.has(entry.op.name, entry.op.domain):
            onnx.defs.deregister_schema(entry.op.name, entry.op.since_version, entry.op.domain)


@atexit.register
def _release_all() -> None:
    """Deregister every op at exit.

    A Python inference function that is still registered then hangs or crashes some releases of onnx.
    """
    while _entries:
        _release(next(iter(_entries)))


# Inference for one node


def _infer_node(op: Op, shape_function: _SharedShapeFunctions | None, context: InferenceContext) -> None:
    """Set the types and shapes that are known of a node's outputs.

    An exception raised here ends onnx's whole pass, so a bad node raises only where onnx is strict.
    """
    inputs = [_input_type(op, context, index) for index in range(context.get_num_inputs())]
    if custom_outputs(op, inputs, context.get_num_outputs(), ()) is None:
        if _current_call().strict:
            given = ", ".join(str(tensor.type or "unknown") if tensor else "none" for tensor in inputs)
            raise InferenceError(printable(f"No kernel of {op.qualified_name} takes the inputs ({given})."))
        return
    typed = all(given is None or given.type for given in inputs)
    shaped = _call_shape_function(op, shape_function, context, inputs) if shape_function and typed else ()
    for index, output in enumerate(custom_outputs(op, inputs, context.get_num_outputs(), shaped) or ()):
        if element := ELEMENTS.get(output.type or ""):
            dims = output.shape and [printable(dim) if isinstance(dim, str) else dim for dim in output.shape]
            context.set_output_type(index, onnx.helper.make_tensor_type_proto(element, dims))


def _input_type(op: Op, context: InferenceContext, index: int) -> TensorType | None:
    proto = context.get_input_type(index)
    kind = proto.WhichOneof("value") if proto else None
    if kind is None:
        # onnx shows an input that is left out and one of unknown type alike.
        optional = index < len(op.inputs) and op.inputs[index].option == "optional"
        return None if optional else TensorType(None)
    if kind != "tensor_type":
        return TensorType(kind.removesuffix("_type"))
    tensor = proto.tensor_type
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim
    )
    return TensorType(
        type_string(tensor.elem_type) if tensor.elem_type else None,
        dims if tensor.HasField("shape") else None,
    )


def _call_shape_function(
    op: Op, function: _SharedShapeFunctions, context: InferenceContext, inputs: kernels.Types
) -> Sequence[TensorType]:
    """Return the outputs that the shape function gives. If it fails, warn and return none."""
    try:
        return function(op, inputs, _node_attributes(op, context), context.get_num_outputs())
    except Error as error:  # ORT goes on without the shapes too
        # An input of unknown rank is shown as a scalar, which a sound function may refuse.
        if all(given is None or given.shape is not None for given in inputs):
            warnings.warn(printable(f"No shapes for {op.qualified_name}: {error.cause}"), stacklevel=1)
        return ()


def _node_attributes(op: Op, context: InferenceContext) -> dict[str, Value]:
    """Collect the node's attributes. onnx hands them over only by name."""
    names = {attribute.name for attribute in op.attributes if is_text(attribute.name)}
    values = {}
    for name in sorted(names | _current_call().undeclared.get((op.domain, op.name), set())):
        proto = context.get_attribute(name) or context.get_attribute(_HIDDEN + name)
        if proto and (value := _attribute_value(proto)) is not None:
            values[name] = value
    return values


def _attribute_value(proto: onnx.AttributeProto) -> Value | None:
    """Convert an attribute. Returns None for a kind that a shape function cannot read."""
    kind = onnx.AttributeProto.AttributeType.Name(proto.type).lower()
    if proto.ref_attr_name or kind.removesuffix("s") not in ("int", "float", "string"):
        return None
    return to_value(onnx.helper.get_attribute_value(proto), kind)


# Undeclared attributes
#
# A schema made in Python cannot allow attributes that it does not declare. So onnx's native entry points are
# wrapped, and its checker gets a copy of the model in which those attributes have names that it skips. The
# wrappers also tell `_infer_node` what its context does not: those names, and whether the call is strict.


@dataclass(frozen=True)
class _OnnxCall:
    """The call into onnx that is under way."""

    strict: bool = False
    undeclared: dict[_Key, set[str]] = field(default_factory=dict)


_call: ContextVar[_OnnxCall | None] = ContextVar("call", default=None)

# The message that each entry point takes first, serialized or as a path.
_CHECKS = {
    "check_model": onnx.ModelProto,
    "check_model_path": onnx.ModelProto,
    "check_graph": onnx.GraphProto,
    "check_function": onnx.FunctionProto,
    "check_node": onnx.NodeProto,
    "check_attribute": onnx.AttributeProto,
}
# The same, and which of its other arguments is `strict_mode`. None: it is always strict.
_INFERENCES = {
    "infer_shapes": (onnx.ModelProto, 1),
    "infer_shapes_path": (onnx.ModelProto, 2),
    "infer_function_output_types": (onnx.FunctionProto, None),
}


def _current_call() -> _OnnxCall:
    return _call.get() or _OnnxCall()


def _may_have_undeclared(op: Op) -> bool:
    """Whether a valid node may have an attribute that the op's schema would refuse."""
    return not op.attributes_complete or any(a.other_types or not is_declared(a) for a in op.attributes)


@contextmanager
def _wrapped_entry_points() -> Iterator[None]:
    """Wrap the native functions of onnx's checker and inference, for the block."""
    wrappers: list[tuple[object, str, Callable[..., object]]] = [
        *((checker, name, partial(_check, kind, checker.check_model)) for name, kind in _CHECKS.items()),
        *((shape_inference, name, partial(_infer, *how)) for name, how in _INFERENCES.items()),
    ]
    originals = [getattr(module, name) for module, name, _ in wrappers]
    try:
        for (module, name, wrapper), original in zip(wrappers, originals, strict=True):
            setattr(module, name, partial(wrapper, original))
        yield
    finally:
        for (module, name, _), original in zip(wrappers, originals, strict=True):
            setattr(module, name, original)


def _check(
    kind: _Proto,
    check_model: Callable[..., None],
    original: Callable[..., None],
    given: bytes | str,
    *options: object,
) -> None:
    """Run a check of onnx on a copy in which the undeclared attributes are hidden."""
    proto, undeclared = _find_undeclared(_ops_with_undeclared, kind, given)
    call = _OnnxCall(True, _names_by_op(undeclared))
    if not undeclared:
        _during(call, original, given, *options)
        return
    for _, attribute in undeclared:
        attribute.name = _HIDDEN + attribute.name
    if isinstance(given, str):
        _detach(proto, os.path.dirname(given), look=all(options[3:4]))
        original = check_model
    _during(call, original, proto.SerializeToString(), *options)


def _infer(
    kind: _Proto, strict_at: int | None, original: Callable[..., object], given: bytes | str, *options: object
) -> object:
    """Run onnx's inference, and let `_infer_node` know the undeclared attributes and the strictness."""
    shaped = {key: op for key, op in list(_ops_with_undeclared.items()) if op.has_shape_function}
    call = _OnnxCall(
        strict_at is None or bool(options[strict_at]), _names_by_op(_find_undeclared(shaped, kind, given)[1])
    )
    return _during(call, original, given, *options)


def _during(call: _OnnxCall, function: Callable[..., object], *arguments: object) -> object:
    token = _call.set(call)
    try:
        return function(*arguments)
    finally:
        _call.reset(token)


def _find_undeclared(
    ops: Mapping[_Key, Op], kind: _Proto, given: bytes | str
) -> tuple[_Proto, list[tuple[_Key, onnx.AttributeProto]]]:
    """Parse `given`, and find the attributes that their op may read although its schema refuses them."""
    if not ops:
        return None, []
    try:
        proto = kind.FromString(Path(given).read_bytes() if isinstance(given, str) else given)
    except (OSError, DecodeError):  # onnx has its own words for these
        return None, []
    return proto, [
        (key, attribute)
        for node in _within(proto, onnx.NodeProto)
        if (op := ops.get(key := (node.domain, node.op_type)))
        for attribute in node.attribute
        if _is_tolerated(op, attribute)
    ]


def _is_tolerated(op: Op, attribute: onnx.AttributeProto) -> bool:
    if not attribute.name or not isinstance(attribute.name, str):
        return False
    if (known := op.attributes.get(attribute.name)) is None:
        return not op.attributes_complete
    kind = onnx.AttributeProto.AttributeType.Name(attribute.type).lower()
    return not is_declared(known) or kind in known.other_types


def _names_by_op(undeclared: list[tuple[_Key, onnx.AttributeProto]]) -> dict[_Key, set[str]]:
    names: dict[_Key, set[str]] = {}
    for key, attribute in undeclared:
        names.setdefault(key, set()).add(attribute.name)
    return names


def _within(root: _Proto, kind: _Proto) -> Iterator[_Proto]:
    """Yield the messages of one kind, at any depth."""
    pending = [root]
    while pending:
        message = pending.pop()
        if isinstance(message, kind):
            yield message
        if not isinstance(message, onnx.TensorProto | onnx.ValueInfoProto):
            for descriptor, value in message.ListFields():
                if descriptor.message_type:
                    pending += [value] if isinstance(value, Message) else value


def _detach(model: onnx.ModelProto, folder: str, *, look: bool) -> None:
    """Check a model's external data against `folder`, and mark it as held elsewhere.

    onnx cannot check it for the copy in memory, which has no folder.
    """
    for tensor in _within(model, onnx.TensorProto):
        for entry in tensor.external_data:
            if entry.key == "location" and tensor.data_location == tensor.EXTERNAL:
                if look:
                    sample = onnx.TensorProto(name=tensor.name, external_data=[entry])
                    sample.external_data.add(key="length", value=str(int(0 not in tensor.dims)))
                    onnx.external_data_helper.load_external_data_for_tensor(sample, folder)
                entry.value = "#"
