"""The outputs of a built-in op's node, as the onnx package infers them."""

from collections.abc import Hashable, Sequence

from ortintrospect._annotate import sizes
from ortintrospect._annotate.merging import cleaned, contradict, merged
from ortintrospect._check import standard
from ortintrospect._check.uses import UNKNOWN, Known, Use, Values
from ortintrospect.schema import Op
from ortintrospect.values import TensorType


class BuiltinOps:
    def __init__(self) -> None:
        self._known: dict[Hashable, Values | None] = {}

    def infer(
        self, op: Op, use: Use, given: Sequence[Known | None], typed: Sequence[Known]
    ) -> list[TensorType]:
        """For a node that fits the op's signature. `typed` has the types that the signature gives."""
        use = use._replace(constants=tuple([value and value.constant for value in given]))
        key = (op.domain, op.name, standard.seen_by_inference(op, use))
        if key not in self._known:
            self._known[key] = standard.infer(op, use)
        inferred = self._known[key] or [UNKNOWN] * len(typed)
        outputs = [
            cleaned(TensorType(known.type.type or (value or UNKNOWN).type, value.shape if value else None))
            for known, value in zip(typed, inferred, strict=True)
        ]
        if outputs and not op.domain:
            followed = cleaned(TensorType(None, sizes.shape_from_items(op.name, use, given)))
            if not contradict(outputs[0], followed):
                outputs[0] = merged(outputs[0], followed, ())
        return outputs
