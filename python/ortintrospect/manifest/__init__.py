"""The manifest: scans as JSON, for users to commit. `schema.json` beside this file describes it."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ortintrospect import _binary, limits
from ortintrospect._util import StrPath, parse_json, read_text
from ortintrospect._writing import replacing
from ortintrospect.errors import InputError, LimitError, ManifestError
from ortintrospect.library import Library
from ortintrospect.manifest.conversion import MisfitError, from_json, to_json

__all__ = ["FORMAT", "document", "dumps", "load_manifest", "loads", "save_manifest", "to_json"]

FORMAT = 1
_WIDTH = 110
_REWRITE = "Fix it, or write it again: `ortintrospect scan LIBRARY -o FILE`, with `--run` to keep results."


@dataclass(frozen=True)
class _Manifest:
    format: int
    libraries: tuple[Library, ...]


def dumps(libraries: Library | Iterable[Library]) -> str:
    """The manifest's text, which is ASCII and the same on every run."""
    listed = (libraries,) if isinstance(libraries, Library) else tuple(libraries)
    if isinstance(libraries, str) or not all(isinstance(each, Library) for each in listed):
        raise InputError("Only scanned libraries can be saved.", "Give the result of scan or scan_all first.")
    return _render(document(listed)) + "\n"


def document(libraries: Iterable[Library]) -> dict[str, object]:
    """The manifest as JSON data."""
    whole = (replace(library, demands=_binary.demands_of(library)) for library in libraries)
    written: dict[str, object] = to_json(_Manifest(FORMAT, tuple(whole)))
    return written


def save_manifest(libraries: Library | Iterable[Library], path: StrPath) -> None:
    """Write a manifest. A failure leaves an earlier file at `path` whole."""
    text = dumps(libraries)
    with replacing(path) as file:
        file.write(text.encode("ascii"))


def load_manifest(path: StrPath) -> tuple[Library, ...]:
    """Read the libraries in a manifest, which may be saved in UTF-8, UTF-16 or UTF-32."""
    try:
        text = read_text(path, limits.MANIFEST_SIZE)
    except InputError as error:
        if type(error) is not InputError:  # A missing file and a limit have classes of their own.
            raise
        raise ManifestError(error.cause, error.remedy) from None
    return loads(text, os.fspath(path))


def loads(text: str, name: str = "The manifest") -> tuple[Library, ...]:
    """Read the libraries from a manifest's text. `name` is what an error calls it."""
    try:
        parsed = parse_json(text.lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ManifestError(f"{name} is not valid JSON at {place}: {error.msg}.", _REWRITE) from None
    except ValueError:
        raise ManifestError(f"{name} has nesting or a number far past any manifest's.", _REWRITE) from None
    version = parsed.get("format") if isinstance(parsed, dict) else None
    if type(version) is int and version > FORMAT:
        cause = f'{name} has "format": {version}, and this release reads formats up to {FORMAT}.'
        raise ManifestError(cause, "Upgrade ortintrospect.")
    if type(version) is not int or version < 1:
        raise ManifestError(f'{name} is not a manifest: it lacks "format": {FORMAT} at the top.', _REWRITE)
    try:
        libraries = from_json(_Manifest, parsed).libraries
    except MisfitError as error:
        raise ManifestError(f"{name} is malformed at {error.place}: {error}.", _REWRITE) from None
    if not libraries:
        raise ManifestError(f"{name} is malformed at libraries: the list is empty.", _REWRITE)
    return tuple(
        _checked(library, f"{name} is malformed at libraries[{i}]") for i, library in enumerate(libraries)
    )


def _checked(library: Library, malformed: str) -> Library:
    """Check the number and the names of a library's ops, and give each its origin."""
    if len(library.ops) > limits.OPS:
        raise LimitError(f"{malformed}.ops: more than the limit of {limits.OPS:,} ops.", _REWRITE)
    seen = set()
    for index, op in enumerate(library.ops):
        if (op.domain, op.name) in seen:
            raise ManifestError(f"{malformed}.ops[{index}]: {op.qualified_name} is listed twice.", _REWRITE)
        seen.add((op.domain, op.name))
    return replace(library, ops=tuple(replace(op, origin=library.name) for op in library.ops))


def _render(document: object, indent: str = "", is_filled: bool = False) -> str:
    """Write indented JSON in which a small object takes one line, so that a diff shows it whole.

    A list that `is_filled` has as many items on a line as fit.
    """
    if not isinstance(document, dict | list) or not document:
        return json.dumps(document)
    items = document.values() if isinstance(document, dict) else document
    is_leaf = not any(
        isinstance(item, dict) or (isinstance(item, list) and _holds_objects(item)) for item in items
    )
    if is_leaf and len(flat := json.dumps(document)) + len(indent) <= _WIDTH:
        return flat
    inner = indent + "  "
    if isinstance(document, list):
        rows = _rows(document, _WIDTH - len(inner)) if is_filled else [_render(x, inner) for x in document]
        return "[\n" + ",\n".join(inner + row for row in rows) + f"\n{indent}]"
    lines = (
        f"{inner}{json.dumps(key)}: {_render(item, inner, key == 'items')}" for key, item in document.items()
    )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _rows(items: list[object], width: int) -> list[str]:
    rows: list[str] = []
    for text in map(json.dumps, items):
        if rows and len(rows[-1]) + len(text) + 2 < width:
            rows[-1] += f", {text}"
        else:
            rows.append(text)
    return rows


def _holds_objects(items: list[object]) -> bool:
    return bool(items) and isinstance(items[0], dict)
