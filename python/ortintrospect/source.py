"""Where a library's binary is and how it was loaded, so that it can be loaded again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    path: str  # absolute; the wheel, if `member` is set
    member: str | None = None
    entry: str | None = None  # None: RegisterCustomOps or, failing that, CreateEpFactories
    imports: tuple[str, ...] = ()
    stub_missing: bool = False

    @contextmanager
    def on_disk(self) -> Iterator[str]:
        """The path of the shared library itself, which for a wheel's member lasts as long as the block."""
        if self.member is None:
            yield self.path
            return
        from ortintrospect.scanner.wheels import unpacked

        with unpacked(self.path) as folder:
            yield f"{folder}/{self.member}"
