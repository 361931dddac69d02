"""Changing a model's metadata entries and header: what users may give, and what the model then has.

Entries come from a mapping, `KEY=VALUE` words, JSON, TOML, another model, or `model show --json`.
"""

import datetime
import json
import numbers
import operator
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple, SupportsIndex

from ortintrospect import limits
from ortintrospect._binary import HEAD_SIZE, FileKind, kind_of
from ortintrospect._model import stamps
from ortintrospect._model.ir_versions import checked_ir_version
from ortintrospect._model.model import NO_VERSION, Header, Model, header_of, model_stamp
from ortintrospect._model.reading import is_model, read_model
from ortintrospect._model.rewriting import HEADER_TAGS, write_entries
from ortintrospect._util import (
    FrozenMap,
    StrPath,
    decode,
    is_utf8,
    parse_json,
    parse_toml,
    protect,
    protecting_inputs,
    read_text,
    some,
    warn_caller,
)
from ortintrospect._writing import locked
from ortintrospect.errors import InputError, ModelError, ModelWarning
from ortintrospect.schema import qualify

_SCALARS = (str, numbers.Number, datetime.date, datetime.time, os.PathLike, uuid.UUID)
# Keys by which a user may mean a field of the header, beside its own name.
_OTHER_NAMES = {
    "producer_name": "producer",
    "model_version": "version",
    "doc": "description",
    "doc_string": "description",
}
# Of `model show --json`. A user's own file may have a few of them, and an edited output may lack a few.
_SHOWN_KEYS = {"metadata", "ir_version", "opsets", "graph_name", "weight_bytes", "external_data"}
_ENOUGH_KEYS = 4
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_REMEDY = 'Give a model, a JSON object like {"author": "me"}, or TOML lines like author = "me".'


class EntryFile(NamedTuple):
    """The entries that a file or another model supplies."""

    name: str
    values: Mapping[str, object]
    header: Mapping[str, object] | None = None  # None: it is neither a model nor the description of one


@dataclass(frozen=True)
class MetadataEdit:
    """What `model set` is asked to do. A later file wins, and `values` and `fields` win over all files."""

    files: Sequence[EntryFile]
    values: Mapping[str, object]
    fields: Mapping[str, object]  # of the header; None leaves one as it is
    replace: bool
    removed: Sequence[str]
    with_header: bool = False  # also take the header of each model among the files

    def entries(self, model: Model) -> dict[str, str]:
        """Work out all the entries that the model is to have."""
        found = {} if self.replace else self._kept(model)
        for file in self.files:
            taken = self._written(file.values, model) if file.header is None else self._copied(file)
            if stamps.KEY in taken:
                self._fit_stamp(taken, file.name, model)
            found.update(taken)
        return found | self._written(self.values, model)

    def header(self, model: Model) -> Header:
        """Work out the fields of the header that are to change."""
        fields = dict(self.fields)
        ir_version = fields.pop("ir_version")
        present, given = header_of(model), dict(_to_header(fields))
        if ir_version is not None:
            given["ir_version"] = checked_ir_version(model, ir_version)
        copied: dict[str, object] = {}
        for file in self.files:
            other = {name: value for name, value in (file.header or {}).items() if name not in given}
            if self.with_header:
                copied.update(other)
            elif names := [name for name, value in other.items() if value and value != present[name]]:
                words = ", ".join(names).replace("_", " ")
                _warn(f"The header of {file.name} has another {words}. Only --with-header copies that.")
        changed = {name: value for name, value in copied.items() if value != present[name]}
        return {**_to_header(changed), **given}

    def _kept(self, model: Model) -> dict[str, str]:
        """Give the model's entries that are not removed, and warn of a key that nothing has."""
        for key in self.removed:
            if key not in model.metadata and not any(key in file.values for file in self.files):
                _warn(f"{model.name} has no metadata entry {key} to remove.")
        return {key: value for key, value in model.metadata.items() if key not in self.removed}

    def _written(self, values: Mapping[str, object], model: Model) -> dict[str, str]:
        """Check entries that the user wrote, and warn of a key that seems meant for the header."""
        entries = _to_entries(values)
        if both := [key for key in self.removed if key in entries]:
            raise InputError(f"The key {both[0]} is to be both set and removed.", "Ask for one of the two.")
        for key in entries:
            if key not in model.metadata and (name := _field_named(key)) and self.fields[name] is None:
                option = f"--{name.replace('_', '-')} ({name}= in Python)"
                field = (
                    "version, a whole number"
                    if name == "version"
                    else name.replace("ir_", "IR ").replace("_", " ")
                )
                _warn(f"The key {key} makes an entry. To set the header's own {field}, use {option}.")
        return entries

    def _copied(self, file: EntryFile) -> dict[str, str]:
        """Take another model's entries.

        One that has none is refused, so that `replace` with the two models swapped loses nothing.
        """
        if not file.values and (self.replace or not self.with_header):
            raise InputError(
                f"{file.name} has no metadata entries. Nothing was written.",
                "Take them from the model that has them. For the header's fields alone, add --with-header.",
            )
        return _to_entries({key: value for key, value in file.values.items() if key not in self.removed})

    def _fit_stamp(self, taken: dict[str, str], origin: str, model: Model) -> None:
        """Cut a copied stamp to what is true of this model, or take it out of `taken`."""
        text = taken.pop(stamps.KEY)
        if not self.replace and model_stamp(model):
            if text != model.metadata[stamps.KEY]:
                _warn(f"{model.name} keeps its own stamp, not that of {origin}.")
            return
        try:
            stamp = stamps.read_stamp({stamps.KEY: text})
        except ModelError as error:
            _warn(f"The stamp of {origin} is left out. {error.cause}")
            return
        used = {qualify(domain, op) for domain, ops in model.op_counts.items() for op in ops}
        if not (unused := [op for ops in stamp.values() for op in ops if op not in used]):
            taken[stamps.KEY] = text
            return
        cut = ((name, tuple(op for op in ops if op in used)) for name, ops in stamp.items())
        if kept := FrozenMap((name, ops) for name, ops in cut if ops):
            taken[stamps.KEY] = stamps.dumps(kept, stamps.read_packages({stamps.KEY: text}))
        outcome = "copied only in part" if kept else "left out"
        _warn(f"{model.name} does not use {some(unused)}, so the stamp of {origin} is {outcome}.")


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
    ir_version: int | None = None,
) -> FrozenMap[str]:
    """Add or change entries, in place or in a copy at `output`, and return those that the model then has.

    `values` is a mapping, or a `Model` whose entries are copied. `replace` first drops every entry, and
    `remove` drops the given keys. The other keywords set the fields of the header; "" clears a text.
    `ir_version` is refused if the model uses what that version lacks.
    """
    files = [_of_model(values)] if isinstance(values, Model) else []
    written = {} if values is None or isinstance(values, Model) else values
    fields = {
        "description": description,
        "producer": producer,
        "producer_version": producer_version,
        "domain": domain,
        "version": version,
        "ir_version": ir_version,
    }
    removed = [remove] if isinstance(remove, str) else list(remove)
    with protecting_inputs():
        if isinstance(values, Model) and values.origin.content is None:
            protect([values.path])
        return apply_edit(MetadataEdit(files, written, fields, replace, removed), path, output)


def apply_edit(edit: MetadataEdit, path: StrPath, output: StrPath | None) -> FrozenMap[str]:
    """Make the edit in place, or in a copy at `output`. Returns the entries that the model then has."""
    with editing(path, output) as model:
        entries = edit.entries(model)
        write_metadata(model, entries, edit.header(model), output)
    return FrozenMap(entries)


@contextmanager
def editing(path: StrPath, output: StrPath | None) -> Iterator[Model]:
    """Read a model for an edit. If that is in place, other edits wait until the block ends."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A {type(path).__name__} is not a model's path.", "Give an .onnx file.")
    with protecting_inputs(), locked(path) if _is_in_place(path, output) else nullcontext():
        yield read_model(path)


def _is_in_place(path: StrPath, output: StrPath | None) -> bool:
    return output is None or os.path.realpath(output) == os.path.realpath(path)


def write_metadata(model: Model, entries: Mapping[str, str], fields: Header, output: StrPath | None) -> None:
    """Write the model with exactly these entries, and with these fields of its header changed."""
    target = model.path if output is None else os.fspath(output)
    _require_writable(model, entries)
    write_entries(model, entries, fields, target, is_edit=_is_in_place(model.path, output))


def _require_writable(model: Model, entries: Mapping[str, str]) -> None:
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


def _warn(message: str) -> None:
    warn_caller(message, ModelWarning)


def _to_entries(values: Mapping[str, object]) -> dict[str, str]:
    """Check the keys, and make each value a string."""
    if not isinstance(values, Mapping):
        raise InputError(f"The metadata is a {type(values).__name__}.", "Give a mapping of keys to values.")
    entries = {}
    for key, value in values.items():
        if not isinstance(key, str) or not key:
            raise InputError(f"{key!r:.80} cannot be a metadata key.", "Give a string that is not empty.")
        entries[key] = _text(key, value)
        if not is_utf8(key + entries[key]):
            raise InputError(f"The metadata entry {key} is not UTF-8.", "Convert it, or encode it as base64.")
    return entries


def _text(key: str, value: object) -> str:
    """Give the string that is stored for a value: JSON for a list or a mapping."""
    if isinstance(value, bytes):
        return decode(value)
    if isinstance(value, _SCALARS) or getattr(value, "ndim", None) == 0:
        return str(value)
    try:
        if value is not None:
            return json.dumps(value, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError, RecursionError):
        pass
    raise InputError(
        f"The metadata entry {key} has {'no value' if value is None else 'a value that cannot be stored'}.",
        "Give a string, a number, or a list or mapping of those. To drop an entry, remove its key.",
    )


def _plain(value: object) -> object:
    """Convert what `json.dumps` does not know, such as a numpy array."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, _SCALARS):
        return str(value)
    raise TypeError


def entries_from_words(words: Iterable[str]) -> dict[str, str]:
    """Read `KEY=VALUE` words. The value is all that follows the first `=`."""
    entries = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key:
            raise InputError(f"'{word:.80}' is not KEY=VALUE.", "Quote a value that has spaces.")
        entries[key] = value
    return entries


def _to_header(fields: Mapping[str, object]) -> Header:
    """Check the fields that are not None."""
    given = {name: value for name, value in fields.items() if value is not None}
    return {
        name: _header_version(value) if name == "version" else _header_text(name, value)
        for name, value in given.items()
    }


def _header_version(value: object) -> int:
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    if isinstance(value, SupportsIndex) and 0 <= (number := operator.index(value)) < NO_VERSION:
        return number
    raise InputError(
        f"The header cannot hold the version {value!s:.80}: it takes a whole number from 0 to 2**63 - 2.",
        "Give such a number, or store the version as an entry, like release=1.10.",
    )


def _header_text(name: str, value: object) -> str:
    if not isinstance(value, str) or not is_utf8(value):
        raise InputError(f"The {name.replace('_', ' ')} is not UTF-8 text.", "Give a string.")
    return value


def _field_named(key: str) -> str | None:
    """Name the field of the header that an entry's key may be meant for."""
    name = key.casefold().replace("-", "_").replace(" ", "_")
    return name if name in HEADER_TAGS else _OTHER_NAMES.get(name)


class _SpeltNumber(str):
    """A number as it was written: 1.10 is a later version than 1.9, and 1.1 is not."""


def read_entry_file(path: StrPath) -> EntryFile:
    """Read what `model set --from` is given. Its kind is told by its content, so that any name serves."""
    if is_model(path):
        return _of_model(read_model(path))
    name, text = os.fspath(path), read_text(path, limits.METADATA_SIZE)
    if not text.strip():  # valid TOML, but with --replace a failed export would wipe the metadata
        raise InputError(f"{name} is empty.", "Give a file that has entries.")
    is_json = kind_of(text.lstrip()[:HEAD_SIZE].encode()) is FileKind.JSON or name.lower().endswith(".json")
    try:
        document = (
            parse_json(text, parse_float=_SpeltNumber, make_object=_unique) if is_json else _toml(text, name)
        )
        if isinstance(document, dict):
            return _of_document(name, document)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{name} cannot be read as {'JSON' if is_json else 'TOML'}: {error}.", _REMEDY
        ) from None
    raise InputError(f"{name} does not hold a JSON object.", 'Write it like {"author": "me"}.')


def _of_model(model: Model) -> EntryFile:
    return EntryFile(model.name, model.metadata, header_of(model))


def _of_document(name: str, document: dict[str, object]) -> EntryFile:
    """Take the entries of parsed JSON or TOML, which is the user's own or from `model show --json`."""
    if len(document.keys() & _SHOWN_KEYS) < _ENOUGH_KEYS:
        return EntryFile(name, _flat(document))
    if not isinstance(metadata := document.get("metadata"), dict):
        raise InputError(
            f'{name} is the output of `model show --json`, without an object under "metadata".',
            'Write it again, or give only the entries, like {"author": "me"}.',
        )
    return EntryFile(name, _flat(metadata), _shown_header(document))


def _shown_header(document: dict[str, object]) -> dict[str, object]:
    """Take the header from the output of `model show --json`."""
    producer, version = document.get("producer"), document.get("model_version")
    parts = producer if isinstance(producer, dict) else {"name": producer}
    return {
        "description": document.get("doc"),
        "producer": parts.get("name"),
        "producer_version": parts.get("version"),
        "domain": document.get("domain"),
        "version": 0 if version == NO_VERSION else version,
    }


def _flat(values: dict[str, object]) -> dict[str, object]:
    """Turn the lists and objects among the values into JSON text."""
    return {
        key: _as_json(value) if isinstance(value, list | dict) else value for key, value in values.items()
    }


def _as_json(value: object) -> str:
    """Write JSON in which numbers keep their spelling, which `json.dumps` cannot do."""
    if isinstance(value, _SpeltNumber):
        return value if _JSON_NUMBER.fullmatch(value) else json.dumps(float(value))
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


def _toml(text: str, name: str) -> dict[str, object]:
    """Read TOML with its tables as dotted keys, since whoever writes `org.author` means that key."""
    toml = parse_toml(text, name, _REMEDY, _SpeltNumber)
    entries = []
    for path, value in _leaves(toml.table, ()):
        spelling = toml.keys[path].spelling if path in toml.keys else None
        entries.append((".".join(path), spelling if spelling and spelling != str(value) else value))
    return _unique(entries)


def _leaves(table: dict[str, object], parent: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    """Yield each value that is no table, with the keys that lead to it."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*parent, key))
        else:
            yield (*parent, key), value


def _unique(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    """Make a dict, and raise a `ValueError` if a key has two different values."""
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key} has two values")
        found[key] = value
    return found
