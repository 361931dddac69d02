from .placer import placement as placement
from .results import Placement as Placement
