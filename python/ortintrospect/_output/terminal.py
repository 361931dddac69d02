"""Ops for people: a table of many, and a page for one."""

import sys
from collections.abc import Sequence

from ortintrospect._output.console import print_heading, print_table, print_text, terminal_width
from ortintrospect._output.description import describe, first_sentence
from ortintrospect._util import printable
from ortintrospect.schema import Op

_MOST_ATTRIBUTES = 4
_WIDE = 140  # A terminal with this many columns has room for every attribute.


def print_ops(ops: Sequence[Op], *, origin: bool = False) -> None:
    """With `origin`, one table for ops from anywhere. Otherwise the ops are of one domain."""
    if origin:
        headers = ["op", "since", "signature", "providers", "origin"]
        rows = [[op.qualified_name, _since(op), op.signature, _providers(op), op.origin] for op in ops]
    else:
        headers = ["op", "signature", "attributes", "opset", "providers", "description"]
        rows = [
            [op.name, op.signature, _attribute_names(op), _opsets(op), _providers(op), first_sentence(op.doc)]
            for op in ops
        ]
        # A column of only these is left out.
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
    names = [f"{each.name}*" if each.required else each.name for each in op.attributes]
    if len(names) > _MOST_ATTRIBUTES and (terminal_width(sys.stdout) or 0) < _WIDE:
        names[_MOST_ATTRIBUTES - 1 :] = [f"+{len(names) - _MOST_ATTRIBUTES + 1} more"]
    if op.probed and not op.attributes_complete:
        names.append("...")
    return ", ".join(names)


def print_op(op: Op, kernels_unknown: str | None = None) -> None:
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
