"""The outputs of a built-in op's node: what the onnx package infers, less the sizes that it gets wrong."""

from collections.abc import Hashable, Sequence

from ortintrospect._analysis import size_variables, with_sizes
from ortintrospect._features.annotate import disagreements, sizes
from ortintrospect._features.annotate.merging import cleaned, contradict, merged
from ortintrospect._features.check import UNKNOWN, Known, NodeSpec, standard
from ortintrospect.schema import Op
from ortintrospect.values import TensorType

_SAMPLE = 3840  # a size with many divisors


class BuiltinOps:
    def __init__(self) -> None:
        self._known: dict[Hashable, list[TensorType]] = {}

    def infer(
        self, op: Op, use: NodeSpec, given: Sequence[Known | None], typed: Sequence[Known]
    ) -> list[TensorType]:
        """For a node that fits the op's signature. `typed` has the types that the signature gives."""
        use = use._replace(constants=tuple([value and value.constant for value in given]))
        key = (op.domain, op.name, standard.seen_by_inference(op, use))
        if key not in self._known:
            self._known[key] = _confirmed(op, use)
        outputs = [
            TensorType(known.type.type or value.type, value.shape)
            for known, value in zip(typed, self._known[key], strict=True)
        ]
        if outputs and not op.domain:
            followed = cleaned(TensorType(None, sizes.shape_from_items(op.name, use, given)))
            if not contradict(outputs[0], followed):
                outputs[0] = merged(outputs[0], followed, ())
        return outputs


def _inferred(op: Op, use: NodeSpec) -> list[TensorType]:
    return [cleaned(value or UNKNOWN) for value in standard.infer(op, use) or [None] * len(use.outputs)]


def _confirmed(op: Op, use: NodeSpec) -> list[TensorType]:
    found = _inferred(op, use)
    names = size_variables(use.inputs)
    if names and all(value is None or value.shape is not None for value in use.inputs):
        # The inference of some ops, such as Attention, computes with an open dimension as if it were 0.
        inputs = with_sizes(use.inputs, dict.fromkeys(names, _SAMPLE))
        sampled = _inferred(op, use._replace(inputs=inputs))
        found = [
            TensorType(value.type, value.shape and disagreements.agreed(value.shape, other.shape))
            for value, other in zip(found, sampled, strict=True)
        ]
    return [TensorType(value.type, disagreements.without_disputed(op, use, value.shape)) for value in found]
