"""Values to try for an attribute. None is taken from a particular library, and none has a path separator."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ortintrospect._worker.search import code_words as binary
from ortintrospect._worker.search import nodes
from ortintrospect._worker.search import table_words as statics
from ortintrospect._worker.search.nodes import Given, Values
from ortintrospect._worker.search.probe import Subject
from ortintrospect._worker.search.trials import Trial

MARKER = "qzv"  # a string that no code knows
EMPTY: dict[str, Any] = {"int": 0, "float": 0.0, "string": "", "ints": (), "floats": (), "strings": ()}
# The smallest texts in common formats: JSON, tables, pairs.
FORMATS = ("{}", "[]", "0", "1", '{"a":0}', "[0]", '["a"]', "a b", "0 0", "0\t0", "a\t0", "0,0", "a=0", "a:0")

_ELEMENT_CODES = {1: "f", 7: "q", 6: "i", 11: "d", 2: "B", 9: "?", 10: "e", 3: "b"}
_TENSORS = (
    *((element, (1,), struct.pack(code, 1), ()) for element, code in _ELEMENT_CODES.items()),
    (nodes.STRING, (1,), b"", (b"a",)),
    *(
        (element, dims, struct.pack(_ELEMENT_CODES[element], 1) * count, ())
        for dims, count in (((), 1), ((2,), 2), ((4,), 4), ((1, 1), 1), ((4, 4), 16), ((1, 1, 1, 1), 1))
        for element in (nodes.FLOAT, nodes.INT64)
    ),
)
# Tried on every attribute, to see what each changes. The first is the first guess.
_BASIC: dict[str, tuple[Any, ...]] = {
    "int": (1, 43, 0, 2, -1),
    "float": (1.0, 0.34375, 0.0, -1.0),
    "string": ("a", MARKER, ""),
    "ints": ((1, 1, 1, 1), (43, 44), (43, 44, 45, 46), (43,), (0, 0, 0, 0)),
    "floats": ((1.0, 1.0, 1.0, 1.0), (0.34375, 0.40625), (0.34375, 0.40625, 0.46875, 0.53125), (0.34375,)),
    "strings": (("a",), (MARKER,), (MARKER, MARKER + "2")),
    "tensor": _TENSORS[:2],
    nodes.RANK: (1, 3, 4, 0, 5),
    nodes.SIZE: (1, 3, -1),
    nodes.ELEMENT: (7, 11, 6, 10, 8),
    nodes.ARITY: (-1, 1, 2),
}
# Tried when the code refuses.
_FURTHER: dict[str, tuple[Any, ...]] = {
    "int": (3, 4, 8, 16, 32, 64, 128, 256, 1024, 6720),
    "float": (0.5, 2.0, 0.001, 100.0),
    "string": FORMATS,
    "ints": (
        *((item,) * length for item in (1, 0, 2) for length in (1, 2, 3, 5, 6, 8)),
        *(tuple(range(start, start + length)) for start in (0, 1) for length in (2, 3, 4)),
        (),
    ),
    "floats": (*((item,) * length for item in (1.0, 0.5) for length in (1, 2, 3, 6, 8)), (0.0, 1.0), ()),
    "strings": (("a", "a"), ("a", "b", "c"), ("0",), ()),
    "tensor": _TENSORS[2:],
}
_TOKEN = re.compile(r"[^\s/\\\0]{1,40}(?=\s|$)")
_CITED = re.compile(
    r"""(?<!\w)['"`]([^\s/\\]{1,40})['"`]|(?<!\S)([\[<][^\s/\\]{1,40}[\]>])(?![\w:])|: ([^\s/\\]{1,40})$"""
)
_PLAIN_WORD = re.compile(r"[A-Za-z0-9][\w+-]{0,39}", re.A)


def basic(subject: Subject, name: str, kind: str) -> list[Given]:
    """The examples' values come first."""
    real = [as_kind(example[name], kind) for example in subject.examples if name in example]
    return [*dict.fromkeys([*filter(None, real), *((kind, value) for value in _BASIC[kind])])]


def plainest(kind: str) -> Given:
    return kind, _BASIC[kind][0]


def further(kind: str) -> list[Given]:
    return [(kind, value) for value in _FURTHER.get(kind, ())]


def as_kind(given: Given, kind: str) -> Given | None:
    """An example's 1 serves as a float, and its array as a list."""
    was, value = given
    if was == kind or (value == () and kind.endswith("s")):
        return kind, value
    if was == "tensor" and value[0] in _ELEMENT_CODES and len(value[1]) == 1:
        items = tuple(item for (item,) in struct.iter_unpack(_ELEMENT_CODES[value[0]], value[2]))
        return as_kind(("floats" if items and isinstance(items[0], float) else "ints", items), kind)
    if (was, kind) == ("ints", "floats"):
        return kind, tuple(map(float, value))
    return (kind, float(value)) if (was, kind) == ("int", "float") else None


def tokens(text: str) -> list[str]:
    """The words of a text, as they stand and without the punctuation around them."""
    found = _TOKEN.findall(text[:2000])
    return [*filter(None, dict.fromkeys(chain(found, (token.strip("'\"`.,:;()") for token in found))))]


def cited(message: str) -> list[str]:
    """What a message quotes, or names last after a colon: the entry that was not found, perhaps."""
    return [match[match.lastindex or 0] for match in _CITED.finditer(message)][-4:]


def from_message(kind: str, message: str) -> list[Given]:
    """A refusal often says what it wants: a bound, a length, or the choices."""
    if kind.startswith("string"):
        return _wrapped(kind, dict.fromkeys([*reversed(_PLAIN_WORD.findall(message)), *tokens(message)]))[:60]
    numbers = [int(digits) for digits in dict.fromkeys(re.findall(r"(?<![\w.:])-?\d{1,9}\b", message))][-6:]
    if kind in ("ints", "floats"):
        return [(kind, (_BASIC[kind][0][0],) * number) for number in numbers if 0 < number <= 1024]
    near = (number + step for step in (0, 1, -1) for number in numbers)
    return [(kind, type(EMPTY[kind])(number)) for number in near] if kind in ("int", "float") else []


def from_others(kind: str, name: str, values: Values) -> list[Given]:
    """One attribute may have to name a part of another, as a token is in a vocabulary."""
    texts = [value for other, (was, value) in values.items() if was == "string" and other != name]
    parts = (part for text in texts for part in [*text[:2000].split("\n")[:2], *tokens(text)[-2:]])
    return _wrapped(kind, dict.fromkeys(parts)) if kind.startswith("string") else []


def enriched(text: str, additions: Iterable[str]) -> Iterator[Given]:
    """A table with the entries that the code says it lacks."""
    new = [word for word in additions if word not in text]
    if new and text.startswith("{") and text.endswith("}"):
        entries = [f'"{word}":{text.count(":") + i}' for i, word in enumerate(new) if '"' not in word]
        yield "string", "{" + ",".join(filter(None, [text[1:-1], *entries])) + "}"
    elif new:
        yield "string", "\n".join([text, *new])


class Clues:
    """What could be seen each time that the code asked for an attribute."""

    def __init__(self, trial: Trial) -> None:
        self.sites: dict[str, dict[int, None]] = {}  # return addresses
        self.texts: dict[str, dict[str, None]] = {}  # strings on the stack
        self.held: dict[str, bytes] = {}  # what was in the out-parameter
        self._in_tables = functools.cache(statics.words_in_tables)
        name = ""
        for event, subject, _ in trial.record.events:
            if event == "ask":
                name = subject
            elif event == "site":
                self.sites.setdefault(name, {})[int(subject)] = None
            elif event == "text" and subject not in trial.record.asks and not re.search(r"[/\\]", subject):
                self.texts.setdefault(name, {})[subject] = None
            elif event == "held":
                self.held.setdefault(name, int(subject).to_bytes(8, "little"))

    def in_code(self, kind: str, name: str) -> list[Given]:
        sites = self.sites.get(name, ())
        if kind == "int":
            return [(kind, number) for number in binary.numbers_in_code(sites)]
        if not kind.startswith("string"):
            return []
        words = [*self.texts.get(name, ()), *binary.words_in_code(sites), *self._in_tables(tuple(sites))]
        return _wrapped(kind, (word for word in dict.fromkeys(words) if word not in self.sites))

    def in_constants(self, kind: str, name: str) -> Iterator[Given]:
        """Nearest first."""
        for word in binary.words_near(name, self.sites.get(name, ())) if kind.startswith("string") else ():
            yield from _wrapped(kind, [word] if word not in self.sites else [])


def _wrapped(kind: str, words: Iterable[str]) -> list[Given]:
    return [(kind, word if kind == "string" else (word,)) for word in words]
