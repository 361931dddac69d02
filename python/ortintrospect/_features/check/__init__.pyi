from . import standard as standard
from .checker import Running as Running, check_model as check_model
from .declarations import GraphPlace as GraphPlace
from .following import Bodies as Bodies, Step as Step
from .names import Names as Names
from .nodes import NodeChecker as NodeChecker, with_shape_function as with_shape_function
from .signatures import signature as signature
from .uses import UNKNOWN as UNKNOWN, Known as Known, NodeSpec as NodeSpec, Values as Values, load as load
from .walk import Walk as Walk
