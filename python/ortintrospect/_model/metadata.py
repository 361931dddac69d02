"""Changing a model's metadata, and leaving every other byte as it was."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace as changed

from ortintrospect._model import header, protobuf
from ortintrospect._model.edits import Edit, warn
from ortintrospect._model.entry_files import of_model
from ortintrospect._model.graph import ExternalFile
from ortintrospect._model.inspection import is_utf8
from ortintrospect._model.model import Model
from ortintrospect._model.onnx_values import entry
from ortintrospect._model.reading import read_model
from ortintrospect._model.window import Window, check_unchanged, reopened
from ortintrospect._util.frozen import FrozenMap
from ortintrospect._util.guard import StrPath, protecting_inputs
from ortintrospect._util.writing import locked, replacing
from ortintrospect.errors import InputError, LimitError, ModelError

_METADATA = 14  # the field's number in ModelProto

_Part = tuple[int, protobuf.Piece]  # a field, after its tag


def set_metadata(
    path: StrPath,
    values: Mapping[str, object] | Model | None = None,
    *,
    replace: bool = False,
    remove: Iterable[str] = (),
    output: StrPath | None = None,
    description: str | None = None,
    producer: str | None = None,
    producer_version: str | None = None,
    domain: str | None = None,
    version: int | None = None,
) -> FrozenMap[str]:
    """Add or change entries, in place or in a copy at `output`, and return those that the model then has.

    `values` is a mapping, or a `Model` whose entries are copied. `replace` first drops every entry, and
    `remove` drops the given keys. The other keywords set the fields of the header; "" clears a text.
    """
    files = [of_model(values)] if isinstance(values, Model) else []
    written = {} if values is None or isinstance(values, Model) else values
    fields = {
        "description": description,
        "producer": producer,
        "producer_version": producer_version,
        "domain": domain,
        "version": version,
    }
    removed = [remove] if isinstance(remove, str) else list(remove)
    return apply(Edit(files, written, fields, replace, removed), path, output)


def apply(edit: Edit, path: StrPath, output: StrPath | None) -> FrozenMap[str]:
    with editing(path, output) as model:
        return write_metadata(model, edit.entries(model), edit.header(model), output)


@contextmanager
def editing(path: StrPath, output: StrPath | None) -> Iterator[Model]:
    """The model, which no other edit replaces while the block lasts."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A {type(path).__name__} is not a model's path.", "Give an .onnx file.")
    with protecting_inputs(), locked(path) if _is_in_place(path, output) else nullcontext():
        yield read_model(path)


def _is_in_place(path: StrPath, output: StrPath | None) -> bool:
    return output is None or os.path.realpath(output) == os.path.realpath(path)


def write_metadata(
    model: Model, entries: Mapping[str, str], fields: header.Header, output: StrPath | None
) -> FrozenMap[str]:
    """`entries` are all that the model is to have, and `fields` those of its header that change."""
    target = model.path if output is None else os.fspath(output)
    external = [_located(file, model) for file in model.external_data]
    _refuse_harm(model, entries, external, target)
    with reopened(model.origin) as window:
        pieces = _pieces(window, entries, fields)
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


def _pieces(window: Window, entries: Mapping[str, str], fields: header.Header) -> list[protobuf.Piece]:
    """The new file. What has not changed is copied, an entry's unknown fields included."""
    parts: list[_Part] = []
    old: dict[tuple[str, str], protobuf.Piece] = {}
    start = 0
    for key, value, stop in protobuf.fields(window, 0, window.size):
        if key == protobuf.tag(_METADATA):
            old[entry(window, value, stop)] = range(start, stop)
        parts.append((key, range(start, stop)))
        start = stop
    parts = _replaced(
        parts, protobuf.tag(_METADATA), [old.get(item) or _encoded(*item) for item in entries.items()]
    )
    for name, content in fields.items():
        parts = _replaced(parts, header.TAGS[name], [header.encoded(name, content)])
    return [piece for _, piece in parts]


def _replaced(parts: list[_Part], tag: int, pieces: list[protobuf.Piece]) -> list[_Part]:
    """The pieces go where the first field with that tag was, or else where protobuf would write them."""
    same = (index for index, (key, _) in enumerate(parts) if key == tag)
    later = (index for index, (key, _) in enumerate(parts) if key >> 3 > tag >> 3)
    at = next(same, next(later, len(parts)))
    return [
        *parts[:at],
        *((tag, piece) for piece in pieces),
        *(part for part in parts[at:] if part[0] != tag),
    ]


def _encoded(key: str, value: str) -> bytes:
    return protobuf.field(_METADATA, protobuf.field(1, key.encode()) + protobuf.field(2, value.encode()))
