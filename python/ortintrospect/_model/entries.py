"""Metadata entries from what users have: `KEY=VALUE` words, JSON and TOML files, Python mappings."""

import datetime
import json
import numbers
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping

from ortintrospect import limits
from ortintrospect._model.inspection import is_utf8
from ortintrospect._util.files import parse_toml, read_text
from ortintrospect._util.guard import StrPath
from ortintrospect._util.text import decode
from ortintrospect.errors import InputError

_SCALARS = (str, numbers.Number, datetime.date, datetime.time, os.PathLike, uuid.UUID)


def to_entries(values: Mapping[str, object]) -> dict[str, str]:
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
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, _SCALARS):
        return str(value)
    raise TypeError


def from_words(words: Iterable[str]) -> dict[str, str]:
    """The value is all that follows the first `=`."""
    entries = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key:
            raise InputError(f"{word!r:.80} is not KEY=VALUE.", "Quote a value that has spaces.")
        entries[key] = value
    return entries


def from_file(path: StrPath) -> dict[str, object]:
    """A JSON object or a TOML document, told apart by how it starts, so that any file name serves."""
    name, text = os.fspath(path), read_text(path, limits.METADATA_SIZE)
    if not text.strip():  # valid TOML, but with --replace a failed export would wipe the metadata
        raise InputError(f"{name} is empty.", "Give a file that has entries.")
    is_json = text.lstrip().startswith("{") or name.lower().endswith(".json")
    try:
        document = (
            json.loads(text, object_pairs_hook=_unique) if is_json else _unique(_dotted(parse_toml(text), ""))
        )
    except (ValueError, RecursionError) as error:
        why = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(
            f"{name} cannot be read as {'JSON' if is_json else 'TOML'}: {why}.",
            'Give a JSON object like {"author": "me"}, or TOML lines like author = "me".',
        ) from None
    if not isinstance(document, dict):
        raise InputError(f"{name} does not hold a JSON object.", 'Write it like {"author": "me"}.')
    return document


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
