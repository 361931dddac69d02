"""What a worker reports of a registration."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Registration:
    """What one call of the entry point left. A kernel is `_native.describe`'s dict, with more keys."""

    def __init__(self) -> None:
        self.entry = ""
        self.needed: list[str] = []
        self.stubbed: tuple[str, ...] = ()
        self.events: list[tuple[str, str, str]] = []
        self.domains: list[tuple[str, int, int]] = []  # name, kernels, times added
        self.kernels: list[dict[str, Any]] = []
        self.faults: list[tuple[str, str | None, str]] = []  # kind, op, message
        self.factories: list[tuple[str | None, str | None, str | None, int, tuple[str, ...]]] = []
        self.added: list[int] = []  # the addresses of the domains
