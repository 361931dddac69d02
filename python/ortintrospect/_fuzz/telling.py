"""Values that tell two computations apart: ties, signs, magnitudes, wide integers, and text in many scripts.

Each list has a prime length, so that it does not repeat in step with a row or a vector.
"""

import math
import random
from collections.abc import Iterator, Sequence
from enum import Enum, auto

import numpy as np

from ortintrospect._process import Array
from ortintrospect._runtime import kind_of, tiled


class Range(Enum):
    """How usual a call's values are."""

    PLAIN = auto()  # Sound code gives the same for them on every processor.
    LOPSIDED = auto()  # The same holds, but a whole model is seldom meant for them.
    DELICATE = auto()  # They are ordinary, but a tie or an overflow may go another way elsewhere.
    EDGE = auto()  # NaN, infinity or an empty tensor


_FRACTIONS = (0.7313, 0.1379, 0.9127, 0.4211, 0.2693, 0.5837, 0.0571, 0.8419, 0.3343, 0.6607, 0.1933)
_SIGNED = (-2.7183, 1.4142, -0.3679, 5.8723, 0.6931, -6.2832, 3.1416, -1.2021, 7.3891, -0.8813, 2.3026)
_SMALL = (1.37e-3, -4.13e-4, 2.91e-3, 7.7e-5, -1.83e-3, 6.1e-4, -9.7e-6)
_NEGATIVE = (-1.7321, -0.2357, -4.6692, -0.9189, -2.5029, -3.3599, -0.5772)
_TENS = (13.71, -41.37, 23.93, 58.19, -17.31, 10.77, -27.83)
_TIES = (0.5, 2.5, -0.5, 2.5, 0.0, 1.5, -1.5, 1.0, 1.0, -2.5, -1.0)
_LARGE = (131.3, -97.7, 1013.9, 257.1, -30011.3, 89.9, 751.7)
_HUGE = (3.1e9, -2.3e9, 1.7e7, 70001.7, -5.3e8)
_FAR_BELOW = (-3.1e9, -2.3e9, -5.3e9)  # all under any number that may stand in for minus infinity
_FLOATS: Sequence[tuple[Sequence[float], Range]] = (
    (_FRACTIONS, Range.PLAIN),
    (_SIGNED, Range.PLAIN),
    (_SMALL, Range.PLAIN),
    (_NEGATIVE, Range.LOPSIDED),
    (_TENS, Range.LOPSIDED),
    ((0.0,), Range.LOPSIDED),
    (_TIES, Range.DELICATE),
    ((1.0,), Range.DELICATE),
    (_LARGE, Range.DELICATE),
    (_HUGE, Range.DELICATE),
    (_FAR_BELOW, Range.DELICATE),
    ((math.nan, 0.75, -1.25, math.nan, 2.0), Range.EDGE),
    ((math.inf, 0.75, -math.inf, -1.25, 2.0), Range.EDGE),
)
_TEXTS = (
    "HELLO Мир",
    "A lazy Zebra, it's 1902!",
    "Straße ÀÉÎ naïve İ",
    "  two  spaces\tand a tab \r\n",
    "你好世界 こんにちは 한국어",
    "ΟΔΟΣ ελληνικά مرحبا",
    "a \U0001f600 e\u0301 \ufb01",
    "",
    "a",
    "-1.5",
    "A line of more than sixty-four bytes, for code that takes text in blocks.\nAnd one more.",
)
_LONG_TEXT = "A text that is past a limit of 512 words. " * 60
_MOST_PARTS = 4  # of one list of numbers, for an array that is too small for it


def telling_arrays(like: Array, turn: int = 0, *, is_brief: bool = False) -> Iterator[tuple[Array, Range]]:
    """Give arrays of the same type and shape, with telling values.

    `turn` starts each list elsewhere, so that two inputs are not equal. An array that is too small for a list
    gets it in parts, unless `is_brief`. Arrays of one type and size give the same series.
    """
    for values, usual in _lists(like):
        starts = range(0, len(values), max(like.size, 1))
        parts = len(values) if kind_of(like) == "O" else _MOST_PARTS
        for start in starts[: 1 if is_brief or usual is Range.EDGE else parts]:
            first = (start + 3 * turn) % len(values)
            array = tiled([*values[first:], *values[:first]], like.dtype, like.shape)
            overflows = kind_of(array) == "f" and not np.isfinite(array.astype(np.float64)).all()
            yield array, Range.EDGE if overflows else usual


def dense_array(like: Array, turn: int = 0) -> Array:
    """Give an array of the same type and shape whose values are as unlike as its size allows.

    That takes in every byte, or floats of many sizes, for a threshold or a table's entry may be any of them.
    Wider integers are mostly indices, and stay as they are.
    """
    rng = random.Random(turn)
    values: Sequence[object]
    if kind_of(like) == "f":
        values = [rng.choice((1, -1)) * 2 ** rng.uniform(-8, 6) for _ in range(like.size)]
    elif like.dtype.name in ("uint8", "int8"):
        values = [byte for _ in range(0, like.size, 256) for byte in rng.sample(range(256), 256)]
    elif kind_of(like) == "O":
        values = [_LONG_TEXT, *_TEXTS * like.size]
    else:
        return like
    return tiled(values, like.dtype, like.shape)


def _lists(like: Array) -> Sequence[tuple[Sequence[object], Range]]:
    if kind_of(like) == "f":
        return _FLOATS
    if kind_of(like) == "O":
        return [(_TEXTS, Range.PLAIN)]
    if kind_of(like) == "b":
        return [((True, False, False), Range.PLAIN), ((False,), Range.PLAIN)]
    lists: list[tuple[Sequence[int], Range]] = [
        ((3, 0, 1, 2, 1), Range.PLAIN),
        ((97, 5, 14, 41, 8), Range.PLAIN),
    ]
    if like.dtype.kind != "u":
        lists.append(((-7, 3, -1, -4, 10), Range.PLAIN))
    if like.dtype.name == "uint8":
        lists.append(((200, 128, 251, 64, 127), Range.LOPSIDED))
    if like.dtype.kind in "iu":
        bounds = np.iinfo(like.dtype.name)
        if like.itemsize == 8:  # past 32 bits, and past what a double holds
            lists.append(((2**40 + 5, 2**53 + 1, 2**32 + 3), Range.DELICATE))
        else:
            lists.append(((bounds.max, bounds.max // 2 + 2, bounds.min + 1), Range.DELICATE))
    return lists
