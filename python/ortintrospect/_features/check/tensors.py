"""The tensors that a model holds: their data against their types and shapes, sparse indices, external files.

ORT loads those that something reads, and drops the others unseen. ONNX's checker looks, with other demands,
at those in subgraphs and attributes, read or not. Both differ between releases of ORT.
"""

import itertools
import math
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache

from ortintrospect._analysis import Scope, Step, load_tensor, numbers_in
from ortintrospect._lint import Problem, check_rules as rules, list_names
from ortintrospect._model import (
    MOST_BYTES_READ,
    DataField,
    ExternalFile,
    Model,
    NodeAttribute,
    Weight,
    is_possible,
    leads_outside,
    typed_field,
    whole_number,
)
from ortintrospect._semantics import releases
from ortintrospect._util import count
from ortintrospect.schema import BUILTIN, Op
from ortintrospect.values import TensorType

_INDEX_TYPES = ("tensor(int8)", "tensor(int16)", "tensor(int32)", "tensor(int64)")
_KEYS = ("location", "offset", "length", "checksum")
_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
_DECIDE_A_SHAPE = {
    **dict.fromkeys(("Expand", "Pad", "Reshape", "Split", "Squeeze", "Tile", "TopK", "Unsqueeze"), (1,)),
    **{f"Reduce{name}": (1,) for name in _REDUCTIONS},
    "ConstantOfShape": (0,), "Range": (0, 1, 2), "Resize": (2, 3), "Slice": (1, 2, 3, 4),
}  # fmt: skip
_NEED_NO_SIZES = ("ConstantOfShape", "Range", "Reshape")
_SAVE_AGAIN = "Correct the tensor's `external_data`, or save the model again."
_COPY = "Put the file itself in the model's folder, and name it by a plain relative path."


class TensorChecks:
    """Checks a model's tensors. The walk first notes where each is held, and whether ORT loads it."""

    def __init__(self, model: Model, release: int) -> None:
        self._release, self._is_onnx = release, model.format == "onnx"
        self._external = _ExternalData(model, release)
        # Both are by name and `id`, because a weight is slow to hash.
        self._held: dict[tuple[str, int], tuple[Weight, bool]] = {}  # with whether the checker sees it
        self._loaded: dict[tuple[str, int], tuple[Weight, bool]] = {}  # with whether that is sure
        self._unread: dict[str, bool] = {}  # attributes' external data, and whether the op surely needs it

    def hold(self, name: str, weight: Weight, scope: Scope) -> None:
        """Note an initializer, or the value of a Constant."""
        is_checked = scope.checker_sees_constants if weight.parts else scope.is_subgraph
        self._held[name, id(weight)] = weight, is_checked

    def load(self, name: str, weight: Weight, *, sure: bool = True) -> None:
        """Note that ORT loads the data, because something reads it."""
        self._loaded[name, id(weight)] = weight, sure

    def attach(self, label: str, attribute: NodeAttribute, op: Op | None) -> None:
        """Note the tensors in an attribute, unless of a Constant. A custom op need not read its own."""
        for weight in attribute.weights:
            name = f"{attribute.name} of {label}"
            self._held[name, id(weight)] = weight, True
            is_external = weight.location is not None
            is_inlined = is_external and self._release >= releases.EXTERNAL_ATTRIBUTES
            if op:
                self.load(name, weight, sure=op.origin == BUILTIN or is_inlined)
            if op and is_external and not is_inlined:
                self._unread[name] = op.name == "ConstantOfShape"

    def problems(self) -> Iterator[Problem]:
        """Check all that was noted. Tensors with the same fault are one problem."""
        names: dict[Problem, dict[str, None]] = {}
        for name, problems in self._faults() if self._is_onnx else ():
            for problem in problems:
                names.setdefault(problem, {})[name] = None
        for problem, found in names.items():
            if problem.sure or replace(problem, sure=True) not in names:
                yield replace(problem, message=f"{problem.message} {list_names('tensor', found)}")
        yield from self._external.shortfalls()

    def _faults(self) -> Iterator[tuple[str, Iterable[Problem]]]:
        for name, sure in self._unread.items():
            message = f"External data in an attribute needs ONNX Runtime 1.{releases.EXTERNAL_ATTRIBUTES}."
            yield (
                name,
                [Problem(rules.EXTERNAL_DATA, message, "Keep the attribute's data in the model.", sure)],
            )
        for (name, _), (weight, is_checked) in self._held.items():
            yield name, self._when_held(weight, is_checked)
        sound: set[Hashable] = set()  # A model repeats a few types and shapes many times.
        for (name, _), (weight, sure) in self._loaded.items():
            layout = (weight.type, weight.shape, weight.size, weight.data_fields, weight.location)
            if weight.parts or layout in sound:
                continue
            if problems := list(self._when_loaded(weight)):
                yield name, _as_sure_as(sure, problems)
            elif weight.location is None:
                sound.add(layout)

    def _when_held(self, weight: Weight, is_checked: bool) -> Iterator[Problem]:
        """Check what is refused even in a tensor that nothing reads."""
        if "unknown:" in weight.type:
            sure = weight.type == "tensor(unknown:0)" or self._release <= releases.NEWEST
            yield _tensor_problem(f"There is no element type {weight.type[15:-1]}.", sure)
            return
        if weight.parts:  # ORT makes it dense at once, whether or not it is read.
            yield from _sparse_problems(weight, self._release, is_checked)
            for part in weight.parts if math.prod(weight.parts[0].shape) else ():
                yield from self._when_loaded(part, is_sparse=True, is_indices=part is weight.parts[1])
        for part in weight.parts or [weight] if is_checked else ():
            yield from self._when_checked(part)

    def _when_loaded(
        self, weight: Weight, *, is_sparse: bool = False, is_indices: bool = False
    ) -> Iterator[Problem]:
        """Check what ORT refuses when it loads the data."""
        # An older release takes what values a sparse tensor holds, and reads past their end.
        is_validated = not is_sparse or self._release >= releases.VALIDATES_SPARSE
        if not is_possible(weight.shape):
            yield _impossible(weight)
        elif weight.location is not None:
            sure = is_validated or not any(field.most for field in weight.data_fields)
            yield from _as_sure_as(sure, self._external.when_loaded(weight, is_sparse=is_sparse))
        elif "unknown:" not in weight.type:
            field, needed = _field_to_read(weight)
            if field.name == "raw_data" and weight.type == "tensor(string)":
                yield _tensor_problem("Strings cannot be in raw_data.")
            elif not field.least <= needed <= field.most:
                yield _wrong_size(weight, field, needed, is_validated or is_indices)

    def _when_checked(self, weight: Weight) -> Iterator[Problem]:
        """Check what ONNX's checker refuses, in the version that this release of ORT has."""
        filled = [field.name for field in weight.data_fields if field.most]
        if weight.location is not None:
            yield from self._external.when_checked(weight)
        elif not is_possible(weight.shape):
            yield _impossible(weight, self._release >= releases.CHECKS_DIMENSIONS)
        elif len(filled) > 1:
            yield _tensor_problem(f"The data is in both {filled[0]} and {filled[1]}.")
        elif filled == ["raw_data"] and weight.type == "tensor(string)":
            yield _tensor_problem("Strings cannot be in raw_data.")
        else:
            field, needed = _field_to_read(weight)
            if filled and not needed:
                yield _tensor_problem(f"The shape has no elements, and {filled[0]} has data.")
            elif needed and not field.most:
                yield _wrong_size(weight, field, needed)
            elif field.most < needed:
                yield _wrong_size(weight, field, needed, self._release >= releases.CHECKS_DATA_SIZE)


def _as_sure_as(sure: bool, problems: Iterable[Problem]) -> Iterable[Problem]:
    return problems if sure else (replace(each, sure=False) for each in problems)


def _field_to_read(weight: Weight) -> tuple[DataField, int]:
    """Give the field that ORT reads, and the number of items that it needs there."""
    fields = {field.name: field for field in weight.data_fields}
    if "raw_data" in fields:
        return fields["raw_data"], weight.size
    name, needed = typed_field(weight)
    return fields.get(name, DataField(name, 0, 0)), needed


def _tensor_problem(message: str, sure: bool = True) -> Problem:
    return Problem(rules.BROKEN_TENSOR, message, sure=sure)


def _impossible(weight: Weight, sure: bool = True) -> Problem:
    return _tensor_problem(f"The shape {list(weight.shape)!s:.80} is impossible.", sure)


def _wrong_size(weight: Weight, field: DataField, needed: int, sure: bool = True) -> Problem:
    unit = "byte" if field.name == "raw_data" else "item"
    found = count(field.most, unit)
    if field.least < field.most:
        found = f"at most {found}" if field.most < needed else f"at least {count(field.least, unit)}"
    described = TensorType(weight.type, weight.shape)
    return _tensor_problem(f"The data has {found} in {field.name}, and {described} needs {needed:,}.", sure)


def _sparse_problems(weight: Weight, release: int, is_checked: bool) -> Iterator[Problem]:
    """Check a sparse tensor's indices against its values and its shape.

    `is_checked` says that ONNX's checker sees it too. An older ORT may crash on what a newer one refuses.
    """
    values, indices = weight.parts
    is_validated = is_checked or release >= releases.VALIDATES_SPARSE
    shapes = (values.shape, (*values.shape, len(weight.shape)))
    wrong_type = _tensor_problem(f"The sparse indices are {indices.type}, not tensor(int64).")
    if not is_possible(weight.shape):
        yield _impossible(weight)
    elif len(values.shape) != 1 or indices.shape not in shapes:
        found = f"{list(values.shape)} and {list(indices.shape)}"
        yield _tensor_problem(
            f"The sparse values and indices have the shapes {found:.80}, which do not match.", is_validated
        )
        if not is_validated and math.prod(values.shape) > 0 and indices.type not in _INDEX_TYPES:
            yield wrong_type
    elif not values.shape[0]:
        return
    elif values.type == "tensor(string)":
        yield _tensor_problem("A sparse tensor cannot hold strings.")
    elif indices.type not in (["tensor(int64)"] if is_checked else _INDEX_TYPES):
        yield wrong_type
    elif indices.location is not None and release < releases.CONFINES_SPARSE_DATA:
        sure = is_validated or not any(field.most for field in indices.data_fields)
        message = f"External sparse indices need ONNX Runtime 1.{releases.CONFINES_SPARSE_DATA}."
        yield Problem(
            rules.BROKEN_TENSOR, message, "Keep the indices in the model, or upgrade ONNX Runtime.", sure
        )
    elif indices.size <= MOST_BYTES_READ and (tensor := load_tensor(indices)):
        numbers = numbers_in(tensor)
        bounds = weight.shape if len(indices.shape) == 2 else (math.prod(weight.shape),)
        places = [numbers[at : at + len(bounds)] for at in range(0, len(numbers), len(bounds) or 1)]
        if any(not 0 <= number < bound for number, bound in zip(numbers, itertools.cycle(bounds))):
            yield _tensor_problem(
                f"A sparse index is outside the shape {list(weight.shape)}.", is_validated and all(bounds)
            )
        elif is_checked and any(one >= other for one, other in itertools.pairwise(places)):
            yield _tensor_problem("The sparse indices are not in ascending order.")


class _ExternalData:
    """Checks the tensors whose data is in another file. The file system is asked once about each file."""

    def __init__(self, model: Model, release: int) -> None:
        self._model, self._release = model, release
        self._folder = os.path.dirname(model.path)
        self._needed: dict[str, int] = {}
        self._escapes, self._unsafe = cache(self._is_outside), cache(self._checker_objection)

    def when_loaded(self, weight: Weight, *, is_sparse: bool) -> Iterator[Problem]:
        """Check the entries and the path as ORT does when it loads the data, and note the size needed."""
        yield from self._entries(weight)
        if weight.type == "tensor(string)":
            yield Problem(rules.EXTERNAL_DATA, "Strings cannot be external data.", "Keep them in the model.")
        if not (location := weight.location):
            return
        self._needed[location] = max(self._needed.get(location, 0), weight.offset + weight.size)
        confined = self._release >= (releases.CONFINES_SPARSE_DATA if is_sparse else releases.CONFINES_DATA)
        if os.path.isabs(location):
            yield _file_problem(
                location, "has an absolute path", confined or self._release < releases.READS_ABSOLUTE_DATA
            )
        elif self._escapes(location):
            is_link = os.path.normpath(location).split(os.sep)[0] != os.pardir
            words = "is a link that leads outside" if is_link else "is outside"
            yield _file_problem(location, f"{words} the model's folder", confined)

    def when_checked(self, weight: Weight) -> Iterator[Problem]:
        """Check the entries and the path as ONNX's checker does."""
        if any(field.most for field in weight.data_fields):
            yield _entry_problem("The data is both external and in the model.")
        if not (location := weight.location):
            yield _entry_problem("The external data has no location.")
            return
        if not location.endswith(os.sep) or self._release >= releases.CONFINES_DATA:
            self._needed.setdefault(location, 0)
        if objection := self._unsafe(location):
            yield objection

    def shortfalls(self) -> Iterator[Problem]:
        """Find the files that are missing or too short, once every tensor has been checked.

        A file that ORT will not open is not a sure problem, but other tools open it.
        """
        remedy = "Give the model by its path." if self._model.origin.is_temporary else None
        for file in self._model.external_data:
            needed = ExternalFile(file.location, file.path, self._needed.get(file.location, 0))
            if file.location in self._needed and (words := needed.shortfall):
                yield Problem(rules.EXTERNAL_DATA, f"The external data file {file.location} {words}.", remedy)
            elif file.location and (words := file.shortfall):
                yield Problem(
                    rules.EXTERNAL_DATA,
                    f"The external data file {file.location} {words}.",
                    remedy,
                    sure=False,
                )

    def _entries(self, weight: Weight) -> Iterator[Problem]:
        if not weight.location:
            yield _entry_problem("The external data has no location.")
        if [key for key, _ in weight.entries].count("location") > 1:
            sure = self._release >= releases.REFUSES_TWO_LOCATIONS
            yield _entry_problem("The external data has two locations.", sure)
        for key, value in weight.entries:
            if key and key.startswith("prepacked") and value is not None:
                if self._release < releases.PREPACKED_DATA:
                    message = f"Prepacked weights need ONNX Runtime 1.{releases.PREPACKED_DATA}."
                    remedy = "Upgrade ONNX Runtime, or save the model without them."
                    yield Problem(rules.EXTERNAL_DATA, message, remedy)
            elif key not in _KEYS:
                yield _entry_problem(f'The external data has the unknown key "{key or "":.40}".')
            elif not value and (key != "location" or weight.location):
                yield _entry_problem(f"The external data has an empty {key}.")
            elif value and key in ("offset", "length") and self._number(key, value) is None:
                yield _entry_problem(
                    f'The external data has the {key} "{value:.40}", which is not a plain number.'
                )
        length = self._number("length", dict(weight.entries).get("length") or "")
        if length and length != weight.size:
            needed = count(weight.size, "byte")
            yield _entry_problem(f"The external data has the length {length:,}, and the tensor has {needed}.")

    def _number(self, key: str, text: str) -> int | None:
        if self._release < releases.PLAIN_DATA_NUMBERS:
            return whole_number(text)
        takes_hexadecimal = key == "length" and self._release >= releases.HEXADECIMAL_LENGTHS
        if takes_hexadecimal and re.fullmatch("0[xX][0-9a-fA-F]{1,16}", text):
            return int(text, 16)
        return whole_number(text) if text.isdigit() else None

    def _is_outside(self, location: str) -> bool:
        return "\0" not in location and leads_outside(os.path.join(self._folder, location), self._model.path)

    def _checker_objection(self, location: str) -> Problem | None:
        path, strict = os.path.join(self._folder, location), self._release >= releases.REFUSES_LINKED_DATA
        where = "which ONNX refuses for a tensor in a subgraph or an attribute"
        if os.path.isabs(location):
            return _file_problem(location, "has an absolute path")
        if os.pardir in os.path.normpath(location):
            return _file_problem(location, f'has ".." in its path, {where}')
        if not os.path.isfile(path):
            return None
        if os.path.islink(path) or self._escapes(location):
            return _file_problem(location, f"is reached through a link, {where}", strict)
        if os.stat(path).st_nlink > 1:
            problem = _file_problem(location, f"has several hard links, {where}", strict)
            return replace(problem, remedy="Replace the file by a copy of it.")
        return None


def _entry_problem(message: str, sure: bool = True) -> Problem:
    return Problem(rules.EXTERNAL_DATA, message, _SAVE_AGAIN, sure)


def _file_problem(location: str, words: str, sure: bool = True) -> Problem:
    return Problem(rules.EXTERNAL_DATA, f"The external data file {location} {words}.", _COPY, sure)


def reads_constants(op: Op) -> bool:
    """Whether ONNX's inference for the op reads the constants that decide its output's shape."""
    return op.origin == BUILTIN and not op.domain and op.name in _DECIDE_A_SHAPE


def unreadable_by_inference(op: Op, step: Step) -> Iterator[Problem]:
    """Find an external constant that decides a shape, for an op that `reads_constants`. ORT refuses it."""
    given, places = step.given, _DECIDE_A_SHAPE[op.name]
    read = {index: value for index in places if index < len(given) and (value := given[index])}
    external = [i for i, value in read.items() if value.weight and value.weight.location is not None]
    if not external:
        return
    # Most inference gives up before that, if it lacks a size or another of the constants.
    shape = given[0].type.shape if given[0] else None
    has_sizes = op.name in _NEED_NO_SIZES or (shape is not None and all(isinstance(n, int) for n in shape))
    are_constant = all(value.constant is not None and not value.computed for value in read.values())
    sure = step.scope.is_main and has_sizes and are_constant
    message = (
        f"Input {external[0]} decides the output's shape, and shape inference cannot read external data."
    )
    remedy = "Keep small tensors in the model: save it again with a `size_threshold` of 1024."
    yield Problem(rules.EXTERNAL_DATA, message, remedy, sure)
