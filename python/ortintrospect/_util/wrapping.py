"""Fitting text into a width without splitting a word."""

import re

_LONG_UNION = 24  # A word such as `float|double|int64` that is longer than this may break after a bar.


def width_of(text: str) -> int:
    """The terminal cells that `text` takes: two for a wide character, and none for a joiner or an accent."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    # rich takes what follows any U+200D for part of an emoji, but letters that it joins keep their cells.
    return cell_len(re.sub(r"\u200d(?=[\w -~])", "", text))


def padded(text: str, width: int) -> str:
    """`text` with spaces after it, up to `width` cells."""
    return text + " " * (width - width_of(text))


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
        if lines[-1].strip(" ") and width_of(lines[-1] + word.rstrip(" ")) > width:
            fits = len(indent) + hanging + width_of(word.rstrip(" ")) <= width
            lines.append(indent + " " * hanging if fits else "")
        lines[-1] += word
    return [each.rstrip(" ") for each in lines]
