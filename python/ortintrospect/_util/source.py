"""Where a library's binary is and how it was loaded, so that it can be loaded again."""

import os
from typing import NamedTuple


class Source(NamedTuple):
    path: str  # absolute; the wheel, if `member` is set
    member: str | None = None
    entry: str | None = None  # None: RegisterCustomOps or, failing that, CreateEpFactories
    imports: tuple[str, ...] = ()
    stub_missing: bool = False
    preload: tuple[str, ...] = ()  # a sanitizer's runtime, which must be in the process from its start

    @property
    def name(self) -> str:
        return os.path.basename(self.member or self.path)
