"""Asking real ONNX Runtime. A `Source` here is a file on disk, never a wheel's member."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ortintrospect._process.requests.base import OrtRequest, R
from ortintrospect._semantics import Providers
from ortintrospect._util import Permissions, Source
from ortintrospect.schema import Op


class Refusal(NamedTuple):
    message: str  # ORT's own


class Build(NamedTuple):
    version: str
    providers: list[str]
    provider_names: list[str]  # of any build of this release
    op_names: set[tuple[str, str]]  # the domain and name of each built-in op
    takes_plugins: bool  # Its Python API can register a plugin execution provider.


class Device(NamedTuple):
    """What a plugin execution provider can run on."""

    provider: str
    kind: str  # CPU, GPU or NPU
    vendor: str

    def __str__(self) -> str:
        return f"{self.provider} on {' '.join(filter(None, (self.vendor, self.kind)))}"


class StartRuntime(OrtRequest[Build]):
    """Import ONNX Runtime, after `imports`. It comes before any other request."""

    imports: tuple[str, ...]
    timeout: float
    will_fence: bool


class RunRequest(OrtRequest[R]):
    """Served by `_worker.ort.harness`. `_protocol.run` has them, for they need numpy."""


class ListOps(OrtRequest[tuple[Op, ...] | Refusal]):
    """Every version of every built-in op, by domain, name and version."""

    with_kernels: bool


class KeepLoaded(OrtRequest[bool]):
    """Load the library for good. True if it has no thread or open file, and so works in a fork."""

    source: Source


class AddRegistration(OrtRequest[Refusal | None]):
    """Register the library on new session options, and keep those."""

    source: Source


class LoadWithRegistrations(OrtRequest[Refusal | None]):
    """Make and release a session from each of the kept options."""

    model: bytes
    provider: str
    plugins: Sequence[Source]  # that may supply the provider
    permissions: Permissions | None  # as in `Session`


class ReleaseRegistrations(OrtRequest[None]):
    """ORT then closes the library, and its destructors run."""


class ListDevices(OrtRequest[list[Device] | Refusal]):
    """Register a plugin execution provider, and give the devices that it finds."""

    source: Source


class UnregisterPlugins(OrtRequest[Refusal | None]):
    """ORT then releases their factories, and closes them."""


class Session(NamedTuple):
    """What a session is made from."""

    model: str | bytes
    providers: Providers
    sources: Sequence[Source] = ()  # op libraries, and the plugins that `providers` may name
    is_ort_format: bool = False
    # For made-up values: the process is confined so, once the libraries have loaded. Only a child may be.
    permissions: Permissions | None = None


class LoadModel(OrtRequest[list[str] | Refusal]):
    """Gives the providers that started."""

    session: Session


class RunModel(OrtRequest[list[object] | Refusal]):
    session: Session
    feeds: Mapping[str, object]
    options: Mapping[str, object]  # attributes of SessionOptions; a key with a dot is a config entry


class KeepSession(OrtRequest[Refusal | None]):
    """Make a session for `RunKept`, unless one is kept under this key. The least recently used may go."""

    key: bytes
    session: Session
    options: Mapping[str, object]  # as for `RunModel`


class RunKept(OrtRequest[list[object] | Refusal | None]):
    """None: no such session is kept. In place of a large array, both sides may send its place in a file."""

    key: bytes
    feeds: Mapping[str, object]
    inputs_file: str
    results_file: str
