"""Built-in and custom ops side by side: listing, searching and resolving them."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ortintrospect._model import canonical_domain
from ortintrospect._runtime import installed_runtime
from ortintrospect._runtime.client import OrtClient
from ortintrospect._scan import ScanOptions, listed, resolve
from ortintrospect._semantics import releases
from ortintrospect._util import Named, count, did_you_mean, near
from ortintrospect.errors import UnknownOpError
from ortintrospect.library import Library, Targets
from ortintrospect.schema import BUILTIN, Op, Parameter, qualify

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ortintrospect._scan import LoadKeywords


@dataclass(frozen=True, repr=False)
class Catalog:
    """The ops of ONNX Runtime and of libraries, in one collection.

    Index it by `domain::Name`, or by `Name` if only one domain has that.
    """

    libraries: tuple[Library, ...] = ()
    builtins: tuple[Op, ...] = ()  # every version, oldest first
    runtime_version: str | None = None
    kernels_unknown: str | None = None  # why the built-in ops have no kernels listed

    @cached_property
    def release(self) -> int:
        """The minor number of `runtime_version`, or else that of the newest release that is known."""
        return releases.parse(self.runtime_version) if self.runtime_version else releases.NEWEST

    @cached_property
    def all_versions(self) -> tuple[Op, ...]:
        """The libraries' ops, then every version of the built-in ones."""
        return (*(op for library in self.libraries for op in library.ops), *self.builtins)

    @cached_property
    def ops(self) -> tuple[Op, ...]:
        """The libraries' ops, then the newest version of each built-in one."""
        return self._at(None)

    @cached_property
    def domains(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(op.domain for op in self.ops))

    @cached_property
    def _by_name(self) -> dict[str, list[Op]]:
        index: dict[str, list[Op]] = {}
        for op in self.all_versions:
            index.setdefault(op.name, []).append(op)
        return index

    def _at(self, opset: int | None) -> tuple[Op, ...]:
        custom = (op for library in self.libraries for op in library.ops if _exists(op, opset))
        newest = {(op.domain, op.name): op for op in self.builtins if _exists(op, opset)}
        return (*custom, *newest.values())

    def versions(self, domain: str, name: str) -> tuple[Op, ...]:
        """Return every op of that domain and name: the libraries', then ORT's from oldest to newest."""
        return tuple(op for op in self._by_name.get(name, ()) if op.domain == canonical_domain(domain))

    def get(self, domain: str, name: str, opset: int | None = None) -> Op | None:
        """Return the op that ORT uses for a node whose domain is imported at `opset` (None: the newest).

        A library's op comes before a built-in one. The result may be deprecated.
        """
        found = [op for op in self.versions(domain, name) if _exists(op, opset)]
        return next((op for op in found if op.origin != BUILTIN), found[-1] if found else None)

    def resolve(self, domain: str, name: str, opset: int | None = None) -> Op:
        """Like `get`, but raise an `UnknownOpError` that suggests similar names."""
        if op := self.get(domain, name, opset):
            return op
        wanted = qualify(canonical_domain(domain), name)
        if known := self.versions(domain, name):
            allowed = releases.opsets_with_op(min(op.since_version for op in known), opset or 0)
            raise UnknownOpError(
                f"{wanted} does not exist in opset {opset}.", f"Import its domain at opset {allowed}."
            )
        raise self._unknown(wanted)

    def suggest(self, name: str, most: int = 3) -> list[str]:
        """Return the qualified names that `Name` or `domain::Name` may be a typo for, best first."""
        domain, _, bare = name.rpartition("::")
        found: dict[str, None] = {}
        for similar in near(bare, self._by_name, most):
            ops = sorted(self._by_name[similar], key=lambda op: op.domain != canonical_domain(domain))
            found.update(dict.fromkeys(op.qualified_name for op in ops))
        return list(found)[:most]

    def search(
        self,
        pattern: str = "",
        *,
        domain: str | None = None,
        provider: str | None = None,
        opset: int | None = None,
        all_versions: bool = False,
        in_docs: bool = False,
    ) -> tuple[Op, ...]:
        """Find the ops whose qualified name contains `pattern`, or matches it if it has `*`, `?` or `[`.

        Letter case does not count. `provider` may be short, like `cuda`.
        """
        ops = [op for op in self.all_versions if _exists(op, opset)] if all_versions else self._at(opset)
        return tuple(
            op
            for op in ops
            if (domain is None or canonical_domain(op.domain) == canonical_domain(domain))
            and (provider is None or _short(provider) in map(_short, op.providers))
            and _matches(op, pattern.casefold(), in_docs)
        )

    def with_docs(self) -> Catalog:
        """Return a catalog whose standard ops have docs.

        Older builds of ORT carry none, so they are then taken from the onnx package.
        """
        if not self.builtins or any(op.doc for op in self.builtins):
            return self
        return replace(self, builtins=_with_onnx_docs(self.builtins))

    def __getitem__(self, name: str) -> Op:
        domain, qualified, bare = str(name).rpartition("::")
        if qualified or self.versions("", bare):
            return self.resolve(domain, bare)
        domains = list(dict.fromkeys(op.domain for op in self._by_name.get(bare, ())))
        if len(domains) > 1:
            names = " or ".join(qualify(domain, bare) for domain in domains)
            raise UnknownOpError(f"{name} is in several domains.", f"Ask for {names}.")
        return self.resolve(domains[0] if domains else "", bare)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return name in self.all_versions
        domain, qualified, bare = name.rpartition("::")
        return bool(self.versions(domain, bare)) if qualified else name in self._by_name

    def __iter__(self) -> Iterator[Op]:
        return iter(self.ops)

    def __len__(self) -> int:
        return len(self.ops)

    def _unknown(self, name: str) -> UnknownOpError:
        remedy = (
            did_you_mean([other for other in self.suggest(name) if other != name])
            or "If it is custom, add its library."
        )
        return UnknownOpError(f"There is no op {name}.", remedy)

    @property
    def summary(self) -> str:
        custom = sum(len(library.ops) for library in self.libraries)
        parts = [f"{count(custom, 'custom op')} from {count(len(self.libraries), 'library', 'libraries')}"]
        if self.runtime_version:
            parts.append(f"{count(len(self) - custom, 'built-in op')} of ONNX Runtime {self.runtime_version}")
        return " and ".join(parts if self.libraries else parts[-1:])

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"  {op}" for op in self.ops)])

    def __repr__(self) -> str:
        return f"<Catalog {self.summary}>"

    def _repr_html_(self) -> str:
        from ortintrospect._output import ops_table

        return ops_table(self.summary, self.ops)

    def to_json(self, ops: Iterable[Op] | None = None) -> dict[str, object]:
        """Return what `ortintrospect ops --json` prints, for all ops or for those that `search` found."""

        def described(op: Op) -> dict[str, object]:
            is_unknown = self.kernels_unknown and op.origin == BUILTIN
            kernels = (
                {"kernels": None, "providers": None} if is_unknown else {"providers": list(op.providers)}
            )
            return {**op.to_json(), "origin": op.origin, **kernels}

        return {
            "runtime": self.runtime_version,
            "kernels_unknown": self.kernels_unknown,
            "ops": [described(op) for op in (self.with_docs().ops if ops is None else ops)],
        }


def catalog(
    *libraries: Targets,
    builtins: bool = True,
    probe: bool = True,
    timeout: float | None = None,
    **options: Unpack[LoadKeywords],
) -> Catalog:
    """List the ops of `libraries`, and those of the installed ONNX Runtime unless `builtins` is False."""
    scanned = resolve(listed(*libraries), ScanOptions(probe=probe, timeout=timeout, **options))
    if not builtins:
        return Catalog(scanned)
    installed_runtime.require("Listing the built-in ops")
    with OrtClient(timeout) as ort:
        return with_builtins(scanned, ort)


def with_builtins(libraries: tuple[Library, ...], ort: OrtClient) -> Catalog:
    """Make a catalog of scanned libraries and the built-in ops of the client's ONNX Runtime."""
    found = ort.builtins()
    return Catalog(libraries, found.ops, ort.build.version, found.kernels_unknown)


def _short(provider: str) -> str:
    return provider.casefold().removesuffix("executionprovider")


def _exists(op: Op, opset: int | None) -> bool:
    if opset is None:
        return True
    return op.since_version <= opset and (op.origin == BUILTIN or opset <= releases.LAST_CUSTOM_OPSET)


def _matches(op: Op, pattern: str, in_docs: bool) -> bool:
    name, qualified = op.name.casefold(), f"{op.domain}::{op.name}".casefold()
    spellings = (
        (name, qualified, f"ai.onnx::{name}") if "::" in pattern and not op.domain else (name, qualified)
    )
    if any(pattern in text or fnmatch.fnmatchcase(text, pattern) for text in spellings):
        return True
    return in_docs and pattern in op.doc.casefold()


def _with_onnx_docs(ops: Iterable[Op]) -> tuple[Op, ...]:
    """Add the docs of the onnx package to the ops that it has in the same version."""
    import onnx.defs

    def described(
        parameters: Iterable[Parameter], formals: Iterable[onnx.defs.OpSchema.FormalParameter]
    ) -> Named[Parameter]:
        docs = {formal.name: formal.description for formal in formals}
        return Named(replace(parameter, doc=docs.get(parameter.name, "")) for parameter in parameters)

    def documented(op: Op) -> Op:
        if (schema := known.get((op.domain, op.name, op.since_version))) is None:
            return op
        inputs, outputs = described(op.inputs, schema.inputs), described(op.outputs, schema.outputs)
        return replace(op, doc=schema.doc or "", inputs=inputs, outputs=outputs)

    known = {(s.domain, s.name, s.since_version): s for s in onnx.defs.get_all_schemas_with_history()}
    return tuple(map(documented, ops))
