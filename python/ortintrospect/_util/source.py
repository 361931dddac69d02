"""Where a library's binary is and how it was loaded, so that it can be loaded again."""

import os
from typing import NamedTuple

from ortintrospect._util.confinement import Permissions


class Source(NamedTuple):
    path: str  # absolute; the wheel, if `member` is set
    member: str | None = None
    entry: str | None = None  # None: RegisterCustomOps or, failing that, CreateEpFactories
    imports: tuple[str, ...] = ()
    stub_missing: bool = False
    preload: tuple[str, ...] = ()  # a sanitizer's runtime, which must be in the process from its start
    permissions: Permissions = Permissions()  # for its code, when that runs on made-up values

    @property
    def name(self) -> str:
        return os.path.basename(self.member or self.path)
