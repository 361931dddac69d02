"""What a worker reports of one constructor or shape function."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ortintrospect import _native
    from ortintrospect._worker.search.nodes import Given, Values


class Found(NamedTuple):
    kinds: tuple[str, ...]
    required: bool | None
    default: Given | None
    accepted: tuple[str, ...]
    when_absent: str | None


class Study(NamedTuple):
    attributes: dict[str, Found]
    stopped_by: str | None  # a sentence that starts with "it". None: the list is complete
    example: Values | None
    constants: tuple[int, ...]
    calls: dict[str, tuple[int, _native.Node]]  # each API function's release, and a node that has it called


# Of a kernel's constructor and of its shape function. None: it has none.
Studies = tuple[Study | None, Study | None]
