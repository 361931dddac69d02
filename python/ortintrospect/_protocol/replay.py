"""Showing a library the nodes of a contract. Every trial has the usual inputs, and a process of its own."""

from typing import NamedTuple

from ortintrospect._protocol import SearchRequest
from ortintrospect._protocol.library import KernelId
from ortintrospect._protocol.search import Asks, Attributes, Function, Outcome
from ortintrospect._util.confinement import Blocked


class Replayed(NamedTuple):
    # None: it ran out of time or memory, or was blocked. That says nothing about the node.
    outcome: Outcome | None
    message: str
    asks: Asks
    calls: tuple[str, ...]  # the API functions that it called
    has_blind_spot: bool  # It might ask for more than was seen.
    compared: tuple[str, ...] = ()  # the texts that it compared the watched one with
    lookups: tuple[str, ...] = ()  # the environment variables and files that it looked at, in words
    blocked: Blocked | None = None

    @property
    def ok(self) -> bool:
        return self.outcome is Outcome.OK

    @property
    def failed(self) -> bool:
        return self.outcome not in (None, Outcome.OK)


class ReplayNode(SearchRequest[Replayed | None]):
    """The result is None if the kernel has no such function."""

    kernel: KernelId
    function: Function
    attributes: Attributes
    watched: bytes = b""


class CompareNodes(SearchRequest[bool | None]):
    """Whether two nodes leave different snapshots, beyond noise. None if one of them fails."""

    kernel: KernelId
    function: Function
    one: Attributes
    other: Attributes
    ignores_flags: bool  # such as that of a std::optional
