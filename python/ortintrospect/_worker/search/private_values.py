"""Telling which of the values that a search has found are the user's, and not the library's own.

They come from an example or from the environment. A value that is in the library's binary is not private,
and neither is one that a search without the examples finds too.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ortintrospect._process import FoundAttribute, TypedAttributes, TypedValue
from ortintrospect._util import encode, privacy
from ortintrospect._worker.search import guesses, library_memory
from ortintrospect._worker.search.search import DetailedResult

_PIECE = 8  # bytes. Code may hold a shorter string in several instructions.
_MOST_PIECES = 64
_SHORTEST_TEXT, _SHORTEST_NUMBER = 3, 4  # characters. A shorter one is in too many messages to be hidden.


def mark_private(
    result: DetailedResult,
    examples: Sequence[TypedAttributes],
    variables: Sequence[str],
    search_without_examples: Callable[[], DetailedResult],
) -> DetailedResult:
    """Drop the private values from the choices and the defaults, and list those in the example nodes.

    `variables` are those of the environment that the library has read.
    """
    given = [each for example in examples for each in example.values()]
    given += [("string", value) for value in privacy.values_of(variables)]
    given = [each for each in dict.fromkeys(given) if not _is_public(each)]
    private = {each for each in _values_in(result) if _comes_from(each, given) and not _is_public(each)}
    public = set(_values_in(search_without_examples())) if private and examples else set()
    private -= public
    attributes = {name: _without_private(name, found, private) for name, found in result.attributes.items()}
    secrets = dict.fromkeys(text for each in given if each not in public for text in _as_quoted(each))
    return replace(result, attributes=attributes, private=frozenset(private), secrets=tuple(secrets))


def _values_in(result: DetailedResult) -> Iterator[TypedValue]:
    yield from (result.example or {}).values()
    for found in result.attributes.values():
        yield from (found.context or {}).values()
        yield from guesses.as_strings("string", found.accepted)
        yield from [found.default] if found.default else []


def _without_private(name: str, found: FoundAttribute, private: set[TypedValue]) -> FoundAttribute:
    """Drop an attribute's private choices, and a default that is not the library's own."""
    found = replace(found, accepted=tuple(word for word in found.accepted if ("string", word) not in private))
    if found.default is None:
        return found
    others = [each for other, each in (found.context or {}).items() if other != name and each in private]
    is_word_of_table = found.default[0] == "string" and len(found.default[1]) < _PIECE
    if found.default in others or (_comes_from(found.default, others) and not is_word_of_table):
        return replace(found, default=None)  # It depends on another attribute, which could not be varied.
    if foreign := [text for text in _texts(found.default) if not _may_be_in_binary(text)]:
        sources = (
            each for each in os.environ if any(value in foreign for value in privacy.values_of([each]))
        )
        return replace(found, default=None, from_environment=tuple(sorted(sources)))
    return found


def _may_be_in_binary(text: str) -> bool:
    """Whether the binary has a piece of the text. If not, it was read from somewhere, or computed."""
    raw = encode(text)
    starts = range(min(len(raw) - _PIECE + 1, _MOST_PIECES))
    return len(raw) <= _PIECE or any(library_memory.holds(raw[start : start + _PIECE]) for start in starts)


def _is_public(typed: TypedValue) -> bool:
    if guesses.is_stock(typed):
        return True
    return typed[0].startswith("string") and all(library_memory.holds(encode(text)) for text in _texts(typed))


def _comes_from(found: TypedValue, sources: Sequence[TypedValue]) -> bool:
    """Whether it is one of `sources`, perhaps as another type, or a text that holds one or is part of one."""
    if any(guesses.as_kind(source, found[0]) == found for source in sources):
        return True
    ours = [text.casefold() for text in _texts(found) if text not in guesses.STOCK_TEXTS]
    theirs = [text.casefold() for source in sources for text in _texts(source) if text] if ours else []
    return any(one in other or other in one for one in ours for other in theirs)


def _texts(typed: TypedValue) -> Sequence[str]:
    kind, value = typed
    texts: Sequence[str] = {"string": (value,), "strings": value}.get(kind, ())
    return value.strings if kind == "tensor" else texts


def _as_quoted(typed: TypedValue) -> list[str]:
    """List the texts by which a message may quote the value."""
    kind, value = typed
    if kind == "strings" and len(value) > _MOST_PIECES:  # a vocabulary
        return ["\n".join(value)]
    if kind == "tensor" or kind.startswith("string"):
        return [text for text in _texts(typed) if len(text) >= _SHORTEST_TEXT]
    numbers = value[:_MOST_PIECES] if kind in guesses.LISTS else [value]
    texts = (f"{number:g}" if isinstance(number, float) else str(number) for number in numbers)
    return [text for text in texts if len(text) >= _SHORTEST_NUMBER]
