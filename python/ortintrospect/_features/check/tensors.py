"""The tensors that a model holds, against their types and shapes.

ORT loads those that something reads, and drops the others unseen. ONNX's checker looks, with other demands,
at those in subgraphs and attributes, read or not.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ortintrospect._features.check import sparse
from ortintrospect._features.check.declarations import GraphPlace
from ortintrospect._features.check.external_data import ExternalData
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import DataField, Model, NodeAttribute, Weight, is_possible, typed_field
from ortintrospect._semantics import releases
from ortintrospect._util import count, some
from ortintrospect.schema import BUILTIN, Op
from ortintrospect.values import TensorType

_NAMED = 3


class Tensors:
    """Is told what becomes of each tensor, under the name that a user knows it by."""

    def __init__(self, model: Model, release: int) -> None:
        self._release, self._is_onnx = release, model.format == "onnx"
        self._external = ExternalData(model, release)
        self._held: dict[tuple[str, Weight], bool] = {}  # and whether the checker sees it
        self._loaded: dict[tuple[str, Weight], bool] = {}  # and whether that is sure
        self._unread: dict[str, bool] = {}  # attributes' external data, and whether the op surely needs it

    def hold(self, name: str, weight: Weight, place: GraphPlace) -> None:
        """For an initializer or a Constant."""
        self._held[name, weight] = place.sees_constants if weight.parts else place.is_subgraph

    def load(self, name: str, weight: Weight, *, sure: bool = True) -> None:
        self._loaded[name, weight] = sure

    def attach(self, label: str, attribute: NodeAttribute, op: Op | None) -> None:
        """For an attribute of a node that is no Constant. A custom op need not read its own."""
        for weight in attribute.weights:
            name = f"{attribute.name} of {label}"
            self._held[name, weight] = True
            is_external = weight.location is not None
            is_inlined = is_external and self._release >= releases.EXTERNAL_ATTRIBUTES
            if op:
                self.load(name, weight, sure=op.origin == BUILTIN or is_inlined)
            if op and is_external and not is_inlined:
                self._unread[name] = op.name == "ConstantOfShape"

    def problems(self) -> Iterator[Problem]:
        """Tensors with the same fault are one problem."""
        names: dict[Problem, dict[str, None]] = {}
        for name, problems in self._faults() if self._is_onnx else ():
            for problem in problems:
                names.setdefault(problem, {})[name] = None
        for problem, found in names.items():
            lead = "Tensor" if len(found) == 1 else f"{count(len(found), 'tensor')}:"
            if problem.sure or replace(problem, sure=True) not in names:
                yield replace(problem, message=f"{problem.message} {lead} {some(found, _NAMED)}.")
        yield from self._external.shortfalls()

    def _faults(self) -> Iterator[tuple[str, Iterable[Problem]]]:
        for name, sure in self._unread.items():
            message = f"External data in an attribute needs ONNX Runtime 1.{releases.EXTERNAL_ATTRIBUTES}."
            yield (
                name,
                [Problem(rules.EXTERNAL_DATA, message, "Keep the attribute's data in the model.", sure)],
            )
        for (name, weight), is_checked in self._held.items():
            yield name, self._when_held(weight, is_checked)
        for (name, weight), sure in self._loaded.items():
            if not weight.parts:
                yield name, _as_sure_as(sure, self._when_loaded(weight))

    def _when_held(self, weight: Weight, is_checked: bool) -> Iterator[Problem]:
        if "unknown:" in weight.type:
            sure = weight.type == "tensor(unknown:0)" or self._release <= releases.NEWEST
            yield _bad(f"There is no element type {weight.type[15:-1]}.", sure)
            return
        if weight.parts:  # ORT makes it dense at once, whether or not it is read.
            yield from sparse.problems(weight, self._release, is_checked)
            for part in weight.parts if math.prod(weight.parts[0].shape) else ():
                yield from self._when_loaded(part, is_sparse=True)
        for part in weight.parts or [weight] if is_checked else ():
            yield from self._when_checked(part)

    def _when_loaded(self, weight: Weight, *, is_sparse: bool = False) -> Iterator[Problem]:
        # An older release takes what data a sparse tensor holds, and reads past its end.
        is_validated = not is_sparse or self._release >= releases.VALIDATES_SPARSE
        if not is_possible(weight.shape):
            yield _impossible(weight)
        elif weight.location is not None:
            sure = is_validated or not any(field.most for field in weight.data_fields)
            yield from _as_sure_as(sure, self._external.when_loaded(weight, is_sparse=is_sparse))
        elif "unknown:" not in weight.type:
            field, needed = _data(weight)
            if field.name == "raw_data" and weight.type == "tensor(string)":
                yield _bad("Strings cannot be in raw_data.")
            elif not field.least <= needed <= field.most:
                yield _wrong_size(weight, field, needed, is_validated)

    def _when_checked(self, weight: Weight) -> Iterator[Problem]:
        filled = [field.name for field in weight.data_fields if field.most]
        if weight.location is not None:
            yield from self._external.when_checked(weight)
        elif not is_possible(weight.shape):
            yield _impossible(weight, self._release >= releases.CHECKS_DIMENSIONS)
        elif len(filled) > 1:
            yield _bad(f"The data is in both {filled[0]} and {filled[1]}.")
        elif filled == ["raw_data"] and weight.type == "tensor(string)":
            yield _bad("Strings cannot be in raw_data.")
        else:
            field, needed = _data(weight)
            if filled and not needed:
                yield _bad(f"The shape has no elements, and {filled[0]} has data.")
            elif needed and not field.most:
                yield _wrong_size(weight, field, needed)
            elif field.most < needed:
                yield _wrong_size(weight, field, needed, self._release >= releases.CHECKS_DATA_SIZE)


def _as_sure_as(sure: bool, problems: Iterable[Problem]) -> Iterable[Problem]:
    return problems if sure else (replace(each, sure=False) for each in problems)


def _data(weight: Weight) -> tuple[DataField, int]:
    """The field that ORT reads, and the items that it needs there."""
    fields = {field.name: field for field in weight.data_fields}
    if "raw_data" in fields:
        return fields["raw_data"], weight.size
    name, needed = typed_field(weight)
    return fields.get(name, DataField(name, 0, 0)), needed


def _bad(message: str, sure: bool = True) -> Problem:
    return Problem(rules.BROKEN_TENSOR, message, sure=sure)


def _impossible(weight: Weight, sure: bool = True) -> Problem:
    return _bad(f"The shape {list(weight.shape)!s:.80} is impossible.", sure)


def _wrong_size(weight: Weight, field: DataField, needed: int, sure: bool = True) -> Problem:
    unit = "byte" if field.name == "raw_data" else "item"
    found = count(field.most, unit)
    if field.least < field.most:
        found = f"at most {found}" if field.most < needed else f"at least {count(field.least, unit)}"
    described = TensorType(weight.type, weight.shape)
    return _bad(f"The data has {found} in {field.name}, and {described} needs {needed:,}.", sure)
