"""Which kernel ORT takes for a node, and why none."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ortintrospect._check import rules
from ortintrospect._check.problems import Problem
from ortintrospect._check.signatures import allows
from ortintrospect._check.uses import Values, paired
from ortintrospect._semantics.kernels import serves
from ortintrospect._util.elements import ANY, element_name
from ortintrospect._util.text import some
from ortintrospect.schema import BUILTIN, CPU, Kernel, Op
from ortintrospect.values import TensorType


def find(op: Op, providers: Iterable[str], inputs: Values, outputs: Values) -> Kernel | None:
    for provider in providers:
        for kernel in op.kernels:
            if kernel.provider == provider and serves(kernel, op) and _fits(kernel, op, inputs, outputs):
                return kernel
    return None


def _fits(kernel: Kernel, op: Op, inputs: Values, outputs: Values) -> bool:
    """Of a variadic parameter, only the first value counts."""
    pairs = zip((*kernel.inputs, *kernel.outputs), (*_padded(inputs, op.inputs), *outputs), strict=False)
    present = [(wanted, value.type) for wanted, value in pairs if value and value.type]
    if (constraints := kernel.constraints) is None:
        return all(allows((wanted,), actual) for wanted, actual in present)
    first = dict(reversed(present))
    return all(key not in constraints or actual in constraints[key] for key, actual in first.items())


def _padded(values: Values, parameters: Sequence[object]) -> Values:
    return (*values, *[None] * len(parameters))[: len(parameters)]


def find_with_casts(op: Op, providers: Sequence[str], inputs: Values, outputs: Values) -> Kernel | None:
    """ORT runs a float16 node that has no kernel on the CPU's float kernel, between two casts."""

    def widened(values: Values) -> Values:
        return tuple(TensorType("tensor(float)") if v and v.type == "tensor(float16)" else v for v in values)

    return find(op, providers, inputs, outputs) or find(op, [CPU], widened(inputs), widened(outputs))


def custom_outputs(op: Op, inputs: Values, count: int) -> list[str | None] | None:
    """As ORT's `InferOutputTypes`: from the first kernel, of any provider or version, that takes the inputs.

    `ANY` stands for a type that this leaves open. The result is None if no kernel takes the inputs.
    """
    last = len(op.inputs) - 1
    given = [(min(i, last), v.type) for i, p, v in paired(op.inputs, inputs) if p.homogeneous is not False]
    fitting = [k for k in op.kernels if all(allows(k.inputs[i : i + 1], actual) for i, actual in given)]
    if not fitting:
        return None
    mixed = len(given) < sum(value is not None for value in inputs)
    candidates = fitting if any(actual is None for _, actual in given) else fitting[:1]
    found: list[str | None] = []
    for index in (min(index, len(op.outputs) - 1) for index in range(count)):
        parameter = op.outputs[index]
        types: set[str | None] = set()
        for kernel in candidates:
            untyped = [actual for i, actual in given if kernel.inputs[i : i + 1] == (ANY,)]
            own = kernel.outputs[index] if index < len(kernel.outputs) else ANY
            types.add(untyped[-1] if own == ANY and untyped and not mixed else own)
        if parameter.homogeneous is False and (len(parameter.types) > 1 or ANY in parameter.types):
            types = {ANY}
        found.append(types.pop() if len(types) == 1 else None)
    return found


def why_none(op: Op, providers: Sequence[str], inputs: Values, outputs: Values) -> Problem:
    fitting = [kernel for kernel in op.kernels if _fits(kernel, op, inputs, outputs)]
    if elsewhere := list(dict.fromkeys(k.provider for k in fitting if serves(k, op))):
        message = f"Its kernel is for {some(elsewhere)}, and the session would have {some(providers)}."
        remedy = "Use a build of ONNX Runtime that has the provider. `--provider` checks for one."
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
        listed = (
            signature(*(tuple(map(TensorType, side)) for side in (k.inputs, k.outputs))) for k in op.kernels
        )
        message += f" There are kernels for {some(dict.fromkeys(listed), 6)}."
    return Problem(rules.NO_KERNEL, message)


def signature(inputs: Values, outputs: Values) -> str:
    """`(float, int64) -> (float)`, without the outputs if nothing is known of them."""
    left, right = (
        ", ".join("none" if value is None else element_name(value.type or "?") for value in side)
        for side in (inputs, outputs)
    )
    return f"({left}) -> ({right})" if any(value and value.type for value in outputs) else f"({left})"
