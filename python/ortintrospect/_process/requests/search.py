"""Requests that call a registered library's constructors and shape functions, and their results.

One such call is a *trial*. `ProbeLibrary` makes many, to find every op's attributes. The other requests try
nodes that the caller gives.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass
from enum import Enum, auto
from typing import Any, Literal, TypeVar

from ortintrospect import limits
from ortintrospect._process.requests.base import SearchRequest
from ortintrospect._process.requests.library import KernelId
from ortintrospect._semantics import ApiQuirks
from ortintrospect._util import Blocked
from ortintrospect.library import MinimumRuntime, SecondRegistration
from ortintrospect.schema import Kernel
from ortintrospect.values import Tensor, TensorType, Value, short_float

K = TypeVar("K")

Asks = dict[str, tuple[str, ...]]  # each attribute that the code asked for, with the types, in order

_NOT_ABOUT_THE_NODE = ("KernelInfo_GetLogger", "KernelInfoGetAllocator")


class OpCallback(Enum):
    """The functions of a kernel that a trial may call."""

    CONSTRUCTOR = "constructor"
    SHAPE_FUNCTION = "shape function"

    def is_in(self, kernel: Kernel) -> bool:
        names = (
            {"CreateKernel", "CreateKernelV2"} if self is OpCallback.CONSTRUCTOR else {"InferOutputShapeFn"}
        )
        return not names.isdisjoint(kernel.callbacks or ())


class TrialOutcome(Enum):
    OK = auto()
    NO_KERNEL = auto()  # The constructor made none, yet reported nothing.
    REFUSED = auto()  # It returned a status.
    THREW = auto()
    CRASHED = auto()
    HUNG = auto()


class Confinement(Enum):
    """How a trial is kept from doing harm. All trials of one process have the same."""

    FULL = auto()  # for a generated node: it is confined, in an empty folder
    IN_PLACE = auto()  # It is confined, and a relative path in the user's values means what it does to ORT.
    NONE = auto()  # for the user's own node


# Probing a library

# An attribute's type, like "ints", and a `Value` of that type. The type tells 1 from 1.0, and says what an
# empty list is a list of.
TypedValue = tuple[str, Any]
TypedAttributes = dict[str, TypedValue]
Examples = dict[KernelId, list[dict[str, Value]]]  # the attributes of the user's nodes


def plain_value(typed: TypedValue) -> Value:
    """Drop the type, and write each float with the fewest digits that are the same in 32 bits."""
    kind, value = typed
    if kind == "floats":
        return tuple(map(short_float, value))
    result: Value = short_float(value) if kind == "float" else value
    return result


def written_size(values: Mapping[K, TypedValue]) -> int:
    """Estimate how many characters it takes to write the values out, with the tensors' data."""
    tensors = [astuple(value) for _, value in values.values() if isinstance(value, Tensor)]
    return len(repr(values)) + sum(len(repr(tensor)) for tensor in tensors)


@dataclass(frozen=True)
class Caps:
    """The time and the memory that the caller allows each trial."""

    seconds: float | None = None  # None: the usual limit
    memory: int = limits.TRIAL_MEMORY


@dataclass(frozen=True)
class FoundAttribute:
    """What one constructor or shape function shows of an attribute. An op's `Attribute` sums these up."""

    kinds: tuple[str, ...]  # the types that it was asked for with
    required: bool | None = None
    default: TypedValue | None = None
    accepted: tuple[str, ...] = ()
    when_absent: Literal["crash", "uninitialised", "refused"] | None = None
    # The fewest values with which the code succeeds and asks for it, with its own if that is needed. None if
    # there were none, or if that took other inputs than the usual ones.
    context: TypedAttributes | None = None
    from_environment: tuple[str, ...] = ()  # the variables that its default comes from


@dataclass(frozen=True)
class SearchResult:
    """What the search found in one constructor or shape function."""

    attributes: dict[str, FoundAttribute]
    obstacle: str | None  # why there may be more attributes, as words that follow "the constructor"
    example: TypedAttributes | None  # values with which it succeeds
    constants: tuple[int, ...]  # the inputs that it asked for as constants
    blocked: Blocked | None  # the first call that confinement refused
    private: frozenset[TypedValue]  # the user's, among the values in `example` and in the contexts
    secrets: tuple[str, ...]  # the texts by which a message may quote a value of the user's


KernelResult = dict[OpCallback, SearchResult]  # for the functions that the kernel has


@dataclass(frozen=True)
class ProbeResult:
    """What probing adds to a library. Its texts may still hold addresses, dates and paths."""

    kernels: dict[KernelId, KernelResult]
    minimum_runtime: MinimumRuntime | None
    second_registration: SecondRegistration | None


@dataclass(eq=False, repr=False)
class ProbeLibrary(SearchRequest[ProbeResult]):
    """Find the attributes, the oldest ONNX Runtime that works, and what a second registration does."""

    examples: Examples
    caps: Caps
    kernels: Collection[KernelId]  # those to search


# Trying a node of a model


@dataclass(frozen=True)
class NodeNames:
    node: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class InnerOp:
    """A built-in op that a constructor asked CreateOp for."""

    key: str
    domain: str
    name: str
    version: int
    types: dict[str, int]  # by type variable, in the numbers of the C enum
    attributes: list[str]


@dataclass(frozen=True)
class NodeResult:
    """How a constructor or a shape function fared on one node, and what it asked."""

    outcome: TrialOutcome
    message: str
    asks: Asks
    # What a shape function set. An output that it left alone is None, and an undefined type is None too.
    output_types: list[TensorType | None]
    blind_spot: str | None  # why it might ask for more than was seen, as words that follow "it"
    was_unanswered: bool  # It called a function that we do not implement.
    calls: dict[str, int]  # the API functions that it called, each with the release that brought it
    inner_ops: list[InnerOp]
    size_was_refused: bool  # by SetDimensions
    output_was_missing: bool  # for SetOutputTypeShape
    blocked: Blocked | None  # If so, the outcome is a refusal, and the message says why.

    @property
    def looked(self) -> bool:
        """Whether it asked about the node. If not, no other node can change the outcome."""
        return any(
            call.startswith(("KernelInfo", "ShapeInferContext_Get"))
            for call in self.calls
            if call not in _NOT_ABOUT_THE_NODE
        )

    @property
    def read_names(self) -> bool:
        """Whether it asked for the name of the node, an input or an output."""
        return any(call.startswith("KernelInfo_Get") and call.endswith("Name") for call in self.calls)


@dataclass(eq=False, repr=False)
class TryNode(SearchRequest[NodeResult | None]):
    """Call a constructor or a shape function on one node. Returns None if the kernel lacks that function."""

    kernel: KernelId
    function: OpCallback
    attributes: Mapping[str, Value]
    inputs: Sequence[TensorType | None] | None  # None: generated ones
    outputs: Sequence[TensorType | None] | None
    constants: Mapping[int, Tensor]
    names: NodeNames | None
    quirks: ApiQuirks  # of the release whose answers the code gets
    missing_ops: tuple[str, ...]  # the `key` of each inner op that CreateOp is to refuse
    is_filled: bool  # New memory holds a pattern, in place of zeros.
    confinement: Confinement


# Replaying a contract's nodes. These trials have generated inputs, and each has a process of its own.


@dataclass(frozen=True)
class Replayed:
    """How the code fared on a replayed node."""

    # None: it ran out of time or memory, or was blocked. That says nothing about the node.
    outcome: TrialOutcome | None
    message: str
    asks: Asks
    calls: tuple[str, ...]  # the API functions that it called
    has_blind_spot: bool  # It might ask for more than was seen.
    compared: tuple[str, ...] = ()  # the texts that it compared the watched one with
    lookups: tuple[str, ...] = ()  # the environment variables and files that it looked at, in words
    blocked: Blocked | None = None

    @property
    def ok(self) -> bool:
        return self.outcome is TrialOutcome.OK

    @property
    def failed(self) -> bool:
        return self.outcome not in (None, TrialOutcome.OK)


@dataclass(eq=False, repr=False)
class ReplayNode(SearchRequest[Replayed | None]):
    """Call a function on a node with these attributes. Returns None if the kernel lacks that function."""

    kernel: KernelId
    function: OpCallback
    attributes: Mapping[str, Value]
    watched: bytes = b""  # Note what these bytes are compared with.


@dataclass(eq=False, repr=False)
class CompareNodes(SearchRequest[bool | None]):
    """See whether two nodes leave the kernel in different states. Returns None if one of them fails."""

    kernel: KernelId
    function: OpCallback
    one: Mapping[str, Value]
    other: Mapping[str, Value]
    ignores_flags: bool  # such as that of a std::optional
