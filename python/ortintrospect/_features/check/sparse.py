"""The layout of a sparse tensor: its values, and the indices that place them."""

import itertools
import math
import struct
from collections.abc import Iterator

from ortintrospect._features.check.uses import load
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import SMALL, Weight, is_possible
from ortintrospect._semantics import releases

_INDEX_CODES = {"tensor(int8)": "b", "tensor(int16)": "h", "tensor(int32)": "i", "tensor(int64)": "q"}


def problems(weight: Weight, release: int, is_checked: bool) -> Iterator[Problem]:
    """`is_checked` says that ONNX's checker sees it too. An older ORT may crash on what a newer refuses."""
    values, indices = weight.parts
    is_validated = is_checked or release >= releases.VALIDATES_SPARSE
    shapes = (values.shape, (*values.shape, len(weight.shape)))
    if not is_possible(weight.shape):
        yield _bad(f"The shape {list(weight.shape)!s:.80} is impossible.", True)
    elif len(values.shape) != 1 or indices.shape not in shapes:
        found = f"{list(values.shape)} and {list(indices.shape)}"
        yield _bad(
            f"The sparse values and indices have the shapes {found:.80}, which do not match.", is_validated
        )
    elif not values.shape[0]:
        return
    elif values.type == "tensor(string)":
        yield _bad("A sparse tensor cannot hold strings.", True)
    elif indices.type not in (["tensor(int64)"] if is_checked else _INDEX_CODES):
        yield _bad(f"The sparse indices are {indices.type}, not tensor(int64).", True)
    elif indices.location is not None and release < releases.CONFINES_SPARSE_DATA:
        sure = is_validated or not any(field.most for field in indices.data_fields)
        yield _bad(f"External sparse indices need ONNX Runtime 1.{releases.CONFINES_SPARSE_DATA}.", sure)
    elif indices.size <= SMALL and (tensor := load(indices)):
        numbers = [number for (number,) in struct.iter_unpack(f"<{_INDEX_CODES[indices.type]}", tensor.data)]
        bounds = weight.shape if len(indices.shape) == 2 else (math.prod(weight.shape),)
        places = [numbers[at : at + len(bounds)] for at in range(0, len(numbers), len(bounds) or 1)]
        if any(not 0 <= number < bound for number, bound in zip(numbers, itertools.cycle(bounds))):
            yield _bad(
                f"A sparse index is outside the shape {list(weight.shape)}.", is_validated and all(bounds)
            )
        elif is_checked and any(one >= other for one, other in itertools.pairwise(places)):
            yield _bad("The sparse indices are not in ascending order.", True)


def _bad(message: str, sure: bool) -> Problem:
    return Problem(rules.BROKEN_TENSOR, message, sure=sure)
