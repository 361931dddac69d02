"""The attribute values that stand for "not given"."""


def is_blank(value: object) -> bool:
    """Zero, empty or negative."""
    return not value or (isinstance(value, int | float) and value < 0)
