"""What ORT and ONNX's checker refuse in a tensor whose data is in another file."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache

from ortintrospect._features.check.uses import Known
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import ExternalFile, Model, Weight, leads_outside, whole_number
from ortintrospect._semantics import releases
from ortintrospect._util import count
from ortintrospect.schema import BUILTIN, Op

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


class ExternalData:
    """The file system is asked once about each file."""

    def __init__(self, model: Model, release: int) -> None:
        self._model, self._release = model, release
        self._folder = os.path.dirname(model.path)
        self._needed: dict[str, int] = {}
        self._escapes, self._unsafe = cache(self._is_outside), cache(self._checker_objection)

    def when_loaded(self, weight: Weight, *, is_sparse: bool) -> Iterator[Problem]:
        """`shortfalls` has the rest, once every tensor has been here."""
        yield from self._entries(weight)
        if weight.type == "tensor(string)":
            yield _entry("Strings cannot be external data.")
        if not (location := weight.location):
            return
        self._needed[location] = max(self._needed.get(location, 0), weight.offset + weight.size)
        confined = self._release >= (releases.CONFINES_SPARSE_DATA if is_sparse else releases.CONFINES_DATA)
        if os.path.isabs(location):
            yield _file(
                location, "has an absolute path", confined or self._release < releases.READS_ABSOLUTE_DATA
            )
        elif self._escapes(location):
            is_link = os.path.normpath(location).split(os.sep)[0] != os.pardir
            words = "is a link that leads outside" if is_link else "is outside"
            yield _file(location, f"{words} the model's folder", confined)

    def when_checked(self, weight: Weight) -> Iterator[Problem]:
        if any(field.most for field in weight.data_fields):
            yield _entry("The data is both external and in the model.")
        if not (location := weight.location):
            yield _entry("The external data has no location.")
            return
        if not location.endswith(os.sep) or self._release >= releases.CONFINES_DATA:
            self._needed.setdefault(location, 0)
        if objection := self._unsafe(location):
            yield objection

    def shortfalls(self) -> Iterator[Problem]:
        """Also for a file that ORT will not open: other tools do."""
        for file in self._model.external_data:
            needed = ExternalFile(file.location, file.path, self._needed.get(file.location, 0))
            if file.location in self._needed and (words := needed.shortfall):
                yield Problem(rules.EXTERNAL_DATA, f"The external data file {file.location} {words}.")
            elif file.location and (words := file.shortfall):
                yield Problem(
                    rules.EXTERNAL_DATA, f"The external data file {file.location} {words}.", sure=False
                )

    def _entries(self, weight: Weight) -> Iterator[Problem]:
        if not weight.location:
            yield _entry("The external data has no location.")
        if [key for key, _ in weight.entries].count("location") > 1:
            sure = self._release >= releases.REFUSES_TWO_LOCATIONS
            yield _entry("The external data has two locations.", sure)
        for key, value in weight.entries:
            if key and key.startswith("prepacked") and value is not None:
                if self._release < releases.PREPACKED_DATA:
                    yield _entry(f"Prepacked weights need ONNX Runtime 1.{releases.PREPACKED_DATA}.")
            elif key not in _KEYS:
                yield _entry(f'The external data has the unknown key "{key or "":.40}".')
            elif not value and (key != "location" or weight.location):
                yield _entry(f"The external data has an empty {key}.")
            elif value and key in ("offset", "length") and self._number(key, value) is None:
                yield _entry(f'The external data has the {key} "{value:.40}", which is not a plain number.')
        length = self._number("length", dict(weight.entries).get("length") or "")
        if length and length != weight.size:
            needed = count(weight.size, "byte")
            yield _entry(f"The external data has the length {length:,}, and the tensor has {needed}.")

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
            return _file(location, "has an absolute path", True)
        if os.pardir in os.path.normpath(location):
            return _file(location, f'has ".." in its path, {where}', True)
        if not os.path.isfile(path):
            return None
        if os.path.islink(path) or self._escapes(location):
            return _file(location, f"is reached through a link, {where}", strict)
        if os.stat(path).st_nlink > 1:
            return _file(location, f"has several hard links, {where}", strict)
        return None


def _entry(message: str, sure: bool = True) -> Problem:
    return Problem(rules.EXTERNAL_DATA, message, _SAVE_AGAIN, sure)


def _file(location: str, words: str, sure: bool) -> Problem:
    return Problem(rules.EXTERNAL_DATA, f"The external data file {location} {words}.", _COPY, sure)


def unreadable_by_inference(op: Op, given: Sequence[Known | None], is_main_graph: bool) -> Iterator[Problem]:
    """ONNX's inference reads the constants that decide a shape, and fails on one that is external."""
    places = _DECIDE_A_SHAPE.get(op.name, ()) if op.origin == BUILTIN and not op.domain else ()
    read = {index: value for index in places if index < len(given) and (value := given[index])}
    external = [i for i, value in read.items() if value.weight and value.weight.location is not None]
    if not external:
        return
    # Most inference gives up before that, if it lacks a size or another of the constants.
    shape = given[0].type.shape if given[0] else None
    has_sizes = op.name in _NEED_NO_SIZES or (shape is not None and all(isinstance(n, int) for n in shape))
    sure = is_main_graph and has_sizes and all(value.constant is not None for value in read.values())
    message = (
        f"Input {external[0]} decides the output's shape, and shape inference cannot read external data."
    )
    remedy = "Keep small tensors in the model: save it again with a `size_threshold` of 1024."
    yield Problem(rules.EXTERNAL_DATA, message, remedy, sure)
