"""Changing a model's metadata, and leaving every other byte as it was."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace as changed

from ortintrospect._model import protobuf
from ortintrospect._model.entries import to_entries
from ortintrospect._model.graph import ExternalFile
from ortintrospect._model.inspection import is_utf8
from ortintrospect._model.model import Model
from ortintrospect._model.onnx_values import entry
from ortintrospect._model.reading import read_model
from ortintrospect._model.window import Window, check_unchanged, reopened
from ortintrospect._util.frozen import FrozenMap
from ortintrospect._util.guard import StrPath, protecting_inputs
from ortintrospect._util.text import printable
from ortintrospect._util.writing import locked, replacing
from ortintrospect.errors import InputError, LimitError, ModelError, ModelWarning

_METADATA = 14  # the field's number in ModelProto


def warn(message: str) -> None:
    """On behalf of a public function that called the one that calls this."""
    warnings.warn(printable(message), ModelWarning, stacklevel=4)


def set_metadata(
    path: StrPath,
    values: Mapping[str, object] | None = None,
    *,
    replace: bool = False,
    remove: Iterable[str] = (),
    output: StrPath | None = None,
) -> FrozenMap[str]:
    """Add or change entries, in place or in a copy at `output`, and return those that the model then has.

    `replace` first drops every entry, and `remove` drops the given keys.
    """
    entries = to_entries({} if values is None else values)
    removed = [remove] if isinstance(remove, str) else list(remove)
    if both := [key for key in removed if key in entries]:
        raise InputError(f"The key {both[0]} is to be both set and removed.", "Ask for one of the two.")
    with editing(path, output) as model:
        kept = {} if replace else _without(model, removed)
        return write_metadata(model, {**kept, **entries}, output)


@contextmanager
def editing(path: StrPath, output: StrPath | None) -> Iterator[Model]:
    """The model, which no other edit replaces while the block lasts."""
    is_edit = isinstance(path, str | os.PathLike) and _is_in_place(path, output)
    with protecting_inputs(), locked(path) if is_edit else nullcontext():
        yield read_model(path)


def _is_in_place(path: StrPath, output: StrPath | None) -> bool:
    return output is None or os.path.realpath(output) == os.path.realpath(path)


def _without(model: Model, removed: list[str]) -> dict[str, str]:
    for key in removed:
        if key not in model.metadata:
            warn(f"{model.name} has no metadata entry {key} to remove.")
    return {key: value for key, value in model.metadata.items() if key not in removed}


def write_metadata(model: Model, entries: Mapping[str, str], output: StrPath | None) -> FrozenMap[str]:
    target = model.path if output is None else os.fspath(output)
    external = [_located(file, model) for file in model.external_data]
    _refuse_harm(model, entries, external, target)
    with reopened(model.origin) as window:
        pieces = _pieces(window, entries)
        if sum(map(len, pieces)) > protobuf.LARGEST_MESSAGE:
            raise LimitError(
                f"{model.name} would be larger than the 2 GiB that an ONNX file can be. Nothing was written.",
                "Move its weights to external data.",
            )
        is_edit = _is_in_place(model.path, output)
        with replacing(target, is_model=True, is_edit=is_edit) as file:
            protobuf.write(window, pieces, file)
            if is_edit:  # Another program may have changed it meanwhile.
                check_unchanged(model.origin)
    beside = os.path.dirname(target)
    left = [file.location for file in external if not _same(file.path, os.path.join(beside, file.location))]
    if left and output is not None:
        warn(f"{target} is away from its external data. Copy {', '.join(left)} beside it.")
    return FrozenMap(entries)


def _located(file: ExternalFile, model: Model) -> ExternalFile:
    return changed(file, path=model.beside_real_file(file.location)) if file.problem else file


def _same(one: str, other: str) -> bool:
    return os.path.exists(other) and os.path.samefile(one, other)


def _refuse_harm(model: Model, entries: Mapping[str, str], external: list[ExternalFile], target: str) -> None:
    if model.format == "ort":
        raise ModelError(
            f"{model.name} is in the .ort format, whose metadata cannot be changed.",
            "Change the .onnx model and convert it again.",
        )
    for key, value in entries.items():
        if not is_utf8(key + value):
            raise ModelError(
                f"The metadata entry {key} of {model.name} is not UTF-8. Nothing was written.",
                "Give it a new value or remove it in the same call.",
            )
    for file in external:
        if file.problem:
            raise ModelError(
                f"The external data file {file.location} {file.problem}. Nothing was written.",
                "Put the whole file beside the model.",
            )
        if _same(file.path, target):
            raise InputError(f"{target} holds the weights of {model.name}.", "Write to another file.")


def _pieces(window: Window, entries: Mapping[str, str]) -> list[protobuf.Piece]:
    """The new file. Entries go where the first one was, or else where protobuf would write them."""
    pieces: list[protobuf.Piece] = []
    old: dict[tuple[str, str], protobuf.Piece] = {}
    first = later = None
    start = 0
    for key, value, stop in protobuf.fields(window, 0, window.size):
        if key == protobuf.tag(_METADATA):
            old[entry(window, value, stop)] = range(start, stop)
            first = len(pieces) if first is None else first
        else:
            later = len(pieces) if later is None and key >> 3 > _METADATA else later
            pieces.append(range(start, stop))
        start = stop
    at = next(place for place in (first, later, len(pieces)) if place is not None)
    pieces[at:at] = [old.get(item) or _encoded(*item) for item in entries.items()]
    return pieces


def _encoded(key: str, value: str) -> bytes:
    return protobuf.field(_METADATA, protobuf.field(1, key.encode()) + protobuf.field(2, value.encode()))
