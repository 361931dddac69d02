"""Changing a model's metadata, and leaving every other byte as it was."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from ortintrospect._model import header, protobuf, rewriting
from ortintrospect._model.edits import Edit
from ortintrospect._model.entry_files import of_model
from ortintrospect._model.inspection import is_utf8
from ortintrospect._model.model import Model
from ortintrospect._model.onnx_values import encoded_entry, entry
from ortintrospect._model.reading import read_model
from ortintrospect._model.window import Window
from ortintrospect._util import FrozenMap, StrPath, locked, protect, protecting_inputs
from ortintrospect.errors import InputError, ModelError

_METADATA = 14  # the field's number in ModelProto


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
    with protecting_inputs():
        if isinstance(values, Model) and values.origin.content is None:
            protect([values.path])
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
    _refuse_harm(model, entries)
    is_edit = _is_in_place(model.path, output)
    rewriting.write_draft(model, lambda window: _pieces(window, entries, fields), target, is_edit=is_edit)
    return FrozenMap(entries)


def _refuse_harm(model: Model, entries: Mapping[str, str]) -> None:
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


def _pieces(window: Window, entries: Mapping[str, str], fields: header.Header) -> list[protobuf.Piece]:
    """The new file. What has not changed is copied, an entry's unknown fields included."""
    model = rewriting.Draft(window, [(0, window.size)])
    old = {entry(window, *each.contents): each.pieces for each in model.fields(_METADATA)}
    model.replace(
        protobuf.tag(_METADATA),
        [old.get(item) or [protobuf.field(_METADATA, encoded_entry(*item))] for item in entries.items()],
    )
    for name, content in fields.items():
        model.replace(header.TAGS[name], [[header.encoded(name, content)]])
    return model.pieces()
