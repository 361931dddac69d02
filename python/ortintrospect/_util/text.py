"""Text for people: escaping what a library or a model says, wording messages, and fitting them to a width.

Foreign bytes are decoded without loss, and escaped only when they are shown.
"""

import re
import sys
import warnings
from collections.abc import Iterable
from types import FrameType

_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
# All that is not ordinary text. `str.isprintable` also rejects spaces, joiners and newer characters.
CONTROL = (
    r"[\x00-\x1f\x7f-\x9f"  # what controls a terminal
    r"\u2028\u2029"  # line breaks
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # what reorders text: Unicode's Bidi_Control
    r"\ud800-\udfff\ufffe\uffff]"  # bytes that are not UTF-8, and what XML cannot hold
)
# CI runners obey a line that starts with `::`, and `##[`, `##vso[` or `##teamcity[` anywhere in one.
# They trim any kind of space first, and .NET's comparisons pass over joiners and the like. So a mark or a
# space that is not ASCII does not count as breaking a command.
_MARK = r"[^\w\x00-\x7f]"
_LINE_COMMAND = rf"(?m)^([^\w!-~\n]*):(?={_MARK}*:)"
_INLINE_COMMAND = rf"#(?={_MARK}*#(?:\w|{_MARK})*\[)"
_LONG_UNION = 24  # A word such as `float|double|int64` that is longer than this may break after a bar.
_PLAIN_SPACE = r"[ \t-\r\x1c-\x1f\x85\u2028\u2029]+"
_LONGEST_ABBREVIATED = 64


def decode(raw: bytes) -> str:
    """Decode UTF-8. Invalid bytes become lone surrogates, which `encode` turns back."""
    return raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def is_utf8(text: str) -> bool:
    """Whether it is free of the lone surrogates that stand for invalid bytes."""
    return not re.search("[\ud800-\udfff]", text)


def printable(text: str, *, keep: str = "") -> str:
    """Escape line breaks, controls, direction marks, invalid bytes and the commands of CI runners.

    Ordinary text of any script stays whole, as do the characters in `keep` (a newline, say).
    """
    if not text.isprintable():
        text = re.sub(CONTROL, lambda found: found[0] if found[0] in keep else _escape(found[0]), text)
    if text.count(":") > 1:
        text = re.sub(_LINE_COMMAND, r"\1\\x3a", text)
    return re.sub(_INLINE_COMMAND, r"\\x23", text) if "#" in text else text


def has_controls(text: str) -> bool:
    """Whether it holds a character that `printable` escapes."""
    return re.search(CONTROL, text) is not None


def one_line(text: str) -> str:
    """Make each run of spaces, tabs and line breaks one space. Unlike `str.split`, keep other spaces."""
    return re.sub(_PLAIN_SPACE, " ", text).strip(" ")


def inert_json(text: str) -> str:
    """Escape the commands of CI runners in JSON text, which keeps its value."""
    return re.sub(_INLINE_COMMAND, r"\\u0023", text)


def _escape(char: str) -> str:
    code = ord(char)
    if 0xDC80 <= code <= 0xDCFF:
        code -= 0xDC00
    if code < 0x100:
        return _SHORT_ESCAPES.get(char, f"\\x{code:02x}")
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def escape_invalid_bytes(document: object) -> object:
    """Copy a JSON document with its invalid bytes escaped, because strict parsers refuse lone surrogates."""
    if isinstance(document, dict):
        return {escape_invalid_bytes(key): escape_invalid_bytes(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return [escape_invalid_bytes(item) for item in document]
    if isinstance(document, str) and not document.isascii():
        return "".join(printable(char) if "\ud800" <= char <= "\udfff" else char for char in document)
    return document


def count(number: int, noun: str, plural: str = "") -> str:
    """Put a number before a noun: `1 op`, `2 ops`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[str], most: int = 5) -> str:
    """List the first few names: `A, B`, or `A, B, C, D, E and 97 more`."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def shortened(text: str, most: int = 160) -> str:
    """Cut the text to `most` characters, with an ellipsis."""
    return text if len(text) <= most else text[: most - 3] + "..."


def bare_name(op: str) -> str:
    """Take `Name` from an op's `domain::Name`."""
    return op.rpartition("::")[2]


def near(name: str, known: Iterable[str], most: int = 3) -> list[str]:
    """Find the known names that may be meant by `name`, best first.

    It may be a typo or, failing that, a shorter or longer form, as `eps` is of `epsilon`.
    """
    names = list(dict.fromkeys(known))
    if found := misspelt(name, names, most):
        return found
    forms = (other for other in names if _abbreviates(name, other) or _abbreviates(other, name))
    return sorted(forms, key=lambda other: abs(len(other) - len(name)))[:most]


def _abbreviates(short: str, long: str) -> bool:
    """Whether `short` joins the starts of at least half of the words of `long`, like `lr` or `ksize`."""
    if not len(short) < len(long) <= _LONGEST_ABBREVIATED:
        return False
    letters, words = "".join(_words(short)), _words(long)
    if len(letters) < 2 and letters not in words:
        return False
    used = {0: 0}  # for each number of letters that the words so far can spell, the most words that do
    for word in words:
        for start, number in list(used.items()):
            for size in range(1, len(word) + 1):
                if letters.startswith(word[:size], start):
                    used[start + size] = max(used.get(start + size, 0), number + 1)
    return 2 * used.get(len(letters), 0) >= max(len(words), 1)


def _words(name: str) -> list[str]:
    """Split a name in snake case or camel case into words in lower case."""
    return [word.casefold() for word in re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name) if word]


def misspelt(name: str, known: Iterable[str], most: int = 3) -> list[str]:
    """Find the known names that `name` may be a typo for, best first. Letter case does not count."""
    folded: dict[str, list[str]] = {}
    for candidate in dict.fromkeys(known):
        folded.setdefault(candidate.casefold(), []).append(candidate)
    import difflib  # Both processes of a scan import this module, and the scan is timed.

    matches = difflib.get_close_matches(name.casefold(), folded, n=most, cutoff=0.7)
    return [candidate for match in matches for candidate in folded[match]][:most]


def did_you_mean(similar: Iterable[str]) -> str:
    """Ask whether one of the names was meant. Gives "" if there are none."""
    names = " or ".join(similar)
    return f"Did you mean {names}?" if names else ""


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's line, however deep in this package it arises."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("ortintrospect."):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), category, stacklevel=level)


def width_of(text: str) -> int:
    """Count the terminal cells of `text`: two for a wide character, and none for a joiner or an accent."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # Its tables are slow to import.

    # wcwidth takes what follows any U+200D for part of an emoji, but letters that it joins keep their cells.
    text = re.sub(r"\u200d(?=[\w -~])", "", text)
    return wcswidth(re.sub(CONTROL, "", text))  # A control character would make it -1.


def padded(text: str, width: int) -> str:
    """Add spaces after `text`, up to `width` cells."""
    return text + " " * (width - width_of(text))


def words_of(line: str) -> list[str]:
    """Split a line where it may be wrapped. Each part keeps the spaces that follow it."""
    words = re.findall(r"[^ ]+ *", line)
    return [
        part for word in words for part in (re.split(r"(?<=\|)", word) if len(word) > _LONG_UNION else [word])
    ]


def wrap(line: str, width: int, hanging: int = 0) -> list[str]:
    """Break a line between words, to fit `width` cells. Too long a word overflows.

    Later lines are indented like the first, and by `hanging` more.
    """
    if width_of(line) <= width:
        return [line]
    indent = " " * (len(line) - len(line.lstrip(" ")))
    lines = [indent]
    for word in words_of(line):
        if lines[-1].strip(" ") and width_of(lines[-1] + word.rstrip(" ")) > width:
            fits = len(indent) + hanging + width_of(word.rstrip(" ")) <= width
            lines.append(indent + " " * hanging if fits else "")
        lines[-1] += word
    return [each.rstrip(" ") for each in lines]


def without_colour(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def sanitizer_report(output: str) -> list[str]:
    """Find the lines of the first report by AddressSanitizer or UndefinedBehaviorSanitizer, if any."""
    start = re.search(r"(?m)^==\d+==\s*(?=ERROR: \w+Sanitizer)|^(?=\S.*: runtime error: )", output)
    if start is None:
        return []
    report = output[start.end() :].partition("\nShadow bytes")[0]
    return [line.rstrip() for line in report.splitlines() if line.strip()]


def last_words(output: str) -> str:
    """Quote the end of a library's output, or the start of a sanitizer's report, as a sentence to append."""
    if report := sanitizer_report(output):
        # Addresses and process ids differ from run to run, and say nothing to the reader.
        text = " / ".join(line.strip()[:300] for line in report[:4])
        text = re.sub(r"( (on address|at pc|at|bp|sp))? 0x[0-9a-f]{8,}| thread T\d+", "", text)
        return f" The sanitizer reports: {text.rstrip('.')}."
    lines = [line.strip()[-200:] for line in without_colour(output).splitlines() if line.strip()]
    return f" It last printed: {' / '.join(lines[-2:]).rstrip('.')}." if lines else ""
