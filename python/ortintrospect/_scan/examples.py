"""Real attribute values that a user gives, for constructors that no made-up value satisfies."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from ortintrospect._scan.conversion import to_given
from ortintrospect._util.text import near
from ortintrospect.errors import InputError
from ortintrospect.values import to_value

if TYPE_CHECKING:
    from ortintrospect._model.reading import ModelLike
    from ortintrospect._worker.search.nodes import RawKernel, Values
    from ortintrospect.library import Library

Given = Union[Mapping[str, Any], "ModelLike", Sequence[Union[Mapping[str, Any], "ModelLike"]], None]

_MOST_PER_OP = 8
_REMEDY = 'Give a model, or a mapping like {"MyOp": {"attribute": value}}.'


class Examples:
    """From models, and from mappings of `{op: {attribute: value}}` or, for every op, `{attribute: value}`."""

    def __init__(self, given: Given) -> None:
        self._by_op: dict[str, dict[object, Values]] = {}
        self._for_all: Values = {}
        self._named: list[str] = []
        for source in given if isinstance(given, list | tuple) else [given]:
            if isinstance(source, Mapping):
                self._add_mapping(source)
            else:
                self._add_model(source)

    def _add_mapping(self, mapping: Mapping[str, Any]) -> None:
        for key, value in mapping.items():
            nodes = value if isinstance(value, list | tuple) and value else [value]
            if not isinstance(key, str):
                raise InputError(f"The example's key {key!r} is not a name.", _REMEDY)
            if all(isinstance(node, Mapping) for node in nodes):
                self._named.append(key)
                for node in nodes:
                    self._add(key, node)
            else:
                self._for_all[key] = to_given(to_value(value))

    def _add_model(self, model: Any) -> None:
        from ortintrospect._model.graph import Model
        from ortintrospect._model.reading import on_disk

        if not isinstance(model, str | os.PathLike | bytes | Model) and not hasattr(
            model, "SerializeToString"
        ):
            raise InputError(f"A {type(model).__name__} cannot serve as an example.", _REMEDY)
        with on_disk(model) as found:
            for node in found.all_nodes():
                key = f"{node.domain}::{node.op_type}"
                if node.op_type != "Constant" and len(self._by_op.get(key, ())) < _MOST_PER_OP:
                    self._add(key, node.attributes)

    def _add(self, op: str, attributes: Mapping[str, Any]) -> None:
        if values := {str(name): to_given(to_value(value)) for name, value in attributes.items()}:
            self._by_op.setdefault(op, {})[frozenset(values.items())] = values

    def by_kernel(self, kernels: Sequence[RawKernel]) -> dict[int, list[Values]]:
        """The values for each kernel's place. A model's node also serves for its op in another domain."""
        by_name: dict[str, list[Values]] = {}
        for key, nodes in self._by_op.items():
            if key not in self._named:
                by_name.setdefault(key.rpartition("::")[2], []).extend(nodes.values())
        found = {}
        for index, kernel in enumerate(kernels):
            keys = f"{kernel['domain']}::{kernel['name']}", kernel["name"]
            nodes_ = [node for key in keys for node in self._by_op.get(key, {}).values()]
            nodes_ = nodes_ or by_name.get(kernel["name"], [])[:_MOST_PER_OP]
            if nodes_ or self._for_all:
                found[index] = [self._for_all | node for node in nodes_ or [{}]]
        return found

    def check_used(self, libraries: Iterable[Library]) -> None:
        """A misspelt op must not pass for one whose example did not help."""
        known = [name for each in libraries for op in each for name in (op.name, f"{op.domain}::{op.name}")]
        for name in self._named:
            if name not in known:
                similar = near(name, known)
                remedy = f"Did you mean {' or '.join(similar)}?" if similar else _REMEDY
                raise InputError(f"There is an example for {name}, but no such op.", remedy)
