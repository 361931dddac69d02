"""What two scans alone show about a suspected break in an op's attributes.

Each old overload is paired with the new one that takes its nodes. Two searches of the same code may take
different paths through it, so a difference counts as a break only if both scans saw it on the same node.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ortintrospect._features.diff.signature_changes import opset_range, replaces
from ortintrospect._process import OpCallback
from ortintrospect.schema import Attribute, Kernel, Op, Reading
from ortintrospect.values import Value

Node = dict[str, Value]  # Here a node is just its attributes.


@dataclass(frozen=True)
class Overload:
    """One kernel of an op, with what the scan found about its attributes."""

    op: Op
    index: int | None  # None: the op as a whole, where no kernels can be paired

    @property
    def kernel(self) -> Kernel | None:
        return None if self.index is None else self.op.kernels[self.index]

    @property
    def example(self) -> Node | None:
        """The attributes of a node for which the constructor worked, or None if the scan kept none."""
        return dict(self.kernel.example) if self.kernel and self.kernel.example is not None else None

    @property
    def has_own_readings(self) -> bool:
        """Whether it is known which of the op's attributes this overload reads. Older manifests omit that."""
        return len(self.op.kernels) <= 1 or bool(self.kernel and self.kernel.readings is not None)

    @property
    def callbacks(self) -> list[OpCallback]:
        return list(OpCallback) if self.op.has_shape_function else [OpCallback.CONSTRUCTOR]

    @property
    def _readings(self) -> Mapping[str, Reading]:
        return self.kernel.readings if self.kernel and self.kernel.readings else {}

    def reading(self, name: str) -> Reading:
        """Return what the scan found about how this overload reads the attribute."""
        return self._readings.get(name, Reading())

    def reads(self, name: str) -> bool:
        return self.op.attributes.get(name) is not None and self.reading(name).is_read

    def readers(self, name: str) -> list[OpCallback]:
        """List the callbacks that read the attribute. Its `context` was found in the first of them."""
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
        """List the accepted strings, as values of the attribute."""
        return [self.as_value(name, word) for word in self.accepted(name)]

    def as_value(self, name: str, word: str) -> Value:
        return (word,) if self.op.attributes[name].type == "strings" else word

    def context(self, name: str) -> Node | None:
        """Return a node that worked and for which the attribute was read, or None if the scan kept none."""
        reading, example = self.reading(name), self.example
        if example is None or reading.values is None or not reading.is_read:
            return None
        return without(example, *reading.without) | dict(reading.values)

    def nodes(self, first: str | None = None) -> list[Node]:
        """List the nodes that are known to have worked, from the context of the attribute `first` on."""
        contexts = map(self.context, self._readings)
        return distinct([self.context(first) if first else None, self.example, *contexts])


class Pair(NamedTuple):
    """An old overload, and the new one that takes its nodes."""

    old: Overload
    new: Overload


def without(node: Node, *names: str) -> Node:
    return {name: value for name, value in node.items() if name not in names}


def distinct(nodes: Iterable[Node | None]) -> list[Node]:
    """Drop the repeats and each None, and keep the order."""
    return list({repr(sorted(node.items())): node for node in nodes if node is not None}.values())


def pair_overloads(old: Op, new: Op) -> list[Pair]:
    """Pair each old overload with its likeliest successor. If none has one, pair the ops as wholes."""
    found = [
        Pair(Overload(old, index), Overload(new, max(successors)[-1]))
        for index in range(len(old.kernels))
        if (successors := list(_ranked_successors(old, index, new)))
    ]
    return found or [Pair(Overload(old, None), Overload(new, None))]


def _ranked_successors(old: Op, index: int, new: Op) -> Iterator[tuple[int, ...]]:
    """Yield a sort key for each new kernel that takes some of the old kernel's nodes.

    The more alike the two are, the greater the key. Its last item is the new kernel's index.
    """
    kernel = old.kernels[index]
    first, last = opset_range(kernel)
    for place, successor in enumerate(new.kernels):
        low, high = opset_range(successor)
        is_twin = _provider_and_types(successor) == _provider_and_types(kernel)
        shares_opsets = (low, high) == (first, last) or max(first, low) <= min(last, high)
        if shares_opsets and (is_twin or replaces(old, kernel, new, successor)):
            yield is_twin, (low, high) == (first, last), low <= first, -abs(place - index), place


def _provider_and_types(kernel: Kernel) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    return kernel.provider, kernel.inputs, kernel.outputs


class Compatibility(Enum):
    """The verdict on a suspected break."""

    KEPT = auto()
    BROKEN = auto()
    UNKNOWN = auto()


def broken_if(is_shown: bool) -> Compatibility:
    """Give BROKEN if the break was shown. If it was not, that proves nothing, so give UNKNOWN."""
    return Compatibility.BROKEN if is_shown else Compatibility.UNKNOWN


def is_needed(attribute: Attribute) -> bool:
    """Whether a node needs the attribute, at least when the op's other attributes have their defaults."""
    return bool(attribute.required) or attribute.when_absent == "refused"


def was_asked_in_context(op: Op, name: str, kind: str) -> bool:
    """Whether the attribute's stored context is known to have it asked for as `kind`.

    A context is stored only for the first type. The others may depend on another attribute's value.
    """
    return kind == op.attributes[name].type or len(op.attributes) == 1


class ScanEvidence:
    """Judges suspected breaks from the two scans. Each method is about one break of one overload."""

    def removed(self, pair: Pair, name: str) -> Compatibility:
        """Judge an attribute that only the old scan saw read."""
        is_plain = (values := pair.old.reading(name).values) is not None and not values
        return broken_if(is_plain and _agree(pair, pair.old.example, pair.new.example))

    def required(self, pair: Pair, name: str) -> Compatibility:
        """Judge an attribute that only the new scan found to be needed."""
        old, new = pair.old.example, pair.new.example
        if not is_needed(pair.new.op.attributes[name]):
            return Compatibility.UNKNOWN
        if old is None:
            return Compatibility.BROKEN
        if new is None:  # Nothing constructs it, as on a machine without its device.
            return broken_if(pair.new.op.attributes_complete)
        return broken_if(name not in old and _agree(pair, old, new))

    def retyped(self, pair: Pair, name: str, kind: str) -> Compatibility:
        """Judge an attribute that only the old scan saw read as `kind`."""
        old, new = pair.old.context(name), pair.new.context(name)
        is_same_node = _agree(pair, old and without(old, name), new)
        return broken_if(is_same_node and was_asked_in_context(pair.old.op, name, kind))

    def default_changed(self, pair: Pair, name: str) -> Compatibility:
        """Judge an attribute for which the scans found different defaults."""
        return broken_if(_agree(pair, pair.old.context(name), pair.new.context(name)))

    def default_emptied(self, pair: Pair, name: str) -> Compatibility:
        """Judge a default that only the old scan knows. It may now be empty, which no scan reports."""
        return Compatibility.UNKNOWN

    def refused(self, pair: Pair, name: str, word: str) -> Compatibility:
        """Judge a string that only the old scan saw accepted."""
        return Compatibility.UNKNOWN  # No list of accepted strings is known to be complete.

    def machine_lookup(self, op: Op) -> str | None:
        """Return a variable or file that the op's code has looked at in the trials so far, if any."""
        return None

    def newly_called(self, pair: Pair, function: str) -> Compatibility:
        """Whether the new overload calls an API function for a node with which the old one was tried."""
        old, new = pair.old.op, pair.new.op
        return broken_if(old.attributes_complete and not (old.attributes and new.attributes))


def _agree(pair: Pair, old: Node | None, new: Node | None) -> bool:
    """Whether the new node has the old one's values, of the attributes that are still read.

    A node that is empty or unknown has nothing to say against that.
    """
    if not (old and new):
        return True
    return all(new.get(name) == value for name, value in old.items() if pair.new.reads(name))
