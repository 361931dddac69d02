"""Printing results. On a terminal, text and tables are fitted to its width; in a pipe, a line stays a line.

Every cell passes through `printable` and is never read as markup.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TextIO, TypeVar

from ortintrospect._util import inert_json, padded, printable, width_of, words_of, wrap

T = TypeVar("T")

_GAP = 2  # between columns
_WIDEST_PADDING = 48  # of a column in a pipe
_BOLD, _DIM, _CYAN = "1", "2", "36"


def print_json(document: object) -> None:
    print(inert_json(json.dumps(document, indent=2, allow_nan=False)))


def print_file(content: str) -> None:
    """What is meant to be saved, and so is UTF-8 whatever the locale."""
    sys.stdout.buffer.write(content.encode())
    sys.stdout.flush()


def apart(items: Iterable[T]) -> Iterator[T]:
    """The items, with an empty line printed between them."""
    for index, item in enumerate(items):
        if index:
            print()
        yield item


def terminal_width(file: TextIO) -> int | None:
    """None unless `file` is a terminal."""
    if not file.isatty():
        return None
    if (given := os.environ.get("COLUMNS", "")).isdecimal() and int(given):
        return int(given)
    try:
        return os.get_terminal_size(file.fileno()).columns or 80
    except OSError:
        return 80


def print_text(text: str, *, file: TextIO | None = None, hanging: int = 2) -> None:
    """For lines that are already `printable`."""
    file = file or sys.stdout
    if width := terminal_width(file):
        text = "\n".join(printable(part) for line in text.split("\n") for part in wrap(line, width, hanging))
    print(text, file=file)


def warn(message: str) -> None:
    print_text(f"warning: {printable(message)}", file=sys.stderr)


def print_error(error: Exception) -> None:
    print_text(f"error: {error}", file=sys.stderr)


def print_heading(text: str) -> None:
    width = terminal_width(sys.stdout)
    for line in wrap(printable(text), width, 2) if width else [printable(text)]:
        print(_styled(printable(line), _BOLD))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], *, indent: int = 0) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    columns = list(zip(headers, *cells, strict=True))
    if (room := terminal_width(sys.stdout)) is None:
        sizes = [min(max(map(width_of, column)), _WIDEST_PADDING) for column in columns]
        for row in (headers, *cells):
            print(" " * indent + "  ".join(map(padded, row, sizes)).rstrip(" "))
    elif widths := _column_widths(columns, room - indent - _GAP * (len(columns) - 1)):
        _print_row(headers, widths, indent, [_DIM] * len(headers))
        for row in cells:
            _print_row(row, widths, indent, [_CYAN])
    else:  # The first cell gets a line of its own.
        for first, *others in cells:
            print(" " * indent + _styled(first, _CYAN))
            labelled = (f"{header}: {cell}" for header, cell in zip(headers[1:], others, strict=True) if cell)
            print_text(f"{' ' * indent}  {'  '.join(labelled)}", hanging=0)


def _column_widths(columns: Sequence[Sequence[str]], room: int) -> list[int] | None:
    """Each column gets its longest word, and the narrowest grow first. None if the words do not fit."""
    wanted = [max(map(width_of, column)) for column in columns]
    widths = [max(width_of(word.rstrip(" ")) for word in words_of(" ".join(column))) for column in columns]
    if sum(widths) > room:
        return None
    for _ in range(room - sum(widths)):
        if cramped := [index for index, width in enumerate(widths) if width < wanted[index]]:
            widths[min(cramped, key=lambda index: widths[index])] += 1
    return widths


def _print_row(row: Sequence[str], widths: Sequence[int], indent: int, styles: Sequence[str]) -> None:
    wrapped = [list(map(printable, wrap(cell, width))) for cell, width in zip(row, widths, strict=True)]
    for parts in zip_longest(*wrapped, fillvalue=""):
        line = " " * indent
        for index, part in enumerate(parts):
            shown = _styled(part, styles[index]) if part and index < len(styles) else part
            line += shown + " " * (widths[index] - width_of(part) + _GAP)
        print(line.rstrip(" "))


def _styled(text: str, style: str) -> str:
    has_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{style}m{text}\x1b[0m" if has_colour else text
