"""`get_all_operator_schema` and `get_all_opkernel_def`: ORT's own lists, with custom ops added.

ORT's `OpSchema` and `KernelDef` cannot be made from Python, so their fields are imitated.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from ortintrospect._features.onnx.session_options import registered_ops
from ortintrospect._model import attribute_proto
from ortintrospect._output import attribute_doc
from ortintrospect._runtime import OrtClient, SessionOptions, installed_runtime
from ortintrospect._scan import ScanOptions, listed, resolve
from ortintrospect._semantics import UNBOUNDED, arity, kernels, releases
from ortintrospect._util import elements, printable
from ortintrospect.errors import MissingRuntimeError
from ortintrospect.library import Targets
from ortintrospect.schema import Attribute, Kernel, Op, Parameter
from ortintrospect.values import ATTRIBUTE_KINDS

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import LoadKeywords

_OrtObject = Any  # onnxruntime has no type information.


def get_all_operator_schema(
    *libraries: Targets | SessionOptions, timeout: float | None = None, **options: Unpack[LoadKeywords]
) -> list[_OrtObject]:
    """Return ORT's own `get_all_operator_schema()`, followed by a similar object for each custom op.

    An `onnxruntime.SessionOptions` stands for the custom ops that are registered on it. What cannot be found
    out about those is a warning.
    """
    installed_runtime.require("get_all_operator_schema")
    ops = _custom_ops(libraries, ScanOptions(timeout=timeout, **options))
    binding = installed_runtime.import_runtime().capi.onnxruntime_pybind11_state
    return [*binding.get_all_operator_schema(), *(_imitate(op, binding.schemadef.OpSchema) for op in ops)]


def get_all_opkernel_def(
    *libraries: Targets | SessionOptions, timeout: float | None = None, **options: Unpack[LoadKeywords]
) -> list[_OrtObject]:
    """Return ORT's own `get_all_opkernel_def()`, followed by a similar object for each custom kernel.

    The arguments are those of `get_all_operator_schema`.
    """
    installed_runtime.require("get_all_opkernel_def")
    ops = _custom_ops(libraries, ScanOptions(probe=False, timeout=timeout, **options))
    with OrtClient(timeout) as ort:  # Some builds crash when they list their kernels, so a worker goes first.
        if why := ort.builtins().kernels_unknown:
            raise MissingRuntimeError(
                f"{ort.name} cannot list its kernels: {why.rstrip('.')}.",
                "The ops from `get_all_operator_schema` have the custom kernels, in `.op.kernels`.",
            )
    binding = installed_runtime.import_runtime().capi.onnxruntime_pybind11_state
    return [*binding.get_all_opkernel_def(), *(_kernel_def(op, each) for op in ops for each in op.kernels)]


def _custom_ops(given: Iterable[Targets | SessionOptions], how: ScanOptions) -> list[Op]:
    """List the ops of the libraries, then the others that are registered on the session options."""
    options_class = installed_runtime.import_runtime().SessionOptions
    targets = listed(*cast("Iterable[Targets]", given))
    libraries = resolve([each for each in targets if not isinstance(each, options_class)], how)
    ops = [op for library in libraries for op in library.ops]
    for options in targets:
        if isinstance(options, options_class):
            found = registered_ops(options, how)
            known = {(op.domain, op.name, op.origin) for op in ops}
            ops += [op for op in found.ops if (op.domain, op.name, op.origin) not in known]
            for doubt in found.doubts:
                warnings.warn(printable(doubt), stacklevel=3)
    return ops


@dataclass(frozen=True)
class CustomKernelDef:
    """A custom op's kernel with the fields of ORT's `KernelDef`. `op` and `kernel` have everything else."""

    op_name: str
    domain: str
    provider: str
    version_range: tuple[int, int]
    type_constraints: dict[str, list[str]]
    op: Op
    kernel: Kernel


def _kernel_def(op: Op, kernel: Kernel) -> CustomKernelDef:
    """Describe the kernel as ORT does, with a constraint for each input and output."""
    sides = ("Input", kernel.inputs), ("Output", kernel.outputs)
    constraints = {
        f"{side}{index}": _types([kind]) for side, kinds in sides for index, kind in enumerate(kinds)
    }
    opsets = kernel.start_version, UNBOUNDED if kernel.end_version is None else kernel.end_version
    return CustomKernelDef(op.name, op.domain, kernel.provider, opsets, constraints, op, kernel)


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
    file: str  # the library's name, or "" if that is not known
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
        [TypeConstraintParam(variable, _types(parameter.types), "") for variable, parameter in variables],
        *_counts(op.inputs),
        *_counts(op.outputs),
        original.SupportType.COMMON,
        bool(op.has_shape_function),
        op,
        original,
    )


def _types(declared: Sequence[str]) -> list[str]:
    """List the types, with `any` spelt out as the installed ORT understands it."""
    if elements.ANY not in declared:
        return list(declared)
    release = releases.parse(installed_runtime.import_runtime().__version__)
    return [kind for kind in elements.ORT_TENSORS if kernels.allows(declared, kind, release)]


def _formal(parameter: Parameter, variable: str, original: _OrtObject) -> FormalParameter:
    option = getattr(original.FormalParameterOption, parameter.option.title())
    homogeneous = parameter.homogeneous is not False
    return FormalParameter(
        parameter.name, variable, set(_types(parameter.types)), option, homogeneous, parameter.doc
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
