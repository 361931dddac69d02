"""Generating arrays, comparing them, and showing them in words or as Python code.

The values of a generated array repeat after a few elements, so that a script can quote them in one line.
"""

from __future__ import annotations

import functools
import math
import random
import string
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from ortintrospect._process import Array, Outputs
from ortintrospect._util import NUMPY_DTYPES, element_name, encode
from ortintrospect.values import Tensor, numpy_element, show_value

Shape = tuple[int, ...]

DTYPES = NUMPY_DTYPES  # those of which arrays are made up
LONGEST = 4_000  # characters of one value in code. A longer one is left for the reader to fill in.
_PERIOD = 13  # the number of values after which a generated array repeats
_SHOWN_VALUES = 4
# Sums in another order differ by about this much of the largest value, by the size of a float.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}


class Style(Enum):
    """The values with which a generated array is filled."""

    TYPICAL = auto()  # fractions, integers up to 2, words
    WIDE = auto()  # floats of both signs up to 8, integers up to 100
    ONES = auto()
    ZEROS = auto()
    RISING = auto()


def can_feed(type_name: str) -> bool:
    """Whether numpy itself has the type, so that arrays of it can be generated."""
    return element_name(type_name) in DTYPES


def type_of(array: Array) -> str:
    """Return the array's ONNX type, like `tensor(float)`."""
    return _type_name(array.dtype)


@functools.cache
def _type_name(dtype: np.dtype[np.generic]) -> str:
    return f"tensor({numpy_element(dtype)})"


def make_array(type_name: str, shape: Shape, style: Style, rng: random.Random) -> Array:
    """Generate an array of a type for which `can_feed` holds."""
    dtype = np.dtype(DTYPES[element_name(type_name)])
    values: Sequence[object]
    if style not in (Style.TYPICAL, Style.WIDE):
        numbers = range(_PERIOD) if style is Style.RISING else [int(style is Style.ONES)]
        values = [str(number) for number in numbers] if dtype.kind == "O" else numbers
    elif dtype.kind == "O":
        values = [_words(rng, 1 + index % 3) for index in range(_PERIOD)]
    elif dtype.kind == "f":
        steps = range(8, 64) if style is Style.TYPICAL else range(-512, 512, 8)
        values = [step / 64 for step in rng.sample(steps, _PERIOD)]
    elif style is Style.TYPICAL or dtype.kind == "b":
        values = rng.sample([1, 0, 2] * 5, _PERIOD)
    else:
        values = rng.choices(range(rng.choice((10, 30, 100))), k=_PERIOD)
    return tiled(values, dtype, shape)


def tiled(values: Sequence[object], dtype: np.dtype[np.generic], shape: Shape) -> Array:
    """Fill an array by repeating `values`. An integer that does not fit the type wraps around."""
    period = np.array(values, object) if dtype.kind == "O" else np.array(values).astype(dtype)
    return resized(period, shape)


def resized(array: Array, shape: Shape) -> Array:
    """Repeat or cut the array's values to fill another shape."""
    values = array.reshape(-1)
    if not values.size:
        values = np.array(["a" if array.dtype.kind == "O" else 1], array.dtype)
    size = math.prod(shape)
    return np.tile(values, size // values.size + 1)[:size].reshape(shape)


def _words(rng: random.Random, number: int) -> str:
    return " ".join("".join(rng.choices(string.ascii_letters, k=3)) for _ in range(number))


def array_from_tensor(tensor: Tensor) -> Array:
    if tensor.element == "string":
        return np.array(tensor.strings, object).reshape(tensor.shape)
    return np.frombuffer(tensor.data, DTYPES[tensor.element]).reshape(tensor.shape)


def first_difference(one: Outputs | None, other: Outputs | None) -> int | None:
    """Return the index of the first output that differs by more than rounding, or None.

    Outputs that were too large to fetch count as equal.
    """
    pairs = zip(one or (), other or (), strict=False)
    return next((index for index, pair in enumerate(pairs) if not _is_close(*pair)), None)


def _is_close(one: Array | None, other: Array | None) -> bool:
    if one is None or other is None:
        return one is other
    if one.shape != other.shape:
        return False
    if one.dtype.kind == "O":
        return bool(np.array_equal(one, other))
    if one.tobytes() == other.tobytes():
        return True
    if one.dtype.kind != "f":
        return False
    with np.errstate(all="ignore"):
        wide, other_wide = one.astype(np.float64), other.astype(np.float64)
        largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
        return np.allclose(wide, other_wide, 0, _TOLERANCES[one.itemsize] * largest, equal_nan=True)


def describe_array(array: Array) -> str:
    """Give the type and shape in words, and the first values unless they are ordinary fractions."""
    text = f"{element_name(type_of(array))}{list(array.shape)}"
    values = array.reshape(-1)[:_PERIOD].tolist()
    if all(isinstance(value, float) and 0 < value <= 1 for value in values):
        return text
    shown = [show_value(value, 12) if isinstance(value, str) else f"{value:.8g}" for value in values]
    more = ", ..." if array.size > _SHOWN_VALUES else ""
    return f"{text} = [{', '.join(shown[:_SHOWN_VALUES])}{more}]"


def literal(value: object) -> str:
    """Write a value as ASCII Python code. A tuple is written as a list."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, str) and any("\ud800" <= char <= "\udfff" for char in value):
        return repr(encode(value))
    return ascii(value)


def array_code(array: Array, name: str) -> str:
    """Write an array as Python code. One that is too long is loaded from a file named after `name`."""
    values = array.reshape(-1)
    periods = (n for n in range(1, min(values.size, 80)) if _repeats(values, n))
    shown = values[: next(periods, LONGEST)].tolist()
    text = f"np.array({literal(tuple(shown))}, {array.dtype.name!r})"
    if len(text) > LONGEST:
        return f"np.load('your_{name}.npy')"
    if len(shown) < array.size:
        return f"np.resize({text}, {array.shape})"
    return text if array.ndim == 1 else f"{text}.reshape({array.shape})"


def _repeats(values: Array, period: int) -> bool:
    return bool(np.array_equal(values[period:], values[:-period], equal_nan=values.dtype.kind == "f"))
