"""What a reference page says, as fragments of HTML that also stand as they are in Markdown.

Every name and message from a library passes through `escape`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ortintrospect._output.description import (
    Description,
    Entry,
    Term,
    as_published,
    clean,
    describe,
    has_untried_optionals,
)
from ortintrospect._output.escaping import escape
from ortintrospect._runtime import Catalog
from ortintrospect._semantics import needs, releases
from ortintrospect._util import count, encode
from ortintrospect.library import Library
from ortintrospect.schema import BUILTIN, Op

_LEGEND = (
    "A library does not describe its attributes, so they were found by watching its code ask for them."
    " What that did not settle is marked <mark>unknown</mark>."
)
_MAKERS_LEGEND = "What is marked <mark>unknown</mark> could not be read from the library."
_TITLE = "Operator reference"
_LONGEST_VALUE = 400

Item = tuple[str, Op, Description]  # an op, after its anchor


@dataclass(frozen=True)
class Chapter:
    """A library, or the runtime."""

    title: str  # plain text
    notes: tuple[str, ...]
    domains: dict[str, list[Item]]
    doc: str = ""  # HTML


@dataclass(frozen=True)
class Page:
    title: str  # plain text
    legend: str
    chapters: list[Chapter]
    is_makers: bool  # A docs file describes its libraries, and so it speaks for their maker.


def domain_label(domain: str) -> str:
    return domain or "ai.onnx (default)"


def reference_page(catalog: Catalog, title: str | None, unread: Sequence[str]) -> Page:
    """`unread` names the libraries that could not be scanned."""
    chapters, libraries = _chapters(catalog, unread), catalog.libraries
    if title is None:
        title = next((library.title for library in libraries if library.title), _TITLE)
    if not libraries or not all(map(_has_docs_file, libraries)):
        return Page(title, _LEGEND, chapters, is_makers=False)
    descriptions = (item[2] for chapter in chapters for items in chapter.domains.values() for item in items)
    has_marks = any("<mark>" in body for each in descriptions for _, body in reference_sections(each))
    return Page(title, _MAKERS_LEGEND if has_marks else "", chapters, is_makers=True)


def _has_docs_file(library: Library) -> bool:
    return bool(library.doc or library.title) or any(op.has_docs_file for op in library.ops)


def _chapters(catalog: Catalog, unread: Sequence[str]) -> list[Chapter]:
    parts = [(library.name, tuple(_notes(library)), library.ops) for library in catalog.libraries]
    parts += [(name, (f"{_mark('Ops unknown')}: it could not be scanned.",), ()) for name in unread]
    if catalog.runtime_version:
        ops = tuple(op for op in catalog.ops if op.origin == BUILTIN)
        notes = [f"{count(len(ops), 'built-in op')}, each in its newest version."]
        if catalog.kernels_unknown:
            notes.append(f"{_mark('Kernels unknown')}: {escape(catalog.kernels_unknown)}.")
        parts.append((f"ONNX Runtime {catalog.runtime_version}", tuple(notes), ops))
    taken: dict[str, int] = {}
    chapters = [Chapter(title, notes, _by_domain(ops, taken, catalog)) for title, notes, ops in parts]
    docs = [library.doc for library in catalog.libraries]
    for index, doc in enumerate(docs):
        if doc and doc not in docs[:index]:  # One file may describe several libraries.
            chapters[index] = replace(chapters[index], doc=_prose(doc, top_heading=3))
    return chapters


def _by_domain(ops: Iterable[Op], taken: dict[str, int], catalog: Catalog) -> dict[str, list[Item]]:
    domains: dict[str, list[Item]] = {}
    for op in sorted(ops, key=lambda op: (op.domain, op.name)):
        name = encode(f"{op.domain or 'ai.onnx'}.{op.name}")
        anchor = re.sub(rb"[^\w.]", lambda found: b"-%02x" % ord(found[0]), name).decode()
        taken[anchor] = taken.get(anchor, 0) + 1
        if taken[anchor] > 1:
            anchor += f"--{taken[anchor]}"
        description = describe(op, catalog.kernels_unknown, _LONGEST_VALUE)
        if description.is_makers:
            description = as_published(op, description)
        domains.setdefault(op.domain, []).append((anchor, op, description))
    return domains


def _notes(library: Library) -> Iterator[str]:
    ops = f"{count(len(library.ops), 'op')} in {count(len(library.domains), 'domain')}."
    yield ops if library.ops else "It registers no ops."
    if library.package:
        yield f"It is from the package {escape(str(library.package))}."
    if (need := needs.of_library(library)) and need.release >= releases.OLDEST:
        yield f"It needs ONNX Runtime {need.version} or later."
    elif need:
        yield f"It needs {needs.in_words(need)}."
    if has_untried_optionals(library.ops):
        yield "A parameter that is just called optional is only declared so: its kernel may need it."
    for factory in library.factories:
        yield f"It is the plugin execution provider {_code(factory.name or 'without a name')}."
    if library.stubbed:
        yield f"It was read with stubs for {', '.join(map(_code, library.stubbed))}."


def reference_sections(description: Description) -> Iterator[tuple[str, str]]:
    """Each a heading, which is empty for the op's documentation, and a body."""
    if description.doc and description.is_makers:
        yield "", _prose(description.doc)
    elif description.doc:
        yield "", "<pre>" + escape(description.doc, keep="\n") + "</pre>"
    yield "Version", f"<p>{escape(description.summary)}</p>"
    for section in description.sections:
        definitions = [_definition(entry, description.is_makers) for entry in section.entries]
        lines = ["<dl>", *definitions, "</dl>"] if definitions else []
        if section.unknown:
            lines.append(f"<p>{_mark(section.unknown)}: {escape(section.reason)}.</p>")
        yield section.title, "\n".join(lines) or "<p>None.</p>"


def _definition(entry: Entry, is_markdown: bool) -> str:
    name = f"{_code(entry.name)} : {_words(entry.type)}"
    if terms := ", ".join(_words(term) for term in entry.terms if term.words):
        name += f" ({terms})"
    remarks = _prose(entry.doc) if entry.doc and is_markdown else escape(entry.remarks)
    return f"<dt>{name}</dt>\n<dd>{remarks}</dd>" if remarks else f"<dt>{name}</dt>"


def _prose(markdown: str, top_heading: int = 5) -> str:
    from ortintrospect._output.prose import to_html

    return to_html(clean(markdown), top_heading)


def _words(term: Term) -> str:
    return _mark(term.words) if term.is_unknown else escape(term.words)


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _mark(text: str) -> str:
    return f"<mark>{escape(text)}</mark>"
