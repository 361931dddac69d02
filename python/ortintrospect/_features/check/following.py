"""How a walk lets another feature work out more about each value than `check` needs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ortintrospect._features.check.declarations import GraphPlace
from ortintrospect._features.check.uses import Known, NodeSpec
from ortintrospect._lint import Problem
from ortintrospect._model import Graph, Node
from ortintrospect._util import FrozenMap
from ortintrospect.schema import Op

Bodies = Mapping[str, Sequence[Known]]  # the outputs of the subgraphs of If, Loop or Scan, by attribute


class Step(NamedTuple):
    """A node that the walk has judged."""

    graph: Graph
    node: Node
    label: str
    place: GraphPlace
    op: Op | None  # None: a Constant, a call of a function, or an unknown op
    use: NodeSpec
    given: Sequence[Known | None] = ()
    bodies: Bodies = FrozenMap()
    problems: Sequence[Problem] = ()


class Follower(Protocol):
    def inputs(self, graph: Graph, node: Node, use: NodeSpec, place: GraphPlace) -> Mapping[str, Known]:
        """What is known of the inputs of one of the node's subgraphs."""

    def outputs(self, step: Step, results: Sequence[Known]) -> Sequence[Known]:
        """What later nodes are given, in place of the walk's own `results`."""
