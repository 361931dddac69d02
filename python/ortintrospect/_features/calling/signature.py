"""The parameters and the docstring that an op has as a Python function."""

from collections.abc import Iterator
from typing import NamedTuple

from ortintrospect._features.calling.names import identifiers
from ortintrospect._output import Entry, describe
from ortintrospect._semantics import arity, is_always_required
from ortintrospect._util import printable, wrap
from ortintrospect.schema import Attribute, Op, Parameter
from ortintrospect.values import Tensor, Value

_WIDTH = 88
_PYTHON_TYPES = {
    "int": "int", "float": "float", "string": "str | bytes", "tensor": "NDArray[Any]",
    "ints": "Sequence[int]", "floats": "Sequence[float]", "strings": "Sequence[str | bytes]",
}  # fmt: skip


class Input(NamedTuple):
    name: str  # in Python
    parameter: Parameter
    has_default: bool  # It may be left out, and so may all after it.

    @property
    def is_variadic(self) -> bool:
        return self.parameter.option == "variadic"

    @property
    def takes_none(self) -> bool:
        return self.parameter.option == "optional" and not self.parameter.is_needed


class Keyword(NamedTuple):
    name: str  # in Python
    attribute: Attribute
    is_required: bool
    default: Value | None  # None: unknown, not the same for all overloads, or a tensor

    @property
    def types(self) -> list[str]:
        """As annotations."""
        kinds = (self.attribute.type, *self.attribute.other_types)
        return [_PYTHON_TYPES[kind] for kind in kinds if kind in _PYTHON_TYPES] or ["object"]


class Signature(NamedTuple):
    inputs: list[Input]
    keywords: list[Keyword]


def signature_of(op: Op) -> Signature:
    """An attribute keeps its name before an input does, for an input can be passed by position."""
    names = identifiers([each.name for each in op.attributes] + [each.name for each in op.inputs])
    keywords = [_keyword(name, each, op) for name, each in zip(names, op.attributes, strict=False)]
    inputs: list[Input] = []
    may_be_left_out = True
    for name, parameter in reversed(list(zip(names[len(keywords) :], op.inputs, strict=True))):
        if parameter is arity.variadic(op.inputs):
            may_be_left_out = not parameter.min_arity
        else:
            if parameter.option == "variadic":  # It is not the last, and so ONNX Runtime refuses the op.
                parameter = Parameter(parameter.name, parameter.types)
            may_be_left_out &= parameter.option == "optional" and not parameter.is_needed
        inputs.insert(0, Input(name, parameter, may_be_left_out))
    return Signature(inputs, keywords)


def _keyword(name: str, attribute: Attribute, op: Op) -> Keyword:
    if is_always_required(attribute, op):
        return Keyword(name, attribute, True, None)
    readings = (kernel.readings.get(attribute.name) for kernel in op.kernels if kernel.readings)
    varies = any(reading and reading.default not in (None, attribute.default) for reading in readings)
    return Keyword(
        name, attribute, False, None if varies or isinstance(attribute.default, Tensor) else attribute.default
    )


def docstring(op: Op, signature: Signature) -> str:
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
