"""How ONNX Runtime treats the kernels of one custom op: which it refuses, and which it never chooses."""

from __future__ import annotations

from collections.abc import Sequence

from ortintrospect._util.elements import ANY
from ortintrospect.schema import Kernel, Op


def conflict(earlier: Kernel, later: Kernel) -> bool:
    """ORT's `KernelDef::IsConflict`, slip included: an input with the same memory type clears a conflict."""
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


def serves(kernel: Kernel, op: Op) -> bool:
    """Every node has the version of the op's first kernel, and a kernel must be for that version."""
    if kernel.struct_version is None:  # a manifest that leaves out the kernels' opsets
        return True
    start, end = kernel.start_version, kernel.end_version
    return start == op.since_version or (end is not None and start <= op.since_version <= end)


def hidden_by(op: Op, index: int) -> int | None:
    """The earlier kernel that keeps this one from every node, if there is one.

    The first kernel that takes a node's inputs, of whatever provider, decides the types of its outputs,
    unless a shape function does. Then the provider's first kernel with all those types runs.
    """
    kernel = op.kernels[index]
    types_are_open = op.has_shape_function is not False or any(p.homogeneous is False for p in op.outputs)
    is_first = True
    for place, earlier in enumerate(op.kernels[:index]):
        if not _covers(earlier.inputs, kernel.inputs):
            continue
        if (
            earlier.provider == kernel.provider
            and serves(earlier, op)
            and _covers(earlier.outputs, kernel.outputs)
        ):
            return place
        given = zip(output_types(op, earlier, kernel.inputs), op.outputs, kernel.outputs, strict=False)
        differs = any(
            ANY not in (got, own) and got != own and p.option != "optional" for got, p, own in given
        )
        if is_first and differs and not types_are_open:
            return place
        is_first = False
    return None


def usable(op: Op) -> list[Kernel]:
    """The kernels that some node can reach."""
    return [k for index, k in enumerate(op.kernels) if serves(k, op) and hidden_by(op, index) is None]


def output_types(op: Op, kernel: Kernel, inputs: Sequence[str]) -> tuple[str, ...]:
    """An untyped output takes the type of the last untyped input, unless something else may decide it."""
    sources = [given for given, declared in zip(inputs, kernel.inputs, strict=False) if declared == ANY]
    is_mixed = any(parameter.homogeneous is False for parameter in (*op.inputs, *op.outputs))
    if not sources or is_mixed or op.has_shape_function is not False:
        return kernel.outputs
    return tuple(sources[-1] if kind == ANY else kind for kind in kernel.outputs)


def _covers(general: Sequence[str], special: Sequence[str]) -> bool:
    return len(general) == len(special) and all(g in (ANY, s) for g, s in zip(general, special, strict=True))
