"""Rounding is allowed for in every type of float, and nothing more is."""

import numpy as np
import pytest

from ortintrospect._fuzz import Range, find_difference, telling_arrays
from ortintrospect.values import Tolerance


def total(x):
    """Add up from left to right, as a plain loop does."""
    return np.cumsum(x, dtype=x.dtype)[-1]


def normalised(x):
    centred = x - total(x) / x.dtype.type(x.size)
    return centred / np.sqrt(total(centred**2) / x.dtype.type(x.size) + x.dtype.type(1e-5))


FUNCTIONS = {
    "sum": total,
    "cancelling sum": lambda x: total(x - total(x / x.dtype.type(x.size))),
    "layer norm": normalised,
    "softmax": lambda x: np.exp(x - x.max()) / total(np.exp(x - x.max())),
    "softplus": lambda x: np.log(1 + np.exp(np.minimum(x, 20))),
}


def differences(one, other, dtype, sizes):
    """Compare two functions, computed in doubles and in floats, on all telling values."""

    def expected(inputs):
        return [np.asarray(one(inputs[0].astype(np.float64))).astype(dtype)]

    def actual(inputs):
        return [np.asarray(other(inputs[0].astype(np.float32))).astype(dtype)]

    arrays = [
        each
        for size in sizes
        for each, usual in telling_arrays(np.zeros(size, dtype))
        if usual is not Range.EDGE
    ]
    with np.errstate(all="ignore"):
        found = (
            find_difference(expected([x]), actual([x]), [x], Tolerance(), (expected, actual), scales={0: 1})
            for x in arrays
        )
        return list(filter(None, found))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_rounding_is_no_difference_and_a_few_percent_are(name, dtype):
    function = FUNCTIONS[name]
    assert not differences(function, function, dtype, (1, 3, 6, 34, 134, 2500))
    assert differences(function, lambda x: function(x) * 1.03 + (name == "cancelling sum") / 20, dtype, (34,))


def test_integers_strings_and_nan():
    def differ(one, other):
        return find_difference([np.array(one)], [np.array(other)], [], Tolerance(0.5, 10)) is not None

    assert differ([2**53], [2**53 + 1]) and differ([np.nan], [1.0]) and differ([np.inf], [-np.inf])
    assert differ(np.array(["a"], object), np.array(["A"], object)) and differ([1.0], [[1.0]])
    assert not differ([np.nan, np.inf], [np.nan, np.inf])
