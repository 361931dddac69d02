"""A place in a library's source code, as far as its file tells."""

from typing import NamedTuple


class SourcePlace(NamedTuple):
    function: str | None
    file: str | None = None
    line: int | None = None
