"""What the user asks of a scan: the options of every function that loads a library, and the examples."""

from __future__ import annotations

import copy
import glob
import itertools
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypedDict, cast

from ortintrospect import _docs, _model, _process
from ortintrospect._util import StrPath, did_you_mean, near, protect, to_permissions
from ortintrospect.errors import InputError
from ortintrospect.values import Value, to_value, type_of

if TYPE_CHECKING:
    from ortintrospect.library import Library

Example: TypeAlias = "Mapping[str, object] | _model.ModelLike"

_MOST_PER_OP = 8
_GIVE_EXAMPLE = 'Give a model, or a mapping like {"MyOp": {"attribute": value}}.'


class LoadKeywords(TypedDict, total=False):
    """The `**options` of a public function that loads libraries, for the user's type checker."""

    entry: str | None
    imports: str | Iterable[str]
    stub_missing: bool
    docs: StrPath | None
    allow_network: bool
    allow_write: StrPath | Iterable[StrPath]


class ScanKeywords(LoadKeywords, total=False):
    """The `**options` of a public function that takes all of `scan`'s."""

    probe: bool
    examples: Example | Sequence[Example] | None
    timeout: float | None
    memory: int | None
    keep_examples: bool


class ScanOptions:
    """The checked keywords of a scan, which `ortintrospect.scan` describes. It also reads the docs file."""

    def __init__(
        self,
        *,
        probe: bool = True,
        examples: Example | Sequence[Example] | None = None,
        entry: str | None = None,
        imports: str | Iterable[str] = (),
        timeout: float | None = None,
        stub_missing: bool = False,
        memory: int | None = None,
        docs: StrPath | None = None,
        keep_examples: bool = False,
        allow_network: bool = False,
        allow_write: StrPath | Iterable[StrPath] = (),
    ) -> None:
        if memory is not None and (not isinstance(memory, int) or not 0 < memory < 1 << 40):
            raise InputError(f"The memory cap is {memory!r}.", "Give a whole number of MiB above zero.")
        self.probe = probe
        self.example_sources = _as_list(examples)
        self.entry = entry
        self.imports = (imports,) if isinstance(imports, str) else tuple(imports)
        _protect_modules(self.imports)
        self.timeout = timeout
        self.stub_missing = stub_missing
        self.memory = memory
        self.keep_examples = keep_examples
        self.permissions = to_permissions(allow_network, allow_write)
        self.docs = None if docs is None else _docs.read_docs(docs)
        self.only: frozenset[str] | None = None  # the names of the ops to probe, if not all

    def for_ops(self, names: Iterable[str]) -> ScanOptions:
        """A copy with which only the ops of these names are probed."""
        options = copy.copy(self)
        options.only = frozenset(names)
        return options

    def without_docs(self) -> ScanOptions:
        options = copy.copy(self)
        options.docs = None
        return options


def _as_list(examples: Example | Sequence[Example] | None) -> list[Example]:
    if isinstance(examples, list | tuple):
        return list(examples)
    return [] if examples is None else [cast("Example", examples)]


def _protect_modules(modules: Iterable[str]) -> None:
    """Keep the command from writing over the modules that a worker is to import, or their packages."""
    for module, folder in itertools.product(modules, (*sys.path, ".")):
        for stem in itertools.accumulate([folder, *module.split(".")], os.path.join):
            if stem != folder:
                protect([f"{stem}.py", *glob.glob(f"{glob.escape(stem)}/*.py")])


class ExampleValues:
    """Real attribute values from the user, for constructors that no generated value satisfies.

    They come from models, and from mappings: `{op: {attribute: value}}`, or `{attribute: value}` for all ops.
    """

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
                raise InputError(f"The example's key {key!r} is not a name.", _GIVE_EXAMPLE)
            if len(mappings := [node for node in nodes if isinstance(node, Mapping)]) == len(nodes):
                self._named.append(key)
                for node in mappings:
                    self._add(key, node)
            else:
                self._for_all[key] = to_value(value)

    def _add_model(self, model: object) -> None:
        if not isinstance(model, str | os.PathLike | bytes | _model.Model | _model.Serializable):
            raise InputError(f"A {type(model).__name__} cannot serve as an example.", _GIVE_EXAMPLE)
        with _model.on_disk(model) as found:
            for node in found.all_nodes():
                key = f"{node.domain}::{node.op_type}"
                if node.op_type != "Constant" and len(self._by_op.get(key, ())) < _MOST_PER_OP:
                    self._add(key, node.attributes)

    def _add(self, op: str, attributes: Mapping[str, object]) -> None:
        if values := {str(name): to_value(value) for name, value in attributes.items()}:
            key = frozenset((name, type_of(value), value) for name, value in values.items())  # 1 is not 1.0
            self._by_op.setdefault(op, {})[key] = values

    def by_kernel(self, kernels: Iterable[_process.KernelId]) -> _process.Examples:
        """List the examples for each kernel. A model's node also serves for its op in another domain."""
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
        """Raise if an example names an op that no library has, so that a misspelling is noticed."""
        known = [name for each in libraries for op in each for name in (op.name, f"{op.domain}::{op.name}")]
        for name in self._named:
            if name not in known:
                remedy = did_you_mean(near(name, known)) or _GIVE_EXAMPLE
                raise InputError(f"There is an example for {name}, but no such op.", remedy)
