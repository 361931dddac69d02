"""Printing text, tables, reports, ops and libraries for people.

On a terminal, text and tables are styled and fitted to its width. In a pipe, a line stays a line. Text from a
library or a model passes through `printable`, and is never read as markup.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, TextIO, TypeVar

from ortintrospect._output.description import (
    clean,
    describe,
    describe_demands,
    first_sentence,
    supported_releases,
)
from ortintrospect._semantics import needs
from ortintrospect._util import count, inert_json, padded, printable, width_of, words_of, wrap
from ortintrospect.library import Library
from ortintrospect.schema import Attribute, Op

if TYPE_CHECKING:
    from ortintrospect.findings import Report

T = TypeVar("T")

_GAP = 2  # between columns
_WIDEST_PADDING = 48  # of a column in a pipe
_BOLD, _DIM, _CYAN = "1", "2", "36"
_MOST_ATTRIBUTES = 4  # in a row of the table of ops
_WIDE = 140  # A terminal with this many columns has room for every attribute.


def print_json(document: object) -> None:
    print(inert_json(json.dumps(document, indent=2, allow_nan=False)))


def print_file(content: str) -> None:
    """Print the content of a file, in UTF-8 whatever the locale."""
    sys.stdout.buffer.write(content.encode())
    sys.stdout.flush()


def with_blank_lines(items: Iterable[T]) -> Iterator[T]:
    """Yield the items, and print an empty line between one and the next."""
    for index, item in enumerate(items):
        if index:
            print()
        yield item


def _terminal_width(file: TextIO) -> int | None:
    """Return the number of columns of the terminal, or None if `file` is not a terminal."""
    if not file.isatty():
        return None
    if (given := os.environ.get("COLUMNS", "")).isdecimal() and int(given):
        return int(given)
    try:
        return os.get_terminal_size(file.fileno()).columns or 80
    except OSError:
        return 80


def print_text(text: str, *, file: TextIO | None = None, hanging: int = 2) -> None:
    """Print lines that are already `printable`. On a terminal, wrap them with a `hanging` indent."""
    file = file or sys.stdout
    if width := _terminal_width(file):
        text = "\n".join(printable(part) for line in text.split("\n") for part in wrap(line, width, hanging))
    print(text, file=file)


def warn(message: str) -> None:
    print_text(f"warning: {printable(message)}", file=sys.stderr)


def print_error(error: Exception) -> None:
    print_text(f"error: {error}", file=sys.stderr)


def print_heading(text: str) -> None:
    width = _terminal_width(sys.stdout)
    for line in wrap(printable(text), width, 2) if width else [printable(text)]:
        print(_styled(printable(line), _BOLD))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], *, indent: int = 0) -> None:
    """Print a table. On a terminal that is too narrow for its words, print each row as a paragraph."""
    cells = [[printable(cell) for cell in row] for row in rows]
    columns = list(zip(headers, *cells, strict=True))
    if (room := _terminal_width(sys.stdout)) is None:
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
    """Share `room` among the columns. Returns None if their longest words do not fit.

    Each column gets its longest word, and then the narrowest grow first.
    """
    wanted = [max(map(width_of, column)) for column in columns]
    widths = [max(width_of(word.rstrip(" ")) for word in words_of(" ".join(column))) for column in columns]
    if sum(widths) > room:
        return None
    for _ in range(room - sum(widths)):
        if cramped := [index for index, width in enumerate(widths) if width < wanted[index]]:
            widths[min(cramped, key=lambda index: widths[index])] += 1
    return widths


def _print_row(row: Sequence[str], widths: Sequence[int], indent: int, styles: Sequence[str]) -> None:
    """Print a row with each cell wrapped to its column. `styles` are those of the first columns."""
    wrapped = [list(map(printable, wrap(cell, width))) for cell, width in zip(row, widths, strict=True)]
    for parts in zip_longest(*wrapped, fillvalue=""):
        line = " " * indent
        for index, part in enumerate(parts):
            shown = _styled(part, styles[index]) if part and index < len(styles) else part
            line += shown + " " * (widths[index] - width_of(part) + _GAP)
        print(line.rstrip(" "))


def _styled(text: str, style: str) -> str:
    """Put an ANSI style on the text, if stdout is a terminal that shows colour."""
    has_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{style}m{text}\x1b[0m" if has_colour else text


def print_report(report: Report, *, verbose: bool = False) -> None:
    """Print a report's text. A script in it is never wrapped, because it must run when it is copied."""
    for line in report.lines(verbose=verbose):
        if line.is_code:
            print(line.text)
        else:
            print_text(line.text, hanging=4)


def print_library(library: Library) -> None:
    """Print what a library is and needs, and a table of ops for each of its domains."""
    print_heading(library.summary)
    if library.package:
        print_text(printable(f"From the package {library.package}"))
    for factory in library.factories:
        name, vendor, version = (
            text or "unknown" for text in (factory.name, factory.vendor, factory.version)
        )
        facts = f"vendor {vendor}, version {version}, API {factory.api_version}"
        print_text(
            printable(f"Plugin execution provider {name}: {facts}, {count(len(factory.domains), 'domain')}")
        )
    if (need := needs.of_library(library)) and (library.ops or library.factories):
        words = supported_releases(need)
        print_text(words[0].upper() + words[1:])
    if library.demands:
        print_text(printable(f"It {describe_demands(library.demands)}"))
    if library.stubbed:
        print_text(printable(f"Loaded with stubs for {', '.join(library.stubbed)}"))
    if library.doc:
        print_text("\n" + printable(clean(library.doc), keep="\n"), hanging=0)
    by_domain: dict[str, list[Op]] = {}
    for op in library.ops:
        by_domain.setdefault(op.domain, []).append(op)
    for domain, ops in by_domain.items():
        print()
        print_heading(f"{domain or '(default domain)'}: {count(len(ops), 'op')}")
        print_ops(sorted(ops, key=lambda op: op.name))
    if library.ops:
        print_text("\n" + "\n".join([*_legend(library), "--op NAME shows an op in full."]))


def _legend(library: Library) -> Iterator[str]:
    """Yield a sentence for each mark that the column of attributes shows, or on why there are none."""
    if not library.probed:
        yield "Attributes were not probed."
    if any(each.required for op in library.ops for each in _listed_attributes(op)):
        yield "A * marks a required attribute."
    if any(map(_may_have_more_attributes, library.ops)):
        yield "A ... after the attributes means that the op may have more."


def print_ops(ops: Sequence[Op], *, origin: bool = False) -> None:
    """Print a table with a row for each op.

    With `origin`, the ops may come from any domain and library. Otherwise they are of one domain.
    """
    if origin:
        headers = ["op", "since", "signature", "providers", "origin"]
        rows = [[op.qualified_name, _since(op), op.signature, _providers(op), op.origin] for op in ops]
    else:
        headers = ["op", "signature", "attributes", "opset", "providers", "description"]
        rows = [
            [op.name, op.signature, _attribute_names(op), _opsets(op), _providers(op), first_sentence(op.doc)]
            for op in ops
        ]
        # A column is left out if every op has the usual value in it.
        usual = {"attributes": "", "opset": "1+", "providers": "CPU", "description": ""}
        kept = [i for i, header in enumerate(headers) if any(row[i] != usual.get(header) for row in rows)]
        headers, *rows = ([row[i] for i in kept] for row in (headers, *rows))
    print_table(headers, rows, indent=0 if origin else 2)


def _since(op: Op) -> str:
    return f"{op.since_version}{' (deprecated)' if op.deprecated else ''}"


def _providers(op: Op) -> str:
    return ", ".join(name.removesuffix("ExecutionProvider") or name for name in op.providers) or "-"


def _opsets(op: Op) -> str:
    return ", ".join(dict.fromkeys(kernel.opsets for kernel in op.kernels))


def _attribute_names(op: Op) -> str:
    names = [f"{each.name}*" if each.required else each.name for each in _listed_attributes(op)]
    if left_out := len(op.attributes) - len(names):
        names.append(f"+{left_out} more")
    if _may_have_more_attributes(op):
        names.append("...")
    return ", ".join(names)


def _listed_attributes(op: Op) -> Sequence[Attribute]:
    """Return the attributes that the op's row has room for."""
    all_fit = len(op.attributes) <= _MOST_ATTRIBUTES or (_terminal_width(sys.stdout) or 0) >= _WIDE
    return op.attributes if all_fit else op.attributes[: _MOST_ATTRIBUTES - 1]


def _may_have_more_attributes(op: Op) -> bool:
    return op.probed and not op.attributes_complete


def print_op(op: Op, kernels_unknown: str | None = None) -> None:
    """Print all that is known about one op. `kernels_unknown` is as for `describe`."""
    description = describe(op, kernels_unknown)
    print_heading(op.qualified_name + op.signature)
    print_text(printable(description.summary))
    if description.doc:
        print_text("\n" + printable(description.doc, keep="\n"), hanging=0)
    for section in description.sections:
        print()
        print_heading(section.title)
        rows = [entry.cells for entry in section.entries]
        width = None if any(entry.remarks for entry in section.entries) else -1
        if rows:
            print_table(section.columns[:width], [row[:width] for row in rows], indent=2)
        if section.unknown:
            print_text(printable(f"  {section.unknown}: {section.reason}"))
        elif not rows:
            print("  none")
