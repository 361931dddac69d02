"""Comparing shapes that may be known only in part."""

from collections.abc import Sequence

Shape = Sequence[int | str | None]


def shapes_conflict(one: Shape | None, other: Shape | None) -> bool:
    """Whether no tensor can have both. A name or a negative size stands for any size."""
    if one is None or other is None:
        return False
    sizes = [(a, b) for a, b in zip(one, other, strict=False) if isinstance(a, int) and isinstance(b, int)]
    return len(one) != len(other) or any(a != b and min(a, b) >= 0 for a, b in sizes)
