"""How to load and probe a library. Every function that loads one turns its keywords into `ScanOptions`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, cast

from ortintrospect.errors import InputError

if TYPE_CHECKING:
    from ortintrospect._model.reading import ModelLike

    Example = Mapping[str, object] | ModelLike

    class LoadKeywords(TypedDict, total=False):
        entry: str | None
        imports: str | Iterable[str]
        stub_missing: bool

    class ScanKeywords(LoadKeywords, total=False):
        probe: bool
        examples: Example | Sequence[Example] | None
        timeout: float | None
        memory: int | None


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
    ) -> None:
        if memory is not None and (not isinstance(memory, int) or not 0 < memory < 1 << 40):
            raise InputError(f"The memory cap is {memory!r}.", "Give a whole number of MiB above zero.")
        self.memory = memory
        self.only: frozenset[str] | None = None  # the names of the ops to probe, if not all
        self.probe, self.examples, self.timeout = probe, examples, timeout
        self.entry, self.stub_missing = entry, stub_missing
        self.imports = (imports,) if isinstance(imports, str) else tuple(imports)

    def for_ops(self, names: Iterable[str]) -> ScanOptions:
        """The same, but only the ops with these names are probed."""
        narrowed = ScanOptions.__new__(ScanOptions)
        vars(narrowed).update(vars(self), only=frozenset(names))
        return narrowed

    @property
    def example_sources(self) -> list[Example]:
        if isinstance(self.examples, list | tuple):
            return list(self.examples)
        return [] if self.examples is None else [cast("Example", self.examples)]
