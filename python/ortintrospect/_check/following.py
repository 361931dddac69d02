"""How a walk lets another feature work out more about each value than `check` needs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ortintrospect._check.declarations import Place
from ortintrospect._check.problems import Problem
from ortintrospect._check.uses import Known, Use
from ortintrospect._model.graph import Graph, Node
from ortintrospect._util.frozen import FrozenMap
from ortintrospect.schema import Op

Bodies = Mapping[str, Sequence[Known]]  # the outputs of the subgraphs of If, Loop or Scan, by attribute


class Step(NamedTuple):
    """A node that the walk has judged."""

    graph: Graph
    node: Node
    label: str
    place: Place
    op: Op | None  # None: a Constant, a call of a function, or an unknown op
    use: Use
    given: Sequence[Known | None] = ()
    bodies: Bodies = FrozenMap()
    problems: Sequence[Problem] = ()


class Follower(Protocol):
    def inputs(self, graph: Graph, node: Node, use: Use, place: Place) -> Mapping[str, Known]:
        """What is known of the inputs of one of the node's subgraphs."""

    def outputs(self, step: Step, results: Sequence[Known]) -> Sequence[Known]:
        """What later nodes are given, in place of the walk's own `results`."""
