"""What a scan learnt about one library."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ortintrospect._util import (
    Error,
    FrozenMap,
    Source,
    StrPath,
    UnknownOpError,
    count,
    did_you_mean,
    near,
    printable,
    some,
)
from ortintrospect.schema import LOCAL, SPARSE, Op, are_twins


@dataclass(frozen=True)
class DomainObject:
    """One `OrtCustomOpDomain` that the library made. Several may share a name."""

    name: str
    kernels: int
    times_added: int  # to the session options; ORT sees the ops only when this is 1


@dataclass(frozen=True)
class Factory:
    """A factory of a plugin execution provider."""

    name: str | None
    vendor: str | None
    version: str | None
    api_version: int
    domains: tuple[str, ...] = ()
    # What ORT calls without a check: callbacks that are null, and ReleaseEpFactory if it is not exported.
    missing: tuple[str, ...] = field(default=(), compare=False, metadata=SPARSE)


@dataclass(frozen=True)
class MinimumRuntime:
    """The oldest release of ONNX Runtime, like `1.17`, that the library may work with.

    A scan sees registration and the constructors. What a kernel needs while it computes is not covered.
    """

    release: str
    reason: str  # why the release before it cannot
    all_ops_from: str | None = field(default=None, metadata=SPARSE)  # set if older ones get fewer ops
    # Set if `release` is the oldest that was measured, and older ones from this on may work too.
    lower_bound: str | None = field(default=None, metadata=SPARSE)


@dataclass(frozen=True)
class SecondRegistration:
    """What happened when the entry point was called again in the same process.

    `fewer` and `more` compare its kernels with the first call's; `invalidates` means that it released
    what the first call had registered.
    """

    outcome: Literal["same", "failed", "fewer", "more", "invalidates"]
    detail: str = field(default="", metadata=SPARSE)


@dataclass(frozen=True)
class Package:
    """A Python distribution, by the name that pip knows."""

    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Demands:
    """What a binary needs of the machine that loads it. Its dependencies may need more."""

    system: str  # like "Linux" or "Windows", or the file's format if it does not say
    architecture: str
    floors: FrozenMap[str] = field(default_factory=FrozenMap)  # the oldest versions, like {"GLIBC": "2.29"}
    instruction_sets: tuple[str, ...] | None = None  # from AVX on, that it uses without asking. None: unknown
    asks_processor: bool = field(default=False, metadata=SPARSE)  # It has such code, and may choose it.
    cuda_cubins: tuple[str, ...] = field(default=(), metadata=SPARSE)  # architectures, like "90a" for sm_90a
    cuda_ptx: tuple[str, ...] = field(default=(), metadata=SPARSE)


@dataclass(frozen=True)
class Fault:
    """Why a registered op or domain cannot be read."""

    kind: Literal["null-op", "null-callback", "null-name", "dangling", "absurd", "exception"]
    op: str | None  # its qualified name, where that could be read
    message: str


@dataclass(frozen=True, repr=False)
class Library:
    """A scanned library. Index it by `domain::Name`, or by `Name` where that is unambiguous."""

    name: str
    ops: tuple[Op, ...]
    entry: str | None = None
    api_versions: tuple[int, ...] = ()  # asked of GetApi
    api_calls: tuple[str, ...] = ()  # made while loading and registering
    unanswered_calls: tuple[str, ...] = field(default=(), metadata=SPARSE)  # of those, the ones we refused
    dependencies: tuple[str, ...] = ()
    domain_objects: tuple[DomainObject, ...] = ()
    factories: tuple[Factory, ...] = field(default=(), metadata=SPARSE)
    stubbed: tuple[str, ...] = field(default=(), metadata=SPARSE)  # dependencies that stubs replaced
    probed: bool = False  # the next two, and the ops' attributes, come from probing
    minimum_runtime: MinimumRuntime | None = None
    second_registration: SecondRegistration | None = None
    source: Source | None = field(default=None, compare=False, metadata=LOCAL)  # None: from a manifest
    output: str = field(default="", compare=False, metadata=LOCAL)  # the end of what it printed
    not_run: tuple[str, ...] = field(default=(), compare=False, metadata=LOCAL)  # with `run`: which, and why
    package: Package | None = field(default=None, compare=False, metadata=SPARSE)  # that holds the file
    # The files that use OrtGetApiBase and link nothing that defines it.
    unlinked: tuple[str, ...] = field(default=(), metadata=SPARSE)
    title: str = field(default="", metadata=SPARSE)  # These two come from a docs file.
    doc: str = field(default="", metadata=SPARSE)
    # A scan without probing leaves them unread, until a manifest or a report needs them.
    demands: Demands | None = field(default=None, compare=False, metadata=SPARSE)

    @property
    def has_results(self) -> bool:
        """Whether `scan --run` has kept results of its kernels."""
        return any(kernel.results for op in self.ops for kernel in op.kernels)

    @property
    def path(self) -> str | None:
        """The library's file, or the wheel that holds it. None for a manifest's library."""
        return self.source.path if self.source else None

    @property
    def asks_for_providers(self) -> bool:
        """Whether it asks which providers there are. If so, each build of ONNX Runtime may get other ops."""
        return "GetAvailableProviders" in self.api_calls

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values from examples or the environment that are to be hidden in a message about it."""
        return tuple(dict.fromkeys(secret for op in self.ops for secret in op.secrets))

    @cached_property
    def domains(self) -> tuple[str, ...]:
        """The names of the domains that it adds to a session, also those without ops."""
        added = [domain.name for domain in self.domain_objects if domain.times_added]
        return tuple(dict.fromkeys([*added, *(op.domain for op in self.ops)]))

    @cached_property
    def _by_name(self) -> dict[str, list[Op]]:
        index: dict[str, list[Op]] = {}
        for op in self.ops:
            index.setdefault(op.name, []).append(op)
            index.setdefault(f"{op.domain}::{op.name}", []).append(op)
        return index

    def named(self, name: str) -> list[Op]:
        """The ops that `Name` or `domain::Name` may mean."""
        return list(self._by_name.get(name, ()))

    def get(self, domain: str, name: str | None = None) -> Op | None:
        """Find an op, or return None: `get("Foo")`, `get("my.domain::Foo")` or `get("my.domain", "Foo")`.

        If several domains have the name, this gives the first op if they are all alike, and otherwise raises.
        """
        if name is not None:
            return next((op for op in self.named(name) if (op.domain, op.name) == (domain, name)), None)
        found = self.named(key := domain)
        if not are_twins(found):
            raise self._ambiguous(key)
        return found[0] if found else None

    def _ambiguous(self, name: str) -> UnknownOpError:
        names = " or ".join(f"{op.domain}::{op.name}" for op in self.named(name))
        return UnknownOpError(f"{self.name} has {name} in several domains.", f"Ask for {names}.")

    def __getitem__(self, name: str) -> Op:
        found = self.named(name)
        if len(found) == 1:
            return found[0]
        if found:
            raise self._ambiguous(name)
        remedy = did_you_mean(near(str(name), self._by_name)) or "Scan the library to list its ops."
        raise UnknownOpError(f"{self.name} has no op {name}.", remedy)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name if isinstance(name, str) else name in self.ops

    def __iter__(self) -> Iterator[Op]:
        return iter(self.ops)

    def __len__(self) -> int:
        return len(self.ops)

    def __bool__(self) -> bool:
        """Always true, though `len` is 0 for a library without ops."""
        return True

    def to_json(self) -> dict[str, object]:
        """What `scan --json` prints: a manifest of this one library."""
        return Libraries([self]).to_json()

    @property
    def summary(self) -> str:
        """One line, like `libcustom.so: 2 ops in 1 domain`."""
        ops = f"{count(len(self.ops), 'op')} in {count(len(self.domains), 'domain')}"
        return f"{printable(self.name)}: {ops if self.ops else 'registers no ops'}"

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"  {op}" for op in self.ops)])

    def __repr__(self) -> str:
        return f"<Library {self.summary}>"

    def _repr_html_(self) -> str:
        from ortintrospect._output import ops_table

        return ops_table(self.summary, self.ops)


# What serves wherever a library is taken: a library's path, a manifest, a wheel, a folder, a package, a scan.
Target = StrPath | Library
Targets = Target | Iterable[Target]


@dataclass(frozen=True)
class Failure:
    """A library that exists but could not be scanned."""

    name: str
    source: Source
    error: Error


@dataclass(frozen=True)
class Skipped:
    """A library in an archive, a folder or a package that is not for this machine, and was not loaded."""

    target: str
    member: str  # its path in the target
    platform: str  # such as "Windows x86-64", or "damaged"


class Libraries(tuple[Library, ...]):
    """The libraries that could be scanned.

    `failures` holds those that could not, and `skipped` those that are for another platform.
    """

    failures: tuple[Failure, ...] = ()
    skipped: tuple[Skipped, ...] = ()

    def to_json(self) -> dict[str, object]:
        """What `scan --json` prints: their manifest."""
        from ortintrospect.manifest import document

        return document(self)

    def __repr__(self) -> str:
        failed = f"; {len(self.failures)} failed" if self.failures else ""
        return printable(f"<Libraries {some((each.name for each in self), 3) or 'none'}{failed}>")

    def _repr_html_(self) -> str:
        return "\n".join(each._repr_html_() for each in self)
