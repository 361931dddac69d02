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
from ortintrospect._util import StrPath, parse_toml, read_text
from ortintrospect.errors import InputError

# Of `model show --json`. A user's own file may have a few of them, and an edited output may lack a few.
_SHOWN_KEYS = {"metadata", "ir_version", "opsets", "graph_name", "weight_bytes", "external_data"}
_ENOUGH_KEYS = 4
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
# A TOML string or comment, or else an equals sign and the number, date or time after it.
_TOML_TOKEN = re.compile(
    r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"{3,5}|"[^"\\]*(?:\\.[^"\\]*)*"'
    r"|'{3}.*?'{3,5}|'[^']*'|#[^\r\n]*"
    r"|=[ \t]*([-+\d][\w.:+-]*(?: \d[\w.:+-]*)?)",
    re.DOTALL,
)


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
        document = _json(text) if is_json else _toml(text)
        if isinstance(document, dict):
            return _of_document(name, document)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        why = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(
            f"{name} cannot be read as {'JSON' if is_json else 'TOML'}: {why}.",
            'Give a model, a JSON object like {"author": "me"}, or TOML lines like author = "me".',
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


def _json(text: str) -> object:
    return json.loads(text, object_pairs_hook=_unique, parse_float=_Number, parse_constant=_Number)


def _toml(text: str) -> dict[str, object]:
    """The parser keeps the spelling of floats only. A second reading, with quotes added, gives the others."""
    values = _unique(_dotted(parse_toml(text, _Number), ""))
    quoted = _TOML_TOKEN.sub(lambda token: f'= "{token[1]}"' if token[1] else token[0], text)
    for key, spelling in _dotted(parse_toml(quoted), ""):
        if isinstance(spelling, str) and spelling != str(values[key]):
            values[key] = spelling
    return values


def _dotted(table: dict[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    """TOML reads `org.author = "me"` as a table; whoever wrote it meant the key `org.author`."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _unique(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key} has two values")
        found[key] = value
    return found
