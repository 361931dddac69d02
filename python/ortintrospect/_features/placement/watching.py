"""Makes the sessions that show a placement: the one that was asked for, and those that fill its gaps."""

from collections.abc import Sequence
from dataclasses import dataclass

from ortintrospect._features.placement.listing import ListedNode
from ortintrospect._model import Graph, Model, read_model
from ortintrospect._process import (
    LEVELS,
    Assignment,
    Level,
    PlacementRecords,
    Refusal,
    Session,
    WatchPlacement,
)
from ortintrospect._runtime import OrtClient
from ortintrospect.schema import CPU


@dataclass(frozen=True)
class WatchedSessions:
    records: PlacementRecords  # of the session that was asked for
    compilers: frozenset[str]  # the providers that hold nodes in compiled partitions
    final: Graph | None  # the graph that runs. ORT cannot save one that has compiled partitions.
    # In its stead, the graph of a session with only the CPU, after no more than the basic optimisations,
    basic: Graph | None = None
    basic_log: Sequence[Assignment] = ()  # and the log at that level, where there are no claims


def is_partition(assignment: Assignment) -> bool:
    """A compiled partition is logged as one node, with a name that starts with its provider's."""
    (name, _), provider = assignment
    return provider != CPU and name.startswith(f"{provider}_")


class Watcher:
    def __init__(self, ort: OrtClient, model: Model, entries: Sequence[ListedNode], session: Session) -> None:
        self._ort, self._model, self._session = ort, model, session
        is_renamed = any(entry.name != entry.node.name for entry in entries)
        self._names = [entry.name for entry in entries] if is_renamed else None

    def observe(self, level: Level) -> WatchedSessions | Refusal:
        """Compiling can take minutes, so no session is made twice where the first shows that it compiles."""
        saving = self._watch(level, save=True) if list(self._session.providers) == [CPU] else None
        records = saving if isinstance(saving, PlacementRecords) else self._watch(level)
        if isinstance(records, Refusal):
            return records
        compilers = {provider for key, provider in records.logged if is_partition((key, provider))}
        compilers |= {claim.provider for claim in records.claims if len(claim.nodes) > 1}
        if saving is None and not compilers:
            saving = self._watch(level, save=True)
        if isinstance(saving, Refusal) and "compiled nodes" in saving.message:
            compilers = set(records.counts) - {CPU}
        for graph in _graph_of(saving), self._stored_graph():
            if graph and not compilers and _size(graph) == sum(records.counts.values()):
                return WatchedSessions(records, frozenset(), graph)

        early: Level = "basic" if LEVELS[level] > LEVELS["basic"] else level
        basic = self._stored_graph() or _graph_of(self._watch(early, save=True, only_cpu=True))
        basic = basic or self._model.graph  # The CPU alone cannot load a plugin's own ops.
        again = self._watch(early) if early != level and records.logged and not records.claims else records
        basic_log = again.logged if isinstance(again, PlacementRecords) and not records.claims else ()
        return WatchedSessions(records, frozenset(compilers), None, basic, basic_log)

    def level_that_loads(self, below: Level) -> Level | None:
        lower: list[Level] = ["extended", "basic", "disabled"]
        for level in lower:
            if LEVELS[level] < LEVELS[below] and not isinstance(self._watch(level), Refusal):
                return level
        return None

    def _watch(self, level: Level, save: bool = False, only_cpu: bool = False) -> PlacementRecords | Refusal:
        session = self._session._replace(providers={CPU: {}}) if only_cpu else self._session
        return self._ort.call(WatchPlacement(session, self._names, level, save))

    def _stored_graph(self) -> Graph | None:
        """A `.ort` model was optimised when it was made."""
        return self._model.graph if self._model.format == "ort" else None


def _graph_of(records: PlacementRecords | Refusal | None) -> Graph | None:
    return (
        read_model(records.saved).graph if isinstance(records, PlacementRecords) and records.saved else None
    )


def _size(graph: Graph) -> int:
    return sum(len(each.nodes) for each in graph.all_graphs())
