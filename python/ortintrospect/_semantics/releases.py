"""Releases of ONNX Runtime, and the one table of what changed between them.

A release is known by its minor number: 17 for 1.17. tests/history checks the table against every release.
"""

import re
from typing import NamedTuple

from ortintrospect.errors import InputError

OLDEST = 14  # the first that was measured
NEWEST = 32  # the last in third_party/onnxruntime/slots.tsv, and the one that a scan emulates
LAST_CUSTOM_OPSET = 1000  # every release registers a custom domain for opsets 1 to 1000
UNBOUNDED = 2**31 - 1  # as a last opset, or as the most values of a variadic parameter
NEVER = UNBOUNDED  # as a release

# The table. Each number is the first release that behaves as the name says, and each comment is about
# the releases before it.

OVERLOADS_BY_TYPE = 15  # An op's first kernel gave its only signature.
OUTPUTS_WITHOUT_SOURCE = 15  # An optional or variadic untyped output needed exactly one untyped input too.
CPU_INPUTS_ON_THE_CPU = 15  # A CPU kernel that asked for an input in OrtMemTypeCPUInput crashed the loading.
OVERLOADS_WITHOUT_TERMS = 16  # 1.15 compared the minimum arity and homogeneity of all parameters.
VARIADIC_OUTPUT_OVERLOADS = 17  # An overload's minimum of variadic outputs was read from that of its inputs.
SOURCE_IN_ANY_OVERLOAD = 17  # The one untyped input of an untyped output had to be the first kernel's.
INFERS_FOR_ANY_ARITY = 18  # Blank inputs and variadic values were no part of the inference of types.
READS_ALIASES = 18  # Kernels that differed only in their aliases or in-place pairs conflicted.
SHAPE_FUNCTION_SETS_TYPES = 19  # Only the shape that it set was used.
COUNTS_ONLY_UNTYPED_INPUTS = 22  # From 1.17, the one untyped input was sought among earlier outputs too.
SHAPE_FUNCTION_GIVES_TYPES = 22  # An untyped output needed its one untyped input even so.
CHECKS_SIZES = 22  # SetDimensions took sizes below -1, like the -2 that the C++ API gives for a name.
STRINGS_WITHOUT_NUL = 23  # ReadOpAttr wrote a NUL after a string, and counted it.
SCRATCH_BUFFERS_ON_THE_CPU = 23  # KernelContext_GetScratchBuffer, from 1.18, crashed unless the size was 0.
NULL_DIMENSION_NAMES = 24  # SetSymbolicDimensions crashed on a null name.
SHAPE_FUNCTION_TAKES_BLANKS = 24  # A blank input crashed the loading of an op with a shape function.
TOLERATES_NEWER_OPS = 28  # A kernel whose op.version was above the runtime's was refused.
CHECKS_OUTPUT_INDEX = 28  # A shape function that set an output which the node lacks aborted the process.
TRANSLATES_TYPE_NUMBERS = 31  # A number of the C enum was taken for ONNX's. The two differ from 24 on.

# For each element type that came later: the first release in which a model may have it, and in which an
# untyped parameter takes it.
TENSORS_OF = {
    "float8e4m3fn": 16, "float8e4m3fnuz": 16, "float8e5m2": 16, "float8e5m2fnuz": 16, "uint4": 19, "int4": 19,
    "float4e2m1": 24, "uint2": 24, "int2": 24, "float8e8m0": 27, "complex64": NEVER, "complex128": NEVER,
    "float6e2m3": NEVER, "float6e3m2": NEVER,
}  # fmt: skip
ANY_TAKES = {
    **TENSORS_OF, "uint4": 21, "int4": 21, "uint2": NEVER, "int2": NEVER, "float8e8m0": NEVER,
}  # fmt: skip

# The first release whose MatMulNBits takes so many bits on the CPU. Its schema is the same in all.
MATMUL_OF_BITS = {8: 22, 2: 24}

PLUGINS = 22
PLUGIN_DOMAINS = 24

# What loading a model refuses or accepts, and from when. tests/check/test_damage.py checks these against ORT.
CHECKS_NODES_AS_WRITTEN = 18  # Before it, ONNX's checker sees no repeated attribute and no Constant node.
CONSTANT_HAS_ONE_OUTPUT = 19
READS_ABSOLUTE_DATA = 19  # until CONFINES_DATA
PREPACKED_DATA = 21
PLAIN_DATA_NUMBERS = 21  # An external offset or length may no longer start with a space or a plus.
HEXADECIMAL_LENGTHS = 23
CONFINES_DATA = 24  # External data must be in the model's folder, links followed.
VALIDATES_SPARSE = 24
REFUSES_LINKED_DATA = 25  # for a tensor in a subgraph or an attribute
CONFINES_SPARSE_DATA = 27  # From here the indices may be external too.
EXTERNAL_ATTRIBUTES = 28  # Before it, a kernel is handed an attribute's tensor without its external data.
CHECKS_DIMENSIONS = 28  # also of an unused tensor in a subgraph
REFUSES_UNUSED_RECURSION = 27
REFUSES_TWO_LOCATIONS = 30
VALIDATES_FUNCTIONS = 31  # Their names, opsets and the arity of their nodes, even if nothing calls them.
CHECKS_DATA_SIZE = 32  # also of an unused tensor in a subgraph

NUMPY_2 = 19  # The Python package of an earlier release does not import with numpy 2.

ASKS_FOR_API = "it asks for API version"  # Stored manifests start a reason with this, so it cannot change.
NULL_NAME_CALL = "SetSymbolicDimensions with a null name"  # It counts as a function of a later release.


class ApiQuirks(NamedTuple):
    """How the recording API answers where releases differ. The search for attributes uses the defaults."""

    counts_nul: bool = False  # A string attribute is followed by a NUL, which its size includes.
    checks_sizes: bool = False  # SetDimensions refuses sizes below -1.


def api_quirks(release: int) -> ApiQuirks:
    """Return the quirks with which the recording API answers as this release does."""
    return ApiQuirks(counts_nul=release < STRINGS_WITHOUT_NUL, checks_sizes=release >= CHECKS_SIZES)


def for_struct(op: str, version: int) -> tuple[int, str]:
    """Return the first release that takes a kernel with this op.version, and the reason in words."""
    return min(version, TOLERATES_NEWER_OPS), f"{op} has op.version {version}"


def parse(release: object, what: str = "The runtime") -> int:
    """Read a version as a release: 17 for `1.17` or `1.17.3`.

    A float is refused, because 1.20 would read as 1.2.
    """
    match = re.fullmatch(r"v?1\.([0-9]{1,9})([.+-][\w.+-]*)?", release) if isinstance(release, str) else None
    if not match:
        raise InputError(f"{what} {release!r:.60} is not a release.", 'Write it as text, like "1.17".')
    return int(match[1])


def patch_of(release: str) -> int:
    """Return the patch number: 3 for `1.17.3`, and 0 for `1.17`."""
    match = re.match(r"v?1\.[0-9]+\.([0-9]{1,9})", release)
    return int(match[1]) if match else 0


def opsets_with_op(first: int, refused: int) -> str:
    """Say which opsets have an op that starts at `first`, to a model that imports `refused`."""
    return f"{first} or later" if refused < first else f"{first} to {LAST_CUSTOM_OPSET}"
