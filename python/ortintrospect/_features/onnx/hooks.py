"""Lets onnx accept attributes that a custom op's schema does not declare.

A schema made in Python cannot allow them, so the native entry points of the checker are wrapped, and get a
copy of the model in which those attributes have names that the checker skips. The wrappers also tell our
inference function what its context does not: those names, and whether the caller asked to be strict.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped,unused-ignore]
from onnx.onnx_cpp2py_export import checker, shape_inference

from ortintrospect._features.onnx.schema import is_declared
from ortintrospect.schema import Op

HIDDEN = "__undeclared_"  # the checker skips names that start with two underscores

Key = tuple[str, str]  # domain and name
Proto = Any  # one of the protobuf messages of onnx, or its class


@dataclass(frozen=True)
class OnnxCall:
    """The call into onnx that is under way."""

    strict: bool = False
    undeclared: dict[Key, set[str]] = field(default_factory=dict)


_call: ContextVar[OnnxCall | None] = ContextVar("call", default=None)

# What each entry point takes first.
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


def current_call() -> OnnxCall:
    return _call.get() or OnnxCall()


def is_open(op: Op) -> bool:
    """Whether a valid node may have an attribute that the op's schema would refuse."""
    return not op.attributes_complete or any(a.other_types or not is_declared(a) for a in op.attributes)


@contextmanager
def hooked(open_ops: Mapping[Key, Op]) -> Iterator[None]:
    """`open_ops` may change while the block lasts."""
    wrappers: list[tuple[object, str, Callable[..., object]]] = [
        *(
            (checker, name, partial(_check, open_ops, kind, checker.check_model))
            for name, kind in _CHECKS.items()
        ),
        *((shape_inference, name, partial(_infer, open_ops, *how)) for name, how in _INFERENCES.items()),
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
    open_ops: Mapping[Key, Op],
    kind: Proto,
    check_model: Callable[..., None],
    original: Callable[..., None],
    given: bytes | str,
    *options: object,
) -> None:
    proto, undeclared = _undeclared(open_ops, kind, given)
    call = OnnxCall(True, _names(undeclared))
    if not undeclared:
        _during(call, original, given, *options)
        return
    for _, attribute in undeclared:
        attribute.name = HIDDEN + attribute.name
    if isinstance(given, str):
        _detach(proto, os.path.dirname(given), look=all(options[3:4]))
        original = check_model
    _during(call, original, proto.SerializeToString(), *options)


def _infer(
    open_ops: Mapping[Key, Op],
    kind: Proto,
    strict_at: int | None,
    original: Callable[..., object],
    given: bytes | str,
    *options: object,
) -> object:
    shaped = {key: op for key, op in list(open_ops.items()) if op.has_shape_function}
    call = OnnxCall(
        strict_at is None or bool(options[strict_at]), _names(_undeclared(shaped, kind, given)[1])
    )
    return _during(call, original, given, *options)


def _during(call: OnnxCall, function: Callable[..., object], *arguments: object) -> object:
    token = _call.set(call)
    try:
        return function(*arguments)
    finally:
        _call.reset(token)


def _undeclared(
    ops: Mapping[Key, Op], kind: Proto, given: bytes | str
) -> tuple[Proto, list[tuple[Key, onnx.AttributeProto]]]:
    """A parsed copy of `given`, and its attributes that are valid, or may be, against their schema's word."""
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


def _names(undeclared: list[tuple[Key, onnx.AttributeProto]]) -> dict[Key, set[str]]:
    names: dict[Key, set[str]] = {}
    for key, attribute in undeclared:
        names.setdefault(key, set()).add(attribute.name)
    return names


def _within(root: Proto, kind: Proto) -> Iterator[Proto]:
    """The messages of one kind, at any depth."""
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
    """A copy in memory has no folder: check its external data here, and mark it as held elsewhere."""
    for tensor in _within(model, onnx.TensorProto):
        for entry in tensor.external_data:
            if entry.key == "location" and tensor.data_location == tensor.EXTERNAL:
                if look:
                    sample = onnx.TensorProto(name=tensor.name, external_data=[entry])
                    sample.external_data.add(key="length", value=str(int(0 not in tensor.dims)))
                    onnx.external_data_helper.load_external_data_for_tensor(sample, folder)
                entry.value = "#"
