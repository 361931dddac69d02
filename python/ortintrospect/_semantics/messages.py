"""Reading ONNX Runtime's error messages and its log. No other module knows their wording.

ORT has a handful of status codes, which do not tell its failures apart. So the kind of a failure, and facts
such as the node that failed, can only be read from the text.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from ortintrospect._semantics.providers import OPENVINO
from ortintrospect._util import one_line

BAD_ALLOC = "std::bad_alloc"  # what ORT reports when an allocation fails


class FailureKind(Enum):
    THREAD_NOT_STARTED = auto()  # The system gave the session no thread for its pool.
    OUT_OF_MEMORY = auto()
    UNKNOWN_OP = auto()  # Neither ORT nor a registered library has the op of a node.
    DUPLICATE_DOMAIN = auto()  # The session options hold one custom-op domain twice.
    API_NOT_LINKED = auto()  # A library does not load, because nothing defines OrtGetApiBase.
    PLUGIN_NOT_REGISTERED = auto()  # An exception was thrown while a plugin provider was registered.
    ABSENT_ATTRIBUTE = auto()  # A kernel asked for an attribute that its node lacks.
    ABSENT_INPUT_OR_OUTPUT = auto()  # A kernel asked about an input or output that its node lacks.
    NEEDS_MODEL_PATH = auto()  # An optimiser cannot find the external data of a model in memory.
    HAS_COMPILED_NODES = auto()  # The optimised model cannot be saved.
    NO_NUMPY_TYPE = auto()  # The run succeeded, but numpy has no type for an output.
    OUTPUT_NOT_UTF8 = auto()  # The run succeeded, but Python cannot decode a string of an output.
    OTHER = auto()


# The first match decides. A kernel often passes one of these on inside a message of its own.
_KINDS = {
    FailureKind.THREAD_NOT_STARTED: ("pthread_create failed",),
    # GCC and LLVM, then MSVC, then ORT's arena
    FailureKind.OUT_OF_MEMORY: (
        *("bad_alloc", "bad allocation", "Failed to allocate memory"),
        # On a GPU: the limit of ORT's arena, then CUDA itself
        *("is smaller than requested bytes", "CUDA failure 2:"),
        # glibc ends the process if a thread cannot get its variables.
        *("cannot allocate memory for thread-local data", "failed to register TLS destructor"),
        # AddressSanitizer ends the process where `new` would throw.
        *("Sanitizer: allocator is out of memory", "Sanitizer: out of memory", "Sanitizer: out-of-memory"),
        "Sanitizer: requested allocation size",
    ),
    # ORT's own words, then those of ONNX's checker, which sees the standard domains
    FailureKind.UNKNOWN_OP: ("is not a registered function/op", "No Op registered"),
    FailureKind.DUPLICATE_DOMAIN: ("Domain already set",),
    FailureKind.API_NOT_LINKED: ("OrtGetApiBase",),
    FailureKind.PLUGIN_NOT_REGISTERED: ("Failed to register EP library under",),
    FailureKind.ABSENT_ATTRIBUTE: (
        "No attribute with name",
        "No attribute with this name",
        "Attribute does not exist",
    ),
    FailureKind.ABSENT_INPUT_OR_OUTPUT: ("::OrtKernelInfo index is out of bounds",),
    FailureKind.NEEDS_MODEL_PATH: ("model_path must not be empty",),
    FailureKind.HAS_COMPILED_NODES: ("compiled nodes",),
    FailureKind.NO_NUMPY_TYPE: ("corresponding Numpy type",),
}

_STATUS = "[ONNXRuntimeError]"
_UNDECODABLE = "'utf-8' codec can't decode"  # Python's words, with which ORT's binding raises
_INITIALIZING = "Exception during initialization"
_STATUS_MESSAGE = "Status Message: "
_FAILED_NODE = re.compile(
    r"Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message: "
)
# A status code, a preamble, and a place in ORT's source with a C++ signature or a function's name.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|Exception during initialization: "
    r"|Non-zero status code returned while running \S+ node. Name:'node' Status Message: "
    r"|\S+\.(cc|h):\d+ (?![A-Z]\w+ (?!onnx))[^(\n]*::[^( \n]*\(.*?\)( const)?( \[with [^\]]*\])? "
    r"|\S+\.(cc|h):\d+ [\w~]+(\(\))? "
)


class FailedNode(NamedTuple):
    op_type: str
    name: str


class OrtError(NamedTuple):
    """What an error message of ONNX Runtime says."""

    kind: FailureKind
    text: str  # the message as one sentence, without status codes and places in ORT's source
    while_initializing: bool  # The session was being initialised, which is when kernels are constructed.
    nodes: tuple[FailedNode, ...]  # where a run failed: a node of the main graph, then any nodes inside it
    text_within_node: str  # as `text`, without the words that name the first of `nodes`
    kernel_message: str  # what the innermost of `nodes` said; with no node, the whole message


@lru_cache(maxsize=64)
def read_error(message: str) -> OrtError:
    """Read the kind of a failure and its facts from ORT's message."""
    return OrtError(
        kind=failure_kind(message),
        text=tidy(message),
        while_initializing=_INITIALIZING in message,
        nodes=tuple(FailedNode(*found) for found in _FAILED_NODE.findall(message)),
        text_within_node=tidy(_FAILED_NODE.sub("", message, count=1)),
        kernel_message=message.rpartition(_STATUS_MESSAGE)[2],
    )


@lru_cache(maxsize=64)  # The fuzzer asks about each failure many times.
def failure_kind(message: str) -> FailureKind:
    """Classify a message of ORT's, or a kernel's message that quotes one."""
    for kind, phrases in _KINDS.items():
        if any(phrase in message for phrase in phrases):
            return kind
    return FailureKind.OUTPUT_NOT_UTF8 if message.startswith(_UNDECODABLE) else FailureKind.OTHER


def is_status(message: str) -> bool:
    """Whether the text is an error status of ORT's, as that of every failed run is."""
    return _STATUS in message


def tidy(message: str) -> str:
    """Shorten ORT's message to one sentence, without its status codes and places in its source."""
    return one_line(_NOISE.sub("", message[:4000]))[:1000].rstrip(".") + "."


_WITHOUT_A_KERNEL = re.compile(
    r"(?:Could not find an implementation|Failed to find kernel) for [\w.]*?(\w+)\("
)


def op_without_kernel(message: str) -> str | None:
    """Read the type of the op for which ORT has found no kernel. Returns None for any other message."""
    found = _WITHOUT_A_KERNEL.search(message)
    return found[1] if found else None


_CUDA_ERROR = re.compile(r"CUDA failure (\d+): (.*?) ;")


def cuda_error(message: str) -> str:
    """Name the error of a failed CUDA call, like `CUDA error 716 (misaligned address)`."""
    found = _CUDA_ERROR.search(message)
    return f"CUDA error {found[1]} ({found[2]})" if found else "a CUDA error"


_REFUSED_COUNT = re.compile(r"has (input|output) size \d+ not in range \[min=(-?\d+), max=(\d+)\]")
_REFUSED_TYPE = re.compile(r"Type Error: Type '[^']*' of input parameter \((.*?)\) of operator ")


class RefusedCount(NamedTuple):
    """A node has too few or too many values, and the op's schema takes from `least` to `most`."""

    side: str  # input or output
    least: int
    most: int


class RefusedType(NamedTuple):
    """The first of a node's inputs whose type the op's schema does not take."""

    value: str  # its name


def read_node_refusal(message: str) -> RefusedCount | RefusedType | None:
    """Read how a node does not fit its op's schema. Returns None for any other message."""
    if found := _REFUSED_COUNT.search(message):
        return RefusedCount(found[1], int(found[2]), int(found[3]))
    found = _REFUSED_TYPE.search(message)
    return RefusedType(found[1]) if found else None


_LOG_MARK = ":onnxruntime:"
_WARNING = re.compile(r" \[[EW]:onnxruntime:[^\]]*\] (.*?)(?:\x1b\[m|$)", re.MULTILINE)
_PLACEMENT = re.compile(
    r"VerifyEachNodeIsAssignedToAnEp\]"
    r"(?:  (?:All nodes|Node\(s\)) placed on \[(.+?)\]\. Number of nodes: (\d+)|   (.*?) \((.*)\))$",
    re.MULTILINE,
)
_WITHOUT_KERNEL = re.compile(
    r"kernel not found in registries for Op type: \S+ node name: (.+?)(?:\x1b\[m)?$", re.MULTILINE
)
_OPENVINO_DEVICE = re.compile(r"\[OpenVINO-EP\] ?Choosing Device: ([\w.:,]+)")
_FASTER_ON_CPU = re.compile(r"Force fallback to CPU execution for node: (.+) because the CPU")


class PlacementLog(NamedTuple):
    """What a session's verbose log says about the providers of its nodes."""

    counts: dict[str, int]  # the number of nodes, by provider
    nodes: list[tuple[tuple[str, str], str]]  # a node's name and op type, and its provider
    without_kernel: set[str]  # the names of the nodes for which a provider has no kernel
    faster_on_cpu: set[str]  # and of those that a provider leaves to the CPU for speed
    devices: dict[str, str]  # by provider, for those that say which one they have chosen


def read_placement_log(log: str) -> PlacementLog | None:
    """Read where the nodes were placed. Returns None if `log` holds no line of ORT's.

    ORT lists no single nodes when one provider has them all.
    """
    if _LOG_MARK not in log:
        return None
    counts: dict[str, int] = {}
    nodes = []
    for provider, number, op_type, name in _PLACEMENT.findall(log):
        if provider:
            counts[provider] = int(number)
        else:
            nodes.append(((name, op_type), next(reversed(counts))))
    devices = {OPENVINO: found[1]} if (found := _OPENVINO_DEVICE.search(log)) else {}
    return PlacementLog(
        counts, nodes, set(_WITHOUT_KERNEL.findall(log)), set(_FASTER_ON_CPU.findall(log)), devices
    )


def first_warning(log: str) -> str | None:
    """Return the text of the first warning or error in ORT's log."""
    found = _WARNING.search(log)
    return found[1] if found else None


def without_log(printed: str) -> str:
    """Remove the lines of ORT's log from what a process has printed."""
    return "".join(line for line in printed.splitlines(keepends=True) if _LOG_MARK not in line)
