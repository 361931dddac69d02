"""A docs file's Markdown as HTML that runs nothing, fetches nothing, and can stand in a Markdown page."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape as escape_attribute

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ortintrospect._output.escaping import escape

_SAFE_SCHEMES = ("http", "https", "mailto")


def to_html(markdown: str, top_heading: int) -> str:
    """`top_heading` is the level that `#` gets, so that headings fit under the page's own."""
    tokens = _parser().parse(markdown)
    if [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]:
        return f"<p>{''.join(_html(tokens[1:2], top_heading))}</p>"
    return f'<div class="prose">{"".join(_html(tokens, top_heading))}</div>'


@cache
def _parser() -> MarkdownIt:
    """This preset has tables, and takes raw HTML for text."""
    parser = MarkdownIt("js-default")
    parser.validateLink = _is_safe_link  # type: ignore[method-assign]
    return parser


def _is_safe_link(url: str) -> bool:
    scheme = re.match(r"([^/?#]*):", url)
    return scheme is None or scheme[1].lower() in _SAFE_SCHEMES


def _html(tokens: Sequence[Token], top_heading: int) -> Iterator[str]:
    """All on one line: after an empty one, a Markdown page would read the rest as Markdown again."""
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
