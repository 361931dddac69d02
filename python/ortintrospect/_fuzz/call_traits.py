"""What a call's values may lead to: much work, a string that is no text, or an index below zero."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ortintrospect._fuzz.calls import Call
from ortintrospect._process import Array
from ortintrospect._runtime import array_from_tensor, can_feed, kind_of
from ortintrospect._util import is_utf8
from ortintrospect.values import Tensor


class _Demand(NamedTuple):
    """How much work a call may ask for. Up to these defaults, it may not rightly take long or fill memory."""

    integer: float = 4  # the largest, which may be an exponent
    product: float = 10_000  # of one tensor's or list's integers, which may be a shape
    magnitude: float = 16  # of the largest float
    steps: float = 1_000  # of the smallest float in 1
    elements: float = 256  # in one tensor
    characters: float = 1_000  # in the strings of its inputs
    digits: float = 3  # in a row, in any string


def has_large_numbers(call: Call, working: Call | None) -> bool:
    """Whether a call asks for more work than is always small, and than a call that is known to work."""
    usual = _demand_of(working) if working else _Demand()
    return any(asked > max(most) for asked, *most in zip(_demand_of(call), _Demand(), usual, strict=True))


def _demand_of(call: Call) -> _Demand:
    """Measure a call. A vector of bytes asks for nothing: a decoder must check a header against its file."""
    arrays = [array for _, array in call.given() if (array.dtype.name, array.ndim) != ("uint8", 1)]
    lists: list[Sequence[object]] = [each.ravel().tolist() for each in arrays if each.dtype.name != "uint8"]
    for value in call.attributes.values():
        if isinstance(value, Tensor) and can_feed(value.element):
            value = tuple(array_from_tensor(value).ravel().tolist())
        lists.append(value if isinstance(value, tuple) else [value])
    integers = [[abs(each) for each in items if isinstance(each, int) and each] for items in lists]
    floats = [abs(each) for items in lists for each in items if isinstance(each, float) and abs(each) > 0]
    texts = [each for items in lists for each in items if isinstance(each, str)]
    return _Demand(
        integer=max((each for items in integers for each in items), default=0),
        product=max((math.prod(items[:64]) for items in integers), default=0),
        magnitude=max(floats, default=0),
        steps=1 / min(floats, default=1),
        elements=max((array.size for array in arrays), default=0),
        characters=sum(len(text) for array in arrays for text in _strings(array)),
        digits=max((len(run) for text in texts for run in re.findall(r"\d+", text)), default=0),
    )


def has_valid_text(call: Call) -> bool:
    """Whether all its strings are UTF-8, and it has no bytes. If not, a string that it makes need not be."""
    texts = [*call.attributes.values(), *(each for _, array in call.given() for each in _strings(array))]
    has_bytes = any(array.dtype.name == "uint8" for _, array in call.given())
    return not has_bytes and all(is_utf8(each) for each in texts if isinstance(each, str))


def _strings(array: Array) -> list[str]:
    return array.ravel().tolist() if array.dtype.kind == "O" else []


def may_index_below_zero(array: Array) -> bool:
    """Whether an array has a negative number, or a byte that is negative as a `char`."""
    if kind_of(array) == "O":
        return not all(str(text).isascii() for text in array.flat)
    numbers = array.astype(np.int8) if array.dtype.name == "uint8" else array
    return bool((numbers.astype(np.float64) <= -1).any())
