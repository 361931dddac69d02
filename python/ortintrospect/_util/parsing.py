"""Parsing the JSON and TOML that users write.

Both are refused past a depth that no real file has, so that code which walks a document may be recursive.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from ortintrospect._util.errors import InputError, LimitError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DEEPEST = 100  # levels of tables, objects and lists

KeyPath = tuple[str | int, ...]  # keys, and indices of lists


def parse_json(
    text: str,
    *,
    parse_float: Callable[[str], object] | None = None,
    make_object: Callable[[list[tuple[str, object]]], dict[str, object]] | None = None,
) -> object:
    """Parse JSON, or raise a `ValueError`. `parse_float` also gets `NaN` and `Infinity`."""
    too_deep = ValueError("it is nested too deeply")
    try:
        document = json.loads(
            text, parse_float=parse_float, parse_constant=parse_float, object_pairs_hook=make_object
        )
    except RecursionError:
        raise too_deep from None
    level = [document]
    for _ in range(DEEPEST + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    if containers:
        raise too_deep
    return document


class TomlKey(NamedTuple):
    line: int
    spelling: str | None = None  # of its value, if that is a number, a date or a time


@dataclass(frozen=True)
class Toml:
    """A TOML document, and where its keys stand. The keys inside a list in brackets are not located."""

    table: dict[str, object]
    keys: Mapping[KeyPath, TomlKey]

    def line_of(self, path: KeyPath) -> int | None:
        """Give the line of a key or, for what is inside a list, the line on which the list starts."""
        while path and path not in self.keys:
            path = path[:-1]
        return self.keys[path].line if path else None


def parse_toml(text: str, name: str, remedy: str, parse_float: Callable[[str], object] = float) -> Toml:
    """Parse the text of the file `name`. If it is not valid, raise an `InputError` with that remedy."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    keys: dict[KeyPath, TomlKey] = {}
    # The depth is checked first, for tomllib's time and memory grow with the square of a dotted key's length.
    for path, key in _located_keys(text):
        if len(path) > DEEPEST:
            cause = f"{name}:{key.line}: keys or lists are nested deeper than the limit of {DEEPEST}."
            raise LimitError(cause, "Flatten them, or check that it is the file you meant.")
        keys.setdefault(path, key)
    try:
        return Toml(tomllib.loads(text, parse_float=parse_float), keys)
    except ValueError as error:
        raise InputError(f"{name} is not valid TOML: {error}.", remedy) from None


# A closing quote is optional in these patterns, so that invalid text is passed in linear time too.
_KEY_PART = re.compile(r"""[A-Za-z0-9_-]+|"[^"\\\n]*(?:\\[^\n][^"\\\n]*)*"?|'[^'\n]*'?""")
_TOKEN = re.compile(
    rf"""
    "{{3}} [^"\\]* (?: (?: \\. | "(?!"") ) [^"\\]* )* "{{0,5}}    # strings of several lines
    | '{{3}} .*? (?: '{{3,5}} | \Z )
    | \# [^\n]*
    | (?P<key> (?:{_KEY_PART.pattern}) (?: [ \t]* \. [ \t]* (?:{_KEY_PART.pattern}) ){{0,{DEEPEST}}} )
      (?P<equals> [ \t]* = [ \t]*
        (?: (?P<opening> [\[{{] ) | (?P<scalar> [-+\d] [\w.:+-]* (?: [ ]\d [\w.:+-]* )? ) )?
      )?
    | (?P<bracket> [\[\]{{}}] )
    """,
    re.VERBOSE | re.DOTALL,
)
_ANY_ITEM = -1  # stands for the index in a list in brackets


def _located_keys(text: str) -> Iterator[tuple[KeyPath, TomlKey]]:
    """Yield each key of a TOML text with its line, which tomllib does not tell. This validates nothing."""
    table: KeyPath = ()  # of the last header
    unclosed: list[KeyPath] = []  # the lists and inline tables around the token
    lengths: Counter[KeyPath] = Counter()  # of the arrays of tables so far
    header_brackets, line, position = 0, 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start())
        position = token.start()
        if token["bracket"] in ("]", "}"):
            del unclosed[-1:]
        elif token["bracket"] and unclosed:
            unclosed.append(_inside(unclosed[-1], token["bracket"]))
            yield unclosed[-1], TomlKey(line)
        elif token["bracket"]:
            header_brackets += 1
        elif token["key"] and header_brackets:
            table = _header_path(_parts(token["key"]), lengths, is_array=header_brackets > 1)
            header_brackets = 0
            yield from ((table[: end + 1], TomlKey(line)) for end in range(len(table)))
        elif token["equals"]:
            parent = unclosed[-1] if unclosed else table
            path = (*parent, *_parts(token["key"]))
            yield from ((path[:end], TomlKey(line)) for end in range(len(parent) + 1, len(path)))
            yield path, TomlKey(line, token["scalar"])
            if token["opening"]:
                unclosed.append(_inside(path, token["opening"]))
        elif token["key"] and token["key"].count(".") >= DEEPEST:  # It may be the start of a longer key.
            yield _parts(token["key"]), TomlKey(line)


def _inside(path: KeyPath, bracket: str) -> KeyPath:
    return (*path, _ANY_ITEM) if bracket == "[" else path


def _header_path(parts: tuple[str, ...], lengths: Counter[KeyPath], *, is_array: bool) -> KeyPath:
    """Resolve a table's header, in which the name of an array of tables stands for its last table."""
    path: KeyPath = ()
    for number, part in enumerate(parts, 1):
        path = (*path, part)
        if is_array and number == len(parts):
            lengths[path] += 1
        if path in lengths:
            path = (*path, lengths[path] - 1)
    return path


def _parts(key: str) -> tuple[str, ...]:
    return tuple(map(_unquoted, _KEY_PART.findall(key)))


def _unquoted(part: str) -> str:
    if "\\" in part:
        with suppress(ValueError):  # The parser reports an invalid escape later.
            return str(tomllib.loads(f"key = {part}")["key"])
    return part[1:-1] if part[0] in "\"'" else part
