"""The numpy dtype of each ONNX element type, and the bytes that ONNX stores for an array.

The types that numpy lacks come from ml_dtypes. That is no dependency of ours, because its newest release
would upgrade a user's numpy 1. onnx 1.19 and later install it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortintrospect._util import elements
from ortintrospect._util.errors import InputError

# The element types that numpy has and ONNX Runtime runs, the commonest first.
NUMPY_DTYPES = {
    "float": "float32", "int64": "int64", "string": "object", "double": "float64", "uint8": "uint8",
    "int32": "int32", "float16": "float16", "bool": "bool", "int8": "int8", "int16": "int16",
    "uint16": "uint16", "uint32": "uint32", "uint64": "uint64",
}  # fmt: skip


def dtype_of(element: str) -> np.dtype[Any]:
    """Give the dtype for an element type of `NUMPY_DTYPES` or `elements.ML_DTYPES`."""
    if element in NUMPY_DTYPES:
        return np.dtype(NUMPY_DTYPES[element])
    try:
        import ml_dtypes

        scalar_type: type[np.generic] = getattr(ml_dtypes, elements.ML_DTYPES[element])
    except (ImportError, AttributeError):
        raise InputError(
            f"numpy has no {element}, and the ml_dtypes package is missing or too old to add it.",
            f"Run `pip install --upgrade ml_dtypes numpy=={np.__version__}`, which keeps your numpy.",
        ) from None
    return np.dtype(scalar_type)


def has_dtype(element: str) -> bool:
    """Whether `dtype_of` has an answer here."""
    if element not in NUMPY_DTYPES and element not in elements.ML_DTYPES:
        return False
    try:
        dtype_of(element)
    except InputError:
        return False
    return True


def refuse_masked(value: object) -> None:
    """Raise for a masked array, whose hidden values would pass for real ones."""
    if isinstance(value, np.ma.MaskedArray):
        raise InputError(
            "A masked array was given, and ONNX has no masks.",
            "Give array.filled(value), or array.compressed().",
        )


def in_native_order(array: NDArray[Any]) -> NDArray[Any]:
    """Give the array or, if its bytes are not in this machine's order, a converted copy."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def pack_elements(array: NDArray[Any], element: str) -> NDArray[np.uint8]:
    """Give an array's bytes as ONNX stores them.

    Values of under 8 bits share bytes, with the first in the low bits.
    """
    data = np.ravel(in_native_order(array)).view(np.uint8)
    if (width := elements.BITS[element]) >= 8:
        return data
    bits = np.unpackbits(data.reshape(-1, 1), axis=1, count=width, bitorder="little")
    return np.packbits(bits, bitorder="little")


def unpack_elements(data: NDArray[np.uint8], element: str, shape: Sequence[int]) -> NDArray[Any]:
    """Undo `pack_elements`, into a new array of unsigned integers that hold the bits of one value each."""
    if (width := elements.BITS[element]) >= 8:
        return data.view(f"u{width // 8}").reshape(shape).copy()
    bits = np.unpackbits(data, count=math.prod(shape) * width, bitorder="little")
    return np.packbits(bits.reshape(-1, width), axis=1, bitorder="little").reshape(shape)
