"""Changes to a model's inputs and outputs, and whether a program that ran the old model can break."""

from collections.abc import Iterator

from ortintrospect._lint import diff_rules as rules
from ortintrospect._model import Model, Shape, ValueInfo
from ortintrospect.findings import Finding
from ortintrospect.values import TensorType

_OVERRIDABLE = 4  # the IR version from which a run may give an input that has an initializer


def compare(old: Model, new: Model) -> Iterator[Finding]:
    yield from _inputs(old, new)
    yield from _outputs(old, new)


def _inputs(old: Model, new: Model) -> Iterator[Finding]:
    before, required = ({value.name: value for value in model.inputs} for model in (old, new))
    accepted = (
        {value.name: value for value in new.graph.inputs} if new.ir_version >= _OVERRIDABLE else required
    )
    for name, was in before.items():
        if (now := accepted.get(name)) is None:
            yield rules.INPUT_BROKEN.finding(f"The input {name} is gone. It was {_type(was)}.")
            continue
        if was != now:
            is_broken = not _takes_type(now, was) or not _takes_shape(now.shape, was.shape)
            rule = rules.INPUT_BROKEN if is_broken else rules.INTERFACE_CHANGED
            yield rule.finding(f"The input {name} was {_type(was)}, and is now {_type(now)}.")
        if name not in required:
            yield rules.INTERFACE_CHANGED.finding(f"The input {name} now has a default.")
    for name, now in required.items():
        if name not in before and (now.type or "").startswith("optional("):
            yield rules.INTERFACE_CHANGED.finding(f"The input {name} is new: {_type(now)}.")
        elif name not in before:
            yield rules.INPUT_BROKEN.finding(f"The input {name} is newly required: {_type(now)}.")
    if before.keys() == required.keys() and list(before) != list(required):
        yield rules.INTERFACE_CHANGED.finding(f"The inputs are in another order: {', '.join(required)}.")


def _outputs(old: Model, new: Model) -> Iterator[Finding]:
    before, after = ({value.name: value for value in model.outputs} for model in (old, new))
    for name, was in before.items():
        if (now := after.get(name)) is None:
            yield rules.OUTPUT_BROKEN.finding(f"The output {name} is gone. It was {_type(was)}.")
        elif was != now:
            is_broken = not _takes_type(was, now) or _contradict(was.shape, now.shape)
            rule = rules.OUTPUT_BROKEN if is_broken else rules.INTERFACE_CHANGED
            yield rule.finding(f"The output {name} was {_type(was)}, and is now {_type(now)}.")
    for name, now in after.items():
        if name not in before:
            yield rules.INTERFACE_CHANGED.finding(f"The output {name} is new: {_type(now)}.")
    if before.keys() <= after.keys() and list(before) != list(after)[: len(before)]:
        yield rules.OUTPUT_BROKEN.finding(
            f"The outputs are in another order, which a run of all of them returns: {', '.join(after)}."
        )


def _type(value: ValueInfo) -> TensorType:
    return TensorType(value.type, value.shape)


def _takes_type(taker: ValueInfo, given: ValueInfo) -> bool:
    """A type that a model does not declare is no break."""
    return given.type is None or taker.type in (None, given.type, f"optional({given.type})")


def _takes_shape(taker: Shape | None, given: Shape | None) -> bool:
    """Whether every tensor that fits `given` fits `taker`."""
    if taker is None or given is None:
        return taker is None
    return len(taker) == len(given) and all(
        a == b or not _is_fixed(a) for a, b in zip(taker, given, strict=True)
    )


def _contradict(one: Shape | None, other: Shape | None) -> bool:
    """Whether no tensor fits both. An output's shape may be declared more loosely than it is."""
    if one is None or other is None:
        return False
    pairs = zip(one, other, strict=False)
    return len(one) != len(other) or any(a != b and _is_fixed(a) and _is_fixed(b) for a, b in pairs)


def _is_fixed(dimension: int | str | None) -> bool:
    """Some exporters write -1 for an open dimension, and ONNX Runtime takes it so."""
    return isinstance(dimension, int) and dimension >= 0
