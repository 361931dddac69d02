"""Metadata entries from what users have: `KEY=VALUE` words and Python mappings."""

import datetime
import json
import numbers
import os
import uuid
from collections.abc import Iterable, Mapping

from ortintrospect._model.inspection import is_utf8
from ortintrospect._util import decode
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


def entries_from_words(words: Iterable[str]) -> dict[str, str]:
    """The value is all that follows the first `=`."""
    entries = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key:
            raise InputError(f"'{word:.80}' is not KEY=VALUE.", "Quote a value that has spaces.")
        entries[key] = value
    return entries
