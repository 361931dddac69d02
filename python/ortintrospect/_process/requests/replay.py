"""Showing a library the nodes of a contract. Every trial has the usual inputs, and a process of its own."""

from typing import NamedTuple

from ortintrospect._process.requests.base import SearchRequest
from ortintrospect._process.requests.library import KernelId
from ortintrospect._process.requests.search import Asks, Attributes, OpCallback, TrialOutcome
from ortintrospect._util import Blocked


class Replayed(NamedTuple):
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


class ReplayNode(SearchRequest[Replayed | None]):
    """The result is None if the kernel has no such function."""

    kernel: KernelId
    function: OpCallback
    attributes: Attributes
    watched: bytes = b""


class CompareNodes(SearchRequest[bool | None]):
    """Whether two nodes leave different snapshots, beyond noise. None if one of them fails."""

    kernel: KernelId
    function: OpCallback
    one: Attributes
    other: Attributes
    ignores_flags: bool  # such as that of a std::optional
