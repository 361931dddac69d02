"""From a worker's plain record to a `Library`, with overloads merged as ONNX Runtime merges them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ortintrospect._util.elements import ANY, C_NAMES, type_string
from ortintrospect._util.frozen import Named
from ortintrospect._util.source import Source
from ortintrospect._worker.library import journal
from ortintrospect.library import DomainObject, Factory, Library
from ortintrospect.schema import CPU, NOT_PROBED, Kernel, Op, Option, Parameter, Variadic

if TYPE_CHECKING:
    from ortintrospect._protocol.library import Registration

_OPTIONS: dict[int, Option] = {1: "optional", 2: "variadic"}
_MEMORY = {0: "default", -1: "cpu-output", -2: "cpu-input"}
_NO_END = 2**31 - 1


def assemble(name: str, source: Source, registration: Registration, output: str) -> Library:
    overloads: dict[tuple[str, str], list[Kernel]] = {}
    for raw in registration.kernels:
        overloads.setdefault((raw["domain"], raw["name"]), []).append(_kernel(raw))
    events = registration.events
    return Library(
        name,
        tuple(_op(*key, kernels, name, source) for key, kernels in overloads.items()),
        entry=registration.entry,
        api_versions=tuple(sorted(map(int, journal.subjects(events, "api")))),
        api_calls=tuple(sorted(journal.calls(events))),
        unanswered_calls=tuple(sorted(journal.subjects(events, "unanswered"))),
        dependencies=tuple(map(os.path.basename, registration.needed)),
        domain_objects=tuple(DomainObject(*domain) for domain in registration.domains),
        factories=tuple(Factory(*factory) for factory in registration.factories),
        stubbed=registration.stubbed,
        source=source,
        output=output,
    )


def _kernel(raw: dict[str, Any]) -> Kernel:
    (inputs, input_options, variadic_input) = raw["inputs"]
    (outputs, output_options, variadic_output) = raw["outputs"]
    return Kernel(
        provider=CPU if raw["provider"] is None else raw["provider"],
        inputs=tuple(type_string(number, C_NAMES) for number in inputs),
        outputs=tuple(type_string(number, C_NAMES) for number in outputs),
        start_version=1 if raw["start"] is None else raw["start"],
        end_version=None if raw["end"] in (None, _NO_END) else raw["end"],
        struct_version=raw["version"],
        input_options=tuple(_OPTIONS.get(number, "single") for number in input_options),
        output_options=tuple(_OPTIONS.get(number, "single") for number in output_options),
        variadic_input=Variadic(*variadic_input) if variadic_input else None,
        variadic_output=Variadic(*variadic_output) if variadic_output else None,
        input_memory=tuple(_MEMORY.get(number, f"unknown:{number}") for number in raw["memory"]),
        may_inplace=tuple(raw["may_inplace"]),
        aliases=tuple(raw["aliases"]),
        callbacks=tuple(raw["callbacks"].split()),
        domain_index=raw["place"],
    )


def _op(domain: str, name: str, kernels: list[Kernel], origin: str, source: Source) -> Op:
    """The first kernel gives the schema; the others only add to its types."""
    first = kernels[0]
    return Op(
        domain,
        name,
        first.start_version,
        _parameters(
            "Input", [kernel.inputs for kernel in kernels], first.input_options, first.variadic_input
        ),
        _parameters("Output", [k.outputs for k in kernels], first.output_options, first.variadic_output),
        incomplete_reason=NOT_PROBED,
        kernels=tuple(kernels),
        has_shape_function="InferOutputShapeFn" in (first.callbacks or ()),
        origin=origin,
        source=source,
    )


def _parameters(
    word: str, overloads: list[tuple[str, ...]], options: tuple[Option, ...], variadic: Variadic | None
) -> Named[Parameter]:
    parameters = []
    for index, option in enumerate(options):
        types = tuple(dict.fromkeys(each[index] for each in overloads if index < len(each)))
        types = (ANY,) if ANY in types else types
        if option == "variadic" and variadic:
            parameters.append(
                Parameter(f"{word}{index}", types, option, variadic.min_arity, variadic.homogeneous)
            )
        else:  # ORT ignores a variadic mark on a struct too old to state its terms
            parameters.append(
                Parameter(f"{word}{index}", types, "single" if option == "variadic" else option)
            )
    return Named(parameters)
