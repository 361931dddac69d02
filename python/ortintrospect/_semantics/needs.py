"""The oldest release that an op or a library works with, by the table in `releases`.

Some of ORT's bugs came and went again. A need is the release from which every later one is free of the bug.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ortintrospect._semantics import kernels, releases
from ortintrospect._semantics.kernels import kernels_conflict
from ortintrospect._util import ANY, Named, elements
from ortintrospect.library import Library
from ortintrospect.schema import CPU, Kernel, Op, Parameter, Variadic

_VARIADIC_CALLBACKS = {
    f"GetVariadic{side}{what}" for side in ("Input", "Output") for what in ("MinArity", "Homogeneity")
}
_PLAIN = Variadic(1, True)  # what ORT assumes of a parameter that is not variadic


class Need(NamedTuple):
    """The oldest release with which something works, and what goes wrong before it."""

    release: int
    reason: str  # words that follow "With an older release,"
    breaks_every_model: bool = True  # and not only those that use the op
    patch: int = 0

    @property
    def version(self) -> str:
        return f"1.{self.release}.{self.patch}" if self.patch else f"1.{self.release}"

    @property
    def version_before(self) -> str:
        return f"1.{self.release}.{self.patch - 1}" if self.patch else f"1.{self.release - 1}"

    def is_met_by(self, version: str) -> bool:
        return (releases.parse(version), releases.patch_of(version)) >= (self.release, self.patch)


def of_op(op: Op) -> Iterator[Need]:
    """Yield the needs that the op's signatures show.

    Its op.version is left to `of_struct`, because many libraries set that to the version of their host.
    """
    yield from _element_types(op)
    yield from _untyped_outputs(op)
    yield from _overloads(op)
    if any(kernel.provider == CPU and "cpu-input" in kernel.input_memory for kernel in kernels.usable(op)):
        why = f"loading {op.name} crashes, for its CPU kernel asks for OrtMemTypeCPUInput"
        yield Need(releases.CPU_INPUTS_ON_THE_CPU, why, False)


def of_struct(op: Op) -> Need:
    """Return the need that follows from the op.version of the op's kernels."""
    version = max((kernel.struct_version or 1 for kernel in op.kernels), default=1)
    return Need(*releases.for_struct(op.name, version), False)


def _element_types(op: Op) -> Iterator[Need]:
    for kind in dict.fromkeys(kind for kernel in op.kernels for kind in (*kernel.inputs, *kernel.outputs)):
        element, taken_for = elements.element_name(kind), elements.element_name(_misread(kind))
        if releases.TENSORS_OF.get(taken_for, releases.NEVER) != releases.NEVER:
            yield Need(releases.TENSORS_OF[taken_for], f"{op.name}'s element type {element} is unknown")
        if taken_for != element:
            why = f"{op.name}'s element type {element} is registered as {taken_for}"
            yield Need(releases.TRANSLATES_TYPE_NUMBERS, why, False)


def _sources(op: Op) -> Iterator[tuple[int, int, int]]:
    """Yield each output that takes its type from the one untyped input.

    Each comes as its index, the number of untyped inputs, and that number as 1.17 to 1.21 miscount it.
    """
    inputs = counted = sum(ANY in parameter.types for parameter in op.inputs)
    for kernel in op.kernels[:1]:
        for index, (kind, parameter) in enumerate(zip(kernel.outputs, op.outputs, strict=False)):
            if kind == ANY and parameter.option == "single":
                yield index, inputs, counted
            counted += ANY in parameter.types


def overlooks_lack_of_source(op: Op, release: int) -> bool:
    """Whether the release takes an earlier untyped output for the untyped input that the op lacks."""
    miscounts = releases.SOURCE_IN_ANY_OVERLOAD <= release < releases.COUNTS_ONLY_UNTYPED_INPUTS
    return miscounts and all(counted == 1 for _, _, counted in _sources(op))


def _untyped_outputs(op: Op) -> Iterator[Need]:
    for index, inputs, counted in _sources(op):
        if inputs != 1 and op.has_shape_function and counted != 1:
            why = f"only its shape function gives {op.name}'s output a type"
            yield Need(releases.SHAPE_FUNCTION_GIVES_TYPES, why)
        elif inputs == 1 and counted != 1:
            why = f"{op.name}'s untyped output {index} is refused, for it follows another untyped one"
            yield Need(releases.COUNTS_ONLY_UNTYPED_INPUTS, why)
        if op.kernels[0].inputs.count(ANY) != 1:
            why = f"{op.name}'s untyped output needs exactly one untyped input in its first kernel"
            yield Need(releases.SOURCE_IN_ANY_OVERLOAD, why)
    if any(ANY in kernel.outputs and kernel.inputs.count(ANY) != 1 for kernel in op.kernels):
        why = f"{op.name}'s untyped output needs exactly one untyped input"
        yield Need(releases.OUTPUTS_WITHOUT_SOURCE, why)


def _overloads(op: Op) -> Iterator[Need]:
    usable = kernels.usable(op)
    if len({(kernel.inputs, kernel.outputs) for kernel in usable}) > 1:
        yield Need(releases.OVERLOADS_BY_TYPE, f"only the types of {op.name}'s first kernel are taken", False)
    for one, other in itertools.combinations(op.kernels, 2):
        plain = (replace(each, may_inplace=(), aliases=()) for each in (one, other))
        if kernels_conflict(*plain) and not kernels_conflict(one, other):
            yield Need(
                releases.READS_ALIASES, f"{op.name}'s overloads conflict, for their aliases are ignored"
            )
        if kernels_conflict(one, replace(other, inputs=one.inputs, outputs=one.outputs)):
            yield Need(
                releases.OVERLOADS_BY_TYPE, f"{op.name}'s overloads conflict, for their types are ignored"
            )
    if any(_is_inferred_only_later(op, kernel) for kernel in usable[1:]):
        why = f"{op.name}'s variadic values are given the types of another overload"
        yield Need(releases.INFERS_FOR_ANY_ARITY, why, False)
    if op.has_shape_function and _has_overloads_by_output(op):
        why = f"the shape function cannot choose among {op.name}'s overloads"
        yield Need(releases.SHAPE_FUNCTION_SETS_TYPES, why, False)
    for kernel in op.kernels[1:]:
        if kernel.callbacks is not None and not has_variadic_callbacks(kernel):
            why = f"the variadic callbacks of {op.name}'s overloads are called, and it has none"
            yield Need(releases.OVERLOADS_WITHOUT_TERMS, why)


def _is_inferred_only_later(op: Op, kernel: Kernel) -> bool:
    """Whether 1.17 infers other output types than the kernel's, and 1.18 does not."""
    for filler in ("tensor(float)", "tensor(double)", "tensor(int64)"):
        inputs, outputs = (
            [kind.replace(ANY, filler) for kind in side] for side in (kernel.inputs, kernel.outputs)
        )
        fits = []
        for release in (releases.INFERS_FOR_ANY_ARITY - 1, releases.INFERS_FOR_ANY_ARITY):
            inferred = kernels.infer_output_types(op, kernels.as_types(inputs), len(outputs), release) or ()
            fits.append(all(kind in (own, ANY, None) for kind, own in zip(inferred, outputs, strict=False)))
        if fits == [False, True]:
            return True
    return False


def _has_overloads_by_output(op: Op) -> bool:
    """Whether a kernel needs other output types than those that the first one for its inputs gives."""
    usable = kernels.usable(op)
    if len(kernels.usable(replace(op, has_shape_function=False))) < len(usable):
        return True
    for kernel in usable:
        inputs = kernels.as_types(kernel.inputs)
        first = next((each for each in op.kernels if kernels.takes(op, each, inputs)), kernel)
        inferred = kernels.output_types(op, first, inputs)
        for parameter, given, own in zip(op.outputs, inferred, kernel.outputs, strict=False):
            if parameter.option == "single" and given not in (own, ANY):
                return True
    return False


def has_variadic_callbacks(kernel: Kernel) -> bool:
    """Whether the kernel has all four callbacks for the minimum arity and the homogeneity."""
    return _VARIADIC_CALLBACKS.issubset(kernel.callbacks or ())


def of_variadic_callbacks(op: Op, inputs: Variadic, outputs: Variadic) -> Iterator[Need]:
    """Yield the needs that follow from what an overload's variadic callbacks return.

    Old releases call them whether or not it has variadic parameters.
    """
    if op.outputs and op.outputs[-1].option == "variadic" and op.outputs[-1].min_arity != inputs.min_arity:
        why = f"{op.name}'s overloads are refused, for the minimum arities of its inputs and outputs differ"
        yield Need(releases.VARIADIC_OUTPUT_OVERLOADS, why)
    compared = Variadic(inputs.min_arity, outputs.homogeneous)  # 1.15 takes one value from each side
    if any(_as_variadic(parameter) != compared for parameter in (*op.inputs, *op.outputs)):
        why = f"{op.name}'s overloads are refused, for their variadic terms are compared at every parameter"
        yield Need(releases.OVERLOADS_WITHOUT_TERMS, why)


def _as_variadic(parameter: Parameter) -> Variadic:
    is_variadic = parameter.option == "variadic"
    return Variadic(parameter.min_arity or 0, bool(parameter.homogeneous)) if is_variadic else _PLAIN


def _misread(kind: str) -> str:
    """Return the type that older releases register, by taking its number in the C enum for ONNX's."""
    number = elements.C_NUMBERS.get(elements.element_name(kind))
    return elements.type_string(number) if number else kind


def type_as_registered(kind: str, release: int) -> str:
    """Return the type that the release takes a kernel of the type `kind` to have."""
    return kind if release >= releases.TRANSLATES_TYPE_NUMBERS else _misread(kind)


def as_registered(op: Op, release: int) -> Op:
    """Return the op with the types that the release takes it to have."""
    kinds = (kind for kernel in op.kernels for kind in (*kernel.inputs, *kernel.outputs))
    if all(kind == type_as_registered(kind, release) for kind in kinds):
        return op

    def parameters(side: Sequence[Parameter]) -> Named[Parameter]:
        return Named(replace(each, types=tuple(map(_misread, each.types))) for each in side)

    def kernel(each: Kernel) -> Kernel:
        return replace(
            each, inputs=tuple(map(_misread, each.inputs)), outputs=tuple(map(_misread, each.outputs))
        )

    return replace(
        op,
        inputs=parameters(op.inputs),
        outputs=parameters(op.outputs),
        kernels=tuple(map(kernel, op.kernels)),
    )


def of_library(library: Library) -> Need | None:
    """Return the library's newest need, or None if that is unknown.

    The release may be below the oldest that was measured.
    """
    if not (minimum := library.minimum_runtime):
        return None
    release = releases.parse(minimum.lower_bound or minimum.release, f"The minimum_runtime of {library.name}")
    patch = releases.patch_of(minimum.lower_bound or minimum.release)  # It fails to register before that.
    found = [
        Need(release, minimum.reason, bool(patch) or minimum.reason.startswith(releases.ASKS_FOR_API), patch)
    ]
    if library.source is None and minimum.all_ops_from is None:  # A manifest may be older than the table.
        found += [need for op in library.ops for need in of_op(op)]
    return max(found, key=lambda need: need.release)


def has_all_ops(library: Library, release: int) -> bool:
    """Whether the library registers all its ops with this release."""
    first = library.minimum_runtime.all_ops_from if library.minimum_runtime else None
    return first is None or release >= releases.parse(first, f"The all_ops_from of {library.name}")


def name(release: int) -> str:
    """Name a release, like `1.17` or `1.14 or older`."""
    return f"1.{release}" if release >= releases.OLDEST else f"1.{releases.OLDEST} or older"
