"""Real attribute values that a user gives, for constructors that no made-up value satisfies."""

import os
from collections.abc import Iterable, Mapping

from ortintrospect._process import Examples, KernelId
from ortintrospect._util import did_you_mean, near
from ortintrospect.errors import InputError
from ortintrospect.library import Library
from ortintrospect.values import Value, to_value, type_of

_MOST_PER_OP = 8
_REMEDY = 'Give a model, or a mapping like {"MyOp": {"attribute": value}}.'


class ExampleValues:
    """From models, and from mappings of `{op: {attribute: value}}` or, for every op, `{attribute: value}`."""

    def __init__(self, sources: Iterable[object]) -> None:
        self._by_op: dict[str, dict[object, dict[str, Value]]] = {}
        self._for_all: dict[str, Value] = {}
        self._named: list[str] = []
        for source in sources:
            if isinstance(source, Mapping):
                self._add_mapping(source)
            else:
                self._add_model(source)

    def _add_mapping(self, mapping: Mapping[str, object]) -> None:
        for key, value in mapping.items():
            nodes = value if isinstance(value, list | tuple) and value else [value]
            if not isinstance(key, str):
                raise InputError(f"The example's key {key!r} is not a name.", _REMEDY)
            if len(mappings := [node for node in nodes if isinstance(node, Mapping)]) == len(nodes):
                self._named.append(key)
                for node in mappings:
                    self._add(key, node)
            else:
                self._for_all[key] = to_value(value)

    def _add_model(self, model: object) -> None:
        from ortintrospect._model import Model, Serializable, on_disk

        if not isinstance(model, str | os.PathLike | bytes | Model | Serializable):
            raise InputError(f"A {type(model).__name__} cannot serve as an example.", _REMEDY)
        with on_disk(model) as found:
            for node in found.all_nodes():
                key = f"{node.domain}::{node.op_type}"
                if node.op_type != "Constant" and len(self._by_op.get(key, ())) < _MOST_PER_OP:
                    self._add(key, node.attributes)

    def _add(self, op: str, attributes: Mapping[str, object]) -> None:
        if values := {str(name): to_value(value) for name, value in attributes.items()}:
            key = frozenset((name, type_of(value), value) for name, value in values.items())  # 1 is not 1.0
            self._by_op.setdefault(op, {})[key] = values

    def by_kernel(self, kernels: Iterable[KernelId]) -> Examples:
        """A model's node also serves for its op in another domain."""
        by_name: dict[str, list[dict[str, Value]]] = {}
        for key, nodes in self._by_op.items():
            if key not in self._named:
                by_name.setdefault(key.rpartition("::")[2], []).extend(nodes.values())
        found = {}
        for kernel in kernels:
            keys = f"{kernel.domain}::{kernel.name}", kernel.name
            own = [node for key in keys for node in self._by_op.get(key, {}).values()]
            own = own or by_name.get(kernel.name, [])[:_MOST_PER_OP]
            if own or self._for_all:
                found[kernel] = [self._for_all | node for node in own or [{}]]
        return found

    def check_used(self, libraries: Iterable[Library]) -> None:
        """A misspelt op must not pass for one whose example did not help."""
        known = [name for each in libraries for op in each for name in (op.name, f"{op.domain}::{op.name}")]
        for name in self._named:
            if name not in known:
                remedy = did_you_mean(near(name, known)) or _REMEDY
                raise InputError(f"There is an example for {name}, but no such op.", remedy)
