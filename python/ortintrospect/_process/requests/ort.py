"""Requests to real ONNX Runtime. A `Source` here is a file on disk, never a wheel's member."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ortintrospect._process.requests.base import Ending, OrtRequest, R
from ortintrospect._semantics import ApiUse, Providers
from ortintrospect._util import Permissions, Source
from ortintrospect.schema import Op

Level = Literal["disabled", "basic", "extended", "layout", "all"]
# The values of ORT's GraphOptimizationLevel.
LEVELS: dict[Level, int] = {"disabled": 0, "basic": 1, "extended": 2, "layout": 3, "all": 99}


class Overrun(NamedTuple):
    """The bytes just past a tensor, or around one of the library's heap blocks, were written to."""

    size: int  # of the tensor, in bytes
    input: str | None = None
    output: int | None = None
    is_scratch: bool = False  # It is known to be neither.
    is_heap: bool = False
    by_constructor: bool = False


class Damage(NamedTuple):
    """What a watched run did to memory that it must leave alone."""

    changed: tuple[str, ...] = ()  # inputs
    overruns: tuple[Overrun, ...] = ()
    keeps_all_memory: bool = False  # that our cap had left

    def joined_with(self, other: "Damage") -> "Damage":
        return self._replace(changed=self.changed + other.changed, overruns=self.overruns + other.overruns)


@dataclass(frozen=True)
class Refusal:
    """ONNX Runtime raised an error."""

    message: str  # ORT's own
    damage: Damage | None = None  # of a watched run


@dataclass(frozen=True)
class Build:
    """What the installed ONNX Runtime has."""

    version: str
    providers: list[str]
    provider_names: list[str]  # of any build of this release
    op_names: set[tuple[str, str]]  # the domain and name of each built-in op
    takes_plugins: bool  # Its Python API can register a plugin execution provider.


@dataclass(frozen=True)
class Device:
    """What a plugin execution provider can run on."""

    provider: str
    kind: str  # CPU, GPU or NPU
    vendor: str

    def __str__(self) -> str:
        return f"{self.provider} on {' '.join(filter(None, (self.vendor, self.kind)))}"


@dataclass(eq=False, repr=False)
class StartRuntime(OrtRequest[Build]):
    """Import ONNX Runtime, after `imports`. It comes before any other request."""

    imports: tuple[str, ...]
    timeout: float
    will_fence: bool


@dataclass(eq=False, repr=False)
class InChild(OrtRequest[tuple[R | Ending, str, ApiUse]]):
    """Serve `request` in a child, so that a crash spares the worker.

    Also returns what the child printed, and how its libraries have used the API since it started.
    Raises `BlockedError`, and ends the child, if that is confined and a call of it was refused.
    """

    request: OrtRequest[R]
    fresh: bool  # False: in the child that an earlier request kept
    keep: bool
    timeout: float


class RunRequest(OrtRequest[R]):
    """A request for a watched run. They are in `requests.run`, because they need numpy."""


@dataclass(eq=False, repr=False)
class ListOps(OrtRequest[tuple[Op, ...] | Refusal]):
    """List every version of every built-in op, by domain, name and version."""

    with_kernels: bool


@dataclass(eq=False, repr=False)
class KeepLoaded(OrtRequest[bool]):
    """Load the library and never close it. Returns whether it suits a fork: no thread, and no open file."""

    source: Source


@dataclass(eq=False, repr=False)
class AddRegistration(OrtRequest[Refusal | None]):
    """Register the library on new session options, and keep those."""

    source: Source


@dataclass(eq=False, repr=False)
class LoadWithRegistrations(OrtRequest[Refusal | None]):
    """Make and release a session from each of the kept options."""

    model: bytes
    provider: str
    plugins: Sequence[Source]  # that may supply the provider
    permissions: Permissions | None  # as in `SessionSpec`


class ReleaseRegistrations(OrtRequest[None]):
    """Release the kept options. ORT then closes the library, and its destructors run."""


@dataclass(eq=False, repr=False)
class ListDevices(OrtRequest[list[Device] | Refusal]):
    """Register a plugin execution provider, and return the devices that it finds."""

    source: Source


class UnregisterPlugins(OrtRequest[Refusal | None]):
    """Unregister all plugin execution providers. ORT then releases their factories, and closes them."""


@dataclass(frozen=True)
class SessionSpec:
    """What a session is made from."""

    model: str | bytes
    providers: Providers
    sources: Sequence[Source] = ()  # op libraries, and the plugins that `providers` may name
    is_ort_format: bool = False
    # For made-up values: the process is confined so, once the libraries have loaded. Only a child may be.
    permissions: Permissions | None = None
    is_for_one_kernel: bool = False  # That is the first provider's, so no other may stand in for it.


class SessionFacts(NamedTuple):
    """What a session says of itself."""

    providers: list[str]  # those that started
    output_shapes: dict[str, list[int | str | None]]


@dataclass(eq=False, repr=False)
class LoadModel(OrtRequest[SessionFacts | Refusal]):
    """Make a session and release it."""

    session: SessionSpec
    level: Level = "all"


@dataclass(eq=False, repr=False)
class RunModel(OrtRequest[list[object] | Refusal]):
    """Make a session and run it once. Returns the outputs."""

    session: SessionSpec
    feeds: Mapping[str, object]
    options: Mapping[str, object]  # attributes of SessionOptions; a key with a dot is a config entry


@dataclass(eq=False, repr=False)
class KeepSession(OrtRequest[Refusal | None]):
    """Make a session for `RunKept`, unless one is kept under this key. The least recently used may go."""

    key: bytes
    session: SessionSpec
    options: Mapping[str, object]  # as for `RunModel`


@dataclass(eq=False, repr=False)
class RunKept(OrtRequest[list[object] | Refusal | None]):
    """Run a kept session. Returns the outputs, or None if no such session is kept.

    In place of a large array, both sides may send its place in a `SharedFile`.
    """

    key: bytes
    feeds: Mapping[str, object]
    inputs_file: str
    results_file: str


# Where nodes are placed

NodeKey = tuple[str, str]  # a node's name and op type
Assignment = tuple[NodeKey, str]  # and its provider


@dataclass(eq=False, repr=False)
class StartProvider(OrtRequest[Refusal | None]):
    """See whether an execution provider starts with these options."""

    name: str
    options: dict[str, str]
    sources: Sequence[Source]  # the plugins that may give it, or an op library that may load what it needs


class ProviderFiles(NamedTuple):
    """The libraries that a provider's own library needs, as the worker finds them."""

    needed: list[str]  # directly
    missing: list[str]  # directly or not, but for the driver
    elsewhere: list[str]  # the paths of the missing ones in any version, in the usual folders
    requirements: list[str]  # of the wheel, with those of its extras
    site_packages: str  # the folder in which ONNX Runtime is installed
    can_preload: bool  # It has `preload_dlls`.
    driver_version: int | None  # the newest CUDA that NVIDIA's driver supports, like 12040


@dataclass(eq=False, repr=False)
class FindProviderFiles(OrtRequest[ProviderFiles | None]):
    """Look for a provider's libraries. Returns None if it has no library of its own."""

    name: str


@dataclass(frozen=True)
class Claim:
    """What a provider took in one piece: a node, or the nodes that it compiles into one."""

    provider: str
    nodes: list[NodeKey]


@dataclass(frozen=True)
class PlacementRecords:
    """What ORT reports about the placement in one session. No field is complete on its own."""

    started: list[str]
    counts: dict[str, int]  # of the nodes that run; a compiled partition is one
    logged: list[Assignment]  # the same nodes, but none if one provider has all
    claims: list[Claim]  # from 1.24; they are made after the basic optimisations, and before the others
    without_kernel: set[str]  # the names of the nodes for which a provider logs that it has none
    faster_on_cpu: set[str]  # and of those that it could run, but leaves for the sake of speed
    devices: dict[str, str]  # for each provider that logs which one it has chosen
    saved: str | None  # the path of the optimised model, without its weights, while the worker lives


@dataclass(eq=False, repr=False)
class WatchPlacement(OrtRequest[PlacementRecords | Refusal]):
    """Make a session, and record which provider gets each node."""

    session: SessionSpec  # with the model's path
    names: Sequence[str] | None  # for the nodes, if their own do not tell them apart
    level: Level
    save: bool  # ORT then refuses a session that has a compiled partition.
