from .functions import OpFunction as OpFunction, Ops as Ops, load_ops as load_ops
from .pools import InWorker as InWorker
