"""Ops for people: a table of many, and a page for one."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from ortintrospect._render.console import print_heading, print_table
from ortintrospect._util.elements import element_name
from ortintrospect._util.text import printable
from ortintrospect.schema import Attribute, Kernel, Op, Parameter
from ortintrospect.values import show_value

_MOST_ATTRIBUTES = 4
_ABSENCE = {
    "crash": "its absence crashes",
    "uninitialised": "its absence leaves garbage",
    "refused": "needed when the others have their defaults",
}


def print_ops(ops: Sequence[Op], *, origin: bool = False) -> None:
    """With `origin`, one table for ops from anywhere. Otherwise the ops are of one domain."""
    if origin:
        headers = ["op", "since", "signature", "providers", "origin"]
        rows = [[op.qualified_name, _since(op), op.signature, _providers(op), op.origin] for op in ops]
    else:
        headers = ["op", "signature", "attributes", "opset", "providers"]
        rows = [[op.name, op.signature, _attribute_names(op), _opsets(op), _providers(op)] for op in ops]
        dull = {2: "", 3: "1+", 4: "CPU"}
        kept = [i for i in range(len(headers)) if any(row[i] != dull.get(i) for row in rows)]
        headers, *rows = ([row[i] for i in kept] for row in (headers, *rows))
    print_table(headers, rows, indent=0 if origin else 2)


def _since(op: Op) -> str:
    return f"{op.since_version}{' (deprecated)' if op.deprecated else ''}"


def _providers(op: Op) -> str:
    return ", ".join(name.removesuffix("ExecutionProvider") or name for name in op.providers) or "-"


def _opsets(op: Op) -> str:
    return ", ".join(dict.fromkeys(kernel.opsets for kernel in op.kernels))


def _attribute_names(op: Op) -> str:
    names = [attribute.name + "*" * bool(attribute.required) for attribute in op.attributes]
    if len(names) > _MOST_ATTRIBUTES:
        names[_MOST_ATTRIBUTES - 1 :] = [f"+{len(names) - _MOST_ATTRIBUTES + 1} more"]
    return ", ".join(names + ["..."] * (op.probed and not op.attributes_complete))


def print_op(op: Op) -> None:
    print_heading(op.qualified_name + op.signature)
    facts = [f"from {op.origin}"] * bool(op.origin) + [f"since opset {_since(op)}"]
    print(printable(", ".join(facts + ["has a shape function"] * bool(op.has_shape_function))))
    if op.doc.strip():
        print("\n" + printable(textwrap.dedent(op.doc).strip(), keep="\n"))
    for title, side in (("Inputs", op.inputs), ("Outputs", op.outputs)):
        _section(title, ["name", "types", "option", "description"], [*map(_parameter, side)])
    headers = ["name", "type", "required", "default", "notes"]
    _section(
        "Attributes", headers, [*map(_attribute, op.attributes)], "none" if op.attributes_complete else ""
    )
    if not op.attributes_complete:
        reason = f": {op.incomplete_reason}" if op.incomplete_reason else ""
        print(printable(f"  {'There may be more' if op.attributes else 'Unknown'}{reason}"))
    headers = ["provider", "opset", "inputs", "outputs", "notes"]
    _section("Kernels", headers, [*map(_kernel, op.kernels)], "none, or unknown")


def _section(title: str, headers: list[str], rows: list[list[str]], otherwise: str = "none") -> None:
    print()
    print_heading(title)
    if rows:
        width = len(headers) - (not any(row[-1] for row in rows))
        print_table(headers[:width], [row[:width] for row in rows], indent=2)
    elif otherwise:
        print(f"  {otherwise}")


def _parameter(parameter: Parameter) -> list[str]:
    types = ", ".join(map(element_name, parameter.types))
    option: str = parameter.option
    if parameter.min_arity is not None:
        option += f", at least {parameter.min_arity}"
    if parameter.homogeneous is not None:
        option += ", one type" if parameter.homogeneous else ", mixed types"
    variable = parameter.type_variable if len(parameter.types) > 1 else ""
    return [
        parameter.name,
        f"{variable}: {types}" if variable else types,
        option,
        " ".join(parameter.doc.split()),
    ]


def _attribute(attribute: Attribute) -> list[str]:
    notes = [" ".join(attribute.doc.split())]
    if attribute.accepted:
        notes.append("seen to accept " + ", ".join(map(show_value, attribute.accepted)))
    if attribute.other_types:
        notes.append("also read as " + ", ".join(attribute.other_types))
    if "shape function" in attribute.read_by:
        notes.append("read by the " + " and the ".join(attribute.read_by))
    if attribute.when_absent:
        notes.append(_ABSENCE[attribute.when_absent])
    default = (
        "-" if attribute.required else "?" if attribute.default is None else show_value(attribute.default)
    )
    required = {True: "yes", False: "no", None: "undecided"}[attribute.required]
    return [attribute.name, attribute.type or "?", required, default, "; ".join(filter(None, notes))]


def _kernel(kernel: Kernel) -> list[str]:
    notes = [
        f"{name}: {', '.join(map(element_name, types))}" for name, types in (kernel.constraints or {}).items()
    ]
    if kernel.struct_version is not None:
        notes.append(f"op.version {kernel.struct_version}")
    notes += [
        f"input {i} in {place} memory" for i, place in enumerate(kernel.input_memory) if place != "default"
    ]
    notes += [f"output {to} may reuse input {source}" for source, to in kernel.may_inplace]
    notes += [f"output {to} is input {source}" for source, to in kernel.aliases]
    notes += [f"asks for input {index} as a constant" for index in kernel.constant_inputs]
    inputs, outputs = (", ".join(map(element_name, side)) for side in (kernel.inputs, kernel.outputs))
    return [kernel.provider, kernel.opsets, inputs, outputs, "; ".join(notes)]
