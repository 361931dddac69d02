"""Whether a difference between two scans is a break, as far as the scans alone can tell.

Two searches of the same code may take different ways. So a difference counts only on the same node.
"""

from enum import Enum, auto

from ortintrospect._features.diff.overloads import Node, Pair, without
from ortintrospect.schema import Attribute, Op


class Compatibility(Enum):
    KEPT = auto()
    BROKEN = auto()
    UNKNOWN = auto()


def broken_if(is_shown: bool) -> Compatibility:
    return Compatibility.BROKEN if is_shown else Compatibility.UNKNOWN


def is_needed(attribute: Attribute) -> bool:
    """By a node that leaves the op's other attributes at their defaults, at least."""
    return bool(attribute.required) or attribute.when_absent == "refused"


def was_asked_in_context(op: Op, name: str, kind: str) -> bool:
    """A context is stored for an attribute's first type. Others may lie behind another attribute's value."""
    return kind == op.attributes[name].type or len(op.attributes) == 1


class ScanEvidence:
    """Each method is about one suspected break of one overload."""

    def removed(self, pair: Pair, name: str) -> Compatibility:
        is_plain = (values := pair.old.reading(name).values) is not None and not values
        return broken_if(is_plain and _agree(pair, pair.old.example, pair.new.example))

    def required(self, pair: Pair, name: str) -> Compatibility:
        old, new = pair.old.example, pair.new.example
        if not is_needed(pair.new.op.attributes[name]):
            return Compatibility.UNKNOWN
        if old is None:
            return Compatibility.BROKEN
        if new is None:  # Nothing constructs it, as on a machine without its device.
            return broken_if(pair.new.op.attributes_complete)
        return broken_if(name not in old and _agree(pair, old, new))

    def retyped(self, pair: Pair, name: str, kind: str) -> Compatibility:
        old, new = pair.old.context(name), pair.new.context(name)
        is_same_node = _agree(pair, old and without(old, name), new)
        return broken_if(is_same_node and was_asked_in_context(pair.old.op, name, kind))

    def default_changed(self, pair: Pair, name: str) -> Compatibility:
        return broken_if(_agree(pair, pair.old.context(name), pair.new.context(name)))

    def default_emptied(self, pair: Pair, name: str) -> Compatibility:
        """For a default that only the old scan knows. No scan reports one that is empty."""
        return Compatibility.UNKNOWN

    def refused(self, pair: Pair, name: str, word: str) -> Compatibility:
        return Compatibility.UNKNOWN  # No list of accepted strings is known to be complete.

    def lookup_of(self, op: Op) -> str | None:
        """What the op's code has looked at on this machine, in the trials so far."""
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
