"""Values as Python code, for the scripts and modules that we write. The code is ASCII."""

import math

import numpy as np

from ortintrospect._process import Array
from ortintrospect._util import encode

LONGEST = 4_000  # characters of one value. The user's own larger ones are left for them to fill in.


def literal(value: object) -> str:
    """A tuple is written as a list."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, str) and any("\ud800" <= char <= "\udfff" for char in value):
        return repr(encode(value))
    return ascii(value)


def array_code(array: Array, name: str) -> str:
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
