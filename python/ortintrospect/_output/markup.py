"""Fragments of HTML: escaped text, a docs file's Markdown, and tables for a notebook's `_repr_html_`.

Text from a library or a model stays text in them, also when a fragment is placed in a Markdown page.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape as escape_attribute

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ortintrospect._output.description import clean, describe, first_sentence
from ortintrospect._util import count, printable
from ortintrospect.findings import SEVERITIES, Report
from ortintrospect.schema import Op

# What HTML, Markdown (with GitHub's links, emoji and maths) or a site's templates would act on.
_ACTIVE = re.compile(
    r"""[&<>\\`*{}\[\]#|~!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.""", re.IGNORECASE
)
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_SAFE_SCHEMES = ("http", "https", "mailto")
_MOST_ROWS = 500  # of a table in a notebook
_LEFT = 'style="text-align: left"'


def escape(text: str, *, keep: str = "") -> str:
    """Make text safe in both HTML and Markdown. The control characters in `keep` stay as they are."""
    return _ACTIVE.sub(lambda found: _NAMED.get(found[0], f"&#{ord(found[0])};"), printable(text, keep=keep))


def markdown_to_html(markdown: str, top_heading: int = 5) -> str:
    """Convert a docs file's Markdown to HTML that runs nothing and fetches nothing.

    `top_heading` is the level that `#` gets, so that its headings fit under the page's own.
    """
    tokens = _parser().parse(clean(markdown))
    if [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]:
        return f"<p>{''.join(_html(tokens[1:2], top_heading))}</p>"
    return f'<div class="prose">{"".join(_html(tokens, top_heading))}</div>'


@cache
def _parser() -> MarkdownIt:
    """Make the Markdown parser. Its preset has tables, and treats raw HTML as text."""
    parser = MarkdownIt("js-default")
    parser.validateLink = _is_safe_link  # type: ignore[method-assign]
    return parser


def _is_safe_link(url: str) -> bool:
    scheme = re.match(r"([^/?#]*):", url)
    return scheme is None or scheme[1].lower() in _SAFE_SCHEMES


def _html(tokens: Sequence[Token], top_heading: int) -> Iterator[str]:
    """Yield the HTML for the tokens, without a line break.

    After an empty line, a Markdown page would read the rest as Markdown again.
    """
    for token in tokens:
        if token.type == "inline":
            yield from _html(token.children or (), top_heading)
        elif token.type == "code_inline":
            yield f"<code>{escape(token.content)}</code>"
        elif token.type in ("fence", "code_block"):
            lines = (escape(line, keep="\t") for line in token.content.rstrip("\n").split("\n"))
            yield f"<pre><code>{'&#10;'.join(lines)}</code></pre>"
        elif token.type == "link_open":
            yield _link(token.attrs["href"])
        elif token.type == "image":  # The page loads no other file, so it links to the picture.
            yield f"{_link(token.attrs['src'])}{escape(token.content or 'image')}</a>"
        elif token.type == "softbreak":
            yield " "
        elif not token.tag:
            yield escape(re.sub(r"[\t-\r]", " ", token.content))
        elif not token.hidden:
            tag = f"h{min(int(token.tag[1]) - 1 + top_heading, 6)}" if "heading" in token.type else token.tag
            start = f' start="{int(token.attrs["start"])}"' if "start" in token.attrs else ""
            yield f"</{tag}>" if token.nesting < 0 else f"<{tag}{start}>"


def _link(url: object) -> str:
    return f'<a href="{escape_attribute(str(url))}">'


def table(caption: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Make a table with a caption. A long one is cut short, and says how many rows it leaves out."""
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
    """Make a table with a row for each op."""
    rows = []
    for op in ops:
        attributes = [*map(str, op.attributes), *([] if op.attributes_complete else ["..."])]
        rows.append((op.name, op.domain, op.signature, ", ".join(attributes), first_sentence(op.doc)))
    width = 5 if any(row[4] for row in rows) else 4
    headers = ("op", "domain", "signature", "attributes", "description")
    return table(caption, headers[:width], (row[:width] for row in rows))


def op_tables(op: Op) -> str:
    """Make a table for each section of an op's description."""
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
    """Make a table of the findings, worst first, followed by what was not checked."""
    findings = sorted(report.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    rows = ((f.severity, f.rule, f.op or f.subject or "", f.message, f.remedy) for f in findings)
    gaps = [f"<p>not checked: {escape(line)}</p>" for line in report.not_checked]
    return "\n".join([table(report.summary, ("severity", "rule", "about", "message", "fix"), rows), *gaps])


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag} {_LEFT}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
