"""Values to try for an attribute. None is taken from a particular library, and none has a path separator."""

import math
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from ortintrospect._process import Given, RawTensor
from ortintrospect._worker.search import nodes
from ortintrospect._worker.search.nodes import Setting, Values, Wiring
from ortintrospect._worker.search.probe import Probe

MARKER = "qzv"  # a string that no code knows
# The smallest texts in common formats: JSON, tables, pairs.
FORMATS = ("{}", "[]", "0", "1", '{"a":0}', "[0]", '["a"]', "a b", "0 0", "0\t0", "a\t0", "0,0", "a=0", "a:0")

LISTS = ("ints", "floats", "strings")
SMALL_NUMBERS = range(3, 17)  # A switch that jumps through a table spells none of its cases.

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
        *((1, 0), (0, 2, 1), (0, 2, 3, 1), (0, 3, 1, 2)),  # the usual permutations
        (),
    ),
    "floats": (*((item,) * length for item in (1.0, 0.5) for length in (1, 2, 3, 6, 8)), (0.0, 1.0), ()),
    "strings": (("a", "a"), ("a", "b", "c"), ("0",), ()),
    "tensor": _TENSORS[2:],
}
MADE_UP_TEXTS = {*_BASIC["string"], *FORMATS}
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


def as_tensor(items: tuple[float, ...]) -> Given:
    element = nodes.FLOAT if isinstance(items[0], float) else nodes.INT64
    return "tensor", RawTensor(
        element, (len(items),), struct.pack(_ELEMENT_CODES[element] * len(items), *items)
    )


def held_as(kind: str, value: Any) -> object:
    """`value` as an attribute of this kind can hold it, or None."""
    if value is None or isinstance(value, tuple) != (kind in LISTS):
        return None
    if kind in LISTS:
        items = tuple(held_as(kind[:-1], item) for item in value)
        return None if None in items else items
    if kind == "string":
        return None if "/" in value or "\\" in value else value
    if kind == "int":
        return int(value) if math.isfinite(value) and -(2**63) <= value < 2**63 else None
    is_float = abs(value) < 3.4028235677e38 or math.isinf(value)
    return struct.unpack("f", struct.pack("f", value))[0] if is_float else None


def neighbours(given: Given) -> list[Given]:
    """Values that must have another effect, if `given` is to be the only one with its own."""
    kind, value = given
    near: list[object] = []
    if kind == "int":  # The last two tell a signed byte or short from an unsigned one.
        near += [value + step for step in (1, -1, *((256, 65536) if -32768 <= value < -1 else ()))]
    elif kind == "float":
        near += (value * 1.001, value * 0.999) if value else (1e-9, -1e-9)
    elif kind in ("ints", "floats") and value:
        near += [(*value, 0), (*value, 1), (*value, value[-1]), (*value[:-1], value[-1] + 1)]
        if len(value) > 1 or not value[0]:  # An empty list may stand for the default.
            near.append(value[:-1])
    held = (held_as(kind, each) for each in near)
    return [(kind, each) for each in held if each is not None and each != value]


def is_made_up(given: Given) -> bool:
    """Whether it is one of the values that every search tries."""
    kind, value = given
    return value in _BASIC[kind] or value in _FURTHER.get(kind, ())


def is_own_word(given: Given) -> bool:
    """Whether it is a word that came from the library, rather than one that we made up."""
    text = first_text(given)
    return _PLAIN_WORD.fullmatch(text) is not None and text not in MADE_UP_TEXTS


def first_text(given: Given) -> str:
    """A string itself, the first of a list of them, and otherwise nothing."""
    kind, value = given
    return str(value if kind == "string" else value[0] if kind == "strings" and value else "")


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
        return wrapped(kind, dict.fromkeys([*reversed(_PLAIN_WORD.findall(message)), *tokens(message)]))[:60]
    numbers = [int(digits) for digits in dict.fromkeys(re.findall(r"(?<![\w.:])-?\d{1,9}\b", message))][-6:]
    if kind in ("ints", "floats"):
        item = 1 if kind == "ints" else 1.0
        return [(kind, (item,) * number) for number in numbers if 0 < number <= 1024]
    if kind not in ("int", "float"):
        return []
    near = (number + step for step in (0, 1, -1) for number in numbers)
    return [(kind, float(number) if kind == "float" else number) for number in near]


def of_length(kind: str, length: int, item: int | None) -> Given:
    """A list of one item over and over, or else of 0, 1, 2 and so on."""
    numbers = range(length) if item is None else [item] * length
    if kind == "strings":
        return kind, tuple(f"a{number}" if number else "a" for number in numbers)
    return kind, tuple(numbers if kind == "ints" else map(float, numbers))


def from_others(kind: str, name: Setting, values: Values) -> list[Given]:
    """One attribute may have to name a part of another, as a token is in a vocabulary."""
    texts = [value for other, (was, value) in values.items() if was == "string" and other != name]
    parts = (part for text in texts for part in [*text[:2000].split("\n")[:2], *tokens(text)[-2:]])
    return wrapped(kind, dict.fromkeys(parts)) if kind.startswith("string") else []


def enriched(text: str, additions: Iterable[str]) -> Iterator[Given]:
    """A table with the entries that the code says it lacks."""
    new = [word for word in additions if word not in text]
    if new and text.startswith("{") and text.endswith("}"):
        entries = [f'"{word}":{text.count(":") + i}' for i, word in enumerate(new) if '"' not in word]
        yield "string", "{" + ",".join(filter(None, [text[1:-1], *entries])) + "}"
    elif new:
        yield "string", "\n".join([text, *new])


def wrapped(kind: str, words: Iterable[str]) -> list[Given]:
    return [(kind, word if kind == "string" else (word,)) for word in words]
