"""What a scan says about one overload's attributes, and which new overload takes an old one's nodes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ortintrospect._features.diff.op_changes import inherits, span
from ortintrospect._process import OpCallback
from ortintrospect.schema import Kernel, Op, Reading
from ortintrospect.values import Value

Node = dict[str, Value]  # a node's attributes


@dataclass(frozen=True)
class Overload:
    op: Op
    index: int | None  # None: the op as a whole, where no kernels can be paired

    @property
    def kernel(self) -> Kernel | None:
        return None if self.index is None else self.op.kernels[self.index]

    @property
    def example(self) -> Node | None:
        return dict(self.kernel.example) if self.kernel and self.kernel.example is not None else None

    @property
    def knows_its_own(self) -> bool:
        """Whether it is known which of the op's attributes this overload reads. Older manifests omit that."""
        return len(self.op.kernels) <= 1 or bool(self.kernel and self.kernel.readings is not None)

    @property
    def functions(self) -> list[OpCallback]:
        return list(OpCallback) if self.op.has_shape_function else [OpCallback.CONSTRUCTOR]

    @property
    def _readings(self) -> Mapping[str, Reading]:
        return self.kernel.readings if self.kernel and self.kernel.readings else {}

    def reading(self, name: str) -> Reading:
        return self._readings.get(name, Reading())

    def reads(self, name: str) -> bool:
        return self.op.attributes.get(name) is not None and self.reading(name).is_read

    def readers(self, name: str) -> list[OpCallback]:
        """The attribute's context is that of the first."""
        read_by = self.op.attributes[name].read_by
        return [function for function in OpCallback if function.value in read_by] or [OpCallback.CONSTRUCTOR]

    def default(self, name: str) -> Value | None:
        own = self.reading(name).default
        return self.op.attributes[name].default if own is None else own

    def accepted(self, name: str) -> tuple[str, ...]:
        if not self.reads(name):
            return ()
        own = self.reading(name).accepted
        return self.op.attributes[name].accepted if own is None else own

    def choices(self, name: str) -> list[Value]:
        """The accepted strings, as values of the attribute."""
        return [self.as_value(name, word) for word in self.accepted(name)]

    def as_value(self, name: str, word: str) -> Value:
        return (word,) if self.op.attributes[name].type == "strings" else word

    def context(self, name: str) -> Node | None:
        """A node that worked and had the attribute read."""
        reading, example = self.reading(name), self.example
        if example is None or reading.values is None or not reading.is_read:
            return None
        return without(example, *reading.without) | dict(reading.values)

    def nodes(self, first: str | None = None) -> list[Node]:
        """All that are known to have worked, from the context of `first` on."""
        contexts = map(self.context, self._readings)
        return distinct([self.context(first) if first else None, self.example, *contexts])


class Pair(NamedTuple):
    old: Overload
    new: Overload


def without(node: Node, *names: str) -> Node:
    return {name: value for name, value in node.items() if name not in names}


def distinct(nodes: Iterable[Node | None]) -> list[Node]:
    return list({repr(sorted(node.items())): node for node in nodes if node is not None}.values())


def pairs(old: Op, new: Op) -> list[Pair]:
    found = [
        Pair(Overload(old, index), Overload(new, max(heirs)[-1]))
        for index in range(len(old.kernels))
        if (heirs := list(_ranked_heirs(old, index, new)))
    ]
    return found or [Pair(Overload(old, None), Overload(new, None))]


def _ranked_heirs(old: Op, index: int, new: Op) -> Iterator[tuple[int, ...]]:
    """For each kernel that takes some of the old one's nodes: how like the old one it is, then its index."""
    kernel = old.kernels[index]
    first, last = span(kernel)
    for place, heir in enumerate(new.kernels):
        low, high = span(heir)
        is_twin = (heir.provider, heir.inputs, heir.outputs) == (
            kernel.provider,
            kernel.inputs,
            kernel.outputs,
        )
        shares_opsets = (low, high) == (first, last) or max(first, low) <= min(last, high)
        if shares_opsets and (is_twin or inherits(old, kernel, new, heir)):
            yield is_twin, (low, high) == (first, last), low <= first, -abs(place - index), place
