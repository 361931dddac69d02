"""What a reference page says, as fragments of HTML that also stand as they are in Markdown.

Every name and message from a library passes through `escape`.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ortintrospect._ort.catalog import Catalog
from ortintrospect._util.elements import ANY, element_name
from ortintrospect._util.text import count, encode, printable
from ortintrospect.library import Library
from ortintrospect.schema import BUILTIN, Attribute, Kernel, Op, Parameter
from ortintrospect.values import show_value

LEGEND = (
    "A library does not describe its attributes, so they were found by watching its code ask for them."
    " What that did not settle is marked <mark>undecided</mark>."
)

# What HTML, Markdown (with GitHub's links, emoji and maths) or a site's templates would act on.
_ACTIVE = re.compile(
    r"""[&<>\\`*{}\[\]#|~!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.""", re.IGNORECASE
)
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


@dataclass(frozen=True)
class Chapter:
    """A library, or the runtime."""

    title: str  # plain text
    notes: tuple[str, ...]
    domains: dict[str, list[tuple[str, Op]]]  # each op with its anchor


def escape(text: str, *, keep: str = "") -> str:
    return _ACTIVE.sub(lambda found: _NAMED.get(found[0], f"&#{ord(found[0])};"), printable(text, keep=keep))


def domain_label(domain: str) -> str:
    return domain or "ai.onnx (default)"


def chapters(catalog: Catalog, unread: Sequence[str]) -> list[Chapter]:
    parts = [(library.name, tuple(_notes(library)), library.ops) for library in catalog.libraries]
    parts += [(name, (f"{_undecided('Ops')}: it could not be scanned.",), ()) for name in unread]
    if catalog.runtime_version:
        ops = tuple(op for op in catalog.ops if op.origin == BUILTIN)
        notes = [f"{count(len(ops), 'built-in op')}, each in its newest version."]
        if catalog.kernels_unknown:
            notes.append(f"{_undecided('Kernels')}: {escape(catalog.kernels_unknown)}.")
        parts.append((f"ONNX Runtime {catalog.runtime_version}", tuple(notes), ops))
    taken: dict[str, int] = {}
    return [Chapter(title, notes, _by_domain(ops, taken)) for title, notes, ops in parts]


def _by_domain(ops: Iterable[Op], taken: dict[str, int]) -> dict[str, list[tuple[str, Op]]]:
    domains: dict[str, list[tuple[str, Op]]] = {}
    for op in sorted(ops, key=lambda op: (op.domain, op.name)):
        name = encode(f"{op.domain or 'ai.onnx'}.{op.name}")
        anchor = re.sub(rb"[^\w.]", lambda found: b"-%02x" % ord(found[0]), name).decode()
        taken[anchor] = taken.get(anchor, 0) + 1
        domains.setdefault(op.domain, []).append((anchor + f"--{taken[anchor]}" * (taken[anchor] > 1), op))
    return domains


def _notes(library: Library) -> Iterator[str]:
    ops = f"{count(len(library.ops), 'op')} in {count(len(library.domains), 'domain')}."
    yield ops if library.ops else "It registers no ops."
    if library.minimum_runtime:
        yield f"It needs ONNX Runtime {escape(library.minimum_runtime.release)} or later."
    for factory in library.factories:
        yield f"It is the plugin execution provider {_code(factory.name or 'without a name')}."
    if library.stubbed:
        yield f"It was read with stand-ins for {_codes(library.stubbed)}."


def describe(op: Op, *, kernels_known: bool = True) -> Iterator[tuple[str, str]]:
    """The op's sections: a heading, which is empty for its documentation, and a body."""
    if op.doc.strip():
        doc = escape(inspect.cleandoc(op.doc.replace("\r\n", "\n")), keep="\n")
        yield "", f"<pre>{doc}</pre>"
    verb = "deprecated" if op.deprecated else "available"
    since = f"since version {op.since_version} of the {_code(op.domain or 'ai.onnx')} operator set"
    shapes = {True: "It infers its outputs' shapes.", False: "It has no shape function."}
    inference = "" if op.has_shape_function is None else f" {shapes[op.has_shape_function]}"
    yield "Version", f"<p>This operator has been {verb} {since}.{inference}</p>"
    yield "Attributes", _attributes(op)
    yield "Inputs", _definitions(map(_parameter, op.inputs))
    yield "Outputs", _definitions(map(_parameter, op.outputs))
    if variables := {p.type_variable: p.types for p in (*op.inputs, *op.outputs) if p.type_variable}:
        yield "Type Constraints", _definitions((_code(v), escape(", ".join(t))) for v, t in variables.items())
    if op.origin == BUILTIN and not kernels_known:
        yield "Kernels", f"<p>{_undecided('Kernels')}: this build of ONNX Runtime does not list them.</p>"
    else:
        yield "Kernels", _definitions(_kernels(op))


def is_undecided(op: Op) -> bool:
    return not op.attributes_complete or any(a.required is None or a.type is None for a in op.attributes)


def _attributes(op: Op) -> str:
    listed = _definitions(_attribute(op, attribute) for attribute in op.attributes)
    if op.attributes_complete:
        return listed
    why = escape((op.incomplete_reason or "they were not searched for").rstrip("."))
    warning = f"<p>{_undecided('Further attributes' if op.attributes else 'Attributes')}: {why}.</p>"
    return f"{listed}\n{warning}" if op.attributes else warning


def _attribute(op: Op, attribute: Attribute) -> tuple[str, str]:
    kinds = escape(" or ".join((attribute.type, *attribute.other_types))) if attribute.type else ""
    terms = [
        {True: "required", False: "optional", None: _undecided("required or optional")}[attribute.required]
    ]
    if attribute.default is not None:
        terms.append(f"default {_code(show_value(attribute.default, 400))}")
    elif attribute.required is False and op.origin != BUILTIN:
        terms.append(_undecided("default"))
    remarks = [escape(" ".join(attribute.doc.split()))]
    if attribute.accepted:
        remarks.append(f"Seen to work, perhaps among others: {_codes(map(show_value, attribute.accepted))}.")
    if attribute.when_absent:
        what = "crashes" if attribute.when_absent == "crash" else "uses uninitialised memory"
        remarks.append(f"Without it the kernel {what}.")
    term = f"{_code(attribute.name)} : {kinds or _undecided('type')} ({', '.join(terms)})"
    return term, " ".join(remarks).strip()


def _parameter(parameter: Parameter) -> tuple[str, str]:
    marks = [] if parameter.option == "single" else [str(parameter.option)]
    if parameter.homogeneous is not None:
        marks.append("homogeneous" if parameter.homogeneous else "heterogeneous")
    if parameter.min_arity is not None:
        marks.append(f"at least {parameter.min_arity}")
    types = parameter.type_variable or ", ".join("any tensor" if t == ANY else t for t in parameter.types)
    term = _code(parameter.name) + (f" ({', '.join(marks)})" if marks else "")
    return f"{term} : {escape(types)}", escape(" ".join(parameter.doc.split()))


def _kernels(op: Op) -> Iterator[tuple[str, str]]:
    groups: dict[str, list[str]] = {}
    for kernel in op.kernels:
        last = " and later" if kernel.end_version is None else f" to {kernel.end_version}"
        term = f"{_code(kernel.provider)}, opset {kernel.start_version}{last}"
        groups.setdefault(term, []).append(escape(_kernel_types(kernel)))
    return ((term, "<br>".join(dict.fromkeys(lines))) for term, lines in groups.items())


def _kernel_types(kernel: Kernel) -> str:
    def short(types: Sequence[str]) -> str:
        return ", ".join(map(element_name, types))

    if kernel.constraints is None:
        return f"({short(kernel.inputs)}) → ({short(kernel.outputs)})"
    return "; ".join(f"{variable} = {short(types)}" for variable, types in kernel.constraints.items())


def _definitions(items: Iterable[tuple[str, str]]) -> str:
    lines = [f"<dt>{term}</dt>" + (f"\n<dd>{text}</dd>" if text else "") for term, text in items]
    return "\n".join(["<dl>", *lines, "</dl>"]) if lines else "<p>None.</p>"


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _codes(texts: Iterable[str]) -> str:
    return ", ".join(map(_code, texts))


def _undecided(what: str) -> str:
    return f"<mark>{what} undecided</mark>"
