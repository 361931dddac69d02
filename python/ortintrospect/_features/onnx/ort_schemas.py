"""`get_all_operator_schema`. ORT's `OpSchema` cannot be made from Python, so its fields are imitated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ortintrospect._model import attribute_proto
from ortintrospect._output import attribute_doc
from ortintrospect._runtime import installed_runtime
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import UNBOUNDED, arity
from ortintrospect._util import elements
from ortintrospect.library import Target
from ortintrospect.schema import Attribute, Op, Parameter
from ortintrospect.values import ATTRIBUTE_KINDS

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import LoadKeywords

_OrtObject = Any  # onnxruntime has no type information.


def get_all_operator_schema(
    *libraries: Target, timeout: float | None = None, **options: Unpack[LoadKeywords]
) -> list[_OrtObject]:
    """Return ORT's own `get_all_operator_schema()`, followed by a similar object for each custom op."""
    installed_runtime.require("get_all_operator_schema")
    scanned = resolve(libraries, ScanOptions(timeout=timeout, **options))
    binding = installed_runtime.import_runtime().capi.onnxruntime_pybind11_state
    custom = [_imitate(op, binding.schemadef.OpSchema) for library in scanned for op in library.ops]
    return [*binding.get_all_operator_schema(), *custom]


@dataclass(frozen=True)
class FormalParameter:
    name: str
    typeStr: str
    types: set[str]
    option: _OrtObject
    isHomogeneous: bool
    description: str


@dataclass(frozen=True)
class SchemaAttribute:
    name: str
    type: _OrtObject
    required: bool
    description: str
    _default_value: bytes


@dataclass(frozen=True)
class TypeConstraintParam:
    type_param_str: str
    allowed_type_strs: list[str]
    description: str


@dataclass(frozen=True, eq=False, repr=False)
class CustomOpSchema:
    """A custom op with the fields of ORT's `OpSchema`, and ORT's own enums. `op` has everything else."""

    name: str
    domain: str
    since_version: int
    doc: str
    file: str  # the library's name
    inputs: list[FormalParameter]
    outputs: list[FormalParameter]
    attributes: dict[str, SchemaAttribute]
    type_constraints: list[TypeConstraintParam]
    min_input: int
    max_input: int
    min_output: int
    max_output: int
    support_level: _OrtObject
    has_type_and_shape_inference_function: bool
    op: Op
    _original: _OrtObject
    deprecated: bool = False
    line: int = 0

    def __getattr__(self, name: str) -> _OrtObject:
        """Forward the nested types and `is_infinite`, which callers also reach through an instance."""
        if name.startswith("_") or not hasattr(self._original, name):
            raise AttributeError(name)
        return getattr(self._original, name)

    def __repr__(self) -> str:
        return f"<CustomOpSchema {self.op}>"


def _imitate(op: Op, original: _OrtObject) -> CustomOpSchema:
    """Describe the op as ORT would. `original` is ORT's `OpSchema` class."""
    inputs, outputs = arity.type_variables(op)
    variables = zip([*inputs, *outputs], (*op.inputs, *op.outputs), strict=True)
    return CustomOpSchema(
        op.name,
        op.domain,
        op.since_version,
        op.doc,
        op.origin,
        [_formal(*pair, original) for pair in zip(op.inputs, inputs, strict=True)],
        [_formal(*pair, original) for pair in zip(op.outputs, outputs, strict=True)],
        {attribute.name: _attribute(op, attribute, original) for attribute in op.attributes},
        [TypeConstraintParam(variable, _types(parameter), "") for variable, parameter in variables],
        *_counts(op.inputs),
        *_counts(op.outputs),
        original.SupportType.COMMON,
        bool(op.has_shape_function),
        op,
        original,
    )


def _types(parameter: Parameter) -> list[str]:
    return list(elements.ORT_TENSORS if elements.ANY in parameter.types else parameter.types)


def _formal(parameter: Parameter, variable: str, original: _OrtObject) -> FormalParameter:
    option = getattr(original.FormalParameterOption, parameter.option.title())
    homogeneous = parameter.homogeneous is not False
    return FormalParameter(
        parameter.name, variable, set(_types(parameter)), option, homogeneous, parameter.doc
    )


def _attribute(op: Op, attribute: Attribute, original: _OrtObject) -> SchemaAttribute:
    number = next((number for number, kind in ATTRIBUTE_KINDS.items() if kind == attribute.type), 0)
    default = b"" if attribute.default is None else attribute_proto(op, attribute.name, attribute.default)
    return SchemaAttribute(
        attribute.name, original.AttrType(number), bool(attribute.required), attribute_doc(attribute), default
    )


def _counts(parameters: Sequence[Parameter]) -> tuple[int, int]:
    least, most = arity.bounds(parameters)
    return least, UNBOUNDED if most is None else most
