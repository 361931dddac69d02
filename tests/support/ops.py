"""Ops written by hand, for what no test library registers."""

import dataclasses

from ortintrospect import Op
from ortintrospect._util import Named


def make_op(domain, name, inputs=(), outputs=(), attributes=(), **fields):
    """An op of opset 1. Its parameters and attributes may come in any iterable."""
    return Op(domain, name, 1, Named(inputs), Named(outputs), Named(attributes), **fields)


def changed_op(op, **changes):
    """A copy of `op` with other fields. Parameters and attributes may come in any iterable."""
    lists = {key: Named(changes[key]) for key in ("inputs", "outputs", "attributes") if key in changes}
    return dataclasses.replace(op, **{**changes, **lists})
