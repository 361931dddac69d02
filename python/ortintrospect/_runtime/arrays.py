"""Made-up arrays, and the comparing of results. Values soon repeat, so that a script can quote them."""

from __future__ import annotations

import functools
import math
import random
import string
import struct
import zlib
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from ortintrospect._process import Array, Outputs
from ortintrospect._util import NUMPY_DTYPES, element_name
from ortintrospect.values import Tensor, numpy_element, show_value

Shape = tuple[int, ...]

DTYPES = NUMPY_DTYPES  # those of which arrays are made up
PERIOD = 13
_SHOWN_VALUES = 4
# Sums in another order differ by about this much of the largest value, by the size of a float.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}


class Style(Enum):
    TYPICAL = auto()  # fractions, integers up to 2, words
    WIDE = auto()  # floats of both signs up to 8, integers up to 100
    ONES = auto()
    ZEROS = auto()
    RISING = auto()


def can_feed(type_name: str) -> bool:
    return element_name(type_name) in DTYPES


def type_of(array: Array) -> str:
    return _type_name(array.dtype)


@functools.cache
def _type_name(dtype: np.dtype[np.generic]) -> str:
    return f"tensor({numpy_element(dtype)})"


def make_array(type_name: str, shape: Shape, style: Style, rng: random.Random) -> Array:
    dtype = np.dtype(DTYPES[element_name(type_name)])
    values: Sequence[object]
    if style not in (Style.TYPICAL, Style.WIDE):
        numbers = range(PERIOD) if style is Style.RISING else [int(style is Style.ONES)]
        values = [str(number) for number in numbers] if dtype.kind == "O" else numbers
    elif dtype.kind == "O":
        values = [_words(rng, 1 + index % 3) for index in range(PERIOD)]
    elif dtype.kind == "f":
        steps = range(8, 64) if style is Style.TYPICAL else range(-512, 512, 8)
        values = [step / 64 for step in rng.sample(steps, PERIOD)]
    elif style is Style.TYPICAL or dtype.kind == "b":
        values = rng.sample([1, 0, 2] * 5, PERIOD)
    else:
        values = rng.choices(range(rng.choice((10, 30, 100))), k=PERIOD)
    return tiled(values, dtype, shape)


def tiled(values: Sequence[object], dtype: np.dtype[np.generic], shape: Shape) -> Array:
    """An integer that does not fit the type wraps around."""
    period = np.array(values, object) if dtype.kind == "O" else np.array(values).astype(dtype)
    return resized(period, shape)


def resized(array: Array, shape: Shape) -> Array:
    """The array's values over and over, or the first of them."""
    values = array.reshape(-1)
    if not values.size:
        values = np.array(["a" if array.dtype.kind == "O" else 1], array.dtype)
    size = math.prod(shape)
    return np.tile(values, size // values.size + 1)[:size].reshape(shape)


def with_rank(shape: Shape, rank: int) -> Shape:
    """Leading axes are dropped or added."""
    if rank <= len(shape):
        return shape[len(shape) - rank :]
    return (1,) * (rank - len(shape) - 1) + (2, *shape)


def _words(rng: random.Random, number: int) -> str:
    return " ".join("".join(rng.choices(string.ascii_letters, k=3)) for _ in range(number))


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


def array_from_tensor(tensor: Tensor) -> Array:
    if tensor.element == "string":
        return np.array(tensor.strings, object).reshape(tensor.shape)
    return np.frombuffer(tensor.data, DTYPES[tensor.element]).reshape(tensor.shape)


def describe_array(array: Array) -> str:
    """With its values, unless they are many or ordinary fractions."""
    text = f"{element_name(type_of(array))}{list(array.shape)}"
    values = array.reshape(-1)[:PERIOD].tolist()
    if all(isinstance(value, float) and 0 < value <= 1 for value in values):
        return text
    shown = [show_value(value, 12) if isinstance(value, str) else f"{value:.8g}" for value in values]
    more = ", ..." if array.size > _SHOWN_VALUES else ""
    return f"{text} = [{', '.join(shown[:_SHOWN_VALUES])}{more}]"


def first_difference(one: Outputs | None, other: Outputs | None) -> int | None:
    """The first output that differs by more than rounding. Outputs that were too large to fetch pass."""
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
