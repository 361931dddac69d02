"""The built-in ops that a constructor makes with `CreateOp`, which the recording API grants unseen."""

from collections.abc import Callable, Sequence

from ortintrospect._process import InnerOp, NodeResult, TrialOutcome
from ortintrospect._semantics import serves_version
from ortintrospect._util import elements, near, some
from ortintrospect.schema import Kernel, Op, qualify

Construct = Callable[[tuple[str, ...]], NodeResult | None]  # again, with these inner ops refused


def find_missing(
    made: NodeResult, again: Construct, builtins: Sequence[Op], provider: str
) -> tuple[InnerOp, str] | None:
    """One that ONNX Runtime lacks and the constructor cannot do without, and a sentence that says so."""
    missing = [(inner, why) for inner in made.inner_ops if (why := _why_missing(inner, builtins, provider))]
    result = again(tuple(inner.key for inner, _ in missing)) if missing else None
    if result is None or result.outcome is TrialOutcome.OK:
        return None
    refused = [pair for pair in missing if pair[0] in result.inner_ops]
    inner, why = (refused or missing)[-1]
    name = qualify(inner.domain, inner.name) if inner.name else "an op without a name"
    return inner, f"The constructor asks CreateOp for {name}{why}."


def _why_missing(inner: InnerOp, builtins: Sequence[Op], provider: str) -> str | None:
    """Words that follow its name. `CreateOp` looks only among the provider's own kernels."""
    versions = [op for op in builtins if (op.domain, op.name) == (inner.domain, inner.name)]
    if not versions:
        similar = near(inner.name, {op.name: None for op in builtins}, 1)
        has = next((op.qualified_name for op in builtins if [op.name] == similar), None)
        return ", which ONNX Runtime does not have" + (f" (it has {has})" if has else "")
    own = [kernel for op in versions for kernel in op.kernels if kernel.provider == provider]
    if not own:
        return f", for which {provider} has no kernel"
    fitting = [each for each in own if serves_version(each.start_version, each.end_version, inner.version)]
    if not fitting:
        starts = some(map(str, sorted({kernel.start_version for kernel in own})), 8)
        return f" at version {inner.version}, and its kernels start at {starts}"
    given = {variable: elements.type_string(number) for variable, number in inner.types.items()}
    if any(_has_types(kernel, given) for kernel in fitting):
        return None
    wanted = ", ".join(f"{variable} = {elements.element_name(kind)}" for variable, kind in given.items())
    variables = some(sorted({variable for kernel in fitting for variable in kernel.constraints or ()}))
    return f" with {wanted}, which no kernel of it has (its type variables: {variables or 'none'})"


def _has_types(kernel: Kernel, given: dict[str, str]) -> bool:
    allowed = dict(kernel.constraints or {})
    return all(kind in allowed.get(variable, ()) for variable, kind in given.items())
