"""Fitting text into a width without splitting a word."""

import re
import unicodedata

_LONG_UNION = 24  # A word such as `float|double|int64` that is longer than this may break after a bar.


def width_of(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def words_of(line: str) -> list[str]:
    """The parts that stay whole, each with the spaces that follow it."""
    words = re.findall(r"[^ ]+ *", line)
    return [
        part for word in words for part in (re.split(r"(?<=\|)", word) if len(word) > _LONG_UNION else [word])
    ]


def wrap(line: str, width: int, hanging: int = 0) -> list[str]:
    """Later lines are indented like the first, and by `hanging` more. Too long a word overflows."""
    if width_of(line) <= width:
        return [line]
    indent = " " * (len(line) - len(line.lstrip(" ")))
    lines = [indent]
    for word in words_of(line):
        if lines[-1].strip() and width_of(lines[-1] + word.rstrip()) > width:
            fits = len(indent) + hanging + width_of(word.rstrip()) <= width
            lines.append(indent + " " * hanging if fits else "")
        lines[-1] += word
    return [each.rstrip() for each in lines]
