"""A node against its op's signatures: the count and the types of its values, and why no kernel has them."""

from collections.abc import Iterator, Sequence
from functools import partial

from ortintrospect._features.check.uses import NodeSpec, Values
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._semantics import allows, arity, as_types, choose, releases, serves, takes
from ortintrospect._util import count, elements, some
from ortintrospect.schema import BUILTIN, Op, Parameter
from ortintrospect.values import TensorType

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def wrong_arity(op: Op, use: NodeSpec, release: int) -> Iterator[Problem]:
    for word, parameters, values, missing in (
        ("input", op.inputs, use.inputs, partial(arity.missing_inputs, release=release)),
        ("output", op.outputs, use.outputs, arity.missing_outputs),
    ):
        if arity.fits(parameters, len(values)):
            for index in missing(op, values):
                message = f"The node leaves out {word} {index}, which is not optional."
                yield Problem(rules.WRONG_ARITY, message)
            continue
        least, most = arity.bounds(parameters)
        allowed = f"at least {least}"
        if most is not None:
            allowed = f"{least} to {most}" if least < most else str(most)
        message = f"The node has {count(len(values), word)}, and the op has {allowed}: {op.signature}."
        yield Problem(rules.WRONG_ARITY, message)
    if not use.inputs and not use.outputs:
        yield Problem(rules.WRONG_ARITY, "The node has neither inputs nor outputs.")


def input_types(op: Op, inputs: Values, release: int) -> Iterator[Problem]:
    bound: dict[str, tuple[int, str]] = {}
    for index, parameter, value in arity.paired(op.inputs, inputs):
        if value.type is None:
            continue
        if not allows(parameter.types, value.type, release):
            yield _untaken(f"Input {index}", value.type, parameter)
        elif parameter.homogeneous is not False:
            first, other = bound.setdefault(parameter.type_variable or parameter.name, (index, value.type))
            if other != value.type:
                message = f"Inputs {first} and {index} must have one type, and are {other} and {value.type}."
                yield Problem(rules.WRONG_TYPE, message)


def untaken_outputs(op: Op, outputs: Values, release: int) -> Iterator[Problem]:
    for index, parameter, value in arity.paired(op.outputs, outputs):
        if (
            value.type
            and elements.ANY in parameter.types
            and not allows(parameter.types, value.type, release)
        ):
            yield _untaken(f"Output {index}", value.type, parameter)


def _untaken(value: str, kind: str, parameter: Parameter) -> Problem:
    if elements.ANY not in parameter.types or not kind.startswith("tensor("):
        taken = some((name.replace(elements.ANY, "any tensor") for name in parameter.types), 6)
        return Problem(rules.WRONG_TYPE, f"{value} is {kind}, and the op takes {taken}.")
    first = releases.ANY_TAKES[elements.element_name(kind)]
    when = "in no release" if first == releases.NEVER else f"only from ONNX Runtime 1.{first}"
    return Problem(rules.WRONG_TYPE, f"{value} is {kind}, which an untyped parameter takes {when}.")


def beyond_release(op: Op, use: NodeSpec, release: int) -> Iterator[Problem]:
    """What this release cannot load for a custom op, although a later one can."""
    if op.has_shape_function and None in use.inputs and release < releases.SHAPE_FUNCTION_TAKES_BLANKS:
        message = (
            f'Input {use.inputs.index(None)} is "", and the op has a shape function. That crashes'
            f" ONNX Runtime before 1.{releases.SHAPE_FUNCTION_TAKES_BLANKS}."
        )
        remedy = "Upgrade ONNX Runtime, give the input, or end the node's list of inputs before it."
        yield Problem(rules.BLANK_INPUT, message, remedy)


def sources(op: Op, use: NodeSpec) -> list[int | None]:
    """For each output of a built-in op, the first input that shares its type variable."""
    first: dict[str, int] = {}
    for index, parameter, _ in arity.paired(op.inputs, use.inputs):
        if parameter.type_variable and parameter.homogeneous is not False:
            first.setdefault(parameter.type_variable, index)
    parameters = (arity.at(op.outputs, index) for index in range(len(use.outputs)))
    return [None if each.homogeneous is False else first.get(each.type_variable) for each in parameters]


def builtin_outputs(op: Op, use: NodeSpec) -> list[str | None]:
    found: list[str | None] = []
    for index, source in enumerate(sources(op, use)):
        types = arity.at(op.outputs, index).types
        if source is not None and (value := use.inputs[source]) is not None:
            found.append(value.type)
        elif len(types) == 1:
            found.append(types[0])
        else:
            named = named_type(op, use) if index == 0 and not op.domain else None
            found.append(named if named in types else None)
    return found


def named_type(op: Op, use: NodeSpec) -> str | None:
    """The output type that an attribute of a standard op chooses."""
    for attribute in use.attributes:
        if attribute.name in _TYPE_ATTRIBUTES and isinstance(attribute.held, int):
            return elements.type_string(attribute.held)
        if op.name == "ConstantOfShape" and attribute.weights:
            return attribute.weights[0].type
    return None


def output_types(declared: Values, inferred: Sequence[str | None]) -> Iterator[Problem]:
    for index, (value, given) in enumerate(zip(declared, inferred, strict=True)):
        if value and value.type and given and value.type != given:
            yield Problem(
                rules.WRONG_TYPE, f"Output {index} is declared as {value.type}, and the op gives {given}."
            )


def unreachable(
    op: Op, providers: Sequence[str], use: NodeSpec, inferred: Sequence[str | None]
) -> Iterator[Problem]:
    """The overload that the node was meant for, if ORT infers other output types than it has."""
    if not all(value is None or value.type for value in use.inputs):
        return
    given = [value and TensorType(kind) for value, kind in zip(use.outputs, inferred, strict=True)]
    meant = choose(op, providers, use.inputs, use.outputs)
    if meant is None or takes(op, meant, (), given):
        return
    source = (
        "its first kernel's shape function"
        if op.has_shape_function
        else "the first kernel that takes the inputs"
    )
    message = (
        f"Kernel {op.kernels.index(meant)}, {meant}, is for this node, but cannot be reached: ONNX Runtime"
        f" takes the output types from {source}, which gives {signature(use.inputs, tuple(given))}."
    )
    is_declared = any(output_types(use.outputs, inferred))
    remedy = (
        "Have the library's maker give the kernel a name of its own, or a shape function that chooses it."
    )
    yield Problem(rules.WRONG_TYPE if is_declared else rules.NO_KERNEL, message, remedy)


def no_kernel(op: Op, providers: Sequence[str], inputs: Values, outputs: Values) -> Problem:
    fitting = [kernel for kernel in op.kernels if takes(op, kernel, inputs, outputs)]
    if elsewhere := list(dict.fromkeys(k.provider for k in fitting if serves(op, k))):
        message = f"Its kernel is for {some(elsewhere)}, and the session would have {some(providers)}."
        remedy = "Add the provider, from a build or a plugin that has it. `--provider` checks for one."
        return Problem(rules.NO_KERNEL, message, remedy)
    if fitting:
        message = (
            f"The kernel for these types is for opset {fitting[0].opsets}, but ONNX Runtime looks only for"
            f" one of opset {op.since_version}, where the op's first kernel starts."
        )
        return Problem(rules.NO_KERNEL, message, "Give all kernels of the op one start version.")
    if not op.kernels:
        message = f"ONNX Runtime has no kernel for version {op.since_version} of the op."
        return Problem(
            rules.NO_KERNEL, message, "Export the model for another opset, or upgrade ONNX Runtime."
        )
    message = f"No kernel takes {signature(inputs, outputs)}."
    if op.origin != BUILTIN:
        listed = (signature(as_types(k.inputs), as_types(k.outputs)) for k in op.kernels)
        message += f" There are kernels for {some(dict.fromkeys(listed), 6)}."
    return Problem(rules.NO_KERNEL, message)


def signature(inputs: Values, outputs: Values) -> str:
    """`(float, int64) -> (float)`, without the outputs if nothing is known of them."""
    left, right = (
        ", ".join(
            "none" if value is None else elements.element_name(value.type or "unknown") for value in side
        )
        for side in (inputs, outputs)
    )
    return f"({left}) -> ({right})" if any(value and value.type for value in outputs) else f"({left})"
