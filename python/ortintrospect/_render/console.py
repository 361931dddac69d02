"""Printing results: JSON, and tables that are styled on a terminal and plain in a pipe.

Every cell passes through `printable` and is never read as markup.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ortintrospect._util.text import inert_json, printable

T = TypeVar("T")


def print_json(document: object) -> None:
    print(inert_json(json.dumps(document, indent=2, allow_nan=False)))


def apart(items: Iterable[T]) -> Iterator[T]:
    """The items, with an empty line printed between them."""
    for index, item in enumerate(items):
        if index:
            print()
        yield item


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def print_heading(text: str) -> None:
    print(f"\x1b[1m{printable(text)}\x1b[0m" if _styled() else printable(text))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], *, indent: int = 0) -> None:
    """In a pipe, one row is one line, however long."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if sys.stdout.isatty():
        _print_rich_table(headers, cells, indent)
        return
    widths = [min(max(map(len, column)), 48) for column in zip(headers, *cells, strict=True)]
    for row in (headers, *cells):
        print(" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def _styled() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _print_rich_table(headers: Sequence[str], cells: list[list[str]], indent: int) -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    longest = max((len(row[0]) for row in cells), default=0)
    table.add_column(Text(headers[0]), style="cyan", overflow="fold", no_wrap=longest <= 40)
    for header in headers[1:]:
        table.add_column(Text(header), overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(Padding.indent(table, indent))
