"""The checks that need only a scan's result, and no ONNX Runtime. `verify` and `check` share them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ortintrospect._lint import verify_rules as rules
from ortintrospect._semantics import (
    PLUGIN_ENTRY,
    PLUGIN_EXIT,
    differs_only_in_outputs,
    hidden_by,
    kernels_conflict,
    releases,
)
from ortintrospect._util import count, elements
from ortintrospect.findings import Finding
from ortintrospect.library import Factory, Library
from ortintrospect.schema import Kernel, Op, Option, Variadic

# auditwheel and delvewheel add a hash to the name, and a framework's binary has no suffix.
_RUNTIME_LIBRARY = re.compile(r"(?i)(lib)?onnxruntime(-[0-9a-f]+)?(\.so|(\.\d+)*\.dylib$|\.dll$|$)")
# When ORT calls these callbacks of a plugin's factory. It calls the others while it registers the plugin.
_CALLED_WHEN = {
    "CreateEp": "making a session with it",
    "ReleaseEp": "releasing a session that has it",
    "GetVendorId": "choosing providers by a policy",
}
_FIRST_WITH_VERSION = 23
_BREAKS_ALL = "so every model fails to load once the library is registered"
_ONE_FOR_BOTH = (
    "ONNX Runtime does not choose a kernel by its outputs. One kernel with an untyped output would serve"
    " both, if a shape function sets that type. Or give it another name."
)
_OLDEST_STRUCT = 8
_VARIADIC_STRUCT = 14
_TYPES = {*elements.ORT_TENSORS, elements.ANY}
_NEEDED_TO = {"CreateKernel": "loading", "KernelCompute": "running", "KernelDestroy": "releasing"}

_Side = tuple[str, tuple[str, ...], tuple[Option, ...], Variadic | None]


# Libraries


def check_library(library: Library) -> Iterator[Finding]:
    """Check a library's domains, plugin factories and dependencies, and its second registration."""
    yield from _domains(library)
    yield from _second_registration(library)
    yield from _factories(library)
    yield from _host(library)
    yield from map(links_runtime, filter(is_runtime_library, library.dependencies))
    if library.unanswered_calls:
        yield rules.INCOMPLETE_SCAN.finding(
            f"It called {', '.join(library.unanswered_calls)}, which ortintrospect does not implement. In"
            " ONNX Runtime it may register more ops than were checked."
        )
    if library.stubbed:
        yield rules.STUBBED_DEPENDENCY.finding(
            f"Stubs replaced {', '.join(library.stubbed)}. Whether it loads with the real ones, and what"
            " its constructors do then, is unconfirmed."
        )


def is_runtime_library(name: str) -> bool:
    """Whether a dependency's file name is that of ONNX Runtime itself."""
    return bool(_RUNTIME_LIBRARY.match(name))


def links_runtime(name: str, is_required: bool = True) -> Finding:
    """Make the finding for a library that has ONNX Runtime's library `name` as a dependency."""
    effect = "It loads only where that is found" if is_required else "It can load without that"
    return rules.LINKS_ONNXRUNTIME.finding(
        f"It links {name}. {effect}, and may bring a second runtime into the process."
    )


def _host(library: Library) -> Iterator[Finding]:
    """Check what the library expects of the program that loads it."""
    if library.unlinked and not any(map(is_runtime_library, library.stubbed)):
        user = "It" if library.unlinked == (library.name,) else ", ".join(library.unlinked)
        yield rules.API_NOT_LINKED.finding(
            f"{user} uses OrtGetApiBase and does not link libonnxruntime, as happens without"
            " ORT_API_MANUAL_INIT. From Python, registering it fails on that undefined symbol."
        )
    if library.asks_for_providers and library.ops:
        yield rules.OPS_DEPEND_ON_BUILD.finding(
            "It asks which providers ONNX Runtime has. The ops checked are those that it registers for Azure"
            " and the CPU, and another build may get others."
        )


def check_clashes(libraries: Sequence[Library]) -> Iterator[Finding]:
    """Find the domains that more than one of the libraries claims."""
    owners: dict[str, Library] = {}
    for library in libraries:
        for domain in library.domains:
            if (owner := owners.setdefault(domain, library)) is not library:
                effect = "every model fails to load"
                if owner.factories or library.factories:
                    effect = "the ops of one are lost, or every model fails to load"
                yield rules.DOMAIN_CLASH.finding(
                    f"It claims the domain '{domain}', as {owner.name} does. With both on one SessionOptions,"
                    f" {effect}.",
                    subject=library.name,
                )


def _domains(library: Library) -> Iterator[Finding]:
    forgotten = [domain for domain in library.domain_objects if domain.kernels and not domain.times_added]
    for domain in forgotten:
        yield rules.DOMAIN_NOT_ADDED.finding(
            f"The domain '{domain.name}' holds {count(domain.kernels, 'kernel')} but is never added to the"
            " session options, so models that use them fail to load."
        )
    if not (library.ops or library.factories or forgotten):
        yield _no_ops(library)
    added: Counter[str] = Counter()
    for domain in library.domain_objects:
        added[domain.name] += domain.times_added
    for name, times in added.items():
        if times > 1 and not library.factories:  # each factory of a plugin may publish the same domain
            yield rules.DOMAIN_ADDED_TWICE.finding(
                f"The domain '{name}' is added {times} times, so every model fails to load once the library"
                " is registered."
            )
    for op in library.ops:
        if op.domain == "ai.onnx":
            yield rules.RESERVED_DOMAIN.finding(
                "No node can reach the domain ai.onnx, so a model that uses the op fails to load.",
                op=op.qualified_name,
            )


def _no_ops(library: Library) -> Finding:
    if library.asks_for_providers or "GetBuildInfoString" in library.api_calls:
        return rules.INCOMPLETE_SCAN.finding(
            "It asks what build of ONNX Runtime it is in, and registers no ops for a scan's answer, which"
            " names only Azure and the CPU as providers. The ops that another build gets went unchecked.",
            remedy="Run `check` on a model that uses its ops, with the build that it is meant for.",
        )
    if library.entry == PLUGIN_ENTRY:
        return rules.NO_OPS.finding(
            "It is a plugin execution provider that gives no factory, so no session can use it.",
            remedy="Give a factory, and let that report no device where there is none.",
        )
    return rules.NO_OPS.finding("It registers no ops, so every model that needs one fails to load.")


def _second_registration(library: Library) -> Iterator[Finding]:
    second = library.second_registration
    if second is None or second.outcome == "same":
        return
    seen = (
        f"On a second registration in one process, {second.detail.rstrip('.') or 'it behaves differently'}."
    )
    kernels = (kernel for op in library.ops for kernel in op.kernels)
    if second.outcome == "more" and not any(kernels_conflict(kernel, kernel) for kernel in kernels):
        yield rules.REGISTRATION_GROWS.finding(f"{seen} The extra kernels pile up with every SessionOptions.")
        return
    effect = {
        "failed": "An application cannot use it for a second SessionOptions.",
        "fewer": "With a second SessionOptions, models that use the missing kernels fail to load.",
        "more": "Kernels that are added twice conflict, and then every model fails to load.",
        "invalidates": "A session made from the first SessionOptions then uses freed memory.",
    }[second.outcome]
    yield rules.SECOND_REGISTRATION.finding(f"{seen} {effect}")


def _factories(library: Library) -> Iterator[Finding]:
    rule = rules.INCOMPLETE_PLUGIN
    if any(PLUGIN_EXIT in factory.missing for factory in library.factories):
        yield rule.finding(
            f"It does not export {PLUGIN_EXIT}, so registering it fails.",
            remedy=f'Define {PLUGIN_EXIT} as `extern "C"`, with default visibility.',
        )
    for index, factory in enumerate(library.factories):
        name = f"the factory of {factory.name}" if factory.name else f"factory {index}"
        for callback in factory.missing:
            if callback != PLUGIN_EXIT:
                doing = _CALLED_WHEN.get(callback, "registering it")
                yield rule.finding(
                    f"{callback} is null in {name}, so {doing} crashes.", remedy="Set the callback."
                )
        for callback in _null_texts(factory):
            yield rule.finding(
                f"{callback} returns null in {name}, so none of its devices can be registered.",
                remedy="Return a string that lives as long as the factory.",
            )


def _null_texts(factory: Factory) -> list[str]:
    """List the callbacks that return null where ORT needs a string."""
    texts = {"GetName": factory.name, "GetVendor": factory.vendor}
    if factory.api_version >= _FIRST_WITH_VERSION:
        texts["GetVersion"] = factory.version
    return [callback for callback, text in texts.items() if text is None and callback not in factory.missing]


# Ops


def check_op(op: Op, providers: Collection[str], newest: int) -> list[Finding]:
    """Check an op's schema, kernels and attributes.

    `providers` are the execution providers that exist, and `newest` is the last known release.
    """
    found = [*_schema(op), *_overloads(op), *_attributes(op)]
    for kernel in op.kernels:
        found += [*_struct(kernel, newest), *_signature(kernel), *_provider_and_opsets(kernel, providers)]
    return [replace(finding, op=op.qualified_name) for finding in dict.fromkeys(found)]


def _sides(kernel: Kernel) -> tuple[_Side, _Side]:
    return (
        ("input", kernel.inputs, kernel.input_options, kernel.variadic_input),
        ("output", kernel.outputs, kernel.output_options, kernel.variadic_output),
    )


def _not_last(word: str, options: tuple[Option, ...]) -> Iterator[Finding]:
    if "variadic" in options[:-1]:
        place = f"{word.capitalize()} {options.index('variadic')}"
        remedy = f"Make only the last {word} variadic." if options.count("variadic") > 1 else None
        yield rules.VARIADIC_NOT_LAST.finding(
            f"{place} is variadic but is not the last, {_BREAKS_ALL}.", remedy=remedy
        )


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


def _provider_and_opsets(kernel: Kernel, providers: Collection[str]) -> Iterator[Finding]:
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
            # A kernel for other types or another provider is an overload, and no new version of the op.
            is_version = sum(_serves_alike(kernel, other) for other in op.kernels) > 1
            yield rules.SEVERAL_OPSET_RANGES.finding(
                f"{this} {effect}. Every node counts as opset {op.since_version}, the first of kernel 0.",
                remedy=None if is_version else "Give all kernels of the op one start version.",
            )
        elif (rival := hidden_by(op, index)) is not None:
            yield rules.UNREACHABLE_KERNEL.finding(
                f"{this} never runs: kernel {rival}, {op.kernels[rival]}, takes the same inputs first.",
                remedy=_ONE_FOR_BOTH if differs_only_in_outputs(op.kernels[rival], kernel) else None,
            )


def _serves_alike(one: Kernel, other: Kernel) -> bool:
    return (one.provider, one.inputs, one.outputs) == (other.provider, other.inputs, other.outputs)


def _difference(first: Kernel, other: Kernel) -> str | None:
    """Name the first difference between two overloads that ORT does not allow."""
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
