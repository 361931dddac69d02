"""Which execution provider runs each node of a model."""

from ortintrospect.placing.placer import placement
from ortintrospect.placing.results import PlacedNode, Placement

__all__ = ["PlacedNode", "Placement", "placement"]
