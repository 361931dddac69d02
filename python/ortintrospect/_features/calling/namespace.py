"""`load_ops`, and the namespace of functions that it gives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ortintrospect._features.calling.functions import OpFunction
from ortintrospect._features.calling.model_nodes import is_node
from ortintrospect._features.calling.sessions import InCaller, InWorker, Sessions
from ortintrospect._output import are_one_op, function_names
from ortintrospect._runtime import OrtClient, installed_runtime, require_loadable
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._util import count, did_you_mean, near, printable, some
from ortintrospect.errors import InputError, UnknownOpError
from ortintrospect.library import Library, Targets
from ortintrospect.schema import Op

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

    from ortintrospect._model import Node
    from ortintrospect._scan import ScanKeywords


class _NoSuchFunctionError(UnknownOpError, AttributeError):
    """So that `hasattr` works."""


class Ops:
    """The ops of `load_ops`, as `ops.Foo`, `ops["my.domain::Foo"]`, or `ops[node]` with a node's attributes.

    `dir(ops)` lists them, and `help(ops.Foo)` describes one.
    """

    def __init__(self, libraries: Sequence[Library], sessions: Sequence[Sessions]) -> None:
        self._libraries, self._sessions = tuple(libraries), tuple(sessions)
        self._names = function_names(libraries, taken=vars(Ops))
        self._functions: dict[int, OpFunction] = {}

    def __getattr__(self, name: str) -> OpFunction:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._names:
            raise _NoSuchFunctionError(*self._why_not(name, as_attribute=True))
        function = vars(self)[name] = self._function(*self._names[name])  # The next lookup finds it at once.
        return function

    def __getitem__(self, key: str | Op | onnx.NodeProto | Node) -> OpFunction:
        if isinstance(key, Op):
            key = f"{key.domain}::{key.name}"
        if not isinstance(key, str):
            if not is_node(key):
                raise InputError(f"A {type(key).__name__} names no op.", "Give an op's name, or a node.")
            return self[f"{key.domain}::{key.op_type}"].with_attributes(key)
        owners = self._owners(key)
        if are_one_op(owners):
            return self._function(*owners[0])
        if not owners and key in self._names:
            return self._function(*self._names[key])
        raise UnknownOpError(*self._why_not(key, as_attribute=False))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self._names or bool(self._owners(name)))

    def __iter__(self) -> Iterator[OpFunction]:
        """One function for each name."""
        return (self._function(*owner) for owner in self._names.values())

    def __len__(self) -> int:
        return len(self._names)

    def __dir__(self) -> list[str]:
        return [*self._names, "close"]

    def _ipython_key_completions_(self) -> list[str]:
        return [op.qualified_name for library in self._libraries for op in library.ops]

    def close(self) -> None:
        """End the worker. That also happens once nothing refers to the ops, and when Python exits."""
        for sessions in self._sessions:
            sessions.close()

    def __enter__(self) -> Ops:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return printable(
            f"<Ops of {some(each.name for each in self._libraries)}: {some(self._names, 3) or 'none'}>"
        )

    def _repr_html_(self) -> str:
        from ortintrospect._output import ops_table

        return ops_table(count(len(self), "op"), (op for _, op in self._names.values()))

    def _owners(self, name: str) -> list[tuple[Library, Op]]:
        return [(library, op) for library in self._libraries for op in library.named(name)]

    def _function(self, library: Library, op: Op) -> OpFunction:
        if id(op) not in self._functions:
            sessions = next(
                each for owner, each in zip(self._libraries, self._sessions, strict=True) if owner is library
            )
            name = next((name for name, (_, named) in self._names.items() if named is op), printable(op.name))
            self._functions[id(op)] = OpFunction(op, sessions, name)
        return self._functions[id(op)]

    def _why_not(self, name: str, as_attribute: bool) -> tuple[str, str]:
        """A cause and a remedy."""
        owners = self._owners(name)
        if len({op.domain for _, op in owners}) > 1:
            choices = " or ".join(f'ops["{op.domain}::{op.name}"]' for _, op in owners)
            return f"There are different ops named {name}.", f"Ask for {choices}."
        if len(owners) > 1:
            return f"{name} is in {some(library.name for library, _ in owners)}.", "Load one of them."
        known = [*self._names, *([] if as_attribute else self._ipython_key_completions_())]
        return f"There is no op {name}.", did_you_mean(near(name, known)) or "dir(ops) lists them."


def load_ops(
    lib: Targets,
    *,
    isolated: bool = True,
    session_options: Mapping[str, object] | None = None,
    **options: Unpack[ScanKeywords],
) -> Ops:
    """The ops of one library or several, as functions on numpy arrays, lists and strings.

    They run in ONNX Runtime in a worker, where a crash only raises. With `isolated=False` they run in this
    process, which is faster. `session_options` maps attributes of `SessionOptions` to their values.
    `options` are those of `scan`, and `timeout` also bounds each call in a worker.
    """
    installed_runtime.require("load_ops")
    libraries = resolve(lib, how := ScanOptions(**options))
    if not libraries:
        raise InputError("There is nothing to load.", "Give a library, a wheel, a folder or a package.")
    all_sessions: list[Sessions] = []
    for library in libraries:
        ort = OrtClient(how.timeout, require_loadable(library).imports)
        sessions = (InWorker if isolated else InCaller)(ort, library, libraries, session_options or {})
        sessions.own_client()
        all_sessions.append(sessions)
    return Ops(libraries, all_sessions)
