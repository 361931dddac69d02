"""What `model set --from` reads: JSON, TOML, another model, or what `model show --json` printed."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ortintrospect import limits
from ortintrospect._model.header import header_of
from ortintrospect._model.model import NO_VERSION, Model
from ortintrospect._model.reading import read_model
from ortintrospect._model.recognition import is_model
from ortintrospect._util import StrPath, parse_json, parse_toml, read_text
from ortintrospect.errors import InputError

# Of `model show --json`. A user's own file may have a few of them, and an edited output may lack a few.
_SHOWN_KEYS = {"metadata", "ir_version", "opsets", "graph_name", "weight_bytes", "external_data"}
_ENOUGH_KEYS = 4
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_REMEDY = 'Give a model, a JSON object like {"author": "me"}, or TOML lines like author = "me".'


class EntryFile(NamedTuple):
    name: str
    values: Mapping[str, object]
    header: Mapping[str, object] | None = None  # None: it is neither a model nor the description of one


class _Number(str):
    """A number as it was written: 1.10 is a later version than 1.9, and 1.1 is not."""


def read_entry_file(path: StrPath) -> EntryFile:
    """The kinds are told apart by their content, so that any file name serves."""
    if is_model(path):
        return of_model(read_model(path))
    name, text = os.fspath(path), read_text(path, limits.METADATA_SIZE)
    if not text.strip():  # valid TOML, but with --replace a failed export would wipe the metadata
        raise InputError(f"{name} is empty.", "Give a file that has entries.")
    is_json = text.lstrip().startswith("{") or name.lower().endswith(".json")
    try:
        document = (
            parse_json(text, parse_float=_Number, make_object=_unique) if is_json else _toml(text, name)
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


def of_model(model: Model) -> EntryFile:
    return EntryFile(model.name, model.metadata, header_of(model))


def _of_document(name: str, document: dict[str, object]) -> EntryFile:
    if len(document.keys() & _SHOWN_KEYS) < _ENOUGH_KEYS:
        return EntryFile(name, _flat(document))
    if not isinstance(metadata := document.get("metadata"), dict):
        raise InputError(
            f'{name} is the output of `model show --json`, without an object under "metadata".',
            'Write it again, or give only the entries, like {"author": "me"}.',
        )
    return EntryFile(name, _flat(metadata), _shown_header(document))


def _shown_header(document: dict[str, object]) -> dict[str, object]:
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
    return {
        key: _as_json(value) if isinstance(value, list | dict) else value for key, value in values.items()
    }


def _as_json(value: object) -> str:
    """As `json.dumps`, which has no way to keep a number's spelling."""
    if isinstance(value, _Number):
        return value if _JSON_NUMBER.fullmatch(value) else json.dumps(float(value))
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


def _toml(text: str, name: str) -> dict[str, object]:
    """Read TOML with its tables as dotted keys, since whoever writes `org.author` means that key."""
    toml = parse_toml(text, name, _REMEDY, _Number)
    entries = []
    for path, value in _leaves(toml.table, ()):
        spelling = toml.keys[path].spelling if path in toml.keys else None
        entries.append((".".join(path), spelling if spelling and spelling != str(value) else value))
    return _unique(entries)


def _leaves(table: dict[str, object], parent: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*parent, key))
        else:
            yield (*parent, key), value


def _unique(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key} has two values")
        found[key] = value
    return found
