"""How to load and probe a library. Every function that loads one turns its keywords into `ScanOptions`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, cast

from ortintrospect._util import guard, to_permissions
from ortintrospect.errors import InputError

if TYPE_CHECKING:
    from ortintrospect._docs import Docs
    from ortintrospect._model import ModelLike
    from ortintrospect._util import StrPath

    Example = Mapping[str, object] | ModelLike

    class LoadKeywords(TypedDict, total=False):
        entry: str | None
        imports: str | Iterable[str]
        stub_missing: bool
        docs: StrPath | None
        allow_network: bool
        allow_write: StrPath | Iterable[StrPath]

    class ScanKeywords(LoadKeywords, total=False):
        probe: bool
        examples: Example | Sequence[Example] | None
        timeout: float | None
        memory: int | None
        keep_examples: bool


class ScanOptions:
    """`scan` describes each of these."""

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
        self.memory, self.keep_examples = memory, keep_examples
        self.only: frozenset[str] | None = None  # the names of the ops to probe, if not all
        self.probe, self.examples, self.timeout = probe, examples, timeout
        self.entry, self.stub_missing = entry, stub_missing
        self.imports = (imports,) if isinstance(imports, str) else tuple(imports)
        guard.protect_modules(self.imports)
        self.permissions = to_permissions(allow_network, allow_write)
        self.docs: Docs | None = None
        if docs is not None:
            from ortintrospect._docs import read_docs

            self.docs = read_docs(docs)

    def for_ops(self, names: Iterable[str]) -> ScanOptions:
        """The same, but only the ops with these names are probed."""
        return self._with(only=frozenset(names))

    def without_docs(self) -> ScanOptions:
        return self._with(docs=None)

    def _with(self, **changes: object) -> ScanOptions:
        changed = ScanOptions.__new__(ScanOptions)
        vars(changed).update(vars(self), **changes)
        return changed

    @property
    def example_sources(self) -> list[Example]:
        if isinstance(self.examples, list | tuple):
            return list(self.examples)
        return [] if self.examples is None else [cast("Example", self.examples)]
