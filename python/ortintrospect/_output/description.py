"""What is said about an op or a scanned library, in plain text.

The terminal, the reference pages, docstrings and onnx's schemas all lay out this one description.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ortintrospect._semantics import differs_only_in_outputs, floors, hidden_by, needs, releases
from ortintrospect._util import Blocked, element_name, one_line, some
from ortintrospect.library import Demands, Library
from ortintrospect.schema import BUILTIN, Attribute, Kernel, Op, Parameter, WorkingCall
from ortintrospect.values import show_value

if TYPE_CHECKING:
    from ortintrospect.findings import SkippedCheck

_WHEN_ABSENT = {
    "crash": "its absence crashes",
    "uninitialised": "its absence leaves uninitialised memory",
    "refused": "needed when the other attributes have their defaults",
}


class Term(NamedTuple):
    """One fact about a parameter, an attribute or a kernel, worded for a table and for running text."""

    cell: str  # for a table, under its column's heading
    words: str  # the same where there is no heading, or "" if it goes without saying
    is_unknown: bool = False


class Entry(NamedTuple):
    """One parameter, attribute or kernel."""

    name: str
    type: Term
    terms: Sequence[Term]
    notes: str  # what the scan saw
    doc: str = ""  # what the op's author wrote

    @property
    def remarks(self) -> str:
        """The author's text and the scan's notes, on one line."""
        doc = one_line(self.doc)
        return f"{doc} ({self.notes})" if doc and self.notes else doc or self.notes

    @property
    def cells(self) -> list[str]:
        """The entry as a row, with a cell for each of its section's columns."""
        return [self.name, self.type.cell, *(term.cell for term in self.terms), self.remarks]


class Section(NamedTuple):
    """An op's inputs, outputs, attributes or kernels."""

    title: str
    columns: Sequence[str]
    entries: Sequence[Entry]
    unknown: str = ""  # what may be missing from the entries
    reason: str = ""


class Description(NamedTuple):
    """All that is said about one op."""

    summary: str
    doc: str
    sections: list[Section]
    from_docs_file: bool = False  # If so, its texts are Markdown.

    @property
    def has_unknowns(self) -> bool:
        """Whether something that a node needs is unknown. An unknown default does not count."""
        entries = (entry for section in self.sections for entry in section.entries)
        terms = (term for entry in entries for term in (entry.type, *entry.terms[:1]))
        return any(term.is_unknown for term in terms) or any(section.unknown for section in self.sections)


def describe(op: Op, kernels_unknown: str | None = None, longest_value: int = 60) -> Description:
    """Describe an op, with a section each for its inputs, outputs, attributes and kernels.

    `kernels_unknown` says why the kernels of built-in ops could not be listed, if that is so. A default is
    cut to `longest_value` characters.
    """
    facts = [f"from {op.origin}"] if op.origin else []
    facts.append(f"{'deprecated ' if op.deprecated else ''}since opset {op.since_version}")
    if op.has_shape_function is not None:
        facts.append(f"has {'a' if op.has_shape_function else 'no'} shape function")
    listed = [_attribute(each, op.origin == BUILTIN, longest_value) for each in op.attributes]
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


def first_sentence(doc: str) -> str:
    paragraph = one_line(clean(doc).partition("\n\n")[0])
    sentence, stop, _ = paragraph.partition(". ")
    return sentence + stop.strip()


def clean(doc: str) -> str:
    """Remove a documentation text's indentation, and the empty lines around it."""
    return inspect.cleandoc(doc.replace("\r\n", "\n")).strip(" \t\n")


def _attribute(attribute: Attribute, is_builtin: bool = False, longest_value: int = 60) -> Entry:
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
    """Return an attribute's text for an ONNX schema.

    Without documentation it says what is unknown, which the schema's other fields cannot.
    """
    entry = _attribute(attribute)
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
    """Write a call that worked, like `(float[2, 3], alpha=0.5)`. Private values are left out."""
    inputs = [f"{each.element}{list(each.shape)}" if each else "none" for each in call.inputs]
    shown = {
        name: "..." if call.is_private else show_value(value, 20) for name, value in call.attributes.items()
    }
    attributes = [f"{name}={value}" for name, value in shown.items()]
    return f"({', '.join(inputs + attributes)})"


def _types(names: Iterable[str]) -> str:
    return ", ".join(map(element_name, names))


def _plain(text: str) -> Term:
    return Term(text, text)


def _unknown(what: str) -> Term:
    return Term("unknown", f"{what} unknown", is_unknown=True)


def supported_releases(need: needs.Need) -> str:
    """Say which releases of ORT a library works with, in words that follow "it"."""
    if need.release >= releases.OLDEST:
        return f"needs at least ONNX Runtime {need.version}"
    return f"works on every ONNX Runtime release from 1.{releases.OLDEST}"  # No older one was measured.


def describe_machine(system: str, architecture: str) -> str:
    """Name a system and its processor. An ELF file that needs no C library does not say which is its own."""
    return f"{'Linux or Android' if system == 'ELF' else system} {architecture}"


def describe_demands(demands: Demands, causes: Mapping[str, str] = {}) -> str:
    """Say what a binary needs, in words that follow "it". `causes` has words for what sets each floor."""
    above = [part for part, version in demands.floors.items() if floors.is_above_runtime(part, version)]
    # The other two families come with libstdc++, and seldom decide.
    parts = [part for part in demands.floors if part in above or part not in ("CXXABI", "GCC")]
    needed = [
        floors.name(part, demands.floors[part]) + causes.get(part, "") * (part in above) for part in parts
    ]
    needed += demands.instruction_sets or ()
    clauses = [f"needs {', '.join([describe_machine(demands.system, demands.architecture), *needed])}"]
    if less := [floors.name(part, floors.OF_RUNTIME[part]) for part in above if part in floors.OF_RUNTIME]:
        clauses.append(f"ONNX Runtime's wheels need only {', '.join(less)}")
    if demands.asks_processor:
        clauses.append("it has code for AVX or later, and asks what the processor has")
    if demands.cuda_cubins or demands.cuda_ptx:
        cubins = ", ".join(f"sm_{each}" for each in demands.cuda_cubins) or "none"
        ptx = ", ".join(f"compute_{each}" for each in demands.cuda_ptx) or "none"
        clauses.append(f"CUDA cubins: {cubins}; PTX: {ptx}")
    return "; ".join(clauses)


def has_untried_optionals(ops: Iterable[Op]) -> bool:
    """Whether a parameter is declared optional, but no run has shown that the kernel works without it.

    ORT's lite API declares every parameter optional.
    """
    parameters = (each for op in ops if op.origin != BUILTIN for each in (*op.inputs, *op.outputs))
    return any(each.option == "optional" and each.is_needed is None for each in parameters)


def blocked_checks(ops: Iterable[Op]) -> Iterator[SkippedCheck]:
    """Give a skipped check for each call that confinement refused while these ops were probed."""
    affected: dict[Blocked, list[Op]] = {}
    for op in ops:
        if op.blocked:
            affected.setdefault(op.blocked, []).append(op)
    for blocked, group in affected.items():
        from ortintrospect.findings import Check, SkippedCheck  # A plain scan is timed, and does without it.

        yield SkippedCheck(
            Check.ATTRIBUTES,
            f"it {blocked.describe()}",
            what=f"some attributes of {some(dict.fromkeys(op.name for op in group))}",
            ops=tuple(dict.fromkeys(op.qualified_name for op in group)),
        )


def scan_warnings(library: Library) -> Iterator[str]:
    """Yield a sentence for each reason why a scan may be incomplete, or the library may not work."""
    yield from (f"{library.name} {problem}." for problem in _registration_problems(library))
    yield from (f"{library.name}: not checked: {skipped}" for skipped in blocked_checks(library.ops))
    yield from (f"{library.name}: not {gap}" for gap in library.not_run)


def _registration_problems(library: Library) -> Iterator[str]:
    """Yield what is doubtful about the registration, in words that follow the library's name."""
    if library.unanswered_calls:
        calls = ", ".join(library.unanswered_calls)
        yield f"called {calls}, which ortintrospect does not implement, so its list of ops may be short"
    if library.asks_for_providers:
        yield "asks for the providers, so a build with others than Azure and the CPU may get other ops"
    if library.unlinked:
        yield "uses OrtGetApiBase unlinked, as without ORT_API_MANUAL_INIT, so Python cannot register it"
    for domain in library.domain_objects:
        if domain.kernels and not domain.times_added:
            yield f"filled the domain '{domain.name}' but never added it, so no runtime sees its ops"
    for op in library.ops:
        for missing in dict.fromkeys(name for kernel in op.kernels for name in kernel.missing_callbacks):
            yield f"has a null {missing} in {op.qualified_name}, which ONNX Runtime will call"
        for index, kernel in enumerate(op.kernels):
            rival = hidden_by(op, index)
            if rival is not None and differs_only_in_outputs(op.kernels[rival], kernel):
                yield (
                    f"has a kernel of {op.qualified_name}, {kernel}, that is out of reach: an earlier"
                    " one takes its inputs. One kernel with an untyped output would serve both"
                )
