"""Telling which of the values that a search has found are the user's, and not the library's own.

They come from an example or from the environment. A value that the library's binary spells is not private,
and neither is one that a search without the examples finds too.
"""

import os
from collections.abc import Callable, Iterator, Sequence

from ortintrospect._process import Attributes, FoundAttribute, Given, RawTensor, SearchResult
from ortintrospect._util import decode, encode, privacy
from ortintrospect._worker.search import guesses, library_memory

_PIECE = 8  # bytes. Code may spell a shorter string in several instructions.
_MOST_PIECES = 64
_SHORTEST_NUMBER = 4  # characters. A shorter one is in too many messages to be hidden there.


def mark_private(
    result: SearchResult,
    examples: Sequence[Attributes],
    variables: Sequence[str],
    search_without_examples: Callable[[], SearchResult],
) -> SearchResult:
    """Drop the private values from what is said of the attributes, and note those in the nodes.

    `variables` are those of the environment that the library has read.
    """
    given = [each for example in examples for each in example.values()]
    given += [("string", value) for value in privacy.values_of(variables)]
    given = [each for each in dict.fromkeys(given) if not _is_public(each)]
    private = {each for each in _values_in(result) if _comes_from(each, given) and not _is_public(each)}
    public = set(_values_in(search_without_examples())) if private and examples else set()
    private -= public
    attributes = {name: _without(name, found, private) for name, found in result.attributes.items()}
    texts = (text for each in given if each not in public for text in _spellings(each))
    return result._replace(
        attributes=attributes, private=frozenset(private), secrets=tuple(dict.fromkeys(texts))
    )


def _values_in(result: SearchResult) -> Iterator[Given]:
    yield from (result.example or {}).values()
    for found in result.attributes.values():
        yield from (found.context or {}).values()
        yield from guesses.wrapped("string", found.accepted)
        yield from [found.default] if found.default else []


def _without(name: str, found: FoundAttribute, private: set[Given]) -> FoundAttribute:
    found = found._replace(accepted=tuple(word for word in found.accepted if ("string", word) not in private))
    if found.default is None:
        return found
    others = [each for other, each in (found.context or {}).items() if other != name and each in private]
    is_word_of_table = found.default[0] == "string" and len(found.default[1]) < _PIECE
    if found.default in others or (_comes_from(found.default, others) and not is_word_of_table):
        return found._replace(default=None)  # It follows another attribute, which could not be varied.
    if foreign := [text for text in _texts(found.default) if not _may_be_spelt(text)]:
        sources = (
            each for each in os.environ if any(value in foreign for value in privacy.values_of([each]))
        )
        return found._replace(default=None, from_environment=tuple(sorted(sources)))
    return found


def _may_be_spelt(text: str) -> bool:
    """Whether the binary has a piece of the text. If not, it was read from somewhere, or computed."""
    raw = encode(text)
    starts = range(min(len(raw) - _PIECE + 1, _MOST_PIECES))
    return len(raw) <= _PIECE or any(library_memory.holds(raw[start : start + _PIECE]) for start in starts)


def _is_public(given: Given) -> bool:
    if guesses.is_made_up(given):
        return True
    return given[0].startswith("string") and all(library_memory.holds(encode(text)) for text in _texts(given))


def _comes_from(found: Given, sources: Sequence[Given]) -> bool:
    """Whether it is one of them, perhaps as another type, or a text that holds one or is a part of one."""
    if any(guesses.as_kind(source, found[0]) == found for source in sources):
        return True
    ours = [text.casefold() for text in _texts(found) if text not in guesses.MADE_UP_TEXTS]
    theirs = [text.casefold() for source in sources for text in _texts(source) if text] if ours else []
    return any(one in other or other in one for one in ours for other in theirs)


def _texts(given: Given) -> Sequence[str]:
    kind, value = given
    if isinstance(value, RawTensor):
        return [decode(each) for each in value.strings]
    texts: Sequence[str] = {"string": (value,), "strings": value}.get(kind, ())
    return texts


def _spellings(given: Given) -> list[str]:
    """Give the texts by which a message may quote the value."""
    kind, value = given
    if kind == "strings" and len(value) > _MOST_PIECES:  # a vocabulary
        return ["\n".join(value)]
    if kind == "tensor" or kind.startswith("string"):
        return [text for text in _texts(given) if len(text) > 2]
    numbers = value[:_MOST_PIECES] if kind in guesses.LISTS else [value]
    texts = (f"{number:g}" if isinstance(number, float) else str(number) for number in numbers)
    return [text for text in texts if len(text) >= _SHORTEST_NUMBER]
