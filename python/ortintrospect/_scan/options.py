"""How to load and probe a library. Every function that loads one turns its keywords into `ScanOptions`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, cast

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
    ) -> None:
        self.probe, self.examples, self.timeout = probe, examples, timeout
        self.entry, self.stub_missing = entry, stub_missing
        self.imports = (imports,) if isinstance(imports, str) else tuple(imports)

    @property
    def example_sources(self) -> list[Example]:
        if isinstance(self.examples, list | tuple):
            return list(self.examples)
        return [] if self.examples is None else [cast("Example", self.examples)]
