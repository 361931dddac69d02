"""Attribute values and tensor types as plain data, and converting Python and numpy objects to them."""

from __future__ import annotations

import functools
import numbers
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from ortintrospect._util import InputError, decode, elements, printable, shortened

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

ATTRIBUTE_TYPES = ("int", "float", "string", "ints", "floats", "strings", "tensor")
# AttributeProto.AttributeType, in order. The `.ort` format uses the same numbers.
ATTRIBUTE_KINDS = dict(enumerate((
    "undefined", "float", "int", "string", "tensor", "graph", "floats", "ints", "strings", "tensors",
    "graphs", "sparse_tensor", "sparse_tensors", "type_proto", "type_protos",
)))  # fmt: skip

# The element types whose dtypes have other names.
_NUMPY_NAMES = {"float32": "float", "float64": "double", "object": "string"}
_NUMPY_NAMES.update({name: element for element, name in elements.ML_DTYPES.items()})


@dataclass(frozen=True, repr=False)
class Tensor:
    """A constant tensor. `data` is little-endian; a tensor of strings has `strings` instead."""

    element: str
    shape: tuple[int, ...]
    data: bytes = b""
    strings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"tensor({self.element}){list(self.shape)}"

    def __repr__(self) -> str:
        return f"<Tensor {printable(self.element)}{list(self.shape)}>"


@dataclass(frozen=True)
class TensorType:
    """A tensor's type, like `tensor(float)`, and its shape. None is unknown.

    A dimension is a size, a symbolic name, or None.
    """

    type: str | None
    shape: tuple[int | str | None, ...] | None = None

    def __str__(self) -> str:
        dims = ", ".join("?" if dim is None else str(dim) for dim in self.shape or ())
        return printable((self.type or "unknown") + ("" if self.shape is None else f"[{dims}]"))


@dataclass(frozen=True)
class Tolerance:
    """The user's bounds for floats that count as equal. None leaves a bound to the element type."""

    rtol: float | None = None  # a share of the expected element's size
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, bound in vars(self).items():
            is_number = isinstance(bound, numbers.Real) and not isinstance(bound, bool)
            if bound is not None and not (is_number and 0 <= bound < float("inf")):
                raise InputError(f"{name} is {bound!r:.40}.", "Give a number of 0 or more, such as 1e-3.")

    def over(self, other: Tolerance) -> Tolerance:
        """Give these bounds, and the other's where these have none."""
        return Tolerance(
            other.rtol if self.rtol is None else self.rtol, other.atol if self.atol is None else self.atol
        )


Value = int | float | str | tuple[int, ...] | tuple[float, ...] | tuple[str, ...] | Tensor


def type_of(value: Value) -> str:
    """The attribute type that `value` has. An empty list counts as `ints`."""
    if isinstance(value, tuple):
        return type_of(value[0]) + "s" if value else "ints"
    if isinstance(value, Tensor):
        return "tensor"
    if isinstance(value, str):
        return "string"
    return "float" if isinstance(value, float) else "int"


def is_blank(value: object) -> bool:
    """Whether an attribute's value is one that often stands for "not given": zero, empty or negative."""
    return not value or (isinstance(value, int | float) and value < 0)


def float32(number: float) -> float:
    """The nearest float of 32 bits, which is infinite for a number out of range."""
    try:
        nearest: float = struct.unpack("<f", struct.pack("<f", number))[0]
    except OverflowError:
        return number * float("inf")
    return nearest


def short_float(number: float) -> float:
    """The float with the fewest digits that is the same in 32 bits: 0.1, not 0.10000000149."""
    exact = float32(number)
    bits = struct.pack("f", exact)
    for digits in range(1, 10):
        short = float(f"{exact:.{digits}g}")
        if abs(short) < 3.4028235677e38 and struct.pack("f", short) == bits:
            return short
    return exact


def numpy_element(dtype: np.dtype[Any]) -> str:
    """ONNX's name for a numpy dtype."""
    name = "string" if dtype.kind in "SUT" else _name_of(dtype)
    if name not in elements.NUMBERS or dtype.names:  # Before 1.19, onnx marked bfloat16 as a field of uint16.
        raise InputError(f"ONNX has no element type for the dtype {dtype}.", "Convert the array first.")
    return name


@functools.lru_cache  # numpy works out `dtype.name` anew each time, in Python.
def _name_of(dtype: np.dtype[Any]) -> str:
    return _NUMPY_NAMES.get(dtype.name, dtype.name)


def to_value(given: object, wanted: str | None = None) -> Value:
    """Make an attribute's value from a number, text, bytes, a list or a numpy array.

    `wanted`, the attribute's type where it is known, lets 1 serve as a float and an array as a list.
    """
    if isinstance(given, Tensor | str):
        return given
    if isinstance(given, bytes):
        return decode(given)
    if isinstance(given, numbers.Integral) and wanted not in ("float", "floats"):
        if not -(2**63) <= int(given) < 2**63:
            raise InputError(f"{given} does not fit an int attribute.", "Give a signed 64-bit number.")
        return int(given)
    if isinstance(given, numbers.Real):
        return short_float(_double(given))
    if hasattr(given, "dtype") and hasattr(given, "tolist"):
        from ortintrospect._util import refuse_masked  # It imports numpy.

        refuse_masked(given)
        is_tensor = wanted == "tensor" or (wanted is None and getattr(given, "ndim", 0) > 0)
        return to_tensor(cast("NDArray[Any]", given)) if is_tensor else to_value(given.tolist(), wanted)
    if isinstance(given, Sequence) and (items := _uniform([to_value(x, wanted) for x in given])) is not None:
        return items
    raise InputError(
        f"{given!r:.80} cannot be an attribute's value.",
        "Give a number, a string, a flat list of either, or a numpy array.",
    )


def _double(number: numbers.Real) -> float:
    try:
        return float(number)
    except OverflowError:
        raise InputError("A number is too large for a float attribute.", "Give one below 3.4e38.") from None


def _uniform(values: Iterable[Any]) -> Value | None:
    """Make a list attribute's value. Returns None unless the items are all numbers or all strings."""
    items = tuple(values)
    kinds = {type(item) for item in items}
    if kinds == {int, float}:
        return tuple(short_float(item) for item in items)
    return items if len(kinds) <= 1 and kinds <= {int, float, str} else None


def to_tensor(array: NDArray[Any]) -> Tensor:
    """Copy a numpy array into a `Tensor`."""
    from ortintrospect._util import pack_elements  # It imports numpy.

    element, shape = numpy_element(array.dtype), tuple(array.shape)
    if element == "string":
        return Tensor(element, shape, strings=tuple(map(_string, array.flat)))
    return Tensor(element, shape, pack_elements(array, element).tobytes())


def _string(item: object) -> str:
    if not isinstance(item, str | bytes):
        remedy = "Give only strings, or an array with a numeric dtype."
        raise InputError(f"An array of objects holds {item!r:.40}, which is no string.", remedy)
    return decode(item) if isinstance(item, bytes) else str(item)


def show_value(value: Value, most: int = 60) -> str:
    """Show a value on one line, cut to about `most` characters."""
    if isinstance(value, tuple):
        shown = "[" + ", ".join(show_value(item, most) for item in value[:most]) + "]"
    else:
        shown = f'"{printable(value[:most])}"' if isinstance(value, str) else str(value)
    return shortened(shown, most)
