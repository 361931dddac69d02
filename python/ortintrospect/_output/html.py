"""An operator reference as one HTML file that needs no other. It reads well without its script, too."""

import base64
import hashlib
import html
import json
from collections.abc import Iterator
from pathlib import Path

from ortintrospect._output import reference
from ortintrospect._output.escaping import escape
from ortintrospect._output.reference import Chapter, Page, domain_label
from ortintrospect._util import element_name, printable
from ortintrospect.schema import Op

_FILTERS = {
    "library": "All libraries",
    "domain": "All domains",
    "provider": "All providers",
    "type": "All types",
}


def render_html(page: Page) -> str:
    style, script = (Path(__file__).with_suffix(suffix).read_text("utf-8") for suffix in (".css", ".js"))
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    selects = "\n".join(
        f'<select name="{name}" aria-label="{name.title()}"><option value="">{everything}</option></select>'
        for name, everything in _FILTERS.items()
    )
    body = "\n".join(line for chapter in page.chapters for line in _chapter(chapter))
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="ortintrospect">
<title>{escape(page.title)}</title>
<style>{style}</style>
</head>
<body>
<header>
<h1>{escape(page.title)}</h1>
<p>{page.legend}</p>
</header>
<form role="search" hidden>
<input type="search" name="search" aria-label="Search" placeholder="Search ops and attributes"
  autocomplete="off">
{selects}
<button type="button" name="theme" aria-label="Switch between light and dark">Light / dark</button>
<output name="shown" aria-live="polite"></output>
</form>
<main>
{body}
<p id="nothing" hidden>No op matches.</p>
</main>
<script>{script}</script>
</body>
</html>
"""


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _chapter(chapter: Chapter) -> Iterator[str]:
    yield f"<section>\n<h2>{escape(chapter.title)}</h2>"
    if chapter.doc:
        yield f'<div class="doc">{chapter.doc}</div>'
    yield f"<p>{' '.join(chapter.notes)}</p>"
    for domain, ops in chapter.domains.items():
        yield f"<section>\n<h3>{escape(domain_label(domain))}</h3>"
        for anchor, op, description in ops:
            marks = "<mark>unknown</mark>" if description.has_unknowns else ""
            if op.deprecated:
                marks += "<em>deprecated</em>"
            yield f'<details id="{anchor}" data-facets="{html.escape(_facets(chapter, op))}">'
            yield f"<summary><b>{escape(op.name)}</b><code>{escape(op.signature)}</code>{marks}"
            yield f'<a href="#{anchor}" aria-label="Link to this op">#</a></summary>\n<div>'
            for heading, body in reference.reference_sections(description):
                yield (
                    f"<h4>{heading}</h4>\n<div>{body}</div>" if heading else f'<div class="doc">{body}</div>'
                )
            yield "</div>\n</details>"
        yield "</section>"
    yield "</section>"


def _facets(chapter: Chapter, op: Op) -> str:
    """What the script searches and filters by. A container type counts as its kind, like `seq`."""
    types = {element_name(text).partition("(")[0] for p in (*op.inputs, *op.outputs) for text in p.types}
    facets = {
        "search": [op.qualified_name, *(attribute.name for attribute in op.attributes)],
        "library": [chapter.title],
        "domain": [domain_label(op.domain)],
        "provider": list(op.providers),
        "type": sorted(types),
    }
    shown = {name: [printable(value) for value in values] for name, values in facets.items()}
    return json.dumps(shown, separators=(",", ":"))
