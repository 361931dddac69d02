"""Reading ONNX Runtime's built-in schemas and kernels into `Op`s."""

from functools import cache
from typing import Any

from ortintrospect._model import read_attribute
from ortintrospect._runtime import import_runtime
from ortintrospect._semantics import UNBOUNDED, serves_version
from ortintrospect._util import FrozenMap, Named
from ortintrospect._worker.ort.loading import refusals
from ortintrospect.schema import BUILTIN, Attribute, Kernel, Op, Option, Parameter
from ortintrospect.values import ATTRIBUTE_KINDS, Value

_OPTIONS: tuple[Option, ...] = ("single", "optional", "variadic")

Schema = Any  # a schema, a parameter or a kernel definition of ORT's binding, which has no type information


def list_ops(with_kernels: bool) -> tuple[Op, ...]:
    """List every version of every built-in op, by domain, name and version."""
    binding = import_runtime().capi.onnxruntime_pybind11_state
    kernels: dict[tuple[str, str], list[Schema]] = {}
    if with_kernels:
        with refusals():  # This starts every provider of the build, with or without a device.
            for kernel in binding.get_all_opkernel_def():
                kernels.setdefault((kernel.domain, kernel.op_name), []).append(kernel)
    schemas = sorted(binding.get_all_operator_schema(), key=lambda s: (s.domain, s.name, s.since_version))
    return tuple(_op(schema, kernels.get((schema.domain, schema.name), [])) for schema in schemas)


def _op(schema: Schema, definitions: list[Schema]) -> Op:
    variables = {constraint.type_param_str for constraint in schema.type_constraints}
    inputs = _parameters(schema.inputs, schema.min_input, variables)
    outputs = _parameters(schema.outputs, schema.min_output, variables)
    since = schema.since_version
    kernels = [_kernel(each, inputs, outputs) for each in definitions if _serves(each, since)]
    return Op(
        schema.domain,
        schema.name,
        since,
        inputs,
        outputs,
        Named(_attribute(attribute) for _, attribute in sorted(schema.attributes.items())),
        attributes_complete=True,
        kernels=tuple(sorted(kernels, key=lambda kernel: (kernel.provider, repr(kernel.constraints)))),
        has_shape_function=schema.has_type_and_shape_inference_function,
        deprecated=schema.deprecated,
        doc=schema.doc or "",
        origin=BUILTIN,
    )


def _parameters(formals: list[Schema], minimum: int, variables: set[str]) -> Named[Parameter]:
    parameters = []
    for index, formal in enumerate(formals):
        option = _OPTIONS[int(formal.option)]
        variable = formal.typeStr if formal.typeStr in variables else ""
        # The binding leaves out the arity, but the schema's minimum count is made from it.
        least = alike = None
        if option == "variadic":
            least, alike = max(minimum - index, 0), formal.isHomogeneous
        types = _sorted(frozenset(formal.types))
        parameters.append(Parameter(formal.name, types, option, least, alike, variable, formal.description))
    return Named(parameters)


@cache
def _sorted(types: frozenset[str]) -> tuple[str, ...]:
    """Sort the types. Equal sets give one object, which is then pickled once."""
    return tuple(sorted(types))


def _serves(definition: Schema, since: int) -> bool:
    start, end = definition.version_range
    return serves_version(start, None if end == UNBOUNDED else end, since)


def _kernel(definition: Schema, inputs: Named[Parameter], outputs: Named[Parameter]) -> Kernel:
    constraints = {
        key: _sorted(frozenset(types)) for key, types in sorted(definition.type_constraints.items())
    }

    def key(parameter: Parameter) -> str:
        """Name the parameter's constraint. Some kernels use its own name in place of its type variable."""
        if parameter.type_variable not in constraints and parameter.name in constraints:
            return parameter.name
        return parameter.type_variable or "|".join(parameter.types)

    start, end = definition.version_range
    return Kernel(
        definition.provider,
        tuple(map(key, inputs)),
        tuple(map(key, outputs)),
        start,
        None if end == UNBOUNDED else end,
        constraints=FrozenMap(constraints),
    )


def _attribute(attribute: Schema) -> Attribute:
    number = int(attribute.type)
    kind = ATTRIBUTE_KINDS.get(number) if number else None
    default = _default(attribute._default_value)
    return Attribute(attribute.name, kind, attribute.required, default, doc=attribute.description)


@cache
def _default(serialized: bytes) -> Value | None:
    """Read the value of an AttributeProto. Importing onnx for it would take longer than all the rest."""
    return read_attribute(serialized).value if serialized else None
