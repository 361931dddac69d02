"""Probing a registered library for its attributes, and adding what the worker finds to the `Library`.

Where an op's overloads disagree, the answer is unknown.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from ortintrospect import _model, limits
from ortintrospect._process import (
    Caps,
    Examples,
    FoundAttribute,
    KernelId,
    KernelResult,
    OpCallback,
    ProbeLibrary,
    ProbeResult,
    TypedAttributes,
    TypedValue,
    Worker,
    plain_value,
    written_size,
)
from ortintrospect._scan.options import ScanOptions
from ortintrospect._scan.progress import ProgressBar
from ortintrospect._util import (
    FrozenMap,
    Named,
    bare_name,
    did_you_mean,
    hide,
    near,
    one_line,
    shortened,
    without_folders,
)
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.schema import Attribute, Kernel, Op, Reading
from ortintrospect.values import Value, to_value, type_of

T = TypeVar("T")

_MOST_PER_OP = 8
_GIVE_EXAMPLE = 'Give a model, or a mapping like {"MyOp": {"attribute": value}}.'
_LONGEST_REASON = 400
_LONGEST_CONTEXT = 1_000  # characters in the values of one `Reading`
# What would make a manifest differ between runs or machines.
_VARYING = re.compile(
    r"0x[0-9a-fA-F]{6,}|\b\d{4}-\d\d-\d\d\b|\b\d\d:\d\d:\d\d[.\d]*|\b\d{9,}\b|trial-[0-9a-f]{12}"
)


def probe(
    worker: Worker, library: Library, options: ScanOptions, examples: "ExampleValues | None"
) -> Library:
    """Probe the library that `worker` has registered."""
    caps = Caps(options.timeout, options.memory * limits.MIB if options.memory else limits.TRIAL_MEMORY)
    kernels = [kernel for op in filter(options.should_probe, library.ops) for kernel in _kernel_ids(op)]
    values = examples.by_kernel(kernels) if examples else {}
    worker.submit(request := ProbeLibrary(values, caps, frozenset(kernels)))
    with ProgressBar(f"Probing {library.name}") as bar:
        result = worker.result(request, bar.update)
    return with_probe_result(library, result, options.keep_examples)


def with_probe_result(library: Library, result: ProbeResult, keep_examples: bool) -> Library:
    """Add the attributes of each op that was probed, the minimum runtime and the second registration."""
    minimum, second = result.minimum_runtime, result.second_registration
    if minimum:
        minimum = replace(minimum, reason=_reproducible(minimum.reason))
    if second:
        second = replace(second, detail=_reproducible(second.detail))
    ops = []
    for op in library.ops:
        kernels = _kernel_ids(op)
        was_probed = kernels[0] in result.kernels
        ops.append(_op(op, [result.kernels[each] for each in kernels], keep_examples) if was_probed else op)
    return replace(library, ops=tuple(ops), probed=True, minimum_runtime=minimum, second_registration=second)


def _kernel_ids(op: Op) -> list[KernelId]:
    return [KernelId(op.domain, op.name, index) for index in range(len(op.kernels))]


def _reproducible(message: str) -> str:
    """Make a library's message fit for a manifest: short, and the same on every run and machine."""
    return shortened(_VARYING.sub("...", without_folders(one_line(message))), _LONGEST_REASON)


def _op(op: Op, overloads: list[KernelResult], keep_examples: bool) -> Op:
    """Merge what was found for each overload into the op."""
    # ORT calls only the first overload's shape function, but calls it for all.
    shape_function = overloads[0].get(OpCallback.SHAPE_FUNCTION)
    overloads = [{f: r for f, r in overload.items() if f is OpCallback.CONSTRUCTOR} for overload in overloads]
    if shape_function:
        overloads = [{**overload, OpCallback.SHAPE_FUNCTION: shape_function} for overload in overloads]
    results = [item for overload in overloads for item in overload.items()]
    reasons = [f"the {function.value} {result.obstacle}" for function, result in results if result.obstacle]
    if any(OpCallback.CONSTRUCTOR not in overload for overload in overloads):
        reasons.append("a kernel has no constructor")
    names = dict.fromkeys(name for _, result in results for name in result.attributes)
    attributes = Named(_attribute(name, overloads) for name in names)
    secrets = tuple(dict.fromkeys(text for _, result in results for text in result.secrets))
    is_alone = len(overloads) == 1
    kernels = (
        _kernel(replace(kernel, keeps_private=keep_examples), overload, attributes, is_alone)
        for kernel, overload in zip(op.kernels, overloads, strict=True)
    )
    return replace(
        op,
        attributes=attributes,
        attributes_complete=not reasons,
        incomplete_reason=_reproducible(hide(reasons[0], secrets)) if reasons else None,
        blocked=next((result.blocked for _, result in results if result.blocked), None),
        secrets=secrets,
        kernels=tuple(kernels),
    )


def _agreed(answers: Iterable[T]) -> T | None:
    """The answer that all give, or None if they differ."""
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else None


def _attribute(name: str, overloads: list[KernelResult]) -> Attribute:
    """Merge what each constructor and shape function shows of one attribute."""
    readers = [
        (function, result.attributes[name])
        for overload in overloads
        for function, result in overload.items()
        if name in result.attributes
    ]
    kinds = list(dict.fromkeys(kind for _, found in readers for kind in found.kinds))
    required = _agreed(_required(name, overload) for overload in overloads)
    # A shape function that shows no default does not contradict a constructor that does.
    default = _agreed(found.default for by, found in readers if found.default or by is OpCallback.CONSTRUCTOR)
    variables = tuple(sorted({variable for _, found in readers for variable in found.from_environment}))
    if variables or required is not False or (default and default[0] != kinds[0]):
        default = None
    return Attribute(
        name,
        kinds[0] if kinds else None,
        required,
        plain_value(default) if default else None,
        accepted=tuple(sorted({word for _, found in readers for word in found.accepted})),
        other_types=tuple(kinds[1:]),
        read_by=tuple(dict.fromkeys(function.value for function, _ in readers)),
        when_absent=next((found.when_absent for _, found in readers if found.when_absent), None),
        from_environment=variables,
    )


def _required(name: str, overload: KernelResult) -> bool | None:
    """Whether one overload needs the attribute. A node must pass its constructor and its shape function."""
    answers = [result.attributes[name].required for result in overload.values() if name in result.attributes]
    if True in answers:
        return True
    if None in answers or (constructor := overload.get(OpCallback.CONSTRUCTOR)) is None:
        return None
    works_without = constructor.example is not None and name not in constructor.example
    return False if works_without or name in constructor.attributes else None


def _kernel(kernel: Kernel, overload: KernelResult, attributes: Named[Attribute], is_alone: bool) -> Kernel:
    """Add the overload's example, and how it reads the op's attributes. `is_alone`: the op has no other."""
    if (constructor := overload.get(OpCallback.CONSTRUCTOR)) is None:
        return kernel
    example = _example_of(overload)
    readings = readings_of(overload, ((each, _own_default(each, overload)) for each in attributes))
    return replace(
        kernel,
        example=None if example is None else _storable(example),
        private=_private_names(example or {}, overload),
        constant_inputs=constructor.constants,
        readings=readings if readings or (attributes and not is_alone) else None,
    )


def _own_default(attribute: Attribute, overload: KernelResult) -> Value | None:
    """This overload's default, if the op has none because its overloads disagree."""
    found = (result.attributes.get(attribute.name) for result in overload.values())
    if attribute.default is not None or not any(each and each.default for each in found):
        return None
    return _attribute(attribute.name, [overload]).default


def readings_of(
    overload: KernelResult, attributes: Iterable[tuple[Attribute, Value | None]]
) -> FrozenMap[Reading]:
    """Say how one overload reads each attribute, where its example and the attribute do not say so already.

    Each of the op's attributes comes with this overload's own default, if the op has none.
    """
    readings = {}
    for attribute, default in attributes:
        results = (overload[function] for function in OpCallback if function in overload)
        found = [each.attributes[attribute.name] for each in results if attribute.name in each.attributes]
        readings[attribute.name] = _reading(attribute, default, found, overload)
    return FrozenMap((name, reading) for name, reading in readings.items() if reading != Reading())


def _reading(
    attribute: Attribute, default: Value | None, found: list[FoundAttribute], overload: KernelResult
) -> Reading:
    """Record in which node the attribute is asked for, as a change to the overload's example.

    That node is the constructor's, unless only the shape function reads the attribute.
    """
    if not found:
        return Reading(is_read=False)
    values, without, is_private = None, [], False
    context, example = found[0].context, _example_of(overload)
    if context is not None and example is not None:
        changed = {name: given for name, given in context.items() if example.get(name) != given}
        if written_size(changed) <= _LONGEST_CONTEXT and (values := _storable(changed)) is not None:
            without = sorted(example.keys() - context.keys())
            is_private = bool(_private_names(changed, overload))
    accepted = tuple(sorted({word for each in found for word in each.accepted}))
    return Reading(
        values,
        tuple(without),
        default,
        None if accepted == attribute.accepted else accepted,
        is_private=is_private,
    )


def _example_of(overload: KernelResult) -> TypedAttributes | None:
    """The values that construct the kernel, with those that its shape function needs."""
    constructor = overload.get(OpCallback.CONSTRUCTOR)
    shape_function = overload.get(OpCallback.SHAPE_FUNCTION)
    if constructor is None or constructor.example is None:
        return None
    return ((shape_function.example if shape_function else None) or {}) | constructor.example


def _private_names(values: TypedAttributes, overload: KernelResult) -> tuple[str, ...]:
    """The names of the attributes whose values are from the user's examples."""
    private = {given for result in overload.values() for given in result.private}
    return tuple(sorted(name for name, given in values.items() if given in private))


def _storable(values: TypedAttributes) -> FrozenMap[Value] | None:
    """The values for a manifest. None if one is an absolute path, which means nothing on another machine."""
    if any(map(_has_path, values.values())):
        return None
    return FrozenMap((name, plain_value(values[name])) for name in sorted(values))


def _has_path(given: TypedValue) -> bool:
    kind, value = given
    texts = {"string": (value,), "strings": value}.get(kind, ())
    return any(text.startswith("/") or os.path.isabs(text) for text in texts)


class ExampleValues:
    """Real attribute values from the user, for constructors that no generated value satisfies.

    They come from models, and from mappings: `{op: {attribute: value}}`, or `{attribute: value}` for all ops.
    """

    def __init__(self, sources: Iterable[object]) -> None:
        self._by_op: dict[str, dict[object, dict[str, Value]]] = {}
        self._for_all: dict[str, Value] = {}
        self._named: list[str] = []
        for source in sources:
            if isinstance(source, Mapping):
                self._add_mapping(source)
            else:
                self._add_model(source)

    def _add_mapping(self, mapping: Mapping[str, object]) -> None:
        for key, value in mapping.items():
            nodes = value if isinstance(value, list | tuple) and value else [value]
            if not isinstance(key, str):
                raise InputError(f"The example's key {key!r} is not a name.", _GIVE_EXAMPLE)
            if len(mappings := [node for node in nodes if isinstance(node, Mapping)]) == len(nodes):
                self._named.append(key)
                for node in mappings:
                    self._add(key, node)
            else:
                self._for_all[key] = to_value(value)

    def _add_model(self, model: object) -> None:
        if not isinstance(model, str | os.PathLike | bytes | _model.Model | _model.Serializable):
            raise InputError(f"A {type(model).__name__} cannot serve as an example.", _GIVE_EXAMPLE)
        with _model.on_disk(model) as found:
            for node in found.all_nodes():
                key = f"{node.domain}::{node.op_type}"
                if node.op_type != "Constant" and len(self._by_op.get(key, ())) < _MOST_PER_OP:
                    self._add(key, node.attributes)

    def _add(self, op: str, attributes: Mapping[str, object]) -> None:
        if values := {str(name): to_value(value) for name, value in attributes.items()}:
            key = frozenset((name, type_of(value), value) for name, value in values.items())  # 1 is not 1.0
            self._by_op.setdefault(op, {})[key] = values

    def by_kernel(self, kernels: Iterable[KernelId]) -> Examples:
        """List the examples for each kernel. A model's node also serves for its op in another domain."""
        by_name: dict[str, list[dict[str, Value]]] = {}
        for key, nodes in self._by_op.items():
            if key not in self._named:
                by_name.setdefault(bare_name(key), []).extend(nodes.values())
        found = {}
        for kernel in kernels:
            keys = f"{kernel.domain}::{kernel.name}", kernel.name
            own = [node for key in keys for node in self._by_op.get(key, {}).values()]
            own = own or by_name.get(kernel.name, [])[:_MOST_PER_OP]
            if own or self._for_all:
                found[kernel] = [self._for_all | node for node in own or [{}]]
        return found

    def check_used(self, libraries: Iterable[Library]) -> None:
        """Raise if an example names an op that no library has, so that a misspelling is noticed."""
        known = [name for each in libraries for op in each for name in (op.name, f"{op.domain}::{op.name}")]
        for name in self._named:
            if name not in known:
                remedy = did_you_mean(near(name, known)) or _GIVE_EXAMPLE
                raise InputError(f"There is an example for {name}, but no such op.", remedy)
