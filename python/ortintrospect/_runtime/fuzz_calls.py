"""The calls that the fuzzer makes: varying them, and describing them without private values."""

import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ortintrospect._fuzz import PrivateValues
from ortintrospect._process import Array
from ortintrospect._runtime import arrays
from ortintrospect._runtime.arrays import Shape
from ortintrospect._runtime.calls import INFERRED, OpCall
from ortintrospect._semantics import arity, kernels
from ortintrospect._util import ANY, HIDDEN, element_name, some
from ortintrospect.schema import Kernel, Op
from ortintrospect.values import TensorType, Value, show_value


@dataclass(frozen=True, eq=False)
class Call(OpCall):
    """A call that the fuzzer can vary, compare and describe."""

    may_be_slow: bool = False  # It has large sizes or numbers, so a timeout proves nothing.
    private: PrivateValues = field(default_factory=PrivateValues)  # what it may have of the user's examples

    @property
    def shapes(self) -> tuple[Shape | None, ...]:
        return tuple(None if array is None else array.shape for array in self.inputs)

    @property
    def size(self) -> int:
        return sum(array.size for _, array in self.given())

    @property
    def has_strings(self) -> bool:
        return any(array.dtype.kind == "O" for _, array in self.given())

    @property
    def made(self) -> list[int]:
        """The indices of the outputs that a run returns."""
        return [index for index, kind in enumerate(self.outputs) if kind is not None]

    @cached_property
    def key(self) -> object:
        """Equal for equal calls."""
        values = tuple(
            (array.dtype, tuple(array.flat) if array.dtype.kind == "O" else hash(array.tobytes()))
            for _, array in self.given()
        )
        return self.shapes, values, self.outputs, tuple(self.attributes.items()), self.constants

    def with_inputs(self, changes: Mapping[int, Array | None]) -> "Call":
        return replace(self, inputs=tuple(changes.get(i, array) for i, array in enumerate(self.inputs)))

    def with_shapes(self, shapes: Mapping[int, Shape]) -> "Call":
        changes = {i: arrays.resized(array, shapes[i]) for i, array in self.given() if i in shapes}
        return self.with_inputs(changes)

    def with_attribute(self, name: str, value: Value) -> "Call":
        return replace(self, attributes={**self.attributes, name: value})

    @cached_property
    def reaches_kernel(self) -> bool:
        """Whether ORT would choose this overload for the node."""
        if not (arity.takes_inputs(self.op, self.inputs) and arity.fits(self.op.outputs, len(self.outputs))):
            return False
        chosen = kernels.choose(self.op, [self.kernel.provider], self.input_types(), self.output_types())
        return chosen is self.kernel and bool(self.made)

    def private_attribute(self, name: str) -> str | None:
        """Give the code by which a script gets the attribute, if its value is from an example."""
        return self.private.attribute_code(self.op, self.kernel, name, self.attributes[name])

    @property
    def is_private(self) -> bool:
        """Whether it has a value from an example."""
        has_tensor = any(self.private.tensor_code(array, "") for _, array in self.given())
        return has_tensor or any(map(self.private_attribute, self.attributes))

    def __str__(self) -> str:
        """Like `(float[2, 3], int64[1] = [-1], mode="max")`, without the values from examples."""
        inputs = ["none" if array is None else self._describe(array) for array in self.inputs]
        attributes = [
            f"{name}={HIDDEN if self.private_attribute(name) else show_value(value, 20)}"
            for name, value in self.attributes.items()
        ]
        return f"({', '.join(filter(None, [some(inputs, 8), some(attributes, 4)]))})"

    def _describe(self, array: Array) -> str:
        if self.private.tensor_code(array, ""):
            return f"{element_name(arrays.type_of(array))}{list(array.shape)}"
        return arrays.describe_array(array)


def usual_outputs(op: Op, kernel: Kernel, inputs: Sequence[Array | None], number: int) -> tuple[str, ...]:
    """The types for a node's outputs, which are left to ORT where it can infer an untyped one."""
    types = [None if array is None else TensorType(arrays.type_of(array)) for array in inputs]
    inferred = kernels.infer_output_types(op, types, number) or [ANY] * number
    declared = [arity.at(kernel.outputs, index) for index in range(number)]
    return tuple(
        INFERRED if kind == ANY and (op.has_shape_function or found != ANY) else kind
        for kind, found in zip(declared, inferred, strict=True)
    )


def with_rank(shape: Shape, rank: int) -> Shape:
    """Leading axes are dropped or added."""
    if rank <= len(shape):
        return shape[len(shape) - rank :]
    return (1,) * (rank - len(shape) - 1) + (2, *shape)


def encoded_files() -> list[Array]:
    """A tiny PNG and a tiny WAV. A vector of bytes is often a file, and no search would hit on one."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    header, rows = struct.pack(">IIBBBBB", 2, 2, 8, 2, 0, 0, 0), bytes(range(7)) * 2
    png = (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )
    samples = bytes(range(16))
    wav = (
        b"WAVEfmt "
        + struct.pack("<IHHIIHH4sI", 16, 1, 1, 16000, 32000, 2, 16, b"data", len(samples))
        + samples
    )
    return [np.frombuffer(file, np.uint8) for file in (png, b"RIFF" + struct.pack("<I", len(wav)) + wav)]
