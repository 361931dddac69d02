"""What a reference page says, as fragments of HTML that also stand as they are in Markdown.

Every name and message from a library passes through `escape`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ortintrospect._ort.catalog import Catalog
from ortintrospect._render.description import Description, Entry, Term, describe, has_untried_optionals
from ortintrospect._semantics import needs, releases
from ortintrospect._util.text import count, encode, printable
from ortintrospect.library import Library
from ortintrospect.schema import BUILTIN, Op

LEGEND = (
    "A library does not describe its attributes, so they were found by watching its code ask for them."
    " What that did not settle is marked <mark>unknown</mark>."
)

# What HTML, Markdown (with GitHub's links, emoji and maths) or a site's templates would act on.
_ACTIVE = re.compile(
    r"""[&<>\\`*{}\[\]#|~!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.""", re.IGNORECASE
)
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_LONGEST_VALUE = 400

Item = tuple[str, Op, Description]  # an op, after its anchor


@dataclass(frozen=True)
class Chapter:
    """A library, or the runtime."""

    title: str  # plain text
    notes: tuple[str, ...]
    domains: dict[str, list[Item]]


def escape(text: str, *, keep: str = "") -> str:
    return _ACTIVE.sub(lambda found: _NAMED.get(found[0], f"&#{ord(found[0])};"), printable(text, keep=keep))


def domain_label(domain: str) -> str:
    return domain or "ai.onnx (default)"


def chapters(catalog: Catalog, unread: Sequence[str]) -> list[Chapter]:
    parts = [(library.name, tuple(_notes(library)), library.ops) for library in catalog.libraries]
    parts += [(name, (f"{_mark('Ops unknown')}: it could not be scanned.",), ()) for name in unread]
    if catalog.runtime_version:
        ops = tuple(op for op in catalog.ops if op.origin == BUILTIN)
        notes = [f"{count(len(ops), 'built-in op')}, each in its newest version."]
        if catalog.kernels_unknown:
            notes.append(f"{_mark('Kernels unknown')}: {escape(catalog.kernels_unknown)}.")
        parts.append((f"ONNX Runtime {catalog.runtime_version}", tuple(notes), ops))
    taken: dict[str, int] = {}
    return [Chapter(title, notes, _by_domain(ops, taken, catalog)) for title, notes, ops in parts]


def _by_domain(ops: Iterable[Op], taken: dict[str, int], catalog: Catalog) -> dict[str, list[Item]]:
    domains: dict[str, list[Item]] = {}
    for op in sorted(ops, key=lambda op: (op.domain, op.name)):
        name = encode(f"{op.domain or 'ai.onnx'}.{op.name}")
        anchor = re.sub(rb"[^\w.]", lambda found: b"-%02x" % ord(found[0]), name).decode()
        taken[anchor] = taken.get(anchor, 0) + 1
        if taken[anchor] > 1:
            anchor += f"--{taken[anchor]}"
        domains.setdefault(op.domain, []).append(
            (anchor, op, describe(op, catalog.kernels_unknown, _LONGEST_VALUE))
        )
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


def sections(description: Description) -> Iterator[tuple[str, str]]:
    """Each a heading, which is empty for the op's documentation, and a body."""
    if description.doc:
        yield "", "<pre>" + escape(description.doc, keep="\n") + "</pre>"
    yield "Version", f"<p>{escape(description.summary)}</p>"
    for section in description.sections:
        lines = ["<dl>", *map(_definition, section.entries), "</dl>"] if section.entries else []
        if section.unknown:
            lines.append(f"<p>{_mark(section.unknown)}: {escape(section.reason)}.</p>")
        yield section.title, "\n".join(lines) or "<p>None.</p>"


def _definition(entry: Entry) -> str:
    name = f"{_code(entry.name)} : {_words(entry.type)}"
    if terms := ", ".join(_words(term) for term in entry.terms if term.words):
        name += f" ({terms})"
    return f"<dt>{name}</dt>\n<dd>{escape(entry.notes)}</dd>" if entry.notes else f"<dt>{name}</dt>"


def _words(term: Term) -> str:
    return _mark(term.words) if term.is_unknown else escape(term.words)


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _mark(text: str) -> str:
    return f"<mark>{escape(text)}</mark>"
