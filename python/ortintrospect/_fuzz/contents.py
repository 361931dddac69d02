"""Edits of text and of bytes that parsers often get wrong."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ortintrospect._fuzz.vocabularies import SENTENCE
from ortintrospect._util import decode, encode

LONGEST = 20_000  # characters or bytes, after an edit

RECURSIVE_PATTERN = "(a|b)*"  # It matches the empty text too.
# Words for the patterns, the English contractions, and a character of each Unicode category.
MIXED_TEXT = (
    "ab abc aab 12345 X'S'T'M'D'RE'VE'LL x's't'm'd're've'll\r\n\n \u0130\u01c5\u02b0\u05d0\uac00e\u0301\u0903"
    "\u20dd \u0663\u2167\xbd\u203f\u2014\u300c\u300d\xab\xbb\xbf+$^\xa9\xa0\u2028\u2029\xad\ue000\u0378\u3400"
    "\U00020000\uf900 ."
)
VALID_TEXTS = (
    SENTENCE,
    "The CAT\u2019s  \u00c9t\u00e9 \u4e16\u754c \U0001f600 \u041f\u0440\u0438\u0432\u0435\u0442 \u00e9",
    "I'll don't we've\t\r\n  3.14 -7 a_b@c.d ",
    "<|endoftext|>the[UNK]<s> [SEP]</s>",
    "a",
    "",
    " ",
    "a,b,,c,",
    "1 2 3",
    '{"a": [1, "b"]}',
    "(a|b)*[a-z]+\\s?",
    "^(\\w+?)\\b(?:\\d{1,3}|[^a-c.])*$",
    "$1\\1$&",
    "\x01\x7f \u200b\u3000\ufffd\U0010ffff",
    RECURSIVE_PATTERN,
    "cat" * 90,
    "\u4e16" * 400,  # A cut after a round number of bytes is inside a character.
    MIXED_TEXT,
)
# Regular expressions: in the syntax that most dialects share, in Perl's, in ECMAScript's, and malformed.
PATTERNS = (
    r"abc|abd|aef|a[bc]x|[xy]z|[xy]w|\d{2}a|\d{2}b|b|c|.\.|(a)(b)?",
    r"[\d\s\W_a-fx-z\-\]\n\x41-\x5a.,;:!#%&<>=@~-][^\D\S][[:alpha:][:punct:]]|[-\w]",
    r"(?:a|b+?){2,}(c??d*){1,3}\B.{0}|(?:a+)+a*a?aab{2}|(?:(?:x*)*y?)?z|(|a)b",
    r"\f|\n\r|\t\v|\x41\0|\.\\|\D\S\W|^\s|\w\b$",
    "[\xe0-\u4e16\U0001f600-\U0001f64f]+|\xe9\u4e16|[^a]",
    *(r"^(\w+) (\w+?)(?: |$)", r"^ab(c?) ", r"(\S+) (\.)$", "ab"),  # An engine has short cuts for these.
    r"(?i)ab[c-k\x{100}-\x{17f}]|(?s:.)x|(?m:^a$)|(?U)(?P<n>b+)|(?-i:c)",
    r"\pL\p{Greek}|[\P{Nd}\p{^Lu}][[:^space:]]|\A\Qa.\E|\C\z|\101\a",
    r"(a)\1|(?=a)\w(?!c)|\u0041\cJ|[\b[.a.][=a=]]",
    *("(a", "a)", "[a", "[b-a]", "a**", "a{2,1}", "a{1001}", "*", "a\\", r"\p{x}", "(?P<", "[[:x:]]"),
)
# A parser or a regular expression may recurse for each character of these.
DEEP_TEXTS = ("ab" * 25_000, "([{" * 5_000)
# Sequences that are cut short, a continuation alone, bytes that start nothing, an overlong form, a surrogate.
_BROKEN = (
    b"\xe4",
    b"\xf0\x9f",
    b"\xc3",
    b"\xe4\xb8",
    b"\xf0\x9f\x98",
    b"\x80",
    b"\xff",
    b"\xfc",
    b"\xc0\x80",
    b"\xed\xa0\x80",
)
# A heap block meets its guard only at a multiple of 16 bytes. These fill one, without and with a final NUL.
# The second also fills the buffer inside a std::string.
_CUT_AT_GUARD = (b"the cat sat on \xf0", b"the cat sat in\xf0")
INVALID_TEXTS = tuple(map(decode, (*(b"a" + each for each in _BROKEN), *_CUT_AT_GUARD)))
_PIECES = (*"\\%{}[]()<>\"'&#$*+?^|.,;:=-_/ \t\n", "\\u", "\\x", "%s", "{0}", "{9}", "##", "\r\n", "0", "A")
_NUMBER = re.compile(r"-?\d+")
_SEPARATOR = re.compile(r"[ \t,;:=|]")
_ODD_NUMBERS = (-1, 0, 1, 255, 256, 1000, 2**31 - 1, 2**32, 2**63 - 1, 2**64)
_ODD_VALUES: tuple[object, ...] = (None, "", [], {}, -1, 0, 1000, 2**31, 0.5, True, "a", [[]])
_JSON_MEMBERS = (
    '\t\r\n "\\"\\\\\\/\\b\\f\\n\\r\\t\\u0041\\u00e9\\u4E16\\uD83D\\ude00": 0',
    '"\xe9\u0800\ud7ff\uffff\U0001f600\U00040000\U0010ffff": 0',
    '"a": [true, false, null, -0, 0.5, 10.25e+10, 1E-2, 0e1, 99999999999999999999, "", [], {}, [{"b": [1]}]]',
    *(f'"a": {each}' for each in ("-1", "1.5", "true", "null", '"b"', "[1,]", "[1}", "tru", "-", "1.", "1e")),
    *(f'"{each}": 0' for each in ("\\x", "\\u12", "\\ud800", "\\ud800\\u0041", "\\udc00", "\n", "\udce4")),
    *('"a": 1e999', '"a" 0', "0: 0", '"a": 0}'),
)
_LONGEST_MARKER = 32  # characters
_MOST_MEMBERS = 8
HEADER_SIZE = 32  # bytes at the start of a file, which most edits go to


# Text


def table_edits(text: str, words: Sequence[str]) -> Iterator[str]:
    """Give the usual mistakes in a table: a wider and a narrower line, odd numbers, gaps and a cut.

    One has each of the `words` as a line, for those may be markers that no entry is expected to equal.
    """
    if numbers := list(_NUMBER.finditer(text)):
        last_number = int(numbers[-1][0][:9])
        yield from (
            _replaced(text, numbers[-1], str(odd)) for odd in (last_number + 1, last_number + 1000, -1)
        )
    yield text[: len(text) // 2]
    if (document := _parse_json(text)) is not None:
        yield from map(json.dumps, _without_one_member(document, depth=2))
        return
    *others, last = text.rstrip("\n").split("\n")
    *_, separator = " ", *_SEPARATOR.findall(last)
    fields = last.split(separator)
    lines = (
        separator.join([*fields, *fields[-1:] * 8]),
        " ".join([last, *fields[-1:] * 8]),
        separator.join(fields[:-1]),
        separator.join(["", *fields[1:]]),
        separator.join([*fields[:-1], ""]),
        f"\n{last}\n{last}",
    )
    yield from ("\n".join([*others, line]) for line in lines)
    yield "\n".join([text, *(word for word in words if 0 < len(word) < _LONGEST_MARKER)])


def json_edits(text: str) -> list[str]:
    """Start a JSON object with each kind of escape, character and value, and then with each syntax error."""
    return [f"{{{member},{text[1:]}" for member in _JSON_MEMBERS] if text.startswith('{"') else []


def _without_one_member(value: Any, depth: int) -> Iterator[Any]:
    """Give a JSON object with each member in turn left out, and empty. A large one is a table, and stays."""
    if not (depth and isinstance(value, dict) and len(value) <= _MOST_MEMBERS):
        return
    for key, member in value.items():
        yield {name: each for name, each in value.items() if name != key}
        others = (type(member)(), *_without_one_member(member, depth - 1))
        yield from (value | {key: other} for other in others if other != member)


def edit_text(text: str, words: Sequence[str], rng: random.Random) -> str:
    """Make one random change. JSON mostly stays JSON. `words` are those that the kernel may look for."""
    if text[:1] in ("{", "[") and rng.random() < 0.7 and (document := _parse_json(text)) is not None:
        return json.dumps(_edit_json(document, words, rng))[:LONGEST]
    lines = text.split("\n")
    place = rng.choice((0, len(lines) - 1, rng.randrange(len(lines))))
    if len(lines) > 1 and rng.random() < 0.3:
        lines[place : place + 1] = rng.choice(([], [""], [lines[place]] * 2, [rng.choice(lines)]))
    elif len(lines) > 1 and rng.random() < 0.2:
        lines = lines[:place]
    else:
        lines[place] = _edit_line(lines[place], words, rng)
    return "\n".join(lines)[:LONGEST]


def _edit_line(line: str, words: Sequence[str], rng: random.Random) -> str:
    at = rng.choice((0, len(line), rng.randint(0, len(line))))
    before, after = line[:at], line[at:]
    piece = rng.choice(rng.choice([_PIECES, words or _PIECES]))
    match rng.choice(("insert", "insert", "word", "number", "field", "cut", "repeat", "break")):
        case "insert":
            return before + piece + after[rng.choice((0, 0, 1)) :]
        case "word":
            return piece
        case "number" if numbers := list(_NUMBER.finditer(line)):
            found = rng.choice(numbers)
            return _replaced(line, found, str(rng.choice((*_ODD_NUMBERS, int(found[0][:9]) + 1))))
        case "field":
            fields = line.split(separator := rng.choice([" ", *_SEPARATOR.findall(line)]))
            place = rng.randrange(len(fields))
            fields[place : place + 1] = rng.choice(([], [""], [fields[place]] * rng.choice((2, 9))))
            return separator.join(fields)
        case "repeat":
            return before + rng.choice((piece, line[:40])) * rng.choice((2, 16, 65, 260)) + after
        case "break":
            return decode(encode(before) + rng.choice(_BROKEN) + encode(after))
    raw = encode(line)  # A cut may fall inside a character.
    return decode(raw[: rng.randint(0, len(raw))])


def _replaced(text: str, found: re.Match[str], new: str) -> str:
    return text[: found.start()] + new + text[found.end() :]


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _edit_json(value: Any, words: Sequence[str], rng: random.Random) -> Any:
    """Change, drop or add one member, at any depth."""
    odd = rng.choice(_ODD_VALUES)
    if isinstance(value, str):
        return rng.choice((odd, _edit_line(value, words, rng)))
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return odd
    key: Any = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    match rng.choice(("change", "change", "change", "drop", "add")):
        case "change":
            value[key] = _edit_json(value[key], words, rng)
        case "drop":
            del value[key]
        case _ if isinstance(value, dict):
            value[rng.choice(("", *words))] = rng.choice((odd, value[key]))
        case _:
            value.append(value[key])
    return value


# Bytes


def cuts(data: bytes) -> Iterator[bytes]:
    """Give a file cut short in its magic number, its headers and its data."""
    lengths = (1, 2, 3, 4, 8, 12, 20, 40, len(data) // 2, len(data) * 3 // 4, len(data) - 8, len(data) - 1)
    yield from (data[:length] for length in dict.fromkeys(lengths) if 0 < length < len(data))


def as_bytes(number: int) -> bytes:
    """Give the bytes that code compares with this number, without the zeros that only widen it."""
    return (number % 2**64).to_bytes(8, "little").rstrip(b"\0") or b"\0"


def overwritten(data: bytes, at: int, piece: bytes) -> bytes:
    return data[:at].ljust(at, b"\0") + piece + data[at + len(piece) :]


def edit_bytes(data: bytes, pieces: Sequence[bytes], rng: random.Random) -> bytes:
    """Make one random change. `pieces` are those that the kernel may look for."""
    at = rng.randrange(min(len(data), rng.choice((8, HEADER_SIZE, LONGEST))) or 1)
    match rng.choice(("byte", "byte", "field", "field", "piece", "piece", "cut", "drop", "longer")):
        case "byte":
            return overwritten(data, at, bytes([rng.choice((0, 1, 2, 0x7F, 0x80, 0xFF, rng.randrange(256)))]))
        case "field":
            width = rng.choice((2, 4, 4))
            number = rng.choice((0, 1, 2, 3, 4, len(data), len(data) + 1, -1, -8, 2 ** (8 * width - 1)))
            field = (number % 2 ** (8 * width)).to_bytes(width, "little")
            return overwritten(data, at - at % rng.choice((1, width)), rng.choice((field, field[::-1])))
        case "piece" if pieces:
            return overwritten(data, at, rng.choice(pieces))
        case "drop":
            return data[:at] + data[at + rng.choice((1, 4)) :]
        case "longer":
            return (data + rng.choice((b"\0", b"\1", b"\xff", data[at : at + 4])) * rng.choice((1, 8, 64)))[
                :LONGEST
            ]
    return data[: rng.randint(0, len(data))]
