"""A library kept loaded in a worker, to call its shape functions and constructors with real values."""

from __future__ import annotations

import numbers
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ortintrospect._process.worker import Worker
from ortintrospect._scan.conversion import to_given, to_tensor
from ortintrospect._scan.one_library import submit_registration
from ortintrospect._semantics import arity
from ortintrospect._util import elements
from ortintrospect._util.source import Source
from ortintrospect._util.text import count, decode, encode
from ortintrospect.errors import InputError, ShapeInferenceError
from ortintrospect.schema import Op
from ortintrospect.values import Tensor, TensorType, Value, numpy_element, to_value

if TYPE_CHECKING:
    from ortintrospect import _native

Types = Sequence[TensorType | None]  # None: an optional value that is left out
Asked = tuple[tuple[str, str | None], ...]  # names and types; None where only presence was asked


@dataclass(frozen=True)
class Construction:
    outcome: Literal["ok", "refused", "crashed", "unknown"]
    message: str = ""
    asked: Asked = ()
    complete: bool = False  # nothing suggests that the kernel reads more
    looked: bool = True  # at the node; if not, no other node can change the outcome


class LiveLibrary:
    """The worker starts on first use, and again if it dies."""

    def __init__(self, source: Source, timeout: float | None = None) -> None:
        self._source = source
        self._timeout = timeout
        self._worker: Worker | None = None
        self._open = ExitStack()
        self._lock = threading.Lock()

    def infer_shapes(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None = None
    ) -> tuple[TensorType, ...]:
        """What the shape function sets, for each output. What it leaves alone is None."""
        outcome, message, _, _, found, _ = self._shape_function(op, inputs, attributes, outputs)
        if outcome != "ok":
            error = ShapeInferenceError(
                f"The shape function of {op.qualified_name} failed: {message}",
                "Check the inputs' number, types and ranks, and the attributes.",
            )
            error.fatal = outcome != "refused"
            raise error
        return tuple(TensorType(None) if each is None else _from_native(*each) for each in found)

    def shape_function_asks(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None = None
    ) -> Asked:
        return _asked(self._shape_function(op, inputs, attributes, outputs)[2])

    def construct(
        self,
        op: Op,
        kernel_index: int,
        attributes: Mapping[str, Value],
        inputs: Types | None = None,
        outputs: Types | None = None,
        constants: Mapping[int, Tensor] = {},
    ) -> Construction:
        """Without `inputs` or `outputs`, the node has made-up ones."""
        sides = [None if side is None else [*map(_to_native, side)] for side in (inputs, outputs)]
        tensors = {index: to_tensor(tensor) for index, tensor in constants.items()}
        result = self._attempt(op, kernel_index, False, attributes, (*sides, tensors))
        if result is None:
            return Construction("unknown", "the kernel has no constructor")
        outcome, message, asks, blind_spot, _, looked = result
        if outcome == "null" or (outcome != "ok" and "does not implement" in (blind_spot or "")):
            return Construction("unknown", blind_spot or message, _asked(asks))
        verdict: Any = "refused" if outcome == "threw" else outcome
        return Construction(verdict, message, _asked(asks), outcome == "ok" and blind_spot is None, looked)

    def _shape_function(
        self, op: Op, inputs: Types, attributes: Mapping[str, Value], outputs: int | None
    ) -> Any:
        wiring: object = [*map(_to_native, inputs)], None if outputs is None else [None] * outputs, {}
        if (result := self._attempt(op, 0, True, attributes, wiring)) is None:
            raise _no_function(op)
        return result

    def _attempt(
        self, op: Op, place: int, is_shape_function: bool, attributes: Mapping[str, Value], wiring: object
    ) -> Any:
        values = {name: to_given(value) for name, value in attributes.items()}
        with self._lock:
            if self._worker is None or not self._worker.alive:
                self.close()
                path = self._open.enter_context(self._source.on_disk())
                worker = self._open.enter_context(Worker(op.origin, self._timeout))
                submit_registration(worker, self._source, path)
                worker.result()
                self._worker = worker
            return self._worker.call(
                "ortintrospect._worker.search.real_nodes:attempt",
                *((op.domain, op.name), place, is_shape_function, values, wiring, self._worker.timeout / 4),
            )

    def close(self) -> None:
        self._worker = None
        self._open.close()

    def __enter__(self) -> LiveLibrary:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def infer_shapes(
    op: Op, inputs: Sequence[object], attributes: Mapping[str, object]
) -> tuple[TensorType, ...]:
    """`Op.infer_shapes`. Where the function sets no type, an output has the one that its kernels agree on."""
    if not op.has_shape_function and op.source is not None:
        raise _no_function(op)
    if op.source is None:
        raise ShapeInferenceError(
            f"{op.qualified_name} is built in or comes from a manifest, so its code is not at hand.",
            "Scan the library itself. For a built-in op, use onnx.shape_inference.",
        )
    if not isinstance(inputs, list | tuple) or not arity.takes_inputs(op, inputs):
        given = count(len(inputs), "input") if isinstance(inputs, list | tuple) else "no list of inputs"
        raise InputError(f"{op.qualified_name}{op.signature} got {given}.", 'Give one per input: [["n", 3]].')
    types = [_input(op, index, given) for index, given in enumerate(inputs)]
    known = {attribute.name: attribute.type for attribute in op.attributes}
    values = {name: to_value(value, known.get(name)) for name, value in attributes.items()}
    with LiveLibrary(op.source) as live:
        found = live.infer_shapes(op, types, values)
    declared = [arity.at(op.outputs, index).types for index in range(len(found))]
    return tuple(
        TensorType(
            each.type or (types_[0] if len(types_) == 1 and types_ != (elements.ANY,) else None), each.shape
        )
        for each, types_ in zip(found, declared, strict=True)
    )


def _no_function(op: Op) -> ShapeInferenceError:
    return ShapeInferenceError(
        f"{op.qualified_name} has no shape function.", "Check `op.has_shape_function` first."
    )


def _input(op: Op, index: int, given: Any) -> TensorType | None:
    if given is None:
        return None
    element = None
    if isinstance(given, TensorType):
        element, given = given.type, given.shape
    elif hasattr(given, "dtype") and hasattr(given, "shape"):
        element, given = numpy_element(given.dtype), given.shape
    elif isinstance(given, list | tuple) and len(given) == 2 and isinstance(given[1], list | tuple):
        element, given = given
    element = element or arity.at(op.inputs, index).types[0].replace(elements.ANY, "float")
    name = elements.element_name(str(element))
    is_shape = isinstance(given, list | tuple) and all(
        isinstance(d, numbers.Integral | str | None) for d in given
    )
    if not is_shape or name not in elements.C_NUMBERS:
        raise InputError(
            f"Input {index} is not a shape, or not of an ONNX type: {element}, {given!r:.60}.",
            'Give a shape like ["n", 3], a pair like ("int64", [2]), a numpy array, or None.',
        )
    return TensorType(
        f"tensor({name})", tuple(int(d) if isinstance(d, numbers.Integral) else d for d in given)
    )


def _to_native(tensor: TensorType | None) -> _native.Type:
    if tensor is None:
        return None
    element = elements.C_NUMBERS.get(elements.element_name(tensor.type or ""), 0)
    if tensor.shape is None:
        return element, None, ()
    dims = [dim if isinstance(dim, int) else -1 for dim in tensor.shape]
    return element, dims, [encode(dim) if isinstance(dim, str) else b"" for dim in tensor.shape]


def _from_native(element: int, dims: list[int], symbols: list[bytes]) -> TensorType:
    shape = tuple(
        decode(symbol) if symbol else dim if dim >= 0 else None
        for dim, symbol in zip(dims, symbols + [b""] * len(dims), strict=False)
    )
    return TensorType(elements.type_string(element, elements.C_NAMES) if element else None, shape)


def _asked(asks: Mapping[str, tuple[str, ...]]) -> Asked:
    return tuple((name, kind) for name, kinds in asks.items() for kind in kinds or (None,))
