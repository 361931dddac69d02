"""How an op looks as a Python function: its name, its parameters and its docstring.

`load_ops`, the generated wrappers and the usage snippet all take them from here, so that they agree.
"""

import keyword
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ortintrospect._output.description import Entry, describe
from ortintrospect._semantics import arity, is_always_required
from ortintrospect._util import printable, wrap
from ortintrospect.library import Library
from ortintrospect.schema import Attribute, Op, Parameter, are_twins
from ortintrospect.values import Tensor, Value

_WIDTH = 88
_PYTHON_TYPES = {
    "int": "int", "float": "float", "string": "str | bytes", "tensor": "NDArray[Any]",
    "ints": "Sequence[int]", "floats": "Sequence[float]", "strings": "Sequence[str | bytes]",
}  # fmt: skip


class PythonInput(NamedTuple):
    """An input as a positional parameter."""

    name: str  # in Python
    parameter: Parameter
    has_default: bool  # It may be left out, and so may all after it.

    @property
    def is_variadic(self) -> bool:
        return self.parameter.option == "variadic"

    @property
    def takes_none(self) -> bool:
        return self.parameter.option == "optional" and not self.parameter.is_needed


class PythonKeyword(NamedTuple):
    """An attribute as a keyword parameter."""

    name: str  # in Python
    attribute: Attribute
    is_required: bool
    default: Value | None  # None: unknown, not the same for all overloads, or a tensor

    @property
    def types(self) -> list[str]:
        """The annotation of each type that it takes."""
        kinds = (self.attribute.type, *self.attribute.other_types)
        return [_PYTHON_TYPES[kind] for kind in kinds if kind in _PYTHON_TYPES] or ["object"]


class PythonSignature(NamedTuple):
    inputs: list[PythonInput]
    keywords: list[PythonKeyword]


def identifiers(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Turn names, which may hold any bytes, into distinct identifiers that are not in `taken`.

    A name that is an identifier already has the first claim on it.
    """
    used = set(taken)
    found: dict[int, str] = {}
    for index, name in sorted(enumerate(names), key=lambda item: _identifier(item[1]) != item[1]):
        chosen = stem = _identifier(name)
        number = 1
        while chosen in used:
            chosen = f"{stem}_{number if number > 1 else ''}"
            number += 1
        used.add(chosen)
        found[index] = chosen
    return [found[index] for index in range(len(names))]


def _identifier(name: str) -> str:
    """Make an ASCII identifier, because Python normalises other letters.

    It has no leading underscore, which is kept for options such as `_outputs`.
    """
    word = re.sub(r"[^A-Za-z0-9_]+", "_", name).lstrip("_")
    if not word or word[0].isdigit():
        return f"x{word}"
    return f"{word}_" if keyword.iskeyword(word) else word


def are_one_op(owners: Sequence[tuple[Library, Op]]) -> bool:
    """Whether these are one op that a library registers in several domains.

    The ops of two libraries never are, because their code differs.
    """
    return len({id(library) for library, _ in owners}) == 1 and are_twins([op for _, op in owners])


def function_names(libraries: Sequence[Library], taken: Iterable[str] = ()) -> dict[str, tuple[Library, Op]]:
    """Name the function of each op. Ops that share a name and differ get their domain as a prefix."""
    named: dict[str, list[tuple[Library, Op]]] = {}
    for library in libraries:
        for op in library.ops:
            named.setdefault(op.name, []).append((library, op))
    wanted: list[tuple[str, tuple[Library, Op]]] = []
    for name, owners in named.items():
        if are_one_op(owners):
            wanted.append((name, owners[0]))
        else:
            wanted += [(f"{op.domain or 'ai.onnx'}.{name}", (library, op)) for library, op in owners]
    names = identifiers([name for name, _ in wanted], taken)
    return {name: owner for name, (_, owner) in zip(names, wanted, strict=True)}


def signature_of(op: Op) -> PythonSignature:
    """Return the op's parameters in Python.

    In a clash of names the attribute keeps its own, because an input can be passed by position.
    """
    names = identifiers([each.name for each in op.attributes] + [each.name for each in op.inputs])
    keywords = [_keyword(name, each, op) for name, each in zip(names, op.attributes, strict=False)]
    inputs: list[PythonInput] = []
    may_be_left_out = True
    for name, parameter in reversed(list(zip(names[len(keywords) :], op.inputs, strict=True))):
        if parameter is arity.variadic(op.inputs):
            may_be_left_out = not parameter.min_arity
        else:
            if parameter.option == "variadic":  # It is not the last, and so ONNX Runtime refuses the op.
                parameter = Parameter(parameter.name, parameter.types)
            may_be_left_out &= parameter.option == "optional" and not parameter.is_needed
        inputs.insert(0, PythonInput(name, parameter, may_be_left_out))
    return PythonSignature(inputs, keywords)


def _keyword(name: str, attribute: Attribute, op: Op) -> PythonKeyword:
    if is_always_required(attribute, op):
        return PythonKeyword(name, attribute, True, None)
    readings = (kernel.readings.get(attribute.name) for kernel in op.kernels if kernel.readings)
    varies = any(reading and reading.default not in (None, attribute.default) for reading in readings)
    return PythonKeyword(
        name, attribute, False, None if varies or isinstance(attribute.default, Tensor) else attribute.default
    )


def docstring_of(op: Op, signature: PythonSignature) -> str:
    """Write the function's docstring, which describes its inputs, attributes and outputs."""
    description = describe(op)
    inputs, outputs, attributes, _ = description.sections
    blocks = [description.doc, op.qualified_name + op.signature]
    for section, names in (
        (inputs, [each.name for each in signature.inputs]),
        (attributes, [each.name for each in signature.keywords]),
        (outputs, [entry.name for entry in outputs.entries]),
    ):
        lines = [line for pair in zip(names, section.entries, strict=True) for line in _entry(*pair)]
        if section.unknown:
            lines += wrap(printable(f"    {section.unknown}: {section.reason}."), _WIDTH, hanging=4)
        if lines:
            blocks.append("\n".join([f"{section.title}:", *lines]))
    return printable("\n\n".join(filter(None, blocks)), keep="\n")


def _entry(name: str, entry: Entry) -> Iterator[str]:
    facts = [entry.type.words, *(term.words for term in entry.terms if term.words)]
    if name != entry.name:
        facts.append(f"named {entry.name} in a model")
    line = f"    {name} ({', '.join(facts)})" + (f": {entry.remarks}" if entry.remarks else "")
    yield from wrap(printable(line), _WIDTH, hanging=4)
