"""From the kernels that a library registered to ops, with overloads merged as ONNX Runtime merges them."""

from ortintrospect._process.requests.library import RegisteredKernel, Registration
from ortintrospect._semantics import UNBOUNDED
from ortintrospect._util import ANY, C_NAMES, Named, Source, type_string
from ortintrospect.schema import CPU, NOT_PROBED, Kernel, Op, Option, Parameter, Variadic

_OPTIONS: dict[int, Option] = {1: "optional", 2: "variadic"}
_MEMORY = {0: "default", -1: "cpu-output", -2: "cpu-input"}


def ops_of(registration: Registration, source: Source) -> tuple[Op, ...]:
    overloads: dict[tuple[str, str], list[Kernel]] = {}
    for (domain, name, _), kernel in registration.kernels.items():
        overloads.setdefault((domain, name), []).append(_kernel(kernel))
    return tuple(_op(domain, name, kernels, source) for (domain, name), kernels in overloads.items())


def _kernel(raw: RegisteredKernel) -> Kernel:
    return Kernel(
        provider=CPU if raw.provider is None else raw.provider,
        inputs=tuple(type_string(number, C_NAMES) for number in raw.inputs.types),
        outputs=tuple(type_string(number, C_NAMES) for number in raw.outputs.types),
        start_version=1 if raw.start_version is None else raw.start_version,
        end_version=None if raw.end_version == UNBOUNDED else raw.end_version,
        struct_version=raw.version,
        input_options=tuple(_OPTIONS.get(number, "single") for number in raw.inputs.characteristics),
        output_options=tuple(_OPTIONS.get(number, "single") for number in raw.outputs.characteristics),
        variadic_input=Variadic(*raw.inputs.variadic) if raw.inputs.variadic else None,
        variadic_output=Variadic(*raw.outputs.variadic) if raw.outputs.variadic else None,
        input_memory=tuple(_MEMORY.get(number, f"unknown:{number}") for number in raw.input_memory),
        may_inplace=raw.may_inplace,
        aliases=raw.aliases,
        callbacks=raw.callbacks,
        domain_index=raw.domain_index,
    )


def _op(domain: str, name: str, kernels: list[Kernel], source: Source) -> Op:
    """The first kernel gives the schema; the others only add to its types."""
    first = kernels[0]
    return Op(
        domain,
        name,
        first.start_version,
        _parameters("Input", [k.inputs for k in kernels], first.input_options, first.variadic_input),
        _parameters("Output", [k.outputs for k in kernels], first.output_options, first.variadic_output),
        incomplete_reason=NOT_PROBED,
        kernels=tuple(kernels),
        has_shape_function="InferOutputShapeFn" in (first.callbacks or ()),
        origin=source.name,
        source=source,
    )


def _parameters(
    word: str, overloads: list[tuple[str, ...]], options: tuple[Option, ...], variadic: Variadic | None
) -> Named[Parameter]:
    parameters = []
    for index, option in enumerate(options):
        types = tuple(dict.fromkeys(each[index] for each in overloads if index < len(each)))
        types = (ANY,) if ANY in types else types
        name = f"{word}{index}"
        if option != "variadic":
            parameters.append(Parameter(name, types, option))
        elif variadic:
            parameters.append(Parameter(name, types, option, variadic.min_arity, variadic.homogeneous))
        else:  # ORT ignores a variadic mark on a struct too old to state its terms.
            parameters.append(Parameter(name, types))
    return Named(parameters)
