"""Values to try for an attribute. None is taken from a particular library, and none has a path separator."""

import functools
import re
import struct
from collections.abc import Iterable, Iterator

from ortintrospect._protocol.search import Given, RawTensor
from ortintrospect._worker.search import code_words, nodes, table_words
from ortintrospect._worker.search.nodes import Setting, Values, Wiring
from ortintrospect._worker.search.probe import Probe
from ortintrospect._worker.search.trials import Trial

MARKER = "qzv"  # a string that no code knows
# The smallest texts in common formats: JSON, tables, pairs.
FORMATS = ("{}", "[]", "0", "1", '{"a":0}', "[0]", '["a"]', "a b", "0 0", "0\t0", "a\t0", "0,0", "a=0", "a:0")

_ELEMENT_CODES = {1: "f", 7: "q", 6: "i", 11: "d", 2: "B", 9: "?", 10: "e", 3: "b"}
_TENSORS = (
    *(RawTensor(element, (1,), struct.pack(code, 1)) for element, code in _ELEMENT_CODES.items()),
    RawTensor(nodes.STRING, (1,), b"", (b"a",)),
    *(
        RawTensor(element, dims, struct.pack(_ELEMENT_CODES[element], 1) * count)
        for dims, count in (((), 1), ((2,), 2), ((4,), 4), ((1, 1), 1), ((4, 4), 16), ((1, 1, 1, 1), 1))
        for element in (nodes.FLOAT, nodes.INT64)
    ),
)
# Tried on every attribute, to see what each changes. The first is the first guess.
_BASIC: dict[str, tuple[object, ...]] = {
    "int": (1, 43, 0, 2, -1),
    "float": (1.0, 0.34375, 0.0, -1.0),
    "string": ("a", MARKER, ""),
    "ints": ((1, 1, 1, 1), (43, 44), (43, 44, 45, 46), (43,), (0, 0, 0, 0)),
    "floats": ((1.0, 1.0, 1.0, 1.0), (0.34375, 0.40625), (0.34375, 0.40625, 0.46875, 0.53125), (0.34375,)),
    "strings": (("a",), (MARKER,), (MARKER, MARKER + "2")),
    "tensor": _TENSORS[:2],
    Wiring.RANK.value: (1, 3, 4, 0, 5),
    Wiring.DIM.value: (1, 3, -1),
    Wiring.ELEMENT.value: (7, 11, 6, 10, 8),
    Wiring.ARITY.value: (-1, 1, 2),
}
# Tried when the code refuses.
_FURTHER: dict[str, tuple[object, ...]] = {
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


def basic(probe: Probe, name: Setting, kind: str) -> list[Given]:
    """The examples' values come first."""
    real = [as_kind(example[name], kind) for example in probe.examples if name in example]
    made_up = [(kind, value) for value in _BASIC[kind]]
    return list(dict.fromkeys(given for given in (*real, *made_up) if given))


def plainest(kind: str) -> Given:
    return kind, _BASIC[kind][0]


def further(kind: str) -> list[Given]:
    return [(kind, value) for value in _FURTHER.get(kind, ())]


def as_kind(given: Given, kind: str) -> Given | None:
    """An example's 1 serves as a float, and its array as a list."""
    was, value = given
    if was == kind or (value == () and kind.endswith("s")):
        return kind, value
    if was == "tensor" and value.element in _ELEMENT_CODES and len(value.dims) == 1:
        items = tuple(item for (item,) in struct.iter_unpack(_ELEMENT_CODES[value.element], value.data))
        return as_kind(("floats" if items and isinstance(items[0], float) else "ints", items), kind)
    if (was, kind) == ("ints", "floats"):
        return kind, tuple(map(float, value))
    return (kind, float(value)) if (was, kind) == ("int", "float") else None


def tokens(text: str) -> list[str]:
    """The words of a text, as they stand and without the punctuation around them."""
    found = _TOKEN.findall(text[:2000])
    stripped = [token.strip("'\"`.,:;()") for token in found]
    return [token for token in dict.fromkeys(found + stripped) if token]


def cited(message: str) -> list[str]:
    """What a message quotes, or names last after a colon: the entry that was not found, perhaps."""
    return [match[match.lastindex or 0] for match in _CITED.finditer(message)][-4:]


def from_message(kind: str, message: str) -> list[Given]:
    """A refusal often says what it wants: a bound, a length, or the choices."""
    if kind.startswith("string"):
        return _wrapped(kind, dict.fromkeys([*reversed(_PLAIN_WORD.findall(message)), *tokens(message)]))[:60]
    numbers = [int(digits) for digits in dict.fromkeys(re.findall(r"(?<![\w.:])-?\d{1,9}\b", message))][-6:]
    if kind in ("ints", "floats"):
        item = 1 if kind == "ints" else 1.0
        return [(kind, (item,) * number) for number in numbers if 0 < number <= 1024]
    if kind not in ("int", "float"):
        return []
    near = (number + step for step in (0, 1, -1) for number in numbers)
    return [(kind, float(number) if kind == "float" else number) for number in near]


def from_others(kind: str, name: Setting, values: Values) -> list[Given]:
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
        self.sites: dict[Setting, dict[int, None]] = {}  # return addresses
        self.texts: dict[Setting, dict[str, None]] = {}  # strings on the stack
        self.held: dict[str, bytes] = {}  # what was in the out-parameter
        self._in_tables = functools.cache(table_words.words_in_tables)
        name = ""
        for event, topic, detail in trial.record.events:
            if event == "ask":
                name = topic
            elif event == "site":
                self.sites.setdefault(name, {})[code_words.address_of(int(topic), int(detail))] = None
            elif event == "text" and topic not in trial.record.asks and not re.search(r"[/\\]", topic):
                self.texts.setdefault(name, {})[topic] = None
            elif event == "held":
                self.held.setdefault(name, int(topic).to_bytes(8, "little"))

    def in_code(self, kind: str, name: Setting) -> list[Given]:
        sites = self.sites.get(name, ())
        if kind == "int":
            return [(kind, number) for number in code_words.numbers_in_code(sites)]
        if not kind.startswith("string"):
            return []
        words = [*self.texts.get(name, ()), *code_words.words_in_code(sites), *self._in_tables(tuple(sites))]
        return _wrapped(kind, (word for word in dict.fromkeys(words) if word not in self.sites))

    def in_constants(self, kind: str, name: Setting) -> Iterator[Given]:
        """Nearest first."""
        if kind.startswith("string") and isinstance(name, str):
            for word in code_words.words_near(name, self.sites.get(name, ())):
                if word not in self.sites:
                    yield from _wrapped(kind, [word])


def _wrapped(kind: str, words: Iterable[str]) -> list[Given]:
    return [(kind, word if kind == "string" else (word,)) for word in words]
