"""Asking real ONNX Runtime where it puts a model's nodes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ortintrospect._process.requests.base import OrtRequest
from ortintrospect._process.requests.ort import Refusal, Session
from ortintrospect._util import Source

Level = Literal["disabled", "basic", "extended", "layout", "all"]
# The values of ORT's GraphOptimizationLevel.
LEVELS: dict[Level, int] = {"disabled": 0, "basic": 1, "extended": 2, "layout": 3, "all": 99}

NodeKey = tuple[str, str]  # a node's name and op type
Assignment = tuple[NodeKey, str]  # and its provider


class StartProvider(OrtRequest[Refusal | None]):
    name: str
    options: dict[str, str]
    plugins: Sequence[Source]


class Claim(NamedTuple):
    """What a provider took in one piece: a node, or the nodes that it compiles into one."""

    provider: str
    nodes: list[NodeKey]


class PlacementRecords(NamedTuple):
    """ORT's accounts of one session. Each has gaps."""

    started: list[str]
    counts: dict[str, int]  # of the nodes that run; a compiled partition is one
    logged: list[Assignment]  # the same nodes, but none if one provider has all
    claims: list[Claim]  # from 1.24; they are made after the basic optimisations, and before the others
    without_kernel: set[str]  # the names of the nodes for which a provider logs that it has none
    faster_on_cpu: set[str]  # and of those that it could run, but leaves for the sake of speed
    saved: str | None  # the path of the optimised model, without its weights, while the worker lives


class WatchPlacement(OrtRequest[PlacementRecords | Refusal]):
    session: Session  # with the model's path
    names: Sequence[str] | None  # for the nodes, if their own do not tell them apart
    level: Level
    save: bool  # ORT then refuses a session that has a compiled partition.
