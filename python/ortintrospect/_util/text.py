"""Foreign text: carrying it without loss, and showing it without letting it act."""

import re
from collections.abc import Iterable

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
_PLAIN_SPACE = r"[ \t-\r\x1c-\x1f\x85\u2028\u2029]+"


def decode(raw: bytes) -> str:
    """Bytes that are not UTF-8 become lone surrogates, which `encode` turns back."""
    return raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def printable(text: str, *, keep: str = "") -> str:
    """`text` on one line, with controls, direction marks, invalid bytes and CI commands escaped.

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
    """JSON of the same value, in which a CI runner finds no command."""
    return re.sub(_INLINE_COMMAND, r"\\u0023", text)


def _escape(char: str) -> str:
    code = ord(char)
    if 0xDC80 <= code <= 0xDCFF:
        code -= 0xDC00
    if code < 0x100:
        return _SHORT_ESCAPES.get(char, f"\\x{code:02x}")
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def spelt(document: object) -> object:
    """With bytes that are not UTF-8 spelt out, because strict JSON parsers refuse a lone surrogate."""
    if isinstance(document, dict):
        return {spelt(key): spelt(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return [spelt(item) for item in document]
    if isinstance(document, str) and not document.isascii():
        return "".join(printable(char) if "\ud800" <= char <= "\udfff" else char for char in document)
    return document


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 op`, `2 ops`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[str], most: int = 5) -> str:
    """`A, B`, or `A, B, C, D, E and 97 more`."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def shortened(text: str, most: int = 160) -> str:
    """For a repr."""
    return text if len(text) <= most else text[: most - 3] + "..."


def near(name: str, known: Iterable[str], most: int = 3) -> list[str]:
    """The known names that `name` may be a typo for, best first. Letter case does not count."""
    import difflib

    folded: dict[str, list[str]] = {}
    for candidate in dict.fromkeys(known):
        folded.setdefault(candidate.casefold(), []).append(candidate)
    matches = difflib.get_close_matches(name.casefold(), folded, n=most, cutoff=0.7)
    return [candidate for match in matches for candidate in folded[match]][:most]


def did_you_mean(similar: Iterable[str]) -> str:
    """A question that offers the names, or "" if there are none."""
    names = " or ".join(similar)
    return f"Did you mean {names}?" if names else ""


def without_colour(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def sanitizer_report(output: str) -> list[str]:
    """The lines of the first report by AddressSanitizer or UndefinedBehaviorSanitizer, if there is one."""
    start = re.search(r"(?m)^==\d+==\s*(?=ERROR: \w+Sanitizer)|^(?=\S.*: runtime error: )", output)
    if start is None:
        return []
    report = output[start.end() :].partition("\nShadow bytes")[0]
    return [line.rstrip() for line in report.splitlines() if line.strip()]


def last_words(output: str) -> str:
    """A sentence to append: the end of what foreign code printed, or the start of a sanitizer's report."""
    if report := sanitizer_report(output):
        # Addresses and process ids differ from run to run, and say nothing to the reader.
        text = " / ".join(line.strip()[:300] for line in report[:4])
        text = re.sub(r"( (on address|at pc|at|bp|sp))? 0x[0-9a-f]{8,}| thread T\d+", "", text)
        return f" The sanitizer reports: {text.rstrip('.')}."
    lines = [line.strip()[-200:] for line in without_colour(output).splitlines() if line.strip()]
    return f" It last printed: {' / '.join(lines[-2:]).rstrip('.')}." if lines else ""


def says_out_of_memory(message: str) -> bool:
    """Whether it quotes a std::bad_alloc, in the words of GCC and LLVM or in those of MSVC."""
    return "bad_alloc" in message or "bad allocation" in message
