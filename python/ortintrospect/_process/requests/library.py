"""Loading a library and registering its ops."""

from typing import Literal, NamedTuple

from ortintrospect._process.requests.base import Request
from ortintrospect._util import Source


class KernelId(NamedTuple):
    """Names a kernel in every process that has registered the library."""

    domain: str
    name: str
    overload: int  # its place among the op's kernels


class Parameters(NamedTuple):
    """A kernel's inputs or outputs, in the numbers of ORT's C enums."""

    types: list[int]
    characteristics: list[int]
    variadic: tuple[int, bool] | None  # minimum arity and homogeneity


class RegisteredKernel(NamedTuple):
    """What an `OrtCustomOp` says about itself. None: its callback is null, or returns null."""

    provider: str | None
    version: int
    inputs: Parameters
    outputs: Parameters
    input_memory: list[int]
    start_version: int | None
    end_version: int | None
    may_inplace: tuple[tuple[int, int], ...]
    aliases: tuple[tuple[int, int], ...]
    callbacks: tuple[str, ...]
    domain_index: int


class OpFault(NamedTuple):
    kind: Literal["null-op", "null-callback", "null-name", "dangling", "absurd", "exception"]
    op: str | None
    message: str  # without the op's name

    def __str__(self) -> str:
        return f"{self.op}: {self.message}" if self.op else self.message


class RegisteredFactory(NamedTuple):
    """The fields of a `Factory`."""

    name: str | None
    vendor: str | None
    version: str | None
    api_version: int
    domains: tuple[str, ...]
    missing: tuple[str, ...]


class PythonOp(NamedTuple):
    """What the function behind an op says about itself."""

    parameters: tuple[str, ...]
    doc: str


class Registration(NamedTuple):
    """What one call of the entry point left."""

    entry: str
    kernels: dict[KernelId, RegisteredKernel]
    faults: list[OpFault]
    domains: list[tuple[str, int, int]]  # the fields of each `DomainObject`
    factories: list[RegisteredFactory]
    dependencies: list[str]
    stubbed: tuple[str, ...]
    api_versions: list[int]
    asks_for_release: bool  # It called GetVersionString.
    calls: dict[str, int]  # each API function, with the release that brought it
    unanswered: list[str]
    twins: dict[KernelId, KernelId]  # for an `OrtCustomOp` that was added before, the kernel that it was then
    unlinked: list[str]  # the files that need OrtGetApiBase, which only we supply
    python_ops: dict[str, PythonOp]  # by name


class PrepareProcess(Request[tuple[str, ...]]):
    """All that comes before dlopen: the imports, and the stubs. Gives the names of those."""

    source: Source
    timeout: float


class RegisterLibrary(Request[Registration]):
    source: Source
    timeout: float
    will_probe: bool
