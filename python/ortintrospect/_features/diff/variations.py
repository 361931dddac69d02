"""Nodes for a replay, made from those that a contract holds."""

from itertools import islice

from ortintrospect._features.diff.overloads import Node, Overload, distinct
from ortintrospect.values import Tensor, Value

NONSENSE = "qzvxj"  # a string that no code knows

_MOST = 100
_SAMPLES: dict[str | None, tuple[Value, ...]] = {
    "int": (1, 0, 2),
    "float": (1.0, 0.0, 0.5),
    "string": ("a", NONSENSE),
    "ints": ((1,), (2, 2)),
    "floats": ((1.0,), (2.0, 2.0)),
    "strings": (("a",), (NONSENSE,)),
    "tensor": (Tensor("float", (1,), bytes(4)),),
}


def samples(kind: str | None) -> tuple[Value, ...]:
    return _SAMPLES.get(kind, (1,))


def blanks(kind: str | None) -> tuple[Value, ...]:
    """The values by which code notes that nothing was given."""
    others: dict[str | None, tuple[Value, ...]] = {"int": (0, -1), "float": (0.0, -1.0), "string": ("",)}
    return others.get(kind, () if kind in (None, "tensor") else ((),))


def completed(node: Node, new: Overload) -> list[Node]:
    """The node, and the same with whatever else the new overload needs."""
    return distinct([node, (new.example or {}) | node])


def around(overload: Overload, name: str) -> list[Node]:
    """The nodes that worked, and then the attribute's context with other values of each other attribute."""
    known = overload.nodes(name)
    changes = (
        {other.name: value}
        for other in overload.op.attributes
        if other.name != name
        for value in overload.choices(other.name) or (samples("int") if other.type == "int" else ())
    )
    return distinct([*known, *(node | change for change in islice(changes, _MOST) for node in known[:1])])
