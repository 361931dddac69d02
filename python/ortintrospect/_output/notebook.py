"""Results as tables, for a notebook's `_repr_html_`."""

from collections.abc import Iterable, Sequence

from ortintrospect._output.description import describe, first_sentence
from ortintrospect._output.escaping import escape
from ortintrospect._util import count
from ortintrospect.findings import SEVERITIES, Report
from ortintrospect.schema import Op

_MOST_ROWS = 500
_LEFT = 'style="text-align: left"'


def table(caption: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    listed = list(rows)
    lines = [f"<p><b>{escape(caption)}</b></p>"]
    if listed:
        lines += [
            "<table>",
            _row("th", headers),
            *(_row("td", row) for row in listed[:_MOST_ROWS]),
            "</table>",
        ]
    if len(listed) > _MOST_ROWS:
        lines.append(f"<p>and {count(len(listed) - _MOST_ROWS, 'more row')}</p>")
    return "\n".join(lines)


def ops_table(caption: str, ops: Iterable[Op]) -> str:
    rows = []
    for op in ops:
        attributes = [*map(str, op.attributes), *([] if op.attributes_complete else ["..."])]
        rows.append((op.name, op.domain, op.signature, ", ".join(attributes), first_sentence(op.doc)))
    width = 5 if any(row[4] for row in rows) else 4
    headers = ("op", "domain", "signature", "attributes", "description")
    return table(caption, headers[:width], (row[:width] for row in rows))


def op_tables(op: Op) -> str:
    description = describe(op)
    parts = [f"<p><b>{escape(op.qualified_name + op.signature)}</b></p>"]
    if description.doc:
        parts.append("<pre>" + escape(description.doc, keep="\n") + "</pre>")
    for section in description.sections:
        if section.entries:
            parts.append(table(section.title, section.columns, (entry.cells for entry in section.entries)))
        if section.unknown:
            parts.append(f"<p>{escape(f'{section.unknown}: {section.reason}.')}</p>")
    return "\n".join(parts)


def report_table(report: Report) -> str:
    findings = sorted(report.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    rows = ((f.severity, f.rule, f.op or f.subject or "", f.message, f.remedy) for f in findings)
    gaps = [f"<p>not checked: {escape(line)}</p>" for line in report.not_checked]
    return "\n".join([table(report.summary, ("severity", "rule", "about", "message", "fix"), rows), *gaps])


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag} {_LEFT}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
