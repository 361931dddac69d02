"""Which kernel ONNX Runtime chooses for a node, which output types it infers, and which kernels conflict.

Choosing takes two steps. The first kernel that takes the inputs, of any provider or opset, gives the output
types. Then the first kernel of a provider that takes both the inputs and those outputs runs.
"""

from collections.abc import Iterable, Sequence

from ortintrospect._semantics import arity, releases
from ortintrospect._semantics.releases import NEWEST
from ortintrospect._util import ANY, element_name, elements
from ortintrospect.schema import CPU, Kernel, Op, Parameter
from ortintrospect.values import TensorType

Types = Sequence[TensorType | None]  # None: a value that is left out


def as_types(names: Iterable[str]) -> tuple[TensorType, ...]:
    return tuple(map(TensorType, names))


def allows(declared: Sequence[str], actual: str | None, release: int = NEWEST) -> bool:
    """Whether a parameter with the `declared` types takes the type `actual`.

    An unknown type passes. A custom op's `any` stands for most tensor types.
    """
    if actual is None or actual in declared:
        return True
    is_tensor = elements.is_tensor_type(actual)
    return ANY in declared and is_tensor and releases.ANY_TAKES.get(element_name(actual), 0) <= release


def takes(op: Op, kernel: Kernel, inputs: Types, outputs: Types = ()) -> bool:
    """Whether the kernel takes values of these types.

    Of variadic values that may have mixed types, only the first must have the kernel's.
    """
    bound: set[str] = set()
    sides = (op.inputs, kernel.inputs, inputs), (op.outputs, kernel.outputs, outputs)
    for parameters, declared, values in sides:
        for index, parameter, value in arity.paired(parameters, values):
            if value.type is None or (index >= len(declared) and parameter.option != "variadic"):
                continue
            follows_a_blank = 0 < len(declared) <= index and values[len(declared) - 1] is None
            if index >= len(declared) and (parameter.homogeneous is False or not declared or follows_a_blank):
                allowed = parameter.types
            elif kernel.constraints is None:
                allowed = (arity.at(declared, index),)
            elif (variable := arity.at(declared, index)) not in bound:  # ORT checks a type variable once
                bound.add(variable)
                allowed = kernel.constraints.get(variable, (value.type,))
            else:
                continue
            if not allows(allowed, value.type):
                return False
    return True


def serves(op: Op, kernel: Kernel) -> bool:
    """Whether the kernel covers the op's version, which every node of a custom op has.

    ORT takes that version from the op's first kernel.
    """
    if kernel.struct_version is None:  # a built-in op, or a manifest that leaves out the kernels' opsets
        return True
    return serves_version(kernel.start_version, kernel.end_version, op.since_version)


def serves_version(start: int, end: int | None, version: int) -> bool:
    """Whether a range of opsets covers a version of an op. A range without an end covers only its start."""
    return start == version or (end is not None and start <= version <= end)


def choose(op: Op, providers: Iterable[str], inputs: Types, outputs: Types) -> Kernel | None:
    """Return the kernel that ORT runs for a node with these types, trying the providers in order."""
    for provider in providers:
        for kernel in op.kernels:
            if kernel.provider == provider and serves(op, kernel) and takes(op, kernel, inputs, outputs):
                return kernel
    return None


def choose_with_casts(op: Op, providers: Iterable[str], inputs: Types, outputs: Types) -> Kernel | None:
    """Like `choose`, but a float16 node may fall back on the CPU's float kernel, between two casts."""

    def widened(values: Types) -> Types:
        return [TensorType("tensor(float)") if v and v.type == "tensor(float16)" else v for v in values]

    return choose(op, providers, inputs, outputs) or choose(op, [CPU], widened(inputs), widened(outputs))


def output_types(op: Op, kernel: Kernel, inputs: Types) -> list[str | None]:
    """Return the kernel's output types for these inputs.

    An untyped output takes the type of the last untyped input, or stays `ANY`.
    """
    given = list(arity.paired(op.inputs, inputs)) if kernel.inputs else []
    sources = [value.type for index, _, value in given if arity.at(kernel.inputs, index) == ANY]
    if not sources or any(_is_mixed(parameter) for _, parameter, _ in given):
        return list(kernel.outputs)
    return [
        sources[-1] if name == ANY and not _is_mixed(parameter) else name
        for name, parameter in zip(kernel.outputs, op.outputs, strict=False)
    ]


def infer_output_types(op: Op, inputs: Types, count: int, release: int = NEWEST) -> list[str | None] | None:
    """Infer the types of a node's `count` outputs, as ORT's `InferOutputTypes` does.

    Returns None if no kernel takes the inputs. A type is `ANY` where ORT leaves it open, and None where it
    depends on an input whose type is unknown.
    """
    if release < releases.INFERS_FOR_ANY_ARITY:
        return _infer_for_declared_arity(op, inputs, count)
    compared = list(inputs)
    for index, parameter, _ in arity.paired(op.inputs, inputs):
        if _is_mixed(parameter):
            compared[index] = None
    candidates = [kernel for kernel in op.kernels if takes(op, kernel, compared)]
    if not candidates:
        return None
    if all(value is None or value.type for value in compared):
        del candidates[1:]
    options = [output_types(op, kernel, inputs) or [ANY] for kernel in candidates]
    found: list[str | None] = []
    for index in range(count):
        types = {arity.at(each, index) for each in options}
        if op.outputs and _is_mixed(parameter := arity.at(op.outputs, index)):
            types = {parameter.types[0] if len(parameter.types) == 1 else ANY}  # Only the schema counts.
        found.append(types.pop() if len(types) == 1 else None)
    return found


def _infer_for_declared_arity(op: Op, inputs: Types, count: int) -> list[str | None]:
    """Infer as older releases do: only for a node with no blank input and no more values than parameters."""
    options: list[Sequence[str | None]] = []
    if None not in inputs and len(inputs) <= len(op.inputs) and count <= len(op.outputs):
        for kernel in (each for each in op.kernels if takes(op, each, inputs)):
            sources = [
                value.type
                for kind, value in zip(kernel.inputs, inputs, strict=False)
                if value and kind == ANY
            ]
            options.append([sources[-1] if kind == ANY and sources else kind for kind in kernel.outputs])
    if all(value and value.type for value in inputs):
        del options[1:]
    found: list[str | None] = []
    for index in range(count):
        allowed = arity.at(op.outputs, index).types
        types = {each[index] for each in options} or {allowed[0] if len(allowed) == 1 else ANY}
        found.append(types.pop() if len(types) == 1 else None)
    return found


def listed_providers(builtins: Sequence[Op]) -> set[str]:
    """Return the providers whose kernels are known from ORT's list.

    One that compiles partitions lists no kernels but those that copy memory.
    """
    return {provider for op in builtins if not op.name.startswith("Memcpy") for provider in op.providers}


def is_open(parameter: Parameter) -> bool:
    """Whether a shape function can set the parameter's type. If there is only one, ORT takes that."""
    return len(parameter.types) > 1 or ANY in parameter.types


def hidden_by(op: Op, index: int) -> int | None:
    """Return the index of an earlier kernel that takes every node from the one at `index`, if any does."""
    kernel = op.kernels[index]
    inputs = as_types(kernel.inputs)
    outputs: list[TensorType | None] = [*as_types(kernel.outputs)]
    rivals = [(i, earlier) for i, earlier in enumerate(op.kernels[:index]) if takes(op, earlier, inputs)]
    if rivals and op.has_shape_function is False and not any(map(_is_mixed, op.outputs)):
        place, first = rivals[0]  # It decides the output types.
        for i, (inferred, own) in enumerate(
            zip(output_types(op, first, inputs), kernel.outputs, strict=False)
        ):
            if own == ANY:
                outputs[i] = TensorType(inferred)
            elif inferred not in (own, ANY):
                if not op.outputs or arity.at(op.outputs, i).option != "optional":
                    return place
                outputs[i] = None  # Only a node without this output can reach the kernel.
    for place, earlier in rivals:
        if earlier.provider == kernel.provider and serves(op, earlier) and takes(op, earlier, (), outputs):
            return place
    return None


def differs_only_in_outputs(one: Kernel, other: Kernel) -> bool:
    """Whether two overloads take the same inputs, so that one kernel with an untyped output could be both."""
    return one.inputs == other.inputs and one.outputs != other.outputs


def usable(op: Op) -> list[Kernel]:
    """Return the kernels that some node can reach."""
    return [kernel for i, kernel in enumerate(op.kernels) if serves(op, kernel) and hidden_by(op, i) is None]


def kernels_conflict(earlier: Kernel, later: Kernel) -> bool:
    """Whether ORT refuses to have both kernels for one op.

    This is `KernelDef::IsConflict` with its bug: an input with the same memory type clears a conflict.
    """
    if earlier.provider != later.provider or None in (earlier.struct_version, later.struct_version):
        return False
    ends = [k.start_version if k.end_version is None else k.end_version for k in (earlier, later)]
    if earlier.start_version > ends[1] or later.start_version > ends[0]:
        return False
    types = [
        *zip(earlier.inputs, later.inputs, strict=False),
        *zip(earlier.outputs, later.outputs, strict=False),
    ]
    if any(one != other and ANY not in (one, other) for one, other in types):
        return False
    for ours, theirs in ((earlier.may_inplace, later.may_inplace), (earlier.aliases, later.aliases)):
        if not set(ours) <= set(theirs) or (theirs and not ours):
            return False
    if not earlier.input_memory:
        return not later.input_memory
    return all(one != other for one, other in zip(earlier.input_memory, later.input_memory, strict=False))


def _is_mixed(parameter: Parameter) -> bool:
    """Whether the parameter is variadic, and its values may have different types."""
    return parameter.homogeneous is False
