"""Arrays for ONNX Runtime: generating, comparing and showing them, and making them from a user's input."""

from __future__ import annotations

import functools
import math
import random
import string
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortintrospect._process import Array, Outputs
from ortintrospect._util import (
    NUMPY_DTYPES,
    dtype_of,
    element_name,
    elements,
    encode,
    has_dtype,
    in_native_order,
    is_utf8,
    refuse_masked,
    unpack_elements,
)
from ortintrospect.errors import InputError
from ortintrospect.values import Tensor, numpy_element, show_value

Shape = tuple[int, ...]

LONGEST = 4_000  # characters of one value in code. A longer one is left for the reader to fill in.
_PERIOD = 13  # the number of values after which a generated array repeats
_MOST_AXES = 64  # numpy's limit. It ends the walk of a list that holds itself.
_SHOWN_VALUES = 4
# Sums in another order differ by about this much of the largest value, by the size of a float.
_TOLERANCES = {1: 0.25, 2: 1e-2, 4: 1e-4, 8: 1e-9}
_SHORT_SUM, _MOST_TOLERANCE = 1_000, 0.25  # The tolerance grows in step with a longer one, up to this.


def can_feed(type_name: str) -> bool:
    """Whether numpy or ml_dtypes has the type, so that arrays of it can be generated."""
    return has_dtype(element_name(type_name))


def is_numpy_type(type_name: str) -> bool:
    """Whether numpy itself has the type."""
    return element_name(type_name) in NUMPY_DTYPES


def kind_of(array: Array) -> str:
    """Give `array.dtype.kind`, but "f" or "i" for a type of ml_dtypes, to most of which numpy gives "V"."""
    return _kind_of(array.dtype)


@functools.cache
def _kind_of(dtype: np.dtype[np.generic]) -> str:
    if (element := numpy_element(dtype)) not in elements.ML_DTYPES:
        return dtype.kind
    return "f" if elements.is_float(element) else "i"


def type_of(array: Array) -> str:
    """Return the array's ONNX type, like `tensor(float)`."""
    return _type_name(array.dtype)


@functools.cache
def _type_name(dtype: np.dtype[np.generic]) -> str:
    return f"tensor({numpy_element(dtype)})"


def array_from_tensor(tensor: Tensor) -> Array:
    if tensor.element == "string":
        return np.array(tensor.strings, object).reshape(tensor.shape)
    bits = unpack_elements(np.frombuffer(tensor.data, np.uint8), tensor.element, tensor.shape)
    return bits.view(dtype_of(tensor.element))


# Generating arrays. Their values repeat after a few elements, so that a script can quote them in one line.


class Style(Enum):
    """The values with which a generated array is filled."""

    TYPICAL = auto()  # fractions, integers up to 2, words
    WIDE = auto()  # floats of both signs up to 8, integers up to 100
    ONES = auto()
    ZEROS = auto()
    RISING = auto()


class SplitRandom(random.Random):
    """A source of choices that leaves the floats and the strings of an array to a second one.

    Those can then change while the shapes and the integers, on which a kernel's path mostly depends, stay.
    """

    contents: random.Random


def make_array(type_name: str, shape: Shape, style: Style, rng: random.Random) -> Array:
    """Generate an array of a type for which `can_feed` holds."""
    dtype = dtype_of(element_name(type_name))
    values: Sequence[object]
    if isinstance(rng, SplitRandom) and _kind_of(dtype) in "fO":
        rng = rng.contents
    if style not in (Style.TYPICAL, Style.WIDE):
        numbers = range(_PERIOD) if style is Style.RISING else [int(style is Style.ONES)]
        values = [str(number) for number in numbers] if dtype.kind == "O" else numbers
    elif dtype.kind == "O":
        values = [_words(rng, 1 + index % 3) for index in range(_PERIOD)]
    elif _kind_of(dtype) == "f":
        steps = range(8, 64) if style is Style.TYPICAL else range(-512, 512, 8)
        values = [step / 64 for step in rng.sample(steps, _PERIOD)]
    elif style is Style.TYPICAL or dtype.kind == "b":
        values = rng.sample([1, 0, 2] * 5, _PERIOD)
    else:
        values = rng.choices(range(rng.choice((10, 30, 100))), k=_PERIOD)
    return tiled(values, dtype, shape)


def tiled(values: Sequence[object], dtype: np.dtype[np.generic], shape: Shape) -> Array:
    """Fill an array by repeating `values`. An integer that does not fit the type wraps around."""
    with np.errstate(all="ignore"):  # A float of 8 bits may have no NaN, and no room for the number.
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


# Comparing and showing arrays


def first_difference(one: Outputs | None, other: Outputs | None, terms: int = 0) -> int | None:
    """Return the index of the first output that differs by more than rounding, or None.

    `terms` is how many values a sum may have, for a long one gathers more rounding.
    Outputs that were too large to fetch count as equal.
    """
    pairs = zip(one or (), other or (), strict=False)
    return next((index for index, pair in enumerate(pairs) if not _is_close(*pair, terms)), None)


def _is_close(one: Array | None, other: Array | None, terms: int) -> bool:
    if one is None or other is None:
        return one is other
    if one.shape != other.shape:
        return False
    if one.dtype.kind == "O":
        return bool(np.array_equal(one, other))
    if one.tobytes() == other.tobytes():
        return True
    if kind_of(one) != "f":
        return False
    with np.errstate(all="ignore"):
        wide, other_wide = one.astype(np.float64), other.astype(np.float64)
        largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
        tolerance = _TOLERANCES[one.itemsize] * max(1, terms / _SHORT_SUM)
        return np.allclose(wide, other_wide, 0, min(tolerance, _MOST_TOLERANCE) * largest, equal_nan=True)


def not_finite(array: Array, type_name: str | None) -> tuple[int, int]:
    """Count the NaNs and the infinities. For a type that numpy lacks, the array may hold only the bits."""
    element = element_name(type_name or "")
    if element in elements.ML_DTYPES and array.dtype.kind == "u":
        array = array.view(dtype_of(element))
    if array.dtype.kind not in "fV":  # Most types of ml_dtypes are of the second kind.
        return 0, 0
    return int(np.count_nonzero(np.isnan(array))), int(np.count_nonzero(np.isinf(array)))


def describe_form(array: Array) -> str:
    """Give an array's type and shape without its values, like `float[2, 3]`."""
    return f"{element_name(type_of(array))}{list(array.shape)}"


def describe_array(array: Array) -> str:
    """Give the type and shape in words, and the first values unless they are ordinary fractions."""
    text = describe_form(array)
    values = array.reshape(-1)[:_PERIOD].tolist()
    if all(isinstance(value, float) and 0 < value <= 1 for value in values):
        return text
    digits = ".8g" if kind_of(array) in "fc" else "d"
    shown = [show_value(value, 12) if isinstance(value, str) else format(value, digits) for value in values]
    more = ", ..." if array.size > _SHOWN_VALUES else ""
    return f"{text} = [{', '.join(shown[:_SHOWN_VALUES])}{more}]"


def literal(value: object) -> str:
    """Write a value as ASCII Python code. A tuple is written as a list."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, str) and not is_utf8(value):
        return repr(encode(value))
    return ascii(value)


def array_code(array: Array, name: str, longest: int = LONGEST) -> str:
    """Write an array as Python code. One that is too long is loaded from a file named after `name`."""
    values = array.reshape(-1)
    periods = (n for n in range(1, min(values.size, 80)) if _repeats(values, n))
    shown = values[: next(periods, longest)].tolist()
    dtype = f"S{array.itemsize}" if array.dtype.kind == "S" else array.dtype.name
    text = f"np.array({literal(tuple(shown))}, {dtype!r})"
    if len(text) > longest:
        return f"np.load('your_{name}.npy')"
    if len(shown) < array.size:
        return f"np.resize({text}, {array.shape})"
    return text if array.ndim == 1 else f"{text}.reshape({array.shape})"


def _repeats(values: Array, period: int) -> bool:
    return bool(np.array_equal(values[period:], values[:-period], equal_nan=kind_of(values) == "f"))


# Converting a user's input, without silently changing a value. An array keeps its type. Plain numbers take
# the type that is asked for, where that holds them: an integer exactly, and a float to the type's precision.


class Numbers(NamedTuple):
    """A plain number, or nested lists of them, with all their digits and no type yet."""

    values: NDArray[Any]  # flat: integers, doubles, or Python's ints and floats where neither type holds all
    guess: Array  # what numpy makes of them, which may have lost digits
    has_floats: bool

    def rounding_in(self, array: Array) -> float:
        """Return the largest difference between these values and an array that was made of them."""
        with np.errstate(invalid="ignore"):
            differences = np.abs(self.values.astype(np.float64) - array.ravel().astype(np.float64))
        return float(np.nan_to_num(differences).max(initial=0))


def to_array(given: object, type_name: str | None) -> Array:
    """Convert an input to an array. Plain numbers take `type_name`."""
    return convert_input(read_input(given), type_name)


def read_input(given: object) -> Array | Numbers:
    """Read an input as an array that ORT can take, or as `Numbers` if it has no type of its own."""
    leaf_types = _leaf_types(given)
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"An input is no array: {error}", "Give lists of equal lengths.") from None
    if not hasattr(given, "dtype") and (numbers := _as_numbers(given, array, leaf_types)):
        return numbers
    if array.dtype.kind in "SUOT":  # ORT would end fixed-width text at the wrong place
        items = np.asarray(given, object).flat  # `array` has made text of numbers, and lost trailing NULs.
        return np.array([_text(item) for item in items], object).reshape(array.shape)
    return in_native_order(array)  # ORT would not swap its bytes.


def convert_input(given: Array | Numbers, type_name: str | None) -> Array:
    """Give plain numbers a type. Raises `InputError` if it does not hold them.

    If `type_name` is of the wrong kind, such as int32 for 0.5, they get the type that numpy would choose.
    """
    if not isinstance(given, Numbers):
        return given
    element = element_name(type_name or "")
    if element not in NUMPY_DTYPES and element not in elements.ML_DTYPES:
        return _in_usual_type(given)
    if not given.values.size:
        return np.empty(given.guess.shape, dtype_of(element))
    if element == "string" or (not elements.is_float(element) and _has_fractions(given)):
        return _in_usual_type(given)
    return _in_type(given, element)


def _leaf_types(given: object) -> set[type]:
    """Collect the item types of nested lists. Raises for a masked array, whose mask numpy would drop."""
    found: set[type] = set()
    level = [given]
    for _ in range(_MOST_AXES):
        if (types := set(map(type, level))) <= {int, float, str}:
            return found | types
        items, level = level, []
        for item in items:
            refuse_masked(item)
            if isinstance(item, Sequence) and not isinstance(item, str | bytes | memoryview):
                level += item
            else:
                found.add(item.dtype.type if isinstance(item, np.ndarray) else type(item))
    return found


def _as_numbers(given: object, guess: Array, leaf_types: set[type]) -> Numbers | None:
    """Collect the exact values of the input. Returns None if it holds anything but real numbers."""
    if guess.dtype.kind in "biu":
        return Numbers(guess.ravel(), guess, has_floats=False)
    if all(issubclass(each, float | np.floating) for each in leaf_types) and guess.dtype.kind == "f":
        return Numbers(guess.ravel().astype(np.float64), guess, has_floats=True)
    if guess.dtype.kind not in "fVO":
        return None
    values = np.array(given, object).ravel()
    if not leaf_types <= {int, float}:
        values[:] = [_python_number(item) for item in values]
    types = set(map(type, values))
    if not all(issubclass(each, int | float) for each in types):
        return None
    return Numbers(values, guess, has_floats=any(issubclass(each, float) for each in types))


def _python_number(item: object) -> object:
    """Convert a scalar of numpy or ml_dtypes to an int or a float. Anything else is returned as it is."""
    if isinstance(item, np.floating):  # `item` would keep a long double as it is.
        return float(item)
    return item.item() if isinstance(item, np.generic | np.ndarray) else item


def _has_fractions(given: Numbers) -> bool:
    return given.has_floats and any(
        isinstance(value, float) and not value.is_integer() for value in given.values.tolist()
    )


def _in_usual_type(given: Numbers) -> Array:
    """Use the type that numpy would choose, but keep large integers as integers."""
    guessed = given.guess.dtype
    if guessed.kind in "biu" or not given.values.size:
        return given.guess
    if guessed in (np.float64, object) and not given.has_floats:
        needs_top_bit = given.values.min() >= 0 and given.values.max() >= 2**63
        return _in_type(given, "uint64" if needs_top_bit else "int64")
    return _in_type(given, "double" if guessed.kind == "O" else numpy_element(guessed))


def _in_type(given: Numbers, element: str) -> Array:
    """Cast the numbers, or raise an `InputError` that names the first that does not fit."""
    cast = _to_floats if elements.is_float(element) else _to_integers
    dtype = dtype_of(element)
    if (array := cast(given.values, dtype)) is not None:
        return array.reshape(given.guess.shape)
    suspects = given.values
    while len(suspects) > 1:  # Bisect, to name the first that does not fit.
        first, second = np.array_split(suspects, 2)
        suspects = first if cast(first, dtype) is None else second
    misfit, remedy = suspects.item(), "Give values that the type holds."
    if elements.is_float(element) and isinstance(misfit, int):
        remedy += " To have an integer rounded, give it as a float."
    raise InputError(f"An input holds {misfit!r:.40}, which does not fit the type {element}.", remedy)


def _to_integers(values: NDArray[Any], dtype: np.dtype[Any]) -> Array | None:
    """Cast whole numbers. Returns None if one is out of range."""
    exact = values.tolist()
    if values.dtype.kind in "fO":  # The casts below wrap around, where one from these would raise or round.
        values = np.array([int(value) % 2**64 for value in exact], np.uint64)
    array = values.astype(np.int64).astype(dtype)
    return array if array.tolist() == exact else None


def _to_floats(values: NDArray[Any], dtype: np.dtype[Any]) -> Array | None:
    """Cast numbers. Returns None if an integer would be rounded, or a float is out of range."""
    try:
        doubles = values.astype(np.float64)
    except OverflowError:
        return None
    with np.errstate(all="ignore"):
        array = doubles.astype(dtype)
        held = array.astype(np.float64)
        if held.tobytes() != doubles.tobytes() and not _is_only_rounded(doubles, held, dtype):
            return None
    if values.dtype.kind == "f":
        return array
    pairs = zip(values.tolist(), held.tolist(), strict=True)
    return array if all(value == kept or isinstance(value, float) for value, kept in pairs) else None


def _is_only_rounded(doubles: Array, held: Array, dtype: np.dtype[Any]) -> bool:
    """Whether a cast kept each infinity and NaN, made no new one, and clamped nothing."""
    largest = float(np.array(np.inf).astype(dtype))  # It is finite for float4, which clamps.
    changed = (np.isinf(held) != np.isinf(doubles)) | (np.isnan(held) != np.isnan(doubles))
    return not (changed | (np.abs(doubles) > largest)).any()


def _text(item: object) -> str:
    """Return an item of a string tensor as text. ORT's binding takes only what it can encode as UTF-8."""
    try:
        if isinstance(item, str | bytes):
            return (item if isinstance(item, bytes) else item.encode()).decode()
    except UnicodeError:
        pass
    raise InputError(
        f"An input holds {item!r:.40}, which is not UTF-8 text.",
        "Give only strings, or only numbers. An array of numbers needs a numeric dtype.",
    )
