"""The arrays that a user gives for a model's inputs, held against what the model declares."""

import os
from collections.abc import Mapping

import numpy as np

from ortintrospect._model import Model, ValueInfo
from ortintrospect._process import Array
from ortintrospect._runtime import to_array, type_of
from ortintrospect._semantics import shapes_conflict
from ortintrospect._util import did_you_mean, near, reading, some
from ortintrospect.errors import InputError
from ortintrospect.values import TensorType

_NO_ML_DTYPES = "A .npy file keeps no type of ml_dtypes, like bfloat16: give such an array to check(inputs=)."


def read_feeds(model: Model, given: Mapping[str, object]) -> dict[str, Array]:
    declared = {value.name: value for value in model.graph.inputs}
    feeds = {}
    for name, source in given.items():
        if name not in declared:
            remedy = did_you_mean(near(name, declared)) or f"It has {some(declared) or 'none'}."
            raise InputError(f"{model.name} has no input {name}.", remedy)
        value = _load(source) if isinstance(source, str | os.PathLike) else source
        feeds[name] = _checked(declared[name], to_array(value, declared[name].type))
    return feeds


def _load(path: str | os.PathLike[str]) -> Array:
    remedy = (
        f"Save one array with numpy.save. For text, use a dtype of strings, not of objects. {_NO_ML_DTYPES}"
    )
    with reading(path) as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except Exception as error:  # numpy has no one error for a damaged header
            raise InputError(f"{os.fspath(path)} cannot be read as a .npy file: {error}.", remedy) from None
    if array.dtype.kind == "V":
        raise InputError(f"{os.fspath(path)} holds bytes of an unknown type.", _NO_ML_DTYPES)
    return array


def _checked(declared: ValueInfo, array: Array) -> Array:
    actual = TensorType(type_of(array), array.shape)
    if actual.type != declared.type or shapes_conflict(declared.shape, array.shape):
        raise InputError(
            f"The array for {declared.name} is {actual}, and the model takes"
            f" {TensorType(declared.type, declared.shape)}.",
            "Convert it with astype or reshape.",
        )
    return array
