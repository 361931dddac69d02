"""Values to try for a setting. None is taken from a particular library, and none has a path separator."""

import math
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from ortintrospect._process import TypedValue
from ortintrospect._util import elements
from ortintrospect._worker.search.nodes import Setting, Values, Wiring
from ortintrospect._worker.search.probe import Probe
from ortintrospect.values import Tensor

# A marker is a value that no code is likely to know, and that is easy to find again in a snapshot. Code that
# accepts it probably accepts any value. Each float is exact in 16 bits.
INT_MARKERS = (43, 44, 45, 46)
FLOAT_MARKERS = (0.34375, 0.40625, 0.46875, 0.53125)
INT_MARKER, FLOAT_MARKER, STRING_MARKER = INT_MARKERS[0], FLOAT_MARKERS[0], "qzv"

# The smallest texts in common formats: JSON, tables, pairs.
FORMATS = ("{}", "[]", "0", "1", '{"a":0}', "[0]", '["a"]', "a b", "0 0", "0\t0", "a\t0", "0,0", "a=0", "a:0")
LISTS = ("ints", "floats", "strings")
SMALL_NUMBERS = range(3, 17)  # for a switch that jumps through a table, and so has none of its cases in code
LONGEST_TEXT = 2000  # characters of a string or a message that are looked at

_MOST_CITED = 4
_MOST_MESSAGE_WORDS = 60
_MOST_MESSAGE_NUMBERS = 6
_LONGEST_LIST = 1024  # whose length is taken from a message
_LARGEST_FLOAT = 3.4028235677e38  # From here on, a number rounds to infinity in 32 bits.

_STRUCT_CODES = {
    "float": "f", "int64": "q", "int32": "i", "double": "d", "uint8": "B", "bool": "?", "float16": "e",
    "int8": "b",
}  # fmt: skip
_TENSORS = (
    *(Tensor(element, (1,), struct.pack(code, 1)) for element, code in _STRUCT_CODES.items()),
    Tensor("string", (1,), strings=("a",)),
    *(
        Tensor(element, shape, struct.pack(_STRUCT_CODES[element], 1) * math.prod(shape))
        for shape in ((), (2,), (4,), (1, 1), (4, 4), (1, 1, 1, 1))
        for element in ("float", "int64")
    ),
)
# These are tried on every setting, to see what each changes. The first is the first guess, and the second
# is the marker.
_BASIC: dict[str, tuple[object, ...]] = {
    "int": (1, INT_MARKER, 0, 2, -1),
    "float": (1.0, FLOAT_MARKER, 0.0, -1.0),
    "string": ("a", STRING_MARKER, ""),
    "ints": ((1, 1, 1, 1), INT_MARKERS[:2], INT_MARKERS, INT_MARKERS[:1], (0, 0, 0, 0)),
    "floats": ((1.0, 1.0, 1.0, 1.0), FLOAT_MARKERS[:2], FLOAT_MARKERS, FLOAT_MARKERS[:1]),
    "strings": (("a",), (STRING_MARKER,), (STRING_MARKER, STRING_MARKER + "2")),
    "tensor": _TENSORS[:2],
    Wiring.RANK.value: (1, 3, 4, 0, 5),
    Wiring.DIM.value: (1, 3, -1),
    Wiring.ELEMENT.value: tuple(
        elements.C_NUMBERS[n] for n in ("int64", "double", "int32", "float16", "string")
    ),
    Wiring.ARITY.value: (-1, 1, 2),
}
# These are tried when the code refuses basic values.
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
STOCK_TEXTS = {*_BASIC["string"], *FORMATS}  # the strings that every search may try

_TOKEN = re.compile(r"[^\s/\\\0]{1,40}(?=\s|$)")
_CITED = re.compile(
    r"""(?<!\w)['"`]([^\s/\\]{1,40})['"`]|(?<!\S)([\[<][^\s/\\]{1,40}[\]>])(?![\w:])|: ([^\s/\\]{1,40})$"""
)
_WORD = re.compile(r"[A-Za-z0-9][\w+-]{0,39}", re.A)
_NUMBER = re.compile(r"(?<![\w.:])-?\d{1,9}\b")


# The stock values


def basic(probe: Probe, name: Setting, kind: str) -> list[TypedValue]:
    """List the values that are tried first: those of the user's examples, and then the stock ones."""
    real = [as_kind(example[name], kind) for example in probe.examples if name in example]
    stock = [(kind, value) for value in _BASIC[kind]]
    return list(dict.fromkeys(typed for typed in (*real, *stock) if typed))


def simplest(kind: str) -> TypedValue:
    return kind, _BASIC[kind][0]


def further(kind: str) -> list[TypedValue]:
    """List the stock values that are tried when the basic ones are refused."""
    return [(kind, value) for value in _FURTHER.get(kind, ())]


def is_stock(typed: TypedValue) -> bool:
    """Whether it is one of the values that every search may try."""
    kind, value = typed
    return value in _BASIC[kind] or value in _FURTHER.get(kind, ())


def is_library_word(typed: TypedValue) -> bool:
    """Whether it is a word that is no stock value, and so came from the library."""
    text = first_text(typed)
    return _WORD.fullmatch(text) is not None and text not in STOCK_TEXTS


def is_marker(value: object) -> bool:
    """Whether it is a marker, or a list that starts with one."""
    first = value[0] if isinstance(value, tuple) and value else value
    return first in (INT_MARKER, FLOAT_MARKER) or (isinstance(first, str) and first.startswith(STRING_MARKER))


# Converting values


def as_kind(typed: TypedValue, kind: str) -> TypedValue | None:
    """Convert an example's value, so that 1 serves as a float and an array as a list. None if it cannot."""
    was, value = typed
    if was == kind or (value == () and kind.endswith("s")):
        return kind, value
    if was == "tensor" and value.element in _STRUCT_CODES and len(value.shape) == 1:
        items = tuple(item for (item,) in struct.iter_unpack(_STRUCT_CODES[value.element], value.data))
        return as_kind(("floats" if items and isinstance(items[0], float) else "ints", items), kind)
    if (was, kind) == ("ints", "floats"):
        return kind, tuple(map(float, value))
    return (kind, float(value)) if (was, kind) == ("int", "float") else None


def as_tensor(items: tuple[float, ...]) -> TypedValue:
    element = "float" if isinstance(items[0], float) else "int64"
    return "tensor", Tensor(element, (len(items),), struct.pack(_STRUCT_CODES[element] * len(items), *items))


def as_string(kind: str, word: str) -> TypedValue:
    """Make a `string` of the word, or a `strings` that has only it."""
    return kind, word if kind == "string" else (word,)


def as_strings(kind: str, words: Iterable[str]) -> list[TypedValue]:
    return [as_string(kind, word) for word in words]


def first_text(typed: TypedValue) -> str:
    """Give a string itself, the first of a list of them, and for another value an empty string."""
    kind, value = typed
    return str(value if kind == "string" else value[0] if kind == "strings" and value else "")


def fitted(kind: str, value: Any) -> object:
    """Round `value` to what an attribute of this kind can hold. None if it does not fit, or may be a path."""
    if value is None or isinstance(value, tuple) != (kind in LISTS):
        return None
    if kind in LISTS:
        items = tuple(fitted(kind[:-1], item) for item in value)
        return None if None in items else items
    if kind == "string":
        return None if "/" in value or "\\" in value else value
    if kind == "int":
        return int(value) if math.isfinite(value) and -(2**63) <= value < 2**63 else None
    is_float = abs(value) < _LARGEST_FLOAT or math.isinf(value)
    return struct.unpack("f", struct.pack("f", value))[0] if is_float else None


# Values that follow from other values, or from a message


def neighbours(typed: TypedValue) -> list[TypedValue]:
    """List values close to `typed`. It can be the default only if they all have another effect."""
    kind, value = typed
    near: list[object] = []
    if kind == "int":  # The last two tell a signed byte or short from an unsigned one.
        near += [value + step for step in (1, -1, *((256, 65536) if -32768 <= value < -1 else ()))]
    elif kind == "float":
        near += (value * 1.001, value * 0.999) if value else (1e-9, -1e-9)
    elif kind in ("ints", "floats") and value:
        near += [(*value, 0), (*value, 1), (*value, value[-1]), (*value[:-1], value[-1] + 1)]
        if len(value) > 1 or not value[0]:  # An empty list may stand for the default.
            near.append(value[:-1])
    held = (fitted(kind, each) for each in near)
    return [(kind, each) for each in held if each is not None and each != value]


def of_length(kind: str, length: int, item: int | None) -> TypedValue:
    """Make a list that repeats `item` or, without one, counts up from 0."""
    numbers = range(length) if item is None else [item] * length
    if kind == "strings":
        return kind, tuple(f"a{number}" if number else "a" for number in numbers)
    return kind, tuple(numbers if kind == "ints" else map(float, numbers))


def from_others(kind: str, name: Setting, values: Values) -> list[TypedValue]:
    """List parts of the other string attributes. One may have to be a token of another, say."""
    texts = [value for other, (was, value) in values.items() if was == "string" and other != name]
    parts = (part for text in texts for part in [*text[:LONGEST_TEXT].split("\n")[:2], *_tokens(text)[-2:]])
    return as_strings(kind, dict.fromkeys(parts)) if kind.startswith("string") else []


def with_entries(table: str, words: Iterable[str]) -> Iterator[TypedValue]:
    """Add the words that it lacks to a table: a JSON object, or lines. Yields nothing if it has them all."""
    new = [word for word in words if word not in table]
    if new and table.startswith("{") and table.endswith("}"):
        entries = [f'"{word}":{table.count(":") + i}' for i, word in enumerate(new) if '"' not in word]
        yield "string", "{" + ",".join(filter(None, [table[1:-1], *entries])) + "}"
    elif new:
        yield "string", "\n".join([table, *new])


def from_message(kind: str, message: str) -> list[TypedValue]:
    """List the values that an error message suggests. It often names a bound, a length, or the choices."""
    if kind.startswith("string"):
        words = dict.fromkeys([*reversed(_WORD.findall(message)), *_tokens(message)])
        return as_strings(kind, words)[:_MOST_MESSAGE_WORDS]
    numbers = [int(digits) for digits in dict.fromkeys(_NUMBER.findall(message))][-_MOST_MESSAGE_NUMBERS:]
    if kind in ("ints", "floats"):
        item = 1 if kind == "ints" else 1.0
        return [(kind, (item,) * number) for number in numbers if 0 < number <= _LONGEST_LIST]
    if kind not in ("int", "float"):
        return []
    near = (number + step for step in (0, 1, -1) for number in numbers)
    return [(kind, float(number) if kind == "float" else number) for number in near]


def cited(message: str) -> list[str]:
    """List what a message quotes, or names last after a colon. It may be an entry that was not found."""
    return [match[match.lastindex or 0] for match in _CITED.finditer(message)][-_MOST_CITED:]


def _tokens(text: str) -> list[str]:
    """List the words of a text, both as they stand and without the punctuation around them."""
    found = _TOKEN.findall(text[:LONGEST_TEXT])
    stripped = [token.strip("'\"`.,:;()") for token in found]
    return [token for token in dict.fromkeys(found + stripped) if token]
