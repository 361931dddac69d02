"""An `Op` in the classes of the onnx package: as a schema, and as a checked node."""

from collections.abc import Mapping, Sequence

import onnx
from onnx.defs import OpSchema

from ortintrospect._model import attribute_proto
from ortintrospect._output import attribute_doc
from ortintrospect._semantics import (
    arity,
    attribute_values,
    check_values,
    require_attributes,
    without_trailing_blanks,
)
from ortintrospect._util import ANY, is_utf8, printable
from ortintrospect.errors import ArgumentError, InputError
from ortintrospect.schema import Attribute, Op, Parameter
from ortintrospect.values import to_value

# The number of each tensor type that the installed onnx knows.
ELEMENTS = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items() if number}


def to_onnx(op: Op) -> OpSchema:
    """Convert the op to an onnx schema.

    The schema has no inference function, because one that is still registered at exit crashes some releases.
    """
    if problem := _problem(op):
        raise InputError(
            f"{op.qualified_name} cannot be an onnx schema: {problem}.",
            "Run `ortintrospect verify` on its library; for a type that is only new, upgrade onnx.",
        )
    inputs, outputs = arity.type_variables(op)
    constraints = dict(zip([*inputs, *outputs], map(_types, (*op.inputs, *op.outputs)), strict=True))
    return OpSchema(
        op.name,
        op.domain,
        op.since_version,
        op.doc or _origin(op),
        inputs=_formals(op.inputs, inputs),
        outputs=_formals(op.outputs, outputs),
        type_constraints=[(variable, types, "") for variable, types in constraints.items()],
        attributes=[_attribute(op, attribute) for attribute in op.attributes if is_declared(attribute)],
    )


def is_declared(attribute: Attribute) -> bool:
    """Whether the schema can declare the attribute. onnx cannot declare one without a type."""
    kinds = OpSchema.AttrType.__members__  # type: ignore[attr-defined]
    return (attribute.type or "").upper() in kinds and is_text(attribute.name)


def is_text(name: str) -> bool:
    """Whether onnx can hold the name: it is UTF-8, and not empty."""
    return bool(name) and is_utf8(name)


def _problem(op: Op) -> str | None:
    """Say why the op cannot be a schema, or return None."""
    if not is_text(op.name) or not is_text(op.domain or "-"):
        return "its name is empty or not UTF-8"
    if not 0 <= op.since_version < 2**31:
        return f"it starts at opset {op.since_version}"
    if any(p.option == "variadic" for side in (op.inputs, op.outputs) for p in side[:-1]):
        return "a variadic parameter is not the last"
    for parameter in (*op.inputs, *op.outputs):
        if not _types(parameter):
            return f"onnx {onnx.__version__} does not know {' or '.join(parameter.types)}"
    return None


def _origin(op: Op) -> str:
    """Write a doc for an op that has none."""
    doc = f"From {printable(op.origin)}." if op.origin else ""
    return doc if op.attributes_complete else f"{doc} It may read attributes that are not listed.".strip()


def _types(parameter: Parameter) -> list[str]:
    """Return those of the parameter's types that onnx knows."""
    if ANY in parameter.types:
        return list(ELEMENTS)
    return [text for text in parameter.types if _innermost(text) in ELEMENTS]


def _innermost(type_text: str) -> str:
    """Return the tensor type inside a type: `tensor(float)` for `seq(map(int64,tensor(float)))`."""
    return f"tensor({type_text.rstrip(')').rpartition('(')[2].rpartition(',')[2].strip()})"


def _formals(parameters: Sequence[Parameter], variables: Sequence[str]) -> list[OpSchema.FormalParameter]:
    options = OpSchema.FormalParameterOption
    return [
        OpSchema.FormalParameter(
            parameter.name,
            variable,
            parameter.doc,
            param_option=options.Single if parameter.required else getattr(options, parameter.option.title()),
            is_homogeneous=parameter.homogeneous is not False,
            min_arity=1 if parameter.min_arity is None else max(parameter.min_arity, 0),
        )
        for parameter, variable in zip(parameters, variables, strict=True)
    ]


def _attribute(op: Op, attribute: Attribute) -> OpSchema.Attribute:
    description = attribute_doc(attribute)
    if attribute.default is not None and not attribute.required:
        default = attribute_proto(op, attribute.name, to_value(attribute.default, attribute.type))
        return OpSchema.Attribute(attribute.name, onnx.AttributeProto.FromString(default), description)
    # It is optional if that is unknown, or if it may come in another type, so that no valid model fails.
    required = bool(attribute.required) and not attribute.other_types
    kind = getattr(OpSchema.AttrType, str(attribute.type).upper())
    return OpSchema.Attribute(attribute.name, kind, description, required=required)


def make_node(
    op: Op, inputs: Sequence[str | None], outputs: Sequence[str | None], keywords: Mapping[str, object]
) -> onnx.NodeProto:
    """Make a node of the op, after checking its values and attributes against the op's signature."""
    if not is_text(op.name) or not is_text(op.domain or "-"):
        raise InputError(
            f"{op.qualified_name} cannot be a node: its name is empty or not UTF-8.", "Rename the op."
        )
    node = onnx.NodeProto(
        op_type=op.name,
        domain=op.domain,
        input=_value_names(op, "input", inputs),
        output=_value_names(op, "output", outputs),
    )
    attributes = dict(keywords)
    if not op.attributes.get("name"):
        if not isinstance(name := attributes.pop("name", None) or "", str):
            raise ArgumentError(f"The node's name is {name!r:.40}.", "Give a string.")
        node.name = name
    require_attributes(op, values := attribute_values(op, attributes))
    for name, value in values.items():
        node.attribute.add().ParseFromString(attribute_proto(op, name, value))
    return node


def _value_names(op: Op, side: str, given: Sequence[str | None]) -> list[str]:
    """Check the names of a node's inputs or outputs. One that is left out becomes an empty name."""
    is_list = isinstance(given, Sequence) and not isinstance(given, str | bytes)
    if not is_list or not all(
        name in (None, "") or (isinstance(name, str) and is_text(name)) for name in given
    ):
        raise ArgumentError(f"The {side}s of a node are {given!r:.60}.", 'Give a list of names, like ["x"].')
    parameters = op.inputs if side == "input" else op.outputs
    names = without_trailing_blanks(parameters, [name or None for name in given])
    check_values(op, side, names)
    return [name or "" for name in names]
