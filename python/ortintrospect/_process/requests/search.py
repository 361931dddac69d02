"""Calling a registered library's constructors and shape functions, and what that shows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from ortintrospect import limits
from ortintrospect._process.requests.base import SearchRequest
from ortintrospect._process.requests.library import KernelId
from ortintrospect._semantics import ApiQuirks
from ortintrospect._util import Blocked, Source, decode, elements
from ortintrospect.library import MinimumRuntime, SecondRegistration
from ortintrospect.schema import Kernel
from ortintrospect.values import Tensor, TensorType, Value, short_float

Given = tuple[str, Any]  # an attribute's type, like "ints", and a value of that type
TypedValue = Given
TypedAttributes = dict[str, TypedValue]
Attributes = dict[str, Any]
Examples = dict[KernelId, list[dict[str, Value]]]
Asks = dict[str, tuple[str, ...]]  # each attribute that was asked for, with the types, in order

_NO_QUIRKS = ApiQuirks()
_OF_THE_HOST = ("KernelInfo_GetLogger", "KernelInfoGetAllocator")


class RawTensor(NamedTuple):
    element: int
    dims: Sequence[int]
    data: bytes
    strings: Sequence[bytes] = ()


def plain_value(typed: TypedValue) -> Value:
    """Drop the type, and write each float with the fewest digits that are the same in 32 bits."""
    kind, value = typed
    if kind == "tensor":
        element, shape, data, strings = value
        return Tensor(elements.C_NAMES[element], tuple(shape), data, tuple(map(decode, strings)))
    if kind == "floats":
        return tuple(map(short_float, value))
    result: Value = short_float(value) if kind == "float" else value
    return result


def written_size(values: Mapping[Any, TypedValue]) -> int:
    return len(repr(values))


class RawType(NamedTuple):
    element: int
    dims: Sequence[int] | None  # None: unknown rank
    symbols: Sequence[bytes] = ()


class TrialNode(NamedTuple):
    """The node that foreign code is shown. An input or output is None if it is left out."""

    domain: bytes
    op_type: bytes
    since_version: int
    attributes: Sequence[tuple[bytes, int, RawTensor]]  # name, OrtOpAttrType and value
    inputs: Sequence[RawType | None]
    outputs: Sequence[RawType | None]
    constants: Mapping[int, RawTensor]
    name: bytes = b"node"
    input_names: Sequence[bytes] = ()  # made up where they are missing
    output_names: Sequence[bytes] = ()
    withheld: bytes = b""  # This number is written to the out-parameter, and yet said to be absent.


class OpCallback(Enum):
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


Snapshot = dict[int, bytes | str]  # csrc/snapshot.h says what it holds


class RawTrial(NamedTuple):
    outcome: TrialOutcome
    message: str
    journal: bytes
    snapshot: Snapshot
    outputs: list[RawType | None]  # of a shape function


@dataclass(frozen=True)
class Caps:
    """What the caller allows a trial."""

    seconds: float | None = None  # None: the usual limit
    memory: int = limits.TRIAL_MEMORY


class Confinement(Enum):
    """How a trial is kept from doing harm. All trials of one process have the same."""

    FULL = auto()  # for a node that we made up: it is confined, in an empty folder
    IN_PLACE = auto()  # It is confined, and a relative path in the user's values means what it does to ORT.
    NONE = auto()  # for the user's own node


@dataclass(frozen=True)
class RunTrial(SearchRequest[RawTrial]):
    kernel: KernelId
    function: OpCallback
    node: TrialNode
    fill: int = 0  # the byte in uninitialised memory
    snapshot: bool = False
    clues: bool = False
    watched: bytes = b""  # Note what these bytes are compared with.
    memory: int | None = limits.TRIAL_MEMORY  # None: neither memory nor the size of files is capped
    confinement: Confinement = Confinement.FULL
    manner: ApiQuirks = _NO_QUIRKS
    missing_ops: tuple[str, ...] = ()  # The `key` of each inner op that CreateOp is to refuse.
    in_new_thread: bool = False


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
class NodeNames:
    node: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class NodeResult:
    outcome: TrialOutcome
    message: str
    asks: Asks
    outputs: list[RawType | None]
    blind_spot: str | None  # why it might ask for more than was seen, as words that follow "it"
    was_unanswered: bool  # It called a function that we do not implement.
    calls: dict[str, int]  # the API functions that it called, each with the release that brought it
    inner_ops: list[InnerOp]
    size_was_refused: bool  # by SetDimensions
    output_was_missing: bool  # for SetOutputTypeShape
    blocked: Blocked | None  # If so, the outcome is a refusal, and the message says why.
    output_types: list[TensorType | None]

    @property
    def looked(self) -> bool:
        """Whether it asked about the node. If not, no other node can change the outcome."""
        return any(
            call.startswith(("KernelInfo", "ShapeInferContext_Get"))
            for call in self.calls
            if call not in _OF_THE_HOST
        )

    @property
    def read_names(self) -> bool:
        return any(call.startswith("KernelInfo_Get") and call.endswith("Name") for call in self.calls)


@dataclass(frozen=True)
class TryNode(SearchRequest[NodeResult | None]):
    """One trial with a real node. Types that are None are made up. The result is None without such code."""

    kernel: KernelId
    function: OpCallback
    attributes: Mapping[str, Value]
    inputs: Sequence[TensorType | None] | None
    outputs: Sequence[TensorType | None] | None
    constants: Mapping[int, Tensor]
    names: NodeNames | None
    manner: ApiQuirks
    missing_ops: tuple[str, ...]
    is_filled: bool  # New memory holds a pattern, in place of zeros.
    confinement: Confinement


class FoundAttribute(NamedTuple):
    kinds: tuple[str, ...]
    required: bool | None = None
    default: Given | None = None
    accepted: tuple[str, ...] = ()
    when_absent: Literal["crash", "uninitialised", "refused"] | None = None
    # The least values that succeed and have it asked for, with its own if it is needed. None if there were
    # none, or if that took other inputs than the usual ones.
    context: Attributes | None = None
    from_environment: tuple[str, ...] = ()  # the variables that its default comes from


class ApiCallSample(NamedTuple):
    """A trial that calls an API function."""

    since: int  # the release that brought the function
    trial: RunTrial


class Proof(NamedTuple):
    """Defaults that were found on one node, to be confirmed in another process."""

    node: TrialNode  # which has none of them
    # Each with the bytes of the kernel that tell any value from absence, like the flag of a std::optional.
    defaults: dict[str, tuple[Given, set[tuple[int, int]]]]


class SearchResult(NamedTuple):
    """Of one constructor or shape function."""

    attributes: dict[str, FoundAttribute]
    obstacle: str | None  # words that follow "the constructor". None: the list is complete
    example: Attributes | None
    constants: tuple[int, ...]
    calls: dict[str, ApiCallSample]
    proofs: Sequence[Proof] = ()
    obstacle_node: TrialNode | None = None  # the node on which it said what `obstacle` quotes
    blocked: Blocked | None = None  # the first call that confinement refused
    variables: tuple[str, ...] = ()  # of the environment, that it read
    reads_files: bool = False  # that its node does not name
    private: frozenset[Given] = frozenset()  # of the values in `example` and in the contexts, the user's
    secrets: tuple[str, ...] = ()  # the texts by which a message may quote a value of the user's


KernelResult = dict[OpCallback, SearchResult]  # for the functions that the kernel has


@dataclass(frozen=True)
class SearchKernel(SearchRequest[KernelResult | None]):
    """Search with every trial in this process. The result is None if the trials need one of their own."""

    kernel: KernelId
    examples: list[Attributes]
    caps: Caps = Caps()


@dataclass(frozen=True)
class SearchBatch(SearchRequest[dict[KernelId, KernelResult]]):
    groups: list[list[KernelId]]
    examples: dict[KernelId, list[Attributes]]
    caps: Caps


@dataclass(frozen=True)
class ConfirmElsewhere(SearchRequest[dict[KernelId, KernelResult]]):
    """For a process that has not loaded the library. Gives the results less what varies between machines."""

    source: Source
    results: dict[KernelId, KernelResult]
    caps: Caps


@dataclass(frozen=True)
class LoadElsewhere(SearchRequest[None]):
    """Load and register the library, posing as a machine with this many processors."""

    source: Source
    timeout: float
    processors: int
    is_prepared: bool  # The imports and the stubs are there already.


@dataclass(frozen=True)
class ConfirmKernels(SearchRequest[tuple[dict[KernelId, KernelResult], bool] | None]):
    """After `LoadElsewhere`. Also gives whether the library has counted the processors.

    Unless `is_isolated`, the trials run in this process, and the result is None if they need a child.
    """

    results: dict[KernelId, KernelResult]
    caps: Caps
    is_isolated: bool


class Suspect(NamedTuple):
    """An attribute whose absence may stand for a value from the environment."""

    kernel: KernelId
    function: OpCallback
    name: str
    node: TrialNode  # which has it read, and lacks it
    value: Given  # its default or, if none is known, a marker
    flags: set[tuple[int, int]] | None  # as in a `Proof`. None: `value` is a marker


# By kernel, function and attribute: the variables that a default follows. None are named for a file.
Followers = dict[tuple[KernelId, OpCallback, str], tuple[str, ...]]


@dataclass(frozen=True)
class FindFollowers(SearchRequest[Followers]):
    """For a process that has not loaded the library."""

    source: Source
    suspects: list[list[Suspect]]
    read_at_load: list[str]  # variables
    read_in_trials: list[str]
    reads_files: bool
    load_seconds: float  # in the environment as it is
    caps: Caps


@dataclass(frozen=True)
class LoadChanged(SearchRequest[None]):
    """Load and register the library in a changed environment."""

    source: Source
    variables: Mapping[str, str | None]  # None: it is not set
    at_load: bool  # False: they change once it has loaded
    hides_files: bool


@dataclass(frozen=True)
class TrySuspects(SearchRequest[list[bool | None]]):
    """After `LoadChanged`: whether each follows the change."""

    suspects: list[Suspect]
    caps: Caps


class Pose(NamedTuple):
    """How a library fares when we claim to be one release."""

    problem: str | None
    kernels: int = 0
    fails_to_register: bool = False


@dataclass(frozen=True)
class PoseAsRelease(SearchRequest[Pose]):
    source: Source
    release: int
    patch: int
    expects_ops: bool
    samples: list[ApiCallSample]


class MinimumRelease(NamedTuple):
    release: int
    reason: str  # why the one before fails
    all_ops_from: int | None
    patch: int = 0


@dataclass(frozen=True)
class FindMinimumRelease(SearchRequest[MinimumRelease | None]):
    """For a process that has not loaded the library."""

    source: Source
    asked_api: int
    needed_release: int
    asks_for_release: bool
    kernels: int
    samples: list[ApiCallSample]


class RegisterAgain(SearchRequest[SecondRegistration]):
    """Call the entry point a second time."""


@dataclass(frozen=True)
class ProbeResult:
    kernels: dict[KernelId, KernelResult]
    minimum_runtime: MinimumRuntime | None
    second_registration: SecondRegistration | None


@dataclass(frozen=True)
class ProbeLibrary(SearchRequest[ProbeResult]):
    examples: Examples
    caps: Caps
    only: Collection[str] | None  # the names of the ops to search, if not all


@dataclass(frozen=True)
class Replayed:
    # None: it ran out of time or memory, or was blocked. That says nothing about the node.
    outcome: TrialOutcome | None
    message: str
    asks: Asks
    calls: tuple[str, ...]  # the API functions that it called
    has_blind_spot: bool  # It might ask for more than was seen.
    compared: tuple[str, ...] = ()  # the texts that it compared the watched one with
    lookups: tuple[str, ...] = ()  # the environment variables and files that it looked at, in words
    blocked: Blocked | None = None

    def _replace(self, **changes: Any) -> "Replayed":  # OLD
        return replace(self, **changes)  # OLD

    @property
    def ok(self) -> bool:
        return self.outcome is TrialOutcome.OK

    @property
    def failed(self) -> bool:
        return self.outcome not in (None, TrialOutcome.OK)


@dataclass(frozen=True)
class ReplayNode(SearchRequest[Replayed | None]):
    """The result is None if the kernel has no such function."""

    kernel: KernelId
    function: OpCallback
    attributes: Mapping[str, Value]
    watched: bytes = b""


@dataclass(frozen=True)
class CompareNodes(SearchRequest[bool | None]):
    """Whether two nodes leave different snapshots, beyond noise. None if one of them fails."""

    kernel: KernelId
    function: OpCallback
    one: Mapping[str, Value]
    other: Mapping[str, Value]
    ignores_flags: bool  # such as that of a std::optional
