"""The one description of an op, in plain text. The terminal, the pages and onnx's schemas only lay it out."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ortintrospect._util import Blocked, element_name, one_line, some
from ortintrospect.findings import Check, SkippedCheck
from ortintrospect.schema import BUILTIN, Attribute, Kernel, Op, Parameter, WorkingCall
from ortintrospect.values import show_value

_WHEN_ABSENT = {
    "crash": "its absence crashes",
    "uninitialised": "its absence leaves uninitialised memory",
    "refused": "needed when the other attributes have their defaults",
}


class Term(NamedTuple):
    cell: str  # for a table, under its column's heading
    words: str  # the same where there is no heading, or "" if it goes without saying
    is_unknown: bool = False


class Entry(NamedTuple):
    name: str
    type: Term
    terms: Sequence[Term]
    notes: str  # what the scan saw
    doc: str = ""  # what the op's maker wrote

    @property
    def remarks(self) -> str:
        """`doc` and `notes` on one line."""
        doc = one_line(self.doc)
        return f"{doc} ({self.notes})" if doc and self.notes else doc or self.notes

    @property
    def cells(self) -> list[str]:
        """One for each of its section's columns."""
        return [self.name, self.type.cell, *(term.cell for term in self.terms), self.remarks]


class Section(NamedTuple):
    title: str
    columns: Sequence[str]
    entries: Sequence[Entry]
    unknown: str = ""  # what may be missing from the entries
    reason: str = ""


class Description(NamedTuple):
    summary: str
    doc: str
    sections: list[Section]
    is_makers: bool = False  # It comes from a docs file, so its texts are Markdown.

    @property
    def has_unknowns(self) -> bool:
        """An unknown default does not count, for a node can be written without it."""
        entries = (entry for section in self.sections for entry in section.entries)
        terms = (term for entry in entries for term in (entry.type, *entry.terms[:1]))
        return any(term.is_unknown for term in terms) or any(section.unknown for section in self.sections)


def describe(op: Op, kernels_unknown: str | None = None, longest_value: int = 60) -> Description:
    """`kernels_unknown` is the catalog's."""
    facts = [f"from {op.origin}"] if op.origin else []
    facts.append(f"{'deprecated ' if op.deprecated else ''}since opset {op.since_version}")
    if op.has_shape_function is not None:
        facts.append(f"has {'a' if op.has_shape_function else 'no'} shape function")
    listed = [describe_attribute(each, op.origin == BUILTIN, longest_value) for each in op.attributes]
    attributes = Section("Attributes", ("name", "type", "required", "default", "notes"), listed)
    if not op.attributes_complete:
        reason = (op.incomplete_reason or "they were not searched for").rstrip(".")
        what = "Further attributes" if listed else "Attributes"
        attributes = attributes._replace(unknown=f"{what} unknown", reason=reason)
    kernels = Section("Kernels", ("provider", "types", "opset", "notes"), list(map(_kernel, op.kernels)))
    if op.origin == BUILTIN and kernels_unknown:
        kernels = kernels._replace(unknown="Kernels unknown", reason=kernels_unknown)
    sections = [
        Section(title, ("name", "types", "option", "description"), list(map(_parameter, parameters)))
        for title, parameters in (("Inputs", op.inputs), ("Outputs", op.outputs))
    ]
    return Description(", ".join(facts), clean(op.doc), [*sections, attributes, kernels], op.has_docs_file)


def as_published(op: Op, description: Description) -> Description:
    """For its maker's page: without the scan's notes on how it knows. What is unknown stays marked."""
    *parts, kernels = description.sections
    sections = [
        part._replace(entries=[entry._replace(notes="") if entry.doc else entry for entry in part.entries])
        for part in parts
    ]
    sections.append(kernels._replace(entries=[entry._replace(notes="") for entry in kernels.entries]))
    return description._replace(summary=f"since opset {op.since_version}", sections=sections)


def describe_blocked(ops: Iterable[Op]) -> Iterator[str]:
    """Give a `not checked` line for each call that confinement refused while these ops were probed."""
    return map(str, blocked_checks(ops))


def blocked_checks(ops: Iterable[Op]) -> Iterator[SkippedCheck]:
    """Give a skipped check for each call that confinement refused while these ops were probed."""
    affected: dict[Blocked, list[Op]] = {}
    for op in ops:
        if op.blocked:
            affected.setdefault(op.blocked, []).append(op)
    for blocked, group in affected.items():
        yield SkippedCheck(
            Check.ATTRIBUTES,
            f"it {blocked.describe()}",
            what=f"some attributes of {some(dict.fromkeys(op.name for op in group))}",
            ops=tuple(dict.fromkeys(op.qualified_name for op in group)),
        )


def first_sentence(doc: str) -> str:
    paragraph = one_line(clean(doc).partition("\n\n")[0])
    sentence, stop, _ = paragraph.partition(". ")
    return sentence + stop.strip()


def clean(doc: str) -> str:
    return inspect.cleandoc(doc.replace("\r\n", "\n")).strip(" \t\n")


def describe_attribute(attribute: Attribute, is_builtin: bool = False, longest_value: int = 60) -> Entry:
    kind = _plain(attribute.type) if attribute.type else _unknown("type")
    required = {
        True: Term("yes", "required"),
        False: Term("no", "optional"),
        None: _unknown("required or optional"),
    }
    default = Term("-", "")
    if attribute.default is not None:
        value = show_value(attribute.default, longest_value)
        default = Term(value, f"default {value}")
    elif attribute.from_environment:
        variables = " or ".join(attribute.from_environment)
        default = Term(f"from {variables}", f"default from the environment variable {variables}")
    elif attribute.required is False and not is_builtin:
        default = _unknown("default")
    elif attribute.required is None:
        default = Term("unknown", "")
    notes = []
    if attribute.accepted:
        notes.append("seen to accept " + ", ".join(map(show_value, attribute.accepted)))
    if attribute.other_types:
        notes.append("also read as " + ", ".join(attribute.other_types))
    if "shape function" in attribute.read_by:
        notes.append("read by the " + " and the ".join(attribute.read_by))
    if attribute.when_absent:
        notes.append(_WHEN_ABSENT[attribute.when_absent])
    return Entry(
        attribute.name, kind, (required[attribute.required], default), "; ".join(notes), attribute.doc
    )


def attribute_doc(attribute: Attribute) -> str:
    """For a schema, whose other fields cannot say that something is unknown."""
    entry = describe_attribute(attribute)
    unknowns = [term.words for term in (entry.type, *entry.terms) if term.is_unknown]
    return attribute.doc or "; ".join(filter(None, [*unknowns, entry.notes]))


def _parameter(parameter: Parameter) -> Entry:
    types = _types(parameter.types)
    if parameter.type_variable and len(parameter.types) > 1:
        types = f"{parameter.type_variable}: {types}"
    option: str = parameter.option
    if parameter.min_arity is not None:
        option += f", at least {parameter.min_arity}"
    if parameter.homogeneous is not None:
        option += ", one type" if parameter.homogeneous else ", mixed types"
    if parameter.required is not None and parameter.required == parameter.is_needed:
        option = "required" if parameter.required else "optional"
    elif parameter.needed is not None:
        option = "needed, though declared optional" if parameter.needed else "optional, seen to work without"
    term = Term(option, "" if parameter.option == "single" else option)
    notes = f"seen at rank {', '.join(map(str, parameter.ranks))}" if parameter.ranks else ""
    return Entry(parameter.name, _plain(types), [term], notes, parameter.doc)


def _kernel(kernel: Kernel) -> Entry:
    notes = [f"{name}: {_types(types)}" for name, types in (kernel.constraints or {}).items()]
    if kernel.struct_version is not None:
        notes.append(f"built for API {kernel.struct_version}")
    notes += [
        f"input {i} in {place} memory" for i, place in enumerate(kernel.input_memory) if place != "default"
    ]
    notes += [f"output {to} may reuse input {source}" for source, to in kernel.may_inplace]
    notes += [f"output {to} is input {source}" for source, to in kernel.aliases]
    notes += [f"asks for input {index} as a constant" for index in kernel.constant_inputs]
    if kernel.working_call:
        notes.append(f"seen to work on {_call(kernel.working_call)}")
    types = _plain(f"({_types(kernel.inputs)}) -> ({_types(kernel.outputs)})")
    return Entry(kernel.provider, types, [Term(kernel.opsets, f"opset {kernel.opsets}")], "; ".join(notes))


def _call(call: WorkingCall) -> str:
    inputs = [f"{each.element}{list(each.shape)}" if each else "none" for each in call.inputs]
    shown = {
        name: "..." if call.is_private else show_value(value, 20) for name, value in call.attributes.items()
    }
    attributes = [f"{name}={value}" for name, value in shown.items()]
    return f"({', '.join(inputs + attributes)})"


def has_untried_optionals(ops: Iterable[Op]) -> bool:
    """Whether a parameter is optional only by a library's word. ORT's lite API says so of every one."""
    parameters = (each for op in ops if op.origin != BUILTIN for each in (*op.inputs, *op.outputs))
    return any(each.option == "optional" and each.is_needed is None for each in parameters)


def _types(names: Iterable[str]) -> str:
    return ", ".join(map(element_name, names))


def _plain(text: str) -> Term:
    return Term(text, text)


def _unknown(what: str) -> Term:
    return Term("unknown", f"{what} unknown", is_unknown=True)
