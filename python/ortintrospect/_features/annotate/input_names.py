"""The node metadata from which Netron names the inputs of an op that it does not know."""

import re

from ortintrospect._model import Node, NodeEntry
from ortintrospect._semantics import arity
from ortintrospect._util import printable
from ortintrospect.schema import BUILTIN, Op

_KEY = "input_names"
_SYNTAX = re.compile(r"[',\\]")  # Netron splits the list at commas, and reads no escapes.


def entry(node: Node, op: Op | None) -> NodeEntry | None:
    """Names that the node has are replaced only by a docs file's, and not by `Input0` and its like."""
    if op is None or op.origin == BUILTIN or not node.inputs or not arity.fits(op.inputs, len(node.inputs)):
        return None
    names = []
    for index in range(len(node.inputs)):
        parameter = arity.at(op.inputs, index)
        place = f"[{index - len(op.inputs) + 1}]" if parameter.option == "variadic" else ""
        names.append(f"'{_SYNTAX.sub('_', printable(parameter.name))}{place}'")
    is_documented = any(each.name != f"Input{index}" for index, each in enumerate(op.inputs))
    return NodeEntry(_KEY, f"[{', '.join(names)}]", is_documented)
