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

_ACTIVE_IN_HTML = (
    r"[&<>]",
    r"\{(?=[{%#]|$)",  # a site's templates
    r"\](?=[(\[:])",  # a link, for a site that reads Markdown even inside HTML
    r"@(?=\w)|:(?=//|\w+:)|(?<=www)\.",  # GitHub's mentions, emoji and bare links
)
_ACTIVE_IN_MARKDOWN = (
    r"[\\`*~{|]|(?<![^\W_])_|_(?![^\W_])",
    r"\[(?=[\[^])",  # a wiki's links, and footnotes
    r"(?<![^\s#])#|#(?=\d)",  # the end of a heading, and GitHub's references
)
_IN_HTML = re.compile("|".join(_ACTIVE_IN_HTML), re.IGNORECASE)
_IN_MARKDOWN = re.compile("|".join(_ACTIVE_IN_HTML + _ACTIVE_IN_MARKDOWN), re.IGNORECASE)
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_SAFE_SCHEMES = ("http", "https", "mailto")
_MOST_ROWS = 500  # of a table in a notebook
_LEFT = 'style="text-align: left"'


def escape(text: str, *, keep: str = "") -> str:
    """Make text safe in HTML, and in a Markdown page's block of HTML, where `[a]` and `*` are plain text.

    The control characters in `keep` stay as they are.
    """
    return _with_entities(_IN_HTML, printable(text, keep=keep))


def escape_markdown(text: str) -> str:
    """Make text safe in a line of Markdown, such as a heading. It must not start the line."""
    return _with_entities(_IN_MARKDOWN, printable(text))


def _with_entities(active: re.Pattern[str], text: str) -> str:
    escaped = active.sub(lambda found: _NAMED.get(found[0], f"&#{ord(found[0])};"), text)
    return escaped.replace("$", "&#36;") if text.count("$") > 1 else escaped  # Two may enclose a formula.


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
        lines = map(escape, description.doc.split("\n"))  # An empty line would end the block of HTML.
        parts.append(f"<pre>{'&#10;'.join(lines)}</pre>")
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
