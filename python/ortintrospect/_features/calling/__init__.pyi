from .functions import OpFunction as OpFunction
from .namespace import Ops as Ops, load_ops as load_ops
from .sessions import InWorker as InWorker
