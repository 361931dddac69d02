"""Where a library's binary is and how it was loaded, so that it can be loaded again."""

from __future__ import annotations

from collections import namedtuple
from contextlib import contextmanager

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import NamedTuple

    class _Fields(NamedTuple):
        path: str  # absolute; the wheel, if `member` is set
        member: str | None = None
        entry: str | None = None  # None: RegisterCustomOps or, failing that, CreateEpFactories
        imports: tuple[str, ...] = ()
        stub_missing: bool = False

else:  # A scan needs this before it starts its worker, and typing is slow to import.
    _Fields = namedtuple("Source", "path member entry imports stub_missing", defaults=(None, None, (), False))


class Source(_Fields):
    __slots__ = ()

    @contextmanager
    def on_disk(self) -> Iterator[str]:
        """The path of the shared library itself, which for a wheel's member lasts as long as the block."""
        if self.member is None:
            yield self.path
            return
        from ortintrospect._scan.wheels import unpacked

        with unpacked(self.path) as folder:
            yield f"{folder}/{self.member}"
