"""Loading a library and registering its ops."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ortintrospect._process.requests.base import Request
from ortintrospect._util import Source
from ortintrospect.library import Fault, Library
from ortintrospect.schema import Kernel


class KernelId(NamedTuple):
    """Names a kernel in every process that has registered the library."""

    domain: str
    name: str
    overload: int  # its place among the op's kernels


@dataclass(frozen=True)
class Registration:
    """What one call of a library's entry point registered."""

    library: Library  # not probed, and with the request's source
    faults: tuple[Fault, ...]  # for the ops and domains that could not be read
    twins: dict[KernelId, KernelId]  # for an `OrtCustomOp` that was added before, the kernel that it was then

    @cached_property
    def kernels(self) -> dict[KernelId, Kernel]:
        return {
            KernelId(op.domain, op.name, index): kernel
            for op in self.library.ops
            for index, kernel in enumerate(op.kernels)
        }


@dataclass(eq=False, repr=False)
class PrepareProcess(Request[tuple[str, ...]]):
    """Do all that comes before dlopen: import the user's modules and load stubs. Returns the stubs' names."""

    source: Source
    timeout: float


@dataclass(eq=False, repr=False)
class RegisterLibrary(Request[Registration]):
    """Load the library and call its entry point. The worker then serves requests about its kernels."""

    source: Source
    timeout: float
    will_probe: bool  # `ProbeLibrary` follows.
