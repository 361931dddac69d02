"""The kernels of one op that ONNX Runtime refuses to have together."""

from ortintrospect._util import ANY
from ortintrospect.schema import Kernel


def kernels_conflict(earlier: Kernel, later: Kernel) -> bool:
    """ORT's `KernelDef::IsConflict`, bug included: an input with the same memory type clears a conflict."""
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
