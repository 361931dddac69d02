"""The rules of `verify` that look at one op. They need no ONNX Runtime."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ortintrospect._lint import verify_rules as rules
from ortintrospect._semantics import hidden_by, kernels_conflict, releases
from ortintrospect._util import count, elements
from ortintrospect.findings import Finding
from ortintrospect.schema import Kernel, Op, Option, Variadic

_BREAKS_ALL = "so every model fails to load once the library is registered"
_OLDEST_STRUCT = 8
_VARIADIC_STRUCT = 14
_TYPES = {*elements.ORT_TENSORS, elements.ANY}
_NEEDED_TO = {"CreateKernel": "loading", "KernelCompute": "running", "KernelDestroy": "releasing"}

Side = tuple[str, tuple[str, ...], tuple[Option, ...], Variadic | None]


def check(op: Op, providers: Collection[str], newest: int) -> list[Finding]:
    """`providers` are the names that exist, and `newest` is the last release known."""
    found = [*_schema(op), *_overloads(op), *_attributes(op)]
    for kernel in op.kernels:
        found += [*_struct(kernel, newest), *_signature(kernel), *_target(kernel, providers)]
    return [replace(finding, op=op.qualified_name) for finding in dict.fromkeys(found)]


def _sides(kernel: Kernel) -> tuple[Side, Side]:
    return (
        ("input", kernel.inputs, kernel.input_options, kernel.variadic_input),
        ("output", kernel.outputs, kernel.output_options, kernel.variadic_output),
    )


def _not_last(word: str, options: tuple[Option, ...]) -> Iterator[Finding]:
    if "variadic" in options[:-1]:
        place = f"{word.capitalize()} {options.index('variadic')}"
        yield rules.VARIADIC_NOT_LAST.finding(f"{place} is variadic but is not the last, {_BREAKS_ALL}.")


def _schema(op: Op) -> Iterator[Finding]:
    if not op.name:
        yield rules.EMPTY_NAME.finding(f"An op of '{op.domain}' has an empty name, so no model can use it.")
    if op.since_version > releases.LAST_CUSTOM_OPSET:
        yield rules.OPSET_TOO_HIGH.finding(f"It starts at opset {op.since_version}, {_BREAKS_ALL}.")
    yield from _not_last("input", tuple(parameter.option for parameter in op.inputs))
    yield from _not_last("output", tuple(parameter.option for parameter in op.outputs))
    if op.kernels and (version := op.kernels[0].struct_version or _VARIADIC_STRUCT) < _VARIADIC_STRUCT:
        for word, _, options, _ in _sides(op.kernels[0]):
            if "variadic" in options:
                yield rules.VARIADIC_NEEDS_VERSION.finding(
                    f"It has a variadic {word} and op.version {version}, {_BREAKS_ALL}."
                )
    # ORT looks at the first kernel's outputs, but counts an input that is untyped in any kernel.
    sources = sum(elements.ANY in parameter.types for parameter in op.inputs)
    outputs = op.kernels[0].outputs if op.kernels else [parameter.types[0] for parameter in op.outputs]
    for index, (kind, parameter) in enumerate(zip(outputs, op.outputs, strict=False)):
        is_untyped = kind == elements.ANY and parameter.option == "single"
        if is_untyped and sources != 1 and op.has_shape_function is False:
            yield rules.UNTYPED_OUTPUT.finding(
                f"Output {index} has no type, and the op has {count(sources, 'untyped input')} and no shape"
                f" function, {_BREAKS_ALL}."
            )


def _struct(kernel: Kernel, newest: int) -> Iterator[Finding]:
    for name in kernel.missing_callbacks:
        yield rules.NULL_CALLBACK.finding(
            f"{name} is null, so {_NEEDED_TO[name]} a session that uses the op crashes the process."
        )
    version = kernel.struct_version
    if version is not None and version < _OLDEST_STRUCT:
        yield rules.STRUCT_TOO_OLD.finding(
            f"Its op.version is {version}. ONNX Runtime reads the fields of version {_OLDEST_STRUCT} all the"
            " same, and with a struct that lacks them it crashes on any model."
        )
    if version is not None and version > newest:
        yield rules.STRUCT_TOO_NEW.finding(
            f"Its op.version is {version}, and the newest known is {newest}. ONNX Runtime fails to load"
            f" a model that uses it before 1.{releases.TOLERATES_NEWER_OPS}."
        )


def _signature(kernel: Kernel) -> Iterator[Finding]:
    for word, types, options, _ in _sides(kernel):
        for index, kind in enumerate(types):
            if kind not in _TYPES:
                name = elements.element_name(kind).removeprefix("unknown:")
                yield rules.UNSUPPORTED_TYPE.finding(
                    f"{word.capitalize()} {index} has the element type {name}, {_BREAKS_ALL}."
                )
        yield from _not_last(word, options)


def _target(kernel: Kernel, providers: Collection[str]) -> Iterator[Finding]:
    if kernel.provider not in providers:
        stem = kernel.provider.casefold()
        meant = [name for name in providers if stem and name.casefold().startswith(stem)]
        yield rules.UNKNOWN_PROVIDER.finding(
            f"A kernel is for '{kernel.provider}', which is no provider of ONNX Runtime. Unless a plugin has"
            " that name, a model that needs the kernel fails to load.",
            remedy=f"Return {meant[0]} from GetExecutionProviderType." if meant else None,
        )
    if kernel.end_version is not None and kernel.start_version > kernel.end_version:
        yield rules.EMPTY_OPSET_RANGE.finding(
            f"A kernel is for opsets {kernel.opsets}. It runs for every opset from {kernel.start_version}."
        )


def _overloads(op: Op) -> Iterator[Finding]:
    for index, kernel in enumerate(op.kernels[1:], start=1):
        this = f"Kernel {index}, {kernel},"
        rivals = (
            place for place, earlier in enumerate(op.kernels[:index]) if kernels_conflict(earlier, kernel)
        )
        if difference := _difference(op.kernels[0], kernel):
            yield rules.OVERLOAD_MISMATCH.finding(
                f"{this} differs from kernel 0 in {difference}, {_BREAKS_ALL}."
            )
        elif (rival := next(rivals, None)) is not None:
            yield rules.CONFLICTING_KERNELS.finding(f"{this} conflicts with kernel {rival}, {_BREAKS_ALL}.")
        elif kernel.start_version != op.kernels[0].start_version:
            effect = "never runs"
            if kernel.start_version < op.since_version:
                effect = f"serves no model below opset {op.since_version}: those fail to load"
            yield rules.SEVERAL_OPSET_RANGES.finding(
                f"{this} {effect}. Every node counts as opset {op.since_version}, the first of kernel 0."
            )
        elif (rival := hidden_by(op, index)) is not None:
            yield rules.UNREACHABLE_KERNEL.finding(
                f"{this} never runs: kernel {rival}, {op.kernels[rival]}, takes the same inputs first."
            )


def _difference(first: Kernel, other: Kernel) -> str | None:
    for (word, types, options, terms), (_, other_types, other_options, other_terms) in zip(
        _sides(first), _sides(other), strict=True
    ):
        if len(types) != len(other_types):
            return f"its number of {word}s"
        for index, (option, other_option) in enumerate(zip(options, other_options, strict=False)):
            if option != other_option:
                return f"{word} {index}, which is {other_option} here and {option} there"
        if terms and other_terms and terms != other_terms:
            what = "minimum arity" if terms.min_arity != other_terms.min_arity else "homogeneity"
            return f"the {what} of its variadic {word}"
    return None


def _attributes(op: Op) -> Iterator[Finding]:
    for attribute in op.attributes:
        if attribute.when_absent == "crash":
            yield rules.ABSENT_ATTRIBUTE_CRASH.finding(
                f"Loading a model whose node lacks the attribute {attribute.name} crashes the process."
            )
        if attribute.when_absent == "uninitialised":
            yield rules.ABSENT_ATTRIBUTE_UNINITIALISED.finding(
                f"A node that lacks the attribute {attribute.name} loads, and its kernel holds whatever was"
                " in memory as the value."
            )
