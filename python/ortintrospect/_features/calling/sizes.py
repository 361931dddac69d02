"""Deciding whether one session can serve inputs of every size.

A scan cannot say, for a constructor may ask for its input's shape under any value of an attribute. So the
op's code is shown the call's own node through the recording API, confined, to see whether it asks.
"""

from contextlib import suppress
from dataclasses import replace

from ortintrospect._analysis import ShapeFunctions
from ortintrospect._model import CustomNode
from ortintrospect._process import TrialOutcome
from ortintrospect._semantics import kernels
from ortintrospect.errors import WorkerError
from ortintrospect.values import Tensor, TensorType

# With a copy of its kernel info, a kernel can ask later.
_WAYS_TO_A_SHAPE = {"KernelInfo_GetInputTypeInfo", "KernelInfo_GetOutputTypeInfo", "CopyKernelInfo"}


def without_sizes(node: CustomNode) -> CustomNode:
    """Give the node with a name in place of each size of the inputs that are fed."""
    inputs = list(node.inputs)
    for place, value in enumerate(inputs):
        if isinstance(value, TensorType) and value.shape:
            names = tuple(f"input{place}_{axis}" for axis in range(len(value.shape)))
            inputs[place] = TensorType(value.type, names)
    return replace(node, inputs=inputs)


def is_blind_to_sizes(library: ShapeFunctions, node: CustomNode, provider: str) -> bool:
    """Whether the op was seen to do without the sizes that this node leaves open."""
    op, types = node.op, node.input_types
    if (kernel := kernels.choose(op, [provider], types, ())) is None:
        return False
    constants = {place: value for place, value in enumerate(node.inputs) if isinstance(value, Tensor)}
    with suppress(WorkerError):
        made = library.construct(
            op, op.kernels.index(kernel), node.attributes, types, node.outputs, constants
        )
        if made is None or made.outcome is not TrialOutcome.OK or _WAYS_TO_A_SHAPE & made.calls.keys():
            return False
        if not op.has_shape_function:
            return True
        answer = library.ask(op, types, node.attributes, len(node.outputs))
        return answer.result.outcome is TrialOutcome.OK and not answer.unconfirmed
    return False
